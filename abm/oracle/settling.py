"""Whether a run's cutoff settled."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from abm._numerics.arrays import Array


def unsettled(periods: Mapping[str, Any], cycle: tuple[float, float] | None = None) -> str | None:
    """Why the cutoff of one run, given by its period table, cannot be said to have settled.
    `cycle` is the oracle's span of the last rule's cutoff, which sampling noise cannot hide."""
    table = pd.DataFrame(periods).dropna(subset="cutoff") if "cutoff" in periods else None
    if table is not None and (count := _unsettled_length(table)):
        late = table["cutoff"].tail(count)
        seen = (
            f"in the last {count} periods it moved between {late.min():.4g} and {late.max():.4g},"
            " which neither sampling nor changes of the rule explain"
        )
    elif cycle:
        seen = (
            "under the last rule even a continuum of agents keeps it moving between"
            f" {cycle[0]:.4g} and {cycle[1]:.4g}"
        )
    else:
        return None
    if "cutoff" not in periods:
        return f"a statistic did not settle: {seen}. `abm solve --at` shows a rule's steady state."
    return f"the cutoff did not settle: {seen}. `abm solve --at` shows a rule's equilibria."


def _unsettled_length(periods: pd.DataFrame) -> int:
    """The length of the run's second half, if in it the cutoff keeps making moves that neither
    sampling nor the rule's own moves explain, and that follow from the cutoffs before. Otherwise 0.
    It takes twelve periods to tell."""
    if len(periods) < 12:
        return 0
    count = min(len(periods) // 2, 500)
    cutoff = periods["cutoff"].to_numpy(dtype=float)
    moves = np.diff(cutoff)[-count:]
    late = periods.tail(count)

    quantiles = late.filter(regex=r"^score_q\d+$")
    shares = np.array([int(name.removeprefix("score_q")) for name in quantiles]) / 100
    sparsity = np.median((np.diff(quantiles) / np.diff(shares)).max(axis=1))  # 1 / density
    sampling = sparsity * math.sqrt(0.5 / late["agents"].min())  # of a move, at most

    params = periods.filter(regex="^param_").to_numpy(dtype=float)
    steps = np.diff(params, axis=0)
    size = np.linalg.norm(params[-count:], axis=1).mean() or 1.0
    stride = math.sqrt((steps[-count - 2 :] ** 2).sum(axis=1).mean()) / size
    steered = stride * np.abs(quantiles.to_numpy()).max(axis=1).mean()  # how far it moves scores
    left = moves
    if stride > 1e-9:
        causes = np.hstack([steps[-count:], steps[-count - 1 : -1]])
        left = moves - causes @ np.linalg.lstsq(causes, moves)[0]

    large = np.abs(left) > max(4 * sampling + steered / 2, 1e-9 * np.abs(cutoff).max())
    earlier, later = (half.max() for half in np.array_split(np.abs(left) * large, 2))
    lasting = large.sum() >= 3 and earlier > 0 and later > earlier / 2
    restless = lasting and left @ left > moves @ moves / 4 and _follows_its_past(cutoff, count)
    return count if restless else 0


def _follows_its_past(cutoff: Array, count: int) -> bool:
    """Whether like cutoffs are followed by like ones, some periods on. Sampling noise is not, even
    where thin tails or a gap among the scores make it large."""
    now = cutoff[-count:]
    chance = np.abs(now[:, None] - now).sum() / (count * (count - 1))
    for lag in range(1, min(count // 3, 8) + 1):
        followers = now[np.argsort(cutoff[-count - lag : -lag], kind="stable")]
        if np.abs(np.diff(followers)).mean() < 0.6 * chance:
            return True
    return False
