"""One writer at a time in a results folder."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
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
