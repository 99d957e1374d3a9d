#!/usr/bin/env python3
"""Times a built WaveNet at one sample a call, for several ranges of dilations."""

import argparse
import statistics
import subprocess
import tempfile
from pathlib import Path

import numpy as np

LAYERS, CHANNELS = 10, 16
LAYER = """
fn layer(x, history, w, mix, const dilation) {
  window = cat((history, x[:, none]), 1)
  z = tanh(conv1d(window[none], w, dilation=dilation))[0, :, 0]
  return x + linear(z, mix), window[:, 1:]
}
"""
DRIVER = """
#include "net.h"
#include <stdio.h>
#include <time.h>

int main(void) {
    enum { SAMPLES = 50000 };
    static char scratch[NET_F_SCRATCH_BYTES];
    static _Alignas(64) net_f_state state;
    float x[1], y[1];
    struct timespec start, end;
    int status = net_init_scratch(scratch, sizeof scratch);
    for (int t = -SAMPLES; t < SAMPLES; t++) {
        if (t == 0)
            clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
        x[0] = (float)(t % 100) / 100;
        status |= net_f(scratch, &state, x, y);
    }
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &end);
    printf("%f", ((end.tv_sec - start.tv_sec) * 1e9 + (end.tv_nsec - start.tv_nsec)) / SAMPLES);
    return status;
}
"""


def source(dilations: list[int]) -> str:
    names = ", ".join(f"h{i}" for i in range(LAYERS))
    states = ", ".join(f"h{i}: [{CHANNELS}, {2 * d}]" for i, d in enumerate(dilations))
    steps = "; ".join(
        f"v, h{i} = layer(v, h{i}, w[{i}], mix[{i}], {d})" for i, d in enumerate(dilations)
    )
    return f"""{LAYER}
        fn f(x: [1], {states}, w, mix, ends) {{
          y = scan(xt in x) {{ v = xt * ends[0]; {steps}; yield sum(v * ends[1]) }}
          return y, {names}
        }}"""


def build(fusec: Path, folder: Path, dilations: list[int]) -> Path:
    folder.mkdir()
    shapes = {"w": (LAYERS, CHANNELS, CHANNELS, 3), "mix": (LAYERS, CHANNELS, CHANNELS)}
    for name, shape in (shapes | {"ends": (2, CHANNELS)}).items():
        np.save(folder / f"{name}.npy", np.random.default_rng(0).standard_normal(shape, "f4") / 8)
    (folder / "net.fuse").write_text(source(dilations))
    (folder / "main.c").write_text(DRIVER)
    flags = ["--inputs", ".", "--keep-state", "-o", "net.o"]
    subprocess.check_output([fusec, "build", "net.fuse", *flags], cwd=folder)
    subprocess.run(["cc", "-O2", "main.c", "net.o", "-o", "net"], cwd=folder, check=True)
    return folder / "net"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fusec", type=Path, default=Path(__file__).parents[1] / "build/bin/fusec")
    fusec = parser.parse_args().fusec.resolve()
    stacks = {f"all {d}": [d] * LAYERS for d in (1, 2, 4, 8, 64, 512, 4096)}
    stacks["1 to 512"] = [2**i for i in range(LAYERS)]
    with tempfile.TemporaryDirectory() as folder:
        programs = [build(fusec, Path(folder, name), stack) for name, stack in stacks.items()]
        rounds = [[float(subprocess.check_output([p])) for p in programs] for _ in range(9)]
    print("dilations  ns a sample")
    for name, times in zip(stacks, zip(*rounds, strict=True), strict=True):
        print(f"{name:10} {statistics.median(times):11.0f}")


if __name__ == "__main__":
    main()
