"""Where a study's copy of a scenario came from, and the scores that it gave there.

The copy may read a table or a fitted model, or import a module, and those stay where they were. So
it is run as the original was, and refused if what it read has changed its rule.
"""

import json
import os
import threading
from collections.abc import Callable
from contextlib import chdir, nullcontext, suppress
from pathlib import Path
from types import ModuleType

import numpy as np

from abm._io.neighbours import compile_in, importable_by_name
from abm._numerics.arrays import Array
from abm.core.policy import Policy
from abm.errors import InputError

CASES = 500
"""The made-up reports on which a rule is checked."""
ROUNDING = 1e-6
"""Scores that differ by less than this share of the largest may differ by the processor alone."""

_changing_folder = threading.RLock()


def record_of(copy: Path) -> Path:
    return copy.with_suffix(".origin.json")


def write_record(
    copy: Path, original: Path, study: Path, policy: Policy, reports: Array | None
) -> None:
    """Note that `copy`, which will lie in the folder `study`, is of an `original` that was run in
    the current folder. With `reports`, also note how its `policy` scores people like those."""
    record = {"run_in": _names(Path.cwd(), study), "file": _names(original, study)}
    if reports is not None:
        # Features are drawn apart from each other, so that no case is somebody's record.
        random = np.random.default_rng(0)
        cases = np.reshape([random.choice(row, CASES) for row in reports], (len(reports), CASES))
        # A starting weight of zero would hide whatever it multiplies.
        params = policy.start[:, None] + 0.1 * random.normal(size=(len(policy.start), CASES))
        params = np.clip(params.T, policy.feasible.low, policy.feasible.high).T
        checked = {"reports": cases, "params": params, "scores": policy.score(cases, params)}
        record |= {name: np.asarray(values).tolist() for name, values in checked.items()}
    record_of(copy).write_text(json.dumps(record), encoding="utf-8")


def run_copy(copy: Path, module: ModuleType) -> None:
    """Run the file `copy`, whose path is absolute, as `module`."""
    try:
        record = json.loads(record_of(copy).read_text(encoding="utf-8"))
        folder, original = (_found(record[name], copy.parent) for name in ("run_in", "file"))
    except (ValueError, KeyError, TypeError):
        raise InputError(f"'{record_of(copy)}' is damaged: restore it from a backup.") from None
    module.__file__ = str(original if original.parent.is_dir() else copy)
    code = compile_in(original.parent, copy.read_bytes(), copy)
    entered = chdir(folder) if folder.is_dir() else nullcontext()
    with _changing_folder, entered, importable_by_name(original.parent):
        try:
            exec(code, vars(module))
        except (OSError, ImportError, InputError) as error:
            raise InputError(
                f"The study's copy of {original.name} cannot be run: {str(error).rstrip('.')}. Put"
                f" back what it read when the study began, in '{folder}'."
            ) from error
        if "scores" in record and not _scores_as_before(module.study_rule, record):
            raise InputError(
                f"{original.name} no longer gives the scores that it gave when the study began. A"
                f" model, table or module that it reads from '{folder}' has changed, as when a"
                " model is fitted again. Put the old one back, or begin a new study."
            )


def _scores_as_before(score: Callable[[Array, Array], Array], record: dict[str, list]) -> bool:
    before = np.array(record["scores"], float)
    reports = np.reshape(record["reports"], (len(record["reports"]), len(before)))
    try:
        now = score(reports, np.array(record["params"]))
    except (ValueError, IndexError):  # as when the model now has other features
        return False
    largest = np.abs(before[np.isfinite(before)]).max(initial=0)
    return np.allclose(now, before, rtol=0, atol=ROUNDING * largest, equal_nan=True)


def _names(path: Path, study: Path) -> list[str]:
    """The absolute name serves if the study is moved, and the relative one if both are."""
    names = [str(path)]
    with suppress(ValueError):  # there is none between two drives
        names.append(Path(os.path.relpath(path, study.resolve())).as_posix())
    return names


def _found(names: list[str], study: Path) -> Path:
    paths = [(study / name).resolve() for name in names]
    return next((path for path in paths if path.exists()), paths[0])
