"""Rows that were picked by score, or that taught a model, vouch for nothing."""

import numpy as np
import pytest
from audit_logs import embedded, labelled, patch, read, write
from plain import plain_fit

import certify
from certify import Columns, InputError
from certify.files.log import open_log

LOG, TRUTH = embedded(4_000)
LOG["id"] = [f"m{n}" for n in range(len(LOG))]
_TRAINING, _CLASSES = embedded(3_000, seed=1)
_ROWS = np.stack(_TRAINING.embedding)
EXAMPLES, LEGACY = _ROWS[_CLASSES == "c"][:10], _ROWS[_CLASSES != "c"]


def taught(log, **options):
    first = plain_fit(EXAMPLES, LEGACY, target="c")
    lines = labelled(certify.sample(first, log=log, rows=60, **options), TRUTH)
    return plain_fit(EXAMPLES, LEGACY, target="c", log=log, answers=lines, **options), lines


@pytest.fixture(scope="module")
def lesson():
    return taught(LOG)


def test_the_whole_prefix_is_left_out_however_the_log_comes_back(lesson):
    model, lines = lesson
    salt = lines[0]["tie"].split("-")[2][:8]
    order = open_log(LOG, Columns()).order.salted(salt).first(len(LOG)).tolist()
    after = set(LOG.id[order[order.index(lines[-1]["row"]) + 1 :]])
    after -= set(LOG.id[open_log(LOG, Columns()).order.first(1_000)])  # these gave the prevalence
    noisy = LOG.assign(embedding=[np.float16(row) for row in LOG.embedding])
    coarse = LOG.assign(embedding=[(2 * row).round() / 2 for row in LOG.embedding])
    for log in (LOG, LOG.sample(frac=1, random_state=0), noisy, coarse):
        result = certify.audit(model, log=log)
        assert result.observed.rows == len(after) < 3_000
        assert result.log.left_out == {"taught_the_model": len(LOG) - len(after)}
        assert {line["id"] for line in certify.sample(model, log=log, rows=500)} <= after


def test_a_fresh_log_loses_nothing(lesson):
    result = certify.audit(lesson[0], log=embedded(4_000, seed=2)[0].assign(id=LOG.id))
    assert (result.observed.rows, result.log.left_out, result.warnings) == (4_000, {}, ())


def test_the_same_rows_in_another_order_are_refused(lesson):
    with pytest.raises(InputError, match="another order"):
        certify.audit(lesson[0], log=LOG.drop(columns="id")[::-1])


def test_a_rounded_log_in_another_order_is_refused_and_a_part_of_it_is_doubted(lesson):
    log = LOG.drop(columns="id").assign(embedding=[np.float16(row) for row in LOG.embedding])
    with pytest.raises(InputError, match="another order"):
        certify.audit(lesson[0], log=log[::-1])
    assert certify.audit(lesson[0], log=log[::-5]).doubts == ("taught",)
    assert not certify.audit(lesson[0], log=log[::-5], independent_rows=True).doubts


def test_a_log_on_another_scale_is_doubted(lesson):
    log = embedded(4_000, seed=2)[0]
    log["embedding"] = [255 * row for row in log.embedding]
    doubted = certify.audit(lesson[0], log=log)
    assert "scale" in doubted.doubts
    assert "--same-encoder" in doubted.warnings[0]
    stated = certify.audit(lesson[0], log=log, same_encoder=True)
    assert (stated.doubts, stated.warnings) == ((), ())
    assert certify.verify(stated, lesson[0], log=log).differences == ()


def test_a_patch_that_waits_for_another_spelling_is_refused():
    with pytest.raises(InputError, match="'A' and 'a'"):
        certify.audit(patch(when_predicted="A", target="c"), log=LOG, prediction_column="old")


@pytest.fixture(scope="module")
def corrected():
    """A patch that learned to spare thirty lookalikes, those rows, and how it was fitted."""
    first = plain_fit(EXAMPLES, LEGACY, target="c")
    lines = [dict(line, correct="no") for line in certify.sample(first, log=LOG, rows=30)]
    options = {"target": "c", "kernel": "contrast", "prevalence": 0.01}
    options |= {"log": LOG, "answers": lines}
    model = plain_fit(EXAMPLES, LEGACY, **options)
    return model, np.stack(LOG.embedding[[line["row"] for line in lines]]), options


def test_a_few_answered_rows_among_the_legacy_rows_use_up_the_allowance(corrected):
    _, answered, options = corrected
    plain_fit(EXAMPLES, LEGACY[:600], **options)
    rows = np.concatenate([answered[:7], LEGACY[:600]])  # under a quarter of them
    with pytest.raises(InputError, match="repeat answered rows"):
        plain_fit(EXAMPLES, rows, **options)


def test_rows_that_taught_an_earlier_patch_use_up_the_allowance(corrected):
    model, answered, _ = corrected
    spared, fresh = answered[~model.fires(answered)], embedded(1_000, seed=3)
    rows = np.stack(fresh[0].embedding[fresh[1] != "c"])
    plain_fit(-EXAMPLES, rows, after=model)
    with pytest.raises(InputError, match="repeat answered rows"):
        plain_fit(-EXAMPLES, np.concatenate([np.float16(spared), rows]), after=model)


def test_the_sheet_that_taught_cannot_audit(lesson):
    with pytest.raises(InputError, match="another model"):
        certify.audit(lesson[0], log=LOG, answers=lesson[1])


def test_no_group_both_makes_and_vouches():
    log, columns = LOG.assign(user=np.arange(len(LOG)) // 2), Columns(group="user")
    model, lines = taught(log, columns=columns)
    later = certify.sample(model, log=log, columns=columns, rows=500)
    assert len(later)
    assert not {line["row"] // 2 for line in later} & {line["row"] // 2 for line in lines}
    grouped = plain_fit(EXAMPLES, LEGACY, target="c", legacy_groups=np.arange(len(LEGACY)) + 1_500)
    left_out = certify.audit(grouped, log=log, columns=columns).log.left_out
    assert left_out == {"group_made_the_model": 1_000}


def test_suspects_are_a_sheet_that_teaches_and_shows_no_recall(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    LOG.drop(columns="old").to_parquet("log.parquet")
    plain_fit(EXAMPLES, LEGACY, target="c").save("model.npz")
    arguments = ("check", "model.npz", "--legacy", "log.parquet")
    run(*arguments, "--suspects", "s.csv")
    lines = labelled(read("s.csv"), TRUTH)
    rows = [int(line["row"]) for line in lines]
    assert [(line["text"], line["proposed"]) for line in lines] == [
        (t, "c") for t in LOG.text[rows]
    ]
    write("s.csv", lines)
    assert "would be lost" in run(*arguments, "--suspects", "s.csv").stderr
    teaching = {"log": "log.parquet", "answers": "s.csv"}
    second = plain_fit(EXAMPLES, LEGACY, target="c", **teaching)
    assert second.provenance.record.taught.confirmed
    with pytest.raises(InputError, match="no row is left"):
        certify.audit(second, log="log.parquet")
    with pytest.raises(InputError, match="picked by its score"):
        certify.audit("model.npz", **teaching)
    np.save("found.npy", np.stack(LOG.embedding[rows]))
    LOG.loc[rows, ["embedding"]].assign(tie=[a["tie"] for a in lines]).to_parquet("joined.parquet")
    for given in ((*arguments[:2], "--new", "s.csv"), (*arguments, "--new", "found.npy")):
        assert "picked by their score" in run(*given).stderr
    with pytest.raises(InputError, match="picked by their score"):
        certify.check("model.npz", new="joined.parquet")
