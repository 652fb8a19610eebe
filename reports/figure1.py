"""The paper's Figure 1: quasi-orthogonality and separability on the cube, by kernel."""

from pathlib import Path

import numpy as np
from common import table, write_report
from matplotlib.figure import Figure

from certify.scoring.kernels import Gaussian, Laplacian, Linear, Polynomial

KERNELS = {
    "linear": Linear(),
    "polynomial, m = 2": Polynomial(2),
    "polynomial, m = 5": Polynomial(5),
    "Gaussian, σ = 1": Gaussian(0.5),
    "Laplacian, α = 1": Laplacian(1.0),
}
WIDTHS = (1, 2, 3, 5, 7, 10, 14, 20, 30, 50, 100)
POINTS, PROBES, DELTA, BLOCK = 20_000, 1_000, 0.1, 100


def mean_kernel(kernel, points):
    """⟨φ(y), μ⟩ for each y. Each pair is computed once, in single precision."""
    single, sums = points.astype(np.float32), np.zeros(len(points))
    for at in range(0, len(points), BLOCK):
        values = kernel.gram(single[at:], points[at : at + BLOCK])
        sums[at:] += values.sum(axis=1)
        sums[at : at + BLOCK] += values[BLOCK:].sum(axis=0, dtype=np.float64)
    return sums / len(points)


def orthogonal_share(kernel, points, with_mean):
    lengths = np.sqrt(kernel.diagonal(points) - 2 * with_mean + with_mean.mean())
    firsts, seconds = (half.reshape(-1, BLOCK, points.shape[1]) for half in np.split(points, 2))
    pairs = [kernel.gram(a, b).diagonal() for a, b in zip(firsts, seconds, strict=True)]
    centred = np.concatenate(pairs) - with_mean.reshape(2, -1).sum(axis=0) + with_mean.mean()
    return np.mean(np.abs(centred) <= DELTA * lengths.reshape(2, -1).prod(axis=0))


def separated_share(kernel, points, with_mean, probes):
    separated = []
    for block in np.split(probes, len(probes) // BLOCK):
        values = kernel.gram(points, block)
        own = kernel.diagonal(block) - values.mean(axis=0)
        separated.append((values - with_mean[:, None]).max(axis=0) < own)
    return np.mean(separated)


def shares(kernel, width):
    rng = np.random.default_rng(width)
    points, probes = (rng.uniform(-1, 1, (count, width)) for count in (POINTS, PROBES))
    with_mean = mean_kernel(kernel, points)
    orthogonal = orthogonal_share(kernel, points, with_mean)
    return orthogonal, separated_share(kernel, points, with_mean, probes)


def plot(results):
    figure = Figure(figsize=(6.5, 6.5), layout="constrained")
    titles = (f"Pairs with |cos| ≤ {DELTA}", f"Points separated from {POINTS:,} others")
    for panel, axes in enumerate(figure.subplots(2, sharex=True)):
        for (name, values), marker in zip(results.items(), "os^Dv", strict=True):
            axes.plot(WIDTHS, values[:, panel], marker=marker, markersize=4, label=name)
        axes.set(xscale="log", ylabel="share", title=titles[panel])
        axes.grid(alpha=0.3)
    axes.set_xticks(WIDTHS, map(str, WIDTHS))
    axes.set_xlabel("dimension n of the cube")
    axes.legend(fontsize=9)
    figure.savefig(Path(__file__).with_suffix(".png"), dpi=100)


def main():
    results = {name: np.array([shares(k, n) for n in WIDTHS]) for name, k in KERNELS.items()}
    plot(results)

    def panel(at):
        rows = [[name, *(f"{v:.3f}" for v in values[:, at])] for name, values in results.items()]
        return table(["kernel \\ n", *WIDTHS], rows)

    write_report(
        __file__,
        "# The paper's Figure 1",
        f"`python reports/figure1.py`. Y is {POINTS:,} uniform points of [−1, 1]ⁿ, and μ is the "
        "mean of φ over Y. That much is in the figure's caption (Tyukin, Sutton and Gorban, "
        "arXiv:2203.16935). We worked from the paper's text, without the image, so the curves "
        "have not been compared with the published ones.",
        "![Both panels](figure1.png)",
        "## Choices that the text leaves open",
        table(
            ["open", "chosen"],
            [
                ["Quasi-orthogonal", f"φ(x) − μ and φ(y) − μ have a cosine within ±{DELTA}"],
                [
                    "The separating surface",
                    "Fisher's: ⟨φ(x) − μ, φ(y) − μ⟩ < ‖φ(x) − μ‖² for every y in Y, with x a "
                    "fresh point. The best hyperplane separates at least as often",
                ],
                [
                    "Kernels",
                    "Those of Remark 1: (⟨x,y⟩ + 1)^m, exp(−‖x−y‖²/2σ²) and exp(−α‖x−y‖₂), with "
                    "parameters that do not change with n",
                ],
                [
                    "Repetitions",
                    f"One Y for each n, shared by the kernels; its {POINTS // 2:,} disjoint pairs "
                    f"and {PROBES:,} fresh points. Standard errors are at most "
                    f"{0.5 / (POINTS / 2) ** 0.5:.3f} and {0.5 / PROBES**0.5:.3f}",
                ],
            ],
        ),
        "## Pairs that are quasi-orthogonal",
        panel(0),
        "## Points that are separated",
        panel(1),
        "With a fixed bandwidth, the Gaussian and Laplacian kernels make any two points orthogonal "
        "as n grows, including two of one class. So a high curve here does not show that a "
        "corrector generalises: that also takes a margin, D − ρ > θ.",
    )


if __name__ == "__main__":
    main()
