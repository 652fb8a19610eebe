import json
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import numpy as np
import pandas as pd
import pytest
from audit_logs import COLUMNS, FLAGS, WIDTH, embedded, labelled, patch, read, two_columns, write

import certify
from certify import Columns, InputError
from certify.schema import schema
from certify.testing import assert_audited


def audited(model, log, truth, rows=30, column="label", **options):
    sheet = certify.sample(model, log=log, rows=rows, **options)
    return certify.audit(model, log=log, answers=labelled(sheet, truth, column), **options)


def test_the_commands_from_sheet_to_every_format(run, tmp_path):
    log, truth = two_columns(fixed=60, broken=6)
    log["text"] += " <b>|*x*\x1b[31m"
    log.to_parquet(tmp_path / "log.parquet")
    common, sheet = ("--log", tmp_path / "log.parquet", *FLAGS), tmp_path / "sheet.csv"
    assert "alters 66 of 2,000" in run("sample", *common, "--rows", 66, "-o", sheet).stdout
    assert run("audit", *common, "--answers", sheet).exit_code == 3
    write(sheet, labelled(read(sheet), truth))
    paths = [tmp_path / f"a.{suffix}" for suffix in ("json", "md", "xml", "html", "txt")]
    result = run("audit", *common, "--answers", sheet, *(f"-o{path}" for path in paths))
    assert result.exit_code == 0
    document, markdown, junit, html, text = (path.read_text() for path in paths)
    document = json.loads(document)
    stored = Path(certify.__file__).with_name("audit.schema.json")
    jsonschema.validate(document, json.loads(stored.read_text()))
    assert (document["format"], document["kind"], document["verdict"]) == (3, "audit", "certified")
    counts = {"rows": 2000, "changed": 66, "fixed": 60, "broken": 6, "neither": 0, "skipped": 0}
    assert document["observed"] == counts
    assert 0 < document["net_gain"]["lower"] < 54 / 2000 < document["net_gain"]["upper"]
    for shown in (markdown, html, text, result.stdout):
        assert "Rows that broke" in shown
        assert "m65" in shown
        assert "\x1b" not in shown
    assert "<svg" in html
    assert "<b>" not in html
    assert ElementTree.fromstring(junit).attrib["failures"] == "0"
    assert run("audit", *common, "--answers", sheet, "--min-gain", 0.2).exit_code == 1
    assert run("sample", *common, "--answers", sheet, "-o", sheet).exit_code == 2


def test_labelling_goes_on_until_the_log_is_spent():
    log, truth = two_columns(fixed=9, broken=7)
    empty = certify.audit(log=log, **COLUMNS)
    assert "about 7 more labels" in empty.next_steps[0]
    sheets = []
    for size in (10, 6, 0):
        sheet = certify.sample(log=log, **COLUMNS, answers=sheets, rows=10)
        assert len(sheet) == size
        sheets += [labelled(sheet, truth)] * bool(size)
    result = certify.audit(log=log, **COLUMNS, answers=sheets)
    assert (result.verdict, result.labels, result.unlabelled) == ("undecided", 16, 0)
    assert "no more changed rows" in result.next_steps[0]


def test_a_change_that_is_wrong_half_of_the_time_is_not_only_sent_for_more_labels():
    log, _ = two_columns(fixed=39)
    lines = certify.sample(log=log, **COLUMNS, rows=20).lines
    for wrong, doubted in ((10, True), (7, False)):
        for position, line in enumerate(lines):
            line["correct"] = "no" if position < wrong else "yes"
        advice = " ".join(certify.audit(log=log, **COLUMNS, answers=lines).next_steps)
        assert "only 19 more to label" in advice
        assert ("may not help" in advice) == doubted


def test_the_estimate_of_further_labels_comes_true():
    log, _ = two_columns(fixed=300)
    lines = certify.sample(log=log, **COLUMNS, rows=200).lines
    for position, line in enumerate(lines):
        line["correct"] = "no" if position % 4 == 1 else "yes"
    ahead = certify.audit(log=log, **COLUMNS, answers=lines[:8]).outlook
    assert ahead.fewest == 12 - 6
    verdicts = [
        certify.audit(log=log, **COLUMNS, answers=lines[: 8 + ahead.labels_needed + more]).verdict
        for more in (-6, 4)
    ]
    assert verdicts == ["undecided", "certified"]


def test_gaps_count_against_and_the_tail_does_not():
    log, truth = two_columns()
    lines = labelled(certify.sample(log=log, **COLUMNS, rows=12), truth)
    for line in (lines[1], *lines[9:]):
        line["label"] = ""
    answers = lines[:4] + lines[5:]
    result = certify.audit(log=log, **COLUMNS, answers=answers)
    assert (result.outcomes, result.verdict) == ("fsffsffff", "undecided")
    assert f"rows {lines[1]['row']}, {lines[4]['row']}" in " ".join(result.next_steps)
    order = certify.sample(log=log, **COLUMNS).lines
    assert certify.sample(log=log, **COLUMNS, answers=answers).lines[:2] == [order[4], order[12]]


def test_a_repeated_text_is_asked_once_and_counts_as_often_as_it_is_drawn():
    log, truth = two_columns(fixed=30, broken=90)
    log.loc[30:119, "text"] = "the one text that breaks"
    result = audited(None, log, truth, rows=100, **COLUMNS)
    assert (result.labels, result.observed.fixed, result.observed.broken) == (31, 30, 90)
    assert result.verdict == "refuted"
    assert [row.copies for row in result.broken_rows] == [90]


def test_rows_alike_only_in_a_category_are_each_asked():
    log = two_columns()[0].drop(columns="text").assign(channel="mobile app")
    assert len(certify.sample(log=log, **COLUMNS)) == 30


def test_a_labelled_log_needs_no_sheet():
    log, truth = two_columns(fixed=50, broken=5, neither=5)
    result = certify.audit(log=log.assign(y=truth), **COLUMNS, columns=Columns(label="y"))
    assert result.outcomes == audited(None, log, truth, rows=60, **COLUMNS).outcomes
    assert certify.verify(result, log=log.assign(y=truth)).unchecked == ()


def test_a_new_class_with_or_without_columns(tmp_path):
    log, truth = embedded()
    np.save(tmp_path / "log.npy", np.stack(log.embedding))
    wide = pd.DataFrame(np.stack(log.embedding)).add_prefix("e").assign(text=log.text)
    wide.to_csv(tmp_path / "log.csv", index=False)
    results = [audited(patch(), each, truth) for each in (log, *tmp_path.iterdir())]
    assert {each.verdict for each in results} == {"certified"}
    assert {each.observed.changed for each in results} == {
        certify.load(patch()).fires(wide.iloc[:, :WIDTH].values).sum()
    }
    harmful = audited(patch(axis=1), log, truth)
    assert (harmful.verdict, harmful.outcomes) == ("undecided", "w" * 30)
    assert audited(patch(axis=1), log, truth, prediction_column="old").verdict == "refuted"


def test_an_unnamed_class_takes_yes_or_no():
    log, truth = embedded()
    truth = np.where(truth == "c", "new class", truth)
    assert audited(patch(name=None), log, truth, column="correct").verdict == "certified"
    with pytest.raises(InputError, match="no name for its class"):
        audited(patch(name=None), log, ["refund"] * len(log))


def test_a_stack_changes_only_rows_whose_last_answer_differs():
    log = embedded()[0]
    log["old"] = np.where(np.arange(len(log)) % 2, log.old, "b")
    rows = np.stack(log.embedding)
    stack = [patch(axis=0, when_predicted="b", target="a"), patch(), patch(axis=1, name="b")]
    final = np.where((rows[:, 0] >= 4) & (log.old == "b"), "a", log.old)
    final = np.where(rows[:, 1] >= 4, "b", np.where(rows[:, 2] >= 4, "c", final))
    sheet = certify.sample(stack, log=log, prediction_column="old", rows=3_000)
    expected = {(row, log.old[row], final[row]) for row in np.flatnonzero(final != log.old)}
    assert {(line["row"], line["current"], line["proposed"]) for line in sheet} == expected
    with pytest.raises(InputError, match="--prediction-column"):
        certify.sample(stack, log=log)


def test_rows_at_theta_are_not_asked_and_count_against_both_bounds():
    rows = np.zeros((500, WIDTH))
    rows[:, 0], rows[:40, 2], rows[40:80, 2] = np.arange(500), 8, 4
    result = audited(patch(), rows, ["c"] * 500, rows=80)
    assert (result.labels, result.observed.changed, result.observed.skipped) == (40, 80, 40)
    assert result.verdict == "undecided"


def test_examples_in_the_log_do_not_vouch():
    log, truth = embedded()
    examples = np.stack(log.embedding[truth == "c"])
    model = patch() | {"support": examples, "support_labels": ["c"] * len(examples)}
    result = audited(model, log, truth)
    assert (result.outcomes, result.verdict) == ("F" * 30, "undecided")
    assert "Audit a fresh log" in result.next_steps[0]
    assert "cannot show a gain" in certify.sample(model, log=log).warnings[0]
    rounded = log.assign(embedding=[row.round(4) for row in log.embedding])
    assert audited(model, rounded, truth).outcomes == "F" * 30


def test_no_changed_rows():
    log = two_columns(fixed=0)[0]
    result = certify.audit(log=log, **COLUMNS, answers=certify.sample(log=log, **COLUMNS))
    assert (result.verdict, result.observed.changed) == ("undecided", 0)
    assert result.net_gain.lower == -result.net_gain.upper < 0


def test_requirements_come_from_the_project_and_the_model(tmp_path, monkeypatch):
    log, truth = embedded()
    change = {"log": log, "answers": labelled(certify.sample(patch(), log=log), truth)}
    assert assert_audited(patch(), **change).retention.required == 0
    assert certify.audit(patch(min_retention=0.9), **change).retention.required == 0.9
    (tmp_path / "pyproject.toml").write_text(
        "[tool.certify]\nmin-precision = 0.99\nmin-gain = 0.01"
    )
    monkeypatch.chdir(tmp_path)
    with pytest.raises(AssertionError, match="precision"):
        assert_audited(patch(), **change)
    assert certify.audit(patch(), **change, min_precision=0.5).net_gain.required == 0.01
    assert certify.check(patch()).verdict == "undecided"


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (None, {"prediction_column": "old"}, "no change to look at"),
        (patch(), {"candidate_column": "old"}, "without the current answers"),
        ({"support": np.eye(WIDTH), "kernel": "linear"}, {}, "no `theta`"),
        (patch(), {"ask": True}, "--answers sheet.csv"),
        (patch(), {"min_gain": 2}, "min_gain"),
        (patch(), {"answers": "absent.csv"}, "Cannot read absent.csv"),
        (patch(), {"answers": 7}, "Give a sheet"),
    ],
)
def test_refusals(model, options, message):
    with pytest.raises(InputError, match=message):
        certify.audit(model, log=embedded(100)[0], **options)


def test_dask_gives_the_same_audit(tmp_path):
    distributed = pytest.importorskip("distributed")
    log, truth = embedded()
    log.to_parquet(path := tmp_path / "log.parquet")
    options = {"n_workers": 1, "processes": False, "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster:
        workers = certify.Workers(dask=cluster.scheduler_address)
        remote = audited(patch(), path, truth, prediction_column="old", workers=workers)
    assert remote == audited(patch(), path, truth, prediction_column="old")


def test_the_schema_is_current():
    stored = Path(certify.__file__).with_name("audit.schema.json").read_text(encoding="utf-8")
    assert stored.strip() == schema(certify.Audit)
