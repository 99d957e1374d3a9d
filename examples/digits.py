"""Trains a custom cell on scikit-learn's handwritten digits, reading each image row by row.

The same cell is then trained as an eager PyTorch loop, from the same weights and batches.
"""

import copy
import time

import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import Tensor
from torch.nn.functional import cross_entropy, layer_norm, linear, selu

import fusec.nn

# One gate, a normalised state product and SELU: no library has this cell.
CELL = """
fn cell(x, h, w_x: [2*H, I], w_h: [2*H, H], b: [2*H]) {
  z, n = chunk(linear(x, w_x, b) + layer_norm(linear(h, w_h)), 2)
  return lerp(h, selu(n), sigmoid(z))
}
"""
HIDDEN, EPOCHS, BATCH = 64, 20, 32


class Fused(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.rnn = fusec.nn.Recurrent(CELL, 8, HIDDEN, batch_first=True)
        self.head = torch.nn.Linear(HIDDEN, 10)

    def forward(self, images: Tensor) -> Tensor:
        _, h = self.rnn(images)
        logits: Tensor = self.head(h[0])
        return logits


class Eager(torch.nn.Module):
    def __init__(self, fused: Fused) -> None:
        super().__init__()
        self.weights = torch.nn.ParameterList(copy.deepcopy(fused.rnn).parameters())
        self.head = copy.deepcopy(fused.head)

    def forward(self, images: Tensor) -> Tensor:
        w_x, w_h, b = self.weights
        h = images.new_zeros(len(images), HIDDEN)
        for row in linear(images, w_x, b).unbind(1):
            z, n = (row + layer_norm(linear(h, w_h), [2 * HIDDEN])).chunk(2, 1)
            h = torch.lerp(h, selu(n), z.sigmoid())
        logits: Tensor = self.head(h)
        return logits


def train(model: torch.nn.Module, images: Tensor, labels: Tensor) -> float:
    """Gives the seconds that it took."""
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, EPOCHS)
    order = torch.Generator().manual_seed(0)
    start = time.perf_counter()
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(images), generator=order).split(BATCH):
            optimizer.zero_grad()
            cross_entropy(model(images[batch]), labels[batch]).backward()
            optimizer.step()
        schedule.step()
    return time.perf_counter() - start


def warm_up(model: torch.nn.Module, images: Tensor, labels: Tensor) -> float:
    """Runs both sizes of batch, which compiles the cell. Gives the seconds that it took."""
    start = time.perf_counter()
    for size in (BATCH, len(images) % BATCH):
        cross_entropy(model(images[:size]), labels[:size]).backward()
    return time.perf_counter() - start


def main() -> None:
    digits = load_digits()
    images, labels = torch.tensor(digits.images / 16).float(), torch.tensor(digits.target)
    seen, unseen = train_test_split(range(len(images)), test_size=0.25, random_state=0)
    torch.set_num_threads(1)  # the model is too small to gain from more
    torch.manual_seed(0)
    fused = Fused()
    for name, model in {"fusec": fused, "eager": Eager(fused)}.items():
        first = warm_up(model, images[seen], labels[seen])
        seconds = train(model, images[seen], labels[seen])
        with torch.no_grad():
            accuracy = (model(images[unseen]).argmax(1) == labels[unseen]).float().mean()
        print(
            f"{name}  {accuracy:.1%} of the test digits, trained in {seconds:.2f} s "
            f"(and {first:.2f} s for the first calls)"
        )


if __name__ == "__main__":
    main()
