"""Legacy rows that look like the new class. They push a calibrated θ up, and recall down.

They are a clump that scores like the examples and lies in the same direction, whatever its labels.
This is a heuristic, and it can only withdraw a bound.
"""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from certify.base.arrays import Floats, Integers
from certify.scoring.corrector import Corrector
from certify.scoring.episodes import gram, support_left_out, thinned
from certify.scoring.kernels import Linear
from certify.scoring.rivals import remoteness_of
from certify.scoring.space import Space

MOST_SUSPECTS = 10_000
LONE_EXAMPLE = 0.55  # how far a class's scores lie from traffic's toward its one example's
_FEWEST_HIGH = 3  # rows at hand; fewer have no mean direction to speak of
_LEAST_SHARE = 0.02  # of the rows that θ may fire on; fewer barely move it
_SAME_WAY, _OTHER_WAY = 0.94, 0.85  # cosines
_COMPARED = 96  # rows of each group


def find_suspects(
    corrector: Corrector, scores: Floats, rows: Floats, row_scores: Floats, retention: float
) -> Integers:
    """The positions of the legacy `scores` that look like the new class, highest first.

    `rows` are all of the legacy rows or a uniform sample, and `row_scores` are their scores.
    The caller ensures that the corrector has one new class.
    """
    none = np.empty(0, np.int64)
    if not len(row_scores):
        return none
    space, rivalled = corrector.space, remoteness_of(corrector.space)
    if rivalled or corrector.taught:
        # Legacy centres land on such rows and hide them, so they are counted without the centres.
        plain = Corrector(
            Space(Linear(), space.steps[:-1]) if rivalled else space, corrector.support
        )
        unmasked = plain.score(rows)
        share = len(find_suspects(plain, unmasked, rows, unmasked, retention)) / len(rows)
        return np.argsort(-scores, kind="stable")[: min(MOST_SUSPECTS, round(share * len(scores)))]
    bulk = float(np.median(row_scores))
    typical, high = _levels(corrector, bulk)
    count = np.count_nonzero(scores >= high)
    if typical <= bulk or count < max(5, _LEAST_SHARE * (1 - retention) * len(scores)):
        return none
    if not _resemble_the_examples(corrector, rows, row_scores, high):
        return none
    # About half of the class scores above `typical`, so this leaves room for as many again.
    most = min(MOST_SUSPECTS, 4 * np.count_nonzero(scores >= typical))
    found = np.flatnonzero(scores >= bulk + 0.6 * (typical - bulk))
    return found[np.argsort(-scores[found], kind="stable")[:most]]


def contamination_warning(suspects: int, labels: Sequence[str] = ()) -> str:
    """`labels` are the suspects' own, if the legacy rows have any."""
    count = (
        f"{'At least ' * (suspects == MOST_SUSPECTS)}{suspects:,} legacy row{'s' * (suspects > 1)}"
    )
    remedy = (
        "`certify check --suspects FILE`, remove only those that truly belong to it, and fit again."
    )
    if not labels:
        return (
            f"{count} {'look' if suspects > 1 else 'looks'} like the new class. Rows of it raise θ "
            f"and cost recall. List the suspects with {remedy}"
        )
    name, own = Counter(labels).most_common(1)[0]
    return (
        f"The examples are hard to tell from {count} with other labels, {own:,} of them {name!r}. "
        "If those labels are right, keep the rows, and expect a lower recall. If they may hide the "
        f"new class, list them with {remedy}"
    )


def _levels(corrector: Corrector, bulk: float) -> tuple[float, float]:
    """The new class's median score, and a higher one that other classes seldom reach."""
    D, shots = corrector.mean_norm, corrector.shots
    if shots == 1:  # one example shows nothing of its class's spread
        return bulk + LONE_EXAMPLE * (D - bulk), bulk + 0.65 * (D - bulk)
    typical = float(np.median(support_left_out(corrector, _COMPARED)))
    return typical, typical + (0.4 + 1 / shots) * max(D - typical, 0)


def _resemble_the_examples(corrector: Corrector, rows: Floats, scores: Floats, high: float) -> bool:
    """Whether the high rows are more than a neighbouring class, or the tail of ordinary traffic."""
    top = np.flatnonzero(scores >= high)
    if len(top) < _FEWEST_HIGH:
        return False
    ordinary = thinned(rows, 2 * _COMPARED)
    if _cosine(corrector, rows[thinned(top, _COMPARED)], ordinary) < _SAME_WAY:
        return False
    bulk, one_sigma, last = np.quantile(scores, [0.5, 0.8413, 0.97]).tolist()
    sigmas = (high - bulk) / (one_sigma - bulk) if one_sigma > bulk else math.inf
    normal_tail = math.erfc(sigmas / math.sqrt(2)) / 2
    if len(top) > 2 * normal_tail * len(scores):
        return True
    # If merely raised scores point the same way, as in a round cloud, the direction says nothing.
    raised = np.flatnonzero((scores >= one_sigma) & (scores <= last))
    return (
        len(raised) > 1
        and _cosine(corrector, rows[thinned(raised, _COMPARED)], ordinary) < _OTHER_WAY
    )


def _cosine(corrector: Corrector, rows: Floats, ordinary: Floats) -> float:
    """Between the means of the examples' class and of these rows', as seen from ordinary traffic.

    No row is paired with itself, so small groups get no extra length from their noise.
    """
    groups = (thinned(corrector.support, _COMPARED), rows, ordinary)
    products = gram(corrector.space, np.concatenate(groups))
    member = np.repeat(np.eye(3), [len(group) for group in groups], axis=0)
    sizes, own = member.sum(axis=0), products.diagonal() @ member
    pairs = np.outer(sizes, sizes) - np.diag(sizes)
    means = (member.T @ products @ member - np.diag(own)) / np.maximum(pairs, 1)
    if sizes[0] == 1:  # lend it the rows' spread
        means[0, 0] = own[0] - (own[1] / sizes[1] - means[1, 1])
    (examples, across), (_, others) = means[:2, :2] - means[:2, 2:] - means[2:, :2] + means[2, 2]
    if sizes[0] == 1:
        examples = max(examples, others)
    return across / math.sqrt(examples) / math.sqrt(others) if min(examples, others) > 0 else 0.0
