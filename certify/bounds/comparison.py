"""Theorem 2 as printed, corrected and sharpened, side by side and to any number of digits."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

from flint import arb, fmpz
from mpmath import isfinite, mpf, workprec

from certify.bounds import lemma, printed, reference, sharp, theorem
from certify.bounds.cap import (
    Cap,
    Number,
    at_most_one,
    best_quantile,
    mass_between,
    recall_bound,
    retention_bound,
)
from certify.bounds.reference import as_ball
from certify.rates.rounding import exact, float_above, float_below, precision

GUARD_BITS = 256
Range = tuple[float, float] | None
Form = dict[str, Any]  # its fields in the JSON, with a Figure for each long number


@dataclass(frozen=True)
class Figure:
    """A number as a float and as a long decimal. Either is None if it cannot hold the number.

    `complement` bounds 1 − value from above, as text: it stays legible at 1e-400.
    """

    value: float | None
    decimal: str | None
    complement: str | None = None


def probability_below(failure: arb, places: int) -> Figure:
    """1 − failure, rounded down, and 0 if the failure may reach 1."""
    if not failure < 1:
        return Figure(0.0, "0", "1")
    success = 1 - failure
    scaled = (success * fmpz(10) ** places).lower().floor().unique_fmpz()
    lower = max(0.0, float_below(success))
    return Figure(lower, _point(max(scaled, 0), places), _scientific_above(failure))


def share_above(ball: arb, places: int) -> Figure:
    """A number from 0 to 1, rounded up."""
    scaled = (ball * fmpz(10) ** places).upper().ceil().unique_fmpz()
    return Figure(min(1.0, float_above(ball)), _point(min(scaled, fmpz(10) ** places), places))


def as_given(share: Fraction, places: int) -> Figure:
    """A number from 0 to 1 that the user typed, so that 0.95 does not come back as 0.9499…."""
    value = float(share)
    if Fraction(repr(value)) != share:
        value = float_below(exact(share))
    return Figure(value, _point(math.floor(share * 10**places), places))


def nearest(number: mpf, digits: int) -> Figure:
    """A printed formula's value, to significant digits. It claims nothing, so it has no side."""
    if not isfinite(number):
        return Figure(None, None)
    value, text = float(number), as_ball(number).str(digits, radius=False)
    return Figure(value if math.isfinite(value) else None, text)


def _point(scaled: fmpz | int, places: int) -> str:
    text = str(fmpz(scaled)).zfill(places + 1)  # Python's own str refuses long integers
    return f"{text[:-places]}.{text[-places:]}".rstrip("0").rstrip(".")


def _scientific_above(ball: arb) -> str:
    top = ball.upper()
    if top == 0:
        return "0"
    exponent = int(top.log_base(10).upper().floor().unique_fmpz())
    hundredths = int((top * arb(10) ** (2 - exponent)).upper().ceil().unique_fmpz())
    return f"{hundredths / 100:.2f}e{exponent}"


@dataclass(frozen=True, kw_only=True)
class Question:
    """One corrector's numbers, and a goal. Exactly one of `confidence` and `delta` is given."""

    new: Cap
    legacy: Cap
    shots: int
    mean_norm: Fraction
    theta: Fraction
    offset: Fraction
    confidence: Fraction | None
    delta: Fraction | None
    min_recall: Fraction
    min_retention: Fraction


def compare(setting: Question, digits: int) -> dict[str, Form]:
    """All three forms at one confidence. A given δ sets it, by η = k(k−1)·G(δ), for `sharp` too."""
    bits = math.ceil(digits * math.log2(10)) + GUARD_BITS
    new, shots, mean_norm = setting.new, setting.shots, setting.mean_norm
    old, theta = setting.legacy, setting.theta
    with precision(bits), workprec(2 * bits):
        if setting.confidence is not None:
            eta = exact(1 - setting.confidence)
            delta = lemma.delta_ball(new, shots, eta)
            second_delta = reference.delta(new, shots, 1 - setting.confidence)
            shown = as_given(setting.confidence, digits), share_above(delta, digits)
        else:
            assert setting.delta is not None
            delta, second_delta = exact(setting.delta), reference.real(setting.delta)
            eta = lemma.failure_ball(new, shots, delta)
            reference.require_enclosed(reference.failure(new, shots, setting.delta), eta)
            shown = probability_below(eta, digits), as_given(setting.delta, digits)
        margin = theorem.margin_ball(new, shots, mean_norm, delta)
        plain = replace(setting, new=replace(new, linear=False), legacy=replace(old, linear=False))
        reference.require_enclosed(
            reference.miss(new, shots, mean_norm, theta, second_delta),
            mass_between(plain.new, margin, theta),
        )
        reference.require_enclosed(
            reference.false_alarm(old, theta, setting.offset),
            mass_between(plain.legacy, exact(theta), setting.offset),
        )
        sharp_margin = sharp.margin_ball(new, shots, mean_norm, eta) if 0 < eta < 1 else margin
        given = {"confidence": shown[0], "delta": shown[1]}
        return {
            "printed": _printed(setting, second_delta, digits),
            "theorem": _proved(plain, margin, eta, digits) | given,
            "sharp": _proved(setting, sharp_margin, eta, digits),
        }


def _printed(setting: Question, delta: Number, digits: int) -> Form:
    new, shots, mean_norm = setting.new, setting.shots, setting.mean_norm
    margin = float(printed.margin(new, shots, mean_norm, delta))
    return {
        "p_n": nearest(printed.p_n(new, shots, mean_norm, setting.theta, delta), digits),
        "p_e": nearest(printed.p_e(setting.legacy, setting.theta), digits),
        "admissible_theta": (max(margin - float(new.radius), 0.0), margin) if margin > 0 else None,
    }


def _proved(setting: Question, margin: arb, eta: arb, digits: int) -> Form:
    """`recall` is this corrector's, at the confidence. `joint_recall` is the paper's product form.

    `best_theta` is the least θ that meets the goal's retention, and `best_recall` the recall there.
    """
    new, legacy, theta, offset = setting.new, setting.legacy, setting.theta, setting.offset
    confident = eta < 1

    def miss_at(threshold: Number) -> arb:
        return mass_between(new, margin, threshold) if confident else arb(1)

    def clearance(cap: Cap, goal: Fraction) -> arb:
        return exact(cap.radius) * at_most_one(best_quantile(cap, exact(1 - goal)))

    miss, false_alarm = miss_at(theta), mass_between(legacy, exact(theta), offset)
    lowest = exact(offset) + clearance(legacy, setting.min_retention)
    highest = margin - clearance(new, setting.min_recall)
    reason = recall_bound(new, setting.mean_norm, theta, margin, miss).reason
    return {
        "recall": probability_below(miss, digits),
        "retention": probability_below(false_alarm, digits),
        "joint_recall": probability_below(miss + eta * (1 - miss), digits),
        "recall_reason": reason if confident else _no_confidence(eta),
        "retention_reason": retention_bound(legacy, theta, offset, false_alarm).reason,
        "admissible_theta": _range((margin - exact(new.radius)).max(exact(offset)), margin),
        "goal_theta": _range(lowest, highest) if confident else None,
        "best_theta": float_above(lowest),
        # The decimal that the float prints as may lie on either side of it.
        "best_recall": max(0.0, float_below(1 - miss_at(_greater_reading(float_above(lowest))))),
    }


def _greater_reading(value: float) -> Fraction:
    return max(Fraction(value), Fraction(repr(value)))


def _range(lowest: arb, highest: arb) -> Range:
    ends = float_above(lowest), float_below(highest)
    return ends if ends[0] <= ends[1] else None


def _no_confidence(eta: arb) -> str:
    return (
        f"This δ leaves no confidence: the bound on its chance of failing is {float(eta):.3g}. "
        "Raise δ, or give the confidence and let δ follow."
    )
