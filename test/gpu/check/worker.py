"""One process's share of a part. It writes a line of JSON to REPORT for each thing that it learns.

usage: python -m check.worker PART DEVICE PATTERN REPORT NUMBER COUNT DEADLINE
"""

import json
import multiprocessing
import re
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from peers.workloads import load_rows

from . import calls
from .cases import small_cases, small_rows


@dataclass
class Share:
    device: str  # PyTorch's
    pattern: str
    report: str
    number: int
    count: int
    deadline: float

    def choose(self, names: list[str]) -> list[str]:
        return [name for name in names if re.search(self.pattern, name)][self.number :: self.count]

    def tell(self, **facts: Any) -> None:
        with open(self.report, "a") as file:
            print(json.dumps(facts), file=file)

    def attempt(self, action: Callable[[], Any], **facts: Any) -> Any:
        """What the action gives, or None once its error is told."""
        try:
            return action()
        except Exception as error:
            traceback.print_exc()
            summary = f"{type(error).__name__}: {error}".splitlines()[0]
            self.tell(error=summary[:300], **facts)
            return None


def check_results(share: Share) -> None:
    """A failed kernel spoils its process, so after each failure a new one goes on."""
    from .results import list_checks

    checks = list_checks(share.device)
    names = share.choose(list(checks))
    for name in names:
        share.tell(name=name, error="there was no time for it")
    context = multiprocessing.get_context("fork")
    started = context.Value("i", 0, lock=False)

    def run_until_failure() -> None:
        for name in names[started.value :]:
            started.value += 1
            share.tell(name=name, error="its process crashed or hung")
            if (remark := share.attempt(checks[name], name=name)) is None:
                return
            share.tell(name=name, remark=remark)

    while started.value < len(names):
        process = context.Process(target=run_until_failure)
        process.start()
        process.join()


def only_call(share: Share) -> None:
    """For a sanitizer to watch, without PyTorch's kernels."""
    cases = {case.name: case for case in small_cases()}
    for name in share.choose(list(cases)):
        calls.on_tensors(cases[name], cases[name].make_arguments(), "cuda")


def time_rows(share: Share) -> None:
    """Gets ready beside the other workers, and times once a line of input says that it is alone."""
    from . import speed

    table = load_rows(train=False) if share.device == "cuda" else small_rows()
    rows = {row.name: row for row in table}
    wanted = [
        (replace(rows[name], train=train), engine)
        for name in share.choose(list(rows))
        for train in (False, True)
        for engine in speed.engines_of(rows[name], share.device)
    ]
    ready = []
    for row, engine in sorted(wanted, key=lambda entry: entry[1] == "compile"):
        facts = {"name": row.name, "train": row.train, "engine": engine}
        share.tell(error="its process ended, or ran out of time", **facts)
        if run := share.attempt(
            partial(speed.prepare, engine, row, share.device, share.deadline), **facts
        ):
            ready.append((run, facts))
    share.tell(is_ready=True)
    sys.stdin.readline()
    if share.number == 0:
        share.tell(bandwidth=speed.copy_bandwidth(share.device))
    for run, facts in ready:
        if seconds := share.attempt(partial(speed.seconds_of, run, share.device), **facts):
            share.tell(seconds=seconds, **facts)


if __name__ == "__main__":
    part, device, pattern, report, number, count, deadline = sys.argv[1:]
    parts = {"results": check_results, "sanitizer": only_call, "speed": time_rows}
    parts[part](Share(device, pattern, report, int(number), int(count), float(deadline)))
