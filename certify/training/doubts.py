"""Signs that rows are not what a bound assumes: independent, unpicked, and embedded alike.

These are heuristics, measured in reports/doubts.md. One can hold back a pass, and never give one.
"""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import permutations
from typing import NamedTuple

import numpy as np
from msgspec import structs

from certify.base.arrays import (
    Flags,
    Floats,
    Integers,
    from_class_means,
    has_label,
    repeats_earlier,
    select_labels,
)
from certify.base.workers import Workers
from certify.files.columns import as_words, names_category
from certify.files.copies import fingerprints
from certify.files.rows import Rows, map_blocks
from certify.models.model import Model
from certify.record.fit import Seen
from certify.record.parts import Doubt
from certify.scoring.corrector import Corrector
from certify.scoring.decider import Batch
from certify.scoring.episodes import thinned
from certify.scoring.roundoff import squared_norms

FEW_REPEATS = 0.01  # a share of the rows that is too small to sway a bound
INDEPENDENT = "if each row is a draw of its own, give --independent-rows."
_NO_UNIT = re.compile(r"(^|_)(text|time(stamp)?|source|channel|platform)s?(_id|_name)?$")
FIRST_ROWS, _INSPECTED = 1_024, 2**22  # the second counts values
_MOST_ROWS, _WIDEST = 512, 1_024
_FEWEST_ROWS = 16
_PROBES, _NEIGHBOURS, _LARGEST_CLUMP = 128, 48, 32
_LAG = 12
_TIGHTER = 0.6  # than a class, in squared distance, must rows be that one source gave
_LIKELIER = 20  # how many times better a cut at θ must explain the scores
_REMEDY = "Embed and scale every sample as the rows will be when served, and fit again."


def _rows_to_inspect(count: int, width: int) -> Integers:
    """The sorted positions of a sample's first rows, and of some from all over it."""
    spread = np.random.default_rng(0).choice(count, min(count, _INSPECTED // width), replace=False)
    return np.union1d(np.arange(min(count, FIRST_ROWS, len(spread))), spread[: 4 * FIRST_ROWS])


def dependence(sample: Rows, at: Integers, rows: Floats, patch: Corrector | None) -> str | None:
    """What suggests that a sample's rows belong together, if anything. `rows` are those `at`.

    Legacy rows come with the `patch`. Without labels they clump by class too, and its examples
    show how wide a class is.
    """
    for column, share in sample.repeated_ids().items():
        if share > FEW_REPEATS and not (
            names_category(column) or _NO_UNIT.search(as_words(column))
        ):
            return f"repeat values of the id column {column!r}"
    classes = sample.labels.codes[at] if sample.labels else None
    first = int((at == np.arange(len(at)))[:FIRST_ROWS].sum())
    known = np.zeros(len(at), int) if classes is None and patch is None else classes
    tight = _TIGHTER * _class_width(patch) if patch and classes is None else np.inf
    if (
        in_runs(rows[:first], None if known is None else known[:first], tight)
        or in_clumps(rows, classes, sample.count, tight)
        or (len(at) < sample.count and in_clumps(rows, classes, len(at), tight, first))
    ):
        return "come in small clusters of similar rows"
    return None


def seen_in(model: Model, sample: Rows, role: str) -> Seen:
    """What a whole sample shows, which the part of it that a model stores may not."""
    if sample.groups is None:
        at = _rows_to_inspect(sample.count, sample.width)
        patch = None if role == "new" else model.corrector
        return Seen(alike=dependence(sample, at, sample.take(at), patch))
    if role == "new":  # a model stores all of these, with their groups
        return Seen(found_group=sample.found_group)

    def fires(start: int, rows: Floats) -> Flags:
        predictions = select_labels(sample.predictions, slice(start, start + len(rows)))
        return model.decider.serve(Batch(rows, predictions)) >= 0

    # Every row is scored, since a part could miss a requirement by chance alone.
    fired = np.concatenate(map_blocks(sample, fires, Workers(jobs=1))[0])
    labels, gain = sample.labels, None
    if model.when_predicted is not None and labels:
        fixed, broken = (fired & has_label(labels, n) for n in (model.target, model.when_predicted))
        fired, gain = fired & ~fixed, float(fixed.mean() - broken.mean())
    return Seen(found_group=sample.found_group, by_rows=1 - float(fired.mean()), gain_by_rows=gain)


def with_samples_seen(model: Model, legacy: Rows, new: Rows | None, *, independent: bool) -> Model:
    """A fitted model that records, for `check`, what the samples of its stored rows showed."""
    assert model.provenance is not None
    given = {"legacy": model.legacy and legacy, "new": model.new and new}
    seen = {role: seen_in(model, rows, role) for role, rows in given.items() if rows}
    notes = [
        clustered_warning(role, each.alike)
        for role, each in seen.items()
        if each.alike and not independent
    ]
    record = structs.replace(model.provenance.record, seen=seen, independent_rows=independent)
    source = replace(model.provenance, record=record)
    arrays = {**model.arrays, **source.arrays()}
    return replace(model, arrays=arrays, notes=(*model.notes, *notes))


def clustered_warning(role: str, sign: str) -> str:
    return (
        f"The {role} rows {sign}. If one user, conversation or document gave several rows, they "
        "are not independent draws, and the bounds are too high. Name that column with "
        f"--group-column; or, {INDEPENDENT}"
    )


def _class_width(patch: Corrector) -> float:
    """The usual squared distance between examples of one class. It is infinite if none differ."""
    within = squared_norms(_within_classes(patch.support.astype(np.float64), patch.groups))
    return 2 * float(np.median(within[within > 0])) if within.any() else np.inf


def _within_classes(rows: Floats, classes: Integers) -> Floats:
    """Rows less their class's mean, and stretched, or those of a small class would lie nearer."""
    sizes = np.bincount(classes)[classes, None].astype(rows.dtype)
    return (from_class_means(rows, classes) * np.sqrt(sizes / (sizes - 1).clip(1)))[sizes[:, 0] > 1]


def in_clumps(
    rows: Floats, classes: Integers | None, total: int, tight: float, probes: int = 0
) -> bool:
    """Whether most rows have a few neighbours within the squared distance `tight`, and then a gap.

    Among draws of their own, j·log(distance j+1 / distance j) has about the same law for each j.
    The rows are a sample of `total`, in which a whole class shrinks to a clump. With `probes`,
    only that many of the first rows are asked about.
    """
    if classes is not None and len(rows) and np.ptp(classes):
        rows = _within_classes(rows, classes)
    if len(rows) < _FEWEST_ROWS or not (near := _centred(rows)).any():
        return False
    distances = _distances(thinned(near[: probes or None], _PROBES), near)
    count = min(_NEIGHBOURS, len(rows) - 2)
    nearest = np.sort(np.partition(distances, count, axis=1)[:, : count + 1], axis=1)
    with np.errstate(invalid="ignore"):
        gaps = np.nan_to_num(np.diff(np.log(nearest), axis=1), posinf=0)
    scaled = gaps * np.arange(1, count + 1)
    usual = np.median(scaled, axis=1, keepdims=True)
    wide = (scaled > 16 * usual) & (gaps > math.log(1.25)) & (usual > 0)
    scale = rows.var(axis=0, dtype=np.float64).sum() / squared_norms(near).mean()
    wide &= scale * nearest[:, np.arange(count) // 2] < tight  # the middle one of those before it
    largest = min(max(4, _LARGEST_CLUMP * len(rows) // total), len(rows) // 3)
    return bool(wide[:, :largest].any(axis=1).mean() > 0.5)


def in_runs(rows: Floats, classes: Integers | None, tight: float) -> bool:
    """Whether consecutive rows are alike, and rows a dozen apart are not.

    A file may merely be sorted by class. So each row is taken from the mean of its class, and
    where the classes are unknown, a run must be tighter than a class is.
    """
    if len(rows) < _LAG + _FEWEST_ROWS:
        return False
    near = _centred(rows if classes is None else from_class_means(rows, classes))
    following, later, far = (
        squared_norms(near - np.roll(near, -lag, axis=0)) for lag in (1, _LAG, len(near) // 2)
    )
    if classes is None and np.median(following) > 0.3 * np.median(later):
        return False
    if np.median(squared_norms(np.diff(rows, axis=0).astype(np.float64))) > tight:
        return False
    brief, lasting = np.sign(later - following).mean(), np.sign(far - later).mean()
    return bool(brief > max(2 / 3, 3.5 / math.sqrt(len(rows))) and lasting < brief / 2)


def repeated_share(rows: Floats) -> float:
    """The share of rows that repeat an earlier one."""
    return float(repeats_earlier(fingerprints(rows)).mean()) if len(rows) else 0.0


def chance_repeats(rows: Floats) -> float:
    """The share that would repeat among as many draws, if the features take only a few values."""
    if len(np.unique(rows[:_MOST_ROWS])) > _LARGEST_CLUMP:
        return 0.0
    return repeated_share(np.random.default_rng(0).permuted(rows, axis=0))


def cut_at(theta: float, scores: Floats, left_out: Floats) -> bool:
    """Whether the `scores` stop short at θ, as those of rows do that the patch itself found.

    Both they and the examples' `left_out` scores are taken for draws of one normal law. The
    likeliest such law is compared with the likeliest one whose `scores` below θ went missing.
    """
    if not len(scores) or scores.min() < theta:
        return False
    pooled = np.concatenate([scores, left_out])
    if not 0 < (spread := float(pooled.std())) < np.inf:
        return False
    shifts, widths = np.meshgrid(np.linspace(-2, 0, 41), np.geomspace(1, 2, 21))
    fit = len(pooled) * (0.5 - np.log(widths) - (1 + shifts**2) / (2 * widths**2))
    above = ((pooled.mean() - theta) / spread + shifts) / widths
    clearing = np.vectorize(math.erfc)(-above.clip(-8) / math.sqrt(2)) / 2
    return bool((fit - len(scores) * np.log(clearing)).max() > math.log(_LIKELIER))


def mismatches(corrector: Corrector, samples: Mapping[str, Floats]) -> dict[Doubt, str]:
    """Whether two of the samples cannot have come from the same encoder and scaling."""
    samples = {role: rows for role, rows in samples.items() if len(rows)}
    with np.errstate(all="ignore"):
        found: dict[Doubt, str | None] = {
            "scale": None if corrector.space.ignores_length else _other_scales(samples),
            "encoder": _other_encoders(samples),
        }
    return {kind: warning for kind, warning in found.items() if warning}


class _Size(NamedTuple):
    lengths: Floats
    spread: float
    nearest: float  # the usual distance from a row to the nearest of a few others

    @classmethod
    def of(cls, rows: Floats) -> "_Size":
        rows = thinned(rows, _MOST_ROWS).astype(np.float64)
        few = thinned(rows, 32)
        distances = np.sort([np.linalg.norm(few - row, axis=1) for row in few], axis=1)
        nearest = float(np.median(distances[:, min(1, len(few) - 1)]))
        return cls(np.linalg.norm(rows, axis=1), float(np.sqrt(rows.var(axis=0).sum())), nearest)

    @property
    def normalised(self) -> bool:
        """Whether the rows share one length, though they point in different directions."""
        steady = min(self.spread / 200, self.lengths.mean() / 500)
        return len(self.lengths) >= 5 and bool(self.lengths.std() < steady)

    def __str__(self) -> str:
        ends = self.lengths.min(), self.lengths.max()
        return " to ".join(dict.fromkeys(f"{end:.3g}" for end in ends))


def _other_scales(samples: Mapping[str, Floats]) -> str | None:
    sizes = {role: _Size.of(rows) for role, rows in samples.items()}
    for (role, size), (other_role, other) in permutations(sizes.items(), 2):
        length = np.median(size.lengths)
        # One or two rows may be means of normalised rows, which are a little shorter.
        off = np.abs(np.log(other.lengths / length)) > (0.05 if len(other.lengths) > 2 else 0.7)
        # Another class may lie farther out, but its rows are then seldom as much farther apart too.
        stretched = np.median(other.lengths) > 3 * length and other.nearest > 3 * size.nearest > 0
        stretched &= min(len(size.lengths), len(other.lengths)) >= 5
        if (size.normalised and off.mean() > 0.25) or stretched:
            return (
                f"The samples are on different scales: the {role} rows have length {size}, and "
                f"the {other_role} rows {other}. The bounds hold only for rows that are scaled "
                f"like those counted. {_REMEDY}"
            )
    return None


def _other_encoders(samples: Mapping[str, Floats]) -> str | None:
    """An encoder moves little in some directions, whatever its input. Another one has others.

    Only the variation within each sample is compared, so a class may lie as far off as it likes.
    """
    if len(samples) < 2:
        return None
    role = max(samples, key=lambda name: len(samples[name]))
    # The first test is all but exact. The second may take a class of a far-off topic for alien.
    if (test := _unused(samples[role]) or _favoured(samples[role])) is None:
        return None
    for other_role, rows in samples.items():
        near = _centred(thinned(rows, _MOST_ROWS))
        if len(rows) >= test.fewest and _share(near, test.directions) < test.least:
            return (
                f"The {other_role} rows do not vary in the directions in which the {role} rows do, "
                "so they probably come from another encoder, or have their columns in another "
                f"order. {_REMEDY}"
            )
    return None


class _Subspace(NamedTuple):
    directions: Floats  # as columns
    least: float  # the share of its variation that any sample of this encoder has there
    fewest: int = 5  # rows that it takes to tell


def _unused(rows: Floats) -> _Subspace | None:
    """An encoder that ends in a layer norm never moves in one direction or more."""
    width = rows.shape[1]
    if not _FEWEST_ROWS <= width <= _WIDEST or len(rows) < 1.2 * width:
        return None
    rows = rows[:: max(1, len(rows) // (2 * width))]
    rows = rows[~repeats_earlier(fingerprints(rows))].astype(np.float64)
    # Sparse features, such as pixels or counts of words, are often unused by some classes.
    if len(rows) < 1.15 * width or (rows == 0).mean() > 0.1:
        return None
    rows -= rows.mean(axis=0)
    rows /= np.abs(rows).max()
    variances, directions = np.linalg.eigh(rows.T @ rows)
    unused = variances < 1e-5 * np.median(variances)
    return _Subspace(directions[:, ~unused], 1 - 0.05 * unused.mean(), 2) if unused.any() else None


def _favoured(rows: Floats) -> _Subspace | None:
    """The directions in which neighbours differ, if two far parts of the sample agree on them."""
    width, near = rows.shape[1], _centred(thinned(rows, 2 * _MOST_ROWS))
    if width < _FEWEST_ROWS or len(near) < 8 * _FEWEST_ROWS:
        return None
    axis = near[0]
    for _ in range(8):  # toward the first principal axis, so that few classes are on both sides
        axis = near.T @ (near @ axis)
        axis /= np.linalg.norm(axis)
    one, other = map(_steps, np.array_split(near[np.argsort(near @ axis)], 2))
    count = min(width, len(one), len(other)) // 2
    if count < _FEWEST_ROWS // 2:
        return None
    by_chance, shared = count / width, _share(other, _leading(one, count))
    if not shared > by_chance + 1.5 / math.sqrt(width):
        return None
    least = by_chance + (shared - by_chance) / 3
    return _Subspace(_leading(np.concatenate([one, other]), count), least)


def _steps(rows: Floats) -> Floats:
    """From rows to their nearest neighbours. Long steps may cross classes, and are left out."""
    distances = _distances(rows, rows)
    nearest, lengths = distances.argmin(axis=1), distances.min(axis=1)
    short = np.isfinite(lengths) & (lengths < 1.5 * np.median(lengths))
    return (rows - rows[nearest])[short]


def _leading(steps: Floats, count: int) -> Floats:
    if steps.shape[1] <= len(steps):
        return np.linalg.eigh(steps.T @ steps)[1][:, -count:]
    return np.linalg.qr(steps.T @ np.linalg.eigh(steps @ steps.T)[1][:, -count:])[0]


def _share(near: Floats, directions: Floats) -> float:
    rows = near.astype(np.float64)
    return float(np.square(rows @ directions).sum() / np.square(rows).sum())


def _distances(probes: Floats, rows: Floats) -> Floats:
    """Squared, and infinite from a row to its own copies, which are a doubt of their own."""
    squares = squared_norms(rows)
    distances = squared_norms(probes)[:, None] + squares - 2 * probes @ rows.T
    distances[distances < 1e-4 * squares.mean()] = np.inf
    return distances


def _centred(rows: Floats) -> Floats:
    near = rows - rows[0]
    near = near / (np.abs(near).max() or 1)
    return (near - near.mean(axis=0)).astype(np.float32, copy=False)
