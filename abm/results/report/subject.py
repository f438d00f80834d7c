"""One point of a sweep, or a run's only one, with all that its sections need to know."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from abm._io.page import Cell
from abm.results import census, disclosure
from abm.results.census import Census
from abm.results.everybody import Everybody, Run
from abm.results.plots.choice import GridPoint
from abm.results.report.description import Description
from abm.scenario.loading import ScenarioLike
from abm.scenario.scenario import Scenario

EXPLORER_BUDGET = 200_000
"""About how many numbers an explorer may hold, at some seven bytes each."""


@dataclass
class Subject:
    """What a page says of the point `chosen`, and how much of its time and space that may take."""

    chosen: GridPoint
    description: Description
    individuals: bool
    source: ScenarioLike | None = None
    census_budget: float = census.BUDGET
    """How many agents' periods may be counted. With none, the scenario is not even built."""
    explorer_budget: float = EXPLORER_BUDGET
    """How many numbers its explorer may hold."""
    chart_stretches: int | None = None
    """If given, the point is shown briefly: it has no figures, and the browser draws its paths from
    the extremes of so many stretches each."""

    @property
    def brief(self) -> bool:
        return self.chart_stretches is not None

    @cached_property
    def everybody(self) -> Everybody:
        return Everybody(self.chosen.results, self.chosen.runs, self.source)

    @property
    def scenario(self) -> Scenario | None:
        return self.everybody.scenario if self.census_budget else None

    @cached_property
    def scope(self) -> tuple[range, list[Run]]:
        """The periods and the runs that every figure about people is taken over."""
        runs = self.chosen.runs.to_dict("records")
        return census.scope(runs, self.census_budget or census.BUDGET)

    @cached_property
    def census(self) -> Census | None:
        return census.take(self.everybody, *self.scope) if self.census_budget else None

    @property
    def whom(self) -> str:
        """Whom those figures are about, as in "all agents of periods 19 to 30, in 3 replicates"."""
        periods, runs = self.scope
        used, run = len({run["replicate"] for run in runs}), self.chosen.runs["replicate"].nunique()
        some = f"{used:,} of the {run:,}" if used < run else f"{used:,}"
        replicates = "one replicate" if run == 1 else f"{some} replicates"
        return f"all agents of {census.in_words(periods)}, in {replicates}"

    @cached_property
    def late_periods(self) -> pd.DataFrame:
        """The rows of the period table that are within the `scope`."""
        periods, runs = self.scope
        numbers = [run["run"] for run in runs]
        return self.chosen.results.read("periods", run=numbers, period=periods).to_pandas()

    @property
    def obstacle(self) -> str:
        """Why the agents cannot be rebuilt, as far as the page may say."""
        if self.everybody.quotes_the_scenario and not self.individuals:
            return "The scenario fails now; --individuals shows its message."
        return self.everybody.obstacle

    @property
    def colours(self) -> dict[str, str]:
        return {name: self.chosen.palette[name] for name in self.chosen.learners}

    def may_describe(self, agents: pd.DataFrame) -> bool:
        """Whether some `agents` of one period are enough people for the page to speak of them."""
        return self.individuals or disclosure.people(self.chosen, agents).sum() >= disclosure.FEWEST

    def groups_to_show(self, groups: Iterable[str]) -> list[str]:
        """Those of the `groups` that may be named and shown apart."""
        if self.individuals:
            return list(groups)
        groups, agents = list(groups), self.census.latest if self.census else None
        large = disclosure.large_groups(self.chosen, groups, agents) if groups else []
        return [group for group in groups if group in large]

    def parameter(self, name: str) -> str:
        """A parameter of the rule, in words."""
        label, manifest = self.description.label, self.chosen.results.manifest
        features = self.scenario.policy.features if self.scenario else manifest["features"]
        # The weights on features that have no names of their own are numbered as those are.
        feature = re.sub(r"^weight_(\d+)$", r"x_\1", name)
        return f"weight on {label(feature)}" if feature in features else label(name)

    def learner_cell(self, learner: str, note: str = "") -> Cell:
        return Cell(learner, note, self.chosen.palette[learner])
