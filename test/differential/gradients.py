"""Differentiated functions and their arguments, and a check against finite differences."""

import ctypes as c
import random
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

import numpy as np
import tensors
from case import Case, seed_of
from compare import Mismatch, Results
from library import LATER_FIELDS, Arguments, Function
from tensors import FLOATS, Tensor

STEPS = (1e-5, 1e-6, 1e-7, 1e-8)


class GradientOptions(c.Structure):
    _fields_ = [
        ("size", c.c_size_t),
        ("wanted", c.POINTER(c.c_int)),
        ("wanted_count", c.c_int),
        ("checkpoint", c.c_int),
        ("in_place", c.c_int),
        ("later", LATER_FIELDS),
    ]


def choose_wanted(case: Case, arguments: Arguments) -> list[str]:
    floats = [n for n, v in arguments.items() if isinstance(v, Tensor) and v.dtype in FLOATS]
    return [name for name in floats if seed_of(case, name) % 7 > 1] or floats


def options_for(arguments: Arguments, wanted: list[str], **flags: bool):
    positions = (c.c_int * len(wanted))(*map(list(arguments).index, wanted))
    return c.byref(GradientOptions(c.sizeof(GradientOptions), positions, len(wanted), **flags))


def whole(function: Function, options) -> Function:
    handle = function.library.make("fusec_function_differentiate", function.handle, options)
    return replace(function, handle=handle)


def split(function: Function, options) -> tuple[Function, Function]:
    library, forward = function.library, c.c_void_p()
    constructor = "fusec_function_differentiate_split"
    backward = library.make(constructor, function.handle, options, c.byref(forward))
    return replace(function, handle=forward), replace(function, handle=backward)


def random_like(case: Case, name: str, model: Tensor, layout: str = "dense") -> Tensor:
    seed = seed_of(case, name)
    values = np.asarray(np.random.default_rng(seed).standard_normal(model.stored.shape))
    return tensors.laid_out(model.dtype, values, layout, random.Random(seed))


def incoming_gradients(case: Case, results: Results, order: int) -> Arguments:
    """One for each result. Some are absent."""
    gradients: Arguments = {}
    for name, result in results.items():
        key = f"#d{order}_{name}"
        rng = random.Random(seed_of(case, key))
        is_given = result.dtype in FLOATS and rng.random() < 0.85
        layout = rng.choice(tensors.LAYOUTS) if case.setup.strided else "dense"
        gradients[key] = random_like(case, key, result, layout) if is_given else None
    return gradients


def moved(arguments: Arguments, direction: dict[str, np.ndarray], step: float) -> Arguments:
    def move(name: str) -> Tensor:
        values = np.asarray(arguments[name].values() + step * direction[name])
        return tensors.laid_out("f64", values, "dense", random.Random(0))

    return arguments | {name: move(name) for name in direction}


def check_slope(
    case: Case,
    function: Callable[[Arguments], Results],
    arguments: Arguments,
    incoming: Arguments,
    gradients: dict[str, Tensor],
) -> None:
    """Compares the gradients, all f64, with the function's slope in one random direction.

    A kink within a step's reach spoils that step. So the gradients are wrong only if two steps
    agree with each other, and none agrees with them.
    """
    direction = {n: random_like(case, f"along {n}", g).values() for n, g in gradients.items()}
    terms = np.concatenate([(g.values() * direction[n]).ravel() for n, g in gradients.items()])

    def weighed(step: float) -> np.ndarray:
        results = function(moved(arguments, direction, step)).values()
        pairs = zip(results, incoming.values(), strict=True)
        return np.concatenate([[], *((y.values() * d.values()).ravel() for y, d in pairs if d)])

    measured = []
    for step in STEPS:
        above, below = weighed(step), weighed(-step)
        slope = (above - below).sum() / (2 * step)
        tolerance = 1e-6 * np.linalg.norm(terms) + 1e-14 * (1 + np.linalg.norm(above)) / step
        if not np.isfinite(slope + tolerance) or abs(slope - terms.sum()) <= tolerance:
            return
        measured.append((slope, tolerance))
    for (slope, _), (finer, tolerance) in pairwise(measured):
        if abs(slope - finer) <= tolerance:
            raise Mismatch(f"the gradients give a slope of {terms.sum()}, but it is {slope}")
