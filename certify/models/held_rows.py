"""Which of the user's rows a file holds. An embedding can give away the text that it came from."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from certify.base.matching import occurs_in
from certify.files.fingerprints import fingerprints
from certify.scoring.corrector import Corrector
from certify.scoring.kernels import Linear
from certify.scoring.maps import MappedSpace
from certify.scoring.rivals import remoteness_of
from certify.scoring.space import Space

if TYPE_CHECKING:
    from certify.models.model import Model

_WHOSE = {
    "examples": "example{s} that the patch was built from",
    "legacy": "row{s} of legacy traffic",
}


def rows_in_export(models: Sequence["Model"]) -> dict[str, int]:
    """By kind. An explicit feature space needs only the means of the support and the origin."""
    counts: Counter[str] = Counter()
    for corrector in (model.corrector for model in models):
        counts += _in_space(corrector)
        if not corrector.space.explicit:
            counts += _anchors(corrector)
    return dict(counts)


def describe_export(models: Sequence["Model"]) -> str:
    held = "The file holds none of your rows."
    if counts := rows_in_export(models):
        held = (
            f"The kernel needs rows, so the file holds the embeddings of {_listed(counts)}. "
            "Guard it as you guard those rows."
        )
    elif any(np.bincount(model.corrector.groups).min() == 1 for model in models):
        held = "The file holds no row, but a class has one example, which its weights may reveal."
    return held + _small_means(models)


def rows_in_model_file(model: "Model") -> str:
    """What a model still holds when it is saved without its evidence."""
    counts = _anchors(model.corrector) | _in_space(model.corrector)  # landmarks are among them
    labels = ", with their labels" * (model.origin_labels is not None and "legacy" in counts)
    held = f"The file still holds the embeddings of {_listed(counts)}{labels}."
    held += _small_means([model])
    if "custom_rows" in model.corrector.space.arrays:
        return held
    if rows_in_export([model]):
        return f"{held} The kernel needs rows, so an export holds some too."
    return f"{held} `certify export` writes a file without those embeddings."


def _anchors(corrector: Corrector) -> Counter[str]:
    legacy = len(corrector.origin) if corrector.centre is None else 0  # a centre is their mean
    return Counter(examples=len(corrector.support), legacy=legacy)


def _in_space(corrector: Corrector) -> Counter[str]:
    space = corrector.space
    if step := remoteness_of(space):  # a counter-example is a centre of its own
        return Counter(legacy=int((step.counts == 1).sum()))
    if not isinstance(space, MappedSpace) or "nystroem_landmarks" not in space.arrays:
        return Counter()
    examples = Space(Linear(), space.before).embed(corrector.support)
    own = occurs_in(fingerprints(space.arrays["nystroem_landmarks"]), fingerprints(examples))
    return Counter(examples=int(own.sum()), legacy=int((~own).sum()))


def _small_means(models: Sequence["Model"]) -> str:
    """The mean of a few similar rows is no row, but it is close to each of them."""
    steps = filter(None, (remoteness_of(model.corrector.space) for model in models))
    sizes = [size for step in steps for size in step.counts if size > 1]
    if not sizes:
        return ""
    return (
        f" It holds {len(sizes):,} averages of similar legacy rows, "
        f"the smallest of {min(sizes):,.0f} rows."
    )


def _listed(counts: Mapping[str, int]) -> str:
    parts = (f"{n:,} {_WHOSE[kind].format(s='s' * (n > 1))}" for kind, n in counts.items())
    return " and ".join(parts)
