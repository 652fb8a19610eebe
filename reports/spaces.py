"""The feature spaces side by side: python reports/spaces.py EMBEDDINGS.npz..."""

import sys
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from common import episode, load_embeddings, plain_fit, table, write_report
from gain import CREDITS
from threadpoolctl import threadpool_limits

SHOTS, EPISODES, LEGACY = 10, 10, 4_000
RUNS, SMALL_LEGACY, SMALL_RETENTION, POPULATION = 100, 800, 0.95, 20_000
AUTO, UNLABELLED = "auto", "auto, no labels"
CHOICES = {
    "linear": {},
    "linear, whitened": {"whiten": True},
    "rivals": {"kernel": "rivals"},
    "contrast": {"kernel": "contrast"},
    AUTO: {"kernel": "auto"},
    UNLABELLED: {"kernel": "auto", "legacy_labels": None},
}


def play(task, results):
    legacy, labels = task.legacy[:LEGACY], task.legacy_labels[:LEGACY]
    for name, options in CHOICES.items():
        model = plain_fit(task.support, legacy, **{"legacy_labels": labels} | options)
        results[name, "recall"].append(model.fires(task.new).mean())
        results[name, "chosen"] += [c.name for c in model.provenance.record.candidates if c.chosen]
        if name == AUTO:
            results["retention"].append(1 - model.fires(task.legacy[LEGACY : 2 * LEGACY]).mean())


def study(path):
    rows, labels = load_embeddings(path)
    rng, results = np.random.default_rng(0), defaultdict(list)
    for label in np.resize(rng.permutation(np.unique(labels)[1::2]), EPISODES):
        play(episode(rows, labels, label, SHOTS, rng), results)
    return results


def small_misses(rng):
    """How often θ misses its retention on a normal mixture, where few rows are easy to overfit."""
    centres, misses = 1.5 * rng.normal(size=(7, 6)), 0
    labels = rng.integers(1, 7, POPULATION)
    population = centres[labels] + rng.normal(size=(POPULATION, 6))
    for run in range(RUNS):
        drawn = rng.integers(POPULATION, size=SMALL_LEGACY)
        model = plain_fit(
            centres[0] + rng.normal(size=(SHOTS, 6)),
            population[drawn],
            legacy_labels=labels[drawn] if run % 2 else None,
            kernel="auto",
            min_retention=SMALL_RETENTION,
        )
        misses += 1 - model.fires(population).mean() < SMALL_RETENTION
    return misses


def recall_line(results):
    recalls = [np.array(results[name, "recall"]) for name in CHOICES]
    cells = [f"{r.mean():.3f} ± {r.std(ddof=1) / len(r) ** 0.5:.3f}" for r in recalls]
    return len(recalls[0]), *cells, f"{np.mean(results['retention']):.4f}"


def choice_line(results):
    counts = (Counter(results[name, "chosen"]).most_common(3) for name in (AUTO, UNLABELLED))
    return ["; ".join(f"{name} ({count})" for name, count in most) for most in counts]


def main(*paths):
    studies = {Path(path).stem: study(path) for path in paths}
    misses = small_misses(np.random.default_rng(0))

    def by_data(header, line):
        return table(("data", *header), [(name, *line(found)) for name, found in studies.items()])

    write_report(
        __file__,
        "# Feature spaces compared",
        f"`python reports/spaces.py {' '.join(Path(path).name for path in paths)}`",
        "In each episode a random odd-numbered class, in sorted order from 0, plays the new one "
        f"with {SHOTS} examples. The spaces' constants were chosen on the even-numbered ones. "
        f"`fit` gets {LEGACY:,} rows of the other classes and `--min-retention 0.99`. Recall is "
        f"measured on the rest of the new class, and retention on up to {LEGACY:,} more of the "
        "others. ± is a standard error over episodes. [gain.md](gain.md) has the default θ.",
        "## Mean recall",
        by_data(("episodes", *CHOICES, "retention of auto"), recall_line),
        "## What auto chose",
        by_data(("with labels", "without"), choice_line),
        "## Coverage",
        "A space that leaked into calibration would show most with few rows. On a mixture of six "
        f"normal classes in six dimensions, with {SMALL_LEGACY} legacy rows (labelled in half of "
        f"the runs), θ missed a retention of {SMALL_RETENTION} in {misses} of {RUNS} runs with "
        "`auto`; 5% is allowed.",
        CREDITS,
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        main(*sys.argv[1:])
