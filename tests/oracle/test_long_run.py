"""The steady state of statistics and of returning agents, and what a run really
lost."""

import math
from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
from scipy import optimize, special, stats

import abm

FIXED = {"fixed": abm.Learner()}


@pytest.mark.parametrize(
    ("decay", "turnover", "fee"), [(0.7, 0.2, 1.5), (0.95, 0.02, 3.0), (0.5, 0.0, 0.5), (1, 0.3, 1)]
)
def test_lasting_skill(decay, turnover, fee):
    found = abm.solve("training", settings={"decay": decay, "turnover": turnover, "fee": fee})
    fades = 1 - (1 - turnover) * decay
    best = 1 / (2 + 2 * fee * fades)
    assert found.params == pytest.approx([best], rel=1e-3)
    exact = best * (1 - best) / fades - fee * best**2
    assert found.objective == pytest.approx(exact, rel=1e-3)
    assert found.objective == pytest.approx(exact, abs=4 * found.objective_se + 1e-4 * exact)


def market(pay, demand, fare, wage):
    normal = np.linspace(-8, 8, 4001)
    weights = stats.norm.pdf(normal)

    def rides(share):
        return (demand / share - (demand / share) ** 8) / (1 - (demand / share) ** 8)

    def working(share):
        return np.average(
            special.expit(pay * rides(share) - wage * np.exp(normal)), weights=weights
        )

    share = optimize.brentq(lambda share: working(share) - share, 1e-3, 1)
    return (fare - pay) * share * rides(share), share


@pytest.mark.parametrize("settings", [(0.4, 100.0, 20.0), (0.25, 60.0, 8.0)])
def test_a_ride_market(settings):
    found = abm.solve(
        "marketplace", settings=dict(zip(("demand", "fare", "wage"), settings, strict=True))
    )
    best = optimize.minimize_scalar(lambda pay: -market(pay, *settings)[0], bounds=(1, 50))
    assert found.status == "unique"
    assert [found.params[0], found.objective] == pytest.approx([best.x, -best.fun], rel=1e-3)
    assert found.statistics["working"] == pytest.approx(market(best.x, *settings)[1], rel=1e-3)


class Customer(abm.Agent):
    taste: float
    habit: float

    @classmethod
    def draw(cls, random):
        return cls(taste := random.taste.normal(10, 1), taste)

    def outcome(self, price):
        return self.habit - 0.2 * price

    def carry(self, random, price):
        return self.replace(habit=0.7 * self.habit + 0.3 * (self.taste - 0.8 * price))


def habits(kind=Customer, **more):
    return abm.Scenario(
        abm.Group(kind), abm.Flat(3.0, low=0, high=9), np.multiply, turnover=0.0, **more
    )


def test_habits_of_people_who_never_leave():
    found = abm.solve(habits())
    assert [found.params[0], found.objective] == pytest.approx([5, 25], rel=1e-4)


def test_a_run_is_scored_by_its_own_history():
    results = abm.run(habits(), FIXED, agents=500, periods=20)
    earned = 3 * (10 - 3 * (0.2 + 0.8 * (1 - 0.7 ** np.arange(20))))
    error = results.runs.deployed_regret_se[0]
    assert results.periods.deployed_regret.tolist() == pytest.approx(25 - earned, abs=4 * error)
    assert results.runs.regret[0] == pytest.approx(4, abs=1e-3) and error < 0.04


@pytest.mark.parametrize(
    "carry",
    [
        lambda self, random, price: self.replace(habit=self.habit + 0.001 * price),
        lambda self, random, price: self.replace(habit=5 - self.habit),
    ],
)
def test_types_that_drift_or_swing_have_no_steady_state(carry):
    world = habits(type("Restless", (Customer,), {"carry": carry}))
    found = abm.solve(world, at=[3])
    assert found.status == "none" and math.isnan(found.objective)


def test_a_run_goes_on_where_the_long_run_breaks_down():
    class Growing(Customer):
        def carry(self, random, price):
            return self.replace(habit=self.habit**2)

    (run,) = abm.run(habits(Growing), FIXED, agents=50, periods=3).runs.itertuples()
    assert math.isnan(run.regret) and "long run" in run.unresolved and run.realised_objective > 0


def crowd(response, **more):
    """Everybody does `response(rule, what all did last period)`."""

    class Follower(abm.Agent):
        luck: float

        @classmethod
        def draw(cls, random):
            return cls(random.luck.normal(0, 0.1))

        def report(self, belief):
            return response(belief.params[0], belief.statistics["usual"]) + self.luck

        def outcome(self, level, report):
            return report

    statistics = {"usual": abm.Mean("report", start=0.3)}
    policy = abm.Flat(1.0, features=1)
    return abm.Scenario(abm.Group(Follower), policy, np.multiply, statistics=statistics, **more)


@pytest.mark.parametrize("turnover", [1.0, 0.5])
@pytest.mark.parametrize(
    ("response", "status", "long_run"),
    [
        (lambda rule, usual: rule + usual / 2, "unique", math.nan),
        (lambda rule, usual: np.tanh(3 * usual), "several", 0.9949),
        (lambda rule, usual: 1 - np.tanh(3 * (usual - 1)), "unstable", 1.0),
        (lambda rule, usual: 1.0 * (usual < 0.5), "none", 0.5),
    ],
)
def test_it_says_how_many_steady_states_there_are(response, status, long_run, turnover):
    found = abm.solve(crowd(response, turnover=turnover), at=[1])
    assert found.status == status
    assert found.long_run_objective == pytest.approx(long_run, abs=2e-3, nan_ok=True)
    assert math.isnan(found.objective) == (status in ("several", "none"))


def test_a_peer_mean_that_is_carried():
    class Peer(abm.Agent):
        ability: float
        usual: float

        @classmethod
        def draw(cls, random, low):
            return cls(random.ability.uniform(low, low + 0.5), 0.0)

        def report(self, belief):
            return belief.params[0] * self.ability

        def outcome(self, pay, report):
            return report * (1 - self.usual)

        def carry(self, random, pay, statistics):
            return self.replace(usual=statistics["effort"])

    world = abm.Scenario(
        abm.Mixture(low=(0.5, abm.Group(Peer, low=0.0)), high=(0.5, abm.Group(Peer, low=1.5))),
        abm.Flat(0.2, features=1),
        lambda pay, output: output,
        turnover=0.0,
        statistics={"effort": abm.Mean("report")},
    )
    found = abm.solve(world)
    assert [found.params[0], found.objective] == pytest.approx([0.5, 0.25], rel=1e-3)


def test_a_network_against_its_linear_system():
    """Effort is θ·ability + ½ the neighbours' mean, so its covariance is that of (I − ½W)⁻¹θa."""
    graph = nx.barabasi_albert_graph(512, 1, seed=1)

    class Neighbour(abm.Agent):
        ability: float

        @classmethod
        def draw(cls, random):
            return cls(random.ability.normal(1, 1))

        def report(self, belief):
            return belief.params[0] * self.ability + belief.statistics["near"] / 2

        def outcome(self, level, report):
            return report - report**2 / 2

    world = abm.Scenario(
        abm.Group(Neighbour),
        abm.Flat(0.1, features=1, low=0, high=1),
        lambda level, output: output,
        turnover=0.0,
        statistics={"near": abm.Mean("report", neighbours=graph)},
        agents=512,
    )
    links = nx.to_numpy_array(graph)
    spread = np.linalg.inv(np.eye(512) - links / links.sum(axis=1, keepdims=True) / 2)
    square = 4 + (spread**2).sum() / 512
    found = abm.solve(world, at=[0.3])
    assert found.status == "unique" and found.objective_se < 2e-3
    assert found.objective == pytest.approx(0.6 - 0.045 * square, abs=4 * found.objective_se)


@pytest.mark.parametrize(
    ("name", "learner"),
    [
        ("old_rule", "retrain"),
        ("word_of_mouth", "retrain"),
        ("admissions", "retrain"),
        ("marketplace", "flaxman"),
        ("training", "auto"),
        ("fair_threshold", "iterative"),
    ],
)
def test_deployed_regret_is_what_was_lost(name, learner):
    runs = abm.run(name, learner, agents=2000, periods=12, replicates=8, trace=0).runs
    luck = runs.optimum - runs.realised_objective - runs.deployed_regret
    assert (
        abs(luck.mean()) < stats.t.ppf(0.9995, 7) * luck.sem() + 3 * runs.deployed_regret_se.max()
    )


def test_buyers_who_are_behind_do_not_know_todays_rule():
    usual = abm.load_scenario("pricing")
    buyers = abm.Group(usual.population.kind, belief=abm.Lagged(3), max_ability=3.0)
    results = abm.run(replace(usual, population=buyers), "retrain", periods=100, trace=0)
    periods, run = results.periods, results.runs.iloc[0]
    luck = run.optimum - periods.realised_objective - periods.deployed_regret
    assert abs(luck.mean()) < 4 * luck.sem() and run.deployed_regret < 6 < 20 < run.regret


@pytest.mark.parametrize("turnover", [1.0, 0.5])
def test_regret_is_withheld_from_a_model_with_a_hidden_state(turnover):
    mood = {"now": 0.0}

    class Moody(Customer):
        def outcome(self, price):
            return self.taste - price + mood["now"]

    def remember(period):
        mood["now"] = 0.9 * mood["now"] - 0.05 * period.batch.treatment.mean()
        return mood["now"]

    world = replace(habits(Moody), turnover=turnover, collectors={"mood": remember})
    (run,) = abm.run(world, FIXED, agents=1000, periods=40).runs.itertuples()
    assert math.isnan(run.regret) and math.isnan(run.deployed_regret) and math.isnan(run.optimum)
    assert "does not describe this run" in run.unresolved


def test_without_the_oracle_its_figures_are_null(cli):
    sizes = "-l", "iterative", "--agents", 100, "--periods", 3, "--json"
    for command in (("run",), ("sweep", "--workers", 0)):
        (run,) = cli(command[0], "training", *command[1:], *sizes, "--no-oracle").json()
        assert [run[name] for name in ("optimum", "objective", "regret", "deployed_regret")] == [
            None
        ] * 4
        assert run["realised_objective"] is not None


@pytest.mark.parametrize("name", ["marketplace", "training"])
def test_a_report_of_a_world_with_statistics_or_a_past(name):
    page = abm.report(abm.run(name, "iterative", agents=300, periods=4), "page.html")
    assert "Deployed regret" in page.read_text(encoding="utf-8")
