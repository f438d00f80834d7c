"""What `abm study` says of its results."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

from abm.cli import output

if TYPE_CHECKING:
    import pandas as pd

    from abm.study import Evaluation, Study, Wave


def print_plan(table: "pd.DataFrame", scenario: str, learner: str, replicates: int) -> None:
    rows = [
        (
            f"{row.agents:,}",
            row.waves,
            *(_spelt(p, ".0%") for p in (row.sign_right, row.sign_right_last, row.significant)),
            output.show(row.gain, row.gain_se, digits=3),
            output.show(row.cost, row.cost_se, digits=4),
            _spelt(row.payback, ",.0f"),
        )
        for row in table.itertuples()
    ]
    headers = ["people a wave", "waves", "sign right, first", "last", "significant, first"]
    title = f"{scenario}, with {learner}: mean ± standard error of {replicates} simulated studies"
    output.print_table([*headers, "gain a person", "cost in all", "payback"], rows, title)
    print(
        f"\nThe best rule would gain {table['possible_gain'].iloc[-1]:.3g} a person. The cost is"
        " what the perturbations lose,\nand payback the number of people on whom the gain repays"
        " it. These figures are the oracle's."
    )
    if "possible_gain_low" in table:
        low, high = table[["possible_gain_low", "possible_gain_high"]].iloc[-1]
        print(f"The calibration puts the best rule's gain from {low:.3g} to {high:.3g} (95%).")


def print_start(folder: Path, rule: "pd.Series", fit: dict[str, Any]) -> None:
    columns = {"starting rule": rule.tolist()}
    if "se" in fit:
        columns |= {"standard error": fit["se"], "robust (HC0)": fit["robust_se"]}
    title = f"Fitted on {fit['rows']:,} rows of {fit['source']}" if fit else ""
    _print_by_parameter(list(rule.index), columns, title)
    print(f"\nThe settings are in {folder / 'study.toml'}.")
    print(f"Next: abm study assign ROSTER{study_option(folder)}")


def print_wave(wave: "Wave") -> None:
    labels = {
        "gradient_se": "robust SE",
        "next_rule": "next rule",
        "low": "best, from",
        "high": "to",
    }
    title = f"Wave {wave.wave}: objective {output.show(wave.objective, wave.objective_se)}"
    _print_by_parameter(wave.names, wave.table().rename(columns=labels).to_dict("list"), title)
    print("", *filter(None, [wave.response, wave.conflict, wave.verdict]), sep="\n")


def print_status(opened: "Study", rule: "pd.Series") -> None:
    history, study = opened.history, opened.folder
    rows = [
        (
            wave.wave,
            f"{wave.answered:,} of {wave.people:,}",
            output.show(wave.objective, wave.objective_se),
            output.show(wave.p_value, digits=2),
            output.show(wave.dropout_p, digits=2),
            output.show(wave.next_rule, digits=4),
        )
        for wave in history.waves
    ]
    if rows:
        headers = ("wave", "answered", "objective", "p, gradient", "p, dropout", "next rule")
        output.print_table(headers, rows)
        print()
    for wave in history.waves:
        if wave.conflict:
            print(f"Wave {wave.wave}: {wave.conflict}\n")
    if history.evaluations:
        print_evaluations(opened, history.evaluations)
        print()
    _print_by_parameter(list(rule.index), {"current rule": rule.tolist()})
    if waiting := history.waiting:
        print(
            f"\nWave {waiting.wave} waits for results; its offers are {study / waiting.files}.csv"
        )
    else:
        print(f"\nNext: abm study assign ROSTER{study_option(study)}")


def study_option(folder: Path) -> str:
    return "" if folder == Path() else f" --study {shlex.quote(str(folder))}"


def _print_by_parameter(names: list[str], columns: dict[str, Any], title: str = "") -> None:
    cells = [[output.show(float(value), digits=7) for value in c] for c in columns.values()]
    output.print_table(["parameter", *columns], zip(names, *cells, strict=True), title)


def print_evaluations(study: "Study", found: "list[Evaluation]") -> None:
    loss = study.settings.objective == "squared-error"
    rows = [
        (
            each.source,
            f"after wave {each.after}" if each.after else "starting",
            f"{each.answered:,}"
            + f" ({each.incomplete:,} more left a blank)" * bool(each.incomplete),
            output.show(-each.objective if loss else each.objective, each.objective_se),
        )
        for each in found
    ]
    measure = "mean squared error" if loss else "objective"
    output.print_table(("data", "rule", "people", f"{measure} ± standard error"), rows)
    for each in found:
        if each.conflict:
            print(f"{each.source}: {each.conflict}")


def _spelt(value: float, style: str) -> str:
    return format(value, style) if value == value else "n/a"
