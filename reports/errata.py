"""Counterexamples to the paper's printed formulas: python reports/errata.py [NAME]

With a name it prints that one. Without, it runs them all and writes the report.
"""

import argparse
from typing import NamedTuple

import numpy as np
from scipy.special import betainc

from certify.bounds import Cap, lemma, printed, theorem

DRAWS = 20_000


class Case(NamedTuple):
    """Probabilities of the paper's event and of the corrected one. The two may be one event."""

    setting: str
    claimed: float
    true: float
    corrected: float
    corrected_true: float


def ball(*shape: int, seed: int = 0) -> np.ndarray:
    """Uniform points of the unit ball, along the last axis."""
    sphere = np.random.default_rng(seed).standard_normal((*shape[:-1], shape[-1] + 2))
    return sphere[..., :-2] / np.linalg.norm(sphere, axis=-1, keepdims=True)


def share_beyond(n: int, s: np.ndarray | float) -> np.ndarray:
    """The exact share of the unit ball whose first coordinate exceeds s."""
    return betainc((n + 1) / 2, (n + 1) / 2, (1 - np.clip(s, -1, 1)) / 2)


def orthogonality() -> Case:
    cap, points = Cap(10, 50), 10 * ball(DRAWS, 2, 50)
    inner = np.abs(np.sum(points[:, 0] * points[:, 1], axis=1))
    return Case(
        "(10): n = 50, k = 2, r = 10, δ = 0.5",
        float(printed.one_sided_probability(cap, 2, 0.5)),
        np.mean(inner <= float(printed.inner_product_limit(cap, 0.5))),
        1 - lemma.one_sided_failure_upper(cap, 2, 0.5),
        np.mean(inner <= 0.5 * 10**2),
    )


def mean() -> Case:
    cap, error = Cap(10, 50), np.sum(np.mean(10 * ball(DRAWS, 2, 50), axis=1) ** 2, axis=1)

    def rate(form) -> float:
        low, high = (
            form.squared_error_lower(cap, 2, 0.5, 0.2),
            form.squared_error_upper(cap, 2, 0.5),
        )
        return np.mean((float(low) <= error) & (error <= float(high)))

    return Case(
        "(19): n = 50, k = 2, r = 10, δ = 0.5, ε = 0.2",
        float(printed.two_sided_probability(cap, 2, 0.5, 0.2)),
        rate(printed),
        1 - lemma.two_sided_failure_upper(cap, 2, 0.5, 0.2),
        rate(lemma),
    )


def _recall_at_the_margin(n: int, k: int, r: float, distance: float, delta: float) -> Case:
    """θ = Δ, where (21) does not depend on D and the corrected bound is vacuous."""
    cap, support_mean = Cap(r, n), r * ball(DRAWS, k, n).mean(axis=1)
    support_mean[:, 0] += distance
    norm = np.linalg.norm(support_mean, axis=1)
    theta = norm + float(printed.margin(cap, k, 0, delta))
    true = np.mean(share_beyond(n, (theta - distance * support_mean[:, 0] / norm) / r))
    return Case(
        f"(21): n = {n}, k = {k}, r = {r}, S = {distance}, δ = {delta}, θ = Δ",
        float(printed.p_n(cap, k, norm[0], theta[0], delta)),
        true,
        theorem.recall_lower(cap, k, norm[0], theta[0], 0.05).lower,
        true,
    )


def units() -> Case:
    return _recall_at_the_margin(10, 20, 0.1, 0.3, 0.001)


def signs() -> Case:
    return _recall_at_the_margin(10, 5, 2, 6, 0.5)


def threshold() -> Case:
    cap, true = Cap(1, 50), 1 - share_beyond(50, 1.5)
    corrected = theorem.retention_lower(cap, 1.5, 0).lower
    return Case("(22): n = 50, r = 1, θ = 1.5", float(printed.p_e(cap, 1.5)), true, corrected, true)


def one_corrector() -> Case:
    """The corrected claim is about how often the examples give a corrector below its bound."""
    cap, norm = Cap(1, 200), np.linalg.norm(ball(DRAWS, 2, 200).mean(axis=1), axis=1)
    margin = norm - lemma.rho_upper(cap, 2, 0.3)
    bound = 1 - (1 - np.clip(margin - 0.01, 0, 1) ** 2) ** 100
    return Case(
        "(21): n = 200, k = 2, r = 1, S = 0, x₁ = x₂ = 0.99·e₁, δ = 0.3, θ = 0.01",
        float(printed.p_n(cap, 2, 0.99, 0.01, 0.3)),
        share_beyond(200, 0.01),
        1 - lemma.one_sided_failure_upper(cap, 2, 0.3),
        np.mean(share_beyond(200, 0.01) >= bound),
    )


def origin() -> Case:
    cap, theta = Cap(1, 200), 0.2122
    centre = -ball(DRAWS // 20, 20, 200).mean(axis=1)  # as seen from the origin
    direction = centre + ball(DRAWS // 20, 10, 200, seed=1).mean(axis=1)
    score = np.sum(direction * centre, axis=1) / np.linalg.norm(direction, axis=1)
    true = np.mean(1 - share_beyond(200, theta - score))
    offsets = np.linalg.norm(centre, axis=1)
    return Case(
        f"(22): n = 200, k = 10, r = 1, S = 0, θ = {theta}, origin the mean of 20 rows",
        float(printed.p_e(cap, theta)),
        true,
        np.mean([theorem.retention_lower(cap, theta, offset).lower for offset in offsets]),
        true,
    )


CASES = {
    case.__name__.replace("_", "-"): case
    for case in (orthogonality, mean, units, signs, threshold, one_corrector, origin)
}


def main() -> None:
    from common import table, write_report

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", nargs="?", choices=CASES)
    name = parser.parse_args().name
    cases = {key: case() for key, case in CASES.items() if name in (None, key)}
    figures = table(
        ["name", "setting", "printed", "true", "corrected", "true, for the corrected claim"],
        (
            [key, case.setting, f"{case.claimed:.8g}", *(f"{x:.4f}" for x in case[2:])]
            for key, case in cases.items()
        ),
    )
    if name:
        print(figures)
        return
    write_report(
        __file__,
        "# Counterexamples to the printed formulas",
        "Command: `python reports/errata.py`",
        "The kernel is linear, and the class is uniform on a ball of radius r in n dimensions, "
        "whose centre is S from the origin. So C = A = 1 and α = n exactly. A true value is exact "
        f"or a mean over {DRAWS:,} seeded supports ({DRAWS // 20:,} for `origin`), with a standard "
        "error under 0.004. [The errata](../docs/paper.md#errata) explain each row.",
        figures,
    )


if __name__ == "__main__":
    main()
