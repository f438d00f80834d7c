"""From the table `[learner]` of a study's settings to a learner, and back."""

import dataclasses
from typing import Any

import numpy as np

from abm._io.signatures import check_methods
from abm.errors import InputError, unknown
from abm.learning import LEARNERS
from abm.learning.learner import Learner
from abm.study.settings import Settings
from abm.study.user_code import UserCode, is_code


def make_learner(settings: Settings, guard_rails: dict[str, Any], code: UserCode) -> Learner:
    """The study's learner. It is also given those `guard_rails` for which it has a setting."""
    options = dict(settings.learner)
    name = str(options.pop("name"))
    if not is_code(name) and name not in LEARNERS:
        raise unknown("learner", name, LEARNERS)
    kind = code.function(name) if is_code(name) else LEARNERS[name]
    if not (isinstance(kind, type) and issubclass(kind, Learner)):
        raise InputError(f"{name} must be a subclass of abm.Learner.")
    check_methods(kind, Learner)
    defaults = {each.name: each.default for each in dataclasses.fields(kind)}
    for option, value in options.items():
        if option not in defaults:
            raise unknown(f"{name} setting", option, defaults)
        default = defaults[option]
        if isinstance(default, int | float | str) and _type_in_words(value) != _type_in_words(
            default
        ):
            raise InputError(f"{option} must be {_type_in_words(default)}; got {value!r}.")
    if options.get("refit_intercept") and settings.result != settings.outcome:
        raise InputError("refit_intercept is for predictions, not for a column's objective.")
    return kind(**{k: v for k, v in guard_rails.items() if k in defaults} | options)


def learner_settings(learner: Learner) -> dict[str, Any]:
    """A built-in learner's name, and the settings in which it differs from the default."""
    names = [name for name, kind in LEARNERS.items() if kind is type(learner)]
    if not names:
        raise InputError(
            "A study must find your learner again later: put its class in a file, and pass"
            f' learner="file.py:{type(learner).__name__}".'
        )
    usual = vars(type(learner)())
    changed = {k: v for k, v in vars(learner).items() if not np.array_equal(v, usual[k])}
    return {"name": names[0]} | changed


def _type_in_words(value: Any) -> str:
    if isinstance(value, list) and value:
        return "a number" if all(_type_in_words(item) == "a number" for item in value) else "a list"
    if isinstance(value, bool):
        return "true or false"
    return "a number" if isinstance(value, int | float) else "text"
