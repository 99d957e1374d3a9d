# mypy: disable-error-code="import-not-found"
"""PyTorch: an eager loop, its own layers, and torch.compile over its scan."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch._higher_order_ops.scan import scan as traced_scan

from .autograd import as_tuple, collect, to_tensors, training_runner
from .engines import Runner
from .workloads import Array, Row

Tensor = Any
Tensors = tuple[Tensor, ...]
Step = Callable[[Tensors, Tensors], Tensors]


def scan(step: Step, states: Tensors, sequences: Tensors) -> Tensors:
    """The first state after each step, and then the last states."""
    if torch.compiler.is_compiling():

        def body(old: Tensors, inputs: Tensors) -> Tensors:
            new = step(old, inputs)
            return new, new[0].clone()  # a scan's results may not alias

        states, y = traced_scan(body, states, sequences)
        return (y, *states)

    steps = []
    for inputs in zip(*(sequence.unbind() for sequence in sequences), strict=True):
        states = step(states, inputs)
        steps.append(states[0])
    return (torch.stack(steps), *states)


def unshared(state: Tensor) -> Tensor:
    """A compiled scan refuses a state that its gradient also saves."""
    return state.clone() if torch.compiler.is_compiling() and state.requires_grad else state


def gru(x: Tensor, h: Tensor, *weights: Tensor, act: Any = torch.tanh) -> Tensors:
    w_ih, w_hh, b_ih, b_hh = weights
    # Compiled, a bias that is broadcast inside the scan gets a wrong gradient (PyTorch 2.13).
    bias = b_hh.repeat(len(h), 1)

    def step(states: Tensors, inputs: Tensors) -> Tensors:
        xr, xz, xn = inputs[0].chunk(3, -1)
        hr, hz, hn = torch.addmm(bias, states[0], w_hh.t()).chunk(3, -1)
        n = act(xn + torch.sigmoid(xr + hr) * hn)
        return ((states[0] - n) * torch.sigmoid(xz + hz) + n,)

    return scan(step, (h,), (F.linear(x, w_ih, b_ih),))


def gru_selu(*arguments: Tensor) -> Tensors:
    return gru(*arguments, act=F.selu)


def lstm(x: Tensor, h: Tensor, c: Tensor, *weights: Tensor) -> Tensors:
    w_ih, w_hh, b_ih, b_hh = weights

    def step(states: Tensors, inputs: Tensors) -> Tensors:
        i, f, g, o = torch.addmm(inputs[0], states[0], w_hh.t()).chunk(4, -1)
        cell = torch.sigmoid(f) * states[1] + torch.sigmoid(i) * torch.tanh(g)
        return torch.sigmoid(o) * torch.tanh(cell), unshared(cell)

    return scan(step, (h, c), (F.linear(x, w_ih, b_ih + b_hh),))


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor = None) -> Tensor:
    return F.layer_norm(x, weight.shape, weight, bias)


def ln_lstm(x: Tensor, *weights: Tensor) -> Tensors:
    w_ih, w_hh, b, g_ih, g_hh, g_c, b_c = weights

    def step(states: Tensors, inputs: Tensors) -> Tensors:
        i, f, g, o = (inputs[0] + layer_norm(F.linear(states[0], w_hh), g_hh)).chunk(4, -1)
        cell = torch.sigmoid(f) * states[1] + torch.sigmoid(i) * torch.tanh(g)
        h = torch.sigmoid(o) * torch.tanh(layer_norm(cell, g_c, b_c))
        return h, unshared(cell)

    h, c = (x.new_zeros(x.shape[1], w_hh.shape[1]) for _ in range(2))
    return scan(step, (h, c), (layer_norm(F.linear(x, w_ih), g_ih, b),))


def mingru_scan(z: Tensor, n: Tensor) -> Tensors:
    def step(states: Tensors, inputs: Tensors) -> Tensors:
        return (torch.lerp(states[0], inputs[1], torch.sigmoid(inputs[0])),)

    return scan(step, (z.new_zeros(z.shape[1:]),), (z, n))


def pointwise(a: Tensor, b: Tensor, r: Tensor) -> Tensor:
    return F.selu(a + b * r)


def cross_entropy(logits: Tensor, target: Tensor) -> Tensor:
    return F.cross_entropy(logits, target)


def dropout(x: Tensor, seed: Tensor, p: float = 0.5) -> Tensor:
    return F.dropout(x, p)


def stock_layer(row: Row, tensors: list[Tensor]) -> Callable[[], Tensors]:
    layer = getattr(torch.nn, row.cell.upper())(row.sizes["I"], row.sizes["H"])
    x, *states, w_ih, w_hh, b_ih, b_hh = tensors
    layer.weight_ih_l0, layer.weight_hh_l0 = w_ih, w_hh
    layer.bias_ih_l0, layer.bias_hh_l0 = b_ih, b_hh
    first = states[0][None] if len(states) == 1 else tuple(state[None] for state in states)

    def forward() -> Tensors:
        y, last = layer(x, first)
        return (y, *as_tuple(last))

    return forward


def compiled(row: Row, function: Any) -> Any:
    from torch._inductor.cpu_vec_isa import pick_vec_isa

    if not pick_vec_isa():
        raise RuntimeError("Inductor would emit scalar code: CXX must be this environment's g++")
    torch.compiler.reset()
    # With a batch of one, updating buffers in place gives a scan wrong gradients (PyTorch 2.13).
    is_affected = row.train and row.sizes.get("B") == 1
    options: dict[str, Any] | None = {"inplace_buffers": False} if is_affected else None
    return torch.compile(function, fullgraph=True, dynamic=False, options=options)


def prepare(row: Row, arguments: list[Array], variant: str) -> Runner:
    torch.set_grad_enabled(row.train)
    tensors = to_tensors(arguments, row.train)
    if variant == "layer":
        forward = stock_layer(row, tensors)
    else:
        cell = globals()[row.cell]
        if variant == "compile":
            cell = compiled(row, cell)
        forward = partial(cell, *tensors, **row.options)
    if row.train:
        return training_runner(forward, tensors, row.result_shape)
    return Runner(forward, lambda results: collect(as_tuple(results)))
