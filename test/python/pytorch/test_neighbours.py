"""Sharing a process with PyTorch's libraries and with another LLVM, whichever comes first."""

import pytest

STEPS = {
    "fusec": """
import fusec
add = fusec.compile(f"fn add(x) {{ return exp(x) + {len(done)} }}").add
assert (add(np.zeros(1 << 20, np.float32)) == len(done) + 1).all()
""",
    "numba": """
import numba
assert numba.njit(lambda x: x.sum())(np.ones(5)) == 5
""",
    "torch": """
import torch
assert torch.zeros(1 << 20).exp().sum() == 1 << 20
""",
    "both": """
x = torch.zeros(1 << 20, requires_grad=True)
add(x).sum().backward()
assert (x.grad == 1).all()
""",
}


@pytest.mark.parametrize(
    "order", ["fusec numba torch fusec both", "numba torch fusec numba both"], ids=["first", "last"]
)
def test_any_order_of_imports(python, order):
    pytest.importorskip("numba")
    steps = "".join(STEPS[name] + f"done.append({name!r})\n" for name in order.split())
    assert python(f"import numpy as np\ndone = []\n{steps}print(*done)").strip() == order
