"""A sweep's points: from a table with a row for each and a column for each key, or sampled."""

import inspect
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from abm._io.literals import value
from abm.errors import InputError, require_count
from abm.experiments.sweeps.layout import SIZES
from abm.experiments.sweeps.sampling import SAMPLES, Ranges, Sample
from abm.learning import LEARNERS
from abm.learning.learner import Learner
from abm.scenario import calibrated
from abm.scenario.calibrated import Calibrated
from abm.scenario.file import ScenarioFile
from abm.tables import Source, header, labels, numbers, place, read_table

type Points = Source | Sample | None

_NUMERAL = re.compile(r"[-+]?[\d.,]*\d(e[-+]?\d+)?", re.IGNORECASE)


def chosen_points(
    table: Source | Calibrated | None,
    ranges: Ranges | None,
    samples: int | None,
    design: str | None,
) -> Points:
    """The one of a `table` and `ranges` that the user gave, if either. A calibration stands for
    the first `samples` of its draws."""
    if isinstance(table, str | Path) and calibrated.is_calibration(Path(table)):
        table = calibrated.read(Path(table))[0]
    if isinstance(table, Calibrated):
        table, samples = _draws(table, SAMPLES if samples is None else samples), None
    if ranges is None:
        if samples is not None or design is not None:
            raise InputError("Samples and a design are for ranges, and no range was given.")
        return table
    if table is not None:
        raise InputError("Give a table of points or ranges to sample, not both.")
    return Sample.of(ranges, SAMPLES if samples is None else samples, design or "sobol")


def _draws(calibration: Calibrated, samples: int) -> pd.DataFrame:
    require_count("samples", samples)
    if samples > (most := len(calibration.draws)):
        raise InputError(
            f"The calibration has {most} draws, and {samples:,} samples are asked for."
        )
    return calibration.draws.head(samples)


def known_keys(scenario: Any, own_learners: Mapping[str, Learner]) -> list[str]:
    """Those that can be told before the `scenario` is built."""
    function = scenario.function() if isinstance(scenario, ScenarioFile) else scenario
    learners = {name: kind() for name, kind in LEARNERS.items()} | dict(own_learners)
    return [
        *(inspect.signature(function).parameters if callable(function) else ()),
        *SIZES,
        *(f"{name}.{setting}" for name, learner in learners.items() for setting in vars(learner)),
    ]


def read_points(source: Source, keys: list[str]) -> dict[str, list[Any]]:
    """Each column's values. Headers are matched to `keys` as those of any table are."""
    if isinstance(source, pd.DataFrame):  # whose cells may be any objects, and stay as they are
        indexed = [name for name in source.index.names if name in keys and name not in source]
        table = source.reset_index(indexed) if indexed else source
        if table.columns.has_duplicates:
            twice = table.columns[table.columns.duplicated()][0]
            raise InputError(f"The table of points has two columns named '{twice}'.")
    elif isinstance(source, str | Path):
        table = read_table(source, text=(), expect=keys)
        if gaps := [name for name in table if table[name].hasnans]:  # as "none" would seem to be
            table = read_table(source, text=gaps, expect=keys)
    else:
        raise InputError(f"Points are a DataFrame or the name of a file; got {source!r}.")
    if table.empty:
        raise InputError(
            "The table of points needs a header of settings, and a row for each point."
        )
    is_file = not isinstance(source, pd.DataFrame)
    columns = {}
    for name in table:
        key = _key(str(name), keys, exact=not is_file)
        cells = _from_text(table, name) if is_file else _as_they_are(table, name)
        columns[key] = [_whole(cell) for cell in cells] if key in SIZES else cells
    return columns


def _key(name: str, keys: list[str], exact: bool) -> str:
    alike = sorted({key for key in keys if header(key) == header(name)})
    if not alike or (exact and name in keys):
        return name
    if len(alike) > 1:
        raise InputError(
            f"The column '{name}' could be {' or '.join(alike)}, as a file's headers are read"
            " without their case. Rename one of those settings, or pass a DataFrame."
        )
    return alike[0]


def _as_they_are(table: pd.DataFrame, name: Any) -> list[Any]:
    cells = table[name].tolist()
    for row, blank in enumerate(table[name].isna()):
        if blank and cells[row] is not None:
            raise InputError(f"{place(table, row, name)}: there is no value.")
    return cells


def _from_text(table: pd.DataFrame, name: str) -> list[Any]:
    """Text is read as on the command line. Among numbers, though, a word is a mistake, and a comma
    is a decimal mark."""
    if table[name].dtype.kind in "biuf":
        return _as_they_are(table, name)
    texts = labels(table, name).to_pylist()
    cells = [value(text) for text in texts]
    numerals = [text for text in texts if _NUMERAL.fullmatch(text)]
    has_words = any(isinstance(cell, str) for cell in cells)
    if numerals and (has_words or len(numerals) == len(texts) or "," in "".join(numerals)):
        return numbers(table, name).tolist()  # which names the cell that it cannot read
    return cells


def _whole(cell: Any) -> Any:
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell
