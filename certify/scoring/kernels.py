"""The kernels. Each owns its keys, its default width, its rounding bound and its ONNX nodes.

A subclass of `Kernel` under `@register` can be fitted, saved, loaded and exported, and is offered
by the help and by `--kernel auto`. The bounds are derived in docs/proofs/corrector.md.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np

from certify.base import limits
from certify.base.arrays import Floats
from certify.base.errors import InputError
from certify.scoring.fields import Fields
from certify.scoring.graph import Body, Graph, Node
from certify.scoring.roundoff import (
    Rounded,
    blocks,
    norms_above,
    roundoff,
    row_maxima,
    scaled,
    squared_norms,
    underflow,
)

# A squared distance below this share of ‖x‖² + ‖z‖² has lost digits, and is computed again.
_CANCELLED = 2.0**-8
_UNDERFLOWED = 2.0**-970  # below this it may have lost digits too
_CENTRE_ROWS = 32
_EXP_UNDERFLOWS_AT = 750.0
MEDIAN_ROWS = 300  # that give the default γ
NORMS = ("l2", "l1")
EXP_OPERATIONS = 16  # numpy's exp is good to 4 ulps; this allows 8


class KernelValues(NamedTuple):
    """N × m values. Those of row i are within relative[i]·|value| + absolute[i] of the truth."""

    values: Floats
    relative: Floats
    absolute: Floats


class Kernel(ABC):
    """κ(x, y) = ⟨φ(x), φ(y)⟩. A frozen dataclass, whose fields are its keys in model.npz."""

    name: ClassVar[str]
    aliases: ClassVar[tuple[str, ...]] = ()
    parameters: ClassVar[tuple[str, ...]] = ()  # the keys that it reads
    defaults: ClassVar[dict[str, Any]] = {}  # what `fit` gives them, γ aside
    maps: ClassVar[tuple[str, ...]] = ()  # the explicit maps that approximate it
    # The multiples of its default γ that `--kernel auto` tries, without a map and with one.
    # It rehearses with `of_products`.
    tried: ClassVar[tuple[float, ...]] = ()
    tried_mapped: ClassVar[tuple[float, ...]] = ()
    ignores_shift: ClassVar[bool] = False  # moving all rows alike leaves their ranking alone

    @classmethod
    def read(cls, fields: Fields) -> "Kernel":
        """The kernel that these keys describe. Its parameters are checked here."""
        return cls()

    @classmethod
    def sizes(cls, rows: Floats, norm: str | None) -> Floats:
        """The values that γ multiplies, on float64 rows."""
        return np.empty(0)

    @classmethod
    def default_gamma(cls, rows: Floats, norm: str | None = None) -> float | None:
        """1 over the median of the `sizes` above 0, so that the rows' unit does not matter.

        The rows are in random order. None if they give no scale.
        """
        sizes = cls.sizes(rows[:MEDIAN_ROWS], norm)
        gamma = 1 / float(np.median(sizes[sizes > 0])) if sizes.any() else 0.0
        return gamma if 0 < gamma < math.inf else None

    @property
    @abstractmethod
    def formula(self) -> str: ...

    @abstractmethod
    def enclose(self, rows: Rounded, anchors: Rounded) -> KernelValues:
        """κ between N rows and m float64 anchors, computed in the rows' precision."""

    def nodes(self, graph: Graph, rows: str, anchors: Rounded) -> str:
        """The same N × m values in ONNX. An explicit feature space needs none."""
        raise InputError(f"The {self.name} kernel has no ONNX form. Serve it from Python.")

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


KERNELS: dict[str, type[Kernel]] = {}
_Kind = TypeVar("_Kind", bound=type[Kernel])


def register(kind: _Kind) -> _Kind:
    KERNELS[kind.name] = kind
    return kind


@register
@dataclass(frozen=True)
class Linear(Kernel):
    name = "linear"
    tried: ClassVar[tuple[float, ...]] = (1.0,)
    ignores_shift = True

    @property
    def formula(self) -> str:
        return "⟨x,y⟩"

    def enclose(self, rows: Rounded, anchors: Rounded) -> KernelValues:
        products, error = inner_products(rows, anchors)
        return KernelValues(products, np.zeros_like(error), error)

    def of_products(self, products: Floats, squares: Floats, others: Floats) -> Floats:
        return products


@register
@dataclass(frozen=True)
class Cosine(Linear):
    """The linear kernel on rows of unit length. `Space` does the scaling."""

    name = "cosine"
    tried = ()
    ignores_shift = False

    @property
    def formula(self) -> str:
        return "⟨x,y⟩/(‖x‖‖y‖)"

    def of_products(self, products: Floats, squares: Floats, others: Floats) -> Floats:
        return products / (np.sqrt(squares) * np.sqrt(others))


@register
@dataclass(frozen=True)
class Polynomial(Kernel):
    name = "polynomial"
    aliases = ("poly",)
    parameters = ("degree", "gamma", "coef0")
    defaults: ClassVar = {"degree": 2}
    maps = ("sketch", "nystroem")
    tried_mapped = (1.0,)

    degree: int
    gamma: float = 1.0
    coef0: float = 1.0

    @classmethod
    def read(cls, fields: Fields) -> Kernel:
        coef0 = fields.positive("coef0", zero=True)  # below 0 there is no feature space
        gamma = fields.positive("gamma") or 1.0
        if (degree := read_degree(fields, "degree")) is None:
            raise InputError(
                "The polynomial kernel needs `degree`. Give a whole number, such as 2."
            )
        return cls(degree, gamma, 1.0 if coef0 is None else coef0)

    @classmethod
    def sizes(cls, rows: Floats, norm: str | None) -> Floats:
        return squared_norms(rows)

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

    def nodes(self, graph: Graph, rows: str, anchors: Rounded) -> str:
        columns = graph.op("Transpose", graph.anchors(anchors, self.gamma))
        base = graph.op("MatMul", rows, columns)
        values = base = graph.op("Add", base, graph.operand("coef0", self.coef0))
        for _ in range(self.degree - 1):
            values = graph.op("Mul", values, base)
        return values

    def of_products(self, products: Floats, squares: Floats, others: Floats) -> Floats:
        return (self.gamma * products + self.coef0) ** self.degree


@register
@dataclass(frozen=True)
class Gaussian(Kernel):
    name = "gaussian"
    aliases = ("rbf",)
    parameters = ("sigma", "gamma")
    maps = ("fourier", "nystroem")
    tried = tried_mapped = (1.0, 4.0, 16.0)
    ignores_shift = True

    gamma: float

    @classmethod
    def read(cls, fields: Fields) -> Kernel:
        return cls(_read_gamma(fields, cls.name, lambda sigma: 0.5 / sigma / sigma))

    @classmethod
    def sizes(cls, rows: Floats, norm: str | None) -> Floats:
        from scipy.spatial.distance import pdist

        return pdist(rows, "sqeuclidean")

    @property
    def formula(self) -> str:
        return f"exp(−{self.gamma:.6g}·‖x−y‖²)"

    def enclose(self, rows: Rounded, anchors: Rounded) -> KernelValues:
        squares, absolute, relative = _squared_distances(rows.values, anchors.values)
        moved = rows.error + anchors.error.max()
        steepest = math.sqrt(self.gamma)  # above the greatest slope, √(2γ/e)
        return _decay(squares, self.gamma, absolute, relative, steepest * moved)

    def nodes(self, graph: Graph, rows: str, anchors: Rounded) -> str:
        return _decay_nodes(graph, squared_distance_nodes(graph, rows, anchors), self.gamma)

    def of_products(self, products: Floats, squares: Floats, others: Floats) -> Floats:
        return np.exp(-self.gamma * np.maximum(squares + others - 2 * products, 0))


@register
@dataclass(frozen=True)
class Laplacian(Kernel):
    name = "laplacian"
    parameters = ("sigma", "gamma", "norm")
    maps = ("nystroem",)
    ignores_shift = True

    gamma: float
    norm: str = "l2"

    @classmethod
    def read(cls, fields: Fields) -> Kernel:
        gamma = _read_gamma(fields, cls.name, lambda sigma: 1 / sigma)
        return cls(gamma, fields.choice("norm", NORMS) or "l2")

    @classmethod
    def sizes(cls, rows: Floats, norm: str | None) -> Floats:
        from scipy.spatial.distance import pdist

        return pdist(rows, "cityblock" if norm == "l1" else "euclidean")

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

    def nodes(self, graph: Graph, rows: str, anchors: Rounded) -> str:
        if self.norm == "l1":
            distances = _city_block_nodes(graph, rows, graph.anchors(anchors))
        else:
            distances = graph.op("Sqrt", squared_distance_nodes(graph, rows, anchors))
        return _decay_nodes(graph, distances, self.gamma)

    def of_products(self, products: Floats, squares: Floats, others: Floats) -> Floats:
        if self.norm == "l1":
            return super().of_products(products, squares, others)
        return np.exp(-self.gamma * np.sqrt(np.maximum(squares + others - 2 * products, 0)))

    def diagonal(self, rows: Floats) -> Floats:
        return np.ones(len(rows), rows.dtype)


def read_degree(fields: Fields, key: str) -> int | None:
    return fields.count(key, limits.DEGREE, "Use a lower degree.")


def _read_gamma(fields: Fields, name: str, of_sigma: Callable[[float], float]) -> float:
    sigma, gamma = fields.positive("sigma"), fields.positive("gamma")
    if sigma is None and gamma is not None:
        return gamma
    if sigma is None or gamma is not None:
        found = "neither" if sigma is None else "both"
        raise InputError(
            f"The {name} kernel needs exactly one of `sigma` and `gamma`, and has {found}."
        )
    gamma = of_sigma(sigma)
    if not 0 < gamma < math.inf:
        raise InputError(f"`sigma` is {sigma:g}, too extreme to compute with. Rescale the rows.")
    return gamma


def inner_products(rows: Rounded, anchors: Rounded) -> tuple[Floats, Floats]:
    """N × m products with float64 anchors, in the rows' precision, and each row's error."""
    values, width = rows.values, rows.values.shape[1]
    lengths, longest = norms_above(values), norms_above(anchors.values).max()
    lost = width * underflow(values)
    anchor_error = anchors.error.max() + roundoff(values, width + 2) * longest + lost
    error = (lengths + rows.error) * anchor_error + rows.error * longest + lost
    return values @ anchors.values.astype(values.dtype).T, error


def _centre(anchors: Floats) -> Floats:
    """A point among most of the anchors. One far anchor would drag their mean away."""
    return np.median(anchors[:: -(-len(anchors) // _CENTRE_ROWS)], axis=0)


def _squared_distances(rows: Floats, anchors: Floats) -> tuple[Floats, Floats, float]:
    """The N × m squared distances, each row's absolute error, and a relative error for all."""
    centre = _centre(anchors).astype(rows.dtype)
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
    least = _CANCELLED * row_squares[:, None] + (_CANCELLED * other_squares + _UNDERFLOWED)
    row_at, anchor_at = np.nonzero(~(squares >= least))
    for at in blocks(len(row_at), max(1, 2**18 // width)):
        i, j = row_at[at], anchor_at[at]
        squares[i, j] = squared_norms(rows[i] - anchors[j])
    return squares, error, 2 * share / _CANCELLED


def squared_distance_nodes(graph: Graph, rows: str, anchors: Rounded) -> str:
    """By one matrix product, and again from the differences where that has lost digits."""
    op, points, first = graph.op, graph.anchors(anchors), graph.revision == 1
    if first:
        centre = op("ReduceMean", points, graph.integers(0))
    else:
        centre = graph.constant("centre", _centre(anchors.values)[None], 2 * anchors.error.max())
    near, others = op("Sub", rows, centre), op("Sub", points, centre)
    row_squares = graph.along_rows("ReduceSumSquare", near)
    other_squares = graph.along_rows("ReduceSumSquare", others, keepdims=False)
    doubled = op("Transpose", op("Neg", op("Add", others, others)))
    squares = op("Add", op("Add", op("MatMul", near, doubled), row_squares), other_squares)

    size = op("Add", row_squares, op("ReduceMax", other_squares) if first else other_squares)
    least = op("Mul", size, graph.operand("cancelled", _CANCELLED))
    least = op("Add", least, graph.operand("underflowed", _UNDERFLOWED))
    pairs = op("NonZero", op("Less", squares, least))
    ends = [
        op("Gather", end, op("Gather", pairs, graph.constant("side", np.int64(side))))
        for side, end in enumerate((rows, points))
    ]
    again = graph.along_rows("ReduceSumSquare", op("Sub", *ends), keepdims=False)
    return op("ScatterND", squares, op("Transpose", pairs), again)


def _city_block_nodes(graph: Graph, rows: str, anchors: str) -> str:
    """One anchor at a time, since all the differences at once would take N × m × n numbers."""
    anchor, gaps, distance = (f"{part}_{len(graph.nodes)}" for part in ("anchor", "gaps", "l1"))
    nodes = [
        Node("Sub", (rows, anchor), gaps, {}),
        Node("ReduceL1", (gaps, graph.integers(1)), distance, {"keepdims": 0}),
    ]
    body = Body("to_one_anchor", anchor, nodes)
    return graph.op("Transpose", graph.op("Scan", anchors, body=body, num_scan_inputs=1))


def _decay_nodes(graph: Graph, distances: str, gamma: float) -> str:
    return graph.op("Exp", graph.op("Mul", distances, graph.operand("gamma", -gamma)))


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
