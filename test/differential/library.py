"""The C API, and the harness around it (harness.h), through ctypes."""

import ctypes as c
from dataclasses import dataclass

import tensors
from tensors import Tensor

DEVICE_CPU, DEVICE_REF = 0, 3
ERROR_PROGRAM, ERROR_ARGUMENT = 1, 2
ARG_TENSOR, ARG_INT, ARG_FLOAT, ARG_NONE = 1, 2, 3, 5

TYPE_CODES = {"f32": 2, "f64": 2, "f16": 2, "bf16": 4, "u8": 1, "bool": 6}
DL_TYPES = {
    dtype: (TYPE_CODES.get(dtype, 0), 8 * int(tensors.STORAGE[dtype][1]))
    for dtype in tensors.DTYPES
}

# In order. One whose name starts with "#" goes by position alone.
Arguments = dict[str, Tensor | int | float | None]

# Zeros at the end of a struct of options, which give any further field its default.
LATER_FIELDS = c.c_int64 * 8


class DLTensor(c.Structure):
    _fields_ = [
        ("data", c.c_void_p),
        ("device_type", c.c_int),
        ("device_id", c.c_int),
        ("ndim", c.c_int),
        ("code", c.c_uint8),
        ("bits", c.c_uint8),
        ("lanes", c.c_uint16),
        ("shape", c.POINTER(c.c_int64)),
        ("strides", c.POINTER(c.c_int64)),
        ("byte_offset", c.c_uint64),
    ]


class Payload(c.Union):
    _fields_ = [("tensor", c.POINTER(DLTensor)), ("integer", c.c_int64), ("real", c.c_double)]


class Argument(c.Structure):
    _fields_ = [("kind", c.c_int), ("payload", Payload), ("name", c.c_char_p)]


class Options(c.Structure):
    _fields_ = [
        ("size", c.c_size_t),
        ("device", c.c_int),
        ("threads", c.c_int),
        ("dynamic_sizes", c.c_int),
        ("no_disk_cache", c.c_int),
        ("cache_dir", c.c_char_p),
        ("parallel", c.c_void_p),
        ("pool", c.c_void_p),
        ("later", LATER_FIELDS),
    ]


class Machine(c.Structure):
    _fields_ = [
        ("cpu", c.c_char_p),
        ("cache_divisor", c.c_int),
        ("slowness", c.c_int),
        ("optimized", c.c_bool),
        ("skipped", c.c_char_p),
    ]


class TeamOptions(c.Structure):
    _fields_ = [("most", c.c_int), ("backwards", c.c_bool)]


class LibraryError(Exception):
    def __init__(self, status: int, message: str):
        super().__init__(message)
        self.is_refusal = status in (ERROR_PROGRAM, ERROR_ARGUMENT)


class Overrun(Exception):
    """Generated code wrote beside a buffer."""


def describe(tensor: Tensor) -> DLTensor:
    array = tensor.stored
    sizes = c.c_int64 * array.ndim
    strides = sizes(*(stride // array.itemsize for stride in array.strides))
    code, bits = DL_TYPES[tensor.dtype]
    return DLTensor(tensor.address, 1, 0, array.ndim, code, bits, 1, sizes(*array.shape), strides)


def to_argument(name: str, value: Tensor | int | float | None) -> Argument:
    label = None if name.startswith("#") else name.encode()
    if isinstance(value, Tensor):
        return Argument(ARG_TENSOR, Payload(tensor=c.pointer(describe(value))), label)
    if isinstance(value, int):
        return Argument(ARG_INT, Payload(integer=value), label)
    if isinstance(value, float):
        return Argument(ARG_FLOAT, Payload(real=value), label)
    return Argument(ARG_NONE, Payload(), label)


def to_array(arguments: Arguments) -> c.Array:
    return (Argument * len(arguments))(*(to_argument(*item) for item in arguments.items()))


def addresses(values: list) -> c.Array:
    return (c.c_void_p * len(values))(
        *(value.address if isinstance(value, Tensor) else None for value in values)
    )


class Library:
    """Handles are never freed: a process lasts for only a few cases."""

    def __init__(self, path: str):
        self.api = api = c.CDLL(path)
        api.fusec_error_message.restype = api.fusec_plan_result_name.restype = c.c_char_p
        api.fusec_plan_result.restype = c.POINTER(DLTensor)
        api.fusec_plan_scratch_bytes.restype = c.c_size_t
        api.harness_can_run.restype = c.c_bool
        api.harness_set_noise.argtypes = [c.c_uint64]
        self.team = TeamOptions(1, False)

    def pretend(self, setup) -> None:
        """The host stands in for a processor whose code it cannot run."""
        cpu = setup.cpu and setup.cpu.encode()
        name = cpu if cpu and self.api.harness_can_run(cpu) else None
        skipped = " ".join(setup.skipped).encode()
        self.machine = Machine(name, setup.cache_divisor, setup.slowness, setup.optimized, skipped)
        self.api.harness_set_machine(c.byref(self.machine))

    def check(self, status: int) -> None:
        if status:
            raise LibraryError(status, self.api.fusec_error_message().decode())

    def make(self, constructor: str, *arguments) -> c.c_void_p:
        handle = c.c_void_p()
        self.check(getattr(self.api, constructor)(*arguments, c.byref(handle)))
        return handle

    def function(self, source: str, options: Options) -> "Function":
        options.size, options.no_disk_cache = c.sizeof(Options), 1
        module = self.make("fusec_module_parse", source.encode(), b"case.fuse")
        return Function(self, self.make("fusec_function_create", module, b"f", c.byref(options)))

    def reference(self, source: str) -> "Function":
        return self.function(source, Options(device=DEVICE_REF))

    def compiled(self, source: str, threads: int, dynamic: bool, race: bool) -> "Function":
        pool = self.api.harness_race if race else self.api.harness_take_turns
        options = Options(device=DEVICE_CPU, threads=threads, dynamic_sizes=dynamic)
        options.parallel, options.pool = c.cast(pool, c.c_void_p), c.addressof(self.team)
        return self.function(source, options)


@dataclass
class Function:
    library: Library
    handle: c.c_void_p

    def bind(self, arguments: Arguments) -> "Function":
        array = to_array(arguments)
        handle = self.library.make("fusec_function_bind", self.handle, array, len(array))
        return Function(self.library, handle)

    def plan(self, arguments: Arguments) -> "Plan":
        array = to_array(arguments)
        handle = self.library.make("fusec_plan_create", self.handle, array, len(array))
        return Plan(self.library, handle, arguments)

    def __call__(self, arguments: Arguments) -> dict[str, Tensor]:
        return self.plan(arguments).run()


@dataclass
class Plan:
    library: Library
    handle: c.c_void_p
    arguments: Arguments

    def blank_results(self, at_end: bool = True) -> dict[str, Tensor]:
        api, results = self.library.api, {}
        for i in range(api.fusec_plan_result_count(self.handle)):
            result = api.fusec_plan_result(self.handle, i).contents
            dtype = next(d for d, codes in DL_TYPES.items() if codes == (result.code, result.bits))
            shape = tuple(result.shape[d] for d in range(result.ndim))
            name = api.fusec_plan_result_name(self.handle, i).decode()
            while name in results:
                name += "'"
            results[name] = tensors.blank(dtype, shape, at_end)
        return results

    def backward_reads(self, position: int) -> bool:
        return bool(self.library.api.fusec_plan_backward_reads(self.handle, position))

    def run(self, at_end: bool = True, alias: tuple[str, str] | None = None) -> dict[str, Tensor]:
        """Runs with poisoned results and scratch, that end or else start at a guard page.

        `alias` names a result, and an argument that is first moved into that result's memory.
        """
        api, arguments, results = self.library.api, self.arguments, self.blank_results(at_end)
        if alias:
            results[alias[0]].stored[...] = arguments[alias[1]].stored
            arguments = arguments | {alias[1]: results[alias[0]]}
        scratch = tensors.Fenced(api.fusec_plan_scratch_bytes(self.handle), at_end)
        inputs, outputs = addresses(list(arguments.values())), addresses(list(results.values()))
        status = api.fusec_plan_run(self.handle, inputs, outputs, c.c_void_p(scratch.address))
        self.library.check(status)
        for name, memory in [("scratch", scratch), *((n, t.memory) for n, t in results.items())]:
            if not memory.is_intact():
                raise Overrun(f"something was written beside {name}")
        return results
