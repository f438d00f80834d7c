"""The cards under Mesa's controls: who sets the rule, the scenario's settings, and the run's size.

Each shows what the session accepted. None is drawn again by a mere step, so that typing is not
disturbed while the run plays.
"""

import inspect
import re
from collections.abc import Callable
from functools import partial
from typing import Any

import solara
from mesa.visualization.utils import force_update
from solara import v

from abm._io import literals
from abm._numerics.arrays import Array
from abm.live import sliders, words
from abm.live.session import HAND, Choices, Session
from abm.live.sliders import Span

BY_HAND = "you, by hand"
LONGEST_TEXT = 500
"""A setting that takes more characters to write is data, and gets no box."""


@solara.component
def Controls(session: Session, choices: Choices, refusals: int, best: Array | None) -> None:
    """It is drawn again when the `choices` or the `best` rule change. A refusal makes new controls,
    which drop the refused value."""
    state = session.state
    with solara.Div().key(f"{state.setup.name} {refusals}"):
        with solara.Card("Who sets the rule"):
            names = {BY_HAND: HAND} | {name: name for name in state.learners}
            chosen = BY_HAND if state.learner == HAND else state.learner
            choose = _shown(lambda label: session.choose_learner(names[label]))
            Choice("Rule set by", list(names), chosen, choose)
            note(words.learner(state))
            if state.learner == HAND:
                _rule(session, best)
        with solara.Card("Settings"):
            note("A change starts the run again from period 1.")
            choose = _shown(session.choose_scenario)
            Choice("Scenario", list(session.scenarios), state.setup.name, choose)
            if inspect.isfunction(state.function):
                note(inspect.getdoc(state.function) or "")
            _settings(session)
            with solara.Div(classes=["abm-number"]):
                Box("people a period", state.agents, _shown(partial(_resize, session, "agents")))
                Box("seed", choices.seed, _shown(partial(_resize, session, "seed")))


def _rule(session: Session, best: Array | None) -> None:
    policy, rule = session.state.setup.scenario.policy, session.state.choices.rule
    assert rule is not None

    def move(place: int, value: Any) -> None:
        session.move_rule((*rule[:place], value, *rule[place + 1 :]))

    for place, span in sliders.of_rule(policy).items():
        Number(policy.names[place], float(rule[place]), span, _shown(partial(move, place)))
    if policy.feasible.is_curved:
        note("Only the direction counts: the rule is scaled to length one.")
    if best is not None:
        use_best = _shown(lambda: session.move_rule(tuple(best)))
        solara.Button("Use the best rule", on_click=use_best, outlined=True, small=True)


def _settings(session: Session) -> None:
    spans = sliders.of_settings(session.state)
    for name, value in session.state.setup.settings.items():
        change = _shown(partial(session.set, name))
        if name in spans:
            Number(name, value, spans[name], change)
        elif isinstance(value, bool):
            solara.Checkbox(label=name, value=value, on_value=change)
        elif _can_be_typed(value):
            Box(name, value, change)
        else:
            note(f"{name} is a {type(value).__name__}, which cannot be changed here.")


def _resize(session: Session, name: str, value: Any) -> None:
    session.restart(f"{name} = {value}", **{name: value})


@solara.component
def Number(label: str, value: float, span: Span, change: Callable[[Any], None]) -> None:
    """A box and a slider. The slider acts when it is let go."""
    step, (low, high, _) = span.step, span.holding(value)
    with solara.Div(classes=["abm-number"]):
        Box(label, value, change)
        slider = v.Slider(
            v_model=value,
            min=low,
            max=high,
            step=step,
            thumb_label=True,
            hide_details=True,
            attributes={"aria-label": f"{label} slider"},
        )
    kind = int if span.whole else float
    v.use_event(slider, "change", lambda widget, event, new: change(kind(new)))


@solara.component
def Box(label: str, value: Any, change: Callable[[Any], None]) -> None:
    """It takes what `--set` takes, and acts on Enter or when it is left."""
    text = f"{value:.6g}" if isinstance(value, float) else "none" if value is None else str(value)

    def typed(widget: Any, event: str, new: str) -> None:
        if new.strip() != text:
            change(literals.value(new.strip() or "none"))

    box = v.TextField(label=label, v_model=text, hide_details=True)
    v.use_event(box, "change", typed)


@solara.component
def Choice(label: str, options: list[str], value: str, change: Callable[[str], None]) -> None:
    menu = v.Select(label=label, items=options, v_model=value, hide_details=True, class_="mb-2")
    v.use_event(menu, "change", lambda widget, event, new: change(new))


def note(text: str) -> None:
    """Backticks, with which docstrings mark names, become quotation marks."""
    if text:
        v.Html(tag="p", class_="note", children=[re.sub("`([^`]*)`", r"‘\1’", text)])


def _can_be_typed(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return len(str(value)) <= LONGEST_TEXT and all(map(_can_be_typed, value))
    return isinstance(value, str | int | float | None) and len(str(value)) <= LONGEST_TEXT


def _shown(action: Callable[..., None]) -> Callable[..., None]:
    """The `action`, after which the page is drawn again."""

    def act(*arguments: Any) -> None:
        action(*arguments)
        force_update()

    return act
