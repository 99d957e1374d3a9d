"""What a step asks of tensors that never becomes an ATen op."""

from typing import Any

import torch
from torch import Tensor

from fusec._scan.recorder import Abandoned, Recorder
from fusec._torch_private import is_grad_switch, map_tensors

_DROPPED = {
    "register_hook": "a hook on a tensor would not run: use a torch.autograd.Function",
    "retain_grad": "retain_grad() would have no effect",
    "__set__": "an attribute of a tensor, such as `data`, is assigned",
}
_READS = {"tolist", "numpy", "__array__", "__dlpack__", "__deepcopy__", "apply_", "map_"}
_INTEGERS = (torch.int64, torch.int32)
_DIFFERENTIATES = (torch.autograd.grad, torch.autograd.backward, Tensor.backward)


class Calls(torch.overrides.TorchFunctionMode):
    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self._recorder = recorder

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        recorder, name = self._recorder, getattr(func, "__name__", "")
        if getattr(func, "__self__", None) is Tensor.requires_grad and name == "__get__":
            return self._requires_grad(args[0])
        if getattr(func, "__self__", None) is Tensor.grad and name == "__get__":
            return recorder.refuse("a tensor's `grad` is read: keep it in an attribute of its own")
        if name in _DROPPED:
            return recorder.refuse(_DROPPED[name])
        if name in _READS:
            recorder.refuse(f"a tensor's values are read in Python, by {name}")
            raise Abandoned
        if any(func is known for known in _DIFFERENTIATES):
            recorder.refuse("a gradient is taken within the step")
            raise Abandoned
        if recorder.backward and is_grad_switch(func):
            recorder.backward.note_switch()
        kind = recorder.device.type
        is_cast = kind != "meta" and torch.is_autocast_enabled(kind)
        recorder.autocast = torch.get_autocast_dtype(kind) if is_cast else None
        # A real tensor would give its sizes as plain numbers, even those that are left open.
        args, kwargs = map_tensors(recorder.stand_in, (args, kwargs or {}))
        if name in ("__getitem__", "__setitem__"):
            args = *self._without_scalars(*args[:2]), *args[2:]
        return func(*args, **kwargs)

    def _without_scalars(self, x: Tensor, index: Any) -> tuple[Tensor, Any]:
        """Applies those indices that are tensors of rank 0, and gives the others."""
        items = index if isinstance(index, tuple) else (index,)
        for at, item in enumerate(items):
            if isinstance(item, Tensor) and item.dim() == 0 and item.dtype in _INTEGERS:
                if any(other is ... for other in items[:at]):
                    dim = x.dim() - sum(map(_dims_taken, items[at:]))
                else:
                    dim = sum(map(_dims_taken, items[:at]))
                picked = self._recorder.select(x, dim, item)
                return self._without_scalars(picked, items[:at] + items[at + 1 :])
        return x, index

    def _requires_grad(self, tensor: Tensor) -> bool:
        """Any float that the step computes may come to need a gradient."""
        if id(tensor) in self._recorder.stand_ins:
            return tensor.requires_grad
        return self._recorder.has_gradients and (tensor.is_floating_point() or tensor.is_complex())


def _dims_taken(index: Any) -> int:
    if isinstance(index, Tensor) and index.dtype in (torch.bool, torch.uint8):
        return index.dim()
    return 0 if index is None or index is ... or isinstance(index, bool) else 1
