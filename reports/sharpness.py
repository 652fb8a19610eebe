"""Theorem 2, the sharp bound and the truth, side by side: python reports/sharpness.py"""

from collections.abc import Callable

import numpy as np
from common import table, write_report
from errata import share_beyond
from scipy.optimize import brentq, minimize_scalar
from scipy.special import gammainccinv

from certify.bounds import Cap, lemma, mean_error, sharp
from certify.bounds.cap import tail_upper

DRAWS = 200_000
SETTINGS = [(50, 5, 1.0), (50, 50, 0.5), (200, 10, 0.5), (1000, 10, 0.5)]
Margin = Callable[[float], float]


def mean_errors(n: int, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Exact draws of ‖e‖ and of one coordinate of e, for k uniform points of the unit ball."""
    rng = np.random.default_rng(0)

    def cosine() -> np.ndarray:
        return 2 * rng.beta((n - 1) / 2, (n - 1) / 2, DRAWS) - 1

    length = np.zeros(DRAWS)
    for _ in range(k):
        step = rng.random(DRAWS) ** (1 / n)
        length = np.sqrt(length**2 + 2 * length * step * cosine() + step**2)
    return length / k, length / k * cosine()


def true_balance(n: int, k: int, distance: float) -> float:
    error, along = mean_errors(n, k)
    centre = distance * (distance + along) / np.sqrt(distance**2 + 2 * distance * along + error**2)
    theta = brentq(lambda t: share_beyond(n, centre - t).mean() - share_beyond(n, t), 0, 1)
    return 1 - share_beyond(n, theta)


def proved_balance(cap: Cap, margin_at: Margin) -> float:
    """The best value that joint recall and retention both reach, over θ and η."""

    def false_alarm(log_eta: float) -> float:
        eta = 10**log_eta
        margin = margin_at(eta)

        def excess(theta: float) -> float:
            return (1 - eta) * (1 - tail_upper(cap, margin - theta)) - 1 + tail_upper(cap, theta)

        return 1.0 if margin <= 0 else tail_upper(cap, brentq(excess, -1, 1 + margin))

    start = min(np.linspace(-12, -0.2, 30), key=false_alarm)
    best = minimize_scalar(false_alarm, bounds=(start - 0.5, min(start + 0.5, -0.01)))
    return 1 - best.fun


def plain_gamma_rho(n: int, k: int, eta: float) -> float:
    """The triangle inequality's ρ, which the gamma form improves on."""
    tau = np.sqrt(-np.expm1(-2 * gammainccinv(k - 1, eta) / (n * (k - 1))))
    return k**-0.5 + tau * (k - 1) / k


def projected(norm: float, rho: float, tau: float) -> float:
    height = np.sqrt(max(norm**2 - rho**2, 0) + tau**2)
    return (norm**2 - rho**2) * height / (norm * (height + tau))


def balance_row(n: int, k: int, distance: float) -> list[object]:
    norm = (distance**2 + n / (k * (n + 2))) ** 0.5
    general, linear = Cap(1, n), Cap(1, n, linear=True)

    def by_theorem(eta: float) -> float:
        return norm - lemma.rho_upper(general, k, lemma.delta_upper(general, k, eta))

    def by_triangle(eta: float) -> float:
        chain = mean_error.rho_upper(general, k, eta / 2, "chain")
        rho = min(chain, plain_gamma_rho(n, k, eta / 2))
        return projected(norm, rho, mean_error.tau_upper(general, k, eta / 2))

    def by_chernoff(eta: float) -> float:
        rho = min(mean_error.rho_upper(linear, k, eta / 2, form) for form in ("chain", "linear"))
        return projected(norm, rho, mean_error.tau_upper(linear, k, eta / 2, "linear"))

    values = [
        proved_balance(general, by_theorem),
        proved_balance(general, by_triangle),
        proved_balance(general, lambda eta: sharp.margin_lower(general, k, norm, eta)),
        proved_balance(linear, by_chernoff),
        proved_balance(linear, lambda eta: sharp.margin_lower(linear, k, norm, eta)),
        true_balance(n, k, distance),
    ]
    return [n, k, distance, *map(shown, values)]


def shown(value: float) -> str:
    return "vacuous" if value <= 0 else "> 0.9999" if value > 0.9999 else f"{value:.4f}"


def error_rows(n: int, k: int, eta: float = 0.01) -> list[list[object]]:
    general, linear = Cap(1, n), Cap(1, n, linear=True)
    forms = [(general, "chain"), (general, "gamma"), (linear, "linear"), (linear, "shortfall")]
    paper = lemma.rho_upper(general, k, lemma.delta_upper(general, k, eta))
    rows = []
    for name, bound, draws in zip(
        "ρτ", (mean_error.rho_upper, mean_error.tau_upper), mean_errors(n, k), strict=True
    ):
        values = [paper, *(bound(cap, k, eta, form) for cap, form in forms)]
        rows.append([n, k, name, *(f"{x:.3f}" for x in [*values, np.quantile(draws, 1 - eta)])])
    return rows


def main() -> None:
    write_report(
        __file__,
        "# Theorem, sharp and truth",
        "Command: `python reports/sharpness.py`",
        "## Recall and retention",
        "Both classes are uniform on unit balls in n dimensions, with centres S apart, and there "
        "are k examples. Each figure is the best value that retention and joint recall (the "
        "product form) both reach, over θ and η, at the typical D² = S² + n/(k(n+2)). The truth "
        f"is for the best fixed θ, averaged over {DRAWS:,} seeded supports. The two *plain* "
        "columns leave out one step each of [the proofs](../docs/proofs/mean_error.md): the gamma "
        "form then uses the triangle inequality, and the linear kernel has no shortfall form.",
        table(
            [
                *("n", "k", "S", "Theorem 2", "any kernel, plain", "**sharp, any kernel**"),
                *("linear, plain", "**sharp, linear**", "truth"),
            ],
            (balance_row(*setting) for setting in SETTINGS),
        ),
        "The bound for any kernel has to cover every class that meets the cap condition, and the "
        "ball is not the worst of them. So only the linear bound can approach this truth.",
        "## The mean's error",
        "At η = 0.01, ρ bounds the length of the error and τ its reach in one direction. The last "
        "two forms need a linear kernel. The truth is the quantile of the same draws.",
        table(
            ["n", "k", "", "Theorem 1", "chain", "gamma", "linear", "shortfall", "truth"],
            (row for n, k, _ in SETTINGS for row in error_rows(n, k)),
        ),
    )


if __name__ == "__main__":
    main()
