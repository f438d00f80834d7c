"""The data files that a scenario or its settings name, so that a change of one is noticed."""

import ast
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from abm._io.files import digest
from abm._io.imports import parsed
from abm.errors import InputError
from abm.scenario.file import ScenarioFile

_DATA = re.compile(
    r".+\.([ct]sv|parquet|pq|feather|xls[xmb]?|ods|dta|json|toml|ya?ml|np[yz]|joblib|pkl|pickle"
    r"|gz|zip|py)(#.+)?",
    re.IGNORECASE,
)

type DataFiles = dict[str, dict[str, str]]
"""The `path` and `sha256` of each file, under the name that the user gave it."""


def data_files(values: Iterable[Any], folder: Path = Path()) -> DataFiles:
    """The files that these values of settings name."""
    paths = {name: _file(folder, name) for name in _texts(values)}
    return {
        name: {"path": str(path.resolve()), "sha256": digest(path)}
        for name, path in paths.items()
        if path
    }


def require_unchanged(file: Mapping[str, str]) -> str:
    """The path of a data file that still is what it was."""
    path = Path(file["path"])
    if not path.is_file():
        raise InputError(f"The data file {path} is gone.")
    if digest(path) != file["sha256"]:
        raise InputError(f"The data file {path} has changed since the run began.")
    return str(path)


def unchanged_data(manifest: Mapping[str, Any], settings: Mapping[str, Any]) -> dict[str, str]:
    """The paths of the data files of a run with these `settings`."""
    named = set(_texts(settings.values()))
    return {
        name: with_sheet(name, require_unchanged(file))
        for name, file in manifest["data"].items()
        if name in named or "in_scenario" in file
    }


def with_sheet(name: str, path: str) -> str:
    """`path`, with the sheet that a `name` such as book.xlsx#2024 asks for."""
    book, _, sheet = Path(name).name.rpartition("#")
    return f"{path}#{sheet}" if book and not path.endswith(f"#{sheet}") else path


def relocated(settings: Mapping[str, Any], paths: Mapping[str, str]) -> dict[str, Any]:
    """Those of `settings` that name files, with the names replaced by their `paths`."""

    def moved(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return type(value)(map(moved, value))
        return type(value)(paths.get(str(value), value)) if isinstance(value, str | Path) else value

    return {n: moved(value) for n, value in settings.items() if paths.keys() & _texts([value])}


def _texts(values: Iterable[Any]) -> Iterator[str]:
    for value in values:
        if isinstance(value, list | tuple):
            yield from _texts(value)
        elif isinstance(value, str | Path):
            yield str(value)


def _file(folder: Path, name: str) -> Path | None:
    paths = (folder / name, folder / name.rpartition("#")[0])
    return next(filter(os.path.isfile, paths), None)  # Path.is_file raises for a long text


def named_in(file: ScenarioFile | None) -> DataFiles:
    """Data files that a scenario or its modules spell out, in the current folder or beside them."""
    if file is None:
        return {}
    found: DataFiles = {}
    modules: dict[Path, str | bytes] = {p: p.read_bytes() for p in file.module_files().values()}
    for path, source in {file.path: file.text, **modules}.items():
        texts = _texts(node.value for node in parsed(source) if isinstance(node, ast.Constant))
        names = [name for name in texts if _DATA.fullmatch(name)]
        for name, it in (data_files(names, path.parent) | data_files(names)).items():
            found[f"{path.name}: {name}"] = it | {"in_scenario": name}
    return found
