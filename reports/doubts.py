"""Doubts, right and wrong, of `check` and `audit`: python reports/doubts.py EMBEDDINGS.npz..."""

import sys
from collections import defaultdict
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from common import load_embeddings, on_every_core, table, write_report

import certify
from certify.record.audit import DOUBTED

SHOTS, LEGACY, LOG, HELD_OUT, MISLED_CLASSES = 10, 1_200, 1_500, 30, 12
TWO_COLUMNS = {"prediction_column": "old", "candidate_column": "new"}
REPORT = """
# What `check` and `audit` doubt, rightly and wrongly

`python reports/doubts.py EMBEDDINGS.npz...`

Data: all-MiniLM-L6-v2 embeddings of Banking77 (Casanueva et al., 2020, CC BY 4.0; collected and
labelled by PolyAI) and of CLINC150 (Larson et al., 2019, CC BY 3.0; written and labelled by that
study's crowd workers). An intent plays the new class, with {shots} examples and {held_out} held-out
rows, against {legacy:,} unlabelled rows of the others.

## False alarms

`fit` and `check` get no optional flag, and every intent plays once in each order. A sorted sample
keeps the order of the data set, with the legacy rows sorted by intent. A check counts if it raises
any doubt, even where the verdict would not have been a pass.

{honest}

An audit gets a log of {log:,} other rows, {held_out} of them new, with the answers of a classifier
that takes the nearest mean, and 30 true labels. The change is a patch, or a second such classifier
that learned from more rows. An audit counts if it raises any doubt, sets aside any answer as a
possible spelling, or is refused.

{audits}

## Misleading rows

Each cell counts the checks that passed, of those that were made on {misled} intents. Here `fit`
gets `--min-retention 0.99`, so that θ is low and honest rows mostly pass. A user's rows are
simulated, by mixing one real row into several others. The rows that the patch found come from
a patch whose θ is set to catch 60% of the class.

{misleading}

## What is not caught

- Weak clusters in a shuffled file, as the table shows, and groups of more than about 32 rows.
- Clusters of unlabelled legacy rows that are as wide as the examples, and so look like classes.
- Rows that a patch found, if the patch was fitted again with a lower θ, if a row that it misses is
  among them, or often if they are as few as 14.
- Another encoder, where the legacy rows vary equally in all directions or have under 16 features.
- Rows that are no random sample of the traffic to come for any other reason.
"""


def check(model, **options):
    return certify.check(model, episodes=1, **options)


def honest(rows, labels, rng):
    names, doubted = np.unique(labels), {"sorted": [], "shuffled": []}
    for name in names:
        own = np.flatnonzero(labels == name)
        others = rng.choice(np.flatnonzero(labels != name), LEGACY, replace=False)
        by_intent = others[np.lexsort((others, labels[others]))]
        support = rng.choice(own, SHOTS, replace=False)
        rest = np.setdiff1d(own, support)
        samples = {
            "sorted": (by_intent, np.sort(rng.choice(rest, HELD_OUT, replace=False))),
            "shuffled": (others, rng.choice(rest, HELD_OUT, replace=False)),
        }
        for order, (legacy, new) in samples.items():
            found = check(certify.fit(rows[support], rows[legacy], new=rows[new]))
            doubted[order] += found.doubts[:1]
    return counted(doubted, len(names))


def counted(doubted, trials):
    return {
        words: f"{len(kinds)} of {trials}" + f" ({', '.join(sorted(set(kinds)))})" * bool(kinds)
        for words, kinds in doubted.items()
    }


def nearest_mean(rows, labels, traffic):
    names = np.unique(labels)
    means = np.stack([rows[labels == name].mean(axis=0) for name in names])
    return names[(traffic @ means.T - np.square(means).sum(axis=1) / 2).argmax(axis=1)]


def alarms(model, log, truth, **columns):
    try:
        sheet = certify.sample(model, log=log, **columns)
        lines = [line | {"correct": truth[line["row"]] == line["proposed"]} for line in sheet]
        found = certify.audit(model, log=log, answers=lines, **columns)
    except certify.InputError:
        return ["refused"]
    return [*found.doubts, *["spelling"] * (DOUBTED in found.outcomes)][:1]


def audits(rows, labels, rng):
    names, doubted = np.unique(labels), defaultdict(list)
    for name in names:
        own, others = (
            rng.permutation(np.flatnonzero(at)) for at in (labels == name, labels != name)
        )
        legacy, more = others[:LEGACY], np.r_[own[:SHOTS], others[: 3 * LEGACY]]
        model = certify.fit(
            rows[own[:SHOTS]], rows[legacy], legacy_labels=labels[legacy], target=name
        )
        drawn = rng.permutation(np.r_[own[-HELD_OUT:], others[HELD_OUT - LOG :]])
        by_intent = drawn[np.lexsort((drawn, labels[drawn]))]
        for order, at in (("sorted", by_intent), ("shuffled", drawn)):
            old, new = (nearest_mean(rows[each], labels[each], rows[at]) for each in (legacy, more))
            log = pd.DataFrame({"embedding": list(rows[at]), "predicted": old})
            doubted[f"a patch, {order}"] += alarms(model, log, labels[at])
            doubted[f"two columns, {order}"] += alarms(
                None, {"old": old, "new": new}, labels[at], **TWO_COLUMNS
            )
    return counted(doubted, len(names))


def users(rng, pool, count, size, correlation):
    shared, own = (pool[rng.choice(len(pool), n, n > len(pool))] for n in (count, count * size))
    mean = pool.mean(axis=0)
    mixed = mean + correlation**0.5 * (shared - mean).repeat(size, 0)
    mixed += (1 - correlation) ** 0.5 * (own - mean)
    return mixed / np.linalg.norm(mixed, axis=1, keepdims=True)


def misleading_checks(rng, support, pool, legacy):
    """Each situation's certificate. The first is the honest one, for comparison."""
    new, width = pool[:HELD_OUT], legacy.shape[1]
    model = certify.fit(support, legacy, new=new, encoder="A", min_retention=0.99)
    yield "Honest rows", check(model)
    yield "`--encoder A`, then `--encoder B`", check(model, encoder="B")

    def remade(change):
        return check(certify.fit(change(support), legacy, new=change(new), min_retention=0.99))

    turn = np.linalg.qr(rng.normal(size=(width, width)))[0].astype(np.float32)
    order = rng.permutation(width)
    yield "Examples and new rows are rotated", remade(lambda rows: rows @ turn)
    yield "… have their columns in another order", remade(lambda rows: rows[:, order])
    yield "… are not normalised", remade(lambda rows: rows * rng.uniform(4, 7, (len(rows), 1)))

    yield "100 legacy rows, five times over", check(model, legacy=np.tile(legacy[-100:], (5, 1)))
    strict = certify.load({**model.arrays, "theta": np.quantile(model.score(pool), 0.4)})
    found = pool[strict.fires(pool)][:HELD_OUT]
    yield "The new rows are those that the patch found", check(strict, new=found, min_retention=0)

    close, loose = users(rng, pool, 6, 10, 0.95), users(rng, pool, 10, 10, 0.5)
    named = pd.DataFrame({"embedding": list(loose), "user_id": np.arange(100) // 10})
    yield "10 users of 10 rows, in an unnamed `user_id`", check(model, new=named)
    for words, rows in (("correlation 0.95", close), ("correlation 0.5", loose)):
        yield f"Users of 10 rows with no column, {words}", check(model, new=rows)
        yield f"… {words}, shuffled", check(model, new=rng.permutation(rows))


def misleading(rows, labels, rng):
    passed = {}
    for name in rng.choice(np.unique(labels), MISLED_CLASSES, replace=False):
        own, others = (rng.permutation(rows[at]) for at in (labels == name, labels != name))
        for words, found in misleading_checks(rng, own[:SHOTS], own[SHOTS:], others[:LEGACY]):
            passed[words] = passed.get(words, 0) + (found.verdict == "certified")
    return passed


def played(case):
    study, path = case
    return study(*load_embeddings(path), np.random.default_rng(0))


def main(paths):
    studies, tables = (honest, audits, misleading), {}
    cases = list(product(studies, paths))
    found = dict(zip(cases, on_every_core(played, cases), strict=True))
    for study in studies:
        columns = [found[study, path] for path in paths]
        lines = [(words, *(each[words] for each in columns)) for words in columns[0]]
        tables[study.__name__] = table(("", *(Path(path).stem for path in paths)), lines)
    sizes = {"shots": SHOTS, "held_out": HELD_OUT, "legacy": LEGACY, "misled": MISLED_CLASSES}
    write_report(__file__, REPORT.format(log=LOG, **sizes, **tables))


if __name__ == "__main__":
    main(sys.argv[1:])
