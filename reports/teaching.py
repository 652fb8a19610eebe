"""What answers add to a patch: python reports/teaching.py BANKING77.npz CLINC150.npz IMAGES.npz

The episodes are those of gain.py. Only odd-numbered classes play the new one.
"""

import sys
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from common import hardware, timed, write_report
from gain import CREDITS, PREVALENCE, Data, columns, mean, share

import certify
from certify.jobs.teach import Teacher
from certify.training.lesson import teaching_part

EPISODES, ROUNDS, ASKED, AUDITED = 20, 4, 10, 20
LOG_ROWS, LOG_SHARE, TIMED_LOG = 5_000, 0.015, 20_000


def answer(sheet, truth):
    for line in sheet:
        line["correct"] = "yes" if truth[line["row"]] else "no"
    return sheet


class Lessons:
    """An episode's log. Whatever is not in its teaching part measures the gain."""

    def __init__(self, episode):
        self.episode, unseen = episode, episode.unseen[:LOG_ROWS]
        self.log = np.sort(np.r_[episode.new[: round(LOG_SHARE * len(unseen))], unseen])
        self.rows, self.truth = episode.data.rows[self.log], np.isin(self.log, episode.new)
        self.part = self.log[teaching_part(self.teacher(episode.support).log)]
        self.tested = np.setdiff1d(np.r_[episode.new, unseen], self.part)

    def teacher(self, support, log=None):
        data, legacy = self.episode.data, self.episode.legacy
        given = {"legacy_labels": data.labels[legacy], "log": self.rows if log is None else log}
        return Teacher(data.rows[support], data.rows[legacy], **given)

    def gain(self, fires):
        new = np.isin(self.tested, self.episode.new)
        return fires[new].mean() - (1 - PREVALENCE) / PREVALENCE * fires[~new].mean()

    def teach(self, support):
        """Each round, from the one with no answers."""
        teacher, sheets = self.teacher(support), []
        rounds = [teacher.learn()]
        for _ in range(ROUNDS):
            sheets.append(answer(teacher.sheet(ASKED), self.truth))
            rounds.append(teacher.learn(sheets))
        return rounds

    def gains(self, rounds):
        return [self.gain(each.model.fires(self.episode.data.rows[self.tested])) for each in rounds]

    def core(self):
        """The ten rows of the class in the teaching part that lie closest around one of them."""
        own = np.intersect1d(self.part, self.episode.new)
        distances = np.linalg.norm((rows := self.episode.data.rows[own]) - rows[:, None], axis=2)
        return own[distances[np.sort(distances)[:, :10].sum(axis=1).argmin()].argsort()[:10]]

    def retrain(self):
        """The head's gain after each round of its own most uncertain rows."""
        data, label, head = self.episode.data, self.episode.label, self.episode.head()
        known, free, gains = np.r_[self.episode.support, self.episode.legacy], self.part, []
        while True:
            gains.append(self.gain(head.predict(data.unit[self.tested]) == label))
            if len(gains) > ROUNDS:
                return gains
            logits = head.decision_function(data.unit[free])
            order = np.abs(logits[:, label] - np.delete(logits, label, 1).max(axis=1)).argsort()
            known, free = np.r_[known, free[order[:ASKED]]], free[order[ASKED:]]
            head.fit(data.unit[known], data.labels[known])

    def waits(self):
        """The seconds from a round's last answer to the next sheet, on a long log."""
        rng = np.random.default_rng(0)
        at = rng.integers(len(self.log), size=TIMED_LOG)
        log = self.rows[at] + rng.normal(0, self.rows.std() / 4, self.rows[at].shape)
        teacher = self.teacher(self.episode.support, log.astype(np.float32))
        sheets, seconds = [answer(teacher.sheet(), self.truth[at])], []
        for _ in range(ROUNDS):
            sheet, spent = timed(lambda: teacher.learn(sheets) and teacher.sheet())
            sheets.append(answer(sheet, self.truth[at]))
            seconds.append(spent)
        return seconds


def play(lessons, found, *, from_core):
    rounds = lessons.teach(lessons.episode.support)
    found["patch"].append(gains := lessons.gains(rounds))
    found["head"].append(lessons.retrain())
    stop = next((at for at, each in enumerate(rounds) if not each.helps), ROUNDS)
    found["stop"].append((stop * ASKED, gains[stop]))
    found["part"].append((len(lessons.part), np.isin(lessons.part, lessons.episode.new).sum()))
    given = {"model": rounds[-1].model, "log": lessons.rows}
    sheet = answer(certify.sample(**given, rows=AUDITED), lessons.truth)
    found["certified"].append(certify.audit(**given, answers=sheet).verdict == "certified")
    if from_core:
        first, *_, last = lessons.teach(lessons.core())
        found["core"].append([*lessons.gains([first, last]), gains[-1]])


def lead(found):
    gaps = np.subtract(found["patch"], found["head"])[:, -1]
    return f"{gaps.mean():+.3f} ± {gaps.std(ddof=1) / np.sqrt(len(gaps)):.3f}"


def of(name, at, digits=3):
    return lambda found: mean(np.array(found[name])[:, at], digits)


def study(path):
    found = defaultdict(list)
    for at, lessons in enumerate(map(Lessons, Data(path).episodes(EPISODES))):
        play(lessons, found, from_core=at % 2 == 0)
        if not at:
            found["waits"] = lessons.waits()
    print(path, lead(found), f"{time.process_time():.0f} s", file=sys.stderr)
    return found


def main(paths, results):
    most = ROUNDS * ASKED
    gains = {"episodes": lambda f: len(f["patch"])}
    gains |= {"rows in the teaching part": of("part", 0, 0), "of the new class": of("part", 1, 0)}
    for name in ("patch", "head"):
        gains |= {f"{name}, {at * ASKED} answers": of(name, at) for at in (0, 1, 2, ROUNDS)}
    gains[f"patch less head at {most}, ± standard error"] = lead
    gains[f"harm: patch at {most}"] = lambda f: share(np.array(f["patch"])[:, -1] < 0)
    gains[f"certified on {AUDITED} more answers"] = lambda f: share(f["certified"])
    core = {"episodes": lambda f: len(f["core"]), "no answers": of("core", 0)}
    core |= {f"{most} answers": of("core", 1), f"random examples, {most} answers": of("core", 2)}
    waits = {"first round": lambda f: mean(f["waits"][:1], 1)}
    waits["later rounds"] = lambda f: mean(f["waits"][1:], 1)
    write_report(
        __file__,
        "# What answers add to a patch",
        f"`python reports/teaching.py {' '.join(Path(path).name for path in paths)}`",
        "The episodes, the head and the gain are those of [gain.md](gain.md). The log is at most "
        f"{LOG_ROWS:,} unseen legacy rows, with {LOG_SHARE:.1%} of new ones. The patch is `fit` "
        f"with that log and no other optional flag. In rounds of {ASKED}, it gets yes or no for "
        "the rows of `sample --teach`. The head is retrained in the same rounds, with the true "
        "classes of its own most uncertain rows in the same part of the log: those where the new "
        "class and its best rival are closest. The gain is measured on the unseen rows outside "
        "that part. Every answer comes from the data's own labels.",
        columns(results, gains),
        "## Stopping early",
        f"Teaching stops when two rounds in turn change little, and here at {most} at the latest.",
        columns(results, {"answers, mean": of("stop", 0, 0), "gain": of("stop", 1)}),
        "## From examples that are all alike",
        "Here the examples are the ten rows of the class in the teaching part that lie closest "
        "together, as the core of a cluster does. Every second episode is used.",
        columns(results, core),
        "## The wait between rounds",
        f"CPU seconds from a round's last answer to the next sheet, in one process with one BLAS "
        f"thread, on {hardware()}. The log has {TIMED_LOG:,} rows, drawn from an episode's log "
        "and jittered. The first round also learns the feature space.",
        columns(results, waits),
        CREDITS,
    )


if __name__ == "__main__":
    main(sys.argv[1:], {Path(path).stem: study(path) for path in sys.argv[1:]})
