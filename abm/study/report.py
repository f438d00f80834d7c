"""A study as one HTML page."""

from pathlib import PureWindowsPath
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from abm._io.page import MUTED, Cell, Page, literal, panel, show, styled
from abm._numerics.arrays import Array
from abm.study.estimates import LEVEL, Z
from abm.study.records import Wave
from abm.study.session import Session

MOST_PANELS = 12


@styled()
def page(now: Session) -> Page:
    history, names, waves = now.history, now.policy.names, now.history.waves
    lead = f"Wave {len(waves)}: {waves[-1].verdict}" if waves else "No wave has results yet."
    facts = {
        "waves": len(waves),
        "answers": sum(wave.answered for wave in waves),
        "learner": _without_folders(now.settings.learner["name"]),
        "objective": _without_folders(now.settings.objective),
    }
    report = Page(f"Study: {now.store.folder.resolve().name}", lead, facts)

    report.section("Rule")
    rule = {"parameter": names, "start": now.rule(0), "now": now.rule()}
    if history.baseline and "se" in history.baseline:
        errors = zip(now.rule(0), history.baseline["se"], strict=True)
        rule["start"] = [_estimate(value, error) for value, error in errors]
    if waves and "low" in waves[-1].table():
        rule |= {"best, from": waves[-1].low, "to": waves[-1].high}
    report.table(pd.DataFrame(rule))
    if history.waiting:
        report.text(f"Wave {now.wave} waits for the results of {history.waiting.people:,} people.")
    if waves:
        shown = list(enumerate(names))[:MOST_PANELS]
        path = np.array([now.rule(after) for after in range(len(waves) + 1)])
        report.figures(
            *(_plot(name, "after wave", 0, path[:, k]) for k, name in shown),
            caption="The rule that the learner recommends.",
        )
        _waves(report, waves, shown)

    if history.evaluations:
        report.section("Out of sample", "Higher is better: a squared error is negated.")
        rows = [
            (
                PureWindowsPath(each.source).name,
                each.after,
                each.answered,
                _estimate(each.objective, each.objective_se),
            )
            for each in history.evaluations
        ]
        report.table(pd.DataFrame(rows, columns=["data", "after wave", "people", "objective"]))
        for (name, *_), each in zip(rows, history.evaluations, strict=True):
            if each.conflict:
                report.text(f"{name}: {each.conflict}", warning=True)
    report.section("Settings")
    settings = _without_folders(vars(now.settings))
    given = [(name, str(value)) for name, value in settings.items() if value is not None]
    report.table(pd.DataFrame(given, columns=["setting", "value"]))
    return report


def _waves(report: Page, waves: list[Wave], shown: list[tuple[int, str]]) -> None:
    report.section("Waves")
    for wave in waves:
        if wave.dropout_p < LEVEL:
            report.text(f"Wave {wave.wave}: {wave.response}", warning=True)
        if wave.conflict:
            report.text(f"Wave {wave.wave}: {wave.conflict}", warning=True)
    objective = np.array([(wave.objective, wave.objective_se) for wave in waves]).T
    panels = [_plot("objective", "wave", 1, *objective)]
    for k, name in shown:
        slopes, errors = np.array([(wave.gradient[k], wave.gradient_se[k]) for wave in waves]).T
        if not np.isnan(slopes).all():
            panels.append(_plot(f"gradient: {name}", "wave", 1, slopes, errors))
            panels[-1].axhline(0, color=MUTED, linewidth=0.8)
    report.figures(*panels, caption="Under the offers that people got, with 95% intervals.")
    rows = [
        {
            "wave": wave.wave,
            "people": wave.people,
            "answered": wave.answered,
            "objective": _estimate(wave.objective, wave.objective_se),
            "p, gradient": wave.p_value,
            "p, dropout": wave.dropout_p,
        }
        for wave in waves
    ]
    report.table(pd.DataFrame(rows))
    for wave in waves:
        table = wave.table().rename(columns=lambda name: name.replace("_", " ")).reset_index()
        report.table(table, f"{wave.response} {wave.verdict}", folded=f"Wave {wave.wave}")


def _without_folders(value: Any) -> Any:
    """A setting with each absolute path cut to its file's name, as the page is made for mailing.
    Windows' rules for paths take either kind of slash."""
    if isinstance(value, dict):
        return {name: _without_folders(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_without_folders, value))
    if isinstance(value, str) and (path := PureWindowsPath(value)).root:
        return path.name
    return value


def _estimate(value: float, error: float) -> Cell:
    return Cell(value, f"± {show(error, 2)}")


def _plot(title: str, label: str, first: int, values: Array, errors: Array | None = None) -> Axes:
    axes = panel()
    steps = np.arange(len(values)) + first
    bars = None if errors is None else Z * errors
    axes.errorbar(steps, values, bars, marker="o", markersize=4, elinewidth=1)
    axes.set(xlabel=label, xlim=(first - 0.5, steps[-1] + 0.5))
    axes.set_title(literal(title))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return axes
