"""A setting's values as plain data: to label runs with, and to compare with a stored sweep's."""

import hashlib
import inspect
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from abm._io.files import digest
from abm._io.imports import own_modules
from abm._numerics.arrays import plain
from abm.experiments.sweeps.fingerprints import fingerprint


def as_labels(values: list[Any]) -> list[Any]:
    """Values of one type, which a column can hold."""
    shown = plain(values)
    kinds = set(map(type, shown))
    if kinds == {int, float}:
        return [float(value) for value in shown]
    if len(kinds) == 1 and kinds <= {bool, int, float}:
        return shown
    return [
        str(label) if label == comparable(value) else f"{label} {place}"
        for place, (label, value) in enumerate(zip(shown, values, strict=True), start=1)
    ]


def comparable(value: Any) -> Any:
    """`value` as JSON, with a digest in place of whatever JSON cannot hold."""
    if isinstance(value, Mapping):
        return {str(name): comparable(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [comparable(item) for item in value]
    if isinstance(value, str | int | float | Path | np.generic | np.ndarray | None):
        return plain(value)
    digests = [fingerprint(value)]
    # Its code may import a module that has not been loaded yet.
    module = inspect.getmodule(value)
    file = Path(getattr(module, "__file__", None) or "")
    if module and file.suffix == ".py" and file.is_file():
        imported = own_modules(file.read_bytes(), file, file.parent, module.__package__)
        digests += map(digest, imported.values())
        digests += [digest(file)] if module.__name__ != "__main__" else []
    return hashlib.sha256("".join(digests).encode()).hexdigest()


def hashable(value: Any) -> Hashable:
    """A value of JSON as a key, under which 1 is the same as 1.0, but not as true."""
    if isinstance(value, Mapping):
        return frozenset((name, hashable(item)) for name, item in value.items())
    if isinstance(value, list):
        return tuple(map(hashable, value))
    return (bool, value) if isinstance(value, bool) else value
