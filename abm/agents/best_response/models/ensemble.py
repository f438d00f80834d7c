"""scikit-learn's trees and their ensembles, read into one array of nodes."""

from typing import Any, NamedTuple

import numpy as np

from abm._numerics.arrays import Array
from abm.agents.best_response.models.links import EXPONENTIAL, IDENTITY, LOGISTIC, Link
from abm.core.estimators import ancestry, steps_of
from abm.core.fitted import Fitted

NODE = np.dtype(
    [
        ("left", np.int32),  # −1 at a leaf
        ("right", np.int32),
        ("column", np.int32),
        ("category_set", np.int32),  # −1 for a split on a number
        ("threshold", np.float64),  # inputs up to this go left
        ("value", np.float64),
        ("missing_left", np.bool_),
    ],
    align=True,
)
CATEGORIES = 256
"""The most that histogram gradient boosting allows in one feature."""


class Ensemble(NamedTuple):
    """The prediction is `link.prediction(base + the sum of a leaf's value from each tree)`."""

    nodes: Array
    roots: Array
    category_sets: Array
    """For each split on a category, whether each of its values goes left."""
    base: float
    link: Link
    precision: type
    """Inputs are rounded to this type before they are compared with thresholds."""
    span: tuple[float, float]
    """No prediction lies outside this."""


def read_ensemble(policy: Fitted) -> Ensemble | None:
    """None unless the prediction is a rising function of a sum of trees."""
    model = steps_of(policy.model)[-1]
    kinds, classes = ancestry(model), getattr(model, "classes_", None)
    boosted = bool(kinds & {"BaseGradientBoosting", "BaseHistGradientBoosting"})
    methods = ["predict"] if classes is None else ["predict_proba", "decision_function"]
    if policy.method not in methods or (boosted and classes is not None and len(classes) != 2):
        return None
    if boosted:
        return _boosted(policy, model)
    if not kinds & {"BaseDecisionTree", "BaseForest"} or _splits_categories(model):
        return None
    trees = model.estimators_ if "BaseForest" in kinds else [model]
    column = 0 if classes is None else policy.column
    return _joined([_nodes(tree.tree_, column) for tree in trees], 1 / len(trees), 0.0, IDENTITY)


def _splits_categories(model: Any) -> bool:
    return getattr(model, "is_categorical_", None) is not None


def _boosted(policy: Fitted, model: Any) -> Ensemble | None:
    factor, link = 1.0, EXPONENTIAL if model.loss in ("poisson", "gamma") else IDENTITY
    if policy.method == "predict_proba":
        factor = (-1.0 if policy.column == 0 else 1.0) * (2 if model.loss == "exponential" else 1)
        link = LOGISTIC
    if hasattr(model, "_predictors"):
        trees, sets = [], np.zeros((0, CATEGORIES), bool)
        for (tree,) in model._predictors:
            trees.append(_histogram_nodes(tree.nodes, len(sets)))
            bits = np.unpackbits(tree.raw_left_cat_bitsets.view(np.uint8), bitorder="little")
            sets = np.vstack([sets, bits.reshape(-1, CATEGORIES) > 0])
        found = _joined(trees, factor, factor * model._baseline_prediction.item(), link)
        return found._replace(category_sets=sets, precision=np.float64)
    if model.init not in (None, "zero") or _splits_categories(model):
        return None
    base = model._raw_predict_init(np.zeros((1, model.n_features_in_), np.float32)).item()
    trees = [_nodes(tree.tree_, 0) for tree in model.estimators_[:, 0]]
    return _joined(trees, factor * model.learning_rate, factor * base, link)


def _nodes(tree: Any, column: int) -> Array:
    nodes = np.zeros(tree.node_count, NODE)
    nodes["left"], nodes["right"] = tree.children_left, tree.children_right
    nodes["column"], nodes["threshold"] = tree.feature, tree.threshold
    nodes["value"], nodes["missing_left"] = tree.value[:, 0, column], tree.missing_go_to_left
    nodes["category_set"] = -1
    return nodes


def _histogram_nodes(given: Array, earlier_sets: int) -> Array:
    nodes = np.zeros(len(given), NODE)
    nodes["left"] = np.where(given["is_leaf"], -1, given["left"].astype(int))
    nodes["right"], nodes["column"] = given["right"], given["feature_idx"]
    nodes["threshold"], nodes["value"] = given["num_threshold"], given["value"]
    nodes["missing_left"] = given["missing_go_to_left"]
    sets = given["bitset_idx"].astype(int) + earlier_sets
    nodes["category_set"] = np.where(given["is_categorical"], sets, -1)
    return nodes


def _joined(trees: list[Array], weight: float, base: float, link: Link) -> Ensemble:
    roots = np.cumsum([0, *map(len, trees[:-1])])
    ends = np.full(2, base)
    for nodes, root in zip(trees, roots, strict=True):
        splits = nodes["left"] >= 0
        nodes["left"][splits] += root
        nodes["right"][splits] += root
        nodes["value"] *= weight
        ends += nodes["value"][~splits].min(), nodes["value"][~splits].max()
    low, high = link.prediction(ends)
    no_sets = np.zeros((0, CATEGORIES), bool)
    nodes = np.concatenate(trees, dtype=NODE)
    return Ensemble(nodes, roots, no_sets, base, link, np.float32, (low, high))
