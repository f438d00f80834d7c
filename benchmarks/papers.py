"""The speed of `abm solve` and `abm reproduce`, and how the estimators' cost grows with features.

python benchmarks/papers.py [--full]
"""

import json
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np

import abm
from abm.experiments.reproduction.populations import population, types


def command(*arguments):
    """Wall seconds, start-up included, and what was printed."""
    began = time.perf_counter()
    line = [sys.executable, "-m", "abm", *map(str, arguments), "--json"]
    printed = subprocess.run(line, check=True, capture_output=True).stdout
    return time.perf_counter() - began, json.loads(printed)


def solving(folder):
    seconds = {"default": command("solve", "admissions")[0]}
    seconds["default, at a rule"] = command("solve", "admissions", "--at", "1,0")[0]
    for features in (2, 10):
        for seed in range(10):
            path = folder / f"d{features}_{seed}.csv"
            types(features, seed).to_csv(path, index=False)
            noise = population(features, seed).policy.noise.sd
            settings = ("--set", f"types={path}", "--set", f"noise={noise}")
            seconds[path.stem] = command("solve", "admissions", *settings)[0]
    slowest = max(seconds, key=seconds.get)
    print(f"solve: median {np.median(list(seconds.values())):.1f} s,", end=" ")
    print(f"slowest {seconds[slowest]:.1f} s ({slowest}); the target is 5")


def estimating(estimator, features, agents=200_000):
    """Nanoseconds for each agent and feature."""
    random, policy = np.random.default_rng(0), abm.Linear(np.ones(features), sphere=True)
    problem = abm.Problem(policy, abm.Capacity(0.3), lambda admitted, merit: merit)
    learner = abm.Equilibrium(estimator=estimator)
    state = learner.begin(problem, None)
    draws = random.choice(np.array([-1, 1], np.int8), (features + 1, agents))
    score = random.normal(size=agents)
    admitted = (score - 0.5 * draws[-1] > 0.5).astype(float)
    columns = (draws, None, score, admitted, None, admitted * score)
    batch = abm.Batch(problem, learner.ask(state, problem), *columns, cutoff=0.5)
    best = min(timeit.repeat(lambda: learner.tell(state, batch), number=1, repeat=6))
    return best / agents / features * 1e9


if __name__ == "__main__":
    for estimator in ("density-free", "poster"):
        costs = ", ".join(f"{d}: {estimating(estimator, d):.2f}" for d in (2, 8, 32, 128, 512))
        print(f"{estimator}, ns per agent and feature (linear if it does not rise): {costs}")
    with tempfile.TemporaryDirectory() as scratch:
        solving(Path(scratch))
        sizes = {"quick": (["--quick"], 60)} | ({"full": ([], 600)} if "--full" in sys.argv else {})
        for name, (flags, target) in sizes.items():
            seconds, rows = command("reproduce", *flags, "--out", Path(scratch, name))
            agree = sum(row["agrees"] for row in rows)
            print(
                f"reproduce, {name}: {seconds:.0f} s (target {target}); {agree}/{len(rows)} agree"
            )
