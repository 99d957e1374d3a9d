"""Scan never uses a stale trace, and refuses what it cannot do."""

import builtins
import contextvars
import dataclasses
import functools
import random
import sys
import threading
import types
import weakref

import numpy as np
import pytest
import torch
from scan_steps import INPUTS, Plain, assert_same, eager
from torch import nn
from torch.nn.utils import parametrize

import fusec.nn
from fusec._scan import reach, traces
from fusec.nn import Scan, scan

GAIN = 1.0


@dataclasses.dataclass
class Settings:
    offsets: list


class Changing(Plain):
    power = 1

    def __init__(self):
        super().__init__()
        self.settings, self.memory, self.array = Settings([0.0]), torch.ones(3), np.ones(3, "f")

    def forward(self, x, h):
        y, h = super().forward(x + self.settings.offsets[-1] + self.memory.mean(), h)
        y = y * GAIN + self.training + getattr(self, "extra", 0) + len(self.memory)
        return y**self.power * torch.from_numpy(self.array), h


def reloaded():
    class Later(Plain):
        def forward(self, x, h):
            return super().forward(-x, h)

    return Later.forward


@pytest.fixture
def traced(monkeypatch):
    """Gets an item for each trace."""
    runs, trace = [], traces.trace
    monkeypatch.setattr(traces, "trace", lambda *args: runs.append(1) or trace(*args))
    return runs


CHANGES = {
    "mode": lambda cell, patch: cell.eval(),
    "number": lambda cell, patch: setattr(cell, "leak", 0.25),
    "new attribute": lambda cell, patch: setattr(cell, "extra", 1),
    "submodule": lambda cell, patch: setattr(cell, "act", nn.ReLU()),
    "list in an object": lambda cell, patch: cell.settings.offsets.append(1.0),
    "shape": lambda cell, patch: setattr(cell.memory, "data", torch.ones(4)),
    "array": lambda cell, patch: cell.array.fill(2),
    "global": lambda cell, patch: patch.setattr(sys.modules[__name__], "GAIN", 2.0),
    "class": lambda cell, patch: patch.setattr(Changing, "power", 2),
    "hook": lambda cell, patch: cell.mix.register_forward_hook(lambda m, x, y: -y),
    "another class": lambda cell, patch: setattr(cell, "__class__", Plain),
    "reloaded code": lambda cell, patch: patch.setattr(
        Changing.forward, "__code__", reloaded().__code__
    ),
    "patched layer": lambda cell, patch: patch.setattr(nn.Linear, "forward", lambda m, x: x[:, 3:]),
}


@pytest.mark.parametrize("change", CHANGES)
@torch.no_grad()
def test_a_change_is_seen(change, monkeypatch):
    cell, (x, h) = Changing(), INPUTS[Plain](2, 2)
    if change != "array":
        cell.array = None  # an array is read in every call, which would hide a fault of the glance
        monkeypatch.setattr(torch, "from_numpy", lambda _: 1)
    layer = Scan(cell)
    before = layer(x, h)[0]
    CHANGES[change](cell, monkeypatch)
    assert_same(layer(x, h), eager(cell, x, h))
    assert not layer(x, h)[0].allclose(before)


@pytest.mark.parametrize("where", "default optimiser tensor thread context weak functional".split())
@torch.no_grad()
def test_a_number_is_followed_wherever_it_is_kept(where, monkeypatch):
    weight, local, context = (
        nn.Parameter(torch.ones(1)),
        threading.local(),
        contextvars.ContextVar(""),
    )
    optimiser, settings = torch.optim.SGD([weight]), Settings(None)
    weak = weakref.ref(settings)
    step, change = {
        "default": (lambda x, h, k=0: (x * k, h), lambda k: setattr(step, "__defaults__", (k,))),
        "optimiser": (
            lambda x, h: (x * optimiser.param_groups[0]["lr"], h),
            lambda k: optimiser.param_groups[0].update(lr=k),
        ),
        "tensor": (lambda x, h: (x * weight.gain, h), lambda k: setattr(weight, "gain", k)),
        "thread": (lambda x, h: (x * local.gain, h), lambda k: setattr(local, "gain", k)),
        "context": (lambda x, h: (x * context.get(), h), context.set),
        "weak": (lambda x, h: (x * weak().offsets, h), lambda k: setattr(settings, "offsets", k)),
        "functional": (
            lambda x, h: (torch.nn.functional.gelu(x), h),
            lambda k: monkeypatch.setattr(nn.functional, "gelu", lambda x: x * k),
        ),
    }[where]
    layer = Scan(step)
    for gain in 2, 3:
        change(gain)
        assert layer(torch.ones(1, 1), None)[0].item() == gain


@pytest.mark.parametrize("where", ["global", "builtin", "module", "tensor", "optimiser"])
@torch.no_grad()
def test_a_name_that_is_defined_later_is_seen(where, monkeypatch):
    settings, weight = types.ModuleType("settings"), torch.ones(1)
    optimiser = torch.optim.SGD([weight])

    def step(x, h):
        gain = getattr(settings, "gain", 1) * getattr(weight, "gain", 1)
        return pow(x, 2) * gain * getattr(optimiser, "gain", 1), h

    owner, name, value = {
        "global": (sys.modules[__name__], "pow", torch.add),
        "builtin": (builtins, "pow", lambda x, *n, plain=pow: plain(x + torch.is_tensor(x), *n)),
        "module": (settings, "gain", 2),
        "tensor": (weight, "gain", 2),
        "optimiser": (optimiser, "gain", 2),
    }[where]
    layer, (x, h) = Scan(step), INPUTS[Plain](2, 2)
    before = layer(x, h)
    with monkeypatch.context() as patch:
        patch.setattr(owner, name, value, raising=False)
        assert_same(layer(x, h), eager(step, x, h))
        assert not layer(x, h)[0].allclose(before[0])
    assert_same(layer(x, h), before)


def test_an_unchanged_step_needs_only_a_glance():
    assert reach.Reach(nn.ModuleList([Plain(), nn.LSTM(2, 2)])).is_current()


def test_cached_parametrizations_are_shared_by_all_steps():
    linear = parametrize.register_parametrization(nn.Linear(8, 8), "weight", nn.Dropout(0.5))
    layer, x = Scan(lambda x, h: (linear(x), h)), torch.ones(2, 1, 8)
    for _ in range(2):
        assert not torch.equal(*layer(x, None)[0])
        with parametrize.cached():
            found, wanted = layer(x, None)[0], linear(x)
        torch.testing.assert_close(found, wanted)
        original = linear.parametrizations.weight.original
        pair = [torch.autograd.grad(y.sum(), original, retain_graph=True) for y in (found, wanted)]
        torch.testing.assert_close(*pair)


def test_an_iterator_is_refused_only_if_it_is_advanced():
    cell, (x, h) = Plain(), INPUTS[Plain](2, 2)
    cell.batches = iter([1, 2])
    scan(lambda x, h: (x.to(next(cell.parameters()).dtype), h), x, h)
    with pytest.raises(fusec.Error, match="advances the iterator 'cell.batches'"):
        scan(lambda x, h: (x * next(cell.batches), h), x, h)


@torch.no_grad()
def test_new_weights_and_step_counts_need_no_trace(traced):
    cell = Changing()
    layer = Scan(cell)
    for steps in 2, 3, 1:
        x, h = INPUTS[Plain](steps, 2)
        cell.mix, cell.memory = nn.Linear(6, 3), torch.randn(3)
        assert_same(layer(x, h), eager(cell, x, h))
    assert len(traced) == 1
    cell.double()
    assert_same(layer(x.double(), h.double()), eager(cell, x.double(), h.double()))


@torch.no_grad()
def test_a_new_closure_keeps_its_trace_until_a_number_in_it_changes(traced):
    def closure(w, leak):
        return lambda x, h: (h, leak * h + x * w)

    x, h = INPUTS[Plain](2, 2)
    for leak in 0.5, 0.5, 0.25:
        step = closure(torch.randn(3), leak)
        assert_same(scan(step, x, h), eager(step, x, h))
    assert len(traced) == 2


@torch.no_grad()
def test_a_cached_function_keeps_no_fake_tensor():
    mask = functools.cache(lambda n: torch.ones(n, n).tril())
    step, (x, h) = (lambda x, h: (x @ mask(3), h)), INPUTS[Plain](2, 2)
    wanted = eager(step, x, h)
    assert_same(scan(step, x, h), wanted)
    assert type(mask(3)) is torch.Tensor


@torch.no_grad()
def test_a_module_that_the_step_imports_is_watched(monkeypatch):
    settings = types.ModuleType("scan_settings")
    monkeypatch.setitem(sys.modules, "scan_settings", settings)

    def step(x, h):
        import scan_settings

        return x * scan_settings.gain, h

    layer, (x, h) = Scan(step), INPUTS[Plain](2, 2)
    for settings.gain in 2, 3:
        assert_same(layer(x, h), eager(step, x, h))


def test_all_that_is_refused_is_listed_with_its_line():
    def step(x, h):
        a = torch.erfinv(x)
        b = x.nonzero()
        c = a if x.sum() > 0 else b
        return torch.i0(c.float()), h

    with pytest.raises(fusec.Error) as caught:
        scan(step, *INPUTS[Plain](2, 2))
    lines = str(caught.value).splitlines()[1:]
    for offset, (line, word) in enumerate(
        zip(lines, ["erfinv", "nonzero", "`if`", "i0"], strict=True)
    ):
        assert word in line and f"{__file__}:{step.__code__.co_firstlineno + 1 + offset}:" in line


class Misbehaving(nn.Module):
    def __init__(self, deed):
        super().__init__()
        self.deed, self.calls, self.seen, self.norm = deed, 0, [], nn.BatchNorm1d(3)
        self.register_buffer("total", torch.zeros(3))

    def forward(self, x, h):
        self.deed(self, x)
        return x, h


@pytest.mark.parametrize(
    ("deed", "message"),
    [
        (lambda m, x: setattr(m, "calls", m.calls + 1), "changes 'calls'"),
        (lambda m, x: setattr(m, "last", x), "changes 'last'"),
        (lambda m, x: setattr(m, "total", m.total + x[0]), "changes 'total'"),
        (lambda m, x: m.seen.append(x), "changes 'seen'"),
        (lambda m, x: m.total[1:].add_(1), "writes to 'total'"),
        (lambda m, x: m.norm(x), "running statistics"),
        (lambda m, x: x.tolist(), "read in Python"),
        (lambda m, x: x[x > 0], "depends on data"),
        (lambda m, x: x.requires_grad and x.register_hook(print), "hook on a tensor"),
        (lambda m, x: setattr(x, "data", x + 1), "is assigned"),
        (lambda m, x: torch.autograd.grad(x.sum(), x), "gradient is taken"),
        (lambda m, x: m.total.grad, "`grad` is read"),
        (lambda m, x: random.random(), "generator"),
        (lambda m, x: torch.rand(1, generator=torch.default_generator), "'generator'"),
        (lambda m, x: fusec.std.relu(x), "not an op of ATen"),
        (lambda m, x: scan(lambda x, h: (x, h), x, None), "another Scan"),
    ],
)
def test_a_refused_step_is_left_as_it_was(deed, message):
    cell = Misbehaving(deed)
    total = cell.total
    with pytest.raises(fusec.Error, match=message):
        Scan(cell)(*INPUTS[Plain](2, 2))
    assert cell.calls == 0 and cell.seen == [] and not hasattr(cell, "last")
    assert cell.total is total and not total.any() and cell.norm.num_batches_tracked == 0


def test_a_backward_hook_is_refused():
    cell = Plain()
    cell.mix.register_full_backward_hook(lambda *_: None)
    with pytest.raises(fusec.Error, match="backward hook of mix"):
        Scan(cell)(*INPUTS[Plain](2, 2))


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda x, h: h, "output=.state."),
        (lambda x, h: (x, (h, h)), r"given \(state\) and returns \(state.0, state.1\)"),
        (lambda x, h: (x, h[:1]), r"\[2, 3\] and returns \[1, 3\]"),
        (lambda x, h: (x, h.long()), "returns torch.int64"),
        (lambda x, h: (1, h), "'int'"),
        (lambda x, h: (h.add_(x), h), "writes in place to 'state'"),
    ],
)
def test_what_a_step_must_return(step, message):
    with pytest.raises(fusec.Error, match=message):
        scan(step, *INPUTS[Plain](2, 2))


def test_bad_arguments():
    x, h = INPUTS[Plain](2, 2)
    for xs, state, message in [
        ((x, x[:1]), h, "numbers of steps"),
        ((), h, "one or more"),
        (x, 0, "'int'"),
    ]:
        with pytest.raises(fusec.Error, match=message):
            Scan(Plain())(xs, state)
    with pytest.raises(fusec.Error, match="lazy module"):
        Scan(nn.LazyLinear(3))(x, h)
    with pytest.raises(fusec.Error, match="'output'"):
        Scan(Plain(), output="both")
