"""Compares parts of the public surface with the files beside this one, which pin them.

A line that has gone or changed breaks somebody's program. A new one is a promise for ever: if that
is meant, run this again with --update.
"""

import argparse
import difflib
import sys
from pathlib import Path

import in_c
import in_command
import in_python

HERE = Path(__file__).resolve().parent

PARTS = {
    "c": in_c.library,
    "command": in_command.flags,
    "environment": in_command.environment,
    "language": in_command.language,
    "numbers": in_command.numbers,
    "python": in_python.package,
    "layers": in_python.layers,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=PARTS)
    parser.add_argument("--build", type=Path, default=HERE.parents[1] / "build")
    parser.add_argument("--update", action="store_true", help="pin what is found")
    options = parser.parse_args()
    changes = []
    for part in options.parts:
        found, pin = list(PARTS[part](options.build.resolve())), HERE / f"{part}.txt"
        if options.update:
            pin.write_text("".join(f"{line}\n" for line in found))
        pinned = pin.read_text().splitlines()
        changes += difflib.unified_diff(pinned, found, pin.name, "this build", lineterm="", n=1)
    if changes:
        print(*changes, "", __doc__, sep="\n", file=sys.stderr)
    return int(bool(changes))


if __name__ == "__main__":
    sys.exit(main())
