"""Which inputs of a loop have derivatives that pass functions with rules of their own."""

import re
from collections.abc import Iterable

from fusec._scan.text import names_in
from fusec._scan.trace import Trace

_DETACHED = re.compile(r"\bdetach\(\w+\)")

Operands = dict[str, list[str]]


def sided_inputs(trace: Trace) -> set[str]:
    """Those whose derivatives may come to a result through a function with a rule for each mode."""
    sided = {x.name for x in trace.text.definitions if x.for_gradients != x.for_tangents}
    if not sided:
        return set()
    operands = _operands(trace)
    live = _live(trace, operands)
    return _reached(operands, [x for x in live if not sided.isdisjoint(operands.get(x, ()))])


def nonlinear_inputs(trace: Trace) -> dict[str, set[str]]:
    """For each `backward` that is not linear, the variables whose gradients may pass it."""
    if not trace.text.nonlinear:
        return {}
    operands, found = _operands(trace), dict[str, set[str]]()
    live = _live(trace, operands)
    for name, backward in trace.text.nonlinear.items():
        if name in live:
            found.setdefault(backward, set()).update(_reached(operands, [name]))
    return found


def _live(trace: Trace, operands: Operands) -> set[str]:
    results = [part for value in (*trace.outputs, *trace.next_state) for part in value.parts]
    return _reached(operands, [name for result in results for name in names_in(result)])


def _operands(trace: Trace) -> Operands:
    """The names from which each variable may get a derivative, in this step or the one before."""
    operands = {
        target: names_in(_DETACHED.sub("", statement.expression))
        for statement in trace.text.statements
        for target in statement.targets
        if target not in trace.text.integers
    }
    for state, value in zip(trace.state, trace.next_state, strict=True):
        operands[state.name] = names_in(" ".join(value.parts))
    return operands


def _reached(operands: Operands, starts: Iterable[str]) -> set[str]:
    found, pending = set[str](), list(starts)
    while pending:
        if (name := pending.pop()) not in found:
            found.add(name)
            pending += operands.get(name, ())
    return found
