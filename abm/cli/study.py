"""`abm study ...`"""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from abm.cli import options, output
from abm.cli import study_words as words
from abm.errors import InputError

if TYPE_CHECKING:
    from abm.study import Study

app = typer.Typer(help="Run a real experiment, from files.", no_args_is_help=True)

Folder = Annotated[Path, typer.Option("--study", "-s", help="The study's folder.")]
Table = Annotated[Path, typer.Argument(help="A CSV, xlsx or Parquet file.")]
Learner = Annotated[str, typer.Option("--learner", "-l", help="A name from `abm list`.")]
SameAnswers = Annotated[
    bool,
    typer.Option("--same-answers", help="These answers are new, though they repeat earlier ones."),
]


def _option(about: str) -> Any:
    return typer.Option(help=about)


@app.command()
def plan(
    scenario: options.ScenarioName,
    agents: Annotated[str, _option("Sizes of a wave to try.")] = "500,2000,10000",
    waves: Annotated[str, _option("Numbers of waves to try.")] = "1,3,10",
    learner: Learner = "auto",
    settings: options.Settings = None,
    replicates: Annotated[int, _option("Simulated studies of each size.")] = 40,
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
            replicates=replicates,
            seed=seed,
            progress=progress,
        )
    if as_json:
        return output.print_json(table.to_dict("records"))
    words.print_plan(table, scenario, learner, replicates)


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(help="Where the study is kept.")] = Path(),
    features: Annotated[str, _option("The columns that people report, as a,b,c.")] = "",
    outcome: Annotated[str | None, _option("The column with what happened.")] = None,
    objective: Annotated[
        str | None, _option("squared-error (the default), revenue, column:NAME or FILE.py:NAME.")
    ] = None,
    scenario: Annotated[
        str | None, _option("Take whatever is not given from the scenario that you simulated.")
    ] = None,
    start: Annotated[str | None, _option("The starting rule: any intercept, then weights.")] = None,
    baseline: Annotated[Path | None, _option("Data to fit the starting rule on.")] = None,
    intercept: Annotated[bool | None, _option("[default: one, except under a capacity]")] = None,
    low: Annotated[str | None, _option("Lower bounds: one, or one for each parameter.")] = None,
    high: Annotated[str | None, _option("Upper bounds.")] = None,
    capacity: Annotated[float | None, _option("The share of a wave that is accepted.")] = None,
    id_column: Annotated[str, typer.Option("--id", help="The column that names people.")] = "id",
    learner: Learner = "auto",
    seed: Annotated[
        int | None, _option("The same seed gives the same offers. [default: a new one]")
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
        "features": [name for name in features.split(",") if name.strip()] or None,
        "outcome": outcome,
        "objective": objective,
        "start": _numbers(start, "--start"),
        "intercept": intercept,
        "low": _one_or_more(low, "--low"),
        "high": _one_or_more(high, "--high"),
        "capacity": capacity,
        "id": id_column,
        "seed": seed,
    }
    for name, text in options.pairs(settings, "--set").items():
        owner, _, setting = name.rpartition(".")
        if name in ("learner", "baseline", "folder", "scenario"):
            raise InputError(f"'{name}' has its own place on the command line: see --help.")
        if owner not in ("", "learner", learner):
            raise InputError(f"--set {name}: this study's learner is '{learner}'.")
        value = _one_or_more(text, name) if _has_fraction(text) else options.value(text)
        (chosen if owner else given)[setting] = value
    given = {name: value for name, value in given.items() if value is not None}
    with output.users_code():
        if scenario is None:
            study = Study.init(folder, **given | {"learner": chosen, "baseline": baseline})
        else:
            from abm.experiments.power import begin_study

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


@app.command()
def assign(
    roster: Table,
    study: Folder = Path(),
    out: Annotated[Path | None, _option("Where to put a copy of the offers.")] = None,
    as_json: options.Json = False,
) -> None:
    """Write each person's rule for the next wave. Asking again gives the same file."""
    with _open(study) as opened:
        path, waiting = opened.assign(roster, out), opened.history.waiting
    assert waiting is not None
    if as_json:
        made = {"wave": waiting.wave, "people": waiting.people, "file": path}
        return output.print_json(made | {"note": waiting.note})
    print(f"Wave {waiting.wave}: the offers for {waiting.people:,} people are in {path}")
    if waiting.note:
        print(waiting.note)
    print(f"Next: abm study update RESULTS{words.study_option(study)}")


@app.command()
def update(
    results: Table,
    study: Folder = Path(),
    perturbation: Annotated[
        str | None, _option("For imported sign_* columns: how far a sign moved each parameter.")
    ] = None,
    relative: Annotated[
        str | None, _option("Or that distance as a share of each parameter's value, such as 1/3.")
    ] = None,
    same_answers: SameAnswers = False,
    as_json: options.Json = False,
) -> None:
    """Learn from a wave's results: the gradient, and the next rule."""
    sizes, share = (
        _one_or_more(perturbation, "--perturbation"),
        _one_or_more(relative, "--relative"),
    )
    if isinstance(share, list):
        raise InputError(f"--relative takes one number; got '{relative}'.")
    with _open(study) as opened:
        wave = opened.update(results, perturbation=sizes, relative=share, same_answers=same_answers)
    if as_json:
        said = {"significant": wave.significant, "verdict": wave.verdict, "conflict": wave.conflict}
        return output.print_json(vars(wave) | said | {"response": wave.response})
    words.print_wave(wave)


@app.command()
def evaluate(
    data: Table,
    study: Folder = Path(),
    after: Annotated[
        int | None, _option("Score the rule after this wave; 0 is the start. [default: the last]")
    ] = None,
    same_answers: SameAnswers = False,
    as_json: options.Json = False,
) -> None:
    """The objective out of sample, on people who all faced one rule."""
    with _open(study) as opened:
        found = opened.evaluate(data, after, same_answers=same_answers)
    if as_json:
        return output.print_json(vars(found))
    words.print_evaluations(opened, [found])


@app.command()
def status(study: Folder = Path(), as_json: options.Json = False) -> None:
    """The waves so far, the current rule, and what comes next."""
    with _open(study) as opened:
        history, rule = opened.history, opened.rule
    if as_json:
        found = {"names": list(rule.index), "rule": rule.tolist()}
        return output.print_json(found | history.plain())
    words.print_status(opened, rule)


@app.command()
def undo(study: Folder = Path()) -> None:
    """Take back the last wave, or offers that have no results yet. No file is deleted."""
    from abm.study import Wave

    with _open(study) as opened:
        taken = opened.undo()
    what = "results" if isinstance(taken, Wave) else "offers"
    print(f"The {what} of wave {taken.wave} were taken back, and stay in {study / taken.files}.*")
    if opened.history.waiting:
        print("That wave's offers wait for results again.")
    with output.users_code():
        rule = opened.rule
    print(f"The rule is {output.show(rule.tolist())}.")


@app.command()
def example(folder: Annotated[Path, typer.Argument(help="Where to write.")] = Path()) -> None:
    """Write a made-up baseline and roster, to try a study on."""
    from abm.study.example import write_example

    baseline, roster = write_example(folder)
    print(f"Wrote {baseline} and {roster}. Next:")
    columns = ["--features", "age,savings", "--outcome", "income"]
    print("abm study init", shlex.join([str(folder), *columns, "--baseline", str(baseline)]))


@app.command()
def pretend(
    out: Annotated[Path, typer.Argument(help="The CSV file to write.")], study: Folder = Path()
) -> None:
    """Let the example's made-up people answer the offers, or else face the current rule."""
    from abm.study.example import pretend

    print(f"Wrote made-up {pretend(study, out)} to {out}")


@contextmanager
def _open(folder: Path) -> Iterator["Study"]:
    from abm.study import Study

    with output.users_code():
        yield Study(folder)


def _has_fraction(text: str) -> bool:
    return "/" in text and not any(map(str.isalpha, text))


def _numbers(text: str | None, option: str) -> list[float] | None:
    """Numbers separated by commas, of which any may be a fraction."""
    if text is None:
        return None
    try:
        parts = text.strip("[]()").split(",")
        return [float(Fraction(part) if "/" in part else part) for part in parts]
    except (ValueError, ZeroDivisionError):
        raise InputError(f"{option} takes numbers separated by commas; got '{text}'.") from None


def _one_or_more(text: str | None, option: str) -> Any:
    found = _numbers(text, option)
    return found[0] if found and len(found) == 1 else found


def _counts(text: str, option: str) -> list[Any]:
    return [int(n) if n.is_integer() else n for n in options.numbers(text, option)]
