"""The sections that say what was simulated, and how."""

from pathlib import PureWindowsPath
from typing import Any

import pandas as pd

from abm._io.page import Cell, Page, show
from abm.results import disclosure
from abm.results.grid_values import short
from abm.results.plots.choice import GridPoint
from abm.results.report import glossary, sentences
from abm.results.report.subject import Subject
from abm.results.wording import listed

MOST_TERMS = 24
LEARNERS = (
    "A learner is a way of choosing the rule from period to period. Each was run on its own, and"
    " met the same people. A replicate repeats all that with other people."
)


def facts(chosen: GridPoint) -> dict[str, Any]:
    runs = chosen.results.runs
    found: dict[str, Any] = {}
    for name, column in (("Agents a period", "agents"), ("Periods", "periods")):
        found[name] = " to ".join(map(show, dict.fromkeys(runs[column].agg(["min", "max"]))))
    found |= {"Learners": runs["learner"].nunique(), "Replicates": runs["replicate"].nunique()}
    if found["Learners"] > 1 and "oracle" in set(runs["learner"]):
        found["Learners"] = f"{found['Learners'] - 1} and the oracle"
    if chosen.grid:
        found |= {"Points": len(chosen.labels.drop_duplicates()), "Runs": len(runs)}
    manifest = chosen.results.manifest
    return found | {"Seed": str(manifest["seed"]), "Run on": manifest["created"][:10]}


def world(subject: Subject) -> dict[str, str]:
    """The scenario in sentences, under their headings."""
    if not (scenario := subject.scenario):
        return {"Objective": sentences.objective(subject.description, None)}
    groups = [group.name for group in scenario.population.groups]
    named = None if subject.individuals else subject.groups_to_show(groups)
    periods = int(subject.chosen.runs["periods"].iloc[0])
    return sentences.sentences(scenario, subject.description, periods, named)


def simulated(page: Page, subject: Subject) -> None:
    chosen, terms, scenario = subject.chosen, subject.description.terms, subject.scenario
    page.section("What was simulated", *subject.description.paragraphs[1:])
    if not scenario:
        page.text(
            "A planner publishes a rule that scores people, called agents, by what they report."
            " They may manipulate their reports, and the rule's score decides their treatment."
        )
    page.terms(world(subject))
    if chosen.grid:
        keys = [f"{key} ({terms[key]})" if key in terms else key for key in chosen.grid]
        page.text(
            f"The sweep varies {listed(keys)}. The description above is of the point {chosen.name}."
        )
    features = scenario.policy.features if scenario else chosen.results.manifest["features"]
    groups = [group.name for group in scenario.population.groups] if scenario else []
    meanings = {name: terms[name] for name in subject.groups_to_show(groups) if name in terms}
    usual = "A feature that agents report. The scenario says no more about it."
    meanings |= {name: terms[name] for name in features[:MOST_TERMS] if name in terms}
    if bare := [name for name in features if name not in terms]:
        several = "Features that agents report. The scenario says no more about them."
        meanings[listed(bare, 3)] = usual if len(bare) == 1 else several
    others = [*scenario.policy.names, *scenario.bounds] if scenario else []
    page.terms(meanings | {name: terms[name] for name in others[:MOST_TERMS] if name in terms})

    page.text(LEARNERS)
    own = dict(scenario.learners) if scenario else {}
    if chosen.results.setup:
        own = chosen.results.setup(int(chosen.runs["run"].iloc[0])).learners
    page.terms({name: glossary.learner(name, own.get(name)) for name in chosen.palette})


def method(page: Page, subject: Subject) -> None:
    chosen, terms = subject.chosen, subject.description.terms
    manifest = chosen.results.manifest

    def shown(value: Any) -> str:
        value = disclosure.setting(value, chosen.results, subject.individuals)
        return "none" if value is None else show(value, 10)

    page.section("How it was made")
    rows: list[tuple[Any, str]] = [
        (Cell(name, terms.get(name, "")), shown(value))
        for name, value in manifest["settings"].items()
        if name not in chosen.grid
    ]
    for key in chosen.grid:
        values = [short(value) for value in chosen.values(key)]
        many = f"{len(values):,} values, from {values[0]} to {values[-1]}"
        cell = Cell(f"{key} (varied)", terms.get(key, ""))
        rows.append((cell, many if len(values) > MOST_TERMS else ", ".join(values)))
    for learner in chosen.palette:
        settings = manifest["learners"].get(learner, {}).items()
        fixed = [f"{k} = {shown(v)}" for k, v in settings if f"{learner}.{k}" not in chosen.grid]
        if fixed:
            rows.append((Cell(learner, "a learner's settings"), "; ".join(fixed)))
    if file := manifest["file"]:
        name = PureWindowsPath(file["path"]).name  # which knows either system's separator
        rows.append(("scenario file", f"{name}, SHA-256 {file['sha256'][:16]}…"))
    rows.append(("versions", ", ".join(" ".join(pair) for pair in manifest["versions"].items())))
    page.table(pd.DataFrame(rows, columns=["Setting", "Value"]))
