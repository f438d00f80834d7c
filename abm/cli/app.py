"""The commands, by name."""

from typing import Annotated

import typer

import abm
from abm.cli import (
    audit,
    calibrate,
    frontier,
    report,
    reproduce,
    run,
    scenarios,
    solve,
    study,
    sweep,
    trace,
    view,
)

app = typer.Typer(
    help="Simulate and learn policies when people game them.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"strategic-abm {abm.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """The options that come before a command."""


app.command("list")(scenarios.list_all)
app.command("new")(scenarios.new)
app.command("run")(run.run)
app.command("solve")(solve.solve)
app.command("audit")(audit.audit)
app.command("frontier")(frontier.frontier)
app.command("calibrate")(calibrate.calibrate)
app.command("sweep")(sweep.sweep)
app.command("trace")(trace.trace)
app.command("report")(report.report)
app.command("view")(view.view)
app.command("reproduce")(reproduce.reproduce)
app.add_typer(study.app, name="study")
