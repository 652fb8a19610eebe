"""Stacks of three patches: python reports/stacks.py EMBEDDINGS.npz"""

import sys

import numpy as np
from common import CREDIT, load_embeddings, plain_fit, table, write_report

import certify

EPISODES, SHOTS, UNSEEN, REQUIRED = 40, 10, 8_000, 0.99
PLANS = {
    "each alone at 0.99": ((0.99, 0.99, 0.99), False, None),
    "`--after`, at 0.997, 0.9935 and 0.99": ((0.997, 0.9935, 0.99), True, None),
    "`--after` and `--prevalence 0.01`, each at 0.99": ((0.99, 0.99, 0.99), True, 0.01),
}


def run_episode(rows, labels, seed, budgets, stacked, prevalence):
    rng = np.random.default_rng(seed)
    chosen = rng.choice(np.unique(labels), 3, replace=False)
    legacy = rng.permutation(rows[~np.isin(labels, chosen)])
    unseen, patches = legacy[:UNSEEN], []
    for label, budget in zip(chosen, budgets, strict=True):
        own = rng.permutation(rows[labels == label])
        options = {"min_retention": budget, "prevalence": prevalence, "new": own[SHOTS:]}
        after = patches if stacked else ()
        patches.append(plain_fit(own[:SHOTS], legacy[UNSEEN:], after=after, **options))
    certificate = certify.check(patches, min_retention=REQUIRED)
    retention = 1 - np.any([patch.fires(unseen) for patch in patches], axis=0).mean()
    first = patches[0].new.load()
    taken = np.any([patch.fires(first) for patch in patches[1:]], axis=0).mean()
    return (
        certificate.retention.verdict == "certified",
        certificate.verdict == "certified",
        retention,
        taken,
    )


def main(path):
    rows, labels = load_embeddings(path)
    results = []
    for name, plan in PLANS.items():
        found = [run_episode(rows, labels, seed, *plan) for seed in range(EPISODES)]
        retained, certified, retention, taken = map(np.array, zip(*found, strict=True))
        missed = retention < REQUIRED
        counts = (
            retained.sum(),
            (retained & missed).sum(),
            certified.sum(),
            (certified & missed).sum(),
        )
        results.append((name, f"{retention.mean():.4f}", *counts, f"{taken.max():.0%}"))
    header = [
        "fitted",
        "mean joint retention",
        "retention certified",
        "and missed",
        "whole stack certified",
        "and missed",
        "most of the first class taken",
    ]
    write_report(
        __file__,
        "# Stacks of three patches",
        f"`python reports/stacks.py EMBEDDINGS.npz`. {CREDIT}",
        f"In each of {EPISODES} episodes three random intents are patched in turn, with {SHOTS} "
        "examples each and the linear kernel, from one file of legacy rows. The stack is checked "
        f"for a joint retention of {REQUIRED}, and for a recall of 0.80 for each patch after the "
        f"others. It *misses* if it retains less than {REQUIRED} of {UNSEEN:,} legacy rows that "
        "neither `fit` nor `check` saw; sampling noise in those rows counts as a miss too.",
        table(header, results),
    )


if __name__ == "__main__":
    main(sys.argv[1])
