"""The extension: python/src."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from fusec._outline import Formula

# One for each parameter: an array or a tensor, a number, None, `...` for the default, a str for a
# string, bytes for the text of a constant, or (element type, *sizes) for a tensor without data.
Values: TypeAlias = tuple[Any, ...]

VERSION: str
MADV_FREE: int  # the mmap module of some builds of Python lacks these
MADV_HUGEPAGE: int

class Error(RuntimeError): ...

class Handle:
    """A `fusec_tensor`. A device is DLPack's pair of numbers."""

    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    device: tuple[int, int]
    storage: int  # the same for all views of its elements
    offset: int  # within that
    is_writable: bool
    is_exposed: bool  # another library may write to it at any time
    @classmethod
    def create(cls, dtype: str, shape: tuple[int, ...], device: tuple[int, int], /) -> Handle: ...
    @classmethod
    def load(cls, path: bytes, /) -> Handle: ...
    @classmethod
    def borrow(cls, array: Any, /) -> Handle: ...
    @classmethod
    def adopt(cls, array: Any, /) -> Handle:
        """Borrows an array that nothing else will use."""
    @classmethod
    def from_capsule(cls, capsule: object, /) -> Handle: ...
    def slice(self, dim: int, start: int, stop: int, step: int, /) -> Handle: ...
    def transpose(self, dim0: int, dim1: int, /) -> Handle: ...
    def reshape(self, shape: tuple[int, ...], /) -> Handle: ...
    def move(self, device: tuple[int, int], /) -> Handle: ...
    def cast(self, dtype: str, /) -> Handle: ...
    def has_bits_of(self, copy: Handle, /) -> bool:
        """Compares with a dense copy of the same type and shape."""
    def to_host(self, access: int, /) -> tuple[int, object]:
        """Gives its address on the CPU, and what must be kept for as long as that is used."""
    def to_capsule(self, stream: int, access: int, is_versioned: bool, is_copy: bool, /) -> object:
        """Gives a DLPack capsule, for use on the stream with this address."""
    def save(self, path: bytes, /) -> None: ...

class Kernel:
    """It runs on the GPU of the first value that is on one, and else on the CPU."""

    def run(self, values: Values, /) -> Values: ...
    def bind(self, values: Values, /) -> Kernel:
        """A kernel of the arguments that are `...`. It copies the others, which are on the CPU."""
    def run_forward(
        self, values: Values, /
    ) -> tuple[Values, Values, tuple[int, ...], tuple[tuple[int, ...], ...]]:
        """The results, the saved values, the results that backward reads, and for each result the
        arguments that its gradient can reach. The last two are positions."""
    def run_tracked(self, values: Values, target: Handle | None, /) -> tuple[Handle, ...]:
        """The values may be handles too. The first result is written over the target."""
    def gradient_info(
        self, values: Values, /
    ) -> tuple[int, tuple[int, ...], tuple[tuple[int, ...], ...]]:
        """How many results are saved values, the positions that the backward kernel reads, and
        those that each result's gradient can reach."""
    def differentiate(
        self, wanted: tuple[int, ...], checkpoint: bool, in_place: bool = False, /
    ) -> tuple[Kernel, Kernel, Kernel]:
        """The forward, backward and whole kernels."""
    def transform(self, kind: int, positions: tuple[int, ...], checkpoint: bool, /) -> Kernel:
        """`kind` is a `Transform` of runtime/internal.h."""
    def emit(self, values: Values, stage: int, /) -> str: ...
    def explain(self, values: Values, /) -> tuple[int, int, int, float, tuple[str, ...]]: ...
    def outline(self, values: Values, /) -> tuple[Any, int, Any, str]:
        """Gives the fields of an `Outline`, as plain tuples."""
    def outlined_for_gpu(self) -> Kernel:
        """It needs no GPU, but its saved values have the shapes that they have on one."""
    def product_flops(self, values: Values, /) -> int: ...
    def summed_dims(self, values: Values, /) -> tuple[tuple[int, ...], ...]:
        """For each argument that could be stored in 8 bits, the dimensions that a scale spans."""

Weights = tuple[tuple[str, str, tuple[int, ...], bytes], ...]  # name, type, shape and elements

class Program:
    def __init__(self, file: bytes, source: bytes = ..., weights: Weights = ..., /) -> None: ...
    def functions(self, standard: bool, /) -> tuple[tuple[str, Any, tuple[str, ...], str], ...]:
        """Gives the fields of each `Definition`, as plain tuples."""
    def kernel(
        self,
        name: str,
        threads: int,
        recurrence: int = 0,
        tensor_cores: int = 0,
        convolution: int = 0,
        workspace_limit: int = 0,
        autocast: int = 0,
        check_finite: int = 0,
        quantize: int = 0,
        /,
    ) -> Kernel:
        """`autocast` is 1 for f16, 2 for bf16, and 0 for none."""
    def entry(self) -> str:
        """The name of the one function that no other calls."""
    def source(self) -> str:
        """Text that defines the same, and imports nothing."""
    def weights(self) -> Weights:
        """Copies of the weights of its models, which that text names."""
    def read(self, parameter: str, text: bytes, /) -> Any:
        """The value that the text stands for, as on the command line."""
    def shape(self, type: bytes, /) -> tuple[Formula, ...] | None:
        """Gives the sizes of a type such as "f32[3*H, I]", or None if it has no shape."""

def use_numpy(
    kind: type,
    dtypes: Mapping[str, Any],
    empty: Callable[..., Any],
    repair: Callable[[Any, str], Any],
    export: Callable[[Any], Any],
    large_array: Callable[[tuple[int, ...], Any, int], Any],
    /,
) -> None: ...
def use_torch(
    kind: type,
    dtypes: Mapping[str, Any],
    empty: Callable[..., Any],
    repair: Callable[[Any, str], Any],
    export: Callable[[Any], Any],
    empty_together: Callable[[Any], list[Any]],
    exchange: object,
    /,
) -> None: ...
def use_anomaly_mode(is_on: Callable[[], bool], checks_nan: Callable[[], bool], /) -> None: ...
def use_torch_on_gpus(
    empty: Callable[[tuple[int, ...], Any, int], Any],
    current_stream: Callable[[int], int],
    allowed_tf32: Callable[[bool], int] = ...,
    /,
) -> None: ...
def non_tensors(values: Values, /) -> tuple[int, ...]:
    """The positions of the values that are not PyTorch's tensors."""

def requiring_gradients(values: Values, /) -> tuple[int, ...]:
    """The positions of PyTorch's tensors that require a gradient."""

def synchronize(gpu: int, stream: int, /) -> None: ...
