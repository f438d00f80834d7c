"""What stored results know of a run's allocation, which may differ between a sweep's cells."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

from abm.scenario.scenario import Scenario

ACCEPT_OR_REJECT = (0.0, 1.0)


def describe_allocation(scenario: Scenario) -> dict[str, Any]:
    """The run table's `allocation`: the names of its `statistics` and of those that the scenario
    `declared`, and its `levels` of treatment from period 1 and from each shock on."""
    starts = sorted({1, *(shock.period for shock in scenario.shocks if shock.allocation)})
    levels = {str(start): scenario.at(start).allocation.levels for start in starts}
    return {
        "statistics": list(scenario.allocation.statistics),
        "declared": list(scenario.declared.names),
        "levels": {start: None if them is None else list(them) for start, them in levels.items()},
    }


def statistics_of(run: Mapping[str, Any], declared: bool = True) -> list[str]:
    """The names of the statistics of a run's allocation, and of any that its scenario `declared`.
    `cutoff` is left out, being a column of every table."""
    names = [name for name in _described(run).get("statistics", ()) if name != "cutoff"]
    return [*names, *_described(run).get("declared", ())] if declared else names


def tiers_of(run: Mapping[str, Any], period: int, has_cutoff: bool) -> tuple[float, ...]:
    """The treatments of a run's `period`, lowest first, if each cutoff leads to a higher one. An
    agent with any but the first *got in*. Empty for any other allocation, such as a price."""
    if not (by_start := _described(run).get("levels")):  # format 1 had no other tiers than these
        return ACCEPT_OR_REJECT if has_cutoff else ()
    return as_tiers(by_start[str(max(start for start in map(int, by_start) if start <= period))])


def as_tiers(levels: Sequence[float] | None) -> tuple[float, ...]:
    """An allocation's `levels` of treatment, if each is higher than the last."""
    levels = levels or ()
    return tuple(levels) if all(low < high for low, high in pairwise(levels)) else ()


def _described(run: Mapping[str, Any]) -> dict[str, Any]:
    return found if isinstance(found := run.get("allocation"), dict) else {}
