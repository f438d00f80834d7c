"""Errors whose message alone tells a user what to change."""

import difflib
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from numbers import Integral, Real


class Error(Exception):
    """The base of every error that strategic-abm raises on purpose. Its message gives the fix.

    Example:
        try:
            abm.load("no such folder")
        except abm.Error as error:
            print(error)
    """


class InputError(Error, ValueError):
    """A scenario, setting or file cannot be used as it stands. It is also a `ValueError`.

    Example:
        try:
            abm.load_scenario("prcing")
        except abm.InputError as error:
            print(error)  # Unknown scenario 'prcing'. Did you mean 'pricing'? ...
    """


class RunError(Error, RuntimeError):
    """A run or a solver could not go on, as when an outcome is NaN. It is also a `RuntimeError`.

    Example:
        from dataclasses import replace

        broken = replace(abm.load_scenario("pricing"), objective=lambda price, sold: price * np.nan)
        try:
            abm.Simulation(broken, abm.Learner(), agents=100).run(1)
        except abm.RunError as error:
            print(error)
    """


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a misspelt name, with the nearest right one."""
    names = list(known)
    close = difflib.get_close_matches(str(name).lower(), names, n=1)
    guess = f" Did you mean '{close[0]}'?" if close else ""
    return InputError(f"Unknown {kind} '{name}'.{guess} Choose from: {', '.join(names) or 'none'}.")


def require_count(name: str, value: object, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number, at least {least}; got {value!r}.")


def require_between(name: str, value: object, low: float, high: float = math.inf) -> None:
    """Refuse anything but a finite number from `low` to `high`."""
    if not (isinstance(value, Real) and math.isfinite(value) and low <= float(value) <= high):
        wanted = f"at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
        raise InputError(f"{name} must be a number, {wanted}; got {value!r}.")


@contextmanager
def column_advice() -> Iterator[None]:
    """Say what to write when code meant for one agent meets a column of them."""
    try:
        yield
    except (ValueError, TypeError) as error:
        if "read-only" in str(error):
            raise InputError(
                "Fields, offers and batches are shared, and cannot be changed in place."
                " Write `x = x - y` instead of `x -= y`."
            ) from error
        signs = ("truth value of an array", "can be converted to Python scalars")
        if not any(sign in str(error) for sign in signs):
            raise
        raise InputError(
            "An agent's fields hold a column for many agents at once, so `if`, `and`, `or`, `max`,"
            " `min` and `math` cannot be used on them. Write `np.where(condition, a, b)`, `&`, `|`,"
            " `np.maximum`, `np.minimum` or `np.exp`; or keep the method as it is and put"
            " `@abm.one_by_one` above it."
        ) from error
