import json

import numpy as np
import pytest

from certify.jobs import backtest
from certify.jobs.backtest import Measured, summarise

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
    summary = summarise("recall", "b", "iid", outcomes, 0.8)
    assert (summary.trials, summary.median) == (5, 0.85)
    assert (summary.exceeded, summary.exceeded_clearly) == (3, 1)
    assert (summary.passed, summary.passed_wrongly, summary.passed_clearly_wrongly) == (4, 2, 1)


def test_json_has_every_bound_and_is_repeatable(run, data):
    arguments = ("backtest", data, *QUICK, "--repeats", 2, "--format", "json")
    result = run(*arguments)
    assert result.exit_code == 0
    assert run(*arguments).stdout == result.stdout
    found = json.loads(result.stdout)
    assert (found["classes"], found["small_classes"], len(found["trials"])) == (2, 1, 4)
    recall = {each["bound"]: each for each in found["bounds"] if each["claim"] == "recall"}
    assert set(recall) == {"theorem", "sharp", "measured", "transfer"}
    assert recall["transfer"]["trials"] == 4
    assert found["trials"][0]["recall"]["unseen"] == 40


def test_unseen_rows_are_unseen(run, data, monkeypatch):
    given, judged, fit = [], [], backtest.fit

    def spy(support, legacy, *, new, **options):
        given.extend([support, legacy, new])
        model = fit(support, legacy, new=new, **options)
        fires = type(model).fires
        monkeypatch.setattr(type(model), "fires", lambda m, X: judged.append(X) or fires(m, X))
        return model

    monkeypatch.setattr(backtest, "fit", spy)
    assert run("backtest", data, "--classes", 1).exit_code == 0
    rows = np.vstack(given + judged)
    assert len(rows) == len(np.unique(rows, axis=0)) == 24 * 60 + 3


def test_the_table_and_the_plot(run, data):
    plot, folder = data.with_name("plot.PNG"), data.parent
    files = (folder / "rows.npy", "--labels", folder / "labels.npy")
    result = run("backtest", *files, *QUICK[:4], "--held-out", 0, "--kernel", "rbf", "--plot", plot)
    assert result.exit_code == 0
    assert "measured was unavailable" in result.stdout
    assert "Retention ≥ 0.99" in result.stdout
    assert plot.read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["rows.npy"], "Give --labels"),
        (["rows.npy", "--labels", "one.npy"], "one class"),
        (["data.npz", "--shots", 40], "needs 90 rows"),
        (["data.npz", "--repeats", 10**6], "number of trials"),
        (["data.npz", "--plot", "plot.bmp"], "names no format"),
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
