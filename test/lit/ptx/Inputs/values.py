"""Runs each elementwise op on awkward values, on the GPU and in the interpreter."""

import subprocess
from pathlib import Path

import numpy as np

REALS = [0.0, -0.0, 1, -1, 0.5, 2.5, -3.5, 7, 1e-30, 88.5, -104, 65519.9, 2.0**31, -1e19]
REALS += [1 + 2.0**-8 + 2.0**-30, 1 + 2.0**-11 + 2.0**-30, np.inf, -np.inf, np.nan]  # near ties
ORDER = ["a < b", "a <= b", "a == b", "a != b", "where(a > b, a, b)"]
ARITHMETIC = ["-a", "abs(a)", "a + b", "a - b", "a * b", *ORDER]
ARITHMETIC += ["minimum(a, b)", "maximum(a, b)"]
CASTS = [f"cast(a, {to})" for to in ("bool", "u8", "i32", "i64", "f16", "bf16", "f32", "f64")]
INTEGER = [*ARITHMETIC, *CASTS, "~a", "a & b", "a | b", "a ^ b", "pow(a, b)"]
INTEGER += [f"a {op} where(b == 0, 3, b)" for op in ("//", "%")]
EXACT = [*ARITHMETIC, *CASTS, "a / b", "floor(a)", "ceil(a)", "round(a)", "sqrt(a)", "a % b"]
NEAR = [f"{name}(a)" for name in ("exp", "expm1", "log", "log1p", "erf", "tanh", "sigmoid")]
NEAR += ["sin(clamp(a, -99, 99))", "cos(clamp(a, -99, 99))", "pow(a, b)", "a // b"]


def run(device: str, *words: str) -> list[np.ndarray]:
    folder = Path(f"{device}-{len(list(Path().iterdir()))}")
    subprocess.run(["fusec", "run", "f.fuse", *words, "--device", device, "-o", folder], check=True)
    return [np.load(path) for path in sorted(folder.iterdir())]


def compare(body: str, exact: list[str], near: list[str], *words: str) -> None:
    expressions = exact + near
    results = ", ".join(f"r{number:02}" for number in range(len(expressions)))
    Path("f.fuse").write_text(
        f"fn f(a, b) -> ({results}) {{ {body}; return {', '.join(expressions)} }}"
    )
    outcomes = zip(expressions, run("cuda", *words), run("ref", *words), strict=True)
    for expression, got, wanted in outcomes:
        what = f"{body}; {expression}, for {words}"
        assert got.dtype == wanted.dtype, what
        if expression in near:
            limits = np.finfo(wanted.dtype)
            np.testing.assert_allclose(got, wanted, 4 * limits.eps, limits.tiny, err_msg=what)
        else:
            np.testing.assert_array_equal(got, wanted, what)


def compare_pairs(values: np.ndarray, dtype: str, exact: list[str], near: list[str]) -> None:
    """Their number is odd, so the last vector is masked."""
    a, b = np.meshgrid(values, values)
    np.savez(f"{dtype}.npz", a=a.ravel(), b=b.ravel())
    compare(f"a, b = cast(a, {dtype}), cast(b, {dtype})", exact, near, "--inputs", f"{dtype}.npz")


def main() -> None:
    for dtype, kind in {"u8": "u1", "i16": "i2", "i32": "i4", "i64": "i8"}.items():
        limits = np.iinfo(kind)
        ends = [limits.min, limits.max, limits.max // 3, 2**24 + 2**16 + 1]
        compare_pairs(np.array([0, 1, -1, 2, -7, *ends]).astype(kind), dtype, INTEGER, [])
    compare_pairs(np.float32(REALS), "f32", EXACT, NEAR)
    compare_pairs(np.float64(REALS), "f64", EXACT, NEAR)

    # Rows of an odd length start at every alignment.
    halves = ["a + b", "a * b", "maximum(a, b)", "cast(a, f32)", "a[1:, 1:] - b[:-1, :-1]"]
    for half in ("f16", "bf16"):
        compare("_ = 0", halves, [], f"a={half}[9,17]", f"b={half}[9,17]")
    draws = ["rand(shape(a), b)", "rand((3, 7), b)[:, 1::2]", "dropout(a, 0.25, seed=b)"]
    np.save("seed.npy", np.int64(-(2**40) - 3))
    compare("_ = 0", draws, [], "a=f32[5,203]", "b=seed.npy")


if __name__ == "__main__":
    main()
