import numpy as np
import pandas as pd
import pytest
from audit_logs import WIDTH, embedded, two_columns
from scipy.stats import kstest

from certify import Columns, InputError
from certify.files.log import open_log
from certify.files.log_order import Order, prefix_fields


def first(log, count=50, **columns):
    return open_log(log, Columns(**columns)).order.first(count)


def test_the_order_is_pinned():
    """Sheets and taught models would be void if it changed."""
    log = pd.DataFrame({"id": [f"m{n}" for n in range(99)], "who": np.arange(99) // 3})
    assert Order(99).first(5).tolist() == [54, 94, 9, 84, 13]
    assert first(log, 5).tolist() == [57, 65, 49, 29, 33]
    order = open_log(log, Columns(group="who")).order
    assert order.first(5, order.drawn()).tolist() == [2, 13, 66, 97, 17]


def test_the_order_is_a_fair_shuffle_across_runs_of_rows():
    count = 1_200_000
    order, rows = Order(count), np.arange(count)
    head = order.first(2_000)
    assert np.array_equal(head, np.argsort(order.places(rows))[:2_000])
    assert kstest(head / count, "uniform").pvalue > 0.01
    assert abs(np.corrcoef(head[1:], head[:-1])[0, 1]) < 0.07


def test_unique_ids_fix_the_order_whatever_the_file(tmp_path):
    log = two_columns()[0]
    shuffled = log.sample(frac=1, random_state=0).assign(text="something else")
    shuffled.to_csv(tmp_path / "log.csv", index=False)
    assert list(log.id[first(log)]) == list(shuffled.id.iloc[first(tmp_path / "log.csv")])


def test_ids_that_repeat_and_texts_do_not_order():
    log = two_columns()[0]
    by_number = Order(len(log)).first(50)
    twice = open_log(log.assign(id=["m1", *log.id[1:]]), Columns())
    assert np.array_equal(twice.by_row.first(50), by_number)
    assert np.array_equal(first(log.drop(columns="id"), ids=("text",)), by_number)


def test_one_fair_row_stands_for_each_group():
    log = pd.DataFrame({"user": np.repeat(np.arange(3_000), 3)})
    opened = open_log(log, Columns(group="user"))
    drawn = opened.order.drawn().reshape(-1, 3)
    assert (drawn.sum(axis=1) == 1).all()
    assert np.ptp(drawn.sum(axis=0)) < 150
    assert set(log.user[opened.order.first(99)].value_counts()) == {3}


def test_only_prose_is_taken_for_the_text():
    log = two_columns()[0].rename(columns={"text": "said"})
    log = log.assign(channel="mobile app", at=pd.date_range("2026", periods=len(log)).astype(str))
    roles = open_log(log, Columns(prediction="old"), candidate="new").columns
    assert (roles.ids, roles.texts, roles.shown) == (("id",), ("said",), ("said", "channel", "at"))


def test_a_prefix_reaches_the_last_row_used():
    log = open_log(embedded()[0], Columns(), width=WIDTH)
    head = log.order.first(40)
    prefix = prefix_fields(log.rows, log.order, head)
    assert set(np.flatnonzero(log.order.through(prefix["last_key"]))) == set(head)


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"prediction": "odl"}, {}, "no column 'odl' for --prediction-column"),
        ({}, {"show": ["body"]}, "no column 'body' for --show"),
        ({"prediction": "old"}, {"candidate": "OLD"}, "two roles"),
        ({"group": "user"}, {}, "no group in row 1"),
    ],
)
def test_refusals(columns, options, message):
    log = two_columns()[0].assign(user=["a", None] * 1_000)
    with pytest.raises(InputError, match=message):
        open_log(log, Columns(**columns), **options)
