"""The base class of every kind of person."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any, Self, dataclass_transform

import numpy as np

from abm._io.signatures import check_methods, required_names
from abm._numerics.arrays import Array, stacked
from abm.agents.beliefs import Belief
from abm.agents.best_response.decision import block_of_one
from abm.agents.best_response.solve import best_response
from abm.agents.costs import Cost
from abm.agents.fields import as_numbers, assembled, fields_of, follow_annotations
from abm.agents.moves import Moves
from abm.core.distributions import Random
from abm.errors import InputError

_ANYWHERE = Moves()
FURTHER_ARGUMENTS = {
    "outcome": ("report", "rule", "statistics"),
    "carry": ("report", "outcome", "rule", "statistics"),
}
"""What these methods can ask for, by naming it after their usual arguments."""


@dataclass_transform(frozen_default=True, eq_default=False)
@dataclasses.dataclass(frozen=True, eq=False)
class Agent:
    """A private type and its behaviour. Annotated fields are the type; learners never see them.

    A field holds one value for an individual, or a column of values for a block of agents, and the
    same methods serve both. So write them with NumPy, and not with `if`. A field annotated `float`
    or `abm.Vector` holds floats, whatever it is given: annotate a mask as `bool`, an index as
    `int`.

    Define `draw` and `outcome`, and say how agents report. Either write `report` yourself, or get
    the best response from `truth` and either `effort` or a whole `utility`.

    Example:
        class Seller(abm.Agent):
            clicks: float
            cost: float

            @classmethod
            def draw(cls, random):
                return cls(random.clicks.normal(), random.cost.uniform(0.5, 2))

            def truth(self):
                return self.clicks

            def effort(self):
                return abm.Quadratic(self.cost)

            def outcome(self, prediction):
                return self.clicks

        abm.Group(Seller)[0]  # one seller, to look at
    """

    def __init_subclass__(cls) -> None:
        for name in cls.__annotations__:
            if hasattr(Agent, name):
                raise InputError(f"{cls.__name__}.{name} would hide a method: rename the field.")
        check_methods(cls, Agent, FURTHER_ARGUMENTS)
        if own := vars(cls).get("__post_init__"):
            cls.__post_init__ = _following_annotations(own)  # type: ignore[method-assign]
        dataclasses.dataclass(frozen=True, eq=False)(cls)

    def __post_init__(self, *given: Any) -> None:
        follow_annotations(type(self), vars(self))
        if of_mixin := getattr(super(), "__post_init__", None):
            of_mixin(*given)

    def __getitem__(self, who: Any) -> Self:
        """One agent of a block, or some of them."""
        return assembled(type(self), {name: _pick(v, who) for name, v in fields_of(self).items()})

    def replace(self, **fields: Any) -> Self:
        """The same agents, with new values for the `fields` that are named."""
        return dataclasses.replace(self, **fields)

    @classmethod
    @functools.lru_cache(maxsize=1024)
    def defines(cls, method: str) -> bool:
        """Whether this kind of agent has its own version of the `method` of that name."""
        return inspect.getattr_static(cls, method, None) is not vars(Agent).get(method)

    @classmethod
    @functools.lru_cache(maxsize=1024)
    def asks_for(cls, method: str) -> tuple[str, ...]:
        """The further arguments that this kind of agent's `method` names, such as "statistics"."""
        return required_names(getattr(cls, method))[len(required_names(getattr(Agent, method))) :]

    @classmethod
    def draw(cls, random: Random) -> Self:
        """A block of newcomers. A `Group` passes on its settings as further keyword arguments.

        Args:
            random: Named streams, each of which gives one value per agent: `random.NAME.normal()`,
                or `uniform`, `lognormal`, `gamma`, `bernoulli`, `choice` and others.
        """
        raise InputError(f"{cls.__name__} needs a class method draw(cls, random).")

    def truth(self) -> Array:
        """The features as they are: a column, or a list with one for each feature.

        If this is left out, they are what `report` shows to a rule of all zeros.
        """
        raise self._missing("truth(self), the features before any manipulation")

    def effort(self) -> Cost:
        """What a move `report - truth` costs: `abm.Quadratic(...)`, or any function of the move."""
        raise self._missing("report(self, belief), utility(self, report, belief) or effort(self)")

    def benefit(self, treatment: Array) -> Array:
        """What a `treatment` is worth to the agent. By default, the treatment itself.

        Example:
            def benefit(self, price):
                return -price
        """
        return treatment

    def moves(self) -> Moves:
        """Limits on the report: bounds, and which features are fixed or discrete. By default, none.

        Example:
            def moves(self):
                return abm.Moves(low=0, fixed="age")
        """
        return _ANYWHERE

    def utility(self, report: Array, belief: Belief) -> Array:
        """What a report is worth to the agent. By default, the expected `benefit` less the
        `effort`.

        Args:
            report: The features that the agent might show.
            belief: The rule as the agent takes it to be.

        Example:
            def utility(self, report, belief):
                return np.log1p(belief.treatment(report)) - self.cost * abs(report - self.income)
        """
        if belief.params.ndim == 1:
            agent, belief = block_of_one(self, belief)
            return Agent.utility(agent, np.asarray(report)[..., None], belief)[0]
        effort, truth = self.effort(), as_numbers(stacked(self.truth()))
        if truth is None:
            raise InputError(f"{type(self).__name__}.truth is None: is a `return` missing?")
        if not callable(effort):
            raise InputError(
                f"{type(self).__name__}.effort must return a cost, such as"
                " abm.Quadratic(self.cost), or a function of the move."
            )
        cost = effort(belief.policy.move(report, np.asarray(truth)))
        return belief.expect(self.benefit, belief.score(report)) - cost

    def report(self, belief: Belief) -> Array:
        """The features shown to the planner. By default, those with the highest `utility`.

        Args:
            belief: The rule as the agent takes it to be.

        Example:
            def report(self, belief):
                return self.clicks + self.ability * belief.weights[0]
        """
        if belief.params.ndim == 1:
            return _pick(best_response(*block_of_one(self, belief)), 0)
        return best_response(self, belief)

    def opts_out(self, report: Array, belief: Belief) -> Array:
        """Whether the agent stays away, or the chance that it does. By default nobody does.

        One who stays away reports nothing and takes no seat. Its treatment is the lowest level, or
        else 0, and its outcome and its worth to the planner are 0.

        Args:
            report: What the agent would show if it took part.
            belief: The rule as the agent takes it to be.

        Example:
            def opts_out(self, report, belief):
                return self.utility(report, belief) < self.outside_option
        """
        return np.array(False)

    def improve(self, report: Array) -> Self:
        """The agent after making `report`. Pure gaming, the default, changes nothing real.

        Example:
            def improve(self, report):
                return self.replace(skill=report)  # the higher test score was earned by study
        """
        return self

    def outcome(self, treatment: Array) -> Any:
        """What the planner sees afterwards, of an agent who got `treatment`: one number for each
        agent, or a dict of several by name.

        To read more, name it as a further argument: `report`; `rule`, the `Belief` that the agent
        was really offered; or today's `statistics`, by name.

        Example:
            def outcome(self, admitted, rule, statistics):
                return {"merit": self.skill - statistics["crowding"], "bill": rule.params[1]}
        """
        raise self._missing("outcome(self, treatment)")

    def carry(self, random: Random, treatment: Array) -> Self:
        """The agent who returns next period, in a scenario whose `turnover` is below 1.

        It is called on the agent as `improve` left it. By default nothing changes. To read more,
        name it as a further argument: `report`, `outcome`, `rule` or today's `statistics`.

        Args:
            random: Named streams as in `draw`, which are new each period.
            treatment: What the agent got this period.

        Example:
            def carry(self, random, wage):
                return self.replace(skill=0.9 * self.skill + random.skill.normal(0, 0.4))
        """
        return self

    def _missing(self, what: str) -> InputError:
        return InputError(f"{type(self).__name__} needs a method {what}.")


def true_features(agents: Agent, belief: Belief) -> Array:
    """What `agents` report when they have no reason to manipulate."""
    if not belief.policy.features:
        return np.empty((0, 1) if belief.params.ndim > 1 else 0)
    if agents.defines("truth"):
        return as_numbers(stacked(agents.truth()))
    return as_numbers(agents.report(dataclasses.replace(belief, params=belief.params * 0)))


def _following_annotations(post_init: Callable[..., None]) -> Callable[..., None]:
    """A subclass's own `__post_init__`, which both reads and leaves fields as annotated."""

    @functools.wraps(post_init)
    def wrapped(agents: Agent, *given: Any) -> None:
        follow_annotations(type(agents), vars(agents))
        post_init(agents, *given)
        follow_annotations(type(agents), vars(agents))

    return wrapped


def _pick(values: Any, who: Any) -> Any:
    if np.ndim(values) == 0:
        return values
    if isinstance(who, np.ndarray) and who.dtype != bool:
        return values.take(who, axis=-1)  # unlike indexing, it keeps each feature contiguous
    return values.T[who].T
