"""The bounded set of rows within which the volume reading measures volumes."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from certify.base.arrays import Flags, Floats
from certify.base.errors import InputError
from certify.scoring.space import Affine, Space, Step

_LARGEST = 1e150  # squares of coordinates stay finite
_STORAGE_SLACK = 1e-3  # a unit row stored as float16 may be this much longer than 1


class Domain(ABC):
    """A bounded set in any number of dimensions. `str` gives it in words."""

    @abstractmethod
    def clearance(self, points: Floats) -> Floats:
        """The radius of the largest ball about each point that fits inside; negative outside."""

    @abstractmethod
    def log_volume(self, width: int) -> float: ...

    @abstractmethod
    def reach(self, width: int) -> float:
        """An upper bound on ‖x‖ within the domain."""

    @abstractmethod
    def draw(self, count: int, width: int, rng: np.random.Generator) -> Floats:
        """Independent uniform points."""

    def contains(self, points: Floats) -> Flags:
        return self.clearance(points) >= 0


@dataclass(frozen=True)
class Box(Domain):
    low: float
    high: float

    def __str__(self) -> str:
        return f"the box [{self.low:g}, {self.high:g}]ⁿ"

    def clearance(self, points: Floats) -> Floats:
        least, most = (end.astype(np.float64) for end in (points.min(axis=1), points.max(axis=1)))
        return np.minimum(least - self.low, self.high - most)

    def log_volume(self, width: int) -> float:
        return width * math.log(self.high - self.low)

    def reach(self, width: int) -> float:
        return math.sqrt(width) * max(abs(self.low), abs(self.high))

    def draw(self, count: int, width: int, rng: np.random.Generator) -> Floats:
        return rng.uniform(self.low, self.high, (count, width))


@dataclass(frozen=True, eq=False)
class Ball(Domain):
    radius: float
    centre: Floats | float = 0.0

    def __str__(self) -> str:
        about = "the rows' mean" if np.ndim(self.centre) else "zero"
        return f"the ball of radius {self.radius:.6g} about {about}"

    def clearance(self, points: Floats) -> Floats:
        return self.radius - lengths(points - self.centre)

    def log_volume(self, width: int) -> float:
        return log_ball_volume(width, self.radius)

    def reach(self, width: int) -> float:
        return self.radius + float(lengths(np.zeros((1, width)) + self.centre)[0])

    def draw(self, count: int, width: int, rng: np.random.Generator) -> Floats:
        radii = self.radius * rng.random((count, 1)) ** (1 / width)
        return self.centre + radii * directions(count, width, rng)


def parse_domain(text: str | None) -> Domain | None:
    """Read `box:LOW:HIGH` or `ball:RADIUS`. None stands for a domain taken from the rows.

    >>> str(parse_domain("box:-1:1"))
    'the box [-1, 1]ⁿ'
    """
    if text is None:
        return None
    kind, *fields = str(text).strip().lower().split(":")
    try:
        numbers = [float(field) for field in fields]
    except ValueError:
        numbers = []
    if all(abs(number) <= _LARGEST for number in numbers):
        if kind == "box" and len(numbers) == 2 and numbers[0] < numbers[1]:
            return Box(*numbers)
        if kind == "ball" and len(numbers) == 1 and numbers[0] > 0:
            return Ball(numbers[0])
    raise InputError(
        f"The domain is {text!r}. Write box:LOW:HIGH with LOW below HIGH, or ball:RADIUS with a "
        f"positive radius, in numbers up to {_LARGEST:g}: for example box:-1:1."
    )


def require_inside(domain: Domain, rows: Floats, name: str) -> None:
    size = domain.high - domain.low if isinstance(domain, Box) else domain.reach(1)
    outside = np.flatnonzero(domain.clearance(rows) < -_STORAGE_SLACK * size)
    if len(outside):
        row = rows[outside[0]].astype(np.float64)
        raise InputError(
            f"{len(outside):,} of the {len(rows):,} rows read from {name} lie outside the domain, "
            f"{domain}. One has values from {row.min():.7g} to {row.max():.7g} and length "
            f"{math.hypot(*row):.7g}. Widen --domain, or leave it out."
        )


def log_ball_volume(width: int, radius: float = 1.0) -> float:
    return width * (math.log(math.pi) / 2 + math.log(radius)) - math.lgamma(width / 2 + 1)


def lengths(points: Floats) -> Floats:
    """Each point's length in float64, even where its square is out of range."""
    points = points.astype(np.float64, copy=False)
    with np.errstate(over="ignore", under="ignore"):
        found = np.sqrt(np.einsum("ij,ij->i", points, points))
        extreme = ~((found > 1 / _LARGEST) & (found < _LARGEST))
        found[extreme] = np.hypot.reduce(points[extreme], axis=1, initial=0.0)
    return found


def directions(count: int, width: int, rng: np.random.Generator) -> Floats:
    """Independent uniform unit vectors."""
    normal = rng.standard_normal((count, width))
    return normal / lengths(normal)[:, None]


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
