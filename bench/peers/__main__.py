"""Times fusec beside its peers, and writes table.md, chart.svg and results.json."""

import argparse
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .chart import draw_chart
from .engines import ENGINES, FUSEC, LAYERS, Engine
from .machine import describe_machine, describe_versions, measure_limits
from .process import EngineError, Worker
from .race import run_race
from .report import format_time, markdown, verdict
from .results import Race, Results
from .workloads import Row, load_rows

PARTS = ("forward", "train", "memory")
MEMORY_ENGINES = (FUSEC.name, "eager", "torch.nn")


def parse_options() -> argparse.Namespace:
    names = [engine.name for engine in ENGINES]
    parser = argparse.ArgumentParser(prog="bench/compare", description=__doc__)
    add = parser.add_argument
    add("--build", type=Path, required=True, help=argparse.SUPPRESS)
    add("--parts", nargs="+", choices=PARTS, default=PARTS, help="by default all")
    add("--only", default="", metavar="REGEX", help="just the rows whose name matches")
    add("--engines", nargs="+", choices=names, default=names, help="by default all")
    add("--threads", type=int, default=2, help="and as many cores; by default 2")
    add("--rounds", type=int, default=5, help="turns for each engine; by default 5")
    add("--window", type=float, default=40, metavar="MS", help="of a turn; by default 40")
    add("--warm", action="store_true", help="fill the caches and compare results; time nothing")
    add("--against", type=Path, metavar="JSON", help="time only fusec, against these saved times")
    add("--output", type=Path, metavar="DIR", help="by default peers/latest in the build folder")
    options = parser.parse_args()

    if not 1 <= options.threads <= len(os.sched_getaffinity(0)):
        parser.error(f"--threads must be from 1 to {len(os.sched_getaffinity(0))} here")
    if options.rounds < 1 or options.window <= 0:
        parser.error("--rounds and --window must be positive")
    try:
        if not selected_rows(options, train=False):
            parser.error(f"no row matches '{options.only}'")
        options.saved = options.against and Results.load(options.against)
    except (re.error, OSError, ValueError, TypeError, KeyError) as error:
        parser.error(f"cannot use --only or --against: {error}")
    if options.against:
        options.engines = [FUSEC.name]
    # Neither of these may replace the results of a real run.
    folder = "warm" if options.warm else "against" if options.against else "latest"
    options.output = options.output or options.build / "peers" / folder
    return options


def selected_rows(options: argparse.Namespace, train: bool) -> list[Row]:
    return [row for row in load_rows(train) if re.search(options.only, row.name)]


@contextmanager
def started(options: argparse.Namespace, engines: list[Engine]) -> Iterator[list[Worker]]:
    chosen = [engine for engine in engines if engine.name in options.engines]
    workers = [Worker(engine, options.build / "peers", options.threads) for engine in chosen]
    try:
        yield workers
    finally:
        for worker in workers:
            worker.close()


def show_progress(results: Results, race: Race) -> None:
    peer, ratio, target, _ = verdict(results, race)
    line = f"{'train' if race.train else 'forward':8}{race.name:32}"
    line += "  ".join(f"{e} {format_time(race, e)}" for e in (FUSEC.name, peer) if e in race.rounds)
    print(line.rstrip() + (f"  ratio {ratio}, target {target}" if ratio else ""), file=sys.stderr)
    for engine, reason in race.failures.items():
        print(f"    {engine}: {reason}", file=sys.stderr)


def add_saved_times(race: Race, saved: Results) -> None:
    for old in saved.races:
        if (old.name, old.train) == (race.name, race.train):
            race.rounds |= {name: times for name, times in old.rounds.items() if name != FUSEC.name}


def measure_times(options: argparse.Namespace, results: Results, train: bool) -> None:
    if not options.warm:
        update_limits(options, results)
    with started(options, ENGINES) as workers:
        for row in selected_rows(options, train):
            rounds = 0 if options.warm else options.rounds
            race = run_race(row, workers, rounds, options.window / 1e3)
            if options.saved:
                add_saved_times(race, options.saved)
            results.races.append(race)
            results.save(options.output / "results.json")
            show_progress(results, race)


def measure_memory(options: argparse.Namespace, results: Results) -> None:
    rows = [row for row in selected_rows(options, train=True) if row.cell in LAYERS]
    with started(options, [e for e in ENGINES if e.name in MEMORY_ENGINES]) as workers:
        for row in rows:
            peaks = results.peaks[row.name] = {}
            if options.saved:
                peaks |= options.saved.peaks.get(row.name, {})
                peaks.pop(FUSEC.name, None)
            for worker in (worker for worker in workers if worker.engine.runs(row)):
                try:
                    peaks[worker.engine.name] = worker.ask("peak", row)
                except EngineError as error:
                    results.failures.append(f"{row.name}, memory, {worker.engine.name}: {error}")


def update_limits(options: argparse.Namespace, results: Results) -> None:
    """A disturbance can only lower a limit, so the best of all measurements counts."""
    new = measure_limits(options.build / "bin" / "fusec-bench", options.threads)
    pairs = zip(new, results.limits or new, strict=True)
    results.limits = [list(map(max, now, before)) for now, before in pairs]


def main() -> int:
    options = parse_options()
    options.output.mkdir(parents=True, exist_ok=True)
    # XLA has no setting for its threads: it takes one for each core that it may use.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])

    results = Results(describe_machine(options.threads), describe_versions(), not options.saved)
    for train, part in ((False, "forward"), (True, "train")):
        if part in options.parts:
            measure_times(options, results, train)
    if options.warm:
        return bool(results.all_failures())
    if "memory" in options.parts:
        measure_memory(options, results)

    results.save(options.output / "results.json")
    (options.output / "table.md").write_text(markdown(results))
    draw_chart(results, options.output / "chart.svg")
    print(markdown(results))
    print(f"The table, the chart and the times are in {options.output}", file=sys.stderr)
    return bool(results.all_failures())


sys.exit(main())
