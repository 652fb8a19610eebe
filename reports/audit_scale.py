"""Time `certify sample` and `certify audit` on one long log, and the keys of `--ask`.

python reports/audit_scale.py [--rows N]
"""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
from common import hardware, plain_fit, table, write_report
from distributed import LocalCluster
from pyarrow import compute, parquet
from scale import CERTIFY, measure

import certify

RUN, WIDTH, SHIFT = 100_000, 32, 6
LABELS, KEYS = 10_000, 50


def write_files(folder: Path, count: int) -> None:
    """A fitted model, and the same rows as an array and as a table with other columns."""
    rng, axis = np.random.default_rng(0), np.eye(WIDTH, dtype=np.float32)[0]
    examples, held_out = (rng.normal(size=(n, WIDTH)) + SHIFT * axis for n in (10, 140))
    legacy = rng.normal(size=(20_000, WIDTH))
    model = plain_fit(examples, legacy, new=held_out, support_labels=["new"] * 10)
    model.save(folder / "model.npz")
    array = np.lib.format.open_memmap(folder / "log.npy", "w+", np.float32, (count, WIDTH))
    writer = None
    for start in range(0, count, RUN):
        rows = rng.standard_normal((min(RUN, count - start), WIDTH), np.float32)
        array[start : start + len(rows)] = rows
        numbers = pa.array(start + np.arange(len(rows))).cast(pa.string())
        old = pa.array(rng.integers(77, size=len(rows))).cast(pa.string())
        columns = {
            "id": compute.binary_join_element_wise("message", numbers, "-"),
            "text": compute.binary_join_element_wise("Where is my order", numbers, " "),
            "batch": rng.integers(count // 5, size=len(rows)),
            "old": old,
            "new": compute.if_else(rng.random(len(rows)) < 0.01, "new", old),
            "embedding": pa.FixedSizeListArray.from_arrays(rows.ravel(), WIDTH),
        }
        part = pa.table(columns)
        writer = writer or parquet.ParquetWriter(folder / "log.parquet", part.schema)
        writer.write_table(part)
    writer.close()


def cases(folder: Path, scheduler: str) -> dict[str, list[str]]:
    model, array, rows = (str(folder / name) for name in ("model.npz", "log.npy", "log.parquet"))
    log = ["--log", rows, "--prediction-column", "old"]
    return {
        ".npy": [model, "--log", array],
        "Parquet with ids, texts and predictions": [model, *log],
        "the same, with groups": [model, *log, "--group-column", "batch"],
        "the same, on Dask": [model, *log, "--dask", scheduler],
        "its two columns of predictions": [*log, "--candidate-column", "new"],
    }


def key_times() -> str:
    """From a key to the next question, in a pseudo-terminal, as the last labels are given."""
    texts = [f"Where is my order number {row}?" for row in range(4 * LABELS)]
    old = ["billing", "delivery"] * (2 * LABELS)
    log = pa.table({"text": texts, "old": old, "new": ["refund"] * LABELS + old[LABELS:]})
    with tempfile.TemporaryDirectory() as folder:
        parquet.write_table(log, path := f"{folder}/log.parquet")
        change = {"log": path, "prediction_column": "old", "candidate_column": "new"}
        sheet = certify.sample(**change, rows=LABELS - KEYS - 2)
        for at, line in enumerate(sheet):  # as many broken as fixed, so that it stays undecided
            line["correct"] = "yes" if at % 2 else "no"
            line["label"] = "" if at % 2 else line["current"]
        sheet.save(answers := f"{folder}/sheet.csv")
        flags = [f"--{key.replace('_', '-')}={value}" for key, value in change.items()]
        screen, terminal = os.openpty()
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
        process = subprocess.Popen(
            [CERTIFY, "audit", *flags, "--ask", "--answers", answers], **streams
        )
        os.close(terminal)
        seconds = []
        for key in ["", *"yc" * (KEYS // 2)]:
            start, shown = time.perf_counter(), b""
            os.write(screen, key.encode())
            while b"quit" not in shown:
                shown += os.read(screen, 4096)
            seconds.append(time.perf_counter() - start)
        process.kill()
        process.wait()
    return (
        f"With about {LABELS:,} labels on the sheet, `--ask` saves an answer, judges the change "
        f"and shows the next row in a median of {np.median(seconds[1:]):.3f} s, and at most "
        f"{max(seconds[1:]):.3f} s, over {KEYS} keys in a pseudo-terminal."
    )


def main(count: int) -> None:
    lines = []
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None)
    with tempfile.TemporaryDirectory() as name, cluster:
        write_files(folder := Path(name), count)
        for title, change in cases(folder, cluster.scheduler_address).items():
            (sheet := folder / "sheet.csv").unlink(missing_ok=True)
            runs = measure({"sample": [CERTIFY, "sample", *change, "-o", str(sheet)]}, 1, 0)
            sheet.write_bytes(sheet.read_bytes().replace(b",new,,,", b",new,yes,,"))
            runs |= measure({"audit": [CERTIFY, "audit", *change, "--answers", str(sheet)]}, 1, 0)
            seconds, cpu, peaks, _ = zip(*runs.values(), strict=True)
            times = ("{:.1f} / {:.1f}".format(*pair) for pair in (seconds, cpu))
            lines.append([title, *times, "{:.0f} / {:.0f}".format(*peaks)])
    write_report(
        __file__,
        "# An audit's speed and memory",
        f"`python reports/audit_scale.py --rows {count}`, on {hardware()}.",
        f"The log has {count:,} synthetic rows of {WIDTH} float32 features, of which a fitted "
        "linear patch changes about 1%, as does the second column of predictions. Narrow rows "
        "leave little of the time to scoring. Each cell is one whole process of `sample`, and "
        "then one of `audit` with that sheet answered. Memory is the peak resident size. On Dask, "
        "two local workers read and score the rows, and CPU time and memory are the client's.",
        table(["log", "seconds", "CPU seconds", "peak MB"], lines),
        key_times(),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    main(parser.parse_args().rows)
