"""An estimate of how a model's recall would grow with the number of its examples."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import betaincinv

from certify.base.arrays import Floats, Integers, repeats_earlier
from certify.base.errors import error_budget
from certify.base.workers import progress
from certify.files.copies import fingerprints
from certify.files.rows import Rows, view
from certify.gate.shares import calibration_share
from certify.jobs.check.legacy_rows import LegacyRows
from certify.models.model import Model
from certify.rates.binomial import calibration_rank, rows_needed
from certify.record.check import Settings
from certify.scoring.corrector import Corrector
from certify.scoring.episodes import Cast, Stage

_FEWEST_ROWS, _FEWEST_CLASSES = 25, 3
_SHOTS = (1, 2, 3, 5, 10, 20, 30, 50, 100, 200)
_TEST_ROWS, _AMPLE_ROWS = 20, 40
_EPISODES, _CLASSES, _ORIGIN_ROWS = 240, 30, 1000
_ENTRIES = 2**24  # of each array of rows that is held


@dataclass(frozen=True)
class Curve:
    """`recalls` has, for each number of shots, a sample of the recall that so many give."""

    source: Literal["examples", "legacy classes"]
    classes: int
    recalls: dict[int, Floats]


def learning_curve(
    model: Model, settings: Settings, counted: LegacyRows, examples: Floats, now: int
) -> Curve | str:
    """Draw supports of each size, place θ as the model's is, and measure recall on the other rows.

    The supports come from `examples`, rows of the new class. If those are few, labelled legacy
    classes play the new one. The feature space and the origin stay as they are. The present
    number of shots, `now`, is among the sizes. Without enough rows, say what is missing.
    """
    corrector, legacy, scores = model.corrector, model.legacy, counted.scores
    required, eta = settings.min_retention, error_budget(settings.confidence)
    rank = calibration_rank(len(scores), required, calibration_share(len(scores), required, eta))
    if rank is None or legacy is None:
        fewest = max(1, rows_needed(required, eta))
        return f"An estimate takes at least {fewest:,} legacy rows, to place θ."
    if not counted.ledger.counted.all():  # the rows that chose nothing; with groups, one from each
        legacy = view(legacy, np.flatnonzero(counted.ledger.counted))
    retention = calibrated = rank / (len(scores) + 1)  # its mean, after calibration
    for_gain = model.provenance and model.provenance.record.prevalence is not None
    if for_gain and model.theta is not None:
        retention = max(calibrated, (int((scores < model.theta).sum()) + 0.5) / (len(scores) + 1))
    examples = examples[~repeats_earlier(fingerprints(examples))]
    examples = examples[np.lexsort(examples.T[::-1])]  # so that their order cannot matter
    rng = np.random.default_rng(settings.seed)
    room = max(1000, _ENTRIES // max(corrector.width, corrector.space.embed(examples[:1]).shape[1]))
    wanted = int(np.clip(40 / (1 - retention), 4000, 40_000))
    picked = rng.choice(legacy.count, min(legacy.count, wanted, room), replace=False)
    if (len(picked) + 2) * (1 - calibrated) < 1:
        return f"The estimate reads {len(picked):,} legacy rows, too few to place so high a θ."
    classes = _stand_ins(legacy, room, rng) if len(examples) < _AMPLE_ROWS else {}
    codes, names = np.full(len(picked), -1), {0: ""}
    if classes and legacy.labels is not None:
        stand_ins = np.split(legacy.take(np.concatenate([*classes.values()])), len(classes))
        pools, codes = dict(zip(classes, stand_ins, strict=True)), legacy.labels.codes[picked]
        names = {code: legacy.labels.names[code] for code in classes}
    elif len(examples) >= _FEWEST_ROWS:
        pools = {0: rng.permutation(examples)[:400]}
    else:
        return (
            f"An estimate takes {_FEWEST_ROWS} examples of the new class (there are "
            f"{len(examples)}), or legacy labels with "
            f"{_FEWEST_CLASSES} classes of {_FEWEST_ROWS} rows."
        )
    size = min(map(len, pools.values()))
    shots = sorted(k for k in {*_SHOTS, now} if k <= size - max(_TEST_ROWS, size // 2))
    origin = rng.permutation(corrector.origin)[:_ORIGIN_ROWS]
    one_class = Corrector(corrector.space, corrector.support[corrector.groups == 0], origin)
    with np.errstate(all="ignore"):  # an episode without a direction misses every row
        stage = Stage(one_class, legacy.take(picked), codes, np.full(len(origin), -1), names)
        recalls = _recalls(stage, pools, shots, retention, rng)
    return Curve("legacy classes" if classes else "examples", len(pools), recalls)


def _stand_ins(legacy: Rows, room: int, rng: np.random.Generator) -> dict[int, Integers]:
    """Equally many row indices for each of some of the larger classes, by class code."""
    if legacy.labels is None:
        return {}
    codes = legacy.labels.codes
    sizes = np.bincount(codes)
    sizes[sizes > len(codes) / 2] = 0  # without such a class, too little traffic is left
    large = np.sort(sizes[sizes >= _FEWEST_ROWS])
    if len(large) < _FEWEST_CLASSES:
        return {}
    size = min(120, int(large[min(len(large) // 4, len(large) - _FEWEST_CLASSES)]))
    chosen = rng.permutation(np.flatnonzero(sizes >= size))[: min(_CLASSES, room // size)]
    return {int(c): rng.choice(np.flatnonzero(codes == c), size, replace=False) for c in chosen}


def _recalls(
    stage: Stage, pools: dict[int, Floats], shots: list[int], level: float, rng: np.random.Generator
) -> dict[int, Floats]:
    """An episode's supports are nested, and it tests them all on the same rows."""
    parts = []
    with progress("Trying other numbers of shots", len(pools)) as advance:
        for code, rows in pools.items():
            cast = Cast(stage, rows, code, len(rows))
            orders = np.array([rng.permutation(len(rows)) for _ in range(_EPISODES // len(pools))])
            played, tests = [cast.play(orders[:, :k], level) for k in shots], orders[:, shots[-1] :]
            fires = [np.take_along_axis(p.scores, tests, 1) > p.anchor[:, None] for p in played]
            parts.append(np.sum(fires, axis=2).T)
            advance(1)
    caught = np.concatenate(parts)
    # A few test rows leave recall uncertain, so take a draw from its Jeffreys posterior.
    luck = (rng.permutation(len(caught))[:, None] + 0.5) / len(caught)
    recalls = betaincinv(caught + 0.5, tests.shape[1] - caught + 0.5, luck)
    return dict(zip(shots, recalls.T, strict=True))
