#!/usr/bin/env python3
"""Times the standard functions and layers beside eager PyTorch, to find what is slower."""

import argparse
import itertools
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from peers.turns import Function, call, difference, keep_freed_memory, read_options, take_turns
from torch import Tensor
from torch.nn import functional as F  # noqa: N812

import fusec
import fusec.nn

TARGET, LEAST_SECONDS = 0.9, 20e-6
TOLERANCES = {torch.float64: 1e-9, torch.float32: 2e-3, torch.bfloat16: 0.05}

UNARY = """sigmoid tanh relu relu6 leaky_relu elu celu selu gelu silu mish softplus softsign
logsigmoid hardtanh hardsigmoid hardswish abs sign floor ceil round trunc sqrt rsqrt reciprocal exp
exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh asinh atanh erf isnan isinf
isfinite nan_to_num tril triu layer_norm rms_norm""".split()
BINARY = (
    "pow minimum maximum atan2 logaddexp fmod mse_loss binary_cross_entropy_with_logits".split()
)
ALONG = """sum mean var std norm amax amin prod logsumexp argmax argmin max min softmax log_softmax
normalize glu cumsum cumprod logcumsumexp cummax cummin""".split()
OF_POSITIVES = "sqrt rsqrt log log2 log10 pow binary_cross_entropy_with_logits".split()
# PyTorch's own gradient of this has its 1 / 6 in float32.
REFERENCES: dict[str, Function] = {"hardsigmoid": lambda x: F.relu6(x + 3) / 6}
SHAPES = [(512, 1024), (50_000, 10), (10, 50_000)]


@dataclass(frozen=True)
class Case:
    name: str
    ours: Function
    theirs: Function
    arguments: Sequence[Tensor]


def first(function: Callable[..., Any], **settings: Any) -> Function:
    """The function with these settings, and only its first result."""

    def only_first(*arguments: Tensor) -> Any:
        results = function(*arguments, **settings)
        return results[0] if isinstance(results, tuple) else results

    return only_first


def pytorchs(name: str) -> Callable[..., Any]:
    if name in ("layer_norm", "rms_norm"):
        return lambda x: getattr(F, name)(x, x.shape[-1:], eps=1e-5 if name[0] == "l" else 1e-6)
    if name in ("solve", "cholesky"):
        function: Callable[..., Any] = getattr(torch.linalg, name)
        return function
    function = getattr(torch if hasattr(torch, name) and not hasattr(F, name) else F, name)
    return function


def standard(name: str, *arguments: Tensor, **settings: Any) -> Case:
    given = [describe(x) for x in arguments[:2]] + [f"{k}={v}" for k, v in settings.items()]
    sides = [first(f, **settings) for f in (getattr(fusec.std, name), pytorchs(name))]
    return Case(f"{name} {' '.join(given)}", sides[0], sides[1], arguments)


def describe(x: Tensor) -> str:
    layout = "" if x.is_contiguous() else ".T"
    return f"{str(x.dtype).removeprefix('torch.')}{list(x.shape)}{layout}".replace(" ", "")


def data(shape: Sequence[int], dtype: torch.dtype, is_transposed: bool = False) -> Tensor:
    """Within every function's domain, and so near 1 that long products stay normal."""
    x = (1 - torch.rand(*shape) * 1e-3).to(dtype) * (1 if max(shape) > 2000 else 0.97)
    return x.mT.contiguous().mT if is_transposed else x


def elementwise() -> Iterator[Case]:
    inputs = [data(SHAPES[0], dtype) for dtype in TOLERANCES] + [
        data(SHAPES[0], torch.float32, True)
    ]
    for name, x in itertools.product(UNARY + BINARY, inputs):
        x = x if name in OF_POSITIVES else x * x.new_tensor([1, -1]).repeat(x.shape[1] // 2)
        yield standard(name, x, *[x.flip(0)] * (name in BINARY))


def along_a_dimension() -> Iterator[Case]:
    inputs = [data(shape, torch.float32) for shape in SHAPES]
    inputs += [data(SHAPES[0], torch.bfloat16), data(SHAPES[0], torch.float32, True)]
    for name, x, dim in itertools.product(ALONG, inputs, (0, 1)):
        yield standard(name, x, dim=dim)


def products() -> Iterator[Case]:
    shapes = (1, 1024, 1024), (6, 1024, 1024), (256, 256, 256), (20_000, 16, 16), (16, 20_000, 16)
    for (rows, depth, columns), dtype in itertools.product(shapes, TOLERANCES):
        x, w = torch.randn(rows, depth, dtype=dtype), torch.randn(columns, depth, dtype=dtype)
        yield standard("linear", x, w)
        yield standard("matmul", x, w.T.contiguous())
    yield standard("matmul", *torch.randn(2, 64, 48, 48))
    yield standard("outer", *torch.randn(2, 700))
    square = torch.randn(2000, 4, 4) / 4 + torch.eye(4)
    yield standard("solve", square, torch.randn(2000, 4, 2))


def moves() -> Iterator[Case]:
    x, rows = torch.randn(SHAPES[0]), torch.randint(512, (2000,))
    for dim in 0, 1:
        index = torch.randn(SHAPES[0]).argsort(dim)
        for name in "gather", "scatter", "scatter_add":
            arguments = (x, index) if name == "gather" else (x, index, x.flip(0))
            sides = [partial(indexed, f, dim) for f in (getattr(fusec.std, name), pytorchs(name))]
            yield Case(f"{name} {describe(x)} dim={dim}", sides[0], sides[1], arguments)
        yield standard("topk", x, k=5, dim=dim)
        yield standard("roll", x, shifts=3, dims=dim)
    yield standard("embedding", rows, x)
    yield standard("cross_entropy", x, rows[:512])
    for mode in "constant", "reflect":
        yield standard("pad", x, pad=(2, 2), mode=mode)


def indexed(function: Callable[..., Tensor], dim: int, x: Tensor, *others: Tensor) -> Tensor:
    return function(x, dim, *others)


def windows() -> Iterator[Case]:
    signals, images = torch.randn(8, 32, 1000), torch.randn(8, 32, 28, 28)
    for x, suffix in (signals, "1d"), (images, "2d"):
        window = [3] * (x.dim() - 2)
        yield standard(f"conv{suffix}", x, torch.randn(32, 32, *window), padding=1)
        yield standard(f"conv{suffix}", x, torch.randn(32, 1, *window), groups=32)
        yield standard(f"conv_transpose{suffix}", x, torch.randn(32, 32, *window), stride=2)
        for name in "max_pool", "avg_pool":
            yield standard(name + suffix, x, kernel_size=2)
        yield standard(f"adaptive_avg_pool{suffix}", x, output_size=1)
        yield standard("group_norm", x, num_groups=4)
        yield standard("instance_norm", x)


def layers() -> Iterator[Case]:
    sizes, types = ((1, 64), (32, 256)), (torch.float32, torch.bfloat16)
    for name, (batch, width), dtype in itertools.product(("RNN", "GRU", "LSTM"), sizes, types):
        for kind, shape in (name, (50, batch, width)), (f"{name}Cell", (batch, width)):
            ours, theirs = (
                getattr(m, kind)(width, width, dtype=dtype) for m in (fusec.nn, torch.nn)
            )
            ours.load_state_dict(theirs.state_dict())
            x = torch.randn(shape, dtype=dtype)
            yield Case(f"{kind} {describe(x)}", first(ours), first(theirs), [x])


CONVOLVED = fusec.compile("""
fn steps(x, h, w) { return scan(xt in x) { h = tanh(xt + conv2d(h, w, padding=1)); yield h } }
""")


def convolved_steps(x: Tensor, h: Tensor, w: Tensor) -> Tensor:
    return torch.stack([h := torch.tanh(xt + F.conv2d(h, w, padding=1)) for xt in x])


def steps() -> Iterator[Case]:
    for batch, channels, side in (4, 16, 16), (2, 64, 32):
        x = torch.randn(8, batch, channels, side, side)
        w = torch.randn(channels, channels, 3, 3) / (4 * channels**0.5)
        yield Case(
            f"conv2d in a step {describe(x)}", CONVOLVED.steps, convolved_steps, [x, x[0], w]
        )


GROUPS = elementwise, along_a_dimension, products, moves, windows, layers, steps


def has_gradient(case: Case) -> bool:
    leaves = [x.detach().requires_grad_(x.is_floating_point()) for x in case.arguments]
    return case.ours(*leaves).requires_grad


def race(case: Case, train: bool, options: argparse.Namespace) -> str:
    """Gives the verdict, and prints the line unless that is good and only misses are wanted."""
    with torch.set_grad_enabled(train):
        like = case.theirs(*case.arguments)
        if train and not has_gradient(case):
            return ""
        incoming = torch.randn_like(like) if train else None
        runs = [partial(call, f, case.arguments, incoming) for f in (case.ours, case.theirs)]
        exact = [x.double() if x.is_floating_point() else x for x in case.arguments]
        is_layer = case.name[0].isupper()
        reference = REFERENCES.get(case.name.split()[0], case.theirs)
        right = runs[1]() if is_layer else call(reference, exact, incoming)
        allowed = max(TOLERANCES.get(like.dtype, 0), 2 * difference(runs[1](), right))
        error = difference(runs[0](), right)
        ours, theirs = take_turns(runs[0], runs[1], options)
    is_slow = ours > LEAST_SECONDS and theirs < TARGET * ours
    verdict = "WRONG" if not error <= allowed else "MISS" if is_slow else "met"
    if verdict != "met" or options.all:
        label = f"{case.name:68} {'training' if train else 'forward':9}"
        print(
            f"{label} {ours * 1e6:9.0f} {theirs * 1e6:9.0f} {theirs / ours:6.2f}  {verdict}",
            flush=True,
        )
    return verdict


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all", action="store_true", help="also print the rows that are met")
    parser.add_argument("--train", action="store_true", help="time training too")
    options = read_options(parser)
    keep_freed_memory()
    print(f"{'':78} {'fusec, µs':>9} {'eager, µs':>9}  ratio")
    verdicts = [
        race(case, train, options)
        for group in GROUPS
        for case in group()
        for train in (False, True)[: 1 + options.train]
        if re.search(options.only, case.name)
    ]
    print(", ".join(f"{verdicts.count(word)} {word}" for word in ("met", "MISS", "WRONG")))
    return 1 if "WRONG" in verdicts else 0


if __name__ == "__main__":
    sys.exit(main())
