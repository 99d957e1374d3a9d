"""Carrying the attributes of an array's or a tensor's subclass over to results."""

import inspect
from typing import Any


def copy_attributes(source: Any, result: Any) -> None:
    """The values are shared, as by `copy.copy`."""
    if hasattr(source, "__dict__"):
        vars(result).update(vars(source))
    for kind in type(source).__mro__:
        if "__slots__" not in vars(kind):
            continue
        for slot in filter(inspect.ismemberdescriptor, vars(kind).values()):
            if hasattr(source, slot.__name__):
                slot.__set__(result, slot.__get__(source))
