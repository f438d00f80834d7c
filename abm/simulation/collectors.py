"""The period table, kept in Mesa's DataCollector."""

import copy
import functools
from collections.abc import Callable, Mapping
from typing import Any

import mesa
import numpy as np
import pandas as pd

from abm.arrays import Array
from abm.errors import InputError
from abm.learning.learner import ESTIMATES, State
from abm.policy import Policy
from abm.simulation.period import Period

QUANTILES = (10, 25, 50, 75, 90)
BUILT_IN = ("period", "agents", "param", "realised_objective", "cutoff", "expected_cutoff", "score")
RESERVED = {*BUILT_IN, *ESTIMATES, "objective", "regret", "deployed_regret"}
RESERVED |= {"run", "learner", "seed", "replicate"}


class Collectors:
    """A collector returns a number, or a dict or array of them, which becomes several columns."""

    def __init__(self, policy: Policy, extra: Mapping[str, Callable[[Period], Any]]) -> None:
        for name in RESERVED & extra.keys():
            raise InputError(f"The period table has a column '{name}': rename your collector.")
        self._extra = extra
        self._labels = dict.fromkeys(("param", *ESTIMATES), policy.names)
        self._labels["score"] = tuple(f"q{quantile}" for quantile in QUANTILES)
        self._shape = (policy.size,)
        self._row: dict[str, Any] = {}
        self.data = mesa.DataCollector(tables={"periods": [*BUILT_IN, *extra, *ESTIMATES]})

    def observe(self, period: Period) -> None:
        """Begin the period's row, before the learner is told."""
        seen = period.seen
        self._row = {
            "period": period.number,
            "agents": period.agents,
            "param": seen.offer.params,
            "realised_objective": period.mean,
            "cutoff": seen.cutoff,
            "expected_cutoff": seen.expected_cutoff,
            "score": _score_quantiles(period),
        }
        for name, collect in self._extra.items():
            # A slice would keep its whole batch alive, and a dict might be changed later.
            self._row[name] = copy.deepcopy(collect(period))

    def record(self, state: State) -> None:
        """Finish the row with what the learner made of the period."""
        for name in ESTIMATES:
            if name in state:
                values = self._row[name] = np.array(state[name])
                if values.shape != self._shape:
                    raise InputError(f"A learner's '{name}' must hold a number for each parameter.")
        self.data.add_table_row("periods", self._row, ignore_missing=True)

    def table(self) -> pd.DataFrame:
        columns: dict[str, Any] = {}
        for name, values in self.data.tables["periods"].items():
            example: Any = next((value for value in values if value is not None), None)
            if isinstance(example, Mapping):
                wide = pd.DataFrame([value or {} for value in values])
                columns |= {f"{name}_{label}": wide[label].to_numpy() for label in wide}
            elif np.ndim(example):
                gap = np.full(np.shape(example), np.nan)
                if any(value is not None and np.shape(value) != gap.shape for value in values):
                    raise InputError(f"The collector '{name}' must give as many numbers each time.")
                rows = np.array([gap if value is None else value for value in values])
                rows = rows.reshape(len(values), -1)
                labels = self._labels.get(name, range(1, rows.shape[1] + 1))
                columns |= {f"{name}_{label}": rows[:, j] for j, label in enumerate(labels)}
            elif example is not None:
                columns[name] = values
        return pd.DataFrame(columns)


def _score_quantiles(period: Period) -> Array:
    """Sorting is dear, so it is done in single precision and on a sample of a large batch."""
    step = 4 if period.agents >= 4096 else 1
    ranked = period.scores[::step].astype(np.float32)
    ranked.sort()
    return ranked[_ranks(len(ranked))]


@functools.lru_cache(maxsize=64)
def _ranks(size: int) -> Array:
    return np.array(QUANTILES) * size // 100
