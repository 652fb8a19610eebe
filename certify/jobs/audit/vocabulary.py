"""Whether two answers that differ as text also differ as classes.

Names of one plain form are one class. A name that wraps another class's, or a column that renames
the other's classes, is refused. What is left cannot be told from the text: a current answer that
nothing shows to be a class may be retired, or be another's spelling, so it earns no gain.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, product

import numpy as np

from certify.base.arrays import Labels
from certify.base.errors import InputError
from certify.files.classes import (
    NO_ANSWER,
    Classes,
    answer_column,
    class_counts,
    is_numeral,
    plain_form,
    renamed,
    require_one_spelling,
    spellings,
    spellings_among,
    two_spellings,
)
from certify.files.log import Log
from certify.files.values import label_text
from certify.jobs.audit.changes import legacy_classes
from certify.models.model import Model
from certify.models.stack import class_names

Counts = Counter[str]
Moves = Counter[tuple[str, str]]  # how many rows go from one answer to another

# What sets a class off from the text around it, and is rare within a class's name.
_MARK = re.compile(r"[^\w\s./&+#'-]|[\r\n]|\.\s|(?:^|\s)[#-]+\s")
_ID = re.compile(r"(label|class|cluster)?\d+")  # of a plain form
_CATCH_ALL = re.compile(r"others?|unknown|none|misc(ellaneous)?|fallback|oos|outofscope|nomatch")
_FEWEST_MOVED = 3  # fewer rows show no habit of a column
_FEWEST_MIXED = 10  # with fewer each way, two classes that are merely close may mix by chance


def reconciled(
    log: Log, models: Sequence[Model], declared: Sequence[str]
) -> tuple[Log, Labels | None]:
    """The log with one name for each class, and its true classes."""
    mended = [model.when_predicted for model in models if model.when_predicted]
    own = [*mended, *chain(*class_names(models))]
    *answers, truth = _one_name_each(log, own, legacy_classes(models), declared)
    for column in filter(None, (log.predictions, log.candidates)):
        # In service an error patch compares the answer as text, so here it must too.
        require_one_spelling([*mended, *spellings_among(column.names, mended)], declared)
    return replace(log, predictions=answers[0], candidates=answers[1]), truth


def known_classes(
    columns: Sequence[Labels | None], models: Sequence[Model], declared: Sequence[str]
) -> Classes:
    """`columns` hold the current answers, any new ones beyond the patches', and the true classes.

    "*" declares every answer a class.
    """
    outputs, taught = [*chain(*class_names(models))], legacy_classes(models)
    mended = [model.when_predicted for model in models if model.when_predicted]
    old, new, truth = columns
    before, after = class_counts(old), class_counts(new)
    names = {*before, *after, *outputs, *taught, *declared} - {"*"}
    real = {*class_counts(truth), *outputs, *mended, *taught, *declared}
    if "*" in declared:
        real |= {*names, NO_ANSWER}
    if old is None:
        require_one_spelling([*outputs, *spellings_among(taught, outputs)], declared)
        return Classes(names)
    if new is None:
        lone = before.keys() - real
        _require_unwrapped(names, real, lone, Counter())
        _require_no_common_wrapper(lone, outputs, before)
        unsure = lone if taught else set()
        old_news = {name for name in outputs if name in taught or mended}
        doubted = [(a, b) for a in unsure for b in outputs if b in old_news or _wrapper(a, b)]
    else:
        moves, lone = _moves(old, new), before.keys() ^ after.keys()
        _require_unwrapped(names, real, lone, moves)
        _require_not_renamed(before, after, moves, real)
        _require_told_apart(before, moves, real)
        unsure = {a for a in before.keys() - real if after[a] * (2 if truth else 10) < before[a]}
        doubted = [
            (a, b)
            for a, b in _likeliest_spellings(moves)
            if a in unsure and (not _is_catch_all(a, b) if before[b] else not after[a])
        ]
        # A patch's class that gives way to a new name may only have been renamed.
        gone = {a for a in outputs if not after[a] and "*" not in declared} - {*declared}
        gone -= class_counts(truth).keys()
        doubted += [(a, b) for a, b in moves if a in gone and not before[b]]
    if NO_ANSWER not in real:  # it may only not have been logged
        doubted += [(NO_ANSWER, name) for name in (*after, *outputs)]
    # A label that is far commoner than that answer may mean "not labelled", as −1 often does.
    common = {a for a, n in class_counts(truth).items() if n > 2 * max(before[a], after[a], 2)}
    unsure |= set() if "*" in declared else common - {*outputs, *declared}
    return Classes(names | ({NO_ANSWER} & real), unsure, doubted)


def _one_name_each(
    log: Log, own: Sequence[str], taught: set[str], declared: Sequence[str]
) -> list[Labels | None]:
    """The current answers, the new ones and the labels. The patches' `own` spelling is kept."""
    roles = log.columns.prediction, log.columns.candidate, log.columns.label
    columns = [answer_column(log.cells, name, verbatim=True) if name else None for name in roles]
    counts = [class_counts(column) for column in columns]
    commonest = (name for name, _ in (counts[0] + counts[1]).most_common())
    kept = dict.fromkeys([*own, *declared, *sorted(taught)])
    names: dict[str, str] = {}
    for alike in spellings([*kept, *commonest, *counts[2]]).values():
        if not _are_distinct(alike, [*counts, Counter([*{*own, *taught}])], declared):
            names |= dict.fromkeys(alike, alike[0] if alike[0] in kept else label_text(alike[0]))
    return [column and renamed(column, names) for column in columns]


def _are_distinct(alike: Sequence[str], columns: Sequence[Counts], declared: Sequence[str]) -> bool:
    """Names of one form are one class, unless the columns keep them apart."""
    if len(alike) == 1 or set(alike) & set(declared):
        return len(set(alike) & set(declared)) > 1
    if all(map(is_numeral, alike)):
        held = [names for each in columns if len(names := [a for a in alike if each[a]]) > 1]
        if len(held) == 1 and len({name.removesuffix(".0") for name in held[0]}) > 1:
            raise two_spellings(*held[0][:2])
        return len(held) > 1
    usual = [
        {re.sub(r"^\W+|\W+$", "", name): name for name in alike if 5 * each[name] >= max(total, 5)}
        for each in columns
        if (total := sum(each[name] for name in alike))
    ]
    if len(rivals := [names for names in usual if len(names) > 1]) > 1:
        raise two_spellings(*[*rivals[0].values()][:2])
    return False


def _moves(old: Labels, new: Labels) -> Moves:
    moves: Moves = Counter()
    for start in range(0, len(old), 2**20):
        run = slice(start, start + 2**20)
        pairs = old.codes[run].astype(np.int64) * len(new.names) + new.codes[run]
        for pair, count in zip(*np.unique(pairs, return_counts=True), strict=True):
            first, second = divmod(int(pair), len(new.names))
            moves[old.names[first], new.names[second]] += int(count)
    return Counter({(a, b): n for (a, b), n in moves.items() if a != b and NO_ANSWER not in (a, b)})


def _likeliest_spellings(moves: Moves) -> list[tuple[str, str]]:
    """An answer can stand for only one class: where most of its rows go, or one that it holds."""
    chief = {first: second for (first, second), _ in reversed(moves.most_common())}
    return [(a, b) for a, b in moves if chief[a] == b or _wrapper(a, b)]


def _is_catch_all(name: str, other: str) -> bool:
    """An answer such as `unknown` is no spelling of a class that means something."""
    first, second = (bool(_CATCH_ALL.fullmatch(plain_form(each))) for each in (name, other))
    return first and not second


def _require_unwrapped(names: set[str], real: set[str], lone: set[str], moves: Moves) -> None:
    """Refuse `Answer: refund` beside `refund`, but not `card_arrival` beside `card`.

    A wrapper gives itself away by marks that the columns' common classes lack, or by standing
    around several classes. `lone` names are in one column only.
    """
    usual = {mark for name in names - lone for mark in _MARK.findall(name)}
    wrapped = defaultdict(set)
    for name, inner in _suspects(names, moves):
        if (name in real and inner in real) or not (wrapper := _wrapper(name, inner)):
            continue
        marks, apart = set(_MARK.findall(wrapper.replace("\0", "x"))), {name, inner} & lone
        if apart and (
            marks - usual or wrapper == "\0s" or wrapper.count(" ") > 2 > len(inner.split())
        ):
            raise two_spellings(name, inner)
        if moves[name, inner] + moves[inner, name] and (apart or marks or wrapper.count(" ") > 2):
            wrapped[wrapper].add(inner)
            if len(wrapped[wrapper]) > 1:
                raise two_spellings(name, inner)


def _require_no_common_wrapper(lone: set[str], outputs: Sequence[str], column: Counts) -> None:
    """Refuse `intent_refund` beside a patch's `refund`, where most answers begin with `intent_`."""
    for name, inner in product(sorted(lone), outputs):
        if wrapper := _wrapper(name, inner):
            start, _, end = wrapper.partition("\0")
            alike = [
                a for a in map(str.casefold, column) if a.startswith(start) and a.endswith(end)
            ]
            if 2 * len(alike) > max(2, len(column)):
                raise two_spellings(name, inner)


def _require_told_apart(before: Counts, moves: Moves, real: set[str]) -> None:
    """Refuse two spellings that both columns use, so that rows go to and fro between them.

    One sign is that a name holds the other. Another is that the columns agree on the pair, but
    hardly more than by chance on which of the two it is. It takes both, or one on most classes.
    """
    stay = before.copy()
    for (a, _), count in moves.items():
        stay[a] -= count
    held, mixed = [], []
    for a, b in _likeliest_spellings(moves):
        there, back = moves[a, b], moves[b, a]
        if not back or {a, b} <= real or 2 * there <= before[a] - stay[a]:
            continue
        short, long = sorted(map(plain_form, (a, b)), key=len)
        holds = short in long and not long.replace(short, "", 1).isdigit()
        closed = stay[a] + stay[b] + there + back > 0.75 * (before[a] + before[b])
        mixes = closed and min(there, back) >= _FEWEST_MOVED
        mixes &= stay[a] * stay[b] < 3 * there * back
        if holds and mixes and len(before) > 3 and min(there, back) >= _FEWEST_MIXED:
            raise two_spellings(a, b)
        held += [a, b] * holds
        mixed += [a, b] * mixes
    for names, share in ((held, 0.9), (mixed, 0.5)):
        if len({*names}) > 3 and sum(before[a] for a in {*names}) > share * before.total():
            raise two_spellings(*names[:2])


def _suspects(names: set[str], moves: Moves) -> Iterator[tuple[str, str]]:
    """Pairs of a name and a class that it may hold: rows move between them, or marks set it off."""
    by_form = spellings(sorted(names))
    for name in sorted(names):
        for part in _MARK.split(name):
            yield from ((name, inner) for inner in by_form.get(plain_form(part.strip()), ()))
    for first, second in moves:
        yield (first, second) if len(first) > len(second) else (second, first)


def _wrapper(name: str, inner: str) -> str | None:
    """The text of `name` around the words of `inner`, with a NUL in their place."""
    words = re.findall(r"[^\W_]+", inner.casefold())
    if not words or words[0] not in name.casefold() or plain_form(name) == plain_form(inner):
        return None
    pattern = r"(?<![^\W_])" + r"[\W_]*".join(words) + r"(?=s$|[\W_]|$)"
    wrapper, found = re.subn(pattern, "\0", name.casefold(), count=1)
    return wrapper if found else None


def _require_not_renamed(before: Counts, after: Counts, moves: Moves, real: set[str]) -> None:
    """Refuse ids among names, a true class under a new name, or a twin for most of the classes."""
    ids = {name for name in before + after if _ID.fullmatch(plain_form(name))}
    strays = set() if any(before[name] and after[name] for name in ids) else ids - real
    for (a, b), count in moves.most_common():
        replaced = a in real and b not in real and not (after[a] or before[b])
        if (strays & {a, b} and not {a, b} <= ids) or (replaced and 2 * count > max(before[a], 5)):
            raise two_spellings(a, b)
    back = Counter({(b, a): count for (a, b), count in moves.items()})
    # Adding a class or two beside a few old ones is common, so the new column is allowed more.
    for own, other, steps, fewest, share in (
        (before, after, moves, 2, 0.5),
        (after, before, back, 3, 0.75),
    ):
        twins = {
            b: a
            for (a, b), count in reversed(steps.most_common())
            if not other[a] and not {a, b} <= real
            if 2 * count > own[a] and (count >= _FEWEST_MOVED or not own[b])
        }
        if len(twins) >= fewest and sum(other[b] for b in twins) > share * other.total():
            shown = ", and ".join(f"{a[:60]!r} with {b[:60]!r}" for b, a in [*twins.items()][-2:])
            raise InputError(
                f"The two columns seem to name their classes differently: they pair {shown}. Spell "
                "each class in one way; if they are all different classes, give --known-class '*'."
            )
