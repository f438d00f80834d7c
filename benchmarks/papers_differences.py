"""Where Sahoo and Wager's figures differ from ours: steps of their code, put back one at a time.

python benchmarks/papers_differences.py      (about three minutes)
"""

from dataclasses import replace

import numpy as np
import scipy.linalg

import abm
from abm.experiments.reproduction.populations import AsPublished, population, types
from abm.oracle.oracle import Oracle


def rule(angle):
    return abm.Offer(np.array([np.cos(angle), np.sin(angle)]))


def gap_from_an_interpolated_optimum(seed):
    """Their optimum is the best of 50 angles, at cutoffs interpolated between 100."""
    field, knots = Oracle(population(2, seed)).field(), np.linspace(0, 2 * np.pi, 100)
    cutoffs = [field.steady_state(rule(angle)).cutoff for angle in knots]
    angles = np.linspace(0, 2 * np.pi, 50)
    best = max(field.tally(rule(a), [np.interp(a, knots, cutoffs)]).objective for a in angles)
    return best - field.steady_state(rule(0.0)).objective


def ewm_keeping_rounding_error(seed, order="C"):
    """With SciPy's default tolerance, the design's empty direction passes for a real one."""
    rows = types(10, seed).sample(500_000, replace=True, random_state=seed)
    skills, merit = np.asarray(rows.filter(like="skill"), order=order), rows["merit"].to_numpy()
    weights = scipy.linalg.lstsq(skills - skills.mean(axis=0), merit - merit.mean())[0]
    return Oracle(population(10, seed)).objective(weights / np.linalg.norm(weights))


def the_same_with_sums_in_another_order(seed):
    return ewm_keeping_rounding_error(seed, "F")


class Mismatched(abm.Equilibrium):
    """Regresses, without intercepts, two imagined admissions in place of the one that was made:
    one without the cutoff's perturbation, and one without the rule's as well."""

    @property
    def reads(self):
        return ("draws", "value", "score", "reports")

    def estimate(self, batch):
        rules, shift = batch.draws[:-1], batch.draws[-1]
        plain = batch.score - self.perturbation * np.einsum("ji,ji->i", rules, batch.reports)
        density = (np.abs(plain - batch.cutoff) < 0.15).mean() / 0.3
        value, seats = (
            np.einsum("ji,i->j", rules, y, dtype=float) / len(batch) / self.perturbation
            for y in (batch.value, batch.score > batch.cutoff)
        )
        lost, response = (
            (shift * y).mean() / self.cutoff_perturbation
            for y in (batch.value, plain > batch.cutoff)
        )
        return value + lost * seats / (density - response), np.full(len(value), np.nan)


class WithoutIntercept(abm.ModelOnly):
    def tell(self, state, batch):
        sums = np.einsum("ji,i->j", batch.draws, batch.value, dtype=float)
        return state | {"gradient": sums / len(batch) / self.perturbation}


def mismatched_regressions(seed):
    return last_objective(Mismatched(perturbation=0.025, cutoff_perturbation=0.2), seed)


def model_only_without_an_intercept(seed):
    return last_objective(WithoutIntercept(perturbation=0.025), seed)


def last_objective(inner, seed):
    world = population(10, seed)
    oracle = Oracle(world)
    free = replace(world, policy=abm.Linear(world.policy.start, noise=world.policy.noise))
    learner = AsPublished(inner=inner, field=oracle.field())
    model = abm.Simulation(free, learner, agents=1_000_000, replicate=seed)
    model.run(50)
    return oracle.objective(model.offers[-1].params)


if __name__ == "__main__":
    checks = {
        gap_from_an_interpolated_optimum: 0.189,
        ewm_keeping_rounding_error: 5.832,
        the_same_with_sums_in_another_order: 5.832,
        mismatched_regressions: 6.153,
        model_only_without_an_intercept: 6.116,
    }
    for check, published in checks.items():
        found = np.mean([check(seed) for seed in range(10)])
        print(f"{check.__name__.replace('_', ' ')}: {found:.4f}, published {published}", flush=True)
