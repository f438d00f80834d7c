"""Rules whose score is already settled: a fitted model, a test with a pass mark, or a flat rate."""

import copy
import functools
import math
import operator
from collections.abc import Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd

from abm._numerics.arrays import Array
from abm.core.batch import Batch
from abm.core.columns import Columns
from abm.core.estimators import TREES, ancestry, encoded_columns, fitted_state, fresh_copy, steps_of
from abm.core.noise import Noise
from abm.core.policy import Linear, Names, Policy
from abm.errors import InputError, RunError, unknown

REMEMBERED = 8
"""The latest predictions are kept for so many sizes of block."""


class Fitted(Policy):
    """A policy around a fitted model: the score is `offset + scale · prediction`.

    It starts as the prediction itself. Learners move the offset, and `abm.Refit` fits copies of the
    model again. The model that is given is never changed.

    Args:
        model: Anything that takes a row for each agent, as in scikit-learn.
        features: Their number or names, if the model does not know them.
        data: A table such as the model was fitted on. It is needed if there are categories or
            missing values, and must hold every category that agents can report.
        method: The model's method to call. By default `predict_proba` if it has one, or `predict`.
        label: The class whose probability is the prediction. By default, the last.
        target: If outcomes have names, the one that the model predicts.
        rescale: Whether learners may move the scale, as well as the offset.
        noise: Added to scores: a standard deviation, or a `scipy.stats` distribution.

    Attributes:
        model: The model.
        categories: The values of each feature that is a category. A report holds a position here.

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
        data: pd.DataFrame | None = None,
        method: str | None = None,
        label: Any = None,
        target: str | None = None,
        rescale: bool = False,
        noise: float | Noise = 0.0,
    ) -> None:
        self.model, self.target = model, target
        self.method = method or ("predict_proba" if hasattr(model, "predict_proba") else "predict")
        if not callable(getattr(model, self.method, None)):
            raise InputError(f"{type(model).__name__} has no method '{self.method}'.")
        if not isinstance(data, pd.DataFrame | None):
            raise InputError(f"data must be a DataFrame; got a {type(data).__name__}.")
        self._headers = list(getattr(model, "feature_names_in_", ()))
        count = getattr(model, "n_features_in_", None)
        if features is None:
            features = self._headers or (count if data is None else data.columns)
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
        self._names = self.features if named or not self._headers else tuple(self._headers)
        self._columns = None
        if data is not None:
            encoded = encoded_columns(model, self._headers or self._names)
            self._columns = Columns(data, self._names, encoded)
            found = self._columns.categories
            names = zip(self.features, self._names, strict=True)
            self.categories = {name: found[header] for name, header in names if header in found}
            self.takes_missing = True
            if count is None:  # a model that says nothing of its input gets a table like `data`
                self._headers = self._headers or list(self._names)
        self.column = -1
        """Of `predict_proba`."""
        if label is not None:
            classes = list(getattr(model, "classes_", ()))
            if label not in classes:
                raise unknown("label", str(label), map(str, classes))
            if self.method != "predict_proba":
                raise InputError("A label picks a column of predict_proba, which is not in use.")
            self.column = classes.index(label)

    def encode(self, data: pd.DataFrame) -> pd.DataFrame:
        """A copy of `data` in which the model's categories are numbers, as `abm.Table` needs."""
        if self._columns is None:
            raise InputError("To encode a table, give abm.Fitted one as `data`.")
        numbers = self._columns.encode(data)
        return data.rename(columns=str).assign(**dict(zip(self._names, numbers, strict=True)))

    def decode(self, report: Array) -> Any:
        """A `report` of (features, agents) as the model takes it, with a row for each agent."""
        if self._columns:
            table = self._columns.decode(report)
            return table[self._headers] if self._headers else table.to_numpy()
        rows = np.array(report.T)
        return pd.DataFrame(rows, columns=self._names)[self._headers] if self._headers else rows

    def prediction(self, report: Array) -> Array:
        """The model's output for a `report` of (features, agents), or for one agent's features."""
        reports = np.asarray(report, dtype=float).reshape(len(self.features), -1)
        latest = workspace(self).setdefault("predictions", {})
        before, found = latest.pop(reports.shape, (None, None))
        changed = np.ones(reports.shape[1], bool)
        if before is not None:
            changed = (before.view(np.int64) != reports.view(np.int64)).any(axis=0)
        # Other models than trees round differently in batches of other sizes.
        if changed.all() or (changed.any() and not TREES & ancestry(steps_of(self.model)[-1])):
            found = self._predict(reports)
        elif changed.any():
            found = found.copy()
            found[changed] = self._predict(reports[:, changed])
        latest[reports.shape] = reports.copy(), found
        for shape in list(latest)[:-REMEMBERED]:
            latest.pop(shape, None)
        return found.reshape(np.shape(report)[1:]).copy()

    def refitted(self, batches: Sequence[Batch]) -> Self | None:
        """This policy around a copy of the model that is fitted to the reports and outcomes in
        `batches`, or None if they are too few to fit on. A learner publishes it in an `Offer`.

        Agents whose outcome was not seen are left out. Give whole batches, as they were told, so
        that a trace can fit the same model again.
        """
        seen = [batch.participants for batch in batches]
        reports = np.hstack([batch.reports for batch in seen])
        outcomes = np.concatenate([self._target_in(batch) for batch in seen])
        known = ~np.isnan(outcomes)
        classes = np.asarray(getattr(self.model, "classes_", ()))
        targets = self._as_classes(outcomes[known], classes) if len(classes) else outcomes[known]
        if len(np.unique(targets)) < max(len(classes), 2):
            return None
        model = fresh_copy(self.model)
        try:
            model.fit(self.decode(reports[:, known]), targets)
        except ValueError as error:
            raise RunError(f"the model could not be fitted again: {error}") from error
        policy = self.with_model(model)
        policy.fitted_on = tuple(batch.period for batch in batches)
        return policy

    def with_model(self, model: Any, method: str | None = None) -> Self:
        """This policy around another `model` of the same features. One that has a `method` of its
        own is given them as a table with their names."""
        policy = copy.copy(self)
        policy.model, policy.score = model, policy._score
        if method is not None:
            policy.method, policy.column, policy._headers = method, -1, list(self._names)
        return policy

    def move(self, report: Array, truth: Array) -> Array:
        """How far each feature of a `report` is from the `truth`. A change of category counts as 1,
        and a missing value never moves."""
        move = report - truth
        if not self.takes_missing:
            return move
        move = np.where(np.isnan(truth), 0.0, move)
        for name in self.categories:
            place = self.features.index(name) if len(self.features) > 1 else ...
            move[place] = move[place] != 0
        return move

    def jacobian(self, report: Array, params: Array) -> Array:
        return np.array([np.ones(report.shape[1]), self.prediction(report)])

    def _score(self, report: Array, params: Array) -> Array:
        return params[0] + params[1] * self.prediction(report)

    def _predict(self, reports: Array) -> Array:
        valid = (~np.isinf(reports) if self.takes_missing else np.isfinite(reports)).all(axis=0)
        if not valid.size:
            return np.empty(0)
        table = self.decode(reports if valid.all() else np.where(valid, reports, 0))
        found = np.asarray(getattr(self.model, self.method)(table))
        if found.ndim == 2 and (self.method == "predict_proba" or found.shape[1] == 1):
            found = found[:, self.column]
        if found.shape != valid.shape or found.dtype.kind not in "biuf":
            raise InputError(
                f"{type(self.model).__name__}.{self.method} must give one number per agent; for"
                f" {len(valid)} it gave {found.dtype} of shape {found.shape}."
            )
        return np.where(valid, found.astype(float), np.nan)

    def _target_in(self, batch: Batch) -> Array:
        if self.target is None and batch.outcome.size == len(batch):
            return batch.outcome.ravel()
        if self.target not in batch.outcomes:
            raise InputError(
                "To be fitted again, a model needs one outcome. Have `outcome` return a dict, and"
                " give abm.Fitted the name of that one as `target`."
                f" The names now are: {', '.join(batch.outcomes) or 'none'}."
            )
        values = batch.outcomes[self.target]
        if np.isnan(values).all() and not np.isnan(batch.outcome).all():
            raise InputError(
                f"The outcome '{self.target}' arrives after those that the objective needs, too"
                " late to fit the model on. Give it no longer a delay than theirs."
            )
        return values

    def _as_classes(self, outcomes: Array, classes: Array) -> Array:
        """Where classes are text, an outcome is a position among them."""
        codes = classes if classes.dtype.kind in "biuf" else np.arange(len(classes))
        matches = outcomes[:, None] == codes
        for stray in outcomes[~matches.any(axis=1)][:1]:
            raise InputError(
                f"To fit the model again, an outcome must be one of {codes.tolist()}, for its"
                f" classes {classes.tolist()}; got {stray:g}."
            )
        return classes[matches.argmax(axis=1)]


def workspace(policy: Fitted) -> dict[str, Any]:
    """A place for what has been worked out about a policy's model. It is not part of the policy, so
    it is never sent to a worker; and it is emptied if the model is fitted again in place."""
    found, state = _workspace(policy), fitted_state(policy.model)
    before = found.setdefault("state", state)
    if len(before) != len(state) or not all(map(operator.is_, before, state)):
        found.clear()
        found["state"] = state
    return found


@functools.lru_cache(maxsize=4)
def _workspace(policy: Fitted) -> dict[str, Any]:
    return {}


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
