"""The standard library's indexing, solvers and layers on the simulated GPU, against the CPU."""

from pathlib import Path

import numpy as np
import pytest

import fusec

MODULE = fusec.load(Path(__file__).parents[2] / "aot" / "standard.fuse")
NORMAL = np.random.default_rng(0).standard_normal
ARGUMENTS = {
    "picking": (NORMAL((3, 7)), NORMAL((3, 40)), np.arange(120).reshape(3, 40) % 7),
    "algebra": (NORMAL((2, 4, 4)), NORMAL((2, 4, 3))),
    "algebra of many": (NORMAL((9, 4, 4)), NORMAL((9, 4, 3))),
    "layers": (NORMAL((2, 4, 7)), NORMAL((4, 2, 3))),
}


def outcome(name, device):
    arguments = [fusec.Tensor(array).to(device) for array in ARGUMENTS[name]]
    results, backward = fusec.vjp(getattr(MODULE, name.split()[0]), *arguments)
    gradients = backward(*(y if y.dtype == "f64" else None for y in results))
    return [np.from_dlpack(value.to("cpu")) for value in (*results, *gradients)]


@pytest.mark.parametrize("name", ARGUMENTS)
def test_results_and_gradients(name):
    for ours, expected in zip(outcome(name, "cuda"), outcome(name, "cpu"), strict=True):
        np.testing.assert_allclose(ours, expected, rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_product_whose_parts_would_overflow(dtype):
    x = np.tile(np.array([16, 1 / 16], dtype), 10_000)
    y, backward = fusec.vjp(fusec.std.prod, fusec.Tensor(x).to("cuda"))
    assert np.from_dlpack(y.to("cpu")) == 1
    np.testing.assert_array_equal(np.from_dlpack(backward(y).to("cpu")), 1 / x)


def test_quantized_products():
    gru = fusec.std.gru.with_options(quantize=True)
    arrays = [NORMAL(shape, "f4") / 3 for shape in [(4, 3, 10), (3, 20), (60, 10), (60, 20)]]
    y, _ = gru(*(fusec.Tensor(array).to("cuda") for array in arrays))
    np.testing.assert_allclose(np.from_dlpack(y.to("cpu")), gru(*arrays)[0], atol=1e-5)
