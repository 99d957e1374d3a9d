"""The arguments of a call that share memory with one that the step writes in place."""

from torch import Tensor

from fusec._core import Error
from fusec._scan import nests
from fusec._scan.compiled import Compiled
from fusec._scan.overlap import overlap, repeats, stand_apart
from fusec._scan.trace import Call, Twins


def twins_in(call: Call, compiled: Compiled, held: list[Tensor]) -> Twins:
    """The written states that are one tensor. Any other sharing with a written input is refused."""
    inputs = [*call.xs, *call.state, *[held[index] for index in compiled.written.held]]
    if stand_apart(inputs, compiled.overwritten):
        return ()
    states, groups = range(len(call.xs), len(call.xs) + len(call.state)), set()
    for at in compiled.overwritten:
        tensor = inputs[at]
        same = [i for i in states if inputs[i] is tensor] if at in states else [at]
        if len(same) > 1:
            groups.add(tuple(i - states.start for i in same))
        if repeats(tensor):
            raise _refusal(_name(call, compiled, at), "is repeated within it, as by `expand`")
        for index, other in enumerate(inputs):
            if index not in same and overlap(tensor, other):
                fault = f"is also that of '{_name(call, compiled, index)}'"
                raise _refusal(_name(call, compiled, at), fault)
    return tuple(sorted(groups))


def _name(call: Call, compiled: Compiled, index: int) -> str:
    given = nests.paths(call.xs_layout, "xs") + nests.paths(call.state_layout, "state")
    return [*given, *compiled.held_names][index]


def _refusal(name: str, fault: str) -> Error:
    return Error(f"the step writes in place to '{name}', whose memory {fault}: pass a clone")
