"""Which results of a `backward` are linear in the incoming gradients, with no constant added."""

import enum
from collections.abc import Iterable
from typing import Any

from fusec._scan.text import Origin, Value


class Degree(enum.Enum):
    ZERO = enum.auto()
    CONSTANT = enum.auto()
    LINEAR = enum.auto()
    OTHER = enum.auto()


# Each op as a sum of products of its arguments. In any argument that is left out it is not linear.
_FORMS = {
    """view _unsafe_view _reshape_alias squeeze unsqueeze t transpose permute expand select slice
    diagonal diag_embed tril triu repeat flip roll unfold clone alias lift_fresh lift_fresh_copy
    _to_copy neg _neg_view real imag _conj _conj_physical conj_physical view_as_real view_as_complex
    div sum mean cumsum gather index_select index _unsafe_index cholesky_solve reflection_pad1d
    reflection_pad2d reflection_pad3d replication_pad1d replication_pad2d replication_pad3d
    avg_pool1d avg_pool2d avg_pool3d adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d
    _adaptive_avg_pool2d _adaptive_avg_pool3d""": "self",
    "add sub rsub where": "self + other",
    "masked_fill constant_pad_nd": "self + value",
    "select_scatter slice_scatter diagonal_scatter scatter_add scatter_reduce": "self + src",
    "scatter": "self + src + value",
    "index_put _unsafe_index_put": "self + values",
    "lerp": "self + end",
    "complex": "real + imag",
    "mul matmul": "self * other",
    "mm bmm": "self * mat2",
    "mv": "self * vec",
    "dot": "self * tensor",
    "linear convolution": "input * weight + bias",
    "addcmul": "self + tensor1 * tensor2",
    "addcdiv": "self + tensor1",
    "addmm": "beta * self + mat1 * mat2",
    "addmv": "beta * self + mat * vec",
    "baddbmm addbmm": "beta * self + batch1 * batch2",
    "linalg_solve linalg_solve_triangular": "B",
    "embedding": "weight",
    "convert_element_type": "a",
    "polar": "abs",
    "copy": "src",
    "fill": "value",
    "full full_like new_full": "fill_value",
    "scalar_tensor": "s",
}
_TERMS = {
    name: [term.split(" * ") for term in form.split(" + ")]
    for names, form in _FORMS.items()
    for name in names.split()
}
_ZEROS = set(
    """zero zeros zeros_like new_zeros empty empty_like new_empty empty_strided new_empty_strided
    empty_permuted""".split()
)
_READ_ONLY_A_SHAPE = {"ones_like", "new_ones", "full_like", "new_full", "copy", "fill"}


def linear_values(origins: Iterable[tuple[Value, Origin]], incoming: list[Value]) -> set[Value]:
    """The origins are in the order of the ops. A value that has none is a constant."""
    degrees = dict.fromkeys(incoming, Degree.LINEAR)
    for value, origin in origins:
        degree = _degree_of(origin, degrees)
        is_float = value.dtype.is_floating_point or value.dtype.is_complex
        degrees[value] = Degree.OTHER if degree is Degree.LINEAR and not is_float else degree
    return {value for value, degree in degrees.items() if degree in (Degree.ZERO, Degree.LINEAR)}


def _degree_of(origin: Origin, degrees: dict[Value, Degree]) -> Degree:
    if origin.op in _ZEROS:
        return Degree.ZERO
    given = {name: _each(x, degrees) for name, x in origin.arguments.items()}
    if origin.op in _READ_ONLY_A_SHAPE:
        del given["self"]
    if origin.op in ("cat", "stack", "einsum"):
        return (_product if origin.op == "einsum" else _sum)(given["tensors"])
    terms = _terms_of(origin)
    others = [x for name in given.keys() - set().union(*terms) for x in given[name]]
    if Degree.LINEAR in others or Degree.OTHER in others:
        return Degree.OTHER
    factors = [[given.get(name, [Degree.ZERO])[0] for name in term] for term in terms]
    return _sum(list(map(_product, factors))) if terms else Degree.CONSTANT


def _terms_of(origin: Origin) -> list[list[str]]:
    is_rounded = origin.arguments.get("rounding_mode") is not None
    is_sum = origin.arguments.get("reduce", "sum") in ("sum", "mean")
    return _TERMS.get(origin.op, []) if is_sum and not is_rounded else []


def _each(argument: Any, degrees: dict[Value, Degree]) -> list[Degree]:
    if isinstance(argument, (list, tuple)):
        return [degree for item in argument for degree in _each(item, degrees)]
    if isinstance(argument, Value):
        return [degrees.get(argument, Degree.CONSTANT)]
    is_zero = argument is None or (isinstance(argument, (int, float, complex)) and argument == 0)
    return [Degree.ZERO if is_zero else Degree.CONSTANT]


def _sum(terms: list[Degree]) -> Degree:
    found = set(terms) - {Degree.ZERO} or {Degree.ZERO}
    return found.pop() if len(found) == 1 else Degree.OTHER


def _product(factors: list[Degree]) -> Degree:
    if Degree.ZERO in factors:
        return Degree.ZERO
    first, *others = [x for x in factors if x is not Degree.CONSTANT] or factors[:1]
    return Degree.OTHER if others else first
