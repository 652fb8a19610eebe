"""A frozen classifier with a corrector on top, as a scikit-learn estimator."""

import warnings
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from certify.base.arrays import has_label
from certify.base.errors import InputError
from certify.files.keys import Keys, as_keys
from certify.files.values import as_labels, as_messages, as_rows, label_text
from certify.jobs.fit import fit
from certify.models.model import Model, load

_MOST_MISTAKES = 20  # that teach an error patch; the rest are left to judge it


class _Fitted(NamedTuple):
    source: Any  # the `model` parameter that it was made for
    model: Model
    labels: np.ndarray  # what each of the model's classes is predicted as
    classes: np.ndarray


class PatchedClassifier(ClassifierMixin, BaseEstimator):
    """F_new: the new label where the corrector fires, and `classifier`'s prediction elsewhere.

    `classifier` is fitted, has `classes_` and `predict`, and is never refitted or copied. `model`
    is a corrector that exists already (a Model, or a model.npz's path), and then no `fit` is
    needed; if it names no class, `target` does. `random_state` is `certify.fit`'s seed, and the
    other parameters are that function's. See docs/python.md.

    >>> from sklearn.linear_model import LogisticRegression
    >>> y = np.repeat([0, 1, 2], [400, 400, 10])
    >>> X = np.random.default_rng(0).normal(size=(810, 3)) + 8 * np.eye(3)[y]
    >>> frozen = LogisticRegression().fit(X[:800], y[:800])
    >>> PatchedClassifier(frozen).fit(X, y).predict(8 * np.eye(3))
    array([0, 1, 2])
    """

    def __init__(
        self,
        classifier: Any,
        model: Any = None,
        *,
        kernel: Any = "auto",
        sigma: float | None = None,
        gamma: float | None = None,
        norm: str | None = None,
        degree: int | None = None,
        coef0: float | None = None,
        whiten: bool = False,
        scale: bool = False,
        map: Any = None,
        features: int | None = None,
        min_recall: float | None = None,
        min_retention: float | None = None,
        confidence: float | None = None,
        when_predicted: Any = None,
        target: Any = None,
        prevalence: float | None = None,
        encoder: str | None = None,
        random_state: Any = 0,
    ) -> None:
        self.classifier, self.model = classifier, model
        self.kernel, self.sigma, self.gamma, self.norm = kernel, sigma, gamma, norm
        self.degree, self.coef0, self.whiten, self.scale = degree, coef0, whiten, scale
        self.map, self.features = map, features
        self.min_recall, self.min_retention, self.confidence = min_recall, min_retention, confidence
        self.when_predicted, self.target, self.random_state = when_predicted, target, random_state
        self.prevalence, self.encoder = prevalence, encoder

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Learn the classes in y that `classifier` lacks; the other rows are legacy traffic.

        X is rows of numbers, or a list of texts. For an error patch, all rows are labelled traffic.
        With `model`, nothing is learned. `groups` names the unit, such as a user, of each row.
        """
        if self.model is not None:
            self._patch = self._wrap()
            return self
        known, options = self._known(), self.get_params()
        if messages := as_messages(X):
            rows, y = np.array(messages, object), column_or_1d(y)
            check_consistent_length(rows, y)
        else:
            rows, y = validate_data(self, X, y, accept_sparse=True)
            rows = as_rows(rows, "X")
        del options["classifier"], options["model"]
        options["seed"] = _seed(options.pop("random_state"))
        keys = None if groups is None else as_keys(groups, "groups", len(rows))
        if self.when_predicted is None:
            model = _fit_new_classes(rows, y, keys, known, options)
        else:
            model = _fit_error_patch(rows, y, keys, self.classifier.predict(X), options)
        for note in model.notes:
            warnings.warn(note, stacklevel=2)
        self._patch = _patch(None, model, model.outputs, known, y)
        return self

    def predict(self, X: Any) -> np.ndarray:
        _, model, labels, classes = self._fitted()
        as_given = self.model is not None or as_messages(X)
        rows = X if as_given else validate_data(self, X, reset=False, accept_sparse=True)
        old = self.classifier.predict(X)
        winners = model.winners(rows, old)
        predictions = np.array(old, classes.dtype)
        predictions[winners >= 0] = labels[winners[winners >= 0]]
        return predictions

    @property
    def model_(self) -> Model:
        """The corrector, to `save` or to `certify.check`."""
        return self._fitted().model

    @property
    def classes_(self) -> np.ndarray:
        return self._fitted().classes

    @property
    def patches_(self) -> list[Model]:
        """The correctors of a stack, the earliest first, as `certify.check` takes them."""
        return [*getattr(self.classifier, "patches_", ()), self.model_]

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return super().get_params(deep=False)

    def set_params(self, **params: Any) -> Self:
        if nested := [key for key in params if "__" in key]:
            raise InputError(f"`{nested[0]}` belongs to something frozen. Replace it as a whole.")
        return super().set_params(**params)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        return state | ({"_patch": tuple(self._patch)} if "_patch" in state else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        PatchedClassifier.__init__(self, None)  # for parameters that are newer than the pickle
        super().__setstate__(state)
        if "_patch" in state:
            self._patch = _Fitted(*state["_patch"])

    def __sklearn_clone__(self) -> Self:
        # The usual clone would reset the classifier, and a map that the user has fitted.
        return type(self)(**self.get_params())

    def __sklearn_is_fitted__(self) -> bool:
        return self.model is not None or (hasattr(self, "_patch") and self._patch.source is None)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _fitted(self) -> _Fitted:
        check_is_fitted(self)
        if not hasattr(self, "_patch") or self._patch.source is not self.model:
            self._patch = self._wrap()
        return self._patch

    def _known(self) -> np.ndarray:
        if not (hasattr(self.classifier, "classes_") and hasattr(self.classifier, "predict")):
            raise InputError(
                f"`classifier` is a {type(self.classifier).__name__} without `classes_` and "
                "`predict`. Give a classifier that is already fitted."
            )
        return np.asarray(self.classifier.classes_)

    def _wrap(self) -> _Fitted:
        model, known = load(self.model), self._known()
        names = model.outputs if any(model.outputs) else (label_text(self.target),)
        if names == ("",):
            raise InputError("The model does not name its new class. Give its label as `target`.")
        for key, own in (("when_predicted", (model.when_predicted,)), ("target", names)):
            if vars(self)[key] is not None and (label_text(vars(self)[key]),) != own:
                raise InputError(f"`{key}` is not the model's own. Leave it out.")
        if model.when_predicted not in (None, *map(label_text, known)):
            raise InputError(
                f"The patch fires only where {model.when_predicted!r} is predicted, which is none "
                "of the classifier's classes. Give the classifier that it was fitted for."
            )
        return _patch(self.model, model, names, known, _like(names, known))


def _fit_new_classes(
    rows: np.ndarray, y: np.ndarray, groups: Keys | None, known: np.ndarray, options: dict[str, Any]
) -> Model:
    if label_text(options["target"]) in map(label_text, known):
        raise InputError("An error patch needs both `when_predicted` and `target`. Set both.")
    if y.dtype.kind == "f":
        check_classification_targets(y)
    labels = as_labels(y, "y")
    is_new = ~np.isin(labels.names, [label_text(label) for label in known])[labels.codes]
    if is_new.all() or not is_new.any():
        raise InputError(
            f"The classifier knows {'none' if is_new.all() else 'all'} of the {len(labels.names)} "
            "class(es) in y. Give examples of a new class together with legacy rows, labelled as "
            "in its `classes_`; to mend an error instead, set `when_predicted` and `target`."
        )
    options |= {"support_labels": y[is_new], "legacy_labels": y[~is_new]}
    if groups is not None:
        options |= {"support_groups": groups[is_new], "legacy_groups": groups[~is_new]}
    return fit(rows[is_new], rows[~is_new], **options)


def _fit_error_patch(
    rows: np.ndarray, y: np.ndarray, groups: Keys | None, old: Any, options: dict[str, Any]
) -> Model:
    confused, target = label_text(options["when_predicted"]), label_text(options["target"])
    if not (confused and target):
        raise InputError("An error patch needs both `when_predicted` and `target`. Set both.")
    mistaken = has_label(as_labels(y, "y"), target)
    mistaken &= has_label(as_labels(old, "predictions", len(y)), confused)
    # Reading rows in random order until a stopping rule is met leaves the rest a fair sample.
    order = np.random.default_rng([options["seed"], 1]).permutation(len(y))
    if groups is not None:  # group by group, so that a large group is no likelier to be read
        codes = np.unique(groups, return_inverse=True)[1]
        order = order[np.argsort(order[codes[order]], kind="stable")]
    found = np.flatnonzero(mistaken[order[: len(y) // 2]])[:_MOST_MISTAKES]
    if not len(found):
        raise InputError(
            f"Only {mistaken.sum()} rows of class {target!r} are predicted as {confused!r}, too "
            "few both to teach and to judge a patch. Give more labelled rows."
        )
    rest = order[found[-1] + 1 if len(found) == _MOST_MISTAKES else len(y) // 2 :]
    if groups is not None:
        rest = rest[np.isin(groups[rest], groups[order[: len(y) - len(rest)]], invert=True)]
        options |= {"support_groups": groups[order[found]], "legacy_groups": groups[rest]}
    options |= {"legacy_labels": y[rest], "legacy_predictions": np.asarray(old)[rest]}
    return fit(rows[order[found]], rows[rest], **options)


def _like(names: tuple[str, ...], known: np.ndarray) -> np.ndarray:
    """A file's labels, which are text, in the classifier's own type if they fit it."""
    for dtype in (known.dtype, np.int64) if known.dtype.kind in "iuf" else ():
        try:
            typed = np.array(names).astype(dtype)
        except (ValueError, OverflowError):
            continue
        if tuple(map(label_text, typed)) == names:
            return typed
    return np.array(names)


def _patch(
    source: Any, model: Model, names: tuple[str, ...], known: np.ndarray, typed: np.ndarray
) -> _Fitted:
    """`typed` holds each of the `names` as the user spells it."""
    spelled = {label_text(label): label for label in (*dict.fromkeys(typed), *known)}
    added = [spelled[name] for name in names if name not in map(label_text, known)]
    texts = {isinstance(label, str) for label in (*known, *added)}
    if len(texts) > 1:  # numpy would turn the numbers into text
        classes = np.array([*known.tolist(), *np.array(added, object)], object)
    else:
        classes = np.unique(np.concatenate([known, added]) if added else known)
    return _Fitted(source, model, np.array([spelled[n] for n in names], classes.dtype), classes)


def _seed(random_state: Any) -> int:
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31))
