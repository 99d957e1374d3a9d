"""What a C program can depend on: symbols, declarations, and the layout of structs."""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

INCLUDE = Path(__file__).resolve().parents[2] / "include"


def output(*command, **options) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def declarations(header: str) -> Iterator[str]:
    """Its macros, statements and members, one a line, without comments or layout."""
    text = re.sub(r"//.*|(?s:/\*.*?\*/)", "", header).replace("\\\n", "")
    text = re.sub(r"(?s)#ifdef __cplusplus\n.*?#endif", "", text)
    yield from (" ".join(line.split()) for line in re.findall(r"(?m)^#define \w+[ (].*", text))
    text = " ".join(re.sub(r"(?m)^#.*", "", text).split())
    text = re.sub(r"enum[ \w]*\{[^}]*", lambda enum: enum[0].replace(",", ",\n"), text)
    yield from filter(None, map(str.strip, re.sub(r"([;{])", "\\1\n", text).splitlines()))


def layouts(header: str) -> list[str]:
    """The size of each struct and enum, and where each field lies, as the compiler has them."""
    text, probes = re.sub("//.*", "", header), []
    for kind, body, name in re.findall(r"(?ms)^typedef (struct|enum) \w+ \{(.*?)^\} (\w+);", text):
        probes.append(f"sizeof({name})")
        fields = re.findall(r"(\w+)(?:\[\w+\])?[;,]", body) if kind == "struct" else []
        probes += [f"offsetof({name}, {field})" for field in fields]
    prints = "".join(f'printf("{probe} = %zu\\n", {probe});' for probe in probes)
    source = f"#include <fusec/fusec.h>\n#include <stdio.h>\nint main(void) {{ {prints} }}"
    with tempfile.TemporaryDirectory() as folder:
        compiler = os.environ.get("CC", "cc")
        output(compiler, "-I", INCLUDE, "-xc", "-", "-o", f"{folder}/probe", input=source)
        return output(f"{folder}/probe").splitlines()


def library(build: Path) -> Iterator[str]:
    shared = build / "lib/libfusec.so"
    yield "soname " + re.search(r"SONAME +(\S+)", output("objdump", "-p", shared))[1]
    symbols = output("nm", "--dynamic", "--defined-only", "--just-symbols", shared).split()
    yield from (f"exports {name}" for name in sorted(symbols) if "asan" not in name)
    for header in sorted(INCLUDE.glob("fusec/*.h")):
        yield from ("", f"<fusec/{header.name}>")
        yield from declarations(header.read_text())
        yield from layouts(header.read_text())
