"""Error patches on real embeddings: python reports/error_patches.py DATA.npz"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from itertools import count, islice
from typing import Any, NamedTuple

import numpy as np
from common import CREDIT, load_embeddings, plain_fit, table, write_report
from sklearn.linear_model import LogisticRegression

import certify
from certify.training.sample_size import rows_to_pass

REPORTED, FEWEST_MISTAKES = 10, 20
EPISODES = {3: 120, 10: 50}  # by the classifier's training rows per class
DEFAULT = "`fit --when-predicted`"


class Traffic(NamedTuple):
    rows: np.ndarray
    labels: np.ndarray
    predictions: np.ndarray

    def take(self, at: np.ndarray) -> "Traffic":
        return Traffic(*(column[at] for column in self))


class Confusion(NamedTuple):
    target: int
    confused: int
    support: np.ndarray
    log: Traffic
    unseen: Traffic


class Outcome(NamedTuple):
    fixed: int
    broken: int
    unseen: int
    accuracy: float
    certified: bool | None = None
    checked: int = 0


def confusions(rows: np.ndarray, labels: np.ndarray, per_class: int) -> Iterator[Confusion]:
    """Each frequent confusion of one classifier after another."""
    for seed in count(100):
        rng = np.random.default_rng(seed)
        own = [rng.permutation(np.flatnonzero(labels == label)) for label in np.unique(labels)]
        train = np.concatenate([each[:per_class] for each in own])
        rest = rng.permutation(np.concatenate([each[per_class:] for each in own]))
        classifier = LogisticRegression(C=10).fit(rows[train], labels[train])
        traffic = Traffic(rows[rest], labels[rest], classifier.predict(rows[rest]))
        pairs, sizes = np.unique(np.c_[traffic[1:]], axis=0, return_counts=True)
        for target, confused in pairs[sizes >= FEWEST_MISTAKES].tolist():
            if target != confused and target % 2:
                mistakes = (traffic.labels == target) & (traffic.predictions == confused)
                reported = np.flatnonzero(mistakes)[:REPORTED]
                others = rng.permutation(np.delete(np.arange(len(rest)), reported))
                log, unseen = map(traffic.take, np.split(others, [2 * len(others) // 3]))
                yield Confusion(target, confused, traffic.rows[reported], log, unseen)


def judged(case: Confusion, fires: np.ndarray) -> Outcome:
    _, labels, old = case.unseen
    was_right, is_right = old == labels, np.where(fires, case.target, old) == labels
    fixed, broken = (is_right & ~was_right).sum(), (was_right & ~is_right).sum()
    return Outcome(int(fixed), int(broken), len(labels), float(was_right.mean()))


def checked(case: Confusion, model: Any) -> Outcome:
    certificate = certify.check(model)
    return judged(case, model.fires(case.unseen.rows, case.unseen.predictions))._replace(
        certified=certificate.verdict == "certified", checked=model.legacy.count
    )


def outcomes(case: Confusion) -> dict[str, Outcome]:
    rows, labels, predictions = case.log
    options = {"legacy_labels": labels, "legacy_predictions": predictions}
    options |= {"when_predicted": case.confused, "target": case.target}
    plain = plain_fit(case.support, rows[labels != case.target])
    patch = plain_fit(case.support, rows, **options)
    return {
        "plain corrector": judged(case, plain.fires(case.unseen.rows)),
        DEFAULT: checked(case, patch),
        "with `--whiten`": checked(case, plain_fit(case.support, rows, whiten=True, **options)),
        "with θ = D/2": checked(case, replace(patch, theta=patch.corrector.mean_norm / 2)),
    }


def line(name: str, seen: list[Outcome]) -> list[object]:
    helpful = [each for each in seen if each.fixed > each.broken]
    harmful = [each for each in seen if each.fixed < each.broken]
    means = [f"{np.mean([each[at] for each in seen]):.1f}" for at in (0, 1)]
    if seen[0].certified is None:
        return [name, *means, len(helpful), len(harmful), "", "", ""]
    passes = [sum(bool(each.certified) for each in some) for some in (seen, harmful, helpful)]
    shares = f"{passes[1]} ({passes[1] / len(seen):.1%})", f"{passes[2] / len(helpful):.0%}"
    return [name, *means, len(helpful), len(harmful), passes[0], *shares]


def rows_wanted(seen: Outcome) -> float:
    """For an 80% chance to pass, were the unseen rows' rates true; half a row is added to each."""
    changed = seen.fixed + seen.broken + 1
    needed = rows_to_pass((seen.fixed + 0.5) / changed, 0.5, Fraction(19, 400), 0.8)
    return np.inf if needed is None else needed * seen.unseen / changed


def section(per_class: int, results: list[dict[str, Outcome]]) -> Iterator[str]:
    default = [result[DEFAULT] for result in results]
    wanted = [rows_wanted(each) for each in default if each.fixed > each.broken]
    low, middle, high = np.round(np.quantile(wanted, [0.25, 0.5, 0.75]), -2)
    yield f"## A classifier trained on {per_class} rows per intent"
    yield (
        f"{len(results)} episodes. Its accuracy is {np.mean([e.accuracy for e in default]):.1%}. "
        f"`check` had {default[0].checked:,} held-out rows, and {default[0].unseen:,} were unseen."
    )
    header = ["patch", "rows fixed", "rows broken", "helpful", "harmful", "certified"]
    header += ["certified and harmful", "helpful ones that pass"]
    yield table(header, [line(name, [result[name] for result in results]) for name in results[0]])
    yield (
        f"For an 80% chance to pass, the median helpful patch needs about {middle:,.0f} held-out "
        f"rows (quartiles {low:,.0f} and {high:,.0f}), estimated from its counts on unseen rows."
    )


def main(path: str) -> None:
    rows, names = load_embeddings(path)
    labels = np.unique(names, return_inverse=True)[1]
    sections = []
    for per_class, episodes in EPISODES.items():
        cases = islice(confusions(rows, labels, per_class), episodes)
        sections += section(per_class, [outcomes(case) for case in cases])
    write_report(
        __file__,
        "# Error patches",
        "`python reports/error_patches.py clinc150-minilm.npz`",
        "The frozen classifier is a logistic regression (C = 10), trained on a few random rows of "
        "each of the 150 intents so that it errs often. The other rows are traffic. An episode is "
        f"a pair of intents that it confuses on at least {FEWEST_MISTAKES} rows; the classifier is "
        "trained afresh until there are enough, so a pair can recur and episodes share rows. "
        f"{REPORTED} random mistakes are reported. Two thirds of the remaining traffic is the log "
        "for `fit` and `check`, and neither sees the last third, on which the rows fixed and "
        "broken are counted (the tables give means). A patch is helpful if it fixes more of those "
        "rows than it breaks, and harmful if fewer. The counts are small, so this is itself noisy.",
        "The rule for θ was chosen on the digits and on targets at even places in alphabetical "
        "order. The targets here are the other intents. The plain corrector is `fit` at 99% "
        "retention of the other intents, and gives the target label wherever it fires. θ = D/2 "
        "lies halfway from the origin to the mistakes' mean; it tries the gate on worse patches. "
        "The kernel is linear, and the confidence 95%.",
        *sections,
        CREDIT,
    )


if __name__ == "__main__":
    main(sys.argv[1])
