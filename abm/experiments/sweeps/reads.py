"""The files that the user's code reads, however it came by their names."""

import os
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from abm._io.files import digest
from abm._io.imports import is_users
from abm.experiments.sweeps.fingerprints import is_library

type Reads = dict[str, str]
"""The SHA-256 of each file, under the name by which it was opened."""

_CODE = (".py", ".pyc", ".nbi", ".nbc")
"""Python's files, and Numba's cache."""
_MACHINE = ("/proc/", "/sys/", "/dev/", "/etc/", os.path.expanduser(f"~{os.sep}."))  # noqa: PTH111
"""Where files describe the machine or the account, and so differ between workers."""

_listeners: list[list[tuple[str, Path, bool]]] = []
"""For each `recording`: the name and path of every file opened, and whether it was to write."""


@contextmanager
def recording(reads: Reads) -> Iterator[None]:
    """Add to `reads` the files that are read in the block, if it ends well. One that is also
    written is the code's own, and is left out."""
    _listen()
    opened: list[tuple[str, Path, bool]] = []
    _listeners.append(opened)
    try:
        yield
    finally:
        _listeners[:] = [other for other in _listeners if other is not opened]
    written = {path for _, path, writing in opened if writing}
    paths = {name: path for name, path, _ in opened if path not in written}
    for name, path in paths.items():
        with suppress(OSError):  # the code's own attempt to open it may have failed too
            if path.is_file():
                reads[name] = digest(path)


def changed(reads: Mapping[str, str]) -> list[str]:
    """The files that are here under these names, with other contents."""
    return [name for name in reads if Path(name).is_file() and digest(Path(name)) != reads[name]]


@cache
def _listen() -> None:
    sys.addaudithook(_on_event)  # once, as a hook cannot be removed


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or not _listeners or isinstance(arguments[0], int):
        return
    name, flags = os.fsdecode(arguments[0]), arguments[2]
    if name.endswith(_CODE) or name.startswith(_MACHINE) or not _asked_by_user():
        return
    if is_users(path := Path(name).absolute()):
        for opened in _listeners:
            opened.append((name, path, bool(flags & (os.O_WRONLY | os.O_RDWR))))


def _asked_by_user() -> bool:
    """Whether this call comes from the user's code, which we called, and is not a library's
    import."""
    users = False
    for frame, _ in traceback.walk_stack(sys._getframe()):
        module = frame.f_globals.get("__name__") or ""
        if users and module.startswith("abm."):
            return True
        if not users and module.startswith("importlib."):
            return False
        users = users or not is_library(module)
    return False
