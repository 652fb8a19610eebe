import numpy as np
import pytest
from studied import ball, declare, studied

from certify.bounds.cap import Cap, tail_upper
from certify.paper import declared
from certify.paper.cloud import Coordinates
from certify.paper.domain import parse_domain


def on_balls(keys, *, n=50, rows=300, legacy_at=0.0, seed=0, **options):
    rng = np.random.default_rng(seed)
    keys = {"support": ball(rng, 10, n, at=2), **keys}
    return studied(keys, 0.6, ball(rng, rows, n, at=legacy_at), ball(rng, rows, n, at=2), **options)


def test_true_parameters_take_the_place_of_estimates_and_get_exact_caps():
    found, bounds = on_balls(declare("X") | declare("Y"))
    assert found.parameters.new.r.source == "declared"
    assert found.assumptions.new.exact_caps
    assert {(bound.status, bound.basis) for bound in bounds.values()} == {("ok", "declared")}
    assert bounds["retention", "theorem"].lower == pytest.approx(1 - (1 - 0.6**2) ** 25)
    assert bounds["retention", "sharp"].lower > bounds["retention", "theorem"].lower
    assert {row.status for row in found.monte_carlo} == {"respected"}


@pytest.mark.parametrize(
    "keys",
    [
        {"reading": "mass"},
        {"alpha_Y": 40},
        {"kernel": "polynomial", "degree": 1, "coef0": 0},
    ],
)
def test_exact_caps_need_volumes_a_linear_map_and_its_dimension(keys):
    found, _ = on_balls(declare("Y") | keys)
    assert not found.assumptions.new.exact_caps
    assert found.assumptions.new.withdrawn is None


@pytest.mark.parametrize(
    ("keys", "data", "claim", "cause"),
    [
        (declare("Y", r=0.9), {}, "recall", "No ball"),
        (declare("Y", r=0.8), {"rows": 0}, "recall", "No ball"),
        (declare("X", r=0.95), {}, "retention", "No ball"),
        (declare("Y", alpha=500) | {"reading": "mass"}, {}, "recall", "too wide"),
        (declare("Y", alpha=900) | {"reading": "mass"}, {"n": 3, "rows": 0}, "recall", "too wide"),
        (declare("Y", r=1.3), {}, "recall", "too dense"),
        (declare("X"), {"legacy_at": 0.3}, "retention", "b_X is 0"),
        (declare("X", r=2) | {"reading": "mass"}, {"legacy_at": -0.8}, "retention", "b_X is 0"),
        (declare("Y", alpha=51), {}, "recall", "at most 50"),
        (declare("Y", C=2, A=0.5), {}, "recall", "below 1"),
        (declare("Y") | {"kernel": "cosine"}, {}, "recall", "cone"),
        (declare("X") | {"kernel": "gaussian", "gamma": 1}, {}, "retention", "volume 0 or ∞"),
    ],
)
def test_false_parameters_are_withdrawn(keys, data, claim, cause):
    _, bounds = on_balls(keys, **data)
    for name in ("theorem", "sharp"):
        assert (bounds[claim, name].status, bounds[claim, name].lower) == ("withdrawn", 0)
        assert cause in bounds[claim, name].reason


def test_a_stated_domain_gives_the_cosine_kernel_volumes():
    keys = declare("Y", alpha=2, A=1e6, r=2) | {"kernel": "cosine"}
    found, _ = on_balls(keys, n=3, domain=parse_domain("ball:4"))
    assert found.assumptions.new.withdrawn is None


@pytest.mark.parametrize(("C", "withdrawn"), [(1, True), (1e9, False)])
def test_a_small_distant_cluster_needs_a_large_C(C, withdrawn):
    rng = np.random.default_rng(1)
    rows = ball(rng, 1000, 50, 0.2, at=2)
    rows[:100, 1] += 0.7
    rows[100:200, 1] -= 0.7
    keys = {"support": rows[-10:], "reading": "mass"} | declare("Y", C=C)
    found, _ = studied(keys, 1.0, new=rows[:-10])
    assert (found.assumptions.new.withdrawn is not None) == withdrawn


def half_ball(rng, rows, n):
    points = ball(rng, rows, n)
    points[:, 0] = np.abs(points[:, 0])
    return points


@pytest.mark.parametrize(("law", "A"), [(ball, 1), (half_ball, 2)])
@pytest.mark.parametrize(("n", "rows"), [(1, 200), (3, 5), (3, 400), (60, 40)])
def test_true_parameters_survive_wherever_the_centre_is(law, A, n, rows):
    rng, cap = np.random.default_rng(n + rows), Cap(1, n, A=A, linear=True)
    for _ in range(40):
        points = law(rng, rows, n) + np.eye(n)[0] * 0.25
        scores = points[:, 0].copy()
        assert declared.refutation(cap, 0.25, Coordinates(points, rows), scores, True, rng) is None


def test_the_tests_have_no_more_than_their_level(monkeypatch):
    """At a level that a few hundred draws can see, on the distribution that attains G."""
    monkeypatch.setattr(declared, "_LEVEL", 0.05 / 12)
    declared._least_masses.cache_clear()
    rng, cap = np.random.default_rng(2), Cap(1, 5, linear=True)
    highest = [declared._centre_range(cap, ball(rng, 100, 5)[:, 0])[0] for _ in range(600)]
    declared._least_masses.cache_clear()
    assert 0.005 < np.mean(np.array(highest) > 0) <= 0.05


@pytest.mark.parametrize("cap", [Cap(1, 7, 2, 3), Cap(1, 7, A=2, linear=True), Cap(1, 1e4)])
def test_the_float_quantiles_invert_the_proved_tail(cap):
    masses = np.array([1e-9, 1e-3, 0.4])
    tails = [tail_upper(cap, s) for s in declared._quantiles(cap, masses).tolist()]
    assert tails == pytest.approx(masses, rel=1e-8)


def test_rows_on_the_very_edge_may_be_stored_in_half_precision():
    rows = np.random.default_rng(3).standard_normal((400, 3))
    rows = (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float16)
    keys = {"support": [[3.0, 0, 0]], "reading": "mass"} | declare("X", alpha=1)
    assert studied(keys, 0.9, rows.astype(np.float32))[0].assumptions.legacy.withdrawn is None
