"""`abm frontier`"""

from pathlib import Path
from typing import Annotated

import typer

from abm.cli import options, output


def frontier(
    scenario: options.ScenarioName,
    statistic: Annotated[str, typer.Argument(help="One of the scenario's statistics.")],
    low: Annotated[
        str | None, typer.Option(metavar="B1,B2,...", help="The least that is allowed.")
    ] = None,
    high: Annotated[str | None, typer.Option(metavar="B1,B2,...", help="Or the most.")] = None,
    settings: options.Settings = None,
    period: options.Period = 1,
    plot: Annotated[Path | None, typer.Option(help="A new image file to draw it in.")] = None,
    as_json: options.Json = False,
) -> None:
    """The best objective under each of several bounds on a statistic."""
    from abm.experiments import frontier as experiment

    with output.working():
        table = experiment.frontier(
            scenario,
            statistic,
            low=None if low is None else options.numbers(low, "--low"),
            high=None if high is None else options.numbers(high, "--high"),
            settings=options.settings(settings),
            period=period,
            plot=plot,
        )
    if as_json:
        output.print_json(table.to_dict("records"))
        return
    side = "at least" if table["end"].iloc[0] == "low" else "at most"
    objectives = list(map(output.show, table["objective"], table["objective_se"]))
    shown = table.drop(columns=["statistic", "end", "objective_se"]).assign(objective=objectives)
    headers = [f"{statistic} {side}", *(name.removeprefix("param_") for name in shown.columns[1:])]
    output.print_table(headers, shown.to_numpy().tolist())
