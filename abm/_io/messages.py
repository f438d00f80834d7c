"""An error as one clear message, with the user's own line where there is one."""

import traceback
from pathlib import Path

from abm._io.files import cause
from abm._io.imports import is_users
from abm._io.neighbours import as_written
from abm.errors import Error

_PACKAGE = Path(__file__).parent.parent


def explain(error: Exception) -> str:
    """What to tell the user of an `error` that was raised."""
    return as_written(_message(error))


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
