"""The checks of results. Each gives a remark, or raises an error."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from peers.workloads import Array

import fusec

from . import calls
from .cases import Case, full_cases, small_cases

Check = Callable[[], str]


def require(condition: bool, complaint: str) -> None:
    if not condition:
        raise AssertionError(complaint)


def relative_error(found: Array, wanted: Array) -> float:
    if found.shape != wanted.shape:
        return math.inf
    wanted = wanted.astype(np.float64)
    error = float(np.linalg.norm(found - wanted) / (np.linalg.norm(wanted) or 1))
    return error if math.isfinite(error) else math.inf


def compare(case: Case, device: str) -> str:
    arguments = case.make_arguments()
    found = calls.on_gpu(case, arguments, device)
    peer, wanted = calls.expected(case, arguments, device)
    errors = [
        max(relative_error(*pair) for pair in zip(ours, theirs, strict=True))
        for ours, theirs in zip(found, wanted, strict=True)
    ]
    remark = f"off {peer} by {errors[0]:.0e}, gradients by {errors[1]:.0e}"
    require(errors[0] <= case.tolerance and errors[1] <= 20 * case.tolerance, remark)
    again = calls.on_gpu(case, arguments, device)
    pairs = zip(found[0] + found[1], again[0] + again[1], strict=True)
    require(all(np.array_equal(*pair) for pair in pairs), "a second call gives other bits")
    return remark


def reports_a_bad_index() -> str:
    logits = fusec.Tensor(np.zeros((2, 3), np.float32)).to("cuda")
    try:
        fusec.std.cross_entropy(logits, fusec.Tensor([0, 3]).to("cuda"))
        fusec.synchronize()
    except fusec.Error as error:
        loss = fusec.std.cross_entropy(logits, fusec.Tensor([0, 2]).to("cuda")).item()
        require(math.isclose(loss, math.log(3), rel_tol=1e-6), f"the next call gives {loss}")
        return str(error).splitlines()[0]
    raise AssertionError("class 3 of 3 was accepted")


def follows_pytorchs_stream(case: Case) -> str:
    """The first argument is written only after long work, on a stream that waits for no other."""
    x, *others = (torch.from_numpy(array).cuda() for array in case.make_arguments())
    function, late = case.load(), torch.zeros_like(x)
    wanted = function(x, *others)[0]
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(1 << 29)
        found = function(late.copy_(x), *others)[0]
        require(torch.equal(found, wanted), "the call did not wait for the stream")
    return ""


def replays_in_pytorchs_graph(case: Case) -> str:
    x, *others = (torch.from_numpy(array).cuda() for array in case.make_arguments())
    function, graph = case.load(), torch.cuda.CUDAGraph()
    function(x, *others)
    with torch.cuda.graph(graph):
        found = function(x, *others)[0]
    for _ in range(2):
        x.mul_(0.5)
        graph.replay()
        require(torch.equal(found, function(x, *others)[0]), "a replay gives other results")
    return ""


def list_checks(device: str) -> dict[str, Check]:
    """`device` is PyTorch's, which is the CPU if the GPU is simulated."""
    cases = small_cases() + (full_cases() if device == "cuda" else [])
    checks: dict[str, Check] = {case.name: partial(compare, case, device) for case in cases}
    checks["a bad index"] = reports_a_bad_index
    for case in cases:
        if device == "cuda" and case.function == "gru_selu" and case.options:
            checks[f"stream: {case.name}"] = partial(follows_pytorchs_stream, case)
            checks[f"graph: {case.name}"] = partial(replays_in_pytorchs_graph, case)
    return checks
