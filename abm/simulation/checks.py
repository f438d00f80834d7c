"""Checking what a user's functions return, and naming the agent for whom it is not finite."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from abm._numerics.arrays import Array, constant, stacked
from abm._numerics.sums import finite
from abm.agents.beliefs import Belief
from abm.agents.fields import fields_of
from abm.agents.population import Part
from abm.errors import InputError, RunError

_FLOAT = np.dtype(float)


def as_features(values: Any, features: int, part: Part) -> Array:
    """A report or the truth as (features, agents)."""
    return with_feature_axis(columns(values, part.source.agents, "The report"), features)


def with_feature_axis(report: Array, features: int) -> Array:
    report = report[None] if report.ndim == 1 else report
    if report.shape[:-1] != (features,):
        raise InputError(
            f"The report has {len(report)} feature(s), but the policy scores {features}."
        )
    return report


def columns(values: Any, agents: int, what: str) -> Array:
    """What a user's function returned, as floats with the agent axis last."""
    if type(values) is np.ndarray and values.dtype is _FLOAT and values.shape[-1:] == (agents,):
        return values
    if values is None:
        raise InputError(f"{what} is None: is a `return` missing?")
    try:
        array = np.asarray(stacked(values), dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"{what} must be a number for each agent; got {values!r:.80}.") from None
    if array.shape[-1:] == (agents,):
        return array
    if array.shape[-1:] not in ((), (1,)):
        raise InputError(f"{what} has shape {array.shape} for {agents} agents, who come last.")
    if array.ndim == 0:
        return constant(float(array), agents)
    return np.full((*array.shape[:-1], agents), array)


def require_finite(
    values: Array,
    what: str,
    part: Part,
    offered: Belief,
    statistics: Mapping[str, float] | None = None,
) -> None:
    """Name the first agent whose number is not finite, and any statistic that is NaN: one of
    today's `statistics`, or one that agents expected."""
    if not finite(values):
        i = int(np.argwhere(~np.isfinite(values))[0][-1])
        fields = ", ".join(f"{name}={value}" for name, value in fields_of(part.agents[i]).items())
        public = (*offered[i].statistics.items(), *(statistics or {}).items())
        advice = "".join(
            f" The statistic '{name}' is NaN, as a mean over nobody is: give it a `default`."
            for name in dict.fromkeys(name for name, value in public if np.isnan(value))
        )
        raise RunError(
            f"the {what} is {np.squeeze(values[..., i])} for {type(part.agents).__name__}"
            f"({fields}), who was offered the parameters {offered[i].params}.{advice}"
        )
