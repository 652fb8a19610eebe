import json
import re

import numpy as np
import pandas as pd
import pytest

from certify.jobs import backtest
from certify.jobs.backtest import ClassTrial, Measured, deal, summarise
from certify.record.parts import ClaimBound

QUICK = ("--classes", 2, "--shots", 5, "--held-out", 15)


@pytest.fixture
def data(tmp_path):
    rng = np.random.default_rng(0)
    codes = np.r_[np.repeat(np.arange(24), 60), np.full(3, 24)]
    rows = rng.normal(size=(25, 12))[codes] + 0.3 * rng.normal(size=(len(codes), 12))
    np.savez(tmp_path / "data.npz", X=rows, y=[f"[red]${code}^" for code in codes])
    np.save(tmp_path / "rows.npy", rows)
    np.save(tmp_path / "labels.npy", codes)
    np.save(tmp_path / "one.npy", codes * 0)
    return tmp_path / "data.npz"


def test_the_counts_of_a_summary():
    cases = [
        (0.85, 0.95, 0.99),
        (0.85, 0.83, 0.9),
        (0.85, 0.78, 0.86),
        (0.9, 0.6, 0.7),
        (0, 0.5, 0.6),
    ]
    outcomes = [Measured(rate=r, upper=u, unseen=50, bounds={"b": b}) for b, r, u in cases]
    outcomes.append(Measured(rate=0.1, upper=0.2, unseen=50, bounds={}))
    trials = [ClassTrial(label="", recall=each, retention=each) for each in outcomes]
    bounds = [ClaimBound(lower=0, basis="iid", status="unavailable", reason=why) for why in "abb"]
    summary = summarise("recall", "b", trials, bounds, 0.8)
    assert (summary.basis, summary.reason) == ("iid", "b")
    assert (summary.trials, summary.median) == (5, 0.85)
    assert (summary.exceeded, summary.exceeded_clearly) == (3, 1)
    assert (summary.passed, summary.passed_wrongly, summary.passed_clearly_wrongly) == (4, 2, 1)


def test_json_has_every_bound_and_is_repeatable(run, data):
    arguments = ("backtest", data, *QUICK, "--repeats", 2, "--kernel", "linear", "--format", "json")
    result = run(*arguments)
    assert result.exit_code == 0
    assert run(*arguments).stdout == result.stdout
    found = json.loads(result.stdout)
    assert (found["classes"], found["small_classes"], len(found["trials"])) == (2, 1, 4)
    recall = {each["bound"]: each for each in found["bounds"] if each["claim"] == "recall"}
    assert set(recall) == {"theorem", "sharp", "measured", "transfer"}
    assert recall["transfer"]["trials"] == 4
    assert found["trials"][0]["recall"]["unseen"] == 40


@pytest.mark.parametrize(("flags", "for_gain"), [((), True), (("--min-retention", 0.99), False)])
def test_theta_is_placed_as_fit_would_with_the_same_flags(run, data, monkeypatch, flags, for_gain):
    records, check = [], backtest.check
    spy = lambda model, **given: records.append(model.provenance.record) or check(model, **given)  # noqa: E731
    monkeypatch.setattr(backtest, "check", spy)
    assert run("backtest", data, "--classes", 1, "--kernel", "linear", *flags).exit_code == 0
    assert (records[0].prevalence is not None) == for_gain


def test_unseen_rows_are_unseen(run, data, monkeypatch):
    given, judged, fit = [], [], backtest.fit

    def spy(support, legacy, *, new, **options):
        given.extend(rows.load() for rows in (support, legacy, new))
        model = fit(support, legacy, new=new, **options)
        fires = type(model).fires
        monkeypatch.setattr(type(model), "fires", lambda m, X: judged.append(X) or fires(m, X))
        return model

    monkeypatch.setattr(backtest, "fit", spy)
    assert run("backtest", data, "--classes", 1).exit_code == 0
    rows = np.vstack(given + judged)
    assert len(rows) == len(np.unique(rows, axis=0)) == 24 * 60 + 3


@pytest.mark.parametrize("shared", [False, True], ids=["one class a group", "several"])
def test_no_group_has_two_roles_and_each_has_equal_weight(shared):
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(300, dtype=np.uint64), np.resize([4, 60], 300))
    own = rng.random(len(groups)) < 0.5 if shared else groups < 100
    large = []
    for _ in range(30):
        roles = deal(own, groups, 10, 15, rng)
        taken = [set(groups[part]) for part in roles]
        assert sum(map(len, taken)) == len(set().union(*taken))
        assert [len(part) for part in roles[:4]] == [len(part) for part in taken[:4]]
        assert own[np.concatenate(roles[:3])].all()
        assert not own[np.concatenate(roles[3:])].any()
        large.append([(groups[part] % 2).mean() for part in (roles.support, roles.traffic)])
    assert np.mean(large, axis=0) == pytest.approx([0.5, 0.5], abs=0.1)


def test_a_group_column_makes_groups_the_unit(run, tmp_path):
    rng = np.random.default_rng(0)
    codes = np.repeat(np.arange(4), 3 * 60)
    frame = pd.DataFrame(2 * np.eye(6)[codes] + 0.3 * rng.normal(size=(len(codes), 6)))
    frame.add_prefix("e").assign(y=codes, user=np.arange(len(codes)) // 3).to_parquet(
        tmp_path / "d.pq"
    )
    arguments = ("backtest", tmp_path / "d.pq", "--label-column", "y", "--group-column", "user")
    arguments += ("--min-retention", 0.9)
    found = json.loads(run(*arguments, *QUICK, "--format", "json").stdout)
    assert found["grouped"]
    assert [found["trials"][0][claim]["unseen"] for claim in ("recall", "retention")] == [40, 18]
    assert "needs 90 groups" in run(*arguments, "--shots", 40).stderr


@pytest.mark.parametrize("name", ["rows.npy", "rows.csv"])
def test_rows_that_stay_on_disk_give_the_same_result(run, data, monkeypatch, name):
    np.savetxt(data.with_name("rows.csv"), np.load(data.with_name("rows.npy")), delimiter=",")
    arguments = ("backtest", data.with_name(name), "--labels", data.with_name("labels.npy"), *QUICK)
    held = run(*arguments, "--format", "json")
    monkeypatch.setattr("certify.files.rows.HELD_VALUES", 0)
    monkeypatch.setattr(backtest, "HELD_VALUES", 0)
    assert json.loads(run(*arguments, "--format", "json").stdout) == json.loads(held.stdout)


def test_check_reads_the_rows_that_fit_stored(run, data, monkeypatch):
    arguments = ("backtest", data, *QUICK, "--kernel", "rivals", "--format", "json")
    from_the_data = json.loads(run(*arguments).stdout)
    monkeypatch.setattr(backtest, "_without_a_copy", lambda model, *rest: model)
    assert json.loads(run(*arguments).stdout) == from_the_data


def test_a_row_of_zeros_is_named_by_its_place_in_the_file(run, data):
    rows = np.load(path := data.with_name("rows.npy"))
    rows[1_000] = 0
    np.save(path, rows)
    result = run(
        "backtest", path, "--labels", data.with_name("labels.npy"), "--kernel", "cosine", *QUICK
    )
    assert re.search(r"Row 1000 .*rows\.npy", " ".join(result.stderr.split()))


def test_the_table_and_the_plot(run, data):
    plot, folder = data.with_name("plot.PNG"), data.parent
    files = (folder / "rows.npy", "--labels", folder / "labels.npy")
    result = run("backtest", *files, *QUICK[:4], "--held-out", 0, "--kernel", "rbf", "--plot", plot)
    assert result.exit_code == 0
    assert "measured was unavailable" in result.stdout
    assert "0.99 is required. The median retention" in result.stdout
    assert plot.read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["rows.npy"], "Give --labels"),
        (["rows.npy", "--labels", "one.npy"], "one class"),
        (["data.npz", "--shots", 40], "needs 90 rows"),
        (["data.npz", "--repeats", 10**6], "number of trials"),
        (["data.npz", "--plot", "plot.bmp"], "Name a .png"),
        (["data.npz", "--plot", "nowhere/plot.png"], "folder does not exist"),
        (["data.npz", "--sigma", 1], "no meaning"),
        (["data.npz", "--min-recall", 90], "min_recall"),
        (["data.npz", "--min-retention", 0.9999], "as the new class: There are"),
    ],
)
def test_refusals(run, data, monkeypatch, arguments, message):
    monkeypatch.chdir(data.parent)
    result = run("backtest", *arguments)
    assert result.exit_code == 2
    assert message in result.stderr
