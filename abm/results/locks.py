"""Claiming a folder for results: it must be empty, and has one writer at a time."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

from abm._io.files import DRAFTS
from abm.errors import InputError

LOCK = ".lock"


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold a results folder, or refuse at once if another holds it. The lock is the operating
    system's, so a kill releases it."""
    import filelock  # slow to import

    try:
        lock = filelock.FileLock(folder / LOCK).acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(
            f"Another sweep or run is at work in '{folder}'. Wait for it, or choose another folder."
        ) from None
    except OSError as error:
        raise InputError(f"Cannot write in '{folder}': {error.strerror}.") from error
    with lock:
        try:
            yield
        finally:
            with suppress(OSError):  # Windows refuses, and there filelock removes it on release
                (folder / LOCK).unlink()


def is_vacant(folder: Path) -> bool:
    """Whether `folder` is absent, or holds nothing but a lock and what a kill left behind."""
    if not folder.is_dir():
        return not folder.exists()
    return all(path.name == LOCK or path.match(DRAFTS) for path in folder.iterdir())


def new_folder(name: str) -> Path:
    """Make a folder under `outputs/` that no other run has."""
    Path("outputs").mkdir(exist_ok=True)
    stem = f"{name}-{datetime.now():%Y%m%d-%H%M%S}"
    for attempt in range(1, 10_000):
        folder = Path("outputs", stem if attempt == 1 else f"{stem}-{attempt}")
        with suppress(FileExistsError):
            folder.mkdir()
            return folder
    raise InputError(f"outputs/ has too many folders named {stem}.")


@contextmanager
def claim_folder(out: str | Path | None) -> Iterator[Path | None]:
    """Make sure, before any work, that `out` is empty and can be written, and hold it against
    other runs. A folder that was made for the purpose is removed if it is left empty."""
    if out is None:
        yield None
        return
    folder = Path(out)
    require_vacant(folder)  # so that no lock is made among somebody's files
    ours = not folder.exists() or folder.parent == Path("outputs")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with locked(folder):
            require_vacant(folder)  # another run may have ended since the first look
            yield folder
    finally:
        if ours:
            with suppress(OSError):
                folder.rmdir()


def require_vacant(folder: Path) -> None:
    if not is_vacant(folder):
        raise InputError(f"'{folder}' is not an empty folder, and results are never overwritten.")
