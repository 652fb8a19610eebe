"""Teaching a patch from answered sheets, and auditing it afterwards on the same log."""

import numpy as np
import pandas as pd
import pytest
from plain import plain_fit
from worlds import traffic

import certify
from certify import InputError
from certify.files.fingerprints import fingerprints

NEIGHBOUR = 4 * np.eye(6)[1]  # a class that the log has and the legacy rows lack


class World:
    def __init__(self, seed=0):
        rng = np.random.default_rng(seed)
        self.support, self.legacy = traffic(rng, 5, axis=0), traffic(rng, 1500)
        self.kind = rng.choice(3, 8000, p=[0.96, 0.025, 0.015])
        self.log = traffic(rng, 8000)
        self.log[self.kind > 0, 0] += 5
        self.log[self.kind == 2] += NEIGHBOUR

    def fit(self, **options):
        options = {"target": "refund", "prevalence": 0.02} | options
        return plain_fit(self.support, self.legacy, **options)

    def answered(self, model, rows=40, **options):
        sheet = certify.sample(model, log=self.log, rows=rows, **options)
        for line in sheet:
            line["correct"] = "yes" if self.kind[line["row"]] == 1 else "no"
        return sheet

    def net(self, model):
        fires = model.fires(self.log)
        return int((fires & (self.kind == 1)).sum() - (fires & (self.kind != 1)).sum())


@pytest.fixture(scope="module")
def world():
    return World()


@pytest.fixture(scope="module")
def sheet(world):
    return world.answered(world.fit())


@pytest.mark.parametrize("kernel", ["linear", "gaussian", "contrast"])
def test_confirmed_rows_become_examples_and_rejected_ones_count_against(world, kernel):
    first = world.fit(kernel=kernel)
    sheet = world.answered(first)
    taught = world.fit(kernel=kernel, log=world.log, answers=sheet)
    right = [line["row"] for line in sheet if line["correct"] == "yes"]
    np.testing.assert_array_equal(taught.corrector.support[5:], world.log[right])
    counts = taught.provenance.record.taught
    assert (counts.confirmed, counts.rejected) == (len(right), 40 - len(right))
    shown = fingerprints(world.log[[line["row"] for line in sheet]])
    assert set(taught.provenance.taught_prints) == set(shown)

    for line in sheet:
        line["correct"] = line["correct"].replace("no", "")
    uncorrected = world.fit(kernel=kernel, log=world.log, answers=sheet)
    assert world.net(taught) > max(world.net(uncorrected), world.net(first))
    fired = world.kind[taught.fires(world.log)]
    assert taught.provenance.record.expected.precision == pytest.approx(
        (fired == 1).mean(), abs=0.2
    )


def test_a_later_audit_leaves_out_the_whole_prefix_and_has_rows_left(world, sheet, tmp_path):
    world.fit(log=world.log, answers=sheet).save(tmp_path / "taught.npz")
    taught = certify.load(tmp_path / "taught.npz")
    assert taught.arrays["format"] == 2
    later = world.answered(taught)
    assert not {line["row"] for line in sheet} & {line["row"] for line in later}
    audit = certify.audit(taught, log=world.log, answers=later, min_retention=0)
    assert audit.verdict == "certified"
    # The sheet showed 40 of about 320 changed rows, so about an eighth of the log goes.
    assert 6400 < audit.observed.rows < 7500


def test_rows_that_gave_the_prevalence_are_left_out_too(world):
    model = world.fit(prevalence=None, log=world.log)
    assert model.provenance.record.prevalence == pytest.approx(0.04, rel=0.3)
    assert model.arrays["format"] == 1
    assert certify.audit(model, log=world.log).observed.rows == 6000


def test_examples_found_by_score_give_no_theorem_on_recall(world, sheet):
    new = traffic(np.random.default_rng(1), 200, axis=0)
    plain, taught = (
        certify.check(world.fit(**options), new=new, episodes=20).recall.bounds
        for options in ({}, {"log": world.log, "answers": sheet})
    )
    assert plain["theorem"].status != "unavailable" == taught["theorem"].status
    assert taught["measured"].status == "ok"


def test_a_sheet_from_before_the_class_was_named_teaches_it(world):
    sheet = world.answered(world.fit(target=None))
    named, unnamed = (world.fit(target=t, log=world.log, answers=sheet) for t in ("refund", None))
    assert (named.classes, named.theta) == (("refund",), unnamed.theta)


def test_a_label_moves_a_row_to_another_new_class(world):
    support = np.concatenate([world.support, world.support + NEIGHBOUR / 2])
    options = {"support_labels": ["refund"] * 5 + ["fee"] * 5, "prevalence": 0.04}
    sheet = certify.sample(plain_fit(support, world.legacy, **options), log=world.log)
    for line in sheet:
        line["label"] = ("other", "refund", "fee")[world.kind[line["row"]]]
    taught = plain_fit(support, world.legacy, log=world.log, answers=sheet, **options)
    truth = [line["label"] for line in sheet if line["label"] != "other"]
    assert taught.arrays["support_labels"][10:].tolist() == truth


def test_a_sheet_that_uses_up_the_log_is_reported(world):
    taught = world.fit(log=world.log, answers=world.answered(world.fit(), rows=1000))
    assert any("later log" in note for note in taught.notes)


def test_what_cannot_teach_is_refused(world, sheet):
    blank = certify.sample(world.fit(), log=world.log)
    for options, cause in (
        ({"answers": blank}, "no answers yet"),
        ({"answers": sheet, "target": None}, "has no name"),
        ({"answers": sheet, "log": World(1).log}, "another log"),
    ):
        with pytest.raises(InputError, match=cause):
            world.fit(**{"log": world.log} | options)
    with pytest.raises(InputError, match="both teach"):
        plain_fit(world.support, world.log, target="refund", log=world.log, answers=sheet)


def test_the_commands_teach_an_error_patch_from_training_rows(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)

    def save(name, rows, **columns):
        pd.DataFrame(rows).add_prefix("x").assign(**columns).to_csv(name, index=False)

    def animals(dogs):
        return traffic(rng, len(dogs)) + 4 * np.outer(dogs, np.eye(6)[0])

    dogs, mistaken = np.arange(200) % 2 == 1, rng.random(3000) < 0.1
    save("mistakes.csv", animals(np.ones(5)))
    save("train.csv", animals(2 * dogs), animal=np.where(dogs, "dog", "cat"))
    save("log.csv", animals(mistaken), answer="cat")
    fit = ["fit", "--support", "mistakes.csv", "--legacy", "train.csv", "--label-column", "animal"]
    fit += ["--when-predicted", "cat", "--target", "dog"]
    log = ["--log", "log.csv", "--prediction-column", "answer"]

    def label(model, name):
        assert run("sample", model, *log, "-o", name).exit_code == 0
        lines = pd.read_csv(name)
        lines.assign(label=np.where(mistaken[lines.row], "dog", "cat")).to_csv(name, index=False)

    assert "certify sample" in run(*fit, "-o", "first.npz").stdout
    label("first.npz", "a.csv")
    assert "confirmed" in run(*fit, *log, "--answers", "a.csv", "-o", "second.npz").stdout
    assert certify.load("second.npz").corrector.shots > 25
    label("second.npz", "b.csv")
    assert (
        run("audit", "second.npz", *log, "--answers", "b.csv", "--min-retention", 0.9).exit_code
        == 0
    )
