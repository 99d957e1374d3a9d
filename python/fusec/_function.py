"""A function of the language, as a Python callable."""

import dataclasses
import difflib
import importlib
import inspect
from typing import Any, Literal

from fusec import _flat, _gpu, _nests, _numpy
from fusec._core import Error, Kernel
from fusec._numbers import plain_number
from fusec._outline import outline_of
from fusec._program import Parameter, Program, Written, docstring_of, encode, signature_of
from fusec._tracked import FLOATS, Tracked

Values = tuple[Any, ...]
# In the order of `EmitStage` in runtime/internal.h.
Stage = Literal["ir", "fused", "loops", "llvm", "asm", "cuda", "ptx", "dot"]

_MOST_TEXTS = 256
_LONGEST_CONSTANT = 64

_torch: Any = None  # the module fusec._torch, once PyTorch has been imported


def adopt_torch() -> None:
    """From now on calls take PyTorch's tensors, and PyTorch can run graphs that hold calls."""
    global _torch
    _torch = importlib.import_module("fusec._torch")


@dataclasses.dataclass(frozen=True)
class Explanation:
    """What a call costs, and what the compiler decided. Print it to read it."""

    function: str
    kernels: int
    threads: int
    scratch_bytes: int
    flops: float
    notes: tuple[str, ...]

    def __str__(self) -> str:
        costs = (
            f"function: {self.function}\nkernels:  {self.kernels}\nthreads:  {self.threads}\n"
            f"scratch:  {self.scratch_bytes} bytes\nflops:    {self.flops:.0f}"
        )
        return "\n".join((costs, "", *self.notes)).rstrip()


class Function:
    """A function of a module. A call compiles it for any kind of arguments that it has not met."""

    def __init__(
        self, program: Program, name: str, checkpoint: bool = False, options: _gpu.Options = ()
    ) -> None:
        self._program = program
        self._definition = program.definitions[name]
        self._parameters = self._definition.parameters
        self._positions: dict[str, int] = {}  # by either spelling of a name
        for position, parameter in enumerate(self._parameters):
            self._positions.setdefault(parameter.keyword, position)
            self._positions.setdefault(parameter.name, position)
        self._checkpoint = checkpoint
        self._options = options
        self._settings = ",".join(map(str, (int(checkpoint), *options)))  # for PyTorch's graphs
        self._kernels: dict[int, Kernel] = {}  # by thread count
        self._differentiables: dict[int, Any] = {}  # the same, for PyTorch's autograd
        self._halves: dict[tuple[tuple[int, ...], bool], tuple[Kernel, Kernel]] = {}  # for `vjp`
        self._autocasting: dict[int, Function] = {}  # see `_with_autocast`
        self._texts: dict[str, Any] = {}  # what each has been read as
        self._flats: dict[Values, _flat.Flat] = {}  # by the forms of the arguments
        self._results: Any = None  # the option
        self._plain_count = len(self._parameters)  # a call with so many arguments needs no binding
        # An imported model declares an input so if it decides a shape, and callers pass arrays.
        self._by_value = [
            i for i, parameter in enumerate(self._parameters)
            if parameter.is_const and parameter.default is None and program.file is not None
        ]  # fmt: skip
        if self._by_value:
            self._plain_count = -1
        self.__name__ = self.__qualname__ = name
        self.__doc__ = docstring_of(self._definition)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if kwargs or len(args) != self._plain_count:
            args = self._bind(args, kwargs)
            if self._results is not None:
                return self._call_nested(args) if _torch is None else _torch.call_nested(self, args)
        results = _numpy.call(self, args, 0) if _torch is None else _torch.call(self, args)
        return results[0] if len(results) == 1 else results

    def with_options(
        self,
        *,
        checkpoint: bool | None = None,
        results: type | None = None,
        recurrence: _gpu.Recurrence | None = None,
        tensor_cores: bool | None = None,
        convolution: _gpu.Convolution | None = None,
        workspace_limit: int | None = None,
        check_finite: bool | None = None,
        quantize: bool | None = None,
    ) -> "Function":
        """The same function, with other options.

        With `checkpoint`, a scan saves its state for the backward pass only every sqrt(steps)
        steps, and computes the rest again.

        With `results`, every call gives its results nested as they are returned: in a `tuple`, in a
        `dict` by their names, or in this class of named tuple.

        With `check_finite`, a call or its gradient fails if a NaN or an unintended infinity reaches
        a result, and the error says where it was made. PyTorch's `detect_anomaly` turns it on too.

        With `quantize`, products with weights have 8-bit operands, and there are no gradients.

        The others count on a GPU: how it runs scans, whether f32 products may round their operands
        to TF32, and the algorithm and the most bytes of workspace of cuDNN's convolutions. Unless
        `tensor_cores` is given, calls on PyTorch's tensors follow PyTorch's switches for TF32.
        """
        options = _gpu.change_options(
            self._options,
            recurrence,
            tensor_cores,
            convolution,
            workspace_limit,
            None,
            check_finite,
            quantize,
        )
        checkpoint = self._checkpoint if checkpoint is None else bool(checkpoint)
        changed = Function(self._program, self.__name__, checkpoint, options)
        if options == self._options:
            changed._kernels = self._kernels
        changed._give_results_as(self._results if results is None else results)
        return changed

    def explain(self, /, *args: Any, grad: bool = False, **kwargs: Any) -> Explanation:
        """What a call with these arguments costs, and what was hoisted, fused and saved.

        With `grad`, that of the results together with the gradients of all float arguments.
        """
        kernel, values = self._inspected(self._bind(args, kwargs), grad)
        return Explanation(self.__name__, *kernel.explain(values))

    def emit(self, /, *args: Any, to: Stage, grad: bool = False, **kwargs: Any) -> str:
        """One stage of the code for these arguments. `grad` is as for `explain`."""
        stage = _gpu.position_among(Stage, "to", to)
        kernel, values = self._inspected(self._bind(args, kwargs), grad)
        return kernel.emit(values, stage)

    @property
    def __signature__(self) -> inspect.Signature:
        return signature_of(self._definition)

    def __repr__(self) -> str:
        return f"<fusec.Function {self.__name__}{self.__signature__}>"

    def __getstate__(self) -> dict[str, Any]:
        own = {"name": self.__name__, "checkpoint": self._checkpoint, "options": self._options}
        return self._program.state() | own | ({"results": self._results} if self._results else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        program, options = Program.from_state(state), state.get("options", ())
        Function.__init__(self, program, state["name"], state["checkpoint"], options)
        self._give_results_as(state.get("results"))

    def __deepcopy__(self, memo: dict[int, Any]) -> "Function":
        return self  # it never changes, and has compiled code to lose

    def _give_results_as(self, kind: Any) -> None:
        if kind is not None:
            _flat.check_result_kind(self, kind)
            self._results, self._plain_count = kind, -1

    def _nests_among(self, args: Values) -> _flat.Positions:
        return _flat.nests_among(self, args, _varies)

    def _call_nested(self, args: Values) -> Any:
        nests = self._nests_among(args)
        flat, leaves = _flat.flatten(self, args, nests)
        inner = flat.function
        results = _numpy.call(inner, leaves, 0) if _torch is None else _torch.call(inner, leaves)
        return _flat.present(self, flat.nested(results, inner._examples(leaves)), args, nests)

    def _examples(self, args: Values) -> Values:
        """The arguments as the extension takes them, with a type and sizes for each tensor."""
        return tuple(map(self._example, args, self._parameters))

    def _example(self, value: Any, parameter: Parameter) -> Any:
        if isinstance(value, Tracked):
            return (value._handle.dtype, *value._handle.shape)
        if isinstance(value, _numpy.Array):
            return (_numpy.element_type(value.dtype), *value.shape)
        if _torch is not None and isinstance(value, _torch.SYMBOLIC):
            return _torch.example_of(value, parameter)
        return self._convert(value, parameter)

    def _kernel(self, threads: int) -> Kernel:
        """Code is planned for a number of threads. With 0, the library chooses."""
        if threads not in self._kernels:
            self._kernels[threads] = self._program.core.kernel(
                self.__name__, threads, *self._options
            )
        return self._kernels[threads]

    def _with_autocast(self, narrow: int) -> "Function":
        """The same function with one more option, the `autocast` of `Program.kernel`."""
        if narrow not in self._autocasting:
            options = _gpu.change_options(self._options, autocast=narrow)
            self._autocasting[narrow] = Function(
                self._program, self.__name__, self._checkpoint, options
            )
        return self._autocasting[narrow]

    def _bind(self, args: Values, kwargs: dict[str, Any]) -> Values:
        """A value for each parameter, with `...` for those that are left out."""
        given, count = len(args), len(self._parameters)
        if given > count:
            raise Error(f"too many arguments: '{self.__name__}' takes {count}, not {given}")
        values: list[Any] = [*args, *(...,) * (count - given)]
        for name in kwargs:
            if name not in self._positions:
                raise Error(self._unknown(name))
            position = self._positions[name]
            if values[position] is not ...:
                raise Error(f"parameter '{name}' is given twice")
            values[position] = kwargs[name]
        for position in self._by_value:
            values[position] = _as_numbers(values[position])
        return tuple(values)

    def _unknown(self, name: str) -> str:
        names = [parameter.keyword for parameter in self._parameters]
        close = difflib.get_close_matches(name, names, n=1)
        hint = f"did you mean '{close[0]}'?" if close else f"it has {', '.join(names) or 'none'}"
        return f"'{self.__name__}' has no parameter '{name}'; {hint}"

    def _convert(self, value: Any, parameter: Parameter) -> Any:
        """A value that is not a tensor, as the extension takes it."""
        if value is None or value is ...:
            return value
        if isinstance(value, str) and not isinstance(value, Written):
            return self._read(value, parameter)
        spelled = self._spell(value, parameter)
        return (
            encode(spelled, f"argument '{parameter.name}'") if isinstance(spelled, str) else spelled
        )

    def _spell(self, value: Any, parameter: Parameter) -> bool | int | float | str:
        """The value as a plain number, or else as an expression of the language."""
        number = plain_number(value)
        return self._constant(value, parameter) if number is None else number

    def _read(self, text: str, parameter: Parameter) -> Any:
        if parameter.takes_strings:
            encode(text, f"argument '{parameter.name}'")
            return text
        try:
            return self._texts[text]
        except KeyError:
            encoded = encode(text, f"argument '{parameter.name}'")
        value = self._program.core.read(parameter.name, encoded)
        if len(self._texts) >= _MOST_TEXTS:
            self._texts.clear()
        self._texts[text] = value
        return value

    def _constant(self, value: Any, parameter: Parameter) -> str:
        """The value as an expression of the language."""
        if isinstance(value, Function):
            return value._as_argument(self._program)
        if isinstance(value, (*_nests.KINDS, range)):
            items = _nests.items_of(value)
            return f"({''.join([self._constant(item, parameter) + ', ' for item in items])})"
        if isinstance(value, Written):
            return value
        if isinstance(value, str) and not ("'" in value and '"' in value):
            return f"'{value}'" if '"' in value else f'"{value}"'
        if (number := plain_number(value)) is not None or value is None:
            return f"{number}"
        if name := element_type_of(value):
            return name
        if isinstance(value, Tracked):
            raise Error(
                f"argument '{parameter.name}' is a fusec.Tensor, which cannot be a constant "
                "or go with PyTorch tensors"
            )
        raise Error(
            f"argument '{parameter.name}' cannot be or hold a {type(value).__name__}: it takes a "
            "tensor, or a constant such as a number, a string, a tuple, a type or a function"
        )

    def _as_argument(self, receiver: Program) -> str:
        """Text that stands for this function in the receiver's program."""
        name, program = self.__name__, self._program
        if program is receiver or (program.file is None and name not in receiver.definitions):
            return name
        if program.file is None:
            raise Error(f"'{name}' cannot be passed to a program that hides it with its own")
        if program.has_weights:
            raise Error(f"'{name}' has a model's weights, so another program must import it")
        # Text stands for its one function that no other definition mentions.
        declared = ", ".join([parameter.declaration for parameter in self._parameters])
        passed = ", ".join([parameter.name for parameter in self._parameters])
        entry = f"fn _argument({declared}) {{ return {name}({passed}) }}\n"
        others = "".join([other + ", " for other in program.definitions])
        return f"{entry}const _mentioned = ({others})\n{program.source}"

    def _inspected(self, args: Values, grad: bool) -> tuple[Kernel, Values]:
        if (nests := self._nests_among(args)) or self._results:
            flat, leaves = _flat.flatten(self, args, nests)
            return flat.function._inspected(leaves, grad)
        pairs = zip(args, self._parameters, strict=True)
        values = tuple(self._described(value, parameter) for value, parameter in pairs)
        function = self if _torch is None else _torch.under_autocast(self, args)
        kernel = function._kernel(0 if _torch is None else _torch.get_num_threads())
        if not grad:
            return kernel, values
        wanted = tuple(position for position, value in enumerate(values) if _holds_floats(value))
        *_, whole = kernel.differentiate(wanted, self._checkpoint)
        results = outline_of(kernel, values).results
        return whole, values + tuple((result.dtype, *result.shape) for result in results)

    def _described(self, value: Any, parameter: Parameter) -> Any:
        """The value as the extension takes it, for a call that is not run."""
        if isinstance(value, Tracked):
            return value._handle
        if _torch is not None and isinstance(value, _torch.Tensor):
            return _torch.described(value, parameter.name)
        return value if isinstance(value, _numpy.Array) else self._convert(value, parameter)


def _holds_floats(value: Any) -> bool:
    dtype = str(value[0] if isinstance(value, tuple) else getattr(value, "dtype", ""))
    return dtype in FLOATS or "float" in dtype


def _as_numbers(value: Any) -> Any:
    """A scalar or a short vector as plain numbers, and anything else as it is."""
    is_tensor = isinstance(value, _numpy.Array if _torch is None else (_numpy.Array, _torch.Tensor))
    is_short = is_tensor and value.ndim <= 1 and sum(value.shape) <= _LONGEST_CONSTANT
    return value.tolist() if is_short and not getattr(value, "requires_grad", False) else value


def _varies(value: Any) -> bool:
    """Whether it is a tensor that no constant can hold. One integer counts as its value."""
    if isinstance(value, Tracked):
        return True
    is_tensor = isinstance(value, _numpy.Array if _torch is None else (_numpy.Array, _torch.Tensor))
    return is_tensor and (value.ndim > 0 or _holds_floats(value))


def prepare_to_share(source: Any) -> None:
    """Sees to what DLPack does not say of a PyTorch tensor."""
    if _torch is not None and isinstance(source, _torch.Tensor):
        _torch.prepare_to_share(source)


def element_type_of(value: Any) -> str | None:
    """The language's name for a dtype of NumPy or PyTorch."""
    if _torch is not None and isinstance(value, _torch.torch.dtype):
        name: str | None = _torch.TYPE_NAMES.get(value)
        return name
    return _numpy.element_type(value)
