"""How a pipeline's transformers turn the features into the inputs of its last step.

The transformers are tried, and not looked into. So any will do that keeps a movable feature apart
from the others, and keeps or reverses the order of its values: scalers, imputers, a logarithm.
"""

import warnings
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from abm._numerics.arrays import Array
from abm.core.estimators import steps_of
from abm.core.fitted import Fitted

_SIZES = 1.0137 * np.geomspace(1e-9, 1e15, 241)
TRIAL_VALUES = np.concatenate([-_SIZES[::-1], [0.0], _SIZES])
"""Values of every size at which a feature is tried. None is −1, where log(1 + x) has its pole."""
EXAMPLES = 8
"""On so many agents it is seen which inputs depend on which features."""


class Transform(NamedTuple):
    """What the transformers make of one feature."""

    columns: Array
    """The inputs that depend on it, and on no other feature."""
    values: Array
    """Rising values of the feature."""
    inputs: Array
    """What those inputs then are: (values, columns). Each column only rises or only falls."""


def inputs_of(policy: Fitted, report: Array) -> Array:
    """What the last step gets for a `report` of (features, agents): (agents, inputs)."""
    *transformers, last = steps_of(policy.model)
    table: Any = policy.decode(report)
    with warnings.catch_warnings(action="ignore"):  # about values that are only being tried
        for step in transformers:
            table = step.transform(table)
        if getattr(last, "_preprocessor", None) is not None:  # it encodes its own categories
            table = last._preprocessor.transform(table)
    return np.asarray(table.toarray() if sparse.issparse(table) else table, dtype=float)


def complete_first(reports: Array) -> Array:
    """Some of `reports`, beginning with those that have the fewest values missing."""
    some = reports[:, :256]
    return some[:, np.argsort(np.isnan(some).sum(axis=0), kind="stable")]


def inputs_along(policy: Fitted, example: Array, feature: int, values: Array) -> Array:
    """The inputs for one agent's `example` report, with each of `values` for the `feature`."""
    report = np.repeat(example[:, None], len(values), axis=1)
    report[feature] = values
    return inputs_of(policy, report)


def transform_of(policy: Fitted, reports: Array, feature: int) -> Transform | None:
    """None if the transformers mix the `feature` with others, or shuffle its values. `reports` are
    some that the model takes."""
    examples = complete_first(reports)[:, :EXAMPLES]
    met = reports[feature, :256]
    values = np.union1d(TRIAL_VALUES, met[~np.isnan(met)])
    try:
        inputs = inputs_along(policy, examples[:, 0], feature, values)
        changed = _dependence(policy, examples)
    except (ValueError, TypeError):  # a transformer refuses such values
        return None
    columns = np.flatnonzero(changed[feature] | ~_same(inputs, inputs[:1]).all(axis=0))
    defined = np.isfinite(inputs[:, columns]).all(axis=1)
    values, inputs = values[defined], inputs[defined][:, columns]
    steps = np.diff(inputs, axis=0)
    ordered = (steps >= 0).all(axis=0) | (steps <= 0).all(axis=0)
    mixed = np.delete(changed, feature, axis=0)[:, columns].any()
    if mixed or not ordered.all() or len(values) < 2:
        return None
    return Transform(columns, values, inputs)


def _dependence(policy: Fitted, examples: Array) -> Array:
    """Whether each feature, when it is changed, changes each input: (features, inputs)."""
    features, agents = examples.shape
    tries = np.repeat(examples[:, None, :], features + 1, axis=1)
    for j, name in enumerate(policy.features):
        if name in policy.categories:
            tries[j, j] = (examples[j] + 1) % max(len(policy.categories[name]), 1)
        else:
            tries[j, j] = 1.37 * examples[j] + 0.61
    inputs = inputs_of(policy, tries.reshape(features, -1)).reshape(features + 1, agents, -1)
    return ~_same(inputs[:-1], inputs[-1]).all(axis=1)


def _same(one: Array, other: Array) -> Array:
    return (one == other) | (np.isnan(one) & np.isnan(other))
