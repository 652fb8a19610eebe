"""scikit-learn's explicit maps, fitted here or by the user, as the plain arrays of a model."""

from typing import Any

import numpy as np

from certify.base.arrays import Floats, Integers
from certify.base.errors import InputError
from certify.scoring.kernels import Gaussian, Kernel, Polynomial

_RANDOM_FEATURES = 2048
_DEFAULT_LANDMARKS, _LANDMARKS_PER_CLASS = (128, 2048), 20
_WORST_CONDITION = 3e3  # of the Nyström matrix: beyond it, directions hold mostly rounding error
_NYSTROEM_KERNELS: dict[str, dict[str, Any]] = {
    "rbf": {"kernel": "gaussian"},
    "laplacian": {"kernel": "laplacian", "norm": "l1"},
    "poly": {"kernel": "polynomial", "degree": 3, "coef0": 1.0},
    "polynomial": {"kernel": "polynomial", "degree": 3, "coef0": 1.0},
}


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
