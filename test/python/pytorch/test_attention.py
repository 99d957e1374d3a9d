"""In training, chunks of linear attention become products. They must do as the steps do.

Checkpointing and f64 both keep the order of the steps, so those are what the chunks are held to.
"""

import functools

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

import fusec
from fusec._custom_op import Dispatched

SCAN = """fn f(q, k, v, g, s) -> (y, s_n) {{
  {before}
  y = scan(qt in q, kt in k, vt in v, gt in g{options}) {{
    {step}
  }}
  return y, s
}}"""
OUTER = "kt[..., none] * vt[..., none, :]"
READ = "yield sum(qt[..., none] * s, -2)"
ROW_GATES = f"s = gt[..., none] * s + {OUTER}; {READ}"
ONE_GATE = f"s = gt[..., :1, none] * s + {OUTER}; {READ}"
EITHER = pytest.mark.parametrize("step", [ROW_GATES, ONE_GATE], ids=["row gates", "one gate"])


@functools.cache
def cell(step, before="", options="", checkpoint=False):
    function = fusec.compile(SCAN.format(step=step, before=before, options=options)).f
    return function.with_options(checkpoint=checkpoint)


def inputs(steps=37, heads=(2, 3), keys=64, values=70):
    q, k, g = torch.randn(3, steps, *heads, keys)
    v, s = torch.randn(steps, *heads, values), torch.randn(*heads, keys, values)
    return {"q": q, "k": k, "v": v, "g": (g + 2).sigmoid(), "s": s}


def is_composed(function, arguments):
    return "linear attention" in str(function.explain(*arguments.values(), grad=True))


def train(function, arguments, dtype=torch.float32, spoil=None):
    values = [x.to(dtype).detach().requires_grad_() for x in arguments.values()]
    results = function(*values)
    incoming = [torch.linspace(-1, 2, y.numel()).view_as(y).to(dtype) for y in results]
    if spoil:
        spoil(incoming[0])
    return [*results, *torch.autograd.grad(results, values, incoming)]


def check(step, arguments, spoil=None, **parts):
    """The error is within a small factor of the steps' own, and NaN is where they have it."""
    function, in_order = cell(step, **parts), cell(step, **parts, checkpoint=True)
    chunks, steps = (train(f, arguments, spoil=spoil) for f in (function, in_order))
    exact = train(function, arguments, torch.float64, spoil)
    for ours, theirs, right in zip(chunks, steps, exact, strict=True):
        finite = theirs.isfinite()
        assert torch.equal(ours.isfinite(), finite)
        error, own, peak = (
            torch.where(finite, x, 0).abs().sum() for x in (ours - right, theirs - right, right)
        )
        assert error <= 3 * own + 2**-22 * peak
    return chunks, steps


@EITHER
@pytest.mark.parametrize(
    "steps, heads", [(0, (2,)), (1, (2,)), (15, (1, 2)), (16, ()), (37, (2, 3)), (600, (1,))]
)
def test_any_number_of_steps_and_heads(step, steps, heads):
    arguments = inputs(steps, heads)
    assert is_composed(cell(step), arguments)
    chunks, in_order = check(step, arguments)
    # Other bits show that the products ran at all.
    assert steps < 16 or not torch.equal(chunks[0], in_order[0])


SPELLINGS = {
    "no gate": {"step": f"s = s + {OUTER} * 0.5; {READ} * gt[..., :1]"},
    "constant gate": {"step": f"s = {OUTER} + s * 0.9; {READ} * gt[..., :1]"},
    "divided and subtracted": {
        "step": f"s = gt[..., none] * s - {OUTER} / (3 + gt[..., :1, none]) / 7; {READ}"
    },
    "gate from outside": {
        "before": "decay = g[0, 0, :, :1, none]",
        "step": f"s = decay * s + {OUTER}; {READ}",
    },
    "matmul": {
        "step": """s = gt[..., none] * s + kt[..., none] @ vt[..., none, :]
                   yield (qt[..., none, :] @ s)[..., 0, :]"""
    },
    "einsum": {
        "step": """s = einsum("bnk,bnkv->bnkv", (gt, s)) + einsum("bnk,bnv->bnkv", (kt, vt))
                   yield einsum("bnk,bnkv->vbn", (qt, s))"""
    },
    "shared keys": {
        "step": """s = gt[..., :1, none] * s + kt[:, :1, :, none] * vt[..., none, :]
                   yield sum(qt[:1, :, :, none] * s, -2)"""
    },
    "reverse": {"step": ROW_GATES, "options": ", reverse=true"},
    "mlstm": {
        "before": "s, n, m = transpose(s, -1, -2), 0.0, 0.0",
        "step": """log_f, log_i = log(gt[..., :1]) + m, gt[..., 1:2]
                   m = maximum(log_f, log_i)
                   write, keep = exp(log_i - m), exp(log_f - m)
                   s = keep[..., none] * s + write[..., none] * (vt[..., none] * kt[..., none, :])
                   n = keep * n + write * kt
                   scale = 1 + abs(sum(n * qt, -1, keepdim=true))
                   yield layer_norm((s @ qt[..., none])[..., 0]) / scale""",
    },
    "projections": {
        "before": "w = k[0, 0, 0][:, none] * q[0, 0, 0] / 64",
        "step": f"""kt = dropout(tanh(linear(kt, w)), 0.5, 7)
                    s = sigmoid(linear(gt, w))[..., none] * s + {OUTER}
                    yield linear(sum(qt[..., none] * s, -2)[..., :64], w)""",
    },
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_spellings(name):
    parts, arguments = SPELLINGS[name], inputs()
    assert is_composed(cell(**parts), arguments)
    check(arguments=arguments, **parts)


@pytest.mark.parametrize(
    "step",
    [
        f"s = gt[..., none] * s + {OUTER}; yield sum(qt[..., none, :] * s, -1)",
        f"s = {OUTER} - gt[..., none] * s; {READ}",
        f"s = s / (1 + gt[..., none]) + {OUTER}; {READ}",
        f"s = gt[..., none] * tanh(s) + {OUTER}; {READ}",
        f"s = gt[..., none] * transpose(s, -1, -2) + {OUTER}; {READ}",
        f"s = (gt[..., none] * gt[..., none, :]) * s + {OUTER}; {READ}",
        f"s = gt[..., none] * s + {OUTER}; yield sum(qt[..., none] * s * s, -2)",
        f"s = gt[..., none] * s + {OUTER}; {READ} + s[..., 0, :]",
        f"s = gt[..., none] * s + {OUTER}; yield sum(qt[..., none] * s, (-1, -2))",
        f"s = gt[..., none] * s + {OUTER}; yield sum(qt[..., none] * s, 1)",
        f"y = sum(qt[..., none] * s, -2); s = gt[..., none] * s + {OUTER}; yield y",
        f"vt = vt - sum(kt[..., none] * s, -2) / 99; {ROW_GATES}",
    ],
)
def test_other_steps_stay_in_order(step):
    arguments = inputs(values=64)
    assert not is_composed(cell(step), arguments)
    check(step, arguments)


def test_small_matrices_stay_in_order():
    assert not is_composed(cell(ROW_GATES), inputs(keys=63))
    assert not is_composed(cell(ONE_GATE), inputs(values=47))
    assert is_composed(cell(ONE_GATE), inputs(keys=48, values=48))


@EITHER
def test_gates_of_0_and_1(step):
    arguments = {name: (4 * x).round() for name, x in inputs().items()}
    arguments["g"] = (arguments["g"] > 2).float()
    chunks, steps = check(step, arguments)
    assert torch.equal(chunks[0], steps[0]) and torch.equal(chunks[1], steps[1])


@pytest.mark.parametrize("gate", [0.9997, 0.99999])
def test_a_constant_gate_gathers_no_bias(gate):
    arguments = inputs(20_000, (), 48, 48)
    arguments["g"].fill_(gate)
    check(ONE_GATE, arguments)


@EITHER
def test_a_gain_above_1_keeps_the_order(step):
    arguments = {name: torch.ones_like(x) for name, x in inputs(100).items()}
    arguments["g"] *= 1.5
    arguments["v"] *= -0.5
    y, s = train(cell(step), arguments)[:2]
    assert (s == 1).all() and (y == 64).all()


@EITHER
@pytest.mark.parametrize("value", [torch.nan, torch.inf, 1e25])
@pytest.mark.parametrize("name", "qkvgs")
def test_one_odd_input(step, name, value):
    arguments = inputs(heads=(2,))
    arguments[name][(1, 21, 0) if name == "s" else (21, 1, 0)] = value
    check(step, arguments)


@EITHER
def test_nan_in_an_incoming_gradient_reaches_no_later_step(step):
    def spoil(incoming):
        incoming[21, 1, 5] = torch.nan

    chunks, _ = check(step, inputs(heads=(2,)), spoil)
    assert chunks[4][21].isnan().any() and chunks[4][22:].isfinite().all()


def test_an_unused_output_reaches_no_gradient():
    q, k, v, g, s = inputs().values()
    _, last = cell(ROW_GATES)(q * torch.nan, k.requires_grad_(), v, g, s)
    assert torch.autograd.grad(last.sum(), k)[0].isfinite().all()


@EITHER
def test_transforms(step):
    function, found = cell(step), []
    arguments = inputs(20, (2,)).values()
    for dtype in torch.float32, torch.float64:
        q, k, v, g, s = (x.to(dtype) for x in arguments)

        def loss(v, g, q=q, k=k, s=s):
            return function(q, k, v, g, s)[0].square().sum()

        gradient = torch.func.grad(loss, (0, 1))
        each = torch.vmap(gradient)(torch.stack([v, -v]), torch.stack([g, 1.1 * g]))
        _, forward = torch.func.jvp(gradient, (v, g), (v.cos(), g.sin()))
        backward = torch.func.vjp(gradient, v, g)[1]((v.cos(), g.sin()))
        found.append([*each, *forward, *backward])
    for ours, exact in zip(*found, strict=True):
        assert (ours - exact).abs().max() <= 1e-5 * exact.abs().max()


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_traced_calls_save_what_their_device_saves(device):
    arguments = inputs(64).values()
    forward = Dispatched(cell(ONE_GATE), "forward:0,1,2,3,4/")
    with FakeTensorMode():
        saved = forward.run_forward(tuple(torch.empty(x.shape, device=device) for x in arguments))[
            1
        ]
    # A GPU saves only the state of every 16th step.
    assert (len(saved) == 1) == (device == "cuda")


def test_little_is_saved():
    arguments, saved = inputs(200), []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x):
        cell(ONE_GATE)(*[x.requires_grad_() for x in arguments.values()])
    assert 0 < sum(x.numel() for x in saved) < 200 * arguments["s"].numel() / 4
