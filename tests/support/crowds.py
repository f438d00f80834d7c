"""Agents and rules for the tests of best responses."""

import numpy as np

import abm

MATRIX = np.array([[1.0, 0.6, 0.1], [0.6, 0.8, -0.2], [0.1, -0.2, 0.5]])


def kind(**methods):
    """A class of agents with the fields `skill` and `cost`, and a quadratic cost by default."""
    usual = {"truth": lambda self: self.skill, "effort": lambda self: abm.Quadratic(self.cost)}
    body = {name: method for name, method in (usual | methods).items() if method}
    fields = {"skill": abm.Vector, "cost": abm.Vector}
    return type("Person", (abm.Agent,), body | {"__annotations__": fields})


def numerical(agents):
    """The same agents, with their utility hidden from the closed forms."""
    body = {"utility": lambda *given: abm.Agent.utility(*given), "report": abm.Agent.report}
    return type("Hidden", (type(agents),), body)(**vars(agents))


def crowd(features, size=40, seed=0, **methods):
    random = np.random.default_rng(seed)
    shape = (features, size) if features > 1 else size
    return kind(**methods)(random.normal(size=shape), np.exp(random.uniform(-2, 1.5, shape)))


def rule(weights, allocation=None, noise=0.0):
    allocation = allocation or abm.Direct()
    policy = abm.Linear(weights, intercept=0.1, noise=noise)
    return abm.Belief(policy, allocation, policy.start[:, None], getattr(allocation, "cutoff", 0.0))
