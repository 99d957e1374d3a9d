"""torch.export and AOTInductor."""

import pytest
import torch
from torch.autograd import grad
from torch.export import Dim
from torch.testing import assert_close

import fusec
import fusec.nn

STEPS, ROWS = Dim("steps", max=10000), Dim("rows", max=10000)
ANY_SIZES = {0: ROWS, 1: STEPS}, {0: ROWS}, {0: ROWS}

# Generated Python and C++ must take none of this for code.
AWKWARD = fusec.compile(r'''
# """ \" \n */ {x} %s é \
fn f(x, low, high, const act, const note = "") { return clamp(act(x), low, high), argmax(x, -1) }
''').f


class Awkward(torch.nn.Module):
    def forward(self, x):
        twice = fusec.compile("fn twice(x) { return 2 * x }").twice
        y, best = AWKWARD(x, -torch.inf, 0.1, twice, note='"""\\ */\n')
        return fusec.std.sum(y, (0,), keepdim=True), fusec.std.cast(best, torch.float64)


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_model_takes_any_sizes_and_trains(model, strict):
    program = torch.export.export(model, model.batch(60), dynamic_shapes=ANY_SIZES, strict=strict)
    exported = program.module()
    for inputs in model.batch(100), model.batch(4, rows=3):
        losses = exported(*inputs), model(*inputs)
        assert_close(*losses)
        assert_close(*(grad(loss, model.gru.weight_hh_l0) for loss in losses))


def test_what_a_step_switches_is_not_switched_in_the_exported_graph():
    def step(x, h):
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            gate = x.sigmoid()
        return gate * h + x, gate * h + x

    layer, inputs = fusec.nn.Scan(step), (torch.randn(5, 3, requires_grad=True), torch.randn(3))
    program = torch.export.export(layer, inputs, strict=False)
    targets = [str(node.target) for node in program.graph.nodes]
    assert [name for name in targets if "grad" in name or "autocast" in name] == []
    assert_close(*(grad(f(*inputs)[0].sum(), inputs[0]) for f in (program.module(), layer)))


def test_the_sizes_of_saved_values_do_not_limit_the_steps(matrix_scan):
    sizes = {0: Dim("steps")}, None
    program = torch.export.export(
        matrix_scan, matrix_scan.batch(37), dynamic_shapes=sizes, strict=False
    )
    exported = program.module()
    for steps in matrix_scan.STEPS:
        matrix_scan.assert_agrees(exported, *matrix_scan.batch(steps))


@pytest.mark.parametrize("strict", [False, True])
def test_a_size_may_be_an_argument(strict):
    f = fusec.compile("fn f(x, n, seed) { return x * n + rand((n,), seed) }").f

    class Scaled(torch.nn.Module):
        def forward(self, x):
            return f(x, x.shape[0], 2**64 - 1)

    most = None if torch.__version__ >= "2.9" else 2**62  # an older strict export asks for one
    sizes, x = [{0: Dim("n", max=most)}], torch.randn(7)
    program = torch.export.export(Scaled(), (torch.ones(4),), dynamic_shapes=sizes, strict=strict)
    assert_close(program.module()(x), Scaled()(x))


def test_an_exported_model_saves_nothing_for_a_backward_pass_that_may_never_come():
    graph = torch.export.export(fusec.nn.GRU(3, 4), (torch.ones(5, 2, 3),), strict=False).graph
    (call,) = graph.find_nodes(op="call_function", target=torch.ops.fusec.call.default)
    assert [value.shape for value in call.meta["val"]] == [(5, 2, 4), (2, 4)]


@pytest.mark.parametrize(
    "imports", ["fusec, torch", pytest.param("torch, fusec", marks=pytest.mark.slow)]
)
def test_an_exported_program_runs_in_another_process(model, python, tmp_path, imports):
    calls = {"model": (model, model.batch(60)), "awkward": (Awkward(), (torch.randn(4, 3),))}
    for name, (module, inputs) in calls.items():
        torch.export.save(
            torch.export.export(module, inputs, strict=False), tmp_path / f"{name}.pt2"
        )
        torch.save((inputs, module(*inputs)), tmp_path / f"{name}.pt")
    python(f"""
        import {imports}
        for name in "model", "awkward":
            inputs, expected = torch.load(name + ".pt")
            torch.testing.assert_close(torch.export.load(name + ".pt2").module()(*inputs), expected)
    """)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["model", "awkward"])
def test_aotinductor_runs_it_in_another_process(model, python, tmp_path, name):
    if name == "model":
        module, sizes, calls = model, ANY_SIZES, [model.batch(60), model.batch(170, rows=9)]
    else:
        module, sizes, calls = Awkward(), None, [(torch.randn(4, 3),)]
    program = torch.export.export(module, calls[0], dynamic_shapes=sizes, strict=False)
    torch._inductor.aoti_compile_and_package(program, package_path=str(tmp_path / "model.pt2"))
    torch.save([(inputs, module(*inputs)) for inputs in calls], tmp_path / "calls.pt")
    python("""
        import fusec, torch, torch._inductor.codecache
        compiled = torch._inductor.aoti_load_package("model.pt2")
        for inputs, expected in torch.load("calls.pt"):
            torch.testing.assert_close(compiled(*inputs), expected)
    """)


def test_importing_pytorch_after_fusec_leaves_no_trace_and_loads_no_compiler(python):
    python("""
        import importlib.machinery, importlib.util, sys
        import fusec
        assert importlib.util.find_spec("torch").origin and "torch" not in sys.modules
        import torch
        assert torch.ops.fusec.call
        assert type(torch.__loader__) is importlib.machinery.SourceFileLoader
        assert torch.__spec__.loader is torch.__loader__
        assert not {"sympy", "torch._dynamo", "torch.utils.flop_counter"} & set(sys.modules)
    """)
