"""Sweeps: a grid of settings, times learners and replicates, on processes or a cluster."""

import io
import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import loky

from abm.bench import Learners
from abm.errors import InputError, RunError, require_count
from abm.loading import ScenarioLike
from abm.results.records import Keep, Record
from abm.results.replay import require_room
from abm.results.store import Results, load
from abm.runs import Options, Progress
from abm.sweeps.dispatch import outcomes
from abm.sweeps.folder import opened
from abm.sweeps.plan import SAMPLE, Plan
from abm.sweeps.pools import Cluster, Here, Pool, Processes
from abm.sweeps.worker import Failure


def sweep(
    scenario: ScenarioLike,
    grid: Mapping[str, Iterable[Any]] | None = None,
    learners: Learners = None,
    *,
    settings: Mapping[str, Any] | None = None,
    agents: int | None = None,
    periods: int | None = None,
    seed: int = 0,
    replicates: int = 1,
    threads: int = 1,
    trace: Keep = SAMPLE,
    workers: int | None = None,
    scheduler: str | None = None,
    out: str | Path | None = None,
    progress: Progress | None = None,
) -> Results:
    """`run` for every combination of the values in `grid`, whose keys are settings, `"agents"` or
    `"periods"`.

    `workers` is a number of processes, by default one a core; 0 means this process. `scheduler` is
    the address of a dask cluster to use instead. With `out`, each run is stored as it ends, and the
    same call again does only what is missing. Runs that fail are in the result's `failures`.
    """
    options = Options(agents, periods, seed, replicates, threads, trace)
    plan = Plan(scenario, grid or {}, settings or {}, options).checked(learners)
    results = carry_out(plan, out, workers, scheduler, progress)
    if failures := results.manifest["failures"]:
        warnings.warn(
            f"{len(failures)} run(s) failed: see `failures`. The first: {failures[0]['error']}",
            stacklevel=2,
        )
    return results


def carry_out(
    plan: Plan,
    out: str | Path | None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> Results:
    if scheduler is not None and workers is not None:
        raise InputError("Give workers or a scheduler, not both: a cluster has its own workers.")
    workers = max(loky.cpu_count() // plan.options.threads, 1) if workers is None else workers
    require_count("workers", workers, least=0)
    if plan.options.trace == "all":
        require_room(out, plan.agent_periods)

    def do(runs: list[int], keep: Callable[[int, bytes], None]) -> list[dict[str, Any]]:
        if not runs:
            return []
        with closing(_pool(plan, min(workers, len(runs)), scheduler)) as pool:
            return _collect(plan, pool, sorted(runs, key=plan.world), keep, progress)

    if out is None:
        packed: dict[int, bytes] = {}
        failures = do(list(range(plan.size)), packed.__setitem__)
        _require_some(plan, failures)
        records = [Record.unpack(io.BytesIO(packed.pop(run))) for run in sorted(packed)]
        outcome = {"state": "partial" if failures else "complete", "failures": failures}
        return Results.gather(plan.manifest | outcome, records, plan.setup)

    with opened(Path(out), plan) as folder:
        try:
            failures = do(folder.missing(), folder.add)
            folder.finish(failures)
        except (KeyboardInterrupt, RunError, OSError) as error:
            error.add_note(f"Finished runs are in {out}: the same command does the rest.")
            raise
        _require_some(plan, failures)
        return replace(load(out), setup=plan.setup)


def _require_some(plan: Plan, failures: list[dict[str, Any]]) -> None:
    if len(failures) == plan.size:
        raise RunError(f"Every run failed. The first: {failures[0]['error']}")


def _pool(plan: Plan, workers: int, scheduler: str | None) -> Pool:
    if scheduler is not None:
        return Cluster(plan, scheduler)
    return Processes(plan, workers) if workers else Here(plan)


def _collect(
    plan: Plan,
    pool: Pool,
    runs: list[int],
    keep: Callable[[int, bytes], None],
    progress: Progress | None,
) -> list[dict[str, Any]]:
    """Store each run as it ends. Returns those that failed."""
    failures, done = [], 0
    for news in outcomes(pool, runs):
        if news:
            run, outcome = news
            done += 1
            if isinstance(outcome, Failure):
                failures.append(plan.keys(run) | outcome._asdict())
            else:
                keep(run, outcome)
        if progress:
            label = f"{plan.size - len(runs) + done:,} of {plan.size:,} runs"
            label += f", {len(failures):,} failed" if failures else ""
            progress(label if pool.lanes() else "waiting for a worker", done, len(runs))
    return sorted(failures, key=lambda failure: failure["run"])
