from fractions import Fraction

import pytest
from counts import ETA, Premise, evidence, exact_lower, patch, tally

from certify.gate.designs import Calibrated, Independent, Monitored, Raised, Tuned
from certify.gate.evidence import claim_shares
from certify.rates.binomial import rate_lower
from certify.record.fit import Calibration

PLAN = Calibration(rank=190, trials=200)


def test_the_model_is_the_last_patch_of_a_stack():
    patches = tuple(patch(k=shots) for shots in (3, 4, 5))
    assert evidence(patches=patches).model.k == 5


def test_the_design_follows_from_what_the_rows_chose():
    plain, ranked = evidence(), evidence(calibration=PLAN)
    for each in plain, ranked:
        assert isinstance(each.design(0.9), Independent)
        assert each.design(0.9, 2) == Tuned(2)
    assert plain.design(0.9, 2, at_rank=True) == Tuned(2)
    assert ranked.design(0.9, 2, at_rank=True) == Calibrated(2, PLAN)


def test_a_raised_threshold_costs_only_the_rows_that_chose_it():
    raised = evidence(theta_raised=True)
    assert isinstance(raised.design(0.9), Independent)
    assert raised.design(0.9, 2) == Raised(2)


def test_a_monitor_never_gets_a_bound_for_one_look():
    watched = evidence(monitor=True, calibration=PLAN)
    assert watched.design(0.9) == watched.design(0.9, 1, at_rank=True) == Monitored(0.9)


PRICED, BY_CLASS, TUNED = (
    {"prevalence": 0.1},
    {"min_class_retention": 0.9},
    {"thresholds_chosen": 1},
)
NO_RECALL, NO_RETENTION = {"min_recall": 0}, {"min_retention": 0}
MENDS = {"patches": (patch(when_predicted="a"), patch())}


def percents(**changes):
    """Of η: for recall, retention, the gain and the classes, and for each wrong verdict."""
    counts = {"new": tally(48, 50), "legacy": tally(999, 1000)}
    return tuple(100 * share / ETA for share in claim_shares(evidence(**counts | changes)))


@pytest.mark.parametrize(
    ("changes", "gain", "wrong_pass", "wrong_refutation"),
    [
        ({}, 50, 100, 200),
        (NO_RECALL, 50, 100, 100),
        (NO_RETENTION, 50, 100, 100),
        (NO_RECALL | NO_RETENTION, 50, 0, 0),
        (PRICED, 50, 100, 300),
        (MENDS | NO_RECALL, 100, 100, 200),
        (BY_CLASS, 50, 100, 300),
        ({"monitor": True}, 50, 100, 300),
        ({"monitor": True} | PRICED | BY_CLASS, 50, 100, 500),
        (TUNED | NO_RECALL, 50, 100, 100),  # retention is the only claim
        (TUNED | {"legacy": None}, 50, 100, 200),  # recall is the only one that is measured
    ],
)
def test_claims_that_need_not_share_each_have_all_of_eta(
    changes, gain, wrong_pass, wrong_refutation
):
    assert percents(**changes) == (100, 100, gain, 100, wrong_pass, wrong_refutation)


@pytest.mark.parametrize("chosen", [TUNED, {"new_thresholds_chosen": 1}])
@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, (90, 10, 45, 90, 100, 100)),
        (NO_RETENTION, (100, 100, 50, 100, 100, 100)),
        (BY_CLASS, (45, 10, 30, 45, 100, 100)),
        (PRICED, (45, 10, 45, 45, 100, 145)),
        (PRICED | NO_RECALL, (45, 10, 45, 45, 100, 100)),
        (PRICED | BY_CLASS, (30, 10, 30, 30, 100, 130)),
        (MENDS | NO_RECALL, (90, 10, 90, 90, 100, 100)),
        (MENDS | BY_CLASS, (30, 10, 30, 30, 100, 100)),
    ],
)
def test_claims_on_rows_that_set_theta_divide_what_retention_leaves(chosen, changes, expected):
    assert percents(**chosen, **changes) == expected


@pytest.mark.parametrize(
    ("premise", "accept", "retention"),
    [
        (Premise(0.5, "transfer"), ("iid", "transfer"), 10),
        (Premise(0.5, "transfer"), ("iid", "declared"), 100),
        (Premise(0.5, "transfer", least=Fraction(1, 2)), ("iid", "transfer"), 100),
        (Premise(0.5, "transfer"), ("transfer",), 100),  # no measured bound can pass beside it
    ],
)
def test_only_an_accepted_bound_that_applies_makes_claims_share(premise, accept, retention):
    bases = {"recall": {"transfer": premise, "sharp": Premise(0.5, "estimated")}}
    assert percents(bases=bases, accept=accept)[1] == retention


@pytest.mark.parametrize("rows", [528, 527, 459, 458, 390, 368, 367, 299])
def test_retention_takes_the_fewest_tenths_at_which_its_rank_passes(rows):
    enough = [
        part for part in range(10, 60, 10) if exact_lower(rows, rows, ETA * part / 100) > 0.99
    ]
    found = percents(calibration=Calibration(rank=rows, trials=rows), **TUNED)
    expected = (100 - enough[0], enough[0], 100) if enough else (100, 100, 200)
    assert (found[0], found[1], found[4]) == expected


def test_a_rank_that_just_reaches_the_requirement_is_enough():
    reached = rate_lower(190, 200, ETA / 10)
    assert percents(calibration=PLAN, min_retention=reached, **TUNED)[1] == 10
