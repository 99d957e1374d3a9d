"""A run of a step on fake tensors, and checks that its loop means what the eager one does."""

import dataclasses
import functools
import random
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy
import torch
from torch import Tensor

from fusec._core import Error
from fusec._scan import custom, nests, prelude, twins
from fusec._scan.aliases import Alias
from fusec._scan.calls import Calls
from fusec._scan.reach import Reach
from fusec._scan.recorder import Abandoned, Recorder, unpacked
from fusec._scan.sizes import Shape, Sizes
from fusec._scan.text import Text, Value
from fusec._torch_memory import TYPE_NAMES
from fusec._torch_private import applying_functions_with, faking

_lock = threading.RLock()  # tracing changes `len` and autograd Functions for a while
_is_tracing = False

Twins = tuple[tuple[int, ...], ...]  # groups of states that are one tensor


class Call(NamedTuple):
    """A call's tensors, with time first in `xs`."""

    xs: list[Tensor]
    state: list[Tensor]
    xs_layout: nests.Layout
    state_layout: nests.Layout
    yields_state: bool  # the step returns only its state
    twins: Twins = ()
    has_tangents: bool = False  # forward mode is on

    def shapes(self, held: Sequence[Tensor]) -> list[Shape]:
        """Those of the step's inputs."""
        return [tuple(x.shape[1:]) for x in self.xs] + [
            tuple(x.shape) for x in (*self.state, *held)
        ]


class Input(NamedTuple):
    name: str
    shape: tuple[Any, ...]  # of numbers and symbols
    dtype: torch.dtype


@dataclasses.dataclass
class Trace:
    text: Text
    sizes: Sizes
    xs: list[Input]  # one step of each
    state: list[Input]
    held: list[Input]  # all the tensors that the step can reach
    constants: dict[str, Tensor]
    seed: str
    unpacking: int  # how many of the first statements take complex inputs apart
    outputs: list[Value]
    output_layout: nests.Layout
    next_state: list[Value]
    overwritten: tuple[int, ...]  # which of the sequences and states some step writes in place
    masks: list[tuple[Input, Value]]  # one for each group of twins, with its next value
    has_functions: bool  # some torch.autograd.Function decides tangents


def trace(reach: Reach, call: Call, earlier: Sequence[Shape] | None) -> Trace:
    """Dimensions that have changed since the `earlier` shapes are left open."""
    global _is_tracing
    with _lock:
        if _is_tracing:
            raise Error("a step of a Scan cannot call another Scan: write its loop out")
        _is_tracing = True
        try:
            custom.check_diversion()
            return _with_stable_types(reach, call, earlier)
        finally:
            _is_tracing = False


def _with_stable_types(reach: Reach, call: Call, earlier: Sequence[Shape] | None) -> Trace:
    """A state has the type that the step gives it, as it would from the second step on."""
    types = [x.dtype for x in call.state]
    for _ in range(len(types) + 1):
        found = _Tracer(reach, call, earlier).run(types)
        after = [value.dtype for value in found.next_state]
        if after == types:
            return found
        for state, new in zip(found.state, after, strict=True):
            is_rounded = state.dtype.is_floating_point and new in (torch.float16, torch.bfloat16)
            if torch.promote_types(state.dtype, new) != new and not is_rounded:
                raise Error(f"the step takes '{state.name}' as {state.dtype}, but returns {new}")
        types = after
    raise Error("the types of the state change in every step")


class _Tracer:
    def __init__(self, reach: Reach, call: Call, earlier: Sequence[Shape] | None) -> None:
        self.reach, self.call = reach, call
        self.sizes = Sizes(call.shapes(reach.tensors), earlier)
        self.text = Text(prelude.DEFINITIONS)
        for name in self.sizes.names:
            self.text.sizes.add(self.text.declare(name))
        self.recorder = Recorder(self.text, call.xs[0].device, call.has_tangents)
        self.inputs: list[Input] = []
        self.groups: list[twins.Group] = []

    def run(self, state_types: list[torch.dtype]) -> Trace:
        call, reach, recorder = self.call, self.reach, self.recorder
        with faking(self.sizes.env):
            names = nests.paths(call.xs_layout, "x")
            xs = [
                self._input(name, x.dtype, x.device) for name, x in zip(names, call.xs, strict=True)
            ]
            names = nests.paths(call.state_layout, "state")
            state = [
                self._input(name, dtype, x.device)
                for name, dtype, x in zip(names, state_types, call.state, strict=True)
            ]
            for name, real in zip(reach.names, reach.tensors, strict=True):
                fake = self._input(name, real.dtype, real.device, owner=f"'{name}'")
                recorder.stand_ins[id(real)] = real, fake
            self.groups = [self._group(places, state, names) for places in call.twins]
            unpacking, given = len(self.text.statements), [recorder.alias(x) for x in (*xs, *state)]
            returned = self._follow(
                nests.rebuild(call.xs_layout, iter(xs)),
                nests.rebuild(call.state_layout, iter(state)),
            )
            outputs, output_layout, after = self._split(returned)
            values = [recorder.alias(x).read() for x in (*outputs, *after)]
            self._report()
            written = self._check_state(names, given[len(xs) :], outputs, after)
            masks = [self._mask(group, after) for group in self.groups]
        count = len(xs) + len(state)
        return Trace(
            self.text,
            self.sizes,
            self.inputs[: len(xs)],
            self.inputs[len(xs) : count],
            self.inputs[count:],
            recorder.constants,
            recorder.seed,
            unpacking,
            values[: len(outputs)],
            output_layout,
            values[len(outputs) :],
            tuple(i for i, alias in enumerate(given) if alias.is_written or alias in written),
            masks,
            recorder.has_functions,
        )

    def _group(self, places: tuple[int, ...], state: list[Tensor], names: list[str]) -> twins.Group:
        values = [self.recorder.alias(state[place]).read() for place in places]
        if len({value.dtype for value in values}) > 1:
            raise Error(
                f"'{names[places[0]]}' is the same tensor as another state, but the step gives "
                "them different types: pass a clone"
            )
        group = twins.Group(self.text, places, values)
        for place, member in zip(places, group.members, strict=True):
            self.recorder.bind(state[place], member)
        return group

    def _mask(self, group: twins.Group, after: list[Tensor]) -> tuple[Input, Value]:
        shape = self.inputs[len(self.call.xs) + group.places[0]].shape
        lasts = group.lasts([self.recorder.alias(x) for x in after])
        name = group.mask if lasts else self.text.let(f"zeros_like({group.mask})", "is_shared")
        return Input(group.mask, shape, torch.bool), Value(name, shape, torch.bool)

    def _input(
        self, path: str, dtype: torch.dtype, device: torch.device, owner: str | None = None
    ) -> Tensor:
        if owner is None and dtype.to_real() not in TYPE_NAMES:
            raise Error(f"'{path}' has the type {dtype}, which fusec lacks")
        index, name = len(self.inputs), self.text.variable(path)
        shape = self.sizes.shapes[index]
        self.inputs.append(Input(name, self.sizes.patterns[index], dtype))
        fake = torch.empty(shape, dtype=dtype, device=device)
        return self.recorder.bind(fake, Alias(unpacked(self.text, name, shape, dtype), owner))

    def _follow(self, x: Any, state: Any) -> Any:
        recorder, generators = self.recorder, _generators()
        apply = functools.partial(custom.apply, recorder)
        self.reach.clear_caches()
        try:
            with (
                applying_functions_with(apply),
                self.sizes.symbolic_len(),
                Calls(recorder),
                recorder,
            ):
                returned = self.reach.step(x, state)
        except (Exception, Abandoned):
            self._undo_changes(generators)
            self._report()  # what was refused may be why the step failed
            raise
        self._undo_changes(generators)
        return returned

    def _undo_changes(self, generators: Any) -> None:
        refuse = self.recorder.refusals.append
        self.reach.clear_caches()
        if (place := self.reach.difference(Reach(self.reach.step))) is not None:
            self.reach.restore()
            refuse(("", f"the step changes '{place}', or adds it: keep it in the state instead"))
        if generators != _generators():
            refuse(("", "the step draws from Python's or NumPy's generator: use torch.rand"))
        for place in self.reach.iterators():
            refuse(("", f"the step advances the iterator '{place}': pass its items in 'xs'"))
        for name in self.reach.hooked:
            refuse(("", f"a backward hook of {name} would not run"))

    def _report(self) -> None:
        lines = [
            f"\n  {at}{at and ': '}{what}" for at, what in dict.fromkeys(self.recorder.refusals)
        ]
        if lines:
            raise Error(f"this step cannot be compiled:{''.join(lines)}") from None

    def _split(self, returned: Any) -> tuple[list[Tensor], nests.Layout, list[Tensor]]:
        """The step's outputs, their layout, and its new state."""
        call, outputs, state = self.call, list[Tensor](), list[Tensor]()
        hint = "" if call.yields_state else '; if it returns only its state, pass output="state"'
        if call.yields_state:
            returned = None, returned
        elif not isinstance(returned, (tuple, list)) or len(returned) != 2:
            self._report()
            raise Error(f"a step must return a pair (output, state){hint}")
        output_layout = nests.flatten(returned[0], outputs, "the step's output")
        arranged = nests.arranged_like(call.state_layout, returned[1])
        layout = nests.flatten(arranged, state, "the step's new state")
        if layout != call.state_layout:
            self._report()
            given, got = (
                ", ".join(nests.paths(x, "state")) or "None" for x in (call.state_layout, layout)
            )
            raise Error(
                f"a step must return a state like the one that it is given, but it is given "
                f"({given}) and returns ({got}){hint}"
            )
        if call.yields_state and not state:
            raise Error('with output="state" the state must have a tensor')
        return (state[:1], ..., state) if call.yields_state else (outputs, output_layout, state)

    def _check_state(
        self, names: list[str], before: list[Alias], outputs: list[Tensor], after: list[Tensor]
    ) -> set[Alias]:
        """Gives the tensors that this step or a later one writes in place."""
        aliases = [self.recorder.alias(x) for x in (*outputs, *after)]
        roots = [alias.root for alias in aliases]
        written = _eventually_written(before, roots[len(outputs) :])
        for name, old, new in zip(names, before, after, strict=True):
            if tuple(new.shape) != old.value.shape:
                raise Error(
                    f"a state must keep its shape, but the step takes '{name}' as "
                    f"{list(old.value.shape)} and returns {list(new.shape)}"
                )
            root = self.recorder.alias(new).root
            kin, allowed = self._kin(root, old, aliases[len(outputs) :])
            is_shared = root.owner or sum(x in kin for x in roots) > allowed
            if old in written and is_shared:
                raise Error(
                    f"the step writes in place to '{name}', whose memory is also that of an "
                    "earlier output or of another tensor: clone it, or assign a new tensor"
                )
        return written

    def _kin(self, root: Alias, old: Alias, after: list[Alias]) -> tuple[Sequence[Alias], int]:
        """All that has the memory of a new state, and how many results may have it."""
        for group in self.groups:
            if root in group.members:
                lasts = old in group.members and group.lasts(after)
                return group.members, len(group.members) if lasts else 1
        return [root], 1


def _eventually_written(before: list[Alias], after: list[Alias]) -> set[Alias]:
    """The states that are written to in this step, or that are handed on to such a state."""
    written = {alias for alias in before if alias.is_written}
    for _ in before:
        written |= {new for old, new in zip(before, after, strict=True) if old in written}
    return written


def _generators() -> Any:
    _, words, *rest = numpy.random.get_state()
    return random.getstate(), numpy.asarray(words).tobytes(), rest
