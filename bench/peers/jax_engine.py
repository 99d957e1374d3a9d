# mypy: disable-error-code="import-not-found"
"""JAX: jit over lax.scan, with the whole of training in one compiled function."""

import os
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from . import jax_cells
from .engines import Runner
from .workloads import Array, Row, make_incoming

# Each call is waited for, so handing it to another thread would only add to its time.
jax.config.update("jax_cpu_enable_async_dispatch", False)
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
jax.config.update("jax_compilation_cache_dir", os.environ["ENGINE_CACHE_DIR"])


def differentiated(cell: Any) -> Any:
    def train(incoming: Any, *arguments: Any) -> Any:
        wanted = {i: a for i, a in enumerate(arguments) if a.dtype == jnp.float32}

        def forward(floats: dict[int, Any]) -> Any:
            first, *others = cell(*(floats.get(i, a) for i, a in enumerate(arguments)))
            return first, others

        first, backward, others = jax.vjp(forward, wanted, has_aux=True)
        (gradients,) = backward(incoming)
        return (first, *others, *(gradients[i] for i in wanted))

    return train


def prepare(row: Row, arguments: list[Array], variant: str) -> Runner:
    function = partial(getattr(jax_cells, row.cell), **row.options)
    if row.train:
        function = differentiated(function)
        arguments = [make_incoming(row.result_shape), *arguments]
    jitted, arrays = jax.jit(function), [jnp.array(argument) for argument in arguments]

    def run() -> Any:
        results = jitted(*arrays)
        results[-1].block_until_ready()  # all of a call's results become ready together
        return results

    return Runner(run)
