"""Arguments that several commands share, and reading their text."""

import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from abm._io.literals import value as value
from abm.errors import InputError


def _repeat_notes(scenario: str) -> str:
    """Whatever is done with a calibration, its warnings are shown again."""
    from abm.scenario import calibrated  # slow to import

    if calibrated.is_calibration(Path(scenario)):
        for note in calibrated.read(Path(scenario))[0].notes:
            print(f"From the calibration: {note}", file=sys.stderr)
    return scenario


ScenarioName = Annotated[
    str,
    typer.Argument(
        help="A name from `abm list`, a .py file, or a calibration's .json file.",
        callback=_repeat_notes,
    ),
]
LearnerNames = Annotated[
    list[str] | None, typer.Option("--learner", "-l", help="A learner to run; repeat for more.")
]
Agents = Annotated[int | None, typer.Option(help="Agents a period. [default: the scenario's]")]
Periods = Annotated[int | None, typer.Option(help="Periods. [default: the scenario's]")]
Seed = Annotated[int, typer.Option(help="The same seed gives the same people.")]
Replicates = Annotated[int, typer.Option(help="Runs of each learner, on different people.")]
Threads = Annotated[int | None, typer.Option(help="Cores to use; results do not depend on it.")]
Out = Annotated[Path | None, typer.Option(help="The folder to write. [default: under outputs/]")]
Trace = Annotated[
    str,
    typer.Option(
        metavar="N|all",
        help="Agents to store in each of three periods; 'all' is everybody, always.",
    ),
]
Period = Annotated[int, typer.Option(help="The period whose world to solve, after shocks.")]
Oracle = Annotated[bool, typer.Option(help="Whether to work out the optimum and regret.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else.")]
Settings = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="KEY=VALUE",
        help="A scenario's setting, or a learner's as in iterative.step=0.1; repeat for more.",
    ),
]


def pairs(items: Iterable[str] | None, option: str) -> dict[str, str]:
    """KEY=VALUE items, with the values still text."""
    found: dict[str, str] = {}
    for item in items or ():
        name, equals, text = (part.strip() for part in item.partition("="))
        if not (name and equals and text):
            raise InputError(f"{option} takes KEY=VALUE; got '{item}'.")
        if name in found:
            raise InputError(f"{option} names '{name}' twice.")
        found[name] = text
    return found


def settings(items: Iterable[str] | None, option: str = "--set") -> dict[str, Any]:
    return {name: value(text) for name, text in pairs(items, option).items()}


def ranges(items: Iterable[str] | None, option: str) -> dict[str, tuple[float, float]]:
    """KEY=LOW:HIGH items."""
    found = {}
    for item in items or ():
        try:
            low, high = map(float, item.partition("=")[2].split(":"))
        except ValueError:
            raise InputError(f"{option} takes KEY=LOW:HIGH; got '{item}'.") from None
        found[item] = low, high
    return dict(zip(pairs(items, option), found.values(), strict=True))


def grid(items: Iterable[str] | None) -> dict[str, list[Any]]:
    """KEY=V1,V2 items. A comma within brackets or quotes belongs to its value."""
    found = {}
    for name, text in pairs(items, "--grid").items():
        parts, depth = [""], 0
        for token in re.findall(r"""'[^']*'|"[^"]*"|.""", text):
            depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
            if token == "," and depth == 0:
                parts.append("")
            else:
                parts[-1] += token
        if depth or not all(part.strip() for part in parts):
            raise InputError(f"--grid takes KEY=V1,V2,...; got '{name}={text}'.")
        found[name] = [value(part.strip()) for part in parts]
    return found


def numbers(text: str, option: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise InputError(f"{option} takes numbers separated by commas; got '{text}'.") from None
