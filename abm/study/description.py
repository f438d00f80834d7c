"""A study's settings in plain words, for its report."""

import dataclasses
import inspect
import math
from pathlib import PureWindowsPath
from typing import Any

from abm._io.page import show
from abm.study.limits import Limit
from abm.study.session import Session
from abm.study.user_code import is_code

UNLISTED = ("seed", "learner", "start", "constraints", "statistics", "parameters")
"""The seed would let a reader work out anybody's offer. The others have places of their own."""


def overview(session: Session) -> list[str]:
    """What the rule is for, and how it is learnt."""
    settings, design = session.settings, session.design
    how = (
        "People may change what they report to suit a rule, so rules are tried on them in waves."
        " The people of a wave get the published rule or, at random, a variation of it, and the"
        " next rule is learnt from how each variation did."
    )
    if settings.arms == 1:
        how = "Everybody in a wave gets the same rule, and the next is learnt from how it did."
    if session.history.had_control:
        how += " Once the rule has moved, a control group chosen at random keeps the starting one."
    if settings.objective == "squared-error":
        aim = f"how well the rule predicts {settings.outcome}: the squared error, with a minus sign"
    elif settings.objective == "revenue":
        aim = f"revenue: what each person is given or charged, times {settings.outcome}"
    elif is_code(settings.objective):
        aim = f"each person's worth, which follows from '{settings.outcome}' and what they got"
        about = (inspect.getdoc(design.objective) or "").partition("\n\n")[0]
        aim += f" ({' '.join(about.split()).rstrip('.')})" * bool(about)
    else:
        aim = f"each person's {settings.result}"
    return [how, f"The objective, which the study tries to raise, is {aim}."]


def scoring(session: Session) -> str:
    """What the rule's parameters mean."""
    settings = session.settings
    features = ", ".join(settings.features)
    if settings.rule:
        said = (
            f"Scores come from {_value(settings.rule)}" + f", of {features}" * bool(features) + "."
        )
    elif features:
        said = (
            f"A person's score is the sum of what they report ({features}), each times its weight"
        )
        said += ", plus the intercept." if settings.intercept else "."
    else:
        said = "Everybody's score is the intercept."
    if settings.inputs != settings.features:
        said += " A weight named after a value, or after 'missing', is added for those who have it."
    if settings.threshold is not None:
        return f"{said} They are accepted from a score of {show(settings.threshold)}."
    if settings.capacity is not None:
        return f"{said} The {show(100 * settings.capacity)}% with the highest scores are accepted."
    if settings.allocation:
        return f"{said} What they get for it is decided by {_value(settings.allocation)}."
    return f"{said} The score is what they get, such as a prediction or a price."


def constraint(found: Limit) -> str:
    ends = (("at least", found.bound.low), ("at most", found.bound.high))
    bounds = " and ".join(f"{side} {show(end)}" for side, end in ends if math.isfinite(end))
    return f"The measure '{found.name}' is {found.meaning}. It is to be {bounds}."


def settings_table(session: Session) -> list[tuple[str, str]]:
    """What each setting that has a value means, with that value."""
    settings, rows = session.settings, []
    for each in dataclasses.fields(settings):
        if each.name not in UNLISTED and (value := getattr(settings, each.name)) not in (None, []):
            about = each.metadata.get("label") or each.metadata["about"]
            rows.append((about[0].upper() + about[1:], _value(value)))
    for name, value in settings.learner.items():
        label = "The method of learning" if name == "name" else f"Its {name.replace('_', ' ')}"
        rows.append((label, _value(value)))
    return rows


def _value(value: Any) -> str:
    """As a reader would write it. A path is cut to its file's name, as the page is for mailing."""
    if isinstance(value, dict):
        return "; ".join(f"{name}: {_value(item)}" for name, item in value.items())
    if isinstance(value, list):
        return ", ".join(map(_value, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    if is_code(value):
        file, _, name = value.rpartition(":")
        return f"'{name}' in the file {PureWindowsPath(file).name}"
    if isinstance(value, str):
        return path.name if (path := PureWindowsPath(value)).root else value.replace("column:", "")
    return "none" if isinstance(value, float) and math.isinf(value) else show(value)
