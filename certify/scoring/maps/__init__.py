"""The steps that a model can store, and the exact corrector that an explicit map stands for."""

from dataclasses import dataclass

from certify.base.errors import InputError
from certify.scoring.corrector import Corrector
from certify.scoring.space import Space, Step

# The kernels that each explicit map approximates.
MAPS = {
    "fourier": ("gaussian",),
    "sketch": ("polynomial",),
    "nystroem": ("gaussian", "laplacian", "polynomial"),
}


@dataclass(frozen=True, eq=False)
class MappedSpace(Space):
    """`steps` are `before` and then the explicit map's."""

    before: tuple[Step, ...] = ()


def exact_twin(corrector: Corrector) -> Corrector | None:
    """The corrector with the exact kernel in place of its explicit map.

    None if it has no such map, or if the exact corrector overflows or has no direction.
    """
    space = corrector.space
    if not isinstance(space, MappedSpace):
        return None
    try:
        exact = Space(space.kernel, space.before)
        return Corrector(exact, corrector.support, corrector.origin, corrector.groups)
    except InputError:
        return None
