"""The layers' public names stay, and those that earlier versions saved keep opening."""

import inspect
import io
from pathlib import Path

import pytest
import torch

import fusec.nn

SURFACE = Path(__file__).parents[2] / "surface"
each_format = pytest.mark.parametrize("folder", sorted(SURFACE.glob("stored/*")))


def test_the_layers_are_as_pinned(python):
    python(SURFACE / "check.py", "layers")


@each_format
def test_pickled_layers_give_what_they_gave_and_still_train(folder):
    for layer, given, expected in torch.load(folder / "layers.pt", weights_only=False):
        torch.testing.assert_close(layer(*given), expected)
        x = given[0].clone().requires_grad_()
        result = layer.train()(x, *given[1:])
        (result[0] if isinstance(result, tuple) else result).sum().backward()
        assert x.grad.abs().sum() > 0


@each_format
def test_state_dicts_load_into_new_layers(folder):
    calls = torch.load(folder / "layers.pt", weights_only=False)
    states = torch.load(folder / "state_dicts.pt", weights_only=True)
    for (old, given, expected), state in zip(calls, states, strict=True):
        layer = rebuilt(old).eval()
        layer.load_state_dict(state)
        torch.testing.assert_close(layer(*given), expected)


def rebuilt(old):
    """A layer of today's making, with the old one's options and weights of its own."""
    if isinstance(old, fusec.nn.CrossEntropyLoss):
        return type(old)(torch.ones(3), label_smoothing=old.label_smoothing)
    names = set(inspect.signature(type(old)).parameters) - {"device", "dtype", "nonlinearity"}
    return type(old)(**{name: getattr(old, name) for name in names})


def test_a_new_pickle_names_nothing_private():
    layers = [getattr(fusec.nn, name)(3, 2) for name in ("RNN", "GRU", "LSTM", "GRUCell")]
    layers.append(fusec.nn.Recurrent("fn cell(x, h, w: [H, I]) { return h + linear(x, w) }", 3, 2))
    torch.save(layers, file := io.BytesIO())
    file.seek(0)
    names = torch.serialization.get_unsafe_globals_in_checkpoint(file)
    assert "fusec.nn.Recurrent" in names
    assert [name for name in names if "._" in name] == []
