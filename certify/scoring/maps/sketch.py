"""TensorSketch, which approximates the polynomial kernel (docs/proofs/maps.md)."""

import math
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np

from certify.base.arrays import Floats, Integers
from certify.scoring.kernels import Polynomial
from certify.scoring.roundoff import Rounded, norms_above, roundoff, underflow
from certify.scoring.space import Step

_FFT_OPERATIONS = 16  # for each halving of the length; the radix-2 proof needs about 7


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
