"""Checking the settings that a user gives against the function or class that takes them."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from abm.errors import InputError, unknown


def resolve_settings(
    kind: str, maker: Callable[..., Any], current: Mapping[str, Any], given: Mapping[str, Any]
) -> dict[str, Any]:
    """The keyword arguments of `maker`: its defaults, then the `current` ones, then the `given`."""
    parameters = {
        name: parameter
        for name, parameter in inspect.signature(maker).parameters.items()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    }
    settings = {
        name: current.get(name, parameter.default) for name, parameter in parameters.items()
    }
    for name, value in given.items():
        if name not in parameters:
            if kind == "setting" and name in ("agents", "periods", "seed", "replicates"):
                raise InputError(f"'{name}' is not a setting of the scenario: use --{name}.")
            raise unknown(kind, name, parameters)
        settings[name] = _checked(parameters[name], value)
    for name, value in settings.items():
        if value is inspect.Parameter.empty:
            raise InputError(f"The {kind} '{name}' has no default: give it a value.")
    return settings


def require_continuous(maker: Callable[..., Any], name: str) -> None:
    """Refuse to estimate a setting of `maker` that cannot take any number in a range."""
    parameters = inspect.signature(maker).parameters
    if name not in parameters:
        raise unknown("setting", name, parameters)
    parameter = parameters[name]
    if _kind(parameter) in ("bool", "str") or parameter.annotation in (int, "int"):
        raise InputError(
            f"'{name}' cannot take every number in a range, so it cannot be estimated. Try each of"
            " its values with --set, and compare the tests of fit."
        )


def _kind(parameter: inspect.Parameter) -> str:
    """The name of the type that a parameter's annotation or default asks for."""
    annotation = parameter.annotation
    kind = type(parameter.default) if annotation is parameter.empty else annotation
    return getattr(kind, "__name__", str(kind))  # the same whether or not annotations are text


def _checked(parameter: inspect.Parameter, value: Any) -> Any:
    """`value`, if it is of the type that the parameter's annotation or default asks for."""
    default, annotation, kind = parameter.default, parameter.annotation, _kind(parameter)
    if kind == "str" and isinstance(value, int | float):
        return str(value)
    if (
        kind == "str"
        and isinstance(value, list | tuple | dict | set)
        and annotation in (str, "str")
    ):
        fits, wanted = False, "text"
    elif kind == "bool":
        fits, wanted = value in (True, False), "true or false"
    elif kind in ("int", "float"):
        fits, wanted = _numeric(value) and not isinstance(value, list | tuple | None), "a number"
        if fits and annotation in (int, "int") and isinstance(value, float):
            fits, wanted = value.is_integer(), "a whole number"
            value = int(value) if fits else value
    else:
        fits = _numeric(value) or not (
            isinstance(default, int | float | tuple) and _numeric(default)
        )
        wanted = "a number, or a list of them"
    if not fits:
        raise InputError(f"{parameter.name} must be {wanted}; got {value!r}.")
    return value


def _numeric(value: Any) -> bool:
    """False for text and NaN and the like. Objects, such as a distribution for `noise`, pass."""
    if isinstance(value, list | tuple):
        return all(_numeric(item) for item in value)
    wrong = isinstance(value, str | bytes | complex | dict | set)
    return not wrong and not (isinstance(value, float) and np.isnan(value))
