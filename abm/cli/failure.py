"""A mistake gets one clear message, with the user's own line where there is one."""

import _thread
import os
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from abm._io.files import cause
from abm._io.imports import is_users
from abm._io.neighbours import as_written
from abm.errors import Error

INTERRUPTED = 130
_PACKAGE = Path(__file__).parent.parent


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
        print(f"Error: {as_written(_message(error))}", *notes, sep="\n", file=sys.stderr)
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


def _message(error: Exception) -> str:
    line = _users_line(error)
    if isinstance(error, Error):
        return f"{error}{line}"
    if isinstance(error, FileExistsError):  # from making a folder
        return f"'{error.filename}' is a file, and was left as it is.{line}"
    if isinstance(error, OSError) and error.strerror:
        return cause(error) + line
    if isinstance(error, MemoryError):
        return f"Out of memory. Use fewer agents.{line}"
    said = f"{type(error).__name__}: {getattr(error, 'msg', error)}"
    if line:
        return said + line
    frames = traceback.extract_tb(error.__traceback__)
    ours = [frame for frame in frames if Path(frame.filename).is_relative_to(_PACKAGE)][-1]
    return (
        f"{said}{_shown(ours)}\nEither a function or file of yours gave something unexpected, or"
        " this is a fault of strategic-abm. Set ABM_TRACEBACK=1 to see every call."
    )


def _shown(frame: traceback.FrameSummary) -> str:
    return f"\n  {frame.filename}, line {frame.lineno}, in {frame.name}\n    {frame.line}"


def _users_line(error: BaseException) -> str:
    """The innermost line that is neither ours nor a library's."""
    if isinstance(error, SyntaxError) and error.filename:
        return f"\n  {error.filename}, line {error.lineno}\n    {(error.text or '').strip()}"
    if error.__cause__ and (line := _users_line(error.__cause__)):
        return line
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if is_users(Path(frame.filename)):
            return _shown(frame)
    return ""
