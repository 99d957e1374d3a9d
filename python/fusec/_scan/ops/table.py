"""How an op finds its entry, and what an entry is given.

An entry is a function from an `Op` to an expression for each result, or a template in which
`{self}` stands for the argument of that name in the op's schema. It goes by the op's name, or for
one overload by a name such as `max.dim`. If it gives NotImplemented, the op is taken apart.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from fusec._scan.text import Text, Unsupported, Value, spell
from fusec._torch_private import leaves_of

Entry = Callable[["Op"], Any]

ENTRIES: dict[str, Entry] = {}
COMPLEX_ENTRIES: dict[str, Entry] = {}  # these give the real and the imaginary part

# An entry must read every other argument that does not have its default.
_IMMATERIAL = set(
    """size dtype layout device pin_memory memory_format non_blocking implicit cudnn_enable
    cudnn_enabled sparse_grad half_to_float check_errors""".split()
)
_TYPED = ("cast(", "full(")


@dataclasses.dataclass
class Op:
    """One call. Its arguments are its attributes, and as items they are text."""

    name: str
    overload: str
    arguments: dict[str, Any]
    chosen: set[str]  # the arguments that do not have their defaults
    text: Text
    seed: str
    run: Callable[[], Any]  # on fake tensors
    read: set[str] = dataclasses.field(default_factory=set)

    def __getattr__(self, name: str) -> Any:
        if name not in self.arguments:
            raise _OtherOverload(name)
        return self.get(name)

    def get(self, name: str, default: Any = None) -> Any:
        self.read.add(name)
        return self.arguments.get(name, default)

    def ignore(self, *names: str) -> None:
        """For arguments that change nothing, or only the result's shape."""
        self.read.update(names)

    def __getitem__(self, name: str) -> str:
        if name == "shape":
            return spell(tuple(self.out.shape))
        if name in ("type", "seed"):
            return spell(self.out.dtype) if name == "type" else self.seed
        return spell(self.__getattr__(name))

    def fill(self, template: str) -> str:
        """Besides the arguments there are `{seed}`, and the result's `{shape}` and `{type}`."""
        return template.format_map(self)

    @property
    def result(self) -> Any:
        return self.run()

    @property
    def out(self) -> Tensor:
        first: Tensor = leaves_of(self.result)[0]
        return first

    def let(self, expression: str) -> str:
        return self.text.let(expression, self._wish)

    def let_both(self, expression: str) -> tuple[str, ...]:
        """Names for values and their indices."""
        return self.text.assign(expression, self._wish, "indices")

    def typed(self, name: str = "self") -> str:
        """An argument in the result's type."""
        value = self.__getattr__(name)
        is_same = isinstance(value, Value) and value.dtype.to_real() == self.out.dtype.to_real()
        return self[name] if is_same else f"cast({self[name]}, {self['type']})"

    def given(self, /, **arguments: Any) -> "Op":
        return dataclasses.replace(self, arguments=self.arguments | arguments)

    @property
    def _wish(self) -> str:
        return self.name.removeprefix("native_").removeprefix("linalg_")


class _OtherOverload(AttributeError):
    """The entry is for an overload with other parameters."""


def entry(*names: str, table: dict[str, Entry] = ENTRIES) -> Callable[[Entry], Entry]:
    def enter(function: Entry) -> Entry:
        table.update(dict.fromkeys(names, function))
        return function

    return enter


def templates(entries: dict[str, str]) -> None:
    """A key may hold several names."""
    for names, template in entries.items():
        entry(*names.split())(lambda op, template=template: op.fill(template))  # type: ignore[misc]


def find(table: dict[str, Entry], name: str, overload: str) -> Entry | None:
    return table.get(f"{name}.{overload or 'default'}") or table.get(name)


def has_entry(name: str, overload: str) -> bool:
    return bool(find(ENTRIES, name, overload) or find(COMPLEX_ENTRIES, name, overload))


def translate(op: Op) -> Any:
    """Writes the op's statements, and gives a value for each result."""
    operands = leaves_of(op.arguments)
    is_complex = any(map(_is_complex, operands))
    function = find(COMPLEX_ENTRIES if is_complex else ENTRIES, op.name, op.overload)
    try:
        found = NotImplemented if function is None else function(op)
    except _OtherOverload:
        return NotImplemented
    if found is NotImplemented:
        return NotImplemented
    if unread := op.chosen - op.read - _IMMATERIAL - {next(iter(op.arguments))}:
        raise Unsupported(f"is not supported with the argument '{min(unread)}'")
    types = {x.dtype.to_real() for x in operands if isinstance(x, Value)}
    if not op.out.dtype.to_real().is_floating_point and any(isinstance(x, float) for x in operands):
        types.add(torch.float64)
    results = leaves_of(op.result)
    expressions = found if len(results) > 1 else [found]
    values = [_value(op, x, result, types) for x, result in zip(expressions, results, strict=True)]
    return [op.text.derive(value, op.name, **op.arguments) for value in values]


def _is_complex(x: Any) -> bool:
    dtype = x.dtype if isinstance(x, Value) else x
    return isinstance(x, complex) or (isinstance(dtype, torch.dtype) and dtype.is_complex)


def _value(op: Op, found: Any, result: Tensor, operand_types: set[torch.dtype]) -> Value:
    dtype = result.dtype.to_real()
    if dtype.is_floating_point:
        operand_types = {x for x in operand_types if x.is_floating_point}
    is_typed = operand_types == {dtype} or dtype == torch.bool
    names = [
        op.let(part if is_typed or part.startswith(_TYPED) else f"cast({part}, {spell(dtype)})")
        for part in ([found] if isinstance(found, str) else found)
    ]
    if result.is_complex() and len(names) == 1:
        names.append(op.let(f"zeros_like({names[0]})"))
    return Value(names[0], tuple(result.shape), result.dtype, *names[1:])
