"""Sweeps: many settings, times learners and replicates, on processes or a cluster."""

import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from abm.experiments.replicates import Progress
from abm.experiments.run import Options
from abm.experiments.runner import Learners
from abm.experiments.sweeps.earlier import Earlier
from abm.experiments.sweeps.plan import Plan
from abm.experiments.sweeps.points import Points, chosen_points
from abm.experiments.sweeps.running import run_plan
from abm.experiments.sweeps.sampling import Ranges, Sample
from abm.results.records import Keep
from abm.results.store import Results
from abm.scenario.calibrated import Calibrated
from abm.scenario.loading import ScenarioLike
from abm.tables import Source


def sweep(
    scenario: ScenarioLike,
    grid: Mapping[str, Iterable[Any]] | None = None,
    learners: Learners = None,
    *,
    points: Source | Calibrated | None = None,
    ranges: Ranges | None = None,
    samples: int | None = None,
    design: str | None = None,
    settings: Mapping[str, Any] | None = None,
    agents: int | None = None,
    periods: int | None = None,
    seed: int = 0,
    replicates: int = 1,
    threads: int = 1,
    trace: Keep = 100,
    oracle: bool = True,
    workers: int | None = None,
    scheduler: str | None = None,
    out: str | Path | None = None,
    progress: Progress | None = None,
) -> Results:
    """Do what `abm.run` does for many values of some settings, on several processes.

    Args:
        scenario: A name from `abm.catalogue()`, the path of a .py file, a function that returns an
            `abm.Scenario`, or a scenario that is built already.
        grid: The values of each key, which is a setting, "agents" or "periods". Every
            combination is run, and at each of the points if there are any.
        learners: Names, or a dict from names to learners. By default the usual ones that apply.
        points: A DataFrame or a file, with a column for each key and a row for each point. A
            `Calibration`, or its file, gives draws from its uncertainty.
        ranges: In place of `points`, each key's `(low, high)` or `abm.Range`, to be sampled.
        samples: How many points to draw from the ranges or the calibration; by default 64.
        design: How to spread them: "sobol", the default, or "latin" for a Latin hypercube.
        settings: Those that are the same in every run.
        agents: How many a period has; by default the scenario's number.
        periods: How many to play; by default the scenario's number.
        seed: The same seed gives the same people.
        replicates: How many times to run each learner in each cell, on different people.
        threads: How many each run uses. It changes no result.
        trace: How many agents to store in the first, middle and last periods, or "all".
        oracle: Whether to work out the optimum and regret. If not, they are NaN.
        workers: How many processes to use; by default one a core. 0 means this process.
        scheduler: The address of a dask cluster, to use in place of `workers`.
        out: A folder in which each run is stored as it ends. The same call again does only what is
            missing there, and so does one with more replicates, points, values or learners.
        progress: A function that is told a label, the runs done and their total.

    Returns:
        `Results`. Runs that failed are in its `failures`, and cause a warning.

    Example:
        grid = {"agents": [100, 200]}
        results = abm.sweep("pricing", grid, "naive", periods=3, workers=0)
        results.summary()
    """
    options = Options(agents, periods, seed, replicates, threads, trace, oracle)
    chosen = continued(chosen_points(points, ranges, samples, design), out)
    grid = {} if grid is None else grid
    plan = Plan(scenario, grid, settings or {}, options).checked(learners, chosen)
    notices: list[str] = []
    results = run_plan(plan, out, notices.append, workers, scheduler, progress)
    if failures := results.manifest["failures"]:
        notices.append(
            f"{len(failures)} run(s) failed: see `failures`. The first: {failures[0]['error']}"
        )
    for notice in notices:
        warnings.warn(notice, stacklevel=2)
    return results


def continued(points: Points, out: str | Path | None) -> Points:
    """`points`, which if they are sampled begin with those that the sweep in `out` has drawn."""
    if isinstance(points, Sample) and out is not None and (earlier := Earlier.find(Path(out))):
        return points.continuing(earlier.manifest.get("sample"))
    return points
