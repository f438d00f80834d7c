"""Compiling functions with Numba, whether or not there is anywhere to keep the result."""

from collections.abc import Callable
from typing import Any

from numba import njit


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """A decorator like `numba.njit(**options)`, which keeps the machine code for later processes.

    Numba keeps it in `NUMBA_CACHE_DIR`, beside the package, or in the user's home. Where none of
    them can be written, each process compiles for itself. A shared temporary folder would not do:
    whoever can write to a cache chooses the code that is run.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return njit(cache=True, **options)(function)
        except RuntimeError:  # "cannot cache function"
            return njit(**options)(function)

    return decorate
