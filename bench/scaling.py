"""How the time of a first call grows with the length of a program, for many kinds of length."""

import argparse
import math
import os
import re
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

GROWTH = 4  # of the program, between the two measurements
WORST_EXPONENT = 1.3  # 1 is linear, and 2 is quadratic
ARGUMENTS = ["x=f32[8,16]", "y=f32[8,16]", "w=f32[16,16]"]


def repeat(step: str, before: str = "", result: str = "x") -> Callable[[int], str]:
    return lambda n: f"{before}\nfor i in range({n}) {{ {step} }}\nreturn {result}"


def written_out(n: int) -> str:
    return "v0 = x\n" + "".join(f"v{i + 1} = v{i} * y + {i}\n" for i in range(n)) + f"return v{n}"


def in_a_scan(n: int) -> str:
    return f"h = y[0]\nreturn scan(t in x) {{ for i in range({n}) {{ h = h * t + 1 }}; yield h }}"


def many_states(n: int) -> str:
    first = "".join(f"h{i} = y[0] + {i}\n" for i in range(n))
    step = "".join(f"h{i} = h{i} * t + h{max(i - 1, 0)}\n" for i in range(n))
    return f"{first}return scan(t in x) {{ {step} yield h{n - 1} }}"


# The body of a function of x, y and w with n repetitions, and the larger n that is measured.
SHAPES: dict[str, tuple[Callable[[int], str], int]] = {
    "chain": (repeat("x = x * y + 1"), 5000),
    "statements": (written_out, 5000),
    "functions": (repeat("x = tanh(x) + y"), 2000),
    "terms": (repeat("s = s + x * (y + i)", "s = y", "s"), 2000),
    "views": (repeat("x = transpose(x, 0, 1)[::-1] + 1"), 2000),
    "reshapes": (repeat("x = reshape(transpose(x), (8, 16)) + y"), 400),
    "gathers": (repeat("k = gather(k, 0, k)", "k = cast(0 * x, i64)", "x + k"), 800),
    "results": (repeat("r = r + (x * i + y,)", "r = ()", "r"), 200),
    "pieces": (repeat("r = r + (x * i + y,)", "r = ()", "cat(r, 0)"), 1000),
    "checks": (repeat('assert(x < i + 100, "large")'), 2000),
    "reductions": (repeat("x = x - mean(x * y, -1, keepdim=true)"), 1000),
    "totals": (repeat("s = s + sum(x * (y + i))", "s = 0", "s"), 1000),
    "products": (repeat("x = x @ w + y"), 400),
    "scans": (repeat("h = y[0]; x = scan(t in x) { h = h * t + 1; yield h }"), 400),
    "cells": (repeat("h = y[0]; x = scan(t in x) { h = tanh(h @ w + t @ w); yield h }"), 100),
    "long_step": (in_a_scan, 4000),
    "states": (many_states, 1200),
}


def measure(command: list[str], body: str, patience: int) -> tuple[float, int]:
    """The CPU seconds and the peak MB of a new process. The time is NaN if it fails."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "long.fuse")
        path.write_text(f"fn f(x, y, w) {{\n{body}\n}}\n")
        child = subprocess.Popen(
            [*command, str(path), *ARGUMENTS],
            stdout=subprocess.DEVNULL,
            env=os.environ | {"FUSEC_CACHE_DIR": folder},
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CPU, (patience, patience)),
        )
        _, status, usage = os.wait4(child.pid, 0)
    return math.nan if status else usage.ru_utime + usage.ru_stime, usage.ru_maxrss >> 10


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fusec", default="build/bin/fusec", help="the command to measure")
    parser.add_argument("--only", default="", help="a pattern for the rows, such as 'scans grad'")
    parser.add_argument("--to", help="stop at this stage of `fusec emit`, such as loops")
    parser.add_argument("--scale", type=float, default=1, help="multiplies every length")
    parser.add_argument("--patience", type=int, default=120, help="CPU seconds for one compilation")
    options = parser.parse_args()
    command = [options.fusec, *(["emit", "--to", options.to] if options.to else ["run"])]

    print(f"| Shape | n | s at n/{GROWTH} | s at n | Exponent | MB at n |\n" + "|---" * 6 + "|")
    has_failed = False
    for shape, (body, length) in SHAPES.items():
        n = int(length * options.scale)
        for name, flags in (shape, []), (f"{shape} grad", ["--grad"]):
            if not re.search(options.only, name):
                continue
            (start, _), (short, _), (long, memory) = (
                measure(command + flags, body(k), options.patience) for k in (1, n // GROWTH, n)
            )
            # What even the shortest program costs would hide the growth.
            exponent = math.log(max(long - start, 1e-3) / max(short - start, 1e-3), GROWTH)
            verdict = f"{exponent:.2f}" + ("" if exponent <= WORST_EXPONENT else " MISS")
            print(f"| {name} | {n} | {short:.2f} | {long:.2f} | {verdict} | {memory} |", flush=True)
            has_failed |= math.isnan(start + short + long)
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
