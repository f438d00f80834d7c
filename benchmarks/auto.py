"""Every figure in docs/auto.md.

python benchmarks/auto.py [PART ...]   parts: usual, hard, small, earlier, unseen (default: all)
"""

import sys

import hard_cases
import held_out
import numpy as np
import pandas as pd
import unseen
from speed import heading, row

import abm
from abm._numerics.blocks import computing
from abm.experiments.reproduction.populations import population
from abm.experiments.runner import Job, Runner
from abm.results.metrics import MEAN
from abm.scenario.loading import BUNDLED, Setup

SEED = 8527
"""Not one that the constants were chosen on."""


def trials(scenario, replicates, size=None, learner="auto", seed=SEED):
    """A row for each of the `replicates`, which may be their numbers. A run that stops has none."""
    runner, rows = Runner(Setup(scenario)), []
    runner.choose({learner: {"auto": abm.Auto(), "retrain": abm.Retrain()}[learner]})
    agents, periods = size or (scenario.agents, scenario.periods)
    with computing():
        oracle = runner.evaluator.at(periods)
        optimum, start = oracle.optimum, oracle.objective(scenario.policy.start)
    for replicate in range(replicates) if isinstance(replicates, int) else replicates:
        job = Job(learner, agents, periods, seed, replicate)
        model = runner.simulation(job)
        try:
            model.run(periods)
        except abm.RunError:
            continue
        state = model.planner.state
        found, _ = runner.score(job, state["params"], model.history, model.table())
        found |= {"gap": oracle.best - found["objective"], "gain": found["objective"] - start}
        if learner == "auto":
            slack = 1e-6  # the oracle has its own small error
            found |= {
                "rule": all((state["low"] - slack <= optimum) & (optimum <= state["high"] + slack)),
                "gain covered": state["gain_low"] <= found["gain"] <= state["gain_high"],
                "gain width": state["gain_high"] - state["gain_low"],
            }
        rows.append(found | {"start gap": oracle.best - start})
    return pd.DataFrame(rows)


def mean(values):
    return f"{values.mean():.3g} ± {values.sem():.2g}"


def covered(runs):
    return [f"{runs[name].mean():.0%}" for name in ("rule", "gain covered")]


def summary(name, runs):
    size = f"{runs.agents[0]:,} × {runs.periods[0]:,}"
    start, width = f"{runs['start gap'].mean():.3g}", f"{runs['gain width'].median():.2g}"
    row(name, size, start, mean(runs.gap), mean(runs.deployed_regret), *covered(runs), width)


SUMMARY = (
    *("problem", "agents × periods", "gap at the start", "final gap", "deployed regret"),
    *("rule covered", "gain covered", "gain's width"),
)


def usual():
    """Twenty replicates of each problem; of admissions, two on each of ten populations."""
    heading(*SUMMARY)
    for name, size in (("pricing", (5_000, 500)), ("classification", (1_000, 1_000))):
        summary(name, trials(abm.load_scenario(name), 20, size))
    for d in (2, 10):
        runs = [trials(population(d, k), [k, 10 + k], (10_000, 100)) for k in range(10)]
        summary(f"admissions, {d} features", pd.concat(runs, ignore_index=True))
    for name in ("two_features", "hard_threshold", "credit"):
        summary(name, trials(abm.load_scenario(name), 20))


def hard():
    heading(*SUMMARY)
    for build in (hard_cases.sticky_demand, hard_cases.old_news, held_out.bonuses):
        summary(build.__name__, trials(build(), 20))
    for name, size in (("training", (5_000, 300)), ("marketplace", (10_000, 200))):
        summary(name, trials(abm.load_scenario(name), 20, size))
    fair = trials(abm.load_scenario("fair_threshold"), 20, (5_000, 100))
    summary("fair_threshold", fair)
    for origin, unit in ((0, 1), (2020, 1), (5e4, 2e4), (1e6, 1e-3)):
        runs = trials(hard_cases.natural_units(origin, unit), 20)
        summary(f"natural_units, {origin:g} ± {unit:g}", runs)
    summary("many_features", trials(hard_cases.many_features(), 20))
    rival = trials(hard_cases.many_features(), 5, learner="retrain")
    print(f"\nretrain in many_features: {mean(rival.gap)}, {mean(rival.deployed_regret)}")
    print("fair_threshold:", fair.filter(like=MEAN).mean().round(3).to_dict())


def small():
    """A run is clearly below its start by more than a tenth of what there was to gain."""
    heading(
        *("scenario", "runs", "stopped", "gap at the start", "median gap", "worst gap"),
        *("below the start", "clearly below", "rule covered", "gain covered"),
    )
    for path in sorted(BUNDLED.glob("*.py")):
        replicates = 200 if path.stem == "credit" else 40  # which has the least to gain
        runs = trials(abm.load_scenario(path.stem), replicates, (200, 100))
        start = runs["start gap"][0]
        gaps = (f"{figure:.2g}" for figure in (start, runs.gap.median(), runs.gap.max()))
        below = ((runs.gain < -share * start).sum() for share in (0, 0.1))
        row(path.stem, replicates, replicates - len(runs), *gaps, *below, *covered(runs))


def against_retraining(models, replicates=10):
    heading(
        *("model", "parameters", "agents × periods", "gap at the start", "`retrain`", "`auto`"),
        *("deployed regret", "below the start", "rule covered", "gain covered"),
    )
    for build in models:
        scenario = build()
        ours = trials(scenario, replicates)
        try:
            theirs = trials(scenario, replicates, learner="retrain")
            stopped = replicates - len(theirs)
            rival = f"{stopped} stopped" if stopped else mean(theirs.gap)
        except abm.InputError:
            rival = "does not apply"
        row(
            *(build.__name__, scenario.policy.size, f"{scenario.agents:,} × {scenario.periods}"),
            *(f"{ours['start gap'][0]:.3g}", rival, mean(ours.gap), mean(ours.deployed_regret)),
            *(f"{np.sum(ours.gain < 0)} of {len(ours)}", *covered(ours)),
        )


PARTS = {
    "usual": usual,
    "hard": hard,
    "small": small,
    "earlier": lambda: against_retraining(held_out.MODELS),
    "unseen": lambda: against_retraining(unseen.MODELS),
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
