"""Scoring many offers at once, against one at a time and against a closed form."""

import numpy as np
import pytest

import abm
from abm._numerics.blocks import computing
from abm.oracle import many_offers
from abm.oracle.oracle import Oracle
from abm.simulation.responses import PeriodContext


def one_at_a_time(field, offers):
    contexts = (PeriodContext.of(field.world, offer) for offer in offers)
    means, variances = np.transpose([field.as_in_run(context, (), 1) for context in contexts])
    return means[0] - means, variances


@pytest.mark.parametrize("periods", [5, 120])
@pytest.mark.parametrize(
    ("name", "learner"),
    [("pricing", abm.Auto()), ("two_features", abm.Iterative()), ("pricing", abm.Retrain())],
)
def test_its_error_is_within_that_of_the_field(name, learner, periods):
    model = abm.Simulation(abm.load_scenario(name), learner, agents=300)
    model.run(periods)
    with computing():
        offers, sample = model.offers[::-1], Oracle(model.definition).sample
        assert many_offers.applies_to(sample.small())
        by_part, variances = many_offers.against_the_first(sample.small(), offers)
        fields = [one_at_a_time(sample.small(scramble=k), offers) for k in range(4)]
    field_error = np.sqrt(np.var([means for means, _ in fields], axis=0, ddof=1).mean())
    assert np.sqrt(np.mean((by_part.mean(axis=1) - fields[0][0]) ** 2)) < 2 * field_error
    assert variances.mean() == pytest.approx(fields[0][1].mean(), rel=0.1)


def test_every_periods_regret_is_that_of_the_closed_form():
    def squared_error(intercept, slope):  # abilities are uniform on (0, 1.5)
        return (intercept + 0.75 * slope**2) ** 2 + 1.5**2 / 12 * slope**4 + (1 - slope) ** 2

    table = abm.run("classification", "iterative", agents=200, periods=300).periods
    exact = squared_error(table.param_intercept, table.param_clicks)
    exact -= squared_error(-0.485584, 0.804640)
    assert table.regret.to_numpy() == pytest.approx(exact, rel=0.01, abs=2e-4)


@pytest.mark.parametrize("name", ["admissions", "credit", "old_rule", "training", "marketplace"])
def test_does_not_apply_where_periods_are_linked_or_agents_jump(name):
    with computing():
        assert not many_offers.applies_to(Oracle(abm.load_scenario(name)).field(256))


def test_a_runs_regret_does_not_depend_on_which_learner_was_scored_first():
    one, other = (
        abm.run("pricing", names, agents=200, periods=8, threads=1).runs.set_index("learner")
        for names in (["auto", "iterative"], ["iterative", "auto"])
    )
    assert one.deployed_regret.to_dict() == other.deployed_regret.to_dict()
