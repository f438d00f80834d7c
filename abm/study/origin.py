"""Where a study's copy of a scenario came from, and what its functions gave there.

The copy may read a table or a fitted model, or import a module, and those stay where they were. So
it is run as the original was, and refused if what it read has changed a function that the study
uses. That is told by trying each function on the same made-up cases.
"""

import json
import os
import threading
from collections.abc import Collection, Mapping
from contextlib import chdir, nullcontext, suppress
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from abm._io.neighbours import compile_in, importable_by_name
from abm._numerics.arrays import Array
from abm.core.batch import Batch
from abm.errors import InputError
from abm.study.rule import Rule, objective_values
from abm.study.scores import clear

CASES = 500
"""The made-up people on whom the functions are tried."""
RESULTS = {
    "rule": "scores",
    "allocation": "treatments",
    "objective": "objective values",
    "outcome_model": "modelled outcomes",
}
"""For each setting that is checked: what its function gives, which is its name in a record."""
ROUNDING = 1e-6
"""Results that differ by less than this share of the largest may differ by the processor alone."""

_changing_folder = threading.RLock()


def record_of(copy: Path) -> Path:
    return copy.with_suffix(".origin.json")


def write_record(
    copy: Path, original: Path, study: Path, world: Any, sample: Batch, used: Collection[str]
) -> None:
    """Note that `copy`, which will lie in the folder `study`, is of an `original` that was run in
    the current folder and made the scenario `world`. Also note what those of its functions that are
    `used` give for people like those of the `sample`."""
    record = {"run_in": _names(Path.cwd(), study), "file": _names(original, study)}
    cases = _made_up(sample)
    results = {RESULTS[name]: _results(name, world, cases) for name in RESULTS if name in used}
    record |= {name: values.tolist() for name, values in (cases | results).items()}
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
        for name, results in RESULTS.items():
            if results in record and not _as_before(name, module._world, record):
                raise InputError(
                    f"{original.name} no longer gives the {results} that it gave when the study"
                    f" began. A model, table or module that it reads from '{folder}' has changed."
                    " Put the old one back, or begin a new study."
                )


def _made_up(sample: Batch) -> dict[str, Array]:
    """Each column is drawn apart from the others, so that no case is somebody's record."""
    policy, levels = sample.problem.policy, sample.problem.allocation.levels
    random = np.random.default_rng(0)

    def like(values: Any) -> Array:
        known = np.extract(np.isfinite(values), values)
        return random.choice(known, CASES) if known.size else random.normal(size=CASES)

    # A starting weight of zero would hide whatever it multiplies.
    params = policy.start[:, None] + 0.1 * random.normal(size=(policy.size, CASES))
    return {
        "reports": np.reshape([like(row) for row in sample.reports], (-1, CASES)),
        "params": np.clip(params.T, policy.feasible.low, policy.feasible.high).T,
        "score": like(sample.score) + 0.1 * random.normal(size=CASES),
        "treatment": like(levels or sample.treatment),
        "outcome": like(sample.outcome),
    }


def _results(name: str, world: Any, cases: Mapping[str, Any]) -> Array:
    """What the scenario's function for the setting `name` gives for the `cases`."""
    policy, allocation = world.policy, world.allocation

    def case(column: str) -> Array:
        return np.array(cases[column], float)

    with np.errstate(all="ignore"):  # a made-up case need not make sense
        if name == "rule":
            found = policy.score(case("reports").reshape(-1, CASES), case("params"))
        elif name == "allocation":
            found = allocation.assign(case("score"), clear(allocation, case("score")))
        elif name == "objective":
            rule = Rule(policy, allocation, case("params"))
            found = objective_values(world.objective, case("treatment"), case("outcome"), rule)
        else:
            given = case("treatment")
            found = world.outcome_model(given[::-1].copy(), given, case("outcome"))
    return np.asarray(found, float)


def _as_before(name: str, world: Any, record: dict[str, Any]) -> bool:
    before = np.array(record[RESULTS[name]], float)
    try:
        results = _results(name, world, record)
    except (ValueError, IndexError):  # as when the model now has other features
        return False
    largest = np.abs(before[np.isfinite(before)]).max(initial=0)
    return np.allclose(results, before, rtol=0, atol=ROUNDING * largest, equal_nan=True)


def _names(path: Path, study: Path) -> list[str]:
    """The absolute name serves if the study is moved, and the relative one if both are."""
    names = [str(path)]
    with suppress(ValueError):  # there is none between two drives
        names.append(Path(os.path.relpath(path, study.resolve())).as_posix())
    return names


def _found(names: list[str], study: Path) -> Path:
    paths = [(study / name).resolve() for name in names]
    return next((path for path in paths if path.exists()), paths[0])
