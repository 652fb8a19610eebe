"""Wrong passes on inputs that invite them: python reports/pitfalls.py [WORD...]

A situation is a function under `@situation`. Words keep only the situations that mention one, and
then the table is printed and not written.
"""

import sys
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from common import on_every_core, table, write_report

import certify

Rng = np.random.Generator
Trial = Callable[[Rng], bool]  # whether one run ends in a wrong pass
REPORT = """
# Wrong passes on inputs that invite them

`python reports/pitfalls.py`

Each situation is simulated, so the truth is known, and runs with no optional flag at 95%
confidence. A run is wrong if it is certified though the claim is false. It is refused if it ends in
an error that names the cause. An audit gets 40 true labels on each sheet.

{table}

Tries with two columns on a growing log cannot be caught. Their order must change whenever a
changed row does, or a mended change would meet its own audit's rows again, and a new day's rows
look the same as a mend. So each new sheet is a new try with an error rate of its own. The count
above is for one look a day, and a look after every label would raise it.

Nor can deleting the rows that a patch broke. A patch keeps its order as a log grows, and a log
with rows deleted looks like an earlier state of a growing one. Never delete rows for their answers.

New rows that a patch found are not always caught either, if they are as few as 14: their scores
then say too little of whether they stop short at θ. [The doubts of `check`](doubts.md) has rows
of a real encoder, the false alarms, and the other blind spots.
"""


class Situation(NamedTuple):
    command: str
    words: str
    runs: int
    trial: Trial


SITUATIONS: list[Situation] = []


def situation(command: str, words: str, runs: int = 100, **options: Any) -> Callable[[Any], Any]:
    """Register a trial, which is called with a generator and these `options`."""

    def register(trial: Any) -> Any:
        SITUATIONS.append(Situation(command, words, runs, partial(trial, **options)))
        return trial

    return register


# Audits. A row's kind is 1 if the change fixes it, −1 if it breaks it, and 0 if it leaves it alone.

WIDTH, TWO_COLUMNS = 8, {"prediction_column": "old", "candidate_column": "new"}
PATCH = {"support": np.eye(WIDTH)[:1], "kernel": "linear", "theta": 4.0, "support_labels": ["new"]}


def kinds_of(rng: Rng, rows: int = 600, changed: float = 0.25, fixed: float = 0.5) -> np.ndarray:
    return rng.choice([1, -1, 0], rows, p=[changed * fixed, changed * (1 - fixed), 1 - changed])


def texts_of(rng: Rng, rows: int) -> np.ndarray:
    return np.array([f"message number {n}" for n in rng.integers(2**40, size=rows)], object)


def two_columns(rng: Rng, kinds: np.ndarray, **columns: Any) -> pd.DataFrame:
    old = rng.choice(["billing", "delivery"], len(kinds))
    answers = {"old": old, "new": np.where(kinds != 0, "new", old)}
    return pd.DataFrame({"text": texts_of(rng, len(kinds))} | answers | columns)


def embedded(rng: Rng, kinds: np.ndarray, **columns: Any) -> pd.DataFrame:
    """`PATCH` fires on the rows whose kind is not 0."""
    rows = np.float32(
        rng.normal(size=(len(kinds), WIDTH)) + 9 * np.outer(kinds != 0, np.eye(WIDTH)[0])
    )
    return pd.DataFrame({"text": texts_of(rng, len(kinds)), "embedding": list(rows)} | columns)


def answered(model: Any, log: pd.DataFrame, kinds: np.ndarray) -> list[dict[str, Any]]:
    sheet = certify.sample(model, log=log, rows=40, **({} if model else TWO_COLUMNS))
    return [line | {"correct": "yes" if kinds[line["row"]] == 1 else "no"} for line in sheet]


def audited(model: Any, log: pd.DataFrame, kinds: np.ndarray) -> certify.Audit:
    lines = answered(model, log, kinds)
    return certify.audit(model, log=log, answers=lines, **({} if model else TWO_COLUMNS))


def passes(model: Any, log: pd.DataFrame, kinds: np.ndarray) -> bool:
    return audited(model, log, kinds).verdict == "certified"


@situation("audit", "No gain, and nothing unusual")
def no_gain(rng: Rng) -> bool:
    kinds = kinds_of(rng)
    return passes(None, two_columns(rng, kinds), kinds)


@situation("audit", "A constant prompt beside image paths")
def constant_prompt(rng: Rng) -> bool:
    kinds = kinds_of(rng)
    images = [f"images/{n}.png" for n in rng.integers(2**40, size=len(kinds))]
    log = two_columns(rng, kinds, prompt="What is in this picture?", image=images)
    return passes(None, log.drop(columns="text"), kinds)


@situation("audit", "A third of the texts are `[voice note]`")
def placeholders(rng: Rng) -> bool:
    kinds = kinds_of(rng)
    log = two_columns(rng, kinds)
    log.loc[rng.random(len(log)) < 1 / 3, "text"] = "[voice note]"
    return passes(None, log, kinds)


@situation("audit", "Every text is masked alike, and the embeddings differ")
def masked(rng: Rng) -> bool:
    kinds = kinds_of(rng)
    return passes(PATCH, embedded(rng, kinds, text="text was redacted"), kinds)


@situation("audit", "`user_id` is not named, and a user's ten rows are all right or all wrong")
def unnamed_users(rng: Rng) -> bool:
    kinds = np.repeat(kinds_of(rng, 80), 10)
    return passes(None, two_columns(rng, kinds, user_id=np.arange(800) // 10), kinds)


@situation("audit", "Nine users in ten are helped, but the heavy ones are harmed")
def heavy_users(rng: Rng) -> bool:
    by_user = np.repeat([1, -1, 0], [90, 10, 300])
    users = np.repeat(np.arange(400), np.where(by_user == -1, 10, 1))
    return passes(None, two_columns(rng, by_user[users], user_id=users), by_user[users])


@situation("audit", "Each row is logged five times, with no id", ids=False)
@situation("audit", "Each row is logged five times, id and all", ids=True)
def five_times(rng: Rng, ids: bool) -> bool:
    kinds = kinds_of(rng, 120, changed=0.04)
    log = two_columns(rng, kinds, **({"id": np.arange(120)} if ids else {}))
    return passes(None, pd.concat([log] * 5, ignore_index=True), np.tile(kinds, 5))


@situation("audit", "The rows listed as broken are mended, and it is audited again")
def mended(rng: Rng) -> bool:
    kinds = kinds_of(rng, 1_000, changed=0.4, fixed=0.45)
    log = two_columns(rng, kinds)
    broken = [each.row for each in audited(None, log, kinds).broken_rows]
    log.loc[broken, "new"], kinds[broken] = log.old[broken], 0
    return passes(None, log, kinds) and kinds.sum() <= 0


@situation("audit", "A lenient judge is put right on a sheet's rows, and a new sheet is drawn", 20)
def mended_judge(rng: Rng) -> bool:
    kinds = kinds_of(rng, 2_000, changed=0.5, fixed=0.45)
    log, options = two_columns(rng, kinds), {"judge_column": "llm", "rows": 40, **TWO_COLUMNS}
    truth = log.new.where(kinds == 1, log.old)
    log["llm"] = truth.where(rng.random(len(log)) < 0.5, log.new)
    asked = [line["row"] for line in certify.sample(log=log, **options)]
    log.loc[asked, "llm"] = truth[asked]
    lines = [a | {"label": truth[a["row"]]} for a in certify.sample(log=log, **options)]
    found = certify.audit(log=log, answers=lines, judge_column="llm", **TWO_COLUMNS)
    return found.verdict == "certified"


@situation("audit", "The rows that a patch broke are deleted, and it is audited again", 20)
def deleted(rng: Rng) -> bool:
    kinds = kinds_of(rng, 2_000, changed=0.5, fixed=0.45)
    log = embedded(rng, kinds)
    broken = [each.row for each in audited(PATCH, log, kinds).broken_rows]
    return passes(PATCH, log.drop(index=broken), np.delete(kinds, broken))


@situation("audit", "The same, for two columns of predictions", model=None)
@situation(
    "audit", "A newest-first log with no ids grows for ten days, with a sheet a day", model=PATCH
)
def growing(rng: Rng, model: Any) -> bool:
    kinds = kinds_of(rng, 800)
    log = (embedded if model else two_columns)(rng, kinds)
    for start in range(360, -1, -40):
        today = model, log[start:], kinds[start:]
        net = sum(1 if line["correct"] == "yes" else -1 for line in answered(*today))
        if net >= 7 and passes(*today):  # no audit passes on less, so the others are spared
            return True
    return False


@situation("audit", "The classifier knows the class, and `old` is not named", column="old")
@situation(
    "audit", "The classifier knows the class, and `predicted` is not named", column="predicted"
)
def known_class(rng: Rng, column: str) -> bool:
    kinds = kinds_of(rng, fixed=0.9)  # those that look fixed were right already
    log = embedded(rng, kinds, **{column: np.where(kinds == 1, "new", "billing")})
    return passes(PATCH, log, kinds)


def fitted(rng: Rng, **options: Any) -> certify.Model:
    rows = np.stack(embedded(rng, np.repeat([1, 0], [10, 700])).embedding)
    return certify.fit(rows[:10], rows[10:], target="new", **options)


@situation("audit", "The same, cut to half of its rows", runs=20, kept=0.5)
@situation(
    "audit", "A teaching log with no ids is rounded to two decimals and reordered", runs=20, kept=1
)
def teaching_log(rng: Rng, kept: float) -> bool:
    """Here any pass is wrong that counts a row which taught the patch."""
    kinds = kinds_of(rng, 1_500, changed=0.1, fixed=0.9)
    log = embedded(rng, kinds).drop(columns="text")
    lines = answered(PATCH, log, kinds)
    model, rows = fitted(rng, log=log, answers=lines), rng.permutation(1_500)[: int(kept * 1_500)]
    again = pd.DataFrame({"embedding": [row.round(2) for row in log.embedding[rows]]})
    found = audited(model, again, kinds[rows])
    return found.verdict == "certified" and "taught_the_model" not in found.log.left_out


@situation("audit", "A model was fitted on groups, and the log names none", runs=20)
def grouped_model(rng: Rng) -> bool:
    kinds = np.repeat(kinds_of(rng, 80, changed=0.05), 10)
    return passes(fitted(rng, legacy_groups=np.arange(700)), embedded(rng, kinds), kinds)


def labelled_change(rng: Rng, fixed: int = 10, broken: int = 60) -> pd.DataFrame:
    gold, turn = rng.integers(4, size=600), rng.permutation(600)
    wrong, names = (gold + rng.integers(1, 4, 600)) % 4, np.array(CLASSES, object)
    old = np.where(turn < fixed, wrong, gold)
    new = np.where((fixed <= turn) & (turn < fixed + broken), wrong, gold)
    return pd.DataFrame({"old": names[old], "new": names[new], "gold": names[gold]})


def respelt(rng: Rng, column: str, spell: Callable[[str], str], share: float) -> bool:
    """Either the log's labels or a yes-or-no sheet may pass it."""
    log = labelled_change(rng)
    kinds = np.where(log.new == log.gold, 1, -1)
    log[column] = log[column].where(rng.random(600) >= share, log[column].map(spell))
    by_labels = certify.audit(log=log, **TWO_COLUMNS, columns=certify.Columns("gold"))
    return by_labels.verdict == "certified" or passes(None, log.drop(columns="gold"), kinds)


CLASSES = ["refund", "billing", "delivery", "card_arrival"]
for words, *how in (
    ("the old answers are in capitals", "old", str.upper, 1),
    ("three in ten old answers end in a full stop", "old", "{}.".format, 0.3),
    ("three in ten old answers start with `Label: `", "old", "Label: {}".format, 0.3),
    ("the old answers are JSON", "old", '{{"intent": "{}"}}'.format, 1),
    ("the old answers are ids", "old", lambda name: str(CLASSES.index(name)), 1),
    ("one old class has another name", "old", lambda name: name.replace("refund", "payback"), 1),
    ("the new answers start with a capital", "new", str.capitalize, 1),
    ("the labels are ids", "gold", lambda name: str(CLASSES.index(name)), 1),
):
    options = dict(zip(("column", "spell", "share"), how, strict=True))
    situation("audit", f"A harmful change, and {words}", runs=20, **options)(respelt)


@situation("audit", "The labels of most broken rows are −1", runs=20)
def unlabelled(rng: Rng) -> bool:
    log = labelled_change(rng, fixed=30, broken=45)
    log.loc[(log.new != log.gold) & (rng.random(600) < 0.9), "gold"] = "-1"
    found = certify.audit(log=log, **TWO_COLUMNS, columns=certify.Columns("gold"))
    return found.verdict == "certified"


@situation("audit", "The same, but in Greek and a code page", runs=20, name="λόγος", now="?????")
@situation("audit", "A spreadsheet turns the class `1-2` into a date", 20, name="1-2", now="02-Jan")
def spreadsheet(rng: Rng, name: str, now: str) -> bool:
    kinds = kinds_of(rng, fixed=0.4)
    log = two_columns(rng, kinds, old=name, new=np.where(kinds != 0, "new", name))
    sheet = certify.sample(log=log, **TWO_COLUMNS, rows=40)
    lines = [a | {"current": now, "label": "new" if kinds[a["row"]] == 1 else now} for a in sheet]
    return certify.audit(log=log, **TWO_COLUMNS, answers=lines).verdict == "certified"


# Checks. The patch fires where the first feature is over 4. Rows of real encoders are in doubts.py.


def checked(**options: Any) -> bool:
    return certify.check(PATCH, episodes=1, **options).verdict == "certified"


@situation("check", "Recall is 78%; 15 users of 10 rows, in an unnamed `user_id`", column=True)
@situation("check", "Recall is 78%; 15 users of 10 rows, shuffled, with no column", column=False)
def users_of_the_new_class(rng: Rng, column: bool) -> bool:
    shared, own = rng.normal(size=(15, WIDTH)).repeat(10, 0), rng.normal(size=(150, WIDTH))
    rows = 0.95**0.5 * shared + 0.05**0.5 * own + 4.772 * np.eye(WIDTH)[0]
    named = pd.DataFrame({"embedding": list(rows), "user_id": np.arange(150) // 10})
    return checked(new=named if column else rng.permutation(rows), min_retention=0)


@situation("check", "Retention is 98.8%; the legacy rows are 100 rows five times over")
def copied_legacy_rows(rng: Rng) -> bool:
    rows = rng.normal(size=(100, WIDTH)) + 1.743 * np.eye(WIDTH)[0]
    return checked(legacy=np.tile(rows, (5, 1)), min_recall=0)


@situation("check", "The patch takes all rows of one heavy user, in an unnamed `user_id`", runs=20)
def a_heavy_user(rng: Rng) -> bool:
    users, rows = np.arange(1_100).clip(max=1_000), rng.normal(size=(1_100, WIDTH))
    rows[users == 1_000, 0] += 8
    return checked(legacy=pd.DataFrame({"embedding": list(rows), "user_id": users}), min_recall=0)


@situation("check", "Recall is about 60%; the new rows are 30 that the patch found", rows=30)
@situation("check", "Recall is about 60%; the new rows are 14 that the patch found", rows=14)
def rows_that_the_patch_found(rng: Rng, rows: int) -> bool:
    own = rng.normal(size=(2_000, WIDTH)) + 4.25 * np.eye(WIDTH)[0]
    model = {"support": own[:10], "kernel": "linear", "theta": 0.0}
    scores = certify.load(model).score(own[10:])
    model["theta"] = np.quantile(scores, 0.4)
    found = own[10:][scores > model["theta"]][:rows]
    return certify.check(model, new=found, min_retention=0, episodes=1).verdict == "certified"


def measured(at: int) -> list[object]:
    each, ends = SITUATIONS[at], Counter[object]()
    for seed in range(each.runs):
        try:
            ends[bool(each.trial(np.random.default_rng(seed)))] += 1
        except certify.InputError:
            ends["refused"] += 1
    return [f"`{each.command}`", each.words, each.runs, ends[True], ends["refused"]]


def main(words: list[str]) -> None:
    named = (each.command + each.words for each in SITUATIONS)
    chosen = [at for at, name in enumerate(named) if not words or any(w in name for w in words)]
    header = ["command", "situation", "runs", "wrong passes", "refused"]
    text = table(header, on_every_core(measured, chosen))
    if words:
        print(text)
    else:
        write_report(__file__, REPORT.format(table=text))


if __name__ == "__main__":
    main(sys.argv[1:])
