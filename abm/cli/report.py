"""`abm report`"""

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
        help="The point of a sweep's grid to show in detail; repeat for more keys.",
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


def report(folder: Folder, out: Out = None, at: At = None, individuals: Individuals = None) -> None:
    """Write one HTML file that works offline, and print its path."""
    import abm

    point = {key: options.value(text) for key, text in options.pairs(at, "--at").items()}
    if not (folder / "study.toml").is_file():
        path = abm.report(folder, out, at=point, individuals=individuals)
    elif point:
        raise InputError(f"--at is for sweeps, and '{folder}' is a field study.")
    elif individuals:
        raise InputError(f"'{folder}' is a field study, whose report never holds individuals.")
    else:
        with output.users_code():
            path = abm.Study(folder).report(out)
    print(path)
