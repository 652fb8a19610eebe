"""The ledger's rules, on names alone. test_groups.py has the pick of one row from each group."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from certify.gate.ledger import Ledger, Lineage, Role
from certify.record.fit import Calibration

PLAN = Calibration(rank=3, trials=4)
EXAMPLE, ASIDE, ORIGIN, TAUGHT = 1, 2, 3, 4
STORED, FRESH = [10, 11, 12, 13], list(range(100, 120))
EVERY = ("support", "legacy", "log")
LETTERS = {".": "FRESH", "r": "REPEAT", "!": "LOST", "g": "SAME_GROUP", "u": "USED_GROUP"}
LETTERS |= {"a": "SET_ASIDE", "t": "TAUGHT"}


def keys(values):
    return np.array(values, np.uint64)


def flags(text):
    return np.array([letter == "x" for letter in text])


def lineage(stored=STORED, aside=(ASIDE,), **changes):
    fields = {"examples": [EXAMPLE], "origin": [ORIGIN], "taught": [TAUGHT]}
    fields |= {"chose_theta": True, "calibration": PLAN, "mends": True} | changes
    return Lineage(
        legacy=keys([*aside, *stored]),
        is_stored=np.arange(len(aside) + len(stored)) >= len(aside),
        **{name: keys(value) if type(value) is list else value for name, value in fields.items()},
    )


def roles(ledger):
    letters = {Role[name]: letter for letter, name in LETTERS.items()}
    return "".join(letters[role] for role in ledger.roles)


def legacy(names, *lineages, groups=None, **stated):
    """Each row's role as a letter, the patches whose θ the rows chose, and the calibration."""
    ledger = Ledger(lineages or [lineage()], len(names), groups and keys(groups), **stated)
    if groups:
        ledger.pick_from_groups(ledger.counted)
    ledger.enter_legacy(keys(names))
    return roles(ledger), ledger.tuned, ledger.calibration


def test_a_role_only_worsens_and_the_first_reason_to_leave_a_row_out_stands():
    ledger = Ledger([], 5)
    for rows, role in (
        ("..x..", Role.LOST),
        ("...x.", Role.SAME_GROUP),
        (".xxxx", Role.REPEAT),
        ("...xx", Role.TAUGHT),
        ("....x", Role.USED_GROUP),
    ):
        ledger.mark(flags(rows), role)
    assert roles(ledger) == ".r!gt"
    assert ledger.counted.tolist() == [True, True, True, False, False]
    assert ledger.repeats.tolist() == [False, True, True]


def test_the_makers_are_all_rows_but_stored_ones_that_chose_nothing():
    assert sorted(lineage().makers) == [1, 2, 3, 4, *STORED]
    assert sorted(lineage(chose_theta=False).makers) == [1, 2, 3, 4]
    assert not len(Lineage().makers)


def test_fresh_rows_chose_nothing():
    assert legacy(FRESH) == legacy(FRESH, Lineage()) == ("." * 20, set(), None)


@pytest.mark.parametrize("independent", [False, True])
def test_the_stored_rows_in_any_order_chose_theta_at_the_rank(independent):
    assert legacy(STORED[::-1], independent=independent) == ("....", {0}, PLAN)
    assert legacy(STORED, lineage(chose_theta=False, calibration=None)) == ("....", set(), None)


def test_the_whole_file_that_fit_had_is_split_again():
    assert legacy([11, ASIDE, 10, 13, 12]) == (".a...", {0}, PLAN)
    assert legacy([10, 10, 11], lineage([10, 11], aside=[10])) == ("a..", {0}, PLAN)
    assert legacy([ASIDE], lineage([])) == ("a", set(), None)


def test_among_the_stored_rows_only_an_error_patchs_example_is_a_repeat():
    rows = [EXAMPLE, ASIDE, TAUGHT, *STORED]
    assert legacy(rows, lineage(rows)) == ("r......", {0}, PLAN)
    assert legacy(rows, lineage(rows, mends=False)) == (".......", {0}, PLAN)


@pytest.mark.parametrize("rows", [STORED[1:], [*STORED, 10], [*STORED[1:], 11], [*STORED, 100]])
def test_a_row_more_or_fewer_forfeits_the_rank(rows):
    assert legacy(rows) == ("." * len(rows), {0}, None)


def test_up_to_a_quarter_of_stored_rows_are_repeats_and_more_count_as_tuning():
    seen = [EXAMPLE, ASIDE, ORIGIN, *STORED]
    assert legacy(seen + FRESH[:9]) == ("r" * 7 + "." * 9, set(), None)
    assert legacy(seen + FRESH[:8]) == ("rrr" + "." * 12, {0}, None)


@pytest.mark.parametrize("fresh", [FRESH, FRESH[:1]])
def test_stored_rows_that_chose_nothing_may_vouch(fresh):
    found, tuned, _ = legacy([ASIDE, *STORED, *fresh], lineage(chose_theta=False))
    assert (found.rstrip("."), tuned) == ("r", set())


def test_a_taught_row_is_lost_once_and_takes_its_group_with_it():
    assert legacy([TAUGHT, 100, TAUGHT])[0] == "!.r"
    found = legacy([100, TAUGHT, 101], lineage(grouped=EVERY), groups=[7, 7, 8], stream=True)
    assert found[0] == "!g."


def test_rows_stated_to_be_independent_are_taken_at_their_word():
    assert legacy([EXAMPLE, ASIDE, TAUGHT, *STORED], independent=True) == ("." * 7, set(), None)


def test_a_stack_adds_up_its_thresholds_and_its_repeats():
    first, other = lineage(examples=[10]), lineage(FRESH, examples=[11])
    overlapping = lineage([10, 11, 50], aside=[12])
    assert legacy(STORED, first, other, overlapping, lineage()) == ("rrr.", {0, 2, 3}, PLAN)
    assert legacy(STORED, lineage(), lineage(calibration=None)) == ("....", {0, 1}, None)


def test_in_a_stream_a_stored_input_may_grow_to_any_share():
    rows = [10] * 50 + FRESH
    assert legacy(rows, stream=True) == ("r" * 50 + "." * 20, set(), None)
    assert legacy(rows) == ("." * 70, {0}, None)


values = st.lists(st.integers(10, 25), min_size=1, max_size=16)


@given(values, values, st.booleans())
def test_a_row_that_chose_theta_is_always_paid_for(stored, rows, stream):
    found, tuned, plan = legacy(rows, lineage(stored), stream=stream)
    shared, same = [row for row in rows if row in stored], sorted(rows) == sorted(stored)
    leaks = (Counter(rows) & Counter(stored)).total() if stream else len(shared)
    assert bool(tuned) == (same or 4 * leaks > len(rows))
    assert found == "".join("r" if row in stored and not tuned else "." for row in rows)
    assert plan == (PLAN if same else None)


@pytest.mark.parametrize(("names", "plan"), [(FRESH[:4], PLAN), ([ASIDE, *FRESH[:3]], None)])
def test_a_trial_theta_has_its_rank_only_on_fresh_rows(names, plan):
    ledger = Ledger([Lineage(), lineage()], 4)
    ledger.enter_legacy(keys(names))
    ledger.enter_trial(PLAN)
    assert (ledger.tuned, ledger.calibration) == ({1}, plan)


@pytest.mark.parametrize(
    ("groups", "expected", "tuned", "left_out"),
    [([1, 1, 2, 7, 8, 9], "ugu...", set(), 2), ([1, 1, 2, 7, 8, 8], "ug...g", {1}, 1)],
)
def test_groups_that_set_theta_are_left_out_unless_they_are_many(groups, expected, tuned, left_out):
    stack = Lineage(shaping_groups=keys([1])), Lineage(theta_groups=keys([1, 2]))
    ledger = Ledger(stack, 6, keys(groups), stream=True)
    found = ledger.pick_from_groups(ledger.counted)
    assert (roles(ledger), ledger.tuned) == (expected, tuned)
    assert (found.rows, found.groups, found.left_out) == (6, len(set(groups)), left_out)


def test_each_new_class_has_a_row_of_each_of_its_groups():
    ledger = Ledger([], 5, keys([7, 7, 7, 7, 8]), stream=True)
    sizes = [ledger.pick_from_groups(flags(rows)).rows for rows in ("xx...", "..xxx")]
    assert (roles(ledger), sizes) == (".g.g.", [2, 3])


def test_only_a_stream_takes_each_groups_first_row():
    ledger = Ledger([], 40, keys(np.arange(40) % 10))
    ledger.pick_from_groups(ledger.counted)
    assert ledger.counted.sum() == 10 > ledger.counted[:10].sum()


@pytest.mark.parametrize(
    ("held", "sample", "role"),
    [(EXAMPLE, "support", "r"), (ASIDE, "legacy", "r"), (10, "legacy", "r"), (TAUGHT, "log", "!")],
)
def test_a_group_that_holds_a_row_which_came_without_groups_is_a_repeat(held, sample, role):
    names, groups = [100, held, *FRESH[1:5]], [7, 7, 20, 21, 22, 23]
    for grouped, expected in (
        (set(EVERY) - {sample}, role),
        ({sample}, "!" if role == "!" else "."),
    ):
        found = legacy(names, lineage(grouped=grouped), groups=groups, stream=True)
        assert found == (f"{expected}g....", set(), None)


def test_groups_that_hold_many_stored_rows_chose_theta():
    assert legacy([100, 10, 101], groups=[7, 7, 8], stream=True) == (".g.", {0}, None)


def test_the_rank_stands_with_groups_unless_one_of_them_holds_an_example():
    groups = [5, 6, 7, 8, 8]
    assert legacy([*STORED, 100], groups=groups, stream=True) == ("....g", {0}, PLAN)
    assert legacy([*STORED, EXAMPLE], groups=groups, stream=True) == ("...rg", {0}, None)


def new(names, copies=None, groups=None, grouped=(), **stated):
    stack = Lineage(examples=keys([100])), lineage(grouped=grouped)
    ledger = Ledger(stack, len(names), groups and keys(groups), stream=True, **stated)
    if groups:
        ledger.pick_from_groups(ledger.counted)
    ledger.enter_new(1, keys(names), flags(copies or "." * len(names)))
    return roles(ledger)


def test_a_new_row_is_a_repeat_of_what_made_its_own_patch_or_of_an_earlier_row():
    names = [EXAMPLE, ORIGIN, TAUGHT, ASIDE, 10, 100, 100, 101]
    assert new(names, ".......x") == "rrr...rr"
    assert new(names, ".......x", independent=True) == "........"


def test_new_rows_in_groups():
    rows = {"names": [100, EXAMPLE, 101, 102, 102], "groups": [7, 7, 8, 8, 9]}
    assert new(**rows) == "rg.g."
    assert new(**rows, grouped=("support",)) == ".g.g."


def log(*lineages, groups=None, taught="......", made="......", changed="xxxxxx", drawn=None):
    ledger = Ledger(lineages, 6, groups and keys(groups))
    parts = [flags(taught)] * len(lineages)
    stayed = ledger.enter_log(parts, flags(made), flags(changed), drawn and flags(drawn))
    return roles(ledger), stayed


def test_a_log_loses_the_part_that_taught_and_its_makers_are_repeats():
    used = Lineage(shaping_groups=keys([1]))
    assert log(used, taught="xx....", made=".xx...") == ("ttr...", [])


def test_groups_that_gave_legacy_rows_stay_in_a_log_only_if_they_are_most_of_it():
    used = lineage(close_groups=[1], shaping_groups=[1, 2], theta_groups=[3], grouped=EVERY)
    assert log(used, groups=[1, 1, 2, 3, 8, 9]) == ("uuuu..", [])
    assert log(Lineage(), used, groups=[1, 2, 2, 3, 8, 9]) == ("u.....", [1])
    assert log(used, groups=[1, 2, 2, 3, 8, 8], drawn="xx.xx.") == ("uuuu.g", [])


def test_a_changed_maker_gives_its_group_away_if_the_examples_had_none():
    rows = {"groups": [1, 1, 2, 2, 3, 3], "made": "x.x...", "changed": "x....x"}
    assert log(Lineage(), lineage(grouped=EVERY), **rows)[0] == "rrr..."
    assert log(lineage(grouped=EVERY), **rows)[0] == "r.r..."


def test_a_file_with_groups_is_never_split_again_by_its_rows():
    found = legacy([ASIDE, *STORED], lineage(grouped=EVERY), groups=[5, 6, 7, 8, 9])
    assert found == ("r....", {0}, None)


def test_the_examples_of_a_new_class_are_no_legacy_rows_and_give_no_group_away():
    plain = Lineage(examples=keys([EXAMPLE]), legacy=keys([10]), is_stored=flags("x"))
    assert legacy([EXAMPLE, 10], plain) == ("..", set(), None)
    assert legacy([100, EXAMPLE, 101], plain, groups=[7, 7, 8], stream=True)[0] == ".g."
