"""Seeded results are those of the first release."""

import pytest
from released_data import DATA, ROUNDING, assert_same, read
from released_models import oracle_run, oracle_solution, path

PATHS, ORACLE = read(DATA / "paths.json"), read(DATA / "oracle.json")

# An optimiser stops at a slightly different point under other rounding. Across kernels of OpenBLAS,
# NumPy and Numba, these differed by up to 1e-8, and `plug-in` by 3e-6.
OPTIMISED = {"naive": 1e-6, "retrain": 1e-6, "ewm": 1e-6, "moves-budget": 1e-6, "plug-in": 1e-4}


@pytest.mark.parametrize("case", PATHS)
def test_a_path_is_the_same_to_rounding(case):
    tolerance = max(OPTIMISED.get(part, ROUNDING) for part in case.split("/"))
    assert_same(path(case), PATHS[case], tolerance)


def assert_within_errors(now, then):
    """The release stated no error. Its own is taken to be as large as today's, and independent."""
    for name, figure in then.items():
        error = 2**0.5 * now[f"{name}_se"]
        assert now[name] == pytest.approx(figure, abs=3 * error, rel=1e-9), name


@pytest.mark.parametrize("name", ORACLE["runs"])
def test_the_oracle_scores_a_run_as_before(name):
    then = dict(ORACLE["runs"][name])
    if name == "admissions":  # it follows the run's own cutoffs, where the release took equilibria
        del then["deployed_regret"]
    assert_within_errors(oracle_run(name), then)


@pytest.mark.parametrize("name", ORACLE["solutions"])
def test_the_oracle_solves_as_before(name):
    assert_within_errors(oracle_solution(name), ORACLE["solutions"][name])


def test_the_equilibrium_and_its_gradient_are_as_before():
    """These have no stated error. The objective's is 1e-6, and slopes magnify that."""
    solution = oracle_solution("admissions")
    for name, figure in ORACLE["equilibrium"].items():
        assert solution[name] == pytest.approx(figure, abs=1e-4), name
