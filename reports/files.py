"""What each format costs to read, and what a long log costs to stream.

python reports/files.py [--rows N] [--log-rows N]
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from common import hardware, table, write_report

WRITE = """
import sys, numpy as np, polars as pl
from safetensors.numpy import save_file
rows, lines = map(int, sys.argv[1:])
X = np.random.default_rng(0).normal(size=(rows, 384)).astype("f4")
np.save("rows.npy", X)
np.savez("rows.npz", X=X)
save_file({"X": X}, "rows.safetensors")
lists = pl.DataFrame({"e": X})
lists.write_parquet("rows.parquet", row_group_size=10_000)
lists.write_ipc("rows.arrow", record_batch_size=10_000)
lists.write_ndjson("rows.jsonl")
pl.DataFrame(X).write_csv("rows.csv")
n = pl.int_range(lines)
log = pl.select(
    id=n,
    user=pl.format("user-{}", n.hash() % (lines // 2)),
    text=pl.format("where is order {}, please", n),
    old=pl.format("intent_{}", n % 77),
)
log.write_parquet("log.parquet")
log.write_csv("log.csv")
"""
MEASURE = """
import re, sys, time
from certify.files.keys import repeated_share
from certify.files.opening import open_cells, open_rows
path = sys.argv[1]
{work}
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
print(f"{{time.process_time():.1f}} {{peak / 1024:.0f}}")
"""
ROWS = """
shard = open_rows(path, "legacy").shards[0]
assert sum(map(len, shard.blocks(0, shard.count))) == shard.count
"""
LOG = """
cells = open_cells(path, "log")
labels = cells.labels("old")
assert 0.5 < repeated_share(cells.keys("user"), cells.count) < 0.6
cells.take([0, cells.count - 1], ["id", "text"])
"""


def costs(folder: str, work: str, names: list[str]) -> str:
    lines = []
    for path in (Path(folder, name) for name in names):
        command = [sys.executable, "-c", MEASURE.format(work=work), str(path)]
        figures = subprocess.check_output(command, text=True).split()
        lines.append([path.name, f"{path.stat().st_size / 1e6:.0f}", *figures])
    return table(["file", "size, MB", "CPU, s", "peak memory, MB"], lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=50_000)
    parser.add_argument("--log-rows", type=int, default=10_000_000)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        sizes = [str(given.rows), str(given.log_rows)]
        subprocess.run([sys.executable, "-c", WRITE, *sizes], check=True, cwd=folder)
        suffixes = ["npy", "npz", "safetensors", "arrow", "parquet", "jsonl", "csv"]
        write_report(
            __file__,
            "# Reading files",
            f"`python reports/files.py`, on {hardware()}. Each figure is one run in a new process, "
            "with its start-up.",
            "## Features",
            f"Opening and reading {given.rows:,} rows of 384 float32 features. The CSV has a "
            "column for each, and the other tables have one column of lists.",
            costs(folder, ROWS, [f"rows.{suffix}" for suffix in suffixes]),
            "## A log",
            f"Opening {given.log_rows:,} rows without features, reading a column of predictions, "
            "measuring how often a column of users repeats, and fetching the last row.",
            costs(folder, LOG, ["log.parquet", "log.csv"]),
        )


if __name__ == "__main__":
    main()
