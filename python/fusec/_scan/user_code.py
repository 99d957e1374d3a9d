"""Which Python code is the user's, and what it names."""

import dis
import functools
import itertools
import os
import sys
import types
from typing import Any

_STANDARD = os.path.dirname(os.__file__)
_RECORDS = {"SimpleNamespace", "Namespace", "UserDict", "UserList"}
_LOOK_UPS = {"getattr", "hasattr", "globals", "vars", "__dict__"}


@functools.cache
def is_fixed(module: str | None) -> bool:
    """Whether it is a module of Python, PyTorch, NumPy or fusec, whose globals are not watched."""
    package = (module or "").partition(".")[0]
    if package not in sys.stdlib_module_names:
        return package in ("torch", "numpy", "fusec")
    file = getattr(sys.modules.get(package), "__file__", None)  # a user's may have such a name
    return file is None or file.startswith(_STANDARD)


def is_read(name: str, member: Any) -> bool:
    """Of a class's special members, a step can only come to run the methods."""
    is_special = name.startswith("__") and name.endswith("__")
    return not is_special or (name != "__init__" and isinstance(member, types.FunctionType))


def has_attributes(value: Any) -> bool:
    """Whether it is made of its attributes, which files, loggers and the like are not."""
    kind = type(value)
    if kind.__module__.startswith("torch."):
        return hasattr(value, "__dict__") and kind.__module__.startswith(
            ("torch.distributions", "torch.nn.utils")
        )
    is_python = hasattr(value, "__dict__") or hasattr(kind, "__slots__")
    return is_python and (not is_fixed(kind.__module__) or kind.__name__ in _RECORDS)


@functools.lru_cache(maxsize=1024)
def names_in(code: types.CodeType) -> tuple[str, ...]:
    """Strings count too, in code that looks names up as `hasattr(config, "gain")` does."""
    inner = [names_in(x) for x in code.co_consts if isinstance(x, types.CodeType)]
    if not _LOOK_UPS.isdisjoint(code.co_names):
        inner.append(tuple(x for x in code.co_consts if isinstance(x, str) and x.isidentifier()))
    return tuple(dict.fromkeys(itertools.chain(code.co_names, *inner)))


@functools.lru_cache(maxsize=1024)
def globals_in(code: types.CodeType) -> tuple[str, ...]:
    own = [x.argval for x in dis.get_instructions(code) if x.opname in ("LOAD_GLOBAL", "LOAD_NAME")]
    inner = [globals_in(x) for x in code.co_consts if isinstance(x, types.CodeType)]
    return tuple(dict.fromkeys(itertools.chain(own, *inner)))


@functools.lru_cache(maxsize=1024)
def imported_by(code: types.CodeType) -> tuple[str, ...]:
    return tuple(x.argval for x in dis.get_instructions(code) if x.opname == "IMPORT_NAME")
