"""How far each slider runs. A scenario states no range for a setting, so it follows from the
default. The box beside a slider takes any value, and the slider then stretches to hold it."""

import inspect
import math
from numbers import Integral, Real
from typing import Any, NamedTuple

from abm.core.policy import Policy
from abm.live.chart import Scale
from abm.live.session import State

REACH = 3
"""A slider reaches so many times the usual size of its number."""


class Span(NamedTuple):
    low: float
    high: float
    whole: bool = False

    @property
    def step(self) -> float:
        """A power of ten, which makes from 100 to 1,000 steps."""
        step = 10.0 ** math.floor(math.log10((self.high - self.low) / 100))
        return max(step, 1.0) if self.whole else step

    def holding(self, value: float) -> "Span":
        return self._replace(low=min(self.low, value), high=max(self.high, value))


def of_settings(state: State) -> dict[str, Span]:
    """For the scenario's settings that are numbers."""
    parameters = inspect.signature(state.function).parameters if state.function else {}
    return {
        name: _of_setting(parameters[name], value)
        for name, value in state.setup.settings.items()
        if name in parameters and _is_number(value)
    }


def of_rule(policy: Policy) -> dict[int, Span]:
    """For each parameter that is free to move, by its place: from wall to wall, where it has
    them."""
    feasible, spans = policy.feasible, {}
    for place, start in enumerate(policy.start):
        reach = _rounded_up(REACH * (abs(start) or abs(policy.start).max() or 1.0))
        reach = 1.0 if feasible.is_curved else reach
        walls = (feasible.low[place], -reach), (feasible.high[place], reach)
        if feasible.free[place]:
            low, high = (float(wall if math.isfinite(wall) else end) for wall, end in walls)
            spans[place] = Span(low, high)
    return spans


def _of_setting(parameter: inspect.Parameter, value: float) -> Span:
    usual = parameter.default if _is_number(parameter.default) else value
    unannotated = parameter.annotation is parameter.empty
    whole = parameter.annotation in (int, "int") or (unannotated and isinstance(usual, Integral))
    whole = whole and isinstance(value, Integral)
    if not usual:
        return Span(0, 10, True) if whole else Span(-1.0, 1.0)
    # A number from a tenth to one is often a share, which can be no larger.
    end = 1.0 if 0.1 <= abs(usual) < 1 else _rounded_up(REACH * abs(usual))
    return Span(0, end, whole) if usual > 0 else Span(-end, 0, whole)


def _rounded_up(size: float) -> float:
    return float(f"{Scale.over([0, size]).high:.3g}")


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
