"""`Results`, which gives a user everything that can be done with a set of runs, and `load`."""

import html
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from abm.results import metrics
from abm.results.effects import effects
from abm.results.locks import claim_folder
from abm.results.saving import write_results
from abm.results.tables import RunTables
from abm.results.traces import trace

if TYPE_CHECKING:
    from mesa.agentset import AgentSet


class Results(RunTables):
    """The runs that `abm.run`, `abm.sweep` or `abm.load` gives. The column `run` joins the tables.

    Attributes:
        runs: A row for each run: its learner, final rule, objective and regrets.
        periods: A row for each period of each run. It is read when first used.
        agents: A row for each stored agent. It is read when first used.
        failures: A row for each run of a sweep that failed.
        manifest: What was run: the scenario, settings, seed and versions.
        folder: Where the results are stored, or None.
        records: The runs' own tables, while they are in memory.
        setup: A function from a run's number to its scenario and learners, or None once loaded.

    Example:
        results = abm.run("pricing", "naive", agents=100, periods=3)
        results.runs[["learner", "regret"]]
        results.periods[["period", "realised_objective"]]
    """

    def summary(self) -> pd.DataFrame:
        """The learners' means over replicates.

        Returns:
            A row for each cell of the grid and learner: the final `params`, the objectives and the
            regrets, each with its standard error.

        Example:
            results = abm.run("pricing", ["naive", "retrain"], agents=100, periods=3, replicates=2)
            results.summary()[["regret", "regret_se"]]
        """
        return metrics.summarise(self.runs, list(self.manifest["grid"]))

    def compare(
        self, against: str | None = None, measure: str | None = None, level: float = 0.95
    ) -> pd.DataFrame:
        """Each learner's difference from one of them, taken within replicates: on the same people.

        Args:
            against: The learner to subtract. By default the first that is not the oracle.
            measure: "regret", "deployed_regret", "objective" or "realised_objective". By default
                regret, or the realised objective where the oracle has no answer.
            level: The confidence level of Student's interval, which needs two replicates or more.

        Returns:
            A row for each cell and other learner: the `difference`, its `se`, `low` and `high`.

        Example:
            results = abm.run("pricing", ["naive", "retrain"], agents=100, periods=3, replicates=2)
            results.compare(against="naive")
        """
        return metrics.compare(self.runs, list(self.manifest["grid"]), against, measure, level)

    def effects(self, measure: str | None = None, level: float = 0.95) -> pd.DataFrame:
        """Rank a sweep's settings by how much they move a measure, for each learner.

        A setting's effect is the standard deviation of the measure when that setting alone varies
        over its values, without the replicates' noise. The effect need not be monotone.

        Args:
            measure: "regret", "deployed_regret", "objective", "realised_objective", "optimum", or a
                statistic's `mean_NAME` or `violation_NAME`. By default deployed regret, or the
                realised objective where the oracle has no answer.
            level: The confidence level of the interval, which needs two replicates or more.

        Returns:
            A row for each learner and setting, largest first: the `effect`, its `se`, `low` and
            `high`; the standard deviation between replicates at one point, as `noise`; and the
            numbers of `points` and `replicates` that were used.

        Example:
            grid = {"max_ability": [1, 3], "agents": [100, 200]}
            results = abm.sweep("pricing", grid, "naive", periods=2, replicates=2, workers=0)
            results.effects("realised_objective")
        """
        keys, scattered = list(self.manifest["grid"]), self.manifest.get("scattered", ())
        return effects(self.runs, keys, scattered, measure, level)

    def individuals(self, learner: str | None = None, **choice: Any) -> "AgentSet[Any]":
        """The agents that `abm.trace` would choose, as Mesa agents.

        Args:
            learner: Whose run to look at. By default the last learner's.
            **choice: Other arguments of `abm.trace`, such as `period` or `everyone`.

        Returns:
            A Mesa `AgentSet`, whose members have an attribute for each column.

        Example:
            results = abm.run("pricing", "naive", agents=100, periods=3)
            results.individuals().select(lambda buyer: buyer.gain > 0)
        """
        from abm.simulation.individuals import as_agent_set  # Mesa is slow to import

        return as_agent_set(trace(self, learner, **choice))

    def save(self, folder: str | Path) -> None:
        """Write the results, so that `abm.load` and the command line can read them.

        Args:
            folder: A new or empty one. Results are never overwritten.

        Example:
            results = abm.run("pricing", "naive", agents=100, periods=3)
            results.save("prices")
        """
        with claim_folder(folder):
            write_results(self, Path(folder))

    def __repr__(self) -> str:
        return f"{self._title}\n{self.summary()}"

    def _repr_html_(self) -> str:
        table = self.summary().dropna(axis="columns", how="all")
        table["params"] = [", ".join(f"{value:.4g}" for value in row) for row in table["params"]]
        shown = table.to_html(max_rows=60, float_format="{:.4g}".format, na_rep="")
        return f"<p><b>{html.escape(self._title)}</b></p>\n{shown}"

    @property
    def _title(self) -> str:
        planned = self.manifest["planned"]
        share = f" ({len(self.runs):,} of {planned:,} runs)" if len(self.runs) < planned else ""
        return f"Results of {self.manifest['scenario']}{share}"


def load(folder: str | Path) -> Results:
    """Read the results that a run or a sweep wrote.

    Args:
        folder: The `out` of that run or sweep.

    Returns:
        `Results`; of an unfinished sweep, those so far.

    Example:
        abm.run("pricing", "naive", agents=100, periods=3, out="prices")
        abm.load("prices").summary()
    """
    return Results.from_folder(folder)
