"""Means over everybody in a span of periods: who manipulated, who got in, and what it cost."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from abm._numerics.arrays import Array
from abm.results.allocations import tiers_of
from abm.results.everybody import Everybody, Part, Run
from abm.results.manifest import Categories
from abm.results.moves import changed, distance, gamed_in, got_in, least_move

LONGEST_SPAN = 60
WHOLE_CYCLES = (12, 2, 1)
"""A span's length is a multiple of the first of these that fits, so that each phase of a short
cycle counts alike, wherever in it the run happened to end."""
BUDGET = 60_000_000
"""About how many agents' periods a census goes through, unless its shortest span has more."""
OVERHEAD = 20_000
"""What a period costs besides its agents, in agents."""
DOTS = 2000
"""The size of a random sample."""
DISTANCES = np.geomspace(1e-12, 1e12, 24 * 20 + 1)
"""At each of these, twenty to a power of ten, those who moved at least so far are counted."""
KEYS = ["learner", "replicate", "period", "group"]
TIER = "tier "


def span(periods: int, longest: float = LONGEST_SPAN) -> range:
    """The last of so many `periods`, by when a learner has had time to learn: half at most."""
    length = int(min(max(min((periods + 1) // 2, longest, LONGEST_SPAN), 2), periods))
    length -= length % next(multiple for multiple in WHOLE_CYCLES if multiple <= length)
    return range(periods - length + 1, periods + 1)


def in_words(periods: range) -> str:
    first, last = periods[0], periods[-1]
    return f"period {last:,}" if first == last else f"periods {first:,} to {last:,}"


@dataclass(frozen=True)
class Census:
    """What all the agents of some `periods` did, in some replicates of each learner."""

    periods: range
    tiers: tuple[float, ...]
    """The treatments of the last period, lowest first, if agents get in or stay out."""
    least_moves: dict[str, float]
    """For each feature, the least move that counts as manipulating it."""
    categories: Categories
    in_categories: dict[tuple[str, str], Array]
    """For each learner and such feature, the shares of agents who truly are in each category, and
    who report it: (2, categories)."""
    totals: pd.DataFrame
    """For each of `KEYS` a row, with the number of `agents` and each measure's sum over them."""
    counts: pd.DataFrame
    """The same, with the number of agents for whom each measure is known."""
    moved_at_least: dict[str, Array]
    """For each learner, the share of agents who moved at least each of `DISTANCES`."""
    dots: pd.DataFrame
    """A random sample from each learner's first run, as many from each period."""
    latest: pd.DataFrame
    """Another from the last period alone, in which nobody who returns can appear twice."""

    def means(self, by: Sequence[str], groups: Mapping[str, str] | None = None) -> pd.DataFrame:
        """Each measure's mean, and the number of `agents`, for each value of the keys `by`.
        `groups` gives groups other names, and so can join them."""
        totals, counts = (
            table.rename(index=groups or {}, level="group").groupby(list(by), sort=False).sum()
            for table in (self.totals, self.counts)
        )
        return (totals / counts).assign(agents=totals["agents"]).dropna(axis="columns", how="all")

    def most_gamed(self, learner: str) -> list[str]:
        """The features, by how far reports are from the truth in units of its spread."""
        means = self.means(["learner"]).loc[learner]
        moves = {n: means[f"move_{n}"] / (least or 1) for n, least in self.least_moves.items()}
        return sorted(moves, key=moves.__getitem__, reverse=True)


def scope(runs: Sequence[Run], budget: float = BUDGET) -> tuple[range, list[Run]]:
    """The span and the runs of a census. To keep to the `budget`, the span is first cut to a dozen
    periods, then replicates are left out, and only then is the span cut further."""
    first, replicates = runs[0], sorted({run["replicate"] for run in runs})
    firsts = {run["learner"]: run["run"] for run in reversed(runs)}
    period = (first["agents"] + OVERHEAD) * len(firsts)
    longest = max(budget / (period * len(replicates)), min(WHOLE_CYCLES[0], budget / period))
    periods = span(first["periods"], longest)
    # Returning agents have to be played through the earlier periods too, at a fraction of the cost.
    played = len(periods) + first["returning"] * periods[0] / 4
    kept = replicates[: max(int(budget / (period * played)), 1)]
    return periods, [r for r in runs if r["replicate"] in kept or r["run"] in firsts.values()]


def take(everybody: Everybody, periods: range, runs: Sequence[Run]) -> Census | None:
    """The census of these `periods` and `runs`, or None if not everybody in them can be had."""

    def work() -> Census | None:
        if not everybody.has(periods):
            return None
        least_moves = _least_moves(everybody, runs[0])
        categories = {name: it for name, it in everybody.categories.items() if name in least_moves}

        def count(run: Run) -> _Tally:
            tally = _Tally(run, periods, least_moves, categories)
            for part in everybody.parts(run, periods):
                tally.add(part)
            return tally

        return _joined(everybody.each(count, runs))

    return everybody.attempt(work)


def _least_moves(everybody: Everybody, run: Run) -> dict[str, float]:
    """From period 1, whose true features no learner has had an effect on."""
    sums: dict[str, list[tuple[int, float, float]]] = {}
    for part in everybody.parts(run, [1], columns=()):
        for name, truth in part.named("true_").items():
            known = truth[~np.isnan(truth)]  # a fitted model may take missing values
            moments = (known.mean(), known.var()) if len(known) else (0.0, 0.0)
            sums.setdefault(name, []).append((len(known), *moments))
    found = {}
    for name, rows in sums.items():
        sizes, means, variances = np.transpose(rows)
        sizes = sizes if sizes.any() else None
        between = (means - np.average(means, weights=sizes)) ** 2
        spread = np.sqrt(np.average(variances + between, weights=sizes))
        feature = name.removeprefix("true_")
        found[feature] = least_move(1.0 if feature in everybody.categories else spread)
    return found


class _Tally:
    """Adds up one run."""

    def __init__(
        self, run: Run, periods: range, least_moves: dict[str, float], categories: Categories
    ) -> None:
        self.run, self.periods = run, periods
        self.least_moves, self.categories = least_moves, categories
        self.in_categories = {name: np.zeros((2, len(it))) for name, it in categories.items()}
        self.keys: list[tuple[Any, ...]] = []
        self.totals: list[dict[str, float]] = []
        self.counts: list[dict[str, int]] = []
        self.distances = np.zeros(len(DISTANCES) + 1, int)
        self.tiers: tuple[float, ...] = ()
        self.dots: list[dict[str, Array]] = []
        self.latest: list[dict[str, Array]] = []

    def add(self, part: Part) -> None:
        has_cutoff = not np.isnan(part.columns["cutoff"][0])
        self.tiers = tiers_of(self.run, part.period, has_cutoff)
        totals, counts = {"agents": float(len(part.positions))}, {"agents": 1}
        for name, values in self._measures(part).items():
            if np.isnan(total := values.sum()):
                values = values[~np.isnan(values)]
                total = values.sum()
            totals[name], counts[name] = float(total), len(values)
        self.keys.append((self.run["learner"], self.run["replicate"], part.period, part.group))
        self.totals.append(totals)
        self.counts.append(counts)
        ordered = np.sort(part.columns["manipulation"])
        self.distances += np.diff(ordered.searchsorted(DISTANCES), prepend=0, append=len(ordered))
        for name, sizes in self.in_categories.items():
            for side, own in zip(("true", "report"), sizes, strict=True):
                codes = part.columns[f"{side}_{name}"]
                own += np.bincount(codes[~np.isnan(codes)].astype(int), minlength=len(own))

        # Positions are random. Each period takes others, since agents who return keep theirs.
        each = -(-DOTS // len(self.periods))
        first = self.periods.index(part.period) * each % max(self.run["agents"] - each, 1)
        self.dots.append(self._sample(part, first, each))
        if part.period == self.periods[-1]:
            self.latest.append(self._sample(part, 0, DOTS))

    def _measures(self, part: Part) -> dict[str, Array]:
        columns = part.columns
        found = {name: columns[name] for name in ("manipulation", "treatment", "cost", "gain")}
        found |= part.named("outcome") | part.named("opted_out")
        moved = np.zeros(len(part.positions), bool)
        for name, least in self.least_moves.items():
            truth, report = columns[f"true_{name}"], columns[f"report_{name}"]
            move = distance(truth, report, name in self.categories)
            if name not in self.categories:  # a mean of codes would mean nothing
                found |= {f"true_{name}": truth, f"report_{name}": report}
            found |= {f"move_{name}": move, f"changed_{name}": changed(move, least)}
            moved |= found[f"changed_{name}"]
        if self.tiers:
            found["got_in"] = got_in(columns, self.tiers)
            found["gamed_in"] = gamed_in(columns, self.tiers)
            moved |= found["gamed_in"]  # a move that changed the decision is never too small
        found["moved"] = moved
        for tier in self.tiers[1:] if len(self.tiers) > 2 else ():
            found[f"{TIER}{tier:.10g}"] = columns["treatment"] == tier
        return found

    def _sample(self, part: Part, first: int, size: int) -> dict[str, Array]:
        rows = slice(*part.positions.searchsorted([first, first + size]))
        kept = part.named("true_") | part.named("report_")
        kept |= {name: part.columns[name] for name in ("honest_score", "score", "cutoff")}
        size = len(part.positions[rows])
        labels = {"learner": self.run["learner"], "group": part.group, "period": part.period}
        found = {name: np.full(size, label) for name, label in labels.items()}
        return found | {name: values[rows].copy() for name, values in kept.items()}


def _joined(tallies: list[_Tally]) -> Census:
    index = pd.MultiIndex.from_tuples([key for each in tallies for key in each.keys], names=KEYS)
    totals = pd.DataFrame([row for each in tallies for row in each.totals], index)
    counts = pd.DataFrame([row for each in tallies for row in each.counts], index)
    by_learner: dict[str, list[_Tally]] = {}
    for each in tallies:
        by_learner.setdefault(each.run["learner"], []).append(each)
    moved, in_categories, first = {}, {}, tallies[0]
    for learner, own in by_learner.items():
        beyond = np.sum([each.distances for each in own], axis=0)[::-1].cumsum()[::-1]
        agents = beyond[0]
        moved[learner] = beyond[1:] / agents
        for name in first.categories:
            sizes = np.sum([each.in_categories[name] for each in own], axis=0)
            in_categories[learner, name] = sizes / agents
    firsts = [own[0] for own in by_learner.values()]
    return Census(
        periods=first.periods,
        tiers=first.tiers,
        least_moves=first.least_moves,
        categories=first.categories,
        in_categories=in_categories,
        totals=totals,
        counts=counts,
        moved_at_least=moved,
        dots=_frame([piece for each in firsts for piece in each.dots]),
        latest=_frame([piece for each in firsts for piece in each.latest]),
    )


def _frame(pieces: list[dict[str, Array]]) -> pd.DataFrame:
    return pd.DataFrame({n: np.concatenate([piece[n] for piece in pieces]) for n in pieces[0]})
