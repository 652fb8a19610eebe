"""The whole of `patch`: python reports/patch.py BANKING77.npz CLINC150.npz IMAGES.npz

The episodes are those of gain.py, and the logs those of teaching.py.
"""

import contextlib
import io
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from unittest import mock

import numpy as np
from common import write_report
from gain import CREDITS, Data, columns, mean, share
from teaching import LOG_ROWS, LOG_SHARE, Lessons

import certify

EPISODES, LABELS = 20, 60
NULL_TRIALS, NULL_LABELS, NULL_ROWS, NULL_SHARE = 60, 260, 4_000, 0.04


def run(support, legacy, truth, **options):
    """The result, and how many answers it took."""
    asked = []

    def answer(line):
        asked.append(row := int(line["row"]))
        return truth[row]

    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.redirect_stderr(io.StringIO()),
        # The page and the export would take a third of the time, and have no say in a verdict.
        mock.patch("certify.jobs.patch_folder.Folder.publish"),
        mock.patch("certify.jobs.patch.write_export", return_value=None),
    ):
        return certify.patch(support, legacy, **options, ask=answer, output=folder), len(asked)


def picked(lessons, given):
    """The first candidate that is mostly the class, without its wrong lines."""
    for each in certify.discover(**given, set_aside=True).candidates:
        right = [bool(lessons.truth[int(line["row"])]) for line in each.lines]
        if 2 * sum(right) >= len(right):
            return each.support().filter(right)
    return None


def play(lessons, found):
    data, episode = lessons.episode.data, lessons.episode
    given = {"legacy": data.rows[episode.legacy], "legacy_labels": data.labels[episode.legacy]}
    given["log"] = lessons.rows
    for start, support in (("ten", data.rows[episode.support]), ("none", picked(lessons, given))):
        found[start, "listed"].append(support is not None)
        gain, passed = 0.0, False
        if support is not None:
            result, answers = run(support, truth=lessons.truth, **given, labels=LABELS)
            gain = lessons.gain(result.model.fires(data.rows[lessons.tested]))
            passed = result.verdict == "certified"
            found[start, "answers"].append(answers)
        found[start, "gain"].append(gain)
        found[start, "certified"].append(passed)
        found[start, "wrong"].append(passed and gain <= 0)


def study(path):
    found = defaultdict(list)
    for lessons in map(Lessons, Data(path).episodes(EPISODES)):
        play(lessons, found)
    print(path, gap(found), f"{time.process_time():.0f} s", file=sys.stderr)
    return found


def gap(found, among=slice(None)):
    gaps = np.subtract(found["none", "gain"], found["ten", "gain"])[among]
    return f"{gaps.mean():+.3f} ± {gaps.std(ddof=1) / np.sqrt(len(gaps)):.3f}"


def useless(seed):
    """Half of one cluster is the class, by a coin, so no patch gains and the best lose nothing."""
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(10 + 1_000 + NULL_ROWS, 8))
    support, legacy, log = np.split(rows, [10, 1_010])
    cluster = rng.random(NULL_ROWS) < NULL_SHARE
    support[:, 0] += 10
    log[cluster, 0] += 10
    truth = cluster & (rng.random(NULL_ROWS) < 0.5)
    options = {"log": log, "kernel": "linear", "labels": NULL_LABELS, "min_retention": 0.9}
    certificate = run(support, legacy, truth, **options)[0].certificate
    return certificate.verdict == "certified", certificate.tries.number


def main(paths, results, nulls):
    passed, tries = np.array(nulls).T

    def rows(start):
        return {
            "certified": lambda f: share(f[start, "certified"]),
            "certified, with no true gain": lambda f: sum(f[start, "wrong"]),
            "answers, mean": lambda f: mean(f[start, "answers"], 0),
            "gain": lambda f: mean(f[start, "gain"]),
        }

    unaided = {"a candidate is mostly the class": lambda f: share(f["none", "listed"])}
    unaided |= rows("none") | {"less the gain from ten examples, ± standard error": gap}
    unaided["the same, where there is such a candidate"] = lambda f: gap(f, f["none", "listed"])
    write_report(
        __file__,
        "# The whole of `patch`",
        f"`python reports/patch.py {' '.join(Path(path).name for path in paths)}`",
        f"The episodes and the gain are those of [gain.md](gain.md). The log is at most "
        f"{LOG_ROWS:,} unseen legacy rows, with {LOG_SHARE:.1%} of new ones. Each trial is "
        f"`certify.patch` with its defaults, so it has {LABELS} answers in all. Every answer is a "
        "yes or no from the data's own labels. The gain is that of the last model, certified or "
        "not, on the unseen rows outside the teaching part. [teaching.md](teaching.md) has the "
        "wait between rounds.",
        "## From ten examples",
        columns(results, {"episodes": lambda f: len(f["ten", "gain"])} | rows("ten")),
        "The images leave a log of under 2,000 rows, with about 13 of the class in each half. That "
        "is little to learn from, and an audit that runs out of changed rows stays undecided.",
        "## From no examples",
        "`discover` searches the teaching part. The simulated user takes the first candidate of "
        "whose lines at least half are the class, and strikes out the others. That reading is not "
        "counted among the answers. With no such candidate there is no patch, and the gain is 0.",
        columns(results, unaided),
        "## Wrong passes, over all tries",
        f"In a made-up world of 8 dimensions, {NULL_SHARE:.0%} of a log of {NULL_ROWS:,} rows form "
        "a far cluster, and a fair coin says which of those are the new class. So no patch has a "
        "gain above 0, every pass is wrong, and a patch for the cluster is on the very edge. With "
        f"{NULL_LABELS} labels, the job teaches and audits again by itself. The retention that is "
        "required is 90%, so that only the test of the gain can stop a pass.",
        f"Of {NULL_TRIALS} trials, {passed.sum()} passed. The number that ended on the first, "
        f"second, third and fourth try was {', '.join(map(str, np.bincount(tries, None, 5)[1:]))}.",
        CREDITS,
    )


if __name__ == "__main__":
    studied = {Path(path).stem: study(path) for path in sys.argv[1:]}
    main(sys.argv[1:], studied, [useless(seed) for seed in range(NULL_TRIALS)])
