"""What a script or a .fuse file can depend on."""

import json
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from in_c import output

ROOT = Path(__file__).resolve().parents[2]
NOT_THE_PRODUCT = ("bench", "examples", "test")

DRAWS = """
fn draws(seed) -> (uniform, normal, kept, in_steps) {
  uniform, normal, kept = rand((2, 3), seed), randn((4,), seed), dropout(ones((12,)), 0.5, seed)
  in_steps = scan(t in range(2)) { yield rand((3,), seed) }
  # The last bits of a normal number depend on the processor.
  return uniform, round(normal * 1000), kept, in_steps
}
"""
RANDOM_DATA = ("f32[2,3]", "f64[3]", "bf16[3]", "i64[12]", "bool[6]")


def fusec(build: Path, *arguments) -> str:
    return output(build / "bin/fusec", *arguments)


def flags(build: Path) -> Iterator[str]:
    for command in re.findall(r"(?m)^  ([a-z]+)  ", fusec(build, "--help")):
        page = fusec(build, command, "--help")
        yield page.splitlines()[0].removeprefix("usage: ")
        for flag, words in re.findall(r"(?m)^  (-\S+(?: \S+)?)  +(.*)", page):
            choices = re.search(r": \w+(, \w+)+$", words)
            yield f"  {flag}{choices[0] if choices else ''}"
    for command in (["explain"], ["explain", "--grad"], ["bench"]):
        report = json.loads(fusec(build, *command, "--fn", "softmax", "x=f32[2,3]", "--json"))
        yield f"fusec {' '.join(command)} --json gives {', '.join(sorted(report))}"


def environment(_: Path) -> list[str]:
    folders = [path.parent for path in ROOT.glob("*/CMakeLists.txt")] + [ROOT / "tools"]
    sources = [
        path.read_text()
        for folder in folders
        for path in folder.rglob("*")
        if folder.name not in NOT_THE_PRODUCT and path.suffix in (".c", ".h", ".py")
    ]
    names = r'"(FUSEC_[A-Z_]+)"\s*[,)\]]|(?:getenv|environment|environ\.get)\("(\w+)"'
    return sorted({ours or other for ours, other in re.findall(names, "".join(sources))})


def language(_: Path) -> Iterator[str]:
    """A new reserved word would break a file that uses it as a name."""
    scanner = (ROOT / "frontend/scanner.l").read_text()
    yield "reserved: " + " ".join(re.findall(r"(?m)^((?:\[\w+\])?[a-z]+) +(?:return|\{)", scanner))
    library = "".join(path.read_text() for path in ROOT.glob("std/*.fuse"))
    definitions = re.findall(r"(?m)^fn [a-z][^{]*|^const [a-z]\w*", library)
    yield from sorted(" ".join(definition.split()) for definition in definitions)


def numbers(build: Path) -> Iterator[str]:
    with tempfile.NamedTemporaryFile("w", suffix=".fuse") as file:
        file.write(DRAWS + "fn same(x) { return x }")
        file.flush()
        for seed in (0, 2**40 + 7, -1):
            call = ("run", file.name, "--fn", "draws", f"seed={seed}", "--device")
            compiled = fusec(build, *call, "cpu")
            yield f"seed {seed}, the reference alike: {compiled == fusec(build, *call, 'ref')}"
            yield from filter(None, compiled.splitlines())
        for data in RANDOM_DATA:
            yield f"x={data}"
            yield from fusec(build, "run", file.name, "--fn", "same", f"x={data}").splitlines()[1:]
