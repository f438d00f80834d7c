"""Running a method that was written for one agent."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from abm.agents.agent import Agent
from abm.agents.beliefs import Belief
from abm.agents.fields import fields_of, is_vector
from abm.errors import InputError


def one_by_one[**P](method: Callable[P, Any]) -> Callable[P, Any]:
    """Let a method of an `Agent` be written in plain Python, for one agent at a time.

    It is called once for each agent, with that agent's own fields, belief and arguments. That takes
    microseconds where a method on columns takes nanoseconds.

    Args:
        method: `report`, `utility`, `benefit`, `truth`, `opts_out` or `outcome`.

    Returns:
        A method that serves a whole block.

    Example:
        class Buyer(abm.Agent):
            value: float

            @abm.one_by_one
            def outcome(self, price):
                return 1 if price < self.value else 0
    """
    if method.__name__ in ("draw", "effort", "moves", "improve", "carry"):
        raise InputError(
            f"one_by_one suits methods that return numbers, which {method.__name__} does not. A"
            " cost in plain Python belongs in utility(self, report, belief)."
        )
    call: Callable[..., Any] = method

    @functools.wraps(method)
    def for_each(agents: Agent, *args: Any, **named: Any) -> Any:
        fields = fields_of(agents)
        if not _is_block(agents, [*args, *named.values()]):
            return call(agents, *args, **named)
        size = max(np.shape(values)[-1] for values in fields.values() if np.ndim(values))
        found = [
            call(
                agents[i],
                *(_own(value, i) for value in args),
                **{name: _own(value, i) for name, value in named.items()},
            )
            for i in range(size)
        ]
        if any(value is None for value in found):
            raise InputError(f"{method.__qualname__} gave None: is a `return` missing on a branch?")
        if isinstance(found[0], Mapping):
            return {name: np.array([each[name] for each in found], float) for name in found[0]}
        return np.moveaxis(np.array(found, dtype=float), 0, -1)

    return for_each  # type: ignore[return-value]


def _is_block(agents: Agent, arguments: list[Any]) -> bool:
    """An individual has a field that is a plain number, or else only fields that are `Vector`s."""
    for value in arguments:
        if isinstance(value, Belief):
            return value.params.ndim == 2
    fields = fields_of(agents).items()
    return all(np.ndim(value) > is_vector(type(agents), name) for name, value in fields)


def _own(value: Any, i: int) -> Any:
    if isinstance(value, Belief):
        return value[i]
    if isinstance(value, Mapping):
        return {name: _own(each, i) for name, each in value.items()}
    return value.T[i].T if isinstance(value, np.ndarray) and value.ndim else value
