"""The Monte-Carlo volume estimator against closed forms, with no closed form used to help it."""

import math

import numpy as np
from common import table, write_report

from certify.paper.domain import Box, log_ball_volume
from certify.paper.volume_balls import Centre
from certify.paper.volume_growth import SIGMAS, measure
from certify.scoring.kernels import Gaussian, Linear
from certify.scoring.space import Space

WIDTHS, TRIALS, SEEDS, GAMMA = (1, 2, 5, 10, 15, 20), 65_536, 20, 2.0
CASES = [(Linear(), 0.8), (Linear(), 1e-5), (Gaussian(GAMMA), 1.0), (Gaussian(GAMMA), 1e-5)]


def true_log_volume(kernel, width, radius):
    if isinstance(kernel, Gaussian):
        radius = math.sqrt(-math.log1p(-(radius**2) / 2) / GAMMA)
    return log_ball_volume(width, radius)


def estimate(kernel, width, radius, seed):
    """Intervals for ln V, C and α. The search starts off centre, so it has to find the set."""
    rng = np.random.default_rng([seed, width, int(-math.log(radius)), len(kernel.name)])
    centre = Centre(Space(kernel), np.full(width, 0.1))
    start = centre.point + 0.1 * radius / math.sqrt(width)
    hits = measure(centre.distances, radius, Box(-1, 1), start, TRIALS, rng)
    return hits.log_volume(), *hits.growth(radius)


def shown(interval, scale=1.0):
    value, low, high = (end / scale for end in interval)
    return f"{value:.3f} ({low:.3f} to {high:.3f})"


def main():
    rows, covered = {"linear": [], "gaussian": []}, {"V": [], "C": [], "α": []}
    for kernel, radius in CASES:
        for width in WIDTHS:
            truth = true_log_volume(kernel, width, radius)
            runs = [estimate(kernel, width, radius, seed) for seed in range(SEEDS)]
            covered["V"] += [v.low <= truth <= v.high for v, _, _ in runs]
            volume, constant, alpha = runs[0]
            row = [width, f"{radius:g}", f"{truth / math.log(10):.3f}", shown(volume, math.log(10))]
            if kernel.name == "linear":
                covered["C"] += [c.low <= 1 <= c.high for _, c, _ in runs]
                covered["α"] += [a.low <= width <= a.high for _, _, a in runs]
                row += [shown(constant), shown(alpha)]
            rows[kernel.name].append(row)
    header = ["n", "r", "true log₁₀ V", "estimate"]
    write_report(
        __file__,
        "# Monte-Carlo volumes against closed forms",
        f"`python reports/volumes.py`. Each estimate takes {TRIALS:,} points within the box "
        "[−1, 1]ⁿ, and sees the kernel only as a function from points to distances. Error bars "
        f"are {SIGMAS} standard errors on each side (99.9%). The tables show the first seed. "
        "[The method](../docs/paper.md#the-volume-reading).",
        f"Over {SEEDS} seeds of every row, the bars held the truth this often:",
        table(["quantity", "held", "runs"], [[k, sum(v), len(v)] for k, v in covered.items()]),
        "## Linear kernel",
        "V = ωₙrⁿ, with ωₙ the volume of the unit ball; C = 1 and α = n.",
        table([*header, "C", "α"], rows["linear"]),
        f"## Gaussian kernel, γ = {GAMMA:g}",
        "About the image of a point, V = ωₙ(−ln(1 − r²/2)/γ)^(n/2).",
        table(header, rows["gaussian"]),
    )


if __name__ == "__main__":
    main()
