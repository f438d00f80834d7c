"""`abm study ...`"""

from pathlib import Path
from typing import Annotated

import typer

from abm._io.files import require_new
from abm.cli import options, output, study_setup
from abm.cli import study_words as words
from abm.cli.study_options import Folder, SameAnswers, Table, one_or_more, opening, option
from abm.errors import InputError

app = typer.Typer(help="Run a real experiment, from files.", no_args_is_help=True)
app.command()(study_setup.plan)
app.command()(study_setup.init)


@app.command()
def assign(
    roster: Annotated[
        Path | None, typer.Argument(help="A table of ids. Without it, offers are made on arrival.")
    ] = None,
    study: Folder = Path(),
    out: Annotated[Path | None, option("Where to put a copy of the offers.")] = None,
    new: Annotated[
        bool, typer.Option("--new", help="Another wave, though the last has some of these people.")
    ] = False,
    hold: Annotated[
        bool, typer.Option("--hold", help="Only test the present rule against the start.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show what the offers would do, and send nothing.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Send out the next wave, and show what its offers would do to the latest people."""
    with opening(study) as opened:
        path = None if dry_run else opened.assign(roster, out, new=new, hold=hold)
        effects = opened.preview(roster, hold=hold) if dry_run else opened.effects()
    made = effects.attrs
    if as_json:
        arms = effects.reset_index().to_dict("records")
        return output.print_json(made | {"file": path, "arms": arms})
    words.print_assignment(opened, effects, path)


@app.command()
def offer(
    ids: Annotated[list[str] | None, typer.Argument(help="The ids of those who arrive.")] = None,
    study: Folder = Path(),
    file: Annotated[Path | None, option("Or a table of ids.")] = None,
    wave: Annotated[int | None, option("[default: the latest]")] = None,
    out: Annotated[Path | None, option("A new CSV file to write them to.")] = None,
    as_json: options.Json = False,
) -> None:
    """The offers of people who arrive. An id gets the same each time."""
    import pandas as pd

    from abm.tables import write_csv

    if bool(ids) == bool(file):
        raise InputError("Give ids, or else a table of them with --file.")
    with opening(study) as opened:
        found = [opened.offer(person, wave) for person in ids or ()]
        table = opened.offers(file, wave) if file else pd.DataFrame(found)
    if out:
        require_new(out)
        write_csv(table, out)
    if as_json:
        output.print_json(table.to_dict("records"))
    elif out:
        print(f"The offers for {len(table):,} people are in {out}")
    else:
        output.print_table(list(table), table.itertuples(index=False))


@app.command()
def update(
    results: Table,
    study: Folder = Path(),
    wave: Annotated[int | None, option("The wave that they are of, if they do not say.")] = None,
    final: Annotated[
        bool | None,
        typer.Option(
            "--final/--partial", help="Whether what these waves lack is lost, or still to come."
        ),
    ] = None,
    correct: Annotated[
        bool, typer.Option("--correct", help="These are corrections, though they change much.")
    ] = False,
    perturbation: Annotated[
        str | None, option("For imported sign_* columns: how far a sign moved each parameter.")
    ] = None,
    relative: Annotated[
        str | None, option("Or that distance as a share of each parameter's value, such as 1/3.")
    ] = None,
    same_answers: SameAnswers = False,
    as_json: options.Json = False,
) -> None:
    """Take in results of any waves, and learn from each wave that they complete."""
    sizes, share = (
        one_or_more(perturbation, "--perturbation"),
        one_or_more(relative, "--relative"),
    )
    if isinstance(share, list):
        raise InputError(f"--relative takes one number; got '{relative}'.")
    with opening(study) as opened:
        before = opened.history.results
        latest = opened.update(
            results,
            wave=wave,
            final=final,
            correct=correct,
            perturbation=sizes,
            relative=share,
            same_answers=same_answers,
        )
        after, verdict = opened.history.results, opened.verdict()
    changed = [
        it for n, it in sorted(after.items()) if n not in before or it.files != before[n].files
    ]
    if as_json:
        waves = list(map(words.plain_wave, changed))
        return output.print_json(words.plain_wave(latest) | {"changed": waves})
    words.print_update(changed, verdict)


@app.command()
def close(
    wave: Annotated[int, typer.Argument(help="The wave's number.")],
    study: Folder = Path(),
    as_json: options.Json = False,
) -> None:
    """Learn from a wave that waits, taking whatever is not known of it for dropout."""
    with opening(study) as opened:
        closed, verdict = opened.close(wave), opened.verdict()
    if as_json:
        return output.print_json(words.plain_wave(closed))
    words.print_update([closed], verdict)


@app.command()
def verdict(study: Folder = Path(), as_json: options.Json = False) -> None:
    """Is the rule better than the start, by how much, and should the study go on?"""
    with opening(study) as opened:
        found = opened.verdict()
    if as_json:
        return output.print_json(words.plain_verdict(found))
    print(found)


@app.command()
def evaluate(
    data: Table,
    study: Folder = Path(),
    after: Annotated[
        int | None, option("Score the rule after this wave; 0 is the start. [default: the last]")
    ] = None,
    same_answers: SameAnswers = False,
    as_json: options.Json = False,
) -> None:
    """The objective out of sample, on people who all faced one rule."""
    with opening(study) as opened:
        found = opened.evaluate(data, after, same_answers=same_answers)
    if as_json:
        return output.print_json(vars(found))
    words.print_evaluations(opened, [found])


@app.command()
def status(study: Folder = Path(), as_json: options.Json = False) -> None:
    """The waves so far, the current rule, and what comes next."""
    with opening(study) as opened:
        history, rule, verdict = opened.history, opened.rule, opened.verdict()
    if as_json:
        found = {"names": list(rule.index), "rule": rule.tolist()} | history.plain()
        found |= {"waiting": history.waiting and vars(history.waiting)}
        del found["steps"]
        return output.print_json(found | {"verdict": words.plain_verdict(verdict)})
    words.print_status(opened, rule, verdict)


@app.command()
def data(
    out: Annotated[Path, typer.Argument(help="The CSV file to write.")], study: Folder = Path()
) -> None:
    """Write a row for each person of the complete waves: the offer, the reports and the outcome."""
    from abm.tables import write_csv

    require_new(out)
    with opening(study) as opened:
        table = opened.data()
    write_csv(table, out)
    print(f"Wrote {len(table):,} people to {out}")


@app.command()
def undo(study: Folder = Path()) -> None:
    """Take back the last offers, or the last file of results. No file is deleted."""
    from abm.study import Wave

    with opening(study) as opened:
        before = opened.history
        taken = opened.undo()
    if isinstance(taken, Wave):
        kept = opened.history.results
        for number, wave in sorted(before.results.items()):
            if number not in kept or kept[number].files != wave.files:
                files = study / wave.files
                which = "latest results" if number in kept else "results"
                print(f"The {which} of wave {number} were taken back, and stay in {files}.*")
    else:
        print(
            f"The offers of wave {taken.wave} were taken back, and stay in {study / taken.files}.*"
        )
    if waiting := opened.history.waiting:
        print(f"Wave {waiting.wave} waits for results.")
    with output.users_code():
        rule = opened.rule
    print(f"The rule is {output.show(rule.tolist())}.")


app.command()(study_setup.example)
app.command()(study_setup.pretend)
