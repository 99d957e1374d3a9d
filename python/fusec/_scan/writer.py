"""Writes a trace as a program, whose function `main` is the whole loop."""

import copy
import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from fusec._core import Error
from fusec._scan import nonlinear, prelude
from fusec._scan.dependence import nonlinear_inputs
from fusec._scan.text import Value, names_in, needed, spell
from fusec._scan.trace import Input, Trace
from fusec._torch_memory import TYPE_NAMES


class Loop(NamedTuple):
    reverse: bool
    has_lengths: bool
    batch_first: bool


@dataclasses.dataclass(frozen=True)
class Written:
    """`main` takes the sequences, the state, these weights, and then any seed and lengths."""

    source: str
    tangent_source: str  # the same, unless tangents do not follow from its gradients
    held: tuple[int, ...]  # which of the tensors that the step can reach
    constants: tuple[str, ...]
    has_seed: bool


def readings(trace: Trace, loop: Loop) -> list[Written]:
    """One program, unless it has lengths and the sizes leave in doubt where the batch is."""
    guesses = itertools.product(range(2 if loop.has_lengths else 1), repeat=2)
    return list(dict.fromkeys(_Writer(trace, loop, *guess).program() for guess in guesses))


class _Writer:
    def __init__(self, trace: Trace, loop: Loop, output_guess: int, state_guess: int) -> None:
        self.trace, self.loop = trace, loop
        unique = copy.deepcopy(trace.text.names).unique
        self.sequences = [unique(f"xs{x.name[1:]}") for x in trace.xs]
        self.outputs = [unique(name) for name in _numbered("ys", len(trace.outputs))]
        self.yielded = [unique(name) for name in _numbered("y", len(trace.outputs))]
        self.finals = [unique(f"final_{x.name}") for x in trace.state]
        self.lengths = unique("lengths")
        # With lengths, a scan needs the batch as the first dimension of all that it carries.
        self.carried = [*trace.state, *[mask for mask, _ in trace.masks]]
        self.next = [*trace.next_state, *[value for _, value in trace.masks]]
        self.rows = [self._batch_dim(x.shape, f"'{x.name}'", state_guess) for x in self.carried]
        self.output_rows = [
            self._batch_dim(y.shape, "an output", output_guess) for y in trace.outputs
        ]

    def program(self) -> Written:
        trace = self.trace
        results = [part for value in (*trace.outputs, *self.next) for part in value.parts]
        body, read = needed(trace.text.statements, results)
        held = tuple(i for i, x in enumerate(trace.held) if x.name in read or _is_open(x))
        constants = tuple(name for name in trace.constants if name in read)
        parameters = self._parameters(held, constants, trace.seed in read)
        lines = self._loop([str(statement) for statement in body])
        head = ",\n        ".join(parameters)
        main = f"fn main({head})\n    -> ({', '.join(self.outputs + self.finals)}) {{\n"
        main += "".join(f"  {line}\n" for line in lines) + "}\n" + self._notes(held)
        source = _source(main, [(x.name, x.for_gradients) for x in trace.text.definitions])
        tangent_source = _source(main, [(x.name, x.for_tangents) for x in trace.text.definitions])
        return Written(source, tangent_source, held, constants, trace.seed in read)

    def _notes(self, held: Sequence[int]) -> str:
        trace = self.trace
        names = {x.name: name for x, name in zip(trace.xs, self.sequences, strict=True)}
        names |= {x.name: x.name for x in (*trace.state, *[trace.held[index] for index in held])}
        return "".join(
            nonlinear.note(passing, backward)
            for backward, reached in nonlinear_inputs(trace).items()
            if (passing := [parameter for x, parameter in names.items() if x in reached])
        )

    def _parameters(self, held: Sequence[int], constants: Sequence[str], seed: bool) -> list[str]:
        trace, position = self.trace, int(self.loop.batch_first)
        inputs = [
            Input(name, (*x.shape[:position], "T", *x.shape[position:]), x.dtype)
            for name, x in zip(self.sequences, trace.xs, strict=True)
        ]
        inputs += trace.state + [trace.held[index] for index in held]
        inputs += [Input(x, trace.constants[x].shape, trace.constants[x].dtype) for x in constants]
        parameters = [_declaration(x) for x in inputs] + [f"{trace.seed}: i64"] * seed
        return parameters + [self.lengths] * self.loop.has_lengths

    def _loop(self, body: list[str]) -> list[str]:
        trace, loop = self.trace, self.loop
        states = [x.name for x in self.carried]
        to_front = [
            f"{x} = transpose({x}, 0, {dim})"
            for x, dim in zip(states, self.rows, strict=True)
            if dim
        ]
        news = [_moved(_packed(x), dim) for x, dim in zip(self.next, self.rows, strict=True)]
        body = to_front + body
        for name, value, dim in zip(self.yielded, trace.outputs, self.output_rows, strict=True):
            body.append(f"{name} = {_moved(_packed(value), dim)}")
        if states:
            body.append(f"{', '.join(states)} = {', '.join(news)}")
        if self.yielded:
            body.append(f"yield {', '.join(self.yielded)}")

        pairs = zip(trace.xs, self.sequences, strict=True)
        clauses = [f"{x.name} in {_moved(name, int(loop.batch_first))}" for x, name in pairs]
        clauses += ["reverse=true"] * loop.reverse + [f"lengths={self.lengths}"] * loop.has_lengths
        targets = f"{', '.join(self.outputs)} = " if self.outputs else ""
        results = [*map(self._stacked, self.outputs, trace.outputs, self.output_rows)]
        results += map(_moved, states[: len(trace.state)], self.rows)
        if not results:
            raise Error("the step has neither an output nor a state")
        return [
            *[f"{x.name} = ones({spell(list(map(str, x.shape)))}, bool)" for x, _ in trace.masks],
            *to_front,
            f"{targets}scan({', '.join(clauses)}) {{",
            *[f"  {line}" for line in body],
            "}",
            f"return {', '.join(results)}",
        ]

    def _stacked(self, name: str, value: Value, row: int) -> str:
        stacked = f"transpose({name}, 1, {row + 1})" if row else name
        return _moved(stacked, int(self.loop.batch_first and value.rank > 0))

    def _batch_dim(self, shape: Sequence[Any], what: str, guess: int) -> int:
        """The first dimension of the batch's size, or with a `guess` of 1 any second one."""
        if not self.loop.has_lengths:
            return 0
        if not self.trace.xs[0].shape:
            raise Error("with lengths, each sequence needs a dimension for the batch")
        sizes, batch = [str(size) for size in shape], str(self.trace.xs[0].shape[0])
        if batch not in sizes:
            raise Error(f"with lengths, {what} needs a dimension for the batch")
        return [dim for dim, size in enumerate(sizes) if size == batch][: guess + 1][-1]


def _numbered(stem: str, count: int) -> list[str]:
    return [stem] if count == 1 else [f"{stem}_{index}" for index in range(count)]


def _is_open(tensor: Input) -> bool:
    """Its shape may be all that the step reads of it."""
    return not all(isinstance(size, int) for size in tensor.shape)


def _declaration(tensor: Input) -> str:
    sizes = [*map(str, tensor.shape), *["2"] * tensor.dtype.is_complex]
    if tensor.dtype.to_real() not in TYPE_NAMES:
        raise Error(f"'{tensor.name}' has the type {tensor.dtype}, which fusec lacks")
    return f"{tensor.name}: {spell(tensor.dtype)}[{', '.join(sizes)}]"


def _moved(expression: str, dim: int) -> str:
    return f"transpose({expression}, 0, {dim})" if dim else expression


def _packed(value: Value) -> str:
    return value.name if value.imaginary is None else f"stack({spell(value.parts)}, -1)"


def _source(main: str, definitions: Sequence[tuple[str, str]]) -> str:
    """`main`, with those of the named definitions and of the prelude that it needs."""
    read, kept = set(names_in(main)), list[str]()
    for name, text in reversed(definitions):
        if name in read:
            kept.insert(0, text)
            read.update(names_in(text))
    return "\n".join([main, *kept, *prelude.needed_by(main + "".join(kept))])
