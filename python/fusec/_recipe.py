"""A call as the operands of a PyTorch operator: a recipe, tensors, integers and floats.

The recipe is text that holds all the rest: the program, the options, the rounds of differentiation
and the constants. So a graph needs nothing else to run in another process, and a cached one never
outlives the source that it was made for. A user's text is in hexadecimal there, since PyTorch
pastes the recipe into the code that it generates. Its words are:

    NAME VERSION FILE SOURCE CHECKPOINT,OPTIONS ROUNDS ARGUMENT...

ROUNDS may end in "rows:N": the last N results are then saved values, in the form of `_saved`.

torch.compile follows `write`, which keeps to what the oldest one can.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import SymFloat, SymInt, Tensor

from fusec import _nests
from fusec._core import VERSION, Error
from fusec._function import Function
from fusec._program import Program, Written, from_hex, to_hex
from fusec._saved import Saved
from fusec._torch_private import hint_of

Values = tuple[Any, ...]

_WORDS = {"none": None, "true": True, "false": False, "omitted": ...} | {
    word: float(word) for word in ("inf", "-inf", "nan")
}
# An older torch.compile cannot follow the question, so there every number is taken to vary.
_KNOWS_STATIC_VALUES = torch.__version__ >= "2.9"


class Operands(NamedTuple):
    tensors: list[Tensor]
    ints: list[Any]
    floats: list[Any]


class Number:
    """A float in a tensor of rank 0. In any other form, a graph is specialised for its value."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor


def is_static(number: Any) -> bool:
    """Within torch.compile, whether it is known to be the same in every run of the graph."""
    return _KNOWS_STATIC_VALUES and torch.fx.experimental.symbolic_shapes.has_static_value(number)


def as_number(value: Any) -> Number:
    return Number(torch.ones((), dtype=torch.float64, device="cpu") * value)


def write(function: Function, rounds: str, args: Values) -> tuple[str, Operands]:
    # The AOTInductor of PyTorch 2.6 passes an empty list of integers as None.
    operands = Operands([], [0], [])
    words = [function.__name__, VERSION, function._program.encoded, function._settings, rounds]
    for position, value in enumerate(args):
        words.append(_word_for(value, function, position, operands))
    return " ".join(words), operands


def _word_for(value: Any, function: Function, position: int, operands: Operands) -> str:
    if isinstance(value, Tensor):
        operands.tensors.append(value)
        return "tensor"
    if isinstance(value, Number):
        operands.tensors.append(value.tensor)
        return "number"
    if isinstance(value, Saved):
        operands.tensors.append(value.row)
        return "saved " + _word_for(value.shape, function, position, operands)
    if value is None or value is ...:
        return "none" if value is None else "omitted"
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, (int, SymInt)):
        is_unsigned = _is_above_int64(value)  # as a seed may be
        operands.ints.append(value - 2**64 if is_unsigned else value)
        return "unsigned" if is_unsigned else "int"
    if isinstance(value, (float, SymFloat)):
        if not -math.inf < value < math.inf:  # AOTInductor cannot store these as operands
            return "inf" if value > 0 else "-inf" if value < 0 else "nan"
        operands.floats.append(value)
        return "float"
    if isinstance(value, _nests.KINDS):
        items = [_word_for(item, function, position, operands) for item in _nests.items_of(value)]
        return " ".join(["(", *items, ")"])
    if isinstance(value, str):
        return ("code:" if isinstance(value, Written) else "text:") + to_hex(value)
    spelled = function._spell(value, function._parameters[position])
    if isinstance(spelled, str):
        return "code:" + to_hex(spelled)
    return _word_for(spelled, function, position, operands)


def _is_above_int64(integer: Any) -> bool:
    """A size never is, and to guard on that would make an export ask for its greatest value."""
    if not torch.compiler.is_dynamo_compiling():
        integer = hint_of(integer, 0) if isinstance(integer, SymInt) else integer
    elif _KNOWS_STATIC_VALUES and torch.compiler.is_exporting() and not is_static(integer):
        return False
    return True if integer >= 2**63 else False  # the oldest torch.compile cannot follow `bool`


class Recipe(NamedTuple):
    function: Function
    rounds: str
    row_count: int
    words: tuple[str, ...]

    def arguments(
        self, tensors: Sequence[Any], ints: Sequence[Any], floats: Sequence[Any]
    ) -> Values:
        """Rebuilds the arguments that `write` was given."""
        lists = {"tensor": iter(tensors), "int": iter(ints[1:]), "float": iter(floats)}
        return tuple(_read_values(iter(self.words), lists))


def _read_values(words: Iterator[str], lists: dict[str, Iterator[Any]]) -> Iterator[Any]:
    for word in words:
        if word == ")":
            return
        if word == "(":
            yield tuple(_read_values(words, lists))
        elif word == "number":
            yield Number(next(lists["tensor"]))
        elif word == "saved":
            yield Saved(next(lists["tensor"]), next(_read_values(words, lists)))
        elif word == "unsigned":
            yield next(lists["int"]) + 2**64
        elif word in lists:
            yield next(lists[word])
        elif word in _WORDS:
            yield _WORDS[word]
        else:
            kind, _, digits = word.partition(":")
            yield Written(from_hex(digits)) if kind == "code" else from_hex(digits)


@functools.lru_cache(maxsize=1024)
def read(recipe: str) -> Recipe:
    name, version, file, source, settings, rounds, *words = recipe.split(" ")
    if rounds and version != VERSION:
        raise Error(
            f"this graph holds a gradient that fusec {version} derived, which fusec {VERSION} "
            "cannot take over: record it again"
        )
    rounds, _, rows = rounds.partition("rows:")
    return Recipe(_function_of(name, file, source, settings), rounds, int(rows or 0), tuple(words))


@functools.lru_cache(maxsize=256)
def _function_of(name: str, file: str, source: str, settings: str) -> Function:
    program = Program.from_encoded(file, source)
    checkpoint, *options = map(int, settings.split(","))
    return Function(program, name, bool(checkpoint), tuple(options))
