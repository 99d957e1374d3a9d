"""What a Python program can depend on. The package is whichever `import fusec` finds."""

import dataclasses
import importlib
import inspect
import pkgutil
from collections.abc import Iterator
from pathlib import Path

BOOKKEEPING = {"__annotate_func__", "__replace__"}  # which later Pythons add
MADE_BY_FUSEC = {"Function", "Module"}  # their constructors take private types


def signature(function) -> str:
    """Without annotations, which each version of Python prints in its own way."""
    found = inspect.signature(function)
    parameters = [p.replace(annotation=p.empty) for p in found.parameters.values()]
    return str(found.replace(parameters=parameters, return_annotation=found.empty))


def members(kind: type) -> Iterator[str]:
    ours = [base for base in kind.__mro__ if base.__module__.startswith("fusec")]
    if dataclasses.is_dataclass(kind):
        yield from (field.name for field in dataclasses.fields(kind))
        return
    hidden = BOOKKEEPING | ({"__init__"} if kind.__name__ in MADE_BY_FUSEC else set())
    for name in sorted({name for base in ours for name in vars(base)} - hidden):
        member, is_special = inspect.getattr_static(kind, name), name.endswith("__")
        if inspect.isfunction(member) and (is_special or name[0] != "_"):
            is_operator = is_special and name not in ("__init__", "__call__", "__dlpack__")
            yield name if is_operator else name + signature(member)
        elif name[0] != "_":
            yield name + (signature(getattr(kind, name)) if isinstance(member, classmethod) else "")


def describe(module_name: str) -> Iterator[str]:
    module = importlib.import_module(module_name)
    inner = [found.name for found in pkgutil.iter_modules(module.__path__) if found.name[0] != "_"]
    unlisted = {name for name in vars(module) if name[0] != "_"} - {*module.__all__, *inner}
    yield from (f"{module_name}.{name}, a module" for name in inner)
    yield from (f"{module_name}.{name}, which __all__ lacks" for name in sorted(unlisted))
    for name in sorted(module.__all__):
        value = getattr(module, name)
        if isinstance(value, type):
            base = next(b for b in value.__mro__ if not b.__module__.startswith("fusec"))
            yield f"class {value.__module__}.{name}({base.__name__})"
            yield from (f"  {member}" for member in members(value))
        else:
            yield f"{module_name}.{name}{signature(value) if inspect.isfunction(value) else ''}"


def package(_: Path) -> Iterator[str]:
    return describe("fusec")


def layers(_: Path) -> Iterator[str]:
    return describe("fusec.nn")
