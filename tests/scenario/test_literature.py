"""Three models of strategic classification, against answers worked out by hand."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import abm

MODELS = Path(__file__).parent / "literature"
SUBSIDY, EFFORT, CONTEST = (str(MODELS / f"{name}.py") for name in ("subsidy", "effort", "contest"))

# The oracle's 65,536 evenly spread agents misplace a step of height 1 by about one agent. The
# objectives here have a few such steps in each group.
ORACLE = 16 / 65_536
# The accuracy of a best response that is found by search.
SEARCH = 1e-6


def school_objective(mark, subsidy):
    """A group passes from `mark - reach` up, where its reach costs exactly the prize of 1."""
    reach_a, reach_b = 1 / 4, 1 / (10 * (1 - subsidy))
    worth_a, worth_b = (0.5 - abs(mark - reach - 0.5) for reach in (reach_a, reach_b))
    outlay = subsidy * 10 * reach_b**2 / 2
    return 0.6 * worth_a + 0.4 * (worth_b - outlay)


@pytest.mark.parametrize(("mark", "subsidy"), [(0.55, 0.0), (0.7, 0.2), (0.8, 0.5)])
def test_the_school_gets_the_worth_of_those_who_pass_less_its_outlay(mark, subsidy):
    solution = abm.solve(SUBSIDY, settings={"subsidy": subsidy}, at=[mark])
    assert solution.objective == pytest.approx(school_objective(mark, subsidy), abs=ORACLE)


def test_the_best_mark_just_keeps_out_the_unqualified_of_the_larger_group():
    solution = abm.solve(SUBSIDY)
    assert solution.objective == pytest.approx(school_objective(0.75, 0.2), abs=ORACLE)
    # The objective's gentler slope beside its peak is 0.6 - 0.4.
    assert solution.params[0] == pytest.approx(0.75, abs=2 * ORACLE / 0.2)


@pytest.mark.parametrize(("subsidy", "rejected"), [(0.0, 0.3), (0.5, 0.1)])
def test_a_subsidy_rejects_fewer_of_the_qualified_who_are_disadvantaged(subsidy, rejected):
    """At a mark of 0.75, the qualified are rejected from 0.5 up to 0.75 less their reach."""
    agents = 20_000
    scenario = runpy.run_path(SUBSIDY)["scenario"](subsidy, mark=0.75)
    simulation = abm.Simulation(scenario, abm.Learner(), agents=agents)
    simulation.run(1)
    error = np.sqrt(rejected * (1 - rejected) / (agents * 0.4 * 0.5))
    assert simulation.table().who_false_rejection__b[0] == pytest.approx(rejected, abs=4 * error)


@pytest.mark.parametrize(
    ("weight", "shortcut", "action"),
    [(0.5, 3, 1), (0.65, 3, 1), (0.7, 3, 0), (0.3, 3, 2), (0.55, 5, 0)],
)
def test_all_effort_goes_to_the_action_that_raises_the_grade_fastest(weight, shortcut, action):
    """At that rate r, a student maximises r e - e² / stamina, so e = r stamina / 2."""
    model = runpy.run_path(EFFORT)
    policy = model["scenario"](shortcut).policy
    stamina = np.linspace(0.5, 1.5, 11)
    students = model["Student"](stamina, 0 * stamina)
    effort = students.report(abm.Belief(policy, abm.Direct(), np.array([[weight]])))
    expected = np.zeros((3, stamina.size))
    expected[action] = max(shortcut * weight, 2, shortcut * (1 - weight)) * stamina / 2
    assert effort == pytest.approx(expected, abs=SEARCH)


def test_a_balanced_grade_teaches_as_much_as_the_mean_stamina():
    assert abm.solve(EFFORT, at=[0.5]).objective == pytest.approx(1, abs=ORACLE)


@pytest.mark.parametrize(("bonus", "lesson"), [(0.1, 0.0), (0.2, 0.12)])
def test_a_bonus_raises_the_cutoff_and_trades_talent_for_lessons(bonus, lesson):
    """The rich within the bonus of the cutoff c buy, so 0.3 = 1 - c + 0.4 bonus."""
    solution = abm.solve(CONTEST, settings={"lesson": lesson}, at=[1, bonus])
    cutoff = 0.7 + 0.4 * bonus
    talent = 0.6 * (1 - cutoff**2) / 2 + 0.4 * (1 - (cutoff - bonus) ** 2) / 2
    assert solution.cutoff == pytest.approx(cutoff, abs=ORACLE)
    assert solution.objective == pytest.approx(talent + 0.4 * bonus * lesson, abs=ORACLE)
