"""Signs that the rows are not what a bound assumes. They add a warning, and change no bound."""

from collections.abc import Collection, Mapping
from itertools import permutations
from typing import NamedTuple

import numpy as np

from certify.base.arrays import Floats, Integers, repeats_earlier
from certify.files.fingerprints import fingerprints
from certify.record.parts import Doubt
from certify.scoring.corrector import Corrector
from certify.training.clusters import in_clumps, in_runs

_MOST_ROWS, _WIDEST = 512, 1_024
_REMEDY = "Embed and scale every sample as the rows will be when served, and fit again."


class _Size(NamedTuple):
    lengths: Floats
    spread: float
    nearest: float  # the usual distance from a row to the nearest of a few others

    @property
    def normalised(self) -> bool:
        """Whether the rows share one length, though they point in different directions."""
        steady = min(self.spread / 200, self.lengths.mean() / 500)
        return len(self.lengths) >= 5 and bool(self.lengths.std() < steady)


def doubts(
    corrector: Corrector,
    samples: Mapping[str, Floats],
    grouped: Collection[str] = (),
    classes: Mapping[str, Integers] | None = None,
) -> dict[Doubt, str]:
    """`samples` holds rows by role, each in its file's order; the `grouped` roles have groups."""
    found = mismatches(corrector, samples)
    for role in ("new", "legacy"):
        rows, own = samples.get(role), (classes or {}).get(role)
        if (
            rows is not None
            and role not in grouped
            and (in_clumps(rows, own) or in_runs(rows, own))
        ):
            found.setdefault("clustered", clustered_warning(role))
    return found


def clustered_warning(role: str, sign: str = "come in small clusters of similar rows") -> str:
    return (
        f"The {role} rows {sign}. If one user, conversation or document gave several rows, they "
        "are not independent draws, and the bounds are wrong more often than stated. Name that "
        "column with --group-column."
    )


def mismatches(corrector: Corrector, samples: Mapping[str, Floats]) -> dict[Doubt, str]:
    """Whether two of the samples cannot have come from the same encoder and scaling."""
    samples = {role: rows for role, rows in samples.items() if len(rows)}
    with np.errstate(all="ignore"):
        found: dict[Doubt, str | None] = {
            "scale": None if corrector.space.ignores_length else _other_scales(samples),
            "encoder": _other_encoders(samples),
        }
    return {kind: warning for kind, warning in found.items() if warning}


def _other_scales(samples: Mapping[str, Floats]) -> str | None:
    sizes = {role: _size(rows[:: len(rows) // _MOST_ROWS + 1]) for role, rows in samples.items()}
    for (role, size), (other_role, other) in permutations(sizes.items(), 2):
        length = np.median(size.lengths)
        # One or two rows may be means of normalised rows, which are a little shorter.
        off = np.abs(np.log(other.lengths / length)) > (0.05 if len(other.lengths) > 2 else 0.7)
        # Another class may lie farther out, but its rows are then seldom as much farther apart too.
        stretched = np.median(other.lengths) > 3 * length and other.nearest > 3 * size.nearest > 0
        stretched &= min(len(size.lengths), len(other.lengths)) >= 5
        if (size.normalised and off.mean() > 0.25) or stretched:
            return (
                f"The samples are on different scales: the {role} rows have length {_span(size)}, "
                f"and the {other_role} rows {_span(other)}. The bounds hold only for rows that "
                f"are scaled like those counted. {_REMEDY}"
            )
    return None


def _size(rows: Floats) -> _Size:
    rows = rows.astype(np.float64)
    few = rows[:: len(rows) // 32 + 1]
    distances = np.sort([np.linalg.norm(few - row, axis=1) for row in few], axis=1)
    nearest = float(np.median(distances[:, min(1, len(few) - 1)]))
    return _Size(np.linalg.norm(rows, axis=1), float(np.sqrt(rows.var(axis=0).sum())), nearest)


def _span(size: _Size) -> str:
    return " to ".join(dict.fromkeys(f"{end:.3g}" for end in np.quantile(size.lengths, [0, 1])))


def _other_encoders(samples: Mapping[str, Floats]) -> str | None:
    """An encoder that ends in a layer norm never moves in some directions, whatever its input."""
    role = max(samples, key=lambda name: len(samples[name]), default="")
    if (unused := _unused_directions(samples[role]) if role else None) is None:
        return None
    for other_role, rows in samples.items():
        near = rows[:_MOST_ROWS] - rows[:_MOST_ROWS].mean(axis=0, dtype=np.float64)
        if len(rows) >= 5 and np.square(near @ unused).mean() > 0.05 * np.square(near).mean():
            return (
                f"The {other_role} rows vary in directions in which the {role} rows never do, so "
                f"they probably come from another encoder, or have their columns in another "
                f"order. {_REMEDY}"
            )
    return None


def _unused_directions(rows: Floats) -> Floats | None:
    width = rows.shape[1]
    if not 16 <= width <= _WIDEST or len(rows) < 1.5 * width:
        return None
    rows = rows[:: max(1, len(rows) // (2 * width))]
    rows = rows[~repeats_earlier(fingerprints(rows))].astype(np.float64)
    # Sparse features, such as pixels or counts of words, are often unused by some classes.
    if len(rows) < 1.25 * width or (rows == 0).mean() > 0.1:
        return None
    rows -= rows.mean(axis=0)
    rows /= np.abs(rows).max()
    variances, directions = np.linalg.eigh(rows.T @ rows)
    unused = variances < 1e-5 * np.median(variances)
    return directions[:, unused] if unused.any() else None
