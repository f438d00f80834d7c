"""`abm view`"""

from typing import Annotated

import typer

from abm.cli import options


def view(
    scenario: options.ScenarioName,
    learner: Annotated[
        str | None,
        typer.Option("--learner", "-l", help="Who sets the rule at first: a learner, or 'hand'."),
    ] = None,
    settings: options.Settings = None,
    agents: options.Agents = None,
    seed: options.Seed = 0,
    oracle: Annotated[bool, typer.Option(help="Whether to work out the optimum.")] = True,
    port: Annotated[int, typer.Option(help="The port to listen on; 0 takes a free one.")] = 0,
    browser: Annotated[bool, typer.Option(help="Whether to open the page in a browser.")] = True,
) -> None:
    """Watch a scenario live, in a page that only this machine can open."""
    from abm import live

    given = options.settings(settings)
    page = live.view(scenario, learner, settings=given, agents=agents, seed=seed, oracle=oracle)
    page.serve(port, browser)
