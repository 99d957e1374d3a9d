"""Within an op that is made of others, autocast reaches just as far as in the eager loop."""

import pytest
import torch
from scan_steps import assert_same, eager
from torch.nn import functional

from fusec.nn import Scan, scan

TARGET = torch.tensor([1, 3])

# Each takes `x` of the shape [2, 4] and `s` of [2, 4, 4].
NARROWED = {
    "einsum": lambda x, s: torch.einsum("bk,bkv->bv", x, s),
    "einsum of three": lambda x, s: torch.einsum("bk,bkv,cv->bc", x, s, x),
    "tensordot": lambda x, s: torch.tensordot(x, s.to(x.dtype), 2),
    "inner": lambda x, s: torch.inner(x, s.to(x.dtype)),
    "matmul": lambda x, s: x @ s,
    "linear": lambda x, s: functional.linear(x, s[0], s[1, 0]),
    "linear of a vector": lambda x, s: functional.linear(x, s[0, 0]),
    "bilinear": lambda x, s: functional.bilinear(x.float(), s[:, 0], s),
    "multi_dot": lambda x, s: torch.linalg.multi_dot([x, *s.to(x.dtype)]),
    "matrix_power": lambda x, s: torch.linalg.matrix_power(s, 2) * x[0],
    "attention": lambda x, s: functional.scaled_dot_product_attention(x[:, None], s, s),
    "cell": lambda x, s: torch.rnn_tanh_cell(x, s[:, 0], s[0], s[1]),
}
EXACT = {
    "einsum without a sum": lambda x, s: torch.einsum("bk,bkv->bkv", x, s),
    "einsum in float64": lambda x, s: torch.einsum("bk,bkv->bv", x.double(), s.double()),
    "nll_loss": lambda x, s: functional.nll_loss(x, TARGET),
    "fft": lambda x, s: torch.view_as_real(torch.fft.rfft(x, 7)),
    "cdist": lambda x, s: torch.cdist(x, s[0]),
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("name", NARROWED | EXACT)
def test_types_values_and_gradients(name, dtype):
    op = (NARROWED | EXACT)[name]
    xs = (torch.randn(5, 2, 4) / 2).to(dtype).requires_grad_()
    state = (torch.randn(2, 4, 4) / 2).requires_grad_()

    def step(x, s):
        return op(x, s), s

    with torch.autocast("cpu", torch.bfloat16):
        found, wanted = Scan(step)(xs, state), eager(step, xs, state)
    if name in EXACT:
        torch.testing.assert_close(found, wanted)
    is_exact = name in EXACT and dtype == torch.float32
    assert_same(found, wanted, [xs, state], tolerance=1e-5 if is_exact else 0.05)


def test_an_op_that_refuses_mixed_types_before_its_parts_are_cast():
    def step(x, s):
        return torch.tensordot(x, s, 1), s

    for loop in scan, eager:
        with torch.autocast("cpu"), pytest.raises(RuntimeError, match="same dtype"):
            loop(step, torch.ones(5, 4, dtype=torch.bfloat16), torch.ones(4, 4))


def test_an_einsum_rounds_its_operands():
    """The difference of the two terms is lost in bfloat16."""
    xs, state = torch.tensor([[[1 + 2**-10, -1.0]]]), torch.ones(1, 2, 1)
    layer = Scan(lambda x, s: (torch.einsum("bk,bkv->bv", x, s), s))
    assert layer(xs, state)[0].item() == 2**-10
    with torch.autocast("cpu", torch.bfloat16):
        assert layer(xs, state)[0].item() == 0


@pytest.mark.parametrize("kind", [torch.nn.GRU, torch.nn.RNN])
def test_a_layer_within_a_step(kind):
    inner, xs, state = kind(4, 3), torch.randn(5, 1, 2, 4), torch.randn(1, 2, 3)

    def step(x, h):
        return inner(x, h)[0], h

    with torch.autocast("cpu", torch.bfloat16):
        found, wanted = Scan(step)(xs, state), eager(step, xs, state)
    assert_same(found, wanted, list(inner.parameters()), tolerance=0.1)
