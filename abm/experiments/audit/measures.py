"""The tables of an audit, from what became of each row."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from abm._numerics.arrays import Array
from abm.core.fitted import Fitted
from abm.experiments.audit.applicants import Play

type Plays = Mapping[float | None, Play]
"""By the multiplier of costs. None is for honest play, which comes first."""


def central_cost(summary: pd.DataFrame) -> float:
    """The multiplier that is nearest to 1 as a ratio, at which results are told and rules tuned."""
    return min(summary["cost"].dropna().tolist(), key=lambda cost: abs(math.log(cost)))


def labels(cost: float | None) -> dict[str, Any]:
    """The columns that say which play a row is of."""
    return {"play": "honest" if cost is None else "gamed", "cost": cost or math.nan}


def measures(
    play: Play, baseline: Play, qualified: Array, among: Array | None = None
) -> dict[str, float]:
    """Means over everybody, or `among` some. The `change` is that of the objective from the
    `baseline` play of the same rows."""
    among = np.ones(len(qualified), bool) if among is None else among
    good, bad = among & (qualified == 1), among & (qualified == 0)
    known, approved = good | bad, play.approved
    change = (play.value - baseline.value)[known]
    return {
        "approved": _mean(approved[among]),
        "moved": _mean(play.move.any(axis=0)[among]),
        "error": _mean((approved != qualified)[known]),
        "false_approval": _mean(approved[bad]),
        "false_rejection": _mean(1 - approved[good]),
        "objective": _mean(play.value[known]),
        "objective_se": _standard_error(play.value[known]),
        "change": _mean(change),
        "change_se": _standard_error(change),
        "paid": _mean(play.paid[among]),
        "paid_by_qualified": _mean(play.paid[good]),
        "qualified": int(good.sum()),
        "unqualified": int(bad.sum()),
    }


def missed(play: Play) -> dict[str, float]:
    return {"missed": play.missed.share, "missed_high": play.missed.high}


def summary(plays: Plays, qualified: Array) -> pd.DataFrame:
    rows = [
        labels(cost) | measures(play, plays[None], qualified) | missed(play)
        for cost, play in plays.items()
    ]
    return pd.DataFrame(rows)


def by_group(plays: Plays, qualified: Array, groups: pd.Series | None) -> pd.DataFrame:
    codes, names = pd.factorize(groups, sort=True) if groups is not None else (qualified[:0], ())
    rows = [
        {"group": name, "people": int((codes == code).sum())}
        | labels(cost)
        | measures(play, plays[None], qualified, codes == code)
        for code, name in enumerate(names)
        for cost, play in plays.items()
    ]
    return pd.DataFrame(rows)


def by_feature(
    plays: Plays, qualified: Array, policy: Fitted, movable: Sequence[str]
) -> pd.DataFrame:
    rows = []
    for name in movable:
        j, is_number = policy.features.index(name), name not in policy.categories
        truth = plays[None].report[j]
        for cost, play in plays.items():
            changed, present = play.move[j] != 0, is_number & ~np.isnan(truth)
            if cost is not None:
                rows.append(
                    {
                        "feature": name,
                        "cost": cost,
                        "movers": int(changed.sum()),
                        "moved": _mean(changed),
                        "share_of_movers": _mean(changed[play.move.any(axis=0)]),
                        "qualified": int((qualified[changed] == 1).sum()),
                        "unqualified": int((qualified[changed] == 0).sum()),
                        "mean_move": _mean(play.move[j, changed & present]),
                        "honest_mean": _mean(truth[present]),
                        "gamed_mean": _mean(play.report[j, present]),
                    }
                )
    return pd.DataFrame(rows)


def movers(plays: Plays, policy: Fitted, movable: Sequence[str], index: pd.Index) -> pd.DataFrame:
    honest, found = plays[None], []
    for cost, play in plays.items():
        if cost is None:
            continue
        rows = np.flatnonzero(play.move.any(axis=0))
        columns: dict[str, Any] = {
            "cost": np.full(len(rows), cost),
            "row": index[rows].to_flat_index(),
        }
        for name in movable:
            for prefix, each in (("true", honest), ("report", play)):
                values = each.report[policy.features.index(name), rows]
                if name in policy.categories:
                    values = pd.Series(values).map(dict(enumerate(policy.categories[name]))).array
                columns[f"{prefix}_{name}"] = values
        columns["honest_prediction"] = honest.prediction[rows]
        found.append(
            pd.DataFrame(columns | {"prediction": play.prediction[rows], "paid": play.paid[rows]})
        )
    return pd.concat(found, ignore_index=True)


def _mean(values: Array) -> float:
    return float(values.mean()) if len(values) else math.nan


def _standard_error(values: Array) -> float:
    return float(values.std(ddof=1)) / math.sqrt(len(values)) if len(values) > 1 else math.nan
