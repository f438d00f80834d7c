"""The live view: a page on which a scenario is played period by period.

A `Session` plays the run and needs no browser. `panels` turns what it has seen into HTML, `page`
puts that beside Mesa's controls, and `server` serves it. Solara is imported only when needed.
"""

import importlib
from collections.abc import Mapping
from typing import Any

import pandas as pd

from abm.errors import InputError
from abm.learning.learner import Learner
from abm.live.extra import needing_the_extra
from abm.live.session import Choices, Session
from abm.scenario.loading import ScenarioLike


class View:
    """A live page, from `abm.view`. A notebook shows it as a cell's result; elsewhere, `serve` it.

    Args:
        choices: The scenario, learner, settings and size with which the page opens.
        oracle: Whether to work out the optimum.

    Example:
        page = abm.view("hard_threshold", "retrain", agents=500)
        page.table()
    """

    def __init__(self, choices: Choices, oracle: bool) -> None:
        with needing_the_extra():
            importlib.import_module("abm.live.page")
        self._choices, self._oracle = choices, oracle
        self._latest = Session(choices, oracle=False)  # so that a mistake is raised here

    def serve(self, port: int = 0, browser: bool = True) -> None:
        """Serve the page to this machine alone, until Ctrl-C. Its address is printed.

        Args:
            port: The port to listen on; 0 takes a free one.
            browser: Whether to open the page in the default browser.
        """
        from IPython import get_ipython

        if hasattr(get_ipython(), "kernel"):
            raise InputError("A notebook needs no server: end the cell with abm.view(...) itself.")
        with needing_the_extra():
            from abm.live.server import serve

        serve(self._open, port, browser)

    def table(self) -> pd.DataFrame:
        """A row for each period of the run on the page that was opened last, as
        `Simulation.table` gives."""
        return self._latest.table()

    def __repr__(self) -> str:
        return f"<View of {self._latest.state.setup.name}; serve() opens it in a browser>"

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        from abm.live.page import widget

        return widget(self._open)._repr_mimebundle_(**options) | {"text/plain": repr(self)}

    def _open(self) -> Session:
        self._latest = Session(self._choices, self._oracle)
        return self._latest


def view(
    scenario: ScenarioLike,
    learner: str | Learner | None = None,
    *,
    settings: Mapping[str, Any] | None = None,
    agents: int | None = None,
    seed: int = 0,
    oracle: bool = True,
) -> View:
    """Make a live page, on which to play a scenario, change its settings and move its rule. It
    needs the extra `view`.

    Args:
        scenario: A name from `abm.catalogue()`, the path of a .py file, a function that returns an
            `abm.Scenario`, or a scenario that is built already, which has no settings to change.
        learner: Who sets the rule at first: a learner or its name, or "hand". By default "auto".
        settings: The scenario's keyword arguments, and learners' as in `"iterative.step"`.
        agents: How many a period has, up to 200,000; by default the scenario's number.
        seed: The same seed gives the same people, and the same as in `abm.run`.
        oracle: Whether to work out the optimum, which another process does while the page runs.

    Returns:
        A `View`. A notebook shows it, and in a script its `serve()` opens it in a browser.

    Example:
        abm.view("admissions", "equilibrium", settings={"seats": 0.2}, agents=2_000)
    """
    own = {}
    if isinstance(learner, Learner):
        name = f"your {type(learner).__name__}"
        own, learner = {name: learner}, name
    return View(Choices(scenario, dict(settings or {}), learner, own, agents, seed), oracle)
