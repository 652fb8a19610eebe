"""Fit and check a corrector for each intent: python reports/intents.py EMBEDDINGS.npz"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from common import CREDIT, episode, hardware, load_embeddings, plain_fit, table, timed, write_report

import certify
from certify.bounds import Cap, lemma

SHOTS, UNSEEN = 10, 5_000


def certificates(rows, labels):
    for seed, label in enumerate(np.unique(labels)):
        task = episode(rows, labels, label, SHOTS, np.random.default_rng(seed))
        model = plain_fit(task.support, task.legacy, legacy_labels=task.legacy_labels, new=task.new)
        yield certify.check(model)


def gated_on_gain(rows, labels, retention):
    """For each intent: the verdict at its true prevalence, and the gain on rows never shown."""
    for seed, label in enumerate(np.unique(labels)):
        task = episode(rows, labels, label, SHOTS, np.random.default_rng(seed))
        prevalence, half = float(np.mean(labels == label)), len(task.new) // 2
        model = plain_fit(
            task.support, task.legacy[UNSEEN:], new=task.new[:half], min_retention=retention
        )
        certificate = certify.check(model, prevalence=prevalence, episodes=1)
        caught, taken = (
            model.fires(task.new[half:]).mean(),
            model.fires(task.legacy[:UNSEEN]).mean(),
        )
        gain = prevalence * caught - (1 - prevalence) * taken
        yield (
            certificate.verdict == "certified",
            certificate.net_gain.verdict == "certified",
            gain < 0,
        )


def with_every_row(rows, labels, retention):
    for seed, label in enumerate(np.unique(labels)):
        task = episode(rows, labels, label, SHOTS, np.random.default_rng(seed))
        model = plain_fit(task.support, task.legacy, new=task.new, min_retention=retention)
        yield certify.check(model, prevalence=float(np.mean(labels == label)), episodes=1).verdict


def slowest_checks(rows, labels):
    """The seconds that the whole command takes, by kernel: the slowest of three intents."""
    kernels = {
        "linear": {},
        "linear, whitened": {"whiten": True},
        "cosine": {"kernel": "cosine"},
        "polynomial": {"kernel": "polynomial"},
        "Gaussian": {"kernel": "gaussian"},
        "Laplacian": {"kernel": "laplacian"},
        "Laplacian, l1": {"kernel": "laplacian", "norm": "l1"},
    }
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.npz")
        for name, options in kernels.items():
            seconds = []
            for label in np.unique(labels)[::50]:
                task = episode(rows, labels, label, SHOTS, np.random.default_rng(0))
                plain_fit(
                    task.support,
                    task.legacy,
                    legacy_labels=task.legacy_labels,
                    new=task.new,
                    **options,
                ).save(path)
                seconds.append(timed("check", path))
            yield name, f"{max(seconds):.1f}"


def theorem_rows(found):
    for claim in ("recall", "retention"):
        for name in ("theorem", "sharp", "measured"):
            bounds = [getattr(each, claim).bounds[name] for each in found]
            counts = [
                sum(b.status == status for b in bounds) for status in ("ok", "vacuous", "withdrawn")
            ]
            yield claim, name, *counts, f"{np.median([b.lower for b in bounds]):.3f}"


def why_vacuous(found):
    def mean_error(certificate):
        new = certificate.parameters.new
        cap = Cap(new.r.value, new.alpha.value, new.C.value)
        return lemma.rho_upper(cap, SHOTS, lemma.delta_upper(cap, SHOTS, 0.05))

    D, theta = (np.array([getattr(c.model, key) for c in found]) for key in ("D", "theta"))
    rho = np.array([mean_error(each) for each in found])
    alpha = np.median([each.parameters.new.alpha.value for each in found])
    return (
        "Theorem 2 says something of recall only if D − ρ > θ, where ρ bounds how far the "
        f"examples' mean is from their class's centre. The medians are D = {np.median(D):.2f}, ρ "
        f"= {np.median(rho):.2f} and θ = {np.median(theta):.2f}. For {np.sum(rho >= D)} intents ρ "
        f"≥ D, so no positive threshold would do; for {np.sum(D - rho > theta)}, D − ρ > θ. The "
        f"cause is dimension: the median class has α = {alpha:.0f}, not 384, so ten examples "
        "cannot be shown to be nearly orthogonal."
    )


def main(path):
    rows, labels = load_embeddings(path)
    found = list(certificates(rows, labels))
    verdicts = [each.verdict for each in found]
    gains = []
    for retention in (0.99, 0.999):
        passed, gain_passed, harmful = np.array(list(gated_on_gain(rows, labels, retention))).T
        counts = passed.sum(), gain_passed.sum(), harmful.sum(), (passed & harmful).sum()
        gains.append((retention, *counts))
    whole = [
        sum(verdict == "certified" for verdict in with_every_row(rows, labels, retention))
        for retention in (0.99, 0.999)
    ]
    write_report(
        __file__,
        "# One intent as the new class",
        f"`python reports/intents.py EMBEDDINGS.npz`. {CREDIT}",
        f"Each of the {len(found)} intents plays the new class once, with {SHOTS} random examples "
        "and its other 140 rows held out. The other intents are legacy traffic. `fit` and "
        "`check` run with their defaults: the linear kernel, recall ≥ 0.80, retention ≥ 0.99, "
        "95% confidence.",
        table(
            ["verdict", "intents", "share"],
            [
                (name, verdicts.count(name), f"{verdicts.count(name) / len(found):.1%}")
                for name in ("certified", "undecided", "refuted")
            ],
        ),
        "## What Theorem 2 gives",
        table(["claim", "bound", "ok", "vacuous", "withdrawn", "median"], theorem_rows(found)),
        why_vacuous(found),
        "## Certified and harmful",
        "With `--prevalence` at the intent's share of all rows, 1/150, and every row given to "
        f"`fit` and `check`, {whole[0]} intents are certified at retention 0.99 and {whole[1]} at "
        "0.999. At 0.99 a corrector takes more legacy rows than the new class has.",
        f"To judge harm on rows that no certificate saw, 70 new rows and {UNSEEN:,} legacy rows "
        "are kept back. A corrector is harmful if, weighted by prevalence, it takes more of the "
        "one than it catches of the other.",
        table(
            ["retention", "certified", "net gain shown", "harmful", "certified and harmful"], gains
        ),
        "## Time",
        f"The whole `certify check` process, with 149 labelled legacy classes, on {hardware()}.",
        table(["kernel", "seconds, slowest of three intents"], slowest_checks(rows, labels)),
    )


if __name__ == "__main__":
    main(sys.argv[1])
