"""PyTorch's private names are in one module, and each does what that takes it to do."""

import ast
import random
import re
from pathlib import Path

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.autograd import forward_ad
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils.flop_counter import FlopCounterMode

import fusec
from fusec import _torch_private as private

LOOK_UPS = ("getattr", "hasattr", "import_module", "when_imported", "modules.get")


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def test_no_other_module_has_any():
    package = Path(fusec.__file__).parent
    paths = [*package.glob("*.py"), *package.glob("nn/*.py"), *package.glob("_scan/**/*.py")]
    trees = {path: list(ast.walk(ast.parse(path.read_text()))) for path in paths}
    nodes = [node for path in paths if path.stem != "_torch_private" for node in trees[path]]

    # Every private attribute that the package reads, it also defines.
    ours = {path.stem for path in paths} | {"_core", "_asdict", "_fields", "_make", "_replace"}
    for node in nodes:
        if isinstance(node, ast.FunctionDef):
            ours.add(node.name)
        elif isinstance(getattr(node, "ctx", None), ast.Store):
            ours.add(getattr(node, "attr", getattr(node, "id", "")))
    used = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    for node in nodes:
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith(LOOK_UPS):
            texts = [each.value for each in node.args if isinstance(each, ast.Constant)]
            used.update(part for text in texts for part in str(text).split("."))
        if isinstance(node, ast.Import | ast.ImportFrom):
            for name in (f"{getattr(node, 'module', '')}.{alias.name}" for alias in node.names):
                used.update(name.split(".") if name.lstrip(".").startswith("torch") else ())
    assert [name for name in used - ours if is_private(name)] == []


def test_each_one_is_tried_here():
    tree, tests = ast.parse(Path(private.__file__).read_text()), Path(__file__).read_text()
    names = [node.name for node in tree.body if isinstance(node, ast.FunctionDef)]
    names += [node.target.id for node in tree.body if isinstance(node, ast.AnnAssign)]
    assert names and [name for name in names if not re.search(rf"private.{name}[()]", tests)] == []


def test_the_tools_that_are_at_work():
    def look(x):
        seen.append((private.is_watched(), private.has_transforms(), private.is_profiling()))
        return x

    seen, x = [], torch.ones(2)
    look(x)
    torch.func.vmap(look)(x)
    for tool in FlopCounterMode(display=False), forward_ad.dual_level(), torch.profiler.profile():
        with tool:
            look(x)
    assert seen == [(0, 0, 0), (1, 1, 0), (1, 0, 0), (1, 0, 0), (0, 0, 1)]
    with forward_ad.dual_level():
        assert private.in_dual_level()
    assert not private.in_dual_level()


def test_the_tensor_within_a_transform():
    seen, x = [], torch.ones(2, 3)
    torch.vmap(torch.vmap(lambda y: seen.append(private.unwrapped(y)) or y))(x)
    assert seen[0] is x and private.unwrapped(x) is x


def test_the_batches_of_the_old_vmap():
    x = torch.arange(6).view(2, 3)
    hidden = private.hide_batch(x, 2)
    assert hidden.shape == (3,) and private.has_hidden_batch(hidden)
    assert private.reveal_batch(hidden, 1).shape == (1, 3)
    assert private.reveal_batch(hidden, 2).equal(x) and not private.has_hidden_batch(x)


@pytest.mark.filterwarnings("ignore")
def test_the_old_tracer(tmp_path):
    class Look(torch.nn.Module):
        def forward(self, x):
            seen.append((private.is_jit_tracing(), private.is_watched()))
            return -x

    seen = []
    Look()(torch.ones(2))
    torch.onnx.export(Look(), (torch.ones(2),), tmp_path / "look.onnx", dynamo=False)
    assert seen == [(False, False), (True, True)]


def test_an_event_of_the_profiler():
    x = torch.ones(2, 3)
    with torch.profiler.profile(record_shapes=True) as profile, private.profiled("ours", (x, ...)):
        pass
    assert [e.input_shapes[0] for e in profile.events() if e.name == "ours"] == [[2, 3]]


def test_tensors():
    with torch.device("meta"):
        x = private.empty_on_cpu((2, 3), (3, 1), torch.float16)
    assert (x.is_cpu, x.shape, x.stride(), x.dtype) == (True, (2, 3), (3, 1), torch.float16)
    assert torch.from_dlpack(private.to_capsule(x.requires_grad_())).data_ptr() == x.data_ptr()
    assert private.is_lazily_zero(torch._efficientzerotensor(2)) and not private.is_lazily_zero(x)
    assert private.has_storage(x) and not private.has_storage(torch.ones(2).to_sparse())


def test_a_version_is_shared_with_a_detached_tensor_that_has_other_memory():
    x = torch.ones(2)
    witness, alias = x.detach(), x.data
    witness.data = torch.empty(0)
    x[1:].add_(1)
    assert [private.version_of(each) for each in (x, witness, alias)] == [1, 1, 0]


def test_autograd():
    class Twice(torch.autograd.Function):
        forward = backward = staticmethod(lambda ctx, x: 2 * x)

    x = torch.ones((), requires_grad=True)
    assert torch.autograd.grad(private.bare_apply(Twice)(x), x)[0] == 2
    with private.below_autograd():
        assert not x.sin().requires_grad


def test_autocast():
    x = torch.ones(2, 2)
    assert not private.is_any_autocast()
    with torch.autocast("cpu"):
        assert private.is_any_autocast()
        with private.below_autocast():
            assert (x @ x).dtype == torch.float32


def test_following_ops_on_fake_tensors():
    class Follower(private.DispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            seen.append(private.schema_of(op).name)
            with self if op is torch.ops.aten.square.default else private.without_modes():
                found = private.decompose(op, args, kwargs or {})
            return op(*args, **kwargs or {}) if found is NotImplemented else found

    seen = []
    with private.faking(None):
        x = torch.ones(2)
        with Follower():
            assert private.is_fake(x.square())
            with private.without_top_mode():
                x.sin()
    assert [name for name in seen if "aten" in name] == ["aten::square", "aten::pow"]
    with Follower(), private.without_tools():
        assert not private.is_watched()
    ops = torch.ops.aten.bmm.default, torch.ops.aten.sin.default, torch.ops.prim.device.default
    assert [private.has_kernel(op, "AutocastCPU") for op in ops] == [True, False, False]
    assert private.decomposition_of(torch.ops.aten.deg2rad.default)(torch.tensor(180.0)) == torch.pi
    assert private.leaves_of(private.map_tensors(torch.numel, [torch.ones(2), (3,)])) == [2, 3]
    assert private.safe_softmax(torch.tensor([-torch.inf]), 0) == 0


def test_what_is_assumed_of_a_size():
    sizes = private.new_shape_env()
    size = private.new_size(sizes, 5, "batch")
    assert size < 7
    symbol, conditions = private.expression_of(size), private.conditions_of(sizes)
    assert [all(x.subs({symbol: n}) for x in conditions) for n in (6, 7)] == [True, False]


def test_diverting_a_function():
    class Twice(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: 2 * x)

    apply, x = Twice.apply, torch.ones(())
    with private.applying_functions_with(lambda function, x: (function, torch.is_grad_enabled())):
        assert apply(x) == (Twice, True)
    assert apply(x) == 2


def test_what_a_module_holds():
    lstm = torch.nn.LSTM(1, 1)
    assert "bias_hh_l0" in vars(lstm)[private.MODULE_TABLES[0]]
    lstm._parameters["bias_hh_l0"] = new = torch.ones(4)
    private.refresh_weights(lstm)
    assert lstm._flat_weights[-1] is new and not private.has_backward_hooks(lstm)
    with lstm.register_full_backward_hook(print):
        assert private.has_backward_hooks(lstm)
    with torch.nn.modules.module.register_module_forward_hook(print):
        assert list(private.global_hooks()[1].values()) == [print]


def test_the_current_stream():
    if torch.cuda.is_available():
        assert private.current_stream(0) == torch.cuda.current_stream(0).cuda_stream
    else:
        assert hasattr(torch._C, "_cuda_getCurrentRawStream") == bool(torch.version.cuda)


def test_sizes_are_read_and_checked_without_specialising_the_graph():
    sizes = ShapeEnv()
    size = FakeTensorMode(shape_env=sizes).from_tensor(torch.ones(5), static_shapes=False).shape[0]
    unknown = sizes.create_unbacked_symint()
    assert private.hint_of(size + 1, 100) == 6 and private.hint_of(2 * unknown, 100) == 200
    private.require(unknown >= 3)
    assert sizes.guards == [] and sizes.deferred_runtime_asserts


def test_a_condition_on_symbolic_sizes_becomes_a_guard():
    inner, outer = private.new_shape_env(), private.new_shape_env()
    symbol = private.expression_of(private.new_size(inner, 5, "rows"))
    assert private.holds(symbol < 8, {symbol: 5}) and not private.holds(symbol < 8, {symbol: 9})
    assert private.holds(symbol < 8, {symbol: private.new_size(outer, 6, "batch")})
    assert len(private.conditions_of(outer)) == 1


def test_an_inner_graph_of_torch_compile():
    def doubled(graph):
        return lambda *inputs: [2 * y for y in graph(*inputs)]

    is_whole = torch.compiler.assume_constant_result(lambda: private.must_not_break())

    def run(x):
        return private.call_through(doubled, lambda: x + 1) if is_whole() else x

    assert private._translator() is None and not private.must_not_break()
    for fullgraph in False, torch.__version__ >= "2.13":
        torch.compiler.reset()
        found = torch.compile(run, fullgraph=fullgraph, backend="eager")(torch.ones(()))
        assert found == (4 if fullgraph else 1)


def test_the_inputs_of_a_graph_that_is_being_recorded():
    from torch.fx.experimental.proxy_tensor import make_fx

    def run(x):
        (given,) = private.inputs_being_recorded()
        assert given is x and private.inputs_being_compiled(x) == []
        x.add_(1)
        (given,) = private.inputs_being_recorded()
        assert given.untyped_storage() is x[1:].untyped_storage()
        return x

    make_fx(run, tracing_mode="fake")(torch.ones(2))
    assert private.inputs_being_recorded() is None


@pytest.mark.skipif(torch.__version__ < "2.13", reason="only a whole graph asks")
def test_the_inputs_of_a_graph_that_is_compiled():
    found = []

    @torch.compiler.allow_in_graph
    def look(x):
        if given := private.inputs_being_recorded():
            ((ours, theirs),) = private.inputs_being_compiled(given[0])
            found.append((ours.shape, theirs.untyped_storage() is given[0].untyped_storage()))
        return x + 1

    torch.compile(lambda x: look(x.mul_(2)), fullgraph=True, backend="aot_eager")(torch.ones(2))
    assert found == [((2,), True)]


@pytest.mark.skipif(torch.__version__ < "2.13", reason="only a whole graph asks")
def test_the_inputs_that_a_graph_has_written():
    @torch.compiler.assume_constant_result
    def sizes():
        return tuple(len(x) for x in private.inputs_named(private.names_of_written_inputs()))

    def run(a, b, c, d):
        total, before = a[0] + b[0] + c[0] + d[0], sizes()
        a[1:].mul_(2)
        b.data.add_(1)
        torch._foreach_add_([c], [d[1:]])
        return total, before, sizes()

    given = [torch.ones(2), torch.ones(3), torch.ones(4), torch.ones(9).add_(1)[:5]]
    assert torch.compile(run, fullgraph=True, backend="eager")(*given)[1:] == ((), (2, 3, 4))
    assert private._compiled_inputs() == {}
    node = torch.fx.Graph().placeholder("x")
    node.meta["example_value"] = written = torch.ones(1).add_(1)
    assert private._written_at(node) == [written]


def test_the_switch_of_the_grad_mode():
    seen = []

    class Watching(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            seen.append(private.is_grad_switch(func))
            return func(*args, **(kwargs or {}))

    with Watching(), torch.no_grad():
        torch.ones(1)
    assert seen == [True, False, True]


def test_the_gradients_that_a_backward_pass_uses():
    found = []

    class Sum(torch.autograd.Function):
        forward = staticmethod(lambda ctx, _, x, y: x + y)

        @staticmethod
        def backward(ctx, dz):
            found.append([private.is_gradient_used(ctx, edge) for edge in range(2)])
            return None, dz, dz

    x, y = torch.ones((), requires_grad=True), torch.ones((), requires_grad=True)
    for wanted in x, y:
        torch.autograd.grad(Sum.apply(None, x, 2 * y), wanted)
    Sum.apply(None, x, 2 * y).backward()
    assert found == [[True, False], [False, True], [True, True]]


def test_the_python_draws_of_torch_compile():
    count = torch.compiler.assume_constant_result(lambda: private.count_python_draws())

    def run(x):
        before = count()
        return x * random.randint(0, 0) + count() - before

    assert torch.compile(run, fullgraph=True, backend="eager")(torch.ones(())) == 1
