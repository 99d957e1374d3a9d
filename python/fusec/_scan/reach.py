"""All that a step can read besides its arguments, which decides whether a trace still holds.

That is what can be reached from it through attributes, containers, closures, classes and the
globals that its code names. Tensors are inputs of the trace; all else is compiled in.
"""

import builtins
import collections
import contextvars
import enum
import functools
import io
import itertools
import operator
import random
import sys
import sysconfig
import threading
import types
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

import numpy
import torch
from torch import Tensor
from torch.nn.utils import parametrize

from fusec._core import Error
from fusec._scan.user_code import (
    globals_in,
    has_attributes,
    imported_by,
    is_fixed,
    is_read,
    names_in,
)
from fusec._torch_private import (
    CACHING_SWITCH,
    MODULE_TABLES,
    VALIDATION_SWITCH,
    global_hooks,
    has_backward_hooks,
    refresh_weights,
)

MOST_VALUES = 100_000

_ATOMS = {type(None), bool, int, str, bytes, range, torch.dtype, torch.device, torch.Size}
_SEQUENCES = (list, set, collections.deque)
_INSTALLED = (sysconfig.get_path("purelib"), sysconfig.get_path("platlib"))
_CACHED = type(functools.cache(print))
_WRAPPERS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__func__", "__self__"),
    functools.partial: ("func", "args", "keywords"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget",),
    slice: ("start", "stop", "step"),
}
_TO_FUNCTIONAL = ("torch", "torch.nn")
_MISSING = object()


class Opaque:
    """Its subclasses hold nothing that a step reads."""


class _Identity:
    """Stands for an object that is not looked into, and keeps its address from being reused."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.value is self.value


class Reach:
    """One look at a step. Steps with equal `facts` have the same trace, given like `tensors`."""

    def __init__(self, step: Any) -> None:
        self.step = step
        self.tensors: list[Tensor] = []
        self.names: list[str] = []  # of the tensors
        self.hooked: list[str] = []  # the modules that have backward hooks
        self._facts: list[Any] = []
        self._places: list[str] = []  # of the facts
        self._seen: dict[int, tuple[int, Any]] = {}
        self._containers: list[tuple[Any, Any]] = []  # each with a copy
        self._entries: list[tuple[Any, str, Any]] = []  # a namespace, a name and its value
        self._absent: dict[int, tuple[Any, set[str]]] = {}  # names that each namespace lacks
        self._cells: list[tuple[types.CellType, Any]] = []
        self._attributes: list[tuple[Any, str, Any]] = []  # an object, a name and its value
        self._closed: list[tuple[Any, str]] = []  # objects of libraries, with their places
        self._named: set[str] = set()  # by the step's code
        self._advanced: set[str] = set()  # by those of its functions that call `next`
        self._caches: list[Any] = []
        self._is_volatile = False  # something can change and keep its identity
        self._visit(step, "")
        self._visit(global_hooks(), "the hooks of all modules")
        self._visit(self._watch(*VALIDATION_SWITCH), "the validation of distributions")
        self._visit_named_attributes()
        if any(global_hooks()[2:]):
            self.hooked.append("every module")
        self.facts = tuple(self._facts)

        self._empty = [live for live, copy in self._containers if not copy]
        self._views = [view for live, copy in self._containers if copy for view in _views(live)]
        self._sizes = list(map(len, self._views))
        self._items = list(itertools.chain.from_iterable(self._views))

    def is_current(self) -> bool:
        """Whether every object is still in its place. It is quick, and may err toward False."""
        if self._is_volatile or any(self._empty) or list(map(len, self._views)) != self._sizes:
            return False
        for space, name, value in self._entries:
            if space.get(name, _MISSING) is not value:
                return False
        for space, names in self._absent.values():
            if not space.keys().isdisjoint(names):
                return False
        for owner, name, value in self._attributes:
            if getattr(owner, name) is not value:
                return False
        for cell, value in self._cells:
            if _contents(cell) is not value:
                return False
        return all(map(operator.is_, itertools.chain.from_iterable(self._views), self._items))

    def difference(self, later: "Reach") -> str | None:
        """The place of the first thing that has changed."""
        for place, old, new in zip(later._places, self._facts, later._facts, strict=False):
            if old != new:
                return place
        for name, old, new in zip(self.names, self.tensors, later.tensors, strict=True):
            if old is not new:
                return name
        return None

    def iterators(self) -> list[str]:
        """The places of those that the step advances, a change that cannot be seen afterwards."""
        return [
            place
            for value, place in self._closed
            if isinstance(value, Iterator) and not isinstance(value, io.IOBase)
            if place.rpartition(".")[2] in self._advanced
        ]

    def clear_caches(self) -> None:
        """A cached function must make its tensors within the trace, and not keep the fake ones."""
        for function in self._caches:
            function.cache_clear()

    def restore(self) -> None:
        """Undoes assignments, which would leave fake tensors in the user's objects."""
        for live, copy in self._containers:
            if isinstance(live, types.MappingProxyType):
                continue  # a class's attributes
            if len(live) != len(copy) or not all(map(_is_same, _views(live), _views(copy))):
                live.clear()
                (live.update if isinstance(live, (dict, set)) else live.extend)(copy)
        for space, name, value in self._entries:
            if isinstance(space, dict) and value is not _MISSING:
                space[name] = value
        for cell, value in self._cells:
            if value is not _MISSING:
                cell.cell_contents = value

    def _note(self, fact: Any, place: str) -> None:
        self._facts.append(fact)
        self._places.append(place)
        if len(self._facts) > MOST_VALUES:
            raise Error(
                f"the step can reach over {MOST_VALUES} Python values, such as '{place}', which is "
                "too many to watch for changes: give it only what it needs"
            )

    def _note_absent(self, space: Any, names: Iterable[str]) -> None:
        """One that is defined later may hide a builtin, or take the place of a default."""
        if id(space) not in self._absent:
            self._absent[id(space)] = space, set()
        self._absent[id(space)][1].update(names)

    def _watch(self, owner: Any, name: str) -> Any:
        self._attributes.append((owner, name, getattr(owner, name)))
        return self._attributes[-1][2]

    def _visit(self, value: Any, place: str) -> None:
        kind = type(value)
        if kind in _ATOMS or isinstance(value, enum.Enum):
            self._note((kind, value), place)
        elif isinstance(value, (float, complex, numpy.generic)):
            self._note((kind, repr(value)), place)  # NaN is not equal to itself, and -0 is to 0
        elif id(value) in self._seen:
            self._note(self._seen[id(value)][0], place)
        elif not isinstance(value, Opaque):
            self._seen[id(value)] = len(self._seen), value
            self._visit_object(value, place)

    def _visit_object(self, value: Any, place: str) -> None:
        kind = type(value)
        if isinstance(value, Tensor):
            if torch.nn.parameter.is_lazy(value):
                raise Error(f"'{place}' has no shape yet: call its lazy module once first")
            self._note(Tensor, place)
            self.tensors.append(value)
            self.names.append(place)
            self._closed.append((value, place))
        elif isinstance(value, torch.nn.Module):
            self._visit_module(value, place)
        elif isinstance(value, (dict, tuple, frozenset, *_SEQUENCES)):
            self._visit_container(value, place)
        elif kind is types.FunctionType:
            self._visit_function(value, place)
        elif kind in _WRAPPERS:
            self._note(kind, place)
            for name in _WRAPPERS[kind]:
                self._visit(getattr(value, name), place)
        elif kind is _CACHED:
            self._caches.append(value)
            self._visit(value.__wrapped__, place)
        elif isinstance(value, type):
            self._visit_class(value, place)
        elif isinstance(value, (numpy.ndarray, numpy.random.Generator, numpy.random.RandomState)):
            self._visit_numpy(value, place)
        elif isinstance(value, random.Random):
            self._note(kind, place)
            self._note(hash(value.getstate()), place)
        elif kind is types.BuiltinMethodType and isinstance(value.__self__, (Tensor, dict, list)):
            self._note(value.__name__, place)
            self._visit(value.__self__, place)
        elif isinstance(value, weakref.ref):
            self._visit(value(), place)
        elif isinstance(value, contextvars.ContextVar):
            self._is_volatile = True
            self._visit(_setting(value), place)
        elif has_attributes(value):
            self._visit_attributes(value, place)
        else:
            self._note(value if kind is types.BuiltinMethodType else _Identity(value), place)
            self._closed.append((value, place))

    def _visit_named_attributes(self) -> None:
        """Of a tensor, an optimiser and the like, only the attributes that the code names count."""
        for value, place in self._closed:  # which may grow
            self._is_volatile |= isinstance(value, threading.local)
            space = getattr(value, "__dict__", None)
            if isinstance(space, dict) and not isinstance(value, types.ModuleType):
                if space:
                    self._visit_entries(space, sorted(self._named & space.keys()), place, True)
                    self._note_absent(space, self._named - space.keys())
                else:
                    self._containers.append((space, ()))

    def _visit_numpy(self, value: Any, place: str) -> None:
        self._is_volatile = True
        if isinstance(value, numpy.ndarray):
            self._note((value.dtype, value.shape, hash(value.tobytes())), place)
        else:
            is_new = isinstance(value, numpy.random.Generator)
            self._note(repr(value.bit_generator.state if is_new else value.get_state()), place)

    def _visit_container(self, value: Any, place: str) -> None:
        self._note((type(value), len(value)), place)
        if isinstance(value, dict):
            self._containers.append((value, dict(value)))
            for key, item in list(value.items()):
                self._visit(key, place)
                self._visit(item, _within(place, key))
        else:
            if isinstance(value, _SEQUENCES):
                self._containers.append((value, list(value)))
            for index, item in enumerate(value):
                self._visit(item, _within(place, index))
        if not is_fixed(type(value).__module__):
            self._visit_attributes(value, place)

    def _visit_module(self, module: torch.nn.Module, place: str) -> None:
        refresh_weights(module)
        if has_backward_hooks(module):
            self.hooked.append(place or type(module).__name__)
        self._visit(self._watch(module, "__class__"), place)
        owner = next(base for base in module.__class__.__mro__ if "forward" in vars(base))
        self._visit_entries(vars(owner), ["forward"], owner.__name__, is_own=True)
        if parametrize.is_parametrized(module) and self._watch(*CACHING_SWITCH):
            self._visit_cached_weights(module, place)
        attributes = vars(module)
        self._containers.append((attributes, dict(attributes)))
        # Parameters come first, so that they go by their own names.
        for name in MODULE_TABLES:
            self._visit(attributes.get(name), place)
        for name, value in list(attributes.items()):
            if isinstance(value, (dict, set)) and not value:  # as are most tables of hooks
                self._containers.append((value, ()))
            elif name not in MODULE_TABLES:
                self._note(name, _within(place, name))
                self._visit(value, _within(place, name))

    def _visit_cached_weights(self, module: Any, place: str) -> None:
        """Within `parametrize.cached()` they are computed once for all steps, and so out here."""
        self._is_volatile = True
        for name in module.parametrizations:
            self._visit(getattr(module, name), _within(place, name))

    def _visit_attributes(self, value: Any, place: str) -> None:
        self._visit(type(value), place)
        self._visit(getattr(value, "__dict__", None), place)
        for base in type(value).__mro__:
            for name, slot in vars(base).items() if "__slots__" in vars(base) else ():
                if isinstance(slot, types.MemberDescriptorType):
                    self._is_volatile = True
                    self._visit(getattr(value, name, None), _within(place, name))

    def _visit_class(self, kind: type, place: str) -> None:
        self._note(kind, place)
        for base in kind.__mro__:
            if not is_fixed(base.__module__):
                names = [name for name, member in vars(base).items() if is_read(name, member)]
                self._containers.append((vars(base), list(vars(base))))
                self._visit_entries(vars(base), names, base.__name__, is_own=True)

    def _visit_function(self, function: types.FunctionType, place: str) -> None:
        code = self._watch(function, "__code__")  # IPython's autoreload replaces it
        self._note(code, place)
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            self._cells.append((cell, _contents(cell)))
            self._visit(_contents(cell), name)
        self._visit(self._watch(function, "__defaults__"), function.__name__)
        self._visit(self._watch(function, "__kwdefaults__"), function.__name__)
        self._visit(vars(function), function.__name__)
        if not is_fixed(function.__globals__.get("__name__")):
            names = names_in(code)
            self._named.update(names)
            self._advanced.update((*names, *code.co_freevars) if "next" in names else ())
            is_own = not code.co_filename.startswith(_INSTALLED)
            self._visit_entries(function.__globals__, names, "", is_own)
            self._visit_builtins(function)
            captured = map(_contents, function.__closure__ or ())
            imported = map(sys.modules.get, imported_by(code))
            for value in *map(function.__globals__.get, names), *captured, *imported:
                self._visit_namespace(value, names, set())

    def _visit_builtins(self, function: types.FunctionType) -> None:
        """`len` is left out, since a trace in another thread may have replaced it."""
        for name in globals_in(function.__code__):
            if name not in function.__globals__ and name != "len":
                self._visit_entries(vars(builtins), [name], "builtins", is_own=True)

    def _visit_namespace(self, module: Any, names: tuple[str, ...], seen: set[str]) -> None:
        """The globals of another Python module, as in `config.scale`."""
        if isinstance(module, types.ModuleType) and module.__name__ not in seen:
            seen.add(module.__name__)
            if not is_fixed(module.__name__):
                is_own = not (vars(module).get("__file__") or "").startswith(_INSTALLED)
                self._visit_entries(vars(module), names, module.__name__, is_own)
            elif module is torch.nn.functional:  # which people patch
                self._visit_entries(vars(module), names, module.__name__, is_own=False)
            if not is_fixed(module.__name__) or module.__name__ in _TO_FUNCTIONAL:
                for name in names:
                    self._visit_namespace(vars(module).get(name), names, seen)

    def _visit_entries(self, space: Any, names: Iterable[str], place: str, is_own: bool) -> None:
        """The containers among an installed package's globals are taken to be its caches."""
        for name in names:
            value = space.get(name, _MISSING)
            if value is _MISSING:
                self._note_absent(space, [name])
            elif is_own or not isinstance(value, (dict, *_SEQUENCES)):
                self._entries.append((space, name, value))
                self._note(name, _within(place, name))
                self._visit(value, _within(place, name))


def _within(place: str, key: Any) -> str:
    name = key if isinstance(key, (str, int)) else type(key).__name__
    return f"{place}.{name}" if place else f"{name}"


def _views(container: Any) -> tuple[Any, ...]:
    """Live views of what it holds. A module's attributes are too many to look at their names."""
    if not isinstance(container, dict):
        return (container,)
    values = dict.values(container) if type(container) is dict else container.values()
    return (values,) if "training" in container else (container.keys(), values)


def _is_same(first: Iterable[Any], second: Iterable[Any]) -> bool:
    return all(map(operator.is_, first, second))


def _setting(variable: contextvars.ContextVar[Any]) -> Any:
    try:
        return variable.get()
    except LookupError:
        return _MISSING


def _contents(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _MISSING
