"""The arguments of a call that share memory with one that the step writes in place."""

from functools import partial

from torch import Tensor

from fusec._scan import nests
from fusec._scan.apart import check_apart
from fusec._scan.compiled import Compiled
from fusec._scan.overlap import stand_apart
from fusec._scan.trace import Call, Twins


def twins_in(call: Call, compiled: Compiled, held: list[Tensor]) -> Twins:
    """The written states that are one tensor. Any other sharing with a written input is refused."""
    inputs = inputs_of(call, compiled, held)
    if stand_apart(inputs, compiled.overwritten):
        return ()
    states, groups = range(len(call.xs), len(call.xs) + len(call.state)), set()
    for at in compiled.overwritten:
        tensor = inputs[at]
        same = [i for i in states if inputs[i] is tensor] if at in states else [at]
        if len(same) > 1:
            groups.add(tuple(i - states.start for i in same))
        check_apart(inputs, at, same, partial(name_of, call, compiled))
    return tuple(sorted(groups))


def inputs_of(call: Call, compiled: Compiled, held: list[Tensor]) -> list[Tensor]:
    return [*call.xs, *call.state, *[held[index] for index in compiled.written.held]]


def name_of(call: Call, compiled: Compiled, index: int) -> str:
    given = nests.paths(call.xs_layout, "xs") + nests.paths(call.state_layout, "state")
    return [*given, *compiled.held_names][index]
