"""A Scan within a graph of torch.compile that must not break, as with `fullgraph=True`.

torch.compile follows one step, as an inner graph from `_enter` to `_leave`. So it is torch.compile
that finds the step's tensors and watches its Python values. When the outer graph runs or is
lowered, `_as_loop` traces the inner graph in place of the user's step.
"""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import SymFloat, SymInt, Tensor, fx

from fusec._core import Error
from fusec._scan import nests, recheck
from fusec._scan.compiled import Compiled
from fusec._scan.reach import Opaque, Reach
from fusec._scan.sharing import twins_in
from fusec._scan.trace import Call
from fusec._scan.traces import Options, Traces, compile_open
from fusec._scan.writer import Loop
from fusec._torch_private import (
    call_through,
    count_python_draws,
    has_transforms,
    hint_of,
    in_dual_level,
    inputs_named,
    leaves_of,
    must_not_break,
    names_of_written_inputs,
    without_tools,
)

Tensors = list[Tensor]

is_needed = torch.compiler.assume_constant_result(must_not_break)
_count_draws = torch.compiler.assume_constant_result(count_python_draws)
_written_so_far = torch.compiler.assume_constant_result(names_of_written_inputs)


# What torch.compile follows.


def scan(
    step: Any, xs: Tensors, call: Call, lengths: Tensor | None, options: Options
) -> tuple[Any, Any]:
    """`xs` are as the caller gave them."""
    if options.quantize:
        raise Error("a quantized Scan breaks the graph, so it cannot have fullgraph=True")
    reverse, batch_first = options.loop.reverse, options.loop.batch_first

    def one_step() -> tuple[Any, Any]:
        flags = reverse, batch_first, options.checkpoint
        given = iter(_enter(xs, call.state, lengths, *flags, written=_written_so_far()))
        x = nests.rebuild(call.xs_layout, given)
        draws = _count_draws()
        outputs, layout, state = _split(step(x, nests.rebuild(call.state_layout, given)), call)
        if _count_draws() != draws:  # All steps would get the same number.
            raise Error("the step draws from Python's generator: use torch.rand")
        results = iter(_leave(outputs, state, xs[0], batch_first))
        return nests.rebuild(layout, results), nests.rebuild(call.state_layout, results)

    results: tuple[Any, Any] = call_through(_as_loop, one_step)
    return results


def _split(returned: Any, call: Call) -> tuple[Tensors, nests.Layout, Tensors]:
    """The step's outputs, their layout, and its new state."""
    if call.yields_state:
        returned = None, returned
    elif not isinstance(returned, (tuple, list)) or len(returned) != 2:
        raise Error("a step must return a pair (output, state)")
    outputs: Tensors = []
    state: Tensors = []
    output_layout = nests.flatten(returned[0], outputs, "the step's output")
    arranged = nests.arranged_like(call.state_layout, returned[1])
    if nests.flatten(arranged, state, "the step's new state") != call.state_layout:
        raise Error("a step must return a state like the one that it is given")
    if [x.dtype for x in state] != [x.dtype for x in call.state]:
        raise Error("with fullgraph=True, a state must start with the type that the step gives it")
    return (state[:1], ..., state) if call.yields_state else (outputs, output_layout, state)


# These two run only on torch.compile's fake tensors, to tell it the shapes.


@torch.compiler.allow_in_graph  # type: ignore[misc]
def _enter(
    xs: Tensors,
    state: Tensors,
    lengths: Any,
    reverse: bool,
    batch_first: bool,
    checkpoint: bool,
    written: tuple[str, ...],
) -> Tensors:
    """Every float requires a gradient, or a custom `backward` could be left out of the graph."""
    if has_transforms() or in_dual_level():
        raise Error("with fullgraph=True, a Scan cannot be within torch.func or forward mode")
    time = int(batch_first)
    steps = [x.new_empty((*x.shape[:time], *x.shape[time + 1 :])) for x in xs]
    fresh = [*steps, *[x.new_empty(x.shape) for x in state]]
    return [x.requires_grad_(x.is_floating_point() or x.is_complex()).clone() for x in fresh]


@torch.compiler.allow_in_graph  # type: ignore[misc]
def _leave(outputs: Tensors, state: Tensors, first: Tensor, batch_first: bool) -> Tensors:
    time = int(batch_first)
    stacked = [y.expand(first.shape[time], *y.shape).movedim(0, time) for y in outputs]
    return [x.clone(memory_format=torch.contiguous_format) for x in (*stacked, *state)]


# What runs in place of the inner graph.


class _Body(Opaque):
    """The inner graph. Its placeholders are all that the step takes from outside."""

    def __init__(self, module: fx.GraphModule) -> None:
        self.module, self.traces = module, Traces(watches=False)
        nodes = list(module.graph.nodes)
        self.placeholders = [node for node in nodes if node.op == "placeholder"]
        (self.enter,) = [node for node in nodes if node.target is _enter]
        (self.leave,) = [node for node in nodes if node.target is _leave]
        end = nodes.index(self.leave)
        # A Python float that has changed comes in a tensor. It is read before the loop.
        reads = [x for x in nodes if x.op == "call_method" and x.target == "item"]
        self.before = [x for x in reads if x.all_input_nodes[0].op == "placeholder"]
        outside = [*self.placeholders, *self.before]
        self.within = [x for x in nodes[:end] if x not in outside and x is not self.enter]
        self.after = nodes[end + 1 :]

        # A size that the step's own arguments have is read from those, so that it can stay open.
        places = {
            str(size): (i, dim)
            for i, x in enumerate(self.enter.meta["example_value"])
            for dim, size in enumerate(x.shape)
        }
        used = {x for node in self.within for x in node.all_input_nodes}
        fx.node.map_arg(self.leave.args[:2], used.add)
        self.sizes: dict[fx.Node, tuple[int, int]] = {}
        self.held: list[fx.Node] = []
        for node in filter(used.__contains__, outside):
            example = node.meta["example_value"]
            if isinstance(example, SymInt) and str(example) in places:
                self.sizes[node] = places[str(example)]
            else:
                self.held.append(node)

    def seen(self) -> Tensors:
        """torch.compile's fakes for the sequences, the states and the held tensors."""
        nodes = leaves_of((self.enter.args[:2], self.held))
        return [x for node in nodes if isinstance(x := node.meta["example_value"], Tensor)]

    def run(self, nodes: Iterable[fx.Node], values: dict[fx.Node, Any]) -> None:
        interpreter = fx.Interpreter(self.module)
        interpreter.env = values
        for node in nodes:
            values[node] = interpreter.run_node(node)


def _step(body: _Body, held: list[Any], xs: Tensors, state: Tensors) -> Any:
    given = [*xs, *state]
    values: dict[fx.Node, Any] = {body.enter: given, **dict(zip(body.held, held, strict=True))}
    values |= {node: given[i].shape[dim] for node, (i, dim) in body.sizes.items()}
    body.run(body.within, values)
    return tuple(map(list, _values_of(body.leave.args[:2], values)))


def _values_of(args: Any, values: dict[fx.Node, Any]) -> Any:
    return fx.node.map_arg(args, values.__getitem__)


def _as_loop(module: fx.GraphModule) -> Callable[..., Any]:
    if "fusec" not in module.meta:
        module.meta["fusec"] = _Body(module)
    return functools.partial(_run_loop, module.meta["fusec"])


def _run_loop(body: _Body, *args: Any) -> Any:
    values = dict(zip(body.placeholders, args, strict=True))
    body.run(body.before, values)
    xs, state, lengths, reverse, batch_first, checkpoint = _values_of(body.enter.args, values)
    xs, state, has_lengths = list(xs), list(state), lengths is not None
    by_time = [x.transpose(0, 1) for x in xs] if batch_first else xs
    call = Call(by_time, state, nests.flatten(xs, [], ""), nests.flatten(state, [], ""), False)
    options = Options(Loop(reverse, has_lengths, batch_first), checkpoint, quantize=False)
    read = [_pinned(values[node]) for node in body.held]
    compiled, held = _compile(body, call, read, options)
    if compiled.overwritten and (twins := twins_in(call, compiled, held)):
        compiled, held = _compile(body, call._replace(twins=twins), read, options)
    compiled = compiled.for_a_graph()
    arguments = compiled.arguments(xs, call, held, lengths)
    if compiled.overwritten:
        seen = recheck.Seen(body.seen(), inputs_named(body.enter.kwargs["written"]))
        recheck.record(call, compiled, held, seen, arguments)
    outputs, last = compiled.run(arguments, call, has_lengths)
    values[body.leave] = [*outputs, *last]
    body.run(body.after, values)
    return values[body.after[-1]]


def _pinned(value: Any) -> Any:
    """The outer graph is specialised for any other number that the step reads."""
    if isinstance(value, SymInt | SymFloat):
        return int(value) if isinstance(value, SymInt) else float(value)
    return value


def _compile(
    body: _Body, call: Call, held: list[Any], options: Options
) -> tuple[Compiled, Tensors]:
    """As `Traces.find`, but for tensors that may be fake, with sizes that may be symbolic."""
    with without_tools():
        doubles = [_double(x) if isinstance(x, Tensor) else x for x in held]
        step = functools.partial(_step, body, doubles)
        xs, state = list(map(_double, call.xs)), list(map(_double, call.state))
        example = call._replace(xs=xs, state=state)
        tensors = [x for x in held if isinstance(x, Tensor)]  # in the order of a `Reach`
        shapes = call.shapes(tensors)
        if not any(isinstance(size, SymInt) for shape in shapes for size in shape):
            return body.traces.find(step, example, options)[0], tensors
        earlier = [tuple(0 if isinstance(n, SymInt) else n for n in shape) for shape in shapes]
        compiled = compile_open(Reach(step), example, options, earlier)
    if not compiled.sizes.admit(shapes):  # Asking gives the outer graph its guards.
        raise Error("the trace of this step does not fit the sizes that it was made for")
    return compiled, tensors


def _double(tensor: Tensor) -> Tensor:
    """A real tensor of the same kind for the tracer, with the memory of one element."""
    shape = [hint_of(n, 2) if isinstance(n, SymInt) else n for n in tensor.shape]
    one = torch.zeros((), dtype=tensor.dtype, device=tensor.device)
    return one.expand(shape).requires_grad_(tensor.requires_grad)
