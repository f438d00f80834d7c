"""A learner with nothing to tune. `docs/auto.md` gives the method as equations.

A batch's `measures` are tabulated by arm and added to an epoch (`observe`, `epochs`). When an epoch
ends, a local quadratic (`surface`) is fitted in coordinates without units (`geometry`), helped by
the objective's `formula`, by the `signs` of how people respond, and by what is known of their
`memory`. From that `estimate` follow the next `step`, the `intervals`, and the `design` of the next
experiments (`plan`). The `constants` and the `state` each have one file.
"""

import math
from typing import cast

import numpy as np

from abm.core.batch import BOUNDED, READS, Batch, Problem
from abm.core.offer import Offer
from abm.errors import InputError, require_count
from abm.learning.auto import observe, plan, search
from abm.learning.auto.constants import WIDEST
from abm.learning.auto.design import Limits
from abm.learning.auto.state import AutoState, first_state, offer_of
from abm.learning.competition import needs_capacity
from abm.learning.learner import Learner, State, require_positive
from abm.learning.steps import Sizes


class Auto(Learner):
    """Finds the rule that is best in the long run, within the constraints, with nothing to tune.

    It varies each agent's offer to see how people answer their own, and varies the published rule
    over time to see what comes late or through others. Each step is Newton's, within a trust
    region. The state has 95% intervals for the best rule (`low`, `high`) and for the gain over the
    start (`gain_low`, `gain_high`).

    Args:
        cap: How far a parameter of an offer may differ from the published rule's: one number, or
            one for each.
        arms: The most different rules in a period. With 1, everybody gets the published rule.
        max_offer: How far an offer may move scores from the published rule's: their root mean
            square change, in standard deviations of the scores.
        max_step: How far the published rule may move at a time, in the same terms.
        horizon: How many periods the experiment will last, if the rule is then to be kept for long.
            It then experiments more boldly than an endless run would.

    Example:
        model = abm.Simulation(abm.load_scenario("pricing"), abm.Auto(), agents=500)
        model.run(5)
        model.planner.state["params"]
    """

    cap: Sizes | None = None
    arms: int | None = None
    max_offer: float = WIDEST
    max_step: float | None = None
    horizon: int | None = None

    @property
    def reads(self) -> tuple[str, ...]:
        return (*READS, BOUNDED)

    def objection(self, problem: Problem) -> str | None:
        policy, allocation = problem.policy, problem.allocation
        if not policy.feasible.directions(policy.start).size:
            return "no parameter is free to move"
        return needs_capacity(allocation)

    def begin(self, problem: Problem, baseline: Batch | None) -> State:
        self._limits(problem)
        state = dict(first_state(problem))
        return state if baseline is None else self.tell_outcomes(state, baseline)

    def ask(self, state: State, problem: Problem) -> Offer:
        return offer_of(state["offer"])

    def tell_outcomes(self, state: State, batch: Batch) -> State:
        if "scales" in state or _too_few(batch):
            return state
        new = cast(AutoState, dict(state))
        plan.first_experiment(new, batch, self._limits(batch.problem))
        return dict(new)

    def tell(self, state: State, batch: Batch) -> State:
        if _too_few(batch):
            return state
        new = cast(AutoState, dict(state))
        if search.is_on(new, batch):
            search.advance(new, batch)
            plan.first_experiment(new, batch, self._limits(batch.problem))
        elif (centre := observe.take_in(new, batch)) is not None:
            plan.next_epoch(new, batch.problem, centre, self._limits(batch.problem))
        return dict(new)

    def _limits(self, problem: Problem) -> Limits:
        policy = problem.policy
        for name in ("arms", "horizon"):
            if (count := getattr(self, name)) is not None:
                require_count(name, count)
        require_positive("max_offer", self.max_offer)
        if self.max_step is not None:
            require_positive("max_step", self.max_step)
        cap = policy.per_parameter("cap", math.inf if self.cap is None else self.cap)
        if not (cap > 0)[policy.feasible.free].all():
            raise InputError(f"cap must be above zero, or nothing can be learnt; got {self.cap}.")
        cap = np.where(cap > 0, cap, math.inf)
        return Limits(cap, self.arms, self.max_offer, self.max_step, self.horizon)


def _too_few(batch: Batch) -> bool:
    return len(batch) - (0 if batch.opted_out is None else int(batch.opted_out.sum())) < 2
