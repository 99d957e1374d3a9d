"""Linear recurrences in chunks must be as accurate as their steps are in order.

These run on the CPU, with the chunks that an H100 would get, and with those of a CPU's threads.
Under scripts/gpu-sim they run on the simulated GPU instead, with fewer steps. The same function in
f64 stands for exact arithmetic.
"""

import functools
import os
import random
from dataclasses import replace

import gradients
import numpy as np
import pytest
import tensors
from case import Setup
from library import Library

LIBRARY = Library(os.environ["DIFFERENTIAL_LIBRARY"])
IS_ON_GPU = "GPU_SIM_STORE" in os.environ
IN_ORDER = Setup()
ON_CPU = {"many": Setup(chunk_lanes=132 * 1024), "few": Setup(chunk_count=12, threads=3)}
CUTS = {"gpu": Setup(gpu=0)} if IS_ON_GPU else ON_CPU
IN_CHUNKS = Setup()  # each of those in turn
STEPS = 1000 if IS_ON_GPU else 48_000
INF, NAN = np.inf, np.nan

AFFINE = """fn f(a, x, reset, h) -> (y, h_n) {
  y = scan(at in a, xt in x, rt in reset) { h = where(rt, xt, at * h + xt); yield h }
  return y, h
}"""
MIN_GRU = """fn f(z, n, h, lengths) -> (y, h_n) {
  y = scan(zt in z, nt in n, lengths=lengths, reverse=true) {
    h = lerp(h, nt, sigmoid(zt))
    yield h
  }
  return y, h
}"""
BIQUAD = """fn f(x, b, a) -> (y) {
  z1, z2 = zeros_like(x[0]), zeros_like(x[0])
  return scan(xt in x) {
    y = b[0] * xt + z1
    z1 = b[1] * xt - a[0] * y + z2
    z2 = b[2] * xt - a[1] * y
    yield y
  }
}"""
STATE_MATRIX = """fn f(x, a, s) -> (y) {
  return scan(xt in x) { s = linear(s, a) + xt; yield s }
}"""
MAMBA = """fn f(u, delta, a, b, c) -> (y) {
  h = 0.0
  return scan(ut in u, dt in softplus(delta), bt in b, ct in c) {
    h = exp(dt[..., none] * a) * h + (dt * ut)[..., none] * bt[:, none]
    yield sum(h * ct[:, none], -1)
  }
}"""


@pytest.fixture(autouse=True, params=CUTS)
def each_cut(request, monkeypatch):
    monkeypatch.setitem(globals(), "IN_CHUNKS", CUTS[request.param])


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape)


def tensor(values, real):
    values = np.asarray(values)
    dtype = {"b": "bool", "i": "i64", "f": real}[values.dtype.kind]
    rounded = values.astype("f4") if values.dtype.kind == "f" else values
    return tensors.laid_out(dtype, rounded, "dense", random.Random(0))


@functools.cache
def compiled(source, setup):
    return LIBRARY.compiled(source, setup)


def run(source, values, setup, real="f32", with_gradients=False):
    LIBRARY.pretend(setup)
    function = compiled(source, setup)
    arguments = {name: tensor(value, real) for name, value in values.items()}
    if with_gradients:
        wanted = [name for name, value in arguments.items() if value.dtype == real]
        LIBRARY.pretend(IN_ORDER)
        results = compiled(source, IN_ORDER).plan(arguments).blank_results()
        LIBRARY.pretend(setup)
        function = gradients.whole(function, gradients.options_for(arguments, wanted))
        for name, result in results.items():
            arguments[f"#{name}"] = tensor(normal(9, *result.stored.shape), real)
    return {name: result.values() for name, result in function(arguments).items()}


def check(source, with_gradients=False, **values):
    """Along dimension 0, the worst error is within a small factor of the steps' own."""
    chunks, steps, exact = (
        run(source, values, setup, real, with_gradients)
        for setup, real in ((IN_CHUNKS, "f32"), (IN_ORDER, "f32"), (IN_ORDER, "f64"))
    )
    for name, found in chunks.items():
        is_finite = np.isfinite(steps[name])
        np.testing.assert_array_equal(found[~is_finite], steps[name][~is_finite], name)
        # A last state or a weight's gradient is too few samples to judge lane by lane.
        axis = 0 if len(found) >= STEPS // 50 else None
        with np.errstate(invalid="ignore"):
            error, own, peak = (
                np.abs(np.where(is_finite, x, 0)).max(axis)
                for x in (found - exact[name], steps[name] - exact[name], steps[name])
            )
        assert np.all(error <= 3 * own + 2**-22 * peak), (name, error, own)
    return chunks, steps


def affine(a, x, h=0.0, reset=False):
    """Gives the steps' results in chunks and in order. The lanes differ by a shift in time."""
    shape = (STEPS, 8)
    a, x, reset = (
        np.stack([np.roll(np.broadcast_to(v, STEPS), 3 * lane) for lane in range(8)], 1)
        for v in (np.asarray(a, float), np.asarray(x, float), reset)
    )
    chunks, steps = check(AFFINE, a=a, x=x, reset=reset, h=np.full(shape[1], h))
    return chunks["y"], steps["y"]


def but_at(usual, changes):
    """A sequence, with other values at some fractions of its length."""
    values = np.array(np.broadcast_to(usual, STEPS))
    for fraction, value in changes.items():
        values[int(fraction * STEPS) :][: np.size(value)] = value
    return values


@pytest.mark.parametrize("gain", [0.5, 0.999, 0.99999, 1, -1, 1e-30])
def test_affine_steps_are_composed_accurately(gain):
    chunks, steps = affine(gain, normal(0, STEPS), h=3.0)
    # Other bits show that the steps were composed at all.
    assert abs(gain) < 0.9 or (chunks != steps).any()


def test_affine_gates_of_0_and_1_are_exact():
    opens = np.random.default_rng(1).random(STEPS) < 0.005
    chunks, steps = affine(~opens, opens * normal(2, STEPS), h=0.1)
    np.testing.assert_array_equal(chunks, steps)


def test_affine_unstable_fixed_point_stays():
    assert (affine(1.5, -0.5, h=1.0)[0] == 1).all()
    # It is reached only halfway, and after 0 times a gain that overflows.
    reset, half = but_at(False, {0.5: True}), np.arange(STEPS) > STEPS // 2
    x = np.where(reset, 1, np.where(half & (np.arange(STEPS) < STEPS - 30), -0.5, 0))
    chunks, steps = affine(np.where(half, 1.5, 1e30), x, reset=reset)
    np.testing.assert_array_equal(chunks, steps)
    assert (chunks[STEPS // 2 + 30 : STEPS - 30] == 1).all()


def test_affine_gains_over_1_keep_the_order():
    chunks, steps = affine(1.0001, normal(3, STEPS))
    np.testing.assert_array_equal(chunks, steps)


@pytest.mark.parametrize(
    "a, x, h",
    [
        (0.9, but_at(1.0, {0.3: NAN}), 0.0),
        (0.9, but_at(1.0, {0.3: INF, 0.5: -INF}), 0.0),
        (1e-30, 1.0, INF),  # the gain underflows, but infinity stays
        (-0.5, 1.0, INF),
        (but_at(0.9, {0.3: 0}), 1.0, INF),
        (but_at(0.9, {0.3: [INF, 0]}), 1.0, 0.0),
        (but_at(0.9, {0.3: [0, INF]}), 1.0, 0.0),
        (but_at(0.9, {0.3: INF}), 0.0, 0.0),
        (but_at(0.9, {0.3: [1e30, 1e30, 1e-30, 1e-30]}), 1.0, 0.0),  # only the steps overflow
        (1.0, but_at(0.0, {0.3: [3e38, -3e38]}), 3e38),
    ],
)
def test_affine_steps_that_leave_the_finite_numbers_come_back_only_by_a_reset(a, x, h):
    chunks, _ = affine(a, x, h, reset=but_at(False, {0.7: True}))
    assert not np.isfinite(chunks[STEPS * 6 // 10]).any() and np.isfinite(chunks[-1]).all()


def test_affine_terms_that_cancel_lose_nothing():
    chunks, _ = affine(1, but_at(0.0, {0.2: 1e17, 0.5: [-1e17, 21, 21]}))
    assert (chunks[-1] == 42).all()


def test_affine_steps_keep_their_order_with_bound_weights():
    values = {"a": np.full((STEPS, 8), 0.999), "x": normal(4, STEPS, 8), "h": np.zeros(8)}
    values["reset"] = values["x"] > 5
    steps = run(AFFINE, values, IN_ORDER)["y"]
    LIBRARY.pretend(IN_CHUNKS)
    arguments = {name: tensor(value, "f32") for name, value in values.items()}
    bound = LIBRARY.compiled(AFFINE, IN_CHUNKS).bind({"a": arguments.pop("a")})
    np.testing.assert_array_equal(bound(arguments)["y"].values(), steps)


def test_affine_last_state_is_the_last_result_for_any_number_of_steps():
    for steps in (1, 2, 5, 128, 129, 130, 257, 576, 577, 578):
        a, x = np.full((steps, 8), 0.99), normal(steps, steps, 8)
        chunks, _ = check(AFFINE, a=a, x=x, reset=x > 3, h=np.ones(8))
        np.testing.assert_array_equal(chunks["h_n"], chunks["y"][-1])


def test_affine_last_state_may_replace_the_first():
    values = {"a": np.full((STEPS, 8), 0.999), "x": normal(4, STEPS, 8)}
    values |= {"reset": values["x"] > 5, "h": normal(5, 8)}
    LIBRARY.pretend(IN_CHUNKS)
    plan = compiled(AFFINE, IN_CHUNKS).plan({name: tensor(v, "f32") for name, v in values.items()})
    assert plan.run(alias=("h_n", "h"))["h_n"].equals(plan.run()["h_n"])


def butterworth(hertz):
    k = np.tan(np.pi * hertz / 48_000)
    scale = 1 + 2**0.5 * k + k * k
    b, a = [k * k, 2 * k * k, k * k], [2 * (k * k - 1), 1 - 2**0.5 * k + k * k]
    return {"b": np.array(b) / scale, "a": np.array(a) / scale}


@pytest.mark.parametrize("hertz", [20, 1000])
def test_biquad(hertz):
    chunks, steps = check(BIQUAD, x=normal(5, STEPS, 2), **butterworth(hertz))
    assert (chunks["y"] != steps["y"]).any()


def test_gradients_of_a_biquad():
    check(BIQUAD, with_gradients=True, x=normal(5, STEPS, 16), **butterworth(np.full(16, 200)))


def test_state_matrix():
    rotation = np.linalg.qr(normal(6, 4, 4))[0]
    values = {"x": normal(7, STEPS, 3, 4), "s": normal(8, 3, 4)}
    chunks, steps = check(STATE_MATRIX, a=0.999 * rotation, **values)
    assert (chunks["y"] != steps["y"]).any()


def test_gradients_with_lengths_and_poisoned_padding():
    lengths = np.array([STEPS, STEPS // 3, 1, 0])
    padding = np.where(np.arange(STEPS)[:, None, None] < lengths[:, None], 0, NAN)
    z, n = (normal(seed, STEPS, 4, 3) + padding for seed in (1, 2))
    chunks, _ = check(
        MIN_GRU, with_gradients=True, z=z - 6, n=n, h=normal(3, 4, 3), lengths=lengths
    )
    assert all(np.isfinite(result).all() for result in chunks.values())


def test_gradients_of_mamba():
    steps, (rows, width, order) = max(200, STEPS // 48), (2, 5, 4) if IS_ON_GPU else (2, 64, 16)
    u, delta = (normal(seed, steps, rows, width) for seed in (1, 2))
    b, c = (normal(seed, steps, rows, order) for seed in (3, 4))
    a = -np.exp(normal(5, width, order))
    check(MAMBA, with_gradients=True, u=u, delta=delta - 4, a=a, b=b, c=c)


@pytest.mark.parametrize("dynamic", [False, True])
def test_cumsum_of_integers_wraps_exactly(dynamic):
    setup = replace(IN_CHUNKS, dynamic=dynamic)
    x = np.random.default_rng(0).integers(-(2**62), 2**62, (3, STEPS))
    found = run("fn f(x) -> (y) { return cumsum(x, 1) }", {"x": x}, setup)["y"]
    np.testing.assert_array_equal(found, x.cumsum(1))
