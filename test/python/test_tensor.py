import copy
import gc
import operator
import pickle
import random
import weakref

import numpy
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fusec
from fusec import Tensor, std

DTYPES = ["bool", "u8", "i8", "i16", "i32", "i64", "f16", "bf16", "f32", "f64"]


class Labelled(Tensor):
    __slots__ = ("unit",)

    def __init__(self, data, label, dtype=None):
        super().__init__(data, dtype)
        self.label, self.unit = label, "m"


def counting(*shape):
    return numpy.arange(numpy.prod(shape), dtype=numpy.float32).reshape(shape)


def assert_labelled(tensor, label="a"):
    assert (type(tensor), tensor.label, tensor.unit) == (Labelled, label, "m")


# Class and attributes.


@pytest.mark.parametrize("dtype", DTYPES)
def test_class_and_attributes_survive_everything(dtype):
    t = Labelled([[1, 0, 1], [0, 1, 1]], "a", dtype)
    same = [t.clone(), t.to("cpu"), t[...], t[[0, 1]], t.cast("f64"), t.transpose().transpose()]
    same += [t.reshape(-1).reshape(2, 3), std.flip(t[::-1], 0), t != 0, Labelled.from_dlpack(t)]
    same += [copy.copy(t), copy.deepcopy(t)]
    same += [pickle.loads(pickle.dumps(t, protocol)) for protocol in range(6)]
    for result in same:
        assert_labelled(result)
        assert result.tolist() == [[1, 0, 1], [0, 1, 1]]
    assert t.dtype == same[-1].dtype == dtype
    assert (t[:2] + 1).label == "a"


def test_results_take_the_union_and_the_first_argument_wins():
    a, b = Tensor([1, 2]), Labelled([3, 1], "b")
    a.label, b.source = "a", "sensor"
    f = fusec.compile("fn f(a, b) { return a + b, a < b }").f
    for result in (*f(a, b), *f(b=b, a=a), a * b, numpy.hypot(a, b)):
        assert_labelled(result)
        assert result.source == "sensor"
    assert_labelled(b - a, "b")
    a += b
    assert (type(a), a.label, a.source) == (Tensor, "a", "sensor")


def test_a_view_has_attributes_of_its_own():
    t = Labelled([1, 2], "a")
    t[:1].label = "b"
    assert t.label == "a"


def test_a_cycle_through_an_attribute_is_pickled_and_collected():
    t = Tensor([1])
    t.me = t
    again = pickle.loads(pickle.dumps(t))
    assert again.me is again
    watch = weakref.ref(t)
    del t
    gc.collect()
    assert watch() is None


def test_a_pickle_of_another_format_is_refused():
    state = Tensor([1]).__getstate__() | {"format": 99}
    with pytest.raises(fusec.Error, match="format 99"):
        Tensor.__new__(Tensor).__setstate__(state)


# Indexing.


def random_key(rng, shape):
    def bound():
        return rng.choice([None, -(10**30), 10**30, *range(-6, 7)])

    def item(size):
        if rng.random() < 0.3:
            return rng.randrange(-size, size)
        return slice(bound(), bound(), rng.choice([None, 2, -1, -3, 10**30]))

    key = [item(size) for size in shape]
    start = rng.randrange(len(key) + 1)
    key[start : start + rng.randrange(3)] = [...]
    if rng.random() < 0.5:
        key.insert(rng.randrange(len(key)), None)
    return tuple(key)


def test_basic_indexing_gives_numpys_views():
    rng = random.Random(1)
    for _ in range(500):
        array = counting(4, 5, 3)
        t, key = Tensor(array), random_key(rng, array.shape)
        assert_array_equal(t[key].numpy(), array[key], strict=True)
        t[key] = array[key] = numpy.float32(-1)
        assert_array_equal(t.numpy(), array)


def test_advanced_indexing():
    t = Tensor(counting(2, 3))
    assert t[t > 3].tolist() == [4, 5]
    assert t[Tensor([1, 0]), -1].tolist() == [5, 2]
    t[t < 2] = 9
    t[1, 1:] += t[0, 1:]
    assert t.tolist() == [[9, 9, 2], [3, 13, 7]]


@pytest.mark.parametrize("key", [2, -3, (0, 0, 0), (..., ...), 0.5])
def test_bad_indices(key):
    with pytest.raises(IndexError):
        Tensor(counting(2, 3))[key]


def test_python_values():
    t = Tensor([[1.5, 2]])
    assert (len(t), t.ndim, t.device, t.dtype) == (1, 2, "cpu", "f64")
    assert [float(x) for x in t[0]] == [1.5, 2]
    assert 2 in t and 3 not in t and t[0, 0] and int(t[0, 1]) == 2
    assert repr(Labelled([1, 2], "a", "bf16")) == "Labelled([1., 2.], dtype='bf16')"
    with pytest.raises(fusec.Error, match="not one number"):
        bool(t)


# Operators.


@pytest.mark.parametrize(
    "name", "add sub mul truediv floordiv mod pow and_ or_ xor lt le gt ge eq ne".split()
)
def test_binary_operators(name):
    apply = getattr(operator, name)
    a, b = numpy.array([[1, 2], [7, 3]]), numpy.array([2, 3])
    for left, right in [(Tensor(a), Tensor(b)), (Tensor(a), b), (Tensor(a), 2), (3, Tensor(b))]:
        expected = apply(numpy.asarray(left), numpy.asarray(right))
        assert_allclose(apply(left, right).numpy(), expected, rtol=1e-6)


def test_other_operators():
    t = Tensor([[1.0, -2], [3, 4]])
    assert (t @ t).tolist() == [[-5, -10], [15, 10]]
    assert [x[0].tolist() for x in (-t, +t, abs(t))] == [[-1, 2], [1, -2], [1, 2]]
    assert (~(t > 0)).tolist() == [[False, True], [False, False]]
    assert operator.ne(t, None)
    with pytest.raises(TypeError):
        t + "1"


def test_augmented_assignment_writes_through_views():
    t = Tensor([[1, 2], [3, 4]], "i32")
    row = t[0]
    t += t.transpose()
    assert row.tolist() == [2, 5]
    with pytest.raises(fusec.Error, match=r"f32\[2, 2\], which cannot be stored in i32"):
        t /= 2
    with pytest.raises(fusec.Error, match=r"cannot be stored in i32\[2\]"):
        row += t
    assert t.tolist() == [[2, 5], [5, 8]]


# Memory.


def test_numpy_memory_is_shared_and_kept_alive():
    array = counting(2, 3).copy()
    watch = weakref.ref(array)
    t = Tensor.from_numpy(array[:, ::-1])
    t[0, 0] = 9
    assert array[0, 2] == 9
    out = t[1].numpy("rw")
    del array, t
    assert out.tolist() == [5, 4, 3] and watch() is not None
    del out
    assert watch() is None


def test_reading_gives_an_array_that_cannot_be_written():
    t = Tensor([1.0])
    assert not t.numpy().flags.writeable and not numpy.asarray(t).flags.writeable
    numpy.array(t)[0] = 2
    assert t.item() == 1


def test_read_only_memory_is_never_written():
    t = Tensor.from_numpy(numpy.frombuffer(bytes(8), numpy.float32))
    for write in (lambda: t.numpy("w"), lambda: t.__setitem__(0, 1), lambda: t.apply_(std.exp)):
        with pytest.raises(fusec.Error, match="read-only"):
            write()
    with pytest.raises(BufferError, match="read-only"):
        t.__dlpack__()
    assert (t + 1).tolist() == [1, 1]


def test_dlpack_export_shares_memory():
    t = Tensor(counting(2, 3))
    array = numpy.from_dlpack(t.transpose())
    t[0, 1] = 9
    del t
    assert array.tolist() == [[0, 3], [9, 4], [2, 5]]


def test_numpy_functions_take_tensors():
    t = Labelled([1.0, 4.0], "a")
    assert_labelled(numpy.sqrt(t))
    assert_labelled(numpy.ones(2) + t)
    assert numpy.sqrt(t, out=t) is t and numpy.sum(t).item() == 3
    array = numpy.ones(2)
    array += t
    assert type(array) is numpy.ndarray and array.tolist() == [2, 3]


@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3)])
def test_files_agree_with_numpy(tmp_path, shape):
    array, path = numpy.full(shape, 7, ">i2", order="F"), tmp_path / "t.npy"
    numpy.save(path, array)
    t = Labelled.load(path)
    assert (type(t), t.dtype, t.shape) == (Labelled, "i16", shape)
    (t + 1).save(path)
    assert_array_equal(numpy.load(path), array + 1)


@pytest.mark.parametrize(
    "mistake, words",
    [
        (lambda: Tensor([1j]), "complex128"),
        (lambda: Tensor([1], "float"), "not one of bool"),
        (lambda: Tensor(numpy.ma.array([1], mask=True)), "masked"),
        (lambda: Tensor.from_numpy(numpy.ones(2, ">f4")), "byte order"),
        (lambda: Tensor.from_dlpack([1]), "does not support DLPack"),
        (lambda: Tensor.load("missing.npy"), "missing.npy"),
        (lambda: Tensor([1]).to("gpu"), "'cuda:N'"),
        (lambda: Tensor([1]).to("cuda:9999"), "CUDA"),
        (lambda: Tensor(counting(2, 3)).transpose().reshape(6), "clone it first"),
        (lambda: Tensor([1, 2]) + Tensor([1, 2, 3]), r"\[3\]"),
        (lambda: Tensor([1, 2]).apply_(std.sigmoid), r"is i64\[2\]"),
        (lambda: fusec.vjp(std.relu, Tensor([1])), "floats"),
        (lambda: fusec.vjp(std.relu, Tensor([1.0]))[1](), "expected 1 gradients"),
    ],
)
def test_mistakes_are_explained(mistake, words):
    with pytest.raises(fusec.Error, match=words):
        mistake()


# Calls.


def test_a_call_may_mix_tensors_with_arrays_and_constants():
    x, w = counting(2, 3), counting(4, 3)
    assert_array_equal(std.linear(x, Tensor(w)).numpy(), x @ w.T)
    assert std.sum(Tensor(x), dim=(0, 1)).item() == 15
    assert std.relu.explain(Tensor(x)).kernels == 1


@pytest.mark.parametrize(
    "name",
    "sigmoid tanh relu relu6 selu silu mish softsign logsigmoid hardsigmoid hardswish leaky_relu "
    "elu celu gelu softplus hardtanh".split(),
)
def test_activations_run_in_place_forward_and_backward(name):
    function = getattr(std, name)
    x = numpy.linspace(-7, 7, 100_001, dtype=numpy.float32)
    incoming = numpy.cos(x)
    y, backward = fusec.vjp(function, Tensor(x))
    expected = backward(incoming).numpy()
    assert_allclose(Tensor(x).apply_(function).numpy(), y.numpy(), rtol=1e-6)

    t, gradient = Tensor.from_numpy(x), Tensor.from_numpy(incoming)
    result, backward = fusec.vjp(function, t, in_place=True)
    assert result is t and backward(gradient) is gradient
    assert_allclose(x, y.numpy(), rtol=1e-6)
    assert_allclose(incoming, expected, rtol=1e-5, atol=1e-7)


def test_vjp_of_several_arguments_and_results():
    f = fusec.compile("fn f(a, k, b) { return a * b * k, exp(a) }").f
    (product, _), backward = fusec.vjp(f, Labelled([1.0, 2], "a"), Tensor(3), b=Tensor([4.0, 5]))
    grad_a, grad_b = backward(Tensor([1.0, 10]), None)
    assert (product.tolist(), grad_a.tolist(), grad_b.tolist()) == ([12, 30], [12, 150], [3, 60])
    assert_labelled(grad_b)
