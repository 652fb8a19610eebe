"""examples/theorem.npz: its parameters are true, and Theorem 2 alone proves its claims."""

from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import certify

PATH = Path(__file__).parents[2] / "examples" / "theorem.npz"
WIDTH, DISTANCE = 100, 1.5
CENTRES = {"legacy": 0, "new": DISTANCE * np.eye(WIDTH)[0], "support": DISTANCE * np.eye(WIDTH)[0]}
HEIGHT = stats.beta((WIDTH + 1) / 2, (WIDTH + 1) / 2, loc=-1, scale=2)  # in a uniform unit ball


@pytest.fixture(scope="module")
def certificate():
    return certify.check(PATH, accept=["declared"])


@pytest.mark.parametrize("name", CENTRES)
def test_the_rows_are_uniform_in_the_declared_ball(name):
    rows = np.load(PATH)[name].astype(float) - CENTRES[name]
    lengths = np.linalg.norm(rows, axis=1)
    assert lengths.max() <= 1
    assert stats.kstest(lengths**WIDTH, "uniform").pvalue > 0.001
    assert stats.kstest(rows.ravel(), HEIGHT.cdf).pvalue > 0.001


@pytest.mark.parametrize("side", "XY")
def test_a_uniform_ball_meets_the_declared_cap_condition(side):
    C, alpha, A, r = (float(np.load(PATH)[f"{key}_{side}"]) for key in ("C", "alpha", "A", "r"))
    assert (C, alpha, A, r) == (1, WIDTH, 1, 1)
    s = np.linspace(0, 0.99, 100)
    assert (HEIGHT.sf(s * r) <= C * A * (1 - s**2) ** (alpha / 2)).all()


def test_the_theorem_meets_both_requirements_and_stays_below_the_truth(certificate):
    model = certify.load(PATH)
    centre = model.score(CENTRES["new"][None])[0]
    truths = {"recall": HEIGHT.sf(model.theta - centre), "retention": HEIGHT.cdf(model.theta)}
    for name, required in ("recall", 0.99), ("retention", 0.999):
        bounds = getattr(certificate, name).bounds
        assert (bounds["theorem"].basis, bounds["theorem"].status) == ("declared", "ok")
        assert bounds["measured"].lower < required <= bounds["theorem"].lower
        assert bounds["theorem"].lower <= bounds["sharp"].lower <= truths[name]


def test_it_passes_only_once_the_parameters_are_accepted(certificate):
    assert (certificate.verdict, certify.check(PATH).verdict) == ("certified", "undecided")


def test_every_monte_carlo_check_is_informative_and_respected(certificate):
    assert len(certificate.monte_carlo) == 5
    for check in certificate.monte_carlo:
        assert (check.status, check.source) == ("respected", "rows")
        assert check.rate >= check.bound > 0.9
