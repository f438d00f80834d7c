"""From a study's settings to the very objects that a simulation gives its learner."""

import dataclasses
import math
import sys
import types
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from abm._io.signatures import check_methods, require_takes, require_takes_and_names
from abm._numerics.streams import key, run_key
from abm.core.allocation import Allocation
from abm.core.batch import BOUNDED, Objective, Problem, unaffected
from abm.core.policy import Linear, Policy
from abm.core.statistics import Bound
from abm.errors import InputError, unknown
from abm.learning import LEARNERS
from abm.learning.learner import Learner
from abm.study import origin
from abm.study.limits import Limit, own, parse_limits
from abm.study.rule import reads_rule
from abm.study.settings import Settings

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
        self.settings, self.folder, self.on_arrival = settings, folder, on_arrival
        self.stream = run_key(settings.seed, 0)  # that of a simulation's first replicate
        self._modules: dict[str, types.ModuleType] = {}

    def policy(self, start: Any = None) -> Policy:
        given = self.settings
        start = given.start if start is None else start
        shared: dict[str, Any] = {
            "features": given.inputs,
            "low": -math.inf if given.low is None else given.low,
            "high": math.inf if given.high is None else given.high,
            "sphere": given.sphere,
            "noise": given.noise or 0.0,
        }
        if given.rule:
            return Policy(self._users(given.rule), start, names=given.parameters, **shared)
        names = ["intercept"] * given.intercept + given.inputs
        if len(start) != len(names):
            raise InputError(f"start needs a number for each of {', '.join(names)}; got {start}.")
        return Linear(start[given.intercept :], start[0] if given.intercept else None, **shared)

    def problem(self, agents: int, start: Any = None) -> Problem:
        given = self.settings
        model = unaffected if given.objective == "squared-error" else None
        model = self._users(given.outcome_model) if given.outcome_model else model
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
        given = self.settings
        if given.control is not None:
            return given.control
        room = (given.arms or math.inf) > 2
        return CONTROL if self.on_arrival and room and not self.spills_over else 0.0

    @property
    def spills_over(self) -> bool:
        """Whether a rule acts on more than those who are offered it, in that wave. Then comparing
        the people of one wave shows only a part of its effect."""
        given = self.settings
        return bool(self.allocation.competitive or given.statistics or given.returning)

    @property
    def keeps_signs(self) -> bool:
        """A perturbation that was asked for stands, unless the signs were asked for too."""
        given = self.settings
        return "perturbation" not in given.learner if given.keep_signs is None else given.keep_signs

    @cached_property
    def public(self) -> list[Limit]:
        """The statistics through which people affect each other. They have no bounds."""
        return [own(each, self._defined(each), Bound()) for each in self.settings.statistics or ()]

    @cached_property
    def limits(self) -> list[Limit]:
        return parse_limits(self.settings, self.allocation, self._defined)

    @property
    def guard_rails(self) -> dict[str, Any]:
        """The study's settings that a learner takes too, if it has settings of these names."""
        given = self.settings
        arms = given.arms and given.arms - bool(self.control)
        shared = {"arms": arms, "horizon": given.waves}
        shared |= {name: getattr(given, name) for name in ("max_offer", "max_step")}
        return {name: value for name, value in shared.items() if value is not None}

    @cached_property
    def allocation(self) -> Allocation:
        reference = self.settings.allocation
        if reference is None:
            return self.settings.built_in_allocation
        found = self._defined(reference)
        if isinstance(found, type) and issubclass(found, Allocation):
            require_takes(f"{reference}, a class and not an instance,", found)
            found = found()
        if not isinstance(found, Allocation):
            raise InputError(f"{reference} must be an abm.Allocation; got {found!r}.")
        return found

    @cached_property
    def objective(self) -> Objective:
        given = self.settings
        if given.objective.startswith("column:"):
            return lambda treatment, outcome: outcome
        if is_code(given.objective):
            objective = self._users(given.objective)
            require_takes_and_names(given.objective, objective, ("treatment", "outcome"), ["rule"])
            return objective
        if given.objective not in OBJECTIVES:
            raise unknown(
                "objective", given.objective, [*OBJECTIVES, "column:NAME", "file.py:name"]
            )
        return OBJECTIVES[given.objective]

    @cached_property
    def learner(self) -> Learner:
        options = dict(self.settings.learner)
        name = str(options.pop("name"))
        if not is_code(name) and name not in LEARNERS:
            raise unknown("learner", name, LEARNERS)
        kind = self._users(name) if is_code(name) else LEARNERS[name]
        if not (isinstance(kind, type) and issubclass(kind, Learner)):
            raise InputError(f"{name} must be a subclass of abm.Learner.")
        check_methods(kind, Learner)
        defaults = {each.name: each.default for each in dataclasses.fields(kind)}
        for option, value in options.items():
            if option not in defaults:
                raise unknown(f"{name} setting", option, defaults)
            default = defaults[option]
            if isinstance(default, int | float | str) and _sort(value) != _sort(default):
                raise InputError(f"{option} must be {_sort(default)}; got {value!r}.")
        if options.get("refit_intercept") and self.settings.result != self.settings.outcome:
            raise InputError("refit_intercept is for predictions, not for a column's objective.")
        return kind(**{k: v for k, v in self.guard_rails.items() if k in defaults} | options)

    def _users(self, reference: str) -> Callable[..., Any]:
        found = self._defined(reference)
        if not callable(found):
            raise InputError(f"{reference} must be a function or a class; got {found!r}.")
        return found

    def _defined(self, reference: str) -> Any:
        """What a user's `FILE.py:NAME` refers to."""
        file, _, name = reference.rpartition(":")
        if not (is_code(reference) and (self.folder / file).is_file()):
            raise InputError(f"'{reference}' must be FILE.py:NAME, with a file that exists.")
        if file not in self._modules:
            path = (self.folder / file).resolve()
            module = types.ModuleType(f"abm_study_{key(str(path))}")
            module.__file__, sys.modules[module.__name__] = str(path), module
            if origin.record_of(path).is_file():
                origin.run_copy(path, module)
            else:
                exec(compile(path.read_bytes(), path, "exec"), vars(module))
            self._modules[file] = module
        found = getattr(self._modules[file], name, None)
        if found is None:
            raise InputError(f"{file} defines no '{name}'.")
        return found


def is_code(reference: object) -> bool:
    return isinstance(reference, str) and reference.rpartition(":")[0].endswith(".py")


def describe(learner: Learner) -> dict[str, Any]:
    """A built-in learner's name, and the settings in which it differs from the default."""
    names = [name for name, kind in LEARNERS.items() if kind is type(learner)]
    if not names:
        raise InputError(
            "A study must find your learner again later: put its class in a file, and pass"
            f' learner="file.py:{type(learner).__name__}".'
        )
    usual = vars(type(learner)())
    changed = {k: v for k, v in vars(learner).items() if not np.array_equal(v, usual[k])}
    return {"name": names[0]} | changed


def _sort(value: Any) -> str:
    if isinstance(value, list) and value:
        return "a number" if all(_sort(item) == "a number" for item in value) else "a list"
    if isinstance(value, bool):
        return "true or false"
    return "a number" if isinstance(value, int | float) else "text"
