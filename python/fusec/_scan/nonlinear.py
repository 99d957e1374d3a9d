"""Refuses a gradient of a gradient that would pass a `backward` which is not linear.

The eager loop adds up all that comes to a result before it calls `backward`. For a compiled loop,
the call and its gradient are two nodes of autograd, and each applies `backward` to its own part.

The program's text names such functions, since it is all that a transform or a saved graph keeps.
"""

import functools
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from fusec._core import Error
from fusec._torch_private import is_gradient_used

if TYPE_CHECKING:
    from fusec._custom_op import Dispatched
    from fusec._function import Function

FILE = "<step>"  # of every Scan's program

_NOTE = re.compile(r"^# The gradients of ([\w, ]+) pass (.*), which is not linear\.$", re.MULTILINE)
_REVERSE = re.compile("vjp|whole|backward")


def note(parameters: Iterable[str], backward: str) -> str:
    return f"# The gradients of {', '.join(parameters)} pass {backward}, which is not linear.\n"


def check_gradient(kernel: "Dispatched", ctx: Any) -> None:
    """For the `backward` of a node whose inputs are one object and then the kernel's arguments."""
    if kernel.function._program.file != FILE or not _REVERSE.search(kernel.rounds):
        return
    for position, backward in _noted(kernel.function):
        # A step's tensors come before any other argument, so each has the edge at its position.
        if ctx.needs_input_grad[1 + position] and is_gradient_used(ctx, position):
            raise Error(
                f"a Scan cannot take a gradient of a gradient through {backward}, which is not "
                "linear in its incoming gradients, as when it clips them or adds to them: make "
                "it linear, or use an eager loop"
            )


@functools.lru_cache(maxsize=256)
def _noted(function: "Function") -> list[tuple[int, str]]:
    names = [parameter.name for parameter in function._parameters]
    notes = _NOTE.findall(function._program.source)
    return [(names.index(x), backward) for listed, backward in notes for x in listed.split(", ")]
