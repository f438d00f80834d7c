"""Playing the people of a table against a rule, once each, in the engine's own period."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from abm._numerics.arrays import Array
from abm._numerics.blocks import blocks
from abm._numerics.streams import Keyed
from abm.agents.beliefs import Belief
from abm.agents.best_response.decision import Decision
from abm.agents.best_response.models.solve import is_sampled, nearest_reports
from abm.agents.population import Group, Part
from abm.core.allocation import Threshold
from abm.core.fitted import Fitted
from abm.core.offer import Offer
from abm.scenario.scenario import Scenario
from abm.simulation.missed import Missed, missed_among
from abm.simulation.people import People
from abm.simulation.responses import PeriodContext


class Rule(NamedTuple):
    """Approves predictions from the `cutoff` up or, with a `sign` of −1, down."""

    policy: Fitted
    cutoff: float
    sign: int = 1

    @property
    def params(self) -> Array:
        """The policy's offset and scale, with which a higher score is always the better one."""
        return np.array([0.0, self.sign])


class Play(NamedTuple):
    """What became of each row under a rule."""

    report: Array
    move: Array
    prediction: Array
    approved: Array
    paid: Array
    value: Array
    """To the planner. It is NaN where the outcome is not known."""
    missed: Missed


@dataclass(frozen=True)
class Applicants:
    """The people of a table, with what is known of their outcomes."""

    agents: Any
    """As `agents_of` makes them."""
    qualified: Array
    """1 for those who deserve approval, 0 for the others, and NaN where it is not known."""
    target: pd.Series
    """The outcome, as the model was fitted to it."""

    def __len__(self) -> int:
        return len(self.qualified)

    def __getitem__(self, rows: Array) -> Self:
        return type(self)(self.agents[rows], self.qualified[rows], self.target.iloc[rows])

    def at(self, cost: float) -> Self:
        """The same people, with the stated costs of gaming multiplied by `cost`."""
        # A smaller prize does what a higher cost does, and lets one solution serve every cost.
        return replace(self, agents=self.agents.replace(prize=np.full(len(self), 1 / cost)))

    def play(self, rule: Rule, cost: float | None, check: bool = True) -> Play:
        """With every cost of gaming multiplied by `cost`; with None, nobody games. Unless asked to
        `check`, it does not estimate what a search has missed."""
        agents = self.at(cost or 1.0).agents
        group = Group(type(agents))
        world = Scenario(group, rule.policy, _objective, Threshold(rule.sign * rule.cutoff))
        context = replace(PeriodContext.of(world, Offer(rule.params)), honest=cost is None)
        everyone = []
        for block in blocks(len(self)):
            part = Part(group, agents[block], block, Keyed.of(0, 1, block))
            everyone.append(People(context.respond(part), context, context.as_expected()))
        columns = zip(
            *(
                (p.responses.report, p.move, p.score, p.treatment, p.cost, p.value)
                for p in everyone
            ),
            strict=True,
        )
        report, move, score, approved, paid, value = (np.concatenate(c, axis=-1) for c in columns)
        missed = missed_among(everyone) if check and cost else Missed(np.nan, np.nan)
        return Play(report, move, rule.sign * score, approved, paid * (cost or 0), value, missed)

    def needs_search(self, rule: Rule, cost: float) -> bool:
        """Whether anybody's best response cannot be worked out exactly."""
        agents = self.at(cost).agents
        belief = Belief(rule.policy, Threshold(), rule.params[:, None])
        belief = replace(belief, cutoff=rule.sign * rule.cutoff)
        return any(is_sampled(Decision.of(agents[block], belief)) for block in blocks(len(self)))

    def best_affordable(self, rule: Rule, scores: Array) -> tuple[Array, Array]:
        """For each person: how many of the rising `scores` they would reach if each in turn were
        the cutoff, and a report that reaches the highest of those.

        Where responses are exact, the scores are bisected. A search is too slow for that, so it is
        made once, for the report that comes nearest to the highest score."""
        agents, params = self.agents, rule.params[:, None]
        belief = Belief(rule.policy, Threshold(), params)
        highest = replace(belief, cutoff=np.full(len(self), scores[-1]))
        if (reports := nearest_reports(Decision.of(agents, highest))) is not None:
            return np.searchsorted(scores, belief.score(reports), side="right"), reports
        reports = agents.features.copy()
        low = np.searchsorted(scores, belief.score(reports), side="right")
        high = np.full(len(self), len(scores))
        while len(rows := np.flatnonzero(low < high)):
            middle = (low[rows] + high[rows]) // 2
            facing = replace(belief, cutoff=scores[middle])
            report = agents[rows].report(facing)
            reached = facing.score(report) >= scores[middle]
            low[rows[reached]], high[rows[~reached]] = middle[reached] + 1, middle[~reached]
            reports[:, rows[reached]] = report[:, reached]
        return low, reports


def _objective(approved: Array, worth: Array) -> Array:
    return approved * worth
