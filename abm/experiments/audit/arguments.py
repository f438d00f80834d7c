"""Checking the arguments of `audit`, and filling in their defaults."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from abm.core.columns import column_of
from abm.core.estimators import fitted_state, steps_of
from abm.core.fitted import Fitted
from abm.errors import InputError, require_between
from abm.experiments.audit.movable import Movable
from abm.tables.text import as_text

MAX_COSTS, MAX_GROUPS = 100, 100


def require_fitted(model: Any) -> None:
    """Only scikit-learn's models can be seen not to be."""
    if type(steps_of(model)[-1]).__module__.startswith("sklearn.") and not fitted_state(model):
        raise InputError(f"{type(model).__name__} has not been fitted. Fit it first.")


def movables(moves: Mapping[str, Movable | float]) -> dict[str, Movable]:
    if not isinstance(moves, Mapping) or not moves:
        raise InputError(
            "Say which features people can change, as in moves={'savings': abm.Movable(0.25)}."
        )
    return {str(n): how if isinstance(how, Movable) else Movable(how) for n, how in moves.items()}


def multipliers(costs: Iterable[float]) -> list[float]:
    given = np.ravel(list(costs) if isinstance(costs, Iterable) else costs).tolist()
    for cost in given:
        require_between("A multiplier of costs", cost, 1e-12, 1e12)
    if not 0 < len(given) <= MAX_COSTS:
        raise InputError(f"An audit takes from 1 to {MAX_COSTS} costs; got {len(given)}.")
    return sorted(set(map(float, given)))


def unnamed_features(
    model: Any, table: pd.DataFrame, others: list[str], group: str | None
) -> list[str]:
    """The columns of a model that has no names for them: all but the `others`, and all but the
    `group` too if the model takes one fewer."""
    count = getattr(model, "n_features_in_", None)
    with_group = [name for name in table if name not in others]
    for names in (with_group, [name for name in with_group if name != group]):
        if count in (None, len(names)):
            return names
    raise InputError(
        f"The model was fitted on {count} columns without names, and the table has"
        f" {len(with_group)}. List the model's, in order, as `features`."
    )


def cutoff_for(cutoff: float | None, policy: Fitted) -> float:
    is_chance = policy.method == "predict_proba"
    if cutoff is None and not is_chance:
        raise InputError(f"The model's {policy.method} gives no probability, so give a `cutoff`.")
    cutoff = 0.5 if cutoff is None else cutoff
    require_between("cutoff", cutoff, *((0, 1) if is_chance else (-math.inf, math.inf)))
    return float(cutoff)


def group_labels(table: pd.DataFrame, group: str | None) -> pd.Series | None:
    if group is None:
        return None
    labels = pd.Series(as_text(column_of(table, group)).fill_null("(missing)").to_pylist())
    if (count := labels.nunique()) > MAX_GROUPS:
        raise InputError(
            f"The column '{group}' makes {count:,} groups; the most is {MAX_GROUPS}. Cut it into"
            " bands first."
        )
    return labels
