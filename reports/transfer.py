"""How high the transfer bound is, and how often it is wrong: python reports/transfer.py DATA.npz"""

import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

import msgspec
import numpy as np
from certify.transfer.episodes import Episodes, Stage
from common import CREDIT, hardware, load_embeddings, table, write_report
from scipy import stats

import certify
from certify.jobs.check.legacy_rows import SAMPLED_ROWS
from certify.rates.binomial import calibration_rank
from certify.scoring.corrector import Corrector
from certify.training.contamination import find_suspects
from certify.transfer import Labelled, calibrate, choose_rows, conformal, transfer_bound
from certify.transfer.calibration import oddity, rehearse
from certify.transfer.predict import outlook, predict

ETA = Fraction(1, 20)
SUPPORTS, GROUP, WORLDS = 40, 5, 90


class Results(NamedTuple):
    bound: np.ndarray
    theta: np.ndarray
    scores: np.ndarray  # of the rows outside the support
    episodes: Episodes

    @property
    def recall(self) -> np.ndarray:
        return (self.scores >= self.theta[:, None]).mean(axis=1)


def chosen_rows(model, seed):
    labels = model.legacy.labels
    chosen = choose_rows(labels, model.corrector.shots, model.corrector.width, seed)
    uniform = np.random.default_rng(seed).choice(
        len(labels), min(len(labels), SAMPLED_ROWS), replace=False
    )
    stored, rule = model.legacy.load(), model.provenance and model.provenance.record.calibration
    return *(Labelled(stored[at], labels.codes[at]) for at in (chosen, uniform)), rule


class World:
    """One `fit` and one calibration without some intents, which then play many supports each."""

    def __init__(self, rows, labels, absent, shots, seed, *, by_hand=False, **space):
        legacy = ~np.isin(labels, absent)
        self.shots, self.by_hand, self.rng = shots, by_hand, np.random.default_rng(seed)
        own = self.rng.permutation(rows[labels == absent[0]])
        model = certify.fit(
            own[:shots], rows[legacy], legacy_labels=labels[legacy], seed=seed, **space
        )
        self.model = model = replace(model, provenance=None) if by_hand else model
        self.transfer, self.rehearsal = rehearse(
            model, model.theta, *chosen_rows(model, seed), seed
        )
        self.stored, self.codes = model.legacy.load(), model.legacy.labels.codes
        nameless = np.full(len(model.corrector.origin), -1)
        self.stage = Stage(model.corrector, nameless, self.stored, self.codes)
        rank = calibration_rank(len(self.stored), 0.99, ETA)
        self.level = (rank - 0.5) / (len(self.stored) + 1)
        shortcut = self.play(own, np.arange(shots)[None]).bound[0]
        assert abs(shortcut - transfer_bound(self.transfer, ETA).lower) < 2e-3

    def supports(self, count, many=SUPPORTS):
        return self.rng.random((many, count)).argsort(axis=1)[:, : self.shots]

    def play(self, own, supports) -> Results:
        weights = np.full(self.shots, 1 / self.shots)
        episodes = self.stage.play(own, None, supports, weights, self.level)
        theta = anchor = episodes.anchor
        if self.by_hand:
            stage, level = self.rehearsal[:2]
            anchor = stage.play(own, None, supports, weights, level).anchor
        view = outlook(episodes.left_out, anchor, *self.rehearsal.typical)
        bounds = [
            transfer_bound(msgspec.structs.replace(self.transfer, prediction=float(z)), ETA).lower
            for z in predict(view, theta[:, None])[:, 0]
        ]
        return Results(np.array(bounds), theta, outside(episodes.scores, supports), episodes)

    def suspected(self, own, supports, legacy) -> np.ndarray:
        """Whether each support finds suspects in these clean rows. For the plain linear kernel."""
        space, origin = self.model.corrector.space, self.model.corrector.origin.mean(axis=0)[None]
        directions = own[supports].mean(axis=1) - origin
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        found = []
        for at, scores in zip(supports, directions @ (legacy - origin).T, strict=True):
            corrector = Corrector(support=own[at], origin=origin, space=space)
            found.append(len(find_suspects(corrector, scores, legacy, scores, 0.99)) > 0)
        return np.array(found)


def outside(scores, supports):
    kept = np.ones(scores.shape, bool)
    np.put_along_axis(kept, supports, False, axis=1)
    return scores[kept].reshape(len(scores), -1)


def worlds(rows, labels, shots, group, **options) -> Iterator[tuple[World, np.ndarray]]:
    """Over the half of the intents that played no part in choosing the constants."""
    intents = np.unique(labels)
    half = intents[np.random.default_rng(2024).permutation(len(intents))[len(intents) // 2 :]]
    for seed, absent in enumerate(np.array_split(half, len(half) // group)):
        yield World(rows, labels, absent, shots, seed, **options), absent


def line(name, bounds, recalls):
    bound, recall = np.concatenate(bounds), np.concatenate(recalls)
    passed = bound >= 0.9
    shares = (bound > recall, bound >= 0.8, passed, passed & (recall < 0.9))
    figures = (np.median(recall), np.median(bound), bound.mean())
    return [name, *(f"{x:.3f}" for x in figures), *(f"{x.mean():.1%}" for x in shares)]


HEADER = ["", "median recall", "median bound", "mean bound", "too high", "≥ 0.8", "≥ 0.9"]
HEADER += ["≥ 0.9 wrongly"]


def overshoots(world, stage, level, own, code, supports, ties):
    episodes = stage.play(own, code, supports, np.full(world.shots, 1 / world.shots), level)
    fires = outside(episodes.scores, supports) > episodes.anchor[:, None]
    gamma = conformal.detection(world.transfer.classes)
    limits = conformal.rate_limits(fires.sum(axis=1), (~fires).sum(axis=1), ties, gamma)
    view = outlook(episodes.left_out, episodes.anchor, *world.rehearsal.typical)
    return conformal.errors_upper(predict(view, view.anchor)[:, 0], limits)


def instability(new: World, old: World, intent) -> tuple[float, float]:
    """One intent's errors as one world's new class, less those as another's legacy class."""
    code = old.model.legacy.labels.names.index(intent)
    own = old.stored[old.codes == code]
    supports, ties = new.supports(len(own), 200), 1 - new.rng.random(200)
    ideal = overshoots(new, new.stage, new.level, own, None, supports, ties)
    computed = overshoots(old, old.rehearsal.stage, old.rehearsal.level, own, code, supports, ties)
    limit = new.transfer.errors[conformal.errors_allowed(new.transfer.classes, 20, ETA)]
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


def warned(world: World, results: Results) -> float:
    each = (Episodes(*(part[at : at + 1] for part in results.episodes)) for at in range(10))
    return np.mean([oddity(one, world.rehearsal.episodes) is not None for one in each])


def real_study(rows, labels):
    runs = {
        "linear, k = 10": (10, 1, {}),
        "linear, k = 5": (5, GROUP, {}),
        "linear, k = 20": (20, GROUP, {}),
        "linear, k = 10, five out": (10, GROUP, {}),
        "the same, θ in a file written by hand": (10, GROUP, {"by_hand": True}),
        "whitened, k = 10": (10, GROUP, {"whiten": True}),
        "Gaussian, k = 10": (10, GROUP, {"kernel": "gaussian"}),
    }
    main, stability, odd = [], [], {}
    for name, (shots, group, options) in runs.items():
        played, gaps, withdrawn, before = [], [], [], None
        for world, absent in worlds(rows, labels, shots, group, **options):
            for at, intent in enumerate(absent):
                own = world.rng.permutation(rows[labels == intent])
                supports = world.supports(len(own))
                played.append(world.play(own, supports))
                if group == 1 or world.by_hand:
                    legacy = world.stored if world.by_hand else rows[labels != intent]
                    withdrawn.append(world.suspected(own, supports, legacy))
                if before and (shots, group) == (10, GROUP) and not world.by_hand:
                    gaps.append(instability(world, before, intent))
                if name.endswith("five out"):
                    other = world.rng.permutation(rows[labels == absent[at - 1]])
                    for case, each in unlike(world, own, other):
                        odd.setdefault(case, []).append(
                            (each.bound, each.recall, warned(world, each))
                        )
            before = world
        main.append(line(name, [r.bound for r in played], [r.recall for r in played]))
        print(main[-1], file=sys.stderr)
        if withdrawn:
            kept = [r.bound * ~gone for r, gone in zip(played, withdrawn, strict=True)]
            label = f"… with the {np.mean(withdrawn):.1%} withdrawn for suspects as 0"
            main.append(line(label, kept, [r.recall for r in played]))
            print(main[-1], file=sys.stderr)
        if gaps:
            means, errors = np.mean(gaps, axis=0), stats.sem(gaps)
            cells = (f"{m:+.4f} ± {e:.4f}" for m, e in zip(means, errors, strict=True))
            stability.append([name, *cells])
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
        transfer = calibrate(model, theta, *chosen_rows(model, seed), seed)
        bounds.append(transfer_bound(transfer, ETA).lower)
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
        model = certify.fit(
            truth.draw(10, rng), legacy, legacy_labels=labels, min_retention=0.97, seed=seed
        )
        theta = least_left_out(model) if tuned else model.theta
        transfer = calibrate(model, theta, *chosen_rows(model, seed), seed)
        bounds.append(transfer_bound(transfer, ETA).lower)
        recalls.append(truth.recall(model, theta))
    print(name, file=sys.stderr)
    return line(name, [bounds], [recalls])


def timings(rows, labels):
    new, spaces = labels == labels[0], ({}, {"kernel": "gaussian"})
    for space in (*spaces, {"kernel": "laplacian", "norm": "l1"}):
        model = certify.fit(rows[new][:10], rows[~new], legacy_labels=labels[~new], **space)
        chosen, times = chosen_rows(model, 0), [time.process_time()]
        calibrate(model, model.theta, *chosen, 0)
        times.append(time.process_time())
        certify.check(model)
        times.append(time.process_time())
        yield [" ".join(space.values()) or "linear", *(f"{t:.1f}" for t in np.diff(times))]


def main(path: str) -> None:
    rows, labels = load_embeddings(path)
    times = list(timings(rows, labels))
    real, stability, broken = real_study(rows, labels)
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
        f"`python reports/transfer.py DATA.npz`. {CREDIT}",
        "## Real classes",
        "The predictor's constants were chosen on a random half of the intents, for a high median "
        "bound at k = 10 at some cost to the mean. Here each of the other 75 plays the new class, "
        f"with {SUPPORTS} supports, no held-out rows, θ as `fit` sets it for 99% retention, and "
        "95% confidence. Recall is measured on the intent's other rows, so it is noisy "
        f"too. In the first line the legacy classes are all 149 others. In the rest, {GROUP} "
        "intents are out at a time and share one calibration. The first support of each "
        "calibration goes through `fit`, and must give the same bound as the study's batched path.",
        table(HEADER, real),
        "`check` withdraws the bound when legacy rows look like the new class, here always "
        "falsely. Only the lines that say so count that. The line for a file written by hand is "
        "not a wholly clean test: its anchor was raised to the retention that is just certified "
        "after a first run on these intents.",
        "## What the classes share",
        "The [proof](../docs/proofs/transfer.md) takes δ as 0. Here one intent plays the same 200 "
        "episodes as the new class of one fit and as a legacy class of another, whose origin and "
        "map saw it. The table gives the first less the second, with its standard error over 70 "
        "intents; a positive value is optimistic. The last column estimates δ, and the bound's "
        "error rate is at most 5% + δ/0.65.",
        table(["", "mean error, in probits", "share of errors above λ"], stability),
        "## When an assumption fails",
        "Linear, k = 10. `warned` is how often the support was called unlike any legacy class.",
        table([*HEADER, "warned"], broken),
        "## Synthetic classes, with exact recall",
        f"Each line is {WORLDS} independent draws of 60 legacy classes of 60 to 140 rows, a new "
        "class and 10 examples, through `fit` at 97% retention. The trap, which defeats "
        f"leave-one-out, has {WORLDS // 3} draws: a row is one fixed point with probability 0.3, "
        "and otherwise a twentieth of it plus an orthogonal axis. There k = 20, there is no "
        "origin, and θ is the least leave-one-out score, which suggests a recall of 0.95.",
        table(HEADER, exact),
        "## Time",
        f"CPU seconds with 149 legacy classes, on {hardware()}.",
        table(["kernel", "the episodes", "all of `check`"], times),
    )


if __name__ == "__main__":
    main(sys.argv[1])
