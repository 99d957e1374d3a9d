"""Every private name of PyTorch that fusec uses, each with the reason that no public one serves.

test/python/pytorch/test_private_names.py tries each, and checks that no other module has any.
"""

import functools
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.autograd import forward_ad
from torch.distributions import Distribution
from torch.nn.utils import parametrize
from torch.utils import _python_dispatch, _pytree

# PyTorch has no public way to ask which of its tools are at work.
has_transforms: Callable[[], bool] = torch._C._are_functorch_transforms_active
is_profiling: Callable[[], bool] = torch._C._autograd._profiler_enabled
_count_dispatch_modes = torch._C._len_torch_dispatch_stack
# `torch.jit.is_tracing` is this behind two calls in Python. PyTorch is removing its tracer.
is_jit_tracing: Callable[[], bool] = getattr(torch._C, "_is_tracing", bool)


def in_dual_level() -> bool:
    """Whether any tensor may have a tangent of `forward_ad`."""
    return forward_ad._current_level >= 0


def is_watched() -> bool:
    """Whether some part of PyTorch expects to see each op."""
    return bool(
        _count_dispatch_modes()
        or is_jit_tracing()
        or has_transforms()
        or forward_ad._current_level >= 0
    )


# An event of the profiler, from a name and the inputs. Unlike `record_function` it counts as an op,
# and shows the inputs' shapes.
profiled: Callable[[str, tuple[Any, ...]], AbstractContextManager[Any]] = (
    torch._C._profiler._RecordFunctionFast
)

# It takes sizes, strides and a type, at a quarter of the cost of `torch.empty`, and is deaf to the
# default device.
empty_on_cpu: Callable[..., Tensor] = torch._C._dynamo.guards._empty_strided_cpu  # type: ignore[attr-defined]

# `Tensor.__dlpack__` refuses a tensor that requires a gradient, and costs as much as a whole call.
to_capsule: Callable[[Tensor], object] = torch._C._to_dlpack

# A tensor of zeros may have no memory, and nothing public tells it from one that has lost its own.
is_lazily_zero: Callable[[Tensor], bool] = Tensor._is_zerotensor

# The tensors that `torch.func` wraps have no storage, and raise an error when it is asked for.
has_storage: Callable[[Tensor], bool] = torch._C._has_storage

# Calls within it pass over autograd. `register_autograd` would do that for us, but it cannot run
# another kernel when a gradient is wanted.
below_autograd: Callable[[], AbstractContextManager[Any]] = torch._C._AutoDispatchBelowAutograd


# An operator's kernel for this key runs before any transform of `torch.func`. Of those, only vmap
# has a public way to register a rule.
TRANSFORMS_KEY = "FuncTorchDynamicLayerFrontMode"

# `is_grads_batched` and `vectorize=True` use an older vmap, which has no public side at all. Its
# tensors hide a dimension for each of the levels 1, 2, ... at which they are batched.
OLD_VMAP_KEY = "Batched"
has_hidden_batch: Callable[[Tensor], bool] = torch._C._functorch.is_legacy_batchedtensor


def unwrapped(tensor: Tensor) -> Tensor:
    """The tensor that has the memory. `torch.func.debug_unwrap` is not in PyTorch 2.6."""
    while torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        tensor = torch._C._functorch.get_unwrapped(tensor)
    return tensor.from_functional() if isinstance(tensor, FunctionalTensor) else tensor


def reveal_batch(tensor: Tensor, level: int) -> Tensor:
    """The level's batch becomes dimension 0. If the tensor has none, that has the size 1."""
    return torch._remove_batch_dim(tensor, level, 1, 0)


def hide_batch(tensor: Tensor, level: int) -> Tensor:
    return torch._add_batch_dim(tensor, 0, level)


# `torch.is_autocast_enabled` asks for one kind of device, and takes several times as long.
is_any_autocast: Callable[[], bool] = torch._C._is_any_autocast_enabled

# Calls within it pass over autocast. A graph that is being recorded would get `torch.autocast` too.
below_autocast: Callable[[], AbstractContextManager[Any]] = torch._C._DisableAutocast


def current_stream(gpu: int) -> int:
    """Gives its address. `torch.cuda.current_stream` builds an object, for microseconds a call."""
    return torch._C._cuda_getCurrentRawStream(gpu)  # only a build for CUDA has it


def version_of(tensor: Tensor) -> int:
    """Counts the tensor's changes in place, which is all that autograd knows of them."""
    return tensor._version


def bare_apply(function: type[torch.autograd.Function]) -> Callable[..., Any]:
    """`function.apply` without its support for `torch.func`, which takes as long as the rest."""
    apply: Callable[..., Any] = vars(torch._C._FunctionBase)["apply"].__get__(None, function)
    return apply


def hint_of(size: torch.SymInt, guess: int) -> int:
    """Gives the value in the call being traced, where `int` would make the graph depend on that.

    A size that depends on a tensor's data has none, so its symbols are guessed.
    """
    if size.node.hint is not None:
        return int(size.node.hint)
    return int(size.node.expr.subs(dict.fromkeys(size.node.expr.free_symbols, guess)))


# Within `torch.compile`, `bool` would specialise the graph on the answer. This records a check
# instead, which also works for a size that depends on a tensor's data.
require: Callable[[Any], None] = torch._check


# Tracing a step. PyTorch documents its modes and fake tensors, but keeps them in private modules.

DispatchMode = _python_dispatch.TorchDispatchMode
without_modes: Callable[[], AbstractContextManager[Any]] = _python_dispatch._disable_current_modes
without_top_mode: Callable[[], AbstractContextManager[Any]] = _python_dispatch._pop_mode_temporarily
leaves_of: Callable[[Any], list[Any]] = _pytree.tree_leaves

# The methods in which a distribution branches on whether its arguments are valid.
DISTRIBUTION_CHECKS = (Distribution.__init__, Distribution._validate_sample)

# Switches that have only setters, each as its owner and its name: whether distributions check their
# arguments, and whether the code is within `parametrize.cached()`.
VALIDATION_SWITCH = (Distribution, "_validate_args")
CACHING_SWITCH = (parametrize, "_cache_enabled")

# Where a module keeps what `__getattr__` finds.
MODULE_TABLES = ("_parameters", "_buffers", "_modules")


def map_tensors(change: Callable[[Tensor], Any], nest: Any) -> Any:
    return _pytree.tree_map_only(Tensor, change, nest)


def is_fake(tensor: Tensor) -> bool:
    return isinstance(tensor, FakeTensor)


def schema_of(op: Any) -> Any:
    """The names, defaults and aliasing of an op's parameters."""
    return op._schema


def decompose(op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Runs the ops that a composite op consists of. Any other op gives NotImplemented."""
    return op.decompose(*args, **kwargs)


def has_kernel(op: Any, key: str) -> bool:
    """Whether the op itself is registered for this key of the dispatcher."""
    is_known = torch._C._dispatch_has_kernel(op.name())  # `prim::device`, for one, is not
    return is_known and torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), key)


def decomposition_of(op: Any) -> Callable[..., Any] | None:
    """What `run_decompositions` would put in the op's place."""
    from torch._decomp import decomposition_table

    return decomposition_table.get(op)


@contextmanager
def without_tools() -> Iterator[None]:
    """Within it the caller's modes and transforms see nothing.

    Nor does `torch.export`, which would record each switch of the grad mode or of autocast.
    """
    from torch._functorch.pyfunctorch import temporarily_clear_interpreter_stack
    from torch.fx.experimental.proxy_tensor import _temp_remove_pre_dispatch_torch_function_mode

    with temporarily_clear_interpreter_stack(), without_modes():
        with _temp_remove_pre_dispatch_torch_function_mode():
            yield


@contextmanager
def faking(shape_env: Any) -> Iterator[None]:
    """Within it new tensors are fake, and neither autograd nor the caller's tools see any op."""
    from torch._dispatch.python import enable_python_dispatcher

    mode = FakeTensorMode(shape_env=shape_env, allow_non_fake_inputs=True)
    # Some of the composite ops that are written in C++ cannot take symbolic sizes.
    dispatcher = nullcontext() if shape_env is None else enable_python_dispatcher()
    with without_tools(), mode, dispatcher, below_autograd():
        yield


@contextmanager
def applying_functions_with(apply: Callable[..., Any]) -> Iterator[None]:
    """This thread's calls of `Function.apply` run `apply(function, *args)` in place of `forward`.

    `Function.apply` itself cannot be replaced, since users keep it under other names. It looks up
    `_backward_cls`, then turns gradients off, and then calls `forward`.
    """
    thread, pending = threading.get_ident(), dict[Any, bool]()

    def look_up(function: Any, name: str) -> Any:
        found = type.__getattribute__(function, name)
        if threading.get_ident() != thread:
            return found
        if name == "_backward_cls":
            pending[function] = torch.is_grad_enabled()
        if name != "forward" or function not in pending:
            return found

        @functools.wraps(found)
        def divert(*args: Any) -> Any:
            has_context = function.setup_context is torch.autograd.Function.setup_context
            with torch.set_grad_enabled(pending.pop(function)):
                return apply(function, *args[has_context:])

        return divert

    meta: Any = torch.autograd.function.FunctionMeta
    meta.__getattribute__ = look_up
    try:
        yield
    finally:
        del meta.__getattribute__


def has_backward_hooks(module: torch.nn.Module) -> bool:
    return bool(module._backward_hooks or module._backward_pre_hooks)


def global_hooks() -> tuple[Any, ...]:
    """The tables of hooks that run for every module: two for `forward`, and two for `backward`."""
    hooks = torch.nn.modules.module
    return (
        hooks._global_forward_pre_hooks,
        hooks._global_forward_hooks,
        hooks._global_backward_pre_hooks,
        hooks._global_backward_hooks,
    )


def refresh_weights(module: torch.nn.Module) -> None:
    """`nn.LSTM` and its kin keep a list of their weights, which a call brings up to date."""
    if isinstance(module, torch.nn.RNNBase):
        module._update_flat_weights()


def new_shape_env() -> Any:
    from torch.fx.experimental.symbolic_shapes import ShapeEnv

    return ShapeEnv()


def new_size(shape_env: Any, value: int, name: str) -> Any:
    """A symbolic size. `torch.export` can make one only for an argument of the module."""
    from torch._dynamo.source import ConstantSource
    from torch.fx.experimental.symbolic_shapes import DimDynamic

    symbol = shape_env.create_symbol(value, ConstantSource(name), DimDynamic.DYNAMIC)
    return shape_env.create_symintnode(symbol, hint=value)


def expression_of(number: Any) -> Any:
    """A symbolic number, for SymPy."""
    return number.node.expr


def conditions_of(shape_env: Any) -> list[Any]:
    """All that has been assumed of the symbols, for SymPy."""
    asserted = [x.expr for group in shape_env.deferred_runtime_asserts.values() for x in group]
    equal = [(old - new) ** 2 <= 0 for old, new in shape_env.replacements.items()]
    return [guard.expr for guard in shape_env.guards] + asserted + equal


def holds(condition: Any, values: dict[Any, Any]) -> bool:
    """Tests one of those for some sizes. If they are symbolic, their own graph gets a guard."""
    nodes = {old: new.node for old, new in values.items() if isinstance(new, torch.SymInt)}
    if not nodes:
        return bool(condition.subs(values))
    asked = condition.subs(
        values | {old: new.expr for old, new in nodes.items()}, simultaneous=True
    )
    return bool(next(iter(nodes.values())).shape_env.evaluate_expr(asked))


def _translator() -> Any:
    """What torch.compile is following code with, or None in a frame that it has given up on."""
    from torch._dynamo.symbolic_convert import tls

    return getattr(tls, "current_tx", None)


def must_not_break() -> bool:
    """Whether a break in the graph of torch.compile is an error, and `call_through` works."""
    return torch.__version__ >= "2.13" and _translator() is not None and _translator().one_graph


def count_python_draws() -> int:
    """The calls of Python's `random` that torch.compile has moved to before its graph so far."""
    return len(_translator().output.random_calls)


def call_through(wrapper: Callable[..., Any], function: Callable[[], Any]) -> Any:
    """torch.compile makes a graph of the function, whose call becomes `wrapper(graph)(*inputs)`."""
    from torch._higher_order_ops.wrap import dynamo_bypassing_wrapper

    return dynamo_bypassing_wrapper(wrapper, function)


def inputs_being_recorded() -> list[Tensor] | None:
    """The fake inputs of the graph that a backend of torch.compile is recording, if one is."""
    from torch.fx.experimental.proxy_tensor import get_proxy_mode

    mode = get_proxy_mode()
    if mode is None:
        return None
    # A node's "val" is a copy, which an op of the graph cannot take.
    tracked = {slot.proxy.node: x for x, slot in mode.tracer.tensor_tracker.items()}
    nodes = mode.tracer.graph.find_nodes(op="placeholder")
    values = [tracked.get(node, node.meta.get("val")) for node in nodes]
    return [x for x in values if isinstance(x, Tensor)]


def _compiled_inputs() -> dict[str, Any]:
    """What torch.compile knows of each tensor that its outermost graph takes, by name."""
    if _translator() is None:
        return {}
    nodes = _translator().output.root_tracer.graph.find_nodes(op="placeholder")
    inputs = {node.name: node.meta["grapharg"] for node in nodes}
    return {name: x for name, x in inputs.items() if isinstance(x.fake_tensor, Tensor)}


def inputs_being_compiled(recorded: Tensor) -> list[tuple[Tensor, Tensor]]:
    """Each input of torch.compile's graph, as its own fake tensor and as one like `recorded`."""
    if not isinstance(recorded, FakeTensor):
        return []
    find, inputs = recorded.fake_mode.fake_tensor_converter._get_memo, _compiled_inputs().values()
    return [(x.fake_tensor, fake) for x in inputs if (fake := find(x.example)) is not None]


def names_of_written_inputs() -> tuple[str, ...]:
    """The inputs of torch.compile's graph that the code which it has followed so far writes to."""
    nodes = [node for tracer in _translator().output.tracers for node in tracer.graph.nodes]
    written = {x.untyped_storage() for node in nodes for x in _written_at(node) if has_storage(x)}
    fakes = {name: x.fake_tensor for name, x in _compiled_inputs().items()}
    return tuple(
        name for name, x in fakes.items() if has_storage(x) and x.untyped_storage() in written
    )


def _written_at(node: torch.fx.Node) -> list[Tensor]:
    """Fakes that have been written to. Their versions start at 0, but miss ops on lists."""
    is_on_lists = re.fullmatch(r"_(foreach|fused)_\w+_", getattr(node.target, "__name__", ""))
    nodes = leaves_of(node.args[0]) if is_on_lists else [node]
    fakes = leaves_of([x.meta.get("example_value") for x in nodes])
    return [x for x in fakes if isinstance(x, Tensor) and (is_on_lists or x._version)]


def inputs_named(names: tuple[str, ...]) -> list[Tensor]:
    """torch.compile's own fakes for those inputs, while it is at work."""
    return [x.fake_tensor for name, x in _compiled_inputs().items() if name in names]


def is_grad_switch(function: Any) -> bool:
    """Whether it is what a `TorchFunctionMode` sees of `no_grad` and its kin."""
    return function is torch._C._set_grad_enabled


def is_gradient_used(node: Any, edge: int) -> bool:
    """Whether the running backward pass takes the gradient along this edge of the node."""
    target = node.next_functions[edge][0]
    try:
        return bool(torch._C._will_engine_execute_node(target))
    except RuntimeError:  # It does not answer for a leaf whose gradient `autograd.grad` returns.
        return True


def safe_softmax(x: Tensor, dim: int) -> Tensor:
    """The softmax of attention, which gives zeros where all is masked out."""
    return torch._safe_softmax(x, dim)
