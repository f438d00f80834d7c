"""What becomes of some agents once they have reported: treatments, outcomes and the objective.

The simulation, the oracle and traces all go through these classes. Each attribute is a column,
worked out when it is first asked for.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from abm._numerics.arrays import Array, positions, read_only
from abm._numerics.streams import Source
from abm._numerics.sums import dot, select
from abm.agents.agent import Agent, true_features
from abm.agents.beliefs import Belief
from abm.agents.best_response.solve import cost_of_acceptance
from abm.agents.fields import fields_of
from abm.agents.population import Part, as_block
from abm.core.batch import Outcome
from abm.core.distributions import Random
from abm.simulation.checks import as_features
from abm.simulation.responses import PeriodContext, Responses, outcome_of
from abm.simulation.today import Today


class Treated:
    """Agents at the positions `who`, of whom only their `standing` and their outcome under any
    treatment are known. That is all that most periods need."""

    standing: Array
    """The score with its noise, less the agent's own shift of the cutoffs."""
    outcome_at: Callable[[Array], Outcome]

    def __init__(
        self, who: slice | Array, source: Source, context: PeriodContext, today: Today
    ) -> None:
        self.who, self.source, self.context, self.today = who, source, context, today

    @cached_property
    def treatment(self) -> Array:
        return self._assigned()

    @cached_property
    def outcome(self) -> Outcome:
        return self.outcome_at(self.treatment)

    @cached_property
    def value(self) -> Array:
        """Each agent's worth to the planner."""
        return self.context.value(self.treatment, self.outcome)

    def _assigned(self) -> Array:
        allocation, clearing = self.context.world.allocation, self.today.clearing
        if self.context.randomised and allocation.levels:
            heads = self.source.uniforms("trial", 1)[0] < 0.5
            return np.where(heads, allocation.levels[-1], allocation.levels[0])
        standing = self.standing
        if clearing.boundaries:
            standing = clearing.break_ties(standing, self.who)
        return allocation.assign(standing, clearing.statistics)


class People(Treated):
    """One group's members in a block, private types included. A column is NaN where the agents'
    class does not say (no `effort`, say)."""

    def __init__(self, responses: Responses, context: PeriodContext, today: Today) -> None:
        part = responses.part
        super().__init__(part.who, part.source, context, today)
        self.responses, self.agents = responses, part.agents
        self.group, self.size = part.group.name, part.source.agents

    def given(self, treatment: Array) -> Self:
        """The same people, had they got this `treatment`."""
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        for later in ("treatment", "_outcome_if_in", "outcome", "value"):
            vars(other).pop(later, None)
        other._treatment_if_in = treatment
        return other

    def look_up(self, name: str) -> Any:
        """What a user's function gets for an argument of this `name`."""
        match name:
            case "agents":
                return self.responses.after
            case "truth":
                return self._truth
            case "report":
                return self._shown
            case "rule":
                return self.responses.offered
            case "score":
                return self.responses.score
        return getattr(self, name)

    # From scores to the objective.

    @cached_property
    def score(self) -> Array:
        """Noise included."""
        return self.responses.noisy_score()

    @cached_property
    def standing(self) -> Array:  # type: ignore[override]
        """One who has opted out stands below everybody."""
        if not self.context.world.allocation.competitive:
            return self.score
        return self._unless_opted_out(self.score - self.responses.shift, -np.inf)

    @cached_property
    def treatment(self) -> Array:
        lowest = (self.context.world.allocation.levels or (0.0,))[0]
        return self._unless_opted_out(self._treatment_if_in, lowest)

    def outcome_at(self, treatment: Array) -> Outcome:
        agents = self.responses.after
        names = agents.asks_for("outcome")
        return outcome_of(agents, treatment, self._more(names, "outcome", "value") if names else {})

    @cached_property
    def outcome(self) -> Outcome:
        found = self._outcome_if_in
        if self.responses.opted_out is not None and isinstance(found, Mapping):
            return {name: self._unless_opted_out(each, 0.0) for name, each in found.items()}
        return self._unless_opted_out(found, 0.0)

    @cached_property
    def value(self) -> Array:
        value = self.value_of(self._treatment_if_in, self._outcome_if_in)
        return self._unless_opted_out(value, 0.0)

    def value_of(self, treatment: Array, outcome: Outcome) -> Array:
        """The objective of these agents, with any `treatment` and `outcome`."""
        names = self.context.world.objective_asks_for
        return self.context.value(treatment, outcome, self._more(names, "value") if names else {})

    def carried(self) -> Agent:
        """The agents as they would return in the next period."""
        agents = self.responses.after
        if agents.defines("carry"):
            more = self._more(agents.asks_for("carry"))
            random = Random(self.source.following(), "carry")
            agents = agents.carry(random, read_only(self.treatment), **more)
        return as_block(agents, self.size)

    def returning(self) -> Part:
        """Their part of the block, with the agents as they would return."""
        return self.responses.part._replace(agents=self.carried())

    # What can be said of their reports.

    @cached_property
    def positions(self) -> Array:
        return positions(self.who)

    @property
    def ids(self) -> Array:
        """Lasting ones where agents return, and otherwise their positions."""
        ids = self.responses.part.ids
        return self.positions if ids is None else ids.astype(np.int64)

    @cached_property
    def opted_out(self) -> Array:
        found = self.responses.opted_out
        return np.zeros(self.size, bool) if found is None else found

    @cached_property
    def truth(self) -> Array:
        return as_features(self._truth, len(self.responses.report), self.responses.part)

    @cached_property
    def move(self) -> Array:
        return self.responses.offered.policy.move(self.responses.report, self.truth)

    @cached_property
    def manipulation(self) -> Array:
        if len(self.move) == 1:
            return np.abs(self.move[0])
        return np.sqrt(dot(self.move, self.move)) if len(self.move) else np.zeros(self.size)

    @cached_property
    def real_change(self) -> Array:
        """The part of the move that changed the true features."""
        after = true_features(self.responses.after, self.responses.offered)
        return as_features(after, len(self.truth), self.responses.part) - self.truth

    @cached_property
    def honest_score(self) -> Array:
        """The score without manipulating, with the same noise."""
        if self.score is self.responses.score:
            return self.true_score
        return self.true_score + (self.score - self.responses.score)

    @cached_property
    def true_score(self) -> Array:
        """The same before noise."""
        return self.responses.offered.score(self.truth)

    @cached_property
    def cutoff(self) -> Array:
        """The lowest cutoff that applied to each agent."""
        return np.full(self.size, self._cutoff)

    @cached_property
    def applied(self) -> Belief:
        """The rule that was really offered, with the cutoffs and statistics that really applied."""
        offered, today = self.responses.offered, self.today.seen_by(self.responses.part)
        statistics = {name: today.get(name, value) for name, value in offered.statistics.items()}
        return replace(offered, cutoff=self._cutoff, statistics=statistics)

    @cached_property
    def cost(self) -> Array:
        """The effort. With a whole `utility` it is what the move would lose if the agent were
        accepted anyway, which has a meaning only where treatments come in levels."""
        agents, offered = self.agents, self.responses.offered
        if agents.defines("effort"):
            paid = self._effort
        elif agents.defines("utility") and offered.allocation.levels:
            sure = replace(self.applied, cutoff=-np.inf)
            paid = agents.utility(self._truth, sure) - agents.utility(self._shown, sure)
        else:
            return np.full(self.size, np.nan)
        return np.where(self.manipulation > 0, paid, 0.0)

    @cached_property
    def burden(self) -> Array:
        """The least cost of reaching the lowest cutoff, whether or not it is paid."""
        return cost_of_acceptance(self.agents, self.applied, self._truth)

    @cached_property
    def utility(self) -> Array:
        """Expected, under the rule that was really offered and the cutoff that really applied."""
        if self.agents.defines("effort") and not self.agents.defines("utility"):
            return self.applied.expect(self.agents.benefit, self.responses.score) - self._effort
        return self._utility(self._shown)

    @cached_property
    def gain(self) -> Array:
        """Utility beyond that of telling the truth. A wrong belief can make it negative."""
        return self.utility - self._utility(self._truth)

    def frame(self) -> pd.DataFrame:
        """A row for each agent."""
        return pd.DataFrame(self.columns(), index=pd.Index(self.positions, name="position"))

    def columns(self) -> dict[str, Array]:
        """All that can be said of each agent, by name."""
        responses, policy = self.responses, self.context.world.policy
        found: dict[str, Any] = {"agent": self.ids, "group": np.full(self.size, self.group, object)}
        for name, values in fields_of(self.agents).items():
            found |= named_columns(f"type_{name}", values)
        reacts = np.broadcast_to(responses.belief.reacts, self.size)
        found |= named_columns(
            "belief", np.where(reacts, responses.belief.params, np.nan), policy.names
        )
        if len(responses.belief.cutoffs):
            found["expected_cutoff"] = np.where(reacts, responses.belief.cutoff, np.nan)
        for name in self.context.world.declared.names:
            found[f"expected_{name}"] = np.where(reacts, responses.belief.statistics[name], np.nan)
        offers = np.broadcast_to(responses.offered.params, (policy.size, self.size))
        found |= named_columns("offer", offers, policy.names)
        for name, values in self.today.local.items():
            found[name] = values[self.who]
        if responses.opted_out is not None:
            found["opted_out"] = responses.opted_out
        found |= named_columns("true", self.truth, policy.features)
        found |= named_columns("report", responses.report, policy.features)
        for name in ("manipulation", "honest_score", "score", "cutoff", "treatment", "outcome"):
            found |= named_columns(name, getattr(self, name))
        found |= {"value": self.value, "cost": self.cost}
        found |= {"utility": self.utility, "gain": self.gain}
        return found

    @cached_property
    def _treatment_if_in(self) -> Array:
        """This and the next are also worked out for those who have opted out, and then dropped."""
        return self._assigned()

    @cached_property
    def _outcome_if_in(self) -> Outcome:
        return self.outcome_at(self._treatment_if_in)

    @cached_property
    def _cutoff(self) -> Any:
        """One number, unless agents' cutoffs were shifted."""
        cutoff = self.context.world.allocation.lowest_cutoff(self.today.clearing.public)
        return (np.nan if cutoff is None else cutoff) + self.responses.shift

    @cached_property
    def _effort(self) -> Array:
        return self.agents.effort()(self.move[0] if self.responses.flat else self.move)

    @cached_property
    def _truth(self) -> Array:
        """In the shape that the agents' own methods use."""
        return true_features(self.agents, self.responses.offered)

    @property
    def _shown(self) -> Array:
        return self.responses.report[0] if self.responses.flat else self.responses.report

    def _unless_opted_out(self, values: Any, otherwise: float) -> Any:
        opted_out = self.responses.opted_out
        return values if opted_out is None else select(opted_out, otherwise, values)

    def _more(self, names: tuple[str, ...], *before: str) -> dict[str, Any]:
        """The further arguments of a function that is called `before` some things are known, and so
        cannot read statistics of those."""
        return {
            name: self.today.seen_by(self.responses.part, before)
            if name == "statistics"
            else self.look_up(name)
            for name in names
        }

    def _utility(self, report: Array) -> Array:
        if not (self.agents.defines("effort") or self.agents.defines("utility")):
            return np.full(self.size, np.nan)
        return self.agents.utility(report, self.applied)


def named_columns(name: str, values: Outcome, labels: Any = None) -> dict[str, Array]:
    """A column, or each of several, under the names that the table of agents has for them."""
    if isinstance(values, Mapping):
        return {f"{name}_{label}": row for label, row in values.items()}
    if values.ndim == 1:
        return {name: values}
    rows = values.reshape(-1, values.shape[-1]) if values.size else ()
    labels = labels or range(1, len(rows) + 1)
    return {f"{name}_{label}": row for label, row in zip(labels, rows, strict=True)}
