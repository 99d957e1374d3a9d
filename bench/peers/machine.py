"""What the benchmark ran on."""

import re
import subprocess
from importlib import metadata
from pathlib import Path

PACKAGES = ("torch", "jax", "onnxruntime", "numpy")


def measure_limits(program: Path, threads: int) -> list[list[float]]:
    """FLOP/s and bytes a second, for one core and for all threads, from fusec-bench's table."""
    command = [str(program), "machine", "--threads", str(threads)]
    table = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    rows = [line.strip("| ").split("|") for line in table.splitlines()[-2:]]
    return [[1e9 * float(figure) for figure in row[-2:]] for row in rows]


def describe_machine(threads: int) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{model[1] if model else 'An unnamed CPU'}, {threads} threads"


def describe_versions() -> str:
    return ", ".join(f"{name} {metadata.version(name)}" for name in PACKAGES)
