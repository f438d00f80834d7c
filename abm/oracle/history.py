"""The types of returning agents at the steady state of a constant rule.

With turnover τ, a share τ(1 − τ)ᵃ of agents have been here for a periods. So each of a mean field's
newcomers is given an age at random, and is played through that many periods under the rule. Ages
stop at a *horizon*, after which a newcomer's type has been forgotten.

A period's random numbers are named by how long ago it was, as in coupling from the past. A longer
horizon then leaves the recent periods as they were, and changes a result only by what is still
remembered.
"""

import math

import numpy as np

from abm._numerics.arrays import Array
from abm._numerics.streams import Keyed, key
from abm.agents.agent import Agent
from abm.agents.fields import concatenated
from abm.agents.population import Part, as_block
from abm.errors import RunError
from abm.oracle.sobol import Sobol
from abm.simulation.people import People
from abm.simulation.responses import PeriodContext

RECENT, MOST_DIMENSIONS = 16, 40
"""So many of the latest periods get quasi-random numbers, while an agent has no more than so many
in all. Earlier ones matter less, and get the simulation's own."""


class History:
    """The past of the agents of `part`, as far as the `horizon`. `trial` is any period's
    context."""

    def __init__(self, part: Part, trial: PeriodContext, horizon: int) -> None:
        assert isinstance(part.source, Sobol)
        self._part, self._points, turnover = part, part.source, trial.world.turnover
        lots = self._points.uniforms("age", 1)[0]
        ages = np.log1p(-lots) / math.log1p(-turnover) if turnover else np.full(len(lots), horizon)
        ages = np.minimum(ages, horizon).astype(np.intp)
        self._oldest_first = np.argsort(-ages, kind="stable")
        self._original_order = np.argsort(self._oldest_first)
        self._present = np.cumsum(np.bincount(ages)[::-1])[::-1].tolist()
        """For each number of periods ago, how many of the oldest were there already."""
        newcomers, ends = part.agents[self._oldest_first], [*self._present, 0]
        self._cohorts = [newcomers[ends[age + 1] : ends[age]] for age in range(len(ends) - 1)]
        self._recent: list[_Recent] = []
        # Playing each recent period once, the latest first, gives its draws their dimensions.
        while len(self._recent) < RECENT and len(self._points.draws) < MOST_DIMENSIONS:
            ago = len(self._recent) + 1
            rows = self._oldest_first[: ends[min(ago, len(ends) - 1)]]
            self._recent.append(_Recent(self._points, ago, rows))
            self._carry(part.agents[:1], trial, _Recent(self._points, ago, np.arange(1)))

    def residents(self, context: PeriodContext) -> Part:
        """The agents as they are after their years under the rule and statistics of `context`."""
        agents = self._cohorts[-1]
        for ago in range(len(self._present) - 1, 0, -1):
            size = self._present[ago]
            earlier = Keyed.of(key("past", self._points.scramble), ago, slice(0, size))
            source = self._recent[ago - 1] if ago <= len(self._recent) else earlier
            agents = self._carry(agents, context, source)
            if self._present[ago - 1] > size:
                if type(agents) is not type(younger := self._cohorts[ago - 1]):
                    raise RunError("the oracle cannot follow agents whose class changes.")
                agents = concatenated([agents, younger])
        return self._part._replace(agents=as_block(agents[self._original_order], self._present[0]))

    def _carry(self, agents: Agent, context: PeriodContext, source: "Keyed | _Recent") -> Agent:
        agents = as_block(agents, source.agents)
        responses = context.respond(Part(self._part.group, agents, slice(0, source.agents), source))
        return People(responses, context, context.as_expected()).carried()


class _Recent:
    """The source of random numbers, so many periods `ago`, for the agents at `rows` of `points`."""

    searches_tails = True

    def __init__(self, points: Sobol, ago: int, rows: Array) -> None:
        self._points, self._ago, self._rows, self.agents = points, ago, rows, len(rows)
        self._taken: dict[tuple[str, int], Array] = {}

    def uniforms(self, name: str, rows: int, low: float = 0.0, span: float = 1.0) -> Array:
        if (name, rows) not in self._taken:
            everyone = self._points.uniforms(f"{name}, {self._ago} ago", rows)
            self._taken[name, rows] = everyone.take(self._rows, axis=1)
        return low + span * self._taken[name, rows]

    def following(self) -> "_Recent":
        return self

    def picks(self, name: str, rows: int, levels: tuple[int, ...]) -> Array:
        return self._points.picks(f"{name}, {self._ago} ago", rows, levels).take(self._rows, axis=1)
