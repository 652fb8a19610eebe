import math
import runpy
import threading
from pathlib import Path

import mpmath
import paper_cases as cases
import pytest
from hypothesis import given

from certify.bounds import Cap, lemma, printed, theorem
from certify.rates.rounding import precision

ROOT = Path(__file__).parents[2]
ERRATA = runpy.run_path(str(ROOT / "reports" / "errata.py"))["CASES"]


@pytest.mark.parametrize(
    ("name", "claimed", "true"),
    [
        ("orthogonality", 0.998495, 0.28),
        ("mean", 0.998466, 0.73),
        ("units", 0.99999996, 0.772),
        ("signs", 4_970_757, 0.969),
        ("threshold", 265.6978, 1),
        ("one-corrector", 0.953253, 0.444),
        ("origin", 0.990022, 0.88),
    ],
)
def test_each_printed_defect_overclaims_and_its_correction_does_not(name, claimed, true):
    case = ERRATA[name]()
    assert case.claimed == pytest.approx(claimed, rel=1e-6)
    assert case.true == pytest.approx(true, abs=0.012)
    assert case.corrected <= case.corrected_true


@given(cases.constants, cases.shares)
def test_the_paper_is_right_for_a_radius_of_one(constant, share):
    cap, k, eta = Cap(1, 300, constant, 1.5), 4, 0.05
    delta, theta, epsilon = lemma.delta_upper(cap, k, eta), 0.15 + 0.2 * share, 0.02 + 0.01 * share
    pairs = [
        (
            printed.p_n(cap, k, 1.2, theta, delta),
            (1 - eta) * theorem.recall_lower(cap, k, 1.2, theta, eta).lower,
        ),
        (printed.p_e(cap, theta), theorem.retention_lower(cap, theta, 0).lower),
        (
            printed.two_sided_probability(cap, k, delta, epsilon),
            1 - lemma.two_sided_failure_upper(cap, k, delta, epsilon),
        ),
        (printed.squared_error_upper(cap, k, delta), lemma.squared_error_upper(cap, k, delta)),
        (
            printed.squared_error_lower(cap, k, delta, epsilon),
            lemma.squared_error_lower(cap, k, delta, epsilon),
        ),
    ]
    for paper, corrected in pairs:
        assert float(paper) == pytest.approx(corrected)


def test_the_printed_forms_keep_their_mixed_units():
    cap = Cap(4, 2)
    assert printed.squared_error_upper(cap, 2, 0.5) == 9
    assert printed.squared_error_lower(cap, 2, 0.5, 0.5) == 1
    assert printed.p_n(cap, 2, 5, 1, 0.5) == (1 - 15) * (1 - 2 * 12)
    assert printed.p_e(cap, 2) == 0.25


def test_a_value_that_is_not_real_is_nan():
    assert math.isnan(printed.p_e(Cap(1, 51), 1.5))


def test_another_threads_precision_changes_nothing():
    cap, results = Cap(1, 200), []
    thread = threading.Thread(target=lambda: results.append(printed.p_e(cap, 0.1)))
    with precision(8), mpmath.workprec(8):
        thread.start()
        thread.join(0.1)
    thread.join()
    assert results == [printed.p_e(cap, 0.1)]
