"""Runs one row on every engine: first to compare the results, and then against the clock."""

from contextlib import suppress
from dataclasses import replace

from .digest import Digest, disagreement
from .engines import FUSEC
from .process import EngineError, Worker
from .results import Race
from .workloads import Row

# An element that rounds to the other side of a kink has another gradient altogether.
GRADIENT_SLACK = 20
# Engines draw different random numbers, so with draws only the norms of the results can agree.
DRAW_TOLERANCE = 0.1
# A peer that is slow, and this many times slower than the fastest one, sits out the later rounds.
OUTCLASSED = 4


def prepare_all(race: Race, row: Row, workers: list[Worker]) -> dict[str, list[Digest]]:
    """Nothing is timed here, so the workers compile and run side by side."""
    for worker in workers:
        worker.send("prepare", row)
    digests = {}
    for worker in workers:
        try:
            results, argument_bytes = worker.receive()
        except EngineError as error:
            race.failures[worker.engine.name] = str(error)
            continue
        digests[worker.engine.name] = results
        incoming_bytes = results[0].byte_count if row.train else 0
        race.byte_count = argument_bytes + incoming_bytes + sum(r.byte_count for r in results)
    return digests


def prepare_and_compare(race: Race, row: Row, workers: list[Worker], draws: bool) -> None:
    digests = prepare_all(race, row, workers)
    judge = next((name for name in digests if name != FUSEC.name), None)
    if not judge:
        return
    tolerance = DRAW_TOLERANCE if draws else row.tolerance * (GRADIENT_SLACK if row.train else 1)
    for name, results in digests.items():
        if problem := disagreement(results, digests[judge], tolerance, norm_only=draws):
            race.failures[name] = f"against {judge}, {problem}"


def take_turns(race: Race, workers: list[Worker], window: float) -> None:
    for worker in workers:
        name = worker.engine.name
        try:
            seconds = worker.ask("time", window)
        except EngineError as error:
            race.failures[name] = str(error)
            race.rounds.pop(name, None)
        else:
            race.rounds.setdefault(name, []).append(seconds)


def is_outclassed(race: Race, name: str, window: float) -> bool:
    fastest = race.fastest_peer()
    if name == FUSEC.name or name not in race.rounds or not fastest:
        return False
    return min(race.rounds[name]) > max(window, OUTCLASSED * race.seconds(fastest))


def run_race(row: Row, workers: list[Worker], rounds: int, window: float) -> Race:
    race = Race(row.name, row.train, row.target, row.one_core, row.flops)
    entrants = [worker for worker in workers if worker.engine.runs(row)]

    def sound() -> list[Worker]:
        return [worker for worker in entrants if worker.engine.name not in race.failures]

    if row.chances:
        certain = replace(row, options=dict.fromkeys(row.chances, 0.0))
        prepare_and_compare(race, certain, sound(), draws=False)
    prepare_and_compare(race, row, sound(), draws=bool(row.chances))

    for _ in range(rounds):
        runners = [w for w in sound() if not is_outclassed(race, w.engine.name, window)]
        take_turns(race, runners, window)

    for worker in sound():
        with suppress(EngineError):  # a worker that has died is started again for the next row
            worker.ask("release")
    return race
