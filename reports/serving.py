"""Serves exports in Node and in PostgreSQL, and compares their answers and speed with `fires`.

    python reports/serving.py DATA.npz NODE_MODULES

DATA.npz holds `X` and `y`. NODE_MODULES is the folder that `npm install onnxruntime-node` made.
`node`, and PostgreSQL's programs with pgvector, must be on PATH; conda-forge has them as nodejs,
postgresql and pgvector. The script starts its own server, on loopback.
"""

import io
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from common import episode, hardware, load_embeddings, plain_fit, table, write_report

import certify
from certify.jobs.export import export_differences

GUIDE = Path(__file__).resolve().parents[1] / "docs" / "guides" / "serving.md"
INTENTS, LEGACY_ROWS, NEAR_ROWS, REPEATS = 5, 4000, 1000, 5
NEAR = 1e-7  # of ‖weights‖
MODELS = {
    "linear, whitened": {"kernel": "linear", "whiten": True},
    "cosine, whitened": {"kernel": "cosine", "whiten": True},
    "Gaussian": {"kernel": "gaussian"},
    "Gaussian, Fourier map": {"kernel": "gaussian", "map": "fourier", "features": 1024},
    "rivals": {"kernel": "rivals"},
    "contrast": {"kernel": "contrast"},
}
DRIVER = """
import { readFileSync } from "node:fs";
import { decide } from "./patch.mjs";
const { count, predictions, repeats } = JSON.parse(readFileSync("job.json"));
const rows = new Float32Array(new Uint8Array(readFileSync("rows.bin")).buffer);
const width = rows.length / count;
let seconds = Infinity, fires;
for (let repeat = 0; repeat < repeats; repeat++) {
  const start = performance.now();
  fires = [];
  for (let at = 0; at < count; at += 256) {
    const end = Math.min(count, at + 256);
    const batch = rows.subarray(at * width, end * width);
    fires.push(...(await decide(batch, end - at, predictions?.slice(at, end))).fires);
  }
  seconds = Math.min(seconds, (performance.now() - start) / 1000);
}
console.log(JSON.stringify({ fires, seconds }));
"""


class Outcome(NamedTuple):
    fires: np.ndarray
    seconds: float


def snippets(language: str) -> list[str]:
    return re.findall(rf"```{language}\n(.*?)```", GUIDE.read_text("utf-8"), re.DOTALL)


def run(*command: object, **options: object) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def in_float32(rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Rows that were published in float16 would lose nothing to it, so give them more digits."""
    gaps = np.spacing(np.abs(rows).astype(np.float16)).astype(np.float32)
    return rows + gaps * rng.uniform(-0.5, 0.5, rows.shape).astype(np.float32)


def beside_threshold(rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Rows moved along the weights of patch.json, to where float32 cannot tell the side."""
    patch = json.loads(Path("patch.json").read_text("utf-8"))
    weights, rows = np.array(patch["weights"]), rng.choice(rows, NEAR_ROWS)
    length = np.linalg.norm(weights)
    moves = (patch["threshold"] - rows @ weights) / length + rng.uniform(-NEAR, NEAR, len(rows))
    return (rows + np.outer(moves, weights / length)).astype(np.float32)


def in_python(model: certify.Model, rows: np.ndarray, predictions: object = None) -> Outcome:
    times = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        fires = model.fires(rows, predictions)
        times.append(time.perf_counter() - start)
    return Outcome(fires, min(times))


def in_node(rows: np.ndarray, predictions: list | None = None, repeats: int = REPEATS) -> Outcome:
    rows.astype(np.float32).tofile("rows.bin")
    job = {"count": len(rows), "predictions": predictions, "repeats": repeats}
    Path("job.json").write_text(json.dumps(job), "utf-8")
    result = json.loads(run("node", "driver.mjs"))
    return Outcome(np.array(result["fires"], bool), result["seconds"])


@contextmanager
def postgres() -> Iterator[Callable[[str], str]]:
    """A new server, as a function that gives a script to psql."""
    with tempfile.TemporaryDirectory() as folder, socket.socket() as probe:
        owner = {"cwd": folder}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            owner["user"] = "nobody"
            run("chown", "nobody", folder)
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()
        run("initdb", "-D", "data", "-U", "report", "--auth=trust", "--no-sync", **owner)
        settings = f"-p {port} -c listen_addresses=127.0.0.1 -c unix_socket_directories="
        run("pg_ctl", "-D", "data", "-l", "log", "-o", settings, "-w", "start", **owner)
        client = ("psql", "-XqAt", "-v", "ON_ERROR_STOP=1", "-h", "127.0.0.1", "-p", port)
        try:
            yield lambda script: run(*client, "-U", "report", "postgres", input=script)
        finally:
            run("pg_ctl", "-D", "data", "-m", "immediate", "stop", **owner)


def store(psql: Callable[[str], str], schema: str, rows: np.ndarray) -> None:
    """The rows as `messages`, once in each type of column."""
    text = io.StringIO()
    layout = "%d\t[" + ",".join(["%.9g"] * rows.shape[1]) + "]"
    np.savetxt(text, np.column_stack([np.arange(len(rows)), rows]), layout)
    psql(f"""
        DROP SCHEMA IF EXISTS {schema}_vector, {schema}_halfvec, {schema}_array CASCADE;
        CREATE SCHEMA {schema}_vector; CREATE SCHEMA {schema}_halfvec; CREATE SCHEMA {schema}_array;
        CREATE TABLE {schema}_vector.messages (id int, embedding vector({rows.shape[1]}));
        COPY {schema}_vector.messages FROM STDIN;\n{text.getvalue()}\\.
        CREATE TABLE {schema}_halfvec.messages AS
        SELECT id, embedding::halfvec FROM {schema}_vector.messages;
        CREATE TABLE {schema}_array.messages AS
        SELECT id, embedding::real[], (ARRAY['other', 'confused'])[id % 2 + 1] AS prediction
        FROM {schema}_vector.messages;
        VACUUM ANALYZE;""")


def answers_of(psql: Callable[[str], str], schema: str, count: int) -> tuple[np.ndarray, float]:
    """Each row's winner under patch.sql, or −1, and the best time."""
    query = Path("patch.sql").read_text("ascii") * REPEATS
    output = psql(f"SET search_path = {schema}, public;\n\\timing on\n{query}")
    winners = np.full(count, -1)
    for at, winner in re.findall(r"^(\d+)\|(\d+)\|", output, re.MULTILINE):
        winners[int(at)] = int(winner)
    return winners, min(map(float, re.findall(r"Time: ([\d.]+) ms", output))) / 1000


def fitted(rows: np.ndarray, labels: np.ndarray, label: str, **options: object) -> certify.Model:
    drawn = episode(rows, labels, label, 10, np.random.default_rng(0))
    legacy, legacy_labels = drawn.legacy[:LEGACY_ROWS], drawn.legacy_labels[:LEGACY_ROWS]
    options |= {"legacy_labels": legacy_labels, "new": drawn.new, "min_recall": 0.1}
    return plain_fit(drawn.support, legacy, **options)


def verifies_from_elsewhere(model: certify.Model) -> str:
    """Export under OpenBLAS's routines for an old processor, and compare with this machine's."""
    model.save("model.npz")
    env = os.environ | {"OPENBLAS_CORETYPE": "Nehalem"}
    run("certify", "export", "model.npz", "-o", "other.onnx", env=env)
    same = Path("other.onnx").read_bytes() == Path("patch.onnx").read_bytes()
    verdict = "FAILS" if list(export_differences("other.onnx", [model])) else "verifies"
    return f"{'same' if same else 'other'} bytes, {verdict}"


def node_table(rows: np.ndarray, labels: np.ndarray, label: str) -> str:
    models = {name: (fitted(rows, labels, label, **o), None) for name, o in MODELS.items()}
    predictions = np.where(np.arange(len(rows)) % 2, "confused", "other").tolist()
    linear = models["linear, whitened"][0]
    keys = {key: value for key, value in linear.arrays.items() if not key.startswith("fit_")}
    patch = certify.load(keys | {"when_predicted": "confused", "target": label})
    lines = []
    for name, (model, given) in (models | {"error patch": (patch, predictions)}).items():
        written = certify.export(model, "patch.onnx")
        own, node = in_python(model, rows, given), in_node(rows, given)
        half = in_node(rows.astype(np.float16), given, 1)
        counts = (own.fires, own.fires != node.fires, own.fires != half.fires)
        speeds = (f"{len(rows) / each.seconds:,.0f}" for each in (node, own))
        size, held = f"{written.size / 1000:,.1f}", f"{sum(written.rows_held.values()):,}"
        found = (int(each.sum()) for each in counts)
        lines.append((name, size, held, *found, *speeds, verifies_from_elsewhere(model)))
    header = ("model", "kB", "rows held", "`fires` fires on", "Node disagrees on", "from float16")
    return table((*header, "rows/s, Node", "rows/s, `fires`", "exported elsewhere"), lines)


def rules_table(
    psql: Callable[[str], str], rows: np.ndarray, labels: np.ndarray, intents: np.ndarray
) -> str:
    """Patches that need more than one threshold, on rows of unequal length."""
    rows = rows * np.random.default_rng(2).lognormal(0, 0.5, (len(rows), 1)).astype(np.float32)
    store(psql, "long", rows)
    cosine = [fitted(rows, labels, label, kernel="cosine") for label in intents[:3]]
    keys = [{k: v for k, v in m.arrays.items() if not k.startswith("fit_")} for m in cosine]
    names = ["it's", "back\\slash é", "confused"]
    both = {
        "support": np.concatenate([each["support"] for each in keys[:2]]),
        "support_labels": np.repeat(names[:2], 10),
    }
    mending = keys[2] | {"when_predicted": names[2], "target": "mended"}
    cases = {
        "cosine": [keys[0]],
        "two classes": [keys[0] | both],
        "error patch": [mending],
        "a stack of three": [
            keys[0] | both,
            keys[0] | {"when_predicted": names[0], "target": "overruled"},
            mending,
        ],
    }
    lines = []
    for name, stack in cases.items():
        outputs = certify.export(stack, "patch.sql").labels
        own, first = np.full(len(rows), -1), 0
        answers = np.where(np.arange(len(rows)) % 2, "confused", "other").astype(object)
        for model in map(certify.load, stack):
            winners = model.winners(rows, answers)
            own = np.where(winners >= 0, winners + first, own)
            answers = np.where(own >= 0, np.array(outputs, object)[own], answers)
            first += len(model.outputs)
        found = answers_of(psql, "long_array", len(rows))[0]
        lines.append((name, int((own >= 0).sum()), int((found != own).sum())))
    return table(("patch", "Python fires on", "the query has another winner on"), lines)


def postgres_tables(rows: np.ndarray, labels: np.ndarray, intents: np.ndarray) -> tuple[str, ...]:
    rng, wrong, speeds = np.random.default_rng(1), defaultdict(lambda: [0, 0]), defaultdict(list)
    with postgres() as psql:
        psql("CREATE EXTENSION vector;")
        store(psql, "real", rows)
        for label in intents:
            model = fitted(rows, labels, label, **MODELS["linear, whitened"])
            for suffix in ("onnx", "json", "sql"):
                certify.export(model, f"patch.{suffix}")
            store(psql, "near", near := beside_threshold(rows, rng))
            for at, (schema, given) in enumerate((("real", rows), ("near", near))):
                found = {"`fires`": in_python(model, given), "ONNX in Node": in_node(given)}
                for kind in ("vector", "halfvec"):
                    winners, seconds = answers_of(psql, f"{schema}_{kind}", len(given))
                    found[f"patch.sql, on `{kind}`"] = Outcome(winners >= 0, seconds)
                for name, outcome in found.items():
                    wrong[name][at] += int((outcome.fires != found["`fires`"].fires).sum())
                    speeds[name] += [len(given) / outcome.seconds] * (schema == "real")
        rules = rules_table(psql, rows, labels, intents)
        versions = psql(
            "SELECT 'PostgreSQL ' || current_setting('server_version') || ', pgvector ' || "
            "extversion FROM pg_extension WHERE extname = 'vector';"
        )
    header = (
        "served by",
        f"disagrees, of {len(intents) * len(rows):,} decisions",
        f"of {len(intents) * NEAR_ROWS:,} beside the threshold",
        "rows/s",
    )
    lines = [
        (name, *(f"{count:,}" for count in counts), f"{np.median(speeds[name]):,.0f}")
        for name, counts in wrong.items()
    ]
    return table(header, lines), rules, versions.strip()


def main(data: Path, node_modules: Path) -> None:
    warnings.filterwarnings("ignore", "The kernel needs rows")
    rng = np.random.default_rng(0)
    rows, labels = load_embeddings(str(data))
    rows, intents = in_float32(rows, rng), rng.choice(np.unique(labels), INTENTS, replace=False)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path("node_modules").symlink_to(node_modules)
        Path("patch.mjs").write_text(snippets("js")[0], "utf-8")
        Path("driver.mjs").write_text(DRIVER, "utf-8")
        linear, rules, database = postgres_tables(rows, labels, intents)
        kinds = node_table(rows, labels, intents[0])
    runtime = json.loads((node_modules / "onnxruntime-node" / "package.json").read_bytes())
    write_report(
        __file__,
        "# Serving an exported patch",
        f"`python reports/serving.py {data.name} node_modules` runs patch.sql, and the "
        "JavaScript of [the guide](../docs/guides/serving.md). A disagreement is a row on which "
        "the answer differs from that of `fires` on the float32 row. Speeds are the best of "
        f"{REPEATS} runs, in wall-clock time, with each program's default threads; Node is given "
        "batches of 256 rows.",
        "## A linear patch, in Node and in PostgreSQL",
        f"{INTENTS} random intents were each fitted from 10 examples and {LEGACY_ROWS:,} legacy "
        f"rows, with whitening, and served on all {len(rows):,} rows. Real rows seldom lie near "
        f"the threshold, so {NEAR_ROWS:,} more for each were moved to within {NEAR:g} of it.",
        linear,
        "## Lengths, conditions and stacks, in PostgreSQL",
        "The same rows, each multiplied by a log-normal factor, in a column of `real[]`. Every "
        "patch has the cosine kernel, and half of the predictions are the one that is mended.",
        rules,
        "## Other kinds of model, in Node",
        f"One intent, on the same {len(rows):,} rows. `rows held` counts a file's embeddings. "
        "The last column exports again with OpenBLAS's routines for another processor, and "
        "compares that file with the model as `verify --export` does.",
        kinds,
        f"{hardware()}, Node {run('node', '-v').strip()}, onnxruntime-node {runtime['version']}, "
        f"{database}.",
        "Data: all-MiniLM-L6-v2 embeddings of Banking77 (Casanueva et al., 2020, CC BY 4.0; "
        "collected and labelled by PolyAI). The file holds them in float16, where float16 storage "
        "would lose nothing, so each value was first moved at random within its rounding interval.",
    )


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
