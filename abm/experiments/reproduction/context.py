"""What every experiment of the reproduction shares: its size, its simulations and its folder."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from abm._io.files import atomically
from abm._io.page import Page
from abm._numerics.arrays import Array, plain
from abm.core.offer import Offer
from abm.experiments.reproduction.findings import Finding
from abm.learning.learner import Learner
from abm.oracle.mean_field import MeanField
from abm.scenario.scenario import Scenario
from abm.simulation.model import Simulation

FORMAT = 1
"""The version of results.json."""


@dataclass
class Context:
    """One call of `reproduce`: its options, and the findings and figures so far."""

    folder: Path | None
    quick: bool
    seed: int = 0
    threads: int = 1
    rows: list[dict[str, object]] = field(default_factory=list)
    figures: list[tuple[Figure, str]] = field(default_factory=list)
    complete: bool = False

    def size[T](self, quick: T, full: T) -> T:
        return quick if self.quick else full

    def simulate(
        self, world: Scenario, learner: Learner, agents: int, periods: int, replicate: int = 0
    ) -> Simulation:
        model = Simulation(
            world, learner, agents=agents, seed=self.seed, replicate=replicate, threads=self.threads
        )
        if periods:
            model.run(periods)
        return model

    def report(self, source: str, *findings: Finding) -> None:
        self.rows += [{"source": source, **f._asdict(), "agrees": f.agrees} for f in findings]

    def save(self, name: str, axes: Axes, data: pd.DataFrame, caption: str) -> None:
        """A figure for the screen and for print, and the numbers behind it."""
        figure = axes.figure
        assert isinstance(figure, Figure)
        for each in figure.axes:
            if each.get_yscale() == "log" and each.get_ylim()[1] < 50 * each.get_ylim()[0]:
                each.yaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5)))
                each.yaxis.set(major_formatter="{x:g}", minor_formatter=NullFormatter())
        if self.folder:
            for kind in ("png", "pdf"):
                with atomically(self.folder / f"{name}.{kind}") as draft:
                    figure.savefig(draft, format=kind, dpi=160)
            with atomically(self.folder / f"{name}.csv") as draft:
                data.to_csv(draft, index=False)
        self.figures.append((figure, caption))

    def finish(self) -> pd.DataFrame:
        table = pd.DataFrame(self.rows)
        if self.folder:
            about = {
                "format": FORMAT,
                "complete": self.complete,
                "quick": self.quick,
                "seed": self.seed,
            }
            with atomically(self.folder / "results.json") as draft:
                draft.write_text(json.dumps(plain(about | {"results": self.rows}), indent=2))
            with atomically(self.folder / "results.csv") as draft:
                table.to_csv(draft, index=False)
            self._page(table).write(self.folder / "results.html")
        return table

    def _page(self, table: pd.DataFrame) -> Page:
        facts = {"agree": f"{table['agrees'].sum()} of {len(table)}", "seed": self.seed}
        lead = "Munro (2022), and Sahoo and Wager, run again" + self.size(" at a small size.", ".")
        if not self.complete:
            lead += " The run was cut short, so some results are missing."
        page = Page("The papers, reproduced", lead, facts)
        page.section("Results")
        shown = table.drop(columns=["published", "low", "high", "note"])
        page.table(shown.rename(columns={"claim": "published"}))
        for row in table[table["note"] != ""].itertuples():
            page.text(f"{row.result}: {row.note}")
        page.section("Figures")
        for figure, caption in self.figures:
            page.figures(figure, caption=caption)
        return page


def panels(count: int, **options: bool) -> list[Axes]:
    """The axes of a new figure, side by side."""
    figure = Figure(figsize=(max(4.1 * count, 5.6), 3.4))
    return list(figure.subplots(1, count, squeeze=False, **options)[0])  # type: ignore[call-overload]


def steps(model: Simulation) -> Array:
    """The rule after each step, β̂¹ to β̂ᵀ: (periods, parameters)."""
    return np.array([*(offer.params for offer in model.offers[1:]), model.planner.state["params"]])


def objectives(field: MeanField, rules: Array) -> Array:
    """The long-run objective of each row of `rules`."""
    return np.array([field.steady_state(Offer(params)).objective for params in rules])
