"""From a study's waves and evaluations to the gain of its present rule."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from abm._numerics.arrays import Array
from abm.core.batch import Problem
from abm.study import gains
from abm.study.arms import KEPT, PUBLISHED
from abm.study.gains import FEWEST, Comparison, Gain, Sample
from abm.study.projection import Cell, project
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


def weigh(now: Session, waves: list[Wave]) -> Evidence:
    """What some complete `waves` show. A test of one rule alone answers the question best, so the
    latest waves are used alone if they were one."""
    made, start = now.history.assignments, now.policy.start.tolist()
    scored = [
        Cell(0, each.rule, Sample(each.objective, each.objective_se, each.answered))
        for each in now.history.evaluations
        if each.after <= len(waves)
    ]
    earlier = [Sample(*wave.samples["start"]) for wave in waves if "start" in wave.samples]
    earlier += [cell.sample for cell in scored if cell.rule == start]
    tried = [wave for wave in waves if wave.rule != start and "offers" in wave.samples]

    def compared(wave: Wave) -> Comparison:
        alike = [each for each in made[: wave.wave] if each.control and not each.held]
        control = Sample(*wave.samples["control"]) if "control" in wave.samples else None
        rank = len(alike) if control else tried.index(wave) + 1
        return Comparison(wave.wave, rank, Sample(*wave.samples["offers"]), control)

    held = [wave for wave in tried if made[wave.wave - 1].held]
    realised = gains.gain([compared(wave) for wave in tried if wave not in held], earlier)
    rule, test = now.rule(len(waves)).tolist() if waves else now.rule().tolist(), Gain()
    if held and all(each.held for each in made[held[-1].wave : max(w.wave for w in waves)]):
        rule, count = held[-1].rule, len({tuple(wave.rule) for wave in held})
        test = gains.gain([compared(wave) for wave in held if wave.rule == rule], earlier, count)
    elif not realised.randomised and rule != start:
        own = [Comparison(0, 1, cell.sample, None) for cell in scored if cell.rule == rule]
        test = gains.gain(own, earlier, len({tuple(cell.rule) for cell in scored} - {tuple(start)}))
    if test.finding != "untested":
        return Evidence(**vars(test), rule=rule, tested=True, realised=realised)

    spills_over = now.design.spills_over
    cells = [*scored, *(cell for wave in waves for cell in _cells(wave, start, spills_over))]
    reports = now.latest_reports()
    if rule == start or reports is None:
        return Evidence(rule=rule, realised=realised)
    # While a control group is planned, waves are never compared with each other.
    by_wave = realised.randomised or bool(now.design.control)
    found = projected(cells, np.array(rule), now.design.problem(1), reports, by_wave)
    controls = realised.controls if realised.randomised == by_wave else 0
    return replace(found, realised=realised, controls=controls, people=found.people - controls)


def projected(
    cells: Sequence[Cell], rule: Array, problem: Problem, reports: Array, by_wave: bool
) -> Evidence:
    """The gain of `rule`, with an interval as many standard deviations wide as one that may be
    looked at any number of times."""
    cells = [cell for cell in cells if cell.sample.people >= FEWEST]
    if len(cells) <= len({cell.wave * by_wave for cell in cells}):  # there is nothing to compare
        return Evidence(rule=rule.tolist())
    gain, error = project(cells, rule, problem, reports, by_wave)
    margin, people = gains.errors_in_margin() * error, sum(cell.sample.people for cell in cells)
    return Evidence(gain, gain - margin, gain + margin, by_wave, {}, int(people), 0, rule.tolist())


def usable_cells(
    by_arm: list[tuple[str, Cell]], whole: list[Cell], spills_over: bool
) -> list[Cell]:
    """A wave's cells `by_arm`; or, if its arms are too small to tell apart, the `whole` wave's.

    Where a rule `spills_over`, as on to a cutoff, an arm's mean leaves that out. Then only the
    published rule counts.
    """
    cells = [cell for name, cell in by_arm if name == PUBLISHED or not spills_over]
    return cells if cells and np.median([c.sample.people for c in cells]) >= FEWEST else whole


def _cells(wave: Wave, start: list[float], spills_over: bool) -> list[Cell]:
    def cell(rule: list[float], *sample: float) -> Cell:
        return Cell(wave.wave, rule, Sample(*sample))

    by_arm = [
        (arm["arm"], cell(arm["rule"], arm["objective"], arm["objective_se"], arm["known"]))
        for arm in wave.arms
        if arm["arm"] != KEPT
    ]
    rules = {"offers": wave.rule, "control": start}
    whole = [cell(rules[name], *found) for name, found in wave.samples.items() if name in rules]
    return usable_cells(by_arm, whole, spills_over)
