"""From a scenario to a study: what waves of each size would find, gain and cost; and its folder."""

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from abm._numerics.arrays import Array, plain
from abm._numerics.blocks import available_cores, computing
from abm._numerics.streams import run_key
from abm.core.batch import Batch
from abm.core.noise import Gaussian
from abm.core.offer import Offer
from abm.core.policy import Linear
from abm.errors import InputError, RunError, require_count
from abm.experiments.runner import Job, Runner
from abm.learning import LEARNERS
from abm.learning.learner import Learner
from abm.oracle.gains import Gains
from abm.oracle.gradient import gradient
from abm.oracle.oracle import Oracle
from abm.scenario.loading import ScenarioLike, Setup
from abm.scenario.validation import check_size
from abm.simulation.timeline import Timeline
from abm.simulation.trial import public_problem
from abm.study import Study, estimates
from abm.study.design import describe
from abm.study.settings import allocation_settings, new_seed

AGENTS, WAVES = (500, 2_000, 10_000), (1, 3, 10)
_UNAFFECTED = "lambda treatment, given, outcome: outcome"
_MEASURES = ("sign_right", "sign_right_last", "significant", "gain", "cost")


def plan(
    scenario: ScenarioLike,
    learner: str | Learner = "auto",
    *,
    agents: int | Sequence[int] = AGENTS,
    waves: int | Sequence[int] = WAVES,
    settings: Mapping[str, Any] | None = None,
    replicates: int = 40,
    seed: int = 0,
    progress: Callable[[str, int, int], None] | None = None,
) -> pd.DataFrame:
    """Simulate a study's design: what would waves of each size find, gain and cost?

    Args:
        scenario: A bundled scenario's name, a file, or a `Scenario`.
        learner: Its name, or an instance.
        agents: The sizes of a wave to try.
        waves: The numbers of waves to try.
        settings: The scenario's, and the learner's as in `{"iterative.step": 0.1}`.
        replicates: How many studies of each size to simulate.
        seed: It decides who arrives.
        progress: Called with a label, the number of studies done, and their total.

    Returns:
        A row for each size of wave and number of waves, with means over the replicates.

        `sign_right` is the chance that a component of the gradient, as a study would print it for
        the first perturbed wave, has the sign of the true one; `sign_right_<parameter>` gives each
        on its own, and `sign_right_last` the same for the last wave. `significant` is the chance
        that the first perturbed wave tells the direction. `gain` is the final rule's objective less
        the starting rule's, for each person, of a `possible_gain`. `cost` is what the perturbations
        lose over the whole study, and `payback` the number of people on whom the gain repays it.

    Example:
        abm.plan("classification", "iterative", agents=200, waves=2, replicates=2)
    """
    runner = Runner(Setup(scenario, settings))
    sizes, lengths = _counts("agents", agents), _counts("waves", waves)
    require_count("replicates", replicates, least=2)
    require_count("seed", seed, least=0)
    for size in sizes:
        check_size(runner.scenario, size, lengths[-1])
    (name,) = runner.choose(learner if isinstance(learner, str) else {"learner": learner}, sizes[0])
    if runner.scenario.turnover < 1:
        raise InputError("A plan rehearses waves of new people, but this scenario's agents return.")

    rows: list[dict[str, float]] = []
    jobs = [Job(name, size, lengths[-1], seed, k) for size in sizes for k in range(replicates)]
    for done, job in enumerate(jobs):
        if progress:
            progress(f"{job.agents:,} people a wave", done, len(jobs))
        try:
            rows += _rehearse(runner, job, lengths)
        except RunError as error:
            raise RunError(f"With {job.agents:,} people a wave: {error}") from error

    groups = pd.DataFrame(rows).groupby(["agents", "waves"])
    table = groups.mean().join(groups[list(_MEASURES)].sem().add_suffix("_se"))
    table["payback"] = (table["cost"].clip(lower=0) / table["gain"]).where(table["gain"] > 0)
    if runner.setup.calibration:
        with computing():
            best = Gains(runner.setup, runner.evaluator.at(lengths[-1]), lengths[-1]).of_the_best()
        table["possible_gain_low"], table["possible_gain_high"] = (
            best["gain_low"],
            best["gain_high"],
        )
    first = [each for measure in _MEASURES for each in (measure, f"{measure}_se")]
    return table[[*first, *table.columns.difference(first, sort=False)]].reset_index()


def begin_study(
    folder: str | Path,
    scenario: str | Path,
    learner: str = "auto",
    settings: Mapping[str, Any] | None = None,
    **changes: Any,
) -> Study:
    """A study with a scenario's rule, allocation, objective and learner. `settings` are the
    scenario's; `changes` are the study's, such as the names of its columns."""
    if changes.get("seed") is None:
        changes["seed"] = new_seed()
    setup = Setup(scenario, settings)
    Runner(setup).choose(learner)
    world, policy, allocation = setup.scenario, setup.scenario.policy, setup.scenario.allocation
    if setup.file is None or learner == "oracle" or not isinstance(policy.noise, Gaussian | None):
        raise InputError("A study takes a scenario's file, a real learner, and Gaussian noise.")
    model, chosen = public_problem(world).outcome_model, setup.learners[learner]
    linear, built_in = isinstance(policy, Linear), type(chosen) in LEARNERS.values()
    given: dict[str, Any] = {
        "features": policy.features,
        "outcome": "outcome",
        "intercept": getattr(policy, "has_intercept", False),
        "start": policy.start,
        "sphere": policy.feasible.is_curved,
        "noise": policy.noise and policy.noise.sd,
    }
    if policy.feasible.has_walls:
        given |= {"low": policy.feasible.low, "high": policy.feasible.high}
    described = allocation_settings(allocation)
    given |= described or {}
    if allocation.competitive:
        with computing():
            given["cutoff"] = Timeline(
                world, world.agents, run_key(changes["seed"], 0)
            ).first_cutoff

    # A settings file cannot hold functions, so the study gets a copy of the scenario.
    own = {name: value for name, value in setup.given.items() if "." not in name}
    code = {
        "objective": "_world.objective",
        "outcome_model": model and ("_world.outcome_model" if world.outcome_model else _UNAFFECTED),
        "rule": None if linear else "_world.policy.score",
        "allocation": "_world.allocation" if described is None else None,
        "learner": None if built_in else f"type(_world.learners[{learner!r}])",
    }
    lines = [f"study_{name} = {value}" for name, value in code.items() if value]
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, f"{setup.name}_study.py")
        text = "\n".join([setup.file.text, "", f"_world = scenario(**{plain(own)!r})", *lines, ""])
        copy.write_text(text, encoding="utf-8")
        given |= {name: f"{copy}:study_{name}" for name, value in code.items() if value}
        given["learner"] = (
            describe(chosen) if built_in else {"name": given["learner"]} | vars(chosen)
        )
        return Study.init(folder, **given | changes)


def _counts(name: str, given: int | Sequence[int]) -> list[int]:
    counts = np.ravel(given).tolist()
    for count in counts or [None]:
        require_count(name, count)
    return sorted(set(counts))


def _rehearse(runner: Runner, job: Job, lengths: list[int]) -> Iterator[dict[str, float]]:
    """One simulated study, looked at after each of `lengths` waves. Differences of the objective
    are taken on one and the same mean field, so that most of its error cancels."""
    model, policy = runner.simulation(job, available_cores()), runner.scenario.policy
    first, significant, cost = None, np.nan, 0.0
    for wave in range(1, job.periods + 1):
        model.run(1)
        offer, oracle = model.offers[-1], runner.evaluator.at(wave)
        last = np.full(policy.size, np.nan)
        with computing():
            if offer.directions:
                mixed = oracle.sample.small(perturbed=True)
                loss = (
                    mixed.steady_state(Offer(offer.params)).objective
                    - mixed.steady_state(offer).objective
                )
                cost += model.period.agents * loss
                if first is None or wave in lengths:
                    found = estimates.gradient(model.period.batch)
                    truth = _true_gradient(oracle, model.period.batch)
                    last = np.where(np.isnan(found.slopes), np.nan, found.slopes * truth > 0)
                    last[truth == 0] = np.nan
                if first is None:
                    first, significant = last, float(found.p_value < estimates.LEVEL)
            if wave not in lengths:
                continue
            rules = (policy.start, model.planner.state["params"], oracle.optimum)
            start, end, best = (_objective(oracle, rule) for rule in rules)
        signs = pd.Series(last if first is None else first, policy.names)
        yield {
            "agents": job.agents,
            "waves": wave,
            "sign_right": signs.mean(),
            "sign_right_last": pd.Series(last).mean(),
            "significant": significant,
            "gain": end - start,
            "possible_gain": best - start,
            "cost": cost,
            **signs.add_prefix("sign_right_"),
        }


def _objective(oracle: Oracle, params: Array) -> float:
    return oracle.sample.small().steady_state(Offer(params)).objective


def _true_gradient(oracle: Oracle, batch: Batch) -> Array:
    """By differences a tenth as wide as the offers, so that units do not matter."""
    policy, params = batch.problem.policy, batch.offer.params
    free = policy.feasible.directions(params)
    steps = np.array([np.ptp(direction @ batch.offers) / 20 for direction in free.T])
    free, steps = free[:, steps > 0], steps[steps > 0]
    margin = np.abs(free) @ steps  # the model need not be defined outside the box
    params = policy.feasible.inset(margin).project(params)
    return free @ (gradient(oracle.sample.small(), params, free * steps) / steps)
