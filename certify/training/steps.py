"""The arrays of each step of a space: scaling, whitening, its rivals' centres, an explicit map.

The maps are scikit-learn's, fitted here or by the user. The other steps' constants were chosen on
the even-numbered intents of two data sets; reports/spaces.py reports on the odd ones.
"""

from typing import Any, NamedTuple

import numpy as np

from certify.base import limits
from certify.base.arrays import Floats, Integers, from_class_means, repeats_earlier
from certify.base.errors import InputError
from certify.files.copies import fingerprints
from certify.models.space_keys import space_of
from certify.scoring.kernels import Gaussian, Kernel, Polynomial
from certify.scoring.rivals import Sphere
from certify.scoring.roundoff import Rounded

# Far more than Ledoit–Wolf's: a new class lies in directions that legacy rows barely use, and
# blowing those up blows up their noise.
SHRINKAGE = 0.5
_WITHIN_SHRINKAGE = 6.0  # damps only the few directions in which every class varies most
WIDEST, WIDEST_UNASKED = 8_192, 2_048
_HEIGHT = 0.25  # as a share of the rows' root mean square distance from their mean
_PULL = 0.2  # toward its class's direction, which steadies a centre of a few rows
_ROWS_PER_CENTRE = 4  # at least, on average
_MOST_ENTRIES = 2**21  # wide rows get fewer centres
_ROUNDS = 3
_BLOCK_ROWS = 2_048
_RANDOM_FEATURES = 2048
_DEFAULT_LANDMARKS, _LANDMARKS_PER_CLASS = (128, 2048), 20
_WORST_CONDITION = 3e3  # of the Nyström matrix: beyond it, directions hold mostly rounding error
_NYSTROEM_KERNELS: dict[str, dict[str, Any]] = {
    "rbf": {"kernel": "gaussian"},
    "laplacian": {"kernel": "laplacian", "norm": "l1"},
    "poly": {"kernel": "polynomial", "degree": 3, "coef0": 1.0},
    "polynomial": {"kernel": "polynomial", "degree": 3, "coef0": 1.0},
}


def preparation_arrays(rows: Floats, *, scale: bool, whiten: bool) -> dict[str, Floats]:
    """The keys for those steps, from float64 rows."""
    arrays: dict[str, Floats] = {}
    if scale:
        shift, factors = _scaling(rows)
        arrays |= {"scale_shift": shift, "scale_factors": factors}
        rows = (rows - shift) * factors
    if whiten:
        limits.require_at_most(
            "The width for --whiten", rows.shape[1], WIDEST, "Use --scale instead."
        )
        _require_spread(rows, "--whiten")
        arrays |= _whitening(rows.mean(axis=0), rows - rows.mean(axis=0), SHRINKAGE)
    return arrays


def _within_class_arrays(rows: Floats, codes: Integers) -> dict[str, Floats]:
    """The keys of a mild whitening by the classes' pooled covariance, where there is one."""
    if rows.shape[1] > WIDEST_UNASKED:
        return {}
    deviations = from_class_means(rows, codes)
    if not 0 < spreads(deviations).max() < np.inf:
        return {}
    return _whitening(rows.mean(axis=0), deviations, _WITHIN_SHRINKAGE)


def spreads(rows: Floats) -> Floats:
    """Each feature's standard deviation; exactly 0 for a constant one."""
    with np.errstate(all="ignore"):
        return (rows - rows[0]).std(axis=0) if len(rows) else np.zeros(rows.shape[1])


def _scaling(rows: Floats) -> tuple[Floats, Floats]:
    spread = _require_spread(rows, "--scale")
    return rows.mean(axis=0), 1 / np.where(spread > 0, spread, np.median(spread[spread > 0]))


def _whitening(mean: Floats, deviations: Floats, shrinkage: float) -> dict[str, Floats]:
    """The keys of W, with WWᵀ = (Σ + shrinkage·mean(eigenvalue)·I)⁻¹."""
    from scipy.linalg import cholesky
    from scipy.linalg.lapack import dtrtri

    unit = np.sqrt(np.square(spreads(deviations)).mean())
    near = deviations / unit  # so that the mean eigenvalue is 1
    shrunken = near.T @ near / len(near) + shrinkage * np.eye(len(mean))
    matrix = np.ascontiguousarray(dtrtri(cholesky(shrunken))[0] / unit)
    return {"whiten_shift": mean, "whiten_matrix": matrix}


def _require_spread(rows: Floats, flag: str) -> Floats:
    spread = spreads(rows)
    if not np.isfinite(spread).all():
        raise InputError(f"The legacy rows' variance overflows in {flag}. Scale the rows down.")
    if not spread.any():
        raise InputError(
            f"{flag} learns from the legacy rows that calibration can spare, and those "
            f"({len(rows):,}) do not vary. Give more legacy rows, or leave {flag} out."
        )
    return spread


class _Shape(NamedTuple):
    centres: int
    sharpness: float
    weight: float
    level: float
    parameters: dict[str, float]


_SHAPES = {
    "rivals": _Shape(256, 20.0, 0.65, 2.0, {}),
    "contrast": _Shape(1_024, 28.0, 0.7, 1.0, {"gamma": 5.0}),
}


class Centres(NamedTuple):
    arrays: dict[str, Any]  # the keys of a `rivals` or `contrast` space
    members: list[Integers]  # for each centre, the positions of its rows


def legacy_centres(
    kernel: str,
    rows: Floats,
    codes: Integers | None,
    names: tuple[str, ...] = (),
    *,
    whitened: bool = False,
) -> Centres:
    """From float64 legacy rows in random order.

    No centre mixes two classes, so that transfer can take a class out. With labels, `contrast`
    whitens the rows within their classes first, unless they are `whitened` already.
    """
    spread = _require_spread(rows, f"--kernel {kernel}")
    arrays: dict[str, Any] = {}
    at, codes = _averageable(rows, codes)
    rows, shape = rows[at], _SHAPES[kernel]
    if kernel == "contrast" and not whitened and codes is not None:
        arrays = _within_class_arrays(rows, codes)
    if arrays:
        rows = space_of(arrays | {"kernel": "linear"}, rows.shape[1]).embed(rows)
        spread = spreads(rows)
    height = _HEIGHT * float(np.linalg.norm(spread))
    if not 0 < height < np.inf:
        raise InputError(f"The legacy rows are too extreme for --kernel {kernel}. Rescale them.")
    sphere = Sphere(rows.mean(axis=0), height)
    share = min(min(shape.centres, _MOST_ENTRIES / rows.shape[1]) / len(rows), 1 / _ROWS_PER_CENTRE)
    classes = np.zeros(len(rows), np.int64) if codes is None else codes
    places, centres, members = _places(sphere, rows), [], []
    for own in (np.flatnonzero(classes == code) for code in np.unique(classes)):
        found, parts = _cluster(places[own], share)
        centres.append(found if codes is None else _pulled(found, np.array([*map(len, parts)])))
        members += [own[part] for part in parts]
    if names and codes is not None:
        arrays["rival_labels"] = np.array(names)[[codes[own[0]] for own in members]]
    arrays |= {
        "kernel": kernel,
        **shape.parameters,
        "sphere_centre": sphere.centre,
        "sphere_height": height,
        "rival_centres": np.concatenate(centres),
        "rival_counts": np.array([*map(len, members)]),
        "rival_sharpness": shape.sharpness,
        "rival_weight": shape.weight,
        "rival_level": shape.level,
    }
    return Centres(arrays, [at[own] for own in members])


def stand_ins(rows: Floats, members: list[Integers]) -> Floats:
    """The mean of each set of several rows, moved out as far from the middle as they lie.

    Plain means would lie further in than any real row, and a regression would learn just that.
    """
    if not (members := [own for own in members if len(own) > 1]):
        return rows[:0]
    middle = rows.mean(axis=0)
    lengths = np.linalg.norm(rows - middle, axis=1)
    means = np.array([rows[own].mean(axis=0) for own in members]) - middle
    reach = np.array([lengths[own].mean() for own in members])
    now = np.maximum(np.linalg.norm(means, axis=1), reach / 4)  # a short mean has no direction
    return middle + means * np.divide(reach, now, out=np.ones(len(now)), where=now > 0)[:, None]


def _averageable(rows: Floats, codes: Integers | None) -> tuple[Integers, Integers | None]:
    """The rows of which no centre can give one away: not copies, nor the only one of a class.

    Labels that leave most rows alone in their class are no classes.
    """
    distinct = ~repeats_earlier(fingerprints(rows))
    if codes is not None:
        shared = distinct & (np.bincount(codes, distinct)[codes] > 1)
        if 2 * shared.sum() > distinct.sum():
            return np.flatnonzero(shared), codes[shared]
    return np.flatnonzero(distinct), None


def _places(sphere: Sphere, rows: Floats) -> Floats:
    blocks = np.split(rows, range(_BLOCK_ROWS, len(rows), _BLOCK_ROWS))
    return np.concatenate([sphere.apply(Rounded.exact(b)).values for b in blocks], dtype=np.float32)


def _pulled(centres: Floats, counts: Integers) -> Floats:
    """One class's centres, each moved toward their mean direction."""
    mean = counts.astype(centres.dtype) @ centres
    moved = (1 - _PULL) * centres + _PULL * mean / np.linalg.norm(mean)
    return moved / np.linalg.norm(moved, axis=1, keepdims=True)


def _cluster(places: Floats, share: float) -> tuple[Floats, list[Integers]]:
    """A few rounds of spherical k-means, from the first rows: the unit centres, and their rows.

    A row that is left alone joins another centre of its class, if there is one.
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
        order = owners.argsort(kind="stable")
        sums = np.add.reduceat(places[order], counts.cumsum() - counts)
        centres = sums / np.linalg.norm(sums, axis=1, keepdims=True)
    return centres, np.split(order, counts.cumsum()[:-1])


def random_map_arrays(
    kernel: Kernel, width: int, features: int | None, seed: int
) -> dict[str, Any]:
    """Fourier features for a Gaussian kernel, or a sketch for a polynomial. They see no rows."""
    from sklearn.kernel_approximation import PolynomialCountSketch, RBFSampler

    kind = RBFSampler if isinstance(kernel, Gaussian) else PolynomialCountSketch
    state = np.random.RandomState(np.random.MT19937(seed))  # takes seeds past 2³²
    fitted = kind(**vars(kernel), n_components=features or _RANDOM_FEATURES, random_state=state)
    return fitted_map_arrays(fitted.fit(np.zeros((1, width))), width)[0]


def choose_landmarks(
    support: Floats, groups: Integers, origin: Floats, features: int | None, seed: int
) -> Floats:
    """The support, in up to half of the places unless the origin runs short, then origin rows.

    The score peaks at the support, and landmarks from legacy rows alone cannot reproduce that.
    """
    rng, counts = np.random.default_rng(seed), np.bincount(groups)
    if features is None:
        wanted = 2 * np.minimum(counts, _LANDMARKS_PER_CLASS).sum()
        features = int(np.clip(wanted, *_DEFAULT_LANDMARKS))
    by_class = np.lexsort((rng.random(len(groups)), groups))
    turns = np.concatenate([np.arange(count) for count in counts])  # classes take turns
    chosen = by_class[turns.argsort(kind="stable")]
    chosen = chosen[: max((features + 1) // 2, features - len(origin))]
    return np.concatenate([support[chosen], rng.permutation(origin)[: features - len(chosen)]])


def nystroem_arrays(kernel: Kernel, landmarks: Floats) -> dict[str, Any]:
    from sklearn.kernel_approximation import Nystroem

    gram = kernel.gram(landmarks, landmarks)
    size = np.abs(gram).max()
    if not 0 < size < np.inf:
        raise InputError(
            "The kernel overflows or vanishes on the landmarks. Rescale the rows, or change gamma."
        )
    # With a precomputed kernel, scikit-learn's shuffle only reorders the map's output.
    fitted = Nystroem("precomputed", n_components=len(gram), random_state=0).fit(gram / size)
    return _nystroem_keys(landmarks, fitted.normalization_.T / np.sqrt(size))


def fitted_map_arrays(fitted: Any, width: int) -> tuple[dict[str, Any], bool]:
    """The keys for a fitted map and its kernel, and whether fitting it read the rows' values."""
    from sklearn.kernel_approximation import Nystroem, PolynomialCountSketch, RBFSampler

    kind = type(fitted)
    if kind not in (RBFSampler, PolynomialCountSketch, Nystroem):
        raise InputError(
            f"`map` is a {kind.__name__}, and only an RBFSampler, PolynomialCountSketch or "
            "Nystroem can be stored. Pass its `transform` method, as a callable map."
        )
    if not hasattr(fitted, "n_features_in_"):
        raise InputError(f"The {kind.__name__} is not fitted. Fit it, or give the map by name.")
    if fitted.n_features_in_ != width:
        raise InputError(
            f"The {kind.__name__} was fitted on {fitted.n_features_in_:,} features, but the rows "
            f"have {width:,}. Fit it on rows like these."
        )
    if kind is RBFSampler:
        return _from_fourier(fitted), isinstance(fitted.gamma, str)
    if kind is PolynomialCountSketch:
        return _from_sketch(fitted), False
    return _from_nystroem(fitted), True


def _from_fourier(fitted: Any) -> dict[str, Any]:
    return {
        "kernel": "gaussian",
        "gamma": float(fitted._gamma),
        "map": "fourier",
        "fourier_weights": fitted.random_weights_,
        "fourier_offsets": fitted.random_offset_,
    }


def _from_sketch(fitted: Any) -> dict[str, Any]:
    return vars(Polynomial(fitted.degree, fitted.gamma, fitted.coef0)) | {
        "kernel": "polynomial",
        "map": "sketch",
        "sketch_buckets": fitted.indexHash_,
        "sketch_signs": fitted.bitHash_,
        "sketch_features": [fitted.n_components],
    }


def _from_nystroem(fitted: Any) -> dict[str, Any]:
    if callable(fitted.kernel) or fitted.kernel not in _NYSTROEM_KERNELS:
        raise InputError(
            f"The Nystroem's kernel is {fitted.kernel!r}, and only rbf, laplacian and polynomial "
            "can be stored. Pass its `transform` method, as a callable map."
        )
    arrays: dict[str, Any] = {"gamma": 1 / fitted.n_features_in_}
    arrays |= _NYSTROEM_KERNELS[fitted.kernel]
    for settings in (fitted.kernel_params or {}, vars(fitted)):
        keys = ("gamma", "degree", "coef0")
        arrays |= {k: settings[k] for k in keys if k in arrays and settings.get(k) is not None}
    landmarks = fitted.components_
    landmarks = landmarks.toarray() if hasattr(landmarks, "toarray") else landmarks
    return arrays | _nystroem_keys(landmarks, fitted.normalization_.T.astype(np.float64))


def _nystroem_keys(landmarks: Floats, matrix: Floats) -> dict[str, Any]:
    directions, stretches, _ = np.linalg.svd(matrix)
    sound = stretches <= _WORST_CONDITION * stretches.min()
    if not sound.all():
        matrix = directions[:, sound] * stretches[sound]
    return {"map": "nystroem", "nystroem_landmarks": landmarks, "nystroem_matrix": matrix}
