"""How high the transfer bound is, and how often it is wrong.

python reports/transfer.py BANKING77.npz CLINC150.npz
"""

import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import NamedTuple
from unittest import mock

import msgspec
import numpy as np
from common import load_embeddings, plain_fit, table, write_report
from scipy import stats

import certify
from certify.models.provenance import FIT_KEYS
from certify.scoring.corrector import Corrector
from certify.scoring.episodes import Cast, Played
from certify.training.contamination import find_suspects
from certify.training.gain import class_curve
from certify.transfer import bound, calibration
from certify.transfer.bound import transfer_bound
from certify.transfer.calibration import median_recall
from certify.transfer.history import History, outlook

ETA = Fraction(1, 20)
SUPPORTS, SCREENED, WORLDS = 40, 4, 45
# The intents that are out at a time, in the first table and in the others.
SETS, OTHERS = {"Banking77": 2, "CLINC150": 5}, {"Banking77": 10, "CLINC150": 15}
HEADER = ["", "median recall", "median bound", "mean bound", "zero", "too high", "≥ 0.8", "≥ 0.9"]
CREDIT = (
    "Data: all-MiniLM-L6-v2 embeddings of Banking77 (Casanueva et al., 2020, CC BY 4.0; collected "
    "and labelled by PolyAI) and of the in-scope queries of CLINC150 (Larson et al., 2019, CC BY "
    "3.0; written and labelled by that study's crowd workers)."
)


def checked(model):
    return certify.check(model, episodes=1).observed.transfer


def replayed(model):
    """Run `check`, and return its transfer record, stage, episodes and history."""
    with (
        mock.patch.object(calibration, "Cast", wraps=Cast) as cast,
        mock.patch.object(calibration, "median_recall", wraps=median_recall) as recall,
        mock.patch.object(History, "predictor", autospec=True, side_effect=History.predictor) as by,
    ):
        return checked(model), *(spy.call_args.args[0] for spy in (cast, recall, by))


def lower(transfer) -> float:
    """Before any withdrawal for suspects or odd examples, which are counted apart."""
    undoubted = msgspec.structs.replace(transfer, warning=None, contaminated=False)
    return transfer_bound(undoubted, ETA).lower


class Results(NamedTuple):
    bound: np.ndarray
    recall: np.ndarray  # on the rows outside the support
    played: Played
    legacy: np.ndarray  # supports × stored rows, straightened
    theta: np.ndarray


class World:
    """One `fit` and one `check` without some intents, which then play many supports each."""

    def __init__(self, rows, labels, absent, seed, shots=10, by_hand=False, **options):
        legacy = ~np.isin(labels, absent)
        self.shots, self.rng = shots, np.random.default_rng(seed)
        own = self.rng.permutation(rows[labels == absent[0]])
        model = plain_fit(
            own[:shots], rows[legacy], legacy_labels=labels[legacy], seed=seed, **options
        )
        self.record, self.kernel = model.provenance.record, model.corrector.space.kernel
        keys = {key: value for key, value in model.arrays.items() if key not in FIT_KEYS}
        self.model = model = replace(model, arrays=keys) if by_hand else model
        self.transfer, self.stage, self.classes, history = replayed(model)
        self.level, self.calibrated = history.anchor_level, self.transfer.thresholds == "calibrated"
        self.predict = history.predictor(
            model.corrector, self.calibrated, median_recall(self.classes)
        )
        self.typical = np.median([one.moments() for one in self.classes], axis=0)
        self.stored = model.legacy.load()
        self.points = self.stage.frame.place(self.stored)
        shortcut = self.play(own, np.arange(shots)[None]).bound[0]
        assert abs(shortcut - lower(self.transfer)) < 5e-3, (shortcut, lower(self.transfer))

    def supports(self, count, many=SUPPORTS):
        return self.rng.random((many, count)).argsort(axis=1)[:, : self.shots]

    def play(self, own, supports) -> Results:
        played = Cast(self.stage, own, None, len(own)).play(supports, self.level)
        products = self.stage.frame.enclose(self.stage.frame.place(own), self.points)[0]
        means = np.array([products[support].mean(axis=0) for support in supports])
        legacy = self.kernel.straighten(means / played.mean_norm[:, None])
        rank = self.record.calibration.rank
        theta = np.partition(legacy, rank - 1, axis=1)[:, rank - 1]
        if share := self.record.prevalence:
            curves = map(class_curve, played.left_out[:, None], legacy, theta)
            theta = np.array([curve.best(share / (1 - share)) for curve in curves])
        anchor = theta if self.calibrated else played.anchor
        view = outlook(played.left_out, anchor, *self.typical)
        guesses = self.predict(view, theta[:, None])[:, 0]
        bounds = [lower(msgspec.structs.replace(self.transfer, prediction=z)) for z in guesses]
        recall = (outside(played.scores, supports) > theta[:, None]).mean(axis=1)
        return Results(np.array(bounds), recall, played, legacy, theta)

    def suspected(self, own, supports, results: Results) -> np.ndarray:
        """Whether each support finds suspects among the stored rows, which are clean."""
        space, origin, found = self.model.corrector.space, self.model.corrector.origin, []
        for at, scores in zip(supports, self.kernel.unstraighten(results.legacy), strict=True):
            corrector = Corrector(space, own[at], origin)
            found.append(len(find_suspects(corrector, scores, self.stored, scores, 0.99)) > 0)
        return np.array(found)


def outside(scores, supports):
    kept = np.ones(scores.shape, bool)
    np.put_along_axis(kept, supports, False, axis=1)
    return scores[kept].reshape(len(scores), -1)


def worlds(rows, labels, group, **options) -> Iterator[tuple[World, np.ndarray]]:
    """Over the odd-numbered intents, which chose no constant. Each is out once."""
    odd = np.random.default_rng(0).permutation(np.unique(labels)[1::2])
    for seed, absent in enumerate(np.array_split(odd, -(-len(odd) // group))):
        yield World(rows, labels, absent, seed, **options), absent


def few_classes(rows, labels, **options) -> Iterator[tuple[World, np.ndarray]]:
    """In random sets of 26 intents, where each has the greatest say in the whitening."""
    names = np.unique(labels)
    pairs = np.random.default_rng(0).permutation(names[: len(names) // 2 * 2].reshape(-1, 2))
    for start in range(0, len(pairs) - 12, 13):
        kept = np.isin(labels, pairs[start : start + 13])
        yield from worlds(rows[kept], labels[kept], 2, **options)


def line(name, bounds, recalls):
    bound, recall = np.concatenate(bounds), np.concatenate(recalls)
    shares = (bound == 0, bound > recall, bound >= 0.8, bound >= 0.9)
    figures = (np.median(recall), np.median(bound), bound.mean())
    cells = [name, *(f"{x:.3f}" for x in figures), *(f"{x.mean():.1%}" for x in shares)]
    print(cells, f"{time.process_time():.0f} s", file=sys.stderr)
    return cells


def headline(name, rows, labels):
    bounds, recalls, withdrawn = [], [], []
    for world, absent in worlds(rows, labels, SETS[name], kernel="auto"):
        for own in (rows[labels == intent] for intent in absent):
            supports = world.supports(len(own))
            results = world.play(own, supports)
            bounds.append(results.bound)
            recalls.append(results.recall)
            few = results._replace(legacy=results.legacy[:SCREENED])
            withdrawn.append(world.suspected(own, supports[:SCREENED], few))
    yield line(name, bounds, recalls)
    kept = [bound[:SCREENED] * ~gone for bound, gone in zip(bounds, withdrawn, strict=True)]
    label = f"… with the {np.mean(withdrawn):.1%} withdrawn for suspects as 0"
    yield line(label, kept, [recall[:SCREENED] for recall in recalls])


def overshoots(world, played, supports, theta, ties):
    fires = outside(played.scores, supports) > theta[:, None]
    gamma = bound.detection(world.transfer.classes)
    limits = bound.rate_limits(fires.sum(axis=1), (~fires).sum(axis=1), ties, gamma)
    view = outlook(played.left_out, theta, *world.typical)
    return bound.errors_upper(world.predict(view, view.anchor)[:, 0], limits)


def instability(new: World, old: World, intent) -> tuple[float, float] | None:
    """One intent's errors as one world's new class, less those as another's legacy class."""
    labels = old.model.legacy.labels
    if intent not in labels.names or (code := labels.names.index(intent)) not in old.stage.names:
        return None
    own = old.stored[labels.codes == code]
    supports, ties = new.supports(len(own), 100), 1 - new.rng.random(100)
    real = new.play(own, supports)
    ideal = overshoots(new, real.played, supports, real.theta, ties)
    played = Cast(old.stage, own, code, len(own)).play(supports, old.level)
    computed = overshoots(old, played, supports, played.anchor, ties)
    limit = new.transfer.errors[bound.errors_allowed(new.transfer.classes, 20, ETA)]
    return (ideal - computed).mean(), (ideal > limit).mean() - (computed > limit).mean()


def unlike(world: World, own, other) -> Iterator[tuple[str, Results]]:
    """New classes, or supports, that break an assumption."""
    yield "as assumed", world.play(own, world.supports(len(own)))
    for name, count in (("two intents in equal parts", 150), ("a second intent as 15%", 26)):
        mixed = np.vstack([own, other[:count]])
        yield name, world.play(mixed, world.supports(len(mixed)))
    half_seen = np.vstack([own, other[:50]])
    yield "a quarter is of a kind never labelled", world.play(half_seen, world.supports(len(own)))
    nearest = np.argsort(-own[:SUPPORTS] @ own.T, axis=1)[:, : world.shots]
    yield "the examples are near-paraphrases", world.play(own, nearest)
    central = np.argsort(-own @ own.mean(axis=0))[: len(own) // 2]
    yield "the examples are from the typical half", world.play(own, central[world.supports(75)])


def odd_share(world: World, results: Results) -> float:
    each = (Played(*(part[at : at + 1] for part in results.played)) for at in range(10))
    legacy = [one.episodes for one in world.classes]
    return np.mean([calibration.oddity(one, legacy) is not None for one in each])


FEW = "contrast, 24 or 25 legacy classes"
RUNS = {
    "contrast": {"kernel": "contrast"},
    "contrast, θ for gain at 1% prevalence": {"kernel": "contrast", "prevalence": 0.01},
    "contrast, θ in a file written by hand": {"kernel": "contrast", "by_hand": True},
    "contrast, k = 5": {"kernel": "contrast", "shots": 5},
    "contrast, k = 20": {"kernel": "contrast", "shots": 20},
    FEW: {"kernel": "contrast"},
    "rivals": {"kernel": "rivals"},
    "linear": {"kernel": "linear"},
}


def variations(data, rows, labels):
    main, stability, odd = [], [], {}
    for name, options in RUNS.items():
        bounds, recalls, gaps, before = [], [], [], None
        each = few_classes if name == FEW else partial(worlds, group=OTHERS[data])
        for world, absent in each(rows, labels, **options):
            for at, intent in enumerate(absent):
                own = world.rng.permutation(rows[labels == intent])
                results = world.play(own, world.supports(len(own)))
                bounds.append(results.bound)
                recalls.append(results.recall)
                if before and name in ("contrast", FEW, "rivals", "linear"):
                    gaps += filter(None, [instability(world, before, intent)])
                if (data, name) == ("CLINC150", "contrast"):
                    other = world.rng.permutation(rows[labels == absent[at - 1]])
                    for case, found in unlike(world, own, other):
                        odd.setdefault(case, []).append((*found[:2], odd_share(world, found)))
            before = world
        main.append(line(f"{data}, {name}", bounds, recalls))
        if gaps:
            pairs = zip(np.mean(gaps, axis=0), stats.sem(gaps), strict=True)
            stability.append([f"{data}, {name}", *(f"{m:+.4f} ± {e:.4f}" for m, e in pairs)])
    broken = []
    for case, found in odd.items():
        bounds, recalls, warnings = zip(*found, strict=True)
        broken.append([*line(case, bounds, recalls), f"{np.mean(warnings):.1%}"])
    return main, stability, broken


class Mixture(NamedTuple):
    """Part i has this weight and centre, and spherical Student noise of this scale."""

    weights: np.ndarray
    centres: np.ndarray
    scales: np.ndarray
    freedom: float = 1e9

    def draw(self, count, rng):
        part = rng.choice(len(self.weights), count, p=self.weights)
        noise = rng.normal(size=(count, self.centres.shape[1])) * self.scales[part, None]
        stretch = np.sqrt(self.freedom / rng.chisquare(self.freedom, (count, 1)))
        return self.centres[part] + noise * stretch

    def recall(self, model, theta):
        heights = (model.score(self.centres) - theta) / self.scales
        return self.weights @ stats.t.cdf(heights, self.freedom)


def blob(rng, freedom=1e9, scale=0.16) -> Mixture:
    centre = rng.normal(size=(1, 32)) / np.sqrt(32)
    return Mixture(np.ones(1), centre, scale * rng.lognormal(0, 0.25, 1), freedom)


def two_parts(rng) -> Mixture:
    first, second, share = blob(rng, scale=0.08), blob(rng, scale=0.08), rng.uniform(0, 0.25)
    centres, scales = np.vstack([first.centres, second.centres]), np.r_[first.scales, second.scales]
    return Mixture(np.array([1 - share, share]), centres, scales)


def trap(jitter: float):
    """Class c is e_c with probability 0.3, else 0.05·e_c plus one of 400 other axes."""
    bounds, recalls, axes = [], [], np.eye(461, dtype=np.float32)
    weights, labels = np.r_[0.3, np.full(400, 0.7 / 400)], np.repeat(np.arange(60), 100)

    def points(code):
        return np.vstack([axes[code], (0.05 * axes[code] + axes[61:]) / np.hypot(0.05, 1)])

    def draw(code, count, rng):
        rows = points(code)[rng.choice(401, count, p=weights)]
        rows[:, code] += jitter * rng.random(count)
        return rows

    for seed in range(WORLDS // 3):
        rng = np.random.default_rng(seed)
        support, legacy = draw(60, 20, rng), np.vstack([draw(c, 100, rng) for c in range(60)])
        keys = {"support": support, "legacy": legacy, "legacy_labels": labels}
        model = certify.load(keys | {"kernel": "linear"})
        theta = least_left_out(model)
        bounds.append(lower(checked(replace(model, theta=theta))))
        recalls.append(weights @ (model.score(points(60)) >= theta))
    return line(f"the trap, with {'near' if jitter else 'exact'} repeats", [bounds], [recalls])


def least_left_out(model) -> float:
    support, origin = model.corrector.support, model.corrector.origin
    support = support - (origin.mean(axis=0) if len(origin) else 0)
    rest = support.sum(axis=0) - support
    return float(((support * rest).sum(axis=1) / np.linalg.norm(rest, axis=1)).min())


def synthetic(name, make: Callable, tuned=False, new: Callable | None = None):
    bounds, recalls = [], []
    for seed in range(WORLDS):
        rng = np.random.default_rng(seed)
        counts = rng.integers(60, 140, 60)
        legacy = np.vstack([make(rng).draw(count, rng) for count in counts])
        truth = (new or make)(rng)
        labels = np.repeat(np.arange(60), counts)
        model = plain_fit(
            truth.draw(10, rng), legacy, legacy_labels=labels, min_retention=0.97, seed=seed
        )
        theta = least_left_out(model) if tuned else model.theta
        bounds.append(lower(checked(replace(model, theta=theta))))
        recalls.append(truth.recall(model, theta))
    return line(name, [bounds], [recalls])


def main(*paths: str) -> None:
    first, others, stability, broken = [], [], [], []
    for name, path in zip(SETS, paths, strict=True):
        rows, labels = load_embeddings(path)
        first += headline(name, rows, labels)
        parts = variations(name, rows, labels)
        for whole, part in zip((others, stability, broken), parts, strict=True):
            whole += part
    exact = [
        synthetic("normal", blob),
        synthetic("normal, θ at the least leave-one-out score", blob, tuned=True),
        synthetic("Student, 1.5 degrees of freedom", lambda rng: blob(rng, 1.5, 0.06)),
        synthetic("a distant second part of up to 25%", two_parts),
        trap(0.0),
        trap(1e-5),
        synthetic(
            "*not exchangeable*: one part in legacy classes, two in the new",
            lambda rng: blob(rng, scale=0.08),
            new=two_parts,
        ),
    ]
    write_report(
        __file__,
        "# The transfer bound",
        f"`python reports/transfer.py BANKING77.npz CLINC150.npz`. {CREDIT}",
        "## Real classes",
        "The predictor's constants were chosen on the even-numbered intents, in sorted order. "
        f"Here each odd-numbered one plays the new class, with {SUPPORTS} supports of 10 examples, "
        "no held-out rows, `--kernel auto`, θ as `fit` sets it for 99% retention, and 95% "
        "confidence. The legacy rows are those of the other intents, with "
        f"{SETS['Banking77']} of Banking77's out at a time, and {SETS['CLINC150']} of CLINC150's. "
        "Recall is measured on the intent's other rows, so "
        "it is noisy too. The first support of each world goes through `fit` and `check`, and must "
        "give the same bound as the study's batched path.",
        table(HEADER, first),
        "`check` withdraws the bound when legacy rows look like the new class, here always "
        f"falsely. Only the lines that say so count that, on the first {SCREENED} supports of each "
        "intent, with suspects sought among the stored rows.",
        "The bound is too high less often than the 5% allowed, because it must also hold in worlds "
        "that these rows cannot tell from this one. "
        "[The proof](../docs/proofs/transfer.md#where-the-error-rate-goes) shows such a world.",
        "## Other spaces, thresholds and numbers of examples",
        "The same, with up to {} and {} intents out at a time.".format(*OTHERS.values()),
        table(HEADER, others),
        "## What the classes share",
        "The [proof](../docs/proofs/transfer.md) takes δ as 0. Here one intent plays the same 100 "
        "episodes as the new class of one fit and as a legacy class of another, whose space and "
        "origin saw it. The table gives the first less the second, with its standard error over "
        "the intents; a positive value is optimistic. The last column estimates δ. The bound's "
        "error rate is at most 5% + δ/γ, with γ about 0.7 in Banking77, 0.65 in CLINC150 "
        "and 0.9 with 24 classes.",
        table(["", "mean error, in probits", "share of errors above λ"], stability),
        "## When an assumption fails",
        "CLINC150, contrast, k = 10. `odd` is how often the examples were unlike those of any "
        "legacy class. `check` then withdraws the bound, which no other column here counts.",
        table([*HEADER, "odd"], broken),
        "## Synthetic classes, with exact recall",
        f"Each line is {WORLDS} independent draws of 60 legacy classes of 60 to 140 rows, a new "
        "class and 10 examples, through `fit` with the linear kernel at 97% retention. "
        "The trap, which defeats "
        f"leave-one-out, has {WORLDS // 3} draws: a row is one fixed point with probability 0.3, "
        "and otherwise a twentieth of it plus an orthogonal axis. There k = 20, there is no "
        "origin, and θ is the least leave-one-out score, which suggests a recall of 0.95.",
        table(HEADER, exact),
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
