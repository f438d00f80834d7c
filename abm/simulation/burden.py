"""Who pays for gaming: collectors, overall and by group."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd

from abm._numerics.arrays import Array, same_for_all
from abm._numerics.blocks import each_block
from abm._numerics.sums import total_among
from abm.agents.agent import Agent
from abm.core.clearing import BatchScores, Clearing
from abm.scenario.statistics import BY
from abm.simulation.buffer import gathered
from abm.simulation.people import People
from abm.simulation.period import Period

type Measures = dict[str, tuple[Array, Array | None]]
"""For each measure, every agent's value, and a mask of those to whom it applies unless all."""
type Members = dict[str, Array]
"""A mask for each group's name."""
type Sums = dict[str, tuple[float, int]]
"""For each measure, its total and the number of agents to whom it applies."""

MEASURES = {"manipulation", "moved", "cost", "utility", "gaming", "improvement", "accepted"}
MEASURES |= {"burden", "shut_out", "error", "false_acceptance", "false_rejection", "displaced"}
EVERYONE = "everyone"


@dataclass(frozen=True)
class WhoPays:
    """A collector of who pays for gaming: manipulation, its cost, errors and social burden.

    Each is a mean over agents, overall and by group. Where there are several levels of treatment,
    any but the lowest counts as being accepted.

    Args:
        qualified: A function of a block of agents, which says who deserves to be accepted. By
            default it is those whom the planner gains by accepting and, under competition, only as
            many of the best as get in, with any who are just as good as the last of them.

    Example:
        from dataclasses import replace

        scenario = replace(abm.load_scenario("admissions"), collectors={"who": abm.WhoPays()})
        model = abm.Simulation(scenario, abm.Learner(), agents=500)
        model.run(2)
        model.table()["who_burden"]
    """

    qualified: Callable[[Agent], Array] | None = None
    takes_groups_joined: ClassVar[bool] = True

    def __call__(self, period: Period) -> dict[str, float]:
        def measure(block: slice) -> list[tuple[Members, dict[str, Sums], _Standing | None]]:
            return [
                (members, _totals(_of_reports(people), members), self._standing(people))
                for people, members in period.joined(block)
            ]

        parts = [part for block in each_block(measure, period.agents) for part in block]
        benchmarks = self._benchmarks(period, [standing for _, _, standing in parts if standing])
        pieces: dict[str, list[Sums]] = {"": []}
        for members, totals, standing in parts:
            more = _totals(standing.measures(*benchmarks), members) if standing else {}
            for group, own in totals.items():
                own |= more.get(group, {})
                pieces[""].append(own)
                if len(period.context.belief_states) > 1:
                    pieces.setdefault(BY + group, []).append(own)
        return {
            name + suffix: total / count if count else math.nan
            for suffix, own in pieces.items()
            for name, (total, count) in reduce(_added, own).items()
        }

    def _standing(self, people: People) -> "_Standing | None":
        responses, context, size = people.responses, people.context, len(people.responses.score)
        if (levels := context.world.allocation.levels) is None:
            return None
        if self.qualified:
            worth = self.qualified(responses.after)
        else:
            treatments = (same_for_all(level, size) for level in levels[:2])
            out, inside = (people.value_of(each, people.outcome_at(each)) for each in treatments)
            worth = inside - out
        honest, accepted = people.honest_score - responses.shift, people.treatment != levels[0]
        return _Standing(responses.part.who, worth, honest, accepted, people.burden)

    def _benchmarks(
        self, period: Period, standings: list["_Standing"]
    ) -> tuple[float, float, Clearing]:
        """The least worth that qualifies, and the cutoff and clearing if all were honest. Under
        competition they depend on everybody, and the period's own lottery breaks ties of scores."""
        allocation = period.context.world.allocation
        least_worth, honest = -math.inf, Clearing()
        if allocation.competitive and standings:
            scores = gathered([(each.who, each.honest) for each in standings])
            honest = allocation.cleared(BatchScores(scores, period.lottery))
            if not self.qualified:
                seats = sum(np.count_nonzero(each.accepted) for each in standings)
                worths = np.concatenate([each.worth for each in standings])
                least_worth = np.partition(worths, -seats)[-seats] if seats else math.inf
        return least_worth, allocation.lowest_cutoff(honest.statistics), honest


class _Standing(NamedTuple):
    """What is kept of each agent until it is known who is qualified."""

    who: slice | Array
    worth: Array
    honest: Array
    """The score without manipulating, less the agent's own shift of the cutoff."""
    accepted: Array
    burden: Array

    def measures(self, least_worth: float, honest_cutoff: float, honest: Clearing) -> Measures:
        deserved = honest.break_ties(self.honest, self.who) >= honest_cutoff
        qualified = (self.worth > 0) & (self.worth >= least_worth)
        accepted, burden = self.accepted, self.burden
        return {
            "accepted": (accepted, None),
            "burden": (burden, qualified & (burden < np.inf)),
            "shut_out": (burden == np.inf, qualified & (burden >= 0)),
            "error": (accepted != qualified, None),
            "false_acceptance": (accepted, ~qualified),
            "false_rejection": (~accepted, qualified),
            "displaced": (deserved & ~accepted, qualified),
        }


def _of_reports(people: People) -> Measures:
    responses = people.responses
    honest = real = people.true_score
    if responses.after is not people.agents:
        real = responses.offered.score(people.truth + people.real_change)
    found = {
        "manipulation": people.manipulation,
        "moved": people.manipulation > 0,
        "cost": people.cost,
        "utility": people.utility,
        "gaming": responses.score - real,
        "improvement": real - honest,
    }
    return {name: (values, None) for name, values in found.items()}


def _totals(measures: Measures, members: Members) -> dict[str, Sums]:
    """The sums of each group."""
    return {
        group: {
            name: total_among(values, mask if among is None else mask & among)
            for name, (values, among) in measures.items()
        }
        for group, mask in members.items()
    }


def _added(one: Sums, other: Sums) -> Sums:
    return {name: (total + other[name][0], n + other[name][1]) for name, (total, n) in one.items()}


def columns_of(periods: pd.DataFrame) -> dict[str, tuple[str, str]]:
    """The measure and the group of each of a period table's WhoPays columns."""
    prefixes = (name.removesuffix("gaming") for name in periods if name.endswith("_gaming"))
    prefix = next((each for each in prefixes if f"{each}manipulation" in periods), None)
    if prefix is None:
        return {}
    names = (name for name in periods if name.startswith(prefix))
    parts = {name: name.removeprefix(prefix).partition(BY) for name in names}
    return {
        name: (measure, group or EVERYONE)
        for name, (measure, _, group) in parts.items()
        if measure in MEASURES
    }


def by_group(periods: pd.DataFrame, keys: Sequence[str] = ("learner",)) -> pd.DataFrame | None:
    """A period table's WhoPays columns as means over periods, by the `keys` and by group."""
    if not (columns := columns_of(periods)):
        return None
    means = periods.groupby(list(keys), sort=False)[list(columns)].mean()
    means.columns = pd.MultiIndex.from_tuples(columns.values(), names=[None, "group"])
    table = means.stack("group", future_stack=True).dropna(how="all").dropna(axis=1, how="all")
    return None if table.empty else table
