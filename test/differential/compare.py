"""Decides whether rounding can explain the distance between a result and the reference's."""

from collections.abc import Callable

import numpy as np
from tensors import FLOATS, Tensor

Results = dict[str, Tensor]

EPSILON = {"f64": 2.0**-52, "f32": 2.0**-23, "f16": 2.0**-10, "bf16": 2.0**-7}
LEAST_NORMAL = {"f64": 2.0**-1022, "f32": 2.0**-126, "f16": 2.0**-24, "bf16": 2.0**-126}

# An element may be MARGIN times as far off as it is in the worst of the noisy runs.
NOISY_RUNS = 24
MARGIN = 8
FEW_ROUNDINGS = 16


class Mismatch(Exception):
    pass


def distance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """0 where both are NaN or the same infinity, and infinite where only one is."""
    same = (a == b) | ((a != a) & (b != b))
    gap = np.abs(a - b).astype("f8")
    return np.where(same, 0, np.where(np.isnan(gap), np.inf, np.maximum(gap, 5e-324)))


class Expectation:
    """The reference's results, and how far off each element may be.

    `reference(0)` gives the exact results, and with any other seed those of a noisy run (noise.c).
    Those are slow, so they are made only while some result is outside the bounds found so far.
    """

    def __init__(self, reference: Callable[[int], Results]):
        self.reference = reference
        self.results = reference(0)
        self.exact = {name: tensor.values() for name, tensor in self.results.items()}
        self.bounds = {name: self.first_bounds(name) for name in self.results}
        self.noisy_runs = 0

    def first_bounds(self, name: str) -> np.ndarray:
        """The result's own rounding, and a few more at the size of a typical element."""
        dtype, exact = self.results[name].dtype, self.exact[name]
        if dtype not in FLOATS or not exact.size:
            return np.zeros(exact.shape)
        size = np.where(np.isfinite(exact), np.abs(exact), 0)
        computing = EPSILON["f64" if dtype == "f64" else "f32"]
        few = FEW_ROUNDINGS * computing * (size + np.median(size))
        return size * EPSILON[dtype] + few + LEAST_NORMAL[dtype]

    def widen(self) -> None:
        self.noisy_runs += 1
        for name, tensor in self.reference(self.noisy_runs).items():
            spread = MARGIN * distance(tensor.values(), self.exact[name])
            self.bounds[name] = np.maximum(self.bounds[name], spread)

    def check(self, results: Results) -> None:
        for (name, expected), got in zip(self.results.items(), results.values(), strict=True):
            if (got.dtype, got.stored.shape) != (expected.dtype, expected.stored.shape):
                raise Mismatch(f"{name} is {got.dtype}{list(got.stored.shape)}")
            self.check_values(name, got.values())

    def check_values(self, name: str, values: np.ndarray) -> None:
        error = distance(values, self.exact[name])
        while (error > self.bounds[name]).any() and self.noisy_runs < NOISY_RUNS:
            self.widen()
        wrong = np.argwhere(error > self.bounds[name])
        if len(wrong):
            at = tuple(map(int, wrong[0]))
            raise Mismatch(
                f"{name}{list(at)} is {values[at]}, not {self.exact[name][at]} within "
                f"{self.bounds[name][at]:.2g}; {len(wrong)} of {list(values.shape)} are wrong"
            )
