from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from counts import ETA, Premise, exact_lower, exact_upper, near, tally

from certify.gate.designs import Independent
from certify.gate.shares import Counted, calibration_rows, calibration_share, shared_bounds

ALL = ("iid", "declared", "transfer", "estimated")


def counted(seen, required=0.8, **more):
    return Counted(seen, Independent(), required, "no rows", **more)


def bases(seen=None, theorem=0.5, sharp=0.6, transfer=0.7, basis="declared", least=0):
    return {
        "measured": counted(seen),
        "theorem": Premise(theorem, basis),
        "sharp": Premise(sharp, basis),
        "transfer": Premise(transfer, "transfer", least=least),
    }


def parts(bounds):
    """Into how many parts η was cut for each bound; 0 if it is unavailable."""
    return [round(0.05 / bound.eta, 9) if bound.eta else 0 for bound in bounds.values()]


def test_counted_rows_give_both_ends_and_their_counts():
    bound = counted(tally(45, 50, (47, 51))).bound(ETA)
    assert (bound.lower, bound.upper) == near((exact_lower(45, 50, ETA), exact_upper(47, 51, ETA)))
    assert (bound.successes, bound.trials, bound.eta) == (45, 50, 0.05)
    assert (bound.basis, bound.status, bound.reason) == ("iid", "ok", None)


def test_rates_that_can_each_refute_share_the_upper_end_only():
    bound = counted(tally(45, 50), refuters=4).bound(ETA)
    assert bound.lower == near(exact_lower(45, 50, ETA))
    assert bound.upper == near(exact_upper(45, 50, ETA / 4))


def test_rows_without_a_success_are_vacuous_yet_spend_their_share():
    basis = counted(tally(0, 1200))
    bound = basis.bound(ETA)
    assert (bound.lower, bound.status) == (0, "vacuous")
    assert bound.reason == "only 0 of 1,200 rows count as successes"
    assert basis.applies(ETA)


@pytest.mark.parametrize(
    ("required", "advice"), [(0.999, "; it takes at least 2,995"), (0.8, "; it takes at least 14")]
)
def test_no_rows_spend_nothing_and_say_how_many_it_takes(required, advice):
    bound = counted(None, required).bound(ETA)
    assert (bound.lower, bound.upper, bound.status) == (0, None, "unavailable")
    assert bound.reason == "no rows" + advice
    assert not counted(None, required).applies(ETA)
    assert counted(None, 0).bound(ETA).reason == "no rows"


@pytest.mark.parametrize(
    ("accept", "seen", "least", "expected"),
    [
        (("iid",), tally(45, 50), 0, [1, 1, 1, 1]),
        (("iid", "transfer"), tally(45, 50), 0, [2, 1, 1, 2]),
        (("iid", "transfer"), None, 0, [0, 1, 1, 1]),
        (("iid",), None, 0, [0, 1, 1, 1]),
        (("declared",), tally(45, 50), 0, [1, 1, 1, 1]),
        (("iid", "declared"), tally(45, 50), 0, [2, 2, 2, 1]),
        (ALL, tally(45, 50), 0, [3, 3, 3, 3]),
        # Transfer applies at its share, only at a larger one, and not at all.
        (ALL, tally(45, 50), ETA / 3, [3, 3, 3, 3]),
        (ALL, tally(45, 50), ETA / 2, [2, 2, 2, 0]),
        (("iid", "transfer"), tally(45, 50), ETA, [1, 1, 1, 0]),
        (ALL, tally(45, 50), 1, [2, 2, 2, 0]),
    ],
)
def test_the_accepted_bounds_share_eta(accept, seen, least, expected):
    assert parts(shared_bounds(bases(seen, least=least), accept, ETA)) == expected


def test_the_theorem_takes_its_own_share_without_the_sharp_bound():
    some = bases(tally(45, 50)) | {"sharp": Premise(0.6, least=1)}
    assert parts(shared_bounds(some, ALL, ETA)) == [3, 3, 0, 3]


def test_bounds_that_all_need_the_whole_of_eta_get_none_of_it():
    greedy = bases(least=ETA) | {"theorem": Premise(0.5, least=1), "sharp": Premise(0.6, least=ETA)}
    assert parts(shared_bounds(greedy, ALL, ETA)) == [0, 0, 0, 0]


def test_no_score_moves_a_share():
    usual = parts(shared_bounds(bases(tally(45, 50)), ALL, ETA))
    for successes, lower in product((0, 25, 50), (0.0, 0.99)):
        some = bases(tally(successes, 50), lower, lower, lower)
        assert parts(shared_bounds(some, ALL, ETA)) == usual


def test_the_accepted_bounds_never_spend_more_than_eta():
    needs = (0, ETA / 3, ETA / 2, ETA, 1)
    for paper, least, seen, kinds in product(needs, needs, (None, tally(45, 50)), range(8)):
        accept = [basis for at, basis in enumerate(ALL) if kinds >> at & 1]
        some = bases(seen, least=least)
        some |= {name: Premise(0.5, least=paper) for name in ("theorem", "sharp")}
        bounds = shared_bounds(some, accept, ETA)
        spent = {name: b.eta or 0 for name, b in bounds.items() if b.basis in accept}
        if "sharp" in spent:
            assert spent.pop("theorem") <= spent["sharp"]
        assert sum(spent.values()) <= 0.05 + 1e-15


class Lottery(Premise):
    """Wrong exactly when its uniform draw, held in `cost`, is below the η that it is given."""

    def bound(self, eta):
        return Premise(float(self.cost < eta), self.basis).bound(eta)


def test_the_exact_chance_that_the_best_of_the_bounds_is_wrong():
    draws, wrong = (np.arange(12) + 0.5) / 12, []
    for paper, transfer in product(draws, draws):
        some = {name: Lottery(0, cost=paper) for name in ("theorem", "sharp")}
        some |= {"measured": counted(None), "transfer": Lottery(0, "transfer", transfer)}
        bounds = shared_bounds(some, ALL, Fraction(1, 2))
        wrong.append(any(bound.lower for bound in bounds.values()))
    assert np.mean(wrong) == near(1 - (3 / 4) ** 2)


def statuses(some):
    return [bound.status for bound in shared_bounds(some, ("iid",), ETA).values()]


def test_a_bound_above_what_the_rows_allow_is_withdrawn():
    # No success in two rows leaves a rate of at most 1 − √0.05 = 0.77639….
    bounds = shared_bounds(bases(tally(0, 2), transfer=0.88888), ("iid",), ETA)
    assert [bound.lower for bound in bounds.values()] == [0, 0.5, 0.6, 0]
    assert bounds["transfer"].status == "withdrawn"
    assert bounds["transfer"].reason == (
        "its premises give 0.8888, but the held-out rows show at most 0.7764"
    )


def test_a_bound_at_the_ceiling_or_without_rows_stands():
    ceiling = counted(tally(25, 50)).bound(ETA).upper
    assert statuses(bases(tally(25, 50), transfer=ceiling)) == ["ok"] * 4
    assert statuses(bases(None, 1, 1, 1)) == ["unavailable", "ok", "ok", "ok"]


def test_the_rows_never_withdraw_their_own_bound():
    assert statuses(bases(tally(50, 50, (1, 50)), 0, 0, 0))[0] == "ok"


@pytest.mark.parametrize(("basis", "status"), [("declared", "withdrawn"), ("estimated", "ok")])
def test_declared_premises_that_fail_the_sharp_bound_fail_the_theorem_too(basis, status):
    some = bases(tally(25, 50), theorem=0.1, sharp=0.9, transfer=0.2, basis=basis)
    assert statuses(some) == ["ok", status, "withdrawn", "ok"]


def test_a_theorem_that_is_itself_contradicted_gives_its_own_figure():
    bounds = shared_bounds(bases(tally(25, 50), theorem=0.8, sharp=0.9), ("iid",), ETA)
    assert "give 0.8000" in bounds["theorem"].reason


@pytest.mark.parametrize("tenths", [1, 2, 3, 4, 5, 10])
def test_a_calibration_spends_the_least_share_that_its_rows_allow(tenths):
    share = ETA * tenths / 10
    fewest = int(np.ceil(np.log(float(share)) / np.log(0.99)))
    assert calibration_share(fewest, 0.99, ETA) == share
    assert tenths == 10 or calibration_share(fewest - 1, 0.99, ETA) > share


def test_a_calibration_leaves_a_tenth_of_the_rows_unless_the_confidence_needs_them():
    kept = [calibration_rows(rows, 0.99, ETA) for rows in (5_000, 586, 585, 450, 400, 368, 367)]
    assert kept == [528, 528, 459, 390, 368, 368, 299]
