"""On the simulated GPU, gradients that compute large values again agree with the CPU's."""

from pathlib import Path

import numpy as np

import fusec

MAMBA = fusec.load(Path(__file__).parents[3] / "bench/cells/mamba.fuse").mamba
GLA = fusec.load(Path(__file__).parents[3] / "bench/cells/gla.fuse").gla
LOSS = fusec.compile("fn loss(x, w, t) { return cross_entropy(linear(x, w), t) }").loss


def gradients(function, arguments, device):
    results, backward = fusec.vjp(function, *[fusec.Tensor(x).to(device) for x in arguments])
    results = results if isinstance(results, tuple) else (results,)
    found = [*results, *backward(*results)]
    return [np.array(x.to("cpu")) for x in found if x is not None]


def check(function, arguments, note):
    assert note in str(function.explain(*arguments, grad=True))
    on_gpu, on_cpu = (gradients(function, arguments, device) for device in ("cuda", "cpu"))
    for found, right in zip(on_gpu, on_cpu, strict=True):
        np.testing.assert_allclose(found, right, atol=2e-5 * abs(right).max())


def test_a_matrix_state():
    rng = np.random.default_rng(0)
    x, delta, z = rng.standard_normal((3, 19, 1, 256), "f4")
    b, c = rng.standard_normal((2, 19, 1, 8), "f4")
    a, skip = -rng.random((256, 8), "f4"), rng.random(256, "f4")
    check(MAMBA, (x, delta, a, b, c, skip, z), "saved only every 16 steps")


def test_linear_attention_keeps_its_steps():
    q, k, v, gate = np.random.default_rng(0).standard_normal((4, 19, 1, 1, 64), "f4")
    arguments = q, k, v, -abs(gate)
    check(GLA, arguments, "linear attention")
    on_gpu = [fusec.Tensor(x).to("cuda") for x in arguments]
    assert "saved only every 16 steps" in str(GLA.explain(*on_gpu, grad=True))


def test_many_classes():
    rng = np.random.default_rng(0)
    x, w = rng.standard_normal((1025, 4), "f4"), rng.standard_normal((4100, 4), "f4")
    check(LOSS, (x, w, rng.integers(0, 4100, 1025)), "never stored whole")
