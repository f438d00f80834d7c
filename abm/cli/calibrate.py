"""`abm calibrate`"""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from abm.cli import options, output
from abm.errors import InputError

if TYPE_CHECKING:
    from abm.experiments.calibrate import Calibration

_RANGE = re.compile(r"\w+\s*=.*")


def calibrate(
    scenario: options.ScenarioName,
    data: Annotated[
        list[str], typer.Option(metavar="FILE...", help="Tables of people, or a study's folder.")
    ],
    fit: Annotated[
        list[str],
        typer.Option(
            metavar="KEY=LOW:HIGH...", help="The settings to estimate, with their ranges."
        ),
    ],
    further: Annotated[list[str] | None, typer.Argument(hidden=True, metavar="MORE")] = None,
    outcome: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN",
            help="The outcome's column; or NAME=COLUMN for each of several. [default: outcome]",
        ),
    ] = None,
    settings: options.Settings = None,
    moment: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FORMULA",
            help="A mean to match in place of the default ones, such as 'x * y'; repeat for more.",
        ),
    ] = None,
    copies: Annotated[
        int | None, typer.Option(help="People to simulate for each row. [default: usually 8]")
    ] = None,
    seed: options.Seed = 0,
    out: Annotated[
        Path | None, typer.Option(help="A new .json file to write. [default: under outputs/]")
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(help="A new image file for the fit. [default: beside that one]")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Estimate a scenario's settings from what people did under two or more rules."""
    from abm._io.files import require_new_image
    from abm.experiments.calibrate import calibrate as estimate
    from abm.experiments.calibrate.calibration import require_storable
    from abm.results.locks import claim_folder, new_folder

    # An option takes one value, so the rest of a list after --data or --fit arrives as arguments.
    ranges = [item for item in further or () if _RANGE.match(item) and not Path(item).exists()]
    files = [*data, *(item for item in further or () if item not in ranges)]
    given, bounds = options.settings(settings), options.ranges([*fit, *ranges], "--fit")
    folder = None if out else new_folder(f"{Path(scenario).stem}-calibration")
    with claim_folder(folder):  # which is removed again if it is left empty
        out = folder / "calibration.json" if folder else out
        assert out is not None
        plot = plot or out.with_suffix(".png")
        require_storable(out, given)
        require_new_image(plot)
        with output.working() as progress:
            found = estimate(
                scenario,
                files,
                bounds,
                outcome=_outcome(outcome),
                settings=given,
                moments=moment or None,
                copies=copies,
                seed=seed,
                progress=progress,
            )
        written: dict[str, Path | None] = {"file": None, "plot": None}
        try:
            found.save(out)
            written["file"] = out
            found.plot(plot)
            written["plot"] = plot
        finally:  # the estimates are not lost with a file that cannot be written
            if as_json:
                moments = {"moments": found.moments.to_dict("records")}
                output.print_json(found.summary() | written | moments)
            else:
                _print(found, Path(scenario).stem)
    if not as_json:
        print(f"\nThe fit is drawn in {plot}. For the best rule and its gain: abm solve {out}")


def _print(found: "Calibration", scenario: str) -> None:
    show, interval = output.show, output.interval
    rows = [
        (row.Index, show(row.estimate, digits=4), interval(row.low, row.high), row.status)
        for row in found.settings.itertuples()
    ]
    title = f"{scenario}, calibrated on {found.sample['rows']:,} rows"
    output.print_table(("setting", "estimate", "95% interval", "status"), rows, title)
    print("", found.verdict, *found.notes, sep="\n")


def _outcome(items: list[str] | None) -> str | dict[str, str] | None:
    if not items:
        return None
    if len(items) == 1 and "=" not in items[0]:
        return items[0]
    if not all("=" in item for item in items):
        raise InputError("For several outcomes, give each as --outcome NAME=COLUMN.")
    return options.pairs(items, "--outcome")
