"""The public names stay, and what earlier versions saved keeps opening: see test/surface."""

import pickle
import pickletools
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fusec

SURFACE = Path(__file__).parents[1] / "surface"
each_format = pytest.mark.parametrize("folder", sorted(SURFACE.glob("stored/*")))


def test_the_package_is_as_pinned(python):
    python(SURFACE / "check.py", "python")


@each_format
def test_programs_give_what_they_gave(folder, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)  # a pickle must not need the files that it was made from
    stored = pickle.loads((folder / "objects.pickle").read_bytes())
    expected = [np.load(folder / f"results/{name}.npy") for name in ("y", "h_n", "rest", "bits")]
    inputs = dict(np.load(folder / "inputs.npz"))
    from_file = fusec.load(folder / "model.fuse")
    for model in (from_file.model, stored["module"].model, stored["function"]):
        for result, old in zip(model(**inputs), expected, strict=True):
            assert_allclose(result, old, rtol=1e-5, atol=1e-5)
    assert_array_equal(stored["standard"](inputs["x"]), fusec.std.selu(inputs["x"]))


@each_format
def test_tensors_keep_their_elements_and_attributes(folder):
    values = [[0, 3], [1, 4], [2, 5]]
    tensors = pickle.loads((folder / "objects.pickle").read_bytes())["tensors"]
    assert len(tensors) == 10
    for dtype, tensor in tensors.items():
        assert (tensor.dtype, tensor.label) == (dtype, dtype)
        assert_array_equal(tensor.tolist(), np.array(values, bool if dtype == "bool" else int))
    assert fusec.Tensor.load(folder / "tensor.npy").tolist() == values


def test_a_new_pickle_names_nothing_private():
    saved = pickle.dumps([fusec.compile("fn f(x) { return x }"), fusec.std.abs, fusec.Tensor(1)], 2)
    names = {name for op, name, _ in pickletools.genops(saved) if op.name == "GLOBAL"}
    ours = {name for name in names if name.startswith("fusec")}
    assert ours == {"fusec Module", "fusec Function", "fusec Tensor"}
