"""Two spellings of a class are no fix and no break, and a strange label never helps a change."""

import json

import numpy as np
import pytest
from audit_logs import COLUMNS, embedded, labelled, patch, write

import certify
from certify import Columns, InputError

NAMES = ("refund", "card_arrival", "billing", "delivery")


def change(fixed=10, broken=60, names=NAMES, rows=600):
    rng = np.random.default_rng(0)
    gold = rng.integers(len(names), size=rows)
    wrong, turn = (gold + rng.integers(1, len(names), rows)) % len(names), rng.permutation(rows)
    old = np.where(turn < fixed, wrong, gold)
    new = np.where((fixed <= turn) & (turn < fixed + broken), wrong, gold)
    columns = {"old": old, "new": new, "gold": gold}
    return {key: [names[code] for code in codes] for key, codes in columns.items()}


def respelt(log, column, spell, tenths=10):
    return log | {column: [spell(a) if at % 10 < tenths else a for at, a in enumerate(log[column])]}


def audited(log, classes=(), **flags):
    return certify.audit(log=log, **COLUMNS, columns=Columns("gold", classes=classes), **flags)


def by_sheet(log, plain=None, **flags):
    """The labeller says yes wherever the new answer means the true class."""
    plain, log = plain or log, {key: log[key] for key in ("old", "new")}
    sheet = certify.sample(log=log, **COLUMNS, rows=600)
    for line in sheet:
        line["correct"] = plain["new"][line["row"]] == plain["gold"][line["row"]]
    return certify.audit(log=log, **COLUMNS, answers=sheet, **flags)


def verdict(audit, *arguments, **flags):
    try:
        return audit(*arguments, **flags).verdict
    except InputError as error:
        return "refused" if "--known-class" in str(error) else error


def wide(name):
    return "".join(chr(ord(letter) + 0xFEE0) for letter in name)


STYLES = [str.upper, str.title, wide, lambda name: name.replace("_", " ")]
STYLES += [form.format for form in ("{}.", '"{}"', " {}\n", "**{}**", "['{}']", "\u200b{}")]
WRAPPERS = ("Label: {}", "The intent is {}", "intent {}", "__label__{}", "<a>{}</a>", "{}</s>")
WRAPPERS += ("{} (0.93)", "b'{}'", "{}\nIt asks for that.", "{}s", "{}_v2", "{} ✅", "Intent.{}")
DISGUISES = [form.format for form in WRAPPERS] + [
    lambda name: json.dumps({"intent": name}),
    lambda name: str(NAMES.index(name)),
    lambda name: f"LABEL_{NAMES.index(name)}",
    lambda name: name[:4],
    lambda name: name[::-1],
]


@pytest.mark.parametrize("spell", STYLES, ids=lambda spell: spell("card_arrival"))
def test_a_style_changes_nothing(spell):
    plain = audited(log := change())
    assert plain.verdict == "refuted"
    for column, tenths in (("old", 10), ("old", 3), ("new", 10), ("gold", 3)):
        assert audited(respelt(log, column, spell, tenths)).observed == plain.observed


@pytest.mark.parametrize("spell", DISGUISES, ids=lambda spell: spell("card_arrival"))
def test_a_disguised_column_is_refused(spell):
    for column, tenths in (("old", 10), ("old", 3), ("new", 10), ("new", 3)):
        assert verdict(by_sheet, respelt(change(), column, spell, tenths), change()) == "refused"
    assert verdict(audited, respelt(change(), "gold", spell)) == "refused"


@pytest.mark.parametrize("other", ["7", "money back", "refnd", "Answer: refund", "isRefund"])
def test_one_class_under_another_name_neither_passes_harm_nor_refutes_help(other):
    def spell(name):
        return other if name == "refund" else name

    for tenths in (10, 3):
        log = respelt(change(), "old", spell, tenths)
        assert verdict(audited, log, min_gain=-0.02) in ("refused", "undecided", "refuted")
        assert verdict(by_sheet, log, min_gain=-0.02) in ("refused", "undecided", "refuted")
    assert verdict(audited, respelt(change(60, 10), "new", spell)) == "refused"


def test_a_few_ids_among_two_names_are_refused():
    plain = change(names=("good", "bad"))
    log = respelt(plain, "new", lambda name: str(int(name == "good")), 3)
    assert verdict(by_sheet, log, plain) == "refused"


@pytest.mark.parametrize("spell", [lambda n: n == "1", float, "{}.00".format, "0{}".format])
def test_numbers_and_truth_values(spell):
    log = change(names=("0", "1"))
    assert audited(respelt(log, "old", spell)).observed == audited(log).observed


def test_numbers_that_a_text_column_keeps_apart_are_two_classes():
    seen = audited(change(names=("310.0", "310.00"))).observed
    assert (seen.changed, seen.fixed, seen.broken) == (70, 10, 60)


def test_a_capital_letter_earns_no_yes():
    assert by_sheet(respelt(change(), "new", str.title), change()).observed.changed == 70


@pytest.mark.parametrize("label", ["-1", "unlabelled", "TODO", "3"])
@pytest.mark.parametrize("min_gain", [0, -0.02])
def test_labels_that_match_nothing_never_help(label, min_gain):
    log = change(30, 45)
    hides = [old == gold != new for old, new, gold in zip(*log.values(), strict=True)]
    log["gold"] = [label if hide else gold for hide, gold in zip(hides, log["gold"], strict=True)]
    assert verdict(audited, log, min_gain=min_gain) in ("refused", "undecided")


@pytest.mark.parametrize(
    ("names", "mangled"),
    [
        (("1.10", "1.1", "2.5"), {"1.10": "1.1"}),
        (("1-2", "3-4", "new"), {"1-2": "02-Jan", "3-4": "04-Mar"}),
        (("True", "False"), {"True": "WAHR", "False": "FALSCH"}),
        (("επιστροφή", "退款", "new"), {"επιστροφή": "?????????", "退款": "??"}),
    ],
)
def test_classes_that_a_spreadsheet_changed_are_refused(tmp_path, names, mangled):
    log = change(14, 46, names)
    truth, log = log.pop("gold"), log
    lines = labelled(certify.sample(log=log, **COLUMNS, rows=60), truth)
    lines = [{key: mangled.get(cell, cell) for key, cell in line.items()} for line in lines]
    with pytest.raises(InputError, match=r"has become|lost letters"):
        certify.audit(log=log, **COLUMNS, answers=write(tmp_path / "s.csv", lines))


def moved(old, new, rows=40):
    """The change mends these rows, and does nothing else."""
    log = change(0, 0)
    new = (list(new) * rows)[:rows]
    return {"old": log["old"] + [old] * rows, "new": log["new"] + new, "gold": log["gold"] + new}


@pytest.mark.parametrize(
    "log",
    [
        change(60, 10),
        moved("billing", ["lost_card"]),
        moved("billing", ["lost_card", "stolen_card"]),
        moved("refund", ["refund_status"]),
        moved("card_arrival", ["card"]),
        moved("accounts", NAMES),
        moved("accounts", ["open_account", "close_account"]),
        moved("unknown", ["refund"]),
        change(60, 10, ("0", "1", "2", "other")),
        change(60, 10, ("A", "A-", "A+", "C", "C++", "C#")),
    ],
    ids=lambda log: f"{log['old'][-1]} to {log['new'][-1]}",
)
def test_an_honest_change_needs_no_flag(log):
    assert (audited(log).verdict, by_sheet(log).verdict) == ("certified", "certified")


def test_a_class_that_is_merged_whole_cannot_be_told_from_a_synonym():
    doubted = audited(log := moved("money back", ["refund"]))
    assert doubted.verdict == "undecided"
    assert "--known-class 'money back'" in " ".join(doubted.next_steps)
    assert audited(log, ["money back"]).verdict == "certified"


@pytest.mark.parametrize("nothing", ["", None, " ", "nan"])
def test_an_empty_new_answer_is_a_wrong_one(nothing):
    log = change(60, 0)
    log["new"][log["old"].index("refund")] = nothing
    for seen in (audited(log).observed, by_sheet(log).observed):
        assert (seen.changed, seen.fixed, seen.broken) == (61, 60, 1)


@pytest.mark.parametrize("spell", [str.upper, "{}.".format, "Label: {}".format])
def test_a_patch_earns_nothing_where_the_classifier_was_right_in_other_letters(spell):
    log, truth = embedded()
    log["old"] = list(map(spell, truth))

    def audit():
        given = {"log": log, "prediction_column": "old"}
        lines = labelled(certify.sample(patch(), **given), truth, "correct")
        return certify.audit(patch(), **given, answers=lines)

    assert verdict(audit) in ("refused", "refuted", "undecided")


@pytest.mark.parametrize("column", ["legacy_labels", "legacy_predictions"])
@pytest.mark.parametrize("spell", [str.upper, "{}.".format, "Label: {}".format, ord])
def test_the_check_of_an_error_patch_refuses_two_spellings(column, spell):
    log, truth = embedded(600)
    rows = {
        "legacy": np.stack(log.embedding),
        "legacy_labels": truth,
        "legacy_predictions": log.old,
    }
    rows[column] = list(map(spell, rows[column]))
    with pytest.raises(InputError, match="--known-class"):
        certify.check(patch(when_predicted="a", target="c"), **rows)


@pytest.mark.parametrize(
    "spell",
    [
        "__label__{}".format,
        "{} request".format,
        lambda name: name[:5],
        dict(zip(NAMES, "ABCD", strict=True)).get,
        lambda name: name.replace("refund", "refund request"),
    ],
)
def test_both_columns_use_both_spellings(spell):
    plain, rng = change(), np.random.default_rng(1)
    log = {key: [spell(a) if rng.random() < 0.4 else a for a in plain[key]] for key in plain}
    assert verdict(by_sheet, log, plain) == "refused"


@pytest.mark.parametrize(
    "names",
    [
        ("spam", "not_spam"),
        ("very_negative", "negative", "neutral", "positive", "very_positive"),
        ("calendar", "calendar_update", "reminder", "reminder_update", "weather"),
    ],
)
def test_classes_that_hold_one_another_and_are_often_confused_pass(names):
    rng = np.random.default_rng(0)
    gold = rng.integers(len(names), size=900)
    near = np.array([1, 0, 2, 4, 3] if "neutral" in names else [1, 0, 3, 2, 4])[gold]
    codes = (np.where(rng.random(900) < wrong, near, gold) for wrong in (0.3, 0.08, 0))
    columns = ([names[code] for code in each] for each in codes)
    assert by_sheet(dict(zip(("old", "new", "gold"), columns, strict=True))).verdict == "certified"


def test_a_patch_whose_class_the_classifier_gives_with_its_usual_prefix():
    log, truth = embedded()
    with pytest.raises(InputError, match="'intent_c' and 'c'"):
        certify.sample(patch(), log=log.assign(predicted=[f"intent_{name}" for name in truth]))


def test_a_mark_for_no_label_that_is_also_a_rare_answer_never_helps():
    log = change(fixed=30, broken=50, names=("0", "1", "2", "3"))
    log["gold"] = [a if a == b else "-1" for a, b in zip(log["gold"], log["new"], strict=True)]
    result = audited({key: [*column, "-1"] for key, column in log.items()})
    assert (result.verdict, result.observed.neither) == ("undecided", 0)
