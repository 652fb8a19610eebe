"""How format-1/{recounts,pickles} were made. They are never made again.

PYTHONPATH=CHECKOUT_OF_273a8a2:tests python tests/released/make_format_1.py FOLDER
"""

import json
import os
import pickle
import sys
from pathlib import Path

import numpy as np
from released.frozen import Frozen
from sklearn.kernel_approximation import Nystroem, PolynomialCountSketch, RBFSampler

import certify

RNG = np.random.default_rng(0)
WIDTH = 4


def rows(count, axis=0, shift=0.0):
    drawn = RNG.normal(size=(count, WIDTH))
    drawn[:, axis] += shift
    return drawn.astype(np.float32)


def save_json(path, value):
    Path(path).write_text(json.dumps(value, ensure_ascii=False) + "\n", encoding="utf-8")


def make_models():
    plain = {"support": rows(10, 0, 6), "kernel": "linear", "theta": 3.2}
    plain |= {"legacy": rows(500), "new": rows(60, 0, 6)}
    np.savez("plain.npz", **plain)
    np.savez("refuted.npz", **plain | {"theta": 7.0})
    np.savez("trial.npz", **{key: value for key, value in plain.items() if key != "theta"})
    new, legacy = plain["new"], plain["legacy"]
    repeats = {
        "new": np.concatenate([new, new[:8], plain["support"][:3]]),
        "legacy": np.concatenate([legacy, legacy[:200]]),
    }
    np.savez("repeats.npz", **plain | repeats)
    near = {  # no exact copies, so format 1 counts them all
        "new": np.concatenate([new, new[:8] * (1 + 1e-6), plain["support"][:3] * (1 + 1e-6)]),
        "legacy": np.concatenate([legacy, legacy[:200] * (1 + 1e-6)]),
    }
    np.savez("near-copies.npz", **plain | near)
    classes = {
        "support": np.concatenate([rows(5, 0, 6), rows(5, 2, 6)]),
        "support_labels": ["a"] * 5 + ["b"] * 5,
        "new": np.concatenate([rows(40, 0, 6), rows(40, 2, 6)]),
        "new_labels": ["a"] * 40 + ["b"] * 40,
        "legacy_labels": ["x", "y"] * 250,
    }
    np.savez("classes.npz", **plain | classes)

    labels = np.arange(2912, dtype=np.int16) % 56
    centres = np.c_[np.zeros(56), 2 * RNG.normal(size=(56, WIDTH - 1))].astype(np.float32)
    traffic = rows(2912) + centres[labels]
    labelled = certify.fit(rows(10, 0, 6), traffic, legacy_labels=labels, new=rows(60, 0, 6))
    labelled.save("labelled.npz")
    certify.fit(rows(10, 0, 6), traffic[:1400], legacy_labels=labels[:1400] % 22).save(
        "transfer.npz"
    )
    few = labels < 28  # enough for transfer at η, and too few at η/2
    small = certify.fit(rows(10, 0, 6), traffic[few], legacy_labels=labels[few], new=new)
    small.save("few-classes.npz")
    later = labels[:1792]
    np.savez("watched.npz", legacy=rows(len(later)) + centres[later], legacy_labels=later)
    traffic = rows(600)
    first = certify.fit(rows(10, 0, 6), traffic, new=rows(60, 0, 6), min_retention=0.98)
    first.save("first.npz")
    certify.fit(rows(10, 2, 6), traffic, new=rows(60, 2, 6), min_retention=0.95, after=first).save(
        "second.npz"
    )
    np.save("fresh-legacy.npy", rows(400))
    np.save("fresh-new.npy", rows(50, 0, 6))
    np.save("fit-input.npy", traffic)
    np.save("few-seen.npy", np.concatenate([traffic[:60], rows(340)]))
    np.save("many-seen.npy", np.concatenate([traffic[:300], rows(100)]))


def make_recounts():
    make_models()
    fresh = {"legacy": "fresh-legacy.npy", "new": "fresh-new.npy"}
    watched = {"legacy": "watched.npz"}
    cases = {  # name: models, rows in place of the stored ones, options
        "plain": (["plain"], {}, {}),
        "refuted": (["refuted"], {}, {}),
        "trial-theta": (["trial"], {}, {}),
        "repeats": (["repeats"], {}, {}),
        "near-copies": (["near-copies"], {}, {}),
        "independent-rows": (["repeats"], {}, {"independent_rows": True}),
        "classes": (["classes"], {}, {"min_retention": 0.95}),
        "monitor": (["plain"], {}, {"monitor": True, "since": "refuted.json"}),
        "prevalence": (["plain"], {}, {"prevalence": 0.2}),
        "no-claim": (["plain"], {}, {"min_recall": 0, "min_retention": 0}),
        "volume": (["plain"], {}, {"reading": "volume", "accept": ["estimated"]}),
        "class-retention": (["labelled"], {}, {"min_class_retention": 0.5}),
        "transfer": (["transfer"], {}, {"accept": ["transfer"]}),
        "transfer-and-rows": (["labelled"], {}, {"accept": ["transfer"], "prevalence": 0.2}),
        "transfer-monitor": (["labelled"], watched, {"accept": ["transfer"], "monitor": True}),
        "transfer-few-classes": (["few-classes"], {}, {"accept": ["transfer"]}),
        "stack": (["first", "second"], {}, {}),
        "replaced": (["first"], fresh, {}),
        "fit-input": (["first"], {"legacy": "fit-input.npy"}, {}),
        "few-seen": (["first"], {"legacy": "few-seen.npy"}, {}),
        "many-seen": (["first"], {"legacy": "many-seen.npy"}, {}),
    }
    index = {}
    for name, (stems, given, options) in cases.items():
        models = [f"{stem}.npz" for stem in stems]
        certificate = certify.check(models, episodes=100, **given, **options)
        save_json(f"{name}.json", certificate.to_dict())
        index[name] = {"models": models, "rows": given}
    save_json("index.json", index)


class _PortablePickler(pickle.Pickler):
    """A loaded model remembers its file's absolute path; here it becomes a relative one."""

    def reducer_override(self, value):
        return (Path, (value.name,)) if isinstance(value, Path) else NotImplemented


def make_pickles():
    frozen, other = Frozen(["cat", "dog"]), rows(100).astype(float)
    X = np.concatenate([rows(120), rows(10, 0, 6)])
    y = np.array([*frozen.predict(X[:120]), *["fox"] * 10])
    gaussian, polynomial = {"kernel": "gaussian", "sigma": 3}, {"kernel": "polynomial", "degree": 2}
    spaces = {
        "linear": {},
        "cosine": {"kernel": "cosine"},
        "polynomial": polynomial,
        "gaussian": gaussian,
        "laplacian": {"kernel": "laplacian"},
        "laplacian-l1": {"kernel": "laplacian", "norm": "l1"},
        "auto": {"kernel": "auto"},
        "whitened": {"whiten": True},
        "scaled": {"scale": True},
        "fourier": {"kernel": "gaussian", "map": "fourier", "features": 32},
        "sketch": {**polynomial, "map": "sketch", "features": 32},
        "nystroem": {"kernel": "gaussian", "map": "nystroem", "features": 12},
        "fitted-fourier": {"map": RBFSampler(gamma=0.05, n_components=32, random_state=0)},
        "fitted-sketch": {"map": PolynomialCountSketch(n_components=32, random_state=0)},
        "fitted-nystroem": {"map": Nystroem(gamma=0.05, n_components=12, random_state=0)},
        "custom-map": {"map": np.arcsinh},
        "custom-kernel": {"kernel": np.inner},
    }
    estimators = {}
    for name, options in spaces.items():
        if name.startswith("fitted"):
            options["map"].fit(other)
        estimators[name] = certify.PatchedClassifier(frozen, min_retention=0.9, **options).fit(X, y)
        if name.startswith("fitted"):
            estimators[name].map = None  # scikit-learn's object; the model has copied its arrays
    more = np.concatenate([X[:120], rows(10, 2, 6)])
    estimators["nested"] = certify.PatchedClassifier(estimators["linear"], min_retention=0.9).fit(
        more, [*y[:120], *["owl"] * 10]
    )
    estimators["classes"] = certify.PatchedClassifier(Frozen([0, 1]), min_retention=0.9).fit(
        np.concatenate([X, more[120:]]), [*(X[:120, 1] >= 0).astype(int), *[2] * 10, *[3] * 10]
    )
    log = np.concatenate([rows(400), rows(200, 0, 6)])
    truth = [*frozen.predict(log[:400]), *["dog"] * 200]
    estimators["error-patch"] = certify.PatchedClassifier(
        frozen, when_predicted="cat", target="dog", min_retention=0.9
    ).fit(log, truth)

    model = certify.fit(X[120:], X[:120], new=rows(40, 0, 6), min_retention=0.9)
    model.save("model.npz")
    estimators["path"] = certify.PatchedClassifier(frozen, "model.npz", target="fox")
    estimators["model"] = certify.PatchedClassifier(frozen, model, target="fox")
    np.save("legacy.npy", X[:120])
    np.savetxt("legacy.csv", X[:120], delimiter=",", header="a,b,c,d", comments="")
    models = {
        "fitted": model,
        "loaded": certify.load("model.npz"),
        "from-npy": certify.fit(X[120:], "legacy.npy", min_retention=0.9),
        "from-csv": certify.fit(X[120:], "legacy.csv", min_retention=0.9),
    }
    probe = np.concatenate([rows(12), rows(6, 0, 6), rows(6, 2, 6)]).astype(float)
    expected = {"rows": probe.tolist()}
    stored = {
        "certificate": certify.check(model, episodes=100),
        "columns": certify.Columns("intent", "old", ("id",), ("emb_*",)),
        "workers": certify.Workers(2),
    }
    for name, estimator in estimators.items():
        stored[f"estimator-{name}"] = estimator
        expected[f"estimator-{name}"] = {
            "predictions": estimator.predict(probe).tolist(),
            "classes": estimator.classes_.tolist(),
            **_facts(estimator.model_, probe),
        }
    stored["unused-path"] = certify.PatchedClassifier(frozen, "model.npz", target="fox")
    stored["unfitted"] = certify.PatchedClassifier(frozen, kernel="gaussian", min_retention=0.9)
    for name, each in models.items():
        stored[f"model-{name}"] = each
        expected[f"model-{name}"] = {"fires": each.fires(probe).tolist(), **_facts(each, probe)}
    expected["certificate"] = stored["certificate"].to_dict()
    for name, value in stored.items():
        with open(f"{name}.pickle", "wb") as file:
            _PortablePickler(file, protocol=4).dump(value)
    save_json("expected.json", expected)


def _facts(model, probe):
    certificate = certify.check(model, episodes=20)
    return {
        "scores": model.score(probe).tolist(),
        "theta": model.theta,
        "digests": certificate.to_dict()["model"]["digests"],
        "verdict": certificate.verdict,
    }


if __name__ == "__main__":
    folder = Path(sys.argv[1]).absolute()
    for part, make in (("recounts", make_recounts), ("pickles", make_pickles)):
        (folder / part).mkdir(parents=True)  # fails if they exist
        os.chdir(folder / part)
        make()
