"""Certified recall and scoring time against the number of features, beside the exact kernel."""

import sys
import time
import timeit
from fractions import Fraction

import numpy as np
from common import CREDIT, episode, hardware, load_embeddings, plain_fit, table, write_report
from threadpoolctl import threadpool_limits

from certify.rates.binomial import rate_lower
from certify.scoring.corrector import exact_twin

INTENTS, SHOTS, LEGACY, FRESH, TIMED = 10, 10, 4000, 1000, 4000
SPACES = [
    ("gaussian", None, None),
    *(("gaussian", "nystroem", features) for features in (32, 128)),
    *(("gaussian", "fourier", features) for features in (128, 512)),
    ("polynomial", None, None),
    ("polynomial", "nystroem", 128),
    *(("polynomial", "sketch", features) for features in (128, 512)),
]


def fit_all(task):
    """A model per space. One seed gives them the same origin, bandwidth and calibration rows."""
    rows = task.support, task.legacy[:LEGACY]
    return [plain_fit(*rows, kernel=kernel, map=name, features=n) for kernel, name, n in SPACES]


def figures(models, task):
    """Each model's recall, certified recall, and disagreement on new and on legacy rows."""
    rows, count = np.concatenate([task.new, task.legacy[-FRESH:]]), len(task.new)
    exact_scores = {}  # the twin is the same for every map of one kernel
    for (kernel, _, _), model in zip(SPACES, models, strict=True):
        if kernel not in exact_scores:
            exact_scores[kernel] = (exact_twin(model.corrector) or model.corrector).score(rows)
        fires = model.fires(rows)
        differs = fires != (exact_scores[kernel] >= model.theta)
        certified = rate_lower(fires[:count].sum(), count, Fraction(1, 20))
        yield fires[:count].mean(), certified, differs[:count].mean(), differs[count:].mean()


def microseconds(model, rows):
    times = timeit.repeat(lambda: model.score(rows), timer=time.process_time, number=1, repeat=5)
    return min(times) / len(rows) * 1e6


def main(path):
    rows, labels = load_embeddings(path)
    rng, results = np.random.default_rng(0), []
    for label in rng.permutation(np.unique(labels))[:INTENTS]:
        task = episode(rows, labels, label, SHOTS, rng)
        models = fit_all(task)
        results.append(list(figures(models, task)))
    times = [microseconds(model, task.legacy[:TIMED]) for model in models]
    lines = []
    for (kernel, name, features), means, took in zip(
        SPACES, np.mean(results, axis=0), times, strict=True
    ):
        exact_time = times[SPACES.index((kernel, None, None))]
        recalls = [f"{mean:.3f}" for mean in means[:2]]
        differs = [f"{mean:.2%}" if name else "" for mean in means[2:]]
        speed = f"{took:.1f}", f"{exact_time / took:.1f}×"
        lines.append((kernel, name or "exact", features or "", *recalls, *differs, *speed))
    header = ("kernel", "map", "features", "recall", "certified recall")
    header += ("disagree, new", "disagree, legacy", "µs per row", "speed-up")
    write_report(
        __file__,
        "# Explicit maps beside the exact kernel",
        "`python reports/maps.py EMBEDDINGS.npz`",
        f"Each of {INTENTS} random intents plays the new class, with {SHOTS} examples. `fit` gets "
        f"{LEGACY:,} legacy rows, of which {len(models[0].corrector.origin):,} form the origin, "
        "and uses its default bandwidth and a retention of 0.99. Recall is measured on the "
        f"intent's other {len(task.new)} rows; certified recall is its 95% Clopper–Pearson bound. "
        "Disagreement is with the exact kernel at the mapped model's θ, on those rows and on "
        f"{FRESH:,} unseen legacy rows. All are means over the intents.",
        f"Time is the least CPU time of five calls of `Model.score` on {TIMED:,} rows of "
        f"{rows.shape[1]} features, on one thread ({hardware()}).",
        table(header, lines),
        CREDIT,
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        main(sys.argv[1])
