"""Logs with known truth, and a labeller for their sheets."""

import csv

import numpy as np
import pandas as pd

WIDTH = 8
COLUMNS = {"prediction_column": "old", "candidate_column": "new"}
FLAGS = ("--prediction-column", "old", "--candidate-column", "new")


def two_columns(fixed=60, broken=0, neither=0, rows=2_000):
    """The log is sorted by outcome, so that any sheet in its own order would mislead."""
    new = ["refund"] * (fixed + broken + neither)
    truth = ["refund"] * fixed + ["billing"] * broken + ["delivery"] * neither
    rest = ["billing", "delivery"] * rows
    return pd.DataFrame(
        {
            "id": [f"m{number}" for number in range(rows)],
            "text": [f"message number {number}" for number in range(rows)],
            "old": (["billing"] * len(new) + rest)[:rows],
            "new": (new + rest)[:rows],
        }
    ), (truth + rest)[:rows]


def embedded(rows=3_000, seed=0):
    """Classes a, b and c lie 8 along the first three axes; the classifier calls c a."""
    rng = np.random.default_rng(seed)
    codes = rng.choice(3, rows, p=[0.5, 0.46, 0.04])
    vectors = np.float32(rng.normal(size=(rows, WIDTH)) + 8 * np.eye(WIDTH)[codes])
    log = {"text": [f"text {seed} {n}" for n in range(rows)], "old": np.array(list("aba"))[codes]}
    return pd.DataFrame(log | {"embedding": list(vectors)}), np.array(list("abc"))[codes]


def patch(axis=2, name="c", theta=4.0, **keys):
    """It fires where the row's value along `axis` is at least θ."""
    named = {} if "target" in keys or name is None else {"support_labels": [name]}
    return {"support": np.eye(WIDTH)[[axis]], "kernel": "linear", "theta": theta, **named, **keys}


def labelled(sheet, truth, column="label"):
    """The sheet's lines, answered under `label` or under `correct`."""
    lines = [dict(line) for line in sheet]
    for line in lines:
        true = truth[int(line["row"])]
        line[column] = true if column == "label" else "yes" if true == line["proposed"] else "no"
    return lines


def read(path):
    with open(path, newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def write(path, lines, encoding="utf-8", **dialect):
    with open(path, "w", newline="", encoding=encoding) as file:
        writer = csv.DictWriter(file, list(lines[0]), **dialect)
        writer.writeheader()
        writer.writerows(lines)
    return path
