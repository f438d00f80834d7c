"""The page's charts: people moving from truth to report, and numbers over the periods."""

from collections.abc import Sequence

import numpy as np
from contourpy import contour_generator

from abm._io.page import COLOURS, MUTED, show
from abm._numerics.arrays import Array
from abm._numerics.blocks import computing
from abm.core.statistics import Bound
from abm.live.chart import Chart, Scale
from abm.live.crowd import SCORE, Crowd, Quantity

DOTS = 300
BINS = 50
BLUE, ORANGE = COLOURS[:2]
WIDE, SMALL = (480, 200), (320, 170)


class Scales:
    """Each quantity's axis, kept from period to period for as long as it suits. People are then
    seen to move, and not the axes."""

    def __init__(self) -> None:
        self._kept: dict[str, Scale] = {}

    def of(self, quantity: Quantity) -> Scale:
        """It spans all but the farthest half per cent on each side."""
        both = np.concatenate([quantity.before, quantity.values])
        known = both[np.isfinite(both)]
        low, high = np.quantile(known, [0.005, 0.995]) if len(known) else (0.0, 1.0)
        old = self._kept.get(quantity.name)
        if not (old and old.low <= low <= high <= old.high <= old.low + 2 * (high - low)):
            self._kept[quantity.name] = Scale.over([low, high], ticks=8)
        return self._kept[quantity.name]


def moves(crowd: Crowd, across: Quantity, up: Quantity, scales: Scales) -> Chart:
    """Some people, each as a line from their truth to a dot at their report."""
    shown = np.zeros(crowd.size, bool)
    shown[np.linspace(0, crowd.size - 1, DOTS).astype(int)] = True
    title = f"From truth to report: {shown.sum():,} of the {crowd.size:,} people"
    chart = Chart(title, scales.of(across), scales.of(up), across.name, up.name)
    for label, colour, members in _kinds(crowd):
        who = members & shown
        report = across.values[who], up.values[who]
        chart.segments((across.before[who], up.before[who]), report, "move", colour)
        chart.dots(*report, "dots", colour, label)
    x, y = _boundary(crowd, across, up, chart).T
    chart.line(x, y, "dashed", label="cutoff")
    return chart


def spread(crowd: Crowd, quantity: Quantity, scales: Scales) -> Chart:
    """Histograms of everybody: the truth against what was reported, or else all people against
    those who took part."""
    if quantity.truthful is not None:
        series = {
            "had they told the truth": quantity.truthful[crowd.took_part],
            "as they reported": quantity.values[crowd.took_part],
        }
    else:
        series = {"everybody": quantity.values}
        if crowd.can_opt_out:
            series["those who took part"] = quantity.values[crowd.took_part]
    x = scales.of(quantity)
    edges = np.linspace(x.low, x.high, BINS + 1)
    shares = {name: 100 * np.histogram(it, edges)[0] / crowd.size for name, it in series.items()}
    y = Scale.over([0, *map(np.max, shares.values())])
    chart = Chart(f"All {crowd.size:,} people", x, y, quantity.name, "% of people")
    for (name, heights), colour in zip(shares.items(), (MUTED, BLUE), strict=False):
        chart.line(edges.repeat(2), [0, *heights.repeat(2), 0], "area", colour, name)
    if quantity.name == SCORE:
        cutoffs, ones = np.array(crowd.cutoffs), np.ones(len(crowd.cutoffs))
        chart.segments((cutoffs, 0 * ones), (cutoffs, y.high * ones), "dashed", "", "cutoff")
    return chart


def path(
    title: str,
    periods: Sequence[int],
    values: Sequence[float],
    best: Sequence[float],
    bound: Bound | None = None,
    size: tuple[int, int] = SMALL,
) -> Chart:
    """A number over the periods, against what it is under the `best` rule, and any `bound`."""
    limits = [end for end in (bound.low, bound.high) if np.isfinite(end)] if bound else []
    x = Scale.over([periods[0] - 1, max(periods[-1], 10)], whole=True, ticks=size[0] // 60)
    y = Scale.over([*values, *best, *limits], ticks=size[1] // 40)
    chart = Chart(title, x, y, "period", size=size)
    ends = np.full(len(limits), x.low), np.full(len(limits), x.high)
    chart.segments((ends[0], limits), (ends[1], limits), "line", ORANGE, "bound")
    # The best changes at a shock, so it is drawn in steps, which run on to the axis's ends.
    edges = np.array([x.low, *(np.array(periods[1:]) - 0.5), x.high])
    chart.line(edges.repeat(2)[1:-1], np.repeat(best, 2), "dashed", label="best rule")
    chart.line(periods, values, "line", BLUE, "this run")
    chart.dots(periods[-1:], values[-1:], "dots", BLUE)
    return chart


def _kinds(crowd: Crowd) -> list[tuple[str, str, Array]]:
    """The label, colour and members of each kind of dot: by treatment where there are a few, or
    else by group."""
    if crowd.levels == (0.0, 1.0):
        kinds = {"accepted": crowd.treatment == 1, "rejected": crowd.treatment == 0}
    elif crowd.levels and len(crowd.levels) <= len(COLOURS):
        kinds = {f"treatment {show(w)}": crowd.treatment == w for w in crowd.levels[::-1]}
    elif 1 < len(crowd.groups) <= len(COLOURS):
        kinds = {name: crowd.group == place for place, name in enumerate(crowd.groups)}
    else:
        kinds = {"a person's report": crowd.took_part}
    coloured = zip(kinds.items(), COLOURS, strict=False)
    present = [(label, colour, who & crowd.took_part) for (label, who), colour in coloured]
    return [*present, ("opted out", MUTED, ~crowd.took_part)]


def _boundary(crowd: Crowd, across: Quantity, up: Quantity, chart: Chart) -> Array:
    """The points at which the published rule's score meets a cutoff, with NaN between lines. There
    are none unless the two axes decide the score."""
    x, y = np.meshgrid(*(np.linspace(it.low, it.high, BINS) for it in (chart.x, chart.y)))
    features = {it.feature: grid for it, grid in ((across, x), (up, y)) if it.feature is not None}
    if not crowd.cutoffs:
        return np.empty((0, 2))
    if SCORE in (across.name, up.name):
        score = y if up.name == SCORE else x
    elif len(features) == len(crowd.reports):
        reports = np.array([features[place].ravel() for place in sorted(features)])
        try:
            with computing():
                score = np.reshape(crowd.policy.score(reports, crowd.params[:, None]), x.shape)
        except Exception:  # a user's rule need not take reports that nobody makes
            return np.empty((0, 2))
    else:
        return np.empty((0, 2))
    contours, gap = contour_generator(x, y, score), np.full((1, 2), np.nan)
    lines = (line for cutoff in crowd.cutoffs for line in contours.lines(cutoff))
    return np.vstack([gap, *(np.vstack([np.asarray(line), gap]) for line in lines)])
