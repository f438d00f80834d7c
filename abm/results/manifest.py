"""The manifest of a results folder: what was run, from what, and in which format."""

import json
import platform
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from abm._io.files import atomically
from abm._numerics.arrays import plain
from abm.core.policy import Policy
from abm.errors import InputError
from abm.results.data_files import data_files, named_in
from abm.results.provenance import table_rows
from abm.scenario.loading import Setup

FORMAT = 2
"""Format 1 lacks some columns of the run table and has other ones for replay, and is still read."""
_ENTRIES = {"state", "created", "scenario", "file", "data", "settings", "given", "grid", "learners"}
_ENTRIES |= {"modules", "parameters", "features", "seed", "trace", "planned", "versions"}
COPY = "scenario.py"
"""The file that keeps the text of the scenario."""
PARTS, SPARE_PARTS = "parts", "parts-2"
"""Each extension of a sweep moves its finished runs from one of these subfolders to the other."""

type Categories = Mapping[str, Sequence[str]]
"""For each feature that is a category, the names of its codes 0, 1, 2 and so on."""


def manifest_for(setup: Setup, seed: int, given: Iterable[str] = ()) -> dict[str, Any]:
    """`given` names the settings that were not left at their defaults."""
    return {
        "format": FORMAT,
        "state": "complete",
        "created": datetime.now().astimezone().isoformat(timespec="seconds"),
        "scenario": setup.name,
        "file": setup.file and {"path": str(setup.file.path), "sha256": setup.file.digest},
        "modules": setup.file.modules if setup.file else {},
        "data": data_files(setup.settings.values()) | named_in(setup.file),
        "settings": plain(setup.settings),
        "given": list(given),
        "grid": {},
        "learners": {name: plain(vars(learner)) for name, learner in setup.learners.items()},
        "parameters": list(setup.scenario.policy.names),
        "features": list(setup.scenario.policy.features),
        "categories": category_names(setup.scenario.policy),
        "statistics": list(setup.scenario.statistic_names),
        "table_rows": table_rows(setup.scenario),
        "seed": seed,
        "versions": dict(versions()),
    }


def category_names(policy: Policy) -> Categories:
    return {name: list(map(str, values)) for name, values in policy.categories.items()}


@cache
def versions() -> dict[str, str]:
    packages = ("strategic-abm", "mesa", "numpy", "scipy", "numba", "pandas")
    return {"python": platform.python_version()} | {name: version(name) for name in packages}


def differences(then: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    """The keys whose values differ, or that only one has."""
    return [name for name in {**now, **then} if then.get(name) != now.get(name)]


def parts_folder(folder: Path, manifest: Mapping[str, Any]) -> Path:
    """The subfolder in which a sweep keeps each finished run until it has them all."""
    return folder / (SPARE_PARTS if manifest.get("parts") == SPARE_PARTS else PARTS)


def damaged(path: Path) -> InputError:
    return InputError(f"'{path}' is damaged, or is another program's.")


def read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / "manifest.json"
    if not folder.is_dir():
        raise InputError(f"'{folder}' holds no results: there is no such folder.")
    if not path.is_file():
        if (folder / "audit.json").is_file():
            raise InputError(f"'{folder}' is an audit, whose report is {folder / 'report.html'}.")
        raise InputError(f"'{folder}' holds no results: it has no manifest.json.")
    try:
        manifest = json.loads(path.read_text(encoding="utf-8"))
        stored = manifest["format"]
    except (ValueError, KeyError, TypeError):
        raise damaged(path) from None
    if stored not in range(1, FORMAT + 1):
        raise InputError(
            f"'{folder}' has format {stored}, and this version reads up to {FORMAT}:"
            " upgrade strategic-abm."
        )
    if not manifest.keys() >= _ENTRIES:
        raise damaged(path)
    return manifest


def write_manifest(folder: Path, manifest: dict[str, Any], scenario: str | None = None) -> None:
    """With the text of the scenario's file, so that editing it later loses nothing."""
    for name, text in {"manifest.json": json.dumps(manifest, indent=2), COPY: scenario}.items():
        if text is not None:
            with atomically(folder / name) as draft:
                draft.write_text(text, encoding="utf-8")
