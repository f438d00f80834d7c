"""What a researcher would write without the framework, to time it against.

Each function takes (agents, periods) and plays the whole learning loop, but records and checks
nothing.
"""

import math

import mesa
import numpy as np

NOISE, SEATS = 3.53, 0.3
ROOT_2PI = math.sqrt(2 * math.pi)


def generator():
    return np.random.Generator(np.random.SFC64(0))


def signs(rng, rows, agents):
    return rng.integers(0, 2, (rows, agents), dtype=np.int8) * np.int8(2) - np.int8(1)


def slopes(nudges, *responses):
    nudges = nudges - nudges.mean(axis=1)[:, None]
    gram = nudges @ nudges.T
    return [np.linalg.solve(gram, nudges @ response) for response in responses]


def pricing_step(rule, period, nudges, revenue):
    return rule + slopes(nudges, revenue)[0] * (0.08, 0.0005) / (2 + math.log(period))


def admissions_step(angle, nudges, merit, admitted):
    gain, seats = slopes(nudges, merit * admitted, admitted)
    return angle + 0.5 * (gain[0] - gain[1] * seats[0] / seats[1])


def numpy_pricing(agents, periods):
    rng, rule = generator(), np.array([5.0, 0.4])
    for period in range(1, periods + 1):
        searches, ability = rng.uniform(10, 20, agents), rng.uniform(0, 3, agents)
        value = rng.standard_normal(agents)
        value *= 2
        value += searches + 5
        nudges = signs(rng, 2, agents) * np.array([[0.2], [0.02]])
        base, slope = rule[0] + nudges[0], rule[1] + nudges[1]
        pull = ability * slope
        price = base + slope * (searches - pull * (value - base)) / (1 - pull * slope)
        price = price.clip(0, np.inf)
        rule = pricing_step(rule, period, nudges, price * (value - price).clip(0, np.inf))
    return rule


def numpy_pricing_table(agents, periods, replicates):
    """Many replicates as the rows of one array. Signs are independent, so the regression's matrix
    is 2 × 2 for each."""
    rng, size = generator(), (replicates, agents)
    rules, widths = np.full((replicates, 2, 1), [[5.0], [0.4]]), np.array([[0.2], [0.02]])
    for period in range(1, periods + 1):
        searches, ability = rng.uniform(10, 20, size), rng.uniform(0, 3, size)
        value = rng.standard_normal(size)
        value *= 2
        value += searches + 5
        nudges = signs(rng, 2 * replicates, agents).reshape(replicates, 2, agents) * widths
        base, slope = (rules + nudges).swapaxes(0, 1)
        pull = ability * slope
        price = base + slope * (searches - pull * (value - base)) / (1 - pull * slope)
        price = price.clip(0, np.inf)
        revenue = price * (value - price).clip(0, np.inf)
        nudges -= nudges.mean(axis=2, keepdims=True)
        gradients = np.linalg.solve(nudges @ nudges.mT, nudges @ revenue[..., None])
        rules += gradients * [[0.08], [0.0005]] / (2 + math.log(period))
    return rules


def numpy_admissions(agents, periods):
    rng, angle, cutoff = generator(), 0.0, 8.0
    for _ in range(periods):
        gamer = rng.random(agents) < 0.5
        skill, cost = rng.uniform(5, 7, (2, agents)), rng.uniform(10, 20, (2, agents))
        skill -= 2.0 * gamer
        cost[0] *= 1 - 0.999 * gamer
        turn, shift = nudges = signs(rng, 2, agents) * np.array([[0.1], [0.5]])
        along, across = math.cos(0.1), turn * (math.sin(0.1) / 0.1)
        first = along * math.cos(angle) - across * math.sin(angle)
        second = along * math.sin(angle) + across * math.cos(angle)
        lead = (first * skill[0] + second * skill[1] - shift - cutoff) / NOISE
        reach = (first**2 / cost[0] + second**2 / cost[1]) / (2 * NOISE**2 * ROOT_2PI)
        margin = lead + 0.5 * reach * np.exp(-0.5 * lead * lead)
        for _ in range(6):
            push = reach * np.exp(-0.5 * margin * margin)
            margin += (lead + push - margin) / (1 + margin * push).clip(0.3, np.inf)
        standing = cutoff + NOISE * (margin + rng.standard_normal(agents))
        out = int(agents * (1 - SEATS))
        cutoff = np.partition(standing, out)[out]
        angle = admissions_step(angle, nudges, skill[0], (standing >= cutoff).astype(float))
    return math.cos(angle), math.sin(angle)


def numpy_training(agents, periods):
    rng, bonus = generator(), 0.1
    skill = rng.standard_normal(agents)
    for period in range(1, periods + 1):
        nudges = signs(rng, 1, agents) * 0.05
        own = (bonus + nudges[0]).clip(0, 1)
        skill += own
        value = skill - own * (skill + 1.5 * own)
        bonus = min(max(bonus + slopes(nudges, value)[0][0] * 0.6 / (period + 1), 0), 1)
        luck = rng.standard_normal(agents)
        luck *= 0.6
        skill *= 0.7
        skill += luck
        leavers = np.flatnonzero(rng.random(agents) < 0.2)
        skill[leavers] = rng.standard_normal(len(leavers))
    return bonus


def numpy_marketplace(agents, periods):
    def rides(working):
        return 1 - 1 / sum((0.4 / working) ** power for power in range(8))

    rng, pay, working = generator(), 30.0, 0.5
    for period in range(1, periods + 1):
        odds = rng.standard_normal(agents)
        np.exp(odds, out=odds)
        odds *= 20
        nudges = signs(rng, 1, agents) * 1.0
        own = pay + nudges[0]
        odds -= own * rides(working)
        np.exp(odds.clip(-np.inf, 700), out=odds)
        odds += 1
        odds *= rng.random(agents)
        works = odds < 1
        working = np.count_nonzero(works) / agents
        value = (100 - own) * works
        pay += slopes(nudges, value)[0][0] * rides(working) * 40 / (period + 1)
    return pay


def numpy_wide(agents, periods, features):
    rng, rule = generator(), np.array([0] + [1 / features] * features)
    for period in range(1, periods + 1):
        skill, cost = rng.standard_normal((features, agents)), rng.uniform(1, 5, (features, agents))
        nudges = signs(rng, features + 1, agents) * 0.05
        weights = rule[1:, None] + nudges[1:]
        prediction = (
            rule[0] + nudges[0] + np.einsum("jn,jn->n", weights, skill + weights / cost / 2)
        )
        error = skill.mean(axis=0) + rng.standard_normal(agents) - prediction
        rule += slopes(nudges, -(error**2))[0] * 0.1 / (period + 1)
    return rule


def draws(uniforms, normals):
    """The floor for a NumPy script: its random numbers, and nothing else."""

    def run(agents, periods):
        rng, buffer = generator(), np.empty(agents)
        for _ in range(periods):
            for _ in range(uniforms):
                rng.random(out=buffer)
            for _ in range(normals):
                rng.standard_normal(out=buffer)
            signs(rng, 2, agents)

    return run


class Buyer(mesa.Agent):
    def __init__(self, model):
        super().__init__(model)
        self.searches, self.ability = self.random.uniform(10, 20), self.random.uniform(0, 3)
        self.value = self.random.gauss(5 + self.searches, 2)
        self.nudge = (self.random.choice((-0.2, 0.2)), self.random.choice((-0.02, 0.02)))

    def step(self, rule):
        base, slope = rule[0] + self.nudge[0], rule[1] + self.nudge[1]
        pull = self.ability * slope
        report = (self.searches - pull * (self.value - base)) / (1 - pull * slope)
        price = max(base + slope * report, 0)
        self.revenue = price * max(self.value - price, 0)


class Applicant(mesa.Agent):
    def __init__(self, model):
        super().__init__(model)
        gamer = self.random.random() < 0.5
        self.skill = [self.random.uniform(5, 7) - 2 * gamer for _ in range(2)]
        self.cost = [self.random.uniform(10, 20) * scale for scale in (1e-3 if gamer else 1, 1)]
        self.merit = self.skill[0]
        self.nudge = (self.random.choice((-0.1, 0.1)), self.random.choice((-0.5, 0.5)))

    def step(self, angle, cutoff):
        first, second = math.cos(angle + self.nudge[0]), math.sin(angle + self.nudge[0])
        lead = (first * self.skill[0] + second * self.skill[1] - self.nudge[1] - cutoff) / NOISE
        reach = (first**2 / self.cost[0] + second**2 / self.cost[1]) / (2 * NOISE**2 * ROOT_2PI)
        margin = lead + 0.5 * reach * math.exp(-0.5 * lead * lead)
        for _ in range(6):
            push = reach * math.exp(-0.5 * margin * margin)
            margin += (lead + push - margin) / max(1 + margin * push, 0.3)
        self.standing = cutoff + NOISE * (margin + self.random.gauss(0, 1))


def _batch(model, kind, agents, *rule):
    """A new batch of one Mesa agent a person, after their step, and their perturbations."""
    for agent in list(model.agents):
        agent.remove()
    kind.create_agents(model, agents)
    model.agents.do("step", *rule)
    return np.array(model.agents.get("nudge")).T


def mesa_pricing(agents, periods):
    model, rule = mesa.Model(rng=0), np.array([5.0, 0.4])
    for period in range(1, periods + 1):
        nudges = _batch(model, Buyer, agents, rule.tolist())
        rule = pricing_step(rule, period, nudges, np.array(model.agents.get("revenue")))
    return rule


def mesa_admissions(agents, periods):
    model, angle, cutoff = mesa.Model(rng=0), 0.0, 8.0
    for _ in range(periods):
        nudges = _batch(model, Applicant, agents, angle, cutoff)
        standing, merit = (np.array(model.agents.get(name)) for name in ("standing", "merit"))
        cutoff = float(np.quantile(standing, 1 - SEATS))
        angle = float(admissions_step(angle, nudges, merit, 1.0 * (standing >= cutoff)))
    return math.cos(angle), math.sin(angle)
