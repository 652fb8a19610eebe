"""The sphere and the legacy centres of a `rivals` or `contrast` space.

The constants were chosen on the even-numbered intents of two data sets; reports/spaces.py reports
on the odd ones.
"""

from typing import Any, NamedTuple

import numpy as np

from certify.base.arrays import Floats, Integers
from certify.base.errors import InputError
from certify.scoring.rivals import COUNTER_LABEL, Sphere
from certify.scoring.roundoff import Rounded
from certify.training.spaces.whitening import require_spread

_HEIGHT = 0.25  # as a share of the rows' root mean square distance from their mean
_SHARPNESS = 20.0
_ROWS_PER_CENTRE = 4  # at least, on average
_MOST_ENTRIES = 2**21  # wide rows get fewer centres
_ROUNDS = 3
_BLOCK_ROWS = 2_048


class _Shape(NamedTuple):
    centres: int
    weight: float
    level: float
    parameters: dict[str, float]


_SHAPES = {
    "rivals": _Shape(256, 0.65, 2.0, {}),
    "contrast": _Shape(1_024, 0.7, 1.0, {"gamma": 6.0}),
}


def rival_arrays(
    kernel: str,
    rows: Floats,
    codes: Integers | None,
    names: tuple[str, ...] = (),
    counter: Floats | None = None,
) -> dict[str, Any]:
    """The keys of the space, from float64 legacy rows in random order.

    No centre mixes two classes, so that transfer can take a class out. Each `counter` row, a
    counter-example, is a centre of its own.
    """
    height = _HEIGHT * float(np.linalg.norm(require_spread(rows, f"--kernel {kernel}")))
    if not 0 < height < np.inf:
        raise InputError(f"The legacy rows are too extreme for --kernel {kernel}. Rescale them.")
    sphere, shape = Sphere(rows.mean(axis=0), height), _SHAPES[kernel]
    share = min(min(shape.centres, _MOST_ENTRIES / rows.shape[1]) / len(rows), 1 / _ROWS_PER_CENTRE)
    codes = np.zeros(len(rows), np.int64) if codes is None else codes
    places, classes = _places(sphere, rows), np.unique(codes)
    groups = [_cluster(places[codes == code], share) for code in classes]
    labels = [names[code] for code in classes] if names else []
    if counter is not None and len(counter):
        groups.append((_places(sphere, counter), np.ones(len(counter), np.int64)))
        labels.append(COUNTER_LABEL)
    centres, counts = zip(*groups, strict=True)
    return {
        "kernel": kernel,
        **shape.parameters,
        "sphere_centre": sphere.centre,
        "sphere_height": height,
        "rival_centres": np.concatenate(centres),
        "rival_counts": np.concatenate(counts),
        "rival_sharpness": _SHARPNESS,
        "rival_weight": shape.weight,
        "rival_level": shape.level,
    } | ({"rival_labels": np.repeat(labels, [len(part) for part in counts])} if names else {})


def _places(sphere: Sphere, rows: Floats) -> Floats:
    blocks = np.split(rows, range(_BLOCK_ROWS, len(rows), _BLOCK_ROWS))
    return np.concatenate([sphere.apply(Rounded.exact(b)).values for b in blocks], dtype=np.float32)


def _cluster(places: Floats, share: float) -> tuple[Floats, Integers]:
    """A few rounds of spherical k-means, from the first rows: the unit centres and their counts.

    A row that is left alone joins another centre of its class, if there is one. A centre can still
    be one message: a class's only row, or the mean of copies, which count as separate rows.
    """
    centres = places[: max(1, round(share * len(places)))]
    for _ in range(_ROUNDS):
        nearness = places @ centres.T
        owners = nearness.argmax(axis=1)
        counts = np.bincount(owners, minlength=len(centres))
        shared = counts >= min(2, counts.max())
        kept, alone = np.flatnonzero(shared), ~shared[owners]
        owners[alone] = kept[nearness[alone][:, kept].argmax(axis=1)]
        counts = np.bincount(owners)[kept]
        sums = np.add.reduceat(places[owners.argsort(kind="stable")], counts.cumsum() - counts)
        centres = sums / np.linalg.norm(sums, axis=1, keepdims=True)
    return centres, counts
