"""A study as one HTML page, for somebody who was sent it and knows nothing else."""

import math
from pathlib import PureWindowsPath
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from abm._io.page import MUTED, Cell, Page, literal, panel, show, styled
from abm._numerics.arrays import Array
from abm.study import description
from abm.study.estimates import LEVEL, Z
from abm.study.evidence import weigh_evidence
from abm.study.records import Wave, changes
from abm.study.session import Session
from abm.study.verdict import Verdict, judge

MOST_PANELS, MOST_LOOKS = 12, 30
FEWEST_SHOWN = 10
"""A mean over fewer people could give one of them away."""
ARMS = (
    "An arm is the people who got one rule, chosen at random. 'Up' and 'down' lie on either side of"
    " the published rule, and 'control' is the start."
)


@styled()
def page(session: Session) -> Page:
    history, verdict = session.history, judge(session)
    facts = {
        "waves sent out": len(history.assignments),
        "waves complete": len(history.waves),
        "people with results": sum(wave.answered for wave in history.waves),
        "advice": verdict.advice,
    }
    report = Page(f"Study: {session.store.folder.resolve().name}", verdict.summary, facts)
    report.section("What comes next", verdict.next.replace("`", ""))
    for warning in verdict.warnings:
        report.text(warning, warning=True)
    report.section("What was studied", *description.overview(session))
    _gain(report, session, verdict)
    _rule(report, session)
    if history.results:
        _limits(report, session)
        _waves(report, session)
    if history.evaluations:
        _evaluations(report, session)
    report.section("Settings")
    report.table(pd.DataFrame(description.settings_table(session), columns=["setting", "value"]))
    return report


def _gain(report: Page, session: Session, verdict: Verdict) -> None:
    if verdict.finding == "untested":
        return
    report.section("Is the new rule better?", verdict.summary, verdict.basis)
    waves = session.history.waves
    counts = np.unique(np.linspace(1, len(waves), MOST_LOOKS).round().astype(int))
    looks = [weigh_evidence(session, waves[:count]) for count in counts]
    gains, margins = np.transpose([(each.gain, each.high - each.gain) for each in looks])
    if np.isfinite(gains).sum() > 1:
        axes = _plot("Gain a person over the start", "complete waves", counts, gains, margins)
        axes.axhline(0, color=MUTED, linewidth=0.8)
        caption = "Of the rule that stood each time, with its 95% interval. Above zero is better."
        report.figures(axes, caption=caption)


def _rule(report: Page, session: Session) -> None:
    history, names, start, present = (
        session.history,
        session.policy.names,
        session.rule(0),
        session.rule(),
    )
    report.section("The rule", description.scoring(session))
    table: dict[str, Any] = {"parameter": names, "start": start, "now": present}
    table["change"] = [
        ("up" if c > 0 else "down" if c else "none") for c in changes(start, present)
    ]
    if history.baseline and "se" in history.baseline:
        table["start"] = list(map(_estimate, start, history.baseline["se"]))
    report.table(pd.DataFrame(table))
    if history.waves:
        counts = np.arange(len(history.waves) + 1)
        path = np.array([session.rule(int(after)) for after in counts])
        shown = list(enumerate(names))[:MOST_PANELS]
        report.figures(
            *(_plot(name, "complete waves", counts, path[:, k]) for k, name in shown),
            caption="The rule that the study recommended, as the waves became complete.",
        )


def _limits(report: Page, session: Session) -> None:
    results, panels = session.history.results, []
    for limit in session.design.limits:
        found = {
            n: w.statistics[limit.name] for n, w in results.items() if limit.name in w.statistics
        }
        if found:
            values, errors = np.transpose([found[n] for n in sorted(found)])
            panels.append(_plot(limit.name, "wave", np.sort(list(found)), values, Z * errors))
            for end in limit.ends:
                panels[-1].axhline(end, color=MUTED, linestyle="--", linewidth=1)
    if panels:
        report.section("Limits", *map(description.constraint, session.design.limits))
        caption = "Over everybody in each wave, with 95% intervals. The dashed line is the limit."
        report.figures(*panels, caption=caption)


def _waves(report: Page, session: Session) -> None:
    history = session.history
    waves = history.with_results
    report.section("Waves")
    for wave in waves:
        if wave.dropout_p < LEVEL:
            report.text(f"Wave {wave.wave}: {wave.response}", warning=True)
        if wave.conflict:
            report.text(f"Wave {wave.wave}: {wave.conflict}", warning=True)
    rows = [
        {
            "wave": wave.wave,
            "state": "complete" if wave.complete else "waits for outcomes",
            "people": wave.people,
            "with results": wave.answered,
            "objective, study's offers": _sampled(wave, "offers"),
        }
        | ({"objective, control group": _sampled(wave, "control")} if history.had_control else {})
        for wave in waves
    ]
    report.table(pd.DataFrame(rows), "The objective is a mean a person, and higher is better.")
    for wave in waves:
        _wave(report, wave)


def _wave(report: Page, wave: Wave) -> None:
    if wave.complete:
        table: dict[str, Any] = {"parameter": wave.names, "published rule": wave.rule}
        table |= {"gradient": list(map(_within, wave.gradient, wave.margins))}
        caption = (
            f"{wave.response} A gradient is how fast the objective rises with one parameter, while"
            f" the others stand still. {wave.verdict} {wave.move}"
        )
        frame = pd.DataFrame(table | {"next rule": wave.next_rule})
        report.table(frame, caption, folded=f"Wave {wave.wave}: what it showed")
    for label, found in (("arm", wave.arms), ("group", wave.groups)):
        rows = [
            {label: row[label], "people": row["people"]}
            | ({"rule": show(row["rule"], 3)} if "rule" in row else {})
            | ({"approved": f"{row['approvals']:.0%}"} if "approvals" in row else {})
            | {"objective": _estimate(row["objective"], row["objective_se"])}
            for row in found
            if (row["known"] if wave.complete else row["people"]) >= FEWEST_SHOWN
        ]
        if len(rows) > 1:
            caption = ARMS if label == "arm" else ""
            report.table(pd.DataFrame(rows), caption, folded=f"Wave {wave.wave}: by {label}")


def _evaluations(report: Page, session: Session) -> None:
    report.section("Tests on other people", "Each is the mean objective under one rule.")
    rows = []
    for each in session.history.evaluations:
        name = PureWindowsPath(each.source).name  # which takes either kind of slash
        rule = f"after wave {each.after}" if each.after else "starting"
        rows.append((name, rule, each.answered, _estimate(each.objective, each.objective_se)))
        if each.conflict:
            report.text(f"{name}: {each.conflict}", warning=True)
    report.table(pd.DataFrame(rows, columns=["data", "rule", "people", "objective"]))


def _sampled(wave: Wave, name: str) -> Cell:
    return _estimate(*wave.samples.get(name, [math.nan, math.nan])[:2])


def _estimate(value: float, error: float) -> Cell:
    return _within(value, Z * error)


def _within(value: float, margin: float) -> Cell:
    interval = f"95%: {show(value - margin, 3)} to {show(value + margin, 3)}"
    return Cell(value, interval if math.isfinite(margin) else "")


def _plot(
    title: str, label: str, steps: Array, values: Array, margins: Array | None = None
) -> Axes:
    axes = panel()
    axes.errorbar(steps, values, margins, marker="o", markersize=4, elinewidth=1)
    axes.set(xlabel=label, xlim=(steps[0] - 0.5, steps[-1] + 0.5))
    axes.set_title(literal(title))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return axes
