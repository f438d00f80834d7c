"""Finding the scenario of a stored run again, and refusing one that has changed."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from abm.agents.table import rebuilding_a_stored_run
from abm.errors import InputError
from abm.results.data_files import relocated, unchanged_data
from abm.results.manifest import COPY, differences
from abm.results.tables import RunTables
from abm.scenario.file import BUNDLED, ScenarioFile
from abm.scenario.loading import ScenarioLike, Setup
from abm.scenario.scenario import Scenario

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


def bundled_file(manifest: Mapping[str, Any]) -> Path | None:
    """The bundled scenario that was run, wherever and in whichever version it was installed."""
    if not manifest["file"]:
        return None
    stored = manifest["file"]["sha256"]
    path = BUNDLED / f"{_RELEASED.get(stored[:16], manifest['scenario'])}.py"
    same = stored[:16] in _RELEASED or (path.is_file() and ScenarioFile.find(path).digest == stored)
    return path if same else None


def scenario_text(results: RunTables) -> str | None:
    """That of the scenario's file as it was run, if there was one."""
    if results.folder and (results.folder / COPY).is_file():
        return (results.folder / COPY).read_text(encoding="utf-8", errors="replace")
    file = results.setup and results.setup(int(results.runs["run"].iloc[0])).file
    return file.text if file else None


def scenario_of(
    results: RunTables, run: Mapping[str, Any], source: ScenarioLike | None = None
) -> Scenario:
    """The scenario of a `run`: from `source`, from memory, or from where its file was."""
    if isinstance(source, Scenario):
        return source
    if results.setup and source is None:
        return results.setup(run["run"]).scenario
    manifest, settings = results.manifest, run["settings"]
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
        if then and source.modules.keys() < manifest["modules"].keys():
            # A copy of the file, as in the results folder, uses the modules beside the original.
            source = ScenarioFile.find(source.path, Path(then["path"]).parent)
        if then and (changed := differences(manifest["modules"], source.modules)):
            raise InputError(
                f"The scenario's module '{changed[0]}' has changed since the run, or is gone."
            )
    paths = unchanged_data(manifest, settings)
    own = {name: value for name, value in settings.items() if "." not in name}
    given = {name: _from_json(name, own[name]) for name in manifest["given"] if name in own}
    with rebuilding_a_stored_run():
        return Setup(source, given | relocated(own, paths)).scenario


def _from_json(name: str, value: Any) -> Any:
    """What `plain` made `value` from."""
    if isinstance(value, list):
        return [_from_json(name, item) for item in value]
    if isinstance(value, str) and value[:1] + value[-1:] == "<>" and value[1:-1].isidentifier():
        raise InputError(
            f"The setting '{name}' was a {value[1:-1]}, which is not stored: pass the built"
            " scenario to abm.trace as `scenario=`."
        )
    return float(value) if value in ("inf", "-inf") else value
