"""What `abm run` and `abm sweep` print."""

import sys
from functools import partial
from typing import Any

import pandas as pd

from abm.cli import output
from abm.results import census, conclusions, standings
from abm.results.metrics import VIOLATIONS, chosen_measure, oracle_errors, violation_columns
from abm.results.store import Results
from abm.simulation.burden import by_group

MOST_ROWS = 120
REGRETS = (
    "Deployed regret is what was lost against the best rule, experiments included; regret leaves"
    " them out.\nThe final objective and the regrets are the oracle's."
)


def print_results(results: Results, as_json: bool) -> None:
    if as_json:
        output.print_json(_every_run(results))
    else:
        _print_comparison(standings.with_final_violations(results))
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
    runs, grid, show = results.runs, list(results.manifest["grid"]), output.show
    if runs.empty:
        return
    found = standings.verdicts(runs, grid, chosen_measure(runs))
    order = [(*verdict.point, each.learner) for verdict in found for each in verdict.standings]
    summary = results.summary().loc[order if grid else [learner for (learner,) in order]]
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

    has_regret, columns = runs["regret"].notna(), {}
    if not has_regret.all():
        columns["realised objective"] = means("realised_objective", 6)
    if has_regret.any():
        columns |= {"deployed regret": means("deployed_regret", 4), "regret": means("regret", 4)}
        columns["final objective"] = means("objective", 6)
    for name in violation_columns(runs):
        if runs[name].notna().any():
            columns[name.replace("_", " ")] = means(name, 3)
    columns["final params"] = [show(params, digits=4) for params in summary["params"]]
    _print(summary, columns | {"seconds": [f"{s:.2f}" for s in summary["seconds"]]}, title)
    if has_regret.any():
        print(f"\n{REGRETS}\n{oracle_errors(runs)}")
    else:
        print("\nThere is no regret from the oracle: this is the mean over the periods.")
    if violation_columns(runs):
        print(VIOLATIONS)

    if replicates > 1:
        _print_differences(found, grid)
    brief = partial(show, digits=4)
    if said := conclusions.of_sweep(found) if grid else conclusions.of_point(found[0], brief):
        print(f"\n{said}")


def _print_differences(found: list[standings.Verdict], grid: list[str]) -> None:
    """Each learner against the best at its point, within replicates."""
    rows = []
    for verdict in found:
        for each in verdict.ranking[1:]:
            numbers = each.gap, each.gap - each.gap_half, each.gap + each.gap_half
            gap, low, high = (output.show(number, digits=4) for number in numbers)
            against = [verdict.best.learner] if grid else []
            rows.append(
                (*verdict.point, each.learner, *against, gap, f"{low} to {high}", each.against_best)
            )
    if rows:
        names = [*grid, "learner", "against"] if grid else ["learner"]
        names += ["difference", "95% interval", "verdict"]
        best, measure = "the first" if grid else found[0].best.learner, found[0].measure
        print()
        _print_rows(
            names, rows, f"{measure.replace('_', ' ')}, less that of {best} on the same people"
        )


def _print_burden(results: Results) -> None:
    """Over the same periods as a report."""
    periods = results.periods
    span = census.span(int(periods["period"].max()))
    if (table := by_group(periods[periods["period"] >= span[0]])) is not None:
        columns = {
            name.replace("_", " "): [output.show(value, digits=3) for value in table[name]]
            for name in table.columns
        }
        columns = {"moved at all" if name == "moved" else name: it for name, it in columns.items()}
        print()
        _print(table, columns, f"who pays: means over all agents of {census.in_words(span)}")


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
    _print_rows(list(columns), list(zip(*columns.values(), strict=True)), title)


def _print_rows(headers: list[str], rows: list[tuple[Any, ...]], title: str) -> None:
    output.print_table(headers, rows[:MOST_ROWS], title)
    if len(rows) > MOST_ROWS:
        print(f"... and {len(rows) - MOST_ROWS:,} more rows: see `abm report`, or use --json.")
