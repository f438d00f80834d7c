"""From a study's waves and evaluations to the gain of its present rule."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from abm._numerics.arrays import Array
from abm.core.batch import Problem
from abm.study import gains
from abm.study.arms import KEPT, PUBLISHED
from abm.study.gains import FEWEST, Comparison, Gain, Sample
from abm.study.projection import ArmMean, project
from abm.study.records import Wave
from abm.study.session import Session


@dataclass(frozen=True)
class Evidence(Gain):
    """The gain of one rule."""

    rule: list[float] | None = None
    """The rule that is judged: the present one, unless another is being held."""
    tested: bool = False
    """Whether that very rule was tested. If not, its gain is projected from the rules around it."""
    realised: Gain = field(default_factory=Gain)
    """What the offers that people really got have earned, which takes no projection."""


def weigh_evidence(session: Session, waves: list[Wave]) -> Evidence:
    """What some complete `waves` show. A test of one rule alone answers the question best, so the
    latest waves are used alone if they were one."""
    assignments, start = session.history.assignments, session.policy.start.tolist()
    scored = [
        ArmMean(0, each.rule, Sample(each.objective, each.objective_se, each.answered))
        for each in session.history.evaluations
        if each.after <= len(waves)
    ]
    # People who had the start, to stand in where there was no control group.
    earlier = [Sample(*wave.samples["start"]) for wave in waves if "start" in wave.samples]
    earlier += [arm_mean.sample for arm_mean in scored if arm_mean.rule == start]
    tried = [wave for wave in waves if wave.rule != start and "offers" in wave.samples]

    def compared(wave: Wave) -> Comparison:
        alike = [each for each in assignments[: wave.wave] if each.control and not each.held]
        control = Sample(*wave.samples["control"]) if "control" in wave.samples else None
        rank = len(alike) if control else tried.index(wave) + 1
        return Comparison(wave.wave, rank, Sample(*wave.samples["offers"]), control)

    held = [wave for wave in tried if assignments[wave.wave - 1].held]
    realised = gains.gain([compared(wave) for wave in tried if wave not in held], earlier)
    rule, test = session.rule(len(waves)).tolist() if waves else session.rule().tolist(), Gain()
    if held and all(each.held for each in assignments[held[-1].wave : max(w.wave for w in waves)]):
        rule, count = held[-1].rule, len({tuple(wave.rule) for wave in held})
        test = gains.gain([compared(wave) for wave in held if wave.rule == rule], earlier, count)
    elif not realised.randomised and rule != start:
        own = [
            Comparison(0, 1, arm_mean.sample, None) for arm_mean in scored if arm_mean.rule == rule
        ]
        test = gains.gain(
            own, earlier, len({tuple(arm_mean.rule) for arm_mean in scored} - {tuple(start)})
        )
    if test.finding != "untested":
        return Evidence(**vars(test), rule=rule, tested=True, realised=realised)

    spills_over = session.design.spills_over
    arm_means = [
        *scored,
        *(arm_mean for wave in waves for arm_mean in _arm_means(wave, start, spills_over)),
    ]
    reports = session.latest_reports()
    if rule == start or reports is None:
        return Evidence(rule=rule, realised=realised)
    # While a control group is planned, waves are never compared with each other.
    by_wave = realised.randomised or bool(session.design.control)
    found = projected(arm_means, np.array(rule), session.design.problem(1), reports, by_wave)
    controls = realised.controls if realised.randomised == by_wave else 0
    return replace(found, realised=realised, controls=controls, people=found.people - controls)


def projected(
    arm_means: Sequence[ArmMean], rule: Array, problem: Problem, reports: Array, by_wave: bool
) -> Evidence:
    """The gain of `rule`, with an interval as many standard deviations wide as one that may be
    looked at any number of times."""
    arm_means = [arm_mean for arm_mean in arm_means if arm_mean.sample.people >= FEWEST]
    if len(arm_means) <= len(
        {arm_mean.wave * by_wave for arm_mean in arm_means}
    ):  # there is nothing to compare
        return Evidence(rule=rule.tolist())
    gain, error = project(arm_means, rule, problem, reports, by_wave)
    margin, people = (
        gains.errors_in_margin() * error,
        sum(arm_mean.sample.people for arm_mean in arm_means),
    )
    return Evidence(gain, gain - margin, gain + margin, by_wave, {}, int(people), 0, rule.tolist())


def usable_means(
    by_arm: list[tuple[str, ArmMean]], whole: list[ArmMean], spills_over: bool
) -> list[ArmMean]:
    """A wave's means `by_arm`; or, if its arms are too small to tell apart, the `whole` wave's.

    Where a rule `spills_over`, as on to a cutoff, an arm's mean leaves that out. Then only the
    published rule counts.
    """
    arm_means = [arm_mean for name, arm_mean in by_arm if name == PUBLISHED or not spills_over]
    return (
        arm_means
        if arm_means and np.median([c.sample.people for c in arm_means]) >= FEWEST
        else whole
    )


def _arm_means(wave: Wave, start: list[float], spills_over: bool) -> list[ArmMean]:
    def arm_mean(rule: list[float], *sample: float) -> ArmMean:
        return ArmMean(wave.wave, rule, Sample(*sample))

    by_arm = [
        (arm["arm"], arm_mean(arm["rule"], arm["objective"], arm["objective_se"], arm["known"]))
        for arm in wave.arms
        if arm["arm"] != KEPT
    ]
    rules = {"offers": wave.rule, "control": start}
    whole = [arm_mean(rules[name], *found) for name, found in wave.samples.items() if name in rules]
    return usable_means(by_arm, whole, spills_over)
