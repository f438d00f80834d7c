"""Correlated draws give the same people on every CPU, and those of the first release."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import sqrtm

import abm
from abm._numerics.covariance import square_root
from abm._numerics.eigen import eigen
from abm._numerics.streams import Keyed
from abm.core.distributions import Random


def alike(size, correlation):
    return correlation + (1 - correlation) * np.eye(size)


def root(cov):
    return square_root(cov, len(cov))


@st.composite
def covariances(draw):
    """Small whole loadings give ties and singular matrices; the units may be far apart."""
    size, rank = draw(st.integers(1, 6)), draw(st.integers(1, 7))
    random = np.random.default_rng(draw(st.integers(0, 1000)))
    units = 10.0 ** random.integers(0, draw(st.sampled_from([1, 9])), (size, 1))
    loadings = random.integers(-1, 2, (size, rank)) * units
    return loadings @ loadings.T


@given(covariances())
def test_the_root_gives_the_covariance_in_any_units(cov):
    sds = np.sqrt(cov.diagonal()).clip(1)
    assert np.abs((root(cov) @ root(cov).T - cov) / np.outer(sds, sds)).max() < 1e-6


@given(st.integers(1, 30), st.integers(0, 1000))
def test_eigen_agrees_with_lapack_but_for_signs(size, seed):
    matrix = np.random.default_rng(seed).normal(size=(size, size))
    (values, vectors), expected = eigen(matrix), np.linalg.eigh(matrix)
    assert values == pytest.approx(expected.eigenvalues, abs=1e-12)
    assert np.abs(vectors) == pytest.approx(np.abs(expected.eigenvectors), abs=1e-9)


@pytest.mark.parametrize("cov", [alike(4, 0.3), alike(3, -0.5), np.kron(alike(3, 0.2), np.eye(2))])
def test_repeated_eigenvalues_give_the_symmetric_root_however_they_were_rounded(cov):
    rounded = cov * (1 + 2e-16 * np.random.default_rng(0).integers(-2, 3, cov.shape))
    assert root(rounded) == pytest.approx(root(cov), abs=1e-12)
    assert root(cov) == pytest.approx(sqrtm(cov + 1e-14 * np.eye(len(cov))), abs=1e-6)


def test_perfectly_correlated_features_are_equal():
    values = Random(Keyed(0, 0, 100)).x.multivariate_normal([0] * 5, np.ones((5, 5)))
    assert np.ptp(values, axis=0).max() < 1e-14 < values.std()


@pytest.mark.parametrize(
    ("cov", "released"),
    [
        (np.eye(3), [0.321545, 1.06126, -1.157126]),
        (np.diag([2, 1, 2, 1]), [0.366331, 0.321545, -1.636423, 1.06126]),
        ([[1, 0.5], [0.5, 1]], [0.758306, 1.079851]),
        ([[2, -0.6], [-0.6, 1]], [-1.567148, 0.432943]),
        ([[1, 1], [1, 1]], [1.06126, 1.06126]),
        (np.kron(np.eye(2), [[1, 0.4], [0.4, 1]]), [0.040607, 0.392842, -1.549397, -0.386845]),
        ([[1, 0.6, 0.6], [0.6, 1, 0.5], [0.6, 0.5, 1]], [0.856852, 0.509003, 1.570263]),
        (
            [[4, 1, -1, 0.5], [1, 3, 0.2, 0], [-1, 0.2, 2, 0.7], [0.5, 0, 0.7, 1]],
            [0.425801, -2.380911, -0.243392, 0.689978],
        ),
        (
            np.cov(np.sin(np.arange(30 * 40) ** 2).reshape(30, 40)),
            [0.121075, 0.417883, -0.097332, -1.326311],
        ),
    ],
)
def test_the_first_release_drew_the_same_person(cov, released):
    drawn = Random(Keyed(0, 0, 1)).x.multivariate_normal([0] * len(cov), cov)
    assert drawn[:4, 0] == pytest.approx(released, abs=1e-6)


def test_the_people_are_the_same_under_another_cpus_blas():
    covs = [alike(4, 0.3).tolist(), alike(30, 0.5).tolist(), np.ones((4, 4)).tolist()]
    covs += [[[1, a / 10, b / 10], [a / 10, 1, 0], [b / 10, 0, 1]] for a, b in np.ndindex(7, 7)]
    code = (
        "import json, sys\n"
        "from abm._numerics.covariance import square_root\n"
        "print(json.dumps([square_root(c, len(c)).tolist() for c in json.load(sys.stdin)]))"
    )
    # Nehalem's instructions are on every x86 CPU that NumPy supports. Others ignore the name.
    elsewhere = {"OPENBLAS_CORETYPE": "Nehalem", "PYTHONPATH": str(Path(abm.__file__).parents[1])}
    printed = subprocess.check_output(
        [sys.executable, "-c", code], input=json.dumps(covs), env=os.environ | elsewhere, text=True
    )
    for cov, there in zip(covs, json.loads(printed), strict=True):
        assert root(cov) == pytest.approx(np.array(there), abs=1e-12)


@pytest.mark.parametrize(
    ("cov", "advice"),
    [
        ([[1, 0.5, 0], [0, 1, 0], [0, 0, 1]], r"symmetric, but cov\[0\]\[1\] is 0.5"),
        ([[1e14, 0, 0], [0, 1, 2], [0, 2, 1]], "semi-definite"),
        (np.diag([1, -1, 1]), "semi-definite"),
        (np.diag([1, np.nan, 1]), "finite"),
        (np.eye(2), "3 rows of 3"),
    ],
)
def test_an_impossible_covariance_is_refused(cov, advice):
    with pytest.raises(abm.InputError, match=advice):
        Random(Keyed(0, 0, 10)).x.multivariate_normal([0, 0, 0], cov)
