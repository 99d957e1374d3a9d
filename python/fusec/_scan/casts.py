"""Where autocast reaches within an op.

An op that autocast has a rule for runs without it once its operands are cast, and so does a kernel.
Any other composite op leaves it on for its parts: on a CPU, `einsum` is cast at its `bmm`.
"""

from typing import Any

import torch
from torch import Tensor

from fusec._torch_private import DispatchMode, decompose, has_kernel, leaves_of


def reaches_parts(op: Any, device: str) -> bool:
    return has_kernel(op, "CompositeImplicitAutograd") and not _has_rule(op, device)


def casts_parts(
    op: Any, args: Any, kwargs: dict[str, Any], device: str, dtype: torch.dtype
) -> bool:
    """Whether autocast gives some part other types than the op's own operands have."""
    if not reaches_parts(op, device):
        return False
    with _Parts(device, dtype) as parts:
        op(*args, **kwargs)
    return any(types != _float_types(args, kwargs) for types in parts.types)


def _has_rule(op: Any, device: str) -> bool:
    return has_kernel(op, f"Autocast{device.upper()}")


def _float_types(*nests: Any) -> set[torch.dtype]:
    return {x.dtype for x in leaves_of(nests) if isinstance(x, Tensor) and x.is_floating_point()}


class _Parts(DispatchMode):
    """Takes ops apart under autocast, and notes the operands' types of each that has a rule."""

    def __init__(self, device: str, dtype: torch.dtype) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.device, self.dtype = device, dtype
        self.types: list[set[torch.dtype]] = []

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if reaches_parts(func, self.device):
            with self, torch.autocast(self.device, self.dtype):
                return decompose(func, args, kwargs or {})
        if _has_rule(func, self.device):
            self.types.append(_float_types(args, kwargs))
        return func(*args, **kwargs or {})
