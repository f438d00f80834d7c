"""`abm reproduce`"""

from pathlib import Path
from typing import Annotated

import typer

from abm.cli import options, output


def reproduce(
    quick: Annotated[
        bool, typer.Option("--quick", help="Fewer agents and replicates: under a minute.")
    ] = False,
    survey: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Munro's survey files, for Table 3 and Figure 3."),
    ] = None,
    seed: options.Seed = 0,
    threads: options.Threads = None,
    out: options.Out = None,
    as_json: options.Json = False,
) -> None:
    """Run both papers' tables, figures and theorems, and compare with what they publish."""
    from abm.experiments import reproduction
    from abm.results.locks import new_folder

    with output.working() as progress:
        folder = out or new_folder("papers")
        table = reproduction.reproduce(
            folder, quick=quick, survey_folder=survey, seed=seed, threads=threads, progress=progress
        )
    if as_json:
        output.print_json(table.to_dict("records"))
        return
    rows = [
        (r.source, r.result, r.claim, output.show(r.ours, r.se, 5), "yes" if r.agrees else "NO")
        for r in table.itertuples()
    ]
    output.print_table(("source", "result", "published", "ours ± standard error", "agrees"), rows)
    for row in table[table["note"] != ""].itertuples():
        print(f"\n{row.result}: {row.note}")
    print(f"\n{table['agrees'].sum()} of {len(table)} agree. Figures and tables are in {folder}")
    if not table["agrees"].all():
        print("The manual's docs/results.md discusses the rows that are known to differ.")
