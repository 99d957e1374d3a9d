"""Cuts a failing case down, for as long as it keeps failing in the same way."""

import time
from collections.abc import Callable, Iterator
from dataclasses import fields, replace

from case import Case, Setup
from program import Assign, Parameter, Program, Scan, Value, edit, pruned, source, walk

# Each of these yields simpler cases, the boldest first.


def fewer_calls(case: Case) -> Iterator[Case]:
    for i in range(len(case.calls) if len(case.calls) > 1 else 0):
        yield replace(case, calls=case.calls[i : i + 1])
    for i in range(len(case.calls) if len(case.calls) > 2 else 0):
        yield replace(case, calls=case.calls[:i] + case.calls[i + 1 :])


def plainer_setup(case: Case) -> Iterator[Case]:
    for field in fields(Setup):
        if getattr(case.setup, field.name) != field.default:
            yield replace(case, setup=replace(case.setup, **{field.name: field.default}))


def smaller_sizes(case: Case) -> Iterator[Case]:
    for i, sizes in enumerate(case.calls):
        for symbol, size in sizes.items():
            for smaller in sorted({n for n in (2, 3, size // 2, size * 7 // 8) if 1 < n < size}):
                changed = {**sizes, symbol: smaller}
                yield replace(case, calls=(*case.calls[:i], changed, *case.calls[i + 1 :]))


def targets(statement: Assign | Scan) -> list[Value]:
    if isinstance(statement, Assign):
        return [statement.target]
    return [state.final for state in statement.states] + [whole for _, whole in statement.yields]


def fewer_results(program: Program) -> Iterator[Program]:
    results = program.results
    for i in range(len(results) if len(results) > 1 else 0):
        yield replace(program, results=results[:i] + results[i + 1 :])
    for statement in program.body[:-1]:
        for value in targets(statement):
            yield replace(program, results=(value,))


def with_statement(program: Program, old: Assign | Scan, new: Assign | Scan) -> Program:
    return replace(program, body=edit(program.body, lambda s: new if s == old else s))


def simpler_statements(program: Program) -> Iterator[Program]:
    """A value becomes a new parameter or one of its operands; a scan loses an option."""
    for old in reversed(list(walk(program.body))):
        if isinstance(old, Scan):
            for option in ("reverse", "lengths"):
                if getattr(old, option):
                    yield with_statement(program, old, replace(old, **{option: None}))
        elif old.template != "{0}":
            target = old.target
            given = replace(target, name="p" + target.name)
            widened = replace(program, parameters=(*program.parameters, Parameter(given)))
            for value in (given, *old.operands):
                if (value.dtype, value.shape) == (target.dtype, target.shape):
                    yield with_statement(widened, old, Assign(target, "{0}", (value,)))


def simpler_programs(case: Case) -> Iterator[Case]:
    for program in map(pruned, (*fewer_results(case.program), *simpler_statements(case.program))):
        if source(program) != source(case.program):
            yield replace(case, program=program)


def shrink(case: Case, still_fails: Callable[[Case], bool], seconds: float) -> Case:
    deadline, before = time.monotonic() + seconds, None
    while case != before:
        before = case
        for simplify in (fewer_calls, simpler_programs, plainer_setup, smaller_sizes):
            # After a success the list is made anew, and what it began with is not tried again.
            tried, candidates = 0, list(simplify(case))
            while tried < len(candidates) and time.monotonic() < deadline:
                if still_fails(candidates[tried]):
                    case = candidates[tried]
                    candidates = list(simplify(case))
                else:
                    tried += 1
    return case
