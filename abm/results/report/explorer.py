"""The explorer: the agents who lead each ranking of everybody, and what became of them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from abm._io.page import Page, without_folders
from abm._numerics.arrays import Array
from abm.results.allocations import tiers_of
from abm.results.everybody import Everybody, Run
from abm.results.manifest import Categories
from abm.results.plots.choice import has
from abm.results.records import sampled
from abm.results.report import glossary
from abm.results.report.subject import Subject
from abm.results.report.top_agents import DEPTHS, SHORTEST, Rankings

LISTED = ("manipulation", "honest_score", "score", "treatment", "outcome", "cost", "gain")
REACH = 500
"""A stay is followed for at most this many periods before and after one that can be chosen."""
HISTORY = 8
"""About how many numbers one period of a stay takes."""
FIELDS = 4
"""The most fields of the private type in a history."""

type Held = dict[int, Array]
"""For each period, the ids of the agents whom the page holds under every learner."""


def explorer(page: Page, subject: Subject) -> None:
    if not (subject.individuals and subject.explorer_budget and subject.census_budget):
        return
    page.section("Explorer")
    if not (data := subject.everybody.attempt(lambda: explorer_data(subject))):
        page.text(f"These results hold no agents, and none could be rebuilt: {subject.obstacle}")
        return
    page.text(
        "Choose a heading to rank the agents by it, and a row to read that agent's story. The arrow"
        f" keys move through the list. These are the agents of replicate {data['replicate']}."
    )
    page.scripts += ["widgets", "explorer"]
    page.include("explorer.html", data=data)
    meanings = {name: glossary.PEOPLE[name] for name in LISTED if name in data["listed"]}
    terms = subject.description.terms
    own = {
        meanings[n][0]: terms[n] for n in ("treatment", "outcome") if n in meanings and n in terms
    }
    page.terms(dict(meanings.values()) | own, small=True)


def explorer_data(subject: Subject) -> dict[str, Any] | None:
    """A view for each learner, of the first, middle and last period of one replicate."""
    everybody, chosen = subject.everybody, subject.chosen
    replicate = int(chosen.runs["replicate"].mode().iloc[0])  # the first that most learners have
    runs = [run for run in everybody.runs if run["replicate"] == replicate]
    periods, returning = sorted(sampled(runs[0]["periods"])), bool(runs[0]["returning"])
    ranked = everybody.each(lambda run: Rankings.of(everybody.parts(run, periods), LISTED), runs)
    if not ranked[0]:
        return None
    every = [each for own in ranked for each in own.values()]
    sort = "manipulation" if any("manipulation" in each.columns for each in every) else "agent"
    depth, held = _affordable(subject, ranked, sort, runs[0])

    views, stays, labels = [], {}, {"agent": "Agent", "group": "Group"}
    found = everybody.each(lambda run: _rows(everybody, run, held), runs)
    for run, rankings, (agents, stay) in zip(runs, ranked, found, strict=True):
        table = chosen.results.read("periods", run=run["run"], period=periods).to_pandas()
        for period, row in table.set_index("period").iterrows():
            own = _with_category_names(agents[period], everybody.categories)
            views.append({
                "learner": run["learner"],
                "period": period,
                "of": int(row["agents"]),
                "among": sum(rankings[period].sizes.values()),
                "groups": {without_folders(g): n for g, n in rankings[period].sizes.items()},
                "tiers": list(map(_short, tiers_of(run, period, has(own, "cutoff")))),
                "middle": [_short(float(row[f"score_q{share}"])) for share in (10, 90)],
                "rankings": rankings[period].lists(depth, sort),
                "columns": {name: _packed(own[name]) for name in own if has(own, name)},
            })  # fmt: skip
        stays[run["learner"]] = _stays(stay) if returning else {}
    columns = dict.fromkeys(name for view in views for name in view["columns"])
    labels |= {name: _label(subject, name) for name in columns if name not in labels}
    several = any(len(each.sizes) > 1 for each in every)
    # Agents who report nothing have no move, and so no honest score, cost or gain either.
    reports = any(name.startswith("true_") for name in columns)
    listed = [n for n in LISTED if n in columns and (reports or n in ("treatment", "outcome"))]
    followed = _followed(everybody, runs[0], held)
    return {
        "learner": chosen.best if chosen.best in stays else runs[0]["learner"],
        "replicate": replicate,
        "returning": returning,
        "periods": periods[-1],
        "gaps": [p for p in followed if p + 1 not in followed and p < periods[-1]],
        "sort": sort if sort in listed else "agent",
        "listed": ["agent", "group", *listed] if several else ["agent", *listed],
        "labels": labels,
        "views": views,
        "stays": stays,
    }


def fewest_values(subject: Subject) -> float:
    """Roughly how many numbers the smallest explorer holds: the shortest rankings of three periods,
    under every learner."""
    chosen = subject.chosen
    learners, features = len(chosen.learners), len(chosen.results.manifest["features"])
    agents = 3 * SHORTEST * (2 + 2 * learners)
    columns = 15 + 5 * features  # a feature has a type, truth, report, offer and belief
    if chosen.runs["returning"].any():
        columns += 20 * HISTORY  # a stay of some twenty periods
    return agents * learners * columns


def _affordable(
    subject: Subject, ranked: list[dict[int, Rankings]], sort: str, run: Run
) -> tuple[int, Held]:
    """The greatest depth of the rankings that the page has room for, and whom it then holds."""
    periods = list(ranked[0])
    for depth in DEPTHS:
        held = {
            period: np.unique([agent for own in ranked for agent in own[period].ids(depth, sort)])
            for period in periods
        }
        values = sum(map(len, held.values())) * ranked[0][periods[0]].width
        if run["returning"]:
            # An id tells when its agent arrived, who is on average half-way through the stay.
            ages = np.concatenate([period - ids // run["agents"] for period, ids in held.items()])
            everyone = np.unique(np.concatenate(list(held.values())))
            stay = min(2 * ages.mean(), run["periods"], 2 * REACH * len(periods))
            values += len(everyone) * stay * HISTORY
            held = dict.fromkeys(periods, everyone)
        if values * len(ranked) <= subject.explorer_budget:
            break
    return depth, held


def _followed(everybody: Everybody, run: Run, held: Held) -> set[int]:
    """The periods through which the agents `held` are followed."""
    if not (run["returning"] and everybody.has(range(1, run["periods"] + 1))):
        return set(held)
    near = (range(max(p - REACH, 1), min(p + REACH, run["periods"]) + 1) for p in held)
    return {period for periods in near for period in periods}


def _rows(
    everybody: Everybody, run: Run, held: Held
) -> tuple[dict[int, pd.DataFrame], pd.DataFrame]:
    """Every column of the agents `held` in each of their periods; and a few, in all periods."""
    frames: dict[int, list[pd.DataFrame]] = {period: [] for period in held}
    stays = []
    places = np.zeros(run["agents"], bool)  # a returning agent keeps its position
    places[held[1] % run["agents"]] = True
    shown = ("manipulation", "score", "treatment")
    for part in everybody.parts(run, _followed(everybody, run, held), shown):
        ids, wanted = part.columns["agent"], held.get(part.period, held[1])
        near = np.flatnonzero(places[part.positions]) if run["returning"] else np.arange(len(ids))
        if not len(rows := near[np.isin(ids[near], wanted)]):
            continue
        if part.period in frames:
            frame = part.frame().iloc[rows]
            frames[part.period].append(frame.loc[:, "agent":].copy())
        kept = {"agent": ids} | part.named("type_") | part.named("outcome")
        kept |= {name: part.columns[name] for name in shown}
        stays.append({"period": np.full(len(rows), part.period)} | {n: kept[n][rows] for n in kept})
    agents = {period: pd.concat(pieces) for period, pieces in frames.items()}
    return agents, _stacked(stays)


def _with_category_names(agents: pd.DataFrame, categories: Categories) -> pd.DataFrame:
    named = {
        column: agents[column].map(dict(enumerate(names)))
        for feature, names in categories.items()
        for column in (f"true_{feature}", f"report_{feature}")
        if column in agents
    }
    return agents.assign(**named)


def _stacked(pieces: list[dict[str, Array]]) -> pd.DataFrame:
    """Groups of different classes have different fields."""
    alike: dict[tuple[str, ...], list[dict[str, Array]]] = {}
    for piece in pieces:
        alike.setdefault(tuple(piece), []).append(piece)
    return pd.concat(
        pd.DataFrame({name: np.concatenate([piece[name] for piece in own]) for name in names})
        for names, own in alike.items()
    )


def _stays(rows: pd.DataFrame) -> dict[int, dict[str, Any]]:
    """Each agent's columns by period. Of the private type, the fields that change most often."""
    rows = rows.sort_values(["agent", "period"]).reset_index(drop=True)
    types = [name for name in rows.select_dtypes("number") if name.startswith("type_")]
    changes = rows.groupby("agent")[types].diff().abs().gt(0).sum()
    kept = changes[changes > 0].nlargest(FIELDS).index
    names = ["period", *kept, *(n for n in rows if not n.startswith(("type_", "agent", "period")))]
    ids, starts = np.unique(rows["agent"], return_index=True)
    columns = {name: np.split(rows[name].to_numpy(), starts[1:]) for name in names}
    return {
        agent: {name: _one_if_alike(columns[name][place].tolist()) for name in names}
        for place, agent in enumerate(ids.tolist())
    }


def _label(subject: Subject, column: str) -> str:
    if column in glossary.PEOPLE:
        return glossary.PEOPLE[column][0]
    kind, _, name = column.partition("_")
    if kind in ("true", "offer"):
        said = subject.description.label(name) if kind == "true" else subject.parameter(name)
        return without_folders(said)
    return without_folders({"type": f"True {name}", "outcome": f"Outcome {name}"}.get(kind, column))


def _packed(column: pd.Series) -> Any:
    if column.dtype == float:  # rounding error would show as 1e-16 where zero is meant
        column = column.mask(column.abs() < 1e-12 * column.abs().median(), 0.0)
    return _one_if_alike(column.tolist())


def _one_if_alike(values: Iterable[Any]) -> Any:
    """A list for JSON, or one value if all are the same."""
    found = [_short(value) for value in values]
    return found[0] if len(set(found)) == 1 else found


def _short(value: Any) -> Any:
    if isinstance(value, float):
        return float(f"{value:.6g}") if np.isfinite(value) else None
    return value if isinstance(value, int | None) else without_folders(str(value))
