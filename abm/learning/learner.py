"""The base class of every learner."""

import dataclasses
from typing import Any, ClassVar, dataclass_transform

from abm.core.batch import READS, Batch, Problem
from abm.core.offer import Offer
from abm.errors import InputError, require_between

type State = dict[str, Any]
"""Plain data: numbers, strings, arrays, and lists and dicts of them.

`params` is the policy that the learner recommends.
"""

ESTIMATES = ("gradient", "gradient_se", "low", "high")
"""Entries of a state that are recorded when they are there. The last two make an interval."""
GAIN = ("gain", "gain_low", "gain_high")
"""So are these: how much more the recommended rule earns than the start, and an interval for it."""


@dataclass_transform(frozen_default=True, kw_only_default=True)
@dataclasses.dataclass(frozen=True, kw_only=True)
class Learner:
    """Proposes offers (`ask`) and is told what came of them (`tell`).

    Annotated fields are settings, and never change. All that is learnt lives in the state, so the
    same learner runs a simulation or, from files, a real experiment. Subclass it, and define
    whichever of `objection`, `begin`, `ask` and `tell` you need. As it stands it keeps the starting
    rule.

    Example:
        class Ascent(abm.Learner):
            step: float = 0.05

            def objection(self, problem):
                return "it ignores competition" if problem.allocation.competitive else None

            def begin(self, problem, baseline):
                return {"params": problem.policy.start}

            def ask(self, state, problem):
                return abm.Offer(state["params"], spread=0.1 * np.eye(problem.policy.size))

            def tell(self, state, batch):
                gradient = batch.regress(batch.value).slopes[0] / 0.1
                params = state["params"] + self.step * gradient
                return {"params": batch.problem.policy.project(params)}

        abm.Simulation(abm.load_scenario("classification"), Ascent(), agents=500).run(3)
    """

    needs_baseline: ClassVar[bool] = False
    """Whether `begin` gets a batch from before anyone had a reason to manipulate."""

    wants_baseline: ClassVar[bool] = False
    """Whether `begin` gets that batch in a simulation, though it can do without, as in a study."""

    participants_only: ClassVar[bool] = False
    """Whether its batches leave out those who opted out, as those of a learner that refits do."""

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True, kw_only=True)(cls)

    @property
    def reads(self) -> tuple[str, ...]:
        """The columns of a batch that `tell` uses. Naming fewer saves time and memory."""
        return READS

    def objection(self, problem: Problem) -> str | None:
        """Say whether this learner can work on a problem. It is asked before `begin`.

        Args:
            problem: What the planner knows: the policy, allocation, objective and outcome model.

        Returns:
            None if it can. Otherwise the reason, to follow "... does not apply here:".
        """
        return None

    def begin(self, problem: Problem, baseline: Batch | None) -> State:
        """Check the settings, and make the first state.

        Args:
            problem: What the planner knows before meeting anybody.
            baseline: A batch from before anyone manipulated, if it needs or wants one; else None.

        Returns:
            A dict of plain data, whose `params` is the rule that the learner recommends.
        """
        return {"params": problem.policy.start}

    def ask(self, state: State, problem: Problem) -> Offer:
        """Choose the next period's offer. The same state must give the same offer.

        Args:
            state: What `begin` or the last `tell` returned.
            problem: What the planner knows. Any randomness must come from its `seed`.

        Returns:
            The rule to publish, and how to perturb it for each agent.
        """
        return Offer(state["params"])

    def tell(self, state: State, batch: Batch) -> State:
        """Learn from one period.

        Args:
            state: What `begin` or the last `tell` returned. Leave it as it is.
            batch: The period as the planner saw it. Outcomes can come late, so `batch.offer` need
                not be the latest offer.

        Returns:
            The new state.
        """
        return state

    def tell_outcomes(self, state: State, batch: Batch) -> State:
        """Learn from outcomes that arrive on their own, where each has its own delay.

        `tell` gets a batch once, when the outcomes that the objective needs are in. This gets it
        whenever others arrive, earlier or later. By default it learns nothing.

        Args:
            state: The latest state. Leave it as it is.
            batch: The period `batch.period` as far as it is known. All else is NaN.

        Returns:
            The new state.
        """
        return state


def require_positive(name: str, value: float) -> None:
    """Refuse a setting that is not a finite number above zero."""
    require_between(name, value, 0)
    if value == 0:
        raise InputError(f"{name} must be above zero.")
