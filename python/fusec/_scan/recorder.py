"""Follows the ATen ops of a step as it runs on fake tensors, and writes a statement for each.

It lies below autocast, so it sees autocast's casts, and autograd is left out, so it sees composite
ops such as `linear` whole. One that the table lacks is taken apart as PyTorch itself would.
"""

import dataclasses
import functools
import inspect
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor

from fusec._scan import casts, ops
from fusec._scan.aliases import Alias, View
from fusec._scan.text import Definition, Text, Unsupported, Value, spell
from fusec._torch_private import (
    DISTRIBUTION_CHECKS,
    DispatchMode,
    decompose,
    is_fake,
    leaves_of,
    map_tensors,
    schema_of,
    without_modes,
    without_top_mode,
)

_LIBRARIES = (
    os.path.dirname(torch.__file__) + os.sep,
    os.path.dirname(os.path.dirname(__file__)) + os.sep,
)
_QUERIES = set(
    """device layout dim size stride numel storage_offset is_contiguous sym_size sym_stride
    sym_numel sym_storage_offset sym_is_contiguous is_strides_like_format is_same_size result_type
    is_non_overlapping_and_dense promote_types can_cast _assert_tensor_metadata is_pinned
    _has_compatible_shallow_copy_type""".split()
)
# Nothing flows through their results, in either mode.
_DISCRETE = set(
    "eq ne lt le gt ge argmax argmin sign floor ceil round isnan isinf zeros_like ones_like".split()
)
# What `no_grad` does to an operand and to a write, where tangents must pass.
_UNTRACKED = [
    Definition(name, *[f"fn {name}({head}) {{ return {x} }}\n" for x in bodies])
    for name, head, *bodies in [
        ("untracked", "x", "detach(x)", "x"),
        ("untracked_write", "old, new", "overwritten(old, new)", "new"),
    ]
]
_VALIDATORS = [method.__code__ for method in DISTRIBUTION_CHECKS]
_MOST_REFUSALS = 200  # a loop on a tensor's value need never end


class Abandoned(BaseException):
    """The step cannot be followed any further. It must pass the step's own handlers."""


def _frames() -> Iterator[Any]:
    """The calls within PyTorch and fusec, from the innermost, and then the user's."""
    frame: Any = inspect.currentframe()
    while frame.f_back and frame.f_code.co_filename.startswith(_LIBRARIES):
        yield frame
        frame = frame.f_back
    yield frame


def _user_line() -> str:
    *_, frame = _frames()
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


def _is_validating() -> bool:
    """Whether a distribution is checking its arguments, and would raise if a test were false."""
    return any(frame.f_code in _VALIDATORS for frame in _frames())


def _switchers() -> list[Any]:
    """The calls within `no_grad` and its kin that are changing the grad mode."""
    return [x for x in _frames() if x.f_code.co_filename == torch.autograd.grad_mode.__file__]


@dataclasses.dataclass
class Backward:
    """A `backward` runs with gradients off, so only a count shows where it turns them off too."""

    depth: int  # 1, or more if its function is applied by another `backward`
    switches: int = 0

    def note_switch(self) -> None:
        """It errs toward off: only leaving a `with` counts down."""
        frames = _switchers()
        if not (frames and frames[-1].f_back.f_code.co_filename.startswith(_LIBRARIES[1])):
            self.switches += -1 if frames and frames[-1].f_code.co_name == "__exit__" else 1

    @property
    def is_tracked(self) -> bool:
        return not (self.switches or torch.is_inference_mode_enabled())


class Recorder(DispatchMode):
    def __init__(self, text: Text, device: torch.device, has_tangents: bool) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.text, self.device = text, device
        self.refusals: list[tuple[str, str]] = []  # a line of the user's, and what is wrong there
        self.constants: dict[str, Tensor] = {}  # that the step makes from Python's data
        self.stand_ins: dict[int, tuple[Tensor, Tensor]] = {}  # real tensors, with their fakes
        self.seed = text.variable("seed")
        self.has_gradients = torch.is_grad_enabled()
        self.has_tangents = has_tangents
        self.has_functions = False  # whether any torch.autograd.Function decides tangents
        self.backward: Backward | None = None  # the one that is being followed
        if has_tangents:
            text.definitions += _UNTRACKED
            text.names.taken.update(x.name for x in _UNTRACKED)
        self.autocast: torch.dtype | None = None  # where the step is now
        self._aliases: dict[int, tuple[Tensor, Alias]] = {}
        self._numbers: dict[Value, Any] = {}  # the values that are known

    def bind(self, tensor: Tensor, alias: Alias) -> Tensor:
        self._aliases[id(tensor)] = tensor, alias
        if not (alias.value.dtype.is_floating_point or alias.value.dtype.is_complex):
            self.text.integers.add(alias.value.name)
        return tensor

    def fresh(self, value: Value, owner: str | None = None) -> Tensor:
        """A new fake tensor that holds the value. This mode must be on."""
        with without_top_mode():
            tensor = torch.empty(value.shape, dtype=value.dtype, device=self.device)
        return self.bind(tensor, Alias(value, owner))

    def passes_tangents(self) -> bool:
        return self.has_tangents and not torch.is_inference_mode_enabled()

    def alias(self, tensor: Tensor) -> Alias:
        tensor = self.stand_in(tensor)
        if id(tensor) not in self._aliases:
            self.refuse("a tensor is used that no attribute, closure or global of the step holds")
            self._bind_unknown(tensor)
        return self._aliases[id(tensor)][1]

    def stand_in(self, tensor: Tensor) -> Tensor:
        return self.stand_ins[id(tensor)][1] if id(tensor) in self.stand_ins else tensor

    def refuse(self, what: str) -> None:
        self.refusals.append((_user_line(), what))
        if len(self.refusals) > _MOST_REFUSALS:
            raise Abandoned

    def select(self, tensor: Tensor, dim: int, index: Tensor) -> Tensor:
        """The view at an index that is a tensor, which PyTorch would have to read in Python."""
        self.note_place()
        with without_top_mode():
            picked = tensor.select(dim, 0)
        base, position = self._operand(tensor), self.alias(index).read()

        def take(source: Value, _: object = None) -> Value:
            value = self._each(f"{{}}[{':, ' * dim}{position}]", "select", source)
            value = dataclasses.replace(value, shape=tuple(picked.shape))
            return self.text.derive(value, "select", self=source, index=position)

        def put(new: Value, old: Value) -> Value:
            indices = spell([None] * dim + [position])
            value = self._each(f"index_put({{}}, {indices}, {{}})", "written", old, new)
            return self.text.derive(value, "index_put", self=old, indices=position, values=new)

        return self.bind(picked, View(take(base.read()), base, take, put))

    def note_place(self) -> str:
        self.text.place = "".join(filter(str.isprintable, os.path.basename(_user_line())))
        return self.text.place

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        schema = schema_of(func)
        name = schema.name.partition("::")[2]
        if name in ("lift_fresh", "lift_fresh_copy") and not is_fake(args[0]):
            return self._constant(args[0])
        args, kwargs = map_tensors(self.stand_in, (args, kwargs or {}))
        if name in _QUERIES or func.namespace == "profiler":
            return func(*args, **kwargs)
        self.note_place()
        try:
            return self._record(func, name, args, kwargs)
        except Unsupported as trouble:
            self.refuse(f"{func} {trouble}")
            return self._pass_over(func, args, kwargs)

    def _record(self, func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
        parameters = schema_of(func).arguments
        written = [p.name for p in parameters if p.alias_info and p.alias_info.is_write]
        if func.namespace not in ("aten", "prims"):
            raise Unsupported("is not an op of ATen")
        if name == "_local_scalar_dense":
            return self._number(args[0])
        if name in ("detach", "detach_"):
            detached = self._detached(self.alias(args[0]))
            return self.bind(args[0] if written else func(*args), detached)
        if written and torch.Tag.inplace_view in func.tags:
            view = self._again(getattr(torch.ops.aten, name[:-1]), *args, **kwargs)
            return self.bind(func(*args, **kwargs), self.alias(view))
        if written == ["self"] and isinstance(args[0], Tensor):
            return self._in_place(func, name, args, kwargs)
        if written == ["out"]:
            out, packet = kwargs["out"], func.overloadpacket
            result = self._again(packet, *args, **{k: v for k, v in kwargs.items() if k != "out"})
            if result.shape != out.shape:
                raise Unsupported("resizes its 'out'")
            return self._again(out.copy_, result)
        result = NotImplemented if written else self._from_table(func, name, args, kwargs)
        if result is NotImplemented:
            result = self._taken_apart(func, name, args, kwargs)
        if result is NotImplemented:
            raise Unsupported(_lack(func, args))
        return result

    def _again(self, call: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Follows the ops of a call that stands for the present op."""
        with self:
            return call(*args, **kwargs)

    def _taken_apart(self, func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
        if rewrite := ops.rewrite_of(func, name):  # whose parts need not be PyTorch's
            with self._autocast_if(self._casts_parts(func, args, kwargs)):
                return self._again(rewrite, *args, **kwargs)
        with self._autocast_if(bool(self.autocast) and casts.reaches_parts(func, self.device.type)):
            return self._again(decompose, func, args, kwargs)

    def _casts_parts(self, func: Any, args: Any, kwargs: dict[str, Any]) -> bool:
        kind, dtype = self.device.type, self.autocast
        return dtype is not None and casts.casts_parts(func, args, kwargs, kind, dtype)

    @contextmanager
    def _autocast_if(self, is_on: bool) -> Iterator[None]:
        """Autocast is off within a mode. This decides it for an op's parts, at any depth."""
        outer = self.autocast
        self.autocast = outer if is_on else None
        try:
            with torch.autocast(self.device.type, outer) if is_on else nullcontext():
                yield
        finally:
            self.autocast = outer

    def _op(self, func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> ops.Op:
        schema = schema_of(func)
        given = dict(zip([p.name for p in schema.arguments], args, strict=False)) | kwargs
        arguments = {p.name: given.get(p.name, p.default_value) for p in schema.arguments}
        operand = functools.partial(self._operand, is_discrete=name in _DISCRETE)
        values = map_tensors(lambda tensor: operand(tensor).read(), arguments)
        chosen = {p.name for p in schema.arguments if _differs(arguments[p.name], p.default_value)}
        run = functools.cache(lambda: func(*args, **kwargs))
        return ops.Op(name, schema.overload_name, values, chosen, self.text, self.seed, run)

    def _from_table(self, func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
        if not ops.has_entry(name, schema_of(func).overload_name):
            return NotImplemented
        if self._casts_parts(func, args, kwargs):
            return NotImplemented
        op = self._op(func, name, args, kwargs)
        values = ops.translate(op)
        if values is NotImplemented:
            return NotImplemented
        for tensor, value in zip(leaves_of(op.result), values, strict=True):
            self.bind(tensor, self._view(op, args[0], value) if func.is_view else Alias(value))
        return op.result

    def _view(self, op: ops.Op, base: Tensor, value: Value) -> View:
        first = next(iter(op.arguments))
        return View(
            value,
            self._operand(base),
            lambda source, _: ops.translate(op.given(**{first: source}))[0],
            lambda new, old: ops.write_back(op.given(**{first: old}), new),
        )

    def _in_place(self, func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Tensor:
        pure = f"__{name[3:]}" if name.startswith("__i") else name.removesuffix("_")
        target: Tensor = args[0]
        values = NotImplemented
        if ops.has_entry(pure, schema_of(func).overload_name):
            op = self._op(func, pure, args, kwargs)
            values = ops.translate(op)
        if values is NotImplemented:
            if not hasattr(torch.ops.aten, pure):
                raise Unsupported(_lack(func, args))
            result = self._again(getattr(torch.ops.aten, pure), *args, **kwargs)
            return self._again(target.copy_, result) if result is not target else target
        self._operand(target).write(values[0])
        return target

    def _operand(self, tensor: Tensor, is_discrete: bool = False) -> Alias:
        """Under `no_grad` an op's operands have no gradients, and in inference mode no tangents."""
        alias, stops_gradients = self.alias(tensor), self.has_gradients > torch.is_grad_enabled()
        is_smooth = not is_discrete and (tensor.is_floating_point() or tensor.is_complex())
        if self.backward and not self.backward.is_tracked and is_smooth:
            return self._detached(alias, "once", "once_written")
        if not self.passes_tangents():
            return self._detached(alias) if stops_gradients or self.has_tangents else alias
        if not stops_gradients:
            return alias
        if not is_smooth:
            return self._detached(alias)
        return self._detached(alias, "untracked", "untracked_write")

    def _detached(self, base: Alias, read: str = "detach", write: str = "overwritten") -> View:
        """A write to either changes what the other holds, but not where its gradient goes."""

        def follow(new: Value, old: Value) -> Value:
            if not (old.dtype.is_floating_point or old.dtype.is_complex):
                return new
            value = self._each(write + "({}, {})", "written", old, new)
            return self.text.derive(value, "alias", self=new)

        value = self._each(read + "({})", "detach", base.read())
        return View(self.text.derive(value, "alias", self=base.read()), base, follow, follow)

    def _each(self, template: str, wish: str, *values: Value) -> Value:
        """Applies the template to the real parts, and to the imaginary parts if there are any."""
        columns = zip(*[value.parts for value in values], strict=True)
        real, *rest = [self.text.let(template.format(*parts), wish) for parts in columns]
        return dataclasses.replace(values[0], name=real, imaginary=rest[0] if rest else None)

    def _constant(self, real: Tensor) -> Tensor:
        with without_modes():
            number, kept = real.item() if real.numel() == 1 else None, real.to(self.device).clone()
        shape, dtype = tuple(real.shape), real.dtype
        if number is None:
            name = self.text.variable("constant")
            self.constants[name] = kept
            value = unpacked(self.text, name, shape, dtype)
        else:
            parts = (number.real, number.imag) if dtype.is_complex else (number,)
            filled = [f"full({spell(shape)}, {spell(x)}, {spell(dtype)})" for x in parts]
            real_part, *rest = [self.text.let(x, "constant") for x in filled]
            value = self.text.derive(
                Value(real_part, shape, dtype, *rest), "scalar_tensor", s=number
            )
            self._numbers[value] = number
        return self.bind(torch.empty(shape, dtype=dtype, device=real.device), Alias(value))

    def _number(self, tensor: Tensor) -> Any:
        value = self.alias(tensor).read()
        if value in self._numbers:
            return self._numbers[value]
        if value.dtype == torch.bool and _is_validating():
            self.text.require(value.name, "an argument of a distribution is not valid")
            return True
        self.refuse("a tensor's value is read in Python, as by `if` or `item()`: use torch.where")
        return False if tensor.dtype == torch.bool else 1.0 if tensor.is_floating_point() else 1

    def _pass_over(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """Makes up the results of an op that was refused, so that later ones are found too."""
        try:
            result = func(*args, **kwargs)
        except Exception:  # its shapes depend on data
            with without_modes():
                args, kwargs = map_tensors(_ones_like, (args, kwargs))
                real = func(*args, **kwargs)
            result = map_tensors(
                lambda x: torch.empty(x.shape, dtype=x.dtype, device=self.device), real
            )
        for tensor in leaves_of(result):
            if isinstance(tensor, Tensor) and id(tensor) not in self._aliases:
                self._bind_unknown(tensor)
        return result

    def _bind_unknown(self, tensor: Tensor) -> None:
        name = self.text.variable("unknown")
        imaginary = name if tensor.is_complex() else None
        self.bind(tensor, Alias(Value(name, tuple(tensor.shape), tensor.dtype, imaginary)))


def unpacked(text: Text, name: str, shape: tuple[Any, ...], dtype: torch.dtype) -> Value:
    """The value of a parameter. A complex one comes with its parts along a last dimension."""
    if not dtype.is_complex:
        return Value(name, shape, dtype)
    real, imaginary = (text.let(f"{name}[..., {i}]", f"{name}_{x}") for i, x in enumerate("ri"))
    return Value(real, shape, dtype, imaginary)


def _differs(value: Any, default: Any) -> bool:
    return type(value) not in (type(None), bool, int, float, str, list) or value != default


def _ones_like(tensor: Tensor) -> Tensor:
    return torch.ones([int(size) for size in tensor.shape], dtype=tensor.dtype)


def _lack(func: Any, args: Any) -> str:
    if torch.Tag.dynamic_output_shape in func.tags:
        return "gives a shape that depends on data"
    if any(isinstance(x, Tensor) and x.is_complex() for x in leaves_of(args)):
        return "is not supported for complex numbers"
    return "is not supported"
