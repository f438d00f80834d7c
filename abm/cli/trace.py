"""`abm trace`"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from abm._io.files import require_new
from abm.cli import options, output

if TYPE_CHECKING:
    import pandas as pd

    from abm.results.store import Results

MOST_ROWS = 20
MOST_FEATURES = 3


def trace(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The results of a run or sweep.")],
    learner: Annotated[
        list[str] | None,
        typer.Option("--learner", "-l", help="Repeat for more. [default: the last]"),
    ] = None,
    period: Annotated[
        list[int] | None,
        typer.Option(help="From 1; repeat for more. [default: the last, or a history]"),
    ] = None,
    agent: Annotated[list[int] | None, typer.Option(help="An id; repeat for more.")] = None,
    top: Annotated[int | None, typer.Option(metavar="K", help="Who manipulated most.")] = None,
    by: Annotated[str, typer.Option(help="The column by which --top ranks.")] = "manipulation",
    group: Annotated[list[str] | None, typer.Option(help="A group; repeat for more.")] = None,
    where: Annotated[
        str | None, typer.Option(help="A filter, as in 'treatment == 1 and honest_score < cutoff'.")
    ] = None,
    everyone: Annotated[bool, typer.Option("--all", help="Everybody, not the sample.")] = False,
    replicate: Annotated[int | None, typer.Option(help="From 0. [default: the first]")] = None,
    cell: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="A sweep's cell. [default: the first]"),
    ] = None,
    run: Annotated[int | None, typer.Option(help="A run, by its number.")] = None,
    scenario: Annotated[
        str | None, typer.Option(help="Where the scenario's file is, if it has moved.")
    ] = None,
    csv: Annotated[Path | None, typer.Option(help="Write every column to this new file.")] = None,
    as_json: options.Json = False,
) -> None:
    """Who manipulated what: any agent of any period, stored or not."""
    from abm.results import store, traces
    from abm.tables import write_csv

    if csv:
        require_new(csv)
    with output.working():
        results = store.load(folder)
        table = traces.trace(
            results,
            learner or None,
            period=period or None,
            agent=agent or None,
            top=top,
            by=by,
            group=group or None,
            where=where,
            everyone=everyone,
            replicate=replicate,
            cell=options.settings(cell, "--cell"),
            run=run,
            scenario=scenario,
        )
    if csv:
        csv.parent.mkdir(parents=True, exist_ok=True)
        write_csv(table, csv)
        print(f"Wrote {len(table):,} rows to {csv}", file=sys.stderr)
    if as_json:
        output.print_json(table.to_dict("records"))
    elif table.empty:
        print("Nobody matches.")
    elif not csv:
        shown = table if agent or top else table.head(MOST_ROWS)
        _print(results, shown, by)
        if len(shown) < len(table):
            whom = "" if everyone or where or group else " in the sample"
            print(f"... of {len(table):,}{whom}: --csv and --json give them all.")


def _print(results: "Results", table: "pd.DataFrame", by: str) -> None:
    """One agent gets a line for each column; several get a line each."""
    from abm.results.allocations import statistics_of
    from abm.results.traces import STATISTIC

    runs = results.runs[results.runs["run"].isin(table["run"])].to_dict("records")
    statistics = [
        name + STATISTIC if name + STATISTIC in table else name
        for name in statistics_of(runs[0], declared=False)
    ]
    grid = list(results.manifest["grid"])
    table = table.merge(results.runs[["run", *grid]], on="run", suffixes=("_", ""))
    keys = ["learner", *grid, "replicate", "period"]
    fixed = [key for key in keys if table[key].nunique() == 1]
    which = (f"{key} {output.show(table[key].iloc[0], digits=12)}" for key in fixed)
    title = ", ".join([results.manifest["scenario"], *which])
    table = table.drop(columns=["run", "seed", *fixed]).dropna(axis="columns", how="all")
    if table["agent"].nunique() == 1 and "period" in fixed:
        headers = list(table.pop("learner")) if "learner" in table else ["value"]
        output.print_table(["column", *headers], table.astype(object).T.itertuples(), title)
        return
    features = [name for name in results.manifest["features"] if f"true_{name}" in table]
    pairs = [f"{side}_{name}" for name in features for side in ("true", "report")]
    names = [*keys, "agent", "group", *(pairs if len(features) <= MOST_FEATURES else ())]
    names += ["manipulation", "honest_score"] if features else ["opted_out"]
    names += ["score", "cutoff", *statistics, "treatment"]
    names += [*(name for name in table if name.partition("_")[0] == "outcome"), "cost"]
    names = [name for name in dict.fromkeys([*names, "gain", by]) if name in table]
    rows = table[names].itertuples(index=False)
    lines = ([output.show(cell, digits=4) for cell in row] for row in rows)
    output.print_table([name.replace("_", " ") for name in names], lines, title)
