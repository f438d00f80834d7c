"""The base class of every learner."""

import dataclasses
from typing import Any, ClassVar, dataclass_transform

from abm.core.batch import COLUMNS, Batch, Problem
from abm.core.offer import Offer

type State = dict[str, Any]
"""Plain data: numbers, strings, arrays, and lists and dicts of them.

`params` is the policy that the learner recommends.
"""

ESTIMATES = ("gradient", "gradient_se", "low", "high")
"""Entries of a state that are recorded when they are there. The last two make an interval."""


@dataclass_transform(frozen_default=True, kw_only_default=True)
@dataclasses.dataclass(frozen=True, kw_only=True)
class Learner:
    """Proposes offers (`ask`) and is told what came of them (`tell`).

    Annotated fields are settings, and never change. All that is learnt lives in the state, so the
    same learner runs a simulation or, from files, a real experiment.
    """

    needs_baseline: ClassVar[bool] = False
    """Whether `begin` gets a batch from before anyone had a reason to manipulate."""

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True, kw_only=True)(cls)

    @property
    def reads(self) -> tuple[str, ...]:
        """The columns of a batch that `tell` uses. Naming fewer saves time and memory."""
        return COLUMNS

    def objection(self, problem: Problem) -> str | None:
        """Why this learner cannot work on `problem`, if it cannot."""
        return None

    def begin(self, problem: Problem, baseline: Batch | None) -> State:
        return {"params": problem.policy.start}

    def ask(self, state: State, problem: Problem) -> Offer:
        return Offer(state["params"])

    def tell(self, state: State, batch: Batch) -> State:
        """The new state. Outcomes can come late, so `batch.offer` need not be the latest offer."""
        return state
