"""Fails unless two .npy files agree: compare.py GOT WANTED TOLERANCE."""

import sys

import numpy as np


def main(got_path: str, wanted_path: str, tolerance: str) -> None:
    got, wanted = np.load(got_path), np.load(wanted_path)
    if got.shape != wanted.shape:
        sys.exit(f"{got_path} has the shape {got.shape}, not {wanted.shape}")
    error = np.abs(got - wanted).max()
    print(f"{got_path} differs by at most {error:.2g}")
    if not error <= float(tolerance):
        sys.exit(f"that is more than {tolerance}")


if __name__ == "__main__":
    main(*sys.argv[1:])
