"""Rules whose score is already settled: a fitted model, a test with a pass mark, or a flat rate."""

import math
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from abm._numerics.arrays import Array
from abm.core.noise import Noise
from abm.core.policy import Linear, Names, Policy
from abm.errors import InputError, unknown


class Fitted(Policy):
    """A policy around a fitted model: the score is `offset + scale · prediction`.

    It starts as the prediction itself, and the model is never refitted.

    Args:
        model: Anything that takes a row for each agent, as in scikit-learn.
        features: Their number or names, if the model does not know them.
        method: The model's method to call. By default `predict_proba` if it has one, or `predict`.
        label: The class whose probability is the prediction. By default, the last.
        rescale: Whether learners may move the scale, as well as the offset.
        noise: Added to scores: a standard deviation, or a `scipy.stats` distribution.

    Example:
        from sklearn.linear_model import LogisticRegression

        model = LogisticRegression().fit([[0.0], [1.0], [2.0], [3.0]], [0, 0, 1, 1])
        abm.Fitted(model, features=["income"])
    """

    def __init__(
        self,
        model: Any,
        features: Names | None = None,
        *,
        method: str | None = None,
        label: Any = None,
        rescale: bool = False,
        noise: float | Noise = 0.0,
    ) -> None:
        self.model = model
        self.method = method or ("predict_proba" if hasattr(model, "predict_proba") else "predict")
        if not callable(getattr(model, self.method, None)):
            raise InputError(f"{type(model).__name__} has no method '{self.method}'.")
        self._headers = list(getattr(model, "feature_names_in_", ()))
        count = getattr(model, "n_features_in_", None)
        if features is None:
            features = self._headers or count
        if features is None:
            raise InputError(
                f"{type(model).__name__} does not say what its features are. Fit it first, or give"
                " their number or names as `features`."
            )
        super().__init__(
            self._score,
            [0.0, 1.0],
            features=features,
            names=["offset", "scale"],
            low=[-math.inf, -math.inf if rescale else 1],
            high=[math.inf, math.inf if rescale else 1],
            noise=noise,
        )
        if count not in (None, len(self.features)):
            raise InputError(f"The model was fitted on {count} features, not {len(self.features)}.")
        named = not isinstance(features, Integral)
        if self._headers and named and {*self.features} != {*self._headers}:
            raise InputError(f"The model's features are {', '.join(self._headers)}.")
        self._column = -1
        if label is not None:
            classes = list(getattr(model, "classes_", ()))
            if label not in classes:
                raise unknown("label", str(label), map(str, classes))
            if self.method != "predict_proba":
                raise InputError("A label picks a column of predict_proba, which is not in use.")
            self._column = classes.index(label)

    def prediction(self, report: Array) -> Array:
        """The model's output for a `report` of (features, agents), or for one agent's features."""
        rows = np.asarray(report, dtype=float).reshape(len(self.features), -1).T
        finite = np.isfinite(rows).all(axis=1)
        table: Any = np.where(finite[:, None], rows, 0)
        if self._headers:
            named = self.features if {*self.features} == {*self._headers} else self._headers
            table = pd.DataFrame(table, columns=named)[self._headers]
        found = np.asarray(getattr(self.model, self.method)(table))
        if found.ndim == 2 and (self.method == "predict_proba" or found.shape[1] == 1):
            found = found[:, self._column]
        if found.shape != finite.shape or found.dtype.kind not in "biuf":
            raise InputError(
                f"{type(self.model).__name__}.{self.method} must give one number per agent; for"
                f" {len(rows)} it gave {found.dtype} of shape {found.shape}."
            )
        return np.where(finite, found.astype(float), np.nan).reshape(np.shape(report)[1:])

    def jacobian(self, report: Array, params: Array) -> Array:
        return np.array([np.ones(report.shape[1]), self.prediction(report)])

    def _score(self, report: Array, params: Array) -> Array:
        return params[0] + params[1] * self.prediction(report)


class PassMark(Policy):
    """A test with given weights, whose pass mark is learnt: the score is `weights · report − mark`.

    Use it with `abm.Threshold()`.

    Args:
        mark: Where the pass mark starts.
        weights: Of each feature.
        features: Their names.
        low: The least mark that is allowed.
        high: The greatest.
        noise: Added to scores: a standard deviation, or a `scipy.stats` distribution.

    Example:
        abm.PassMark(50.0, weights=[0.7, 0.3], features=["exam", "essay"], low=0, high=100)
    """

    def __init__(
        self,
        mark: float = 0.0,
        weights: Sequence[float] | Array = (1.0,),
        *,
        features: Names | None = None,
        low: float = -math.inf,
        high: float = math.inf,
        noise: float | Noise = 0.0,
    ) -> None:
        self._test = Linear(weights, features=features)
        self.given_weights = self._test.start
        names = self._test.features
        super().__init__(
            self._score, [mark], features=names, names=["mark"], low=low, high=high, noise=noise
        )

    def _score(self, report: Array, params: Array) -> Array:
        return self._test.score(report, self.given_weights) - params[0]


class Flat(Policy):
    """One score for everybody, whatever they report: a fare, a wage, a subsidy.

    Its agents need no `truth` or `report`, unless it is given `features`.

    Args:
        start: Where the score starts.
        name: What the parameter is called.
        features: Anything that agents report all the same: how many, or their names.
        low: The least that is allowed.
        high: The most.

    Example:
        abm.Flat(30.0, name="pay", low=0)
    """

    def __init__(
        self,
        start: float,
        *,
        name: str = "level",
        features: Names = 0,
        low: float = -math.inf,
        high: float = math.inf,
    ) -> None:
        super().__init__(self._score, [start], features=features, names=name, low=low, high=high)

    def jacobian(self, report: Array, params: Array) -> Array:
        return np.ones((1, report.shape[1]))

    def _score(self, report: Array, params: Array) -> Array:
        level, agents = params[0], report.shape[1:]
        return level if level.shape == agents or not agents else np.full(agents, level)
