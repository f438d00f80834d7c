"""`abm solve`"""

import math
import sys
from typing import Annotated, Any

import typer

from abm.cli import options, output

BY_PARAMETER = ("params", "gradient", "model_effect", "equilibrium_effect", "cutoff_gradient")
"""The keys of a solution that have a number for each parameter."""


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
    from abm.oracle import solution
    from abm.scenario.loading import Setup

    params = None if at is None else options.numbers(at, "--at")
    given = options.settings(settings)
    with output.working():
        setup = Setup(scenario, given)
        if setup.calibration:  # its scenario is built again for each of its draws
            solved = solution.solve(scenario, settings=given, at=params, period=period)
        else:
            solved = solution.solve(setup.scenario, at=params, period=period)
    found: dict[Any, Any] = solved.to_dict()
    names = list(setup.scenario.policy.names)
    if warning := found.get("warning"):
        print(f"Warning: {warning}", file=sys.stderr)
    if as_json:
        output.print_json(found | {"parameters": names})
        return
    columns = {key: found.pop(key) for key in BY_PARAMETER if key in found}
    columns = {key: values for key, values in columns.items() if _is_known(values)}
    which = "the best policy" if at is None else "the given policy"
    if columns:
        headers = [which if key == "params" else key.replace("_", " ") for key in columns]
        output.print_table(["parameter", *headers], zip(names, *columns.values(), strict=True))
        print()
    equilibria = found.pop("equilibria", [])
    output.print_table(("oracle", which), _rows(found))
    if len(equilibria) > 1:
        keys = ("cutoff", "objective", "slope", "stable", "gradient")
        print()
        output.print_table(keys, [[one[key] for key in keys] for one in equilibria], "Equilibria")


def _rows(found: dict[str, Any]) -> list[tuple[str, Any]]:
    """The objective, the statistics and bounds, and then whatever else is known."""
    rest = {key: value for key, value in found.items() if key not in ("warning", "notes")}
    rows = {"objective": output.show(rest.pop("objective"), rest.pop("objective_se"))}
    errors = rest.pop("statistics_se", {})
    statistics = {
        name: output.show(value, errors[name])
        for name, value in rest.pop("statistics", {}).items()
        if math.isfinite(value)
    }
    rows |= statistics
    for key, words in (("prices", "price of the bound on"), ("violations", "violation of")):
        rows |= {f"{words} {name}": value for name, value in rest.pop(key, {}).items()}
    if "gain" in rest:
        gain, ends = rest.pop("gain"), output.interval(rest.pop("gain_low"), rest.pop("gain_high"))
        said = f"{output.show(gain, digits=4)} (95% interval: {ends})"
        rest["gain over the starting rule"] = said
    others = (key for key in rest if key not in statistics and _is_known(rest[key]))
    return [*rows.items(), *((key.replace("_", " "), rest[key]) for key in others)]


def _is_known(value: Any) -> bool:
    import numpy as np

    return isinstance(value, str) or not np.isnan(np.array(value, float)).all()
