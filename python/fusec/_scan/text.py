"""Statements of the language, and the values that they name."""

import dataclasses
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import torch

from fusec._program import STANDARD
from fusec._scan.sizes import formula_of
from fusec._torch_memory import TYPE_NAMES

_RESERVED = """fn grad const import return yield scan in if else for and or not true false none True
False None pi inf nan assert main T B reverse""".split()
_NAME = re.compile(r'"[^"]*"|(?<![\w.])([A-Za-z_]\w*)')

_NEGATIVE = re.compile(r"(?:(?<=[(\[])|(?<=, ))\((-[\w.]+)\)(?=[,)\]])")  # needs no brackets


class Unsupported(Exception):
    """This use of an op has no text. The message says what about it is the trouble."""


@dataclasses.dataclass(frozen=True, eq=False)
class Value:
    """A tensor, by its name in the text. A complex one is two real tensors."""

    name: str
    shape: tuple[Any, ...]
    dtype: torch.dtype
    imaginary: str | None = None

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def parts(self) -> tuple[str, ...]:
        return (self.name,) if self.imaginary is None else (self.name, self.imaginary)

    def __str__(self) -> str:
        return self.name


@dataclasses.dataclass(frozen=True)
class Statement:
    targets: tuple[str, ...]  # an assertion has none
    expression: str
    place: str  # in the user's Python

    def __str__(self) -> str:
        text = f"{', '.join(self.targets)} = {self.expression}" if self.targets else self.expression
        return f"{text}  # {self.place}" if self.place else text


class Definition(NamedTuple):
    """A function that the statements call, with any `grad`, in the program for each mode."""

    name: str
    for_gradients: str
    for_tangents: str


class Origin(NamedTuple):
    """The op that gave a value, or one that is linear in the same way."""

    op: str
    arguments: dict[str, Any]


class Names:
    """Gives out names that hide nothing."""

    def __init__(self, taken: Iterable[str]) -> None:
        self.taken = {*_RESERVED, *TYPE_NAMES.values(), *STANDARD.definitions, *taken}
        self._counts: dict[str, int] = {}

    def unique(self, wish: str) -> str:
        stem = name = re.sub(r"\W", "_", wish[-200:], flags=re.ASCII).strip("_") or "tensor"
        if stem[0].isdigit():
            stem = name = f"_{stem}"
        while name in self.taken:
            self._counts[stem] = self._counts.get(stem, 0) + 1
            name = f"{stem}_{self._counts[stem]}"
        self.taken.add(name)
        return name


class Text:
    """The statements of a step, in order. No name is assigned twice."""

    def __init__(self, taken: Iterable[str]) -> None:
        self.statements: list[Statement] = []
        self.definitions: list[Definition] = []  # each after any that it calls
        self.sizes: set[str] = set()  # the variables that are not tensors
        self.integers: set[str] = set()  # those known to be tensors of integers or of bool
        self.variables: dict[str, int] = {}  # each with the count of those before it
        self.origins: dict[Value, Origin] = {}  # in the order of the ops
        # By variable, any `backward` that gives its gradient and is not linear.
        self.nonlinear: dict[str, str] = {}
        self.place = ""
        self.names = Names(taken)

    def variable(self, wish: str) -> str:
        return self.declare(self.names.unique(wish))

    def declare(self, name: str) -> str:
        self.names.taken.add(name)
        self.variables[name] = len(self.variables)
        return name

    def let(self, expression: str, wish: str) -> str:
        """A name for the expression."""
        return expression if expression in self.variables else self.assign(expression, wish)[0]

    def assign(self, expression: str, *wishes: str) -> tuple[str, ...]:
        targets = tuple(map(self.variable, wishes))
        self.statements.append(Statement(targets, _NEGATIVE.sub(r"\1", expression), self.place))
        return targets

    def derive(self, value: Value, op: str, /, **arguments: Any) -> Value:
        self.origins[value] = Origin(op, arguments)
        return value

    def require(self, condition: str, message: str) -> None:
        self.statements.append(Statement((), f'assert({condition}, "{message}")', self.place))


def names_in(text: str) -> list[str]:
    return [name for name in _NAME.findall(text) if name]


def needed(
    statements: Sequence[Statement], results: Iterable[str], given: Iterable[str] = ()
) -> tuple[list[Statement], set[str]]:
    """The statements that assert or lead to the results, and all the names that they read."""
    known, read, kept = set(given), {name for x in results for name in names_in(x)}, []
    for statement in reversed(statements):
        if not statement.targets or any(x in read and x not in known for x in statement.targets):
            kept.append(statement)
            read.update(names_in(statement.expression))
    return kept[::-1], read


def spell(value: Any) -> str:
    """An argument of an op, as text that can stand beside any operator."""
    if isinstance(value, (Value, str)):
        return str(value)
    if value is None or isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, (int, float)):
        text = repr(float(value) if isinstance(value, float) else int(value))
        if value == -(2**63) and isinstance(value, int):
            return f"({value + 1} - 1)"
        return f"({text})" if math.copysign(1, value) < 0 and value == value else text
    if isinstance(value, (tuple, list)):
        items = [str(x) if type(x) is int else spell(x) for x in value]
        return f"({', '.join(items)}{',' * (len(items) == 1)})"
    if isinstance(value, (torch.SymInt, torch.SymFloat, torch.SymBool)):
        formula = formula_of(value)
        return formula if isinstance(formula, str) else spell(formula)
    if isinstance(value, torch.dtype) and value.to_real() in TYPE_NAMES:
        return TYPE_NAMES[value.to_real()]
    raise Unsupported(f"with {value}")
