"""Who pays for gaming: collectors, overall and by group."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from abm.agents.agent import Agent
from abm.agents.responses import cost_of_acceptance
from abm.allocation import Capacity, Clearing, Direct
from abm.arrays import Array
from abm.blocks import each_block
from abm.simulation.people import People
from abm.simulation.period import Period
from abm.simulation.sheet import gathered

BY = "__"
"""Joins a measure to a group in a column's name."""

type Sums = dict[str, tuple[Any, Any]]
"""For each measure, its total and the number of agents to whom it applies."""


@dataclass(frozen=True)
class WhoPays:
    """A collector of means over agents: `collectors={"who": abm.WhoPays()}`.

    `qualified(agents)` says who deserves to be accepted. By default it is those whom the planner
    gains by accepting and, under a capacity, only as many of the best as there are seats,
    with any who are just as good as the last of them.
    """

    qualified: Callable[[Agent], Array] | None = None

    def __call__(self, period: Period) -> dict[str, float]:
        def measure(block: slice) -> list[tuple[str, Sums, _Stakes | None]]:
            return [(each.group, _sums(each), self._stakes(each)) for each in period.people(block)]

        parts = [part for block in each_block(measure, period.agents) for part in block]
        bars = self._bars(period, [stakes for _, _, stakes in parts if stakes])
        groups = [""] + [BY + group for group, _, _ in parts if len(period.stage.minds) > 1]
        totals: dict[str, Sums] = {suffix: {} for suffix in groups}
        for group, sums, stakes in parts:
            for name, (total, count) in (sums | (stakes.sums(*bars) if stakes else {})).items():
                for found in (totals[""], totals.get(BY + group, {})):
                    before = found.get(name, (0.0, 0))
                    found[name] = before[0] + total, before[1] + count
        return {
            name + suffix: total / count if count else math.nan
            for suffix, sums in totals.items()
            for name, (total, count) in sums.items()
        }

    def _stakes(self, people: People) -> "_Stakes | None":
        play, stage, size = people.play, people.stage, len(people.play.score)
        if isinstance(stage.world.allocation, Direct):
            return None
        if self.qualified:
            worth = self.qualified(play.after)
        else:
            out, inside = (stage.value(np.full(size, w), play.outcome(w)) for w in (0.0, 1.0))
            worth = inside - out
        burden = np.full(size, np.nan)
        if people.agents.defines("effort"):
            burden = cost_of_acceptance(people.agents, replace(play.offered, cutoff=people.cutoff))
        lead = people.honest_score - people.cutoff
        return _Stakes(play.part.who, worth, lead, people.treatment > 0, burden)

    def _bars(self, period: Period, stakes: list["_Stakes"]) -> tuple[float, Clearing]:
        """The least worth that qualifies, and who would get in if all were honest. Under a
        capacity both depend on everybody, and the period's own lottery breaks ties of scores."""
        allocation = period.stage.world.allocation
        if not (isinstance(allocation, Capacity) and period.clearing):
            return -math.inf, Clearing(0.0, 1.0, 0)
        leads = gathered([(each.who, each.lead) for each in stakes])
        honest = allocation.clear(leads, period.clearing.lottery)
        if self.qualified:
            return -math.inf, honest
        out = period.agents - allocation.places(period.agents)
        return np.partition(np.concatenate([each.worth for each in stakes]), out)[out], honest


class _Stakes(NamedTuple):
    """What is kept of each agent until it is known who is qualified."""

    who: slice | Array
    worth: Array
    lead: Array
    """The honest score over the cutoff."""
    accepted: Array
    burden: Array

    def sums(self, least_worth: float, honest: Clearing) -> Sums:
        qualified = (self.worth > 0) & (self.worth >= least_worth)
        everyone, accepted, burden = np.ones(len(qualified), bool), self.accepted, self.burden
        shares = {
            "shut_out": (burden == np.inf, qualified & (burden >= 0)),
            "error": (accepted != qualified, everyone),
            "false_acceptance": (accepted, ~qualified),
            "false_rejection": (~accepted, qualified),
            "displaced": ((honest.admit(self.lead, self.who) > 0) & ~accepted, qualified),
        }
        count = np.count_nonzero
        return {
            "accepted": (count(accepted), len(accepted)),
            "burden": _sum(burden.compress(qualified & (burden < np.inf))),
        } | {name: (count(these & among), count(among)) for name, (these, among) in shares.items()}


def _sums(people: People) -> Sums:
    play = people.play
    honest = real = play.offered.score(people.truth)
    if play.after is not people.agents:
        real = play.offered.score(people.truth + people.real_change)
    found = {
        "manipulation": people.manipulation,
        "moved": people.manipulation > 0,
        "cost": people.cost,
        "utility": people.utility,
        "gaming": play.score - real,
        "improvement": real - honest,
    }
    return {name: _sum(values) for name, values in found.items()}


def _sum(values: Array) -> tuple[float, int]:
    if math.isnan(total := float(values.sum())):
        values = values[~np.isnan(values)]
        total = float(values.sum())
    return total, len(values)


def by_group(periods: pd.DataFrame) -> pd.DataFrame | None:
    """A period table's WhoPays columns as means over periods, by learner and group."""
    prefix = next(
        (
            name.removesuffix("manipulation")
            for name in periods.columns
            if name.endswith("_manipulation") and name.replace("manipulation", "gaming") in periods
        ),
        None,
    )
    if prefix is None:
        return None
    names = [name for name in periods.columns if name.startswith(prefix)]
    rows: dict[tuple[str, str], dict[str, float]] = {}
    for learner, means in periods.groupby("learner", sort=False)[names].mean().iterrows():
        for name, mean in means.items():
            measure, _, group = name.removeprefix(prefix).partition(BY)
            rows.setdefault((learner, group or "everyone"), {})[measure] = mean
    table = pd.DataFrame(rows.values(), index=pd.MultiIndex.from_tuples(rows))
    return table.rename_axis(["learner", "group"]).dropna(axis=1, how="all")
