"""How format-2 was made. It is never made again.

PYTHONPATH=CHECKOUT_OF_7d8dabc:tests python tests/released/make_format_2.py FOLDER
"""

import csv
import json
import os
import pickle
import sys
import warnings
from pathlib import Path

import joblib
import numpy as np
from released.frozen import Frozen

import certify

RNG = np.random.default_rng(0)
WIDTH = 4
LOW = {"min_retention": 0.9}


def rows(count, axis=0, shift=0.0):
    drawn = RNG.normal(size=(count, WIDTH))
    drawn[:, axis] += shift
    return drawn.astype(np.float32)


def save_json(path, value):
    Path(path).write_text(json.dumps(value, ensure_ascii=False) + "\n", encoding="utf-8")


def save_csv(path, lines):
    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(lines[0]))
        writer.writeheader()
        writer.writerows(lines)


def make_log(name, count=600):
    """One message in eight is about a fox, which the classifier takes for a cat."""
    truth = RNG.choice(["cat", "dog", "fox"], count, p=[0.44, 0.435, 0.125])
    vectors = rows(count) + np.outer(truth == "fox", [6, 0, 0, 0])
    lines = [
        {"id": f"{name}{at}", "user": f"u{at // 2}", "text": f"{name} message {at}"}
        | {"old": "cat" if true == "fox" else true, "new": "fox" if row[0] > 2.2 else true}
        | {f"x{axis}": f"{value:.4f}" for axis, value in enumerate(row)}
        for at, (true, row) in enumerate(zip(truth, vectors, strict=True))
    ]
    save_csv(f"{name}.csv", lines)
    return truth


def answered(sheet, truth, path, column):
    lines = [dict(line) for line in sheet]
    for line in lines:
        true = truth[int(line["row"])]
        line[column] = true if column == "label" else "yes" if true == line["proposed"] else "no"
    save_csv(path, lines)
    return path


def make_models(truth):
    support, new, legacy = rows(10, 0, 6), rows(50, 0, 6), rows(300)
    labels = Frozen(["cat", "dog"]).predict(legacy)
    common = {"new": new, "target": "fox", "legacy_labels": labels, **LOW}
    spaces = {
        "linear": {},
        "auto": {"kernel": "auto", "prevalence": 0.1},
        "contrast": {"kernel": "contrast"},
        "rivals": {"kernel": "rivals"},
        "gaussian": {"kernel": "gaussian"},
        "laplacian": {"kernel": "laplacian", "norm": "l1"},
        "polynomial": {"kernel": "polynomial", "degree": 2, "scale": True},
        "cosine": {"kernel": "cosine"},
        "fourier": {"kernel": "gaussian", "map": "fourier", "features": 16},
        "sketch": {"kernel": "polynomial", "degree": 2, "map": "sketch", "features": 12},
        "nystroem": {"kernel": "gaussian", "map": "nystroem", "features": 12, "whiten": True},
    }
    models = {name: certify.fit(support, legacy, **common, **own) for name, own in spaces.items()}
    groups = {"legacy_groups": np.arange(300) // 2, "support_groups": 500 + np.arange(10)}
    groups["new_groups"] = 600 + np.arange(50)
    models["grouped"] = certify.fit(support, legacy, **common, **groups)
    later = {"new": rows(50, 2, 6), "target": "owl", "min_retention": 0.8}
    models["second"] = certify.fit(rows(10, 2, 6), legacy, after=models["linear"], **later)
    models["error-patch"] = certify.fit(
        support,
        np.concatenate([legacy, new, rows(100, 0, 6)]),
        legacy_labels=[*labels, *["dog"] * 150],
        legacy_predictions=[*labels, *["cat"] * 150],
        when_predicted="cat",
        target="dog",
        **LOW,
    )
    log = {"log": "log.csv", "columns": certify.Columns(ids="id", features="x*")}
    sheet = certify.sample(models["contrast"], rows=12, **log)
    lesson = answered(sheet, truth, "lesson.sheet.csv", "correct")
    for name, array in (("support", support), ("legacy", legacy)):
        save_csv(f"{name}.csv", [{f"x{at}": v for at, v in enumerate(row)} for row in array])
    taught = {"kernel": "contrast", "target": "fox", "answers": lesson, "prevalence": 0.1}
    models["taught"] = certify.fit("support.csv", "legacy.csv", **taught, **log, **LOW)
    for name, model in models.items():
        model.save(f"{name}.npz")
    return models


def make_audits(truth):
    table = {"ids": "id", "features": "x*", "prediction": "old"}
    two = {"prediction_column": "old", "candidate_column": "new"}
    cases = {  # name: models, columns, further arguments, the answered column
        "plain": (["linear"], table, {}, "label"),
        "yes-no": (["contrast"], table, {}, "correct"),
        "grouped": (["grouped"], table | {"group": "user"}, {}, "label"),
        "two-columns": ([], {"ids": "id"}, two, "label"),
        "taught": (["taught"], table, {}, "correct"),
        "stack": (["linear", "second"], table, {}, "label"),
    }
    index = {}
    for name, (stems, columns, more, column) in cases.items():
        models = [f"{stem}.npz" for stem in stems]
        given = {"log": "log.csv", "columns": certify.Columns(**columns), **more}
        sheet = certify.sample(models, rows=25, **given)
        sheet = answered(sheet, truth, f"audit-{name}.sheet.csv", column)
        audit = certify.audit(models, answers=sheet, **given, **LOW)
        save_json(f"audit-{name}.json", audit.to_dict())
        index[name] = {"models": models, "columns": columns, "arguments": more, "sheet": sheet}
    return index, audit


def facts(model, probe):
    return {
        "scores": model.score(probe).tolist(),
        "fires": model.fires(probe, ["cat"] * len(probe)).tolist(),
        "theta": model.theta,
        "digest": model.digest,
    }


def make_pickles(models, audit, probe):
    frozen, expected = Frozen(["cat", "dog"]), {}
    X = np.concatenate([rows(200), rows(10, 0, 6)])
    y = np.array([*frozen.predict(X[:200]), *["fox"] * 10])
    spaces = {
        "linear": {},
        "auto": {"kernel": "auto", "prevalence": 0.1},
        "custom-map": {"map": np.arcsinh},
        "custom-kernel": {"kernel": np.inner},
    }
    estimators = {
        name: certify.PatchedClassifier(frozen, **LOW, **own).fit(X, y)
        for name, own in spaces.items()
    }
    estimators["grouped"] = certify.PatchedClassifier(frozen, **LOW).fit(X, y, np.arange(210) // 2)
    estimators["model"] = certify.PatchedClassifier(frozen, models["rivals"])
    estimators["path"] = certify.PatchedClassifier(frozen, "contrast.npz")
    estimators["nested"] = certify.PatchedClassifier(estimators["linear"], min_retention=0.8).fit(
        np.concatenate([X[:200], rows(10, 2, 6)]), [*y[:200], *["owl"] * 10]
    )
    stored = {f"estimator-{name}": each for name, each in estimators.items()}
    for name, each in stored.items():
        expected[name] = {"predictions": each.predict(probe).tolist(), **facts(each.model_, probe)}
    for name in ("contrast", "grouped", "taught", "error-patch", "sketch", "nystroem"):
        stored[f"model-{name}"] = models[name]
    stored["model-loaded"] = certify.load("grouped.npz")
    expected |= {name: facts(each, probe) for name, each in stored.items() if "model-" in name}
    stored["certificate"] = certify.check(models["contrast"], episodes=20, prevalence=0.1)
    stored["audit"] = audit
    expected |= {name: stored[name].to_dict() for name in ("certificate", "audit")}
    stored["columns"] = certify.Columns("intent", "old", ("id",), ("emb_*",), group="user")
    stored["workers"] = certify.Workers(2)
    os.mkdir("pickles")
    for name, value in stored.items():
        with open(f"pickles/{name}.pickle", "wb") as file:
            _PortablePickler(file, protocol=4).dump(value)
    joblib.dump(estimators["auto"], "pickles/estimator-auto.joblib")
    joblib.dump(models["grouped"], "pickles/model-grouped.joblib", compress=3)
    return expected


class _PortablePickler(pickle.Pickler):
    """A loaded model remembers its file's absolute path; here it becomes a relative one."""

    def reducer_override(self, value):
        return (Path, (value.name,)) if isinstance(value, Path) else NotImplemented


def make():
    truth = make_log("log")
    models = make_models(truth)
    probe = np.concatenate([rows(12), rows(6, 0, 6), rows(6, 2, 6)]).astype(float)
    checks = {name: [f"{name}.npz"] for name in ("auto", "contrast", "grouped", "taught")}
    checks |= {"error-patch": ["error-patch.npz"], "stack": ["linear.npz", "second.npz"]}
    for name, paths in checks.items():
        save_json(f"check-{name}.json", certify.check(paths, episodes=20).to_dict())
    exports = {f"export-{name}.onnx": [f"{name}.npz"] for name in models}
    exports |= {f"export-{name}.json": [f"{name}.npz"] for name in ("linear", "cosine")}
    exports |= {f"export-stack.{suffix}": checks["stack"] for suffix in ("onnx", "json")}
    for path, paths in exports.items():
        certify.export(paths, path)
    audits, audit = make_audits(truth)
    index = {
        "rows": probe.tolist(),
        "models": {name: facts(model, probe) for name, model in models.items()},
        "checks": checks,
        "exports": exports,
        "audits": audits,
        "pickles": make_pickles(models, audit, probe),
    }
    save_json("index.json", index)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    os.mkdir(sys.argv[1])  # fails if it exists
    os.chdir(sys.argv[1])
    make()
