"""What it costs to move features away from the truth.

A cost is a function of a block's moves: (agents,) for one feature, else (features, agents). Its
rate is a number, a column with one value per agent, or a list with one of those per feature. An
infinite rate means that the feature cannot move. Costs add with `+`.
"""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from abm._numerics.arrays import Array, column
from abm._numerics.sums import total
from abm.errors import InputError

type Cost = Callable[[Array], Array]


class Term:
    """A cost that can be added to another, or to any function of the move."""

    def __call__(self, move: Array) -> Array:
        raise NotImplementedError

    def __add__(self, other: Cost) -> "Sum":
        return Sum(self, other) if callable(other) else NotImplemented

    __radd__ = __add__


class Sum(Term):
    def __init__(self, *costs: Cost) -> None:
        self.terms: list[Cost] = [term for cost in costs for term in terms(cost)]

    def __call__(self, move: Array) -> Array:
        first, *rest = (term(move) for term in self.terms)
        return sum(rest, first)

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.terms))


class Separable(Term):
    """Σ_j rate_j · size(move_j)."""

    size: ClassVar[Any]

    def __init__(self, rate: Any) -> None:
        self.rate = per_feature(rate)
        if not np.minimum.reduce(self.rate, None, initial=0) >= 0:
            raise InputError(f"{type(self).__name__} needs rates of 0 or more; got {rate}.")

    def rates(self, shape: tuple[int, ...]) -> Array:
        """The rate, checked against moves of the `shape` (features, agents)."""
        if self.rate.shape == shape:
            return self.rate
        sizes = zip(self.rate.shape[::-1], shape[::-1], strict=False)
        if self.rate.ndim > len(shape) or any(size not in (1, full) for size, full in sizes):
            raise InputError(
                f"{type(self).__name__} has rates of shape {self.rate.shape} for {shape[0]}"
                f" feature(s) and {shape[1]} agents. For one rate per feature, pass a list; for a"
                " full matrix, write Quadratic(matrix=...)."
            )
        return self.rate

    def __call__(self, move: Array) -> Array:
        if np.ndim(move) < 2 and self.rate.ndim == 2 and len(self.rate) == np.size(move) > 1:
            return self(np.reshape(move, (-1, 1)))[0]  # one agent's features
        size = self.size(np.atleast_2d(move))
        rate = self.rates(size.shape)
        if rate.max(initial=0) == np.inf:
            rate = np.where(size > 0, rate, 0.0)
        paid = total(rate * size)
        return paid if np.ndim(move) else paid[0]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({_brief(self.rate)})"


class Quadratic(Separable):
    """The cost Σ_j rate_j · move_j², or moveᵀ · matrix · move.

    Args:
        rate: A number, a column with one value per agent, or a list with one of those for each
            feature. Where it is infinite, the feature cannot move.
        matrix: In place of `rate`, a positive definite matrix: (features, features), or (features,
            features, agents).

    Example:
        cost = abm.Quadratic([1.0, 4.0]) + abm.FixedCost(0.5)  # costs add
        cost(np.array([1.0, 0.5]))  # 2.5
    """

    size = staticmethod(np.square)

    def __init__(self, rate: Any = None, *, matrix: Any = None) -> None:
        if (rate is None) == (matrix is None):
            raise InputError("Quadratic needs either a rate or a matrix.")
        super().__init__(0.0 if rate is None else rate)
        self.matrix = None if matrix is None else _definite(matrix)

    def __call__(self, move: Array) -> Array:
        if self.matrix is None:
            return super().__call__(move)
        features = len(self.matrix)
        alone = np.ndim(move) == (features > 1)
        moves = np.reshape(move, (-1, 1)) if alone else np.atleast_2d(move)
        if len(moves) != features:
            raise InputError(f"A cost's matrix has {features} rows, for {len(moves)} feature(s).")
        paid = total(moves * np.array([total(row * moves) for row in self.matrix]))
        return paid[0] if alone else paid

    def __repr__(self) -> str:
        if self.matrix is None:
            return super().__repr__()
        return f"Quadratic(matrix={_brief(self.matrix)})"


class Absolute(Separable):
    """The linear cost Σ_j rate_j · |move_j|.

    Args:
        rate: A number, a column with one value per agent, or a list with one of those for each
            feature. Where it is infinite, the feature cannot move.

    Example:
        abm.Absolute(2.0)(-0.5)  # 1.0
    """

    size = staticmethod(np.abs)


class FixedCost(Separable):
    """A fee for moving at all.

    Args:
        rate: The fee: a number, or a column with one per agent. A list with one of those for each
            feature is charged for each feature that moves.

    Example:
        abm.FixedCost(0.3) + abm.Quadratic(1.0)
    """

    @staticmethod
    def size(move: Array) -> Array:
        """Whether each feature has made a `move`."""
        return move != 0

    def __call__(self, move: Array) -> Array:
        once = self.rate.ndim < 2 and np.ndim(move) == 2
        return super().__call__(move.any(axis=0) if once else move)


def terms(cost: Cost) -> list[Cost]:
    return cost.terms if isinstance(cost, Sum) else [cost]


def per_feature(value: Any) -> Array:
    """A number, a column, or a list of either, to broadcast over (features, agents)."""
    if isinstance(value, list | tuple) and any(isinstance(item, list | tuple) for item in value):
        raise InputError("Got a list of lists. For a full matrix, write Quadratic(matrix=...).")
    return np.asarray(column(value), dtype=float)


def _brief(values: Array) -> str:
    return " ".join(np.array2string(values.squeeze(), separator=", ", threshold=8).split())


def _definite(given: Any) -> Array:
    """The symmetric part, as (features, features, agents or 1)."""
    if isinstance(given, list | tuple):
        given = np.broadcast_arrays(*(per_feature(list(row)) for row in given))
    matrix = np.atleast_3d(np.asarray(given, dtype=float))
    if matrix.ndim != 3 or matrix.shape[0] != matrix.shape[1] or not np.isfinite(matrix).all():
        raise InputError(f"A cost's matrix must be square and finite; got {given}.")
    matrix = (matrix + matrix.swapaxes(0, 1)) / 2
    try:
        np.linalg.cholesky(matrix.T)
    except np.linalg.LinAlgError:
        raise InputError("A cost's matrix must be positive definite.") from None
    return matrix
