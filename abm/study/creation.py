"""Making a study's folder."""

import filecmp
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from abm._io.files import atomically
from abm.core.allocation import Allocation
from abm.core.clearing import BatchScores
from abm.errors import InputError
from abm.learning.learner import Learner
from abm.study import offers, people
from abm.study.baseline import fit_start
from abm.study.design import Design, describe, is_code
from abm.study.records import History
from abm.study.settings import FILE, Settings, new_seed
from abm.study.store import BASELINE, STATE, Store
from abm.tables import Source, numbers


def create(folder: Path, given: dict[str, Any], baseline: Source | None) -> None:
    """Everything is checked before anything is written, and `study.toml` is written last."""
    given = {"seed": new_seed()} | _plain(given)
    settings = Settings.of(given)
    allocation = Design(settings, Path()).allocation
    if allocation.competitive:  # what one person got cannot be worked out from their own row
        settings = Settings.of({"treatment": "treatment"} | given)
    if settings.start is None and baseline is None:
        raise InputError("A study needs a starting rule, or baseline data to fit one on.")
    fitted, table = None, None
    if baseline is not None:
        table = people.read(baseline, settings, settings.outcome, *settings.measured)
        if settings.start is None:
            fitted = fit_start(table, Design(settings, Path())) | {"source": table.attrs["source"]}
            settings = replace(settings, start=fitted["rule"])
        wanted = [n for n in settings.measured if n in table or n in settings.features]
        wanted += people.optional_treatment(table, settings)
        table = table[[]].assign(**{n: numbers(table, n, missing=True) for n in wanted})
        settings = _with_cutoff(settings, allocation, table)

    design = Design(settings, Path())
    problem = design.problem(1000)
    design.require_fit(problem, table is not None)
    if not design.learner.needs_baseline:
        design.learner.begin(problem, None)  # checks its settings
    ours = {*offers.headers(problem.policy), "expected_cutoff", "draw_1"}
    for name in ours.intersection([settings.id, *settings.measured]):
        raise InputError(f"A study uses the column '{name}' for its offers: rename yours.")

    settings, code = _gather_code(settings)
    _refuse_to_overwrite(folder, code)
    folder.mkdir(parents=True, exist_ok=True)
    store = Store(folder)
    with store.locked():
        _refuse_to_overwrite(folder, code)
        History(baseline=fitted).commit(store)
        for file, source in code.items():
            with atomically(folder / file) as draft:
                shutil.copyfile(source, draft)
        if table is not None:
            store.write_table(BASELINE, table)
        with atomically(folder / FILE) as draft:
            draft.write_text(settings.toml(), encoding="utf-8")


def _plain(given: dict[str, Any]) -> dict[str, Any]:
    """Python's arguments as TOML would give them."""
    learner = given.get("learner") or {}
    if isinstance(learner, Learner | str):
        learner = {"name": learner} if isinstance(learner, str) else describe(learner)
    if not isinstance(learner, dict):
        raise InputError(f"learner is a name, or an instance such as abm.Auto(); got {learner!r}.")
    if isinstance(given.get("features"), str):
        given = given | {"features": [given["features"]]}
    for name, value in given.items():
        if callable(value) or isinstance(value, Allocation):
            raise InputError(
                f"A study must find its {name} again later: put it in a file, and pass"
                f' {name}="file.py:name".'
            )

    def listed(values: dict[str, Any]) -> dict[str, Any]:
        kept = {name: value for name, value in values.items() if value is not None}
        odd = [name for name, v in kept.items() if isinstance(v, tuple) or hasattr(v, "tolist")]
        return kept | {name: np.asarray(kept[name]).tolist() for name in odd}

    return listed(given) | {"learner": listed(learner)}


def _with_cutoff(settings: Settings, allocation: Allocation, table: pd.DataFrame) -> Settings:
    """Where people compete, they first expect the cutoff that the baseline would have had."""
    if not allocation.competitive or settings.cutoff is not None:
        return settings
    policy, reports = Design(settings, Path()).policy(), table[settings.features].dropna()
    if reports.empty:
        raise InputError(f"{table.attrs['source']} has no row with every feature.")
    scores = policy.score(reports.to_numpy().T, policy.start[:, None])
    if policy.noise:
        shuffled = np.random.default_rng(0).permutation(len(scores))
        scores = scores + policy.noise.ppf((shuffled + 0.5) / len(scores))
    if allocation.capacity is not None:
        return replace(settings, cutoff=float(np.quantile(scores, 1 - allocation.capacity)))
    cutoff = allocation.lowest_cutoff(allocation.cleared(BatchScores(scores, lottery=0)).public)
    return replace(settings, cutoff=None if cutoff is None else float(cutoff))


def _gather_code(settings: Settings) -> tuple[Settings, dict[str, Path]]:
    """The settings once users' files lie in the study's folder, and where each comes from."""
    code: dict[str, Path] = {}

    def moved(reference: Any) -> Any:
        if not is_code(reference):
            return reference
        file, _, name = reference.rpartition(":")
        path = Path(file).resolve()
        if code.setdefault(path.name, path) != path:
            raise InputError(f"Two different files are named {path.name}: rename one.")
        return f"{path.name}:{name}"

    names = ("objective", "outcome_model", "rule", "allocation")
    changes = {name: moved(getattr(settings, name)) for name in names}
    changes["learner"] = settings.learner | {"name": moved(settings.learner["name"])}
    return replace(settings, **changes), code


def _refuse_to_overwrite(folder: Path, code: dict[str, Path]) -> None:
    if (folder / FILE).exists():
        raise InputError(f"'{folder}' is a study already, and was left as it is.")
    others = [
        file
        for file, source in code.items()
        if (folder / file).exists() and not filecmp.cmp(folder / file, source, shallow=False)
    ]
    # An empty history is what an interrupted `init` leaves, and it may be begun again.
    unused = (folder / STATE).exists() and not History.load(Store(folder)).fixed
    for name in others if unused else (STATE, BASELINE, *others):
        if (folder / name).exists():
            raise InputError(
                f"'{folder / name}' exists, and was left as it is. Use another folder."
            )
