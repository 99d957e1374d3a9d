"""The first call of a Scan within torch.compile, which must not follow the tracer."""

import pathlib

import pytest
import torch
from scan_steps import Plain, assert_same, eager
from torch import func
from torch._dynamo import convert_frame
from torch.autograd import forward_ad

from fusec.nn import Scan


def dual(f, x):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(f(forward_ad.make_dual(x, x.cos()))).tangent


TRANSFORMS = {
    "jvp": lambda f, x: func.jvp(f, (x,), (x.cos(),)),
    "grad": lambda f, x: func.grad(f)(x),
    "vjp": lambda f, x: func.vjp(f, x)[1](torch.ones(())),
    "vmap": lambda f, x: func.vmap(f)(torch.stack([x, -x])),
    "jacfwd": lambda f, x: func.jacfwd(f)(x),
    "hessian": lambda f, x: func.hessian(f)(x),
    "dual": dual,
}


@pytest.fixture(autouse=True)
def the_tracer_is_not_followed(monkeypatch):
    torch.compiler.reset()
    files, original = set(), convert_frame.ConvertFrameAssert.__call__

    def spy(self, frame, *args, **kwargs):
        files.add(pathlib.Path(frame.f_code.co_filename))
        return original(self, frame, *args, **kwargs)

    monkeypatch.setattr(convert_frame.ConvertFrameAssert, "__call__", spy)
    yield
    assert files and not {x.stem for x in files} & {"traces", "trace", "reach", "recorder"}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_within_a_transform(name):
    cell, xs, h = Plain().requires_grad_(False), torch.randn(3, 2, 3), torch.randn(2, 3)
    layer, transform = Scan(cell), TRANSFORMS[name]
    found = torch.compile(transform, backend="aot_eager")(lambda x: layer(x, h)[0].sum(), xs)
    assert_same(found, transform(lambda x: eager(cell, x, h)[0].sum(), xs))


def test_the_other_methods(tmp_path):
    cell, args = Plain(), (torch.randn(3, 2, 3), torch.randn(2, 3))
    layer = Scan(cell)

    def run(xs, h):
        layer.save(tmp_path, xs, h)
        return layer.source(xs, h)

    assert torch.compile(run, backend="eager")(*args) == Scan(cell).source(*args)
    assert (tmp_path / "model.fuse").exists()
