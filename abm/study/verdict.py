"""A study's verdict: whether its rule is better than the start, and whether to go on."""

import math
from dataclasses import dataclass, field

import pandas as pd

from abm.study import gains
from abm.study.estimates import Z
from abm.study.gains import Comparison, Gain, Sample
from abm.study.records import Wave
from abm.study.session import Session

SETTLED = 0.05
"""A learner has settled if its last two steps each moved scores by fewer standard deviations."""


@dataclass(frozen=True)
class Verdict(Gain):
    """Whether the study's rule is better than its start. `low` and `high` make a 95% interval for
    the `gain` a person, which stays valid however often it is looked at."""

    finding: str = "untested"
    """One of "better", "worse", "undecided" or "untested"."""
    advice: str = "go on"
    """Either "go on" or "stop"."""
    rule: list[float] | None = None
    """The one rule that was tested, if the gain is not a mean over several."""
    summary: str = ""
    basis: str = ""
    next: str = ""
    """In words: what was found, on what it rests, and what to do."""
    warnings: list[str] = field(default_factory=list)

    def table(self) -> pd.DataFrame:
        """The verdict as one row."""
        names = ["finding", "advice", "gain", "low", "high", "randomised", "people", "controls"]
        return pd.DataFrame([{name: getattr(self, name) for name in names}])

    def __repr__(self) -> str:
        return "\n".join(filter(None, [self.summary, self.basis, *self.warnings, self.next]))


def judge(now: Session) -> Verdict:
    found, rule = evidence(now, now.history.waves)
    finding = "better" if found.low > 0 else "worse" if found.high < 0 else "undecided"
    finding = "untested" if math.isnan(found.gain) else finding
    advice, step = _advice(now, found, finding, rule is not None)
    return Verdict(
        **vars(found),
        finding=finding,
        advice=advice,
        rule=rule,
        summary=_summary(now, found, finding, rule),
        basis=_basis(found, rule is not None) if finding != "untested" else "",
        next=step,
        warnings=breaches(now),
    )


def evidence(now: Session, waves: list[Wave]) -> tuple[Gain, list[float] | None]:
    """The gain that some complete `waves` show; and the one rule that they tested, if so.

    A test of one rule alone answers the question best, so the latest is used if there is one.
    """
    history, start = now.history, now.policy.start.tolist()
    made = history.assignments
    earlier = [Sample(*w.samples["start"]) for w in waves if "start" in w.samples]
    scored = {
        tuple(each.rule): Sample(each.objective, each.objective_se, each.answered)
        for each in history.evaluations
        if each.after <= len(waves)
    }
    earlier += [scored[rule] for rule in scored if rule == tuple(start)]
    tried = [w for w in waves if w.rule != start and "offers" in w.samples]

    def compared(wave: Wave) -> Comparison:
        alike = [each for each in made[: wave.wave] if each.control and not each.held]
        rank = len(alike) if "control" in wave.samples else tried.index(wave) + 1
        control = Sample(*wave.samples["control"]) if "control" in wave.samples else None
        return Comparison(wave.wave, rank, Sample(*wave.samples["offers"]), control)

    held = [wave for wave in tried if made[wave.wave - 1].held]
    if held and held[-1].wave == max(wave.wave for wave in tried):
        rules = list(dict.fromkeys(tuple(wave.rule) for wave in held))
        same = [compared(wave) for wave in held if wave.rule == held[-1].rule]
        return gains.gain(same, earlier, held=len(rules)), held[-1].rule
    found = gains.gain([compared(wave) for wave in tried if wave not in held], earlier)
    present = now.rule(len(waves)).tolist()
    if not found.randomised and present != start and tuple(present) in scored:
        only = Comparison(0, 1, scored[tuple(present)], None)
        return gains.gain([only], earlier, held=len(scored.keys() - {tuple(start)})), present
    return found, None


def breaches(now: Session) -> list[str]:
    """A warning for each constraint that a wave broke by more than sampling error."""
    found = []
    for number, wave in sorted(now.history.results.items()):
        for limit in now.design.limits:
            value, error = wave.statistics.get(limit.name, (math.nan, math.nan))
            if limit.bound.violation(value) > Z * error:
                end = limit.bound.low if value < limit.bound.low else limit.bound.high
                found.append(
                    f"Warning: wave {number} broke the limit of {end:g} on {limit.name}, at"
                    f" {value:.3g} (standard error {error:.2g})."
                )
    return found


def _summary(now: Session, found: Gain, finding: str, rule: list[float] | None) -> str:
    if finding == "untested":
        if now.rule().tolist() == now.policy.start.tolist():
            return "The rule is still the starting one, so there is no gain to measure yet."
        return (
            "It is not known yet whether the new rule is better than the start: no complete wave"
            " has compared them."
        )
    one = rule is not None
    subject = "The new rule is" if one else "The new rules are"
    if one and rule != now.rule().tolist():
        subject = "The rule that was held is"
    said = {
        "better": f"{subject} better than the start",
        "worse": f"{subject} worse than the start",
        "undecided": f"{subject} not yet shown to be better or worse than the start",
    }[finding]
    error = now.settings.objective == "squared-error"
    measure = "the fall in mean squared error" if error else "the gain a person"
    proviso = "" if found.randomised else ", if the people have not changed meanwhile"
    return (
        f"{said}{proviso}: {measure} is {_number(found.gain)} (95% interval {_number(found.low)} to"
        f" {_number(found.high)})."
    )


def _basis(found: Gain, one_rule: bool) -> str:
    waves = sorted(set(found.weights) - {0})
    span = f" in wave {waves[0]}" if waves else ""
    span = f" in {len(waves)} waves, from {waves[0]} to {waves[-1]}" if len(waves) > 1 else span
    got = "that rule" if one_rule else "the study's offers"
    whom = "chosen at random to keep the starting rule"
    whom = whom if found.randomised else "who had the starting rule earlier"
    later = " Later waves count for more." * (len(waves) > 1 and not one_rule)
    cost = " The figure is net of what trying variations cost." * (not one_rule)
    valid = " The interval stays valid however often it is looked at." * found.randomised
    return (
        f"This compares {found.people:,} people who got {got}{span} with {found.controls:,} {whom}."
        f"{later}{cost}{valid}"
    )


def _advice(now: Session, found: Gain, finding: str, one_rule: bool) -> tuple[str, str]:
    history, given = now.history, now.settings
    test = "test it alone against the start, with `abm study assign --hold`"
    if finding == "worse":
        return "stop", "Stop, and go back to the starting rule."
    if given.worthwhile and found.high < given.worthwhile:
        return "stop", f"Stop: the gain is less than the {given.worthwhile:g} that is worth having."
    if finding == "better" and one_rule:
        return "stop", "Stop, and adopt that rule."
    steps = [wave.moved for wave in history.waves[-2:]]
    settled = len(steps) == 2 and all(step < SETTLED for step in steps)
    if finding == "better" and settled:
        return "stop", "Stop, and adopt the present rule: the last two waves hardly moved it."
    waiting = ", ".join(str(each.wave) for each in history.open)
    results = f"the results of wave{'s' * (len(history.open) > 1)} {waiting}"
    if given.waves and len(history.assignments) >= given.waves and not one_rule:
        if waiting:
            return "go on", f"Every planned wave has gone out. Wait for {results}."
        if finding == "better":
            return "stop", "Stop, and adopt the present rule: the planned waves are complete."
        return "stop", f"Stop: the planned waves are complete. Before adopting the rule, {test}."
    wait = f" The study waits for {results}." if waiting else ""
    if one_rule:
        return "go on", f"Go on with the test, by `abm study assign --hold`.{wait}"
    if finding == "better":
        return "go on", f"Go on with another wave, as the rule is still moving.{wait}"
    uncontrolled = history.waves and not (now.design.control or now.design.allocation.competitive)
    if uncontrolled and given.arms != 1:
        return "go on", f"Go on with another wave. For a firm verdict on a rule, {test}.{wait}"
    return "go on", f"Go on with {'another' if history.assignments else 'the first'} wave.{wait}"


def _number(value: float) -> str:
    return (f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}").replace("-", "−")
