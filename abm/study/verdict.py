"""A study's verdict: whether its rule is better than the start, and whether to go on."""

import math
from dataclasses import dataclass, field

import pandas as pd

from abm.study.estimates import Z
from abm.study.evidence import Evidence, weigh_evidence
from abm.study.gains import Gain
from abm.study.session import Session

SETTLED = 0.05
"""A learner has settled if its last two steps each moved scores by fewer standard deviations."""


@dataclass(frozen=True)
class Verdict(Evidence):
    """Whether the study's rule is better than its start. `low` and `high` make a 95% interval for
    the `gain` a person, which stays valid however often it is looked at."""

    advice: str = "go on"
    """Either "go on" or "stop"."""
    summary: str = ""
    basis: str = ""
    next: str = ""
    """In words: what was found, on what it rests, and what to do."""
    warnings: list[str] = field(default_factory=list)

    def table(self) -> pd.DataFrame:
        """The verdict as one row."""
        names = ["finding", "advice", "gain", "low", "high", "tested", "randomised"]
        return pd.DataFrame([{name: getattr(self, name) for name in names}])

    def __repr__(self) -> str:
        return "\n".join(filter(None, [self.summary, self.basis, *self.warnings, self.next]))


def judge(session: Session) -> Verdict:
    found = weigh_evidence(session, session.history.waves)
    advice, step = _advice(session, found)
    return Verdict(
        **vars(found),
        advice=advice,
        summary=_summary(session, found),
        basis=_basis(found),
        next=step,
        warnings=_breaches(session),
    )


def _breaches(session: Session) -> list[str]:
    """A warning for each constraint that a wave broke by more than sampling error."""
    found = []
    for wave in session.history.with_results:
        for limit in session.design.limits:
            value, error = wave.statistics.get(limit.name, (math.nan, math.nan))
            if limit.bound.violation(value) > Z * error:
                end = limit.bound.low if value < limit.bound.low else limit.bound.high
                found.append(
                    f"Warning: wave {wave.wave} broke the limit of {end:g} on {limit.name}, at"
                    f" {value:.3g} (standard error {error:.2g})."
                )
    return found


def _summary(session: Session, found: Evidence) -> str:
    if found.rule == session.policy.start.tolist():
        return "The rule is still the starting one, so there is no gain to measure yet."
    if found.finding == "untested":
        return (
            "It is not known yet whether the new rule is better than the start: no complete wave"
            " has tried a rule near it."
        )
    subject = "The new rule" if found.rule == session.rule().tolist() else "The rule that was held"
    said = {"undecided": "not yet shown to be better or worse"}.get(found.finding, found.finding)
    error = session.settings.objective == "squared-error"
    measure = "its fall in mean squared error" if error else "its gain a person"
    proviso = "" if found.randomised else ", if the people have not changed meanwhile"
    return f"{subject} is {said} than the start{proviso}: {measure} is {_estimate(found)}."


def _basis(found: Evidence) -> str:
    if found.finding == "untested":
        return ""
    whom = "chosen at random to keep the starting rule"
    whom = f"{found.controls:,} {whom if found.randomised else 'who had the starting rule earlier'}"
    valid = " The interval allows for being looked at after every wave."
    if found.tested:
        return f"This compares {found.people:,} people who got that rule with {whom}.{valid}"
    compared = f", compared with {whom}" * bool(found.controls)
    earned = f" Those offers themselves gained {_estimate(found.realised)}, experiments included."
    return (
        f"Nobody has had just that rule yet, so this is projected from {found.people:,} people who"
        f" got rules around it{compared}.{earned * (found.realised.finding != 'untested')}{valid}"
    )


def _estimate(found: Gain) -> str:
    return f"{_number(found.gain)} (95% interval {_number(found.low)} to {_number(found.high)})"


def _advice(session: Session, found: Evidence) -> tuple[str, str]:
    history, settings, finding = session.history, session.settings, found.finding
    one_rule = found.tested and history.assignments[-1].held
    test = "test it alone against the start, with `abm study assign --hold`"
    if finding == "worse":
        return "stop", "Stop, and go back to the starting rule."
    steps = [wave.moved for wave in history.waves[-2:]]
    settled = len(steps) == 2 and all(step < SETTLED for step in steps)
    if (settled or one_rule) and found.high < (settings.worthwhile or 0):
        return (
            "stop",
            f"Stop: the gain is less than the {settings.worthwhile:g} that is worth having.",
        )
    if finding == "better" and one_rule:
        return "stop", "Stop, and adopt that rule."
    if finding == "better" and settled:
        return "stop", "Stop, and adopt the new rule: the last two waves hardly moved it."
    waiting = ", ".join(str(each.wave) for each in history.open)
    results = f"the results of wave{'s' * (len(history.open) > 1)} {waiting}"
    if settings.waves and len(history.assignments) >= settings.waves and not one_rule:
        if waiting:
            return "go on", f"Every planned wave has gone out. Wait for {results}."
        if finding == "better":
            return "stop", "Stop, and adopt the new rule: the planned waves are complete."
        return "stop", f"Stop: the planned waves are complete. Before adopting the rule, {test}."
    wait = f" The study waits for {results}." if waiting else ""
    if one_rule:
        return "go on", f"Go on with the test, by `abm study assign --hold`.{wait}"
    if finding == "better":
        return "go on", f"Go on with another wave, as the rule is still moving.{wait}"
    uncontrolled = history.waves and not (session.design.control or session.design.spills_over)
    if uncontrolled and settings.arms != 1:
        return "go on", f"Go on with another wave. For a firm verdict on a rule, {test}.{wait}"
    return "go on", f"Go on with {'another' if history.assignments else 'the first'} wave.{wait}"


def _number(value: float) -> str:
    """As a report shows it. That module is not used, as it takes long to import."""
    return (f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}").replace("-", "−")
