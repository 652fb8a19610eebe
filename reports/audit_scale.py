"""Time `certify audit` beside `certify check` on one long log, and write audit_scale.md.

python reports/audit_scale.py [--rows 10000000] [--width 32] [--repeats 3]

With --keys it only times the keys of `--ask`, and prints that.
"""

import argparse
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from common import hardware, plain_fit, table, write_report
from distributed import LocalCluster
from pyarrow import compute, parquet
from scale import CERTIFY, measure

import certify

RUN, SHIFT = 100_000, 6
LABELS, KEYS = 10_000, 50


def write_files(folder: Path, count: int, width: int) -> None:
    """A fitted model, and the same rows as an array and as a table with other columns."""
    rng, axis = np.random.default_rng(0), np.eye(width, dtype=np.float32)[0]
    examples, held_out = (rng.normal(size=(n, width)) + SHIFT * axis for n in (10, 140))
    legacy = rng.normal(size=(20_000, width))
    model = plain_fit(examples, legacy, new=held_out, support_labels=["new"] * 10)
    model.save(folder / "model.npz")
    array = np.lib.format.open_memmap(folder / "log.npy", "w+", np.float32, (count, width))
    writer = None
    for start in range(0, count, RUN):
        rows = rng.standard_normal((min(RUN, count - start), width), np.float32)
        array[start : start + len(rows)] = rows
        numbers = pa.array(start + np.arange(len(rows))).cast(pa.string())
        old = pa.array(rng.integers(77, size=len(rows))).cast(pa.string())
        columns = {
            "id": compute.binary_join_element_wise("message", numbers, "-"),
            "text": compute.binary_join_element_wise("Where is my order", numbers, " "),
            "sender": rng.integers(count // 5, size=len(rows)),
            "old": old,
            "new": compute.if_else(model.fires(rows), "new", old),
            "embedding": pa.FixedSizeListArray.from_arrays(rows.ravel(), width),
        }
        part = pa.table(columns)
        writer = writer or parquet.ParquetWriter(folder / "log.parquet", part.schema)
        writer.write_table(part)
    writer.close()


def cases(folder: Path, scheduler: str) -> Iterator[tuple[str, list[str], list[str]]]:
    """Each one's arguments for `audit`, and for `check` on the same file."""
    model, array, rows = (str(folder / name) for name in ("model.npz", "log.npy", "log.parquet"))
    old, groups = ["--prediction-column", "old"], ["--group-column", "sender"]
    for name, log, flags in (
        (".npy", array, []),
        ("Parquet with ids, texts and predictions", rows, old),
        ("the same, with groups", rows, old + groups),
        ("the same, on Dask", rows, [*old, "--dask", scheduler]),
    ):
        yield name, [model, "--log", log, *flags], [model, "--legacy", log, *flags]
    two_columns = ["--log", rows, *old, "--candidate-column", "new"]
    yield "its two columns of predictions", two_columns, [model, "--legacy", rows, *old]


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


def main(count: int, width: int, repeats: int) -> None:
    lines = []
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None)
    with tempfile.TemporaryDirectory() as name, cluster:
        write_files(folder := Path(name), count, width)
        for title, audit, check in cases(folder, cluster.scheduler_address):
            (sheet := folder / "sheet.csv").unlink(missing_ok=True)
            subprocess.run(
                [CERTIFY, "sample", *audit, "-o", sheet], check=True, capture_output=True
            )
            sheet.write_bytes(sheet.read_bytes().replace(b",new,,,", b",new,yes,,"))
            commands = {
                "audit": [CERTIFY, "audit", *audit, "--answers", str(sheet)],
                "check": ["sh", "-c", '"$@"; [ $? != 2 ]', "sh", CERTIFY, "check", *check],
            }
            runs = measure(commands, repeats).values()
            cells = [(f"{r.seconds:.1f}", f"{r.cpu:.1f}", f"{r.megabytes:.0f}") for r in runs]
            lines.append([title, *(" / ".join(pair) for pair in zip(*cells, strict=True))])
    write_report(
        __file__,
        "# An audit's speed and memory",
        f"`python reports/audit_scale.py --rows {count} --width {width} --repeats {repeats}`, on "
        f"{hardware()}.",
        f"The log has {count:,} synthetic rows of {width} float32 features, of which a fitted "
        "linear patch changes about 1%. Narrow rows leave little of the time to scoring, which the "
        "two commands share. Each cell is `audit`, with 30 answers, and then `check`, given the "
        "same file as legacy rows. Times are medians of whole processes after a warm-up. Memory "
        "is the peak resident size. On Dask, two local workers read and score the rows, and CPU "
        "time and memory are the client's.",
        table(["log", "seconds", "CPU seconds", "peak MB"], lines),
        key_times(),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for flag, default in (("--rows", 10_000_000), ("--width", 32), ("--repeats", 3)):
        parser.add_argument(flag, type=int, default=default)
    parser.add_argument("--keys", action="store_true")
    *sizes, only_keys = vars(parser.parse_args()).values()
    if only_keys:
        print(key_times())
    else:
        main(*sizes)
