"""Per-sample gradients, ensembles and forward mode through the layers."""

import copy

import pytest
import torch
from scan_steps import INPUTS, Filtering, Spiking, eager
from torch.func import functional_call, grad, jvp, stack_module_state, vmap
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves, tree_map

import fusec.nn


def loss(results):
    return sum((1.0 * y).abs().square().mean() for y in tree_leaves(results))


def gradients(module, *args):
    names, weights = zip(*module.named_parameters(), strict=True)
    return dict(zip(names, torch.autograd.grad(loss(module(*args)), weights), strict=True))


def stacked(items):
    return tree_map(lambda *leaves: torch.stack(leaves), *items)


def per_sample(module, *args):
    weights = {name: weight.detach() for name, weight in module.named_parameters()}
    find = grad(lambda weights, *args: loss(functional_call(module, weights, args)))
    return vmap(lambda *args: find(weights, *args))(*args)


def check_ensemble(members, references, *args):
    weights, buffers = stack_module_state(members)
    skeleton = copy.deepcopy(members[0]).to("meta")
    results = vmap(lambda *state: functional_call(skeleton, state, args))(weights, buffers)
    assert_close(results, stacked([reference(*args) for reference in references]))
    vmap(loss)(results).sum().backward()
    expected = stacked([gradients(reference, *args) for reference in references])
    assert_close([weight.grad for weight in weights.values()], list(expected.values()))


def twins(kind, *args, **options):
    ours, theirs = (getattr(nn, kind)(*args, **options) for nn in (fusec.nn, torch.nn))
    ours.load_state_dict(theirs.state_dict())
    return ours, theirs


def test_per_sample_gradients_at_a_real_size():
    ours, theirs = twins("LSTM", 40, 128)
    x, lengths = torch.randn(16, 100, 40), torch.randint(50, 101, (16,))

    class Last(torch.nn.Module):
        def __init__(self, layer):
            super().__init__()
            self.layer = layer

        def forward(self, x, n):
            return (self.layer(x, lengths=n) if self.layer is ours else self.layer(x[:n]))[1]

    expected = stacked([gradients(Last(theirs), *pair) for pair in zip(x, lengths, strict=True)])
    assert_close(per_sample(Last(ours), x, lengths), expected, rtol=1e-4, atol=1e-7)


def test_an_ensemble_of_stock_layers():
    pairs = [twins("GRU", 3, 5, bidirectional=True, batch_first=True) for _ in range(3)]
    check_ensemble(*zip(*pairs, strict=True), torch.randn(2, 6, 3))


def test_a_model_with_every_kind_of_layer(model):
    batches = [model.batch(4, rows=2) for _ in range(3)]
    expected = stacked([gradients(model, *batch) for batch in batches])
    assert_close(per_sample(model, *stacked(batches)), expected)


class Looped(torch.nn.Module):
    def __init__(self, cell):
        super().__init__()
        self.cell = cell

    def forward(self, xs, state):
        return eager(self.cell, xs, state)


@pytest.mark.parametrize("kind", [Spiking, Filtering])
def test_per_sample_gradients_of_a_traced_step(kind):
    cell, samples = kind(), [tree_map(torch.detach, INPUTS[kind](5, 2)) for _ in range(3)]
    expected = stacked([gradients(Looped(cell), *sample) for sample in samples])
    assert_close(per_sample(fusec.nn.Scan(cell), *stacked(samples)), expected, rtol=1e-4, atol=1e-5)


class Leaky(torch.nn.Module):
    def __init__(self, dropout=0.0):
        super().__init__()
        self.linear, self.dropout = torch.nn.Linear(8, 8), torch.nn.Dropout(dropout)
        self.register_buffer("decay", torch.rand(8))

    def forward(self, x, h):
        h = self.decay * h + self.linear(self.dropout(x) + h).tanh()
        return h, h


def test_an_ensemble_of_traced_steps():
    cells = [Leaky() for _ in range(3)]
    layers = [fusec.nn.Scan(cell) for cell in cells]
    check_ensemble(layers, list(map(Looped, cells)), torch.randn(6, 2, 8), torch.randn(2, 8))


def test_forward_mode_through_a_traced_step():
    cell, args = Leaky(), (torch.randn(6, 2, 8), torch.randn(2, 8))
    weights = {f"cell.{name}": weight.detach() for name, weight in cell.named_parameters()}
    primals = weights, *args
    tangents = tree_map(torch.randn_like, primals)
    ours, theirs = (
        jvp(lambda weights, *args, f=layer: functional_call(f, weights, args), primals, tangents)
        for layer in (fusec.nn.Scan(cell), Looped(cell))
    )
    assert_close(ours, theirs)


def test_a_step_that_closes_over_a_batched_tensor():
    xs, h, decays = torch.randn(6, 2), torch.zeros(2), torch.rand(3)

    def run(scan, decay):
        return scan(lambda x, h: (h, decay * h + x), xs, h)[1].sum()

    ours, theirs = (vmap(grad(run, 1), (None, 0))(scan, decays) for scan in (fusec.nn.scan, eager))
    assert_close(ours, theirs)


NOISY = "fn cell(x, h, seed) { return dropout(x, 0.5, seed) + h }"


@pytest.mark.parametrize("kind", ["Scan", "Recurrent"])
def test_the_randomness_of_vmap_is_honoured(kind):
    layer = fusec.nn.Scan(Leaky(0.5)) if kind == "Scan" else fusec.nn.Recurrent(NOISY, 8, 8)
    x, h = torch.ones(2, 6, 4, 8), torch.zeros((4, 8) if kind == "Scan" else (1, 4, 8))

    def run(randomness):
        return vmap(lambda x: layer(x, h)[0], randomness=randomness)(x)

    assert torch.equal(*run("same"))
    assert not torch.equal(*run("different"))
    with pytest.raises(RuntimeError, match="randomness"):
        run("error")
