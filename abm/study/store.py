"""A study's folder. Data files are written first and never changed; replacing `state.json`, which
lists them, is the one step that changes the study."""

import itertools
import json
import math
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from filelock import FileLock, Timeout

from abm._io.files import atomically
from abm.core.arms import ByArm
from abm.errors import InputError
from abm.study.settings import FORMAT, require_format
from abm.tables import write_csv

STATE, BASELINE = "state.json", "baseline.parquet"


class Store:
    """Nothing is written until `flush`, so a command that is refused leaves no file behind."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._unwritten: dict[str, Callable[[Path], object]] = {}

    @contextmanager
    def locked(self) -> Iterator[None]:
        """A second command is refused, not queued: it was meant for the study as it stood."""
        try:
            lock = FileLock(self.folder / ".lock").acquire(blocking=False)
        except Timeout:
            raise InputError(
                f"Another command is changing '{self.folder}', so this one changed nothing."
            ) from None
        with lock:
            yield

    def unused_name(self, wave: int, stem: str, *suffixes: str) -> str:
        """A name in a wave's folder that no file has yet, with any of `suffixes`."""
        names = (f"wave-{wave}/{stem}" + f"-{n}" * (n > 1) for n in itertools.count(1))
        return next(n for n in names if not any((self.folder / (n + s)).exists() for s in suffixes))

    def write(self, name: str, data: dict[str, Any]) -> None:
        text = json.dumps(encode({"format": FORMAT} | data), indent=1, allow_nan=False)
        self._unwritten[name] = lambda draft: draft.write_text(text, encoding="utf-8")

    def read(self, name: str, entry: str | None = None) -> Any:
        with self._intact(name) as path:
            data = json.loads(path.read_text(encoding="utf-8"), object_hook=decode)
            require_format(data.get("format"))
            return data[entry] if entry else data

    def write_table(self, name: str, table: pd.DataFrame) -> None:
        self._unwritten[name] = lambda draft: table.to_parquet(draft, use_dictionary=False)

    def write_csv(self, name: str, table: pd.DataFrame) -> None:
        self._unwritten[name] = lambda draft: write_csv(table, draft)

    def copy(self, name: str, source: Path) -> None:
        self._unwritten[name] = lambda draft: shutil.copyfile(source, draft)

    def flush(self) -> None:
        """Write what was asked for, in that order."""
        for name, write in self._unwritten.items():
            (self.folder / name).parent.mkdir(exist_ok=True)
            with atomically(self.folder / name) as draft:
                write(draft)
        self._unwritten.clear()

    def read_table(self, name: str, *needed: str) -> pd.DataFrame:
        with self._intact(name) as path:
            table = pd.read_parquet(path)
            for column in set(needed) - set(table):
                raise KeyError(column)
            return table

    @contextmanager
    def _intact(self, name: str) -> Iterator[Path]:
        try:
            yield self.folder / name
        except KeyError as error:
            raise InputError(f"{self.folder / name} is damaged: it lacks {error}.") from None
        except (ValueError, TypeError, AttributeError, FileNotFoundError) as error:
            raise InputError(f"{self.folder / name} cannot be read: {error}") from None


def encode(value: Any) -> Any:
    """`value` as strict JSON, such that `decode` gives back the same bits, types and layout. A
    `ByArm`, which `auto` keeps, comes back as a plain tuple."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        order: Any = "F" if np.isfortran(value) else "C"
        values = value.ravel(order).tolist()
        layout = {"dtype": value.dtype.name, "shape": list(value.shape), "order": order}
        return {"$array": values if np.isfinite(value).all() else encode(values)} | layout
    if isinstance(value, np.generic):
        return encode(value.item())
    if isinstance(value, dict):
        if all(isinstance(name, str) and not name.startswith("$") for name in value):
            return {name: encode(item) for name, item in value.items()}
        return {"$dict": [encode(list(pair)) for pair in value.items()]}
    if isinstance(value, list) or type(value) in (tuple, ByArm):
        items = [encode(item) for item in value]
        return items if isinstance(value, list) else {"$tuple": items}
    if isinstance(value, float) and not math.isfinite(value):
        return {"$float": str(value)}
    if isinstance(value, str | int | float | None):
        return value
    raise InputError(
        "A learner's state must be plain data (numbers, text, arrays, lists and dicts) to be kept"
        f" between waves; it holds a {type(value).__name__}."
    )


def decode(found: dict[str, Any]) -> Any:
    if "$array" in found:
        values = np.array(found["$array"], found["dtype"])
        return values.reshape(found["shape"], order=found["order"])
    for tag, kind in (("$dict", dict), ("$tuple", tuple), ("$float", float)):
        if tag in found:
            return kind(found[tag])
    return found
