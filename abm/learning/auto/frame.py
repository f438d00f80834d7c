"""Coordinates without units: a step of length one moves scores by about their own spread.

A frame is plain data. Its `axes` turn coordinates into changes of the parameters, and `dual` turns
those back. The axes are triangular, so each stays with one parameter as the frame is renewed.
"""

import math

import numpy as np

from abm._numerics.arrays import Array
from abm.core.batch import Batch, Problem
from abm.core.policy import Linear, Policy
from abm.learning.learner import State

SAMPLE = 2048
"""How many agents of a batch are looked at for scales."""


def sample(batch: Batch, times: int = 1) -> slice:
    """Agents at even intervals, since a study's rows may be sorted."""
    return slice(0, None, -(-len(batch) // (times * SAMPLE)))


def survey(batch: Batch, before: State | None, afar: bool = False) -> State:
    """The scales in a batch: of scores, and of how each parameter moves them while reports stand
    still. A small batch only adjusts what was seen `before`, even from `afar`."""
    batch = batch.participants
    allocation, offer, some = batch.problem.allocation, batch.offer, sample(batch)
    jacobian = batch.problem.policy.jacobian(batch.reports[:, some], offer.params)
    score = batch.score[some]
    if offer.spread is not None:  # or wide perturbations would call for wider ones
        score = score - (offer.spread.T @ jacobian * batch.draws[:, some]).sum(axis=0)
    mean, scatter = _moments(jacobian)
    reach = before["reach"] if before and not afar else _reach(batch, some)
    least = reach / 4 or abs(float(score.mean())) / 50
    if allocation.levels:
        # Only those near a cutoff feel a change of rule.
        cutoffs = [batch.cutoff] if allocation.competitive else allocation.cutoffs()
        distance = np.abs(score - np.array(cutoffs)[:, None]).min(axis=0)
        close = distance <= np.sort(distance)[2 * (len(score) - 1) // 5]
        mean, near = _moments(jacobian.compress(close, axis=1))
        scatter, least = near + (scatter - near) / 4, float(distance.mean()) / 3
    found = {
        "mean": mean,
        "scatter": scatter,
        "scale": max(math.sqrt(_moments(score[None])[1].item()), least),
    }
    if before:
        kept = 50 / (50 + len(score))
        found = {name: new + kept * (before[name] - new) for name, new in found.items()}
    return found | {"scale": found["scale"] or 1.0, "reach": reach}


def _moments(rows: Array) -> tuple[Array, Array]:
    mean = rows.sum(axis=1) / rows.shape[1]
    centred = rows - mean[:, None]
    return mean, centred @ centred.T / rows.shape[1]


def _reach(batch: Batch, some: slice) -> float:
    """The change of score that would move the objective by its standard deviation, if outcomes
    stood still; or zero if there is none. It gives a scale where scores do not differ."""
    allocation, objective = batch.problem.allocation, batch.problem.objective
    if allocation.levels or objective is None:
        return 0.0
    treatment, outcome, value = batch.treatment[some], batch.outcome[..., some], batch.value[some]
    target, here = value.var() * len(value), objective(treatment, outcome)

    def enough(change: float) -> bool:
        if allocation.identity_range:  # whose limits are ignored, as everybody may be at one
            other = treatment + change
        else:
            other = allocation.assign(batch.score[some] + change)
        moved = np.subtract(objective(other, outcome), here, dtype=float)
        return not np.nansum(moved**2) < target

    start = float(np.abs(treatment).mean() or np.abs(np.nan_to_num(outcome)).mean() or 1.0)
    low, high = 1e-9 * start, 1e9 * start
    if enough(low) or not enough(high):
        return 0.0
    for _ in range(11):
        middle = (low * high) ** 0.5
        low, high = (low, middle) if enough(middle) else (middle, high)
    return high


def make_frame(
    problem: Problem, params: Array, scales: State, response: Array, before: State | None
) -> State:
    """`response` is how the mean score moves with the parameters through people's reports."""
    policy = problem.policy
    scatter, mean = scales["scatter"], scales["mean"]
    own = scatter.diagonal()
    metric = scatter + np.diag(0.02 * own)
    if problem.allocation.competitive:
        # The cutoff absorbs whatever moves everybody alike.
        metric += np.diag(np.where(own <= 1e-12 * mean**2, mean**2, 0))
    else:
        metric += 0.95 * np.outer(mean + response, mean + response) + 0.05 * np.outer(mean, mean)
        metric += np.diag(1e-8 * mean**2)
    metric /= scales["scale"] ** 2
    metric += np.diag(_stiffness(policy, params, metric.diagonal()))
    feasible = policy.feasible
    basis = (
        feasible.transport(params, before["basis"])
        if before
        else feasible.directions(params).copy()
    )
    root = np.linalg.cholesky(basis.T @ metric @ basis).T
    return {"axes": basis @ np.linalg.inv(root), "dual": root @ basis.T, "basis": basis}


def _stiffness(policy: Policy, params: Array, seen: Array) -> Array:
    """One over the square of how far each parameter may go, whatever the scores do."""
    if policy.feasible.is_curved:
        return np.full(policy.size, 3.0)
    width = np.where(policy.feasible.free, policy.feasible.width, np.inf)
    size = np.maximum(np.abs(params), np.abs(policy.start))
    stiffness = 4 / width**2
    if not isinstance(policy, Linear):
        stiffness += np.divide(0.25, size**2, out=np.zeros(policy.size), where=policy.start != 0)
    return np.where(seen + stiffness > 0, stiffness, 1 / np.where(size > 0, size, 1) ** 2)


def carry(policy: Policy, params: Array, frame: State) -> State:
    """The same frame at `params`. On the sphere it turns with the rule."""
    if not policy.feasible.is_curved:
        return frame
    basis = policy.feasible.transport(params, frame["basis"])
    turn = basis @ frame["basis"].T
    return {"axes": turn @ frame["axes"], "dual": frame["dual"] @ turn.T, "basis": basis}


def offset(policy: Policy, frame: State, centre: Array, params: Array) -> Array:
    """The coordinates of `params` from `centre`."""
    return frame["dual"] @ policy.feasible.displacement(centre, params)
