"""Least squares on any regressors, block by block, so that a large batch is never copied.

`regression` is the quick kernel for the one case that every period needs: whole-number draws.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from abm._numerics.arrays import Array
from abm._numerics.blocks import each_block
from abm._numerics.whitening import invert, moment_root, whiten, whiten_root


class Moments(NamedTuple):
    """The first two moments of some variables."""

    agents: int
    mean: Array
    scatter: Array
    """The sums of products of deviations from the `mean`."""

    @classmethod
    def of(cls, rows: Callable[[slice], Array], agents: int, origin: Array) -> "Moments":
        """From the `rows` (variables, agents) of each block. They are measured from an `origin`,
        any one agent's values, so that a large mean costs no precision."""

        def sums(block: slice) -> tuple[int, Array, Array]:
            moved = rows(block) - origin[:, None]
            return moved.shape[1], moved.sum(axis=1), moved @ moved.T

        count, total, products = (sum(part) for part in zip(*each_block(sums, agents), strict=True))
        return cls(count, origin + total / count, products - np.outer(total, total / count))

    def root(self) -> Array:
        """R such that Rᵀ·R holds the sums of products about zero."""
        return np.vstack([moment_root(self.scatter), self.agents**0.5 * self.mean])


class LeastSquares:
    """Regressions on the rows of `design` (regressors, agents), with an `intercept` or through the
    origin. `among` marks the agents who count, by default all.

    A response is (agents,), or (responses, agents). A regressor that follows from others shares
    its slope with them, and a constant one gets none beside an intercept.
    """

    def __init__(self, design: Array, among: Array | None = None, intercept: bool = True) -> None:
        self._design, self._among, self._intercept = design, among, intercept
        self._agents = design.shape[1]
        origin = design[:, 0 if among is None else among.argmax()].astype(float)
        self.moments = Moments.of(lambda block: self._kept(design, block), self._agents, origin)
        scatter = self.moments.scatter
        self._centre = self.moments.mean if intercept else np.zeros(len(design))
        self._white = whiten(scatter) if intercept else whiten_root(self.moments.root())

    @property
    def identified(self) -> Array:
        """For each regressor, whether it varies in a way that the others do not explain."""
        return invert(self.moments.scatter).identified

    @property
    def rank(self) -> int:
        """In how many independent ways the regressors vary."""
        return invert(self.moments.scatter).rank

    def slopes(self, response: Array) -> Array:
        """(regressors,), or (responses, regressors)."""
        level = self._level(response)[..., None]

        def products(block: slice) -> Array:
            return (self._kept(response, block) - level) @ self._centred(block).T

        return sum(each_block(products, self._agents)) @ self._white @ self._white.T

    def coefficients(self, response: Array) -> Array:
        """The intercept, if there is one, and then the slopes of one `response`."""
        slopes = self.slopes(response)
        if not self._intercept:
            return slopes
        return np.append(self._level(response) - slopes @ self._centre, slopes)

    def predict(self, response: Array) -> Array:
        """The fitted values of one `response`, also for agents who did not count."""
        slopes = self.slopes(response)
        return slopes @ self._design + (self._level(response) - slopes @ self._centre)

    def residuals(self, response: Array) -> Array:
        """What the fit leaves of one `response`."""
        return response - self.predict(response)

    def covariance(self, response: Array, robust: bool = True) -> Array:
        """Of the `coefficients`: White's (HC0) if `robust`, and otherwise the classical one."""
        errors, agents = self.residuals(response), self.moments.agents
        if not robust:
            squares = np.sum(self._kept(errors, slice(None)) ** 2)
            freedom = agents - len(self._design) - self._intercept
            errors = np.full(self._agents, np.sqrt(squares / freedom))

        def products(block: slice) -> Array:
            # How far each agent's response moves each coefficient.
            weights = self._white @ (self._white.T @ self._centred(block))
            if self._intercept:
                weights = np.vstack([1 / agents - self._centre @ weights, weights])
            influence = weights * self._kept(errors, block)
            return influence @ influence.T

        return np.sum(each_block(products, self._agents), axis=0)

    def _level(self, response: Array) -> Array:
        if not self._intercept:
            return np.zeros(response.shape[:-1])
        return np.asarray(self._kept(response, slice(None)).mean(axis=-1))

    def _centred(self, block: slice) -> Array:
        return self._kept(self._design, block) - self._centre[:, None]

    def _kept(self, values: Array, block: slice) -> Array:
        values = values[..., block]
        return values if self._among is None else values.compress(self._among[block], axis=-1)
