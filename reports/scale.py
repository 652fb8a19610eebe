"""Time `certify check` against a MAPIE script and a plain read, and write scale.md.

    python reports/scale.py [--rows 1000000] [--repeats 3]

It runs a tenth of the rows and ten times them too, which takes 16 GB of temporary disk.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from common import hardware, table, write_report
from sklearn.metrics.pairwise import rbf_kernel

import certify
from certify.base.workers import Workers
from certify.paper.checks.episodes import Episodes, Pool
from certify.scoring.kernels import Gaussian

WIDTH, SHOTS, HELD_OUT, GAMMA, POOL = 384, 10, 140, 1.0, 500
CERTIFY = str(Path(sys.executable).with_name("certify"))
EXAMPLE = str(Path(__file__).parents[1] / "examples" / "model.npz")

# A child's peak memory starts at its parent's, so each one gets a small parent.
LAUNCH = """
import json, os, subprocess, sys, time
start = time.perf_counter()
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE, text=True)
output = child.stdout.read()
_, status, usage = os.wait4(child.pid, 0)
peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
print(json.dumps([time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak, output]))
sys.exit(os.waitstatus_to_exitcode(status))
"""
MAPIE = """
import sys, warnings
import numpy as np
from mapie.risk_control import BinaryClassificationController
from sklearn.metrics.pairwise import rbf_kernel

warnings.simplefilter("ignore")
model, rows = np.load(sys.argv[1]), np.load(sys.argv[2])
support, gamma, theta = model["support"], float(model["gamma"]), float(model["theta"])
norm = np.sqrt(rbf_kernel(support, gamma=gamma).mean())
scores = rbf_kernel(rows, support, gamma=gamma).mean(axis=1) / norm
fixed = {"list_predict_params": np.array([theta])} if sys.argv[3] == "fixed" else {}
BinaryClassificationController(
    lambda s: np.column_stack([1 - s, s]), "fpr", 0.01, **fixed
).calibrate(scores, np.zeros(len(rows), int))
print((scores < theta).sum())
"""
READ = """
import sys
block = bytearray(2**21)
with open(sys.argv[1], "rb", buffering=0) as file:
    while file.readinto(block):
        pass
"""


class Run(NamedTuple):
    seconds: float
    cpu: float
    megabytes: float
    output: str


def measure(commands: dict[str, list[str]], repeats: int) -> dict[str, Run]:
    """Run the commands in turn: median times after one warm-up each, and the highest peak."""
    runs: dict[str, list[Run]] = {name: [] for name in commands}
    # An installed package has its bytecode, so the warm-up must be free to write it.
    env = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
    for _ in range(repeats + 1):
        for name, command in commands.items():
            launch = [sys.executable, "-S", "-c", LAUNCH, *command]
            runs[name].append(Run(*json.loads(subprocess.check_output(launch, env=env))))
    return {
        name: Run(
            statistics.median(run.seconds for run in timed),
            statistics.median(run.cpu for run in timed),
            max(run.megabytes for run in timed),
            timed[0].output,
        )
        for name, (_, *timed) in runs.items()
    }


def unit_rows(count: int, shift: float, rng: np.random.Generator) -> np.ndarray:
    """Directions drawn about one that lies `shift` standard deviations along the first axis."""
    rows = rng.standard_normal((count, WIDTH), np.float32)
    rows[:, 0] += shift
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def write_model(path: Path, rng: np.random.Generator) -> None:
    keys = {"support": unit_rows(SHOTS, 8, rng), "kernel": "gaussian", "gamma": GAMMA}
    scores = certify.load(keys).score(unit_rows(20_000, 0, rng))
    np.savez(path, **keys, theta=np.quantile(scores, 0.997), new=unit_rows(HELD_OUT, 8, rng))


def write_legacy(path: Path, count: int, rng: np.random.Generator) -> None:
    with path.open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (count, WIDTH)}
        np.lib.format.write_array_header_1_0(file, header)
        for start in range(0, count, 5_000):
            file.write(unit_rows(min(5_000, count - start), 0, rng).data)


def processes(sizes: list[int], compared: int, repeats: int) -> dict[int, dict[str, Run]]:
    rng, runs = np.random.default_rng(0), {}
    with tempfile.TemporaryDirectory() as folder:
        model, legacy = f"{folder}/model.npz", f"{folder}/legacy.npy"
        write_model(Path(model), rng)
        for count in sizes:
            write_legacy(Path(legacy), count, rng)
            commands = {
                "check": [CERTIFY, "check", model, "--legacy", legacy, "--format", "json"],
                "read": [sys.executable, "-c", READ, legacy],
            }
            for mode in ("defaults", "fixed") if count == compared else ():
                commands[mode] = [sys.executable, "-c", MAPIE, model, legacy, mode]
            runs[count] = measure(commands, repeats)
    return runs


def our_episodes(new: np.ndarray, legacy: np.ndarray, theta: float, count: int) -> np.ndarray:
    """Recall and retention by the engine inside `check`, with the time of its Gram matrices."""
    kernel = Gaussian(GAMMA)
    gram = kernel.gram(new, new)
    means, offset = gram.mean(axis=1), gram.mean()
    pool = Pool(gram - means - means[:, None] + offset, means - offset, offset)
    ends = np.array([0.0, 2.0])
    counts = Episodes(
        pool=pool,
        shots=SHOTS,
        seed=0,
        slack=0.0,
        product=0.1,
        inner=0.1,
        error=0.1,
        shortfall=(ends, ends - theta),  # so that a row is recalled at θ
        theta=theta,
        legacy=kernel.gram(legacy, new),
    ).run(count, Workers())
    return np.array([counts["recall"], counts["retention"]]) / count


def plain_episodes(new: np.ndarray, legacy: np.ndarray, theta: float, count: int) -> np.ndarray:
    rng, held = np.random.default_rng(1), np.zeros(2)
    for _ in range(count):
        drawn = new[rng.choice(len(new), SHOTS + 1, replace=False)]
        rows = np.vstack([drawn, legacy[rng.integers(len(legacy))]])
        means = rbf_kernel(rows, drawn[:SHOTS], gamma=GAMMA).mean(axis=1)
        probe, other = means[SHOTS:] / np.sqrt(means[:SHOTS].mean())
        held += probe >= theta, other < theta
    return held / count


def episodes(repeats: int) -> dict[str, tuple[int, float, np.ndarray]]:
    """For each way: the number of episodes, episodes per second, and the two rates."""
    rng = np.random.default_rng(0)
    new, legacy = (unit_rows(POOL, shift, rng).astype(float) for shift in (5, 0))
    support = {"support": new[:SHOTS], "kernel": "gaussian", "gamma": GAMMA}
    theta = float(np.quantile(certify.load(support).score(legacy), 0.9))

    def timed(run: Callable[..., np.ndarray], count: int) -> tuple[int, float, np.ndarray]:
        seconds = []
        for _ in range(repeats):
            start = time.perf_counter()
            rates = run(new, legacy, theta, count)
            seconds.append(time.perf_counter() - start)
        return count, count / statistics.median(seconds), rates

    return {
        "plain loop": timed(plain_episodes, 20_000),
        "certify, `check`'s default count": timed(our_episodes, 2_000),
        "certify": timed(our_episodes, 100_000),
    }


def targets(runs: dict[int, dict[str, Run]], rows: int, speeds: list[float], short: dict) -> str:
    check = {count: each["check"] for count, each in runs.items()}
    sizes, (plain, few, many) = sorted(check), speeds
    faster = {name: run.seconds / check[rows].seconds for name, run in runs[rows].items()}
    at_least = [
        ("Speed over MAPIE with its defaults", faster["defaults"], 4),
        ("Speed over MAPIE with one threshold", faster["fixed"], 1.5),
        ("Speed over the plain loop, 100,000 episodes", many / plain, 50),
        ("Speed over the plain loop, 2,000 episodes", few / plain, 50),
    ]
    at_most = [
        ("Peak memory at any size, MB", max(run.megabytes for run in check.values()), 400),
        *(
            (f"Growth in time from {a:,} to {b:,} rows", check[b].seconds / check[a].seconds, b / a)
            for a, b in pairwise(sizes)
        ),
        ("`certify --help`, seconds", short["help"].seconds, 0.3),
        ("`certify check examples/model.npz`, seconds", short["example"].seconds, 1.5),
    ]
    lines = [(what, value, f"≥ {goal:g}", value >= goal) for what, value, goal in at_least]
    lines += [(what, value, f"≤ {goal:g}", value <= goal) for what, value, goal in at_most]
    return table(
        ["", "measured", "target", "met"],
        [(what, f"{x:.2f}", goal, "yes" if met else "**no**") for what, x, goal, met in lines],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--skip-largest", action="store_true", help="leave out ten times the rows")
    given = parser.parse_args()
    rows, repeats = given.rows, given.repeats
    commands = {"help": [CERTIFY, "--help"], "example": [CERTIFY, "check", EXAMPLE]}
    short = measure(commands, repeats)
    simulated = episodes(repeats)
    runs = processes([rows // 10, rows, rows * 10][: 3 - given.skip_largest], rows, repeats)
    spared = json.loads(runs[rows]["check"].output)["retention"]["bounds"]["measured"]["successes"]
    names = {
        "check": "`certify check`",
        "read": "reading the file",
        "defaults": "MAPIE, defaults",
        "fixed": "MAPIE, one threshold",
    }
    write_report(
        __file__,
        "# Speed and memory",
        f"`{' '.join(['python reports/scale.py', *sys.argv[1:]])}`, on {hardware()}.",
        targets(runs, rows, [speed for _, speed, _ in simulated.values()], short),
        "## Whole processes",
        f"Synthetic unit rows of {WIDTH} float32 features in one .npy file, a Gaussian kernel, "
        f"{SHOTS} examples, {HELD_OUT} held-out rows and no origin. Times include start-up, and "
        f"are medians of {repeats} after a warm-up, so the file is in the page cache if it fits. "
        "Memory is the peak resident size. The MAPIE script loads the file, scores it with "
        "`rbf_kernel` and calibrates `BinaryClassificationController` for a false-positive rate "
        "of 1%. `check` also digests the rows, estimates the parameters and runs its Monte-Carlo "
        "checks. Reading is one thread that fills a 2 MB buffer and looks at nothing.",
        table(
            ["rows", "process", "seconds", "CPU seconds", "peak MB", "× reading"],
            [
                (
                    f"{count:,}",
                    names[name],
                    f"{run.seconds:.2f}",
                    f"{run.cpu:.2f}",
                    f"{run.megabytes:,.0f}",
                    f"{run.seconds / each['read'].seconds:.1f}",
                )
                for count, each in runs.items()
                for name, run in each.items()
            ],
        ),
        f"Of {rows:,} rows, `check` found {spared:,} below θ, and scikit-learn "
        f"{int(runs[rows]['fixed'].output):,}.",
        "## Monte-Carlo episodes",
        f"An episode draws {SHOTS} examples from {POOL} rows, and scores another of those rows and "
        f"one of {POOL} legacy rows. The loop makes one call to `rbf_kernel` per episode. "
        "certify's time includes its Gram matrices, and three further events that the loop "
        "leaves out. The rates should agree to within sampling error.",
        table(
            ["", "episodes", "per second", "recall", "retention"],
            [
                (name, f"{count:,}", f"{speed:,.0f}", *(f"{rate:.3f}" for rate in rates))
                for name, (count, speed, rates) in simulated.items()
            ],
        ),
    )


if __name__ == "__main__":
    main()
