"""Which of the user's rows a file holds. An embedding can give away the text that it came from."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from certify.base.arrays import occurs_in
from certify.files.copies import fingerprints
from certify.scoring.corrector import Corrector
from certify.scoring.kernels import Linear
from certify.scoring.rivals import remoteness_of
from certify.scoring.space import Space

_ALIKE = 2.0**-10  # of D: copies that were encoded again, or saved in half precision, are nearer
_WHOSE = {
    "examples": "example{s} that the patch was built from",
    "legacy": "row{s} of legacy traffic",
    "taught": "row{s} of the log that taught it, or average{s} of a few legacy rows",
}


def rows_in_export(correctors: Sequence[Corrector]) -> dict[str, int]:
    """By kind: the rows that the kernel needs, and those that can be read off the weights."""
    held = (_needed(corrector) | _lone_examples(corrector) for corrector in correctors)
    return dict(sum(held, Counter[str]()))


def describe_export(correctors: Sequence[Corrector]) -> str:
    means = _small_means(correctors)
    if counts := rows_in_export(correctors):
        return (
            f"{_cause(correctors)}, so the file holds the embeddings of {_listed(counts)}. "
            f"Guard it as you guard those rows.{means}"
        )
    return f"The file holds none of your {'examples' if means else 'rows'}.{means}"


def rows_in_model_file(corrector: Corrector, labelled: bool) -> str:
    """What a model still holds when it is saved without its evidence."""
    counts = _anchors(corrector) | _in_space(corrector)  # landmarks are among them
    labels = ", with their labels" * (labelled and "legacy" in counts)
    held = f"The file still holds the embeddings of {_listed(counts)}{labels}."
    held += _small_means([corrector])
    if "custom_rows" in corrector.space.arrays:
        return held
    if rows_in_export([corrector]):
        return f"{held} {_cause([corrector])}, so an export holds some too."
    return f"{held} `certify export` writes a file without those embeddings."


def _cause(correctors: Sequence[Corrector]) -> str:
    causes = {
        "the kernel needs rows": _needed,
        "the weights may reveal a class's only different example": _lone_examples,
    }
    found = (why for why, rows in causes.items() if any(rows(each).total() for each in correctors))
    return " and ".join(found).capitalize()


def _needed(corrector: Corrector) -> Counter[str]:
    """An explicit feature space needs only the means of the support and the origin."""
    return _in_space(corrector) + (Counter() if corrector.space.explicit else _anchors(corrector))


def _lone_examples(corrector: Corrector) -> Counter[str]:
    """One for each class whose mean is an example, as it has no other or only copies of it."""
    if not corrector.space.explicit:
        return Counter()
    lone = 0
    for group, length in enumerate(corrector.projection.mean_norm):
        features = corrector.space.embed(corrector.support[corrector.groups == group])
        lone += bool(np.linalg.norm(features - features[0], axis=1).max() <= _ALIKE * length)
    return Counter(examples=lone)


def _anchors(corrector: Corrector) -> Counter[str]:
    legacy = len(corrector.origin) if corrector.centre is None else 0  # a centre is their mean
    taught = len(corrector.taught.rows) if corrector.taught else 0
    return Counter(examples=len(corrector.support), legacy=legacy, taught=taught)


def _in_space(corrector: Corrector) -> Counter[str]:
    space = corrector.space
    if step := remoteness_of(space):  # a counter-example is a centre of its own
        return Counter(legacy=int((step.counts == 1).sum()))
    if space.before is None or "nystroem_landmarks" not in space.arrays:
        return Counter()
    examples = Space(Linear(), space.before).embed(corrector.support)
    own = occurs_in(fingerprints(space.arrays["nystroem_landmarks"]), fingerprints(examples))
    return Counter(examples=int(own.sum()), legacy=int((~own).sum()))


def _small_means(correctors: Sequence[Corrector]) -> str:
    """The mean of a few similar rows is close to each, and a model does not say if they differ."""
    steps = filter(None, (remoteness_of(corrector.space) for corrector in correctors))
    sizes = [size for step in steps for size in step.counts if size > 1]
    if not sizes:
        return ""
    return (
        f" It holds {len(sizes):,} averages of similar legacy rows, "
        f"the smallest of {min(sizes):,.0f} rows. An average of copies of one message is that "
        "message, so guard the file if your traffic repeats private text."
    )


def _listed(counts: Mapping[str, int]) -> str:
    parts = (f"{n:,} {_WHOSE[kind].format(s='s' * (n > 1))}" for kind, n in counts.items())
    return " and ".join(parts)
