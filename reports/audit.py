"""Audits on real embeddings, against exact truth: python reports/audit.py DATA.npz..."""

import sys
import warnings
from collections.abc import Callable, Iterator
from functools import cache
from importlib.metadata import version
from itertools import count, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from common import load_embeddings, plain_fit, table, write_report
from confusions import confusions, judged, rows_wanted
from mapie.risk_control import BinaryClassificationController
from ppi_py import ppi_mean_ci
from scipy.stats import binom
from sklearn.linear_model import LogisticRegression

import certify
from certify.files.sheet_answers import raw_lines
from certify.gate.audit import Traffic, judge_audit
from certify.jobs.audit.answers import from_sheets
from certify.jobs.audit.changes import Change
from certify.jobs.audit.queue import Queue, open_queue
from certify.record.audit import AuditSettings

LOG, PREVALENCE, SHOTS, INTENTS, LOGS_PER_PATCH = 20_000, 0.01, 10, 12, 50
NULL_RUNS, PEER_RUNS, GROUP_RUNS, EPISODES, LOOKS = 300, 200, 100, 20, 200
USER_LOG, ROWS_A_USER, GROUP_LABELS = 5_000, 14, 40
BUDGETS = (5, 7, 10, 15, 20, 30, 50, 100, 200, 300, 500, 700, 1_000, 2_000, 5_000, 10_000)
FITS = (certify.fit, plain_fit)
SETTINGS = AuditSettings(min_gain=0.0, min_precision=0.0, min_retention=0.0, confidence=0.95)
ERRORS = "set|labelling|wrongly certified|without the rule"
NEEDED = "set|precision|patches|median labels|with only yes or no|passed on 20|on 100"
GROUPS = "set|users|logs|without groups|with groups|ratio"
OTHERS = "set|method|rows labelled|stopping: median labels|wrong|one look: labels|wrong"
REPAIRS = "classifier|episodes|`check`|`audit`|times fewer|for 80%: `check`|`audit`|times fewer"
REPORT = f"""
# Audits: error rates, and the labels that they need

`python reports/audit.py {{files}}`

Data: all-MiniLM-L6-v2 embeddings of CLINC150 (Larson et al., 2019, CC BY 3.0; written and labelled
by that study's crowd workers) and of Banking77 (Casanueva et al., 2020, CC BY 4.0; collected and
labelled by PolyAI). The sets' own labels play the labeller.

Half of each set trains a logistic head and the patches. Each of {INTENTS} random intents plays the
new class, which the head is barred from answering. It gets two patches from {SHOTS}
examples: the default one, and a less precise linear one at 99% retention. Traffic is drawn from
the other half, with the new class at {PREVALENCE:.0%}, so each patch's gain and precision are known
exactly. The only requirement is a gain above 0, at 95% confidence.

## A change with no gain

Traffic is reweighted so that a patch breaks exactly as much as it fixes. Each of {NULL_RUNS:,} logs
per line is sorted with its fixed rows first, and goes through the product's own shuffle, sheet and
counting. A run is wrong if it passes after any one of its first {LOOKS} changed rows. The audit
allows 5%, and the standard error is about one point. The last column shows what each rule is for.
[pitfalls.md](pitfalls.md) has the logs with groups, copies and second tries.

{{errors}}

## Labels needed at {PREVALENCE:.0%} prevalence

Each patch meets {LOGS_PER_PATCH} logs of {LOG:,} rows, with a look after every label and no saving
from repeated texts. At a precision of exactly .9, the median of 4,000 logs is {{at_ninety}} labels.
"Never" is not within {LOOKS} labels. Verdicts come from a table of the gate's own verdicts;
`sample` and `audit`, on the embeddings, passed at that very label in {{agreed}} trials.

{{needed}}

## Logs with users

The patches of precision .85 or more get {GROUP_LABELS} labels on logs of {USER_LOG:,} rows, with a
`user_id` column and {ROWS_A_USER} rows a user on average. Either the rows fall to users at random,
or each user sends half of their rows about one intent of their own. The table counts the logs
certified with `--independent-rows`, and with the groups that the audit finds unasked.

{{groups}}

## Beside other methods

These are the patches of precision .85 or more, on the same {PEER_RUNS} logs for every method, with
{{peers}}. Error rates are for those patches with their gain reweighted to 0. Each method
looks at these numbers of labels: {", ".join(map(str, BUDGETS))}.
It either stops at the first look that passes, or is told beforehand the least budget at which it
passes 80% of the time. Only `audit` claims its error rate for the first of these.

MAPIE has one fixed threshold. ppi-python takes "the row changes" as its prediction of the gain, and
is asked only once 5 labelled rows are changed, as its interval is asymptotic. The last two lines of
each set give the peers the rows that `sample` picks.

{{others}}

## Error patches

The classifier is a logistic regression on a few rows of each intent, so that it errs often. An
episode is a pair of intents that it confuses on at least 20 rows, of which 10 are reported. The
patch is linear. Two thirds of the other rows are its log, and the rest are unseen. `audit` gets the
rows that `check` gets, without their labels, and labels until it passes or has no more changed
rows. Those two columns give the median labels, the patches certified, and in brackets the certified
ones that did harm on unseen rows. "Times fewer" compares all labels spent. The last three columns
are estimates for an 80% chance to pass, for the median helpful patch, with a log as long as it
takes.

{{repairs}}

`audit` pays for its free looks: it needs 7 fixed rows where one look needs 5. So on a log of one
length it can certify fewer patches than `check` does with every row labelled.
"""


class World(NamedTuple):
    """Traffic is a draw from held-out rows with these chances, so every rate is known exactly."""

    model: Any
    rows: np.ndarray
    truth: np.ndarray
    old: np.ndarray
    new: np.ndarray
    chances: np.ndarray

    @property
    def outcomes(self) -> np.ndarray:
        return (self.new == self.truth).astype(int) - (self.old == self.truth)

    @property
    def changed(self) -> np.ndarray:
        return self.new != self.old

    @property
    def precision(self) -> float:
        return self.chances[self.outcomes == 1].sum() / self.chances[self.changed].sum()

    def without_gain(self, uneven: np.ndarray | float = 1.0) -> "World":
        """Reweighted so that it changes as much traffic, and breaks exactly what it fixes."""
        chances, share = self.chances * uneven, self.chances[self.changed].sum()
        for sign in (1, -1):
            chances[self.outcomes == sign] /= chances[self.outcomes == sign].sum()
        chances[self.changed & (self.outcomes == 0)] = 0
        chances[self.changed] *= share / 2
        chances[~self.changed] *= (1 - share) / chances[~self.changed].sum()
        return self._replace(chances=chances)


def worlds(rows: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> Iterator[World]:
    """Half of the rows train the classifier and the patch, and the other half are traffic."""
    train, held = np.array_split(rng.permutation(len(rows)), 2)
    head = LogisticRegression(C=10, max_iter=60).fit(rows[train], labels[train])
    scores = head.decision_function(rows[held])
    for name in rng.permutation(head.classes_)[:INTENTS]:
        own, is_new = labels[train] == name, labels[held] == name
        old = head.classes_[np.where(head.classes_ == name, -np.inf, scores).argmax(axis=1)]
        chances = np.where(is_new, PREVALENCE / is_new.sum(), (1 - PREVALENCE) / (~is_new).sum())
        for fit in FITS:
            support, legacy = rows[train[own][:SHOTS]], rows[train[~own]]
            model = fit(support, legacy, support_labels=[name] * SHOTS)
            new = np.where(model.fires(rows[held]), name, old)
            yield World(model, rows[held], labels[held], old, new, chances)


@cache
def fixed_needed(broken: int) -> int:
    """By the gate itself. Rows wrong before and after have no say in the sign."""
    start = fixed_needed(broken - 1) if broken else 0
    outcomes = ("f" * fixed + "b" * broken for fixed in count(start))
    verdicts = (judge_audit(Traffic(LOG, 5_000), each, SETTINGS).verdict for each in outcomes)
    return start + next(at for at, verdict in enumerate(verdicts) if verdict == "certified")


def labels_to_pass(outcomes: np.ndarray) -> float:
    """With a look after each outcome; infinite if none passes."""
    outcomes = outcomes[:LOOKS]
    needed = [fixed_needed(broken) for broken in np.cumsum(outcomes == -1).tolist()]
    passes = np.flatnonzero(np.cumsum(outcomes == 1) >= needed)
    return passes[0] + 1 if len(passes) else np.inf


def draw(world: World, size: int, rng: np.random.Generator) -> np.ndarray:
    return rng.choice(len(world.chances), size, p=world.chances)


def changed_outcomes(world: World, rng: np.random.Generator) -> np.ndarray:
    """Those of one log's changed rows."""
    chances = world.chances[world.changed]
    size = rng.binomial(LOG, chances.sum())
    return rng.choice(world.outcomes[world.changed], size, p=chances / chances.sum())


def median(values: Any) -> str:
    middle = np.quantile(values, 0.5, method="higher")
    return f"{middle:,.0f}" if middle < np.inf else "never"


def whole_job(world: World, rng: np.random.Generator) -> bool:
    """Whether `sample` and `audit`, on a log of embeddings, pass just where the table does."""
    at = draw(world, 3_000, rng)
    log = {"text": [f"message {n}" for n in range(len(at))], "old": world.old[at]}
    change = {"log": log | {"embedding": list(world.rows[at])}, "prediction_column": "old"}
    lines = certify.sample(world.model, **change, rows=LOOKS).lines
    for line in lines:
        line["label"] = world.truth[at[line["row"]]]
    stop = labels_to_pass(world.outcomes[at[[line["row"] for line in lines]]])
    ends = {len(lines): False} if stop == np.inf else {int(stop) - 1: False, int(stop): True}
    audits = {end: certify.audit(world.model, **change, answers=lines[:end]) for end in ends}
    return all((audits[end].net_gain.lower > 0) == passes for end, passes in ends.items())


def labels_needed(name: str, patches: list[World], rng: np.random.Generator) -> Iterator[list[Any]]:
    for low, high in ((0.85, 1.01), (0.85, 0.9), (0.7, 0.85), (0.55, 0.7), (0, 0.55)):
        some = [each for each in patches if each.changed.any() and low <= each.precision < high]
        logs = [changed_outcomes(each, rng) for each in some for _ in range(LOGS_PER_PATCH)]
        if logs:
            full, bare = ([labels_to_pass(f(x)) for x in logs] for f in (np.sign, _yes_or_no))
            within = (f"{np.mean(np.array(full) <= most):.0%}" for most in (20, 100))
            yield [name, f"{low}–{min(high, 1)}", len(some), median(full), median(bare), *within]


def _yes_or_no(outcomes: np.ndarray) -> np.ndarray:
    return np.where(outcomes == 1, 1, -1)


def queue_of(world: World, at: np.ndarray, log: dict[str, Any], independent: bool = False) -> Queue:
    log = log | {"old": world.old[at], "new": world.new[at]}
    columns = certify.Columns(prediction="old", independent=independent, classes=("*",))
    return open_queue(Change(candidate="new"), log, columns, certify.Workers())


def users_run(world: World, on_topic: bool, rng: np.random.Generator) -> Iterator[bool]:
    """Whether one log is certified without its groups, and with them."""
    at, users = draw(world, USER_LOG, rng), rng.integers(USER_LOG // ROWS_A_USER, size=USER_LOG)
    if (
        on_topic
    ):  # dealing half of the rows out in the order of their intents keeps the traffic's mix
        half = USER_LOG // 2
        at[:half], users[:half] = at[np.argsort(world.truth[at[:half]])], np.sort(users[:half])
    log = {"id": np.arange(USER_LOG) + rng.integers(2**40), "user_id": users}
    for independent in (True, False):
        queue = queue_of(world, at, log, independent)
        lines = [queue.line(each) for each in queue.questions[:GROUP_LABELS]]
        lines = [line | {"label": world.truth[at[line["row"]]]} for line in lines]
        outcomes = from_sheets(queue, raw_lines(lines)).outcomes()
        yield judge_audit(queue.traffic, outcomes, SETTINGS).verdict == "certified"


def with_users(name: str, patches: list[World], rng: np.random.Generator) -> Iterator[list[Any]]:
    good = [each for each in patches if each.changed.any() and each.precision >= 0.85]
    for on_topic, words in enumerate(("at random", "half on one intent")):
        runs = [
            [*users_run(good[run % len(good)], bool(on_topic), rng)] for run in range(GROUP_RUNS)
        ]
        plain, grouped = np.sum(runs, axis=0)
        yield [name, words, GROUP_RUNS, plain, grouped, f"{grouped / plain:.0%}"]


def null_run(world: World, case: str, rng: np.random.Generator) -> tuple[bool, bool]:
    """One log through the product's order, sheet and counting; and a careless count of it."""
    at = draw(world, 5_000, rng)
    at = at[np.argsort(world.outcomes[at], kind="stable")[::-1]]  # a file with the best rows first
    log = {"id": rng.permutation(len(at)) + rng.integers(2**40)}
    log |= {"text": at.astype(str)} if case == "repeats" else {}
    queue = queue_of(world, at, log)
    lines = [queue.line(queue.questions[place]) for place in queue.asked.values()][:LOOKS]
    for line in lines:
        truth = world.truth[at[line["row"]]]
        skips = case == "skips" and rng.random() < (0.02 if truth == line["proposed"] else 0.3)
        line["label"] = "" if skips else truth
    letters = from_sheets(queue, raw_lines(lines)).outcomes()
    counted = np.array([{"f": 1, "n": 0}.get(letter, -1) for letter in letters])
    careless = world.outcomes[at[[line["row"] for line in lines if line["label"]]]]
    return labels_to_pass(counted) < np.inf, labels_to_pass(careless) < np.inf


def error_rates(name: str, patches: list[World], rng: np.random.Generator) -> Iterator[list[Any]]:
    mixed = [w for w in patches if min(np.sum(w.outcomes == sign) for sign in (1, -1)) >= 10]
    cases = {
        "plain": ("every row answered", None),
        "skips": ("30% of broken and 2% of fixed rows skipped", "leaving skipped rows out"),
        "repeats": ("a few common texts break", "counting each text once"),
    }
    for case, (words, careless) in cases.items():
        runs = []
        for run in range(NULL_RUNS):
            world = mixed[run % len(mixed)]
            uneven = np.where(world.outcomes == -1, rng.pareto(0.7, len(world.old)) + 0.01, 1)
            world = world.without_gain(uneven if case == "repeats" else 1.0)
            chances = np.where(world.changed, world.chances * 3, world.chances)  # a long sheet
            runs.append(null_run(world._replace(chances=chances / chances.sum()), case, rng))
        ours, theirs = np.mean(runs, axis=0)
        yield [name, words, f"{ours:.1%}", f"{theirs:.1%}, {careless}" if careless else ""]


@cache
def _mapie(right: int, changed: int) -> bool:
    controller = BinaryClassificationController(
        lambda rows: np.tile([0.0, 1.0], (len(rows), 1)),
        "precision",
        0.5,
        confidence_level=0.95,
        list_predict_params=np.array([0.5]),
    )
    controller.calibrate(np.zeros((changed, 1)), (np.arange(changed) < right).astype(int))
    return len(controller.valid_predict_params) > 0


def mapie(outcomes: np.ndarray, changed: np.ndarray, log: np.ndarray) -> bool:
    return bool(changed.any()) and _mapie(int(np.sum(outcomes == 1)), int(changed.sum()))


def mcnemar(outcomes: np.ndarray, changed: np.ndarray, log: np.ndarray) -> bool:
    return binom.sf(np.sum(outcomes == 1) - 1, np.count_nonzero(outcomes), 0.5) <= 0.05


def ppi(outcomes: np.ndarray, changed: np.ndarray, log: np.ndarray) -> bool:
    if changed.sum() < 5:  # with none, it would pass on its prediction alone
        return False
    lower = ppi_mean_ci(outcomes * 1.0, changed * 1.0, log, 0.05, "larger")[0]
    return bool(np.ravel(lower)[0] > 0)


def ours(outcomes: np.ndarray, changed: np.ndarray, log: np.ndarray) -> bool:
    return np.sum(outcomes == 1) >= fixed_needed(int(np.sum(outcomes == -1)))


METHODS = (
    ("`certify audit`", "changed", ours),
    ("McNemar's exact test", "random", mcnemar),
    ("MAPIE, precision above ½", "random", mapie),
    ("ppi-python, mean gain", "random", ppi),
    ("McNemar's exact test", "changed", mcnemar),
    ("MAPIE, precision above ½", "changed", mapie),
)


def passes(world: World, rows: str, test: Callable[..., bool], seed: int) -> list[bool]:
    """At each budget. Every method meets the same log."""
    at = draw(world, LOG, np.random.default_rng(seed))
    log = world.changed[at] * 1.0
    at = at[world.changed[at]][:LOOKS] if rows == "changed" else at
    outcomes, changed = world.outcomes[at], world.changed[at]
    return [test(outcomes[:size], changed[:size], log[size:]) for size in BUDGETS]


def peers(name: str, patches: list[World]) -> Iterator[list[Any]]:
    good = [each for each in patches if each.changed.any() and each.precision >= 0.85]
    null = [each.without_gain() for each in good if (each.outcomes == -1).any()]
    for method, rows, test in METHODS:
        power, wrong = (
            np.array([passes(some[run % len(some)], rows, test, run) for run in range(PEER_RUNS)])
            for some in (good, null)
        )
        stops = np.where(power.any(axis=1), np.array(BUDGETS)[power.argmax(axis=1)], np.inf)
        once = int(np.argmax(power.mean(axis=0) >= 0.8))
        looking = median(stops), f"{wrong.any(axis=1).mean():.1%}"
        yield [name, method, rows, *looking, f"{BUDGETS[once]:,}", f"{wrong[:, once].mean():.1%}"]


def error_patches(name: str, rows: np.ndarray, labels: np.ndarray) -> Iterator[list[Any]]:
    rng, codes = np.random.default_rng(0), np.unique(labels, return_inverse=True)[1]
    for per_class in (3, 10):
        found = []
        for case in islice(confusions(rows, codes, per_class), EPISODES):
            options = {"legacy_labels": case.log.labels, "legacy_predictions": case.log.predictions}
            options |= {"when_predicted": case.confused, "target": case.target}
            patch = plain_fit(case.support, case.log.rows, **options)
            held = patch.legacy
            old, truth = (np.array(c.names)[c.codes] for c in (held.predictions, held.labels))
            change = {"log": {"embedding": list(held.load()), "old": old}}
            lines = certify.sample(patch, **change, prediction_column="old", rows=LOOKS).lines
            lines = [line | {"label": truth[line["row"]]} for line in lines]
            signs = [(a["label"] == a["proposed"]) - int(a["label"] == a["current"]) for a in lines]
            used = int(min(labels_to_pass(np.array(signs)), len(lines)))
            audit = certify.audit(patch, **change, prediction_column="old", answers=lines[:used])
            unseen = judged(case, patch.fires(case.unseen.rows, case.unseen.predictions))
            checked = certify.check(patch).verdict == "certified"
            found.append((held.count, checked, used, audit.verdict == "certified", unseen))
        counts, checked, used, audited, unseen = zip(*found, strict=True)
        helpful = [each for each in unseen if each.fixed > each.broken]
        harmful = np.array([each.fixed < each.broken for each in unseen])
        theirs = np.quantile([rows_wanted(each) for each in helpful], 0.5, method="higher")
        mine = np.quantile([_labels_wanted(each, rng) for each in helpful], 0.5, method="higher")
        yield [
            f"{name}, {per_class} rows per intent",
            len(found),
            f"{np.median(counts):,.0f}: {sum(checked)} ({np.sum(harmful & checked)})",
            f"{np.median(used):.0f}: {sum(audited)} ({np.sum(harmful & audited)})",
            f"{np.sum(counts) / np.sum(used):,.0f}",
            *(f"{value:,.0f}" for value in (theirs, mine, theirs / mine)),
        ]


def _labels_wanted(seen: Any, rng: np.random.Generator) -> float:
    """For an 80% chance to pass, at the rates that `rows_wanted` takes."""
    share = (seen.fixed + 0.5) / (seen.fixed + seen.broken + 1)
    runs = np.where(rng.random((200, LOOKS)) < share, 1, -1)
    return np.quantile([labels_to_pass(run) for run in runs], 0.8, method="higher")


def main(paths: list[str]) -> None:
    warnings.simplefilter("ignore")  # the peers warn whenever they certify nothing
    errors, needed, groups, others, repairs, agreed = [], [], [], [], [], []
    for path in paths:
        name, rng = Path(path).stem.partition("-")[0], np.random.default_rng(0)
        rows, labels = load_embeddings(path)
        patches = list(worlds(rows, labels.astype(str), rng))
        agreed += [whole_job(each, rng) for each in patches[:: len(FITS) + 1]]
        needed += labels_needed(name, patches, rng)
        errors += error_rates(name, patches, rng)
        groups += with_users(name, patches, rng)
        others += peers(name, patches)
        repairs += error_patches(name, rows, labels)
    precise = np.where(rng.random((4_000, 60)) < 0.9, 1, -1)
    text = REPORT.format(
        at_ninety=median([labels_to_pass(run) for run in precise]),
        groups=table(GROUPS.split("|"), groups),
        files=" ".join(Path(path).name for path in paths),
        errors=table(ERRORS.split("|"), errors),
        needed=table(NEEDED.split("|"), needed),
        others=table(OTHERS.split("|"), others),
        repairs=table(REPAIRS.split("|"), repairs),
        agreed=f"{sum(agreed)} of {len(agreed)}",
        peers=f"MAPIE {version('mapie')} and ppi-python {version('ppi-python')}",
    )
    write_report(__file__, text)


if __name__ == "__main__":
    main(sys.argv[1:])
