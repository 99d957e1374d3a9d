"""States that are given as one tensor, so that a write to one reaches the others.

That holds in the first step, and in later ones if the step hands them all on. So the loop carries a
mask that says whether it still does.
"""

import dataclasses
from collections.abc import Sequence

from fusec._scan.aliases import Alias
from fusec._scan.text import Text, Value


class Twin(Alias):
    def __init__(self, value: Value, group: "Group") -> None:
        super().__init__(value)
        self._group = group

    def write(self, value: Value) -> None:
        super().write(value)
        for other in self._group.members:
            if other is not self:
                other.value = self._group.choose(value, other.value)


class Group:
    def __init__(self, text: Text, places: tuple[int, ...], values: Sequence[Value]) -> None:
        self._text, self.places = text, places  # among the states
        self.mask = text.variable("is_shared")
        self.members = [Twin(value, self) for value in values]

    def choose(self, shared: Value, own: Value) -> Value:
        pairs = zip(shared.parts, own.parts, strict=True)
        real, *rest = [self._text.let(f"where({self.mask}, {a}, {b})", "twin") for a, b in pairs]
        return dataclasses.replace(own, name=real, imaginary=rest[0] if rest else None)

    def lasts(self, after: Sequence[Alias]) -> bool:
        """Whether they are one tensor in the next step too, given the new states."""
        return {after[place] for place in self.places} == set(self.members)
