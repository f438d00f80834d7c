"""The oracle under a capacity: equilibria, effects, paths and the bound."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.optimize import brentq

import abm
from abm.experiments.reproduction.populations import population, types

Z = stats.norm.ppf(0.7)
TABLE = {"types": types(2, 0).round(6), "noise": 3.412}


def rule(angle):
    return [math.cos(angle), math.sin(angle)]


def turn(angle):
    return np.array([-math.sin(angle), math.cos(angle)])


def follower(response, noise=1.0, belief=None):
    """One type, whose score is `response(expected cutoff)`: the map is that plus a constant.
    Its objective is the square of that response."""

    class Follower(abm.Agent):
        skill: float

        def truth(self):
            return self.skill

        def report(self, belief):
            return self.skill + response(belief.cutoff) - noise * Z

        def outcome(self, admitted):
            return self.skill**2

        def improve(self, report):
            return replace(self, skill=report + noise * Z)

    return abm.Scenario(
        population=abm.Table(Follower, pd.DataFrame({"skill": [0.0]}), belief=belief),
        policy=abm.Linear([1.0], sphere=True, noise=noise),
        allocation=abm.Capacity(0.3),
        objective=lambda admitted, outcome: outcome,
    )


@pytest.mark.parametrize(
    ("given", "angle", "cutoff", "objective", "rest"),
    [
        (TABLE, 0, 8.681586, 1.479698, (0.10036, 2.94174, -2.84138, 5.08649, -0.2515)),
        (TABLE, 0.3, 9.795651, 1.518387, (0.15200, 1.55228, -1.40028, 2.33692, -0.2912)),
        (TABLE, 0.9, 9.737291, 1.600782, (0.08717, -1.12381, 1.21098, -2.12904, -0.1443)),
        (TABLE, 1.21486, 8.830320, 1.614589, (0, -1.86965, 1.86965, -3.64030, -0.0370)),
        ({}, 0, 8.7384, 1.46015, (0.1133, 2.6409, -2.5276, 4.7354, -0.231)),
        ({}, 1.2039, 8.6090, 1.61735, (0, -1.8518, 1.8518, -3.7478, -0.037)),
    ],
)
def test_the_mean_field_has_its_known_values(given, angle, cutoff, objective, rest):
    found = abm.solve("admissions", settings=given, at=rule(angle))
    assert [found.cutoff, found.objective] == pytest.approx(
        [cutoff, objective], abs=1e-5 if given else 5e-4
    )
    names = ("gradient", "model_effect", "equilibrium_effect", "cutoff_gradient")
    slopes = [found[name] @ turn(angle) for name in names]
    assert [*slopes, found.slope] == pytest.approx(rest, abs=1e-3)
    assert (found.status, found.warning, found.cycle) == ("unique", None, None)


def test_the_twenty_populations_and_their_optima(shared):
    for row in pd.read_csv(shared("admissions/optima.csv")).itertuples():
        features, seed = map(int, row.file[1:-4].split("_"))
        table = pd.read_csv(shared(f"admissions/{row.file}"))
        pd.testing.assert_frame_equal(types(features, seed), table, check_like=True, atol=1e-5)
        assert population(features, seed).policy.noise.sd == pytest.approx(row.noise, abs=3e-4)
        if seed < 2:
            found = abm.solve("admissions", settings={"types": table, "noise": row.noise})
            assert found.objective == pytest.approx(row.best_objective, abs=1e-5)
            assert found.cutoff == pytest.approx(row.cutoff, abs=2e-3)


@settings(max_examples=10)
@given(st.floats(0.1, 1.4), st.floats(0.3, 5), st.floats(1, 4), st.floats(0.05, 0.9))
def test_one_type_has_a_closed_form(angle, cost, noise, seats):
    one = pd.DataFrame([{"skill_1": 1, "skill_2": 2, "cost_1": cost, "cost_2": 2, "merit": 1}])
    weights, z = np.array(rule(angle)), stats.norm.isf(seats)
    pull = weights**2 @ [0.5 / cost, 0.25] * stats.norm.pdf(z) / noise
    given = {"types": one, "noise": noise, "seats": seats}
    found = abm.solve("admissions", settings=given, at=weights)
    assert found.cutoff == pytest.approx(weights @ [1, 2] + noise * z + pull)
    bend = pull * z / noise
    assert found.slope == pytest.approx(-bend / (1 - bend), abs=1e-5)


def test_every_equilibrium_is_listed_and_none_is_the_answer():
    found = abm.solve(follower(lambda s: 3 * np.tanh(s)))
    outer = brentq(lambda s: 3 * math.tanh(s) - s, 1, 4)
    assert [one["cutoff"] for one in found.equilibria] == pytest.approx(
        [-outer, 0, outer], abs=1e-7
    )
    assert [one["stable"] for one in found.equilibria] == [True, False, True]
    assert found.status == "several" and "3 equilibria" in found.warning
    assert np.isnan([found.cutoff, found.objective, *found.gradient]).all()


def test_two_equilibria_close_together_are_both_found():
    found = abm.solve(follower(lambda s: np.clip(s + (s - 1) ** 2 - 1e-4, -3, 3)))
    assert [one["cutoff"] for one in found.equilibria] == pytest.approx([0.99, 1.01, 3])


def test_an_unstable_equilibrium_comes_with_its_cycle():
    found = abm.solve(follower(lambda s: -3 * np.tanh(s)))
    outer = brentq(lambda s: 3 * math.tanh(s) - s, 1, 4)
    assert found.status == "unstable" and found.slope == pytest.approx(-3)
    assert found.cycle == pytest.approx([-outer, outer])


def test_a_cycle_is_found_beside_a_stable_equilibrium():
    found = abm.solve(follower(lambda s: np.where(np.abs(s) < 1, s / 2, -2 * np.sign(s))))
    assert found.status == "cycle" and found.contraction_rate == pytest.approx(0.5)
    assert found.cycle == pytest.approx([-2, 2])


def test_chaos_is_given_as_a_range():
    found = abm.solve(follower(lambda s: np.maximum(3.9 * s * (1 - s), 0.01)))
    assert found.status == "unstable" and found.cycle is None
    assert found.cutoff_range == pytest.approx([0.0951, 0.975], abs=0.01)


def test_without_noise_a_whole_range_of_cutoffs_repeats():
    given = TABLE | {"noise": 0}
    found = abm.solve("admissions", settings=given, at=[1, 0])
    assert found.status == "continuum" and math.isnan(found.cutoff)
    middle = found.cutoff_range.mean()
    paths = abm.cutoff_path("admissions", settings=given, at=[1, 0], start=middle, agents=500)
    assert paths.to_numpy() == pytest.approx(middle)


def test_low_noise_leaves_no_equilibrium_and_the_command_says_so(cli):
    types(2, 0).to_csv("types.csv", index=False)
    command = ("solve", "admissions", "--set", "types=types.csv", "--set", "noise=1", "--at", "1,0")
    printed = cli(*command, "--json")
    found = printed.json()
    assert "too low" in printed.err and "no equilibrium" in printed.err
    assert (found["cutoff"], found["objective"], found["equilibria"]) == (None, None, [])
    assert found["least_noise"] == pytest.approx(3.412 - 0.051, abs=1e-3)
    assert "cycle" in cli(*command).out
    given = TABLE | {"noise": 1}
    lap = found["cycle"]
    path = abm.cutoff_path(
        "admissions", settings=given, at=[1, 0], start=lap[0], periods=4, agents=400_000
    )
    assert path["agents_400000"].tolist() == pytest.approx([*lap, lap[0]], abs=0.05)


def test_the_gradient_counts_agents_who_jump():
    def objective(angle):
        return abm.solve("admissions", settings={"noise": 2}, at=rule(angle))

    rise = (objective(0.22).objective - objective(0.18).objective) / 0.04
    assert objective(0.2).gradient @ turn(0.2) == pytest.approx(rise, abs=0.01)


def test_paths_contract_at_the_rate_and_samples_scatter_around_them():
    paths = abm.cutoff_path("admissions", settings=TABLE, at=[1, 0], periods=200, agents=2_000)
    errors = paths - 8.681586
    assert errors["mean_field"][5] / errors["mean_field"][4] == pytest.approx(-0.2515, abs=2e-3)
    bound = abm.sample_size_bound("admissions", settings=TABLE, at=[1, 0], epsilon=0.01, start=8.68)
    spread = math.sqrt(0.21 / 2_000 / (1 - 0.2515**2)) / bound.density
    assert errors["agents_2000"][5:].std() == pytest.approx(spread, rel=4 / math.sqrt(2 * 195))


def test_the_bound_has_its_closed_form_for_a_linear_map():
    found = abm.sample_size_bound(follower(lambda s: s / 2), epsilon=0.1, delta=0.05, start=3)
    density = (0.3 - stats.norm.sf(Z + 0.025)) / 0.025
    assert found.periods == 6  # 3 / 2⁶ < 0.05 < 3 / 2⁵
    assert found.agents == pytest.approx(2 * math.log(12 / 0.05) / (0.05 * density) ** 2, abs=1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: abm.cutoff_path("classification", at=[0, 1]), "Capacity"),
        (lambda: abm.cutoff_path(follower(np.sin), start=math.nan), "finite"),
        (lambda: abm.sample_size_bound(follower(np.sin), epsilon=0), "epsilon"),
        (lambda: abm.sample_size_bound(follower(lambda s: -2 * np.tanh(s)), epsilon=1), "unstable"),
    ],
)
def test_questions_without_an_answer_are_refused(call, message):
    with pytest.raises(abm.InputError, match=message):
        call()
