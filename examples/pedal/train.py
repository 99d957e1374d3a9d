"""Trains pedal.fuse to sound like an overdrive pedal: train.py FOLDER.

It saves weights.safetensors there, and for trying the result a riff that it was not trained on:
dry.wav as it is played, wanted.wav through the pedal, and trained.wav through the model.
"""

import math
import sys
import wave
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor

import fusec

RATE, HIDDEN, STEPS = 16000, 16, 600


def pluck(samples: int, count: int) -> Tensor:
    """Notes of random pitch and loudness, as [samples, count]."""
    time = torch.arange(samples)[:, None, None] / RATE
    pitch = 80 * 2 ** (3 * torch.rand(count, 1))
    harmonic = torch.arange(1, 6)
    partials = torch.sin(2 * math.pi * pitch * harmonic * time) * torch.exp(-4 * harmonic * time)
    return 0.5 * torch.rand(count) * (partials / harmonic).sum(-1)


def overdrive(dry: Tensor) -> Tensor:
    """Stands for a recording of the real thing: lopsided clipping, and then a tone filter."""
    clipped = 0.5 * (torch.tanh(8 * dry + 0.3) - math.tanh(0.3))
    wet = [torch.zeros_like(clipped[0])]
    for sample in clipped:
        wet.append(torch.lerp(wet[-1], sample, 0.3))
    return torch.stack(wet[1:])


def error_to_signal(got: Tensor, wanted: Tensor) -> Tensor:
    return (got - wanted).square().sum() / wanted.square().sum()


def save_wav(path: Path, samples: Tensor) -> None:
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes((samples * 32768).round().clamp(-32768, 32767).short().numpy().tobytes())


def main(folder: Path) -> None:
    torch.manual_seed(0)
    process = fusec.load(Path(__file__).with_name("pedal.fuse")).process
    gates = 3 * HIDDEN
    shapes = {
        "w_ih": (gates, 1),
        "w_hh": (gates, HIDDEN),
        "b_ih": (gates,),
        "b_hh": (gates,),
        "w_out": (HIDDEN,),
    }
    weights = {name: (0.2 * torch.randn(shape)).requires_grad_() for name, shape in shapes.items()}

    def model(dry: Tensor) -> Tensor:
        wet: Tensor = process(dry, torch.zeros(dry.shape[1], HIDDEN), **weights)[0]
        return wet

    dry = pluck(256, 1024)
    wet = overdrive(dry)
    optimizer = torch.optim.Adam(weights.values())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.03, total_steps=STEPS)
    for _ in range(STEPS):
        batch = torch.randint(1024, (16,))
        optimizer.zero_grad()
        error_to_signal(model(dry[:, batch]), wet[:, batch]).backward()
        optimizer.step()
        schedule.step()

    riff = (pluck(RATE // 4, 8).T.reshape(-1, 1) * 32768).round() / 32768
    wanted, trained = overdrive(riff), model(riff).detach()
    print(f"the error is {error_to_signal(trained, wanted):.2%} of the signal")
    folder.mkdir(parents=True, exist_ok=True)
    save_file(weights, folder / "weights.safetensors")
    for name, samples in {"dry": riff, "wanted": wanted, "trained": trained}.items():
        save_wav(folder / f"{name}.wav", samples)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
