"""Policies: a score w(x; β) of reports x, and the set in which β may lie."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from abm._numerics.arrays import Array, read_only
from abm._numerics.sums import dot
from abm.core.feasible import Box, FeasibleSet, Sphere
from abm.core.noise import Noise, as_noise
from abm.errors import InputError

type Names = int | str | Iterable[str]
"""How many there are, one name, or names in order: a list, `frame.columns`, an array."""


class Policy:
    """Any rule that turns reports into a score, and the set in which its parameters may lie.

    Args:
        score: A function of (report, params). `report[j]` is feature j and `params[k]` parameter
            k, each with a value for every agent.
        start: The parameters with which learning begins.
        features: How many there are, or their names.
        names: The parameters' names; by default `beta_1`, `beta_2` and so on.
        low: Lower bounds: one number, or one for each parameter.
        high: Upper bounds. A parameter whose bounds are equal is fixed.
        sphere: Whether the parameters are kept at length one, in place of bounds.
        noise: What is added to each score: a normal's standard deviation, or a `scipy.stats`
            distribution.

    Attributes:
        size: The number of parameters.
        feasible: The set in which they lie. Its `low` and `high` are the bounds.

    Example:
        policy = abm.Policy(lambda report, params: params[0] * np.tanh(report[0]), [1.0], low=0)
        policy.project(np.array([-2.0]))  # array([0.])
    """

    categories: Mapping[str, tuple[Any, ...]] = {}
    """The values of each feature that is a category. A report holds a position among them."""
    takes_missing = False
    """Whether a feature may be NaN, for a value that is missing."""
    fitted_on: tuple[int, ...] = ()
    """The periods to whose batches a learner has fitted this policy's model, if any."""

    def __init__(
        self,
        score: Callable[[Array, Array], Array],
        start: Sequence[float] | Array,
        *,
        features: Names = 1,
        names: Names | None = None,
        low: Any = -math.inf,
        high: Any = math.inf,
        sphere: bool = False,
        noise: float | Noise = 0.0,
    ) -> None:
        self.score = score
        self.noise = as_noise(noise)
        self.features = _names(features, "x")
        self.names = _names(np.size(start) if names is None else names, "beta")
        self.size = len(self.names)
        ends = self.per_parameter("low", low), self.per_parameter("high", high)
        bounded = bool(np.isfinite(ends).any())
        if sphere and bounded:
            raise InputError("A policy lies in a box or on the unit sphere, not both.")
        self.feasible = Box(*ends) if bounded else (Sphere if sphere else FeasibleSet)(self.size)
        self.start = read_only(self.checked(start, "The starting rule"))

    def per_parameter(self, name: str, value: Any) -> Array:
        """A number for each parameter, from a `value` that is one for all or one for each. An error
        calls it `name`."""
        try:
            if value is not None and np.shape(value) in ((), (self.size,)):
                return np.full(self.size, value, dtype=float)
        except (TypeError, ValueError):
            pass
        raise InputError(
            f"{name} needs one number, or one for each of {', '.join(self.names)}; got {value!r}."
        )

    def checked(self, values: Any, what: str) -> Array:
        """A user's `values` as feasible parameters. On the sphere only the direction counts. An
        error calls them `what`."""
        params = np.array(values, dtype=float, ndmin=1)
        if params.shape != (self.size,) or not self.size or not np.isfinite(params).all():
            raise InputError(
                f"{what} needs a finite number for each of {', '.join(self.names)}; got {values}."
            )
        self.feasible.check(params, what)
        return self.project(params)

    def project(self, params: Array) -> Array:
        """The feasible parameters nearest to `params`: one rule, or a column for each rule."""
        return self.feasible.project(params)

    def move(self, report: Array, truth: Array) -> Array:
        """How far each feature of a `report` is from the `truth`. Costs are functions of this."""
        return report - truth

    def jacobian(self, report: Array, params: Array) -> Array:
        """How each score moves with each of `params` while the `report` (features, agents) stands
        still. The result is (parameters, agents)."""
        steps = 1e-6 * np.where(params == 0, 1, np.abs(params))
        rule = params[:, None]
        moves = [
            np.subtract(
                self.score(report, rule + move), self.score(report, rule - move), dtype=float
            )
            for move in np.diag(steps)[:, :, None]
        ]
        return np.array(moves) / (2 * steps[:, None])

    def __repr__(self) -> str:
        start = ", ".join(f"{n}={v:.6g}" for n, v in zip(self.names, self.start, strict=True))
        parts = [f"{type(self).__name__} on {', '.join(self.features)}", f"starts at {start}"]
        if self.feasible.has_walls or self.feasible.is_curved:
            parts.append(f"in {self.feasible}")
        if self.noise is not None:
            parts.append(f"noise {self.noise}")
        return f"<{'; '.join(parts)}>"


class Linear(Policy):
    """The score `intercept + weights · report`. Its parameters are any intercept, then the weights.

    Args:
        weights: The starting weight of each feature.
        intercept: The starting intercept. If none is given, the rule has none.
        features: Their names, which the weights take too.
        low: Lower bounds: one number, or one for each parameter.
        high: Upper bounds. A parameter whose bounds are equal is fixed.
        sphere: Whether the parameters are kept at length one, in place of bounds.
        noise: What is added to each score: a normal's standard deviation, or a `scipy.stats`
            distribution.

    Example:
        policy = abm.Linear([1.0, 0.5], intercept=0.0, features=["grades", "test"])
        policy.names  # ("intercept", "grades", "test")
    """

    def __init__(
        self,
        weights: Sequence[float] | Array,
        intercept: float | None = None,
        *,
        features: Names | None = None,
        low: Any = -math.inf,
        high: Any = math.inf,
        sphere: bool = False,
        noise: float | Noise = 0.0,
    ) -> None:
        self.has_intercept = intercept is not None
        first = [] if intercept is None else list(np.ravel(intercept))
        features = np.size(weights) if features is None else features
        if not isinstance(features, Integral):
            features = _names(features, "x")
        super().__init__(
            self._score,
            [*first, *np.ravel(weights)],
            features=features,
            names=["intercept"] * len(first) + list(_names(features, "weight")),
            low=low,
            high=high,
            sphere=sphere,
            noise=noise,
        )

    def weights(self, params: Array) -> Array:
        """`params` without the intercept."""
        return params[1:] if self.has_intercept else params

    def jacobian(self, report: Array, params: Array) -> Array:
        if not self.has_intercept:
            return report
        rows = np.empty((self.size, report.shape[1]))
        rows[0], rows[1:] = 1, report
        return rows

    def _score(self, report: Array, params: Array) -> Array:
        total = dot(self.weights(params), report)
        if self.has_intercept:
            total += params[0]
        return total


def _names(given: Names, stem: str) -> tuple[str, ...]:
    """The names as plain strings; for a count, `stem_1`, `stem_2` and so on."""
    if isinstance(given, Integral):
        return tuple(f"{stem}_{j + 1}" for j in range(int(given)))
    if isinstance(given, set | frozenset) or not isinstance(given, Iterable):
        raise InputError(f"Give a whole number, or a list of names in order; got {given!r}.")
    names = (str(given),) if isinstance(given, str) else tuple(map(str, given))
    if len(set(names)) < len(names):
        raise InputError(f"Names must differ from each other; got {', '.join(names)}.")
    return names
