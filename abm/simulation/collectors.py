"""The period table, kept in Mesa's DataCollector."""

import copy
import functools
from collections.abc import Iterable, Mapping
from typing import Any

import mesa
import numpy as np
import pandas as pd

from abm._numerics.arrays import Array
from abm.core.batch import Batch
from abm.errors import InputError
from abm.learning.learner import ESTIMATES, GAIN, State
from abm.scenario.scenario import Scenario
from abm.scenario.statistics import VIOLATION
from abm.simulation.missed import missed_in
from abm.simulation.period import Period

QUANTILES = (10, 25, 50, 75, 90)
BUILT_IN = ("period", "agents", "param", "realised_objective", "cutoff", "expected_cutoff", "score")
GAIN_COLUMNS = {name: f"estimated_{name}" for name in GAIN}
RESERVED = {*BUILT_IN, *ESTIMATES, *GAIN_COLUMNS.values(), "objective", "regret", "deployed_regret"}
RESERVED |= {"missed_moves", "run", "learner", "seed", "replicate"}


def require_free_names(scenario: Scenario, reporters: Iterable[str] = ()) -> None:
    """Refuse a name of the user's that another column of the period table may need."""
    cleared = [name for name in scenario.allocation.statistics if name != "cutoff"]
    taken = {*RESERVED, *(VIOLATION + name for name in scenario.bounds)}
    for kind, names in (
        ("statistic", [*cleared, *scenario.declared.names]),
        ("collector", scenario.collectors),
        ("reporter", reporters),
    ):
        for name in taken.intersection(names):
            raise InputError(
                f"The period table keeps the name '{name}' for another column: rename your {kind}."
                f" The names that are taken are {', '.join(sorted(taken))}."
            )
        taken.update(names)


class PeriodCollector(mesa.DataCollector):
    """Keeps a row for each period, beside whatever Mesa's own reporters collect.

    A scenario's collector returns a number, or a dict or array of them, which becomes several
    columns.
    """

    def __init__(
        self,
        scenario: Scenario,
        model_reporters: Mapping[str, Any] | None = None,
        agent_reporters: Mapping[str, Any] | None = None,
    ) -> None:
        policy, self._extra = scenario.policy, scenario.collectors
        require_free_names(scenario, model_reporters or ())
        own = [name for name in scenario.statistic_names if name != "cutoff"]
        self._bounds = scenario.bounds
        self._rows: list[dict[str, Any]] = []
        tables = {"periods": [*BUILT_IN, *own, *self._extra, *ESTIMATES, *GAIN_COLUMNS.values()]}
        tables["periods"].append("missed_moves")
        super().__init__(model_reporters, agent_reporters, tables=tables)
        self._labels = dict.fromkeys(("param", *ESTIMATES), policy.names)
        self._labels["score"] = tuple(f"q{quantile}" for quantile in QUANTILES)
        self._shape = (policy.size,)
        self._row: dict[str, Any] = {}

    @property
    def tables(self) -> dict[str, dict[str, list[Any]]]:
        """Mesa's, by column. Rows join them only when they are read, which is far quicker."""
        rows, self._rows = self._rows, []
        for name, column in self._tables.get("periods", {}).items():
            column.extend([row.get(name) for row in rows])
        return self._tables

    @tables.setter
    def tables(self, tables: dict[str, dict[str, list[Any]]]) -> None:
        self._tables = tables

    def observe(self, period: Period) -> None:
        """Begin the period's row, before the learner is told."""
        self.begin_row(period.seen, period.mean, score_quantiles(period.scores, period.agents))
        self._row["missed_moves"] = missed_in(period)
        for name, collect in self._extra.items():
            # A slice would keep its whole batch alive, and a dict might be changed later.
            found = collect(period)
            flat = type(found) is dict and all(isinstance(it, float) for it in found.values())
            self._row[name] = dict(found) if flat else copy.deepcopy(found)

    def begin_row(self, seen: Batch, mean: float, quantiles: Array) -> None:
        """With what is public: the batch, its `mean` objective and its scores' `quantiles`."""
        self._row = {
            "period": seen.period,
            "agents": len(seen.value),
            "param": seen.offer.params,
            "realised_objective": mean,
            "cutoff": seen.cutoff,
            "expected_cutoff": seen.expected_cutoff,
            "score": quantiles,
            **seen.statistics,
        }

    def record(self, model: mesa.Model, state: State) -> None:
        """Finish the row with what the learner made of the period, and run Mesa's reporters."""
        for name in ESTIMATES:
            if name in state:
                values = self._row[name] = np.array(state[name])
                if values.shape != self._shape:
                    raise InputError(f"A learner's '{name}' must hold a number for each parameter.")
        if GAIN[0] in state:
            self._row.update((title, state.get(name)) for name, title in GAIN_COLUMNS.items())
        self._rows.append(self._row)
        if self.model_reporters or self.agent_reporters:
            super().collect(model)

    def collect(self, model: mesa.Model) -> None:
        """Nothing: the simulation has collected each period already, and once is enough."""

    def get_model_vars_dataframe(self) -> pd.DataFrame:
        """The period table."""
        return pd.DataFrame(self.columns())

    def columns(self) -> dict[str, Any]:
        """Those of the period table, each as a list or an array."""
        columns: dict[str, Any] = {}
        for name, values in self.tables["periods"].items():
            example: Any = next((value for value in values if value is not None), None)
            if isinstance(example, Mapping):
                wide = pd.DataFrame([value or {} for value in values])
                columns |= {f"{name}_{label}": wide[label].to_numpy() for label in wide}
            elif np.ndim(example):
                gap = np.full(np.shape(example), np.nan)
                try:
                    rows = np.array([gap if value is None else value for value in values])
                except ValueError:
                    advice = f"The collector '{name}' must give as many numbers each time."
                    raise InputError(advice) from None
                rows = rows.reshape(len(values), -1)
                labels = self._labels.get(name, range(1, rows.shape[1] + 1))
                columns |= {f"{name}_{label}": rows[:, j] for j, label in enumerate(labels)}
            elif example is not None:
                columns[name] = values
        for name, bound in self._bounds.items() if columns else ():
            columns[VIOLATION + name] = bound.violation(np.array(columns[name]))
        return columns | self.model_vars


def score_quantiles(scores: Array, agents: int) -> Array:
    """Of the `scores` of a batch of so many `agents`, or of each row of them. Sorting is dear, so
    it is done in single precision and on a sample of a large batch."""
    ranked = scores[..., :: 4 if agents >= 4096 else 1].astype(np.float32)
    ranked.sort()
    if not ranked.size:
        return np.full(len(QUANTILES), np.nan)
    return ranked.take(_ranks(ranked.shape[-1]), axis=-1)


@functools.lru_cache(maxsize=64)
def _ranks(size: int) -> Array:
    return np.array(QUANTILES) * size // 100
