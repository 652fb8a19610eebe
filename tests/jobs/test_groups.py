"""Rows that come in groups: which of them count, and how often the gate is then wrong."""

import json

import numpy as np
import pandas as pd
import pytest
from plain import plain_fit
from scipy.stats import beta, binom, norm
from worlds import axis_model, rows_scoring, traffic, users

import certify
from certify.jobs.check.new_rows import observe_patch
from certify.jobs.samples import Given, open_samples
from certify.report.summary import sentences
from certify.training.history import Memory


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def check(model, **options):
    return certify.check(model, episodes=20, **options)


def test_each_group_counts_once_however_many_rows_it_has(rng):
    new = rows_scoring(rng, 1_000, 10)  # one user sends all the rows that are caught
    found = check(axis_model(), new=new, new_groups=["busy"] * 1_000 + list("abcdefghij"))
    bound = found.recall.bounds["measured"]
    assert (found.verdict, bound.successes, bound.trials) == ("refuted", 1, 11)
    assert bound.upper == pytest.approx(beta.ppf(0.95, 2, 10))
    assert "equal weight" in str(found)
    assert "1,010 rows in 11 groups" in str(found)


@pytest.mark.parametrize("sizes", [[10] * 30, [1, 2, 3, 100] * 8], ids=["equal", "unequal"])
def test_a_recall_just_short_passes_at_most_eta_of_the_time(rng, sizes):
    models = [certify.load(axis_model())]
    settings = check(models).settings

    def passes(recall, grouped):
        rows, groups = users(rng, sizes, 3 + norm.ppf(recall))
        given = Given(rows, groups=groups if grouped else None)
        (sample,) = open_samples(models, Given(), given, certify.Columns()).new
        tally = observe_patch(Memory(models), 0, sample, 3.0, settings).counts[""]
        return binom.sf(tally.successes - 1, tally.trials, 0.8) <= 0.05

    assert sum(passes(0.799, True) for _ in range(300)) <= binom.ppf(0.999, 300, 0.05)
    assert sum(passes(0.799, False) for _ in range(100)) > 20
    assert sum(passes(0.98, True) for _ in range(50)) > 40


def test_a_column_a_file_and_a_key_give_the_same_groups(run, tmp_path, rng):
    (new, asking), (legacy, sending) = users(rng, [5] * 30, 6), users(rng, [3] * 400, -1)
    model, certificate = tmp_path / "model.npz", tmp_path / "certificate.json"
    np.savez(model, **axis_model())
    for name, rows, groups in (("new", new, asking), ("legacy", legacy, sending)):
        pd.DataFrame({"user": groups, "e": list(rows)}).to_parquet(tmp_path / f"{name}.parquet")
    files = "--new", tmp_path / "new.parquet", "--legacy", tmp_path / "legacy.parquet"
    result = run("check", model, *files, "--group-column", "user", "-o", certificate)
    assert result.exit_code == 0
    document = json.loads(certificate.read_text())
    assert document["observed"]["legacy_groups"] == {"rows": 1200, "groups": 400, "left_out": 0}
    assert document["sources"]["new"][0]["group"] == "user"
    assert "doubts" not in document

    rows = {"new": new, "new_groups": asking, "legacy": legacy, "legacy_groups": sending}
    assert check(axis_model(), **rows).to_dict()["observed"]["new"] == document["observed"]["new"]
    assert run("verify", certificate, model, *files, "--group-column", "user").exit_code == 0
    assert certify.verify(certificate, model, **rows).unchecked == ()
    assert not certify.verify(certificate, model, **rows | {"new_groups": np.arange(150)})


def test_a_group_column_that_no_rows_have_is_refused(rng):
    model = plain_fit(traffic(rng, 10, axis=0), traffic(rng, 1_000))
    with pytest.raises(certify.InputError, match="no file or frame with that column"):
        check(model, columns=certify.Columns(group="user"))


def test_a_trial_theta_is_calibrated_on_one_row_of_each_group(rng):
    legacy, groups = users(rng, [4] * 500)
    model = {key: value for key, value in axis_model().items() if key != "theta"}
    assert check(model, legacy=legacy, legacy_groups=groups).observed.calibration.trials == 500


@pytest.mark.parametrize("examples", [None, np.arange(5_000, 5_010)])
def test_groups_that_made_a_model_without_groups_do_not_vouch_for_it(rng, examples):
    legacy, groups = users(rng, [10] * 400)
    model = plain_fit(traffic(rng, 10, axis=0), legacy, support_groups=examples)
    found = check(model, legacy=legacy, legacy_groups=groups)
    assert (found.retention.verdict, found.observed.calibration) == ("undecided", None)
    assert found.observed.legacy.trials < 60


def test_a_monitor_keeps_each_groups_first_row_as_the_groups_grow(rng):
    legacy = np.concatenate([rows_scoring(rng, 0, 2_000), rows_scoring(rng, 2_000, 0)])
    groups = np.tile(np.arange(2_000), 2)
    early, late = (
        check(axis_model(), legacy=legacy[:n], legacy_groups=groups[:n], monitor=True)
        for n in (2_000, 4_000)
    )
    assert early.observed.legacy == late.observed.legacy
    assert "its first row" in str(late)
    assert "first message of each group" in sentences(late)[0]


def test_no_group_both_chooses_and_vouches(rng):
    legacy, sending = users(rng, rng.integers(1, 8, 1_200))
    support, new = traffic(rng, 10, axis=0), traffic(rng, 60, axis=0, shift=8)
    model = plain_fit(
        support, legacy, legacy_groups=sending, support_groups=np.arange(5_000, 5_010)
    )
    stored = check(model, new=new, new_groups=np.arange(5_000, 5_060))
    assert (stored.verdict, stored.doubts) == ("certified", ())
    assert (stored.observed.new["new"].trials, stored.observed.new_groups["new"].left_out) == (
        50,
        10,
    )

    whole = check(model, legacy=legacy, legacy_groups=sending).observed
    assert (whole.legacy, whole.calibration) == (
        stored.observed.legacy,
        stored.observed.calibration,
    )
    assert whole.legacy.trials + whole.legacy_groups.left_out == 1_200

    later = check(model, legacy=users(rng, [2] * 1_200)[0], legacy_groups=np.arange(2_400) // 2)
    assert (later.observed.thresholds_chosen, later.observed.calibration) == (1, None)
    assert later.observed.legacy.trials == whole.legacy.trials

    theirs = check(model, new=new, new_groups=model.legacy.groups[:60])
    assert theirs.observed.new_thresholds_chosen == 1
    assert theirs.recall.lower < 0.05 ** (1 / 60)
    assert check(model, new=new).doubts == ("clustered",)
    spent = check(model, new=new, new_groups=np.arange(60) % 10 + 5_000)
    assert "None of the 60 new rows" in " ".join(spent.warnings)


def test_a_group_that_holds_an_example_does_not_vouch_for_recall(rng):
    support = traffic(rng, 20, axis=0, shift=8)
    new = np.concatenate([support.round(6), *(support + traffic(rng, 20) / 5 for _ in range(9))])
    model = {"support": support, "kernel": "linear", "theta": 3}
    found = check(model, new=new, new_groups=np.arange(200) % 20)
    assert (found.observed.new["new"].successes, found.recall.verdict) == (0, "undecided")
    log = pd.DataFrame({"e": list(new), "user": np.arange(200) % 20})
    seen = certify.audit(model, log=log, columns=certify.Columns(group="user")).observed
    assert seen.seen_changed == seen.changed == 200


def test_users_who_gave_examples_still_count_against_theta(rng):
    legacy = traffic(rng, 1_000)
    legacy[:20, 0] += 8  # their other messages look like the new class too
    support = traffic(rng, 20, axis=0, shift=8)
    model = plain_fit(support, legacy, legacy_groups=np.arange(1_000), support_groups=np.arange(20))
    assert model.fires(legacy[:20]).sum() <= 3
    assert not np.isin(model.legacy.groups, np.arange(20)).any()


@pytest.mark.parametrize("how", ["rounded", "groups"])
def test_a_stack_knows_the_rows_that_set_an_earlier_theta_by_their_copies_and_groups(rng, how):
    legacy = traffic(rng, 8_000)
    again = legacy.astype(np.float16) if how == "rounded" else 0.9 * legacy
    groups = {"legacy_groups": np.arange(8_000)} if how == "groups" else {}
    first = plain_fit(traffic(rng, 10, axis=0), legacy, min_retention=0.997, **groups)
    second = plain_fit(traffic(rng, 10, axis=1), again, after=[first], **groups)
    found = check([first, second], min_recall=0)
    assert (found.verdict, found.observed.thresholds_chosen) == ("certified", 2)


def test_teaching_leaves_out_every_group_that_stood_as_early_in_the_log(rng):
    people = traffic(rng, 4_000)
    people[:80, 0] += 8  # these look like the new class, and are not
    support, columns = traffic(rng, 20, axis=0, shift=8), certify.Columns(group="user")

    def messages():
        return pd.DataFrame({"e": list(people + traffic(rng, 4_000) / 5), "user": np.arange(4_000)})

    log, first = messages(), axis_model(theta=5, support_labels=["new"])
    sheet = certify.sample(first, log=log, columns=columns, rows=30)
    for line in sheet:
        line["correct"] = "no"
    options = {"columns": columns, "target": "new", "prevalence": 0.05, "min_retention": 0.9}
    model = plain_fit(support, messages(), log=log, answers=sheet, **options)

    def lookalike_share(groups):
        return np.mean(groups < 80)

    assert lookalike_share(model.legacy.groups) == pytest.approx(0.02, abs=0.006)
    assert len(model.legacy.groups) < 2_200
    later = check(model, legacy=messages(), columns=columns).observed.legacy
    assert later.trials == model.legacy.count
