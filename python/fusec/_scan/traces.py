"""The traces of a step, and the choice among them for each call."""

import dataclasses
import functools
import operator
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from fusec._binding import Quantized
from fusec._core import Error
from fusec._function import Function
from fusec._program import Program
from fusec._scan.compiled import Compiled
from fusec._scan.nonlinear import FILE
from fusec._scan.reach import Opaque, Reach
from fusec._scan.sizes import Shape
from fusec._scan.trace import Call, trace
from fusec._scan.writer import Loop, Written, readings
from fusec._torch_private import is_any_autocast

T = TypeVar("T")

_MOST_KEPT = 64  # in each table

_described = operator.attrgetter("shape", "dtype", "device", "requires_grad")


class Options(NamedTuple):
    loop: Loop
    checkpoint: bool
    quantize: bool


@dataclasses.dataclass
class _Kin:
    """Traces that differ only in their inputs' sizes."""

    shapes: list[Shape]  # of the first
    members: list[Compiled] = dataclasses.field(default_factory=list)


@dataclasses.dataclass
class _Known:
    """What there is for steps with equal facts."""

    by_call: dict[Any, Compiled] = dataclasses.field(default_factory=dict)
    by_kind: dict[Any, _Kin] = dataclasses.field(default_factory=dict)


class Traces(Opaque):
    """With `watches`, the latest step is kept, so that a glance can tell that it is unchanged."""

    def __init__(self, watches: bool = True) -> None:
        self._watches = watches
        self._latest: tuple[Reach, _Known] | None = None
        self._by_facts: dict[Any, _Known] = {}

    def find(self, step: Any, call: Call, options: Options) -> tuple[Compiled, list[Tensor]]:
        """The code for this call, and the tensors that the step holds now."""
        reach, known = self._look(step)
        setting = call[2:], options, _modes(call.xs[0])
        key = (
            setting,
            *[(x.shape[1:], x.dtype, x.device) for x in call.xs],
            *[(x.shape, x.dtype, x.device) for x in call.state],
            *map(_described, reach.tensors),
        )
        compiled = known.by_call.get(key)
        if compiled is None:
            # Code for weights of fixed sizes is faster, and those seldom change.
            weights = [x.shape for x in reach.tensors if isinstance(x, torch.nn.Parameter)]
            kind = setting, *weights, *[(len(shape), *rest) for shape, *rest in key[1:]]
            compiled = _keep(known.by_call, key, _choose(known, kind, reach, call, options))
        return compiled, reach.tensors

    def _look(self, step: Any) -> tuple[Reach, _Known]:
        latest = self._latest
        if latest is not None and latest[0].step is step and latest[0].is_current():
            return latest
        reach = Reach(step)
        known = self._by_facts.get(reach.facts) or _keep(self._by_facts, reach.facts, _Known())
        if self._watches:
            self._latest = reach, known
        return reach, known


def _modes(x: Tensor) -> tuple[Any, ...]:
    """Those of PyTorch's switches that change a step's ops."""
    modes = torch.is_grad_enabled(), torch.get_default_dtype()
    if is_any_autocast() and torch.is_autocast_enabled(x.device.type):
        return *modes, torch.get_autocast_dtype(x.device.type)
    return modes


def _choose(known: _Known, kind: Any, reach: Reach, call: Call, options: Options) -> Compiled:
    """The first trace has fixed sizes. Later ones leave open whichever differ from the first's."""
    shapes = call.shapes(reach.tensors)
    kin = known.by_kind.get(kind)
    for member in kin.members if kin else ():
        if member.sizes.admit(shapes):
            return member
    compiled = compile_open(reach, call, options, kin.shapes if kin else None)
    kin = kin or _keep(known.by_kind, kind, _Kin(shapes))
    kin.members = [*kin.members[1 - _MOST_KEPT :], compiled]
    return compiled


def compile_open(
    reach: Reach, call: Call, options: Options, earlier: list[Shape] | None
) -> Compiled:
    """Leaves open the sizes that differ from the `earlier` shapes, if the step allows that."""
    if earlier is not None:
        try:
            return _compile(reach, call, options, earlier)
        except Exception:
            pass  # Not all code takes a symbol for an int. Any other fault shows again below.
    return _compile(reach, call, options, None)


def _compile(reach: Reach, call: Call, options: Options, earlier: list[Shape] | None) -> Compiled:
    found = trace(reach, call, earlier)
    first, *others = [
        Compiled(found, written, *_functions_for(written, reach, call, options))
        for written in readings(found, options.loop)
    ]
    # The compiler refuses a wrong guess at the batch, since the step then combines rows.
    fitting = (x for x in (first, *others) if others and _is_accepted(x, reach, call, options))
    return next(fitting, first)


def _is_accepted(compiled: Compiled, reach: Reach, call: Call, options: Options) -> bool:
    xs = [x.transpose(0, 1) for x in call.xs] if options.loop.batch_first else call.xs
    lengths = call.xs[0].new_zeros(call.xs[0].shape[1], dtype=torch.long)
    try:
        compiled.explain(compiled.arguments(xs, call, reach.tensors, lengths), grad=False)
    except Error:
        return False
    return True


def _functions_for(written: Written, reach: Reach, call: Call, options: Options) -> list[Function]:
    """The one for results and gradients, and the one for tangents."""
    functions = [_function(x, options.checkpoint) for x in (written.source, written.tangent_source)]
    if not options.quantize:
        return functions
    # These are the buffers that `fusec.nn.quantize` has made.
    held = enumerate(written.held, len(call.xs) + len(call.state))
    weights = tuple(at for at, i in held if reach.names[i].endswith("_int8"))
    return [_quantized(function, weights) for function in functions]


_quantized = functools.lru_cache(maxsize=_MOST_KEPT)(Quantized)


@functools.lru_cache(maxsize=_MOST_KEPT)
def _function(source: str, checkpoint: bool) -> Function:
    """A new trace often has the text of an old one, and can then have its code too."""
    return Function(Program(FILE, source), "main", checkpoint)


def _keep(table: dict[Any, T], key: Any, value: T) -> T:
    if len(table) >= _MOST_KEPT:
        table.pop(next(iter(table)), None)
    table[key] = value
    return value
