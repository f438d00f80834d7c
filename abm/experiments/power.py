"""Simulating a study on a scenario: what would a design find, gain and cost?"""

import copy
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from abm._numerics.arrays import Array
from abm._numerics.blocks import available_cores, computing
from abm._numerics.streams import key
from abm.core.batch import Batch
from abm.core.offer import Offer
from abm.errors import InputError, RunError, require_between, require_count
from abm.experiments.runner import Job, Runner
from abm.learning import Auto
from abm.learning.learner import Learner
from abm.oracle.gains import Gains
from abm.oracle.gradient import gradient
from abm.oracle.oracle import Oracle
from abm.scenario.loading import ScenarioLike, Setup
from abm.scenario.validation import check_size
from abm.simulation.deliveries import Deliveries
from abm.simulation.model import Simulation
from abm.study import estimates
from abm.study.arms import arm_of
from abm.study.arms import listed as listed_arms
from abm.study.evidence import projected, usable_means
from abm.study.gains import Sample
from abm.study.projection import ArmMean

AGENTS, WAVES = (500, 2_000, 10_000), (1, 3, 10)
_MEASURES = ("sign_right", "sign_right_last", "significant", "gain", "cost", "power", "improves")


def plan(
    scenario: ScenarioLike,
    learner: str | Learner = "auto",
    *,
    agents: int | Sequence[int] = AGENTS,
    waves: int | Sequence[int] = WAVES,
    settings: Mapping[str, Any] | None = None,
    control: float = 0.0,
    arms: int | None = None,
    late: int | None = None,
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
        control: The share of each wave that keeps the starting rule.
        arms: The most distinct rules in a wave, the control group's included.
        late: How many more waves go out before a wave's outcomes are known. By default, the
            scenario's `delay`.
        replicates: How many studies of each size to simulate.
        seed: It decides who arrives.
        progress: Called with a label, the number of studies done, and their total.

    Returns:
        A row for each size of wave and number of waves, with means over the replicates.

        `power` is the chance that the study's verdict is "better" once all its outcomes are in, and
        `improves` the chance that its rule truly is.

        `sign_right` is the chance that a component of the gradient, as a study would print it for
        the first perturbed wave, has the sign of the true one; `sign_right_<parameter>` gives each
        on its own, and `sign_right_last` the same for the last wave. `significant` is the chance
        that the first perturbed wave tells the direction. `gain` is the final rule's objective less
        the starting rule's, for each person, of a `possible_gain`. `cost` is what the perturbations
        lose over the whole study, and `payback` the number of people on whom the gain repays it.

    Example:
        abm.plan("classification", "iterative", agents=200, waves=2, replicates=2)
    """
    setup = Setup(scenario, settings)
    if late is not None:
        require_count("late", late, least=0)
        setup.scenario = replace(setup.scenario, delay=late)
    runner = Runner(setup)
    sizes, lengths = _counts("agents", agents), _counts("waves", waves)
    require_count("replicates", replicates, least=2)
    require_count("seed", seed, least=0)
    for size in sizes:
        check_size(runner.scenario, size, lengths[-1])
    (name,) = runner.choose(learner if isinstance(learner, str) else {"learner": learner}, sizes[0])
    if runner.scenario.turnover < 1:
        raise InputError("A plan rehearses waves of new people, but this scenario's agents return.")
    require_between("control", control, 0, 0.9)
    if control and runner.scenario.allocation.competitive:
        raise InputError("Where people compete, there can be no control group.")
    if arms is not None:
        require_count("arms", arms, least=1 + bool(control))
        if not isinstance(chosen := runner.setup.learners[name], Auto):
            raise InputError("Only 'auto' keeps to a number of arms.")
        runner.setup.add({name: replace(chosen, arms=arms - bool(control))})

    rows: list[dict[str, float]] = []
    jobs = [Job(name, size, lengths[-1], seed, k) for size in sizes for k in range(replicates)]
    for done, job in enumerate(jobs):
        if progress:
            progress(f"{job.agents:,} people a wave", done, len(jobs))
        try:
            rows += _simulate_study(runner, job, lengths, control)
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


def _counts(name: str, given: int | Sequence[int]) -> list[int]:
    counts = np.ravel(given).tolist()
    for count in counts or [None]:
        require_count(name, count)
    return sorted(set(counts))


def _simulate_study(
    runner: Runner, job: Job, lengths: list[int], control: float
) -> Iterator[dict[str, float]]:
    """One simulated study, looked at after each of `lengths` waves. Differences of the objective
    are taken on one and the same mean field, so that most of its error cancels."""
    controls, policy = round(control * job.agents), runner.scenario.policy
    model = runner.simulation(replace(job, agents=job.agents - controls), available_cores())
    control_group = None
    if controls > 1:
        seed = key(job.seed, "control")
        control_group = Simulation(
            runner.scenario, Learner(), agents=controls, seed=seed, replicate=job.replicate
        )
    spills_over = runner.scenario.allocation.competitive or runner.scenario.statistics_feed_back
    arm_means: list[ArmMean] = []
    delay = Deliveries(runner.scenario, model.planner.problem.outcome_names).due
    undelivered: deque[Batch] = deque(maxlen=delay)
    first, significant, cost = None, np.nan, 0.0
    for wave in range(1, job.periods + 1):
        model.run(1)
        offer, oracle = model.offers[-1], runner.evaluator.at(wave)
        last = np.full(policy.size, np.nan)
        undelivered.append(model.period.seen)
        with computing():
            arm_means += _arm_means(model.period.batch, wave, spills_over)
        if control_group and not np.array_equal(offer.params, policy.start):
            control_group.run(1)
            arm_means.append(
                ArmMean(wave, policy.start.tolist(), _sample(control_group.period.batch.value))
            )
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
            planner = copy.copy(model.planner)  # the study is judged once all its outcomes are in
            for batch in undelivered:
                planner.learn(batch)
            rules = (policy.start, planner.state["params"], oracle.optimum)
            start, end, best = (_objective(oracle, rule) for rule in rules)
            seen = model.period.batch.participants
            verdict = projected(
                arm_means, rules[1], seen.problem, seen.reports, by_wave=bool(control_group)
            )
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
            "power": float(verdict.finding == "better"),
            "improves": float(end > start),
            **signs.add_prefix("sign_right_"),
        }


def _arm_means(batch: Batch, wave: int, spills_over: bool) -> list[ArmMean]:
    """What each arm of a simulated wave would tell a study's verdict."""
    offer, policy, by_arm = batch.offer, batch.problem.policy, []
    if listed := listed_arms(offer):
        rules, arm = offer.rules(listed.draws, policy).T.tolist(), arm_of(listed, batch.draws)
        found = ((k, batch.value[arm == k]) for k in range(len(rules)))
        by_arm = [
            (listed.names[k], ArmMean(wave, rules[k], _sample(v))) for k, v in found if len(v) > 1
        ]
    whole = [ArmMean(wave, offer.params.tolist(), _sample(batch.value))]
    return usable_means(by_arm, whole, spills_over)


def _sample(values: Array) -> Sample:
    return Sample(*estimates.mean_and_error(values), len(values))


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
