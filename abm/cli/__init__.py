"""The command line. Commands import what they need when they run, so that `--help` is instant."""

import atexit
import gc

from abm.cli.encoding import print_any_text
from abm.cli.failure import explained


def main() -> None:
    # Libraries make many objects that last. Searching those for cycles while they load, and
    # again on the way out, would take a fifth of a short command's time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    print_any_text()
    with explained():
        from abm.cli.app import app  # here, so that an early Ctrl-C is answered too

        app(prog_name="abm")
