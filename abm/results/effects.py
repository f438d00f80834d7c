"""How much each of a sweep's settings moves a measure, apart from the replicates' noise.

A setting's effect is the standard deviation of the measure's expectation when that setting varies
and the others stay put, as a root mean square over where they stay. Its square is the numerator of
Sobol's total index, so it counts effects that are not monotone, or that need another setting.

Each replicate gives a vector whose length would be the effect if there were no noise. On a full
grid it holds the deviations from the means along the setting's axis. Otherwise it holds those
coefficients of a fitted surface that involve the setting. With b the mean of these vectors and C
the covariance of its error, |b|² − trace(C) estimates the effect's square without bias.

All points of a replicate share their random streams, so its noise can look like a smooth effect.
That is why C is taken between replicates, and never from one replicate's residuals.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from abm._numerics.arrays import Array
from abm.errors import InputError, unknown
from abm.results.metrics import MEAN, MEASURES, VIOLATION_PREFIXES, chosen_measure, margin
from abm.results.response_surface import fit_surface

RANKED = (*MEASURES, "optimum")
"""The measures that every sweep has. A scenario's statistics and constraints add others."""
PREFIXES = (MEAN, *VIOLATION_PREFIXES)
_FIGURES = ("effect", "se", "low", "high")


def effects(
    runs: pd.DataFrame,
    keys: Sequence[str],
    scattered: Sequence[str] = (),
    measure: str | None = None,
    level: float = 0.95,
) -> pd.DataFrame:
    """The table of `Results.effects`. `scattered` are those of the `keys` that points set."""
    measure = _measure(runs, keys, measure)
    margin(1.0, 2, level)  # which refuses a bad level, even if there is to be no interval
    rows: list[dict[str, Any]] = []
    for learner, own in runs[np.isfinite(runs[measure])].groupby("learner", sort=False):
        felt = [key for key in keys if key.rpartition(".")[0] in ("", learner)]
        if not (felt := [key for key in felt if own[key].nunique() > 1]):
            continue
        table = _complete(own.groupby([*felt, "replicate"], sort=False)[measure].mean().unstack())
        points, values = table.index.to_frame(index=False), table.to_numpy()
        points = points.loc[:, points.nunique() > 1]
        found = dict(_effects(points, values, scattered, level))
        about = {
            "noise": math.sqrt(table.var(axis="columns").mean()),
            "points": len(values),
            "replicates": values.shape[1],
        }
        for key in sorted(felt, key=lambda key: -found[key][0] if key in found else math.inf):
            figures = dict(zip(_FIGURES, found.get(key, [math.nan] * 4), strict=True))
            rows.append({"learner": learner, "setting": key, "measure": measure} | figures | about)
    if not rows:
        raise InputError("No setting varies among these runs, so there is nothing to rank.")
    ranking = pd.DataFrame(rows).set_index(["learner", "setting"])
    if ranking["effect"].isna().all():
        raise InputError(
            "The points cannot tell the settings' effects apart: there are too few, or some"
            " settings only ever change together. Extend the sweep with more points."
        )
    return ranking


def _measure(runs: pd.DataFrame, keys: Sequence[str], name: str | None) -> str:
    known = [*RANKED, *(it for it in runs if it.startswith(PREFIXES) and it not in keys)]
    if (name := name or chosen_measure(runs)) not in known:
        raise unknown("measure", name, known)
    if runs[name].isna().all():
        raise InputError(f"No run has a figure for '{name}'. Choose 'realised_objective'.")
    return name


def _complete(table: pd.DataFrame) -> pd.DataFrame:
    """The largest block of `table` (points, replicates) in which no run is missing."""
    fullest = table.count().sort_values(ascending=False, kind="stable").index
    sizes = table[fullest].notna().cumprod(axis="columns").sum().to_numpy()
    sizes = sizes * np.arange(1, len(sizes) + 1)
    if sizes[1:].max(initial=0) >= sizes[0] / 2:  # errors are worth some points
        sizes[0] = 0
    return table[fullest[: sizes.argmax() + 1]].dropna()


def _effects(
    points: pd.DataFrame, values: Array, scattered: Sequence[str], level: float
) -> Iterator[tuple[str, list[float]]]:
    """Each setting with its `_FIGURES`; none if the points cannot tell them apart."""
    if len(points) == math.prod(points.nunique().tolist()):
        for key in points:
            along = _numbered(points, [other for other in points if other != key])
            deviations = values - pd.DataFrame(values).groupby(along).transform("mean").to_numpy()
            yield key, _length(deviations / math.sqrt(len(points)), level)
        return
    together = [key for key in scattered if key in points]
    clusters = _numbered(points, together if len(together) > 1 else list(points))
    if (surface := fit_surface(points, values, clusters)) is None:
        return
    # Part of what the surface misses is noise, which the replicates' errors count already.
    missed = np.mean(surface.misses.mean(axis=1) ** 2)
    unexplained = max(missed - np.sum(_errors_of_mean(surface.misses) ** 2) / len(points), 0.0)
    folds = surface.refits.shape[1]
    jackknife = (folds - 1) * _errors_of_mean(surface.refits)
    jackknife *= math.sqrt(unexplained / missed) if missed else 0.0
    for place, key in enumerate(points):
        own = surface.involving(place)
        effect, error, low, high = _length(surface.coefficients[own], level, jackknife[own])
        # Any one setting could be behind all that the surface leaves unexplained.
        yield key, [effect, error, low, math.sqrt(high**2 + unexplained)]


def _numbered(points: pd.DataFrame, keys: list[str]) -> Array:
    """A number for each point, which those with the same values of `keys` share."""
    return points.groupby(keys).ngroup().to_numpy() if keys else np.zeros(len(points), int)


def _errors_of_mean(columns: Array) -> Array:
    """E, such that E·Eᵀ estimates the covariance of the mean of these independent `columns`."""
    count = columns.shape[1]
    return (columns - columns.mean(axis=1, keepdims=True)) / math.sqrt(count * max(count - 1, 1))


def _length(vectors: Array, level: float, *more_errors: Array) -> list[float]:
    """The `_FIGURES` for the length of the expectation of `vectors` (entries, replicates).

    An error can change a length by no more than its own size. So the standard error is that along
    the noisiest direction, which keeps the interval valid where the true length is zero. Noise in
    the other directions only adds to the square, and is taken off it.
    """
    sources = [_errors_of_mean(vectors), *more_errors]
    square = np.sum(vectors.mean(axis=1) ** 2) - sum(np.sum(errors**2) for errors in sources)
    effect = math.sqrt(max(square, 0.0))
    if vectors.shape[1] < 2:
        return [effect, math.nan, math.nan, math.nan]
    largest = [np.linalg.norm(errors, 2) for errors in sources]
    counts = [errors.shape[1] for errors in sources]
    error, half = (
        math.hypot(*largest),
        math.hypot(*margin(np.array(largest), np.array(counts), level)),
    )
    centre = math.sqrt(max(square + error**2, 0.0))
    return [effect, error, min(max(centre - half, 0.0), effect), centre + half]
