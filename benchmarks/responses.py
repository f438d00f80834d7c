"""The numerical best response against the closed forms: its error, evaluations and time.

Give the path of the UCI credit file to time `abm run credit` on it as well.
"""

import subprocess
import sys
import tempfile
import time
import timeit

import numpy as np

import abm
from abm._numerics.blocks import BLOCK, computing
from abm._numerics.streams import Keyed


def selling(self, report, belief):
    return belief.score(report) - (report - self.clicks) ** 2 / (2 * self.ability)


def buying(self, report, belief):
    demand = np.maximum(self.value - belief.treatment(report), 0)
    return demand**2 / 2 - (report - self.searches) ** 2 / (2 * self.ability)


def applying(self, report, belief):
    return belief.treatment(report) - (self.cost * (report - self.skill) ** 2).sum(axis=0)


def measure(name, utility, params, features):
    scenario = abm.load_scenario(name)
    agents, policy = (
        scenario.population.groups[0].arrive(Keyed(0, 0, BLOCK))[0].agents,
        scenario.policy,
    )
    if features < len(policy.features):
        agents = agents.replace(skill=agents.skill[:1], cost=agents.cost[:1])
        policy = abm.Linear([1.0], noise=policy.noise)
    belief = abm.Belief(policy, scenario.allocation, np.array(params)[:, None], 8.6)
    sizes = []

    def counted(self, report, belief):
        sizes.append(report.shape[-1])
        return utility(self, report, belief)

    methods = {"utility": counted, "report": abm.Agent.report}
    rewritten = type("Rewritten", (type(agents),), methods)(**vars(agents))
    error = np.abs(rewritten.report(belief) - agents.report(belief)).max()
    evaluations = sum(sizes) / BLOCK
    formula, search = (
        min(timeit.repeat(lambda who=who: who.report(belief), number=1, repeat=5)) / BLOCK * 1e6
        for who in (agents, rewritten)
    )
    print(
        f"{name} at {params}: error {error:.1e}, {evaluations:.1f} evaluations,"
        f" {search:.2f} µs an agent; closed form {formula:.3f} µs",
        file=sys.stderr,
    )
    return search


def credit(table):
    learners = [f"--learner={name}" for name in ("naive", "retrain", "iterative")]
    with tempfile.TemporaryDirectory() as folder:
        command = ["run", "credit", f"--set=table={table}", *learners, f"--out={folder}/run"]
        began = time.perf_counter()
        subprocess.run([sys.executable, "-m", "abm", *command], check=True)
        print(f"abm run credit: {time.perf_counter() - began:.1f} s, of a budget of 30")


if __name__ == "__main__":
    with computing():
        measure("classification", selling, [-0.49, 0.8], 1)
        measure("pricing", buying, [8.0, 0.158], 1)
        measure("pricing", buying, [2.5, 0.5], 1)
        measure("admissions", applying, [1.0], 1)
        measure("admissions", applying, [0.36, 0.93], 2)
    if sys.argv[1:]:
        credit(sys.argv[1])
