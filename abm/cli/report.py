"""`abm report`"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from abm.cli import options, output
from abm.errors import InputError

Folder = Annotated[Path, typer.Argument(help="The folder of a run, a sweep or a field study.")]
Out = Annotated[Path | None, typer.Option(help="The file to write. [default: FOLDER/report.html]")]
At = Annotated[
    list[str] | None,
    typer.Option(
        metavar="KEY=VALUE",
        help="The point of a sweep that the page opens with; repeat for more keys.",
    ),
]
Individuals = Annotated[
    bool | None,
    typer.Option(
        help="Whether the page holds single agents. By default it does not if they may come from a"
        " table of real people.",
        show_default=False,
    ),
]
Scenario = Annotated[
    str | None, typer.Option(help="Where the scenario's file is, if it has moved or changed.")
]


def report(
    folder: Folder,
    out: Out = None,
    at: At = None,
    individuals: Individuals = None,
    scenario: Scenario = None,
) -> None:
    """Write one HTML file that works offline, and print its path."""
    import abm

    point = options.settings(at, "--at")
    if not (folder / "study.toml").is_file():
        from abm.results.report import write_report

        with output.users_code():
            path, obstacle = write_report(folder, out, point, individuals, scenario)
        if obstacle:
            print(f"Warning: the page lacks figures about people. {obstacle}", file=sys.stderr)
    elif point or scenario:
        option = "--at is for sweeps" if point else "--scenario is for runs and sweeps"
        raise InputError(f"{option}, and '{folder}' is a field study.")
    elif individuals:
        raise InputError(f"'{folder}' is a field study, whose report never holds individuals.")
    else:
        with output.users_code():
            path = abm.Study(folder).report(out)
    print(path)
