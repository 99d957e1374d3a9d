"""Compares results and gradients with loops that visit one tap at a time.

usage: compare.py conv|pool [FLAG OF FUSEC RUN]...
"""

import subprocess
import sys

import numpy as np

RANDOM = np.random.default_rng(0)

# The shapes of x and the weight, the groups, and for each dimension (stride, padding, dilation).
CONVOLUTIONS = [
    ((2, 3, 37), (9, 3, 4), 1, [(1, 5, 2)]),
    ((2, 1, 50), (10, 1, 8), 1, [(4, 0, 1)]),
    ((2, 30, 6, 14), (17, 30, 3, 3), 1, [(1, 1, 1), (1, 1, 1)]),
    ((3, 4, 9, 8), (18, 2, 2, 3), 2, [(3, 0, 2), (2, 2, 1)]),
    ((2, 5, 7, 7), (5, 1, 3, 3), 5, [(2, 1, 1), (2, 1, 1)]),
    ((1, 4, 4, 5, 6), (6, 2, 2, 1, 3), 2, [(1, 1, 2), (2, 0, 1), (1, 2, 1)]),
]

# The shape of x, `ceil_mode`, and for each dimension (kernel, stride, padding, dilation).
POOLINGS = [
    ((2, 2, 45), True, [(12, 5, 3, 1)]),
    ((1, 3, 7), True, [(2, 4, 1, 1)]),
    ((2, 2, 9, 20), False, [(3, 1, 1, 2), (3, 2, 1, 1)]),
    ((1, 2, 5, 6, 7), True, [(2, 2, 0, 1), (3, 2, 1, 1), (2, 1, 1, 1)]),
]


def normal(shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def plane(array, index):
    """A view of the first two dimensions, at this index in the rest."""
    return array[(..., *index)]


def taps_of(place, sizes, window):
    """Each tap of the window at `place` that lies in x, and the index that it has there."""
    for tap in np.ndindex(*(kernel for kernel, *_ in window)):
        index = [o * s - p + k * d for o, k, (_, s, p, d) in zip(place, tap, window, strict=True)]
        if all(0 <= i < size for i, size in zip(index, sizes, strict=True)):
            yield tap, tuple(index)


def count_windows(size, kernel, stride, padding, dilation, ceil_mode=False):
    room = size + 2 * padding - (kernel - 1) * dilation - 1
    overhangs = ceil_mode and room % stride and (room // stride + 1) * stride < size + padding
    return room // stride + 1 + bool(overhangs)


def places_of(x, window, ceil_mode=False):
    pairs = zip(x.shape[2:], window, strict=True)
    return tuple(count_windows(size, *settings, ceil_mode) for size, settings in pairs)


def compare(name, tensors, dy, settings, expected):
    np.savez("in.npz", **tensors)
    np.save("dy.npy", dy)
    words = ["--cotangent", "out=dy.npy", *(f"{key}={value}" for key, value in settings.items())]
    command = ["fusec", "run", "--fn", name, "--grad", "--inputs", "in.npz", "-o", "out", *words]
    subprocess.run(command + sys.argv[2:], check=True)
    for key, wanted in expected.items():
        found = np.load(f"out/{key}.npy")
        assert found.shape == wanted.shape, (command, key)
        np.testing.assert_allclose(found, wanted, 1e-4, 1e-4, err_msg=f"{key} of {command}")


def convolution(x_shape, weight_shape, groups, steps):
    x, weight = normal(x_shape), normal(weight_shape)
    window = [(kernel, *step) for kernel, step in zip(weight_shape[2:], steps, strict=True)]
    dy = normal((len(x), len(weight), *places_of(x, window)))
    y, dx, dw = np.zeros(dy.shape), np.zeros(x.shape), np.zeros(weight.shape)
    channels = np.split(np.arange(x.shape[1]), groups)
    outputs = np.split(np.arange(len(weight)), groups)
    for place in np.ndindex(*dy.shape[2:]):
        for tap, index in taps_of(place, x.shape[2:], window):
            for c, o in zip(channels, outputs, strict=True):
                w, x_here, dy_here = plane(weight, tap)[o], plane(x, index), plane(dy, place)
                plane(y, place)[:, o] += x_here[:, c] @ w.T
                plane(dx, index)[:, c] += dy_here[:, o] @ w
                plane(dw, tap)[o] += dy_here[:, o].T @ x_here[:, c]
    settings = dict(zip(("stride", "padding", "dilation"), zip(*steps, strict=True), strict=True))
    compare(
        f"conv{len(steps)}d",
        {"x": x, "weight": weight},
        dy,
        settings | {"groups": groups},
        {"out": y, "grad_x": dx, "grad_weight": dw},
    )


def pool_settings(window, ceil_mode):
    names = "kernel_size", "stride", "padding", "dilation"
    return dict(zip(names, zip(*window, strict=True), strict=True), ceil_mode=ceil_mode)


def max_pooling(shape, ceil_mode, window):
    x = RANDOM.choice(np.float32([-np.inf, 0, 1, np.nan]), shape, p=[0.55, 0.2, 0.2, 0.05])
    dy = normal((*shape[:2], *places_of(x, window, ceil_mode)))
    y, dx = np.zeros(dy.shape), np.zeros(shape)
    for at in np.ndindex(*dy.shape):
        best = None
        for _, index in taps_of(at[2:], shape[2:], window):
            here = at[:2] + index
            if best is None or x[here] > x[best] or np.isnan(x[here]):
                best = here
        y[at] = x[best]
        dx[best] += dy[at]
    name, settings = f"max_pool{len(window)}d", pool_settings(window, ceil_mode)
    compare(name, {"x": x}, dy, settings, {"out": y, "grad_x": dx})


def average_pooling(shape, ceil_mode, window, counts_padding):
    x, window = normal(shape), [(*settings[:3], 1) for settings in window]
    dy = normal((*shape[:2], *places_of(x, window, ceil_mode)))
    y, dx = np.zeros(dy.shape), np.zeros(shape)
    padded = [size + 2 * settings[2] for size, settings in zip(shape[2:], window, strict=True)]
    unpadded = [(kernel, stride, 0, 1) for kernel, stride, *_ in window]
    for place in np.ndindex(*dy.shape[2:]):
        taps = list(taps_of(place, shape[2:], window))
        count = len(list(taps_of(place, padded, unpadded)) if counts_padding else taps)
        for _, index in taps:
            plane(y, place)[:] += plane(x, index) / count
            plane(dx, index)[:] += plane(dy, place) / count
    settings = pool_settings(window, ceil_mode) | {"count_include_pad": counts_padding}
    del settings["dilation"]
    compare(f"avg_pool{len(window)}d", {"x": x}, dy, settings, {"out": y, "grad_x": dx})


def response_norm(size):
    x, dy, channel = normal((2, 13, 5)), normal((2, 13, 5)), np.arange(13)
    distance = channel - channel[:, None]
    near = (-(size // 2) <= distance) & (distance <= (size - 1) // 2)
    base = 2 + 0.5 / size * (near @ x**2)
    dx = dy / base**0.75 - 0.75 / size * x * (near.T @ (dy * x / base**1.75))
    settings, expected = {"size": size, "alpha": 0.5, "k": 2}, {"out": x / base**0.75, "grad_x": dx}
    compare("local_response_norm", {"x": x}, dy, settings, expected)


if sys.argv[1] == "conv":
    for case in CONVOLUTIONS:
        convolution(*case)
else:
    for number, case in enumerate(POOLINGS):
        max_pooling(*case)
        average_pooling(*case, counts_padding=number % 2 == 0)
    response_norm(4)
    response_norm(11)
