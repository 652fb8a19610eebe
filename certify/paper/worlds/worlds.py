"""Two classes under a kernel, with parameters that are proved for them (docs/proofs/volume.md)."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from certify.base.arrays import Floats
from certify.base.errors import InputError
from certify.bounds.cap import Cap
from certify.paper.parameters import volume_forms as forms
from certify.paper.parameters.domain import log_ball_volume
from certify.paper.worlds import shapes
from certify.record.parts import Record
from certify.scoring.kernels import Cosine, Gaussian, Kernel, Laplacian, Linear, Polynomial
from certify.scoring.space import Space

KERNELS = ("linear", "cosine", "polynomial", "gaussian", "laplacian")
_GRIDS = {  # (n, k)
    "quick": [(10, 5), (50, 2), (200, 10)],
    "full": list(product((3, 10, 50, 200, 1000), (1, 2, 5, 20))),
}
_WIDEST_CUBE = 200  # its points are drawn in full
_RADII, _SEPARATIONS, _OFFSETS = (0.1, 10.0, 1.0), (3.0, 1.0, 2.0, 1.5, 4.0), (0.0, 0.0, 0.0, 0.1)
_GOLDEN = 0.618034  # its multiples spread η evenly, on a log scale from 0.01 to 0.5
_COSINE_HEIGHT = 20.0


class Configuration(Record, frozen=True, kw_only=True):
    """Each class fills `distribution` within a ball of this `radius` in ℝⁿ.

    Their centres are `separation` radii apart (its square, for the Laplacian kernel). The origin
    lies behind the legacy centre, by the share `offset` of the distance between the centres.
    """

    distribution: str
    kernel: str
    n: int
    k: int
    radius: float
    separation: float
    offset: float
    eta: float

    def __str__(self) -> str:
        return (
            f"{self.kernel}, {self.distribution} of radius {self.radius:g}, n={self.n}, k={self.k}"
        )


def configurations(
    grid: str, distributions: tuple[str, ...] = (), kernels: tuple[str, ...] = ()
) -> list[Configuration]:
    """The grid, or the part of it with these distributions and kernels."""
    for names, known in (
        ([grid], _GRIDS),
        (distributions, shapes.DISTRIBUTIONS),
        (kernels, KERNELS),
    ):
        if unknown := [name for name in names if name not in known]:
            raise InputError(f"{unknown[0]!r} is not simulated. Choose from {', '.join(known)}.")
    cases = product(KERNELS, shapes.DISTRIBUTIONS, _GRIDS[grid])
    return [
        Configuration(
            distribution=distribution,
            kernel=kernel,
            n=n,
            k=k,
            radius=_RADII[at % len(_RADII)],
            separation=_SEPARATIONS[at % len(_SEPARATIONS)],
            offset=_OFFSETS[(at + at // 4) % len(_OFFSETS)],
            eta=round(0.5 / 50 ** (at * _GOLDEN % 1), 3),
        )
        for at, (kernel, distribution, (n, k)) in enumerate(cases)
        if kernel in (kernels or KERNELS)
        and distribution in (distributions or shapes.DISTRIBUTIONS)
        and (distribution != "cube" or n <= _WIDEST_CUBE)
    ]


@dataclass(frozen=True, eq=False)
class World:
    """The legacy class surrounds poles[0] and the new class poles[1], given on axes 0 and 1.

    Their centres are `weight`·φ(pole). `cap` holds for both, in the volume reading.
    """

    configuration: Configuration
    kernel: Kernel
    poles: Floats
    weight: float
    cap: Cap

    @property
    def centre(self) -> Floats:
        """The new class's centre, as coefficients of the poles' images."""
        return self.weight * np.array([0.0, 1.0])

    @property
    def origin(self) -> Floats:
        return self.weight * np.array([1 + self.configuration.offset, -self.configuration.offset])

    @cached_property
    def pole_gram(self) -> Floats:
        return Space(self.kernel).gram(self.poles, self.poles)

    @property
    def distance(self) -> float:
        """‖c_Y − o‖."""
        gap = self.centre - self.origin
        return math.sqrt(gap @ self.pole_gram @ gap)

    @property
    def legacy_offset(self) -> float:
        """b = ‖c_X − o‖."""
        return self.distance * self.configuration.offset / (1 + self.configuration.offset)


def world_of(configuration: Configuration) -> World:
    """K = C*·A is the envelope of all balls' volumes, over the volume that the class fills."""
    n, size, apart = configuration.n, configuration.radius, configuration.separation
    filled = shapes.log_volume(configuration.distribution, n) + n * math.log(size)
    kernel = _kernel(configuration.kernel, size)
    apart = apart**2 if isinstance(kernel, Laplacian) else apart
    height = _COSINE_HEIGHT if isinstance(kernel, Cosine) else 0.0
    poles = size * np.array([[-apart / 2, height], [apart / 2, height]])
    weight, radius, envelope = _ball(kernel, n, size, math.hypot(*poles[0]), filled)
    constant = max(1.0, math.exp(envelope.log_volume - filled))
    cap = Cap(radius, envelope.beta, A=constant, linear=type(kernel) is Linear)
    return World(configuration, kernel, poles, weight, cap)


def _kernel(name: str, size: float) -> Kernel:
    return {
        "linear": Linear(),
        "cosine": Cosine(),
        "polynomial": Polynomial(2, 0.02 / size**2),
        "gaussian": Gaussian(0.2 / size**2),
        "laplacian": Laplacian(0.1 / size),
    }[name]


def _ball(
    kernel: Kernel, n: int, size: float, distance: float, log_filled: float
) -> tuple[float, float, forms.Envelope]:
    """The centre's weight, r and the envelope, for rows within `size` of a pole at `distance`."""
    if isinstance(kernel, Gaussian | Laplacian):
        weight = math.exp(-forms.exponent(kernel, size))
        radius = math.sqrt(1 - weight**2)
        return weight, radius, forms.radial_envelope(kernel, n, radius, log_filled)
    if isinstance(kernel, Polynomial):
        radius = size * forms.polynomial_stretch(kernel, distance + size)
        envelope = forms.polynomial_envelope(kernel, n, radius)
        assert envelope is not None
        return 1.0, radius, envelope
    if isinstance(kernel, Cosine):
        radius = size / distance
        cylinder = log_ball_volume(n - 1, (distance + size) * radius) + math.log(2 * size)
        return math.sqrt(1 - radius**2), radius, forms.Envelope(cylinder, n - 1)
    return 1.0, size, forms.Envelope(log_ball_volume(n, size), n)
