"""Feature spaces that discount what legacy traffic already explains (docs/proofs/rivals.md).

A row becomes (z, t): z is its place on a sphere, and t grows with its distance from the centres
of the legacy rows. A corrector then fires on rows that are nearer its examples than its rivals.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from certify.base import limits
from certify.base.arrays import Floats
from certify.base.errors import InputError
from certify.scoring.fields import Fields
from certify.scoring.graph import Graph
from certify.scoring.kernels import (
    EXP_OPERATIONS,
    Kernel,
    KernelValues,
    Linear,
    inner_products,
    register,
)
from certify.scoring.roundoff import (
    Rounded,
    blocks,
    roundoff,
    row_maxima,
    scaled,
    shifted,
    underflow,
)
from certify.scoring.space import Space, Step, UnitLength

COUNTER_LABEL = "(counter-example)"  # of a centre that belongs to no legacy class
_BLOCK_ENTRIES = 2**19
KERNELS = ("rivals", "contrast")
_CONSTANTS = ("rival_sharpness", "rival_weight", "rival_level")
KEYS = (
    *("sphere_centre", "sphere_height"),
    *("rival_centres", "rival_counts", "rival_labels", *_CONSTANTS),
)


@dataclass(frozen=True, eq=False)
class Sphere(Step):
    """x ↦ (x − centre, height), at unit length. The height keeps a trace of x's own length."""

    centre: Floats
    height: float

    def apply(self, rows: Rounded) -> Rounded:
        (near, error), _ = shifted(rows, self.centre)
        height = np.full((len(near), 1), self.height, near.dtype)
        error += abs(self.height - float(near.dtype.type(self.height)))
        return UnitLength().apply(Rounded(np.hstack([near, height]), error))

    def nodes(self, graph: Graph, rows: str) -> str:
        near = graph.op("Sub", rows, graph.operand("centre", self.centre))
        raised = graph.op("Concat", near, graph.operand("height", self.height), axis=1)
        return UnitLength().nodes(graph, raised)


@dataclass(frozen=True, eq=False)
class Remoteness(Step):
    """z ↦ (z, t), with t = weight·(level − a soft maximum of ⟨z, centre⟩ over the centres).

    The soft maximum is log(Σ share·exp(sharpness·⟨z, centre⟩))/sharpness, and a centre's share is
    its part of the `counts`. `labels` names each centre's legacy class, or is empty.
    """

    centres: Floats
    counts: Floats
    sharpness: float
    weight: float
    level: float
    labels: tuple[str, ...] = ()

    def apply(self, rows: Rounded) -> Rounded:
        heights, error = self._heights(rows, self.counts[:, None])
        return Rounded(np.hstack([rows.values, heights]), np.hypot(rows.error, error))

    def nodes(self, graph: Graph, rows: str) -> str:
        op = graph.op
        exponents = op("MatMul", rows, graph.constant("rivals", self.sharpness * self.centres.T))
        shares = graph.constant("shares", self.counts[:, None] / self.counts.sum())
        logs = op("Log", op("MatMul", op("Exp", exponents), shares))
        nearness = op("Div", logs, graph.operand("sharpness", self.sharpness))
        gaps = op("Sub", graph.operand("level", self.level), nearness)
        return op("Concat", rows, op("Mul", gaps, graph.operand("weight", self.weight)), axis=1)

    def without(self, rows: Rounded, names: Sequence[str]) -> tuple[Floats, Floats]:
        """t for N rows z, with each named class's centres left out in turn, and N error bounds.

        A name leaves nothing out if it has no centre, or all of them.
        """
        labels = np.array(self.labels or [""] * len(self.counts))
        kept = labels[:, None] != np.array(names, str)
        return self._heights(rows, self.counts[:, None] * (kept | ~kept.any(axis=0)))

    @cached_property
    def _sharpened(self) -> Rounded:
        return scaled(Rounded.exact(self.centres), self.sharpness)

    def _heights(self, rows: Rounded, counts: Floats) -> tuple[Floats, Floats]:
        """t under each column of `counts`, in the rows' precision, and each row's worst error."""
        count, centres = len(rows.values), len(counts)
        shares = (counts / counts.sum(axis=0)).astype(rows.values.dtype)
        sums, drift = np.empty((count, shares.shape[1])), np.empty(count)
        for at in blocks(count, max(256, _BLOCK_ENTRIES // centres)):
            exponents, drift[at] = inner_products(rows.take(at), self._sharpened)
            sums[at] = np.exp(exponents, out=exponents) @ shares
        lost = 2 * centres * underflow(shares) / sums.min(axis=1)
        drift -= np.log1p(-roundoff(shares, 2 * centres + EXP_OPERATIONS + 2) - lost)
        nearness = np.log(sums) / self.sharpness
        size = self.level + row_maxima(np.abs(nearness))
        error = drift / self.sharpness + roundoff(shares, EXP_OPERATIONS + 4) * size
        heights = (self.weight * (self.level - nearness)).astype(shares.dtype)
        return heights, self.weight * error + (2 + self.weight) * underflow(shares)


@register
@dataclass(frozen=True)
class Rivals(Linear):
    """The linear kernel on (z, t): nearness to the examples, less nearness to the rivals."""

    name = "rivals"

    @property
    def formula(self) -> str:
        return "⟨z,z′⟩ + t·t′"

    def of_parts(self, products: Floats, heights: Floats, others: Floats) -> Floats:
        """κ from ⟨z, z′⟩, t and t′, which broadcast. It has no error bound."""
        return products + heights * others


@register
@dataclass(frozen=True)
class Contrast(Kernel):
    """A Gaussian kernel on z, magnified by exp(γt) where legacy rows are scarce."""

    name = "contrast"
    parameters = ("gamma",)
    tried = (1.0,)

    gamma: float

    @classmethod
    def read(cls, fields: Fields) -> Kernel:
        if (gamma := fields.positive("gamma")) is None:
            raise InputError("The contrast kernel needs `gamma`. Keep it as `fit` wrote it.")
        return cls(gamma)

    @property
    def formula(self) -> str:
        return f"exp({self.gamma:.6g}·(⟨z,z′⟩ − 1 + t + t′))"

    def enclose(self, rows: Rounded, anchors: Rounded) -> KernelValues:
        exponents, drift = inner_products(rows, scaled(_slopes(anchors), self.gamma))
        offsets = self.gamma * (anchors.values[:, -1] - 1)
        exponents += offsets.astype(exponents.dtype)
        size = row_maxima(np.abs(exponents)) + np.abs(offsets).max()
        drift += self.gamma * anchors.error.max() + roundoff(exponents, 4) * size
        values = np.exp(exponents, out=exponents)
        growth = np.expm1(drift + roundoff(values, EXP_OPERATIONS + 1))
        return KernelValues(values, growth, underflow(values) * (2 + growth))

    def nodes(self, graph: Graph, rows: str, anchors: Rounded) -> str:
        slopes = graph.anchors(_slopes(anchors), self.gamma)
        heights = self.gamma * (anchors.values[:, -1] - 1)
        offsets = graph.operand("heights", heights, self.gamma * anchors.error)
        products = graph.op("MatMul", rows, graph.op("Transpose", slopes))
        return graph.op("Exp", graph.op("Add", products, offsets))

    def of_parts(self, products: Floats, heights: Floats, others: Floats) -> Floats:
        """κ from ⟨z, z′⟩, t and t′, which broadcast. It has no error bound."""
        return np.exp(self.gamma * (products + (heights - 1) + others))

    def diagonal(self, rows: Floats) -> Floats:
        places, heights = rows[:, :-1], rows[:, -1]
        return self.of_parts(np.vecdot(places, places), heights, heights)

    def straighten(self, scores: Floats) -> Floats:
        return np.log(np.maximum(scores, np.finfo(np.float64).tiny, dtype=np.float64))

    def unstraighten(self, scores: Floats) -> Floats:
        return np.exp(scores)


def _slopes(anchors: Rounded) -> Rounded:
    """⟨z, z′⟩ + t is the product of (z, t) and (z′, 1)."""
    slopes = anchors.values.copy()
    slopes[:, -1] = 1
    return Rounded(slopes, anchors.error)


def read_rivals(fields: Fields, width: int) -> tuple[tuple[Sphere, Remoteness], str]:
    sphere = Sphere(fields.keep("sphere_centre", width), fields.keep_positive("sphere_height"))
    centres = fields.keep("rival_centres", None, width + 1)
    counts = fields.keep("rival_counts", len(centres))
    if not ((counts >= 1) & (counts <= limits.SAMPLE_ROWS)).all():
        raise InputError(
            f"`rival_counts` must hold numbers from 1 to {limits.SAMPLE_ROWS:,}. Run `fit` again."
        )
    names: tuple[str, ...] = ()
    if labels := fields.labels("rival_labels", len(centres)):
        names = tuple(labels.names[code] for code in labels.codes)
        fields.kept["rival_labels"] = np.array(names)
    sharpness, weight, level = map(fields.keep_positive, _CONSTANTS)
    step = Remoteness(centres, counts, sharpness, weight, level, names)
    return (sphere, step), f"against {len(centres):,} legacy centres"


def remoteness_of(space: Space) -> Remoteness | None:
    """The last step of a `rivals` or `contrast` space."""
    return next((step for step in space.steps if isinstance(step, Remoteness)), None)
