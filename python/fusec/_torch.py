"""Calls once PyTorch has been imported. Nothing imports this before then."""

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, get_num_threads, is_grad_enabled
from torch._C import _are_functorch_transforms_active, _get_tracing_state, _len_torch_dispatch_stack
from torch._C._dynamo.guards import _empty_strided_cpu  # type: ignore[attr-defined]
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling

from fusec import _blocks, _core, _numpy
from fusec._autograd import run
from fusec._core import Error
from fusec._program import ELEMENT_TYPES
from fusec._subclasses import copy_attributes

if TYPE_CHECKING:
    from fusec._function import Function

__all__ = [
    "DTYPES",
    "Tensor",
    "call",
    "dress",
    "first_of_subclass",
    "get_num_threads",
    "problem_with",
]

Values = tuple[Any, ...]
DTYPES: dict[str, torch.dtype] = {
    ours: getattr(torch, name) for name, ours in ELEMENT_TYPES.items()
}

_ALIGNMENT = 64
_PLAIN = _numpy.PLAIN | {Tensor, torch.nn.Parameter}


def call(function: "Function", args: Values) -> Values:
    if is_dynamo_compiling():
        import fusec._tracing

        return fusec._tracing.call(function, args)
    if _PLAIN.issuperset(map(type, args)) and not _is_watched():
        kernel = function._kernel(get_num_threads())
        if not is_grad_enabled():
            return kernel.run(args)
        return run(kernel, args, function._gradients, function._checkpoint)
    return _call_unusual(function, args)


def _is_watched() -> bool:
    """Whether some part of PyTorch expects to see each op."""
    return bool(
        _len_torch_dispatch_stack()
        or _get_tracing_state()
        or _are_functorch_transforms_active()
        or forward_ad._current_level >= 0
    )


def _call_unusual(function: "Function", args: Values) -> Values:
    """Some argument is a constant or of a subclass, or the call is being watched."""
    tensors = [value for value in args if isinstance(value, Tensor)]
    if not tensors:
        return _numpy.call(function, args, get_num_threads())
    source, is_watched = None, _is_watched()
    if not _PLAIN.issuperset(map(type, tensors)):
        source = first_of_subclass(tensors)
        is_watched = is_watched or any(map(_has_own_dispatch, tensors))
        args = tuple(map(_strip, args))
    results = _call_watched(function, args) if is_watched else _call_converted(function, args)
    return results if source is None else tuple(dress(result, source) for result in results)


def _call_converted(function: "Function", args: Values) -> Values:
    values = tuple(
        value
        if type(value) in _PLAIN or isinstance(value, _numpy.Array)
        else function._convert(value, parameter)
        for value, parameter in zip(args, function._parameters, strict=True)
    )
    kernel = function._kernel(get_num_threads())
    if not is_grad_enabled():
        return kernel.run(values)
    return run(kernel, values, function._gradients, function._checkpoint)


def _call_watched(function: "Function", args: Values) -> Values:
    if _are_functorch_transforms_active():
        raise Error("the transforms of torch.func, such as vmap and grad, are not supported")
    if _get_tracing_state():
        raise Error("torch.jit.trace is not supported: use torch.export or torch.compile")
    for value, parameter in zip(args, function._parameters, strict=True):
        if isinstance(value, Tensor) and forward_ad.unpack_dual(value).tangent is not None:
            raise Error(f"argument '{parameter.name}' has a tangent, but there is no forward mode")
    import fusec._tracing

    return fusec._tracing.call(function, args)


# Subclasses.


def _has_own_dispatch(tensor: Tensor) -> bool:
    """Such a tensor, as a fake one is, need have no memory."""
    return type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__


def first_of_subclass(values: Any) -> Tensor | None:
    """A Parameter does not count, as it does not for PyTorch's own ops."""
    for value in values:
        if isinstance(value, Tensor) and type(value) is not Tensor:
            if not isinstance(value, torch.nn.Parameter) and not _has_own_dispatch(value):
                return value
    return None


def _strip(value: Any) -> Any:
    if type(value) in _PLAIN or not isinstance(value, Tensor) or _has_own_dispatch(value):
        return value
    return Tensor.as_subclass(value, Tensor)


def dress(result: Tensor, source: Tensor) -> Tensor:
    """The result, with the class and the attributes of the source."""
    dressed = Tensor.as_subclass(result, type(source))
    copy_attributes(source, dressed)
    return dressed


# What the extension needs of PyTorch.


def problem_with(tensor: Tensor) -> str | None:
    if not (tensor.is_cpu or (tensor.is_cuda and torch.version.hip is None)):
        return f"is on the device '{tensor.device}', not on the CPU or an NVIDIA GPU"
    if tensor.is_nested or tensor.layout != torch.strided:
        return f"is not a dense tensor: it is {'nested' if tensor.is_nested else tensor.layout}"
    if tensor.dtype not in DTYPES.values():
        return (
            f"has the element type {tensor.dtype}, which is not one of {', '.join(ELEMENT_TYPES)}"
        )
    if tensor.dim() > _numpy.MAX_RANK:
        return f"has rank {tensor.dim()}, but the most is {_numpy.MAX_RANK}"
    return None


def _repair(tensor: Tensor, name: str) -> Tensor:
    if problem := problem_with(tensor):
        raise Error(f"argument '{name}' {problem}")
    if tensor._is_zerotensor():
        return torch.zeros((), dtype=tensor.dtype, device=tensor.device).expand(tensor.shape)
    if not torch._C._has_storage(tensor) or tensor.untyped_storage().nbytes() == 0:
        raise Error(f"argument '{name}' has no memory of its own to read")
    # It is misaligned, or lazily negated.
    return tensor.detach().clone()


def _empty_together(wanted: list[tuple[tuple[int, ...], torch.dtype, int]]) -> list[Tensor]:
    rooms = [-(-size // _ALIGNMENT) * _ALIGNMENT for _, _, size in wanted]
    parts = torch.from_numpy(_blocks.lease(sum(rooms))).split(rooms)
    return [
        part[:size].view(dtype).view(shape)
        for part, (shape, dtype, size) in zip(parts, wanted, strict=True)
    ]


def _empty_on_gpu(shape: tuple[int, ...], dtype: torch.dtype, gpu: int) -> Tensor:
    return torch.empty(shape, dtype=dtype, device=torch.device("cuda", gpu))


def _current_stream(gpu: int) -> int:
    return torch._C._cuda_getCurrentRawStream(gpu)  # only a build for CUDA has it


def tell_extension() -> None:
    _core.use_torch_on_gpus(_empty_on_gpu, _current_stream)
    _core.use_torch(
        Tensor,
        DTYPES,
        _empty_strided_cpu,  # a quarter of the cost of torch.empty, and deaf to the default device
        _repair,
        torch._C._to_dlpack,
        getattr(Tensor, "__dlpack_c_exchange_api__", None),
        _empty_together,
    )


tell_extension()
