"""Making a study's folder."""

import filecmp
import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from abm._io.files import atomically
from abm.core.allocation import Allocation
from abm.errors import InputError, unknown
from abm.learning.learner import Learner
from abm.study import offers, origin, people
from abm.study.answers import DROPOUT, GROUP, OPTED_OUT, SCORE, Answers, categories_in
from abm.study.baseline import fit_start
from abm.study.constraints import as_constraints, split_constraint
from abm.study.design import Design
from abm.study.handout import IN_CONTROL
from abm.study.history import History
from abm.study.learners import learner_settings
from abm.study.scores import clear, scores_under
from abm.study.settings import FILE, Settings, indicator, new_seed
from abm.study.store import BASELINE, STATE, Store
from abm.study.user_code import is_code
from abm.tables import Source, header, numbers, require_columns

MOST_VALUES = 30
"""A column of text with more different values is probably no category."""


def create(folder: Path, given: dict[str, Any], baseline: Source | None) -> None:
    """Everything is checked before anything is written, and `study.toml` is written last."""
    given = {"seed": new_seed()} | _plain(given)
    by_name = {n: given.pop(n) for n in ("start", "low", "high") if isinstance(given.get(n), dict)}
    settings, table = Settings.of(given), None
    if baseline is not None:
        table = people.read(baseline, settings, settings.outcome, *settings.measured)
        require_columns(table, settings.features)
        given["categories"] = _categories(table, settings)
    given = _with_bounds(given, by_name)
    settings = Settings.of(given)
    allocation = Design(settings, Path()).allocation
    if allocation.competitive:  # what one person got cannot be worked out from their own row
        settings = Settings.of({"treatment": "treatment"} | given)
    if settings.start is None and baseline is None:
        raise InputError("A study needs a starting rule, or baseline data to fit one on.")
    fitted, answers = None, None
    if table is not None:
        answers = Answers.of(table.drop(columns=settings.id, errors="ignore"), settings, allocation)
        if settings.start is None:
            outcome = numbers(table, settings.outcome, missing=True)
            fitted = fit_start(answers, outcome, Design(settings, Path()))
            settings = replace(settings, start=fitted["rule"])
            fitted["source"] = answers.source
        settings = _with_cutoff(settings, allocation, answers)

    design = Design(settings, Path())
    problem = design.problem(1000)
    design.require_fit(problem, table is not None)
    if not design.learner.needs_baseline:
        design.learner.begin(problem, None)  # checks its settings
    ours = {*offers.headers(problem.policy), offers.EXPECTED, "draw_1"}
    ours |= {DROPOUT, OPTED_OUT, SCORE, GROUP, IN_CONTROL}
    for name in ours.intersection([settings.id, settings.group, *settings.measured]):
        raise InputError(f"A study uses the column '{name}' for its offers: rename yours.")

    settings, code = _gather_code(settings)
    _refuse_to_overwrite(folder, code)
    folder.mkdir(parents=True, exist_ok=True)
    store = Store(folder)
    with store.locked():
        _refuse_to_overwrite(folder, code)
        History(baseline=fitted).commit(store)
        for file, source in code.items():
            store.copy(file, source)
        if answers is not None:
            store.write_table(BASELINE, answers.table)
        store.flush()
        with atomically(folder / FILE) as draft:
            draft.write_text(settings.toml(), encoding="utf-8")


def _plain(given: dict[str, Any]) -> dict[str, Any]:
    """Python's arguments as TOML would give them."""
    learner = given.get("learner") or {}
    if isinstance(learner, Learner | str):
        learner = {"name": learner} if isinstance(learner, str) else learner_settings(learner)
    if not isinstance(learner, dict):
        raise InputError(f"learner is a name, or an instance such as abm.Auto(); got {learner!r}.")
    learner, given = dict(learner), dict(given)
    if learner.get("name", "auto") == "auto" and learner.get("arms") is not None:
        given.setdefault("arms", learner.pop("arms"))  # a control group counts among them
    for name in ("features", "missing", "constraints", "statistics"):
        if isinstance(given.get(name), str):
            given[name] = [given[name]]
    if isinstance(given.get("constraints"), Mapping):
        bounds = given["constraints"].items()
        given["constraints"] = [
            each for name, bound in bounds for each in as_constraints(name, bound)
        ]
    if isinstance(given.get("categories"), Mapping):
        given["categories"] = {n: np.asarray(v).tolist() for n, v in given["categories"].items()}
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


def _categories(table: pd.DataFrame, settings: Settings) -> dict[str, list[str]] | None:
    """Those that the settings list, and the values of each other feature that is text."""
    found = dict(settings.categories or {})
    for name in settings.features:
        if name not in found and (values := categories_in(table, name)):
            if len(values) > MOST_VALUES:
                raise InputError(
                    f"'{name}' has {len(values):,} different values, and each would get a weight."
                    " List those that matter under `categories`, with 'other' for the rest."
                )
            found[name] = values
    return found or None


def _with_bounds(given: dict[str, Any], by_name: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """The settings with `start`, `low` and `high` as lists, where they are given `by_name` or as
    constraints on a parameter. Of several bounds on one parameter, the tightest holds."""
    settings, on_statistics = Settings.of(given), []
    lists: dict[str, list[Any]] = {}
    names = settings.parameter_names

    def entry(setting: str, name: str) -> tuple[list[Any], int]:
        """The list for a `setting`, and the place in it of the parameter `name`."""
        usual = given.get(setting, {"start": 0.0, "low": -math.inf, "high": math.inf}[setting])
        values = list(usual) if isinstance(usual, list) else [usual] * len(names)
        spelling = header(indicator(*name.split("=", 1)) if "=" in name else name)
        if spelling not in names[: len(values)]:
            raise unknown("parameter", name, names)
        return lists.setdefault(setting, values), names.index(spelling)

    for setting, named in by_name.items():
        for name, value in named.items():
            values, place = entry(setting, name)
            values[place] = np.asarray(value).tolist()
    Settings.of(given | lists)  # checks that they are numbers
    for constraint in settings.constraints or ():
        name, bound = split_constraint(constraint)
        if header(name) not in names:
            on_statistics.append(constraint)
            continue
        end, tightest = ("low", max) if math.isfinite(bound.low) else ("high", min)
        values, place = entry(end, name)
        values[place] = tightest(values[place], getattr(bound, end))
    return given | lists | {"constraints": on_statistics or None}


def _with_cutoff(settings: Settings, allocation: Allocation, answers: Answers) -> Settings:
    """Where people compete, they first expect the cutoff that the baseline would have had."""
    if not allocation.competitive or settings.cutoff is not None:
        return settings
    policy, reports = Design(settings, Path()).policy(), answers.reports()
    reports = reports[:, ~np.isnan(reports).any(axis=0)]
    if not reports.shape[1]:
        raise InputError(f"{answers.source} has no row with every feature.")
    scores = scores_under(policy, reports, policy.start)
    if policy.noise:
        shuffled = np.random.default_rng(0).permutation(len(scores))
        scores = scores + policy.noise.ppf((shuffled + 0.5) / len(scores))
    if allocation.capacity is not None:
        return replace(settings, cutoff=float(np.quantile(scores, 1 - allocation.capacity)))
    cutoff = allocation.lowest_cutoff(clear(allocation, scores))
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
        if (record := origin.record_of(path)).is_file():
            code[record.name] = record
        return f"{path.name}:{name}"

    names = ("objective", "outcome_model", "rule", "allocation")
    changes = {name: moved(getattr(settings, name)) for name in names}
    changes["statistics"] = settings.statistics and list(map(moved, settings.statistics))
    if settings.constraints:
        bounded = [(split_constraint(each)[0], each.strip()) for each in settings.constraints]
        changes["constraints"] = [moved(name) + each[len(name) :] for name, each in bounded]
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
