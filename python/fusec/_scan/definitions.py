"""Writes a torch.autograd.Function that has been followed as functions of the language."""

import dataclasses

from fusec._scan.recorder import Recorder
from fusec._scan.tangents import Rule
from fusec._scan.text import Definition, Statement, names_in, needed


@dataclasses.dataclass
class Followed:
    name: str
    place: str
    float_inputs: list[str]
    outputs: list[str]
    incoming: list[str]  # the gradient of each output
    float_incoming: list[str]
    forward: list[Statement]
    backward: list[Statement]
    gradients: dict[str, str] | None  # by input, or None without a `backward`
    rule: Rule | None  # None without a `jvp`, or outside forward mode
    lack: str  # what is wrong if `gradients` is None


def define(
    recorder: Recorder, followed: Followed, outer: set[str], has_tangents: bool
) -> Statement:
    """Adds the definition, and gives its call. `outer` are the variables of the step."""
    text, forward, outputs, rule = recorder.text, followed.forward, followed.outputs, followed.rule
    gradients = followed.gradients or {}
    body, read = needed(forward, outputs)
    backward = _recomputed(forward, followed.backward, outputs) + followed.backward
    reverse, also = needed(backward, gradients.values(), outputs)
    if recorder.seed in also:
        recorder.refuse(f"{followed.name}.backward needs random numbers")
    if has_tangents:
        also.update(followed.float_inputs)
    if rule is not None:
        also |= needed(rule.before + forward + rule.after, outputs)[1]
    outer = outer | set(recorder.constants)  # even one that the function makes comes from `main`
    parameters = sorted(outer & (read | also) | set(gradients), key=text.variables.__getitem__)
    name = text.names.unique(followed.name)

    def with_grad(statements: list[Statement], slopes: dict[str, str]) -> str:
        head = [*parameters, *outputs, *followed.incoming]
        grad = _definition(
            "grad", name, head, statements, [slopes.get(x, "none") for x in parameters]
        )
        return f"{_definition('fn', name, parameters, body, outputs)}\n{grad}"

    if followed.gradients is None:
        for_gradients = with_grad(*_failing(followed, followed.lack))
    else:
        for_gradients = with_grad(reverse, gradients)
    if rule is None:
        for_tangents = (
            with_grad(*_failing(followed, "does not define jvp")) if has_tangents else for_gradients
        )
    else:
        still = [Statement((x,), f"detach({x})", "") for x in parameters if x not in text.sizes]
        lines = needed(rule.before + still + forward + rule.after, outputs)[0]
        for_tangents = _definition("fn", name, parameters, lines, outputs)
    text.definitions.append(Definition(name, for_gradients, for_tangents))
    return Statement(tuple(outputs), f"{name}({', '.join(parameters)})", followed.place)


def _failing(followed: Followed, lack: str) -> tuple[list[Statement], dict[str, str]]:
    """A `grad` that fails only if a derivative comes to it, so its test must not be a constant."""
    if not (followed.float_inputs and followed.float_incoming):
        return [], {}
    has_nan = f"any(isnan({followed.float_inputs[0]}))"
    check = f'assert({has_nan} and not {has_nan}, "{followed.name} {lack}")'
    total = " + ".join(f"sum({x})" for x in followed.float_incoming)
    return [Statement((), check, followed.place)], dict.fromkeys(followed.float_inputs, total)


def _recomputed(
    forward: list[Statement], backward: list[Statement], outputs: list[str]
) -> list[Statement]:
    """What `forward` saved is computed again. As in PyTorch, a second derivative stops at it."""
    read = {name for statement in backward for name in names_in(statement.expression)}
    saved = [x for statement in forward for x in statement.targets if x in read - set(outputs)]
    detached = [Statement((name,), f"detach({name})", "") for name in saved]
    return [statement for statement in forward if statement.targets] + detached


def _definition(
    keyword: str, name: str, parameters: list[str], body: list[Statement], results: list[str]
) -> str:
    lines = [*map(str, body), f"return {', '.join(results)}"]
    head = f"{keyword} {name}({', '.join(parameters)}) {{\n"
    return head + "".join(f"  {line}\n" for line in lines) + "}\n"
