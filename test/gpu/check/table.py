"""The table of times, with each aim beside its figure."""

import math
from collections.abc import Iterator
from typing import Any

from peers.workloads import Row, load_rows

from .cases import small_rows

ENGINES = ("fusec", "cuDNN", "graphed", "compile")

# Arrays that are smaller stay in a GPU's cache, or are over sooner than a launch.
STREAMED_BYTES = 128 << 20


def moved_bytes(row: Row) -> int:
    shapes = [row.shape(spec[spec.index("[") + 1 : -1]) for spec in row.arguments]
    return 4 * sum(math.prod(shape) for shape in [*shapes, row.result_shape])


def aims(row: Row, train: bool, seconds: dict[str, float], bandwidth: float) -> Iterator[str]:
    def aim(figure: float, least: float, text: str) -> str:
        return text + " MISS" * (figure < least)

    if not (ours := seconds.get("fusec")):
        return
    if row.cell == "gru_selu":
        for peer, least in ("graphed", 3), ("cuDNN", 1):
            if peer in seconds:
                ratio = seconds[peer] / ours
                yield aim(ratio, least, f"{ratio:.2f} x {peer} (aim {least})")
    is_streamed = bandwidth > 0 and not train and moved_bytes(row) >= STREAMED_BYTES
    if row.cell in ("pointwise", "cross_entropy") and is_streamed:
        share = moved_bytes(row) / ours / bandwidth
        yield aim(share, 0.85, f"{share:.0%} of copy bandwidth (aim 85%)")


def table_lines(facts: list[dict[str, Any]]) -> Iterator[str]:
    """A later fact about an engine replaces an earlier one."""
    bandwidth = max((fact.get("bandwidth", 0) for fact in facts), default=0)
    latest = {(f["name"], f["train"], f["engine"]): f for f in facts if "engine" in f}
    yield f"A copy moves {bandwidth / 1e9:.0f} GB/s. Microseconds a call:"
    yield f"{'':44}" + "".join(f"{engine:>10}" for engine in ENGINES)
    for row in load_rows(train=False) + small_rows():
        for train in False, True:
            found = {e: latest[key] for e in ENGINES if (key := (row.name, train, e)) in latest}
            if not found:
                continue
            seconds = {e: fact["seconds"] for e, fact in found.items() if "seconds" in fact}
            cells = dict.fromkeys(found, "failed") | {
                e: f"{s * 1e6:.1f}" for e, s in seconds.items()
            }
            yield (
                f"{row.name:36}{'train' if train else 'forward':8}"
                + "".join(f"{cells.get(engine, '-'):>10}" for engine in ENGINES)
                + "".join(f"  {text}" for text in aims(row, train, seconds, bandwidth))
            )
    for (name, train, engine), fact in latest.items():
        if "error" in fact:
            yield f"{engine} on {name}{', training' * train}: {fact['error']}"
