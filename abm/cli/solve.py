"""`abm solve`"""

import sys
from typing import Annotated

import typer

from abm.cli import options, output


def solve(
    scenario: options.ScenarioName,
    settings: options.Settings = None,
    at: Annotated[
        str | None, typer.Option(metavar="P1,P2,...", help="This policy, instead of the best.")
    ] = None,
    period: options.Period = 1,
    as_json: options.Json = False,
) -> None:
    """The oracle's view of the best policy, or of the one given."""
    import numpy as np

    from abm.oracle import solution

    params = None if at is None else options.numbers(at, "--at")
    with output.working():
        found = solution.solve(
            scenario, settings=options.settings(settings), at=params, period=period
        ).to_dict()
    if found.get("warning"):
        print(f"Warning: {found['warning']}", file=sys.stderr)
    if as_json:
        output.print_json(found)
        return
    found.pop("notes", None)
    if "gain" in found:
        gain, low, high = (found.pop(name) for name in ("gain", "gain_low", "gain_high"))
        found["gain over the starting rule"] = (
            f"{output.show(gain, digits=4)} (95% interval: {interval(low, high)})"
        )
    equilibria = found.pop("equilibria", [])
    errors = found.pop("statistics_se", {})
    numbers = {
        n: output.show(v, errors[n])
        for n, v in found.pop("statistics", {}).items()
        if np.isfinite(v)
    }
    for kind, words in (("prices", "price of the bound on"), ("violations", "violation of")):
        numbers |= {f"{words} {name}": value for name, value in found.pop(kind, {}).items()}
    found = {name: value for name, value in found.items() if name not in numbers}
    found["objective"] = output.show(found["objective"], found.pop("objective_se"))
    rows = [
        (name.replace("_", " "), value)
        for name, value in found.items()
        if name != "warning"
        and (isinstance(value, str) or not np.isnan(np.array(value, float)).all())
    ]
    rows[2:2] = numbers.items()
    output.print_table(("oracle", "the best policy" if at is None else "the given policy"), rows)
    if len(equilibria) > 1:
        columns = ("cutoff", "objective", "slope", "stable", "gradient")
        print()
        output.print_table(columns, [[one[c] for c in columns] for one in equilibria], "Equilibria")


def interval(low: float, high: float) -> str:
    return " to ".join(output.show(end, digits=4) for end in (low, high))
