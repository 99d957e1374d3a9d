"""The table of workloads, and their seeded random data."""

import json
import math
import re
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

BENCH_DIR = Path(__file__).resolve().parent.parent

Array = NDArray[Any]

# The range that each kind of argument is uniform on, as in native/tensor.c.
RANGES = {
    "input": (-1, 1),
    "bias": (-0.1, 0.1),
    "wide": (-4, 4),
    "weight": (-1, 1),
    "gain": (0.9, 1.1),
    "decay": (0.5, 0.95),
    "negative": (-2, -0.1),
    "flag": (0, 1.02),
    "class": (0, 1),
    "length": (0.9, 1),
    "seed": (0, 1e6),
}


@dataclass(frozen=True)
class Row:
    """A cell at one shape, forward or in training."""

    cell: str
    sizes: dict[str, int]
    train: bool
    target: float
    one_core: bool  # a single chain of steps, whose limit is one core's
    products: str  # the formula for the FLOPs of the forward pass
    arguments: list[str]
    result: str  # the shape of the first one
    chances: list[str]  # the probabilities of a cell that draws random numbers
    tolerance: float
    options: dict[str, float] = field(default_factory=dict)  # passed by name

    @property
    def name(self) -> str:
        return f"{self.cell} {'x'.join(map(str, self.sizes.values()))}"

    @property
    def flops(self) -> int:
        return self.evaluate(self.products) * (3 if self.train else 1)

    @property
    def result_shape(self) -> tuple[int, ...]:
        return self.shape(self.result)

    def shape(self, formulas: str) -> tuple[int, ...]:
        return tuple(self.evaluate(formula) for formula in formulas.split(",") if formula)

    def evaluate(self, formula: str) -> int:
        """The value of a sum of products of numbers and sizes, as "3*H+1"."""
        return sum(
            math.prod(int(self.sizes.get(factor, factor)) for factor in term.split("*"))
            for term in formula.split("+")
        )


def load_rows(train: bool) -> list[Row]:
    table = json.loads((BENCH_DIR / "workloads.json").read_text())
    rows = []
    for row in table["rows"]:
        cell = table["cells"][row["cell"]]
        rows.append(
            Row(
                cell=row["cell"],
                sizes=dict(zip(cell["sizes"], map(int, row["shape"].split("x")), strict=True)),
                train=train,
                target=row["train" if train else "forward"],
                one_core=row.get("cores") == 1,
                products=cell["flops"],
                arguments=cell["arguments"],
                result=cell["result"],
                chances=cell.get("chances", []),
                tolerance=cell.get("tolerance", 1e-4),
            )
        )
    return rows


def uniform(shape: tuple[int, ...], low: float, high: float, seed: str) -> Array:
    values = np.asarray(np.random.default_rng(zlib.crc32(seed.encode())).random(shape, np.float32))
    values *= high - low
    values += low
    return values


def make_argument(row: Row, spec: str, first: Array | None) -> Array:
    """`spec` is as "w=weight[3*H,I]". The first argument bounds classes and lengths."""
    _, kind, sizes, _ = re.split(r"[=\[\]]", spec)
    shape = row.shape(sizes)
    values = uniform(shape, *RANGES[kind], seed=spec)
    if kind == "weight":
        values /= math.sqrt(shape[-1])
    elif kind == "flag":
        return values >= 1
    elif kind == "seed":
        return values.astype(np.int64)
    elif kind in ("class", "length"):
        assert first is not None
        return np.asarray(values * first.shape[-1 if kind == "class" else 0], np.int64)
    return values


def make_arguments(row: Row) -> list[Array]:
    arguments: list[Array] = []
    for spec in row.arguments:
        arguments.append(make_argument(row, spec, arguments[0] if arguments else None))
    return arguments


def make_incoming(shape: tuple[int, ...]) -> Array:
    """The gradient that training gives the first result. The others get none."""
    return uniform(shape, -1, 1, seed="incoming")


def reorder_gates(weight: Array, order: list[int]) -> Array:
    gates = np.split(weight, len(order))
    return np.concatenate([gates[i] for i in order])
