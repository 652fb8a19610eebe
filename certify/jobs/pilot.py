"""A model's rows, read as a pilot study: its counts, and how recall grows with the shots."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from certify.base.arrays import Floats, Integers, repeats_earlier
from certify.base.errors import InputError, error_budget
from certify.base.workers import Workers, progress
from certify.files.fingerprints import fingerprints
from certify.files.rows import Rows
from certify.gate.groups import one_per_group
from certify.jobs.check.legacy_rows import LegacyRows, observe_legacy
from certify.jobs.check.new_rows import NewRows, observe_patch
from certify.jobs.views import view
from certify.models.model import Model
from certify.rates.binomial import calibration_rank, rate_lower, rows_needed
from certify.record.settings import Settings
from certify.scoring.corrector import Corrector
from certify.scoring.stage import Cast, Stage

_FEWEST_ROWS, _FEWEST_CLASSES = 25, 3
_SHOTS = (1, 2, 3, 5, 10, 20, 30, 50, 100, 200)
_TEST_ROWS, _AMPLE_ROWS = 20, 40
_EPISODES, _CLASSES, _ORIGIN_ROWS = 240, 30, 1000
_ENTRIES = 2**24  # of each array of rows that is held


@dataclass(frozen=True)
class Curve:
    """`recalls` is episodes × shots. A column is a sample of the recall that so many shots give."""

    source: Literal["examples", "legacy classes"]
    classes: int
    shots: list[int]
    recalls: Floats


def learning_curve(
    corrector: Corrector, examples: Floats, legacy: Rows, retention: float, now: int, seed: int
) -> Curve | str:
    """Draw supports of each size, set θ at `retention`, and measure recall on the other rows.

    The supports come from `examples`, distinct rows of the new class. If those are few, labelled
    legacy classes play the new one. The feature space and the origin stay as they are. The
    present number of shots, `now`, is among the sizes. Without enough rows, say what is missing.
    """
    rng = np.random.default_rng(seed)
    room = max(1000, _ENTRIES // max(corrector.width, corrector.space.embed(examples[:1]).shape[1]))
    wanted = int(np.clip(40 / (1 - retention), 4000, 40_000))
    picked = rng.choice(legacy.count, min(legacy.count, wanted, room), replace=False)
    if (len(picked) + 2) * (1 - retention) < 1:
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
    return Curve("legacy classes" if classes else "examples", len(pools), shots, recalls)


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
) -> Floats:
    """An episode's supports are nested, and it tests them all on the same rows."""
    from scipy.special import betaincinv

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
    return betaincinv(caught + 0.5, tests.shape[1] - caught + 0.5, luck)


class Pilot(NamedTuple):
    """`label` names the new class with the lowest bound, and the fields after it are its own."""

    legacy: LegacyRows
    new: NewRows
    grouped: bool
    warnings: tuple[str, ...]
    label: str
    shots: int  # with groups, one for each
    held_out: int
    curve: Curve | str


def run_pilot(model: Model, settings: Settings, workers: Workers) -> Pilot:
    if model.when_predicted is not None:
        raise InputError(
            "The model is an error patch, which answers for its net gain and not for recall. "
            "Run `certify check`, which counts the rows that it fixes and breaks."
        )
    legacy = observe_legacy([model], model.legacy, settings, workers, for_transfer=False)
    new = observe_patch([model], 0, model.new, legacy.theta, settings)
    eta = error_budget(settings.confidence)
    bounds = [rate_lower(c.successes, c.trials, eta) if c else 0 for c in new.counts.values()]
    weakest = int(np.argmin(bounds))
    own = model.corrector.groups == weakest
    support, held_out = (
        model.corrector.support[own],
        new.rows[~new.repeats & (new.classes == weakest)],
    )
    if model.support_groups is not None:
        support = support[one_per_group(model.support_groups[own])]
    return Pilot(
        legacy,
        new,
        grouped=bool(legacy.grouping or new.groupings or model.support_groups is not None),
        warnings=_warnings(model, legacy, new),
        label=list(new.counts)[weakest],
        shots=len(support),
        held_out=len(held_out),
        curve=_curve(model, settings, legacy, np.concatenate([support, held_out]), len(support)),
    )


def _curve(
    model: Model, settings: Settings, legacy: LegacyRows, examples: Floats, now: int
) -> Curve | str:
    required, eta = settings.min_retention, error_budget(settings.confidence)
    rank, traffic = calibration_rank(len(legacy.scores), required, eta), model.legacy
    if rank is None or traffic is None:
        fewest = max(1, rows_needed(required, eta))
        return f"An estimate takes at least {fewest:,} legacy rows, to place θ."
    if legacy.held_out is not None:  # the rows that chose nothing; with groups, one from each
        traffic = view(traffic, np.flatnonzero(legacy.held_out))
    examples = examples[~repeats_earlier(fingerprints(examples))]
    examples = examples[np.lexsort(examples.T[::-1])]  # so that their order cannot matter
    retention = rank / (len(legacy.scores) + 1)  # its mean, after calibration
    return learning_curve(model.corrector, examples, traffic, retention, now, settings.seed)


def _warnings(model: Model, legacy: LegacyRows, new: NewRows) -> tuple[str, ...]:
    warnings = [*model.warnings, *legacy.warnings, *new.warnings]
    record = model.provenance and model.provenance.record
    if model.theta is None and legacy.theta is not None:
        warnings.append("The model has no `theta`, so the plan uses one calibrated on its rows.")
    if record and record.space_saw_legacy:
        warnings.append("The table of θ holds only if your feature map saw none of these rows.")
    if record and record.prevalence is not None:
        warnings.append(
            "θ was placed for gain, but the estimate of shots puts it where retention requires. "
            "Expect a lower recall than that estimate."
        )
    return tuple(warnings)
