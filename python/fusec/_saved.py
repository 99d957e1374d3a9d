"""The form of a saved value on its way from one call of the operator to another.

PyTorch specialises a graph on whether each size of a tensor is 0, 1 or more, and a saved value may
have a size such as `T % 16`. So it travels as one row of at least two elements. Its true sizes are
integer operands of the backward call, on which nothing is specialised.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

_LEAST_LENGTH = 2


class Saved:
    """A row, and the shape of the value that it holds."""

    def __init__(self, row: Tensor, shape: tuple[Any, ...]) -> None:
        self.row, self.shape = row, shape


def row_length(shape: Sequence[Any]) -> Any:
    return torch.sym_max(math.prod(shape), _LEAST_LENGTH)


def as_row(value: Tensor) -> Tensor:
    """A view, unless the value is so small that it must be padded."""
    row, lack = value.reshape(-1), _LEAST_LENGTH - value.numel()
    return torch.cat([row, row.new_zeros(lack)]) if lack > 0 else row


def in_shape(value: Any) -> Any:
    """Gives a `Saved` as a view in its true shape, and any other value as it is."""
    if not isinstance(value, Saved):
        return value
    count = math.prod(value.shape)
    return (value.row[:count] if count < _LEAST_LENGTH else value.row).view(value.shape)
