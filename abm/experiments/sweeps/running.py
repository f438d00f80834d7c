"""Doing the runs of a plan on a pool, and keeping them in memory or in a folder."""

import io
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import loky

from abm.errors import InputError, RunError, require_count
from abm.experiments.replicates import Progress
from abm.experiments.sweeps.cluster import Cluster
from abm.experiments.sweeps.dispatch import outcomes
from abm.experiments.sweeps.folder import Notify, open_folder
from abm.experiments.sweeps.plan import Plan
from abm.experiments.sweeps.pools import InProcess, NoWorkers, Pool, Processes
from abm.experiments.sweeps.reads import Reads, changed
from abm.experiments.sweeps.worker import Failure, Finished
from abm.results.records import Record
from abm.results.saving import require_room
from abm.results.store import Results, load


class _AgentsDiffer(InputError):
    """The workers do not simulate what this process would."""


def run_plan(
    plan: Plan,
    out: str | Path | None,
    notify: Notify,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> Results:
    """Do the runs of a checked `plan` that `out` lacks. `notify` is told if finished ones have to
    change. The other arguments are `sweep`'s."""
    if scheduler is not None and workers is not None:
        raise InputError("Give workers or a scheduler, not both: a cluster has its own workers.")
    workers = max(loky.cpu_count() // plan.options.threads, 1) if workers is None else workers
    require_count("workers", workers, least=0)
    if plan.options.trace == "all":
        require_room(out, plan.agent_periods)

    def do_runs(
        runs: list[int], keep: Callable[[int, bytes], None], reads: Reads
    ) -> list[dict[str, Any]]:
        if not runs:
            return []
        with closing(_pool(plan, min(workers, len(runs)), scheduler)) as pool:
            return _collect(plan, pool, sorted(runs, key=plan.scenario_key), keep, reads, progress)

    if out is None:
        packed: dict[int, bytes] = {}
        failures = do_runs(list(range(plan.size)), packed.__setitem__, plan.manifest["reads"])
        _require_some(plan, failures)
        records = [Record.unpack(io.BytesIO(packed.pop(run))) for run in sorted(packed)]
        outcome = {"state": "partial" if failures else "complete", "failures": failures}
        return Results.from_records(plan.manifest | outcome, records, plan.setup)

    with open_folder(Path(out), plan, notify) as folder:
        missing = folder.missing()
        try:
            failures = do_runs(missing, folder.add, folder.reads)
            folder.finish(failures)
        except _AgentsDiffer:
            folder.discard(missing)  # those that ended sooner are no more to be trusted
            raise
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
    return Processes(plan, workers) if workers else InProcess(plan)


def _collect(
    plan: Plan,
    pool: Pool,
    runs: list[int],
    keep: Callable[[int, bytes], None],
    reads: Reads,
    progress: Progress | None,
) -> list[dict[str, Any]]:
    """Store each run as it ends, and add the files that it read to `reads`. Returns the runs that
    failed."""
    failures, left = [], set(runs)
    try:
        for ended in outcomes(pool, runs):
            if ended:
                run, outcome = ended
                left.remove(run)
                if isinstance(outcome, Failure):
                    failures.append(plan.keys(run) | outcome._asdict())
                else:
                    _require_same_files(outcome, reads)
                    if pool.parallel:
                        _require_same_agents(plan, run, outcome)
                    keep(run, outcome.record)
            if progress:
                label = f"{plan.size - len(left):,} of {plan.size:,} runs"
                label += f", {len(failures):,} failed" if failures else ""
                label = label if pool.slots() else "waiting for a worker"
                progress(label, len(runs) - len(left), len(runs))
    except NoWorkers as error:
        failures += [plan.keys(run) | Failure(str(error))._asdict() for run in left]
    return sorted(failures, key=lambda failure: failure["run"])


def _require_same_files(finished: Finished, known: Reads) -> None:
    """Every run must read the same under one name, and the same as this process would."""
    new = {name: sha256 for name, sha256 in finished.reads.items() if name not in known}
    other = [name for name, sha256 in finished.reads.items() if known.get(name, sha256) != sha256]
    if names := other or changed(new):
        raise RunError(
            f"A run read another '{names[0]}' than the sweep has: the file has changed, or a worker"
            " has its own. A file that a setting names is sent to every worker."
        )
    known |= new


def _require_same_agents(plan: Plan, run: int, finished: Finished) -> None:
    assert plan.first_cell is not None
    if run == plan.first_cell.run and not plan.first_cell.agrees_with(
        Record.unpack(io.BytesIO(finished.record))
    ):
        raise _AgentsDiffer(
            "A worker's agents differ from those of this process. Something that the scenario uses"
            " is not the same there, such as a variable of the environment or a library. Make it a"
            " setting, or use workers=0."
        )
