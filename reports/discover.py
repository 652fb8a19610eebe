"""How often `discover` lists a missing class, how often it errs, and how it scales.

python reports/discover.py BANKING77.npz CLINC150.npz IMAGES.npz [--trials 20]

With --keep FOLDER each finished part is kept there, and with --parts N at most N more are run.
"""

import argparse
import json
import os
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from common import CREDIT, hardware, load_embeddings, table, write_report
from sklearn.cluster import HDBSCAN
from sklearn.decomposition import PCA
from sklearn.metrics import pairwise_distances_argmin_min

import certify

SIZES = {"Banking77": (4_000, 3_000), "CLINC150": (4_000, 3_000), "MNIST": (2_000, 1_500)}
MIXES = {"same": 0.0, "shifted": 1.0}


def draw(labels, sizes, shift, percent, rng):
    """The positions of a log and of legacy rows, and the class that is left out of the latter."""
    classes, codes = np.unique(labels, return_inverse=True)
    missing, tilt = rng.integers(len(classes)), shift * rng.normal(size=len(classes)) / 2

    def some(pool, count, sign):
        keys = rng.exponential(size=len(pool)) / np.exp(sign * tilt[codes[pool]])
        return pool[np.argsort(keys)[:count]]

    known, count = np.flatnonzero(codes != missing), sizes[0] * percent // 100
    legacy = some(known, sizes[1], -1)
    log = some(np.setdiff1d(known, legacy), sizes[0] - count, 1)
    new = rng.permutation(np.flatnonzero(codes == missing))[:count]
    return rng.permutation(np.concatenate([log, new])), legacy, classes[missing]


def by_hdbscan(log, novelty):
    reduced = PCA(20, random_state=0).fit_transform(log)
    found = HDBSCAN(min_cluster_size=8, min_samples=4, copy=True).fit_predict(reduced)
    clusters = [np.flatnonzero(found == each) for each in range(found.max() + 1)]
    clusters.sort(key=lambda rows: -novelty[rows].mean())
    return [rows[np.argsort(-log[rows] @ log[rows].mean(axis=0))] for rows in clusters[:5]]


def by_distance(log, novelty):
    return [np.argsort(-log @ log[row])[:10] for row in np.argsort(-novelty)[:5]]


def trial(rows, labels, name, mix, percent, number):
    rng = np.random.default_rng([78, list(MIXES).index(mix), percent, number])
    log, legacy, missing = draw(labels, SIZES[name], MIXES[mix], percent, rng)
    labelled, is_new = number % 2 == 0, labels[log] == missing
    found = certify.discover(
        rows[log], rows[legacy], legacy_labels=labels[legacy] if labelled else None
    ).candidates

    def hits(members):
        return bool(2 * is_new[members[:10]].sum() > len(members[:10]))

    best = next((each for each in found[:5] if hits(each.rows)), None)
    result = {
        "labelled": labelled,
        "listed": best is not None,
        "stands": bool(best and best.stands_out),
        "any": any(each.stands_out for each in found),
        "purity": best and is_new[best.rows].mean(),
        "cover": best and is_new[best.rows].sum() / is_new.sum(),
    }
    if percent == 1:
        unit = rows[log] / np.linalg.norm(rows[log], axis=1, keepdims=True)
        novelty = pairwise_distances_argmin_min(rows[log], rows[legacy])[1]
        for rival in (by_hdbscan, by_distance):
            result[rival.__name__] = any(map(hits, rival(unit, novelty)))
    return result


def study(path, name, trials):
    rows, labels = load_embeddings(path)
    return {
        f"{mix} {percent}": [trial(rows, labels, name, mix, percent, n) for n in range(count)]
        for mix in MIXES
        for percent, count in ((0, trials), (1, trials), (3, trials // 2))
    }


def scale(path):
    rows, rng, lines = load_embeddings(path)[0], np.random.default_rng(0), []
    with tempfile.TemporaryDirectory() as folder:

        def write(name, count):
            with open(file := f"{folder}/{name}.npy", "wb") as out:
                header = {"descr": "<f4", "fortran_order": False, "shape": (count, rows.shape[1])}
                np.lib.format.write_array_header_1_0(out, header)
                for _ in range(count // 5_000):
                    block = rows[rng.integers(len(rows), size=5_000)]
                    out.write((block + 0.02 * rng.standard_normal(block.shape, "f4")).tobytes())
            return file

        legacy = write("legacy", 20_000)
        for count in (20_000, 200_000):
            flags = ["--log", write("log", count), "--legacy", legacy, "-o", f"{folder}/found.csv"]
            command = [sys.executable, "-m", "certify", "discover", *flags]
            _, status, used = os.wait4(os.posix_spawn(sys.executable, command, os.environ), 0)
            assert status == 0
            seconds = used.ru_utime + used.ru_stime
            lines.append([f"{count:,}", f"{seconds:.1f}", f"{used.ru_maxrss / 1024:.0f}"])
    return lines


def tally(results, key, labelled=None):
    chosen = [each[key] for each in results if labelled in (None, each["labelled"])]
    return f"{sum(chosen)} of {len(chosen)}"


def median(results, key):
    values = [each[key] for each in results if each["listed"]]
    return f"{np.median(values):.0%}" if values else "none"


def report(parts):
    cells = [(name, mix, parts[name]) for name in SIZES for mix in MIXES]
    listed = [
        [name, mix, *(tally(part[f"{mix} 1"], "listed", each) for each in (None, True, False))]
        + [tally(part[f"{mix} 1"], key) for key in ("by_hdbscan", "by_distance")]
        + [median(part[f"{mix} 1"], key) for key in ("purity", "cover")]
        + [tally(part[f"{mix} 3"], "listed")]
        for name, mix, part in cells
    ]
    standing = [
        [name, mix, *(tally(part[f"{mix} 0"], "any", each) for each in (True, False))]
        + [tally(part[f"{mix} {percent}"], "stands") for percent in (1, 3)]
        for name, mix, part in cells
    ]
    write_report(
        __file__,
        "# Finding a missing class",
        "`python reports/discover.py BANKING77.npz CLINC150.npz IMAGES.npz` writes this page. In "
        "each trial a random class is left out of the legacy rows. The texts have a log of 4,000 "
        "rows and 3,000 legacy rows; the images have 2,000 and 1,500. No row is used twice. In a "
        "shifted mix each class draws a standard normal z, and its rows are sampled with the "
        "weight exp(z/2) for the log and exp(−z/2) for the legacy rows. So some classes grow "
        "tenfold or more, from a handful of legacy rows. Every other trial has legacy labels. The "
        "search's constants were chosen on other draws from these three sets.",
        "## Is the class among the top five?",
        "The class is 1% of the log, except in the last column. A candidate is the class if most "
        "of its ten most typical rows are. HDBSCAN clusters the log's first 20 principal "
        "components, and its clusters are ranked by mean distance from the nearest legacy row. "
        "Distance takes the five log rows farthest from any legacy row, each with its nine "
        "neighbours. Purity and cover are medians over the listed candidates: the share of the "
        "candidate that is the class, and of the class that is in the candidate.",
        table(
            [
                "data",
                "mix",
                "discover",
                "with labels",
                "without",
                "HDBSCAN",
                "distance",
                "purity",
                "cover",
                "at 3%",
            ],
            listed,
        ),
        "The images are the hard case. There 1% is twenty rows, and this encoder spreads a digit "
        "among the others, so that even a region about the class's true mean is seldom denser "
        "than the densest that chance makes.",
        "## What stands out, at 95% confidence?",
        table(
            ["data", "mix", "no new class, with labels", "without", "a class at 1%", "at 3%"],
            standing,
        ),
        "The test must rule out that a neighbouring class has grown, from the few dozen legacy "
        "rows that each class has here. So a small class is often listed without standing out. "
        "Without labels, a known class that grows from five or fewer legacy rows to some eighty in "
        "the log can pass for a new one, as the [proof note](../docs/proofs/discover.md) warns.",
        "## Scale",
        "The whole command, on CLINC150's rows with noise added, against 20,000 legacy rows, with "
        f"one thread of linear algebra ({hardware()}).",
        table(["log rows", "processor seconds", "peak MB"], parts["scale"]),
        f"{CREDIT} Banking77 (Casanueva et al., 2020, CC BY 4.0; collected and labelled by PolyAI) "
        "has the same encoder. The images are 5,000 of MNIST (LeCun, Cortes and Burges), under "
        "DINOv2.",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs=3)
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--keep", type=Path)
    parser.add_argument("--parts", type=int, default=4)
    given, parts = parser.parse_args(), {}
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    work = {"scale": partial(scale, given.data[1])}
    for name, path in zip(SIZES, given.data, strict=True):
        work[name] = partial(study, path, name, given.trials)
    for name, run in work.items():
        kept = given.keep and given.keep / f"{name}-{given.trials}.json"
        if kept and kept.exists():
            parts[name] = json.loads(kept.read_text())
        elif given.parts:
            parts[name], given.parts = run(), given.parts - 1
            if kept:
                kept.write_text(json.dumps(parts[name]))
    if len(parts) == len(work):
        report(parts)


if __name__ == "__main__":
    main()
