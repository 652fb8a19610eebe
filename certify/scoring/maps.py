"""Explicit maps, which approximate a kernel (docs/proofs/maps.md).

Each owns its keys, and steps with their rounding bounds and ONNX nodes.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np

from certify.base.arrays import Floats, Integers
from certify.base.errors import InputError
from certify.scoring.fields import Fields, require_features
from certify.scoring.graph import Graph
from certify.scoring.kernels import KERNELS, Kernel, Polynomial
from certify.scoring.roundoff import Rounded, norms_above, roundoff, underflow
from certify.scoring.space import Affine, Step

_COS_OPERATIONS = 16  # numpy's cos is good to 4 ulps; this allows 8
_FFT_OPERATIONS = 16  # for each halving of the length; the radix-2 proof needs about 7
_Steps = tuple[tuple[Step, ...], str]  # and their words


@dataclass(frozen=True, eq=False)
class Waves(Step):
    """p ↦ √(2/M)·cos(p + offsets), for M phases p."""

    offsets: Floats

    def apply(self, rows: Rounded) -> Rounded:
        count = len(self.offsets)
        offsets = self.offsets.astype(rows.values.dtype)
        phases = rows.values + offsets
        moved = rows.error + roundoff(phases, 2) * norms_above(phases)
        moved += np.abs(self.offsets - offsets).sum()
        values = np.cos(phases, out=phases)
        height = math.sqrt(2 / count)
        values *= height
        each = roundoff(values, _COS_OPERATIONS + 4) + underflow(values)
        return Rounded(values, height * moved + math.sqrt(2) * each)

    def nodes(self, graph: Graph, rows: str) -> str:
        waves = graph.op("Cos", graph.op("Add", rows, graph.operand("offsets", self.offsets)))
        return graph.op("Mul", waves, graph.operand("height", math.sqrt(2 / len(self.offsets))))


def _read_fourier(fields: Fields, width: int, kernel: Kernel) -> _Steps:
    weights = fields.keep("fourier_weights", width, None)
    offsets = fields.keep("fourier_offsets", weights.shape[1])
    steps = Affine(np.zeros(width), weights), Waves(offsets)
    return steps, f"{len(offsets):,} random Fourier features"


@dataclass(frozen=True, eq=False)
class KernelFeatures(Step):
    """x ↦ κ(x, z) for each landmark z."""

    kernel: Kernel
    landmarks: Floats

    def apply(self, rows: Rounded) -> Rounded:
        values, relative, absolute = self.kernel.enclose(rows, Rounded.exact(self.landmarks))
        error = relative * norms_above(values) + absolute * math.sqrt(len(self.landmarks))
        return Rounded(values, error)

    def nodes(self, graph: Graph, rows: str) -> str:
        return self.kernel.nodes(graph, rows, Rounded.exact(self.landmarks))


def _read_nystroem(fields: Fields, width: int, kernel: Kernel) -> _Steps:
    landmarks = fields.keep("nystroem_landmarks", None, width)
    matrix = fields.keep("nystroem_matrix", len(landmarks), None)
    steps = KernelFeatures(kernel, landmarks), Affine(np.zeros(len(landmarks)), matrix)
    return steps, f"Nyström map on {len(landmarks):,} landmarks"


@dataclass(frozen=True, eq=False)
class TensorSketch(Step):
    """The circular convolution of `degree` count sketches of z = (√γ·x, √coef0).

    Sketch d adds signs[d, j]·z[j] to entry buckets[d, j]. A coef0 of 0 has no place in z.
    """

    kernel: Polynomial
    buckets: Integers
    signs: Floats
    features: int

    def apply(self, rows: Rounded) -> Rounded:
        count, width = rows.values.shape
        root = np.float64(math.sqrt(self.kernel.gamma))
        extended = np.full((count, self.buckets.shape[1]), math.sqrt(self.kernel.coef0))
        extended[:, :width] = root * rows.values
        z = extended.astype(rows.values.dtype, copy=False)
        error = root * rows.error + roundoff(z, self._crowd + 4) * norms_above(z)
        error = math.sqrt(self._crowd) * (error + 2 * z.shape[1] * underflow(z))
        sketches = (Rounded(z @ table.astype(z.dtype), error) for table in self._tables)
        return reduce(convolve, sketches)

    def nodes(self, graph: Graph, rows: str) -> str:
        op, kernel = graph.op, self.kernel
        z = op("Mul", rows, graph.operand("root_gamma", math.sqrt(kernel.gamma)))
        if kernel.coef0:
            z = op("Concat", z, graph.operand("root_coef0", math.sqrt(kernel.coef0)), axis=1)
        zeros = op("Expand", graph.operand("zero", 0), graph.integers(1, self.features))
        sketches = [
            op(
                "ScatterElements",
                zeros,
                op("Expand", graph.constant("buckets", buckets), graph.column),
                op("Mul", z, graph.operand("signs", signs)),
                axis=1,
                reduction="add",
            )
            for buckets, signs in zip(self.buckets, self.signs, strict=True)
        ]
        return reduce(lambda a, b: _convolution_nodes(graph, a, b, self.features), sketches)

    @cached_property
    def _crowd(self) -> int:
        """The most entries that share a bucket."""
        return max(int(np.bincount(row).max()) for row in self.buckets)

    @cached_property
    def _tables(self) -> list[Any]:
        from scipy.sparse import csr_array

        width = self.buckets.shape[1]
        return [
            csr_array((signs, buckets, np.arange(width + 1)), shape=(width, self.features))
            for signs, buckets in zip(self.signs, self.buckets, strict=True)
        ]


def padded_length(size: int) -> int:
    """The FFT's error is known for powers of two, so other sizes are padded and then wrapped."""
    return size if size.bit_count() == 1 else 1 << (2 * size - 1).bit_length()


def convolve(left: Rounded, right: Rounded) -> Rounded:
    """The circular convolution of each pair of rows."""
    size = left.values.shape[1]
    length = padded_length(size)
    relative = roundoff(left.values, _FFT_OPERATIONS * length.bit_length())
    lost = 16 * length**1.5 * underflow(left.values)

    def transform(rows: Rounded) -> tuple[np.ndarray, Floats, Floats, Floats]:
        values = np.ascontiguousarray(rows.values)
        spectrum, norms = np.fft.rfft(values, length), norms_above(values)
        peak = np.abs(spectrum).max(axis=1).astype(np.float64)
        return spectrum, peak, norms, rows.error + relative * norms + lost

    a, a_peak, _, a_error = transform(left)
    b, b_peak, b_norms, b_error = transform(right)
    values = np.fft.irfft(a * b, length)
    error = a_error * b_peak + (a_peak + math.sqrt(length) * a_error) * b_error
    error += 2 * relative * a_peak * b_norms + lost
    if length == size:
        return Rounded(values, error)
    return Rounded(values[:, :size] + values[:, size : 2 * size], math.sqrt(2) * error)


def _convolution_nodes(graph: Graph, left: str, right: str, size: int) -> str:
    """ONNX keeps a complex number as a last axis of two entries."""
    op, length, last = graph.op, padded_length(size), graph.integers(2)
    first, second = (graph.constant("part", np.array([part], np.int64)) for part in range(2))

    def spectrum(rows: str) -> list[str]:
        padded = op("Pad", rows, graph.integers(0, 0, 0, length - size))
        both = op("DFT", op("Unsqueeze", padded, last), axis=1)
        return [op("Gather", both, part, axis=2) for part in (first, second)]

    (a, b), (c, d) = spectrum(left), spectrum(right)
    real = op("Sub", op("Mul", a, c), op("Mul", b, d))
    imaginary = op("Add", op("Mul", a, d), op("Mul", b, c))
    both = op("DFT", op("Concat", real, imaginary, axis=2), axis=1, inverse=1)
    values = op("Squeeze", op("Gather", both, first, axis=2), last)
    if length == size:
        return values
    halves = (op("Slice", values, *map(graph.integers, (at, at + size, 1))) for at in (0, size))
    return op("Add", *halves)


def _read_sketch(fields: Fields, width: int, kernel: Polynomial) -> _Steps:
    shape = kernel.degree, width + (kernel.coef0 != 0)
    buckets, signs = fields.keep("sketch_buckets", *shape), fields.keep("sketch_signs", *shape)
    features = require_features("`sketch_features`", int(fields.keep("sketch_features", 1)[0]))
    if not (np.isin(buckets, np.arange(features)).all() and (np.abs(signs) == 1).all()):
        raise InputError(
            f"`sketch_buckets` must hold whole numbers from 0 to {features - 1}, and "
            "`sketch_signs` only 1 and −1. Run `fit` again."
        )
    step = TensorSketch(kernel, buckets.astype(np.int64), signs, features)
    return (step,), f"TensorSketch of {features:,} features"


class ExplicitMap(NamedTuple):
    keys: tuple[str, ...]
    read: Callable[[Fields, int, Any], _Steps]


MAPS = {
    "fourier": ExplicitMap(("fourier_weights", "fourier_offsets"), _read_fourier),
    "sketch": ExplicitMap(("sketch_buckets", "sketch_signs", "sketch_features"), _read_sketch),
    "nystroem": ExplicitMap(("nystroem_landmarks", "nystroem_matrix"), _read_nystroem),
}


def approximated_by(name: str) -> tuple[str, ...]:
    """The kernels that this map can stand for."""
    return tuple(kind.name for kind in KERNELS.values() if name in kind.maps)
