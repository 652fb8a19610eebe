"""Any two systems, each class, a judge, recall, and two labellers."""

import json

import numpy as np
import pandas as pd
import pytest
from audit_logs import COLUMNS, FLAGS, WIDTH, embedded, labelled, patch, read, two_columns, write

import certify
from certify import Columns, InputError
from certify.record.parts import checksum
from certify.report.certificate import render

OLD = {"prediction_column": "old"}
GOOD, HARMFUL = patch(), patch(1, "d", 10.0)


def audited(model, truth, rows=30, **options):
    sheet = labelled(certify.sample(model, rows=rows, **options), truth)
    return certify.audit(model, answers=sheet, **options), sheet


def forged(certificate, **fields):
    document = certificate.to_dict() | fields
    return document | {"checksum": checksum(document)}


def test_an_earlier_patch_does_not_carry_a_harmful_one():
    log, truth = embedded()
    stack, _ = audited([GOOD, HARMFUL], truth, 100, log=log, **OLD)
    assert stack.verdict == "certified"
    assert "changed to 'd', more broke" in " ".join(str(stack).split())
    own, sheet = audited([GOOD, HARMFUL], truth, log=log, baseline=GOOD, **OLD)
    assert own.verdict == "refuted"
    assert own.observed.changed == (np.stack(log.embedding)[:, 1] >= 10).sum()
    assert {line["proposed"] for line in sheet} == {"d"}
    with pytest.raises(InputError, match="another model or change"):
        certify.audit([GOOD, HARMFUL], log=log, answers=sheet, **OLD)
    given = {"log": log, "answers": sheet}
    assert certify.verify(own, [GOOD, HARMFUL], baseline=GOOD, **given)
    for baseline in (None, HARMFUL):
        found = certify.verify(own, [GOOD, HARMFUL], baseline=baseline, **given)
        assert [each.field for each in found.differences] == ["baseline"]


@pytest.mark.parametrize(
    ("baseline", "models", "candidate"),
    [
        ([patch(theta=8.0)], [GOOD], None),
        ([GOOD, HARMFUL], [GOOD], None),
        ([HARMFUL], [], None),
        ([patch(theta=8.0), HARMFUL], [], "new"),
        ([], [patch(theta=9.0)], "new"),
        ([GOOD, HARMFUL], [patch(0, target="b", when_predicted="a", theta=10.5)], "new"),
    ],
)
def test_the_gain_between_two_systems_is_that_of_serving_them(baseline, models, candidate):
    log, truth = embedded()
    rows = np.stack(log.embedding)
    log = log.assign(gold=truth, new=np.where(np.arange(len(log)) % 200, truth, "a"))

    def served(column, patches):
        answers = log[column].to_numpy()
        for model in map(certify.load, patches):
            answers = np.where(model.fires(rows, answers), model.outputs[0], answers)
        return answers

    before, after = served("old", baseline), served(candidate or "old", models)
    named = {"candidate_column": candidate, "columns": Columns(label="gold"), **OLD}
    found = certify.audit(models, baseline=baseline, log=log, **named)
    gain = np.mean(after == truth) - np.mean(before == truth)
    assert found.log_gain.lower == pytest.approx(gain) == found.log_gain.upper
    changed = {each.name: each.changed for each in found.classes if each.changed}
    assert changed == pd.Series(after[before != after]).value_counts().to_dict()
    assert certify.verify(found, models or None, baseline=baseline, log=log)


def test_a_row_at_a_shared_threshold_is_no_change():
    log, _ = embedded()
    log.at[0, "embedding"] = np.float32(4 * np.eye(WIDTH)[2])
    options = {"log": log, "answers": [], **OLD}
    assert (
        certify.audit([GOOD, patch(1, "d", 99.0)], baseline=GOOD, **options).observed.changed == 0
    )


def test_without_predictions_a_baseline_gives_the_current_answer_where_it_fires():
    log, _ = embedded()
    sheet = certify.sample([GOOD, patch(2, "e", 1.5)], baseline=GOOD, log=log.drop(columns="old"))
    assert {line["current"] for line in sheet} == {"", "c"}


def test_a_renamed_class_is_no_gain():
    log, truth = embedded()
    renamed = np.where(truth == "c", "lost card", truth)
    assert (
        audited(patch(name="lost card"), renamed, log=log, baseline=GOOD, **OLD)[0].observed.fixed
        == 0
    )
    with pytest.raises(InputError, match="spelt in two ways"):
        certify.sample(log=log.assign(new=renamed), baseline=GOOD, **COLUMNS)


@pytest.mark.parametrize(
    ("model", "baseline", "options", "message"),
    [
        (GOOD, patch(support=np.ones((1, 3))), OLD, "reads 3 features"),
        (GOOD, GOOD, OLD, "no change"),
        (HARMFUL, GOOD, {}, "give it as MODEL too"),
        (patch(name=None), patch(name=None, theta=5.0), OLD, "--target"),
        (patch(name="C"), GOOD, OLD, "spelt in two ways"),
    ],
)
def test_systems_that_cannot_be_compared(model, baseline, options, message):
    log = embedded(200)[0]
    with pytest.raises(InputError, match=message):
        certify.sample(
            model, baseline=baseline, log=log if options else log.drop(columns="old"), **options
        )


def test_the_rows_that_taught_a_baseline_are_left_out_and_its_sheet_teaches(run, tmp_path):
    (log, truth), (known, classes) = embedded(), embedded(seed=1)
    rows = np.stack(known.embedding)
    examples, legacy = rows[classes == "c"][:10], rows[classes != "c"]
    first = certify.fit(examples, legacy, target="c", log=log, kernel="linear")
    found, _ = audited(GOOD | {"theta": 2.0}, truth, log=log, baseline=first, **OLD)
    assert found.log.left_out["taught_the_model"] > 500
    sheet = labelled(
        certify.sample([first, patch(2, "e", 9.0)], baseline=first, log=log, **OLD), truth
    )
    options = {"log": log, "answers": sheet, "columns": Columns(prediction="old")}
    second = certify.fit(-examples, legacy, target="e", after=first, kernel="linear", **options)
    assert second.provenance.record.taught.rejected == len(sheet)
    files = {
        "a.npz": first.save,
        "b.npy": lambda p: np.save(p, -examples),
        "l.npy": lambda p: np.save(p, legacy),
    }
    a, b, old = (save(tmp_path / name) or tmp_path / name for name, save in files.items())
    said = run(
        "fit",
        "--support",
        b,
        "--legacy",
        old,
        "--after",
        a,
        "--kernel",
        "linear",
        "-o",
        tmp_path / "b.npz",
    )
    assert "--baseline" in said.stdout


def two_classes(common=(400, 0), rare=(12, 0), users=0):
    """Each pair is how many rows that class fixes, and breaks."""
    truth, new = [], []
    for name, (fixed, broken) in (("refund", common), ("lost", rare)):
        truth += [name] * fixed + ["billing"] * broken
        new += [name] * (fixed + broken)
    log, rest = two_columns(len(new), rows=4_000)
    log.loc[: len(new) - 1, "new"] = new
    if users:
        log["user_id"] = np.random.default_rng(0).integers(users, size=len(log))
    return log, truth + rest[len(new) :]


def test_a_harmful_class_is_named_everywhere_and_gates_only_if_asked():
    log, truth = two_classes((80, 0), (4, 30))
    options = {"log": log.assign(gold=truth), "columns": Columns(label="gold"), **COLUMNS}
    plain, gated = certify.audit(**options), certify.audit(**options, each_class=True)
    assert (plain.verdict, gated.verdict) == ("certified", "refuted")
    keys = "name", "changed", "fixed", "broken", "verdict"
    assert [[each[key] for key in keys] for each in plain.to_dict()["classes"]] == [
        ["lost", 34, 4, 30, "refuted"],
        ["refund", 80, 80, 0, "certified"],
    ]
    for name in ("text", "markdown", "html", "junit"):
        page = " ".join(render(plain, name).split())
        assert all(words in page for words in ("more broke than", "Changed to", "were fixed"))
    assert certify.verify(gated, log=options["log"])
    classes = [each | {"verdict": "certified"} for each in plain.to_dict()["classes"]]
    assert not certify.verify(forged(plain, classes=classes))


@pytest.mark.parametrize("users", [0, 1_500])
def test_a_rare_class_gets_its_turns_and_does_not_skew_the_whole(users):
    log, truth = two_classes(users=users)
    found, sheet = audited(None, truth, 24, log=log, each_class=True, **COLUMNS)
    assert sum(line["proposed"] == "lost" for line in sheet) >= 10
    assert (found.verdict, found.observed.skipped, found.warnings) == ("certified", 0, ())
    order = [line["row"] for line in certify.sample(log=log, **COLUMNS)]
    asked = [row in {line["row"] for line in sheet} for row in order]
    assert len(found.outcomes) == asked.index(False)
    assert certify.verify(found, log=log, answers=sheet)
    assert certify.verify(found, log=log)


def test_a_class_that_is_settled_gives_up_its_turns():
    log, truth = two_classes(rare=(30, 20))
    options = {"log": log, "each_class": True, **COLUMNS}
    found, sheet = audited(None, truth, 24, **options)
    assert (found.verdict, found.net_gain.verdict) == ("undecided", "certified")
    assert {line["proposed"] for line in certify.sample(answers=sheet, rows=9, **options)} == {
        "lost"
    }


def test_a_patch_that_never_fires_cannot_show_its_gain():
    log, truth = embedded()
    found, _ = audited([GOOD, patch(1, "d", 99.0)], truth, log=log, each_class=True, **OLD)
    assert found.verdict == "undecided"
    assert any("Only 0 rows" in step for step in found.next_steps)


def judged(fixed, broken, users=False):
    log, truth = two_columns(fixed, broken, rows=2 * (fixed + broken))
    log = log.assign(llm=truth, llm_reason="it asks for money back")
    return log.assign(user_id=log.index % (len(log) - 5)) if users else log, truth


@pytest.mark.parametrize("users", [False, True])
def test_a_good_judge_saves_labels_and_is_never_shown(users):
    log, truth = judged(1_200, 800, users)
    found, sheet = audited(None, truth, 75, log=log, judge_column="llm", **COLUMNS)
    assert found.verdict == "certified"
    assert (found.judge.agreed, found.judge.compared, found.judge.saves_labels) == (75, 75, True)
    assert not {"llm", "llm_reason"} & sheet[0].keys()
    assert audited(None, truth, 75, log=log, **COLUMNS)[0].verdict == "undecided"
    assert certify.verify(found, log=log, answers=sheet, judge_column="llm")
    assert not certify.verify(found, log=log.assign(llm=log.new))
    guesses = found.to_dict()["guesses"] | {"by_row": {"f": 1_300, "b": 700}}
    assert not certify.verify(forged(found, guesses=guesses))


def test_a_judge_on_the_changes_side_passes_no_harm_even_if_it_is_mended_on_a_sheet():
    log, truth = judged(400, 600)
    options = {"judge_column": "llm", **COLUMNS}
    found, sheet = audited(None, truth, 80, log=log.assign(llm=log.new), **options)
    assert found.net_gain.lower < -0.1 < found.net_gain.upper
    assert found.judge.agreed == found.observed.fixed
    mended = log.new.mask(log.index.isin([line["row"] for line in sheet]), log.llm)
    assert audited(None, truth, 80, log=log.assign(llm=mended), **options)[0].net_gain.lower < -0.1


@pytest.mark.parametrize("on_top", [False, True])
def test_a_judged_sheet_goes_on_as_the_log_grows(on_top):
    (log, truth), options = judged(400, 600), {"judge_column": "llm", **COLUMNS}
    part = slice(50, None) if on_top else slice(-50)
    whole, both = audited(None, truth[part], 40, log=log[part], **options)
    more = certify.sample(log=log, answers=both[:20], rows=20, **options)
    assert [line["row"] for line in more] == [line["row"] for line in both[20:]]
    sheets = [*both[:20], *labelled(more, truth[part])]
    assert certify.audit(log=log, answers=sheets, **options).net_gain == whole.net_gain


def test_a_judge_is_settled_before_any_label():
    log, truth = judged(400, 600)
    log, options = log.assign(llm=log.new), {"judge_column": "llm", **COLUMNS}
    found, sheet = audited(None, truth, log=log, **options)
    restyled = certify.audit(log=log.assign(llm=log.llm.str.upper()), answers=sheet, **options)
    assert restyled.net_gain == found.net_gain
    mended, plain = log.copy(), certify.sample(log=log, **COLUMNS)
    mended.loc[[line["row"] for line in sheet], "llm"] = [line["label"] for line in sheet]
    with pytest.raises(InputError, match="judge's answers have changed"):
        certify.audit(log=mended, answers=sheet, **options)
    with pytest.raises(InputError, match="drawn with a judge"):
        certify.audit(log=log, answers=sheet, **COLUMNS)
    with pytest.raises(InputError, match="drawn without a judge"):
        certify.audit(log=log, answers=labelled(plain, truth), **options)
    assert len({line["row"] for line in plain} & {line["row"] for line in sheet}) < 6


@pytest.mark.parametrize(
    ("answers", "options", "message"),
    [
        ("Label: refund", {}, "no known class"),
        ("yes", {}, "no known class"),
        ("", {}, "empty on every changed row"),
        ("refund", {"show": "llm"}, "apt to copy"),
        ("refund", {"judge_column": "new"}, "two roles"),
        ("refund", {"judge_column": "gpt"}, "no column 'gpt'"),
    ],
)
def test_a_judge_that_cannot_be_read(answers, options, message):
    with pytest.raises(InputError, match=message):
        certify.sample(
            log=two_columns()[0].assign(llm=answers), **{"judge_column": "llm"} | options, **COLUMNS
        )


def test_recall_is_estimated_with_its_misses_and_has_no_say(run, tmp_path):
    (log, truth), timid = embedded(6_000), patch(theta=8.0)
    log.to_parquet(path := tmp_path / "log.parquet")
    np.savez(model := tmp_path / "model.npz", **timid)
    words, sheets = (model, "--log", path, "--prediction-column", "old"), []
    for flags in ((), ("--recall",)):
        sheet = tmp_path / f"{len(flags)}.csv"
        assert run("sample", *words, *flags, "-o", sheet).exit_code == 0
        sheets += ["--answers", write(sheet, labelled(read(sheet), truth, "correct"))]
    without, found = (
        json.loads(run("audit", *words, *a, "--format", "json").stdout)
        for a in (sheets[:2], sheets)
    )
    recall, missed = found["recall"], (truth == "c") & (np.stack(log.embedding)[:, 2] < 8)
    assert recall["low"] < 1 - missed.sum() / (truth == "c").sum() < recall["high"] < 0.6
    assert (recall["basis"], recall["labels"]) == ("estimated", 100)
    assert all(missed[each["row"]] and each["cells"]["text"] for each in recall["missed_rows"])
    assert all(found[key] == without[key] for key in ("verdict", "net_gain", "outcomes", "labels"))
    assert "catches ≈" in run("audit", *words, *sheets).stdout
    assert certify.verify(found, model, log=path, answers=sheets[1::2])
    assert not certify.verify(found, model, log=path, answers=sheets[1])
    alone = certify.audit(model, log=path, answers=sheets[3], **OLD)
    assert (alone.verdict, alone.recall) == ("undecided", None)
    more = certify.sample(model, log=path, answers=sheets[3], recall=True, **OLD)
    assert not {line["row"] for line in more} & {int(line["row"]) for line in read(sheets[3])}


def test_recall_is_exact_where_the_whole_log_is_labelled():
    from scipy.stats import beta

    (log, truth), timid = embedded(), patch(theta=8.0)
    total, caught = (
        (truth == "c").sum(),
        ((truth == "c") & (np.stack(log.embedding)[:, 2] >= 8)).sum(),
    )

    def recall(labels, **more):
        columns = Columns(label="gold")
        return certify.audit(
            timid, log=log.assign(gold=labels, **more), columns=columns, **OLD
        ).recall

    found = recall(truth)
    assert (found.basis, found.estimate, found.missed) == ("iid", caught / total, total - caught)
    assert found.low == pytest.approx(beta.ppf(0.05, caught, total - caught + 1))
    assert recall(truth, user_id=log.index // 3).basis == "log"
    for blank in ("", "-1", "todo"):
        assert recall(np.where(np.stack(log.embedding)[:, 2] >= 8, truth, blank)) is None


def test_recall_needs_a_patch_for_a_new_class():
    with pytest.raises(InputError, match="class that a patch adds"):
        certify.sample(log=two_columns()[0], recall=True, **COLUMNS)


def test_a_second_labeller_gets_the_next_rows_and_spoils_nothing(run, tmp_path):
    log, truth = two_columns(200)
    log.to_csv(path := tmp_path / "log.csv", index=False)
    order, options = certify.sample(log=log, rows=60, **COLUMNS).lines, {"log": log, **COLUMNS}
    first = write(tmp_path / "ann.csv", labelled(order[:8], truth) + order[8:30])
    said = run("sample", "--log", path, *FLAGS, "--answers", first, "-o", tmp_path / "bo.csv")
    assert "22 rows on the earlier sheets" in said.stdout
    second = labelled(read(tmp_path / "bo.csv"), truth)
    assert [line["tie"] for line in second] == [line["tie"] for line in order[30:]]
    early = certify.audit(answers=[first, second], **options)
    assert (early.verdict, early.outcomes) == ("certified", "f" * 8)
    assert "30 answers come after" in early.warnings[0]
    assert certify.verify(early, log=log, answers=[first, second])
    assert (
        certify.audit(answers=[second, labelled(order[:30], truth)], **options).outcomes == "f" * 60
    )
