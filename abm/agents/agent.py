"""The base class of every kind of person."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Self, dataclass_transform

import numpy as np

from abm._io.signatures import check_methods
from abm._numerics.arrays import Array, stacked
from abm.agents.beliefs import Belief
from abm.agents.best_response.decision import block_of_one
from abm.agents.best_response.solve import best_response
from abm.agents.costs import Cost
from abm.agents.fields import as_numbers, assembled, fields_of, follow_annotations
from abm.agents.moves import Moves
from abm.errors import InputError

_ANYWHERE = Moves()


@dataclass_transform(frozen_default=True, eq_default=False)
@dataclasses.dataclass(frozen=True, eq=False)
class Agent:
    """A private type and its behaviour. Annotated fields are the type; learners never see them.

    A field holds one value for an individual or a column for a block, and the same methods serve
    both. Define `outcome`, and say how agents report: write `report` yourself, or get the best
    response from `truth` and either `effort` or a whole `utility`. A class method
    `draw(random, ...)` makes the block that a `Group` needs.

    A field annotated `float` or `Vector` holds floats, whatever numbers or booleans it is given.
    Annotate a mask as `bool`, and an index as `int`.
    """

    def __init_subclass__(cls) -> None:
        for name in cls.__annotations__:
            if hasattr(Agent, name):
                raise InputError(f"{cls.__name__}.{name} would hide a method: rename the field.")
        check_methods(cls, Agent)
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
        """The same agents with some fields changed."""
        return dataclasses.replace(self, **fields)

    @classmethod
    def defines(cls, method: str) -> bool:
        """Whether this kind of agent has its own version of a method."""
        return getattr(cls, method, None) is not getattr(Agent, method, None)

    def truth(self) -> Array:
        """The features as they are. If left out: what is reported to a rule of all zeros."""
        raise self._missing("truth(self), the features before any manipulation")

    def effort(self) -> Cost:
        """What a move `report - truth` costs: `abm.Quadratic(...)`, or any function of the move."""
        raise self._missing("report(self, belief), utility(self, report, belief) or effort(self)")

    def benefit(self, treatment: Array) -> Array:
        """What a treatment is worth to the agent. With a cutoff it is 1 if accepted, else 0."""
        return treatment

    def moves(self) -> Moves:
        """Bounds on the report, and which features are fixed or discrete."""
        return _ANYWHERE

    def utility(self, report: Array, belief: Belief) -> Array:
        """The expected benefit, less the effort."""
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
        cost = effort(report - np.asarray(truth))
        return belief.expect(self.benefit, belief.score(report)) - cost

    def report(self, belief: Belief) -> Array:
        """The features shown to the planner: by default, those with the highest `utility`."""
        if belief.params.ndim == 1:
            return _pick(best_response(*block_of_one(self, belief)), 0)
        return best_response(self, belief)

    def improve(self, report: Array) -> Self:
        """The agent after making `report`. Pure gaming, the default, changes nothing real."""
        return self

    def outcome(self, treatment: Array) -> Array:
        """What the planner sees afterwards."""
        raise self._missing("outcome(self, treatment)")

    def _missing(self, what: str) -> InputError:
        return InputError(f"{type(self).__name__} needs a method {what}.")


def true_features(agents: Agent, belief: Belief) -> Array:
    """What `agents` report when they have no reason to manipulate."""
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
