"""What `abm run` and `abm sweep` print."""

import sys
from typing import Any

import pandas as pd

from abm.cli import output
from abm.results.metrics import VIOLATIONS, oracle_errors, violation_columns
from abm.results.store import Results
from abm.simulation.burden import by_group

MOST_ROWS = 120


def print_results(results: Results, as_json: bool) -> None:
    if as_json:
        output.print_json(_every_run(results))
    else:
        _print_comparison(results)
        if "plan" not in results.manifest:  # a sweep's periods may be too many to load
            _print_burden(results)
    for column in ("unresolved", "unsettled"):
        _warn(results, column)
    if "plan" not in results.manifest and "missed_moves_share" in results.periods:
        share, high = results.periods[["missed_moves_share", "missed_moves_high"]].mean()
        print(
            f"Best responses to the model were searched for. About {share:.1%} of those who would"
            f" game were missed, and at most {high:.1%} with 95% confidence.",
            file=sys.stderr,
        )


def _every_run(results: Results) -> list[dict[str, Any]]:
    """One that failed has an `error`, and null for what it would have found."""
    blank = dict.fromkeys(results.runs.columns)
    failed = [blank | failure for failure in results.failures.to_dict("records")]
    return sorted(results.runs.to_dict("records") + failed, key=lambda row: row["run"])


def _print_comparison(results: Results) -> None:
    runs, summary, show = results.runs, results.summary(), output.show
    sizes = [
        f"{runs[name].iloc[0]:,} {name}"
        for name in ("agents", "periods")
        if runs[name].nunique() == 1
    ]
    title = ": ".join(filter(None, [results.manifest["scenario"], " × ".join(sizes)]))
    if (replicates := runs["replicate"].nunique()) > 1:
        title += f", mean ± standard error of {replicates} replicates"

    def means(measure: str, digits: int) -> list[str]:
        pairs = zip(summary[measure], summary[f"{measure}_se"], strict=True)
        return [show(mean, error, digits) for mean, error in pairs]

    columns = {"final params": [show(params, digits=4) for params in summary["params"]]}
    has_regret = runs["regret"].notna()
    if has_regret.any():
        columns["final objective"] = means("objective", 6)
        columns |= {"regret": means("regret", 4), "deployed regret": means("deployed_regret", 4)}
    for name in violation_columns(runs):
        if runs[name].notna().any():
            columns[name.replace("_", " ")] = means(name, 3)
    if not has_regret.all():
        columns["realised objective"] = means("realised_objective", 6)
    _print(summary, columns | {"seconds": [f"{s:.2f}" for s in summary["seconds"]]}, title)
    if has_regret.any():
        print(f"\nThe final objective and the regrets are the oracle's.\n{oracle_errors(runs)}")
    else:
        print("\nThere is no regret from the oracle: this is the mean over the periods.")
    if violation_columns(runs):
        print(VIOLATIONS)

    if replicates > 1 and runs["learner"].nunique() > 1 and len(paired := results.compare()):
        first = paired.iloc[0]
        intervals = zip(paired["low"], paired["high"], strict=True)
        columns = {
            "difference": [show(value, digits=4) for value in paired["difference"]],
            "95% interval": [" to ".join(show(end, digits=4) for end in it) for it in intervals],
        }
        print()
        measure = first.measure.replace("_", " ")
        _print(paired, columns, f"{measure}, less that of {first.against} on the same people")


def _print_burden(results: Results) -> None:
    if (table := by_group(results.periods)) is not None:
        columns = {
            name.replace("_", " "): [output.show(value, digits=3) for value in table[name]]
            for name in table
        }
        print()
        _print(table, columns, "who pays: means over the periods")


def _warn(results: Results, column: str) -> None:
    """Of each learner's first run with something to say in this column of the run table."""
    runs = results.runs[results.runs[column] != ""]
    for learner, its in runs.groupby("learner", sort=False):
        first = its.iloc[0]
        which = f"run {first['run']}" + (f" and {len(its) - 1} more" if len(its) > 1 else "")
        print(f"Warning: '{learner}' ({which}): {first[column]}", file=sys.stderr)


def _print(table: pd.DataFrame, columns: dict[str, list[Any]], title: str) -> None:
    """`columns`, behind the index of `table`."""
    columns = table.index.to_frame().to_dict("list") | columns
    rows = list(zip(*columns.values(), strict=True))
    output.print_table(list(columns), rows[:MOST_ROWS], title)
    if len(rows) > MOST_ROWS:
        print(f"... and {len(rows) - MOST_ROWS:,} more rows: see `abm report`, or use --json.")
