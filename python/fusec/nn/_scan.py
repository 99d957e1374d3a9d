"""Scan: the loop around a step that is written in PyTorch."""

import os
import pathlib
from collections.abc import Callable
from typing import Any, Literal, TypeVar

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from fusec._core import Error
from fusec._function import Explanation
from fusec._scan import nests
from fusec._scan.compiled import Compiled
from fusec._scan.saving import save_tensors
from fusec._scan.sharing import twins_in
from fusec._scan.trace import Call
from fusec._scan.traces import Options, Traces
from fusec._scan.writer import Loop
from fusec._torch_private import in_dual_level

T = TypeVar("T")
Step = Callable[[Any, Any], Any]
Output = Literal["output", "state"]

_traces_of_functions = Traces(watches=False)  # which must not keep a closure's tensors alive


class Scan(torch.nn.Module):
    """Runs `cell(x_t, state) -> (output, state)` over a sequence, as one compiled loop.

    `xs`, `state` and `output` are tensors, or tuples, named tuples, lists and dicts of them. A call
    gives the outputs, stacked over time, and the last state. With `output="state"` the cell returns
    only its state, whose first tensor is the output. With `checkpoint`, the state is saved for the
    backward pass only every sqrt(steps) steps.
    """

    _is_quantized = False

    def __init__(
        self,
        cell: Step,
        *,
        output: Output = "output",
        reverse: bool = False,
        batch_first: bool = False,
        checkpoint: bool = False,
    ) -> None:
        super().__init__()
        _check(cell, output)
        self.cell, self.output = cell, output
        self.reverse, self.batch_first, self.checkpoint = reverse, batch_first, checkpoint
        self._traces = Traces()

    def forward(self, xs: Any, state: Any, lengths: Any = None) -> tuple[Any, Any]:
        """Past its length, a row keeps its state and its outputs are zeros."""
        return _run(self._traces, *self._settings(), xs, state, lengths)

    def source(self, xs: Any, state: Any, lengths: Any = None) -> str:
        """The program that such a call runs."""
        return self._prepared(xs, state, lengths)[0].written.source

    def explain(
        self, xs: Any, state: Any, lengths: Any = None, *, grad: bool = False
    ) -> Explanation:
        """What such a call costs, and what was hoisted, fused and saved."""
        compiled, values, _ = self._prepared(xs, state, lengths)
        return compiled.explain(values, grad)

    def save(
        self, folder: str | os.PathLike[str], xs: Any, state: Any, lengths: Any = None
    ) -> None:
        """Writes model.fuse and weights.safetensors, for any number of steps with these sizes."""
        _unfollowed(self._save, pathlib.Path(folder), xs, state, lengths)

    def _save(self, path: pathlib.Path, xs: Any, state: Any, lengths: Any) -> None:
        sequences, call, lengths, options = _read(*self._settings()[1:], xs, state, lengths)
        with torch.enable_grad():  # so that the program's gradients are right too
            compiled, held = Traces().find(self.cell, call, options)
        values = compiled.arguments(sequences, call, held, lengths)
        written, first = compiled.written, len(call.xs) + len(call.state)
        last = first + len(written.held) + len(written.constants)
        names = [parameter.name for parameter in compiled.function._parameters]
        path.mkdir(parents=True, exist_ok=True)
        weights = dict(zip(names[first:last], values[first:last], strict=True))
        save_tensors(path / "weights.safetensors", weights)
        (path / "model.fuse").write_text(written.source, encoding="utf-8")

    def extra_repr(self) -> str:
        options = [
            f"{x}=True" for x in ("reverse", "batch_first", "checkpoint") if getattr(self, x)
        ]
        options += ["quantized"] * self._is_quantized
        return ", ".join(["output='state'"] * (self.output == "state") + options)

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = super().__getstate__()  # type: ignore[no-untyped-call]
        return {name: value for name, value in state.items() if name != "_traces"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state | {"_traces": Traces()})  # type: ignore[no-untyped-call]

    def _settings(self) -> tuple[Step, Output, bool, bool, bool, bool]:
        flags = self.reverse, self.batch_first, self.checkpoint, self._is_quantized
        return self.cell, self.output, *flags

    def _prepared(self, xs: Any, state: Any, lengths: Any) -> tuple[Compiled, list[Any], Call]:
        return _unfollowed(_prepare, self._traces, *self._settings(), xs, state, lengths)


def scan(
    step: Step,
    xs: Any,
    state: Any,
    lengths: Any = None,
    *,
    output: Output = "output",
    reverse: bool = False,
    batch_first: bool = False,
    checkpoint: bool = False,
) -> tuple[Any, Any]:
    """`Scan(step)(xs, state)` for any callable. A new closure of the same code keeps its trace."""
    _check(step, output)
    settings = step, output, reverse, batch_first, checkpoint, False
    return _run(_traces_of_functions, *settings, xs, state, lengths)


def _check(step: Step, output: Output) -> None:
    if not callable(step):
        raise Error(f"a step must be a module or a function, not a {type(step).__name__}")
    if output not in ("output", "state"):
        raise Error(f"'output' must be 'output' or 'state', not {output!r}")


def _run(*arguments: Any) -> tuple[Any, Any]:
    """Takes the arguments of `_prepare`."""
    if is_dynamo_compiling():
        return _run_while_compiling(*arguments)
    return _unfollowed(_run_plainly, *arguments)


def _run_plainly(*arguments: Any) -> tuple[Any, Any]:
    compiled, values, call = _prepare(*arguments)
    return compiled.run(values, call, arguments[-1] is not None)


def _run_while_compiling(traces: Traces, step: Step, *arguments: Any) -> tuple[Any, Any]:
    """A break in the graph costs little, and allows any step that a plain call does."""
    import fusec._scan.whole_graph

    if fusec._scan.whole_graph.is_needed():
        return fusec._scan.whole_graph.scan(step, *_read(*arguments))
    return _unfollowed(_run_plainly, traces, step, *arguments)


def _unfollowed(function: Callable[..., T], *arguments: Any) -> T:
    """Every way to the tracer leads through this, which keeps torch.compile out.

    `is_dynamo_compiling` cannot tell when that is needed: it is false in a function that
    torch.compile has given up on, as within a transform, whose callees are still compiled.
    """
    import fusec._tracing

    result: T = fusec._tracing.outside_graph(function, *arguments)
    return result


def _prepare(traces: Traces, step: Step, *arguments: Any) -> tuple[Compiled, list[Any], Call]:
    """The code for a call, its arguments, and the call. The rest are the arguments of `_read`."""
    sequences, call, lengths, options = _read(*arguments)
    if in_dual_level() and not torch.is_inference_mode_enabled():
        call = call._replace(has_tangents=True)
    compiled, held = traces.find(step, call, options)
    if compiled.overwritten and (twins := twins_in(call, compiled, held)):
        compiled, held = traces.find(step, call._replace(twins=twins), options)
    return compiled, compiled.arguments(sequences, call, held, lengths), call


def _read(
    output: Output,
    reverse: bool,
    batch_first: bool,
    checkpoint: bool,
    quantize: bool,
    xs: Any,
    state: Any,
    lengths: Any,
) -> tuple[list[Tensor], Call, Tensor | None, Options]:
    """The tensors of `xs`, the call as the tracer sees it, the lengths and the options."""
    sequences: list[Tensor] = []
    states: list[Tensor] = []
    layouts = nests.flatten(xs, sequences, "'xs'"), nests.flatten(state, states, "the state")
    time = 1 if batch_first else 0
    if not sequences or any([x.dim() <= time for x in sequences]):
        form = "[batch, steps, ...]" if batch_first else "[steps, ...]"
        raise Error(f"'xs' must be one or more tensors of the shape {form}")
    if len(sequences) > 1 and any([x.shape[time] != sequences[0].shape[time] for x in sequences]):
        counts = sorted({x.shape[time] for x in sequences})
        raise Error(f"the tensors of 'xs' have different numbers of steps: {counts}")
    if lengths is not None:
        lengths = torch.as_tensor(lengths, device=sequences[0].device)
    by_time = [x.transpose(0, 1) for x in sequences] if batch_first else sequences
    call = Call(by_time, states, *layouts, output == "state")
    loop = Loop(bool(reverse), lengths is not None, bool(batch_first))
    return sequences, call, lengths, Options(loop, bool(checkpoint), quantize)
