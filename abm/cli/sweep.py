"""`abm sweep`"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from abm.cli import options, output
from abm.errors import RunError

Grid = Annotated[
    list[str] | None,
    typer.Option(metavar="KEY=V1,V2", help="A setting, agents or periods; repeat for more keys."),
]
Workers = Annotated[
    int | None, typer.Option(help="Processes; 0 works in this one. [default: one a core]")
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on this dask cluster instead.")
]
MOST_FAILURES = 5


def sweep(
    scenario: options.ScenarioName,
    grid: Grid = None,
    learner: options.LearnerNames = None,
    agents: options.Agents = None,
    periods: options.Periods = None,
    seed: options.Seed = 0,
    replicates: options.Replicates = 1,
    settings: options.Settings = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    threads: options.Threads = 1,
    trace: options.Trace = "100",
    oracle: options.Oracle = True,
    out: options.Out = None,
    as_json: options.Json = False,
) -> None:
    """Run a grid of settings. After an interruption, the same command does what is missing."""
    from abm.cli.comparison import print_results
    from abm.experiments.run import Options
    from abm.experiments.sweeps import Plan, run_plan

    assert threads is not None
    chosen = Options(agents, periods, seed, replicates, threads, options.value(trace), oracle)
    plan = Plan(scenario, options.grid(grid), options.settings(settings), chosen)
    with output.working() as progress:
        plan = plan.checked(learner or None)
        folder = out or Path("outputs", plan.name)
        results = run_plan(plan, folder, workers, scheduler, progress)
    print_results(results, as_json)
    if not as_json:
        print(f"\nResults are in {folder}")
    if failures := results.manifest["failures"]:
        for failure in failures[:MOST_FAILURES]:
            keys = ("learner", "replicate", *results.manifest["grid"])
            which = ", ".join(f"{key}={failure[key]}" for key in keys)
            print(f"Failed ({which}): {failure['error']}", file=sys.stderr)
        raise RunError(
            f"{len(failures):,} of {plan.size:,} runs failed. {folder / 'manifest.json'} has every"
            " cause, and the same command tries them again."
        )
