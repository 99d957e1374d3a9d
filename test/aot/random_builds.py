"""Builds the differential tester's programs, and compares them with the interpreter.

It uses the `fusec` on the PATH, and stops at the first failure, whose case is the last printed.
"""

import argparse
import ctypes
import json
import random
import re
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "differential"))

import gradients
import numpy as np
import tensors
from built import SCALARS, Header, Status, run
from case import Case, is_bound, make_arguments, make_case
from checks import Refused, require_same_bits, run_reference
from compare import Expectation, Results
from library import Arguments, Library
from program import Sizes, all_parameters, evaluate, source
from tensors import Fenced, Tensor

ROOT = Path(__file__).resolve().parents[2]


def save(path: Path, tensor: Tensor) -> None:
    """As .safetensors, which alone can hold bf16."""
    data = tensor.stored.tobytes()
    entry = {"dtype": tensor.dtype.upper(), "shape": tensor.stored.shape}
    head = json.dumps({"t": entry | {"data_offsets": [0, len(data)]}}).encode()
    path.write_bytes(len(head).to_bytes(8, "little") + head + data)


def to_c(parameter, value):
    if parameter.is_pointer:
        return ctypes.c_void_p(getattr(value, "address", value))
    if isinstance(value, Tensor):
        value = (value.stored.view("u2") if value.dtype == "f16" else value.stored).item()
    return SCALARS.get(parameter.type.strip(), ctypes.c_int64)(value)


class Build:
    """One of the ways to build a case. What is baked in or fixed is that of its first call."""

    def __init__(self, case: Case, folder: Path):
        self.case, self.folder, self.rng = case, folder, random.Random(case.seed)
        self.parameters = {p.value.name: p for p in all_parameters(case.program)}
        self.first = make_arguments(case, case.calls[0])
        bound = [n for n, x in self.first.items() if isinstance(x, Tensor) and is_bound(case, n)]
        self.baked = [name for name in bound if self.rng.random() < 0.6]
        self.weights = [n for n in bound if n not in self.baked and self.first[n].stored.ndim]
        self.wanted = gradients.choose_wanted(case, self.first) if case.setup.order else []
        self.fixed = {s for s in case.program.symbols if self.is_fixed(s)}
        (folder / "m.fuse").write_text(source(case.program))
        done = self.build()
        if "must be given a value" in done.stderr:
            self.fixed = set(case.program.symbols)
            done = self.build()
        assert done.returncode == 0, done.stderr
        self.header = Header(folder / "m.h")
        self.load()

    def load(self) -> None:
        self.code = ctypes.CDLL(str(self.folder / "m.so"))
        assert set(re.findall(r" U (\w+)", run("nm", self.folder / "m.so"))) <= {"memcpy"}

    def output(self) -> list[str]:
        setup = self.case.setup
        threads = [f"--threads={setup.threads}"] * (setup.threads > 1)
        return [*threads, *[f"--cpu={setup.cpu}"] * bool(setup.cpu), "-o", "m.so"]

    def is_fixed(self, symbol: str) -> bool:
        baked = [self.parameters[name] for name in self.baked]
        in_baked = any(symbol in dim for p in baked for dim in (*p.value.shape, p.extent))
        return in_baked or self.rng.random() < (0.1 if self.case.setup.dynamic else 0.6)

    def value_of(self, name: str) -> str | None:
        if name in self.baked:
            save(self.folder / f"{name}.safetensors", self.first[name])
            return f"{name}.safetensors:t"
        if name in self.fixed or isinstance(self.first[name], float):
            return repr(self.first[name])
        return "i64[]" if isinstance(self.first[name], int) else None

    def build(self) -> subprocess.CompletedProcess:
        setup, sizes = self.case.setup, self.case.calls[0]
        signature = source(self.case.program).split("->")[0]
        declared = re.findall(r"\b[A-Z]\b", "".join(re.findall(r"\[.*?\]", signature)))
        words = [f"{name}={value}" for name in self.first if (value := self.value_of(name))]
        words += [f"--dim={s}={sizes[s]}" for s in sorted(self.fixed.intersection(declared))]
        words += [f"--weights={name}" for name in self.weights]
        words += [f"--wrt={name}" for name in self.wanted] + ["--grad"] * bool(self.wanted)
        words += ["--checkpoint"] * (setup.checkpoint and bool(self.wanted))
        command = ["fusec", "build", "m.fuse", "--fn=f", *words, *self.output()]
        print("#", *command, flush=True)
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True)

    def __call__(self, name: str, values: dict) -> int:
        function = self.code[name]
        function.restype = ctypes.c_size_t if name.endswith("_bytes") else ctypes.c_int
        return function(*(to_c(p, values[p.name]) for p in self.header.functions[name]))

    def area(self, name: str, values: dict) -> Fenced:
        size = self(f"{name}_bytes", values)
        assert 0 < size <= self.header.macros.get(f"{name}_bytes".upper(), size)
        return Fenced(size, at_end=True)

    def values(self, sizes: Sizes, arguments: Arguments) -> dict:
        values = {f"dim_{symbol}": size for symbol, size in sizes.items()}
        for name, x in arguments.items():
            values[f"in_{name}"] = x
            shape = x.stored.shape if isinstance(x, Tensor) else ()
            values |= {f"dim_{name.upper()}_{d}": size for d, size in enumerate(shape)}
        return values

    def results(self, name: str, values: dict, like: Results, in_place: bool = False):
        """Returns the status too. In place, each result replaces an argument that it may."""
        results = {key: tensors.blank(x.dtype, x.stored.shape, True) for key, x in like.items()}
        scratch = self.area(f"{name}_scratch", values)
        values = values | {"scratch": scratch, "bytes": scratch.bytes.size}
        assert self("m_init_scratch", values) == Status.OK
        if f"{name}_pack" in self.header.functions:
            values["packed"] = packed = self.area(f"{name}_packed", values)
            assert self(f"{name}_pack", values | {"bytes": packed.bytes.size}) == Status.OK
            packed.freeze()
        values |= {f"out_{key}": x for key, x in results.items()}
        places = re.findall(r"(\w+)\W+// .*; may be (.*)", self.header.text) if in_place else []
        for result, others in dict(places).items():
            argument = self.rng.choice(others.split(" or "))
            values[result].stored[...] = values[argument].stored
            values[argument] = values[result]
        status = self(name, values)
        assert all(
            memory.is_intact() for memory in (scratch, *(x.memory for x in results.values()))
        )
        return status, results

    def compare(self, name: str, values: dict, reference, arguments: Arguments) -> None:
        expectation = Expectation(lambda noise: run_reference(reference, arguments, noise))
        status, results = self.results(name, values, expectation.results)
        assert status == Status.OK, Status(status)
        expectation.check(results)
        if name == "m_f":
            _, again = self.results(name, values, results, in_place=True)
            require_same_bits(results, again, "in place")

    def slices_what_is_empty(self, values: dict) -> bool:
        """Whether the header refuses the call, as it may, for a size that is one short."""
        sizes = {name.partition("_")[2]: x for name, x in values.items() if isinstance(x, int)}
        needs = re.findall(r"A call needs (.*) >= 0", self.header.text)
        slack = [evaluate(need.replace("/", "//"), sizes) for need in needs]
        return 0 in sizes.values() and -1 in slack

    def check(self, library: Library, sizes: Sizes) -> None:
        sizes = sizes | {symbol: self.case.calls[0][symbol] for symbol in self.fixed}
        arguments = make_arguments(self.case, sizes)
        values, reference = (
            self.values(sizes, arguments),
            library.reference(source(self.case.program)),
        )
        if self.slices_what_is_empty(values):
            assert self("m_f_scratch_bytes", values) == 0
            raise Refused("a run-time size that is sliced at 1 is 0")
        self.compare("m_f", values, reference, arguments)
        if not self.wanted:
            return
        incoming = {
            name: gradients.random_like(self.case, name, x) if x.dtype in tensors.FLOATS else None
            for name, x in reference.plan(arguments).blank_results().items()
        }
        whole = gradients.whole(reference, gradients.options_for(arguments, self.wanted))
        values |= {f"in_d_{name}": x for name, x in incoming.items()}
        arguments |= {f"#{name}": x for name, x in incoming.items()}
        self.compare("m_f_backward", values, whole, arguments)


def check(library: Library, seed: int) -> int:
    """Returns how many calls it has compared. Fixing some sizes can make a later one invalid."""
    case = make_case(seed)
    cpu = case.setup.cpu or "haswell"
    cpu = cpu if library.api.harness_can_run(cpu.encode()) else None
    case = replace(case, setup=replace(case.setup, cpu=cpu, strided=False, bad_indices=False))
    print(f"# seed {seed}\n{case}", end="", flush=True)
    compared = 0
    with tempfile.TemporaryDirectory() as folder:
        build = Build(case, Path(folder))
        for sizes in case.calls:
            try:
                build.check(library, sizes)
                compared += 1
            except Refused as refusal:
                print("# not valid:", refusal)
    return compared


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library", default=str(ROOT / "build/lib/libdifferential.so"))
    parser.add_argument("--seed", type=int, default=0, help="that of the first case")
    parser.add_argument("--count", type=int, default=100, help="how many cases to run")
    options = parser.parse_args()
    np.seterr(all="ignore")
    library = Library(options.library)
    compared = sum(check(library, options.seed + i) for i in range(options.count))
    print(f"{compared} calls of {options.count} programs agree")
    assert compared >= options.count


if __name__ == "__main__":
    main()
