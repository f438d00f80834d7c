"""What agents stand to gain from a model's prediction, and what a report costs them.

Nothing here calls the model.
"""

import copy
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from abm._numerics.arrays import Array
from abm.agents.best_response.decision import Decision
from abm.core.fitted import Fitted


class Stakes(NamedTuple):
    """For each agent, which predictions it wants and how much."""

    direction: Array
    """1 where a higher prediction is never worse, −1 where a lower one is never worse, else 0."""
    max_cost: Array
    """No report is worth a higher cost. It is infinite where that is not known."""
    cutoffs: Array
    """The scores at which the treatment jumps: (cutoffs, agents)."""
    steps_only: bool
    """Whether a score matters only by which of the `cutoffs` it reaches."""

    def among(self, rows: Array) -> Self:
        own = self.direction[rows], self.max_cost[rows], self.cutoffs[:, rows]
        return type(self)(*own, self.steps_only)

    def score_direction(self, decision: Decision) -> Array:
        """`direction`, for the score in place of the prediction."""
        return self.direction * np.sign(decision.belief.params[1])

    def targets(self, decision: Decision) -> Array:
        """The predictions that just reach the `cutoffs`."""
        offset, scale = decision.belief.params
        return (self.cutoffs - offset) / scale


class Menu(NamedTuple):
    """Reports that agents might make, with a column for each. They differ from the agents' `start`
    only in the `features`."""

    owner: Array
    """Each report's agent, as a row of the decision."""
    features: list[int]
    values: Array
    cost: Array
    prediction: Array

    def reports(self, decision: Decision, entries: Array | slice) -> Array:
        report = decision.start[:, self.owner[entries]]
        report[self.features] = self.values[:, entries]
        return report


def stakes_of(decision: Decision, span: tuple[float, float] | None) -> Stakes:
    """`span` is the least and the greatest prediction that the model can make, if known."""
    belief, size = decision.belief, len(decision)
    cutoffs = np.array([np.broadcast_to(each, size) for each in belief.cutoffs]).reshape(-1, size)
    levels, plain = belief.allocation.levels, not decision.agents.defines("utility")
    if levels is not None:
        ends = [np.full(size, -np.inf), *((cutoffs[:-1] + cutoffs[1:]) / 2), np.full(size, np.inf)]
        gains = decision.prizes if plain else np.diff([benefit(decision, s) for s in ends], axis=0)
        gains = np.array([np.broadcast_to(each, size) for each in gains])
        gains = gains * np.sign(belief.params[1])
    elif span is not None:
        scores = (score_of(decision, np.full(size, each)) for each in np.linspace(*span, 17))
        gains = np.diff([benefit(decision, score) for score in scores], axis=0)
    else:
        return Stakes(np.zeros(size), np.full(size, np.inf), cutoffs, False)
    direction = np.select([(gains >= 0).all(axis=0), (gains <= 0).all(axis=0)], [1.0, -1.0])
    max_cost = np.nan_to_num(np.abs(gains).sum(axis=0), nan=np.inf, posinf=np.inf)
    steps_only = levels is not None and belief.policy.noise is None and plain
    return Stakes(direction, max_cost, cutoffs, steps_only)


def refuse_unbounded(decision: Decision, who: Array) -> None:
    advice = "Make large moves costly, or bound them with abm.Moves"
    decision.fail(who, f"its utility rises without end. {advice}")


def model_of(decision: Decision) -> Fitted:
    assert isinstance(decision.belief.policy, Fitted)
    return decision.belief.policy


def score_of(decision: Decision, prediction: Array) -> Array:
    offset, scale = decision.belief.params
    return offset + scale * prediction


def benefit(decision: Decision, score: Array) -> Array:
    """What it would be worth to each agent to get this `score` for nothing."""
    if decision.agents.defines("utility"):
        return _scored(decision, score).utility(decision.truth)
    return decision.belief.expect(decision.agents.benefit, score)


def cost(decision: Decision, report: Array) -> Array:
    """The effort, which is infinite beyond a budget. For agents with a whole `utility`, it is what
    the report would lose them if their score were the highest anyway."""
    if decision.agents.defines("utility"):
        fixed = _scored(
            decision, np.full(len(decision), np.inf if decision.belief.allocation.levels else 0.0)
        )
        return fixed.utility(decision.truth) - fixed.utility(report)
    return np.where(decision.unspent(report) >= -1e-9, decision.effort(report), np.inf)


def _scored(decision: Decision, score: Array) -> Decision:
    """The same decision under a rule that gives this `score` for any report."""
    policy = copy.copy(decision.belief.policy)
    policy.score = lambda report, params: score
    return replace(decision, belief=replace(decision.belief, policy=policy))
