"""`abm audit`"""

import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from abm.cli import options, output
from abm.errors import InputError, unknown

if TYPE_CHECKING:
    import pandas as pd

    from abm.experiments.audit import Audit, Movable

MODEL = (
    "FILE.py:NAME, or a joblib or pickle file. Loading either runs code, so use only a file that"
    " you trust."
)
MOVE = (
    "A feature that people can change, as in savings:cost=0.25,per=1000,direction=up; repeat for"
    " more. Further keys are shape, low, high and values=A|B."
)
SHOWN = ("approved", "moved", "error", "false_approval", "false_rejection")


def audit(
    model: Annotated[str, typer.Argument(help=MODEL)],
    data: Annotated[str, typer.Argument(help="A table of honest rows, as the model takes them.")],
    move: Annotated[list[str], typer.Option(metavar="FEATURE:KEY=VALUE,...", help=MOVE)],
    cutoff: Annotated[
        float | None, typer.Option(help="The prediction that is just approved. [default: 0.5]")
    ] = None,
    approve: Annotated[str, typer.Option(help="'above' the cutoff, or 'below' it.")] = "above",
    outcome: Annotated[str | None, typer.Option(help="The column that the model predicts.")] = None,
    group: Annotated[str | None, typer.Option(help="A column to break results down by.")] = None,
    costs: Annotated[
        str, typer.Option(metavar="C1,C2,...", help="What to multiply every cost by.")
    ] = "0.25,0.5,1,2,4",
    loss: Annotated[
        float | None, typer.Option(help="What a wrong approval loses, where a right one earns 1.")
    ] = None,
    value: Annotated[
        str | None, typer.Option(help="Or a column of what each approval earns.")
    ] = None,
    features: Annotated[
        str | None, typer.Option(metavar="A,B,...", help="The model's columns, if it has no names.")
    ] = None,
    method: Annotated[str | None, typer.Option(help="The model's method to call.")] = None,
    label: Annotated[str | None, typer.Option(help="The class whose probability counts.")] = None,
    alternatives: Annotated[bool, typer.Option(help="Whether to fit other rules too.")] = True,
    seed: Annotated[int, typer.Option(help="Decides which rows score the alternatives.")] = 0,
    out: options.Out = None,
    as_json: options.Json = False,
) -> None:
    """How a fitted model would be gamed, who pays, and what else to deploy."""
    from abm._io.models import load_model
    from abm.experiments import audit as experiment
    from abm.experiments.audit.result import write_audit
    from abm.results.locks import claim_folder, new_folder

    moves, multipliers = _moves(move), options.numbers(costs, "--costs")
    with output.working() as progress, claim_folder(out or new_folder("audit")) as folder:
        assert folder is not None
        fitted = load_model(model)
        classes = {str(each): each for each in getattr(fitted, "classes_", ())}
        found = experiment.audit(
            fitted,
            data,
            moves,
            cutoff=cutoff,
            approve=approve,
            outcome=outcome,
            group=group,
            costs=multipliers,
            loss=loss,
            value=value,
            features=None if features is None else [name.strip() for name in features.split(",")],
            method=method,
            label=None if label is None else classes.get(label, options.value(label)),
            alternatives=alternatives,
            seed=seed,
            progress=progress,
        )
        write_audit(found, folder)
    for note in found.notes:
        print(f"Note: {note}", file=sys.stderr)
    for name, words in found.facts.get("refusals", {}).items():
        print(f"Note: for '{name}', the model raised {words}", file=sys.stderr)
    if as_json:
        names = ("summary", "features", "groups", "alternatives")
        tables = {name: getattr(found, name).to_dict("records") for name in names}
        output.print_json({**found.facts, **tables, "notes": found.notes, "folder": folder})
    else:
        _print(found, folder)


def _moves(items: list[str]) -> "dict[str, Movable]":
    from dataclasses import fields

    from abm.experiments.audit import Movable

    found, keys = {}, [field.name for field in fields(Movable)]
    for item in items:
        name, colon, _ = item.partition("=")[0].rpartition(":")
        if not (colon and name.strip() and "=" in item):
            raise InputError(
                f"--move takes FEATURE:KEY=VALUE,..., as in savings:cost=0.25; got '{item}'."
            )
        given: dict[str, Any] = options.pairs(item[len(name) + 1 :].split(","), "--move")
        for key in given.keys() - keys:
            raise unknown("key of --move", key, keys)
        if (name := name.strip()) in found:
            raise InputError(f"--move names '{name}' twice.")
        values = (
            [each.strip() for each in given.pop("values").split("|")] if "values" in given else None
        )
        found[name] = Movable(
            **{key: options.value(text) for key, text in given.items()}, values=values
        )
    return found


def _print(found: "Audit", folder: Path) -> None:
    from abm.experiments.audit.measures import central_cost
    from abm.experiments.audit.wording import headline, verdict

    summary = found.summary
    cost = central_cost(summary)
    print(f"{headline(summary)} Best responses are {found.facts['responses']}.\n")
    plays = ["honest" if math.isnan(each) else f"{each:g}" for each in summary["cost"]]
    _print_measures(summary.assign(cost=plays), "cost", "everybody, by the multiplier of costs")
    rows = found.features.query("cost == @cost")
    print()
    output.print_table(
        ["feature", "changed by", "mean change"],
        [
            (r.feature, f"{r.moved:.1%}", output.show(r.mean_move, digits=4))
            for r in rows.itertuples()
        ],
        f"features, at cost {cost:g}",
    )
    for name, table, title in (
        ("group", found.groups, f"groups, at cost {cost:g}"),
        ("alternative", found.alternatives, f"alternatives, at cost {cost:g}, on held-out rows"),
    ):
        if len(table):
            print()
            _print_measures(table[table["cost"] == cost], name, title)
    if len(found.alternatives):
        print(f"\n{verdict(found.alternatives, cost)}")
    print(f"\nThe report and the tables are in {folder}")


def _print_measures(rows: "pd.DataFrame", first: str, title: str) -> None:
    columns = {first: rows[first].tolist()}
    for name in (name for name in SHOWN if rows[name].notna().any()):
        columns[name.replace("_", " ")] = [f"{x:.1%}".replace("nan%", "n/a") for x in rows[name]]
    if rows["objective"].notna().any():
        columns["objective"] = [output.show(mean, digits=3) for mean in rows["objective"]]
        pairs = zip(rows["change"], rows["change_se"], strict=True)
        columns["change"] = [output.show(mean, error, 3) for mean, error in pairs]
    output.print_table(list(columns), list(zip(*columns.values(), strict=True)), title)
