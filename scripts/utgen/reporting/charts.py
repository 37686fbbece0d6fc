"""The report's charts, as SVG to put inside a page."""

import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter, StrMethodFormatter

from utgen.reporting.pondering import AttentionMap
from utgen.reporting.study import Trial

COLOURS = ("#2563a8", "#c8641e")


def depths(shares: Mapping[str, Sequence[float]]) -> Markup:
    with _figure(6.2, 2.6) as figure:
        axes = figure.subplots()
        width = 0.8 / len(shares)
        for index, (stack, values) in enumerate(shares.items()):
            centres = np.arange(len(values)) + 1 + (index - (len(shares) - 1) / 2) * width
            bars = axes.bar(centres, values, width, label=stack, color=COLOURS[index])
            if len(values) <= 8:
                axes.bar_label(bars, [f"{value:.0%}" if value else "" for value in values], fontsize=8)
        axes.set(xlabel="steps", ylabel="share of positions")
        axes.locator_params(axis="x", integer=True, min_n_ticks=1)
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.legend(frameon=False)
        return _svg(figure)


def trade_off(trials: Mapping[str, Sequence[Trial]], measure: str) -> Markup:
    with _figure(8, 3.8) as figure:
        axes = figure.subplots()
        for (name, points), colour, lift in zip(trials.items(), COLOURS, (-13, 6), strict=False):
            places = [(point.cycles, point.score.sequences) for point in points]
            axes.plot(*zip(*places, strict=True), "o-", markersize=4, color=colour, label=name)
            span = np.ptp([x for x, _ in places])
            labelled = -np.inf
            for point, place in zip(points, places, strict=True):
                if abs(place[0] - labelled) > span / 16:  # The table has those that would overlap.
                    labelled = place[0]
                    offset = {"xytext": (0, lift), "textcoords": "offset points"}
                    axes.annotate(f"{point.value:g}", place, ha="center", color=colour, **offset)  # type: ignore[arg-type]
        axes.set(xlabel="cycles an input", ylabel=measure)
        axes.margins(0.05, 0.12)
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.legend(frameon=False, loc="lower right")
        return _svg(figure)


def speed_against_costs(
    lanes: Sequence[int], speeds: Sequence[float], costs: Mapping[str, Sequence[int]]
) -> Markup:
    with _figure(8, 3.6) as figure:
        panels = figure.subplots(1, len(costs), sharey=True)
        for axes, (resource, counts), colour in zip(panels, costs.items(), COLOURS, strict=True):
            axes.plot(counts, speeds, "o-", markersize=4, color=colour)
            labelled = -np.inf
            for count, place in zip(lanes, zip(counts, speeds, strict=True), strict=True):
                if abs(place[1] - labelled) > max(speeds) / 20:  # The table has those that would overlap.
                    labelled = place[1]
                    axes.annotate(str(count), place, (-6, 3), textcoords="offset points", ha="right")
            axes.set(xlabel=resource, xlim=(0, 1.05 * max(counts)), ylim=(0, 1.1 * max(speeds)))
            axes.locator_params(axis="x", integer=True)
            axes.grid(alpha=0.25)
        panels[0].set(ylabel="tokens in a million cycles")
        figure.suptitle("Each point is labelled with its lanes", fontsize=9)
        return _svg(figure)


def against_depth(steps: Sequence[int], series: Mapping[str, Sequence[float]]) -> Markup:
    with _figure(8, 3.2) as figure:
        panels = figure.subplots(1, len(series))
        for axes, (name, values), colour in zip(panels, series.items(), COLOURS, strict=True):
            axes.plot(steps, values, "o-", markersize=4, color=colour)
            axes.set(xlabel="most steps", ylabel=name)
            axes.set_ylim(bottom=0)
            axes.locator_params(axis="x", integer=True, min_n_ticks=1)
            axes.grid(alpha=0.25)
        return _svg(figure)


def divergence_against_bytes(rows: Sequence[Mapping[str, Any]]) -> Markup:
    """A panel for each text, and a line for each program."""
    columns = [key for key in rows[0] if key.endswith(" divergence")]
    programs = dict.fromkeys(row["program"] for row in rows)
    with _figure(4.4 * len(columns), 3.6) as figure:
        panels = figure.subplots(1, len(columns), sharey=True, squeeze=False)[0]
        for axes, column in zip(panels, columns, strict=True):
            for program, colour in zip(programs, (COLOURS[0], "grey", COLOURS[1]), strict=True):
                points = sorted((row["megabytes"], row[column]) for row in rows if row["program"] == program)
                axes.plot(*zip(*points, strict=True), "o-", markersize=4, color=colour, label=program)
            for name, row in {row["format"]: row for row in reversed(rows)}.items():  # Each once.
                place = row["megabytes"], row[column]
                axes.annotate(name, place, (4, 2), textcoords="offset points", fontsize=7)
            axes.set(title=column.removesuffix(" divergence"), xlabel="megabytes a token", yscale="log")
            axes.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
            axes.margins(0.12, 0.08)
            axes.grid(alpha=0.25)
        panels[0].set(ylabel="divergence from float, nats")
        panels[0].legend(frameon=False)
        return _svg(figure)


def attention(shown: AttentionMap) -> Markup:
    heads, queries, keys = shown.weights.shape
    with _figure(0.7 + heads * max(0.9, 0.17 * keys), 0.9 + max(0.5, 0.17 * queries)) as figure:
        for head, axes in enumerate(figure.subplots(1, heads, sharey=True, squeeze=False)[0]):
            axes.imshow(
                shown.weights[head], cmap="Blues", vmin=0, vmax=1, interpolation="none", aspect="auto"
            )
            axes.set_title(f"head {head + 1}", fontsize=9)
            axes.set_xticks(range(keys), shown.keys, rotation=90 if max(map(len, shown.keys)) > 1 else 0)
            axes.set_yticks(range(queries), shown.queries)
            axes.tick_params(length=0, labelsize=8)
            axes.spines[:].set_visible(False)
        return _svg(figure)


@contextmanager
def _figure(width: float, height: float) -> Iterator[Figure]:
    style = {
        "font.size": 9,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "svg.fonttype": "none",  # The browser draws the text, so any script shows.
        "svg.hashsalt": "utgen",  # The same input gives the same bytes.
        "text.parse_math": False,  # A symbol may be a dollar sign.
    }
    with matplotlib.rc_context(style), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield Figure((width, height), layout="constrained")


def _svg(figure: Figure) -> Markup:
    text = io.StringIO()
    figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return Markup("<svg" + text.getvalue().partition("<svg")[2])
