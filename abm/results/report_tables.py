"""The report's tables, and the sentence that sums them up."""

from typing import Any

import numpy as np
import pandas as pd

from abm._io.page import Cell, show
from abm.results import metrics
from abm.results.allocations import ACCEPT_OR_REJECT
from abm.results.metrics import FINAL
from abm.results.plots.agents import gamed_in, got_in, most_gamed
from abm.results.plots.choice import GridPoint, has, intervals, is_loss
from abm.results.plots.drawing import colours, words

ROWS = 1000
MEANINGS = {
    "regret": "Regret is the best possible objective less what the published rule would"
    " earn if it were kept, averaged over periods.",
    "deployed_regret": "Deployed regret is what was really lost: it counts the cost of"
    " experimenting, and the time that people take to adjust.",
    "objective": "The final objective is that of the last rule. These three are the oracle's, which"
    " knows everybody's private type.",
    "realised_objective": "The realised objective is the mean that the simulated agents yielded.",
}


def headline(chosen: GridPoint) -> str:
    """Which learner did best, whether the replicates can tell, and whether it kept to the
    bounds."""
    own = chosen.runs[chosen.runs["learner"] == chosen.best]
    ended = {c.removeprefix(FINAL): own[c].mean() for c in own if str(c).startswith(FINAL)}
    broken = ", and ".join(f"on {name} by {show(by)}" for name, by in ended.items() if by > 0)
    but = f" But the last rule of {chosen.best} breaks the bound {broken}."
    return _winner(chosen) + (but if broken and not chosen.grid else "")


def _winner(chosen: GridPoint) -> str:
    measure = chosen.measure()
    most = f"the {'lowest' if is_loss(measure) else 'highest'} {words(measure).lower()}"
    if chosen.grid:
        wins, points = _wins(chosen), len(chosen.labels.drop_duplicates())
        if len(wins) < 2:
            return f"A sweep over {', '.join(chosen.grid)}."
        return f"{wins.idxmax()} had {most} at {wins.max():,} of the grid's {points:,} points."
    means = chosen.runs.groupby("learner")[measure].mean()
    if len(chosen.ranking) < 2:
        return f"The {words(measure).lower()} of {chosen.best} was {show(means[chosen.best])}."
    best, second = chosen.ranking[:2]
    if means[best] == means[second]:
        return f"{best} and {second} shared {most}, {show(means[best])}."
    said = f"{best} had {most}: {show(means[best])}, against {show(means[second])} for {second}."
    gap = _paired(chosen).reindex([second]).iloc[0]
    if not gap["pairs"] > 1:
        return f"{said} That is one replicate, so chance is not ruled out."
    if gap["low"] <= 0 <= gap["high"]:
        return f"{said} The gap is within chance: its 95% interval includes zero."
    return f"{said} The gap's 95% interval is {_span(*sorted(abs(gap[['low', 'high']])))}."


def glossary(runs: pd.DataFrame) -> str:
    if not has(runs, "regret"):
        why = next(filter(None, runs["unresolved"]), "The oracle has no answer here.")
        return f"{MEANINGS['realised_objective']} There is no regret. {why}"
    violations = [metrics.VIOLATIONS] if metrics.violation_columns(runs) else []
    return " ".join([*MEANINGS.values(), *violations, metrics.oracle_errors(runs)])


def comparison(chosen: GridPoint) -> pd.DataFrame:
    """A row for each learner, best first."""
    order = [name for name in chosen.learners if name == "oracle"] + chosen.ranking
    columns: dict[str, list[Any]] = {"Learner": _named(chosen, order)}
    for measure in dict.fromkeys([chosen.measure(), *_measures(chosen)]):
        if has(chosen.runs, measure):
            means = intervals(chosen.runs, ["learner"], measure).loc[order]
            columns[_heading(measure)] = [
                _estimate(mean, half, name == chosen.best and measure == chosen.measure())
                for name, mean, half in means.itertuples()
            ]
        if measure == chosen.measure() and len(chosen.ranking) > 1:
            gaps = _paired(chosen).reindex(order)
            columns[f"Difference from {chosen.best}"] = [
                Cell("") if name == chosen.best else _estimate(gap, high - gap)
                for name, gap, high in gaps[["difference", "high"]].itertuples()
            ]
    summary = metrics.summarise(chosen.runs).loc[order]
    columns["Final parameters"] = [_first_params(params) for params in summary["params"]]
    return pd.DataFrame(columns)


def grid_summary(chosen: GridPoint) -> pd.DataFrame:
    """A row for each learner, over the whole grid."""
    measure, wins = chosen.measure(), _wins(chosen)
    grouped = _by_point(chosen, measure)["mean"].groupby("learner", sort=False)
    table = grouped.agg(["count", "mean", "min", "max"])
    table = table.sort_values("mean", ascending=is_loss(measure), kind="stable")
    columns = {"Learner": _named(chosen, table.index), "Points": table["count"].tolist()}
    if len(wins) > 1:
        columns["Best at"] = [wins.get(name, "") for name in table.index]
    for name, column in (("Mean", "mean"), ("Lowest", "min"), ("Highest", "max")):
        columns[f"{name} {words(measure).lower()}"] = table[column].tolist()
    return pd.DataFrame(columns)


def cells(chosen: GridPoint) -> pd.DataFrame:
    """A row for each point of the grid and learner."""
    columns = {}
    for measure in _measures(chosen):
        if has(chosen.results.runs, measure):
            means = _by_point(chosen, measure)
            columns[_heading(measure)] = [_estimate(*row) for row in means.to_numpy()]
    return pd.DataFrame(columns, means.index).reset_index(allow_duplicates=True)


def groups(chosen: GridPoint, agents: pd.DataFrame) -> pd.DataFrame:
    """A row for each learner and group of stored agents."""
    shares = {"Manipulated": agents["manipulation"] > 0}
    means = {"Distance moved": "manipulation", "Treatment": "treatment", "Outcome": "outcome"}
    if tiers := chosen.tiers(agents):
        shares |= {"Got in": got_in(agents, tiers), "By manipulating": gamed_in(agents, tiers)}
    if len(tiers) > 2:
        shares |= {f"Got {show(tier, 10)}": agents["treatment"] == tier for tier in tiers[1:]}
    if tiers == ACCEPT_OR_REJECT:  # the mean treatment would repeat the share who got in
        del means["Treatment"]
    means |= {"Cost": "cost", "Gain": "gain"}
    values = shares | {name: agents[c] for name, c in means.items() if has(agents, c)}
    learners = pd.Categorical(agents["learner"], chosen.learners)
    grouped = pd.DataFrame(values).groupby([learners, agents["group"]], observed=True)
    table = grouped.mean()
    table[list(shares)] = table[list(shares)].map(_share)
    table.insert(0, "Agents", grouped.size())
    return by_learner(chosen, table)


def features(agents: pd.DataFrame) -> pd.DataFrame:
    """A row for each feature, the most gamed first."""
    rows = []
    for name in most_gamed(agents):
        truth, report = agents[f"true_{name}"], agents[f"report_{name}"]
        rows.append((name, _share((report != truth).mean()), truth.mean(), report.mean()))
    return pd.DataFrame(rows, columns=["Feature", "Changed it", "Mean truth", "Mean report"])


def by_learner(chosen: GridPoint, table: pd.DataFrame) -> pd.DataFrame:
    """`table`, with its index of learners and groups as columns. A sole group goes unsaid."""
    learners, names = (table.index.get_level_values(level) for level in (0, 1))
    keys = {"Learner": _named(chosen, learners)} | ({"Group": names} if names.nunique() > 1 else {})
    return pd.concat([pd.DataFrame(keys, table.index), table], axis="columns")


def collected(periods: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """A row for each of `columns` and a column for each learner, in the last period."""
    last = periods[periods["period"] == periods["period"].max()]
    means = last.groupby("learner", sort=False)[columns].mean().T
    return means.reset_index(names="Column", allow_duplicates=True)


def capped(table: pd.DataFrame, caption: str = "") -> tuple[pd.DataFrame, str]:
    """As many rows as a page can bear, and a caption that says so."""
    if len(table) > ROWS:
        caption = f"{caption} These are the first {ROWS:,} of {len(table):,} rows.".strip()
    return table.head(ROWS), caption


def _measures(chosen: GridPoint) -> list[str]:
    """Violations stand beside the regrets."""
    regrets, others = list(MEANINGS)[:2], list(MEANINGS)[2:]
    return [*regrets, *metrics.violation_columns(chosen.results.runs), *others]


def _by_point(chosen: GridPoint, measure: str) -> pd.DataFrame:
    runs = chosen.results.runs.assign(**chosen.labels)
    return intervals(runs, [*chosen.grid, "learner"], measure)


def _wins(chosen: GridPoint) -> pd.Series:
    """At how many points each learner but the oracle was best. A tie counts for both."""
    means = _by_point(chosen, chosen.measure())["mean"]
    means = means[means.index.get_level_values("learner") != "oracle"]
    best = means.groupby(chosen.grid).transform("min" if is_loss(chosen.measure()) else "max")
    return (means == best).groupby("learner", sort=False).sum()


def _paired(chosen: GridPoint) -> pd.DataFrame:
    return metrics.compare(chosen.runs, against=chosen.best, measure=chosen.measure())


def _estimate(mean: float, half: float, strong: bool = False) -> Cell:
    """Replicates that agree but for rounding get no interval."""
    varies = half > 1e-9 * abs(mean)
    return Cell(mean, _span(mean - half, mean + half) if varies else "", strong=strong)


def _share(share: float) -> Cell:
    return Cell(share, shown=f"{share:.1%}")


def _span(low: float, high: float) -> str:
    """With enough digits to tell its ends apart."""
    digits = next((d for d in range(4, 10) if show(low, d) != show(high, d)), 4)
    return f"{show(low, digits)} to {show(high, digits)}"


def _heading(measure: str) -> str:
    return "Final objective" if measure == "objective" else words(measure)


def _named(chosen: GridPoint, learners: Any) -> list[Cell]:
    palette = colours(chosen.results.runs["learner"])
    return [Cell(name, colour=palette[name]) for name in learners]


def _first_params(params: list[float], most: int = 6) -> Cell:
    values = np.array(params)
    values[np.abs(values) < 1e-12 * np.abs(values).max()] = 0  # a solver's rounding
    more = f"and {len(params) - most} more" if len(params) > most else ""
    return Cell(show(values[:most]), more)
