"""A study with the rule, allocation, objective, constraints and learner of a scenario."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from abm._numerics.arrays import plain
from abm._numerics.blocks import computing
from abm._numerics.streams import run_key
from abm.core.batch import BOUNDED, Batch
from abm.core.noise import Gaussian
from abm.core.policy import Linear
from abm.errors import InputError
from abm.experiments.runner import Runner
from abm.learning import LEARNERS
from abm.scenario.loading import Setup
from abm.scenario.scenario import Scenario
from abm.simulation.timeline import Timeline
from abm.simulation.trial import public_problem
from abm.study import Study, origin
from abm.study.constraints import as_constraints, hidden_needs
from abm.study.learners import learner_settings
from abm.study.settings import allocation_settings, new_seed

_UNAFFECTED = "lambda treatment, given, outcome: outcome"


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
    if changes.get("start") is None and not (linear and policy.features):
        changes.pop("start", None)  # no other rule can be fitted on a baseline, so keep its start
    given: dict[str, Any] = {
        "features": policy.features,
        "outcome": "outcome",
        "intercept": getattr(policy, "has_intercept", False),
        "start": policy.start,
        "sphere": policy.feasible.is_curved,
        "noise": policy.noise and policy.noise.sd,
        "parameters": None if linear else policy.names,
        "returning": world.turnover < 1 or None,
        "late": bool(np.any(world.delays)) or None,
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
        bounded = BOUNDED in chosen.reads and "constraints" not in changes
        named, statistics = _statistics(world, copy, bounded)
        lines, given = lines + named, given | statistics
        text = "\n".join([setup.file.text, "", f"_world = scenario(**{plain(own)!r})", *lines, ""])
        copy.write_text(text, encoding="utf-8")
        used = [name for name, value in code.items() if value not in (None, _UNAFFECTED)]
        used = [name for name in used if name not in changes]
        origin.write_record(copy, setup.file.path, Path(folder), world, _baseline(world), used)
        given |= {name: f"{copy}:study_{name}" for name, value in code.items() if value}
        given["learner"] = (
            learner_settings(chosen) if built_in else {"name": given["learner"]} | vars(chosen)
        )
        return Study.init(folder, **given | changes)


def _baseline(world: Scenario) -> Batch:
    """Some simulated people who do not manipulate. A network needs all of its agents."""
    agents = world.agents if world.declared.networks else min(world.agents, origin.CASES)
    with computing():
        return Timeline(world, agents, run_key(0, 0)).baseline(public_problem(world))


def _statistics(world: Scenario, file: Path, bounded: bool) -> tuple[list[str], dict[str, Any]]:
    """The lines that name a scenario's statistics in `file`, and the settings that refer to them.
    Those with bounds are left out unless they are to be kept `bounded`."""
    named, lines = world.declared.named, []
    given: dict[str, Any] = {"constraints": [], "statistics": [], "group": None}
    for name in world.bounds.keys() - named.keys() if bounded else ():
        raise InputError(f"A study cannot bound '{name}': give constraints of your own.")
    for name, statistic in named.items():
        reference = f"{file}:statistic_{name}"
        if name in world.bounds and bounded:
            given["constraints"] += as_constraints(reference, world.bounds[name])
        elif (
            name not in world.bounds and world.statistics_feed_back and not hidden_needs(statistic)
        ):
            given["statistics"].append(reference)
        else:
            continue
        lines.append(f"vars()[{'statistic_' + name!r}] = _world.declared.named[{name!r}]")
        if any(mean.group for mean in statistic.means):
            given["group"] = "group"
    return lines, {name: value or None for name, value in given.items()}
