"""Every figure in docs/auto.md.

python benchmarks/auto.py [PART ...]   parts: targets, small, units, held-out (default: all)
"""

import sys
from dataclasses import replace

import numpy as np
from held_out import MODELS
from speed import heading, row

import abm
from abm._numerics.blocks import computing
from abm.experiments.reproduction.populations import population
from abm.oracle.deployed import Run
from abm.oracle.regret import RegretEvaluator
from abm.scenario.loading import BUNDLED
from abm.simulation.timeline import PublicRecord

SEED = 4099
"""Not one that the constants were chosen on."""


def simulate(scenario, agents, periods, replicate, learner=None):
    learner = learner or abm.Auto()
    model = abm.Simulation(scenario, learner, agents=agents, seed=SEED, replicate=replicate)
    model.run(periods)
    return model


def gap(oracle, params):
    with computing():
        return oracle.best - oracle.objective(params)


def covers(oracle, state):
    """Whether every parameter's interval holds the optimum. The oracle has its own small error."""
    with computing():
        return (
            (state["low"] - 1e-6 <= oracle.optimum) & (oracle.optimum <= state["high"] + 1e-6)
        ).all()


def paid(evaluator, history, agents):
    with computing():
        return evaluator.score(Run(history, agents)).deployed_regret


def mean(values):
    return f"{np.mean(values):.3g} ± {np.std(values, ddof=1) / np.sqrt(len(values)):.2g}"


def targets():
    """Twenty replicates of each problem; of admissions, two on each of ten populations."""
    problems = {
        "pricing": ([abm.load_scenario("pricing")], 5_000, 500),
        "classification": ([abm.load_scenario("classification")], 1_000, 1_000),
        "admissions, 2 features": ([population(2, k) for k in range(10)], 10_000, 100),
        "admissions, 10 features": ([population(10, k) for k in range(10)], 10_000, 100),
    }
    for name in ("two_features", "hard_threshold", "credit"):
        scenario = abm.load_scenario(name)
        problems[name] = ([scenario], scenario.agents, scenario.periods)
    heading("problem", "agents × periods", "deployed regret", "final gap", "covered", "width")
    for name, (scenarios, agents, periods) in problems.items():
        evaluators, found = [RegretEvaluator(scenario) for scenario in scenarios], []
        for replicate in range(20):
            evaluator = evaluators[replicate % len(evaluators)]
            model, oracle = (
                simulate(evaluator.scenario, agents, periods, replicate),
                evaluator.at(periods),
            )
            state = model.planner.state
            width = np.median(state["high"] - state["low"])
            ended = gap(oracle, state["params"]), covers(oracle, state), width
            found.append([paid(evaluator, model.history, agents), *ended])
        regrets, gaps, covered, widths = np.transpose(found)
        size, count = f"{agents:,} × {periods:,}", f"{covered.sum():.0f} of 20"
        row(name, size, mean(regrets), mean(gaps), count, f"{np.median(widths):.2g}")


def small(replicates=200, agents=200, periods=100):
    heading(
        "scenario",
        "stopped",
        "gap at the start",
        "median gap",
        "worst gap",
        "worse than the start",
        "covered",
    )
    for path in sorted(BUNDLED.glob("*.py")):
        scenario, gaps, covered = abm.load_scenario(path.stem), [], []
        oracle = RegretEvaluator(scenario).at(periods)
        for replicate in range(replicates):
            try:
                model = simulate(scenario, agents, periods, replicate)
            except abm.RunError:
                continue
            gaps.append(gap(oracle, model.planner.state["params"]))
            covered.append(covers(oracle, model.planner.state))
        start, share = gap(oracle, scenario.policy.start), f"{np.mean(covered):.0%}"
        figures = (f"{figure:.2g}" for figure in (start, np.median(gaps), max(gaps)))
        row(path.stem, replicates - len(gaps), *figures, sum(np.array(gaps) > start), share)


def rescaled(scenario, feature, objective):
    """The same people, whose one feature and whose worth are counted in other units."""
    (group,), units = scenario.population.groups, np.array([1, feature])

    class Rescaled(group.kind):
        def report(self, belief):
            return feature * super().report(replace(belief, params=belief.params * units[:, None]))

    intercept, weight = scenario.policy.start / units
    return replace(
        scenario,
        population=abm.Group(Rescaled, **group.settings),
        policy=abm.Linear([weight], intercept),
        objective=lambda treatment, outcome: objective * scenario.objective(treatment, outcome),
    )


def units(replicates=5):
    """The largest change in any replicate's deployed regret, in the original units."""
    changes = ((1e3, 1), (1e-3, 1), (1, 1e3), (1, 1e-3))
    heading(
        "scenario",
        "sd over replicates",
        "feature × 1,000",
        "÷ 1,000",
        "objective × 1,000",
        "÷ 1,000",
    )
    for name, agents, periods in (("pricing", 5_000, 500), ("classification", 1_000, 1_000)):
        evaluator, regrets = RegretEvaluator(abm.load_scenario(name)), []
        for feature, objective in ((1, 1), *changes):
            scenario, back = (
                rescaled(evaluator.scenario, feature, objective),
                np.array([1, feature]),
            )
            for replicate in range(replicates):
                offers = [
                    replace(offer, params=offer.params * back, spread=offer.spread * back[:, None])
                    for offer in simulate(scenario, agents, periods, replicate).offers
                ]
                regrets.append(paid(evaluator, list(map(PublicRecord, offers)), agents))
        plain, *others = np.reshape(regrets, (-1, replicates))
        row(
            name, f"{plain.std(ddof=1):.2g}", *(f"{abs(each - plain).max():.0e}" for each in others)
        )


def held_out(replicates=10):
    heading(
        "model",
        "parameters",
        "agents × periods",
        "gap at the start",
        "`retrain`",
        "`auto`",
        "`auto` closer",
        "covered",
    )
    for build in MODELS:
        scenario = build()
        size = scenario.agents, scenario.periods
        oracle, theirs, ours, covered = RegretEvaluator(scenario).at(scenario.periods), [], [], 0
        for replicate in range(replicates):
            state = simulate(scenario, *size, replicate).planner.state
            ours.append(gap(oracle, state["params"]))
            covered += covers(oracle, state)
            try:
                rival = simulate(scenario, *size, replicate, abm.Retrain())
                theirs.append(gap(oracle, rival.planner.state["params"]))
            except abm.RunError:
                theirs.append(np.inf)
        row(
            build.__name__,
            scenario.policy.size,
            "{:,} × {}".format(*size),
            f"{gap(oracle, scenario.policy.start):.3g}",
            mean(theirs) if np.isfinite(theirs).all() else f"{np.isinf(theirs).sum()} stopped",
            mean(ours),
            f"{np.less(ours, theirs).sum()} of {replicates}",
            f"{covered} of {replicates}",
        )


PARTS = {"targets": targets, "small": small, "units": units, "held-out": held_out}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
