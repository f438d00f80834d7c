"""What is assumed of a fitted estimator that follows scikit-learn's conventions.

Only `fresh_copy` imports scikit-learn.
"""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

TREES = {"BaseDecisionTree", "BaseForest", "BaseGradientBoosting", "BaseHistGradientBoosting"}
"""The base classes of scikit-learn's trees and their ensembles."""


def ancestry(estimator: Any) -> set[str]:
    """The names of scikit-learn's classes of which `estimator` is an instance."""
    kinds = type(estimator).__mro__
    return {kind.__name__ for kind in kinds if kind.__module__.startswith("sklearn.")}


def steps_of(model: Any) -> list[Any]:
    """The transformers that a row goes through, and last the estimator that scores it."""
    kinds = ancestry(model)
    if "Pipeline" in kinds:
        steps = (step for _, step in model.steps if step is not None and not isinstance(step, str))
        return [inner for step in steps for inner in steps_of(step)]
    if "BaseSearchCV" in kinds and hasattr(model, "best_estimator_"):
        return steps_of(model.best_estimator_)
    return steps_of(model.estimator) if "FrozenEstimator" in kinds else [model]


def fitted_state(model: Any) -> list[Any]:
    """Objects that fitting `model` again would replace."""
    attributes = (
        item for step in steps_of(model) for item in getattr(step, "__dict__", {}).items()
    )
    return [value for name, value in attributes if name.endswith("_") or name == "_predictors"]


def encoded_columns(model: Any, names: Sequence[str]) -> dict[str, Sequence[Any]]:
    """Those of its input columns `names` that `model` takes for categories, with the values that it
    knows of each."""
    for step in steps_of(model) if names else ():
        if hasattr(step, "transformers_"):
            parts = (
                encoded_columns(part, _selected(names, own)) for _, part, own in step.transformers_
            )
            return {name: known for part in parts for name, known in part.items()}
        if len(getattr(step, "categories_", ())) == len(names):
            return {
                name: known.tolist() for name, known in zip(names, step.categories_, strict=True)
            }
        if getattr(step, "_preprocessor", None) is not None:  # it encodes its own categories
            return encoded_columns(step._preprocessor, names)
        if "SimpleImputer" not in ancestry(step):  # any other step may change what a column means
            break
    return {}


def _selected(names: Sequence[str], columns: Any) -> list[str]:
    """`columns` are names, positions, a mask or a slice, as a `ColumnTransformer` takes them."""
    if isinstance(columns, slice):
        start, stop = columns.start, columns.stop
        start = names.index(start) if isinstance(start, str) else start
        return list(names[start : names.index(stop) + 1 if isinstance(stop, str) else stop])
    chosen = np.atleast_1d(columns)
    return (np.array(names)[chosen] if chosen.dtype.kind in "biu" else chosen).tolist()


def can_refit(model: Any) -> bool:
    return callable(getattr(model, "fit", None)) and "FrozenEstimator" not in ancestry(model)


def fresh_copy(model: Any) -> Any:
    """A copy to fit, which leaves `model` as it is. Every `random_state` that was left open is set,
    so that the same data give the same fit."""
    if not hasattr(model, "get_params"):
        return copy.deepcopy(model)
    from sklearn.base import clone

    fresh = clone(model)
    for name, value in fresh.get_params().items():
        if name.rpartition("__")[2] == "random_state" and value is None:
            fresh.set_params(**{name: 0})
    return fresh
