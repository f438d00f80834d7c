"""A scenario together with estimates of its settings, and the file that keeps them."""

import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from abm._io.files import atomically, digest
from abm._numerics.arrays import plain
from abm.errors import InputError
from abm.scenario.file import BUNDLED, ScenarioFile
from abm.scenario.scenario import Scenario

type ScenarioSource = str | Path | ScenarioFile | Callable[..., Scenario]

KIND, FORMAT, SUFFIX = "strategic-abm calibration", 1, ".json"


@dataclass(frozen=True, eq=False, kw_only=True)
class Calibrated:
    """All that is needed to use a calibration. `abm.Calibration` adds how well it fits."""

    source: ScenarioFile | Callable[..., Scenario]
    values: dict[str, Any]
    """The estimates, with any settings that were fixed."""
    draws: pd.DataFrame
    """Rows of the estimated settings, spread as their uncertainty is."""
    extremes: pd.DataFrame
    """The same at each end of each interval."""
    notes: list[str]
    """What the estimates cannot show, and what was assumed of the data."""


def write(path: Path, calibration: Calibrated, more: Mapping[str, Any]) -> None:
    """Paths are stored as seen from the file's own folder, so that a project can move."""
    source, folder = calibration.source, path.parent
    scenario = None
    if isinstance(source, ScenarioFile):
        bundled = source.path.parent == BUNDLED.resolve()
        where = {"name": source.path.stem} if bundled else {"file": _relative(source.path, folder)}
        scenario = where | {"sha256": source.digest, "modules": source.modules}
    values = {name: stored_value(name, value, folder) for name, value in calibration.values.items()}
    stored = {"kind": KIND, "format": FORMAT, "scenario": scenario, "values": values, **more}
    stored |= {name: getattr(calibration, name).to_dict("list") for name in ("extremes", "draws")}
    lines = (f" {json.dumps(name)}: {json.dumps(plain(part))}" for name, part in stored.items())
    text = "{\n" + ",\n".join(lines) + "\n}\n"
    try:
        path.touch(exist_ok=False)  # which claims the name against any other writer
    except FileExistsError:
        raise InputError(f"{path} exists already, and results are never overwritten.") from None
    try:
        with atomically(path) as draft:
            draft.write_text(text, encoding="utf-8")
    except BaseException:
        path.unlink()
        raise


def is_calibration(path: Path) -> bool:
    """Whether a file is one, and not a table in JSON. `write` puts the kind first."""
    if path.suffix.lower() != SUFFIX or not path.is_file():
        return False
    with path.open("rb") as file:
        return KIND.encode() in file.read(100)


def read(path: Path, source: ScenarioSource | None = None) -> tuple[Calibrated, dict[str, Any]]:
    """The calibration in a file, and all else that the file holds. `source` replaces the scenario
    that it names."""
    if not path.is_file():
        raise InputError(f"There is no calibration file '{path}'.")
    with unless_damaged(path):
        stored = json.loads(path.read_bytes())
        if stored["kind"] != KIND:
            raise KeyError(KIND)
        if stored["format"] > FORMAT:
            raise InputError(
                f"'{path}' has format {stored['format']}, and this version reads up to {FORMAT}:"
                " upgrade strategic-abm."
            )
        values = {name: _value(each, path) for name, each in stored["values"].items()}
        tables = {name: pd.DataFrame(stored[name], dtype=float) for name in ("draws", "extremes")}
        source, notes = source or _scenario(path, stored), list(stored["notes"])
    if isinstance(source, str | Path):
        source = ScenarioFile.find(source)
    return Calibrated(source=source, values=values, notes=notes, **tables), stored


@contextmanager
def unless_damaged(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(f"'{path}' is damaged, or was not written by `abm calibrate`.") from None


def stored_value(name: str, value: Any, folder: Path) -> Any:
    """A setting as the file holds it. A dict stands for what JSON has no form for."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [stored_value(name, item, folder) for item in value]
    if isinstance(value, float) and not np.isfinite(value):
        return {"number": str(value)}
    if isinstance(value, str | Path):
        book, _, sheet = str(value).rpartition("#")
        for file, rest in ((str(value), ""), (book, f"#{sheet}")):
            if os.path.isfile(file):  # noqa: PTH113 (Path.is_file raises for a long text)
                where = _relative(Path(file), folder)
                return {"file": where, "sheet": rest, "sha256": digest(Path(file))}
        return str(value)
    if not isinstance(value, int | float | None):
        raise InputError(
            f"The setting '{name}' is a {type(value).__name__}, which a calibration's file cannot"
            " hold. Give a number, a list or a file's name."
        )
    return value


def _value(stored: Any, path: Path) -> Any:
    if isinstance(stored, list):
        return [_value(item, path) for item in stored]
    if not isinstance(stored, dict):
        return stored
    if "number" in stored:
        return float(stored["number"])
    file = (path.resolve().parent / stored["file"]).resolve()
    if not file.is_file() or digest(file) != stored["sha256"]:
        raise InputError(
            f"{file} is gone, or has changed since '{path}' was made: calibrate again."
        )
    return f"{file}{stored['sheet']}"


def _scenario(path: Path, stored: Mapping[str, Any]) -> ScenarioFile:
    """Estimates hold for the model that they were made with, so one that has changed is refused."""
    then = stored["scenario"]
    again = f"abm.Calibration.load({str(path)!r}, scenario=...)"
    if then is None:
        raise InputError(f"The scenario of '{path}' was not a file: give it to {again}.")
    where = then.get("name") or (path.resolve().parent / then["file"]).resolve()
    if isinstance(where, Path) and not where.is_file():
        raise InputError(
            f"{where}, the scenario of '{path}', is gone. Put it back, or use {again}."
        )
    now = ScenarioFile.find(where)
    if (now.digest, now.modules) != (then["sha256"], then["modules"]):
        raise InputError(
            f"{now.path}, or a module that it imports, has changed since '{path}' was made."
            f" Calibrate again; or, if people behave as before, use {again} and save that."
        )
    return now


def _relative(file: Path, folder: Path) -> str:
    file, folder = file.resolve(), folder.resolve()
    same_drive = file.anchor == folder.anchor
    return (file.relative_to(folder, walk_up=True) if same_drive else file).as_posix()
