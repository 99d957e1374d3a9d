"""fusec: on NumPy arrays forward, and under PyTorch's autograd in training."""

from functools import partial

import fusec

from .engines import Runner
from .workloads import BENCH_DIR, Array, Row


def prepare(row: Row, arguments: list[Array], variant: str) -> Runner:
    function = getattr(fusec.load(str(BENCH_DIR / "cells" / f"{row.cell}.fuse")), row.cell)
    if not row.train:
        run = partial(function, *arguments, **row.options)
        return Runner(run, lambda results: results if isinstance(results, tuple) else [results])

    from .autograd import to_tensors, training_runner

    tensors = to_tensors(arguments, train=True)
    return training_runner(partial(function, *tensors, **row.options), tensors, row.result_shape)
