from counts import evidence, patch

from certify.gate.designs import Calibrated, Independent, Monitored, Raised, Tuned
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
