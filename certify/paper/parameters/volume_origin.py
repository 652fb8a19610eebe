"""The distance from a class's centre to the corrector's origin."""

import math

import numpy as np

from certify.base.arrays import Floats
from certify.paper.parameters.domain import lengths
from certify.paper.parameters.volume_balls import Centre
from certify.paper.parameters.volume_chart import Chart
from certify.paper.parameters.volume_sampling import SIGMAS
from certify.record.parts import Parameter

_PAIRS_PER_ROW = 32  # kernel values that cost as much as reading one row


def distance_from_origin(
    centre: Centre, chart: Chart, origin: Floats | None, most: int, rng: np.random.Generator
) -> Parameter:
    """‖c − o‖. Where the origin has too many rows, from a sample of them, with an error bar."""
    if origin is None or not len(origin):
        return _parameter(centre.length, 0.0)
    space = centre.space
    count = min(len(origin), most if space.explicit else math.isqrt(_PAIRS_PER_ROW * most))
    rows = space.embed(chart.forward(origin[rng.choice(len(origin), count, replace=False)]))
    unread = 1 - count / len(origin)
    if space.explicit:
        mean = rows.mean(axis=0)
        distance = float(lengths((mean - centre.point)[None])[0])
        spread = math.hypot(*lengths(rows - mean)) / math.sqrt(count)
    else:
        gram = space.kernel.gram(rows, rows)
        square = np.square(centre.length) - 2 * centre.products(rows).mean() + gram.mean()
        distance = float(np.sqrt(np.maximum(square, 0)))
        spread = float(np.sqrt(np.maximum(gram.diagonal().mean() - gram.mean(), 0)))
    return _parameter(distance, SIGMAS * spread * math.sqrt(unread / count))


def _parameter(distance: float, error: float) -> Parameter:
    if not math.isfinite(distance + error):
        return Parameter(value=None, source="estimated", note="the kernel overflows on these rows")
    low, high = max(0.0, distance - error), distance + error
    return Parameter(value=distance, source="estimated", low=low, high=high)
