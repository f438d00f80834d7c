"""What one open page has: a run, and the choices from which it started.

A page plays in one thread, and takes the user's changes and draws in others. So changes happen
under a lock, and each leaves a new `State`, which is all that drawing reads.
"""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from abm._io.messages import explain
from abm._numerics.arrays import Array
from abm._numerics.blocks import computing
from abm.core.batch import Problem
from abm.core.offer import Offer
from abm.errors import InputError, require_count, unknown
from abm.learning.learner import Learner
from abm.live.crowd import Crowd
from abm.live.optimum import Optima, Solver
from abm.scenario.file import scenario_paths
from abm.scenario.loading import ScenarioLike, Setup
from abm.simulation.model import Simulation
from abm.simulation.trial import public_problem

HAND = "hand"
MOST_AGENTS = 200_000
PERIODS_SHOWN = 500


@dataclass(frozen=True, eq=False)
class Choices:
    """All that decides a run. What is None is left to the scenario."""

    source: ScenarioLike
    settings: Mapping[str, Any] = field(default_factory=dict)
    learner: str | None = None
    own_learners: Mapping[str, Learner] = field(default_factory=dict)
    agents: int | None = None
    seed: int = 0
    rule: tuple[float, ...] | None = None
    """Where the user has put the rule's sliders."""


class Row(NamedTuple):
    """What the charts keep of a period."""

    period: int
    objective: float
    params: Array
    statistics: Mapping[str, float]


@dataclass(frozen=True, eq=False)
class State:
    """All that the page shows, at one moment."""

    choices: Choices
    setup: Setup
    function: Callable[..., Any] | None
    """The one that made the scenario, whose arguments are the settings."""
    learners: tuple[str, ...]
    """Those that apply to the scenario."""
    learner: str
    agents: int
    crowd: Crowd
    rows: tuple[Row, ...]
    optima: Optima = field(default_factory=Optima)
    refusal: str = ""
    """Why the latest change was not made."""
    failure: str = ""
    """Why the run cannot go on."""


class ByHand(Learner):
    """Offers whatever rule the user has set."""

    rule: list[Array]
    """It holds the one rule, which the session replaces."""

    @property
    def reads(self) -> tuple[str, ...]:
        return ()

    def ask(self, state: dict[str, Any], problem: Problem) -> Offer:
        return Offer(self.rule[0])


class Session:
    """A run that can be stepped, and started again with other choices. It begins with its first
    period played. Only the first choices can raise: a later mistake becomes a message."""

    state: State

    def __init__(self, choices: Choices, oracle: bool = True) -> None:
        self._lock = threading.RLock()
        self._solver = Solver() if oracle else None
        self._closed = False
        self.refusals = 0
        """How many changes were refused. The page's controls go back after each."""
        self.recoveries = 0
        """How many times a run that had failed was started again."""
        self._begin(choices, None)
        bundled = {name: Choices(name) for name in scenario_paths()}
        self.scenarios = bundled | {self.state.setup.name: choices}
        """Those that the page offers, by name."""

    def step(self) -> bool:
        """Play a period, and say whether another can follow."""
        with self._lock:
            if not (self._closed or self.state.failure):
                try:
                    crowd, row = _play(self._model)
                    rows = (*self.state.rows, row)[-PERIODS_SHOWN:]
                    self.state = replace(self.state, crowd=crowd, rows=rows)
                except Exception as error:
                    self.state = replace(self.state, failure=explain(error))
            return not (self._closed or self.state.failure)

    def restart(self, what: str, **changes: Any) -> None:
        """Start again from period 1, with some `Choices` changed. If that fails the run stays as it
        was, with a refusal that calls the change `what`."""
        with self._lock:
            old = self.state
            same_world = not {"source", "settings"} & changes.keys()
            try:
                self._begin(replace(old.choices, **changes), old if same_world else None)
                self.recoveries += bool(old.failure)
            except Exception as error:
                self._refuse(what, error)

    def reset(self) -> None:
        """A rule that was set by hand stays, unless the run failed under it."""
        self.restart("Reset", rule=None if self.state.failure else self.state.choices.rule)

    def set(self, name: str, value: Any) -> None:
        settings = {**self.state.choices.settings, name: value}
        self.restart(f"{name} = {value}", settings=settings)

    def choose_learner(self, name: str) -> None:
        """By hand, the rule starts from the one in force."""
        self.restart(f"The choice of {name}", learner=name, rule=tuple(self.state.rows[-1].params))

    def choose_scenario(self, name: str) -> None:
        """Keep to the rule by hand, if that was chosen; a learner may not apply there."""
        new = self.scenarios[name]
        learner = HAND if self.state.learner == HAND else new.learner
        self.restart(f"The choice of {name}", **vars(new) | {"learner": learner})

    def move_rule(self, rule: tuple[float, ...]) -> None:
        """Play the next period under a `rule` that was set by hand."""
        with self._lock:
            try:
                if not all(isinstance(value, Real) for value in rule):
                    raise InputError("Each parameter must be a number.")
                params = self.state.setup.scenario.policy.checked(rule, "The rule")
            except InputError as error:
                return self._refuse("That rule", error)
            if self.state.failure:
                return self.restart("That rule", rule=rule)
            self._rule[0] = params
            choices = replace(self.state.choices, rule=rule)
            self.state = replace(self.state, choices=choices, refusal="")
            self.step()

    def table(self) -> pd.DataFrame:
        with self._lock:
            return self._model.table()

    def close(self) -> None:
        """Stop playing and solving, as the page is gone."""
        with self._lock:
            self._closed = True
            if self._solver:
                self._solver.close()

    def _begin(self, choices: Choices, same_world: State | None) -> None:
        """Nothing changes until the new run has come through its first period."""
        if same_world:
            setup, function = same_world.setup, same_world.function
        else:
            setup = Setup(choices.source, choices.settings, choices.own_learners)
            source = setup.file.function() if setup.file else choices.source
            function = source if callable(source) else None
        scenario, policy = setup.scenario, setup.scenario.policy
        agents = min(scenario.agents, MOST_AGENTS) if choices.agents is None else choices.agents
        require_count("agents", agents)
        require_count("seed", choices.seed, least=0)
        if agents > MOST_AGENTS:
            raise InputError(f"The live view takes at most {MOST_AGENTS:,} agents; got {agents:,}.")
        with computing():
            problem = public_problem(scenario)
            learners = tuple(n for n, it in setup.learners.items() if not it.objection(problem))
        name = choices.learner or ("auto" if "auto" in learners else HAND)
        if name != HAND and name not in setup.learners:
            raise unknown("learner", name, [HAND, *learners])
        if choices.rule is None or len(choices.rule) != policy.size:
            choices = replace(choices, rule=tuple(policy.start))
        rule = [policy.project(np.array(choices.rule, float))]  # a setting may have moved a wall
        if policy.feasible.has_walls:
            choices = replace(choices, rule=tuple(rule[0]))
        learner = ByHand(rule=rule) if name == HAND else setup.learners[name]
        model = Simulation(scenario, learner, agents=agents, seed=choices.seed)
        crowd, row = _play(model)

        optima = same_world.optima if same_world else Optima()
        if self._solver and not (same_world or self._closed):
            optima = self._solver.start(choices.source, setup)
        self._model, self._rule = model, rule
        self.state = State(choices, setup, function, learners, name, agents, crowd, (row,), optima)

    def _refuse(self, what: str, error: Exception) -> None:
        self.refusals += 1
        refusal = f"{what} was refused, and the run is as it was. {explain(error)}"
        self.state = replace(self.state, refusal=refusal)


def _play(model: Simulation) -> tuple[Crowd, Row]:
    model.step()
    period = model.period
    with computing():
        crowd = Crowd(period)
    return crowd, Row(period.number, period.mean, crowd.params, dict(period.seen.statistics))
