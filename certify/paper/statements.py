"""Each statement as an event in one episode, and the library's lower bound on its chance.

Thresholds are solved so that each event may fail with a chance of about η. An event that the
radius alone makes certain claims nothing: its bound is given as 0.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from certify.base.arrays import Flags
from certify.bounds import lemma, mean_error, printed, sharp, theorem
from certify.bounds.cap import BITS, Bound, Cap, best_quantile, tail_upper
from certify.paper.montecarlo import Margin, projection_margin
from certify.paper.worlds import (
    FRESH_ROWS,
    Quantities,
    World,
    ball_quantile,
)
from certify.rates.rounding import exact, float_above, precision

Family = Literal["corrected", "sharp", "printed"]


class Statement(NamedTuple):
    family: Family
    words: str
    bound: float
    event: Callable[[Quantities], Flags]


def statements_for(world: World, *, with_printed: bool) -> list[Statement]:
    """The events need only numpy, so workers can count them."""
    cap, k, eta = world.cap, world.configuration.k, world.configuration.eta
    power = replace(cap, linear=False)
    delta = lemma.delta_upper(cap, k, eta)
    epsilon = 1 - (eta / 2 / k / float(cap.A)) ** (1 / float(cap.alpha))
    rho = lemma.rho_upper(cap, k, delta)
    projection = projection_margin(cap, k, eta, world.distance, float(cap.radius))
    claims = [
        _cap_condition("corrected", "cap condition", power, eta),
        *_lemma(cap, k, eta, epsilon),
        *_theorem_2("corrected", world, power, lambda mean_norm: mean_norm - rho),
        *([_cap_condition("sharp", "exact cap", cap, eta)] if cap.linear else []),
        *(claim for form in mean_error.forms(cap) for claim in _mean_error(cap, k, eta, form)),
        *_theorem_2("sharp", world, cap, projection),
    ]
    return [*claims, *_printed(world, power, delta, epsilon)] if with_printed else claims


def _quantile(cap: Cap, share: float) -> float:
    """The s at which G falls to this share."""
    with precision(BITS):
        return float_above(best_quantile(cap, exact(share)))


def _cap_condition(family: Family, name: str, cap: Cap, eta: float) -> Statement:
    s = _quantile(cap, eta)
    return Statement(
        family, name, (s < 1) * (1 - tail_upper(cap, s)), lambda e: e.height < s * cap.radius
    )


def _lemma(cap: Cap, k: int, eta: float, epsilon: float) -> Iterator[Statement]:
    radius, one, two = float(cap.radius), *(lemma.delta_upper(cap, k, p) for p in (eta, eta / 2))
    useful = k > 1 and one < 1
    bound = useful * (1 - lemma.one_sided_failure_upper(cap, k, one))
    upper = lemma.squared_error_upper(cap, k, one)
    yield Statement(
        "corrected", "Lemma 1, orthogonal", bound, lambda e: e.overlap <= one * radius**2
    )
    yield Statement("corrected", "Theorem 1, upper", bound, lambda e: e.squared_error <= upper)
    bound = 1 - lemma.two_sided_failure_upper(cap, k, two, epsilon)
    low = lemma.squared_error_lower(cap, k, two, epsilon)
    high = lemma.squared_error_upper(cap, k, two)
    yield Statement("corrected", "Lemma 1, shell", bound, _shell(two * radius**2, epsilon, cap))
    yield Statement("corrected", "Theorem 1, both sides", (low > 0) * bound, _between(low, high))


def _shell(overlap: float, epsilon: float, cap: Cap) -> Callable[[Quantities], Flags]:
    return lambda e: (e.overlap <= overlap) & (e.shortest >= (1 - epsilon) * float(cap.radius))


def _between(low: float, high: float) -> Callable[[Quantities], Flags]:
    return lambda e: (low <= e.squared_error) & (e.squared_error <= high)


def _mean_error(cap: Cap, k: int, eta: float, form: str) -> Iterator[Statement]:
    rho, tau = mean_error.rho_upper(cap, k, eta, form), mean_error.tau_upper(cap, k, eta, form)
    yield Statement(
        "sharp", f"{form} ρ", (rho < cap.radius) * (1 - eta), _between(-math.inf, rho**2)
    )
    yield Statement("sharp", f"{form} τ", (tau < cap.radius) * (1 - eta), lambda e: e.drift <= tau)


def _theorem_2(family: Family, world: World, cap: Cap, margin: Margin) -> Iterator[Statement]:
    """θ follows each episode's D, at a gap below the margin that is fixed beforehand."""
    k, eta, radius = world.configuration.k, world.configuration.eta, float(cap.radius)
    library, prefix = (sharp, "sharp") if family == "sharp" else (theorem, "Theorem 2,")
    s = _quantile(cap, eta)
    gap, top = s * radius, world.distance + radius
    least = float(margin(np.array(top)))
    useful = least > world.distance * (1 + 1e-9)  # a margin of D − r is certain
    name = "projection" if family == "sharp" else "Theorem 2, margin"
    yield Statement(
        family, name, useful * (1 - eta), lambda e: e.centre_score >= margin(e.mean_norm)
    )

    recall = _unless_certain(library.recall_lower(cap, k, top, least - gap, eta), s)
    yield _deployed_recall(family, f"{prefix} recall", world, recall, lambda d: margin(d) - gap)
    yield Statement(
        family,
        f"{prefix} product",
        (1 - eta) * recall,
        lambda e: e.new_scores[:, 0] >= margin(e.mean_norm) - gap,
    )
    theta = world.legacy_offset + gap
    retention = _unless_certain(library.retention_lower(cap, theta, world.legacy_offset), s)
    yield Statement(family, f"{prefix} retention", retention, lambda e: e.legacy_score < theta)


def _unless_certain(bound: Bound, s: float) -> float:
    return bound.lower if s < 1 else 0.0


def _deployed_recall(
    family: Family, name: str, world: World, recall: float, theta: Margin
) -> Statement:
    """That the one corrector in hand has this recall, with confidence 1 − η."""
    from scipy.special import bdtr

    c, confidence = world.configuration, (recall > 0) * (1 - world.configuration.eta)
    if (c.distribution, c.kernel) == ("ball", "linear"):  # each corrector's recall is known
        needed = c.radius * ball_quantile(c.n, recall)
        return Statement(
            family, name, confidence, lambda e: e.centre_score - theta(e.mean_norm) >= needed
        )
    # Otherwise fresh rows stand in: a corrector that good misses so few of them with this chance.
    allowed = min(FRESH_ROWS - 1, math.ceil(FRESH_ROWS * (1 - recall)))
    return Statement(
        family,
        name,
        confidence * float(bdtr(allowed, FRESH_ROWS, 1 - recall)),
        lambda e: (e.new_scores < theta(e.mean_norm)[:, None]).sum(axis=1) <= allowed,
    )


def _printed(world: World, cap: Cap, delta: float, epsilon: float) -> Iterator[Statement]:
    k, eta, radius = world.configuration.k, world.configuration.eta, float(cap.radius)
    if k > 1:
        yield from _printed_lemma(cap, k, delta, epsilon)
    # δ and Δ − θ as a reader would solve them from (21), for a chance of η in each factor.
    s = _quantile(cap, eta)
    own_delta = math.sqrt(max(1e-6, 1 - (1 - delta**2) / radius**2))
    gap = math.sqrt(max(0.0, radius**2 - (1 - s**2)))
    drop = gap - float(printed.margin(cap, k, 0.0, own_delta))  # D − θ
    yield Statement(
        "printed",
        "(21) as printed",
        (drop < world.distance + radius) * float(printed.p_n(cap, k, drop, 0.0, own_delta)),
        lambda e: (e.mean_norm < drop) | (e.new_scores[:, 0] >= e.mean_norm - drop),  # needs θ ≥ 0
    )
    if world.configuration.offset == 0:  # the paper takes c_X = o
        bound = (s < 1) * float(printed.p_e(cap, s * radius))
        yield Statement("printed", "(22) as printed", bound, lambda e: e.legacy_score < s * radius)


def _printed_lemma(cap: Cap, k: int, delta: float, epsilon: float) -> Iterator[Statement]:
    limit = float(printed.inner_product_limit(cap, delta))
    one = float(printed.one_sided_probability(cap, k, delta))
    two = float(printed.two_sided_probability(cap, k, delta, epsilon))
    low = float(printed.squared_error_lower(cap, k, delta, epsilon))
    high = float(printed.squared_error_upper(cap, k, delta))
    useful = limit < cap.radius**2
    yield Statement("printed", "(10) as printed", useful * one, lambda e: e.overlap <= limit)
    yield Statement("printed", "(11) as printed", two, _shell(limit, epsilon, cap))
    yield Statement("printed", "(18) as printed", useful * one, _between(-math.inf, high))
    yield Statement("printed", "(19) as printed", (low > 0) * two, _between(low, high))
