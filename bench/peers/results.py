"""What a run has measured, and the figures that follow from it."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import median

from .engines import FUSEC


@dataclass
class Race:
    """One row of a table of times."""

    name: str
    train: bool
    target: float
    one_core: bool
    flops: int
    byte_count: int = 0
    rounds: dict[str, list[float]] = field(default_factory=dict)  # seconds, by engine
    failures: dict[str, str] = field(default_factory=dict)

    def seconds(self, engine: str) -> float:
        return median(self.rounds[engine])

    def fastest_peer(self) -> str | None:
        peers = (engine for engine in self.rounds if engine != FUSEC.name)
        return min(peers, key=self.seconds, default=None)

    def ratio(self) -> float | None:
        """The fastest peer's time over ours: the median over the rounds."""
        peer = self.fastest_peer()
        if not peer or FUSEC.name not in self.rounds:
            return None
        pairs = zip(self.rounds[peer], self.rounds[FUSEC.name], strict=False)
        return median(theirs / ours for theirs, ours in pairs)


@dataclass
class Results:
    machine: str = ""
    versions: str = ""
    one_run: bool = True  # false when the peers' times come from an earlier run
    limits: list[list[float]] = field(default_factory=list)  # FLOP/s and B/s, for one core and all
    races: list[Race] = field(default_factory=list)
    peaks: dict[str, dict[str, int]] = field(default_factory=dict)  # bytes, by row and engine
    failures: list[str] = field(default_factory=list)  # other than those of races

    def share(self, race: Race) -> tuple[float, str]:
        """How much of the limit that binds fusec reaches, and which limit that is."""
        flops, bandwidth = self.limits[0 if race.one_core else 1]
        floor, limit = max((race.flops / flops, "FMA"), (race.byte_count / bandwidth, "memory"))
        return floor / race.seconds(FUSEC.name), limit + (" x1" if race.one_core else "")

    def all_failures(self) -> list[str]:
        return self.failures + [
            f"{race.name}, {'training' if race.train else 'forward'}, {engine}: {reason}"
            for race in self.races
            for engine, reason in race.failures.items()
        ]

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1))

    @staticmethod
    def load(path: Path) -> "Results":
        fields = json.loads(path.read_text())
        return Results(**fields | {"races": [Race(**race) for race in fields["races"]]})
