"""What `abm study` says of its results."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

from abm.cli import output

if TYPE_CHECKING:
    import pandas as pd

    from abm.study import Evaluation, Study, Verdict, Wave


def print_plan(
    table: "pd.DataFrame", scenario: str, learner: str, replicates: int, control: float
) -> None:
    rows = [
        (
            f"{row.agents:,}",
            row.waves,
            *(_or_na(p, ".0%") for p in (row.power, row.improves, row.sign_right, row.significant)),
            output.show(row.gain, row.gain_se, digits=3),
            output.show(row.cost, row.cost_se, digits=4),
            _or_na(row.payback, ",.0f"),
        )
        for row in table.itertuples()
    ]
    headers = ["people a wave", "waves", "power", "improves", "sign right", "significant"]
    title = f"{scenario}, with {learner}: mean ± standard error of {replicates} simulated studies"
    output.print_table([*headers, "gain a person", "cost in all", "payback"], rows, title)
    print(
        "\nPower is the chance that the study's verdict ends as 'better', and the next column the"
        " chance that\nits rule truly is. The two after that are of the first wave's gradient. The"
        f" best rule would gain {table['possible_gain'].iloc[-1]:.3g}\na person. The cost is what"
        " the perturbations lose, and payback the number of people on whom\nthe gain repays it."
        " These figures are the oracle's."
    )
    if "possible_gain_low" in table:
        low, high = table[["possible_gain_low", "possible_gain_high"]].iloc[-1]
        print(f"The calibration puts the best rule's gain from {low:.3g} to {high:.3g} (95%).")
    if not control:
        print(
            "With no control group, the verdict compares earlier people with later: see --control."
        )


def print_start(folder: Path, rule: "pd.Series", fit: dict[str, Any]) -> None:
    columns = {"starting rule": rule.tolist()}
    if "se" in fit:
        columns |= {"standard error": fit["se"], "robust (HC0)": fit["robust_se"]}
    title = f"Fitted on {fit['rows']:,} rows of {fit['source']}" if fit else ""
    _print_by_parameter(list(rule.index), columns, title)
    print(f"\nThe settings are in {folder / 'study.toml'}.")
    print(f"Next: abm study assign [ROSTER]{study_option(folder)}")


def print_assignment(opened: "Study", effects: "pd.DataFrame", path: Path | None) -> None:
    """What a wave's offers would do. Without a `path` they have not gone out."""
    made, where = effects.attrs, study_option(opened.folder)
    table = effects.dropna(axis="columns", how="all")
    shares = ("share", "approved", "changed", "approved_if_aiming")
    rows = [
        [arm, *(f"{v:.0%}" if n in shares else output.show(v, digits=4) for n, v in row.items())]
        for arm, row in table.iterrows()
    ]
    headers = [name.removeprefix("offer_").replace("_", " ") for name in table]
    output.print_table(["arm", *headers], rows, f"Wave {made['wave']}")
    if "score_shift" in table:
        print(
            "\nThe last columns try each rule on the latest reports, before anybody responds to it."
            " The score shift is\nfrom the published rule, in standard deviations."
        )
    if "approved_if_aiming" in table:
        print("Some people aimed at their threshold: 'if aiming' counts them as doing so again.")
    print(*filter(None, [made["note"]]), sep="\n")
    if path is None:
        print("Nothing has gone out.")
    elif made["on_arrival"]:
        print(f"Wave {made['wave']} is open to arrivals. Its arms and their hashes are in {path}")
        print(f"Next: abm study offer ID{where}")
    else:
        print(f"Wave {made['wave']}: the offers for {made['people']:,} people are in {path}")
        print(f"Next: abm study update RESULTS{where}")


def print_update(waves: "list[Wave]", verdict: "Verdict") -> None:
    if not waves:
        print("The file held nothing new.\n")
    for wave in waves:
        if wave.complete:
            _print_estimates(wave)
        lead = "" if wave.complete else f"Wave {wave.wave} waits. "
        said = [lead + wave.response, wave.conflict, wave.verdict, wave.move]
        print(*filter(None, said), "", sep="\n")
    print(verdict)


def _print_estimates(wave: "Wave") -> None:
    labels = {
        "gradient_se": "robust SE",
        "gradient_low": "95% from",
        "gradient_high": "to",
        "next_rule": "next rule",
        "low": "best rule from",
        "high": "up to",
    }
    objective = f"{output.show(wave.objective)} (standard error {wave.objective_se:.2g})"
    columns = wave.table().rename(columns=labels).to_dict("list")
    _print_by_parameter(wave.names, columns, f"Wave {wave.wave}: objective {objective}")
    print()
    if len(wave.arms) > 1 and all(slope != slope for slope in wave.gradient):
        rows = [
            (
                a["arm"],
                a.get("rule", ""),
                a["people"],
                output.show(a["objective"], a["objective_se"]),
            )
            for a in wave.arms
        ]
        output.print_table(("arm", "rule", "people", "objective ± standard error"), rows)
        print()


def plain_wave(wave: "Wave") -> dict[str, Any]:
    names = ("significant", "verdict", "move", "conflict", "response")
    interval = wave.table()[["gradient_low", "gradient_high"]].to_dict("list")
    return vars(wave) | {name: getattr(wave, name) for name in names} | interval


def plain_verdict(verdict: "Verdict") -> dict[str, Any]:
    return {"finding": verdict.finding} | vars(verdict) | {"realised": vars(verdict.realised)}


def print_status(opened: "Study", rule: "pd.Series", verdict: "Verdict") -> None:
    history, study = opened.history, opened.folder
    waves = history.with_results
    bounded = list(dict.fromkeys(name for wave in waves for name in wave.statistics))
    rows = [
        (
            wave.wave,
            f"{wave.answered:,} of {wave.people:,}" + " so far" * (not wave.complete),
            output.show(wave.objective, wave.objective_se),
            *(_measured(wave.statistics.get(name)) for name in bounded),
            output.show(wave.p_value, digits=2),
            output.show(wave.dropout_p, digits=2),
            output.show(wave.next_rule, digits=4) if wave.complete else "",
        )
        for wave in waves
    ]
    if rows:
        headers = ["wave", "known", "objective", *bounded, "p, gradient", "p, dropout", "next rule"]
        output.print_table(headers, rows, "Waves (± standard error)")
        print()
    for wave in waves:
        if wave.conflict:
            print(f"Wave {wave.wave}: {wave.conflict}\n")
    if history.evaluations:
        print_evaluations(opened, history.evaluations)
        print()
    _print_by_parameter(list(rule.index), {"current rule": rule.tolist()})
    print()
    for each in history.open:
        if begun := history.results.get(each.wave):
            print(f"Wave {each.wave} waits. {begun.response}")
        else:
            print(f"Wave {each.wave} waits for results; its offers are {study / each.files}.csv")
    print(verdict)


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


def _measured(found: list[float] | None) -> str:
    return "n/a" if found is None else output.show(found[0], found[1], digits=3)


def _or_na(value: float, style: str) -> str:
    return format(value, style) if value == value else "n/a"
