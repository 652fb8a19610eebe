"""What a judge saves, and that it cannot cause wrong passes.

    python reports/judge.py banking77-minilm.npz CACHE.npz

The first file has the arrays X, y and text. The judge's embeddings are kept in the second, and
making them needs sentence-transformers.
"""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from math import isqrt
from pathlib import Path
from typing import Any

import numpy as np
from common import table, write_report
from sklearn.linear_model import LogisticRegression

import certify
from certify.gate.audit import JUDGE_PAYS, Traffic, audit_verdict
from certify.record.audit import AuditGuesses, AuditSettings

SETTINGS = AuditSettings(min_gain=0, min_precision=0, min_retention=0, confidence=0.95)
BETS, LETTERS = np.arange(1, 40, 2)[:, None] / 40, np.array(list("bnf"))
NULL_RUNS, RUNS, LOOKS, PPI_STEP = 1_000, 100, 600, 30
ENCODER, TRAINING = "sentence-transformers/all-mpnet-base-v2", (1_000, 1_500, 3_000)
Judge = Callable[[np.ndarray, np.random.Generator], np.ndarray]


def right(share: float) -> Judge:
    return lambda x, rng: np.where(rng.random(len(x)) < share, x, -x)


def stamps(share: float) -> Judge:
    return lambda x, rng: np.where(rng.random(len(x)) < share, 1, x)


def draw(size: int, precision: float, rng: np.random.Generator) -> np.ndarray:
    return np.where(rng.random(size) < precision, 1, -1)


def wealth(returns: np.ndarray) -> np.ndarray:
    return np.exp(np.log1p(BETS * (returns - 1)).cumsum(axis=1).clip(max=99)).mean(axis=0)


def against_total(x: np.ndarray, h: np.ndarray, total: float, looks: int) -> np.ndarray:
    """The wealth at each look, written afresh from docs/proofs/judge.md."""
    size, found = len(x), []
    for trust in (0, 0.75, 1):
        z = x[:looks] + 1 + trust * (1 - h[:looks])
        rest = total + size + trust * (size - h.sum()) - (z.cumsum() - z)
        found.append(wealth(z * (size - np.arange(len(z))) / rest.clip(0.25)))
    return np.mean(found, axis=0)


def may_pass(x: np.ndarray, h: np.ndarray | None, looks: int) -> np.ndarray:
    """True at each look at which the audit passes, and at a few more, as it tries fewer totals."""
    plain, size = wealth(x[:looks] + 1.0), len(x)
    if h is None or size < JUDGE_PAYS:
        return plain >= 1 / 0.045
    kept, judged = isqrt(size) / (isqrt(size) + 15), np.ones(len(plain), bool)
    for spreads in (1, 0, 2, 3, 5):
        total = min(round(spreads * size**0.5), size)
        luck = kept * np.exp((1 - kept**2) * total**2 / size / 2)
        if judged.any():
            judged &= luck * (0.01 + 0.99 * against_total(x, h, total, looks)) >= 1 / 0.0405
    return judged | (plain >= 1 / 0.0045)


def passes(x: np.ndarray, h: np.ndarray | None, labels: int) -> bool:
    """By the product's own verdict."""
    guesses = None
    if h is not None:
        tally = dict(zip("bnf", np.bincount(h + 1, minlength=3).tolist(), strict=True))
        drawn = "".join(LETTERS[h[:labels] + 1])
        guesses = AuditGuesses(drawn=drawn, by_row=tally, by_group={}, repeated=0)
    traffic = Traffic(10 * len(x), len(x), guesses=guesses)
    return audit_verdict(traffic, "".join(LETTERS[x[:labels] + 1]), SETTINGS) == "certified"


def labels_needed(x: np.ndarray, h: np.ndarray | None, looks: int = LOOKS) -> float:
    hopeful = np.flatnonzero(may_pass(x, h, looks)) + 1
    return next((int(labels) for labels in hopeful if passes(x, h, labels)), np.inf)


def ppi_labels(x: np.ndarray, h: np.ndarray, looks: int) -> float:
    from ppi_py import ppi_mean_ci

    x, h = x.astype(float), h.astype(float)
    ends = range(PPI_STEP, looks + 1, PPI_STEP)
    lower = (ppi_mean_ci(x[:n], h[:n], h[n:], 0.05, "larger")[0].item() for n in ends)
    return next((n for n, bound in zip(ends, lower, strict=True) if bound > 0), np.inf)


def median(labels: list[float]) -> str:
    return f"{np.median(labels):.0f}" if np.median(labels) < np.inf else "undecided"


def wrong_passes(rng: np.random.Generator) -> Iterator[list[str]]:
    judges = {
        "perfect": right(1),
        "random": right(0.5),
        "always on the change's side": stamps(1),
        "on its side for 30% of the rows, and else right": stamps(0.3),
        "always wrong": right(0),
    }
    for name, judge in judges.items():
        wrong = Counter[Any]()
        for _ in range(NULL_RUNS):
            for size in (LOOKS, 20_000):
                x = draw(size, 0.5, rng)
                wrong[size] += may_pass(x, judge(x, rng), LOOKS).any()
            x = rng.permutation(np.repeat([1, -1], LOOKS // 2))
            wrong["log"] += against_total(x, judge(x, rng), 0, LOOKS).max() >= 20
        yield [name, *(f"{count / NULL_RUNS:.1%}" for count in wrong.values())]


def savings(rng: np.random.Generator) -> Iterator[list[str]]:
    for size, share in ((600, 0.95), (2_000, 0.95), (20_000, 0.95), (20_000, 0.85), (20_000, 0.5)):
        found: list[list[float]] = []
        for _ in range(RUNS):
            h = right(share)(x := draw(size, 0.6, rng), rng)
            found.append([labels_needed(x, None), labels_needed(x, h), ppi_labels(x, h, 300)])
        plain, judged, ppi = map(list, zip(*found, strict=True))
        ratio = f"{np.median(judged) / np.median(plain):.2f}"
        yield [f"{size:,}", f"{share:.0%}", median(plain), median(judged), ratio, median(ppi)]


def ppi_wrong(rng: np.random.Generator) -> float:
    nulls = (draw(2_000, 0.5, rng) for _ in range(2 * RUNS))
    return float(np.mean([ppi_labels(x, right(0.95)(x, rng), 300) < np.inf for x in nulls]))


def embedded(texts: np.ndarray, rows: np.ndarray, cache: Path) -> np.ndarray:
    held = dict(np.load(cache)) if cache.exists() else {"rows": rows[:0], "X": np.empty((0, 768))}
    if len(lacking := np.setdiff1d(rows, held["rows"])):
        from sentence_transformers import SentenceTransformer

        more = SentenceTransformer(ENCODER).encode(texts[lacking].tolist())
        held = {"rows": np.r_[held["rows"], lacking], "X": np.vstack([held["X"], more])}
        np.savez(cache, **held)
    order = np.argsort(held["rows"])
    return held["X"][order[np.searchsorted(held["rows"], rows, sorter=order)]]


def real_case(path: str, cache: Path) -> str:
    with np.load(path) as data:
        rows, labels, texts = data["X"].astype(np.float32), data["y"], data["text"]
    order = (rng := np.random.default_rng(0)).permutation(len(rows))
    (first, second, third), log = (order[:size] for size in TRAINING), order[TRAINING[-1] :]
    added = [name for name, _ in Counter(labels[first].tolist()).most_common(2)]
    known = first[~np.isin(labels[first], added)]

    def head(features: np.ndarray, at: np.ndarray) -> LogisticRegression:
        return LogisticRegression(C=30, max_iter=300).fit(features, labels[at])

    patches: list[certify.Model] = []
    current = old = head(rows[known], known).predict(rows[log])
    for name in added:
        examples = rows[first[labels[first] == name][:10]]
        aims = {"min_retention": 0.98, "prevalence": 0.015}  # too few rows for a joint 99%
        patches.append(certify.fit(examples, rows[known], target=name, after=patches, **aims))
        current = np.where(patches[-1].fires(rows[log]), name, current)
    new, said = head(rows[second], second).predict(rows[log]), np.full(len(log), "", object)
    judge = head(embedded(texts, third, cache), third)
    said[current != new] = judge.predict(embedded(texts, log[current != new], cache))
    columns = {"old": old, "new": new, "judge": said, "gold": labels[log], "x": list(rows[log])}
    audit = certify.audit(
        baseline=patches,
        log=columns,
        candidate_column="new",
        judge_column="judge",
        columns=certify.Columns(prediction="old", label="gold", independent=True),
    )
    values = dict(zip("bnf", (-1, 0, 1), strict=True))
    x = np.array([values.get(letter, -1) for letter in audit.outcomes])
    h = np.array([values.get(letter, 0) for letter in audit.guesses.drawn])
    orders = [rng.permutation(len(x)) for _ in range(RUNS)]
    plain = [labels_needed(x[at], None, len(x)) for at in orders]
    judged = [labels_needed(x[at], h[at], len(x)) for at in orders]
    seen, truth = audit.observed, labels[log]
    return (
        f"A logistic head on {len(known):,} rows lacks two intents, and two patches add "
        f"them. The retrained head has {TRAINING[1]:,} rows, and the judge is a head on "
        f"{TRAINING[2]:,} rows under {ENCODER}. On the other {len(log):,} rows, accuracy goes from "
        f"{np.mean(current == truth):.1%} to {np.mean(new == truth):.1%}. Of the {seen.changed:,} "
        f"changed rows, {seen.fixed:,} are fixed and {seen.broken:,} broken, and the judge agrees "
        f"with the true outcome on {audit.judge.agreement:.0%}. Over {RUNS} orders, the median "
        f"number of labels to certify it is **{median(plain)} without the judge, and "
        f"{median(judged)} with it**."
    )


def main(path: str, cache: str) -> None:
    rng = np.random.default_rng(0)
    write_report(
        __file__,
        "# A judge that is not trusted",
        "Made by `python reports/judge.py banking77-minilm.npz CACHE.npz`, at 95% confidence. The "
        "bound is in [the proof note](../docs/proofs/judge.md).",
        "## Wrong passes",
        f"The change has no gain. Each cell is the share of {NULL_RUNS} runs that pass at any of "
        f"{LOOKS} looks, one after each label. The count uses a second implementation that passes "
        "a little more easily than the product. At most 5% is allowed.",
        table(
            ["judge", f"{LOOKS} changed rows", "20,000 changed rows", "`log_gain` above 0"],
            wrong_passes(rng),
        ),
        "## Labels at precision 0.6",
        f"Each figure is the median over {RUNS} simulated logs of the labels until the verdict is "
        "`certified`. The three methods see the same rows in the same order.",
        table(
            ["changed rows", "judge is right", "no judge", "with it", "ratio", "ppi_py"],
            savings(rng),
        ),
        f"ppi_py's one-sided interval is looked at after every {PPI_STEP} labels. It is asymptotic "
        "and made for one look: used so for 300 labels, on a change with no gain and with a judge "
        f"that is 95% right, it passed in {ppi_wrong(rng):.0%} of {2 * RUNS} runs.",
        "## A retrained head against the patched one",
        real_case(path, Path(cache)),
        "Data: Banking77 (Casanueva et al., 2020, CC BY 4.0), with that study's labels, under "
        "all-MiniLM-L6-v2.",
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
