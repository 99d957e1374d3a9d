"""With --keep-state, blocks of any length give what one call from states of zeros does."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from built import (
    Library,
    Status,
    area,
    assert_close,
    assert_nothing_written_around,
    random,
    reference,
)
from test_calls import X86, library_of

ECHO = """
fn f(x: [T, 3], line: [100, 3]) -> (y, line_n) {
  y = scan(xt in x) {
    out = xt + 0.5 * line[0]
    line = cat((line[1:], out[none]))
    yield out
  }
  return y, line
}
"""
# Two rings that turn at different speeds, a short history, a plain state and one in f16.
MIXED = """
fn f(x: [T, 3], far: [3, 512], near: [3, 2], line: [60], h: [3], slow: f16[3], w: [3, 3, 3])
    -> (y, last, far_n, near_n, line_n, h_n, slow_n) {
  y = scan(xt in x) {
    wide = cat((far, xt[:, none]), 1)
    a = tanh(conv1d(wide[none], w, dilation=256))[0]
    narrow = cat((near, a), 1)
    far, near = wide[:, 1:], narrow[:, 1:]
    h = tanh(h + conv1d(narrow[none], w)[0, :, 0])
    slow = maximum(slow, cast(xt, f16))
    yield h + slow
  }
  z = scan(v in reshape(y, (-1,))) { line = cat((v[none], line[:-1])); yield line[47] }
  return reshape(z, (T, 3)), line[7], far, near, line, h, slow
}
"""
# With many channels, even a short history is a ring. All of it is read, also by an inner scan.
SHORT = """
fn f(x: [T, 3], past: [2, 8]) -> (y, past_n) {
  y = scan(xt in x) {
    window = cat((past, pad(xt, (1, 4))[none]))
    total = zeros((8,))
    scan(row in window) { total = 0.5 * total + row }
    past = window[1:]
    yield total[1:4] + past[0, 1:4]
  }
  return y, past
}
"""
# The ring cannot stay as it is, since its first value is read in order.
PEEKING = ECHO.replace("y = scan", "x = x + 0 * line[5]\n  y = scan")
ZEROS = {
    ECHO: {"line": np.zeros((100, 3), "f4")},
    PEEKING: {"line": np.zeros((100, 3), "f4")},
    SHORT: {"past": np.zeros((2, 8), "f4")},
    MIXED: {
        name: np.zeros(shape, "f4")
        for name, shape in {"far": (3, 512), "near": (3, 2), "line": 60, "h": 3}.items()
    }
    | {"slow": np.zeros(3, "f2")},
}


def new_state(library) -> np.ndarray:
    size = 8 * int(re.search(r"opaque\[(\d+)\]", library.header.text)[1])
    state = area(size + 7)[7:]
    state[:] = 0
    return state


def values_for(library, arguments: dict, state: np.ndarray) -> dict:
    x = arguments["x"]
    like = {"y": x, "last": np.zeros((), "f4")}
    return library.prepare("f", {"T": len(x)}, arguments, like) | {"state": state}


@pytest.mark.parametrize("source", ZEROS, ids=["echo", "peeking", "short", "mixed"])
@pytest.mark.parametrize("flags, cuts", [([], [1, 1, 70, 900]), (["--dim=T=1"], range(1, 1100))])
def test_a_stream_in_blocks(source, flags, cuts):
    library = library_of(source, "--keep-state", *flags)
    assert set(library.header.names("m_f", "in_")) <= {"x", "w"}
    arguments = {"x": random(1100, 3), "w": random(3, 3, 3) / 2}
    expected = reference("own.fuse", "f", arguments | ZEROS[source])
    state, blocks = new_state(library), []
    for block in np.split(arguments["x"], cuts):
        values = values_for(library, arguments | {"x": block}, state)
        assert library("f", **values) == Status.OK
        blocks.append(values["out_y"].reshape(-1, 3))
    assert_close({"y": np.concatenate(blocks)}, expected)
    if "last" in expected:
        assert_close({"last": values["out_last"].reshape(())}, expected)
    assert_nothing_written_around(state)


def test_a_sample_writes_only_what_is_new():
    library = library_of(ECHO.replace("100", "48000"), "--keep-state")
    state = new_state(library)
    state[:] = np.random.default_rng(0).integers(1, 60, state.size)
    before = state.copy()
    assert library("f", **values_for(library, {"x": random(1, 3)}, state)) == Status.OK
    assert 0 < (state != before).sum() <= 3 * 4 + 8
    assert library.header.macros["M_F_SCRATCH_BYTES"] < 1000
    assert_nothing_written_around(state)


def test_a_counter_is_kept():
    source = """fn f(x: [T, 3], n: i64[]) -> (y, n_n) {
      y = scan(v in x * (n + 1)) { n = n + 1; yield v * n }
      return y, n
    }"""
    library = library_of(source, "--keep-state")
    state = new_state(library)
    for first in 0, 2, 4:
        values = values_for(library, {"x": np.ones((2, 3), "f4")}, state)
        assert library("f", **values) == Status.OK
        assert values["out_y"][::3].tolist() == [(first + 1) ** 2, (first + 1) * (first + 2)]


@pytest.mark.skipif(not X86, reason="only x86-64 has several versions of the code")
@pytest.mark.parametrize("length, channels", [(12, 2), (12, 4), (100, 2)])
def test_a_state_may_go_to_a_processor_that_runs_another_version(length, channels):
    source = ECHO.replace("xt + 0.5", "tanh(xt) + 0.5").replace("3]", f"{channels}]")
    Path("own.fuse").write_text(source.replace("100", str(length)))
    library, x = Library("own.fuse", "--keep-state"), random(250, channels)
    expected = reference("own.fuse", "f", {"x": x, "line": np.zeros((length, channels), "f4")})
    state, blocks = new_state(library), []
    for i, block in enumerate(np.split(x, 10)):
        values = values_for(library, {"x": block}, state)
        if i % 2:  # The third word of the scratch's head is the processor's level.
            values["scratch"][63:][16:24].view("i8")[0] = 1
        assert library("f", **values) == Status.OK
        blocks.append(values["out_y"].reshape(block.shape))
    assert_close({"y": np.concatenate(blocks)}, expected)


def test_a_bad_state_is_refused():
    library = library_of(ECHO, "--keep-state")
    state = new_state(library)
    values = values_for(library, {"x": random(4, 3)}, state)
    for change in {"state": 0}, {"state": state[1:]}, {"in_x": state[8:]}, {"out_y": state[-8:]}:
        assert library("f", **values | change) == Status.BAD_POINTER
    assert not state.any()


@pytest.mark.parametrize(
    "source, message",
    [
        (ECHO.replace("3]", "C]"), "'line' has the size C; fix it with --dim"),
        ("fn f(x: [T], n: i64[]) { scan(v in x[:n]) { n = n + 1 }; return n }", "depends on it"),
        ("fn f(x: [4]) { return x + 1 }", "has nothing to keep"),
        (
            "fn f(x: [T], h: []) { g = h; scan(v in x) { g, h = g + v, h * v }; return g, h }",
            "cannot tell which result to keep for 'h'",
        ),
    ],
)
def test_what_cannot_be_kept_is_refused(source, message):
    Path("own.fuse").write_text(source)
    command = ["fusec", "build", "own.fuse", "--keep-state", "-o", "m.o"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 1 and message in done.stderr
