"""Summaries of the run table: means over replicates, and paired differences between learners."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from abm.errors import InputError, unknown
from abm.scenario.statistics import VIOLATION

MEASURES = ("objective", "regret", "deployed_regret", "realised_objective")
RANKED_BY = "deployed_regret"
"""It is what the planner pays: plain regret lets a learner experiment for free."""
ORACLE_ERRORS = ("objective_se", "optimum_se", "regret_se", "deployed_regret_se")
"""Columns of the run table: the oracle's own standard errors, which no replicate averages away."""
FINAL = "final_violation_"
"""Begins the name of the column that says how far a run's last rule is outside a bound."""
VIOLATION_PREFIXES = VIOLATION, FINAL
MEAN = "mean_"
"""Begins the name of the run table's column for a statistic's mean over the periods."""
VIOLATIONS = (
    "A violation is how far a statistic lay outside its bound, averaged over periods, and the final"
    " one is the last rule's.\nBreaking a bound can make regret negative, so a learner that ends"
    " outside one ranks after the others."
)


def violation_columns(runs: pd.DataFrame) -> list[str]:
    """Those that say how far runs lay outside each constraint: on average, and at the end."""
    return [name for name in runs if str(name).startswith(VIOLATION_PREFIXES)]


def bounded_names(runs: pd.DataFrame) -> list[str]:
    """The statistics on which the scenario has a bound."""
    return [name.removeprefix(FINAL) for name in runs if str(name).startswith(FINAL)]


def oracle_errors(runs: pd.DataFrame) -> str:
    """A sentence on the oracle's largest standard errors, if the runs recorded any."""
    objective, regret = runs["objective_se"].max(), runs[["regret_se", "deployed_regret_se"]].max()
    if np.isnan(objective):
        return ""
    return (
        f"The oracle's standard error is at most {objective:.2g} in an objective, and"
        f" {regret.max():.2g} in a regret."
    )


def summarise(runs: pd.DataFrame, grid: Sequence[str] = ()) -> pd.DataFrame:
    """Means over replicates and their standard errors, by the columns `grid` and by learner."""
    groups = runs.groupby([*grid, "learner"], sort=False, dropna=False)
    columns = {"params": groups["params"].agg(lambda rows: np.mean(list(rows), axis=0).tolist())}
    for measure in (*MEASURES, *violation_columns(runs)):
        columns |= {measure: groups[measure].mean(), f"{measure}_se": groups[measure].sem()}
    return pd.DataFrame(
        columns | {"seconds": groups["seconds"].mean(), "replicates": groups.size()}
    )


def chosen_measure(runs: pd.DataFrame, name: str | None = None, usual: str = RANKED_BY) -> str:
    """By default the `usual` regret, or the realised objective if any run lacks that."""
    if name is not None and name not in (known := (*MEASURES, *violation_columns(runs))):
        raise unknown("measure", name, known)
    return name or (usual if runs[usual].notna().all() else "realised_objective")


def is_loss(measure: str) -> bool:
    return measure.endswith("regret") or measure.startswith(VIOLATION_PREFIXES)


def margin(error: Any, replicates: Any, level: float = 0.95) -> Any:
    """Half the width of Student's interval for a mean with this standard error."""
    if not 0 < level < 1:
        raise InputError(f"A confidence level lies strictly between 0 and 1; got {level!r}.")
    return error * special.stdtrit(replicates - 1, (1 + level) / 2)


def half_width(groups: Any) -> Any:
    """The `margin` of each mean of some pandas `groups`, or of a table's columns."""
    return margin(groups.sem(), groups.count())


def compare(
    runs: pd.DataFrame,
    grid: Sequence[str] = (),
    against: str | None = None,
    measure: str | None = None,
    level: float = 0.95,
) -> pd.DataFrame:
    """Each learner's `measure` less that of `against`, with a confidence interval.

    Differences are taken within a replicate, where both faced the same people, so the luck of the
    draw cancels. By default: regret where the oracle has an answer, against the first learner that
    is not the oracle.
    """
    learners = list(runs["learner"].unique())
    against = against or next((name for name in learners if name != "oracle"), "oracle")
    measure = chosen_measure(runs, measure, usual="regret")
    if against not in learners:
        raise unknown("learner", against, learners)
    pair, theirs = [*grid, "seed", "replicate"], runs["learner"] == against
    reference = runs.loc[theirs, [*pair, measure]].rename(columns={measure: " reference"})
    both = runs[~theirs].merge(reference, on=pair)
    both[measure] -= both[" reference"]
    groups = both.groupby([*grid, "learner"], sort=False, dropna=False)[measure]
    mean, error, pairs = groups.mean(), groups.sem(), groups.count()
    half = margin(error, pairs, level)
    return pd.DataFrame(
        {
            "against": against,
            "measure": measure,
            "difference": mean,
            "se": error,
            "low": mean - half,
            "high": mean + half,
            "pairs": pairs,
        }
    )
