"""The page: Mesa's `SolaraViz` plays the session, beside the cards and panels."""

from collections.abc import Callable
from concurrent.futures import wait
from importlib.resources import files
from typing import Any

import mesa
import solara
from mesa.visualization import SolaraViz
from mesa.visualization.utils import force_update, update_counter
from solara import v
from solara.components.applayout import sidebar_portal

from abm._io.messages import explain
from abm.live import panels
from abm.live.controls import Choice, Controls
from abm.live.crowd import Crowd
from abm.live.figures import Scales
from abm.live.session import Session

PLAY_INTERVAL = 201
"""Milliseconds between periods, at first. Mesa's slider has the steps 1, 11, 21 and so on."""
STYLE = files("abm.live").joinpath("templates/view.css").read_text(encoding="utf-8")


class Player(mesa.Model):
    """The model that `SolaraViz` steps. Its Reset makes another, from the page's `model_params`.
    Those cannot be objects, so the session comes in a dict."""

    def __init__(self, page: dict[str, Session], reset: bool = False) -> None:
        super().__init__()
        self.session = page["session"]
        if reset:
            self.session.reset()
            force_update()

    def step(self) -> None:
        self.running = self.session.step()


def widget(open_session: Callable[[], Session]) -> Any:
    """The page for a notebook. Solara's own way of showing a component there would hide the
    controls in a menu, and report the visit to Solara's makers."""
    shown, context = solara.render(Page(open_session))

    def close_once_unseen(change: dict[str, int]) -> None:
        """Or else a page that was playing would go on after its cell was run again."""
        if not change["new"]:
            context.close()

    shown._view_count = 0  # which has the notebook count its views
    shown.observe(close_once_unseen, "_view_count")
    return shown


@solara.component
def Page(open_session: Callable[[], Session]) -> None:
    """Each showing has a session of its own."""

    def opened() -> Session | str:
        try:
            return open_session()
        except Exception as error:  # the scenario's file may have been edited since the start
            return f"{explain(error)}\nMend that, and load the page again."

    session = solara.use_memo(opened, [])
    with solara.Div(classes=["abm-page"]):
        solara.Style(STYLE)
        if isinstance(session, str):
            solara.Div([solara.Error(session)], classes=["abm-view"])
        else:
            Playing(session)


@solara.component
def Playing(session: Session) -> None:
    update_counter.get()  # which Mesa raises after each step
    state = session.state
    player = solara.use_memo(lambda: Player({"session": session}), [])
    mesa_controls = sidebar_portal.use_portal()  # what `SolaraViz` puts in a sidebar
    solara.use_effect(lambda: session.close, [])

    def show_each_optimum() -> None:
        for search in state.optima.searches.values():
            wait([search])
            force_update()

    solara.use_thread(show_each_optimum, [state.optima], intrusive_cancel=False)
    optimum = state.optima.at(state.rows[-1].period)

    with solara.Div(classes=["abm-view"]):
        with solara.Div(classes=["abm-hidden"]):
            # Once a run has failed Mesa's buttons stay off, so the next run gets new ones.
            SolaraViz(
                player,
                model_params={"page": {"session": session}, "reset": True},
                name="strategic-abm",
                play_interval=PLAY_INTERVAL,
            ).key(f"mesa {session.recoveries}")
        with solara.Div(classes=["abm-side"]):
            solara.Div(mesa_controls, classes=["abm-mesa"]).key(f"controls {session.recoveries}")
            Controls(session, state.choices, session.refusals, optimum.params if optimum else None)
        with solara.Div(classes=["abm-main"]):
            if state.refusal:
                solara.Warning(state.refusal).key("refusal")
            if state.failure:
                advice = "Press Reset, or change a setting or the learner."
                solara.Error(f"The run has stopped. {state.failure}\n{advice}").key("failure")
            _html(panels.heading(state)).key("heading")
            People(state.crowd).key(f"people {state.setup.name} {list(state.crowd.quantities)}")
            _html(panels.progress(state)).key("progress")


@solara.component
def People(crowd: Crowd) -> None:
    """The charts of people, under the menus that choose their axes."""
    usual = solara.use_memo(crowd.usual_axes, [])
    across, set_across = solara.use_state(usual[0])
    up, set_up = solara.use_state(usual[1])
    scales = solara.use_memo(Scales, [])
    names = list(crowd.quantities)
    with solara.Div(classes=["abm-axes"]):
        v.Html(tag="h2", children=["People"])
        if crowd.reports:
            Choice("Across", names, across, set_across)
        Choice("Up, and in the histogram" if crowd.reports else "Across", names, up, set_up)
    _html(panels.people(crowd, across, up, scales))


def _html(markup: str) -> Any:
    return solara.HTML(unsafe_innerHTML=str(markup))
