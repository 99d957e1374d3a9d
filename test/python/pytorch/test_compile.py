"""torch.compile, and PyTorch's other ways of recording ops."""

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch.autograd import grad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

import fusec
import fusec.nn
from fusec import std

m = fusec.compile("""
fn halves(x, scale = 1.0, const act = tanh) {
  a, b = chunk(reshape(x, (-1,))[1:], 2)
  return act(a) * scale, b
}
""")


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = fusec.nn.GRU(3, 4, batch_first=True, activation="selu")
        self.own = fusec.nn.Recurrent(
            "fn f(x, h, w: [H, I]) { return tanh(linear(x, w) + h) }", 4, 5, batch_first=True
        )
        self.cell = fusec.nn.RNNCell(5, 6)
        self.loss = fusec.nn.CrossEntropyLoss(label_smoothing=0.1)

    def forward(self, x, lengths, target):
        y, _ = self.gru(x.sin(), lengths=lengths)
        _, h = self.own(y)
        return self.loss(std.softplus(self.cell(h[0]), beta=2.0), target)


def batch(steps):
    return torch.randn(2, steps, 3), torch.tensor([steps, 2]), torch.tensor([0, 5])


def assert_trains_alike(model, compiled, inputs):
    weights = list(model.parameters())
    expected, loss = model(*inputs), compiled(*inputs)
    assert_close((loss, grad(loss, weights)), (expected, grad(expected, weights)))


def test_a_model_compiles_whole_with_inductor():
    model = Model()
    assert_trains_alike(model, torch.compile(model, fullgraph=True), batch(4))


def test_one_graph_serves_every_number_of_steps():
    torch.compiler.reset()
    model, counter = Model(), CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(model, fullgraph=True, backend=counter)
    for steps in (4, 7, 9, 12):
        assert_trains_alike(model, compiled, batch(steps))
    assert counter.frame_count == 2  # the first is for its own sizes
    with torch.no_grad():
        inputs = batch(5)
        assert_close(compiled(*inputs), model(*inputs))


def test_constants_numbers_and_computed_sizes():
    def function(x, scale):
        a, b = m.halves(x, scale, act=std.relu)
        return std.sum(std.reshape(a + b, (a.shape[0], 1)), dim=(1,)) + std.cast(a, torch.float64)

    compiled = torch.compile(function, fullgraph=True, dynamic=True, backend="aot_eager")
    for shape, scale in (((3, 5), 2.0), ((5, 7), 0.5), ((5, 7), 3)):
        x = torch.randn(shape)
        assert_close(compiled(x, scale), function(x, scale))
    with pytest.raises(Exception, match="chunk|equal parts"):
        compiled(torch.randn(4, 6), 2.0)


def test_the_first_call_of_all_may_be_a_compiled_one(python):
    python("""
        import fusec, torch
        compiled = torch.compile(lambda x: fusec.std.selu(x), fullgraph=True, backend="eager")
        x = torch.randn(5)
        torch.testing.assert_close(compiled(x), torch.selu(x))
    """)


@pytest.mark.parametrize("mode", ["real", "symbolic"])
def test_a_recorded_graph_computes_afresh_and_can_be_differentiated_twice(mode):
    graph = make_fx(lambda x: std.sin(x), tracing_mode=mode)(torch.zeros(3))
    x = torch.randn(3, requires_grad=True)
    (slope,) = grad(graph(x).sum(), x, create_graph=True)
    assert_close((slope, grad(slope.sum(), x)[0]), (x.cos(), -x.sin()))


def test_export():
    model, inputs = Model(), batch(4)
    assert_close(torch.export.export(model, batch(4)).module()(*inputs), model(*inputs))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_jit_trace_is_refused_rather_than_recording_a_constant():
    with pytest.raises(fusec.Error, match="torch.jit.trace"):
        torch.jit.trace(lambda x: std.exp(x), torch.zeros(3))


def test_options_for_a_gpu_are_constants_of_the_graph():
    x = torch.randn(3, 4)
    for limit in (1000, 2000):
        relu = fusec.std.relu.with_options(recurrence="stepwise", workspace_limit=limit)
        compiled = torch.compile(
            lambda f, x: f(x), backend="aot_eager", fullgraph=True, dynamic=True
        )
        assert torch.equal(compiled(relu, x), x.relu())
