"""torch.compile, and `make_fx`. From 2 MiB on, saved values lie in memory of another kind."""

import numpy as np
import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch.autograd import grad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.utils.rnn import pack_sequence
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


slow = pytest.mark.slow
BACKENDS = ["eager", "aot_eager", pytest.param("inductor", marks=slow)]


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


def assert_trains_alike(function, compiled, inputs, weights):
    expected, loss = function(*inputs), compiled(*inputs)
    assert_close((loss, grad(loss, weights)), (expected, grad(expected, weights)))


@pytest.mark.parametrize("dynamic", [False, pytest.param(True, marks=slow)])
def test_a_model_of_a_real_size_compiles_whole_with_inductor(model, dynamic):
    compiled = torch.compile(model, fullgraph=True, dynamic=dynamic)
    for steps in (96, 5, 131) if dynamic else (96, 96):
        assert_trains_alike(model, compiled, model.batch(steps), list(model.parameters()))


def test_one_graph_serves_every_number_of_steps(model):
    counter = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(model, fullgraph=True, backend=counter)
    for steps in (4, 7, 150, 12):
        assert_trains_alike(model, compiled, model.batch(steps), list(model.parameters()))
    assert counter.frame_count == 2  # the first is for its own sizes
    with torch.no_grad():
        inputs = model.batch(100)
        assert_close(compiled(*inputs), model(*inputs))


@pytest.mark.parametrize("backend", BACKENDS[1:])
def test_the_sizes_of_saved_values_need_no_other_graph(matrix_scan, backend):
    counter = CompileCounterWithBackend(backend)
    compiled = torch.compile(matrix_scan, fullgraph=True, backend=counter)
    for steps in matrix_scan.STEPS:
        x, state = matrix_scan.batch(steps)
        if not counter.frame_count:
            torch._dynamo.mark_dynamic(x, 0, min=2, max=4096)
        matrix_scan.assert_agrees(compiled, x, state)
    assert counter.frame_count == 1


@pytest.mark.parametrize("steps", [1, 2, 5])
def test_a_recorded_backward_pass_can_be_transformed(steps):
    """Its saved value has as many elements as there are steps."""
    f = fusec.compile("""
    fn f(xs) {
      h = xs[0]
      ys = scan(x in xs) {
        h = sin(h * x)
        yield h * x
      }
      return ys
    }""").f

    def slope(x, create_graph=False):
        return grad(f(x).sum(), x, create_graph=create_graph)[0]

    graph = make_fx(lambda x: slope(x))(torch.zeros(steps, requires_grad=True))
    x, xs = torch.randn(steps, requires_grad=True), torch.randn(3, steps, requires_grad=True)
    assert "saved" in graph.code
    assert_close(grad(graph(x).sum(), x), grad(slope(x, True).sum(), x))
    assert_close(torch.vmap(graph)(xs), torch.stack(list(map(slope, xs))))
    with torch.autocast("cpu"):
        assert_close(graph(x), slope(x))


@slow
@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
@pytest.mark.parametrize(
    "options",
    [{"num_layers": 2, "bidirectional": True}, {"proj_size": 32}, {"checkpoint": True}],
    ids=str,
)
def test_an_lstms_options_with_any_steps_and_rows(backend, options):
    layer = fusec.nn.LSTM(16, 128, **options)

    def function(x):
        y, (h, c) = layer(x)
        return y.square().mean() + (h.sum(-1) * c.sum(-1)).mean()

    compiled = torch.compile(function, fullgraph=True, dynamic=True, backend=backend)
    for steps, rows in (100, 17), (49, 40), (1, 3), (9, 1):
        x = torch.randn(steps, rows, 16)
        assert_trains_alike(function, compiled, [x], list(layer.parameters()))


@pytest.mark.parametrize("backend", BACKENDS)
def test_results_may_be_changed_in_place_within_the_graph_and_a_layers_after_it(backend):
    layer, x = fusec.nn.GRU(8, 128), torch.randn(80, 16, 8)
    weights = list(layer.parameters())
    expected = grad(std.selu(layer(x)[0].relu()).mul(3).mean(), weights)
    inside = torch.compile(
        lambda x: std.selu(layer(x)[0].relu_()).mul_(3).mean(), fullgraph=True, backend=backend
    )
    assert_close(grad(inside(x), weights), expected)
    y, _ = torch.compile(layer, fullgraph=True, backend=backend)(x)
    assert_close(grad(std.selu(y.relu_()).mul(3).mean(), weights), expected)


def test_the_joined_output_of_two_directions_may_be_changed_after_the_graph():
    layer, x = fusec.nn.RNN(3, 4, bidirectional=True), torch.randn(5, 2, 3)
    weights = list(layer.parameters())
    y, _ = torch.compile(layer, fullgraph=True, backend="aot_eager")(x)
    assert_close(grad(y.relu_().sum(), weights), grad(layer(x)[0].relu().sum(), weights))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("kind", [float, np.float64])
def test_a_scheduled_float_does_not_compile_again(backend, kind):
    counter, x = CompileCounterWithBackend(backend), torch.randn(5, dtype=torch.float64)
    x.requires_grad_()

    def function(x, scale):
        return m.halves(x, scale)[0].sum() + std.leaky_relu(x, 1 - scale / 2).sum()

    compiled = torch.compile(function, fullgraph=True, backend=counter)
    for step in range(12):
        assert_trains_alike(function, compiled, (x, kind(0.1 + step / 7)), [x])
        if step == 1:
            settled = counter.frame_count
    assert counter.frame_count == settled


@pytest.mark.parametrize("backend", BACKENDS[1:])
def test_a_scheduled_smoothing_does_not_compile_again(backend):
    ours, theirs = fusec.nn.CrossEntropyLoss(), torch.nn.CrossEntropyLoss()
    compiled = torch.compile(lambda *both: ours(*both), fullgraph=True, backend=backend)
    x, target = torch.randn(8, 5, requires_grad=True), torch.randint(5, (8,))
    for step in range(12, -1, -1):  # more than torch.compile would put up with
        ours.label_smoothing = theirs.label_smoothing = step / 50
        assert_trains_alike(theirs, compiled, (x, target), [x])


@pytest.mark.parametrize("backend", BACKENDS[1:])
def test_seeds_of_64_bits_do_not_compile_again(backend):
    def function(x, seed):
        return std.dropout(x, 0.5, seed).square().sum()

    compiled = torch.compile(function, fullgraph=True, backend=backend)
    x = torch.randn(50, requires_grad=True)
    for step in range(24):
        assert_trains_alike(function, compiled, (x, 2**64 - 1 - step * 2**59), [x])


def test_a_constant_parameter_follows_its_argument():
    f = fusec.compile("fn f(x, const k) { if k > 1 { return x * k } else { return x[:1] } }").f
    compiled = torch.compile(lambda x, k: f(x, k), fullgraph=True, backend="aot_eager")
    x = torch.randn(3)
    for k in (2.5, 3.5, 0.5, 4, 5, 0):
        assert_close(compiled(x, k), f(x, k))
    compiled = torch.compile(lambda x, act: m.halves(x, act=act), fullgraph=True, backend="eager")
    for act in ("selu", "sigmoid", std.relu, std.softsign):
        assert_close(compiled(x, act), m.halves(x, act=act))


@pytest.mark.parametrize("backend", ["eager", pytest.param("inductor", marks=slow)])
def test_packed_input(backend):
    layer = fusec.nn.LSTM(8, 96, 2, bidirectional=True)

    def function(packed):
        y, (h, _) = layer(packed)
        return y.data.square().mean() + h[-1, 0].mean()

    compiled = torch.compile(function, backend=backend)
    for lengths in ([3, 200, 41, 7, 150, 99, 1, 120], [5, 2, 9]):
        packed = pack_sequence([torch.randn(n, 8) for n in lengths], enforce_sorted=False)
        assert_trains_alike(function, compiled, [packed], list(layer.parameters()))


@torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True)
def test_a_size_that_depends_on_data():
    loss = fusec.nn.CrossEntropyLoss()

    def function(x, target):
        (rows,) = (target > 1).nonzero().unbind(1)
        return loss(x.index_select(0, rows), target.index_select(0, rows))

    compiled = torch.compile(function, fullgraph=True, backend="aot_eager")
    x = torch.randn(6, 4, requires_grad=True)
    for target in ([0, 2, 3, 1, 2, 0], [0, 0, 3, 1, 1, 0]):
        assert_trains_alike(function, compiled, (x, torch.tensor(target)), [x])


@torch._dynamo.config.patch(compiled_autograd=True)
def test_compiled_autograd():
    x = torch.randn(5, requires_grad=True)
    torch.compile(lambda loss: loss.backward(), backend="aot_eager")(std.selu(x).mul_(2).sum())
    assert_close(x.grad, grad(2 * torch.selu(x).sum(), x)[0])


class Unit(torch.Tensor):
    """PyTorch's own ops keep its attribute."""

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        result = super().__torch_function__(function, types, args, kwargs or {})
        if isinstance(result, Unit) and isinstance(args[0], Unit) and hasattr(args[0], "unit"):
            result.unit = args[0].unit
        return result


# Some earlier versions cannot compile their own ops on a subclass with AOTAutograd.
@pytest.mark.parametrize("backend", BACKENDS if torch.__version__ >= "2.16" else ["eager"])
def test_a_subclass_keeps_its_attributes_wherever_pytorchs_own_ops_keep_them(backend):
    layer, x = fusec.nn.LSTM(3, 4, bidirectional=True), torch.randn(5, 2, 3).as_subclass(Unit)
    x.unit = "volts"

    def function(x):
        y, (h, c) = layer(x)
        return x.sin(), std.maximum(0.5, x), y, h, c

    whole = torch.__version__ >= "2.8"
    theirs, *ours = torch.compile(function, backend=backend, fullgraph=whole)(x)
    for result, expected in zip(ours, function(x)[1:], strict=True):
        assert type(result) is type(theirs) and vars(result) == vars(theirs)
        assert result.tolist() == expected.tolist()
    assert vars(theirs) == {"unit": "volts"}


class Annotated(torch.Tensor):
    """torch.compile cannot follow how it passes its attributes on."""

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        result = super().__torch_function__(function, types, args, kwargs or {})
        if isinstance(result, Annotated) and isinstance(args[0], Annotated):
            result.__dict__.update(args[0].__dict__)
        return result


def test_a_subclass_may_break_the_graph_at_every_op():
    layer, x = fusec.nn.GRU(3, 4), torch.randn(5, 2, 3).as_subclass(Annotated)
    x.unit = "volts"
    y = torch.compile(lambda x: layer(x)[0], backend="eager")(x)
    assert y.unit == "volts" and y.tolist() == layer(x)[0].tolist()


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


@pytest.mark.filterwarnings("ignore")
def test_the_old_tracer_is_refused_rather_than_recording_a_constant(tmp_path):
    class Exp(torch.nn.Module):
        def forward(self, x):
            return std.exp(x)

    with pytest.raises(fusec.Error, match="torch.jit.trace"):
        torch.onnx.export(Exp(), (torch.zeros(3),), tmp_path / "exp.onnx", dynamo=False)


def test_options_for_a_gpu_are_constants_of_the_graph():
    x = torch.randn(3, 4)
    for limit in (1000, 2000):
        relu = fusec.std.relu.with_options(recurrence="stepwise", workspace_limit=limit)
        compiled = torch.compile(
            lambda f, x: f(x), backend="aot_eager", fullgraph=True, dynamic=True
        )
        assert torch.equal(compiled(relu, x), x.relu())
