"""Small models that between them use the first release's public vocabulary.

This file must also run on that release, so it uses no name that came later.
"""

from functools import partial

import networkx as nx
import numpy as np
import pandas as pd
from scipy import stats

import abm

AGENTS, PERIODS, SEED = 300, 5, 7


class PlugInAsReleased(abm.PlugIn):
    """It spends period 1 on finding its units, as it still does in a study."""

    wants_baseline = False


LEARNERS = {
    "iterative": abm.Iterative,
    "equilibrium": abm.Equilibrium,
    "model-only": abm.ModelOnly,
    "ewm": abm.EWM,
    "naive": abm.Naive,
    "retrain": abm.Retrain,
    "rgd": abm.RepeatedGradient,
    "flaxman": abm.Flaxman,
    "perfgd": abm.PerfGD,
    "plug-in": partial(PlugInAsReleased, periods=2),  # so that it stops within the run
}
"""All but `auto`, whose method is not the released one."""
BUNDLED = ["admissions", "classification", "credit", "hard_threshold", "improvement", "pricing"]
BUNDLED += ["two_features", "word_of_mouth"]


class Person(abm.Agent):
    skill: abm.Vector
    cost: float
    merit: float

    @classmethod
    def draw(cls, random, dearest=3.0):
        skill = random.skill.normal(size=2)
        return cls(skill, random.cost.uniform(1, dearest), random.merit.normal(skill[0], 0.5))

    def truth(self):
        return self.skill

    def effort(self):
        return abm.Quadratic([2 * self.cost, self.cost])

    def outcome(self, treatment):
        return self.merit


class Varied(Person):
    @classmethod
    def draw(cls, random):
        skill = random.skill.multivariate_normal([0, 1], [[1, 0.3], [0.3, 2]])
        cost = random.a.lognormal(0, 0.3) + random.b.exponential(1) + random.c.gamma(2, 1)
        merit = random.d.beta(2, 3) + random.e.bernoulli(0.3) + random.f.integers(0, 3)
        return cls(skill, cost, merit + random.g.choice([-1, 2]) + random.h.sample(stats.t(5)))


class Returning(Person):
    def improve(self, report):
        return self.replace(merit=self.merit + (report[0] - self.skill[0]) / 2)

    def carry(self, random, treatment):
        return self.replace(merit=0.9 * self.merit + random.merit.normal(0.1 * treatment, 0.1))


class Keen(Person):
    def benefit(self, treatment):
        return self.cost * np.tanh(treatment)


class PlainPython(Person):
    @abm.one_by_one
    def report(self, belief):
        return self.skill + belief.weights / 4 if self.cost < 2 else self.skill


class OwnUtility(Person):
    def truth(self):
        return self.skill[0]

    def effort(self):
        return abm.Quadratic(self.cost)

    def utility(self, report, belief):
        return belief.treatment(report) - self.cost * (np.cosh(report - self.skill[0]) - 1)


def paying(cost):
    class Paying(Person):
        def effort(self):
            return cost(self.cost)

    return Paying


def limited(**limits):
    class Limited(Person):
        def moves(self):
            return abm.Moves(**limits)

    return Limited


class Stubborn(abm.Information):
    """Acts on the first rule that was published."""

    def remember(self, memory, published, agents):
        return published if memory is None else memory

    def believe(self, memory, notice):
        return notice.offered.moved(memory - notice.published)


class Curved:
    """Stands for a fitted model."""

    def predict(self, rows):
        return np.tanh(rows[:, 0]) + rows[:, 1] / 2


def model(kind=Person, belief=None, **parts):
    """By default, a prediction of merit."""
    usual = {
        "population": abm.Group(kind, belief=belief or abm.Myopic()),
        "policy": abm.Linear([0.8, 0.4], intercept=0.1),
        "objective": lambda prediction, merit: -((merit - prediction) ** 2),
        "agents": AGENTS,
    }
    return abm.Scenario(**usual | parts)


def exam(kind=Person, noise=0.8, **parts):
    usual = {
        "policy": abm.Linear([0.8, 0.4], intercept=0.1, noise=noise),
        "allocation": abm.Threshold(0.5),
        "objective": lambda accepted, merit: accepted * merit,
    }
    return model(kind, **usual | parts)


def contest(kind=Person, noise=0.8, **parts):
    policy = abm.Linear([0.8, 0.6], sphere=True, noise=noise)
    return exam(kind, **{"policy": policy, "allocation": abm.Capacity(0.3)} | parts)


def mixture():
    cheap, slow = abm.Group(Person, dearest=1.5), abm.Group(Keen, belief=abm.Lagged(1))
    return abm.Mixture(cheap=(0.3, cheap), slow=(0.7, slow))


def table():
    rows = pd.DataFrame({"a": [-1, 0, 0.5, 2], "b": [1, -1, 0, 0.5], "merit": [-1, 0.2, 0.4, 1.5]})
    rows = rows.assign(share=[1, 2, 3, 4], town=["x", "y", "x", "y"])
    fields = {"skill": ["a", "b"], "cost": lambda random, row: random.cost.uniform(1, 3)}
    return abm.Table(Person, rows, fields, group="town", weight="share", belief={"y": abm.Honest()})


def cheaper(people):
    return people.replace(cost=people.cost / 2)


def bent(report, params):
    return params[0] * report[0] + params[1] * np.tanh(report[1])


WHO_PAYS = {"who": abm.WhoPays()}
OWN_COLLECTORS = {
    "spread": lambda period: period.batch.score.std(),
    "reports": lambda period: period.batch.reports.mean(axis=1),
    "frame": lambda period: {"moved": period.frame()["manipulation"].mean()},
}
BELIEFS = {
    "myopic": abm.Myopic,
    "lagged": lambda: abm.Lagged(2),
    "adaptive": lambda: abm.Adaptive(0.3),
    "word-of-mouth": lambda: abm.WordOfMouth(nx.cycle_graph, informed=0.2, trust=0.7),
    "noisy": lambda: abm.Noisy(0.2, 0.1),
    "inattentive": lambda: abm.Inattentive(0.5, base=abm.Lagged(1)),
    "blind": abm.Blind,
    "honest": abm.Honest,
    "own": Stubborn,
}
NEW_PEOPLE = abm.Shock(3, population=abm.Group(Person, dearest=1.2))
BOX = {"low": [0.1, 0.75, 0.3], "high": [0.1, 0.85, 0.5]}

# Each entry has a function that makes the scenario, and the learners to run on it.
MODELS = {
    "mixture": (lambda: exam(population=mixture(), collectors=WHO_PAYS), "iterative"),
    "table": (lambda: contest(population=table(), collectors=WHO_PAYS), "equilibrium"),
    "distributions": (lambda: model(Varied), "iterative"),
    "own-collectors": (lambda: model(collectors=OWN_COLLECTORS), "iterative"),
    "own-qualified": (
        lambda: exam(collectors={"who": abm.WhoPays(qualified=lambda it: it.merit > 1)}),
        "iterative",
    ),
    "shock-population": (lambda: model(shocks=[NEW_PEOPLE]), "iterative"),
    "shock-change": (lambda: model(shocks=[abm.Shock(3, change=cheaper)]), "iterative"),
    "shock-capacity": (
        lambda: contest(shocks=[abm.Shock(3, allocation=abm.Capacity(0.5))]),
        "equilibrium",
    ),
    "shock-threshold": (
        lambda: exam(shocks=[abm.Shock(3, allocation=abm.Threshold(0.0))]),
        "iterative retrain",
    ),
    "delay": (lambda: model(delay=2), "iterative retrain"),
    "revise-every": (lambda: contest(revise_every=2), "equilibrium retrain"),
    "selective": (lambda: exam(selective=True), "iterative retrain naive"),
    "arrivals": (lambda: contest(arrivals=lambda rng, n: rng.poisson(n)), "equilibrium"),
    "turnover": (
        lambda: contest(Returning, turnover=0.3, shocks=[abm.Shock(3, change=cheaper)]),
        "equilibrium",
    ),
    "box": (
        lambda: model(policy=abm.Linear([0.8, 0.4], 0.1, **BOX)),
        "iterative retrain flaxman",
    ),
    "sphere": (lambda: model(policy=abm.Linear([0.8, 0.6], sphere=True)), "iterative retrain rgd"),
    "own-policy": (
        lambda: model(policy=abm.Policy(bent, [0.8, 0.4], features=2), agents=60),
        "iterative",
    ),
    "pass-mark": (lambda: exam(policy=abm.PassMark(0.2, [1, 0.5], noise=0.5)), "iterative retrain"),
    "fitted": (lambda: model(policy=abm.Fitted(Curved(), 2, rescale=True), agents=60), "iterative"),
    "scipy-noise": (lambda: contest(noise=stats.logistic(scale=0.8), agents=60), "equilibrium"),
    "low-noise": (lambda: contest(noise=0.1), "equilibrium"),
    "no-noise": (lambda: exam(noise=0, collectors=WHO_PAYS), "iterative"),
    "direct-noise": (lambda: model(policy=abm.Linear([0.8, 0.4], noise=0.3)), "iterative"),
    "direct-bounds": (lambda: model(allocation=abm.Direct(-0.5, 1), agents=60), "iterative"),
    "own-benefit": (lambda: model(Keen, agents=60), "iterative"),
    "own-utility": (lambda: exam(OwnUtility, policy=abm.Linear([1], 0, noise=0.8)), "iterative"),
    "one-by-one": (lambda: model(PlainPython, agents=60), "iterative"),
    "cost-matrix": (
        lambda: exam(paying(lambda cost: abm.Quadratic(matrix=np.array([[2, 0.5], [0.5, 1]])))),
        "iterative",
    ),
    "cost-sum": (
        lambda: model(paying(lambda c: abm.Quadratic(c) + abm.Absolute(0.2) + abm.FixedCost(0.03))),
        "iterative",
    ),
    "moves-bounds": (lambda: exam(limited(low=-1, high=1), noise=0), "iterative"),
    "moves-fixed": (lambda: contest(limited(fixed=[0])), "equilibrium"),
    "moves-discrete": (lambda: model(limited(discrete={1: range(-2, 3)})), "iterative"),
    "moves-budget": (
        lambda: model(limited(low=0, budget=0.2, prices=[1, 2]), agents=60),
        "iterative",
    ),
    "two-blocks": (lambda: model(agents=70_000), "iterative"),
    "two-blocks-capacity": (lambda: contest(population=mixture(), agents=70_000), "equilibrium"),
    "poster": (
        lambda: contest(learners={"equilibrium": abm.Equilibrium(estimator="poster", settle=1)}),
        "equilibrium",
    ),
}
for name, belief in BELIEFS.items():
    MODELS[f"belief-{name}"] = (lambda it=belief: model(belief=it()), "iterative")
    MODELS[f"belief-{name}-capacity"] = (lambda it=belief: contest(belief=it()), "equilibrium")

ORACLE_RUNS = {"classification": "iterative", "pricing": "iterative", "admissions": "equilibrium"}
ORACLE_SOLUTIONS = {
    "classification": None,
    "admissions": [0.8, 0.6],
    "hard_threshold": [0.25],
    "two_features": [0.0, 0.4, 0.2],
    "credit": [0.0, 0.2, -0.8, -0.4, 0.4],
}


def path(case):
    """The period table of a case, which is named SCENARIO/LEARNER."""
    name, learner = case.split("/")
    scenario = abm.load_scenario(name) if name in BUNDLED else MODELS[name][0]()
    simulation = abm.Simulation(
        scenario,
        scenario.learners.get(learner) or LEARNERS[learner](),
        agents=AGENTS if name in BUNDLED else None,
        seed=SEED,
        replicate=1,
    )
    simulation.run(PERIODS)
    return simulation.table()


def oracle_run(name):
    results = abm.run(name, ORACLE_RUNS[name], agents=AGENTS, periods=3, seed=SEED, threads=1)
    return results.runs.iloc[0]


def oracle_solution(name):
    return abm.solve(name, at=ORACLE_SOLUTIONS[name])
