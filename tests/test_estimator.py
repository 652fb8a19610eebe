"""PatchedClassifier, as a scikit-learn user meets it."""

import pickle

import numpy as np
import pandas as pd
import pytest
from plain import plain_fit
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.kernel_approximation import RBFSampler
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

from certify import InputError, PatchedClassifier

CENTRES = 9 * np.eye(5)
Y = np.repeat([0, 1, 2, 3], [600, 600, 12, 12])
X = np.random.default_rng(0).normal(size=(len(Y), 5)) + CENTRES[Y]
OLD = Y < 2
FROZEN = LogisticRegression().fit(X[OLD], Y[OLD])
NOT_APPLICABLE = {
    "check_classifiers_classes": "it renames the classes, and a frozen classifier keeps its own",
    "check_classifiers_train": "it needs a higher retention than the other checks' few rows allow",
}


class AlwaysOne:
    """The checks vary the rows' width, which no really fitted classifier can follow."""

    classes_ = np.array([1])

    def predict(self, X):
        return np.ones(X.shape[0] if hasattr(X, "shape") else len(np.asarray(X)), int)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_estimator_checks_that_apply_pass():
    def outcomes(retention):
        patched = PatchedClassifier(
            AlwaysOne(), kernel="rbf", min_retention=retention, confidence=0.5
        )
        results = check_estimator(patched, on_fail=None, on_skip=None)
        return [(result["check_name"], result["status"]) for result in results]

    assert {name for name, status in outcomes(0.6) if status == "failed"} <= set(NOT_APPLICABLE)
    trained = {status for name, status in outcomes(0.95) if name == "check_classifiers_train"}
    assert trained == {"passed"}
    patched = PatchedClassifier(AlwaysOne(), min_retention=0.6)
    check_dataframe_column_names_consistency("PatchedClassifier", patched)


def test_it_gives_the_new_label_exactly_where_the_corrector_fires():
    patched = PatchedClassifier(FROZEN).fit(X[Y < 3], Y[Y < 3])
    fires = patched.model_.fires(X)
    assert fires[Y == 2].all()
    assert patched.predict(X).tolist() == np.where(fires, 2, FROZEN.predict(X)).tolist()


@pytest.mark.parametrize(
    "names",
    [
        np.array([5, 7, 10, 2], np.int16),
        np.array([5.0, 7.0, 10.0, 2.0]),
        np.array(["a", "b", "a much longer name", "007"]),
        np.array(["a", "b", "c", "d"], object),
        np.array([5, 7, "c", "d"], object),
    ],
)
def test_several_new_classes_keep_their_labels_and_type(names):
    frozen = LogisticRegression().fit(
        X[OLD], np.array(names[Y[OLD]].tolist()) if names[0] == 5 else names[Y[OLD]]
    )
    patched = PatchedClassifier(frozen).fit(X, names[Y])
    predictions = patched.predict(CENTRES[:4])
    assert predictions.tolist() == names.tolist()
    assert predictions.dtype.kind == names.dtype.kind
    assert set(patched.classes_) == set(names)


def test_dataframes_reach_the_classifier_with_their_names(recwarn):
    frame, labels = pd.DataFrame(X, columns=list("abcde")), pd.Series(list("wxyz"))[Y]
    frozen = LogisticRegression().fit(frame[OLD], labels[OLD])
    patched = PatchedClassifier(frozen).fit(frame, labels.astype("category"))
    assert patched.score(frame, labels) > 0.98
    assert not recwarn.list
    with pytest.raises(ValueError, match="feature names"):
        patched.predict(frame[list("edcba")])


def test_a_search_over_a_pipeline_leaves_the_classifier_frozen():
    scaler = StandardScaler().fit(X[OLD])
    frozen = LogisticRegression().fit(scaler.transform(X[OLD]), Y[OLD])
    before = frozen.coef_.copy()
    pipeline = make_pipeline(FrozenEstimator(scaler), PatchedClassifier(frozen))
    search = GridSearchCV(pipeline, {"patchedclassifier__kernel": ["linear", "rbf"]}, cv=2)
    assert search.fit(X, Y).predict(CENTRES[:4]).tolist() == [0, 1, 2, 3]
    assert search.best_estimator_[-1].classifier is frozen
    assert frozen.coef_.tolist() == before.tolist()


def test_a_clone_forgets_the_patch_but_keeps_a_fitted_map():
    patched = PatchedClassifier(FROZEN, map=RBFSampler(gamma=0.02, random_state=0).fit(X)).fit(X, Y)
    with pytest.raises(NotFittedError):
        clone(patched).predict(X)
    assert clone(patched).fit(X, Y).model_.digest == patched.model_.digest
    assert pickle.loads(pickle.dumps(patched)).predict(X).tolist() == patched.predict(X).tolist()


@pytest.mark.parametrize(("target", "label"), [(2, 2), ("2", 2), ("new", "new")])
def test_a_saved_model_is_wrapped_without_fitting(target, label, tmp_path):
    plain_fit(X[Y == 2], X[OLD]).save(tmp_path / "model.npz")
    patched = PatchedClassifier(FROZEN, tmp_path / "model.npz", target=target)
    for each in (patched, clone(patched), clone(patched).fit(X, Y)):
        assert each.predict(CENTRES[:3]).tolist() == each.classes_.tolist() == [0, 1, label]
    other = plain_fit(X[Y == 3], X[OLD], support_labels=Y[Y == 3])
    assert patched.set_params(model=other, target=None).predict(CENTRES[3:4]).tolist() == [3]


def test_the_later_patch_of_a_stack_wins():
    first = PatchedClassifier(FROZEN).fit(X[Y < 3], Y[Y < 3])
    second = PatchedClassifier(first).fit(X, Y)
    assert second.predict(CENTRES[:4]).tolist() == [0, 1, 2, 3]
    assert second.patches_ == [first.model_, second.model_]
    rival = plain_fit(X[Y == 2], X[OLD])
    assert PatchedClassifier(second, rival, target=9).predict(CENTRES[:3]).tolist() == [0, 1, 9]


def test_an_error_patch_fires_only_where_its_label_is_predicted():
    keys = {"support": CENTRES[4], "kernel": "linear", "theta": 4, "when_predicted": 0, "target": 1}
    frozen = LogisticRegression().fit(X[Y < 3], Y[Y < 3])
    rows = np.r_[CENTRES[:3], CENTRES[:3] + CENTRES[4]]
    assert PatchedClassifier(frozen, keys).predict(rows).tolist() == [0, 1, 2, 1, 1, 2]


def test_an_error_patch_is_learned_from_labelled_traffic():
    rows, labels = X[OLD].copy(), Y[OLD].copy()
    rows[:150] += CENTRES[4]
    labels[:150] = 1
    patched = PatchedClassifier(FROZEN, when_predicted=0, target=1).fit(rows, labels)
    assert FROZEN.score(rows, labels) < 0.9 < 0.99 < patched.score(rows, labels)
    assert patched.classes_.tolist() == [0, 1]
    support, legacy = patched.model_.corrector.support, patched.model_.legacy.load()
    assert not set(support[:, 0]) & set(legacy[:, 0])


MODEL = {"support": CENTRES[4], "kernel": "linear", "theta": 4}


@pytest.mark.parametrize(
    ("patched", "labels", "cause"),
    [
        (PatchedClassifier(LogisticRegression()), Y, "already fitted"),
        (PatchedClassifier(FROZEN), Y % 2, "knows all"),
        (PatchedClassifier(FROZEN), Y + 5, "knows none"),
        (PatchedClassifier(FROZEN, target=1), Y, "needs both"),
        (PatchedClassifier(FROZEN, when_predicted=0, target=1), Y, "Only 0 rows"),
        (PatchedClassifier(FROZEN, MODEL), Y, "as `target`"),
        (PatchedClassifier(FROZEN, MODEL, when_predicted=0, target=1), Y, "not the model's own"),
        (PatchedClassifier(FROZEN, MODEL | {"when_predicted": 8, "target": 1}), Y, "none of the"),
    ],
)
def test_misuse_is_refused(patched, labels, cause):
    with pytest.raises(InputError, match=cause):
        patched.fit(X, labels)


def test_the_frozen_classifier_cannot_be_tuned():
    with pytest.raises(InputError, match="frozen"):
        PatchedClassifier(FROZEN).set_params(classifier__C=2)
