"""Planning an epoch: estimate, step, say what is known, and design the experiments."""

import math

import numpy as np
from scipy.special import chdtri

from abm._numerics.arrays import Array
from abm.core.batch import Batch, Problem
from abm.learning.auto import design, epochs, intervals, memory
from abm.learning.auto.constants import (
    BENDING,
    KEPT,
    LONGEST,
    PATIENCE,
    PROBE,
    ROUGHNESS,
    SETTLING,
    SHORT,
    WIDEST,
)
from abm.learning.auto.design import Limits
from abm.learning.auto.estimate import Estimate, estimate
from abm.learning.auto.geometry import Basis, basis_at, point_of, score_changes, survey
from abm.learning.auto.state import AutoState, Decision, bending_of
from abm.learning.auto.step import best_step, keeps_constraints, prices_of

FORGIVEN = 1.1
"""Levels that scatter up to so many times their errors are taken to fit, so that the allowance for
misfit shrinks again once they do."""
FEWEST_EPOCHS, FALSE_DRIFT = 6, 1e-3
"""The test for drift needs two epochs in each third of the time, and has this chance of a false
alarm, which would cost half of the data."""


def first_experiment(state: AutoState, batch: Batch, limits: Limits) -> None:
    """Design offers around the recommended rule. A look at the reports in `batch` is enough."""
    if "scales" not in state:
        state["scales"] = survey(batch, None)
        state["response"] = np.zeros(len(state["scales"]["mean"]))
    centre, problem = point_of(state["params"], batch.cutoff), batch.problem
    basis = basis_at(problem, centre, state["scales"], state["response"])
    sizes = design.first_sizes(basis, problem.agents, limits.boldness(state["periods"], True))
    design.publish(state, basis, sizes.private, problem.agents, limits)


def next_epoch(state: AutoState, problem: Problem, centre: Array, limits: Limits) -> None:
    """Step from the point `centre`, and put the new rule, intervals and offer in `state`."""
    scales = state["scales"]
    basis = basis_at(problem, centre, scales, state["response"])
    found = estimate(state, problem, basis)
    if _has_drifted(state, found):
        ends = state["levels"]["end"]
        epochs.forget(state, (ends[0] + ends[-1]) // 2)
        found = estimate(state, problem, basis)
    waiting = _periods_at_start(state, basis, limits) - state["periods"]
    step = best_step(problem, basis, found, state["prices"], state["trust"] if waiting <= 0 else 0)
    if (share := _allowed_share(state, basis.axes @ found.free @ step.move, limits)) < 1:
        step = step._replace(move=step.move * share, held_back=False)
    intervals.report(state, found, basis, step)

    length = float(np.linalg.norm(step.move))
    if length > WIDEST / 2 and step.evidence > 2:
        state["calm_since"] = state["periods"]
    periods = waiting if waiting > 0 else _epoch_length(state)
    blind = state["yardsticks"]["axes"] is None
    boldness = limits.boldness(state["periods"], blind)
    # A rule that bends makes ridges, along which far more is at stake than a quadratic shows.
    boldness *= 1 + (BENDING * bending_of(state)) ** 2
    sizes = design.sizes(found, periods * problem.agents, boldness)
    offset = design.switchback(sizes.public, basis.first_free, state["turn"])
    stepping = np.linalg.norm(offset) < length / 2  # and a step is the better experiment
    needed = limits.arms == 1  # since nothing else varies
    allowed = needed or keeps_constraints(problem, basis, found, step.move + offset)
    if waiting > 0 or stepping or not allowed:
        offset = 0 * offset
    move = step.bounds.nearest(step.move + offset, step.bends.positive(), step.bends.vectors)[0]
    before = point_of(state["offer"]["params"], centre[-1] if basis.first_free else None)
    published = _within_reach(state, basis, before, basis.point(found.free @ move), limits)
    change = np.subtract(*basis.coordinates(np.array([published, before])))[basis.first_free :]

    if waiting > 0:  # to the last digit
        published[: problem.policy.size] = state["params"]
    else:
        state["params"] = basis.point(found.free @ step.move)[: problem.policy.size]
    state["stepped"] |= length > SHORT
    decision = Decision(
        published=published[: problem.policy.size],
        recommended=state["params"],
        offset=float(np.linalg.norm(move - step.move)),
        radius=state["trust"] * step.held_back,
    )
    state["decisions"] = [*state["decisions"][1 - KEPT :], decision]
    state["due"] = state["periods"] + periods
    state["curvature"] = max(step.bends.values.mean(), found.curvature / 2) / scales["unit"] ** 2
    state["roughness"] = _roughness(state["roughness"], found)
    state["spillover"], state["response"] = found.signs.spillover, found.response
    state["prices"] = prices_of(step, found)
    unsettled = state["memory"]["unsettled"] + float(np.linalg.norm(change))
    state["memory"] = state["memory"] | {
        "unsettled": unsettled,
        "misfit": max(1.0, state["memory"]["misfit"] * found.cautious.level_misfit**0.5 / FORGIVEN),
    }
    basis = basis_at(problem, published, scales, found.response)
    # The formula cannot tell how far people's response will magnify a move, so first arms probe.
    probing = not blind and not len(state["contrasts"]["end"])
    design.publish(state, basis, sizes.private * (PROBE if probing else 1), problem.agents, limits)


def _periods_at_start(state: AutoState, basis: Basis, limits: Limits) -> int:
    """Where there is a cutoff or another state to settle, the start is kept until that shows, but
    for no more than a quarter of the horizon."""
    periods = SETTLING if state["shared"] else 1 + basis.first_free
    return periods if limits.horizon is None else min(periods, limits.horizon // 4)


def _allowed_share(state: AutoState, change: Array, limits: Limits) -> float:
    """How much of a `change` of the point the user's `max_step` allows."""
    if limits.max_step is None:
        return 1.0
    length = float(score_changes(state["scales"], change[:, None])[0])
    return limits.max_step / length if length > limits.max_step else 1.0


def _within_reach(state: AutoState, basis: Basis, old: Array, new: Array, limits: Limits) -> Array:
    """The point `new`, or as far towards it from the `old` as a step may go."""
    if (share := _allowed_share(state, new - old, limits)) == 1:
        return new
    start, end = basis.coordinates(np.array([old, new]))
    return basis.point(start + (end - start) * share)


def _has_drifted(state: AutoState, found: Estimate) -> bool:
    """Whether the slopes in the latest third of the time disagree with the fit, by a score test."""
    surface, ends = found.surface, state["levels"]["end"]
    recent = state["contrasts"]["end"] > ends[-1] - (ends[-1] - ends[0]) / 3
    if len(ends) < FEWEST_EPOCHS or not recent.any():
        return False
    directions = (surface.half_steps / np.maximum(surface.widths, 1e-300)[:, None])[recent]
    scores = found.cautious.residuals[: len(recent)][recent] @ directions
    counts = np.maximum((directions**2).sum(axis=0), 1)
    return bool((scores**2 / counts).sum() > chdtri(len(counts), FALSE_DRIFT))


def _roughness(old: float, found: Estimate) -> float:
    """Raised if the rows whose error is mostly the quadratic's own fit badly, and lowered if not.

    Where the objective changes by its standard deviation within a length of one, so may its
    curvature. At a kink it changes within the arms' width, and it can be no rougher than that.
    """
    fit, widths = found.working, found.surface.widths
    misfit = (fit.misfit_shares @ fit.residuals**2 + 1) / (fit.misfit_shares.sum() + 1)
    least = ROUGHNESS * max(1, found.curvature / math.sqrt(found.noise)) ** 0.5
    most = 1 / widths[-found.surface.terms.size :].max(initial=WIDEST / 100)
    # One epoch may double it, or lower it by three tenths: too smooth is the dearer mistake.
    return max(least, min(old * float(np.clip(misfit, 1 / 4, 16)) ** 0.25, most))


def _epoch_length(state: AutoState) -> int:
    """Long enough for the later half to have settled, unless the run is still young."""
    settling = min(2 * memory.settling_time(state["memory"]), max(state["periods"] / 4, SETTLING))
    calm = PATIENCE * (state["periods"] - state["calm_since"])
    return math.ceil(min(max(calm, settling, 1), LONGEST))
