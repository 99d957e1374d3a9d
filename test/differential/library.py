"""The C API, and the harness around it (harness.h), through ctypes."""

import ctypes as c
from dataclasses import dataclass, replace

import tensors
from devices import DLDevice, Gpu, Host, Overrun
from tensors import Tensor

DEVICE_CPU, DEVICE_CUDA, DEVICE_REF = 0, 1, 3
RECURRENCES = ("auto", "block", "cooperative", "stepwise")
GPU_FEATURES = ("mma", "clusters", "cooperation")  # as the bits of GpuFeature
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
        ("device", DLDevice),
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
        ("gpu", c.c_int),
        ("tensor_cores", c.c_int),
        ("recurrence", c.c_int),
        ("later", LATER_FIELDS),
    ]


class Machine(c.Structure):
    _fields_ = [
        ("cpu", c.c_char_p),
        ("cache_divisor", c.c_int),
        ("slowness", c.c_int),
        ("optimized", c.c_bool),
        ("skipped", c.c_char_p),
        ("any_incoming", c.c_bool),
        ("withheld", c.c_uint),
        ("lacks_libraries", c.c_bool),
        ("chunk_lanes", c.c_int),
        ("chunk_count", c.c_int),
        ("dots", c.c_uint),
    ]


class TeamOptions(c.Structure):
    _fields_ = [("most", c.c_int), ("backwards", c.c_bool)]


class LibraryError(Exception):
    def __init__(self, status: int, message: str):
        super().__init__(message)
        self.is_refusal = status in (ERROR_PROGRAM, ERROR_ARGUMENT)


def describe(device: Host | Gpu, tensor: Tensor) -> DLTensor:
    array = tensor.stored
    sizes = c.c_int64 * array.ndim
    strides = sizes(*(stride // array.itemsize for stride in array.strides))
    layout = array.ndim, *DL_TYPES[tensor.dtype], 1, sizes(*array.shape), strides
    return DLTensor(device.locate(tensor), device.name, *layout)


def to_argument(device: Host | Gpu, name: str, value: Tensor | int | float | None) -> Argument:
    label = None if name.startswith("#") else name.encode()
    if isinstance(value, Tensor):
        return Argument(ARG_TENSOR, Payload(tensor=c.pointer(describe(device, value))), label)
    if isinstance(value, int):
        return Argument(ARG_INT, Payload(integer=value), label)
    if isinstance(value, float):
        return Argument(ARG_FLOAT, Payload(real=value), label)
    return Argument(ARG_NONE, Payload(), label)


def to_array(device: Host | Gpu, arguments: Arguments) -> c.Array:
    return (Argument * len(arguments))(*(to_argument(device, *item) for item in arguments.items()))


def addresses(device: Host | Gpu, values: list) -> c.Array:
    return (c.c_void_p * len(values))(
        *(device.locate(value) if isinstance(value, Tensor) else None for value in values)
    )


class Library:
    """Handles are never freed: a process lasts for only a few cases."""

    def __init__(self, path: str):
        self.api = api = c.CDLL(path)
        api.fusec_error_message.restype = api.fusec_plan_result_name.restype = c.c_char_p
        api.fusec_plan_result.restype = c.POINTER(DLTensor)
        api.fusec_plan_scratch_bytes.restype = c.c_size_t
        api.harness_can_run.restype = c.c_bool
        api.harness_next_plan.restype = c.c_char_p
        api.harness_set_noise.argtypes = [c.c_uint64]
        self.team = TeamOptions(1, False)

    def pretend(self, setup) -> None:
        """The host stands in for a processor whose code it cannot run."""
        cpu = setup.cpu and setup.cpu.encode()
        name = cpu if cpu and self.api.harness_can_run(cpu) else None
        skipped = " ".join(setup.skipped).encode()
        self.machine = Machine(
            name, setup.cache_divisor, setup.slowness, setup.optimized, skipped, setup.any_incoming
        )
        self.machine.withheld = sum(1 << GPU_FEATURES.index(each) for each in setup.withheld)
        self.machine.lacks_libraries = setup.lacks_libraries
        self.machine.chunk_lanes = setup.chunk_lanes
        self.machine.chunk_count = setup.chunk_count
        self.machine.dots = setup.dots
        self.api.harness_set_machine(c.byref(self.machine))
        self.api.harness_allow_tf32(setup.tensor_cores)

    def plans_reached(self) -> tuple[str, ...]:
        """The kinds of plan that a GPU's code has had since this was last asked."""
        return tuple(name.decode() for name in iter(self.api.harness_next_plan, None))

    def check(self, status: int) -> None:
        if status:
            raise LibraryError(status, self.api.fusec_error_message().decode())

    def make(self, constructor: str, *arguments) -> c.c_void_p:
        handle = c.c_void_p()
        self.check(getattr(self.api, constructor)(*arguments, c.byref(handle)))
        return handle

    def function(self, source: str, options: Options, device: Host | Gpu) -> "Function":
        options.size, options.no_disk_cache = c.sizeof(Options), 1
        module = self.make("fusec_module_parse", source.encode(), b"case.fuse")
        handle = self.make("fusec_function_create", module, b"f", c.byref(options))
        return Function(self, handle, device)

    def reference(self, source: str) -> "Function":
        return self.function(source, Options(device=DEVICE_REF), Host())

    def compiled(self, source: str, setup) -> "Function":
        if setup.gpu is not None:
            options = Options(device=DEVICE_CUDA, gpu=setup.gpu, dynamic_sizes=setup.dynamic)
            options.recurrence = RECURRENCES.index(setup.recurrence)
            options.tensor_cores = setup.tensor_cores
            return self.function(source, options, Gpu(setup.gpu))
        pool = self.api.harness_race if setup.race else self.api.harness_take_turns
        options = Options(device=DEVICE_CPU, threads=setup.threads, dynamic_sizes=setup.dynamic)
        options.parallel, options.pool = c.cast(pool, c.c_void_p), c.addressof(self.team)
        return self.function(source, options, Host())


@dataclass
class Function:
    library: Library
    handle: c.c_void_p
    device: Host | Gpu

    def bind(self, arguments: Arguments) -> "Function":
        array = to_array(self.device, arguments)
        handle = self.library.make("fusec_function_bind", self.handle, array, len(array))
        return replace(self, handle=handle)

    def plan(self, arguments: Arguments) -> "Plan":
        array = to_array(self.device, arguments)
        handle = self.library.make("fusec_plan_create", self.handle, array, len(array))
        return Plan(self.library, handle, self.device, arguments)

    def __call__(self, arguments: Arguments) -> dict[str, Tensor]:
        return self.plan(arguments).run()


@dataclass
class Plan:
    library: Library
    handle: c.c_void_p
    device: Host | Gpu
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
        device, written = self.device, list(results.values())
        inputs, outputs = addresses(device, list(arguments.values())), addresses(device, written)
        with device.holding(written, api.fusec_plan_scratch_bytes(self.handle), at_end) as scratch:
            status = api.fusec_plan_run(self.handle, inputs, outputs, c.c_void_p(scratch))
            self.library.check(status or api.fusec_stream_synchronize(device.name))
        for name, result in results.items():
            if not result.memory.is_intact():
                raise Overrun(f"something was written beside {name}")
        return results
