"""Building, and calling what was built with no knowledge but its header's."""

import ctypes
import re
import subprocess
import tempfile
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

import numpy as np

Status = IntEnum(
    "Status", "OK BAD_SIZE BAD_POINTER BAD_SCRATCH BAD_PACKED BAD_DATA BAD_PROCESSOR", start=0
)
MODEL = Path(__file__).with_name("model.fuse")
SCALARS = {"float": ctypes.c_float, "double": ctypes.c_double, "size_t": ctypes.c_size_t}


def run(*words, **options) -> str:
    done = subprocess.run([*map(str, words)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def random(*shape, dtype="f4") -> np.ndarray:
    return np.random.default_rng(shape).uniform(-1, 1, shape).astype(dtype)


def gru_arguments(steps, rows, inputs, hidden) -> dict:
    return {
        "x": random(steps, rows, inputs),
        "h": random(rows, hidden),
        "w_ih": random(3 * hidden, inputs) / inputs**0.5,
        "w_hh": random(3 * hidden, hidden) / hidden**0.5,
        "b": random(3 * hidden),
    }


def reference(file, function, arguments, incoming=None) -> dict:
    """The interpreter's results, and with `incoming` gradients its gradients too."""
    with tempfile.TemporaryDirectory() as name:
        folder, flags = Path(name), ["--grad"] * bool(incoming)
        np.savez(folder / "in.npz", **arguments)
        for result, gradient in (incoming or {}).items():
            np.save(folder / f"{result}.npy", gradient)
            flags += ["--cotangent", f"{result}={folder / result}.npy"]
        flags += ["--inputs", folder / "in.npz", "--device", "ref", "-o", folder / "out"]
        run("fusec", "run", file, "--fn", function, *flags)
        return {path.stem: np.load(path) for path in (folder / "out").iterdir()}


def assert_close(results: dict, expected: dict):
    assert results
    for name, got in results.items():
        wanted = expected[name]
        tolerance = {"e": 2e-3, "f": 2e-5, "d": 1e-13}.get(wanted.dtype.char, 0)
        assert got.shape == wanted.shape and got.dtype == wanted.dtype, name
        if tolerance:
            np.testing.assert_allclose(got, wanted, tolerance, tolerance, err_msg=name)
        else:
            np.testing.assert_array_equal(got, wanted, err_msg=name)


@dataclass
class Parameter:
    type: str
    name: str

    @property
    def is_pointer(self) -> bool:
        return self.type.endswith("*")


class Header:
    def __init__(self, path):
        self.text = Path(path).read_text()
        code = re.sub(r"//.*", "", self.text)
        self.macros = {name: int(n) for name, n in re.findall(r"#define (\w+) (\d+)", code)}
        self.functions = {
            name: [Parameter(*p) for p in re.findall(r"(\w[\w ]*?(?: \*| ))(\w+)(?:,|$)", listed)]
            for name, listed in re.findall(r"(?m)^(?:int|size_t) (\w+)\(([^)]*)\);", code)
        }

    def names(self, function: str, beginning: str = "") -> list[str]:
        found = (parameter.name for parameter in self.functions[function])
        return [name.removeprefix(beginning) for name in found if name.startswith(beginning)]


def by_parameter(sizes: dict, arguments: dict, results: dict) -> dict:
    groups = {"dim": sizes, "in": arguments, "out": results}
    return {f"{kind}_{name}": x for kind, group in groups.items() for name, x in group.items()}


def area(size: int) -> np.ndarray:
    """As badly aligned as can be, and full of NaN."""
    whole = np.full(size + 128, 0xFF, "u1")
    return whole[(1 - whole.ctypes.data) % 64 :][:size]


def assert_nothing_written_around(part: np.ndarray):
    start = part.ctypes.data - part.base.ctypes.data
    assert (part.base[:start] == 0xFF).all() and (part.base[start + part.size :] == 0xFF).all()


class Library:
    """Its names begin with `m_`."""

    def __init__(self, *arguments):
        path = Path(tempfile.mkdtemp(dir=".")).resolve() / "m.so"
        run("fusec", "build", *arguments, "-o", path)
        self.path, self.header = path, Header(path.with_suffix(".h"))
        self.code = ctypes.CDLL(str(path))

    def __call__(self, name: str, **values) -> int:
        """Gives each parameter the value of its name."""
        function, given = self.code[f"m_{name}"], []
        function.restype = ctypes.c_size_t if name.endswith("_bytes") else ctypes.c_int
        for parameter in self.header.functions[f"m_{name}"]:
            value = values[parameter.name]
            if parameter.is_pointer:
                given.append(ctypes.c_void_p(value.ctypes.data if np.ndim(value) else value))
            else:
                given.append(SCALARS.get(parameter.type.strip(), ctypes.c_int64)(value))
        return function(*given)

    def scratch(self, size: int) -> np.ndarray:
        scratch = area(size)
        assert self("init_scratch", scratch=scratch, bytes=size) == Status.OK
        return scratch

    def prepare(self, name: str, sizes: dict, arguments: dict, like: dict) -> dict:
        """All the values for a call, with new results that are like those of `like`."""
        wanted = self.header.names(f"m_{name}", "out_")
        results = {key: np.full(like[key].size, 99, like[key].dtype) for key in wanted}
        values = by_parameter(sizes, arguments, results)
        values["scratch"] = self.scratch(self(f"{name}_scratch_bytes", **values))
        if f"m_{name}_pack" in self.header.functions:
            values["packed"] = area(self(f"{name}_packed_bytes", **values))
            assert self(f"{name}_pack", bytes=values["packed"].size, **values) == Status.OK
        counts = {key: np.zeros(1, np.uintp) for key in wanted}
        assert self(f"{name}_result_counts", **by_parameter(sizes, arguments, counts)) == Status.OK
        assert all(counts[key] == like[key].size for key in wanted)
        return values

    def check(self, name: str, values: dict, expected: dict):
        assert self(name, **values) == Status.OK
        wanted = self.header.names(f"m_{name}", "out_")
        assert_close({n: values[f"out_{n}"].reshape(expected[n].shape) for n in wanted}, expected)
        for used in {"scratch", "packed"} & values.keys():
            assert_nothing_written_around(values[used])

    def agrees(self, name: str, sizes: dict, arguments: dict, expected: dict):
        self.check(name, self.prepare(name, sizes, arguments, expected), expected)
