"""Long linear recurrences of few lanes, which threads share in chunks, and rows of few elements."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import fusec

SOURCE = """
fn decayed(x, a) { h = 0.0; return scan(xt in x, at in a) { h = at * h + xt; yield h } }
fn gated(x, z) { h = 0.0; return scan(xt in x, zt in z) { h = lerp(h, xt, sigmoid(zt)); yield h } }
fn of_logs(p) { h = 0.0; return scan(xt in log(p)) { h = 0.5 * h + xt; yield h } }
fn sums(x) { return cumsum(x, 0) }
fn sums_of_rows(x) { return cumsum(x, 1) }
fn products(x) { return cumprod(x, 0) }
fn rows(x, scale, w, table, at) {
  y = exp(x * scale[:, none] + w) + table[at] + arange(size(x, 0))[:, none]
  return y, sum(y * w, -1), amax(x * w, -1)
}
"""
m = fusec.compile(SOURCE)
STEPS = 100_003


@pytest.fixture(autouse=True)
def same_threads_afterwards():
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)


def on(threads, function, *arguments):
    torch.set_num_threads(threads)
    return function(*map(torch.from_numpy, arguments))


def is_composed(threads, function, *arguments):
    return "runs in chunks" in str(on(threads, function.explain, *arguments))


@pytest.mark.parametrize("lanes, threads", [(1, 4), (2, 2), (2, 8), (3, 8), (8, 8)])
@pytest.mark.parametrize("name", ["decayed", "gated"])
def test_threads_share_the_steps(name, lanes, threads):
    function = getattr(fusec.compile(SOURCE), name)
    x, gates = normal(0, STEPS, lanes), normal(1, STEPS, lanes)
    gates = 1 - abs(gates) / 1000 if name == "decayed" else gates - 6
    assert is_composed(threads, function, x, gates) and not is_composed(1, function, x, gates)
    exact = on(1, function, x.astype(float), gates.astype(float))
    # The short call in between must not get the code of the long ones.
    for steps in STEPS, 50, STEPS - 777:
        ours, in_order = (on(n, function, x[:steps], gates[:steps]) for n in (threads, 1))
        assert abs(ours - exact[:steps]).max() <= 3 * abs(in_order - exact[:steps]).max()
        assert torch.equal(ours, in_order) == (steps == 50)


def test_few_threads_few_steps_and_many_lanes_keep_the_order():
    for threads, shape in (2, (STEPS, 1)), (4, (STEPS, 3)), (8, (STEPS, 9)), (8, (9000, 2)):
        assert not is_composed(threads, m.decayed, normal(0, *shape), normal(1, *shape))


def test_steps_along_memory_and_f64_sums_keep_the_order():
    x = normal(0, 2, STEPS)
    assert not is_composed(2, m.sums, x.T) and not is_composed(2, m.sums_of_rows, x)
    assert not is_composed(2, m.sums, x.T.astype(float, order="C"))


def test_a_gain_above_1_and_nan_give_the_bits_of_the_steps():
    x, a = np.full((STEPS, 2), -0.5, "f4"), np.full((STEPS, 2), 1.5, "f4")
    x[0], x[STEPS // 2, 1] = 1, np.nan
    y = on(2, m.decayed, x, a)
    assert (y[:, 0] == 1).all()
    assert_array_equal(y, on(1, m.decayed, x, a))


def test_chunks_keep_the_subnormal_numbers_that_the_steps_keep():
    tiny, factors = np.full((STEPS, 2), 2.0**-149, "f4"), np.ones((STEPS, 2), "f4")
    factors[0], factors[STEPS // 2] = 2.0**-140, 0.5
    assert all(is_composed(2, function, tiny) for function in (m.sums, m.of_logs))
    assert_array_equal(on(2, m.sums, tiny), tiny.cumsum(0))
    assert_array_equal(on(2, m.products, factors), factors.cumprod(0))
    assert_allclose(on(2, m.of_logs, tiny)[100:], 2 * np.log(2.0**-149), rtol=1e-6)


@pytest.mark.parametrize("width", [2, 4, 8, 16])
@pytest.mark.parametrize("count", [1, 3, 8, 64, 10_001])
def test_short_rows_share_vectors(width, count):
    function = fusec.compile(SOURCE).rows
    x, scale, w = normal(0, count, width), normal(1, count) / 2, normal(2, width)
    table, at = normal(3, 5, width), np.arange(count) % 5
    y = np.exp(x.astype(float) * scale[:, None] + w) + table[at] + np.arange(count)[:, None]
    found = function(x, scale, w, table, at)
    for ours, exact in zip(found, (y, (y * w).sum(-1), (x * w).max(-1)), strict=True):
        assert_allclose(ours, exact, rtol=1e-5, atol=1e-6 * abs(y).max())
