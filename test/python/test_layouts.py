"""Transposed, strided and ragged data gives what dense data does, by whatever loops it is read."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fusec

SOURCE = """
fn statistics(x, other, const dim) {
  return sum(x * x, dim), amax(x - other, dim), softmax(x, dim), argmax(x, dim),
    prod(1 + x / 99, dim)
}
fn turned(x) { return transpose(x), transpose(x) == transpose(x) }
fn strided(x) { return x[:, ::2], x[:, 1::2], x[:, ::-1], x[:, ::3] }
fn decayed(x, h) { y = scan(xt in x) { h = 0.5 * h + xt; yield h }; return y, h }
"""


def random(*shape, dtype="f4"):
    return (np.random.default_rng(shape).standard_normal(shape) * 3).astype(dtype)


@pytest.mark.parametrize("dim", [0, 1, 2])
@pytest.mark.parametrize("order", [(0, 2, 1), (2, 0, 1), (2, 1, 0)])
@pytest.mark.parametrize("shape", [(9, 17, 33), (3, 530, 700)])
def test_reductions_of_a_transposed_argument(shape, order, dim):
    x = random(*shape).transpose(order)
    other = np.ascontiguousarray(x[::-1])
    squares, greatest, weights, places, product = fusec.compile(SOURCE).statistics(x, other, dim)
    wide = x.astype("f8")
    assert_allclose(squares, (wide * wide).sum(dim), 1e-5)
    assert_array_equal(greatest, (x - other).max(dim))
    assert_allclose(weights, np.exp(wide) / np.exp(wide).sum(dim, keepdims=True), 2e-5)
    assert_array_equal(places, x.argmax(dim))
    assert_allclose(product, (1 + x / 99).prod(dim, "f8"), 1e-5)


@pytest.mark.parametrize("dtype", ["i1", "f2", "f4", "f8", "i8"])
@pytest.mark.parametrize("shape", [(8, 16), (37, 75), (512, 1030)])
def test_a_transposition_of_each_width(shape, dtype):
    x = random(*shape, dtype=dtype)
    y, is_number = fusec.compile(SOURCE).turned(x)
    assert_array_equal(y, x.T)
    assert is_number.all()


@pytest.mark.parametrize("dtype", ["i1", "f4", "f8"])
@pytest.mark.parametrize("columns", [15, 16, 63, 1001])
def test_every_second_element_and_the_reverse(columns, dtype):
    x = random(5, columns, dtype=dtype)
    wanted = x[:, ::2], x[:, 1::2], x[:, ::-1], x[:, ::3]
    for found, expected in zip(fusec.compile(SOURCE).strided(x), wanted, strict=True):
        assert_array_equal(found, expected)


def test_scans_along_rows_that_do_not_fill_a_vector():
    for shape in (1, 50), (3, 70_000), (10, 50_000), (50_001, 10), (7, 1), (0, 4):
        x = random(*shape)
        assert_array_equal(fusec.std.cumsum(x, 1), x.cumsum(1, "f8").astype("f4"))
        values, places = fusec.std.cummin(x, 1)
        assert_array_equal(values, np.minimum.accumulate(x, 1))
        assert_array_equal(values, np.take_along_axis(x, places, 1))


@pytest.mark.parametrize("shape", [(3,), (5,), (10,), (2, 3), (3, 5), (23,)])
def test_a_small_state_of_an_odd_size(shape):
    x, h = random(40, *shape), random(*shape)
    y, last = fusec.compile(SOURCE).decayed(x, h)
    assert_array_equal(y, [h := np.float32(0.5) * h + xt for xt in x])
    assert_array_equal(last, h)


def test_wide_weights_with_a_batch_that_varies():
    w = random(1030, 700)
    for rows in 5, 3, 19, 1, 150:
        x = random(rows, 700)
        assert_allclose(fusec.std.linear(x, w), x.astype("f8") @ w.T, atol=2e-3)
        assert_allclose(fusec.std.matmul(x, w.T.copy()), x.astype("f8") @ w.T, atol=2e-3)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_powers_of_two_are_exact(dtype):
    limits = np.finfo(dtype)
    whole = np.arange(limits.minexp - limits.nmant - 3, limits.maxexp + 3)
    with np.errstate(over="ignore"):
        assert_array_equal(fusec.std.exp2(whole.astype(dtype)), np.ldexp(np.ones(1, dtype), whole))
    special = np.array([-np.inf, np.inf, np.nan, -1e30, 1e30], dtype)
    assert_array_equal(fusec.std.exp2(special), [0, np.inf, np.nan, 0, np.inf])


@pytest.mark.parametrize("rows", [(1030,), (7, 700)])
def test_the_gradient_of_large_weights(rows):
    x, dy = random(*rows, 130), random(*rows, 1024)
    f = fusec.compile("fn f(dy, x) { return transpose(flatten(dy, 0, -2)) @ flatten(x, 0, -2) }").f
    expected = dy.reshape(-1, 1024).T.astype("f8") @ x.reshape(-1, 130)
    assert_allclose(f(dy, x), expected, atol=0.01)
    g = fusec.compile("fn g(dy, x) { return transpose(flatten(abs(dy), 0, -2)) @ x }").g
    expected = np.abs(dy).reshape(-1, 1024).T.astype("f8") @ x.reshape(-1, 130)
    assert_allclose(g(dy, x.reshape(-1, 130)), expected, atol=0.01)


@pytest.mark.parametrize("columns", [8, 16, 21, 64, 100])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_row_sums_to_the_same_bits_among_any_rows(columns, dtype):
    source = "fn f(x) { return sum(x * x, 1), amax(x, 1) }"
    x = random(4800, columns, dtype=dtype)
    x[5, 3] = np.nan
    squares, greatest = fusec.compile(source).f(x)
    assert_allclose(squares, (x.astype("f8") ** 2).sum(1), 1e-6)
    assert_array_equal(greatest, x.max(1))
    assert_array_equal(fusec.compile(source).f(x[:4799])[0], squares[:4799])
