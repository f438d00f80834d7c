"""Moments that the user gives, as formulas or functions, in place of the default ones."""

import ast
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from abm._io.signatures import required_names
from abm._numerics.arrays import Array
from abm.core.policy import Policy
from abm.errors import InputError, unknown
from abm.experiments.calibrate.moments import Moment, Quantities, score_name
from abm.experiments.calibrate.rows import Rows

type OwnMoments = str | Sequence[str] | Mapping[str, str | Callable[..., Any]]


def own_moments(given: OwnMoments, rows: Rows, policy: Policy) -> list[Moment]:
    """The user's: formulas such as "income * repaid", or functions whose arguments name columns."""
    given = [given] if isinstance(given, str) else given
    if not isinstance(given, Mapping | list | tuple) or not given:
        raise InputError(f"moments is a list of formulas, or a dict of functions; got {given!r}.")
    named = given if isinstance(given, Mapping) else {str(text): text for text in given}
    seen = [*rows.columns, *([score_name(rows)] if rows.features else [])]
    columns: dict[str, str | int] = {_identifier(name): name for name in seen}
    columns |= {_identifier(f"offer_{name}"): k for k, name in enumerate(policy.names)}
    found = []
    for name, how in named.items():
        function, needs = (how, required_names(how)) if callable(how) else _formula(how)
        for need in set(needs) - columns.keys():
            raise InputError(f"In the moment '{name}': {unknown('column', need, columns)}")
        arguments = {need: columns[need] for need in needs}
        found.append(Moment(name, 0, partial(_evaluate, name, function, arguments)))
    return found


def _identifier(name: str) -> str:
    return re.sub(r"\W", "_", name)


def _formula(text: str) -> tuple[Callable[..., Any], tuple[str, ...]]:
    """A function that works out `text`, and the columns that it needs."""
    try:
        nodes = list(ast.walk(ast.parse(text.strip(), mode="eval")))
    except (SyntaxError, AttributeError):
        raise InputError(f"The moment {text!r} is no formula. Write one like 'x * y'.") from None
    called = [node.func for node in nodes if isinstance(node, ast.Call)]
    needs = [node.id for node in nodes if isinstance(node, ast.Name) and node not in called]

    def function(**columns: Array) -> Any:
        try:
            return pd.eval(text.strip(), engine="python", resolvers=[columns])
        except (ValueError, TypeError, NotImplementedError, AttributeError) as error:
            raise InputError(f"The moment '{text}' cannot be worked out: {error}") from None

    return function, tuple(dict.fromkeys(needs))


def _evaluate(
    name: str, function: Callable[..., Any], needs: Mapping[str, str | int], people: Quantities
) -> Array:
    """`needs` has, for each argument, the name of a column or the place of a parameter."""
    given = {
        argument: people[column] if isinstance(column, str) else people.offers[column]
        for argument, column in needs.items()
    }
    values = np.array(function(**given), float)
    if values.shape != people.offers.shape[1:]:
        raise InputError(f"The moment '{name}' must give one number for each person.")
    for column in given.values():  # a comparison with a blank would count as false
        values[np.isnan(column)] = np.nan
    if np.isinf(values).any():
        raise InputError(f"The moment '{name}' is infinite for somebody.")
    return values
