"""What an audit tells its reader to do next, and what it warns of."""

import re
from collections.abc import Iterator, Sequence

from certify.jobs.audit.answers import Answers, class_steps
from certify.jobs.audit.changes import class_names
from certify.jobs.audit.queue import COUNTED_ROWS, ChangedRow, Queue
from certify.record.audit import BARE_NO, UNSETTLED, AuditJudgement, LabelsNeeded

_UNIT = re.compile(
    r"(user|customer|client|account|session|conversation|thread|dialog(ue)?|chat|patient|author)"
    r"([ _.-]?(id|name|key))?"
)
_FEWEST_WRONG = 5  # fewer are no reason to give up on a change
_LONGER_LOG = "Audit a longer log, with a new sheet; that is a second try, with its own error rate."


def next_steps(
    judged: AuditJudgement, answers: Answers, outlook: LabelsNeeded | None
) -> Iterator[str]:
    if judged.verdict == "refuted":
        yield "Do not ship this change. Read the rows that broke."
    elif outlook is not None:
        yield from _more_labels(judged, answers, outlook)
    if judged.verdict != "certified":
        yield from class_steps(answers)
    wrong = judged.observed.broken + judged.observed.neither
    failing = judged.verdict == "undecided" and wrong >= max(judged.observed.fixed, _FEWEST_WRONG)
    if failing:
        yield "No more than half of the answered rows are fixed, so the change may not help."
    if answers.queue.models and (failing or judged.verdict == "refuted"):
        yield "`certify fit --log FILE --answers SHEET` teaches a new patch from these answers."


def _more_labels(judged: AuditJudgement, answers: Answers, outlook: LabelsNeeded) -> Iterator[str]:
    skipped, later = answers.unanswered()
    if not judged.observed.changed:
        yield f"No row is altered, so the log has no more changed rows. {_LONGER_LOG}"
    elif judged.observed.seen_changed == judged.observed.changed:
        yield "Every changed row helped to make the model, so no label can help. Audit a fresh log."
    elif not later and judged.observed.changed > COUNTED_ROWS:
        yield f"An audit counts no more than {COUNTED_ROWS:,} changed rows, and these are counted."
    elif not later:
        yield f"The log has no more changed rows. {_how_many(outlook, judged)} {_LONGER_LOG}"
    else:
        yield _how_many(outlook, judged)
        needed = outlook.labels_needed or COUNTED_ROWS
        if len(later) < needed and judged.observed.changed <= COUNTED_ROWS:
            yield f"The log has only {len(later):,} more to label, so you may need a longer one."
        yield "Get the next rows with `certify sample --answers SHEET`, or add `--ask`."
    if skipped:
        yield (
            f"Answer what was skipped or deleted before the last answer ({_rows(skipped)}): "
            "each counts against both bounds."
        )
    if BARE_NO in answers.outcomes().lower() and judged.net_gain.upper > 0:
        column = "" if answers.queue.log.predictions else ", and --prediction-column"
        yield (
            "A wrong row shows harm only if it is known to have been right before. For that, give "
            f"its true class under `label`{column}."
        )


def queue_warnings(queue: Queue) -> Iterator[str]:
    """What the log shows before any answer."""
    yield from queue.warnings
    log, questions = queue.log, queue.questions
    for source in log.cells.read:
        for part in source.left_out:
            yield f"Left out of {source.name or 'the log'}: {part}."
    if log.columns.group is None:
        units = [name for name in log.cells.names if _UNIT.fullmatch(name.casefold())]
        unique = log.columns.ids[len(log.order.repeating) :][:1]
        named = [name for name in log.order.repeating if name.casefold().endswith("id")]
        for name in [name for name in (*units, *named) if name not in unique][:1]:
            yield (
                f"The log's rows are taken to be independent, but may come in groups by {name!r}. "
                f"If one of its values can stand for several rows, give --group-column {name}."
            )
    settled = sum(not each.unsettled for each in questions)
    if log.columns.group is None and 3 * len(queue.asked) < 2 * settled:
        yield (
            f"{settled:,} changed rows hold only {len(queue.asked):,} different messages. Each is "
            "asked once and counts as often as it was drawn, which is right only if the same "
            "message always has the same class; a reply such as 'yes' may not. "
            "Remove rows that were logged twice; for one user's retries, give --group-column."
        )
    if 4 * queue.traffic.seen_changed > queue.traffic.changed:
        yield (
            f"{queue.traffic.seen_changed:,} of the {queue.traffic.changed:,} changed rows made "
            "the model, as its examples or legacy rows, so their labels cannot show a gain. Give a "
            "log that `fit` did not have as --legacy."
        )
    if log.predictions is not None:
        answered = set(log.predictions.names).union(*class_names(queue.models))
        for model, names in zip(queue.models, class_names(queue.models), strict=True):
            wanted = model.when_predicted
            if wanted is not None and wanted not in answered:
                yield (
                    f"The patch fires only where the classifier predicts {wanted!r}, and the "
                    f"log's predictions never do; one is {log.predictions.names[0]!r}. Spell the "
                    "classes as `fit` was given them."
                )
            there = sorted(set(names) & set(log.predictions.names))
            if there and model.when_predicted is None:
                yield (
                    f"The log's predictions already include {there[0]!r}. If they were made with "
                    "this patch in place, give the classifier's own, or no --prediction-column."
                )


def answer_warnings(answers: Answers) -> Iterator[str]:
    outcomes = answers.outcomes()
    if near := outcomes.lower().count(UNSETTLED):
        yield (
            f"Of the counted rows, {near:,} lie so near θ that another machine could decide them "
            "otherwise. They are not asked, and count against both bounds."
        )
    if seen := sum(map(str.isupper, outcomes)):
        yield (
            f"Of the counted rows, {seen:,} equal rows that made the model. They count against a "
            "bound, and never for it."
        )
    if answers.by_topic and not answers.given:
        yield "The sheets have no answers yet. Write yes or no under `correct`, and save as CSV."


def _how_many(outlook: LabelsNeeded, judged: AuditJudgement) -> str:
    likely, fewest = outlook.labels_needed, outlook.fewest
    if fewest is None:
        return "More labels cannot decide it: the requirement is too near what this log can show."
    if not judged.observed.counted:
        return f"It needs about {_labels(fewest)}, if every changed row turns out to be fixed."
    best = f"{fewest:,} if they are all fixed"
    if likely is None:
        return f"It needs thousands more labels if they go on as they began, and {best}."
    return f"It needs about {_labels(likely)}, if they go on as they began" + (
        f" ({best})." if fewest < likely else "."
    )


def _labels(count: int) -> str:
    return f"{count:,} more label{'s' * (count != 1)}"


def _rows(questions: Sequence[ChangedRow]) -> str:
    shown = ", ".join(str(each.entry.row) for each in questions[:8])
    more = f" and {len(questions) - 8:,} more" if len(questions) > 8 else ""
    return f"row{'s' * (len(questions) > 1)} {shown}{more}"
