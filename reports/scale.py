"""Time certify's commands and weigh their memory, and rewrite those sections of scale.md.

    python reports/scale.py [start] [speed] [growth] [memory] [--repeats 3] [--print]

Without a name it runs all four parts; `growth` takes 16 GB of temporary disk. Only the public
interface is used, so with PYTHONPATH and --print it measures another checkout.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from common import hardware, table, write_report

import certify

WIDTH, SHOTS, HELD_OUT, GAMMA = 384, 10, 140, 1.0
CLASSES, PLAYED = 100, 5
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


def targets(*lines: tuple[str, float, str, float]) -> str:
    """Each line is what was measured, its value, ≥ or ≤, and the goal."""
    rows = []
    for what, value, side, goal in lines:
        met = value >= goal if side == "≥" else value <= goal
        rows.append((what, f"{value:.2f}", f"{side} {goal:g}", "yes" if met else "**no**"))
    return table(["", "measured", "target", "met"], rows)


def start(folder: Path, rows: int, repeats: int) -> list[str]:
    commands = {"help": [CERTIFY, "--help"], "example": [CERTIFY, "check", EXAMPLE]}
    runs = measure(commands, repeats)
    return [
        targets(
            ("`certify --help`, seconds", runs["help"].seconds, "≤", 0.3),
            ("`certify check examples/model.npz`, seconds", runs["example"].seconds, "≤", 1.5),
        )
    ]


def speed(folder: Path, rows: int, repeats: int) -> list[str]:
    runs = measure(checking(folder, rows), repeats)
    faster = {name: run.seconds / runs[CHECK].seconds for name, run in runs.items()}
    spared = json.loads(runs[CHECK].output)["retention"]["bounds"]["measured"]["successes"]
    return [
        targets(
            ("Speed over MAPIE with its defaults", faster[DEFAULTS], "≥", 7),
            ("Speed over MAPIE with one threshold", faster[FIXED], "≥", 1.5),
        ),
        f"{rows:,} synthetic unit rows of {WIDTH} float32 features in one .npy file, a Gaussian "
        f"kernel, {SHOTS} examples, {HELD_OUT} held-out rows and no origin. The MAPIE script loads "
        "the file, scores it with `rbf_kernel` and calibrates `BinaryClassificationController` for "
        "a false-positive rate of 1%. `check` also digests the rows, estimates the parameters and "
        "runs its Monte-Carlo checks. Reading is one thread that fills a 2 MB buffer and looks at "
        "nothing.",
        costs(runs),
        f"`check` counted {spared:,} rows below θ, and scikit-learn {int(runs[FIXED].output):,}. "
        "A row that encoder noise could take across θ counts against the certificate.",
    ]


def growth(folder: Path, rows: int, repeats: int) -> list[str]:
    check, every = {}, {}
    for count in (rows // 10, rows, rows * 10):
        commands = checking(folder, count)
        runs = measure({name: commands[name] for name in (CHECK, READING)}, repeats)
        check[count] = runs[CHECK]
        every |= {f"{name}, {count:,} rows": run for name, run in runs.items()}
    steps = [
        (f"Growth in time from {a:,} to {b:,} rows", check[b].seconds / check[a].seconds, "≤", 10)
        for a, b in pairwise(check)
    ]
    peak = max(run.megabytes for run in check.values())
    return [
        targets(("Peak memory at any size, MB", peak, "≤", 400), *steps),
        "The model and the kind of rows are those of the comparison with MAPIE.",
        costs(every),
    ]


def memory(folder: Path, rows: int, repeats: int) -> list[str]:
    write_classes(folder, rows // 5, np.random.default_rng(0))
    data, labels, support = (str(folder / f"{name}.npy") for name in ("rows", "labels", "support"))
    fit = [CERTIFY, "fit", "--support", support, "--legacy", data, "-o", str(folder / "fit.npz")]
    fit += ["--kernel", "linear", "--min-retention", "0.99"]
    backtest = [CERTIFY, "backtest", data, "--labels", labels, "--classes", str(PLAYED)]
    commands = {
        "`fit`": fit,
        "`fit --kernel auto`, with labels": [*fit, "--legacy-labels", labels, "--kernel", "auto"],
        f"`backtest --classes {PLAYED}`": backtest,
    }
    runs = measure(commands, repeats)
    return [
        targets(*((f"{name}, peak MB", run.megabytes, "≤", 600) for name, run in runs.items())),
        f"{rows // 5:,} synthetic unit rows of {WIDTH} float32 features in {CLASSES} classes, in "
        f"one .npy file of {os.path.getsize(data) / 1e6:,.0f} MB.",
        costs(runs),
    ]


PARTS = {
    start: "Starting",
    speed: "`check` beside MAPIE",
    growth: "`check` as the rows grow",
    memory: "Memory of `fit` and `backtest`",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    names = [part.__name__ for part in PARTS]
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(names)}")
    parser.add_argument("--rows", type=int, default=1_000_000, help="`memory` takes a fifth")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--print", action="store_true", help="leave scale.md as it is")
    given = parser.parse_args()
    if unknown := set(given.parts) - set(names):
        parser.error(f"no such part: {unknown.pop()}")
    report = Path(__file__).with_suffix(".md")
    kept = "" if given.print or not report.exists() else report.read_text(encoding="utf-8")
    sections = dict(re.findall(r"^## ([^\n]+)\n\n(.*?)(?=^## |\Z)", kept, re.M | re.S))
    for part, title in PARTS.items():
        if part.__name__ in (given.parts or names):
            with tempfile.TemporaryDirectory() as folder:
                found = part(Path(folder), given.rows, given.repeats)
            options = f"{part.__name__} --rows {given.rows} --repeats {given.repeats}"
            method = f"`python reports/scale.py {options}`, on {hardware()}."
            sections[title] = "\n\n".join([method, *found])
    body = [f"## {title}\n\n{sections[title]}" for title in PARTS.values() if title in sections]
    if given.print:
        print(*body, sep="\n\n")
        return
    write_report(
        __file__,
        "# Speed and memory",
        "Each figure is of a whole process, start-up included. Times are medians of the repeats, "
        "after a warm-up, so a file is in the page cache if it fits. Memory is the highest peak "
        "resident size. The Monte-Carlo episodes have [their own report](scale_episodes.md).",
        *body,
    )


if __name__ == "__main__":
    main()
