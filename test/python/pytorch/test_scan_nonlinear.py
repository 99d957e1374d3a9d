"""Gradients of gradients through a step's torch.autograd.Function."""

import pytest
import torch
import torch.nn.functional as F
from scan_steps import eager, sequence
from torch.autograd import forward_ad
from torch.autograd.function import once_differentiable
from torch.func import grad, jacrev, vmap
from torch.testing import assert_close

import fusec.nn
from fusec.nn import scan

REFUSAL = r"gradient of a gradient through Passing.backward at test_scan_nonlinear.py:\d+, which"


def passing(rule):
    """Gives `x * w`, whose gradient in `x` is `rule(dy, x)`."""

    class Passing(torch.autograd.Function):
        generate_vmap_rule = True
        forward = staticmethod(lambda x, w: x * w)
        setup_context = staticmethod(lambda ctx, inputs, output: ctx.save_for_backward(*inputs))

        @staticmethod
        def backward(ctx, dy):
            x, _ = ctx.saved_tensors
            return rule(dy, x), dy * x

    return Passing


def loss_with(run, rule, **options):
    """Only `w` has a gradient that does not pass the rule."""
    function = passing(rule)

    def loss(xs, w):
        step = lambda x, h: (h, h + function.apply(x, w).sin())  # noqa: E731
        return run(step, xs, torch.ones(2, 3), **options)[1].square().sum()

    return loss


def penalty(loss, xs, w):
    """The gradients have a graph, in which each input's depends on both."""
    return sum(x.square().sum() for x in torch.autograd.grad(loss, (xs, w), create_graph=True))


def inputs():
    return sequence(3, 2), torch.randn(2, 3, requires_grad=True)


def clip(dy, x):
    return dy.clamp(-1, 1)


def clip_a_view(dy, x):
    dx = dy.clone()
    dx[0].clamp_(-1, 1)
    return dx


def set_a_column(dy, x):
    dx = dy.clone()
    dx[:, 0] = 1
    return dx


def mask_in_place(dy, x):
    dx, mask = dy.clone(), torch.zeros_like(x)
    mask[x > 0] = 2
    dx[x < -1] = 0
    dx[:, 0] = 0
    return dx * mask


def fill_in_parts(dy, x):
    dx = torch.empty_like(dy)
    dx[0], dx[1] = dy[1] * x[0].cos(), dy[x[0, :2].argmax()]
    dy.norm()
    return dx


def inner(rule):
    """Rounds, and has the gradient `rule(dy)`."""

    class Inner(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x.round())
        backward = staticmethod(lambda ctx, dy: rule(dy))

    return lambda dy, x: dy * Inner.apply(x)


def mask_under_no_grad(dy, x):
    with torch.no_grad():
        mask = (x.abs() < 1).float()
    return dy * mask * x.cos()


NONLINEAR = [
    clip,
    clip_a_view,
    set_a_column,
    lambda dy, x: dy / dy.norm(),
    lambda dy, x: dy * dy,
    lambda dy, x: dy * (dy > 0),
    lambda dy, x: dy.long().float(),
    lambda dy, x: dy.div(2, rounding_mode="floor"),
    lambda dy, x: dy + 0.1 * x,
    lambda dy, x: torch.where(x > 0, dy, 1),
    lambda dy, x: torch.ones_like(dy),
]
LINEAR = [
    mask_in_place,
    fill_in_parts,
    mask_under_no_grad,
    inner(lambda dy: 2 * dy),
    lambda dy, x: dy * x.clamp(-1, 1) / (1 + x * x) - dy.mean() * torch.ones_like(dy),
    lambda dy, x: torch.where(x > 0, dy, 0) + torch.where(x < 1, torch.zeros_like(x), dy),
    lambda dy, x: torch.addcmul(dy, dy, x).lerp(dy.flip(0), 0.3).masked_fill(x > 1, 0),
    lambda dy, x: torch.linalg.solve(x @ x.T + torch.eye(2), torch.einsum("ij,ij->ij", dy, x)),
    lambda dy, x: torch.fft.irfft(torch.fft.rfft(dy * x), 3) + F.pad(dy, (1, 0))[:, :3],
    lambda dy, x: torch.cat(dy.chunk(2)[::-1]).index_add(0, torch.arange(2) // 2, dy),
]


@pytest.mark.parametrize("rule", NONLINEAR)
def test_a_backward_that_is_not_linear(rule):
    xs, w = inputs()
    ours, theirs = [penalty(loss_with(run, rule)(xs, w), xs, w) for run in (scan, eager)]
    assert_close(ours, theirs)
    with pytest.raises(fusec.Error, match=REFUSAL):
        ours.backward()


@pytest.mark.parametrize("rule", LINEAR)
def test_a_backward_that_is_linear(rule):
    xs, w = inputs()
    both = [penalty(loss_with(run, rule)(xs, w), xs, w) for run in (scan, eager)]
    assert_close(*[torch.autograd.grad(x, (xs, w)) for x in both], rtol=1e-4, atol=1e-4)


def test_only_a_gradient_that_is_asked_for_is_refused():
    xs, w = inputs()
    ours, theirs = [penalty(loss_with(run, clip)(xs, w), xs, w) for run in (scan, eager)]
    with pytest.raises(fusec.Error, match=REFUSAL):
        torch.autograd.grad(ours, xs, retain_graph=True)
    assert_close(*[torch.autograd.grad(x, w) for x in (ours, theirs)])


def test_a_gradient_in_the_incoming_one():
    (xs, w), losses = inputs(), [loss_with(run, clip) for run in (scan, eager)]
    assert_close(*[torch.autograd.functional.jvp(f, (xs, w), (xs, w)) for f in losses])


@pytest.mark.parametrize("checkpoint", [False, True])
def test_the_transforms(checkpoint):
    (xs, w), theirs = inputs(), loss_with(eager, clip)
    ours = loss_with(scan, clip, checkpoint=checkpoint)
    assert_close(jacrev(ours)(xs, w), jacrev(theirs)(xs, w))
    assert_close(*[jacrev(jacrev(f, 0), 1)(xs, w) for f in (ours, theirs)])
    for twice in [
        lambda: jacrev(jacrev(ours, 0), 0)(xs, w),
        lambda: jacrev(jacrev(ours, 1), 0)(xs, w),
        lambda: vmap(grad(ours), (0, None))(xs[None], w).sum().backward(),
        lambda: torch.autograd.functional.hessian(ours, (xs, w), vectorize=True),
    ]:
        with pytest.raises(fusec.Error, match=REFUSAL):
            twice()


def test_after_a_call_in_forward_mode():
    xs, w = inputs()
    with forward_ad.dual_level():
        loss = loss_with(scan, clip)(xs, w)
    with pytest.raises(fusec.Error, match=REFUSAL):
        penalty(loss, xs, w).backward()


def test_a_weight_that_comes_to_it_by_the_state():
    function, (xs, w) = passing(clip), inputs()
    step = lambda x, h: (function.apply(h, x).sin(), h * w)  # noqa: E731
    loss = scan(step, xs, torch.ones(2, 3))[0].square().sum()
    with pytest.raises(fusec.Error, match=REFUSAL):
        torch.autograd.grad(penalty(loss, xs, w), w)


def test_a_result_that_has_no_gradient():
    function, (xs, w) = passing(clip), inputs()
    step = lambda x, h: (h, (h * w + x * function.apply(h, w).detach()).sin())  # noqa: E731
    both = [penalty(run(step, xs, xs[0])[1].sum(), xs, w) for run in (scan, eager)]
    assert_close(*[torch.autograd.grad(x, (xs, w)) for x in both])


def scale_under_no_grad(dy, x):
    scale = torch.ones_like(x)
    with torch.no_grad():
        scale[0] = x[0].cos()
    return dy * scale


def raising(dy):
    raise RuntimeError("no second derivative")


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (scale_under_no_grad, "with no_grad"),
        (torch.no_grad()(torch.mul), "with no_grad"),
        (lambda dy, x: once_differentiable(lambda _, a, b: a * b)(None, dy, x), "once_diff"),
        (inner(raising), "Inner is applied by a backward"),
        (inner(lambda dy: dy * dy.sum().item()), "Inner is applied by a backward"),
        (inner(torch.tanh), "Inner is applied by a backward"),
    ],
)
def test_a_backward_that_has_no_derivative(rule, message):
    xs, w = inputs()
    ours, theirs = [penalty(loss_with(run, rule)(xs, w), xs, w) for run in (scan, eager)]
    assert_close(ours, theirs)
    with pytest.raises(fusec.Error, match=message):
        ours.backward()


def test_a_function_that_applies_itself():
    class Skewed(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: 2 * x)
        backward = staticmethod(lambda ctx, dy: 0.25 * Skewed.apply(dy))

    xs, step = sequence(2, 1, 1), lambda x, h: (h, Skewed.apply(x + h).sin())
    both = [run(step, xs, xs[0])[1] for run in (scan, eager)]
    for _ in range(3):
        both = [torch.autograd.grad(y.sum(), xs, create_graph=True)[0] for y in both]
        assert_close(*both, rtol=1e-4, atol=1e-4)
    with pytest.raises(fusec.Error, match="above order 3"):
        both[0].sum().backward()


def test_a_backward_that_asks_for_the_grad_mode():
    class Sine(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x, x.cos())
            return x.sin()

        @staticmethod
        def backward(ctx, dy):
            x, slope = ctx.saved_tensors
            return dy * (x.cos() if torch.is_grad_enabled() else slope)

    xs, w = inputs()
    step = lambda x, h: (h, Sine.apply(x + h * w))  # noqa: E731
    ours, theirs = [penalty(run(step, xs, xs[0])[1].sum(), xs, w) for run in (scan, eager)]
    assert_close(ours, theirs)
    with pytest.raises(fusec.Error, match="is_grad_enabled"):
        ours.backward()
