"""Small models of every kind, each with its certificate."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from plain import plain_fit

import certify

WIDTH = 8
DECLARED = {"C_X": 1, "alpha_X": 8, "A_X": 1, "r_X": 1, "C_Y": 1, "alpha_Y": 8, "A_Y": 1, "r_Y": 1}


class Case(NamedTuple):
    model: Any
    certificate: certify.Certificate


def rows(count, seed, axis=0, shift=0.0):
    drawn = np.random.default_rng(seed).normal(size=(count, WIDTH))
    drawn[:, axis] += shift
    return drawn


def plain(**changes):
    keys = {"support": rows(10, 0, 0, 6), "kernel": "linear", "theta": 3.2}
    keys |= {"legacy": rows(600, 1), "new": rows(90, 2, 0, 6)}
    return {key: value for key, value in (keys | changes).items() if value is not None}


def fitted(axis=0, **options):
    labels = np.arange(1500) % 25
    support, new = rows(10, 3, axis, 6), rows(90, 4, axis, 6)
    return plain_fit(support, rows(1500, 5), legacy_labels=labels, new=new, **options)


def like_its_classes():
    rng, labels = np.random.default_rng(0), np.arange(1500) % 25
    centres = 2 * rng.normal(size=(26, 16))
    support, legacy = (centres[at] + rng.normal(size=(len(at), 16)) for at in ([25] * 10, labels))
    return plain_fit(support, legacy, legacy_labels=labels)


def stack():
    first = fitted(min_retention=0.98)
    return [first, fitted(1, min_retention=0.95, after=first)]


def error_patch():
    legacy = np.concatenate([rows(1300, 6), rows(200, 7, 0, 6)])
    return plain_fit(
        rows(10, 8, 0, 6),
        legacy,
        legacy_labels=["cat"] * 1300 + ["dog"] * 200,
        legacy_predictions=["cat"] * 1500,
        when_predicted="cat",
        target="dog",
    )


def classes(first="a", second="b"):
    return plain(
        support=np.concatenate([rows(5, 9, 0, 6), rows(5, 10, 1, 6)]),
        support_labels=[first] * 5 + [second] * 5,
        new=np.concatenate([rows(40, 11, 0, 6), rows(40, 12, 1, 6)]),
        new_labels=[first] * 40 + [second] * 40,
        legacy_labels=[first, second] * 300,
        theta=2.8,
    )


def declared():
    sphere = rows(10, 0) / np.linalg.norm(rows(10, 0), axis=1, keepdims=True)
    return plain(legacy=None, new=None, support=0.9 * sphere + 2, theta=1.5, **DECLARED)


KINDS = {
    "certified": lambda: (plain(), {}),
    "refuted": lambda: (plain(theta=7.0), {}),
    "undecided": lambda: (plain(new=rows(4, 2, 0, 6)), {}),
    "no theta": lambda: (plain(theta=None), {}),
    "no rows": lambda: (plain(legacy=None, new=None), {}),
    "no rows or theta": lambda: (plain(legacy=None, new=None, theta=None), {}),
    "only new": lambda: (plain(legacy=None), {}),
    "only legacy": lambda: (plain(new=None), {}),
    "declared": lambda: (declared(), {"accept": ["declared"]}),
    "fitted": lambda: (
        fitted(),
        {"accept": ["transfer", "estimated"], "prevalence": 0.2, "min_class_retention": 0.5},
    ),
    "transfer": lambda: (like_its_classes(), {"accept": ["transfer"]}),
    "mapped": lambda: (fitted(kernel="gaussian", map="fourier", features=64), {}),
    "volume": lambda: (plain(), {"reading": "volume"}),
    "monitor": lambda: (plain(), {"monitor": True, "since": build("refuted").certificate}),
    "classes": lambda: (classes(), {"min_retention": 0.95}),
    "stack": lambda: (stack(), {}),
    "error patch": lambda: (error_patch(), {}),
}


@cache
def build(kind):
    model, options = KINDS[kind]()
    return Case(model, certify.check(model, episodes=200, **options))
