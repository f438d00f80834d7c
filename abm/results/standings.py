"""Which learner did best at each point of a grid, and whether the replicates can tell."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from abm.results.metrics import FINAL, is_loss, margin, violation_columns
from abm.scenario.statistics import VIOLATION

ORACLE_MARGIN = 2
"""A gap of fewer of the oracle's standard errors than this may be the oracle's own doing."""


class Standing(NamedTuple):
    """One learner at one point. A `half` is half the width of a 95% interval, or NaN."""

    learner: str
    mean: float
    half: float
    gap: float
    """Its measure less the best learner's, taken within each replicate: on the same people."""
    gap_half: float
    pairs: int
    """The number of replicates that both finished."""
    behind: bool
    """Whether it did worse than the best by more than chance and the oracle's error explain."""
    broken: dict[str, float]
    """How far its last rule is outside each bound that it breaks, by the oracle."""
    strayed: dict[str, float]
    """How far statistics lay outside their bounds in the run, where the oracle did not say."""

    @property
    def against_best(self) -> str:
        if self.pairs < 2:
            return "cannot tell"
        return "worse" if self.behind else "within chance"


@dataclass(frozen=True)
class Verdict:
    """The learners at one `point`: the oracle, if it took part, and then the others, best first."""

    point: tuple[Any, ...]
    measure: str
    standings: list[Standing]

    @property
    def ranking(self) -> list[Standing]:
        """The oracle is a benchmark, and is ranked only if it is alone."""
        return [each for each in self.standings if each.learner != "oracle"] or self.standings

    @property
    def best(self) -> Standing:
        return self.ranking[0]

    @property
    def level(self) -> list[Standing]:
        """The learners that the replicates cannot tell from the best."""
        return [each for each in self.ranking[1:] if not each.behind]

    @property
    def clear(self) -> bool:
        """Whether the best is ahead of every other. If it is not truly the best, this is so at most
        one time in twenty."""
        return len(self.ranking) > 1 and not self.level

    @property
    def testable(self) -> bool:
        return all(each.pairs > 1 for each in self.ranking)

    def sentence(self, show: Callable[[float], str]) -> str:
        """Who did best, whether beyond chance, and whether within the bounds."""
        best, name = self.best, self.measure.replace("_", " ")
        if len(self.ranking) < 2:
            said = f"The {name} of {best.learner} was {show(best.mean)}"
            low, high = show(best.mean - best.half), show(best.mean + best.half)
            if not self.testable:
                said += ", in one replicate, which cannot tell how much of that is chance"
            elif low != high:
                said += f" (95% interval: {low} to {high})"
            return f"{said}.{self._bounds(show)}"
        second = self.ranking[1]
        if second.mean == best.mean:
            said = f"{best.learner} and {second.learner} shared {most(self.measure)}"
            return f"{said}, {show(best.mean)}.{self._bounds(show)}"
        said = f"{best.learner} had {most(self.measure)}: {show(best.mean)}, against"
        said += f" {show(second.mean)} for {second.learner}."
        if self.clear:
            low, high = (show(abs(second.gap) + sign * second.gap_half) for sign in (-1, 1))
            gap = low if low == high else f"{low} to {high} (95% interval)"
            said += f" On the same people, the gap is {gap}, which is beyond chance."
        elif not self.testable:
            said += " One replicate cannot tell whether that is chance."
        else:
            rivals = listed([each.learner for each in self.level])
            said += " That gap is beyond chance, but its" if second.behind else " Its"
            said += f" lead over {rivals} is within chance, so these runs show no clear winner."
            if behind := [each.learner for each in self.ranking if each.behind]:
                said += f" It is ahead of {listed(behind)} beyond chance." * (not second.behind)
        return said + self._bounds(show)

    def _bounds(self, show: Callable[[float], str]) -> str:
        if strayed := [f"{name} by {show(by)}" for name, by in self.best.strayed.items()]:
            said = f" The ranking ignores bounds, and under {self.best.learner} some were exceeded:"
            return f"{said} on average, that on {listed(strayed)}."
        if not self.best.broken:
            return ""
        broken = ", and ".join(f"on {name} by {show(by)}" for name, by in self.best.broken.items())
        said = f" But the last rule of {self.best.learner} breaks the bound {broken}"
        said += ", on average over replicates." if self.testable else "."
        if within := [each.learner for each in self.ranking if not each.broken]:
            said += f" The best learner whose last rule always keeps every bound is {within[0]}."
        return said


def verdicts(runs: pd.DataFrame, grid: Sequence[str], measure: str) -> list[Verdict]:
    """One for each point of the `grid` that has any of the `runs`, in their order."""
    points = runs.groupby(list(grid), sort=False, dropna=False).ngroup() if grid else 0
    worse = 1 if is_loss(measure) else -1
    violations = violation_columns(runs)
    table = runs[["learner", "seed", "replicate", *violations]].assign(
        point=points, value=runs[measure].astype(float), error=runs.get(f"{measure}_se", np.nan)
    )
    ranked = table.groupby(["point", "learner"], sort=False)["value"].mean().mul(worse)
    ranked = ranked.reset_index().assign(rival=lambda each: each["learner"] != "oracle")
    ranked = ranked.sort_values(["point", "rival", "value"], kind="stable")
    best = ranked.sort_values("rival", ascending=False, kind="stable").drop_duplicates("point")

    pair = ["point", "seed", "replicate"]
    leaders = table.merge(best[["point", "learner"]])[[*pair, "value", "error"]]
    table = table.merge(leaders, how="left", on=pair, suffixes=("", "_best"))
    table["gap"] = table["value"] - table["value_best"]
    table["error"] = np.hypot(table["error"], table["error_best"]).fillna(0)
    groups = table.groupby(["point", "learner"])
    value, gap = groups["value"], groups["gap"]
    found = pd.DataFrame({"mean": value.mean(), "half": margin(value.sem(), value.count())})
    found["gap"], found["gap_half"] = gap.mean(), margin(gap.sem(), gap.count())
    found["pairs"] = gap.count()
    doubt = np.maximum(found["gap_half"], ORACLE_MARGIN * groups["error"].mean())
    found["behind"] = worse * found["gap"] > doubt + 1e-9 * found["mean"].abs()
    means = groups[violations].mean().astype(float).to_numpy().tolist()
    outside = [_outside(dict(zip(violations, row, strict=True))) for row in means]
    found["broken"], found["strayed"] = zip(*outside, strict=True)

    found = found.loc[pd.MultiIndex.from_frame(ranked[["point", "learner"]])].reset_index()
    values = runs[list(grid)].drop_duplicates().to_numpy(object).tolist() if grid else [[]]
    return [
        Verdict(tuple(values[point]), measure, [Standing(*row[1:]) for row in rows])
        for point, rows in groupby(found.itertuples(index=False), lambda row: row.point)
    ]


def _outside(means: dict[str, float]) -> tuple[dict[str, float], dict[str, float]]:
    """A `Standing`'s `broken` and `strayed`, from its means of the columns of violations."""
    final = {name.removeprefix(FINAL): by for name, by in means.items() if name.startswith(FINAL)}
    unknown = {name: means[VIOLATION + name] for name, by in final.items() if math.isnan(by)}
    broken, strayed = ({n: by for n, by in each.items() if by > 0} for each in (final, unknown))
    return broken, strayed


def tally(found: Sequence[Verdict]) -> str:
    """What the verdicts at a sweep's points come to, in a sentence or two."""
    contested = [each for each in found if len(each.ranking) > 1]
    if not contested:
        return ""
    what, points = most(found[0].measure), f"{len(found):,} point{'s' * (len(found) > 1)}"

    def counted(some: list[Verdict]) -> str:
        wins = pd.Series([each.best.learner for each in some]).value_counts()
        (first, count), *others = wins.items()
        rest = [f"{learner} at {count:,}" for learner, count in others]
        return f"{first} had {what} at {count:,} of the {points}" + f", and {listed(rest)}" * bool(
            rest
        )

    clear = [each for each in contested if each.clear]
    if not any(each.testable for each in contested):
        said = f"{counted(contested)}. One replicate cannot tell whether any lead is chance."
    elif not clear:
        said = f"At none of the {points} did any learner have {what} beyond chance."
    else:
        said = f"Beyond chance, {counted(clear)}."
        if rest := len(contested) - len(clear):
            said += f" At {rest:,} more, the lead may be chance."
    if broken := sum(bool(each.best.broken) for each in found):
        said += f" At {broken:,} of the points, the leader's last rule breaks a bound."
        said += f" The ranking ignores bounds.{_furthest_outside(found)}"
    return said


def _furthest_outside(found: Sequence[Verdict]) -> str:
    """For each bound, how far each learner's last rule is outside it at its worst point."""
    judged = [each for verdict in found for each in verdict.ranking if not each.strayed]
    table = pd.DataFrame([each.broken for each in judged], [each.learner for each in judged])
    said = ""
    for name, worst in table.fillna(0).groupby(level=0).max().items():
        amounts = [f"{by:.2g} for {learner}" for learner, by in worst.sort_values().items()]
        said += f" At worst, the last rule is outside the bound on {name} by {listed(amounts)}."
    return said


def most(measure: str) -> str:
    """What the best learner has, as in "the lowest regret"."""
    return f"the {'lowest' if is_loss(measure) else 'highest'} {measure.replace('_', ' ')}"


def listed(names: Sequence[str], limit: float = math.inf) -> str:
    """The `names` as in "a, b and c", with a count in place of those past the `limit`."""
    if len(names) > limit:
        names = [*names[: int(limit)], f"{len(names) - int(limit):,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
