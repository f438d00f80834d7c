"""A block's choice of report, laid out for the solvers: every array is (features, agents)."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Protocol, Self

import numpy as np

from abm._numerics.arrays import Array, stacked
from abm._numerics.sums import dot
from abm.agents.beliefs import Belief
from abm.agents.costs import Cost
from abm.agents.fields import assembled, fields_of
from abm.agents.moves import Moves
from abm.core.fitted import PassMark
from abm.core.policy import Linear
from abm.errors import InputError, RunError


class Responder(Protocol):
    """What the solvers ask of a block of agents. `abm.Agent` says what each method means."""

    def __getitem__(self, who: Any) -> Self: ...

    @classmethod
    def defines(cls, method: str) -> bool: ...

    def truth(self) -> Array: ...

    def effort(self) -> Cost: ...

    def benefit(self, treatment: Array) -> Array: ...

    def moves(self) -> Moves: ...

    def utility(self, report: Array, belief: Belief) -> Array: ...


@dataclass(eq=False)
class Decision:
    agents: Responder
    belief: Belief
    truth: Array
    """Zero, or the nearest bound, for agents who have no `truth`."""
    flat: bool
    """Whether the agents' own methods take their one feature without a feature axis."""
    moves: Moves
    frozen: tuple[int, ...]
    """The features that stay as they are in `start`."""
    start: Array
    """The truth, but for discrete features that have been chosen."""
    bounds: tuple[Array, Array] | None
    budget_rows: Array | None = None
    """Each feature's price, then the budget."""

    @classmethod
    def of(cls, agents: Responder, belief: Belief, features: Array | None = None) -> Self:
        """`features` are what the agents' `truth` gives, if that is at hand."""
        names = belief.policy.features
        sides = (*fields_of(agents).values(), belief.params, belief.cutoff)
        shape = len(names), max([side.shape[-1] for side in sides if getattr(side, "ndim", 0)])
        known = agents.defines("truth")
        if known and features is None:
            features = stacked(agents.truth())
        given = np.asarray(features, dtype=float) if known else np.zeros(shape)
        if given.shape == (len(names),) and len(names) > 1 and shape[1] not in (1, len(names)):
            raise InputError(
                f"{type(agents).__name__}'s truth needs a value for each agent. Make constants into"
                " fields, or return a list with a column for at least one feature."
            )
        if (count := len(given) if given.ndim > 1 else 1) != len(names):
            raise InputError(
                f"{type(agents).__name__}'s truth has {count} feature(s), but"
                f" the policy scores {len(names)}."
            )
        truth = given if given.shape == shape else np.broadcast_to(given, shape)
        moves = agents.moves()
        flat = len(names) == 1 and (given.ndim < 2 or not known)
        if not agents.defines("moves"):
            return cls(agents, belief, truth, flat, moves, (), truth, None)
        if not isinstance(moves, Moves):
            raise InputError(f"{type(agents).__name__}.moves must return an abm.Moves(...).")
        if not known and (moves.frozen(names) or moves.discrete):
            raise InputError("Fixed and discrete features need a method truth(self).")
        bounds = moves.bounds(names, shape)
        if bounds is not None:
            truth = truth if known else truth.clip(*bounds)
            bounds = np.minimum(bounds[0], truth), np.maximum(bounds[1], truth)
        frozen, budget_rows = tuple(moves.frozen(names)), moves.spending(names, shape)
        return cls(agents, belief, truth, flat, moves, frozen, truth, bounds, budget_rows)

    def __len__(self) -> int:
        return self.truth.shape[1]

    def __getitem__(self, rows: Array) -> Self:
        """The agents at the positions `rows`."""
        truth = self.truth.take(rows, axis=1)
        return replace(
            self,
            agents=self.agents[rows],
            belief=self.belief[rows],
            truth=truth,
            start=truth if self.start is self.truth else self.start.take(rows, axis=1),
            bounds=self.bounds and (self.bounds[0][:, rows], self.bounds[1][:, rows]),
            budget_rows=None if self.budget_rows is None else self.budget_rows[:, rows],
        )

    @property
    def free(self) -> list[int]:
        return [j for j in range(len(self.truth)) if j not in self.frozen]

    @property
    def weights(self) -> Array | None:
        """The score's slope in each feature, if it is linear in the report."""
        policy = self.belief.policy
        if isinstance(policy, PassMark):
            return policy.given_weights[:, None]
        return self.belief.weights if isinstance(policy, Linear) else None

    @cached_property
    def cost(self) -> Cost:
        """For agents who have an `effort`."""
        return self.agents.effort()

    @cached_property
    def box(self) -> Array:
        """The least and the greatest report: (2, features, agents)."""
        box = np.empty((2, *self.truth.shape))
        box[0], box[1] = self.bounds or (-np.inf, np.inf)
        box[:, self.frozen] = self.start[self.frozen, :]
        return box

    @cached_property
    def scale(self) -> Array:
        """The size of move with which a search begins."""
        scale = np.fmax(np.abs(self.truth), 1.0)
        return scale if self.bounds is None else np.fmin(scale, self.box[1] - self.box[0])

    @cached_property
    def prizes(self) -> list[Any]:
        """Where treatments come in steps: what reaching each cutoff adds to each agent's
        benefit."""
        worths: Any = self.belief.allocation.levels
        if self.agents.defines("benefit"):
            treatments = (np.full(len(self), level) for level in worths)
            worths = [np.asarray(self.agents.benefit(each), dtype=float) for each in treatments]
        return [above - below for below, above in pairwise(worths)]

    def apart(self, one: Array, other: Array) -> Array:
        """For whom two reports differ by enough to matter."""
        return (np.abs(one - other) > 1e-10 * (self.scale + np.abs(one))).any(axis=0)

    def shown(self, report: Array) -> Array:
        """In the shape that the agents' own methods use."""
        return report[0] if self.flat else report

    def score(self, report: Array) -> Array:
        return self.belief.policy.score(report, self.belief.params)

    def utility(self, report: Array, slack: float = 0.0) -> Array:
        worth = self._column(self.agents.utility(self.shown(report), self.belief), "utility")
        if self.budget_rows is None:
            return worth
        return np.where(self.unspent(report) >= -slack, worth, -np.inf)

    def unspent(self, report: Array) -> Array:
        """What is left of the budget, as a share of what the usual move costs."""
        if self.budget_rows is None:
            return np.full(len(self), np.inf)
        prices, budget = self.budget_rows[:-1], self.budget_rows[-1]
        move = self.belief.policy.move(report, self.truth)
        return (budget - dot(prices, move)) / dot(np.abs(prices), self.scale)

    def effort(self, report: Array) -> Array:
        """For agents with only a utility: what they would lose by it, were they accepted anyway."""
        if self.agents.defines("effort"):
            move = self.belief.policy.move(report, self.truth)
            return self._column(self.cost(self.shown(move)), "effort")
        sure, staying = self._accepted
        return staying - sure.utility(report)

    def expecting(self, cutoff: float) -> Self:
        return replace(self, belief=replace(self.belief, cutoff=cutoff))

    def fail(self, who: Array, fault: str) -> None:
        """Stop the run if `who`, a mask or positions, picks anybody; and name the first."""
        if len(rows := np.flatnonzero(who) if who.dtype == bool else who):
            i = int(rows[0])
            fields = ", ".join(
                f"{name}={value}" for name, value in fields_of(self.agents[i]).items()
            )
            raise RunError(
                f"no best response was found for {type(self.agents).__name__}({fields}) to the"
                f" parameters {self.belief[i].params}: {fault}."
            )

    @cached_property
    def _accepted(self) -> tuple["Decision", Array]:
        sure = self.expecting(-np.inf)
        return sure, sure.utility(self.truth)

    def _column(self, values: Any, method: str) -> Array:
        if values is None or np.shape(values) not in ((len(self),), (1, len(self))):
            raise InputError(
                f"{type(self.agents).__name__}.{method} must give one number per agent: got"
                f" {'None' if values is None else f'the shape {np.shape(values)}'} for {len(self)}."
                " Sum over features with `.sum(axis=0)`."
            )
        return np.asarray(values, dtype=float).reshape(-1)


def block_of_one[A: Responder](agent: A, belief: Belief) -> tuple[A, Belief]:
    """An individual and its belief with an agent axis, lest a vector be taken for a block."""
    fields = {name: np.asarray(value)[..., None] for name, value in fields_of(agent).items()}
    return assembled(type(agent), fields), replace(belief, params=belief.params[:, None])
