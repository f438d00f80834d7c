"""Coordinates without units: a move of length one changes scores by about their standard deviation.

With φ the derivative of an agent's score in the rule, m its mean, and ψ the response of the mean
score through people's reports, a move d has the squared length

    dᵀ·[Cov φ + (m + ψ)(m + ψ)ᵀ]·d / unit².

The axes are those of Gram and Schmidt in this metric, so each parameter comes with the changes in
earlier ones that undo its effect on the mean. They do not depend on the features' units or origins.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dtrsm

from abm._numerics.arrays import Array
from abm.core.batch import Batch, Problem
from abm.core.policy import Linear, Policy
from abm.learning.auto.constants import DOUBT, SAMPLE, SHORT
from abm.learning.auto.state import Scales
from abm.learning.auto.stretch import Stretch, stretch_at

FEW = 100
"""A batch of so many agents counts as much as all earlier ones."""
MOST_GROWTH = 30
"""A move of length one changes a linear rule's weight by at most so many times its size. Any other
parameter may bend the rule, and gets twice its size."""


class Basis(NamedTuple):
    """Coordinates around a point. Under a capacity the first axis moves the cutoff alone."""

    policy: Policy
    centre: Array
    axes: Array
    """What a move of one along each does to the point: (coordinates of a point, axes)."""
    dual: Array
    """The inverse of that."""
    stretch: Stretch | None

    @property
    def size(self) -> int:
        """The number of axes."""
        return len(self.dual)

    @property
    def first_free(self) -> int:
        """The first axis that moves the rule."""
        return len(self.centre) - self.policy.size

    def coordinates(self, points: Array) -> Array:
        """Of `points`, whose last axis holds each one's entries."""
        rows, size = points.reshape(-1, len(self.centre)), self.policy.size
        moves = (self.stretch.rescaled(rows) if self.stretch else rows) - self.centre
        if self.policy.feasible.is_curved:
            moves[:, :size] = self.policy.feasible.displacement(self.centre[:size], rows[:, :size])
        return (moves @ self.dual.T).reshape(*points.shape[:-1], self.size)

    def point(self, coordinates: Array) -> Array:
        """The feasible point that has these `coordinates`."""
        move, size = self.axes @ coordinates, self.policy.size
        params = self.policy.feasible.walk(self.centre[:size], move[:size])
        if self.stretch and move.any():
            params = self.stretch.as_spread(params)
        return np.append(params, self.centre[size:] + move[size:])


def point_of(params: Array, cutoff: float | None) -> Array:
    """The point of a rule, with its `cutoff` if there is a capacity."""
    return params if cutoff is None else np.append(params, cutoff)


def sample(batch: Batch) -> slice:
    """Agents at even intervals, since a study's rows may be sorted."""
    return slice(0, None, -(-len(batch) // SAMPLE))


def blend[T: (float, Array)](old: T, new: T, agents: int) -> T:
    """An estimate from a batch of so many `agents`, steadied by the `old` one if they are few."""
    return new + FEW / (FEW + agents) * (old - new)


def survey(batch: Batch, before: Scales | None) -> Scales:
    """The scales in a `batch`. It needs reports and scores, and can do without outcomes."""
    whole, batch = batch, batch.participants
    problem, offer, some = batch.problem, batch.offer, sample(batch)
    jacobian, score = (
        problem.policy.jacobian(batch.reports[:, some], offer.params),
        batch.score[some],
    )
    if offer.spread is not None:  # or wide offers would call for wider ones
        score = score - (offer.spread.T @ jacobian * batch.draws[:, some]).sum(axis=0)
    least = _least_unit(whole, score)
    # The scores of those who got the published rule hold no response to the offers either.
    unmoved = ~batch.draws[:, some].any(axis=0)
    spread = float((score[unmoved] if unmoved.sum() >= FEW / 2 else score).std())
    if least is None and before:
        least = before["least_unit"]
    elif least is None:
        differ = score.std() > 1e-9 * abs(score.mean())
        least = score.std() / 2 if differ else abs(score.mean()) / 5
    unit = max(spread, least) or 1.0

    statistics = () if batch.cutoff is None else (batch.cutoff,)
    above, below = (
        problem.allocation.assign(score + by, statistics) for by in (unit / 2, -unit / 2)
    )
    slopes = (above - below) / unit
    if batch.cutoff is not None:
        jacobian = np.vstack([jacobian, np.full(len(score), -1.0)])
    plain = _moments(jacobian, np.ones(len(score)))
    weights = np.abs(slopes)
    # Those whom a change of score would not touch still count a little, since they may move.
    weighted = (
        _moments(jacobian, weights + DOUBT * weights.mean())
        if np.ptp(weights) > 1e-6 * weights.max()
        else plain
    )
    found = Scales(
        unit=unit,
        least_unit=float(least),
        mean=weighted[0],
        scatter=weighted[1],
        plain_mean=plain[0],
        plain_scatter=plain[1],
        sensitivity=float(slopes.mean()),
    )
    if before is None or not 1 / 2 < unit / before["unit"] < 2:
        return found
    return {name: blend(before[name], new, len(score)) for name, new in found.items()}  # type: ignore


def _moments(rows: Array, weights: Array) -> tuple[Array, Array]:
    weights = weights / weights.sum()
    centred = rows - rows[:, :1]  # so that a constant row has no scatter, not even by rounding
    shift = centred @ weights
    centred -= shift[:, None]
    return rows[:, 0] + shift, (centred * weights) @ centred.T


def _least_unit(batch: Batch, score: Array) -> float | None:
    """A unit for when scores hardly differ, as under one price for all; or None if nothing tells.

    It is a fifth of the score itself, kept near the change of score that would move the objective
    by its standard deviation. Under cutoffs it is a third of the distance to the nearest.
    """
    allocation, objective = batch.problem.allocation, batch.problem.objective
    if allocation.levels:
        cutoffs = [batch.cutoff] if allocation.competitive else allocation.cutoffs()
        return float(np.abs(score - np.array(cutoffs)[:, None]).min(axis=0).mean() / 3)
    some = sample(batch)
    unmoved = np.arange(0, len(batch), some.step)[~batch.draws[:, some].any(axis=0)]
    if objective is None or not len(unmoved) or not np.ptp(batch.value[unmoved]) > 0:
        return None
    spread = batch.value[unmoved].std()
    few = unmoved[~np.isnan(batch.score[unmoved])][:256]
    treatment, outcome, score = batch.treatment[few], batch.outcome[..., few], batch.score[few]
    here = objective(treatment, outcome)

    def moves_objective_by(change: float) -> float:
        # Limits on the treatment are ignored, since everybody may be at one.
        other = (
            treatment + change if allocation.identity_range else allocation.assign(score + change)
        )
        return float(
            np.sqrt(np.nanmean(np.subtract(objective(other, outcome), here, dtype=float) ** 2))
        )

    change = float(
        max(score.std(), abs(score.mean()) / 5) or np.abs(np.nan_to_num(outcome)).mean() or 1.0
    )
    # This converges whether the objective is linear or quadratic in the score.
    for _ in range(4):
        if not 0 < (moved := moves_objective_by(change)) < np.inf:
            return None
        change *= (spread / moved) ** (2 / 3)
    return float(np.clip(abs(score.mean()) / 5, change / 4, 2 * change))


def root(problem: Problem, params: Array, scales: Scales, response: Array) -> Array:
    """A matrix whose product with a move has that move's length. Squaring it would lose a feature
    whose mean is far larger than its spread."""
    mean, scatter, unit = scales["mean"], scales["scatter"], scales["unit"]
    own, extra = scatter.diagonal(), len(mean) - problem.policy.size
    # A little of each parameter's own scatter keeps nearly collinear features apart.
    stiffness = DOUBT**2 * own / unit**2
    stiffness[: len(params)] += _stiffness(problem.policy, params)
    constant = own == 0
    if (levers := np.flatnonzero(constant & (mean != 0))).size:
        constant[levers[-1 if extra else 0]] = False  # one of them stands for the mean score
    size = np.append(np.maximum(np.abs(params), np.abs(problem.policy.start)), np.ones(extra))
    stiffness = np.where(
        constant & (stiffness == 0), 4 / np.where(size > 0, size, 1) ** 2, stiffness
    )
    lengths = np.sqrt(own / unit**2 + stiffness)
    lengths[lengths == 0] = 1
    spread = (scatter / unit**2 + np.diag(stiffness)) / np.outer(lengths, lengths)
    flat = spread.diagonal() == 0
    upper = np.linalg.cholesky(spread + np.diag(flat)).T * lengths * ~flat
    # If the response undoes the effect on the mean, a small part of that effect still counts.
    share = DOUBT / 2
    return np.vstack(
        [(1 - share) ** 0.5 * (mean + response) / unit, share**0.5 * mean / unit, upper]
    )


def _stiffness(policy: Policy, params: Array) -> Array:
    """One over the square of the longest move in each parameter, whatever the scores do."""
    if policy.feasible.is_curved:
        return np.full(policy.size, 3.0)  # a third of a right angle
    stiffness = np.where(policy.feasible.free, 4 / policy.feasible.width**2, 0.0)  # half its range
    # Scores do not show that a far larger weight would be gamed far more. An intercept never is.
    size = np.maximum(np.abs(params), np.abs(policy.start)) * (
        MOST_GROWTH if isinstance(policy, Linear) else 2
    )
    known = policy.start != 0
    known[0] &= not (isinstance(policy, Linear) and policy.has_intercept)
    return stiffness + np.divide(1, size**2, out=np.zeros(policy.size), where=known)


def whitened(lengths: Array, directions: Array) -> tuple[Array, Array]:
    """Axes of length one that span the orthonormal `directions`, and their dual. `lengths` is a
    `root`."""
    upper = np.linalg.qr(lengths @ directions, mode="r")
    upper *= np.sign(upper.diagonal())[:, None]
    axes = dtrsm(1.0, upper, directions, side=1)  # directions times its inverse
    return axes, upper @ directions.T


def basis_at(problem: Problem, centre: Array, scales: Scales, response: Array) -> Basis:
    """The coordinates around the point `centre`."""
    policy = problem.policy
    params = centre[: policy.size]
    stretch = stretch_at(problem, params, scales["plain_scatter"])
    directions = (stretch or policy.feasible).directions(params)
    if len(centre) > policy.size:
        moves, directions = directions, np.zeros((len(centre), directions.shape[1] + 1))
        directions[-1, 0], directions[:-1, 1:] = 1, moves
    axes, dual = whitened(root(problem, params, scales, response), directions)
    return Basis(policy, centre, axes, dual, stretch)


def bending(batch: Batch, basis: Basis, unit: float) -> Array:
    """How fast the slope of scores along each axis changes with a move along it (Bates and Watts
    1980). It is zero for a rule that is linear in its parameters, and is not taken at a wall."""
    policy, found = basis.policy, np.zeros(basis.size)
    reports, params = batch.participants.reports[:, :FEW], basis.centre[: policy.size, None]
    here = policy.score(reports, params)
    for axis, move in enumerate(SHORT * basis.axes[: policy.size].T[..., None]):
        sides = params + move, params - move
        if all(np.array_equal(policy.project(side), side) for side in sides):
            second = sum(policy.score(reports, side) - here for side in sides)
            found[axis] = np.sqrt(np.mean(np.square(second))) / (SHORT**2 * unit)
    return found


def score_changes(scales: Scales, moves: Array) -> Array:
    """How far each column of `moves` changes everybody's scores, as a root mean square in units."""
    spread = np.abs(np.vecdot(moves.T, moves.T @ scales["plain_scatter"]))
    return np.sqrt((scales["plain_mean"] @ moves) ** 2 + spread) / scales["unit"]
