"""`[tool.certify]` names the columns once, for every command and every Python call."""

import inspect
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from audit_logs import two_columns

import certify
from certify import Columns, InputError

PROJECT = """label-column = "gold"
prediction-column = "old"
group-column = "shop"
text-column = "said"
id-column = ["ticket"]
feature-column = "e*"
"""
LOG, TRUTH = two_columns()
LOG = LOG.rename(columns={"text": "said"}).assign(gold=TRUTH, shop=np.arange(len(LOG)))


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("pyproject.toml").write_text(f"[tool.certify]\n{PROJECT}")


def roles(log=LOG, **given):
    found = certify.audit(log=log, **{"candidate_column": "new"} | given).log.columns
    return found.prediction, found.label, found.group, found.texts


def test_the_command_and_the_call_read_the_same_columns(run):
    assert roles() == ("old", "gold", "shop", ("said",))
    LOG.to_csv("log.csv", index=False)
    result = run("audit", "--log", "log.csv", "--candidate-column", "new", "-o", "audit.json")
    called = certify.audit(log="log.csv", candidate_column="new")
    assert result.exit_code == 0
    assert json.loads(Path("audit.json").read_text())["checksum"] == called.checksum
    assert run("verify", "audit.json", "--log", "log.csv").exit_code == 0


def test_what_the_call_says_wins():
    assert roles(prediction_column="new", candidate_column="old")[0] == "new"
    assert roles(prediction_column="gold")[:2] == ("gold", None)
    assert roles(LOG.assign(mine=TRUTH), columns=Columns("mine"))[:2] == ("old", "mine")
    assert roles(independent_rows=True)[2] is None
    with pytest.raises(InputError, match="no column 'typo'"):
        roles(columns=Columns("typo"))


def test_a_log_may_lack_labels_and_texts_but_not_its_groups():
    assert roles(LOG.drop(columns=["gold", "said"])) == ("old", None, "shop", ())
    with pytest.raises(InputError, match="--independent-rows"):
        roles(LOG.drop(columns="shop"))
    assert roles(LOG.drop(columns="shop"), independent_rows=True)[2] is None


def test_rows_may_lack_any_of_them(run):
    rows = np.random.default_rng(0).normal(size=(1_500, 4))
    np.save("support.npy", rows[:10] + 4)
    np.save("new.npy", rows[10:100] + 4)
    legacy = pd.DataFrame(rows[100:]).add_prefix("e")
    legacy.assign(ticket=range(1_400), gold=["a", "b"] * 700, cost=0.5).to_csv("l.csv", index=False)
    flags = ["--support", "support.npy", "--legacy", "l.csv", "--new", "new.npy"]
    assert run("fit", *flags, "--kernel", "linear", "-o", "m.npz").exit_code == 0
    assert certify.load("m.npz").legacy.labels.names == ("a", "b")
    assert run("plan", "m.npz", "--legacy", "l.csv").exit_code == 0
    assert certify.check("m.npz", episodes=1).verdict == "certified"


@pytest.mark.parametrize("line", ["label-column = 3", "id-column = [1]", 'header = "no"'])
def test_a_value_of_the_wrong_kind_is_refused(line):
    Path("pyproject.toml").write_text(f"[tool.certify]\n{line}")
    with pytest.raises(InputError, match=r"pyproject\.toml is .* Give"):
        roles()


def test_a_call_keeps_its_signature_and_explains_its_options():
    assert inspect.signature(certify.fit).parameters["seed"].default == 0
    assert "recheck_rows: Leave headroom" in certify.fit.__doc__
    assert pickle.loads(pickle.dumps(certify.fit)) is certify.fit
