"""What a bound on a statistic costs: the best objective at each of its values."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from abm._io.files import require_new_image
from abm._numerics.arrays import Array
from abm._numerics.blocks import computing
from abm.core.statistics import Bound
from abm.errors import InputError
from abm.oracle.oracle import Oracle
from abm.oracle.solution import oracle_of
from abm.results.plots.frontiers import save_frontier
from abm.scenario.loading import ScenarioLike

MAX_POINTS = 1_000


def frontier(
    scenario: ScenarioLike,
    statistic: str,
    *,
    low: Iterable[float] | None = None,
    high: Iterable[float] | None = None,
    settings: Mapping[str, Any] | None = None,
    period: int = 1,
    plot: str | Path | None = None,
) -> pd.DataFrame:
    """The best rule in the long run under each of several bounds on one statistic.

    The scenario's other constraints stay as they are. With neither `low` nor `high`, the bounds run
    from where the scenario's own would not bind to just beyond it.

    Args:
        scenario: A bundled name, the path of a scenario file, or a `Scenario`.
        statistic: The name of one of its statistics.
        low: The least that is allowed, at each point.
        high: Or the most.
        settings: Arguments of the file's `scenario()`.
        period: The world is taken as it stands in this period, after any shocks.
        plot: A new image file in which to draw it, as `abm.plots.frontier` does.

    Returns:
        A row for each `bound`: the best `objective` with `objective_se`, the bound's `price`, the
        statistic's `value`, and each `param_*`. They are NaN where no rule keeps within the bound.

    Example:
        abm.frontier("fair_threshold", "gap", high=[0.1, 0.3])
    """
    if low is not None and high is not None:
        raise InputError("A frontier moves one end of a bound: give low or high, but not both.")
    if plot is not None:
        require_new_image(Path(plot))
    with computing():
        oracle = oracle_of(scenario, settings, period)
        world = oracle.world
        names = list(world.declared.bounds({statistic: Bound()}, world.allocation.statistics))
        own = world.bounds.get(names[0], Bound())
        others = {name: bound for name, bound in world.bounds.items() if name not in names}
        if low is None and high is None:
            end, values = _towards_own_bound(oracle, names, own, others)
        else:
            end, given = ("low", low) if high is None else ("high", high)
            values = np.array(list(given), dtype=float)  # type: ignore[arg-type]
        if not (0 < len(values) <= MAX_POINTS and np.isfinite(values).all()):
            raise InputError(f"A frontier needs from 1 to {MAX_POINTS:,} finite bounds.")
        rows: list[dict[str, float]] = []
        near: list[Array] = []
        for value in values.tolist():
            bounds = others | dict.fromkeys(names, replace(own, **{end: value}))
            found = oracle.within(bounds, near)[0]
            outlook, near = oracle.outlook(found.params), [found.params]
            row = {"objective": outlook.objective, "objective_se": oracle.error_at(found)}
            row["price"] = sum(found.prices[name] for name in names)
            row["value"] = (min if end == "low" else max)(
                outlook.settled.statistics[n] for n in names
            )
            row |= {
                f"param_{n}": it for n, it in zip(world.policy.names, found.params, strict=True)
            }
            known = found.feasible and outlook.known
            rows.append({"bound": value} | (row if known else dict.fromkeys(row, math.nan)))
    table = pd.DataFrame(rows).assign(statistic=statistic, end=end)
    if plot is not None:
        save_frontier(table, Path(plot))
    return table


def _towards_own_bound(
    oracle: Oracle, names: list[str], own: Bound, others: Mapping[str, Bound]
) -> tuple[str, Array]:
    """The end of the scenario's `own` bound that binds, and nine values for it. The first is where
    it would begin to bind, and the eighth is the scenario's."""
    statistics = oracle.outlook(oracle.within(others)[0].params).settled.statistics
    free = max((statistics[name] for name in names), key=own.violation)
    if not own.violation(free) > 0:
        raise InputError(
            f"No bound of the scenario's binds this statistic, which is {free:.4g} at the best"
            " rule. Give the bounds to try, as low or high."
        )
    end = "low" if free < own.low else "high"
    return end, free + (getattr(own, end) - free) * np.arange(9) / 7
