"""Which features people can change, and at what cost."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from abm.errors import InputError, require_between, unknown

DIRECTIONS = ("both", "up", "down")
POWERS = {"quadratic": 2, "linear": 1, "fixed": 0}


@dataclass(frozen=True)
class Movable:
    """How people can change one feature, for `abm.audit`. An approval is worth 1 to them, and the
    costs of several features add up.

    Args:
        cost: Of a change by `per`, or of any change of a category. It is a number, or the name of a
            column that has each person's.
        per: The size of change that costs just `cost`, in the feature's own units.
        direction: "up", "down" or "both".
        shape: "quadratic", "linear" or "fixed": twice the change costs four times as much, twice as
            much, or the same.
        low: The least that can be reported. By default, the least in the table.
        high: The most, likewise.
        values: The only ones that can be reported. By default a category can take any value in the
            table, a count of whole numbers that span at most 30 any whole one, and others any.

    Example:
        abm.Movable(0.25, per=1000, direction="up")  # so an approval is worth adding 2,000
    """

    cost: float | str = 1.0
    per: float = 1.0
    direction: str = "both"
    shape: str = "quadratic"
    low: float | None = None
    high: float | None = None
    values: Collection[Any] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.cost, str):
            require_between("cost", self.cost, 0)
        require_between("per", self.per, 1e-100)
        if self.direction not in DIRECTIONS:
            raise unknown("direction", str(self.direction), DIRECTIONS)
        if self.shape not in POWERS:
            raise unknown("shape", str(self.shape), POWERS)
        for name, end in (("low", self.low), ("high", self.high)):
            if end not in (None, -math.inf, math.inf):
                require_between(name, end, -math.inf)
        if self.low is not None and self.high is not None and self.low > self.high:
            raise InputError(f"Movable needs low <= high; got {self.low} and {self.high}.")
        if isinstance(self.values, str) or not isinstance(self.values, Collection | None):
            raise InputError(f"values must be a list; got {self.values!r}.")
