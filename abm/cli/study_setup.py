"""`abm study plan`, `init`, `example` and `pretend`: all that comes before real people."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from abm.cli import options, output
from abm.cli import study_words as words
from abm.cli.study_options import Folder, Learner, has_fraction, numbers, one_or_more, option
from abm.errors import InputError


def plan(
    scenario: options.ScenarioName,
    agents: Annotated[str, option("Sizes of a wave to try.")] = "500,2000,10000",
    waves: Annotated[str, option("Numbers of waves to try.")] = "1,3,10",
    learner: Learner = "auto",
    settings: options.Settings = None,
    control: Annotated[float, option("The share of a wave that keeps the starting rule.")] = 0.0,
    arms: Annotated[int | None, option("The most distinct rules in a wave.")] = None,
    late: Annotated[int | None, option("By how many waves outcomes are late.")] = None,
    replicates: Annotated[int, option("Simulated studies of each size.")] = 40,
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Simulate a design: what would waves of each size find, gain and cost?"""
    from abm.experiments import power as planning

    with output.working() as progress:
        table = planning.plan(
            scenario,
            learner,
            agents=_counts(agents, "--agents"),
            waves=_counts(waves, "--waves"),
            settings=options.settings(settings),
            control=control,
            arms=arms,
            late=late,
            replicates=replicates,
            seed=seed,
            progress=progress,
        )
    if as_json:
        return output.print_json(table.to_dict("records"))
    words.print_plan(table, scenario, learner, replicates, control)


def init(
    folder: Annotated[Path, typer.Argument(help="Where the study is kept.")] = Path(),
    features: Annotated[str, option("The columns that people report, as a,b,c.")] = "",
    outcome: Annotated[str | None, option("The column with what happened.")] = None,
    objective: Annotated[
        str | None, option("squared-error (the default), revenue, column:NAME or FILE.py:NAME.")
    ] = None,
    scenario: Annotated[
        str | None, option("Take whatever is not given from the scenario that you simulated.")
    ] = None,
    start: Annotated[str | None, option("Any intercept, then weights; or as a=1,b=2.")] = None,
    baseline: Annotated[Path | None, option("Data to fit the starting rule on.")] = None,
    intercept: Annotated[bool | None, option("[default: one, except under a capacity]")] = None,
    low: Annotated[str | None, option("Lower bounds: one, or one for each parameter.")] = None,
    high: Annotated[str | None, option("Upper bounds.")] = None,
    capacity: Annotated[float | None, option("The share of a wave that is accepted.")] = None,
    threshold: Annotated[float | None, option("The score from which people are accepted.")] = None,
    category: Annotated[
        list[str] | None, option("A feature that is text, as housing=rent,own. [default: found]")
    ] = None,
    missing: Annotated[str | None, option("The features that may be left blank.")] = None,
    group: Annotated[str | None, option("The column with each person's group.")] = None,
    constraint: Annotated[
        list[str] | None, option("A limit to keep, in quotes: 'approvals >= 0.6', 'income >= 0'.")
    ] = None,
    arms: Annotated[int | None, option("The most distinct rules in a wave.")] = None,
    control: Annotated[
        float | None,
        option("The share that keeps the starting rule. [default: 0.2, or 0 with rosters]"),
    ] = None,
    waves: Annotated[int | None, option("The number of waves that are planned.")] = None,
    late: Annotated[bool, typer.Option("--late", help="Outcomes come after reports.")] = False,
    id_column: Annotated[str, typer.Option("--id", help="The column that names people.")] = "id",
    learner: Learner = "auto",
    seed: Annotated[
        int | None, option("The same seed gives the same offers. [default: a new one]")
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="KEY=VALUE",
            help="Any other setting of study.toml, or the learner's as in iterative.step=0.1.",
        ),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Begin a study: a folder with its settings in study.toml."""
    from abm.study import Study
    from abm.study.settings import Settings

    chosen: dict[str, Any] = {"name": learner}
    given = {
        "features": _names(features),
        "outcome": outcome,
        "objective": objective,
        "start": _by_parameter(start, "--start", numbers),
        "intercept": intercept,
        "low": _by_parameter(low, "--low", one_or_more),
        "high": _by_parameter(high, "--high", one_or_more),
        "capacity": capacity,
        "threshold": threshold,
        "categories": {k: _names(v) for k, v in options.pairs(category, "--category").items()}
        or None,
        "missing": _names(missing),
        "group": group,
        "constraints": constraint,
        "arms": arms,
        "control": control,
        "waves": waves,
        "late": late or None,
        "id": id_column,
        "seed": seed,
    }
    for name, text in options.pairs(settings, "--set").items():
        owner, _, setting = name.rpartition(".")
        if name in ("learner", "baseline", "folder", "scenario"):
            raise InputError(f"'{name}' has its own place on the command line: see --help.")
        if owner not in ("", "learner", learner):
            raise InputError(f"--set {name}: this study's learner is '{learner}'.")
        value = one_or_more(text, name) if has_fraction(text) else options.value(text)
        (chosen if owner else given)[setting] = value
    given = {name: value for name, value in given.items() if value is not None}
    with output.users_code():
        if scenario is None:
            study = Study.init(folder, **given | {"learner": chosen, "baseline": baseline})
        else:
            from abm.experiments.scenario_study import begin_study

            theirs = {name: given.pop(name) for name in given.keys() - vars(Settings()).keys()}
            theirs |= {
                f"{learner}.{name}": value for name, value in chosen.items() if name != "name"
            }
            given |= {"baseline": baseline, "start": given.get("start")} if baseline else {}
            study = begin_study(folder, scenario, learner, theirs, **given)
        rule, fit = study.rule, study.history.baseline or {}
    if as_json:
        begun = {"names": list(rule.index), "rule": rule.tolist(), "seed": study.settings.seed}
        return output.print_json(begun | fit)
    words.print_start(folder, rule, fit)


def example(
    folder: Annotated[Path, typer.Argument(help="Where to write.")] = Path(),
    loans: Annotated[bool, typer.Option("--loans", help="A lender's, not a survey's.")] = False,
) -> None:
    """Write made-up data, to try a study on."""
    from abm.study.example import write_example

    written, settings = write_example(folder, loans)
    print(f"Wrote {' and '.join(map(str, written))}. Next:")
    print("abm study init", shlex.join([str(folder), *settings]))


def pretend(
    out: Annotated[Path, typer.Argument(help="The CSV file to write.")],
    study: Folder = Path(),
    later: Annotated[bool, typer.Option("--later", help="Once every loan has ended.")] = False,
) -> None:
    """Let the example's made-up people answer the offers, or else face the current rule."""
    from abm.study.example import pretend

    with output.users_code():
        what = pretend(study, out, later)
    print(f"Wrote made-up {what} to {out}")


def _names(text: str | None) -> list[str] | None:
    return [name for name in (text or "").split(",") if name.strip()] or None


def _by_parameter(text: str | None, name: str, read: Any) -> Any:
    """Numbers in order, or as in `income=1.2,own=0.5`."""
    if text is None or "=" not in text:
        return read(text, name)
    pairs = (each.rpartition("=") for each in text.split(","))
    return {key.strip(): one_or_more(value, name) for key, _, value in pairs}


def _counts(text: str, name: str) -> list[Any]:
    return [int(n) if n.is_integer() else n for n in options.numbers(text, name)]
