# mypy: disable-error-code="import-not-found"
"""The chart: how many times faster than the fastest peer fusec is, for each workload."""

from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from .report import NOT_ONE_RUN
from .results import Race, Results

FASTER, SLOWER, INK = "#2a78b5", "#d9822b", "#333333"
STYLE = {
    "font.size": 9,
    "svg.fonttype": "none",  # text stays text, and the file small
    "svg.hashsalt": "fusec",  # the same results give the same file
}


def draw_panel(axes: Any, races: list[Race], names: list[str], span: tuple[float, float]) -> None:
    for race in races:
        ratio, place = race.ratio(), names.index(race.name)
        assert ratio
        axes.barh(place, ratio - 1, left=1, height=0.7, color=FASTER if ratio >= 1 else SLOWER)
        axes.annotate(
            f"{ratio:.2f}× {race.fastest_peer()}",
            (max(ratio, 1), place),
            xytext=(4, 0),
            textcoords="offset points",
            verticalalignment="center",
            fontsize=8,
            color=INK,
        )
    axes.set_title("Forward and backward" if races[0].train else "Forward", loc="left")
    axes.set_xscale("log")
    ticks = [2.0**power for power in range(-8, 11)]
    axes.set_xticks(ticks, [f"{t:g}×" if t >= 1 else f"1/{1 / t:g}" for t in ticks])
    axes.set(xlim=span, ylim=(len(names) - 0.4, -0.6), axisbelow=True)
    axes.set_yticks(range(len(names)), names)
    axes.minorticks_off()
    axes.tick_params(length=0)
    axes.grid(axis="x", color="#e6e6e6")
    axes.axvline(1, color=INK, linewidth=0.8)
    axes.spines[:].set_visible(False)


def draw_chart(results: Results, path: Path) -> None:
    """Draws nothing if no row has a ratio."""
    races = [race for race in results.races if race.ratio()]
    if not races:
        return
    ratios = [1.0, *(race.ratio() or 1 for race in races)]
    names = list(dict.fromkeys(race.name for race in races))
    passes = sorted({race.train for race in races})
    title = f"fusec's speed over that of the fastest peer ({results.machine})"

    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(10, 1.2 + 0.22 * len(names)), layout="constrained")
        figure.suptitle(title if results.one_run else f"{title}\n{NOT_ONE_RUN}")
        panels = figure.subplots(1, len(passes), sharey=True, squeeze=False)[0]
        for axes, train in zip(panels, passes, strict=True):
            shown = [race for race in races if race.train == train]
            draw_panel(axes, shown, names, (min(ratios) / 1.1, max(ratios) * 4))
        figure.savefig(path, metadata={"Date": None})
