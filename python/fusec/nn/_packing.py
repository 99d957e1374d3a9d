"""A PackedSequence as a padded batch with lengths."""

import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence


class Packing:
    """The padded batch keeps the packed order of rows, which is by falling length."""

    def __init__(self, packed: PackedSequence) -> None:
        self.packed = packed
        self.steps, self.rows = len(packed.batch_sizes), int(packed.batch_sizes[0])
        is_real = torch.arange(self.rows, device="cpu") < packed.batch_sizes[:, None]
        self.lengths = is_real.sum(0)
        self.places = is_real.flatten().nonzero()[:, 0].to(packed.data.device)

    def pad(self, data: Tensor) -> Tensor:
        padded = data.new_zeros(self.steps * self.rows, data.shape[1])
        return padded.index_copy_(0, self.places, data).view(self.steps, self.rows, -1)

    def pack(self, padded: Tensor) -> Tensor:
        return padded.flatten(0, 1).index_select(0, self.places)

    def sort(self, state: Tensor) -> Tensor:
        order = self.packed.sorted_indices
        return state if order is None else state.index_select(1, order)

    def unsort(self, state: Tensor) -> Tensor:
        order = self.packed.unsorted_indices
        return state if order is None else state.index_select(1, order)
