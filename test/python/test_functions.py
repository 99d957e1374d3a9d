"""Modules and functions: constants, signatures, pickles and inspection."""

import copy
import inspect
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fusec
from fusec import std

m = fusec.compile("""
# Scales x, and then
# activates it.
fn apply(x: [N], lambda = 2.0, const act = relu, const mode = "sum") -> (y) {
  y = act(lambda * x)
  if mode == "sum" { y = sum(y) }
  return y
}
fn cube(x) { return x * x * x }
fn shifted(x, by = 1) { return cube(x) + by }
""")
X = np.array([-1, 2, 3], np.float32)


def test_importing_leaves_pytorch_alone(python):
    code = "import fusec, sys; fusec.std.ones((2,)); print('torch' in sys.modules)"
    assert python(code) == "False\n"


def test_the_public_names():
    assert all(getattr(fusec, name) for name in fusec.__all__)
    assert {name for name in vars(fusec) if name[0] != "_"} - {"nn"} == set(fusec.__all__)
    assert sorted(vars(m)) == ["apply", "cube", "shifted"]


def test_keywords_and_defaults():
    assert m.apply(X) == 10
    assert m.apply(X, lambda_=3.0) == m.apply(x=X, **{"lambda": np.float32(3)}) == 15
    assert m.apply(X, mode="none").tolist() == [0, 4, 6]
    bound = inspect.signature(m.apply).bind(X)
    bound.apply_defaults()
    assert m.apply(*bound.args) == 10


def test_a_function_as_an_argument():
    other = fusec.compile("fn half(x, by = 2) { return x / by }\nfn user(x) { return half(x) }")
    for act, expected in [
        ("abs", 12),
        (std.abs, 12),
        (m.cube, 272),
        ("fn less(x) { return x - 1 }", 5),
        (other.half, 4),
    ]:
        assert m.apply(X, act=act) == expected


def test_tuples_and_types_as_arguments():
    for dtype in (np.float64, np.dtype("f8"), "f64"):
        assert_array_equal(std.ones([2, np.int64(1)], dtype), np.ones((2, 1)), strict=True)


@pytest.mark.parametrize(
    ("args", "kwargs", "cause"),
    [
        ((X,) * 5, {}, "'apply' takes 4, not 5"),
        ((X,), {"x": X}, "'x' is given twice"),
        ((X,), {"mod": "sum"}, "no parameter 'mod'; did you mean 'mode'"),
        ((), {}, "'x'"),
        ((X,), {"act": "sleu"}, "sleu"),
        ((X,), {"act": "fn f(x) { return }}"}, "<act>:1:"),
    ],
)
def test_a_bad_call(args, kwargs, cause):
    with pytest.raises(fusec.Error, match=cause):
        m.apply(*args, **kwargs)


def test_a_bad_program(tmp_path):
    with pytest.raises(fusec.Error, match=r"<source>:1:\d+: error"):
        fusec.compile("fn f(x) { return x + }")
    with pytest.raises(fusec.Error, match="NUL"):
        fusec.compile("fn f(x) { return x }\0")
    with pytest.raises(fusec.Error, match="cannot read .*absent.fuse"):
        fusec.load(tmp_path / "absent.fuse")
    with pytest.raises(fusec.Error, match="no function 'cub'; did you mean 'cube'"):
        m.cub(X)
    assert not hasattr(m, "cub")


def test_signatures_and_docstrings():
    assert str(inspect.signature(m.apply)) == "(x: [N], lambda_=2.0, act=relu, mode='sum') -> (y)"
    assert m.apply.__name__ == "apply"
    assert inspect.getdoc(m.apply).startswith("Scales x, and then\nactivates it.\n\n    fn apply(")
    assert inspect.signature(std.cross_entropy).parameters["ignore_index"].default == -100
    for function in vars(std).values():
        assert inspect.signature(function).parameters and function.__doc__


def test_a_pickle_holds_the_source_of_imports_too(tmp_path):
    (tmp_path / "a.fuse").write_text('import "b.fuse"\nfn f(x) { return g(x) + 1 }')
    (tmp_path / "b.fuse").write_text("const K = 3\nfn g(x) { return K * x }")
    module = fusec.load(tmp_path / "a.fuse")
    pickled = pickle.dumps((module, module.f, std.abs))
    (tmp_path / "b.fuse").unlink()
    module, function, standard = pickle.loads(pickled)
    assert b"fusec._" not in pickled
    assert_allclose(module.g(X), 3 * X)
    assert_allclose(function(X), 3 * X + 1)
    assert_allclose(standard(X), abs(X))
    assert copy.deepcopy(function) is function


def test_the_first_format_of_pickles_loads_and_a_later_one_is_refused():
    def load(number):
        return pickle.loads(
            b"ccopyreg\n_reconstructor\n(cfusec\nFunction\ncbuiltins\nobject\nNtR"
            b"(Vformat\nI%d\nVfile\nVa.fuse\nVsource\nVfn f(x) { return -x }\n"
            b"Vname\nVf\nVcheckpoint\nI00\ndb." % number
        )

    assert_array_equal(load(1)(X), -X)
    with pytest.raises(fusec.Error, match="format 2"):
        load(2)


def test_explain():
    arguments = [np.zeros(shape, np.float32) for shape in [(400, 2, 3), (2, 4), (12, 3), (12, 4)]]
    explanation = std.gru.explain(*arguments, act="selu")
    assert explanation.kernels >= 1 and explanation.flops > 400 * 2 * 12 * 7
    assert f"kernels:  {explanation.kernels}\n" in str(explanation)
    training = std.gru.explain(*arguments, grad=True)
    checkpointed = std.gru.with_options(checkpoint=True).explain(*arguments, grad=True)
    assert any("saved" in note for note in training.notes)
    assert checkpointed.scratch_bytes < training.scratch_bytes / 2


def test_emit():
    assert "define " in m.cube.emit(X, to="llvm")
    assert "digraph" in m.cube.emit(X, to="dot")
    assert "grad_x" in m.cube.emit(x=X, to="ir", grad=True)
    assert len({m.cube.emit(X, to=to) for to in ("ir", "fused", "loops", "asm")}) == 4
    with pytest.raises(fusec.Error, match="one of ir, fused"):
        m.cube.emit(X, to="wasm")
