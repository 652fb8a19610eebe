"""What an audit tells its reader to do next, and what it warns of."""

from collections.abc import Iterator, Sequence

from certify.jobs.audit.answers import Answers, class_steps
from certify.jobs.audit.lineup import COUNTED_ROWS, within
from certify.jobs.audit.queue import ChangedRow, Queue
from certify.record.audit import BARE_NO, UNSETTLED, AuditJudgement, AuditRecall, LabelsNeeded

_FEWEST_WRONG = 5  # fewer are no reason to give up on a change
_FEW_GROUPS, _FEWEST_ROWS = 12, 7
_LONGER_LOG = "Audit a longer log, with a new sheet; that is a second try, with its own error rate."


def next_steps(
    judged: AuditJudgement, answers: Answers, outlook: LabelsNeeded | None
) -> Iterator[str]:
    if judged.verdict == "refuted":
        yield "Do not ship this change. Read the rows that broke."
    elif judged.doubts and judged.verdict == "undecided" and outlook is None:
        yield "No further label can help. Settle the doubt that the first warning names."
    elif outlook is not None:
        yield from _more_labels(judged, answers, outlook)
    if judged.verdict != "certified":
        yield from class_steps(answers)
    else:
        how = " with `certify export`" * bool(answers.queue.change.models)
        yield f"Ship it{how}, and audit a new log as traffic drifts."
    wrong = judged.observed.broken + judged.observed.neither
    failing = judged.verdict == "undecided" and wrong >= max(judged.observed.fixed, _FEWEST_WRONG)
    if failing:
        yield "No more than half of the answered rows are fixed, so the change may not help."
    if answers.queue.change.added and (failing or judged.verdict == "refuted"):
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
    elif outlook.fewest is None and outlook.labels_needed is None:
        yield f"{_how_many(outlook, judged)} {_LONGER_LOG}"
    else:
        yield _how_many(outlook, judged)
        needed = outlook.labels_needed or COUNTED_ROWS
        if len(later) < needed and judged.observed.changed <= COUNTED_ROWS:
            yield f"The log has only {len(later):,} more to label, so you may need a longer one."
        if blank := [each for each in later if each.topic in answers.by_topic]:
            yield f"Go on with the sheets that you have, from the top ({_rows(blank)})."
        else:
            yield "Get the next rows with `certify sample --answers SHEET`, or add `--ask`."
    for each in judged.classes:
        if each.required and each.verdict == "undecided" and each.changed < _FEWEST_ROWS:
            yield (
                f"Only {each.changed} rows of this log are changed to {each.name!r}, which is too "
                "few to show its gain."
            )
    groups, typical = answers.queue.traffic.groups, judged.typical_group
    if groups and typical and typical.verdict == "undecided" and groups.touched < _FEW_GROUPS:
        yield (
            f"The change touches only {groups.touched:,} of the groups in "
            f"{answers.queue.log.columns.group!r}, and a pass takes seven or more. If another "
            "column holds the units that were drawn, give it as --group-column; if each row is a "
            "draw of its own, give --independent-rows."
        )
    if skipped:
        yield (
            f"Some rows have no answer, though later ones do ({_rows(skipped)}): "
            "until it has one, each counts against both bounds."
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
    log = queue.log
    for source in log.cells.read:
        for part in source.left_out:
            yield f"Left out of {source.name or 'the log'}: {part}."
    if 4 * queue.traffic.seen_changed > queue.traffic.changed:
        yield (
            f"{queue.traffic.seen_changed:,} of the {queue.traffic.changed:,} changed rows made "
            "the model, as its examples or legacy rows, so their labels cannot show a gain. Give a "
            "log that `fit` did not have as --legacy."
        )
    change, answered = queue.change, {*queue.found.current.names}
    for model in change.added:
        earlier = model.provenance.record.after if model.provenance else ()
        if any(each.digest in earlier for each in change.dropped):
            yield (
                f"{model.name or 'The patch'} was fitted --after a patch of the --baseline, which "
                "this change removes. To keep that patch, give it as MODEL too."
            )
    differing = [*change.added, *change.dropped]
    for model, names in zip(differing, change.names(differing), strict=True):
        if (wanted := model.when_predicted) is not None and wanted not in answered:
            yield (
                f"The patch fires only where the classifier predicts {wanted!r}, and the log's "
                "predictions never do, so it changes nothing here."
            )
        there = sorted(set(names) & set(log.predictions.names if log.predictions else ()))
        if there and model.when_predicted is None:
            yield (
                f"The log's predictions already include {there[0]!r}, so those rows are no change. "
                "If they were made with this patch in place, give the classifier's own."
            )


def answer_warnings(
    answers: Answers, judged: AuditJudgement, recall: AuditRecall | None
) -> Iterator[str]:
    outcomes = answers.outcomes()
    counted = {id(answers.of(question)) for question, _ in answers.counted()}
    if waiting := sum(id(line) not in counted for line in answers.given):
        yield (
            f"{waiting:,} answers come after a stretch of rows that have none. They will count "
            "once those are answered, since rows count only in their order."
        )
    if answers.recall and recall is None:
        yield "Recall needs answers both on its own sheet and on one of a plain `certify sample`."
    if "repeats" in judged.doubts:
        different = len(outcomes) - len(within(answers.queue.traffic.repeats, len(outcomes)))
        yield (
            f"The {len(outcomes):,} counted rows hold only {different:,} different "
            "messages, which are too few if they are copies. Label more; or, if each row is a draw "
            "of its own and equal messages have one class, give --independent-rows."
        )
    if answers.unused:
        yield (
            f"{answers.unused:,} answers are for rows that the change does not alter here, or that "
            "are left out. They do not count."
        )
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
