"""Small summaries of results, which can cross between processes and be compared there."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .workloads import Array

SAMPLE_SIZE = 1 << 16


@dataclass(frozen=True)
class Digest:
    size: int
    byte_count: int
    norm: float  # of all the elements
    sample: Array  # the same elements for every engine

    @staticmethod
    def of(result: Any) -> "Digest":
        flat = np.asarray(result).reshape(-1)
        norm = math.sqrt(np.einsum("i,i->", flat, flat, dtype=np.float64))
        if flat.size > SAMPLE_SIZE:
            sample = flat[np.random.default_rng(0).integers(flat.size, size=SAMPLE_SIZE)]
        else:
            sample = flat
        return Digest(flat.size, flat.nbytes, norm, sample.astype(np.float64))


def relative_error(actual: Digest, expected: Digest, norm_only: bool) -> float:
    if actual.size != expected.size or not math.isfinite(actual.norm + expected.norm):
        return math.inf
    error = abs(actual.norm - expected.norm) / (expected.norm or 1)
    if norm_only:
        return error
    difference = np.linalg.norm(actual.sample - expected.sample)
    return max(error, float(difference / (np.linalg.norm(expected.sample) or 1)))


def disagreement(
    actual: list[Digest], expected: list[Digest], tolerance: float, norm_only: bool = False
) -> str | None:
    """What is wrong, if anything."""
    if len(actual) != len(expected):
        return f"it gives {len(actual)} results, not {len(expected)}"
    for index, (ours, theirs) in enumerate(zip(actual, expected, strict=True)):
        error = relative_error(ours, theirs, norm_only)
        if error > tolerance:
            return f"result {index} is off by {error:.1e}, where {tolerance:.0e} is allowed"
    return None
