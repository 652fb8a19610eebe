"""How recall grows with the shots, estimated by rebuilding the corrector on the user's rows."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from certify.base.arrays import Flags, Floats, Integers
from certify.base.progress import progress
from certify.files.rows import Rows
from certify.scoring.corrector import Corrector
from certify.scoring.kernels import Kernel, Linear

_FEWEST_ROWS, _FEWEST_CLASSES = 25, 3
_SHOTS = (1, 2, 3, 5, 10, 20, 30, 50, 100, 200)
_TEST_ROWS, _AMPLE_ROWS = 20, 40
_EPISODES, _CLASSES, _ORIGIN_ROWS = 240, 30, 1000
_ENTRIES = 2**24  # of each array of rows that is held


@dataclass(frozen=True)
class Curve:
    """`recalls` is episodes × shots. A column is a sample of the recall that so many shots give."""

    source: Literal["examples", "legacy classes"]
    classes: int
    shots: list[int]
    recalls: Floats


@dataclass(frozen=True)
class _Embedded:
    rows: Floats
    toward_origin: Floats  # ⟨φ(x), o⟩


def learning_curve(
    corrector: Corrector, examples: Floats, legacy: Rows, retention: float, now: int, seed: int
) -> Curve | str:
    """Draw supports of each size, set θ at `retention`, and measure recall on the other rows.

    The supports come from `examples`, distinct rows of the new class. If those are few, labelled
    legacy classes play the new one. The feature space and the origin stay as they are. The
    present number of shots, `now`, is among the sizes. Without enough rows, say what is missing.
    """
    rng = np.random.default_rng(seed)
    room = max(1000, _ENTRIES // max(corrector.width, corrector.space.embed(examples[:1]).shape[1]))
    wanted = int(np.clip(40 / (1 - retention), 4000, 40_000))
    picked = rng.choice(legacy.count, min(legacy.count, wanted, room), replace=False)
    if (len(picked) + 2) * (1 - retention) < 1:
        return f"The estimate reads {len(picked):,} legacy rows, too few to place so high a θ."
    classes = _stand_ins(legacy, room, rng) if len(examples) < _AMPLE_ROWS else {}
    if classes and legacy.labels is not None:
        pools = np.split(legacy.take(np.concatenate([*classes.values()])), len(classes))
        others = [legacy.labels.codes[picked] != code for code in classes]
    elif len(examples) >= _FEWEST_ROWS:
        pools, others = [rng.permutation(examples)[:400]], [np.ones(len(picked), bool)]
    else:
        return (
            f"An estimate takes {_FEWEST_ROWS} examples of the new class (there are "
            f"{len(examples)}), or legacy labels with "
            f"{_FEWEST_CLASSES} classes of {_FEWEST_ROWS} rows."
        )
    most = len(pools[0]) - max(_TEST_ROWS, len(pools[0]) // 2)
    shots = sorted(k for k in {*_SHOTS, now} if k <= most)
    recalls = _recalls(corrector, pools, legacy.take(picked), others, shots, retention, rng)
    return Curve("legacy classes" if classes else "examples", len(pools), shots, recalls)


def _stand_ins(legacy: Rows, room: int, rng: np.random.Generator) -> dict[int, Integers]:
    """Equally many row indices for each of some of the larger classes, by class code."""
    if legacy.labels is None:
        return {}
    codes = legacy.labels.codes
    sizes = np.bincount(codes)
    sizes[sizes > len(codes) / 2] = 0  # without such a class, too little traffic is left
    large = np.sort(sizes[sizes >= _FEWEST_ROWS])
    if len(large) < _FEWEST_CLASSES:
        return {}
    size = min(120, int(large[min(len(large) // 4, len(large) - _FEWEST_CLASSES)]))
    chosen = rng.permutation(np.flatnonzero(sizes >= size))[: min(_CLASSES, room // size)]
    return {int(c): rng.choice(np.flatnonzero(codes == c), size, replace=False) for c in chosen}


def _recalls(
    corrector: Corrector,
    pools: list[Floats],
    traffic: Floats,
    others: list[Flags],
    shots: list[int],
    retention: float,
    rng: np.random.Generator,
) -> Floats:
    from scipy.special import betaincinv

    kernel, embed = corrector.space.inner, corrector.space.embed
    origin = rng.permutation(corrector.origin)[:_ORIGIN_ROWS]
    origin = embed(origin) if len(origin) else origin
    reference, parts = _against_origin(kernel, embed(traffic), origin), []
    with progress("Trying other numbers of shots", len(pools)) as advance:
        for pool, other in zip(pools, others, strict=True):
            own = _against_origin(kernel, embed(pool), origin)
            on_own = kernel.gram(own.rows, own.rows) - own.toward_origin
            on_legacy = kernel.gram(own.rows, reference.rows) - reference.toward_origin
            on_legacy = np.compress(other, on_legacy, axis=1)
            episodes = range(_EPISODES // len(pools))
            parts += [_caught(on_own, on_legacy, shots, retention, rng) for _ in episodes]
            advance(1)
    caught, tested = np.array(parts), len(pools[0]) - shots[-1]
    # A few test rows leave recall uncertain, so take a draw from its Jeffreys posterior.
    luck = (rng.permutation(len(caught))[:, None] + 0.5) / len(caught)
    return betaincinv(caught + 0.5, tested - caught + 0.5, luck)


def _against_origin(kernel: Kernel, rows: Floats, origin: Floats) -> _Embedded:
    if not len(origin):
        return _Embedded(rows, np.zeros(len(rows)))
    if isinstance(kernel, Linear):  # moving the origin to zero keeps the digits of distant data
        return _Embedded(rows - origin.mean(axis=0), np.zeros(len(rows)))
    blocks = np.array_split(rows, 1 + len(rows) // 2000)
    return _Embedded(rows, np.concatenate([kernel.gram(b, origin).mean(axis=1) for b in blocks]))


def _caught(
    on_own: Floats, on_legacy: Floats, shots: list[int], retention: float, rng: np.random.Generator
) -> Integers:
    """One episode's catches at each number of shots, with nested supports and the same test rows.

    A score is an increasing function of Σ ⟨φ(support row) − o, φ(x)⟩, and only its rank matters.
    """
    order = rng.permutation(len(on_own))
    support, test = order[: shots[-1]], order[shots[-1] :]
    members = (np.arange(len(support)) < np.array(shots)[:, None]).astype(float)
    thetas = np.quantile(members @ on_legacy[support], retention, axis=1, method="weibull")
    return (members @ on_own[support][:, test] > thetas[:, None]).sum(axis=1)
