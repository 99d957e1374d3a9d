"""Linking an object into a program for each target, and running that under an emulator."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from built import Header, Status, run

HERE = Path(__file__).parent
LLVM = os.environ.get("LLVM_MAJOR", "19")
FREESTANDING = ["-O1", "-ffreestanding", "-nostdlib", "-Wall", "-Werror", "-I", HERE]


@dataclass(frozen=True)
class Machine:
    flags: tuple  # for `fusec build`
    compiler: tuple
    emulator: tuple


def linux(architecture, cpu, *flags):
    compiler = (f"clang-{LLVM}", f"--target={architecture}-linux-gnu", "-static", "-fuse-ld=lld")
    return Machine(
        ("--target", architecture, *flags), compiler, (f"qemu-{architecture}", "-cpu", cpu)
    )


def cortex(cpu, unit, board):
    compiler = ("arm-none-eabi-gcc", f"-mcpu={cpu}", f"-mfpu={unit}", "-mfloat-abi=hard", "-T")
    emulator = ("qemu-system-arm", "-M", board, "-display", "none", "-nic", "none", "-semihosting")
    return Machine(("--cpu", cpu), (*compiler, HERE / "board.ld"), (*emulator, "-kernel"))


MACHINES = {
    "x86-64": linux("x86_64", "qemu64"),
    "x86-64-v3": linux("x86_64", "Haswell-noTSX"),
    "aarch64": linux("aarch64", "cortex-a53"),
    "riscv64": linux("riscv64", "rv64"),
    "cortex-m4": cortex("cortex-m4", "fpv4-sp-d16", "mps2-an386"),
    "cortex-m7": cortex("cortex-m7", "fpv5-d16", "mps2-an500"),
    "wasm32": Machine(
        ("--target", "wasm32"), (f"clang-{LLVM}", "--target=wasm32"), ("node", HERE / "run.js")
    ),
}


@dataclass
class Outcome:
    status: int
    kept_mode: bool
    stack_bytes: int
    results: dict


class Program:
    """A list of calls to the functions of m.h, which becomes a C program."""

    def __init__(self, header: Header):
        self.header, self.lines, self.calls, self.arrays = header, [], [], {}
        self.values = {"scratch": "areas[0] + 1", "packed": "areas[1] + 1", "bytes": "300000"}

    def expression(self, parameter, value) -> str:
        if not parameter.is_pointer or isinstance(value, str):
            return str(value)
        if id(value) not in self.arrays:
            name = f"array{len(self.arrays)}"
            listed = ",".join(map(str, value.tobytes()))
            self.arrays[id(value)] = (name, value)
            self.lines.append(f"static _Alignas(8) unsigned char {name}[] = {{{listed}}};")
        return f"(void *){self.arrays[id(value)][0]}"

    def call(self, name: str, **values) -> int:
        """An array is one variable in all calls. Returns the place of the call's outcome."""
        values = self.values | values
        parameters = self.header.functions[f"m_{name}"]
        listed = ", ".join(self.expression(p, values[p.name]) for p in parameters)
        results = {key: values[f"out_{key}"] for key in self.header.names(f"m_{name}", "out_")}
        printing = "".join(f"put({self.arrays[id(x)][0]}, {x.nbytes});" for x in results.values())
        self.lines.append(
            f"__attribute__((noinline)) static void call{len(self.calls)}(void) "
            f"{{ OBSERVE(m_{name}({listed})); {printing} }}"
        )
        self.calls.append(results)
        return len(self.calls) - 1

    def source(self) -> str:
        calls = "".join(f"call{i}();" for i in range(len(self.calls)))
        start = ['#include "m.h"', '#include "machine.h"', "char areas[2][300001];"]
        return "\n".join([*start, *self.lines, f"static void test(void) {{ {calls} }}\n"])

    def run(self, machine: Machine, library: Path) -> list[Outcome]:
        source, program, printed = (library.with_name(n) for n in ("main.c", "main", "printed"))
        source.write_text(self.source())
        helpers = ["-lgcc"] if "gcc" in machine.compiler[0] else []
        run(*machine.compiler, *FREESTANDING, source, library, *helpers, "-o", program)
        with printed.open("wb") as file:
            quiet = {"stdin": subprocess.DEVNULL, "stderr": subprocess.PIPE, "timeout": 300}
            done = subprocess.run([*machine.emulator, program], stdout=file, **quiet)
        assert done.returncode == 0, done.stderr
        with printed.open("rb") as file:
            outcomes = [self.read_outcome(file, results) for results in self.calls]
            assert not file.read()
        return outcomes

    @staticmethod
    def read_outcome(file, results: dict) -> Outcome:
        status, kept_mode, stack_bytes = np.fromfile(file, "i8", 3)
        read = {n: np.fromfile(file, x.dtype, x.size).reshape(x.shape) for n, x in results.items()}
        return Outcome(Status(status), bool(kept_mode), stack_bytes, read)
