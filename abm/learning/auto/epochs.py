"""From batches to the regression's rows: an epoch's level, and the contrasts between its arms."""

from typing import Any

import numpy as np

from abm._numerics.arrays import Array
from abm.core.arms import ByArm
from abm.core.batch import Batch
from abm.core.offer import Offer
from abm.core.policy import Policy
from abm.learning.auto.constants import KEPT
from abm.learning.auto.geometry import point_of
from abm.learning.auto.measures import SQUARE
from abm.learning.auto.state import AutoState, Contrasts, Levels, OpenEpoch, offer_of, plan_of

MOST_CONTRASTS = 1000
"""With very many parameters, those of fewer epochs are kept."""


def continues(epoch: OpenEpoch, offer: Offer) -> bool:
    """Whether `offer` is that of the `epoch`. The announced cutoff may differ."""
    old = epoch["offer"]
    arrays = (old["params"], offer.params), (old["spread"], offer.spread)
    return all(a is b or np.array_equal(a, b) for a, b in arrays)  # type: ignore[arg-type]


def add(epoch: OpenEpoch | None, batch: Batch, table: ByArm) -> OpenEpoch:
    """The `epoch` with one more `batch`, whose measures are in `table`."""
    cutoffs = [] if batch.cutoff is None else [batch.cutoff]
    if epoch is None:
        offer = plan_of(batch.offer)
        return OpenEpoch(
            offer=offer,
            table=list(table),
            means=[table.means],
            agents=[len(batch)],
            cutoffs=cutoffs,
        )
    return OpenEpoch(
        offer=epoch["offer"],
        table=list(ByArm(*epoch["table"]).plus(table)),
        means=[*epoch["means"], table.means],
        agents=[*epoch["agents"], len(batch)],
        cutoffs=epoch["cutoffs"] + cutoffs,
    )


def point(epoch: OpenEpoch) -> Array:
    """The published rule, and under a capacity the mean cutoff."""
    params, cutoffs = epoch["offer"]["params"], epoch["cutoffs"]
    return point_of(params, sum(cutoffs) / len(cutoffs) if cutoffs else None)


def later_half(epoch: OpenEpoch) -> Array:
    """Each period's weight in a mean over the later half of the `epoch`."""
    weights = np.array(epoch["agents"], dtype=float)
    weights[: len(weights) // 2] = 0
    return weights / weights.sum()


def level(epoch: OpenEpoch, end: int, remembered: Array) -> Levels:
    """The row of an `epoch` that lasted up to the period `end`."""
    table, agents = ByArm(*epoch["table"]), epoch["agents"]
    return Levels(
        end=np.array([end]),
        point=point(epoch)[None],
        agents=np.array([[table.agents, sum(agents[len(agents) // 2 :])]]),
        mean=np.array([[table.means, later_half(epoch) @ np.array(epoch["means"])]]),
        covariance=table.covariance[None],
        remembered=remembered[None],
    )


def contrasts(epoch: OpenEpoch, end: int, policy: Policy) -> Contrasts:
    """The rows of an `epoch`. If a direction has one arm, the published rule is the other."""
    table, offer, centre = ByArm(*epoch["table"]), offer_of(epoch["offer"]), point(epoch)
    count = offer.directions
    draws = ByArm.draws(count)
    points = np.tile(centre, (2 * count + 1, 1))
    if count:
        points[:, : policy.size] = offer.rules(draws, policy).T
        points[:, policy.size :] += np.reshape(offer.shifts(draws), (-1, 1))
    # Each direction's two arms, by their places in the table.
    arms = np.arange(1, 2 * count + 1).reshape(2, count).T
    arms = np.where(table.counts[arms] > 0, arms, 0)
    arms = arms[(arms[:, 0] != arms[:, 1]) & (table.counts[arms] > 0).all(axis=1)]
    counts, means = table.counts, table.differences
    up, down = means[arms[:, 0]], means[arms[:, 1]]

    # An arm's agents can differ far more than those of a published rule that is near its best.
    moved = table.deviations[1:, SQUARE].sum() / max(counts[1:].sum(), 1)
    excess = 1 + max(moved, 0) / (table.means[SQUARE] or 1)
    slope_variance = excess * (1 / counts[arms]).sum(axis=1) / 4
    # With several directions at once, the unmoved are too few and an arm holds the others' costs.
    has_bend = arms.all(axis=1) & (counts[0] > 0) & (offer.one_at_a_time or count == 1)
    # All directions share the unmoved, whose error would otherwise seem to average out.
    bend_variance = np.where(has_bend, slope_variance + count / max(counts[0], 1), np.inf)
    return Contrasts(
        end=np.full(len(arms), end),
        points=points[arms],
        shares=np.where(arms > 0, counts[arms], 0) / table.agents,
        values=np.stack([(up - down) / 2, (up + down) / 2 - means[0]], axis=1),
        variances=np.column_stack([slope_variance, bend_variance]),
    )


def record(state: AutoState, levels: Levels, rows: Contrasts) -> None:
    """Add an epoch's rows to the `state`, and drop the oldest if there are too many."""
    if "levels" in state:
        levels, rows = _joined(state["levels"], levels), _joined(state["contrasts"], rows)
    state["levels"], state["contrasts"] = levels, rows
    if len(levels["end"]) > KEPT:
        forget(state, levels["end"][0])
    elif len(rows["end"]) > MOST_CONTRASTS:
        state["contrasts"] = _rows(rows, rows["end"] > min(rows["end"][0], rows["end"][-1] - 1))


def forget(state: AutoState, period: int) -> None:
    """Drop the epochs that ended by this `period`."""
    levels, rows = state["levels"], state["contrasts"]
    state["levels"] = _rows(levels, levels["end"] > period)
    state["contrasts"] = _rows(rows, rows["end"] > period)


def _joined(first: Any, second: Any) -> Any:
    return {name: np.concatenate([column, second[name]]) for name, column in first.items()}


def _rows(table: Any, kept: Array) -> Any:
    return {name: column[kept] for name, column in table.items()}
