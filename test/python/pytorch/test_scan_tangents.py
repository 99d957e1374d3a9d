"""Forward mode through steps whose tangents do not follow from their gradients."""

import pytest
import torch
from scan_steps import Fire, assert_same, eager
from torch.autograd import forward_ad
from torch.func import grad, hessian, jacfwd, jacrev, jvp, vmap
from torch.testing import assert_close

import fusec.nn
from fusec.nn import Scan, scan


def function_with(rule):
    class Skewed(torch.autograd.Function):
        generate_vmap_rule = True

        @staticmethod
        def forward(x, w, gain):
            return (x * w).tanh() * gain, x.argmax(-1)

        @staticmethod
        def setup_context(ctx, inputs, output):
            ctx.save_for_backward(inputs[1])
            ctx.save_for_forward(inputs[0], output[0])

        @staticmethod
        def backward(ctx, dy, _):
            return (dy * ctx.saved_tensors[0]).clamp(-1, 1), dy.sum(0), None

        @staticmethod
        def jvp(ctx, dx, dw, _):
            return rule(*ctx.saved_tensors, dx, dw), None

    return lambda x, h: (h, Skewed.apply(x + h, x[0], 2)[0] + 0.5 * h)


def masked(x, y, dx, dw):
    dy = dx.clone()
    dy[x < 0] = 0
    return torch.zeros_like(dx).exp() * dy / (1 + y * y) - x.sin() * dw


def untracked(x, h):
    h = h + x
    with torch.no_grad():
        scale = h.sin()
        h[0] *= scale[1]
    return h * scale, (h + scale * x.detach()).tanh()


applying = function_with(masked)


def applying_untracked(x, h):
    with torch.no_grad():
        y, new = applying(x, h)
    return y, new * x


def inferring(x, h):
    with torch.inference_mode():
        scale = x.sin()
    return h, h * x + scale


STEPS = [untracked, applying, applying_untracked, inferring]


def inputs(rows=2):
    return torch.randn(3, rows, 3), torch.randn(rows, 3)


def last(run, step):
    h = torch.full((2, 3), 0.5)
    return lambda xs: run(step, xs, h)[1].sum()


@pytest.mark.parametrize("has_gradients", [True, False])
@pytest.mark.parametrize("step", STEPS)
def test_tangents_and_then_gradients(step, has_gradients):
    layer = Scan(step)
    for rows in 2, 4:
        primals, tangents = [x.requires_grad_() for x in inputs(rows)], inputs(rows)
        with forward_ad.dual_level(), torch.set_grad_enabled(has_gradients):
            duals = list(map(forward_ad.make_dual, primals, tangents))
            both = layer(*duals), eager(step, *duals)
            both = [[forward_ad.unpack_dual(y) for y in results] for results in both]
        assert_close(*[[y.tangent for y in results] for results in both])
        assert_same(*[[y.primal for y in results] for results in both], primals * has_gradients)


@pytest.mark.parametrize("step", [untracked, applying])
def test_the_transforms(step):
    xs, dxs = torch.randn(2, 2, 3, 2, 3)
    if step is applying:
        step = function_with(lambda x, y, dx, dw: torch.where(x > 0, dx * y, 0) + 3 * dw)
    ours, theirs = last(scan, step), last(eager, step)
    assert_close(jacfwd(ours)(xs[0]), jacfwd(theirs)(xs[0]))
    wanted = torch.stack([jvp(theirs, (x,), (dx,))[1] for x, dx in zip(xs, dxs, strict=True)])
    assert_close(jvp(vmap(ours), (xs,), (dxs,))[1], wanted)
    assert_close(vmap(lambda x, dx: jvp(ours, (x,), (dx,))[1])(xs, dxs), wanted)
    assert not jacfwd(ours)(xs[0]).allclose(grad(ours)(xs[0]))


def test_a_complex_function_that_applies_itself_with_the_options():
    class Turn(torch.autograd.Function):
        forward = staticmethod(lambda ctx, z: (1j * z, z.real * 2))
        jvp = staticmethod(lambda ctx, dz: (Turn.apply(dz)[0] * 3, dz.imag))

    def step(x, z):
        z, y = Turn.apply(z + x)
        return y, z

    xs, z = torch.randn(4, 2, 3), torch.randn(2, 3, dtype=torch.cfloat)
    with forward_ad.dual_level():
        xs = forward_ad.make_dual(xs, torch.randn_like(xs))
        both = scan(step, xs, z, [4, 4], reverse=True, checkpoint=True), eager(step, xs, z, True)
        assert_close(*[[tuple(forward_ad.unpack_dual(y)) for y in results] for results in both])


def test_a_function_without_a_jvp():
    def fired(x, threshold):
        return Fire.apply(x, threshold, 2.0)

    (xs, h), w = inputs(), torch.randn(2, 3)
    with forward_ad.dual_level():
        xs = forward_ad.make_dual(xs, torch.ones_like(xs))
        with pytest.raises(NotImplementedError):
            eager(lambda x, h: (h, fired(h, w[0]) + x), xs, h)
        with pytest.raises(fusec.Error, match="Fire does not define jvp"):
            scan(lambda x, h: (h, fired(h, w[0]) + x), xs, h)
        both = [
            run(lambda x, h: (h, h + x * fired(w, w[0]) + fired(x.detach(), w[0])), xs, h)[1]
            for run in (scan, eager)
        ]
        assert_close(*[forward_ad.unpack_dual(y).tangent for y in both])


def test_a_function_without_a_backward():
    class Tripled(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: 2 * x)
        jvp = staticmethod(lambda ctx, dx: 3 * dx)

    xs, h = inputs()
    with forward_ad.dual_level():
        xs = forward_ad.make_dual(xs.requires_grad_(), torch.ones_like(xs))
        both = [run(lambda x, h: (h, Tripled.apply(x + h)), xs, h)[1] for run in (scan, eager)]
        assert_close(*[forward_ad.unpack_dual(y).tangent for y in both])
    with pytest.raises(fusec.Error, match="Tripled does not define backward"):
        both[0].sum().backward()


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda x, y, dx, dw: dx.clamp(-1, 1), "linear in its tangents, but has aten.clamp"),
        (lambda x, y, dx, dw: dx * (dw + x), "linear in its tangents, but has aten.mul"),
        (lambda x, y, dx, dw: dx * (dx > 0), "linear in its tangents, but has aten.gt"),
        (lambda x, y, dx, dw: dx + 1, "zeros for zeros"),
        (lambda x, y, dx, dw: dw, "shape"),
    ],
)
def test_a_jvp_that_is_refused(rule, message):
    xs, _ = inputs()
    with pytest.raises(fusec.Error, match=message):
        jvp(last(scan, function_with(rule)), (xs,), (xs,))


def test_second_derivatives():
    def gated(x, h):
        with torch.no_grad():
            gate = (x > 0).float()
        return h, (h * gate + x).sin()

    xs, _ = inputs()
    assert_close(*[hessian(last(run, gated))(xs) for run in (scan, eager)])
    assert_close(*[jacfwd(jacfwd(last(run, untracked)))(xs) for run in (scan, eager)])
    for twice in hessian, lambda f: jacrev(jacfwd(f)):
        with pytest.raises(fusec.Error, match="cannot combine forward and reverse"):
            twice(last(scan, untracked))(xs)
    with pytest.raises(fusec.Error, match="forward mode twice"):
        jacfwd(jacfwd(last(scan, applying)))(xs)


class Rounded(torch.autograd.Function):
    generate_vmap_rule = True
    forward = staticmethod(lambda w: (4 * w).round() / 4)
    setup_context = staticmethod(lambda ctx, inputs, output: None)
    backward = staticmethod(lambda ctx, dy: dy.clamp(-1, 1))


class Doubled(Rounded):
    jvp = staticmethod(lambda ctx, dw: 2 * dw)


def frozen(w):
    with torch.no_grad():
        return w / w.norm()


TWICE = [hessian, lambda f: jacrev(jacfwd(f)), lambda f: jacfwd(jacfwd(f))]


@pytest.mark.parametrize("twice", TWICE)
def test_second_derivatives_past_what_only_makes_choices(twice):
    def step(x, h):
        with torch.no_grad():
            gate, best, scale = (h + x).abs() > 0.5, (h * x).argmax(-1, True), h.cos()
        signs = (Doubled.apply(h) > 0).float()
        return h, (h * gate + x.gather(-1, best) * scale.detach() + x * signs).sin()

    xs, _ = inputs()
    assert_close(*[twice(last(run, step))(xs) for run in (scan, eager)])


def weighted(run, change):
    return lambda xs, w: last(run, lambda x, h: (h, (h * change(w) + x * w).sin()))(xs)


@pytest.mark.parametrize("change", [Rounded.apply, frozen])
def test_second_derivatives_in_other_inputs(change):
    (xs, w), ours, theirs = inputs(), weighted(scan, change), weighted(eager, change)
    for twice in TWICE:
        assert_close(twice(ours)(xs, w), twice(theirs)(xs, w))
    message = "cannot combine forward and reverse" if change is frozen else "does not define jvp"
    with pytest.raises(fusec.Error, match=message):
        hessian(ours, argnums=1)(xs, w)


@pytest.mark.parametrize(
    ("change", "outer", "inner"),
    [(Doubled.apply, jacfwd, jacrev), (frozen, jacfwd, jacrev), (frozen, jacrev, jacfwd)],
)
def test_a_mixed_derivative_goes_by_the_mode_of_the_weight(change, outer, inner):
    xs, w = inputs()
    assert_close(*[outer(inner(weighted(run, change), 0), 1)(xs, w) for run in (scan, eager)])


def test_the_gradient_of_a_tangent_does_not_pass_a_function():
    with pytest.raises(fusec.Error, match="cannot combine forward and reverse"):
        jacrev(jacfwd(weighted(scan, Doubled.apply), 0), 1)(*inputs())


def test_an_input_that_comes_to_no_grad_in_a_later_step():
    def step(x, state):
        return x, (x.sin(), state[0], state[2] * frozen(state[1]) + x)

    xs, h = inputs()
    with pytest.raises(fusec.Error, match="cannot combine forward and reverse"):
        hessian(lambda xs: scan(step, xs, (h, h, h))[1][2].sum())(xs)


def test_a_function_that_makes_constants():
    class Weighted(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x * torch.tensor([1.0, 2.0, 3.0]))
        backward = staticmethod(lambda ctx, dy: dy * torch.tensor([4.0, 5.0, 6.0]))
        jvp = staticmethod(lambda ctx, dx: dx * torch.tensor([7.0, 8.0, 9.0]))

    step, (xs, h) = lambda x, h: (h, Weighted.apply(x + h).sin()), inputs()
    assert_same(scan(step, xs.requires_grad_(), h), eager(step, xs, h), [xs])
    with forward_ad.dual_level():
        xs = forward_ad.make_dual(xs, torch.ones_like(xs))
        both = [forward_ad.unpack_dual(run(step, xs, h)[1]).tangent for run in (scan, eager)]
    assert_close(*both, rtol=1e-4, atol=1e-4)
