"""The leaderboard: every learner on every bundled scenario. Writes docs/leaderboard.md's tables.

    python benchmarks/leaderboard.py          measure on fresh seeds, with the tuned settings
    python benchmarks/leaderboard.py --tune   search for settings on other seeds, then measure

`--scenario` and `--learner` redo a part; the rest is kept from the JSON files beside this one.
"""

import dataclasses
import json
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from scipy import stats

import abm
from abm._io.files import atomically
from abm.errors import unknown
from abm.experiments.runner import Job, Runner
from abm.learning import LEARNERS
from abm.scenario.loading import BUNDLED, Setup
from abm.scenario.statistics import VIOLATION
from abm.simulation.trial import public_problem

HERE = Path(__file__).parent
SETTINGS, RESULTS = HERE / "leaderboard_settings.json", HERE / "leaderboard_results.json"
PAGE = HERE.parent / "docs" / "leaderboard.md"
BEGIN, END = "<!-- begin leaderboard -->", "<!-- end leaderboard -->"
FORMAT = 1

SIZE = (5_000, 200)
"""Agents and periods: about the most that lets all be measured in a few minutes."""
SIZES = {"admissions": (10_000, 100), "two_features": (2_000, 100)}
"""For scenarios that are dearer to score, or whose agents are dearer to draw."""
SEED, REPLICATES = 2, 10
TUNING_SEED, TUNING_REPLICATES, BUDGET = 1, 4, 16
KNOBS = {
    "iterative": ("perturbation", "step"),
    "equilibrium": ("perturbation", "step", "cutoff_perturbation"),
    "model-only": ("perturbation", "step"),
    "rgd": ("step",),
    "flaxman": ("perturbation", "step"),
    "perfgd": ("moments", "step", "horizon"),
    "plug-in": ("reach", "perturbation", "periods"),
    "epochs": ("periods", "step", "perturbation"),
    "wager-xu": ("perturbation", "step"),
}
STARTS = {"plug-in": {"reach": 1.0}}
"""Where a search starts, if not from the learner's own setting. The default reach seldom binds, so
halving it would change nothing, and the search would learn nothing."""

type Settings = dict[str, Any]


class Contest:
    """One scenario, whose oracle all runs share."""

    def __init__(self, name: str) -> None:
        scenario = dataclasses.replace(abm.load_scenario(BUNDLED / f"{name}.py"), collectors={})
        self.runner = Runner(Setup(scenario))
        self.agents, self.periods = SIZES.get(name, SIZE)
        problem = public_problem(scenario, self.agents)
        own = self.runner.setup.learners
        self.entrants = {name: own[name] for name in LEARNERS if not own[name].objection(problem)}

    def play(self, name: str, settings: Settings, seed: int, replicate: int) -> dict[str, float]:
        """One run's measures; none if the learner diverged, or its regret cannot be told."""
        self.runner.choose({name: dataclasses.replace(self.entrants[name], **settings)})
        try:
            row = self.runner.execute([Job(name, self.agents, self.periods, seed, replicate)])[0][0]
        except abm.RunError as error:
            if seed == SEED:
                typer.echo(error, err=True)
            return {}
        if row["unresolved"]:
            return {}
        violations = [row[VIOLATION + name] for name in self.runner.scenario.bounds]
        return {
            "deployed regret": row["deployed_regret"],
            "regret": row["regret"],
            "final gap": row["optimum"] - row["objective"],
        } | ({"violation": sum(violations)} if violations else {})

    def tune(self, name: str) -> Settings:
        def cost(settings: Settings) -> float:
            runs = [self.play(name, settings, TUNING_SEED, k) for k in range(TUNING_REPLICATES)]
            return sum(map(loss, runs))

        own = {knob: getattr(self.entrants[name], knob) for knob in KNOBS[name]}
        return search(own | STARTS.get(name, {}), cost)

    def measure(self, name: str, settings: Settings) -> dict[str, Any]:
        runs = [self.play(name, settings, SEED, k) for k in range(REPLICATES)]
        done = [run for run in runs if run]
        found = {key: interval([run[key] for run in done]) for key in (done[0] if done else ())}
        return {
            "size": f"{self.agents:,} agents × {self.periods} periods",
            "settings": settings,
            "failed": len(runs) - len(done),
            "measures": found,
        }


def loss(measures: dict[str, float]) -> float:
    """What tuning minimises, and the tables rank by."""
    return measures.get("deployed regret", math.inf) + measures.get("violation", 0.0)


def search(start: Settings, cost: Callable[[Settings], float]) -> Settings:
    """The best of `BUDGET` settings, each an untried neighbour of the best that still has one."""
    tried, costs = [start], [cost(start)]
    while len(tried) < BUDGET:
        ranked = np.argsort(costs, kind="stable")
        untried = (new for k in ranked for new in neighbours(tried[k]) if new not in tried)
        if (settings := next(untried, None)) is None:
            break
        tried.append(settings)
        costs.append(cost(settings))
    return tried[int(np.argmin(costs))]


def neighbours(settings: Settings) -> Iterator[Settings]:
    for knob, value in settings.items():
        for factor in (0.5, 2):
            if knob == "moments":
                new = 3 - value
            elif knob in ("horizon", "periods"):
                new = int(np.clip(min(value, SIZE[1]) * factor, 1, SIZE[1]))
            else:
                new = (factor * np.array(value)).tolist()
            yield settings | {knob: new}


def interval(values: list[float]) -> list[float | None]:
    """The mean, and half the width of Student's 95% interval for it."""
    half = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values) if len(values) > 1 else None
    return [float(np.mean(values)), half]


def tables(results: dict[str, dict[str, Any]]) -> Iterator[str]:
    def rank(entry: dict[str, Any]) -> tuple[int, float]:
        return entry["failed"], loss({key: mean for key, (mean, _) in entry["measures"].items()})

    for scenario, entries in sorted(results.items()):
        if not entries:
            continue
        names = sorted(entries, key=lambda name: rank(entries[name]))
        first = entries[names[0]]
        yield f"\n### `{scenario}`: {first['size']}\n"
        yield line("learner", *first["measures"], "settings")
        yield line(*["---"] * (len(first["measures"]) + 2))
        for name in names:
            entry = entries[name]
            note = f" ({entry['failed']} of {REPLICATES} failed)" if entry["failed"] else ""
            figures = (figure(*entry["measures"].get(key, ())) for key in first["measures"])
            settings = (
                f"{knob} {' '.join(f'{number:.4g}' for number in np.ravel(value))}"
                for knob, value in entry["settings"].items()
            )
            yield line(f"`{name}`{note}", *figures, ", ".join(settings))


def line(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def figure(mean: float | None = None, half: float | None = None) -> str:
    """To the interval's second digit, but at most five digits or six decimals."""
    if mean is None or half is None:
        return "" if mean is None else f"{mean:.3g}"
    digits = max(0, 1 - math.floor(math.log10(max(half, abs(mean) / 1000, 1e-5))))
    return f"{mean:z.{digits}f} ± {half:.{digits}f}"


def read(path: Path) -> dict[str, dict[str, Any]]:
    if not path.exists():
        return {}
    stored = json.loads(path.read_text(encoding="utf-8"))
    if stored["format"] != FORMAT:
        raise abm.InputError(f"{path} has format {stored['format']}; this script reads {FORMAT}.")
    return stored["scenarios"]


def save(path: Path, scenarios: dict[str, dict[str, Any]]) -> None:
    write(path, json.dumps({"format": FORMAT, "scenarios": scenarios}, indent=1) + "\n")


def write(path: Path, text: str) -> None:
    with atomically(path) as draft:
        draft.write_text(text, encoding="utf-8")


def main(
    scenario: Annotated[list[str] | None, typer.Option(help="Only this one; repeatable.")] = None,
    learner: Annotated[list[str] | None, typer.Option(help="Only this one; repeatable.")] = None,
    tune: Annotated[bool, typer.Option("--tune", help="Search for settings first.")] = False,
) -> None:
    """Measure the learners, and rewrite the tables in docs/leaderboard.md."""
    bundled = sorted(path.stem for path in BUNDLED.glob("*.py"))
    for kind, given, known in (("scenario", scenario, bundled), ("learner", learner, LEARNERS)):
        for name in set(given or ()) - set(known):
            raise typer.BadParameter(str(unknown(kind, name, known)))
    page = PAGE.read_text(encoding="utf-8")
    before, after = page[: page.index(BEGIN)], page[page.index(END) + len(END) :]
    settings, results = read(SETTINGS), read(RESULTS)
    for title in scenario or bundled:
        contest = Contest(title)
        tuned, entries = settings.setdefault(title, {}), results.setdefault(title, {})
        for name in learner or LEARNERS:
            entries.pop(name, None)
            if name not in contest.entrants:
                continue
            typer.echo(f"{title}: {name}", err=True)
            if name in KNOBS and (tune or set(tuned.get(name, ())) != set(KNOBS[name])):
                tuned[name] = contest.tune(name)
                save(SETTINGS, settings)
            entries[name] = contest.measure(name, tuned.get(name, {}))
        save(RESULTS, results)
        write(PAGE, "\n".join([before + BEGIN, *tables(results), "", END + after]))


if __name__ == "__main__":
    typer.run(main)
