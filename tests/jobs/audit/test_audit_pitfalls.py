"""Ordinary logs on which a careless audit would pass a bad change, or lose its labels."""

import numpy as np
import pandas as pd
import pytest
from audit_logs import COLUMNS, FLAGS, embedded, labelled, patch, read, two_columns, write
from plain import plain_fit

import certify
from certify import Columns, InputError


def audited(model, log, truth, rows=40, **options):
    options = options if model else COLUMNS | options
    sheet = certify.sample(model, log=log, rows=rows, **options)
    return certify.audit(model, log=log, answers=labelled(sheet, truth), **options)


def asked(log, model=None, rows=40, **options):
    sheet = certify.sample(model, log=log, rows=rows, **(options if model else COLUMNS | options))
    return [line["row"] for line in sheet]


@pytest.mark.parametrize(
    "other",
    [
        {"image": [f"{n}.png" for n in range(300)]},
        {"image": [bytes([n % 256, n // 256]) for n in range(300)]},
        {"amount": np.arange(300) / 4},
        {"embedding": list(np.eye(300, dtype=np.float32))},
    ],
)
def test_one_prompt_beside_anything_that_differs_is_asked_each_time(other):
    log, truth = two_columns(fixed=60, rows=300)
    result = audited(None, log.assign(text="What is in this picture?", **other), truth)
    assert (result.labels, result.observed.counted, result.verdict) == (40, 40, "certified")


@pytest.mark.parametrize("text", ["[voice note]", "<image>", "***", "", " (no text) "])
def test_a_placeholder_shares_no_answer(text):
    log = two_columns()[0]
    log.loc[:59, "text"] = text
    assert len(asked(log)) == 40


def test_a_text_that_the_classifier_answers_in_two_ways_shares_no_answer():
    log = two_columns()[0]
    log.loc[:99, "text"] = "voice note"
    assert len(asked(log)) == 40


def test_masked_texts_are_told_apart_by_their_embeddings_unless_the_user_says_otherwise():
    log, truth = embedded()
    log["text"] = "this was redacted"
    assert audited(patch(), log, truth).labels == 40
    widened = audited(patch(), log, truth, text_column="text")
    assert (widened.labels, widened.verdict, widened.doubts) == (1, "undecided", ("repeats",))


@pytest.mark.parametrize(
    "copied",
    [
        lambda log: log,
        lambda log: log.drop(columns="id"),
        lambda log: log.assign(id=np.arange(len(log))),
        lambda log: log.drop(columns="id").assign(latency=np.arange(len(log))),
        lambda log: log.drop(columns="id").assign(vector=[[1.0, 2.0]] * len(log)),
    ],
)
def test_three_fixes_logged_five_times_do_not_pass(copied):
    log, truth = two_columns(fixed=3, rows=100)
    log = copied(pd.concat([log] * 5, ignore_index=True))
    result = audited(None, log, truth * 5)
    assert (result.verdict, result.observed.fixed) == ("undecided", 15)
    assert "--independent-rows" in " ".join(result.warnings + result.next_steps)
    assert audited(None, log, truth * 5, independent_rows=True).verdict == "certified"


@pytest.mark.parametrize("column", ["image", "request", "timestamp", "date", "score"])
def test_copies_with_no_text_are_known_by_any_column(column):
    log, truth = two_columns(fixed=3, rows=100)
    log = pd.concat([log.drop(columns=["id", "text"]).assign(**{column: range(100)})] * 5)
    assert audited(None, log, truth * 5).doubts == ("repeats",)


@pytest.mark.parametrize("columns", [["text", "embedding"], ["embedding"]])
def test_copies_that_were_encoded_again_do_not_pass(columns):
    log, truth = embedded(rows=100)
    log = pd.concat([log[columns]] * 5, ignore_index=True)
    noise = 1e-6 * np.random.default_rng(0).normal(size=(500, 8))
    log["embedding"] = list(np.stack(log.embedding) + noise)
    assert audited(patch(), log, [*truth] * 5).doubts == ("repeats",)


@pytest.mark.parametrize(
    ("name", "form"), [("sender", "{}"), ("cust_no", "{}"), ("orgid", "{}"), ("who", "p{}@x.org")]
)
def test_users_under_other_names_are_found(name, form):
    log, truth = two_columns(fixed=40)
    users = {"session_id": log.index, name: [form.format(n // 15) for n in log.index]}
    result = audited(None, log.assign(**users), truth)
    assert (result.verdict, result.log.columns.group) == ("undecided", name)


def test_categories_times_and_scores_are_no_groups():
    (log, truth), draw = two_columns(), np.random.default_rng(0).integers(1, 29, size=2_000)
    day, price = ([form.format(n) for n in draw] for form in ("2025-01-{:02}", "${}0.00"))
    log = log.assign(day=day, price=price, latency=draw, client=np.where(draw > 9, "web", "app"))
    result = audited(None, log, truth)
    assert (result.verdict, result.log.columns.group, result.repeats) == ("certified", None, ())


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("tag", "{:02}.01.2025"),
        ("sent", "{:02}-Jan-2025"),
        ("slot", "12:{:02}"),
        ("period", "2025-W{:02}"),
        ("release", "4.12.1{:02}"),
        ("took", "10{:02}ms"),
        ("language_id", "{}"),
        ("turn_number", "{}"),
    ],
)
def test_no_date_version_or_category_takes_the_place_of_the_users(name, form):
    (log, truth), draw = two_columns(fixed=40), np.random.default_rng(0).integers(1, 29, size=2_000)
    log = log.assign(**{name: [form.format(n) for n in draw]})
    assert audited(None, log, truth).log.columns.group is None
    result = audited(None, log.assign(email=log.index // 15, shop_id=draw), truth)
    assert (result.verdict, result.log.columns.group) == ("undecided", "email")


@pytest.mark.parametrize("name", ["confidence", "language"])
def test_a_change_to_every_row_of_a_score_or_a_category_is_no_sign_of_copies(name):
    log, truth = two_columns(fixed=40)
    values = np.where(log.old != log.new, log.index % 3, 3 + log.index % 40)
    assert audited(None, log.assign(**{name: values}), truth).verdict == "certified"


def test_a_column_of_the_new_answers_is_no_sign_of_copies():
    log, truth = two_columns(fixed=40)
    served = np.where(log.old != log.new, log.new, "topic " + (log.index % 40).astype(str))
    assert audited(None, log.assign(served=served), truth).verdict == "certified"


@pytest.mark.parametrize("ids", [True, False])
@pytest.mark.parametrize("model", [None, patch()])
def test_a_sheet_outlives_rows_at_the_top(model, ids):
    log, truth = embedded() if model else two_columns(fixed=200, broken=40)
    log = log.assign(id=log.index) if ids else log.drop(columns="id", errors="ignore")
    options = {} if model else COLUMNS
    lines = labelled(certify.sample(model, log=log[50:], **options), truth[50:])
    before, after = (certify.audit(model, log=a, answers=lines, **options) for a in (log[50:], log))
    assert (after.outcomes, after.net_gain) == (before.outcomes, before.net_gain)
    assert after.log.left_out == {"added_after_the_sheet": 50}
    assert certify.verify(after, model, log=log, answers=lines).differences == ()
    more = (certify.sample(model, log=a, answers=lines, **options) for a in (log[50:], log))
    assert next(more).lines == next(more).lines


def test_enough_fixes_pass_however_often_they_are_logged():
    log, truth = two_columns(fixed=12, rows=100)
    for each in (log, log.drop(columns="id")):
        assert audited(None, pd.concat([each] * 5), truth * 5).verdict == "certified"


def test_the_classifiers_own_answers_are_used_unasked():
    log, truth = embedded()
    result = audited(patch(), log.drop(columns="old").assign(Predicted=truth), truth)
    assert (result.observed.fixed, result.log.columns.prediction) == (0, "Predicted")
    assert "without being named: 'Predicted'" in " ".join(str(result).split())


@pytest.mark.parametrize("spelt", [str, str.upper, "{}.".format, '{{"intent": "{}"}}'.format])
def test_a_column_that_may_hold_them_must_be_named(spelt):
    log, truth = embedded()
    with pytest.raises(InputError, match=r"'old'.*--prediction-column"):
        certify.sample(patch(), log=log.assign(old=list(map(spelt, truth))), show="text")


def test_only_a_name_that_says_so_is_taken_for_the_true_classes():
    log, truth = embedded()
    for columns in ({"vendor_label": truth}, {"label": truth, "score": 0.9}):
        with pytest.raises(InputError, match=r"label'.*--prediction-column"):
            certify.sample(patch(), log=log.assign(**columns))
    assert len(certify.sample(patch(), log=log.assign(label=truth, true_intent=truth))) == 30


def test_a_mended_change_meets_other_rows():
    log, truth = two_columns(fixed=180, broken=220)
    first = asked(log)
    broken = [row for row in first if truth[row] != "refund"]
    log.loc[broken, "new"] = "billing"
    assert len(set(asked(log)) & set(first)) < 8
    log = embedded()[0]
    assert asked(log, patch(theta=4.0), 10) != asked(log, patch(theta=4.001), 10)


@pytest.mark.parametrize("columns", [["text", "embedding"], ["embedding"]])
def test_a_patch_keeps_its_order_as_a_log_without_ids_grows_at_the_top(columns):
    log = embedded()[0][columns]
    earlier = [row + 300 for row in asked(log[300:], patch())]
    still = [row for row in asked(log, patch()) if row >= 300]
    assert still == earlier[: len(still)]


def test_the_gain_on_the_log_is_exact_once_every_changed_row_is_labelled():
    log, truth = two_columns(fixed=5, broken=1, neither=2)
    result = audited(None, log, truth)
    assert result.to_dict()["log_gain"] == pytest.approx(
        dict.fromkeys(("lower", "upper", "estimate"), 4 / 2_000)
    )
    assert result.verdict == "undecided"
    assert "helps on this log" in str(result)
    blank = certify.audit(log=log, **COLUMNS).log_gain
    assert (blank.lower, blank.upper) == pytest.approx((-8 / 2_000, 8 / 2_000))


@pytest.mark.parametrize("name", ["user_id", "userId", "Customer ID", "session_id"])
def test_one_busy_user_is_one_voice_unasked(name):
    log, truth = two_columns(fixed=200)
    log[name] = ["busy"] * 200 + [f"u{n}" for n in range(1_800)]
    result = audited(None, log, truth)
    assert (result.verdict, result.log.columns.group) == ("undecided", name)
    assert (result.net_gain.verdict, result.observed.rows) == ("certified", 2_000)
    assert audited(None, log, truth, independent_rows=True).verdict == "certified"


def test_harm_to_heavy_users_is_refuted():
    log, truth = two_columns(fixed=90, broken=400)
    log["who"] = np.r_[np.arange(90), 90 + np.arange(1_910) // 40]
    result = audited(None, log, truth, rows=150, columns=Columns(group="who"))
    assert (result.verdict, result.typical_group.verdict) == ("refuted", "certified")


def test_a_grouped_audit_uses_every_touched_user_and_is_recounted(run, tmp_path):
    log, truth = two_columns(fixed=76, broken=4)
    log.assign(user_id=np.arange(2_000) % 140).to_csv(path := tmp_path / "log.csv", index=False)
    common, sheet = ("--log", path, *FLAGS), tmp_path / "sheet.csv"
    assert "80 of the 140 groups" in " ".join(run("sample", *common, "-o", sheet).stdout.split())
    write(sheet, labelled(read(sheet), truth))
    assert run("audit", *common, "--answers", sheet, "-o", tmp_path / "a.json").exit_code == 0
    assert run("verify", tmp_path / "a.json", "--log", path, "--answers", sheet).exit_code == 0


def test_a_users_place_in_the_queue_does_not_depend_on_their_rows():
    """Half of the users have nine changed rows and half have one, all of which break."""
    users = np.repeat(np.arange(400), [9] * 200 + [1] * 200)
    log, truth = two_columns(fixed=1_800, broken=200, rows=2_000)
    result = audited(None, log.assign(user_id=users), truth, rows=300)
    by_row, by_group = (
        np.mean([result.outcomes[at] == "b" for at in order])
        for order in (result.groups.by_row, result.groups.by_group)
    )
    assert (by_row, by_group) == (pytest.approx(0.1, abs=0.06), pytest.approx(0.5, abs=0.12))


def test_a_grouped_model_needs_the_logs_groups():
    (log, truth), (training, classes) = embedded(), embedded(seed=1)
    rows = np.stack(training.embedding)
    legacy = rows[classes != "c"]
    groups = {"legacy_groups": np.arange(len(legacy)), "min_retention": 0.995}
    model = plain_fit(rows[classes == "c"][:10], legacy, target="c", **groups)
    options = {"rows": 60, "prediction_column": "old"}
    result = audited(model, log, truth, **options)
    assert (result.net_gain.verdict, result.doubts) == ("certified", ("groups",))
    assert result.verdict == "undecided"
    assert not audited(model, log, truth, independent_rows=True, **options).doubts


@pytest.mark.parametrize("ids", [True, False])
@pytest.mark.parametrize("model", [None, patch()])
def test_a_sheet_outlives_more_rows_and_more_columns(model, ids):
    log, truth = embedded() if model else two_columns()
    log = log.assign(id=log.index) if ids else log.drop(columns="id", errors="ignore")
    options = {} if model else COLUMNS
    lines = labelled(certify.sample(model, log=log[:-5], **options), truth)
    before = certify.audit(model, log=log[:-5], answers=lines, **options)
    wider = log.assign(summary=[f"they wrote about thing {n}" for n in log.index])
    for later in (log, wider[:-5], wider):
        result = certify.audit(model, log=later, answers=lines, **options)
        assert (result.outcomes, result.net_gain) == (before.outcomes, before.net_gain)
    assert result.log.left_out == {"added_after_the_sheet": 5}
    assert certify.verify(result, model, log=wider, answers=lines).differences == ()


@pytest.mark.parametrize("form", ["user{}-1767225686-81219442", "r{}-1767225686-81219442"])
def test_ids_that_look_like_ties(form, tmp_path):
    log, truth = two_columns()
    log["id"] = [form.format(n) for n in log.index]
    certify.sample(log=log, **COLUMNS, output=(sheet := tmp_path / "sheet.csv"))
    write(sheet, labelled(read(sheet), truth))
    assert certify.audit(log=log, **COLUMNS, answers=sheet).labels == 30
