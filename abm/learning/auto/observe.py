"""Taking in a batch: it joins an epoch, and when that ends, the step that led to it is judged."""

import math

import numpy as np

from abm._numerics.arrays import Array
from abm.core.arms import ByArm
from abm.core.batch import Batch, Problem
from abm.core.policy import Linear
from abm.learning.auto import epochs, measures, memory
from abm.learning.auto.constants import (
    ALARM,
    CALMING,
    DOUBT,
    LONGEST,
    PATIENCE,
    RESPONSE,
    SHORT,
    TRUST,
    WIDEST,
)
from abm.learning.auto.geometry import Basis, basis_at, bending, blend, point_of, survey
from abm.learning.auto.measures import TREATMENT, VALUE
from abm.learning.auto.state import AutoState, Decision, Incumbent, OpenEpoch, Start, curvature_of


def take_in(state: AutoState, batch: Batch) -> Array | None:
    """Add `batch` to `state`. If it is time to plan again, return the point to go on from."""
    if "epoch" in state and not epochs.continues(state["epoch"], batch.offer):
        _end_epoch(state, batch.problem)
    if "epoch" not in state:
        _take_scales(state, batch)
    table = measures.tabulate(batch, state["yardsticks"], state["scales"]["unit"])
    if "memory" not in state:
        _begin_memory(state, batch, table)
    known = state["memory"]
    before = state["epoch"]["means"][-1] if "epoch" in state else known["last"]
    shocked = before is not None and memory.jumped(known, before, table, curvature_of(state))
    state["memory"] = known | {"unsettled": known["unsettled"] * (1 - PATIENCE)}
    if shocked:
        _forget_everything(state)
    state["epoch"] = epochs.add(state.get("epoch"), batch, table)
    _note_start(state, batch, table)
    state["periods"] += 1
    if batch.cutoff is not None:
        _announce_cutoff(state, batch)
    return _end_epoch(state, batch.problem) if shocked or state["periods"] >= state["due"] else None


def _take_scales(state: AutoState, batch: Batch) -> None:
    """At the start of an epoch, see how the rule moves scores and the objective."""
    first = "yardsticks" not in state
    scales = state["scales"] = survey(batch, None if first else state["scales"])
    if first:
        state["yardsticks"] = measures.choose_yardsticks(batch, scales)
        state["response"] = np.zeros(len(scales["mean"]))
        if state["yardsticks"]["axes"] is None:
            policy = batch.problem.policy
            directions = policy.feasible.directions(policy.start).shape[1]
            state["trust"] = TRUST * min(1, math.sqrt(directions) / 2)
    problem = batch.problem
    if not isinstance(problem.policy, Linear):
        point = point_of(batch.offer.params, batch.cutoff)
        basis = basis_at(problem, point, scales, state["response"])
        state["bending"] = bending(batch, basis, scales["unit"])
    if (axes := state["yardsticks"]["axes"]) is not None:
        new = measures.direct_curvature(batch, axes, scales["unit"])
        # A second difference is far noisier than a mean.
        state["direct_curvature"] = blend(state.get("direct_curvature", new), new, len(batch) // 8)


def _begin_memory(state: AutoState, batch: Batch, table: ByArm) -> None:
    """Ids, or a public statistic that is not there to be bounded, are channels through which a rule
    may act late or on others."""
    problem, point = batch.problem, point_of(batch.offer.params, batch.cutoff)
    public = batch.statistics.keys() - {*problem.constraints, *problem.allocation.statistics}
    state["people_return"] = batch.ids is not None
    state["shared"] = bool(public) or state["people_return"]
    axes = basis_at(problem, point, state["scales"], state["response"]).size
    state["memory"] = memory.first_memory(point, axes, len(table.totals), state["shared"])


def _note_start(state: AutoState, batch: Batch, table: ByArm) -> None:
    """What the starting rule earned is kept apart, since the gain is measured from it."""
    start = state.get("start") or Start(
        means=[], variances=[], surprises=[], covariance=table.covariance
    )
    unbroken = len(start["means"]) == state["periods"] < LONGEST and table.counts[0]
    # On a sphere, making an offer feasible can change its last digit.
    if unbroken and np.allclose(batch.offer.params, batch.problem.policy.start, 1e-12, 0):
        means = table.means + table.differences[0]
        variance, surprise = float(1 / table.counts[0]), 0.0
        if batch.cutoff is not None and batch.expected_cutoff is not None:
            surprise = abs(batch.cutoff - batch.expected_cutoff) / state["scales"]["unit"]
            # Seats that the arms left to the others are valued only roughly.
            variance += float(table.differences[0, TREATMENT]) ** 2 / 4
        state["start"] = start | {
            "means": [*start["means"], means],
            "variances": [*start["variances"], variance],
            "surprises": [*start["surprises"], RESPONSE * surprise],
        }


def _forget_everything(state: AutoState) -> None:
    """After a shock, only the scales and the kind of memory are kept."""
    for name in ("epoch", "levels", "contrasts", "incumbent", "start"):
        state.pop(name, None)  # type: ignore[misc]
    state["memory"] = state["memory"] | {"last": None}
    state["calm_since"], state["trust"] = state["periods"], TRUST / 2


def _announce_cutoff(state: AutoState, batch: Batch) -> None:
    """It goes only part of the way from the expected cutoff to the real one."""
    offer = state["offer"]
    assert batch.cutoff is not None and batch.expected_cutoff is not None
    if np.array_equal(offer["params"], batch.offer.params):
        calmed = batch.cutoff + CALMING * (batch.expected_cutoff - batch.cutoff)
        state["offer"] = offer | {"cutoff": calmed}


def _end_epoch(state: AutoState, problem: Problem) -> Array:
    """Record the open epoch, and return the point to go on from."""
    epoch, end = state.pop("epoch"), state["periods"]
    basis = basis_at(problem, epochs.point(epoch), state["scales"], state["response"])
    chance = 1.0 if state["shared"] else max(DOUBT, (1 - 2 * DOUBT) * state["spillover"])
    known, curvature = state["memory"], curvature_of(state)
    state["memory"], remembered = memory.learn(known, epoch, basis, curvature, chance)
    level, rows = epochs.level(epoch, end, remembered), epochs.contrasts(epoch, end, problem.policy)
    epochs.record(state, level, rows)
    decision = _decision_behind(state, epoch["offer"]["params"])
    if not _accept(state, epoch, basis, decision):
        return state["incumbent"]["point"]
    size = problem.policy.size
    offset = basis.coordinates(np.append(decision["recommended"], basis.centre[size:]))
    offset[: basis.first_free] = 0  # the cutoff goes along with the rule
    return basis.point(offset) if decision["offset"] else basis.centre


def _decision_behind(state: AutoState, published: Array) -> Decision:
    """The latest that led to this rule. One that came from elsewhere stands for itself."""
    for decision in reversed(state["decisions"]):
        if np.abs(decision["published"] - published).max() <= 1e-12 * np.abs(published).max():
            return decision
    return Decision(published=published, recommended=published, offset=0.0, radius=0.0)


def _accept(state: AutoState, epoch: OpenEpoch, basis: Basis, decision: Decision) -> bool:
    """Whether the rule of this `epoch` stands, with the trust region changed to suit. A step that
    clearly lost is taken back, unless its effect may be late or it served a constraint."""
    table, known, old = ByArm(*epoch["table"]), state["memory"], state.get("incumbent")
    variance = float(table.covariance[VALUE, VALUE]) / table.agents * known["dispersion"]
    level = float(table.means[VALUE])
    if old and not known["kind"] and not state["prices"].any():
        moved = float(np.linalg.norm(basis.coordinates(old["point"])[basis.first_free :]))
        cost = max(table.differences[0, VALUE], 0)  # of the experiment
        # A bad rule is often a noisy one too, which must not excuse it.
        error = math.sqrt(min(variance, 4 * old["variance"]) + old["variance"])
        fell = level + cost < old["level"] - (ALARM - 2) * error
        if fell and moved > 2 * max(SHORT, decision["offset"]):
            # The next step may go only a third as far as the one that lost.
            state["trust"], state["scales"] = moved / 3, old["scales"]
            return False
    if old and state["stepped"]:
        trust = state["trust"]
        state["trust"] = 2 * decision["radius"] or math.sqrt(trust * min(2 * trust, WIDEST))
    state["incumbent"] = Incumbent(
        point=basis.centre, level=level, variance=variance, scales=state["scales"]
    )
    return True
