"""What the studies share: the data, its episodes, and the form of a report."""

import os
import platform
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

import certify

CREDIT = (
    "Data: all-MiniLM-L6-v2 embeddings of the 22,500 in-scope queries of CLINC150 (Larson et al., "
    "2019, CC BY 3.0; written and labelled by that study's crowd workers)."
)


class Episode(NamedTuple):
    support: np.ndarray
    new: np.ndarray
    legacy: np.ndarray
    legacy_labels: np.ndarray


def load_embeddings(path: str) -> tuple[np.ndarray, np.ndarray]:
    """The arrays X and y of an .npz file."""
    with np.load(path) as data:
        return data["X"].astype(np.float32), data["y"]


def episode(
    rows: np.ndarray, labels: np.ndarray, label: str, shots: int, rng: np.random.Generator
) -> Episode:
    """One class plays the new one, and the others are legacy traffic. Both are shuffled."""
    own = rng.permutation(np.flatnonzero(labels == label))
    others = rng.permutation(np.flatnonzero(labels != label))
    return Episode(rows[own[:shots]], rows[own[shots:]], rows[others], labels[others])


def plain_fit(*rows: object, **options: object) -> "certify.Model":
    """A linear corrector with the θ that retention alone places, unless the options differ."""
    return certify.fit(*rows, **({"kernel": "linear", "min_retention": 0.99} | options))


def on_every_core(function: Callable, *arguments: Iterable) -> list:
    """Like `map`, for trials that each have their own seed."""
    with ProcessPoolExecutor() as pool:
        return list(pool.map(function, *arguments))


def table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def hardware() -> str:
    return (
        f"{os.cpu_count()} {platform.machine()} cores, {platform.system()}, "
        f"Python {platform.python_version()}, numpy {np.__version__}"
    )


def write_report(script: str, *paragraphs: str) -> None:
    """Write the Markdown file beside `script` (pass `__file__`), and print it."""
    text = "\n\n".join(paragraph.strip("\n") for paragraph in paragraphs) + "\n"
    Path(script).with_suffix(".md").write_text(text, encoding="utf-8")
    print(text)


def timed(function, *arguments, **options):
    """The result, and the CPU seconds that it took."""
    start = time.process_time()
    return function(*arguments, **options), time.process_time() - start
