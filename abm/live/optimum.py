"""Finding the optimum in another process, so that the page stays quick and a search that is no
longer wanted can be ended."""

import math
from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

import cloudpickle

from abm._io.messages import explain
from abm._io.processes import WorkerProcess
from abm._numerics.arrays import Array
from abm.oracle.solution import solve
from abm.scenario.loading import ScenarioLike, Setup

IDLE_SECONDS = 120
"""After so long without work the process ends. The next search starts another."""


@dataclass(frozen=True, eq=False)
class Optimum:
    """The best constant rule of one world, as `abm solve` gives it. What is unknown is NaN."""

    params: Array | None = None
    objective: float = math.nan
    se: float = math.nan
    statistics: Mapping[str, float] = field(default_factory=dict)
    warning: str = ""


@dataclass(frozen=True, eq=False)
class Optima:
    """The search for each world's optimum, by the period in which that world begins."""

    searches: Mapping[int, Future[Optimum]] = field(default_factory=dict)

    def at(self, period: int) -> Optimum | None:
        """None while it is being looked for, or if nobody is looking."""
        start = max((start for start in self.searches if start <= period), default=None)
        if start is None or not (search := self.searches[start]).done():
            return None
        if error := search.exception():
            return Optimum(warning=f"The search for it failed: {error}")
        return search.result()


class Solver:
    """Looks for the optima of one scenario at a time."""

    def __init__(self) -> None:
        self._process: WorkerProcess | None = None
        self._optima = Optima()

    def start(self, source: ScenarioLike, setup: Setup) -> Optima:
        """Begin on the scenario that `source` made, and give up any earlier one."""
        searches = self._optima.searches.values()
        if any(not search.done() or search.exception() for search in searches):
            self.close()
        settings = {name: value for name, value in setup.settings.items() if "." not in name}
        starts = sorted({1, *(shock.period for shock in setup.scenario.shocks)})
        try:
            packed = cloudpickle.dumps((setup.file or source, settings))
        except Exception as error:  # each class refuses in its own way
            refused: Future[Optimum] = Future()
            advice = f"The scenario cannot be sent to another process ({error}). Put it in a file."
            refused.set_result(Optimum(warning=advice))
            return Optima({1: refused})
        self._process = self._process or WorkerProcess(idle=IDLE_SECONDS)
        self._optima = Optima({t: self._process.submit(_search, packed, t) for t in starts})
        return self._optima

    def close(self) -> None:
        if self._process:
            self._process.kill()
        self._process, self._optima = None, Optima()


def _search(packed: bytes, period: int) -> Optimum:
    try:
        source, settings = cloudpickle.loads(packed)
        found: dict[Any, Any] = solve(source, settings=settings, period=period).to_dict()
    except Exception as error:
        return Optimum(warning=explain(error))
    params = found["params"] if all(map(math.isfinite, found["params"])) else None
    statistics, warning = found.get("statistics", {}), found.get("warning") or ""
    return Optimum(params, found["objective"], found["objective_se"], statistics, warning)
