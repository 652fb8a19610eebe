"""Whitened coordinates. An invertible affine step multiplies all volumes by one factor."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from certify.base.arrays import Floats
from certify.paper.parameters.domain import Domain, lengths
from certify.scoring.space import Affine, Space, Step


@dataclass(frozen=True, eq=False)
class Chart:
    """A space's first step, if that is affine and invertible, and the `rest` of the space."""

    step: Affine | None
    log_determinant: float
    rest: Space

    @classmethod
    def of(cls, space: Space) -> "Chart":
        steps = _joined(space.steps)
        step = steps[0] if steps else None
        if isinstance(step, Affine) and len(set(step.matrix.shape)) == 1:
            with np.errstate(divide="ignore"):
                log_determinant = float(
                    np.log(np.abs(step.matrix)).sum()
                    if step.matrix.ndim == 1
                    else np.linalg.slogdet(step.matrix).logabsdet
                )
            if math.isfinite(log_determinant):
                return cls(step, log_determinant, replace(space, steps=steps[1:]))
        return cls(None, 0.0, space)

    def forward(self, rows: Floats) -> Floats:
        rows = rows.astype(np.float64, copy=False)
        return rows if self.step is None else _times(rows - self.step.shift, self.step.matrix)

    def image(self, domain: Domain) -> Domain:
        return domain if self.step is None else _Image(domain, self.step, self.log_determinant)


@dataclass(frozen=True, eq=False)
class _Image(Domain):
    original: Domain
    step: Affine
    log_determinant: float

    def __str__(self) -> str:
        return str(self.original)

    @cached_property
    def _inverse(self) -> Floats:
        matrix = self.step.matrix
        return 1 / matrix if matrix.ndim == 1 else np.linalg.inv(matrix)

    @cached_property
    def _stretches(self) -> Floats:
        matrix = self.step.matrix
        return np.abs(matrix) if matrix.ndim == 1 else np.linalg.svd(matrix, compute_uv=False)

    def clearance(self, points: Floats) -> Floats:
        rows = _times(points, self._inverse) + self.step.shift
        return self.original.clearance(rows) * self._stretches.min()

    def log_volume(self, width: int) -> float:
        return self.original.log_volume(width) + self.log_determinant

    def reach(self, width: int) -> float:
        shift = float(lengths(self.step.shift.reshape(1, -1))[0])
        return (self.original.reach(width) + shift) * float(self._stretches.max())

    def draw(self, count: int, width: int, rng: np.random.Generator) -> Floats:
        return _times(self.original.draw(count, width, rng) - self.step.shift, self.step.matrix)


def _joined(steps: tuple[Step, ...]) -> tuple[Step, ...]:
    """Scaling and then whitening, as one step."""
    match steps:
        case (Affine(shift, factors), Affine(then, matrix), *rest) if (
            factors.ndim == 1 and factors.all() and matrix.shape == 2 * factors.shape
        ):
            return Affine(shift + then / factors, factors[:, None] * matrix), *rest
    return steps


def _times(rows: Floats, matrix: Floats) -> Floats:
    return rows * matrix if matrix.ndim == 1 else rows @ matrix
