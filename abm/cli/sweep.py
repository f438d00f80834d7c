"""`abm sweep`"""

import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from abm.cli import options, output
from abm.errors import InputError, RunError, unknown

if TYPE_CHECKING:
    from abm.experiments.sweeps.sampling import Range
    from abm.results.store import Results

Grid = Annotated[
    list[str] | None,
    typer.Option(metavar="KEY=V1,V2", help="A setting, agents or periods; repeat for more keys."),
]
Points = Annotated[
    str | None,
    typer.Option(
        metavar="FILE", help="A table with a row for each point, or a calibration's file."
    ),
]
Ranges = Annotated[
    list[str] | None,
    typer.Option(
        "--range",
        metavar="KEY=LOW:HIGH",
        help="A key to sample; add :log for a log scale, :whole for whole numbers. Repeatable.",
    ),
]
Samples = Annotated[
    int | None,
    typer.Option(help="Points to draw from the ranges or the calibration. [default: 64]"),
]
Design = Annotated[
    str | None, typer.Option(metavar="sobol|latin", help="How to spread them. [default: sobol]")
]
Rank = Annotated[
    str | None,
    typer.Option(
        metavar="MEASURE",
        help="Rank the settings by their effect on this; with --json, print only that ranking.",
    ),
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
    points: Points = None,
    ranges: Ranges = None,
    samples: Samples = None,
    design: Design = None,
    rank: Rank = None,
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
    """Run a grid, a table of points or a sample of ranges, and rank the settings by their effect.

    After an interruption, the same command does what is missing. So does a larger sweep that is
    given the same --out.
    """
    from abm.cli.comparison import print_results
    from abm.experiments.run import Options
    from abm.experiments.sweeps import continued
    from abm.experiments.sweeps.plan import Plan
    from abm.experiments.sweeps.points import chosen_points
    from abm.experiments.sweeps.running import run_plan
    from abm.results.effects import PREFIXES, RANKED

    assert threads is not None
    if rank is not None and rank not in RANKED and not rank.startswith(PREFIXES):
        raise unknown("measure", rank, [*RANKED, *(f"{prefix}NAME" for prefix in PREFIXES)])
    chosen = Options(agents, periods, seed, replicates, threads, options.value(trace), oracle)
    plan = Plan(scenario, options.grid(grid), options.settings(settings), chosen)
    wanted = continued(chosen_points(points, _ranges(ranges), samples, design), out)
    with output.working() as progress:
        plan = plan.checked(learner or None, wanted)
        folder = out or Path("outputs", plan.name)
        results = run_plan(plan, folder, _notify, workers, scheduler, progress)
    if as_json and rank:
        output.print_json(results.effects(rank).reset_index().to_dict("records"))
    else:
        print_results(results, as_json)
    if not as_json:
        if rank or plan.layout.scattered or len(plan.grid) > 1:
            _print_effects(results, rank)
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


def _notify(message: str) -> None:
    print(message, file=sys.stderr)


def _ranges(items: list[str] | None) -> "dict[str, Range] | None":
    from abm.experiments.sweeps.sampling import Range

    found = {}
    for name, text in options.pairs(items, "--range").items():
        parts = [part.strip() for part in text.split(":")]
        ends, kinds = [options.value(part) for part in parts[:2]], set(parts[2:])
        if len(ends) < 2 or not kinds <= {"log", "whole"}:
            raise InputError(
                f"--range takes KEY=LOW:HIGH, and then :log or :whole; got '{name}={text}'."
            )
        try:
            found[name] = Range(ends[0], ends[1], log="log" in kinds, whole="whole" in kinds)
        except InputError as error:
            raise InputError(f"--range {name}: {error}") from None
    return found or None


def _print_effects(results: "Results", measure: str | None) -> None:
    try:
        table = results.effects(measure)
    except InputError as error:
        _notify(f"The settings are not ranked. {error}")
        return
    has_errors = bool(table["se"].notna().any())
    brief = partial(output.show, digits=3)
    headers = ["learner", "setting", "effect"]
    rows = [[*row.Index, brief(row.effect)] for row in table.itertuples()]
    if has_errors:
        headers += ["95% interval", "noise"]
        for cells, row in zip(rows, table.itertuples(), strict=True):
            cells += [f"{brief(row.low)} to {brief(row.high)}", brief(row.noise)]
    name = table["measure"].iloc[0].replace("_", " ")
    print()
    output.print_table(headers, rows, f"settings, by their effect on the {name}")
    print("\nAn effect is the measure's standard deviation when that setting alone varies.")
    if has_errors:
        print("Noise is that between replicates. An interval from 0 leaves the effect in doubt.")
    else:
        print("One replicate cannot tell an effect from noise: add --replicates for intervals.")
