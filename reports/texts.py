"""Texts in: agreement, speed, memory, and the choice of the default encoder.

    OMP_NUM_THREADS=1 python reports/texts.py BANKING77.npz

BANKING77.npz holds `text` and `y`. It needs the `text` extra, and downloads four small models.
"""

import csv
import os
import subprocess
import sys
import tempfile
import time
import tomllib
import warnings
from contextlib import chdir
from importlib import metadata
from pathlib import Path

import numpy as np
from common import hardware, table, write_report
from packaging.requirements import Requirement
from pyarrow import parquet
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Normalize, StaticEmbedding
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

import certify

DEFAULT, E5 = "sentence-transformers/all-MiniLM-L6-v2", "intfloat/e5-small-v2"
ENCODERS = [
    (DEFAULT, ""),
    ("sentence-transformers/all-MiniLM-L12-v2", ""),
    (E5, ""),
    (E5, "query: "),
    ("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", ""),
]
EACH, SHOTS, PLAYED, SHARE = 40, 10, 20, 0.01
# The child's own peak. The figure that `wait4` gives starts from that of its parent.
PEAK = """import atexit, re, sys
status = lambda: re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
atexit.register(lambda: print(status(), int("torch" in sys.modules)))
from certify.__main__ import main
main()"""


def rows_of(texts, encoder=DEFAULT):
    lists = certify.embed(list(texts), encoder=encoder)["embedding"].combine_chunks()
    return lists.flatten().to_numpy().reshape(len(texts), -1)


def timed(function, *arguments, **keywords):
    start = time.process_time()
    return function(*arguments, **keywords), time.process_time() - start


def command(*words):
    """Processor seconds, peak megabytes, and whether torch was imported."""
    before = os.times()
    done = subprocess.run([sys.executable, "-c", PEAK, *words], capture_output=True, text=True)
    assert done.returncode in (0, 1, 3), done.stderr
    peak, torch = map(int, done.stdout.split()[-2:])
    return sum(os.times()[2:4]) - sum(before[2:4]), peak / 1024, bool(torch)


def agreement_and_speed(texts, rng):
    long = [" ".join(rng.choice(texts, count)) for count in (5, 10, 15, 20, 30, 100) * 3]
    mixed, library = [*texts[:1500], *long, "", "Где моя карта?"], SentenceTransformer(DEFAULT)
    rows_of(["Both have loaded the model before they are timed."])
    library.encode(texts[:32])
    own, plain = timed(library.encode, mixed)
    rows, seconds = timed(rows_of, mixed)
    cut = sum(len(ids) > 256 for ids in library.tokenizer(long)["input_ids"])
    return (
        f"On {len(mixed):,} texts, of which {cut} are longer than the model reads, the largest "
        f"difference from a plain `encode` is **{np.abs(rows - own).max():.1e}**. With an empty "
        f"cache, `certify.embed` makes {len(mixed) / seconds:.0f} texts a second and the plain "
        f"call {len(mixed) / plain:.0f}, a ratio of **{plain / seconds:.2f}**."
    )


def at_scale(texts, labels, rng):
    tokenizer = SentenceTransformer(DEFAULT).tokenizer.backend_tokenizer
    words = StaticEmbedding(tokenizer, embedding_dim=384)
    SentenceTransformer(modules=[words, Normalize()]).save("words")
    new = labels == labels[0]
    old = list(texts[~new][:2000])
    examples, options = list(texts[new][:SHOTS]), {"encoder": "words", "kernel": "linear"}
    certify.fit(examples, old, target=labels[0], **options).save("m.npz")
    lines, answers = [], np.where(new, labels[~new][0], labels)
    for count in (20_000, 100_000, 200_000):
        with open("log.csv", "w", newline="", encoding="utf-8") as file:
            picks = enumerate(rng.integers(len(texts), size=count))
            rows = ([at, f"{texts[k]} {count}{at}", labels[k], answers[k]] for at, k in picks)
            csv.writer(file).writerows([["id", "text", "gold", "predicted"], *rows])
        cold = command("embed", "log.csv", "--encoder", "words", "-o", "log.parquet")
        plain = parquet.read_table("log.parquet").replace_schema_metadata(None)
        parquet.write_table(plain, "plain.parquet")
        audit = "audit", "m.npz", "--label-column", "gold", "--log"
        cached, rows = (
            min(command(*audit, log) for _ in range(2)) for log in ("log.csv", "plain.parquet")
        )
        assert not cached[2]
        times = f"{cached[0]:.1f}", f"{rows[0]:.1f}", f"{cached[0] / rows[0]:.2f}"
        lines.append([f"{count:,}", f"{cold[1]:.0f}", f"{cached[1]:.0f}", *times])
    header = ["texts", "`embed`, MB", "cached audit, MB", "cached audit, s", "Parquet audit, s"]
    return table([*header, "ratio"], lines)


def episodes(labels, rng):
    """The class that plays the new one, and the rows of its examples, the legacy and the test."""
    is_first = np.arange(len(labels)) % EACH < EACH // 2
    for label in rng.choice(np.unique(labels), PLAYED, replace=False):
        own, old = np.flatnonzero(labels == label), labels != label
        test = np.r_[own[SHOTS:], np.flatnonzero(old & ~is_first)]
        yield label, own[:SHOTS], np.flatnonzero(old & is_first), test


def gain(before, after, truth, label):
    """In rows per 10,000, where the new class is SHARE of the traffic."""
    change, new = (after == truth).astype(float) - (before == truth), truth == label
    return 10_000 * (SHARE * change[new].mean() + (1 - SHARE) * change[~new].mean())


def mean(values):
    return f"{np.mean(values):.1f} ± {np.std(values, ddof=1) / len(values) ** 0.5:.1f}"


def installed_size(names):
    """Megabytes of these distributions and all that they require."""
    seen, waiting = {}, list(names)
    while waiting:
        found = metadata.distribution(waiting.pop())
        if found.name not in seen:
            seen[found.name] = sum(file.size or 0 for file in found.files)
            needs = map(Requirement, found.requires or ())
            waiting += [n.name for n in needs if not n.marker or n.marker.evaluate({"extra": ""})]
    return f"{sum(seen.values()) / 1e6:,.0f}"


def study(texts, labels, rng):
    played, words = list(episodes(labels, rng)), TfidfVectorizer().fit_transform(texts)
    vendor = [LinearSVC().fit(words[old], labels[old]).predict(words[t]) for *_, old, t in played]
    lines, fired, gains = [], {}, {}
    for key in ENCODERS:
        name, prefix = key
        library = SentenceTransformer(name)
        speed = 200 / timed(library.encode, [prefix + text for text in texts[::15][:200]])[1]
        rows = rows_of([prefix + text for text in texts], name)
        fits = [timed(certify.fit, rows[s], rows[old], prevalence=SHARE) for _, s, old, _ in played]
        fired[key] = [fit.fires(rows[t]) for (fit, _), (*_, t) in zip(fits, played, strict=True)]
        gains[key] = np.array(
            [
                gain(before, np.where(fires, label, before), labels[test], label)
                for (label, *_, test), before, fires in zip(played, vendor, fired[key], strict=True)
            ]
        )
        size = sum(each.numel() for each in library.parameters()) * 4 / 1e6
        beside = "" if key == ENCODERS[0] else mean(gains[key] - gains[ENCODERS[0]])
        shown = name.split("/")[1] + f", with `{prefix}` before each text" * bool(prefix)
        lines.append([shown, mean(gains[key]), beside, f"{speed:.0f}", f"{size:.0f}"])
        if key == ENCODERS[0]:
            rivals = beside_a_head(rows, labels, played, fired[key], [s for _, s in fits])
    header = ["encoder", "gain", "beside the default", "texts a second", "weights, MB"]
    return table(header, lines), rivals


def beside_a_head(rows, labels, played, fired, fit_seconds):
    patched, retrained, seconds = [], [], []
    for (label, examples, old, test), fires in zip(played, fired, strict=True):
        before = LogisticRegression(C=30).fit(rows[old], labels[old]).predict(rows[test])
        both = np.r_[examples, old]
        head, took = timed(LogisticRegression(C=30).fit, rows[both], labels[both])
        patched.append(gain(before, np.where(fires, label, before), labels[test], label))
        retrained.append(gain(before, head.predict(rows[test]), labels[test], label))
        seconds.append(took)
    project = Path(__file__).parents[1] / "pyproject.toml"
    needs = tomllib.loads(project.read_text())["project"]["dependencies"]
    core, library = [Requirement(each).name for each in needs], ["sentence-transformers"]
    sizes = f"{installed_size(core + library)}, or {installed_size(core)} on rows from `embed`"
    head_size = installed_size(library)
    return table(
        ["", "gain", "seconds to fit", "install, MB"],
        [
            ["A patch", mean(patched), f"{np.median(fit_seconds):.1f}", sizes],
            ["A retrained head", mean(retrained), f"{np.median(seconds):.1f}", head_size],
        ],
    )


def main():
    warnings.simplefilter("ignore")
    with np.load(sys.argv[1]) as data:
        order = np.random.default_rng(0).permutation(len(data["y"]))
        texts, labels = data["text"][order].astype(object), data["y"][order]
    subset = np.concatenate([np.flatnonzero(labels == c)[:EACH] for c in np.unique(labels)])
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ["CERTIFY_CACHE"] = folder
        speed = agreement_and_speed(list(texts), np.random.default_rng(1))
        scale = at_scale(texts, labels, np.random.default_rng(2))
        encoders, rivals = study(texts[subset], labels[subset], np.random.default_rng(3))
    versions = ", ".join(f"{n} {metadata.version(n)}" for n in ("sentence-transformers", "torch"))
    write_report(
        __file__,
        "# Texts in",
        f"Made by `OMP_NUM_THREADS=1 python reports/texts.py banking77.npz` on {hardware()}, "
        f"{versions}. Times are processor seconds. The texts are Banking77's (Casanueva et al., "
        "2020, CC BY 4.0), with that study's labels.",
        "## Beside the library",
        speed,
        "## Long logs",
        "Each text is one of Banking77's with a number of its own added. So that `embed` can start "
        "from an empty cache, the encoder here is a sentence-transformers model that is built on "
        "the spot: a mean of random word vectors, 384 wide. Each figure is of a whole command, and "
        "memory is its peak. The cached audit reads the CSV file and does not import torch; the "
        "other reads the same rows from a Parquet file without certify's metadata. Each is the "
        "quicker of two runs.",
        scale,
        "The cached audit costs more for each row, as it looks each text up in SQLite, and parses "
        "the CSV file again for each pass over its columns.",
        "## The default encoder",
        f"Of {EACH} texts from each class, {PLAYED} classes in turn play the new one, with {SHOTS} "
        "examples. Half of the other classes' texts are legacy rows, and all the rest are the "
        "test. The frozen classifier is a linear one on TF-IDF, so it shares no encoder with the "
        f"patch. `fit` has its defaults and the prevalence. Gain is in rows per 10,000 at a "
        f"prevalence of {SHARE:.0%}, where 100 is the most, ± one standard error over the classes.",
        encoders,
        "No other model's gain differs from the default's by two standard errors, and the default "
        "is about twice as fast as any, and the smallest. e5 declares no prompt of its own, so "
        "certify adds none; its authors' prefix did not help here.",
        "The last model is the one to try for other languages. These texts are English, so its "
        "gain in other languages is not measured here.",
        "## Beside a retrained head",
        "The same episodes, with the default encoder. Here the frozen classifier is a logistic "
        "head on its embeddings, and the rival is that head trained again with the same examples. "
        "Both must first embed the texts, which is not counted. Sizes are of the installed "
        "packages, with a CPU build of torch and without the model's weights.",
        rivals,
    )


if __name__ == "__main__":
    main()
