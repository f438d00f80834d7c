"""What is measured of each agent.

The objective is noisy, so a small experiment says little about it. The other measures often show
far more clearly whether people respond at all, and whether they do so late or through others.
"""

from functools import reduce

import numpy as np

from abm._numerics.arrays import Array, for_kernel, same_for_all
from abm._numerics.blocks import each_block
from abm._numerics.sums import finite, over_agents
from abm.core.arms import ByArm
from abm.core.batch import Batch, Problem
from abm.learning.auto.geometry import root, sample, whitened
from abm.learning.auto.state import Scales, Yardsticks

VALUE, SQUARE, TREATMENT, OUTCOME, DIRECT = range(5)
"""The rows of the measures: the objective; its squared deviation; the treatment; the outcome, which
is valued at one fixed treatment where the formula allows; and from there on any direct gradient,
along each of the yardsticks' axes. The statistics that have bounds come last."""

STEP = 0.05
"""Half the width, in units, of the differences that give slopes in the score. It is wide enough
to see a kink in the objective as curvature."""


def choose_yardsticks(batch: Batch, scales: Scales) -> Yardsticks:
    """The yardsticks that suit the problem of this first `batch`."""
    problem, allocation = batch.problem, batch.problem.allocation
    if problem.outcome_model is None or allocation.competitive or np.isnan(batch.outcome).any():
        return Yardsticks(treatment=None, axes=None)
    usual = allocation.levels[-1] if allocation.levels else batch.participants.treatment.mean()
    # Gamers gather exactly on a cutoff that has no noise, so there a formula has no gradient.
    if len(allocation.cutoffs()) and problem.policy.noise is None:
        return Yardsticks(treatment=float(usual), axes=None)
    size = problem.policy.size
    lengths = root(problem, batch.offer.params, scales, np.zeros(size))
    return Yardsticks(treatment=float(usual), axes=whitened(lengths, np.eye(size))[0])


def tabulate(batch: Batch, yardsticks: Yardsticks, unit: float) -> ByArm:
    """The measures of a `batch`, by arm."""
    mean = over_agents(for_kernel(batch.value)) / len(batch)

    def of_block(who: slice) -> ByArm:
        return ByArm.of(batch.draws[:, who], _measures(batch, who, mean, yardsticks, unit))

    table = reduce(ByArm.joined, each_block(of_block, len(batch)))
    return table if batch.bounded is None else table.beside(batch.bounded)


def _measures(batch: Batch, who: slice, mean: float, yardsticks: Yardsticks, unit: float) -> Array:
    """Of the agents `who`, a row for each. `mean` is the whole batch's objective."""
    problem, axes = batch.problem, yardsticks["axes"]
    value, treatment, outcome = batch.value[who], batch.treatment[who], batch.outcome[..., who]
    rows = np.empty((DIRECT + (0 if axes is None else len(axes)), len(value)))
    rows[VALUE], rows[TREATMENT] = value, treatment
    np.square(value - mean, out=rows[SQUARE])
    if yardsticks["treatment"] is None:
        first = outcome.reshape(-1, len(value))[0]
        rows[OUTCOME] = first if finite(first) else np.nan_to_num(first)
    else:
        fixed = same_for_all(yardsticks["treatment"], len(value))
        rows[OUTCOME] = problem.value_at(fixed, treatment, outcome)
    if axes is not None:
        above, below = _worth(batch, who, STEP * unit, -STEP * unit)
        jacobian = problem.policy.jacobian(batch.reports[:, who], batch.offer.params)
        direct = np.matmul(axes.T / (2 * STEP * unit), jacobian, out=rows[DIRECT:])
        direct *= above - below
        if batch.opted_out is not None:
            direct[:, batch.opted_out[who]] = 0
    return rows


def direct_curvature(batch: Batch, axes: Array, unit: float) -> Array:
    """The Hessian of the mean objective along `axes` while reports stand still, as Gauss and Newton
    take it: without the curvature of the score itself."""
    everybody, batch = len(batch), batch.participants
    some, step = sample(batch), 4 * STEP * unit  # a second difference needs a wider step
    above, here, below = _worth(batch, some, step, 0.0, -step)
    jacobian = axes.T @ batch.problem.policy.jacobian(batch.reports[:, some], batch.offer.params)
    second = (above - 2 * here + below) / step**2
    return (jacobian * second) @ jacobian.T * (len(batch) / everybody / len(second))


def _worth(batch: Batch, who: slice, *changes: float) -> list[Array]:
    """The objective of the agents `who`, had their scores been higher by each of `changes`."""
    problem: Problem = batch.problem
    allocation, score, noise = problem.allocation, batch.score[who], None
    treatment, outcome = batch.treatment[who], batch.outcome[..., who]
    if len(allocation.cutoffs()):  # the noise is what makes a jump smooth
        noise = problem.policy.noise
        score = problem.policy.score(
            batch.reports[:, who], batch.offer.rules(batch.draws[:, who], problem.policy)
        )

    def value(other: Array) -> Array:
        return problem.value_at(other, treatment, outcome)

    return [allocation.expect(value, score + change, noise) for change in changes]
