"""A mistake gets one clear message, with the user's own line where there is one."""

import _thread
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from abm._io.messages import explain

INTERRUPTED = 130


@contextmanager
def explained() -> Iterator[None]:
    try:
        with _interruptible():
            yield
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(INTERRUPTED)
    except SystemExit as leaving:
        if leaving.code == INTERRUPTED:  # Typer's answer to Ctrl-C, which says nothing
            print("Interrupted.", file=sys.stderr)
        raise
    except Exception as error:
        if os.environ.get("ABM_TRACEBACK"):
            raise
        notes = getattr(error, "__notes__", ())
        print(f"Error: {explain(error)}", *notes, sep="\n", file=sys.stderr)
        sys.exit(1)


@contextmanager
def _interruptible() -> Iterator[None]:
    """Ctrl-C ends the command wherever it lands. A compiled module that is being imported turns it
    into another error, and a callback or a finaliser would drop it."""
    pressed = False

    def press(*_: Any) -> None:
        nonlocal pressed
        pressed = True
        raise KeyboardInterrupt

    def dropped(report: Any) -> None:
        if report.exc_type is KeyboardInterrupt:
            threading.Timer(0.05, _thread.interrupt_main).start()
        else:
            hook(report)

    handler, hook = signal.getsignal(signal.SIGINT), sys.unraisablehook
    if handler is not signal.SIG_IGN:  # as it is for a script's background job
        signal.signal(signal.SIGINT, press)
    sys.unraisablehook = dropped
    try:
        yield
    except Exception as error:
        if pressed:
            raise KeyboardInterrupt from error
        raise
    finally:
        signal.signal(signal.SIGINT, handler)
        sys.unraisablehook = hook
