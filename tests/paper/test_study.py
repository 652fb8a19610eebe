import json
import math

import msgspec
import numpy as np
import pytest
from studied import BOUNDS, ETA, ball, declare, studied, summary

from certify.models.model import load
from certify.paper.assumed_bounds import AssumedBound
from certify.paper.study import no_study, study
from certify.record.paper import Assumptions
from certify.record.parts import Parameters

KERNELS = [
    {"kernel": "linear"},
    {"kernel": "cosine"},
    {"kernel": "polynomial", "degree": 3},
    {"kernel": "gaussian", "gamma": 0.5},
    {"kernel": "laplacian", "gamma": 0.5},
    {"kernel": "laplacian", "gamma": 0.1, "norm": "l1"},
]


def balls(seed=0, n=100, rows=600):
    rng = np.random.default_rng(seed)
    parts = ((10, 1.5), (200, 0), (rows, 0), (rows, 1.5))
    return [ball(rng, count, n, at=at) for count, at in parts]


def require_plain(found):
    """Every number is a finite Python one, and the rows fit the certificate."""

    def numbers(value):
        if isinstance(value, dict | list | tuple):
            for part in value.values() if isinstance(value, dict) else value:
                yield from numbers(part)
        elif isinstance(value, float):
            yield value

    assert all(map(math.isfinite, numbers(msgspec.to_builtins(found))))
    assert json.loads(msgspec.json.encode(found))
    assert len(found.monte_carlo) <= 6
    assert all(len(row.statement) <= 34 for row in found.monte_carlo)


@pytest.mark.parametrize("kernel", KERNELS)
def test_every_kernel_gets_estimates_and_bounds_below_the_truth(kernel):
    support, origin, legacy, new = balls()
    keys = {"support": support, "origin": origin, **kernel}
    model, (_, _, more_legacy, more_new) = load(keys), balls(1, rows=2000)
    low, high = model.score(more_legacy), model.score(more_new)
    for theta in (float(np.quantile(low, 0.97)), float(np.quantile(high, 0.03))):
        found, bounds = studied(keys, theta, legacy, new)
        require_plain(found)
        assert {row.source for row in found.monte_carlo} == {"rows"}
        for claim, truth in (("recall", high >= theta), ("retention", low < theta)):
            assert bounds[claim, "theorem"].lower <= bounds[claim, "sharp"].lower
            assert 0.7 < bounds[claim, "sharp"].lower <= truth.mean()
            assert bounds[claim, "sharp"].basis == "estimated"


def test_the_sharp_bound_is_the_cap_formula_with_the_stored_constants():
    support, _, legacy, new = balls()
    found, bounds = studied({"support": support}, 1.25, legacy, new)
    along = found.assumptions.new.deployed
    G = along.C * (1 - ((along.centre - 1.25) / along.r) ** 2) ** (along.alpha / 2)
    assert bounds["recall", "sharp"].lower == pytest.approx(1 - G)
    assert (bounds["recall", "sharp"].eta, bounds["retention", "sharp"].eta) == (0.05, None)
    assert studied({"support": support}, 1.2, legacy, new)[0].assumptions == found.assumptions


def test_the_bounds_come_back_from_json():
    support, _, legacy, new = balls()
    keys = {"support": support, "kernel": "linear"} | declare("X", alpha=100)
    found, bounds = studied(keys, 0.5, legacy, new)
    stored = msgspec.json.encode((found.parameters, found.assumptions))
    read = msgspec.json.decode(stored, type=tuple[Parameters, Assumptions])
    assert {
        key: AssumedBound(*key, *read, summary(load(keys), 0.5)).bound(ETA) for key in BOUNDS
    } == bounds


def test_the_rounding_error_of_D_counts_against_recall():
    keys = {"support": balls()[0], "kernel": "linear"} | declare("Y", alpha=100)
    found, bounds = studied(keys, 0.8)
    model = summary(load(keys), 0.8)

    def recall(**changes):
        changed = msgspec.structs.replace(model, **changes)
        stored = found.parameters, found.assumptions, changed
        return AssumedBound("recall", "theorem", *stored).bound(ETA)

    assert recall(D_error=0.05).lower < bounds["recall", "theorem"].lower
    assert recall(D_error=0.02).lower == pytest.approx(
        recall(D=model.D - 0.02, theta=model.theta + 0.02).lower
    )


@pytest.mark.parametrize("scale", [1e-3, 1e3, 1e-100, 1e100])
@pytest.mark.parametrize("declared", [False, True])
def test_scale_changes_no_bound(scale, declared):
    def figures(factor):
        support, origin, legacy, new = (factor * rows for rows in balls())
        keys = {"support": support, "origin": origin}
        if declared:
            keys |= declare("X", factor, 100) | declare("Y", factor, 100) | {"b_X": 0.1 * factor}
        found, bounds = studied(keys, 0.4 * factor, legacy, new)
        assert {bound.status for bound in bounds.values()} == {"ok"}
        rows = [figure for row in found.monte_carlo for figure in (row.bound, row.rate)]
        return [bound.lower for bound in bounds.values()] + rows

    assert figures(scale) == pytest.approx(figures(1.0), rel=1e-9)


def test_data_far_from_zero_keeps_its_digits():
    def lowers(shift):
        support, origin, legacy, new = (rows + shift for rows in balls())
        _, bounds = studied({"support": support, "origin": origin}, 0.4, legacy, new)
        return [bound.lower for bound in bounds.values()]

    assert lowers(1e7) == pytest.approx(lowers(0), rel=1e-5)


def test_the_support_alone_gives_a_sketch_and_says_what_is_lacking():
    found, bounds = studied({"support": balls()[0]}, 0.5)
    values = found.parameters.new
    assert values.r.value == pytest.approx(1, rel=0.2)
    assert values.c.low < 1.5 < values.c.high
    assert values.alpha.value > 20
    assert values.C.value is None
    assert "--new" in values.C.note
    assert "--legacy" in found.parameters.legacy.r.note
    assert {bound.status for bound in bounds.values()} == {"unavailable"}
    assert not any(take_a_share(found))
    assert {row.source for row in found.monte_carlo} == {"synthetic"}


def take_a_share(found):
    stored = found.parameters, found.assumptions, None
    return [AssumedBound(*key, *stored).applies(ETA) for key in BOUNDS]


def test_inputs_follow_from_sizes_and_not_from_what_the_rows_show():
    support, _, legacy, new = balls()
    for rows in (new, -new, np.tile(new[:1], (50, 1))):
        found, bounds = studied({"support": support}, 0.5, legacy, rows)
        assert take_a_share(found) == [True, True, False, False]
        assert "unavailable" not in {bound.status for bound in bounds.values()}


def test_without_a_threshold_there_are_parameters_but_no_bounds():
    support, _, legacy, new = balls()
    found, bounds = studied({"support": support}, None, legacy, new)
    assert found.parameters.new.C.value >= 1
    assert {bound.status for bound in bounds.values()} == {"unavailable"}
    assert not any(take_a_share(found))


@pytest.mark.parametrize("keys", [{}, declare("Y", alpha=100)])
def test_a_space_that_saw_the_support_voids_the_theorem_for_recall(keys):
    support, _, legacy, new = balls()
    model = load({"support": support, "kernel": "linear", **keys})
    found = study(
        model.corrector, 0.5, legacy, new, eta=ETA, declared=model.declared, space_saw_support=True
    )
    stored = (found.parameters, found.assumptions, summary(model, 0.5))
    assert "examples in view" in AssumedBound("recall", "theorem", *stored).bound(ETA).reason
    assert AssumedBound("recall", "sharp", *stored).bound(ETA).status == (
        "unavailable" if keys else "ok"
    )
    assert AssumedBound("retention", "theorem", *stored).bound(ETA).status == "ok"


def test_no_study_gives_its_reason():
    found, model = no_study("a stack"), summary(load({"support": [1], "kernel": "linear"}), 0.5)
    bound = AssumedBound("recall", "sharp", found.parameters, found.assumptions, model).bound(ETA)
    assert (bound.status, bound.reason) == ("unavailable", "a stack")
    assert found.parameters.new.r.value is None


def test_the_volume_reading_supplies_the_parameters_when_asked():
    support, _, legacy, new = balls(n=4, rows=1500)
    found, bounds = studied({"support": support}, 0.7, legacy, new, reading="volume")
    require_plain(found)
    assert (found.parameters.legacy.C.value, found.parameters.legacy.alpha.value) == (1, 4)
    assert found.assumptions.legacy.exact_caps
    assert 0.8 < bounds["retention", "sharp"].lower <= 0.982  # the truth, from the beta function
    assert "violated" not in {row.status for row in found.monte_carlo}


def test_the_quick_volume_reading_stands_beside_the_mass_reading():
    support, _, legacy, new = balls(n=4)
    found, _ = studied({"support": support}, 0.7, legacy, new)
    assert {name: side.alpha.value for name, side in found.volume.items()} == {
        "legacy": 4,
        "new": 4,
    }


def test_rows_without_a_density_have_no_volume_bound():
    support, _, legacy, new = (np.hstack([rows, rows]) for rows in balls(n=3))
    _, bounds = studied({"support": support}, 0.7, legacy, new, reading="volume")
    assert bounds["recall", "sharp"].status == "vacuous"
    assert "no density" in bounds["recall", "sharp"].reason


def odd_inputs():
    rng = np.random.default_rng(9)
    line, same = rng.normal(3, 1, (60, 1)), np.full((60, 3), 0.1)
    outlier = np.vstack([rng.normal(3, 1e-3, (900, 3)), [[1e3, 0, 0]] * 2])
    return {
        "one example": (line[:1], line[:0], line[:0]),
        "one feature": (line[:5], line - 3, line),
        "two held out": (line[:5], line[5:7], line[7:9]),
        "the fewest for an estimate": (line[:2], line[:12], line[12:24]),
        "identical": (same[:5], same, same),
        "two points": (same[:2], np.vstack([same, -same]), np.vstack([same, 2 * same])),
        "outliers": (outlier[:5], outlier, outlier),
    }


@pytest.mark.parametrize("kernel", [*KERNELS[:4], {"kernel": "gaussian", "gamma": 1e9}])
@pytest.mark.parametrize("case", odd_inputs())
def test_degenerate_rows_give_plain_numbers_or_a_reason(kernel, case):
    support, legacy, new = odd_inputs()[case]
    for keys in ({}, declare("X", alpha=1) | declare("Y", alpha=1) | {"reading": "mass"}):
        found, bounds = studied(
            {"support": support, **kernel, **keys}, 0.5, legacy, new, episodes=50
        )
        require_plain(found)
        assert all(bound.reason or 0 < bound.lower <= 1 for bound in bounds.values())


def test_many_examples_and_many_mapped_features():
    rng = np.random.default_rng(10)
    keys = {"support": ball(rng, 10_000, 3, at=2)} | declare("Y", alpha=3)
    found, bounds = studied(keys, 1.0, new=ball(rng, 300, 3, at=2))
    assert bounds["recall", "sharp"].lower > 0.99
    assert found.monte_carlo[0].statement.startswith("50 examples")

    keys = {"support": ball(rng, 5, 3, at=2), "kernel": "gaussian", "gamma": 0.5, "map": "fourier"}
    keys["fourier_weights"] = rng.standard_normal((3, 20_000))
    keys["fourier_offsets"] = rng.uniform(0, 2 * np.pi, 20_000)
    found, bounds = studied(keys, 0.3, new=ball(rng, 60, 3, at=2))
    require_plain(found)
    assert bounds["recall", "sharp"].lower > 0.5
