"""`abm list` and `abm new`"""

from typing import Annotated

import typer

from abm.cli import options, output


def list_all(as_json: options.Json = False) -> None:
    """The scenarios, their settings, and the learners."""
    from abm.scenario.catalogue import catalogue

    entries = catalogue()
    if as_json:
        output.print_json(entries.to_dict("records"))
        return
    for kind, rows in entries.groupby("kind", sort=False):
        lines = [
            (
                row.name,
                row.about,
                " ".join(f"{name}={value}" for name, value in row.settings.items()),
            )
            for row in rows.itertuples()
        ]
        output.print_table((kind, "what it is", "settings"), lines)
        print()


def new(name: Annotated[str, typer.Argument(help="A name, or the path of a .py file.")]) -> None:
    """Write a working scenario file to edit."""
    from abm.scenario import loading

    path = loading.new(name)
    print(f"Wrote {path}. Try it with: abm run {path}")
