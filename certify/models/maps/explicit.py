"""Reading an explicit map's arrays as steps."""

import numpy as np

from certify.base.errors import InputError
from certify.models.maps.stored import Stored, require_features
from certify.scoring.kernels import Kernel, Polynomial
from certify.scoring.maps.fourier import Waves
from certify.scoring.maps.nystroem import KernelFeatures
from certify.scoring.maps.sketch import TensorSketch
from certify.scoring.space import Affine, Step

KEYS = (
    *("fourier_weights", "fourier_offsets"),
    *("sketch_buckets", "sketch_signs", "sketch_features"),
    *("nystroem_landmarks", "nystroem_matrix"),
)


def read_fourier(stored: Stored, width: int) -> tuple[tuple[Step, ...], str]:
    weights = stored.read("fourier_weights", width, None)
    offsets = stored.read("fourier_offsets", weights.shape[1])
    steps = Affine(np.zeros(width), weights), Waves(offsets)
    return steps, f"{len(offsets):,} random Fourier features"


def read_sketch(stored: Stored, width: int, kernel: Polynomial) -> tuple[tuple[Step, ...], str]:
    shape = kernel.degree, width + (kernel.coef0 != 0)
    buckets, signs = stored.read("sketch_buckets", *shape), stored.read("sketch_signs", *shape)
    features = require_features("`sketch_features`", int(stored.read("sketch_features", 1)[0]))
    if not (np.isin(buckets, np.arange(features)).all() and (np.abs(signs) == 1).all()):
        raise InputError(
            f"`sketch_buckets` must hold whole numbers from 0 to {features - 1}, and "
            "`sketch_signs` only 1 and −1. Run `fit` again."
        )
    step = TensorSketch(kernel, buckets.astype(np.int64), signs, features)
    return (step,), f"TensorSketch of {features:,} features"


def read_nystroem(stored: Stored, width: int, kernel: Kernel) -> tuple[tuple[Step, ...], str]:
    landmarks = stored.read("nystroem_landmarks", None, width)
    matrix = stored.read("nystroem_matrix", len(landmarks), None)
    steps = KernelFeatures(kernel, landmarks), Affine(np.zeros(len(landmarks)), matrix)
    return steps, f"Nyström map on {len(landmarks):,} landmarks"
