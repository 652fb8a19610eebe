"""How good the estimates are, and how often declared parameters are refuted.

Usage: python reports/estimates.py EMBEDDINGS.npz
"""

import sys
from collections import Counter
from collections.abc import Iterator
from fractions import Fraction

import numpy as np
from common import CREDIT, episode, load_embeddings, table, write_report
from sklearn.datasets import load_digits
from threadpoolctl import threadpool_limits

from certify.models.model import load
from certify.paper.assumed_bounds import AssumedBound
from certify.paper.study import Study, study
from certify.record.parts import ClaimBound, ModelSummary

ETA = Fraction(1, 20)
SHOTS, HELD_OUT = 10, 60
GAUSSIAN = {"kernel": "gaussian", "gamma": 0.5}
Bounds = dict[tuple[str, str], ClaimBound]


def studied(keys: dict, theta: float, legacy: np.ndarray, new: np.ndarray) -> tuple[Study, Bounds]:
    model = load({"kernel": "linear", **keys})
    found, corrector = (
        study(model.corrector, theta, legacy, new, eta=ETA, declared=model.declared),
        model.corrector,
    )
    summary = ModelSummary(
        kernel="",
        formula="",
        k=corrector.shots,
        n=corrector.width,
        origin_rows=len(corrector.origin),
        theta=theta,
        deployed=True,
        D=corrector.mean_norm,
        D_error=corrector.mean_norm_error,
        digests={},
    )
    return found, {
        (claim, name): AssumedBound(
            claim, name, found.parameters, found.assumptions, summary
        ).bound(ETA)
        for claim in ("recall", "retention")
        for name in ("theorem", "sharp")
    }


def ball(rng: np.random.Generator, rows: int, n: int, at: float = 0.0) -> np.ndarray:
    points = rng.standard_normal((rows, n))
    points *= (rng.random(rows) ** (1 / n) / np.linalg.norm(points, axis=1))[:, None]
    points[:, 0] += at
    return points


def recovery(rng: np.random.Generator, runs: int = 40) -> str:
    lines = []
    for n in (5, 50, 200):
        values = []
        for _ in range(runs):
            rows = ball(rng, 5000 + SHOTS, n, 2)
            values.append(studied({"support": rows[:SHOTS]}, 1, rows[:0], rows[SHOTS:])[0])
        r = np.array([found.parameters.new.r.value - 1 for found in values])
        alpha = np.array([found.parameters.new.alpha.value / n - 1 for found in values])
        within = f"{((np.abs(r) <= 0.03) & (np.abs(alpha) <= 0.2)).sum()} of {runs}"
        errors = [f"{np.median(e):+.1%} ({e.min():+.1%} to {e.max():+.1%})" for e in (r, alpha)]
        lines.append((n, *errors, within))
    return table(("n", "error of r", "error of α", "r within 3% and α within 20%"), lines)


def refutations(rng: np.random.Generator, n: int = 50) -> str:
    true = {f"{key}_{side}": 1 for key in ("C", "A", "r") for side in "XY"}
    true |= {"alpha_X": n, "alpha_Y": n}
    cases = [
        ("the true parameters", {}, 0, 300),
        ("r_Y = 0.95", {"r_Y": 0.95}, 0, 25),
        ("r_Y = 1.2 with A_Y = 1", {"r_Y": 1.2}, 0, 25),
        ("α_Y = 200, mass reading", {"alpha_Y": 200, "reading": "mass"}, 0, 25),
        ("α_Y = 500, mass reading", {"alpha_Y": 500, "reading": "mass"}, 0, 25),
        ("b_X = 0, truly 0.1", {}, 0.1, 25),
        ("b_X = 0, truly 0.3", {}, 0.3, 25),
    ]

    def withdrawn(changes: dict, offset: float, rows: int) -> bool:
        keys = {"support": ball(rng, SHOTS, n, 1.5)} | true | changes
        _, bounds = studied(keys, 0.3, ball(rng, rows, n, offset), ball(rng, rows, n, 1.5))
        return any(bound.status == "withdrawn" for bound in bounds.values())

    sizes = (10, 100, 1000)
    lines = [
        (name, *(f"{sum(withdrawn(*case, rows) for _ in range(runs))} of {runs}" for rows in sizes))
        for name, *case, runs in cases
    ]
    return table(("declared", *(f"{rows:,} rows a class" for rows in sizes)), lines)


def real_classes(
    rows: np.ndarray, labels: np.ndarray, kernel: dict, origin: int, rounds: int
) -> Iterator[tuple[Study, Bounds, float]]:
    """Each class in turn is the new one. The last item is the recall on its remaining rows."""
    rng = np.random.default_rng(2024)
    for label in np.tile(np.unique(labels), rounds):
        support, new, legacy, _ = episode(rows, labels, label, SHOTS, rng)
        keys = {"kernel": "linear", "support": support, "origin": legacy[:origin], **kernel}
        model, legacy = load(keys), legacy[origin : origin + 3000]
        theta = float(np.quantile(model.score(legacy), 0.99))
        recall = float((model.score(new[HELD_OUT:]) >= theta).mean())
        yield *studied(keys, theta, legacy, new[:HELD_OUT]), recall


def on_real_classes(rows: np.ndarray, labels: np.ndarray) -> str:
    columns = {
        "intents, linear": list(real_classes(rows, labels, {}, 1000, 2)),
        "intents, Gaussian": list(real_classes(rows, labels, GAUSSIAN, 1000, 1)),
        "digits, linear": list(real_classes(*load_digits(return_X_y=True), {}, 500, 10)),
    }
    figures = [_figures(results) for results in columns.values()]
    return table(("", *columns), [(name, *(each[name] for each in figures)) for name in figures[0]])


def _figures(results: list[tuple[Study, Bounds, float]]) -> dict[str, object]:
    studies, bounds, recalls = zip(*results, strict=True)
    lower = {key: np.array([each[key].lower for each in bounds]) for key in bounds[0]}
    sharp = lower["recall", "sharp"]
    statuses = Counter(row.status for found in studies for row in found.monte_carlo)
    return {
        "correctors": len(results),
        "median recall on the remaining rows": f"{np.median(recalls):.3f}",
        "median `sharp` recall bound": f"{np.median(sharp):.3f}",
        "it is above 0.5": f"{(sharp > 0.5).mean():.1%}",
        "it exceeds the recall": f"{(sharp > recalls).mean():.1%}",
        "`theorem` recall bound is 0": f"{(lower['recall', 'theorem'] == 0).mean():.1%}",
        "median `theorem` retention bound": f"{np.median(lower['retention', 'theorem']):.3f}",
        "median `sharp` retention bound": f"{np.median(lower['retention', 'sharp']):.3f}",
        "checks respected, vacuous, violated": ", ".join(
            str(statuses[status]) for status in ("respected", "vacuous", "violated")
        ),
        "correctors with a rate in doubt": sum(bool(found.warnings) for found in studies),
    }


def main(path: str) -> None:
    threadpool_limits(1)
    rng, (rows, labels) = np.random.default_rng(0), load_embeddings(path)
    write_report(
        __file__,
        "# The estimates and the Monte-Carlo checks",
        "`python reports/estimates.py EMBEDDINGS.npz`. The method is in "
        f"[docs/paper.md](../docs/paper.md#estimated-parameters). {CREDIT}",
        "## Uniform balls",
        "5,000 held-out rows of a unit ball in n dimensions, linear kernel. Errors are the median "
        "and the range over the runs.",
        recovery(rng),
        "## Declared parameters",
        "Two unit balls in 50 dimensions, 10 examples, and θ = 0.3, where the exact cap is the "
        "true retention. A cell counts the runs in which a bound was withdrawn.",
        refutations(rng),
        "## Real classes",
        "Each class in turn is the new one, with 10 examples and 60 held-out rows; its other rows "
        "give the recall. The origin is 1,000 legacy rows (500 for scikit-learn's digits), and θ "
        "keeps 99% of up to 3,000 others. The Gaussian kernel has γ = 0.5. The way of fitting the "
        "deployed tail was chosen on other splits of these two data sets, with the linear kernel.",
        on_real_classes(rows, labels),
    )


if __name__ == "__main__":
    main(sys.argv[1])
