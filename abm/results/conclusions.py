"""The standings in sentences, for a report and for the command line."""

from collections import Counter
from collections.abc import Callable, Sequence

import pandas as pd

from abm.results.metrics import is_loss
from abm.results.standings import Standing, Verdict
from abm.results.wording import counted, listed

type Show = Callable[[float], str]


def of_point(verdict: Verdict, show: Show) -> str:
    """Who did best, whether beyond chance, and who broke a bound."""
    contenders = verdict.contenders
    breakers = [each for each in verdict.ranking if each.broken]
    if len(verdict.ranking) == 1:
        said = [_result(verdict, show)]
    elif not contenders:
        said = ["No learner ends within the planner's bounds, so there is no winner."]
    elif len(contenders) == 1:
        only = f"Only {verdict.best.learner} ends within the planner's bounds."
        said = [only, _result(verdict, show)]
    else:
        among = "Among those that end within the planner's bounds, " if breakers else ""
        said = [among + _lead(verdict, show)]
    return " ".join([*said, *(_breach(verdict, each, show) for each in breakers)])


def of_sweep(found: Sequence[Verdict]) -> str:
    """What the verdicts at a sweep's points come to."""
    points, said = counted(len(found), "point"), []

    def leads(some: list[Verdict]) -> str:
        (first, count), *others = Counter(each.best.learner for each in some).most_common()
        most = f"{first} had {_best_value(found[0].measure)} at {count:,} of the {points}"
        rest = [f"{learner} at {count:,}" for learner, count in others]
        return f"{most}, and {listed(rest)}" if rest else most

    contested = [each for each in found if len(each.contenders) > 1]
    if clear := [each for each in contested if each.clear]:
        said.append(f"Beyond chance, {leads(clear)}.")
        if rest := len(contested) - len(clear):
            said.append(f"At {rest:,} more, the lead may be chance.")
    elif any(each.testable for each in contested):
        what = _best_value(found[0].measure)
        said.append(f"At none of the {points} did any learner have {what} beyond chance.")
    elif contested:
        said.append(f"{leads(contested)}. One replicate cannot tell whether any lead is chance.")
    if any(each.broken for verdict in found for each in verdict.ranking):
        said += [*_who_keeps_the_bounds(found), *_furthest_outside(found)]
    return " ".join(said)


def _result(verdict: Verdict, show: Show) -> str:
    """That of a learner with no rival."""
    best = verdict.best
    said = f"The {verdict.measure.replace('_', ' ')} of {best.learner} was {show(best.mean)}"
    if not verdict.testable:
        return f"{said}, in one replicate, which cannot tell how much of that is chance."
    low, high = show(best.mean - best.half), show(best.mean + best.half)
    return f"{said}." if low == high else f"{said} (95% interval: {low} to {high})."


def _lead(verdict: Verdict, show: Show) -> str:
    best, second = verdict.contenders[:2]
    what = _best_value(verdict.measure)
    if second.mean == best.mean:
        return f"{best.learner} and {second.learner} shared {what}, {show(best.mean)}."
    said = f"{best.learner} had {what}: {show(best.mean)}, against"
    said += f" {show(second.mean)} for {second.learner}."
    if verdict.clear:
        low, high = (show(abs(second.gap) + sign * second.gap_half) for sign in (-1, 1))
        gap = low if low == high else f"{low} to {high} (95% interval)"
        return f"{said} On the same people, the lead is {gap}, which is beyond chance."
    if not verdict.testable:
        return f"{said} One replicate cannot tell whether that is chance."
    tied = listed([each.learner for each in verdict.tied])
    unclear = f"lead over {tied} is within chance, so these runs show no clear winner."
    if second.behind:
        return f"{said} That lead is beyond chance, but its {unclear}"
    if behind := [each.learner for each in verdict.contenders if each.behind]:
        return f"{said} Its {unclear} It is ahead of {listed(behind)} beyond chance."
    return f"{said} Its {unclear}"


def _breach(verdict: Verdict, standing: Standing, show: Show) -> str:
    bounds = ", and ".join(f"on {name} by {show(by)}" for name, by in standing.broken.items())
    said = f"The last rule of {standing.learner} breaks the bound {bounds}"
    if standing.pairs > 1:
        said += " on average"
    sign = 1 if is_loss(verdict.measure) else -1
    if verdict.contenders and sign * standing.mean < sign * verdict.best.mean:
        name = verdict.measure.replace("_", " ")
        said += f", so its better {name} of {show(standing.mean)} does not count"
    return f"{said}."


def _who_keeps_the_bounds(found: Sequence[Verdict]) -> list[str]:
    """The points at which the bounds leave one learner, or none."""
    said = ["A learner cannot lead at a point where its last rule breaks a bound."]
    alone = Counter(v.best.learner for v in found if len(v.ranking) > len(v.contenders) == 1)
    for learner, count in alone.most_common():
        said.append(f"At {counted(count, 'point')}, only {learner} ends within the bounds.")
    if count := sum(not verdict.contenders for verdict in found):
        said.append(f"At {counted(count, 'point')}, no learner ends within the bounds.")
    return said


def _furthest_outside(found: Sequence[Verdict]) -> list[str]:
    """For each bound, how far each learner's last rule is outside it at its worst point."""
    every = [each for verdict in found for each in verdict.ranking]
    table = pd.DataFrame([each.broken for each in every], [each.learner for each in every])
    said = []
    for name, worst in table.groupby(level=0).max().items():
        amounts = [f"{by:.2g} for {who}" for who, by in worst.dropna().sort_values().items()]
        said.append(f"At worst, the last rule is outside the bound on {name} by {listed(amounts)}.")
    return said


def _best_value(measure: str) -> str:
    """What the best learner has, as in "the lowest regret"."""
    return f"the {'lowest' if is_loss(measure) else 'highest'} {measure.replace('_', ' ')}"
