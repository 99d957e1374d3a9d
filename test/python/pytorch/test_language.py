"""The frontend and the standard library against PyTorch.

Compiled code and the interpreter share both, so comparing those two cannot show their faults.
"""

from contextlib import suppress
from itertools import product
from math import inf, nan

import numpy as np
import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

import fusec

MAPS = """abs sign floor ceil round sqrt rsqrt exp expm1 log log1p erf sigmoid tanh relu relu6
leaky_relu elu celu selu gelu silu mish softplus softsign logsigmoid hardtanh hardsigmoid
hardswish""".split()
PAIRS = """a+{} a-{} a*{} a/{} a//{} a%{} a**abs({}) a<{} a=={} a&{} minimum(a,{}) where(a>0,a,{})
clamp(a,{}) cat((a,{}))""".split()
TYPES = [
    getattr(torch, name) for name in "bool uint8 int8 int64 half bfloat16 float double".split()
]

# Kinks, thresholds, and where exp overflows or vanishes.
EDGES = [0, 1e-30, 1e-8, 0.5, 1, 2.5, 3, 6, 19.9, 20, 20.1, 50, 88, 104, 700, 1e10, 1e30]


def by_pytorch(expressions, **operands):
    """The value of each that PyTorch accepts."""
    names, values = vars(functional) | vars(torch) | operands, {}
    for expression in expressions:
        with suppress(RuntimeError, TypeError):
            values[expression] = eval(expression, names)
    return {key: value for key, value in values.items() if torch.is_tensor(value)}


def by_fusec(expressions, **operands):
    source = f"fn f({', '.join(operands)}) {{ return {', '.join(expressions)} }}"
    return dict(zip(expressions, fusec.compile(source).f(**operands), strict=True))


def operands_of_each_kind(values):
    whole = torch.tensor(values).long()
    tensors = [(torch.tensor(values) if t.is_floating_point else whole).to(t) for t in TYPES]
    return [*tensors, whole[0], tensors[-1][0], True, 3, 2.5]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_values_and_gradients_at_the_edges(dtype):
    edges = torch.tensor([*EDGES, inf, nan], dtype=dtype)
    x = torch.cat([edges, -edges]).repeat(len(MAPS), 1).requires_grad_()
    calls = [f"{name}(x[{row}])" for row, name in enumerate(MAPS)]
    ours, theirs = by_fusec(calls, x=x), by_pytorch(calls, x=x)
    assert_close(ours, theirs, equal_nan=True)
    slopes = [torch.autograd.grad(sum(ys.values()).sum(), x)[0] for ys in (ours, theirs)]
    assert_close(*(slope.where(x.isfinite(), 0) for slope in slopes), equal_nan=True)


@pytest.mark.parametrize("a", operands_of_each_kind([-7.5, -1, 3, 100.25]))
def test_promotion(a):
    others = {f"b{i}": b for i, b in enumerate(operands_of_each_kind([2, 3, -2, 1]))}
    calls = [pair.format(b) for pair, b in product(PAIRS, others)]
    if torch.is_tensor(a):
        calls += [f"{name}(a)" for name in [*MAPS, "sum", "mean", "amax", "argmax"]]
    theirs = by_pytorch(calls, a=a, **others)
    ours = by_fusec(theirs, a=a, **others)
    assert len(theirs) > 50
    for call, value in theirs.items():
        tolerance = {"rtol": 0.02, "atol": 1e-5} if value.is_floating_point() else {}
        assert_close(ours[call], value, equal_nan=True, msg=call, **tolerance)


def test_slices_whose_bounds_and_sizes_change_between_calls():
    slices = ", ".join(f"x[{at}:{step}]" for at in ("i:j", "i:", ":j") for step in (1, 2, -1, -3))
    f = fusec.compile(f"fn f(x, i, j) {{ return {slices} }}").f
    for size, i, j in product([0, 1, 2, 5], range(-7, 8), range(-7, 8)):
        x = np.arange(size)
        expected = eval(slices, {"x": x, "i": i, "j": j})
        assert [list(y) for y in f(x, i, j)] == [list(y) for y in expected], (size, i, j)


@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
def test_padding_and_cropping_at_once(mode):
    f = fusec.compile(f"fn f(x, i, j) {{ return pad(x, (i, j), '{mode}') }}").f
    x = torch.arange(1.0, 15).reshape(2, 7)
    for amounts in product(range(-3, 5), repeat=2):
        assert_close(f(x, *amounts), functional.pad(x, amounts, mode))


@pytest.mark.parametrize("operator", ["+", "-", "*", "/", "//", "%"])
def test_constants_give_the_bits_of_run_time(operator):
    pairs = list(product([0.0, -0.0, 1.0, -1.5, 0.1, inf], repeat=2))
    constants = ", ".join(f"cast(({a}) {operator} ({b}), f64)" for a, b in pairs)
    f = fusec.compile(f"fn f(a, b) {{ return stack(({constants})), a {operator} b }}").f
    folded, computed = f(*np.array(pairs).T)
    assert list(map(str, folded)) == list(map(str, computed))
