"""Writes the samples that fusec itself saves into a folder of stored/, which has a model.fuse.

Do so in a new folder whenever a format changes. A folder that has been released is never touched.
"""

import os
import pickle
import subprocess
import sys

import numpy
import torch

import fusec
import fusec.nn

CELL = """
fn cell(x, h, c: [B, K], w: [H + K, I], u, p, seed, const training, const act) -> (h, c) {
  a, b = split(linear(x, w), (size(h, -1), K))
  return act(a + u * h), dropout(c + b, p, seed, training)
}
"""


def store_for_numpy() -> None:
    module = fusec.load("model.fuse")
    tensors = {}
    for dtype in "bool u8 i8 i16 i32 i64 f16 bf16 f32 f64".split():
        tensors[dtype] = fusec.Tensor([[0, 1, 2], [3, 4, 5]]).cast(dtype).transpose()
        tensors[dtype].label = dtype
    tensors["f32"].save("tensor.npy")
    objects = {
        "module": module,
        "function": module.model.with_options(checkpoint=True),
        "standard": fusec.std.selu,
        "tensors": tensors,
    }
    with open("objects.pickle", "wb") as file:
        pickle.dump(objects, file, protocol=4)
    command = "fusec run model.fuse --fn model --inputs inputs.npz --grad -o results"
    subprocess.run(command.split(), check=True)


def store_for_pytorch() -> None:
    torch.manual_seed(0)
    nn, x = fusec.nn, torch.randn(4, 2, 3)
    own = {"sizes": {"K": 1}, "shapes": {"u": "[H]"}, "arguments": {"act": "selu", "p": 0.5}}
    calls = [
        (nn.RNN(3, 2, nonlinearity="relu", batch_first=True), x),
        (nn.GRU(3, 2, 2, dropout=0.5, bidirectional=True, activation="selu", checkpoint=True), x),
        (nn.LSTM(3, 2, proj_size=1, activation="fn act(x) { return x * sigmoid(x) }"), x),
        (nn.RNNCell(3, 2, activation=fusec.std.softsign), x[0]),
        (nn.GRUCell(3, 2, bias=False), x[0]),
        (nn.LSTMCell(3, 2), x[0]),
        (nn.CrossEntropyLoss(torch.rand(3), label_smoothing=0.1), x[0], torch.tensor([2, 0])),
        (nn.Recurrent(CELL, 3, 2, bidirectional=True, **own), x),
    ]
    with torch.no_grad():
        torch.save([(m.eval(), given, m(*given)) for m, *given in calls], "layers.pt")
    torch.save([layer.state_dict() for layer, *_ in calls], "state_dicts.pt")


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    random = numpy.random.default_rng(0)
    shapes = {"x": (4, 2, 3), "w": (10, 8), "b": (10,)}
    floats = {name: random.uniform(-1, 1, shape).astype("f4") for name, shape in shapes.items()}
    numpy.savez_compressed("inputs.npz", lengths=[4, 2], **floats)
    store_for_numpy()
    store_for_pytorch()
