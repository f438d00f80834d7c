"""Writing files so that a crash leaves the old one or the new one, and telling if one changed."""

import hashlib
import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from abm.errors import InputError

DRAFTS = ".*.tmp"
"""Matches what a kill may leave behind."""
READERS_WAIT = 2.0
"""Seconds to wait for another program to close a file that is to be replaced."""


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Write to the path that this yields; it becomes `path` once the block ends well."""
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        _replace(draft, path)
    except OSError as error:
        if error.errno and draft.stem in str(error.filename or draft):
            # Under the name that the user knows, and in the system's words, not Arrow's.
            raise OSError(error.errno, os.strerror(error.errno), str(path)) from error
        raise
    finally:
        with suppress(OSError):
            draft.unlink()


def _replace(draft: Path, path: Path) -> None:
    """Windows refuses for as long as a reader, or a virus scanner, has either file open."""
    deadline = time.monotonic() + READERS_WAIT
    while time.monotonic() < deadline:
        with suppress(PermissionError):
            draft.replace(path)
            return
        time.sleep(0.02)
    draft.replace(path)


def require_new(path: Path) -> None:
    """Refuse to write over a user's file."""
    if path.exists():
        raise InputError(f"'{path}' exists already, and was left as it is.")


def require_new_image(path: Path) -> None:
    """Refuse, before any work is done, a plot's file that should not or cannot be written."""
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"A plot is a .png, .svg or .pdf file; got {path}.")
    require_new(path)
    if not path.parent.is_dir():
        raise InputError(f"There is no folder {path.parent} for the plot.")


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def cause(error: OSError) -> str:
    """As in "No space left on device: out/runs.parquet"."""
    return (error.strerror or str(error)) + (f": {error.filename}" if error.filename else "")
