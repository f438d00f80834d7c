"""The command line. Commands import what they need when they run, so that `--help` is instant."""

import atexit
import gc

from abm.cli.encoding import print_any_text
from abm.cli.failure import explained

LIBRARIES, USUAL = 1_500_000, 50_000
"""The new objects after which Python searches for cycles: the first time, and from then on."""


def main() -> None:
    _spare_libraries_from_collection()
    print_any_text()
    with explained():
        from abm.cli.app import app  # here, so that an early Ctrl-C is answered too

        app(prog_name="abm")


def _spare_libraries_from_collection() -> None:
    """Libraries make about a million objects that last. Searching those for cycles while they load,
    and again on the way out, would take a fifth of a short command's time."""
    gc.set_threshold(LIBRARIES)
    if _collect_as_usual not in gc.callbacks:
        gc.callbacks.append(_collect_as_usual)
    atexit.register(gc.freeze)


def _collect_as_usual(phase: str, details: object) -> None:
    gc.set_threshold(USUAL)
