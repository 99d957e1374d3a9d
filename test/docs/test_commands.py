"""The programs and the `fusec` commands on the pages work, and print what the pages show.

A `fuse` block is a whole file. A command that names a .fuse file which does not exist means the
block before it. In a `console` block a command starts with `$`, and its output follows.
"""

import math
import re
import shlex
import subprocess

import numpy as np
import pytest
from pages import PAGES, ROOT, blocks, name_of

LANGUAGES = {"c", "console", "fuse", "python", "pycon", "sh", "text"}
COMMAND = re.compile(r"(build/bin/)?fusec ")
NUMBER = re.compile(r"(-?\d+\.\d*(?:e[-+]\d+)?)")


def add_the_readers_files(folder):
    """Those that the README takes the reader to have."""
    shapes = {"w_ih": (6, 3), "w_hh": (6, 2), "b_ih": (6,), "b_hh": (6,)}
    np.savez(folder / "weights.npz", **{name: np.ones(s, "f4") for name, s in shapes.items()})
    np.save(folder / "x.npy", np.ones((5, 4, 3), "f4"))
    np.save(folder / "h.npy", np.ones((4, 2), "f4"))
    (folder / "examples").symlink_to(ROOT / "examples")


def is_alike(shown, printed):
    """The last digits of a number, and so its padding, depend on the processor."""
    ours, theirs = ([*map(str.split, NUMBER.split(text))] for text in (shown, printed))
    numbers = zip(ours[1::2], theirs[1::2], strict=False)
    return ours[::2] == theirs[::2] and all(
        math.isclose(float(a), float(b), rel_tol=1e-5, abs_tol=5e-7) for [a], [b] in numbers
    )


def commands(block):
    """Each with the output that is shown for it, or None."""
    text = block.text.replace("\\\n", "")
    if block.language == "console":
        return [tuple(part.split("\n", 1)) for part in re.split(r"(?m)^\$ ", text)[1:]]
    return [(line, None) for line in text.splitlines()] if block.language == "sh" else []


def run(folder, command):
    return subprocess.run(
        ["bash", "-o", "pipefail", "-c", command.removeprefix("build/bin/")],
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def check_command(folder, command, shown, program):
    for word in shlex.split(command, comments=True):
        if word.endswith(".fuse") and not (folder / word).exists():
            (folder / word).write_text(program)
    done = run(folder, command)
    assert done.returncode == int("error: " in (shown or "")), f"{command}\n{done.stdout}"
    assert shown is None or is_alike(shown, done.stdout), f"{command}\n{done.stdout}"


def check_program(folder, text):
    """Its names are looked up only in a call, but a call needs arguments that only a page knows."""
    (folder / "alone.fuse").write_text(text + "\nfn nothing_() { return 0 }")
    done = run(folder, "fusec explain alone.fuse --fn nothing_")
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_examples(page, tmp_path):
    add_the_readers_files(tmp_path)
    program = None
    for block in blocks(page):
        assert block.language in LANGUAGES, f"this block does not say what it is:\n{block.text}"
        if block.language == "fuse":
            check_program(tmp_path, program := block.text)
        for command, shown in commands(block):
            if COMMAND.match(command) and not re.search(r"--device[ =]cuda(?!.*--arch)", command):
                check_command(tmp_path, command, shown, program)
