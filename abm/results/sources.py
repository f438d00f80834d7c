"""What results were made from, so that a change of it is noticed."""

import ast
import os
import platform
import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from abm._io.files import digest
from abm._io.imports import own_modules, parsed
from abm._numerics.arrays import plain
from abm.agents.table import rebuilding_a_stored_run
from abm.errors import InputError
from abm.results.provenance import table_rows
from abm.scenario.loading import BUNDLED, ScenarioFile, ScenarioLike, Setup
from abm.scenario.scenario import Scenario

FORMAT = 2
"""Format 1 lacks some columns of the run table and has other ones for replay, and is still read."""
_DATA = re.compile(
    r".+\.([ct]sv|parquet|pq|feather|xls[xmb]?|ods|dta|json|toml|ya?ml|np[yz]|joblib|pkl|pickle"
    r"|gz|zip|py)(#.+)?",
    re.IGNORECASE,
)
_RELEASED = {
    "74e6d5ecce3b0d86": "admissions",
    "a064f6d01eb53323": "classification",
    "d6a0352f112d4649": "credit",
    "ea6d0d8d31f2f1aa": "hard_threshold",
    "e108c06276049625": "improvement",
    "65585e7852929bb3": "pricing",
    "166d10edde5e2668": "two_features",
    "2535f8b473ec1b13": "word_of_mouth",
}
"""The start of the digest of each bundled scenario in version 0.1. Today's files make the same
people, so they rebuild those runs."""

type DataFiles = dict[str, dict[str, str]]
"""The `path` and `sha256` of each file, under the name that the user gave it."""


def manifest_for(setup: Setup, seed: int, given: Iterable[str] = ()) -> dict[str, Any]:
    """`given` names the settings that were not left at their defaults."""
    return {
        "format": FORMAT,
        "state": "complete",
        "created": datetime.now().astimezone().isoformat(timespec="seconds"),
        "scenario": setup.name,
        "file": setup.file and {"path": str(setup.file.path), "sha256": setup.file.digest},
        "modules": setup.file.modules if setup.file else {},
        "data": data_files(setup.settings.values()) | _written_in(setup.file),
        "settings": plain(setup.settings),
        "given": list(given),
        "grid": {},
        "learners": {name: plain(vars(learner)) for name, learner in setup.learners.items()},
        "parameters": list(setup.scenario.policy.names),
        "features": list(setup.scenario.policy.features),
        "table_rows": table_rows(setup.scenario),
        "seed": seed,
        "versions": dict(versions()),
    }


@cache
def versions() -> dict[str, str]:
    packages = ("strategic-abm", "mesa", "numpy", "scipy", "numba", "pandas")
    return {"python": platform.python_version()} | {name: version(name) for name in packages}


def data_files(values: Iterable[Any], folder: Path = Path()) -> DataFiles:
    """The files that these values of settings name."""
    paths = {name: _file(folder, name) for name in _texts(values)}
    return {
        name: {"path": str(path.resolve()), "sha256": digest(path)}
        for name, path in paths.items()
        if path
    }


def differences(then: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    """The keys whose values differ, or that only one has."""
    return [name for name in {**now, **then} if then.get(name) != now.get(name)]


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


def bundled_file(manifest: Mapping[str, Any]) -> Path | None:
    """The bundled scenario that was run, wherever and in whichever version it was installed."""
    if not manifest["file"]:
        return None
    stored = manifest["file"]["sha256"]
    path = BUNDLED / f"{_RELEASED.get(stored[:16], manifest['scenario'])}.py"
    same = stored[:16] in _RELEASED or (path.is_file() and ScenarioFile.find(path).digest == stored)
    return path if same else None


def scenario_of(
    manifest: Mapping[str, Any], settings: Mapping[str, Any], source: ScenarioLike | None = None
) -> Scenario:
    """The scenario of a stored run with these `settings`, from `source` or from where it was."""
    if isinstance(source, Scenario):
        return source
    then = manifest["file"]
    if source is None and (path := bundled_file(manifest)):
        source = ScenarioFile.find(path)
    if source is None and then is None:
        raise InputError("The scenario was not a file: pass it to abm.trace as `scenario=`.")
    if source is None and not Path(then["path"]).is_file():
        raise InputError(f"{then['path']} is gone: say where it is now with --scenario.")
    source = source or then["path"]
    if isinstance(source, str | Path):
        source = ScenarioFile.find(source)
        if then and source.digest != then["sha256"]:
            raise InputError(
                f"{source.path} has changed since the run. The results folder has the file as it"
                " was, as scenario.py: name that with --scenario."
            )
        if then and (changed := differences(manifest["modules"], source.modules)):
            raise InputError(
                f"The scenario's module '{changed[0]}' has changed since the run, or is no longer"
                " on PYTHONPATH."
            )
    paths = unchanged_data(manifest, settings)
    own = {name: value for name, value in settings.items() if "." not in name}
    given = {name: _revived(name, own[name]) for name in manifest["given"] if name in own}
    with rebuilding_a_stored_run():
        return Setup(source, given | relocated(own, paths)).scenario


def _revived(name: str, value: Any) -> Any:
    """What `plain` made `value` from."""
    if isinstance(value, list):
        return [_revived(name, item) for item in value]
    if isinstance(value, str) and value[:1] + value[-1:] == "<>" and value[1:-1].isidentifier():
        raise InputError(
            f"The setting '{name}' was a {value[1:-1]}, which is not stored: pass the built"
            " scenario to abm.trace as `scenario=`."
        )
    return float(value) if value in ("inf", "-inf") else value


def _texts(values: Iterable[Any]) -> Iterator[str]:
    for value in values:
        if isinstance(value, list | tuple):
            yield from _texts(value)
        elif isinstance(value, str | Path):
            yield str(value)


def _file(folder: Path, name: str) -> Path | None:
    paths = (folder / name, folder / name.rpartition("#")[0])
    return next(filter(os.path.isfile, paths), None)  # Path.is_file raises for a long text


def _written_in(file: ScenarioFile | None) -> DataFiles:
    """Data files that a scenario or its modules spell out, in the current folder or beside them."""
    if file is None:
        return {}
    found: DataFiles = {}
    modules: dict[Path, str | bytes] = {p: p.read_bytes() for p in own_modules(file.text).values()}
    for path, source in {file.path: file.text, **modules}.items():
        texts = _texts(node.value for node in parsed(source) if isinstance(node, ast.Constant))
        names = [name for name in texts if _DATA.fullmatch(name)]
        for name, it in (data_files(names, path.parent) | data_files(names)).items():
            found[f"{path.name}: {name}"] = it | {"in_scenario": name}
    return found
