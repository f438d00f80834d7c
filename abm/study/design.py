"""From a study's settings to the very objects that a simulation gives its learner."""

import math
from functools import cached_property
from pathlib import Path
from typing import Any

from abm._io.signatures import require_takes, require_takes_and_names
from abm._numerics.streams import key, run_key
from abm.core.allocation import Allocation
from abm.core.batch import BOUNDED, Objective, Problem, unaffected
from abm.core.policy import Linear, Policy
from abm.core.statistics import Bound
from abm.errors import InputError, unknown
from abm.learning.learner import Learner
from abm.study.constraints import parse_limits, users_limit
from abm.study.learners import make_learner
from abm.study.limits import Limit
from abm.study.rule import reads_rule
from abm.study.settings import Settings
from abm.study.user_code import UserCode, is_code

OBJECTIVES: dict[str, Objective] = {
    "squared-error": lambda prediction, outcome: -((outcome - prediction) ** 2),
    "revenue": lambda price, demand: price * demand,
}


CONTROL = 0.2
"""The control group's default share. It costs the learner a tenth of its precision, and leaves the
verdict's interval a quarter wider than an even split would."""


class Design:
    """Users' functions are looked for in `folder`. A study is `on_arrival` once it has had a wave
    without a roster."""

    def __init__(self, settings: Settings, folder: Path, on_arrival: bool = False) -> None:
        self.settings, self.on_arrival = settings, on_arrival
        self.stream = run_key(settings.seed, 0)  # that of a simulation's first replicate
        self._code = UserCode(folder)

    def policy(self, start: Any = None) -> Policy:
        settings = self.settings
        start = settings.start if start is None else start
        shared: dict[str, Any] = {
            "features": settings.inputs,
            "low": -math.inf if settings.low is None else settings.low,
            "high": math.inf if settings.high is None else settings.high,
            "sphere": settings.sphere,
            "noise": settings.noise or 0.0,
        }
        if settings.rule:
            return Policy(
                self._code.function(settings.rule), start, names=settings.parameters, **shared
            )
        names = settings.parameter_names
        if len(start) != len(names):
            raise InputError(f"start needs a number for each of {', '.join(names)}; got {start}.")
        return Linear(
            start[settings.intercept :], start[0] if settings.intercept else None, **shared
        )

    def problem(self, agents: int, start: Any = None) -> Problem:
        settings = self.settings
        model = unaffected if settings.objective == "squared-error" else None
        model = self._code.function(settings.outcome_model) if settings.outcome_model else model
        hidden = reads_rule(self.objective)  # a learner cannot work such an objective out
        return Problem(
            self.policy(start),
            self.allocation,
            None if hidden else self.objective,
            None if hidden else model,
            agents,
            key(self.stream, "learner"),
            constraints={limit.name: limit.bound for limit in self.limits},
        )

    def require_fit(self, problem: Problem, has_baseline: bool) -> None:
        """Refuse a learner that cannot work on `problem`."""
        name = self.settings.learner["name"]
        if self.allocation.competitive and not self.settings.treatment:
            raise InputError(
                "Where people compete, `treatment` must name the column of what each got."
            )
        if self.allocation.competitive and (self.settings.control or self.settings.keep_offers):
            raise InputError(
                "Where people compete, scores under different rules cannot be ranked together, so"
                " there can be neither a control group nor keep_offers."
            )
        if self.limits and BOUNDED not in self.learner.reads:
            raise InputError(f"The learner '{name}' does not keep to constraints: use 'auto'.")
        if objection := self.learner.objection(problem):
            raise InputError(f"The learner '{name}' does not apply here: {objection}.")
        if self.learner.needs_baseline and not has_baseline:
            raise InputError(
                f"The learner '{name}' needs baseline data, given when a study begins."
            )

    @property
    def control(self) -> float:
        """The share of a wave that keeps the starting rule. Unless one is asked for, a study of
        rosters has none, and so follows a simulation's path."""
        settings = self.settings
        if settings.control is not None:
            return settings.control
        room = (settings.arms or math.inf) > 2
        return CONTROL if self.on_arrival and room and not self.spills_over else 0.0

    @property
    def spills_over(self) -> bool:
        """Whether a rule acts on more than those who are offered it, in that wave. Then comparing
        the people of one wave shows only a part of its effect."""
        settings = self.settings
        return bool(self.allocation.competitive or settings.statistics or settings.returning)

    @property
    def keeps_signs(self) -> bool:
        """A perturbation that was asked for stands, unless the signs were asked for too."""
        settings = self.settings
        return (
            "perturbation" not in settings.learner
            if settings.keep_signs is None
            else settings.keep_signs
        )

    @cached_property
    def public(self) -> list[Limit]:
        """The statistics through which people affect each other. They have no bounds."""
        return [
            users_limit(each, self._code.find(each), Bound())
            for each in self.settings.statistics or ()
        ]

    @cached_property
    def limits(self) -> list[Limit]:
        return parse_limits(self.settings, self.allocation, self._code)

    @property
    def guard_rails(self) -> dict[str, Any]:
        """The study's settings that a learner takes too, if it has settings of these names."""
        settings = self.settings
        arms = settings.arms and settings.arms - bool(self.control)
        shared = {"arms": arms, "horizon": settings.waves}
        shared |= {name: getattr(settings, name) for name in ("max_offer", "max_step")}
        return {name: value for name, value in shared.items() if value is not None}

    @cached_property
    def allocation(self) -> Allocation:
        reference = self.settings.allocation
        if reference is None:
            return self.settings.built_in_allocation
        found = self._code.find(reference)
        if isinstance(found, type) and issubclass(found, Allocation):
            require_takes(f"{reference}, a class and not an instance,", found)
            found = found()
        if not isinstance(found, Allocation):
            raise InputError(f"{reference} must be an abm.Allocation; got {found!r}.")
        return found

    @cached_property
    def objective(self) -> Objective:
        settings = self.settings
        if settings.objective.startswith("column:"):
            return lambda treatment, outcome: outcome
        if is_code(settings.objective):
            objective = self._code.function(settings.objective)
            require_takes_and_names(
                settings.objective, objective, ("treatment", "outcome"), ["rule"]
            )
            return objective
        if settings.objective not in OBJECTIVES:
            raise unknown(
                "objective", settings.objective, [*OBJECTIVES, "column:NAME", "file.py:name"]
            )
        return OBJECTIVES[settings.objective]

    @cached_property
    def learner(self) -> Learner:
        return make_learner(self.settings, self.guard_rails, self._code)
