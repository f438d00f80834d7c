"""A small model with closed forms, for tests to vary."""

import numpy as np

import abm


class Seller(abm.Agent):
    clicks: float
    ability: float
    luck: float

    @classmethod
    def draw(cls, random, max_ability=1.5):
        ability = random.ability.uniform(0, max_ability)
        return cls(random.clicks.normal(), ability, random.luck.normal())

    def report(self, belief):
        return self.clicks + self.ability * belief.weights[0]

    def outcome(self, prediction):
        return self.clicks + self.luck


def sellers(belief=None, kind=Seller, **changes):
    return abm.Scenario(
        **{
            "population": abm.Group(kind, belief=belief),
            "policy": abm.Linear(intercept=0.0, weights=[1.0]),
            "objective": lambda prediction, quality: -((quality - prediction) ** 2),
            **changes,
        }
    )


def mse(intercept, slope, mean=0.75, variance=1.5**2 / 12):
    """When ability has this mean and variance."""
    return 1 + (1 - slope) ** 2 + variance * slope**4 + (intercept + mean * slope**2) ** 2


def best(mean=0.75, variance=1.5**2 / 12):
    roots = np.roots([2 * variance, 0, 1, -1])
    slope = roots[np.abs(roots.imag) < 1e-12].real.max()
    return np.array([-mean * slope**2, slope])


class Scripted(abm.Learner):
    """Publishes the given slopes in turn, whatever happens."""

    slopes: tuple = (1.0,)
    perturbation: float = 0.0

    def begin(self, problem, baseline):
        return {"params": np.array([0.0, self.slopes[0]]), "told": []}

    def ask(self, state, problem):
        spread = np.array([[0.0], [self.perturbation]]) if self.perturbation else None
        return abm.Offer(state["params"], spread)

    def tell(self, state, batch):
        told = [*state["told"], batch]
        slope = self.slopes[min(len(told), len(self.slopes) - 1)]
        return {"params": np.array([0.0, slope]), "told": told}


def frames(scenario, learner, periods, **options):
    """Each period's table of agents."""
    model, found = abm.Simulation(scenario, learner, **options), []
    model.watchers.append(lambda period: found.append(period.frame()))
    model.run(periods)
    return found
