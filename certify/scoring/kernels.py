"""The kernels, each with a bound on its rounding error (docs/proofs/corrector.md)."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from certify.base.arrays import Floats
from certify.scoring.roundoff import (
    Rounded,
    norms_above,
    roundoff,
    row_maxima,
    scaled,
    squared_norms,
    underflow,
)

# A squared distance below this share of ‖x‖² + ‖z‖² has lost digits, and is computed again.
CANCELLED = 2.0**-8
_EXP_UNDERFLOWS_AT = 750.0
EXP_OPERATIONS = 16  # numpy's exp is good to 4 ulps; this allows 8


class KernelValues(NamedTuple):
    """N × m values. Those of row i are within relative[i]·|value| + absolute[i] of the truth."""

    values: Floats
    relative: Floats
    absolute: Floats


class Kernel(ABC):
    """κ(x, y) = ⟨φ(x), φ(y)⟩. Parameters are checked where they are read, not here."""

    name: ClassVar[str]

    @property
    @abstractmethod
    def formula(self) -> str: ...

    @abstractmethod
    def enclose(self, rows: Rounded, anchors: Rounded) -> KernelValues:
        """κ between N rows and m float64 anchors, computed in the rows' precision."""

    def of_products(self, products: Floats, squares: Floats, others: Floats) -> Floats:
        """κ(x, y) from ⟨x, y⟩, ‖x‖² and ‖y‖², which broadcast. It has no error bound."""
        raise NotImplementedError(f"{self.formula} is no function of inner products.")

    def diagonal(self, rows: Floats) -> Floats:
        """κ(x, x) for each row."""
        squares = squared_norms(rows)
        return self.of_products(squares, squares, squares)

    def gram(self, rows: Floats, others: Floats) -> Floats:
        """κ between N rows and m others, in the first's precision, without the error bound."""
        anchors = Rounded.exact(others.astype(np.float64, copy=False))
        with np.errstate(all="ignore"):
            return self.enclose(Rounded.exact(rows), anchors).values

    def straighten(self, scores: Floats) -> Floats:
        """An increasing function under which a class's scores are roughly normal."""
        return scores

    def unstraighten(self, scores: Floats) -> Floats:
        return scores


@dataclass(frozen=True)
class Linear(Kernel):
    name = "linear"

    @property
    def formula(self) -> str:
        return "⟨x,y⟩"

    def enclose(self, rows: Rounded, anchors: Rounded) -> KernelValues:
        products, error = inner_products(rows, anchors)
        return KernelValues(products, np.zeros_like(error), error)

    def of_products(self, products: Floats, squares: Floats, others: Floats) -> Floats:
        return products


@dataclass(frozen=True)
class Cosine(Linear):
    """The linear kernel on rows of unit length. `Space` does the scaling."""

    name = "cosine"

    @property
    def formula(self) -> str:
        return "⟨x,y⟩/(‖x‖‖y‖)"

    def of_products(self, products: Floats, squares: Floats, others: Floats) -> Floats:
        return products / (np.sqrt(squares) * np.sqrt(others))


@dataclass(frozen=True)
class Polynomial(Kernel):
    name = "polynomial"
    degree: int
    gamma: float = 1.0
    coef0: float = 1.0

    @property
    def formula(self) -> str:
        return f"({self.gamma:.6g}·⟨x,y⟩ + {self.coef0:.6g})^{self.degree}"

    def enclose(self, rows: Rounded, anchors: Rounded) -> KernelValues:
        base, error = inner_products(rows, scaled(anchors, self.gamma))
        base += base.dtype.type(self.coef0)
        largest = row_maxima(np.abs(base))
        error += roundoff(base, 2) * (largest + self.coef0) + underflow(base)
        values = base.copy()
        for _ in range(self.degree - 1):  # products have a known error, and are faster than pow
            values *= base
        slope = self.degree * (largest + error) ** (self.degree - 1)
        relative = np.full(len(base), roundoff(base, 2 * self.degree))
        return KernelValues(values, relative, slope * error + self.degree * underflow(base))

    def of_products(self, products: Floats, squares: Floats, others: Floats) -> Floats:
        return (self.gamma * products + self.coef0) ** self.degree


@dataclass(frozen=True)
class Gaussian(Kernel):
    name = "gaussian"
    gamma: float

    @property
    def formula(self) -> str:
        return f"exp(−{self.gamma:.6g}·‖x−y‖²)"

    def enclose(self, rows: Rounded, anchors: Rounded) -> KernelValues:
        squares, absolute, relative = _squared_distances(rows.values, anchors.values)
        moved = rows.error + anchors.error.max()
        steepest = math.sqrt(self.gamma)  # above the greatest slope, √(2γ/e)
        return _decay(squares, self.gamma, absolute, relative, steepest * moved)

    def of_products(self, products: Floats, squares: Floats, others: Floats) -> Floats:
        return np.exp(-self.gamma * np.maximum(squares + others - 2 * products, 0))


@dataclass(frozen=True)
class Laplacian(Kernel):
    name = "laplacian"
    gamma: float
    norm: str = "l2"

    @property
    def formula(self) -> str:
        return f"exp(−{self.gamma:.6g}·‖x−y‖{'₁' if self.norm == 'l1' else '₂'})"

    def enclose(self, rows: Rounded, anchors: Rounded) -> KernelValues:
        moved = rows.error + anchors.error.max()
        width = rows.values.shape[1]
        if self.norm == "l1":
            from scipy.spatial.distance import cdist

            distances = cdist(rows.values, anchors.values, "cityblock")
            relative = roundoff(distances, width + 1)
            absolute = relative * distances.max(axis=1)
            moved = moved * math.sqrt(width)
            distances = distances.astype(rows.values.dtype, copy=False)
        else:
            squares, error, relative = _squared_distances(rows.values, anchors.values)
            distances = np.sqrt(squares, out=squares)
            absolute = error / np.maximum(np.sqrt(error), distances.min(axis=1))
            moved = moved + math.sqrt(width * underflow(distances))
        return _decay(distances, self.gamma, absolute, relative, self.gamma * moved)

    def of_products(self, products: Floats, squares: Floats, others: Floats) -> Floats:
        if self.norm == "l1":
            return super().of_products(products, squares, others)
        return np.exp(-self.gamma * np.sqrt(np.maximum(squares + others - 2 * products, 0)))

    def diagonal(self, rows: Floats) -> Floats:
        return np.ones(len(rows), rows.dtype)


def inner_products(rows: Rounded, anchors: Rounded) -> tuple[Floats, Floats]:
    """N × m products with float64 anchors, in the rows' precision, and each row's error."""
    values, width = rows.values, rows.values.shape[1]
    lengths, longest = norms_above(values), norms_above(anchors.values).max()
    lost = width * underflow(values)
    anchor_error = anchors.error.max() + roundoff(values, width + 2) * longest + lost
    error = (lengths + rows.error) * anchor_error + rows.error * longest + lost
    return values @ anchors.values.astype(values.dtype).T, error


def _squared_distances(rows: Floats, anchors: Floats) -> tuple[Floats, Floats, float]:
    """The N × m squared distances, each row's absolute error, and a relative error for all."""
    centre = anchors.mean(axis=0).astype(rows.dtype)
    near, others = rows, anchors.astype(rows.dtype)
    # Centring saves digits. In float32 it is worth a pass over the rows only far from zero.
    if rows.dtype == np.float64 or centre @ centre > 0.75 * squared_norms(others).max():
        near, others = rows - centre, (anchors - centre).astype(rows.dtype)
    row_squares, other_squares = squared_norms(near), squared_norms(others)
    squares = near @ np.multiply(-2, others.T, order="C")
    squares += row_squares[:, None]
    squares += other_squares
    np.maximum(squares, 0, out=squares)
    width = rows.shape[1]
    size = row_squares.astype(np.float64) + other_squares.max()
    share = roundoff(rows, 2 * (width + 8))
    error = share * size + 4 * width * underflow(rows)
    if rows.dtype != np.float64:
        # Above this size the product may have overflowed, which the clamp would hide.
        return squares, np.where(size < 2.0**126, error, math.inf), math.inf
    row_at, anchor_at = np.nonzero(~(squares >= error[:, None] * (CANCELLED / share)))
    step = max(1, 2**18 // width)
    for start in range(0, len(row_at), step):
        i, j = row_at[start : start + step], anchor_at[start : start + step]
        squares[i, j] = squared_norms(rows[i] - anchors[j])
    return squares, error, 2 * share / CANCELLED


def _decay(
    distances: Floats, gamma: float, absolute: Floats, relative: float, moved: Floats
) -> KernelValues:
    """exp(−γ·distance), in place. Both `absolute` and `relative` bound the distances' error."""
    farthest = row_maxima(distances)
    reach = np.minimum(gamma * farthest, _EXP_UNDERFLOWS_AT)
    drift = np.fmin(gamma * absolute, relative * reach)
    # The last term is for a γ that underflows in this precision.
    drift += roundoff(distances, 8) * reach + underflow(distances) * farthest
    rate = distances.dtype.type(gamma)
    if np.isinf(rate):
        drift += math.inf
    distances *= -rate
    values = np.exp(distances, out=distances)
    growth = np.expm1(drift + roundoff(values, EXP_OPERATIONS))
    return KernelValues(values, growth, moved + underflow(values) * (2 + growth))
