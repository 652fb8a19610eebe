"""Gain beside retraining: python reports/gain.py BANKING77.npz CLINC150.npz OTHER.npz...

Each file holds `X` and `y`. Only odd-numbered classes play the new one; the even ones chose the
constants, the peers' among them.
"""

import sys
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from common import hardware, load_embeddings, table, timed, write_report
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

import certify

SHOTS, PREVALENCE, RARE = 10, 0.01, 0.003
TRAINING_SHARE, MOST_TRAINING = 0.62, 8_000
EPISODES, OTHER_EPISODES = 30, 10  # at most; each retrains the heads
TIMED_EPISODES, TIMED_ROWS = 3, 2_000
# For the many intents, and for the ten digits.
HEADS = {"C": 10, "class_weight": "balanced"}, {"C": 100}
PATCH, HEAD = "patch", "retrained head"
PEERS = (HEAD, "nearest prototype", "1-NN")
CALIBRATED = "patch at its calibrated θ"
ERROR_TRAINING, FEWEST_MISTAKES, ERROR_CLASSIFIERS = 10, 15, 2
CREDITS = (
    "Data: all-MiniLM-L6-v2 embeddings of Banking77 (Casanueva et al., 2020, CC BY 4.0; collected "
    "and labelled by PolyAI) and of the in-scope queries of CLINC150 (Larson et al., 2019, CC BY "
    "3.0; written and labelled by that study's crowd workers); and dinov2-small embeddings, from "
    "[encoders.py](encoders.py), of 5,000 images of MNIST (LeCun, Cortes and Burges)."
)


class Data:
    """One split of a data set into training rows and unseen ones."""

    def __init__(self, path):
        rows, names = load_embeddings(path)
        order = np.random.default_rng(0).permutation(len(rows))
        self.name, self.rows = Path(path).stem, rows[order]
        self.labels = np.unique(names, return_inverse=True)[1][order]
        self.training = np.arange(len(rows)) < min(MOST_TRAINING, TRAINING_SHARE * len(rows))
        own = [self.rows[self.training & (self.labels == c)] for c in np.unique(self.labels)]
        self.to_rows = np.stack([self.distances(each) for each in own], axis=1)
        self.to_means = np.stack([self.distances(each.mean(0)[None]) for each in own], axis=1)
        # The heads' C suits rows of unit length.
        self.unit = self.rows / np.sqrt(np.square(self.rows).sum(axis=1).mean())

    def distances(self, anchors):
        """From each row to the nearest anchor, squared, and less the row's own square."""
        return (np.square(anchors).sum(axis=1) - 2 * self.rows @ anchors.T).min(axis=1)

    def episodes(self, most):
        """Evenly spaced odd classes. Where they are few, each plays twice."""
        odd = range(1, self.labels.max() + 1, 2)
        pairs = [(label, seed) for seed in range(1 + (len(odd) < 10)) for label in odd]
        chosen = np.linspace(0, len(pairs) - 1, min(most, len(pairs))).round().astype(int)
        return [Episode(self, *pairs[at]) for at in chosen]


class Episode:
    def __init__(self, data, label, seed):
        self.data, self.label = data, label
        own = np.random.default_rng([label, seed]).permutation(np.flatnonzero(data.labels == label))
        self.support, self.new = own[:SHOTS], own[SHOTS:]
        others = data.labels != label
        self.legacy = np.flatnonzero(others & data.training)
        self.unseen = np.flatnonzero(others & ~data.training)

    def patch(self, **options):
        rows, labels = self.data.rows, self.data.labels[self.legacy]
        return certify.fit(rows[self.support], rows[self.legacy], legacy_labels=labels, **options)

    def head(self):
        settings = HEADS[int(self.data.labels.max() < 10)]
        at = np.concatenate([self.support, self.legacy])
        head = LogisticRegression(max_iter=300, warm_start=True, **settings)
        return head.fit(self.data.unit[at], self.data.labels[at])

    def nearest(self, anchors, to_others):
        return self.data.distances(anchors) < np.delete(to_others, self.label, axis=1).min(axis=1)

    def gain(self, fires, prevalence=PREVALENCE):
        """As a share of the prevalence."""
        return fires[self.new].mean() - (1 - prevalence) / prevalence * fires[self.unseen].mean()


def play(episode, found, *, clock):
    data, rows = episode.data, episode.data.rows
    model, seconds = timed(episode.patch)
    scores, record = np.zeros(len(rows)), model.provenance.record
    tested = np.r_[episode.new, episode.unseen]
    scores[tested] = model.score(rows[tested])
    fires = {PATCH: scores >= model.theta}
    found["fit seconds"].append(seconds)
    head, seconds = timed(episode.head)
    fires[HEAD] = head.predict(data.unit) == episode.label
    found["head seconds"].append(seconds)
    fires["nearest prototype"] = episode.nearest(rows[episode.support].mean(0)[None], data.to_means)
    fires["1-NN"] = episode.nearest(rows[episode.support], data.to_rows)
    fires[CALIBRATED] = scores >= record.calibrated_theta
    for name, flags in fires.items():
        found[name, PREVALENCE].append(episode.gain(flags))
        found[name, RARE].append(episode.gain(flags, RARE))
    found["expected"].append(record.expected.gain / record.prevalence)
    found["assumed"].append(episode.gain(fires[PATCH], record.prevalence))
    if clock:
        at, batch = np.r_[episode.support, episode.legacy], rows[episode.unseen[:TIMED_ROWS]]
        neighbours = KNeighborsClassifier(1, n_jobs=1).fit(rows[at], data.labels[at])
        found["fires rate"].append(len(batch) / timed(model.fires, batch)[1])
        found["1-NN rate"].append(len(batch) / timed(neighbours.predict, batch)[1])


def mend_errors(data):
    """For each frequent confusion, the rows fixed less the rows broken by each remedy."""
    found, rows, labels = defaultdict(list), data.rows, data.labels
    for seed in range(ERROR_CLASSIFIERS):
        order = np.random.default_rng([seed, 1]).permutation(len(rows))
        train = np.concatenate([order[labels[order] == c][:ERROR_TRAINING] for c in set(labels)])
        rest = np.setdiff1d(order, train, assume_unique=True)
        old = LogisticRegression(C=10).fit(rows[train], labels[train]).predict(rows)
        pairs, sizes = np.unique(np.c_[labels, old][rest], axis=0, return_counts=True)
        for target, confused in pairs[sizes >= FEWEST_MISTAKES].tolist():
            if target == confused or not target % 2:
                continue
            mistakes = rest[(labels[rest] == target) & (old[rest] == confused)]
            reported, both = mistakes[:SHOTS], np.r_[train, mistakes[:SHOTS]]
            unseen = np.setdiff1d(rest, reported)
            names = {"when_predicted": confused, "target": target, "legacy_labels": labels[train]}
            patch = certify.fit(rows[reported], rows[train], **names)
            answers = {
                PATCH: np.where(patch.fires(rows, old), target, old),
                "retrained": LogisticRegression(C=10).fit(rows[both], labels[both]).predict(rows),
            }
            found["errors"].append(len(mistakes) - SHOTS)
            for name, new in answers.items():
                was, now = (old == labels)[unseen], (new == labels)[unseen]
                found[name].append(((now & ~was).sum(), (was & ~now).sum()))
    return found


def mean(values, digits=3):
    return f"{np.mean(values):.{digits}f}"


def share(flags):
    return f"{np.sum(flags)} of {len(flags)} ({np.mean(flags):.0%})"


def lead(found, prevalence):
    best = max(PEERS, key=lambda name: np.mean(found[name, prevalence]))
    gaps = np.subtract(found[PATCH, prevalence], found[best, prevalence])
    return f"{gaps.mean():+.3f} ± {gaps.std(ddof=1) / np.sqrt(len(gaps)):.3f}"


def columns(results, lines):
    cells = ([title, *(cell(found) for found in results.values())] for title, cell in lines.items())
    return table(["", *results], cells)


def gain_lines(at):
    names = (PATCH, CALIBRATED, *PEERS)
    lines = {"episodes": lambda f: len(f[PATCH, at])}
    lines |= {f"gain: {name}": lambda f, name=name: mean(f[name, at]) for name in names}
    lines["patch less the best peer, ± standard error"] = lambda f: lead(f, at)
    for name in names:
        lines[f"harm: {name}"] = lambda f, name=name: share(np.less(f[name, at], 0))
    return lines


def error_line(data_name, name, found):
    fixed, broken = np.array(found[name]).T
    counts = [mean(each, 1) for each in (found["errors"], fixed, broken, fixed - broken)]
    return [data_name, name, *counts, share(fixed < broken)]


def study(path):
    data, found = Data(path), defaultdict(list)
    intents = data.labels.max() >= 10
    for at, episode in enumerate(data.episodes(EPISODES if intents else OTHER_EPISODES)):
        play(episode, found, clock=at < TIMED_EPISODES)
    found["errors"] = mend_errors(data) if intents else None
    print(data.name, lead(found, PREVALENCE), f"{time.process_time():.0f} s", file=sys.stderr)
    return found


def main(paths, results):
    errors = {name: found["errors"] for name, found in results.items() if found["errors"]}
    times = {"`fit`, seconds": lambda f: mean(f["fit seconds"], 2)}
    times["retraining the head, seconds"] = lambda f: mean(f["head seconds"], 2)
    times["`fires`, rows a second"] = lambda f: f"{np.median(f['fires rate']):,.0f}"
    times["1-NN, rows a second"] = lambda f: f"{np.median(f['1-NN rate']):,.0f}"
    write_report(
        __file__,
        "# What a patch gains, beside retraining",
        f"`python reports/gain.py {' '.join(Path(path).name for path in paths)}`",
        f"Each set is split once: {TRAINING_SHARE:.0%} of its rows, and at most {MOST_TRAINING:,}, "
        "are labelled training rows, and the rest are unseen. In an episode one odd-numbered class "
        f"is taken out of both and plays the new class, with {SHOTS} random examples. Every method "
        "gets those examples and all the training rows. The patch is `fit` with no optional "
        "flag, on the labelled rows. The head is scikit-learn's logistic regression, retrained on "
        "all classes: with C = 10 and balanced class weights on the texts, and with C = 100 and "
        "none on the images. On the intents, that is the best of four settings. "
        "The peers give their own answers, with no threshold. The calibrated θ is the least that "
        "keeps 99% retention, which `fit --min-retention 0.99` gives.",
        "## Gain",
        f"The gain is recall − {(1 - PREVALENCE) / PREVALENCE:.0f} × the share of unseen legacy "
        "rows that are given the new class: the net gain at 1% prevalence, as a share of that 1%. "
        "Every such row counts as broken, and what retraining changes among the old classes is not "
        "counted. An episode does harm if its gain is below 0.",
        columns(results, gain_lines(PREVALENCE)),
        f"The same patches and peers, where the class is {RARE:.1%} of traffic:",
        columns(results, gain_lines(RARE)),
        "At the 0.5% that `fit` assumes, beside the estimate that it prints:",
        columns(
            results,
            {
                "gain": lambda f: mean(f["assumed"]),
                "gain that `fit` expected": lambda f: mean(f["expected"]),
            },
        ),
        "## Error patches from training rows",
        f"The frozen classifier is a logistic regression (C = 10) on {ERROR_TRAINING} rows of each "
        f"intent, so that it errs often; there are {ERROR_CLASSIFIERS} of them. An episode is a "
        f"confusion with at least {FEWEST_MISTAKES} mistakes, of which {SHOTS} are reported. The "
        "patch is `fit --when-predicted` on those and the training rows, with its defaults and no "
        "log. The peer retrains on both. The table gives mean counts over all the other rows.",
        table(
            ["data", "remedy", "errors left to mend", "fixed", "broken", "net", "harm"],
            [error_line(d, n, found) for d, found in errors.items() for n in (PATCH, "retrained")],
        ),
        "## Time",
        f"CPU time in one process with one BLAS thread, on {hardware()}. 1-NN is scikit-learn's.",
        columns(results, times),
        CREDITS,
    )


if __name__ == "__main__":
    main(sys.argv[1:], {Path(path).stem: study(path) for path in sys.argv[1:]})
