"""Reading the sphere and the legacy centres of a `rivals` or `contrast` space."""

import numpy as np

from certify.base import limits
from certify.base.errors import InputError
from certify.models.maps.stored import Stored
from certify.scoring.rivals import Remoteness, Sphere

KERNELS = ("rivals", "contrast")
_CONSTANTS = ("rival_sharpness", "rival_weight", "rival_level")
KEYS = (
    *("sphere_centre", "sphere_height"),
    *("rival_centres", "rival_counts", "rival_labels", *_CONSTANTS),
)


def read_rivals(stored: Stored, width: int) -> tuple[tuple[Sphere, Remoteness], str]:
    sphere = Sphere(stored.read("sphere_centre", width), stored.positive("sphere_height"))
    centres = stored.read("rival_centres", None, width + 1)
    counts = stored.read("rival_counts", len(centres))
    if not ((counts >= 1) & (counts <= limits.SAMPLE_ROWS)).all():
        raise InputError(
            f"`rival_counts` must hold numbers from 1 to {limits.SAMPLE_ROWS:,}. Run `fit` again."
        )
    names: tuple[str, ...] = ()
    if labels := stored.fields.labels("rival_labels", len(centres)):
        names = tuple(labels.names[code] for code in labels.codes)
        stored.arrays["rival_labels"] = np.array(names)
    sharpness, weight, level = map(stored.positive, _CONSTANTS)
    step = Remoteness(centres, counts, sharpness, weight, level, names)
    return (sphere, step), f"against {len(centres):,} legacy centres"
