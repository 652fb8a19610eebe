"""Time certify's commands and weigh their memory: python reports/scale.py [--rows N]

It takes about two minutes, 4 GB of memory and 5 GB of temporary disk.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from common import hardware, table, write_report

import certify

WIDTH, SHOTS, HELD_OUT, GAMMA = 384, 10, 140, 1.0
CLASSES, PLAYED, REPEATS = 100, 2, 3
CERTIFY = str(Path(sys.executable).with_name("certify"))
EXAMPLE = str(Path(__file__).parents[1] / "examples" / "model.npz")
CHECK, READING = "`certify check`", "reading the file"
DEFAULTS, FIXED = "MAPIE, defaults", "MAPIE, one threshold"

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


def measure(commands: dict[str, list[str]], repeats: int, warm_ups: int = 1) -> dict[str, Run]:
    """Run the commands in turn: median times after the warm-ups, and the highest peak."""
    runs: dict[str, list[Run]] = {name: [] for name in commands}
    # An installed package has its bytecode, so the warm-up must be free to write it.
    env = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
    for _ in range(warm_ups + repeats):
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
        for name, every in runs.items()
        if (timed := every[warm_ups:])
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


def write_classes(folder: Path, count: int, rng: np.random.Generator) -> None:
    """Unit rows about random centres, their labels, and examples of one class more."""
    centres = 0.7 * unit_rows(CLASSES + 1, 0, rng)
    labels = np.append(rng.integers(CLASSES, size=count), [CLASSES] * SHOTS)
    rows = unit_rows(len(labels), 0, rng) + centres[labels]
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    arrays = {"rows": rows[:count], "labels": labels[:count], "support": rows[count:]}
    for name, array in arrays.items():
        np.save(folder / name, array)


def checking(folder: Path, count: int) -> dict[str, list[str]]:
    """Write a model and that many legacy rows, and give the commands that read them."""
    rng = np.random.default_rng(0)
    model, legacy = folder / "model.npz", folder / "legacy.npy"
    write_model(model, rng)
    write_legacy(legacy, count, rng)
    mapie = [sys.executable, "-c", MAPIE, str(model), str(legacy)]
    return {
        CHECK: [CERTIFY, "check", str(model), "--legacy", str(legacy), "--format", "json"],
        READING: [sys.executable, "-c", READ, str(legacy)],
        DEFAULTS: [*mapie, "defaults"],
        FIXED: [*mapie, "fixed"],
    }


def costs(runs: dict[str, Run]) -> str:
    return table(
        ["process", "seconds", "CPU seconds", "peak MB"],
        [
            (name, f"{run.seconds:.2f}", f"{run.cpu:.2f}", f"{run.megabytes:,.0f}")
            for name, run in runs.items()
        ],
    )


def fitting(folder: Path, count: int) -> dict[str, list[str]]:
    write_classes(folder, count, np.random.default_rng(0))
    data, labels, support = (str(folder / f"{name}.npy") for name in ("rows", "labels", "support"))
    fit = [CERTIFY, "fit", "--support", support, "--legacy", data, "-o", str(folder / "fit.npz")]
    backtest = [CERTIFY, "backtest", data, "--labels", labels, "--classes", str(PLAYED)]
    return {
        "`fit`, with labels": [*fit, "--legacy-labels", labels],
        f"`backtest --classes {PLAYED}`": backtest,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows = parser.parse_args().rows
    small = {
        "`certify --help`": [CERTIFY, "--help"],
        "`certify check examples/model.npz`": [CERTIFY, "check", EXAMPLE],
    }
    sizes = measure(small, REPEATS)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        measure(checking(folder, 20_000), 1, 0)  # writes every side's bytecode
        runs = measure(checking(folder, rows), REPEATS, 0)
        for count in rows // 10, rows * 3:
            sizes |= measure({f"{CHECK}, {count:,} rows": checking(folder, count)[CHECK]}, 1)
        fits = measure(fitting(folder, rows // 5), 1, 0)
    faster = {name: run.seconds / runs[CHECK].seconds for name, run in runs.items()}
    spared = json.loads(runs[CHECK].output)["retention"]["bounds"]["measured"]["successes"]
    write_report(
        __file__,
        "# Speed and memory",
        f"`python reports/scale.py --rows {rows}`, on {hardware()}. Each figure is of a whole "
        "process, start-up included, with its files in the page cache. Memory is the highest peak "
        "resident size.",
        "## `check` beside MAPIE",
        f"{rows:,} synthetic unit rows of {WIDTH} float32 features in one .npy file, a Gaussian "
        f"kernel, {SHOTS} examples, {HELD_OUT} held-out rows and no origin. The MAPIE script loads "
        "the file, scores it with `rbf_kernel` and calibrates `BinaryClassificationController` for "
        "a false-positive rate of 1%. `check` also digests the rows, estimates the parameters and "
        "runs its Monte-Carlo checks. Reading is one thread that fills a 2 MB buffer and looks at "
        f"nothing. The processes take turns, and times are medians of {REPEATS} runs.",
        costs(runs),
        f"`check` is {faster[DEFAULTS]:.1f} times as fast as MAPIE with its defaults, and "
        f"{faster[FIXED]:.1f} times as fast as MAPIE with one threshold. It counted {spared:,} "
        f"rows below θ, and scikit-learn {int(runs[FIXED].output):,}. A row that encoder noise "
        "could take across θ counts against the certificate.",
        "## Other sizes",
        "The last two lines are single runs, with the same model and kind of rows.",
        costs(sizes),
        "## `fit` and `backtest`",
        f"Single runs with the defaults, on {rows // 5:,} synthetic unit rows of {WIDTH} float32 "
        f"features in {CLASSES} classes.",
        costs(fits),
    )


if __name__ == "__main__":
    main()
