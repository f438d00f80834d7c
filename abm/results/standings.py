"""Which learner did best at each point of a grid, and whether the replicates can tell.

A learner can beat the best rule by breaking one of the scenario's bounds. So one whose last rule
breaks a bound, in any replicate, ranks after all that keep them, and never wins.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from abm.results import census
from abm.results.metrics import FINAL, bounded_names, half_width, is_loss
from abm.results.tables import RunTables
from abm.scenario.statistics import VIOLATION

ORACLE_MARGIN = 2
"""A gap of fewer of the oracle's standard errors than this may be the oracle's own doing."""
LAST_PERIODS = 12
"""A rule that sits right on a bound is outside it in so many periods running once in 4,096 runs."""
BREAKS_A_BOUND = "breaks a bound"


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
    """How far its last rule is outside each bound that it breaks, on average over replicates."""

    @property
    def against_best(self) -> str:
        if self.broken:
            return BREAKS_A_BOUND
        if self.pairs < 2:
            return "cannot tell"
        return "worse" if self.behind else "within chance"


@dataclass(frozen=True)
class Verdict:
    """The learners at one `point`: the oracle, if it took part; then those that keep the bounds,
    best first; and then those that break one."""

    point: tuple[Any, ...]
    measure: str
    standings: list[Standing]

    @property
    def ranking(self) -> list[Standing]:
        """The oracle is a benchmark, and is ranked only if it is alone."""
        return [each for each in self.standings if each.learner != "oracle"] or self.standings

    @property
    def best(self) -> Standing:
        """The first of the ranking, with which the others are compared. It is no winner if every
        learner breaks a bound."""
        return self.ranking[0]

    @property
    def contenders(self) -> list[Standing]:
        """The learners that keep every bound."""
        return [each for each in self.ranking if not each.broken]

    @property
    def tied(self) -> list[Standing]:
        """The contenders that the replicates cannot tell from the best."""
        return [each for each in self.contenders[1:] if not each.behind]

    @property
    def clear(self) -> bool:
        """Whether the best is ahead of every other contender. If it is not truly the best, this is
        so at most one time in twenty."""
        return len(self.contenders) > 1 and not self.tied

    @property
    def testable(self) -> bool:
        """Whether there are enough replicates to tell a lead from chance."""
        return all(each.pairs > 1 for each in self.contenders or self.ranking)


def with_final_violations[T: RunTables](results: T) -> T:
    """The same results, with a final violation also where the oracle gave none: the least of the
    run's last periods. That is zero unless the statistic was outside its bound in all of them."""
    names, runs = bounded_names(results.runs), results.runs
    finals = [FINAL + name for name in names]
    unjudged = runs[runs[finals].isna().any(axis="columns")]
    if unjudged.empty:
        return results
    columns, least = {VIOLATION + name: FINAL + name for name in names}, []
    for periods, own in unjudged.groupby("periods"):
        last = results.read("periods", run=own["run"], period=census.span(periods, LAST_PERIODS))
        violations = last.to_pandas().reindex(columns=["run", *columns]).rename(columns=columns)
        least.append(violations.groupby("run").min())
    seen = pd.concat(least).reindex(runs["run"]).set_axis(runs.index)
    return replace(results, runs=runs.assign(**runs[finals].astype(float).fillna(seen)))


def verdicts(runs: pd.DataFrame, grid: Sequence[str], measure: str) -> list[Verdict]:
    """One for each point of the `grid` that has any of the `runs`, in their order."""
    worse = 1 if is_loss(measure) else -1
    names = bounded_names(runs)
    table = runs[["learner", "seed", "replicate"]].assign(
        point=runs.groupby(list(grid), sort=False, dropna=False).ngroup() if grid else 0,
        value=runs[measure].astype(float),
        error=runs.get(f"{measure}_se", np.nan),
    )
    keys = [table["point"], table["learner"]]
    values = table["value"].groupby(keys, sort=False)
    violations = runs[[FINAL + name for name in names]].astype(float).groupby(keys, sort=False)
    found = pd.DataFrame({"mean": values.mean(), "half": half_width(values)})
    found["broken"] = [
        {name: by for name, by in zip(names, row, strict=True) if by > 0}
        for row in violations.mean().to_numpy().tolist()
    ]

    found["ranked"] = found.index.get_level_values("learner") != "oracle"
    found["breaks"], found["loss"] = found["broken"].map(bool), worse * found["mean"]
    found = found.sort_values(["point", "ranked", "breaks", "loss"], kind="stable")
    best = found.sort_values("ranked", ascending=False, kind="stable").groupby("point").head(1)
    found = found.join(_gaps(table, best.index.to_frame(index=False)))
    rounding = 1e-9 * found["mean"].abs()
    least_gap = np.maximum(found["gap_half"], ORACLE_MARGIN * found["oracle_error"]) + rounding
    found["behind"] = worse * found["gap"] > least_gap

    points = runs[list(grid)].drop_duplicates().to_numpy(object).tolist() if grid else [[]]
    every = found.reset_index()[["point", *Standing._fields]].itertuples(index=False)
    return [
        Verdict(tuple(points[point]), measure, [Standing(*row[1:]) for row in rows])
        for point, rows in groupby(every, lambda row: row.point)
    ]


def _gaps(table: pd.DataFrame, best: pd.DataFrame) -> pd.DataFrame:
    """For each point and learner, its difference from that point's `best` on the same people."""
    pair = ["point", "seed", "replicate"]
    leaders = table.merge(best)[[*pair, "value", "error"]]
    table = table.merge(leaders, how="left", on=pair, suffixes=("", "_best"))
    table["gap"] = table["value"] - table["value_best"]
    table["error"] = np.hypot(table["error"], table["error_best"]).fillna(0)
    groups = table.groupby(["point", "learner"])
    gaps = groups["gap"]
    return pd.DataFrame(
        {
            "gap": gaps.mean(),
            "gap_half": half_width(gaps),
            "pairs": gaps.count(),
            "oracle_error": groups["error"].mean(),
        }
    )
