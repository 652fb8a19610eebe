"""How near the estimate of recall comes: python reports/recall.py EMBEDDINGS.npz..."""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from common import load_embeddings, table, write_report

import certify
from certify.jobs.audit.recall import RECALL_ROWS, asking_order, bands, estimate

EPISODES, TRIALS, SHOTS, AUDITED = 20, 50, 10, 30
LEGACY, LOG, OF_CLASS = 2_500, 10_000, 100
FAR_OFF = (0, 20, 40)  # of the rows of the class, which then come from an intent with no example


def trials(
    scores: np.ndarray, theta: float, truth: np.ndarray, rng: np.random.Generator
) -> Iterator[list[float]]:
    fires = scores >= theta
    recall, band = fires[truth].mean(), bands(scores[~fires], int(fires.sum()))
    for _ in range(TRIALS):
        asked = asking_order(band, rng.integers(2**62, size=len(band)))[:RECALL_ROWS]
        audited = rng.permutation(truth[fires])[:AUDITED]
        counts = int(fires.sum()), int(audited.sum()), len(audited)
        guess, low, high = estimate(band, asked, truth[~fires][asked], *counts)
        covers = low - 1e-9 <= recall <= high + 1e-9
        yield [recall, guess - recall, abs(guess - recall) <= 0.1, covers, high - low]


def study(path: str) -> Iterator[list[str]]:
    (rows, labels), rng = load_embeddings(path), np.random.default_rng(1)
    names, sizes = np.unique(labels, return_counts=True)
    names, found = rng.permutation(names[sizes >= SHOTS + OF_CLASS]), {far: [] for far in FAR_OFF}
    for pair in names[: 2 * EPISODES].reshape(-1, 2):
        own, distant = (rng.permutation(np.flatnonzero(labels == name)) for name in pair)
        others = rng.permutation(np.flatnonzero(~np.isin(labels, pair)))
        model = certify.fit(rows[own[:SHOTS]], rows[others[:LEGACY]], prevalence=OF_CLASS / LOG)
        scores, rest = model.score(rows), others[LEGACY:][: LOG - OF_CLASS]
        for far in FAR_OFF:
            log = np.r_[own[SHOTS:][: OF_CLASS - far], distant[:far], rest]
            found[far] += trials(scores[log], model.theta, np.arange(len(log)) < OF_CLASS, rng)
    for far, runs in found.items():
        recall, bias, near, covers, width = np.mean(runs, axis=0)
        figures = f"{recall:.2f}", f"{bias:+.3f}", f"{near:.1%}", f"{covers:.1%}", f"{width:.2f}"
        yield [Path(path).stem, f"{far / OF_CLASS:.0%}", *figures]


if __name__ == "__main__":
    header = "data", "far off", "true recall", "bias", "within 0.1", "range covers", "its width"
    write_report(
        __file__,
        "# Recall from a log",
        "Made by `python reports/recall.py banking77-minilm.npz clinc150-minilm.npz`. The method "
        "is in [its note](../docs/proofs/recall.md).",
        f"Each of {EPISODES} intents in turn gets a default patch from {SHOTS} examples. The log "
        f"has {LOG:,} rows, of which {OF_CLASS} are of the class. Each of {TRIALS} trials labels "
        f"{RECALL_ROWS} rows of a recall sheet and {AUDITED} changed rows. The truth is the recall "
        "on that log. The method's constants were chosen "
        "on other episodes of Banking77, and its form after a look at these.",
        table(header, (line for path in sys.argv[1:] for line in study(path))),
        "In the rows with a far-off part, that share of the class is replaced by an unrelated "
        "intent, of which the patch saw no example. Such rows score too low to be asked, so **the "
        "estimate flatters the patch, and the range misses the truth**. Only random labels show "
        "such a part.",
        "Data: Banking77 (Casanueva et al., 2020, CC BY 4.0) and CLINC150 (Larson et al., 2019, CC "
        "BY 3.0), with those studies' labels, under all-MiniLM-L6-v2.",
    )
