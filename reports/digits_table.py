"""The digits table of Kutzkov's article on explicit maps, with its own split and a disjoint one."""

import warnings

import numpy as np
from common import table, write_report
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold
from sklearn.svm import SVC, LinearSVC

from certify.models.space_keys import space_of
from certify.training.space import SpaceOptions, learn_space

FOLDS, FEATURES, GAMMA = 5, 1000, 0.7
COLUMNS = ("linear", "RBF", "polynomial", "explicit RBF", "explicit polynomial")
PUBLISHED = ("0.985", "0.817", "0.998", "0.818", "0.997")


def predictions(rows, labels, train, name, **options):
    """Every row's label by an SVM on one of certify's feature spaces, trained on `train`."""
    known = rows[train]
    learned = learn_space(SpaceOptions(name, **options), known, None, known, None, known, 0.99, 0)
    space = space_of(learned.arrays, rows.shape[1])
    if space.explicit:
        inputs, svm = space.embed(rows), LinearSVC(max_iter=10_000, random_state=0)
    else:
        inputs, svm = space.gram(rows, known), SVC(kernel="precomputed")
    return svm.fit(inputs[train], labels[train]).predict(inputs)


def accuracies(rows, labels, train, test):
    """A row per column of the table, then two for the default bandwidth; a column per split."""
    cubic = {"degree": 3, "gamma": 1.0, "coef0": 0.0}
    spaces = [
        ("linear", {}),
        ("gaussian", {"gamma": GAMMA}),
        ("polynomial", cubic),
        ("gaussian", {"gamma": GAMMA, "map": "fourier", "features": FEATURES}),
        ("polynomial", {**cubic, "map": "sketch", "features": FEATURES}),
        ("gaussian", {}),
        ("gaussian", {"map": "fourier", "features": FEATURES}),
    ]
    right = [predictions(rows, labels, train, name, **more) == labels for name, more in spaces]
    return [(each[-train].mean(), each[test].mean()) for each in right]


def main():
    warnings.simplefilter("ignore", ConvergenceWarning)
    rows, labels = load_digits(return_X_y=True)
    folds = list(KFold(FOLDS, shuffle=True, random_state=0).split(rows))
    means = np.mean([accuracies(rows, labels, *fold) for fold in folds], axis=0)
    own, disjoint = ([f"{mean:.3f}" for mean in column] for column in means.T)
    leaked = np.mean([np.isin(-train % len(rows), train).mean() for train, _ in folds])
    write_report(
        __file__,
        "# The article's digits table",
        "Command: `python reports/digits_table.py`",
        "Kutzkov's *Explicit feature maps for non-linear kernel functions* (2021) compares "
        "support-vector machines on scikit-learn's 1,797 digits. Its code takes the test rows as "
        f"`X[-idx]`, with `idx` the training indices, so {leaked:.0%} of them are training rows.",
        f"Here the kernels and the maps are certify's own, on unscaled pixels: γ = {GAMMA} for the "
        f"RBF kernel, ⟨x,y⟩³ for the polynomial, and {FEATURES:,} features in each map. Figures "
        f"are mean accuracies over {FOLDS} shuffled 80/20 splits.",
        table(
            ("", *COLUMNS),
            [
                ("published", *PUBLISHED),
                ("the article's split", *own[:5]),
                ("a disjoint split", *disjoint[:5]),
                ("disjoint, `fit`'s default γ", "", disjoint[5], "", disjoint[6], ""),
            ],
        ),
        "The published RBF figure is the share of test rows that were memorised: at that γ the "
        "kernel is near zero between any two digits, and on unseen rows it does no better than "
        "chance. The fault is the bandwidth's, not the kernel's. The article's main claim stands: "
        "each explicit map comes close to its kernel.",
    )


if __name__ == "__main__":
    main()
