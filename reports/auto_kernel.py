"""`--kernel auto` beside fixed choices: its recall, and whether its certificates keep coverage."""

import sys
import time
from collections import Counter, defaultdict

import numpy as np
from common import CREDIT, episode, hardware, load_embeddings, table, write_report
from threadpoolctl import threadpool_limits

import certify

SHOTS, LEGACY, NEW, RETENTION = 10, 20_000, 60, 0.99
RUNS, SMALL_LEGACY, SMALL_RETENTION, POPULATION = 200, 800, 0.95, 20_000
AUTO = "auto, with labels"
BOUNDS = (("retention", "measured"), ("recall", "measured"), ("recall", "transfer"))
CHOICES = {
    "linear": {},
    "linear, whitened": {"whiten": True},
    AUTO: {"kernel": "auto"},
    "auto, without labels": {"kernel": "auto", "legacy_labels": None},
}


def play(task, rng, results):
    """Draws are with replacement, so the task's rows are the population and the truth is exact."""
    drawn = rng.integers(len(task.legacy), size=LEGACY)
    rows = {"legacy_labels": task.legacy_labels[drawn], "new": rng.choice(task.new, NEW)}
    for name, options in CHOICES.items():
        start = time.process_time()
        model = certify.fit(task.support, task.legacy[drawn], **rows | options)
        results[name, "seconds"].append(time.process_time() - start)
        recall = model.fires(task.new).mean()
        results[name, "recall"].append(recall)
        results[name, "chosen"] += [c.name for c in model.provenance.record.candidates if c.chosen]
        if name == AUTO:
            certificate = certify.check(model, independent_rows=True, episodes=1).to_dict()
            truth = {"recall": recall, "retention": 1 - model.fires(task.legacy).mean()}
            for claim, bound in BOUNDS:
                lower = certificate[claim]["bounds"][bound]["lower"]
                results["bound", f"{claim}, {bound}"].append((lower, truth[claim]))


def small_misses(rng):
    """How often θ misses its retention on a normal mixture, where few rows make choice noisy."""
    centres, misses = 1.5 * rng.normal(size=(7, 6)), 0
    labels = rng.integers(1, 7, POPULATION)
    population = centres[labels] + rng.normal(size=(POPULATION, 6))
    for run in range(RUNS):
        drawn = rng.integers(POPULATION, size=SMALL_LEGACY)
        model = certify.fit(
            centres[0] + rng.normal(size=(SHOTS, 6)),
            population[drawn],
            legacy_labels=labels[drawn] if run % 2 else None,
            kernel="auto",
            min_retention=SMALL_RETENTION,
        )
        misses += 1 - model.fires(population).mean() < SMALL_RETENTION
    return misses


def choice_line(name, results):
    recalls = np.array(results[name, "recall"])
    gains = recalls - results["linear", "recall"]
    chosen = Counter(results[name, "chosen"]).most_common(3)
    return (
        name,
        f"{recalls.mean():.3f} ± {recalls.std(ddof=1) / len(recalls) ** 0.5:.3f}",
        f"{gains.mean():+.3f} ± {gains.std(ddof=1) / len(gains) ** 0.5:.3f}",
        f"{np.median(results[name, 'seconds']):.1f}",
        "; ".join(f"{setting} ({count})" for setting, count in chosen),
    )


def main(path, intents=150):
    rows, labels = load_embeddings(path)
    rng, results = np.random.default_rng(0), defaultdict(list)
    playing = rng.permutation(np.unique(labels))[: int(intents)]
    for label in playing:
        play(episode(rows, labels, label, SHOTS, rng), rng, results)
    bounds = {name: np.array(pairs).T for (kind, name), pairs in results.items() if kind == "bound"}
    write_report(
        __file__,
        "# Choosing the kernel automatically",
        f"Command: `python reports/auto_kernel.py EMBEDDINGS.npz {intents}`",
        f"Each of {len(playing)} random intents plays the new class once, with {SHOTS} examples. "
        f"`fit` gets {LEGACY:,} legacy rows and calibrates a retention of {RETENTION}; `check` "
        f"gets {NEW} new rows. Both are drawn with replacement from the data set, so the true "
        "retention and recall (on the intent's rows outside the support) are known exactly. "
        "± is a standard error over intents.",
        table(
            ("choice", "mean recall", "gain over linear", "CPU seconds in `fit`", "most chosen"),
            [choice_line(name, results) for name in CHOICES],
        ),
        f"Times are medians, on one thread ({hardware()}).",
        "## Coverage",
        "The certificates of `auto` with labels. Each bound may exceed the truth 5% of the time, "
        "and a calibrated retention is meant to do so about that often.",
        table(
            ("bound", "mean bound", "mean truth", "above the truth"),
            [
                (
                    name,
                    f"{low.mean():.4f}",
                    f"{true.mean():.4f}",
                    f"{(low > true).sum()} of {len(low)}",
                )
                for name, (low, true) in bounds.items()
            ],
        ),
        f"A choice that leaked into calibration would show most with few rows. On a mixture of six "
        f"normal classes in six dimensions, with {SMALL_LEGACY} legacy rows (labelled in half of "
        f"the runs), `auto` missed a retention of {SMALL_RETENTION} in {small_misses(rng)} of "
        f"{RUNS} runs; 5% is allowed.",
        CREDIT,
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        main(*sys.argv[1:])
