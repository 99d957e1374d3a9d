"""The results as Markdown."""

from .engines import ENGINES, FUSEC
from .results import Race, Results

NOT_ONE_RUN = (
    "Not one run: only fusec was timed, against saved times, and no results were compared."
)


def table(title: str, rows: list[list[str]]) -> list[str]:
    """The first row has the headings. Without another there is no table."""
    if len(rows) < 2:
        return []
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    lines = []
    for first, *others in (rows[0], rule, *rows[1:]):
        cells = [first.ljust(widths[0]), *map(str.rjust, others, widths[1:])]
        lines.append(f"| {' | '.join(cells)} |")
    return [f"## {title}", "", *lines, ""]


def format_time(race: Race, engine: str) -> str:
    milliseconds = 1e3 * race.seconds(engine)
    sat_out = len(race.rounds[engine]) < len(race.rounds[race.fastest_peer() or engine])
    mark = "~" if sat_out and engine != FUSEC.name else ""
    return mark + (f"{milliseconds:.3g}" if milliseconds < 100 else f"{milliseconds:.0f}")


def format_family(race: Race, family: str) -> str:
    names = [engine.name for engine in ENGINES if engine.family == family]
    if timed := [name for name in names if name in race.rounds]:
        return format_time(race, min(timed, key=race.seconds))
    return "failed" if any(name in race.failures for name in names) else ""


def verdict(results: Results, race: Race) -> list[str]:
    """The fastest peer, the ratio, its target, and the share of the limit."""
    ratio = race.ratio()
    target = f"{race.target:g}" + (" MISS" if ratio and ratio < race.target else "")
    share = "{:.0%} {}".format(*results.share(race)) if FUSEC.name in race.rounds else ""
    return [race.fastest_peer() or "", f"{ratio:.2f}" if ratio else "", target, share]


def times_table(results: Results, train: bool) -> list[str]:
    races = [race for race in results.races if race.train == train]
    present = {name for race in races for name in (*race.rounds, *race.failures)}
    families = list(dict.fromkeys(engine.family for engine in ENGINES if engine.name in present))
    rows = [["Workload", *families, "Fastest peer", "Ratio", "Target", "Share of limit"]]
    for race in races:
        times = [format_family(race, family) for family in families]
        rows.append([race.name, *times, *verdict(results, race)])
    return table("Forward and backward, ms" if train else "Forward, ms", rows)


def memory_table(results: Results) -> list[str]:
    present = {name for peaks in results.peaks.values() for name in peaks}
    engines = [engine.name for engine in ENGINES if engine.name in present]
    rows = [["Workload", *engines, "Over PyTorch's least", "At most"]]
    for name, peaks in results.peaks.items():
        theirs = [peak for engine, peak in peaks.items() if engine != FUSEC.name]
        ratio = peaks[FUSEC.name] / min(theirs) if theirs and FUSEC.name in peaks else None
        sizes = [f"{peaks[engine] / 1e6:.1f}" if engine in peaks else "" for engine in engines]
        target = "1 MISS" if ratio and ratio > 1 else "1"
        rows.append([name, *sizes, "" if ratio is None else f"{ratio:.2f}", target])
    return table("Peak memory of training, MB", rows)


def markdown(results: Results) -> str:
    lines = [f"{results.machine}; {results.versions}."]
    if results.limits:
        (one_flops, one_bytes), (flops, bandwidth) = results.limits
        lines.append(
            f"FMA peak {flops / 1e9:.0f} GFLOP/s and memory {bandwidth / 1e9:.0f} GB/s; "
            f"on one core (x1), {one_flops / 1e9:.0f} and {one_bytes / 1e9:.0f}."
        )
    if not results.one_run:
        lines.append(f"**{NOT_ONE_RUN}**")
    lines += ["", *times_table(results, False), *times_table(results, True), *memory_table(results)]
    if failures := results.all_failures():
        lines += ["## Failures", "", *(f"- {failure}" for failure in failures), ""]
    return "\n".join(lines)
