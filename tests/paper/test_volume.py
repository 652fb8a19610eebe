import json
import math
from dataclasses import dataclass

import msgspec
import numpy as np
import pytest
from scipy.special import gammaln

from certify.base.errors import InputError
from certify.paper import volume_growth
from certify.paper.domain import Ball, Box, parse_domain
from certify.paper.volume import cautious_parameters, read_volume
from certify.scoring.custom import CustomMap
from certify.scoring.kernels import Cosine, Gaussian, Laplacian, Linear, Polynomial
from certify.scoring.roundoff import Rounded
from certify.scoring.space import Affine, Space, Step

KERNELS = [
    Linear(),
    Cosine(),
    Polynomial(2),
    Polynomial(2, 1.0, 0.0),
    Gaussian(0.3),
    Laplacian(0.3),
    Laplacian(0.3, "l1"),
]


@dataclass(frozen=True, eq=False)
class Turn(Step):
    """An isometry into more dimensions, which the reading cannot see through."""

    matrix: np.ndarray

    def apply(self, rows):
        return Rounded.exact(rows.values @ self.matrix)


@pytest.fixture(autouse=True)
def few_trials(monkeypatch):
    monkeypatch.setattr(volume_growth, "_MOST_TRIALS", 16_384)


def ball_rows(count, width, seed=0):
    return Ball(1.0).draw(count, width, np.random.default_rng(seed))


def read(kernel, rows, domain=None, *, thorough=True, origin=None, steps=(), mapped=False):
    return read_volume(Space(kernel, steps, mapped), rows, origin, domain, 0, thorough)


def log10_ball(width, radius):
    return width * math.log10(math.sqrt(math.pi) * radius) - gammaln(width / 2 + 1) / math.log(10)


@pytest.mark.parametrize("width", [1, 3, 20])
def test_a_uniform_ball_has_the_papers_constants(width):
    reading = read(Linear(), 3 * ball_rows(4000, width) + 5)
    assert (reading.C.value, reading.alpha.value, reading.beta.value) == (1, width, width)
    assert reading.log10_V.value == pytest.approx(log10_ball(width, reading.r.value))
    true_ratio = reading.log10_V.value - log10_ball(width, 3)
    assert reading.log10_A.low <= max(0, true_ratio) <= reading.log10_A.high < 0.5
    assert reading.c.value == pytest.approx(5 * math.sqrt(width), abs=0.1)
    assert reading.exact_caps
    assert reading.reason is None
    assert pytest.approx(10**reading.log10_A.high) == cautious_parameters(reading).A.value


def test_the_cube_and_a_dense_core_raise_a():
    cube = read(Linear(), np.random.default_rng(0).uniform(-1, 1, (4000, 12)))
    assert cube.log10_A.low <= cube.log10_V.value - 12 * math.log10(2) <= cube.log10_A.high
    rows = ball_rows(4000, 4)
    rows[:400] = 0.4 + 0.01 * rows[:400]  # a tenth of the mass in 1e-8 of the volume
    assert 6.5 < read(Linear(), rows).log10_A.low < 7.2


@pytest.mark.parametrize("scale", [1e-200, 1e-3, 1e200])
@pytest.mark.parametrize("thorough", [False, True])
def test_the_linear_reading_does_not_depend_on_scale(scale, thorough):
    rows = ball_rows(300, 6) + 1
    one, other = (read(Linear(), s * rows, thorough=thorough) for s in (1, scale))
    assert other.log10_A.value == pytest.approx(one.log10_A.value, abs=1e-9)
    assert other.log10_V.value == pytest.approx(one.log10_V.value + 6 * math.log10(scale))
    assert other.r.value / scale == pytest.approx(one.r.value)


@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel.formula)
@pytest.mark.parametrize("whitened", [False, True])
def test_v_is_the_volume_that_plain_counting_finds(kernel, whitened):
    rng = np.random.default_rng(1)
    rows, box = 0.5 * ball_rows(200, 3) * [1, 0.6, 1] + 0.45, Box(-0.1, 1.0)
    steps = (Affine(np.full(3, -0.1), np.eye(3) + rng.uniform(0, 0.4, (3, 3))),) * whitened
    space, reading = Space(kernel, steps), read(kernel, rows, box, steps=steps)
    box = Box(-0.6, 1.5) if reading.exact_caps else box
    points, embedded = space.embed(box.draw(400_000, 3, rng)), space.embed(rows)
    pole = embedded.mean(axis=0, keepdims=True)
    own = space.inner.diagonal(pole)[0]
    weight = reading.c.value / math.sqrt(own)
    squares = space.inner.diagonal(points) - 2 * weight * space.inner.gram(points, pole)[:, 0]
    share = np.mean(squares + reading.c.value**2 <= reading.r.value**2)
    truth = math.log10(share) + 3 * math.log10(box.high - box.low)
    assert reading.log10_V.low - 0.02 <= truth <= reading.log10_V.high + 0.02
    assert reading.log10_V.high - reading.log10_V.low < 0.06
    assert cautious_parameters(reading).A.value is not None


def test_scaling_and_then_whitening_stay_linear():
    rows, factors = ball_rows(200, 2), np.array([2.0, 5.0])
    steps = Affine(np.ones(2), factors), Affine(np.array([3.0, 1.0]), np.array([[1.0, 2], [0, 3]]))
    reading, mapped = read(Linear(), rows, steps=steps), Space(Linear(), steps).embed(rows)
    direct = read(Linear(), mapped)
    assert reading.exact_caps
    assert reading.c.value == pytest.approx(direct.c.value)
    assert reading.log10_V.value == pytest.approx(direct.log10_V.value - math.log10(30))


def test_a_map_that_is_undefined_off_the_rows_needs_a_domain():
    steps, rows = (CustomMap(np.sqrt, 1e-7, 1.0, 2),), ball_rows(100, 2) + 1.1
    assert "state a smaller one" in read(Linear(), rows, steps=steps).log10_V.note
    assert cautious_parameters(read(Linear(), rows, Box(0, 3), steps=steps)).A.value is not None


def test_an_opaque_map_is_read_by_monte_carlo():
    turn = Turn(np.linalg.qr(np.random.default_rng(0).standard_normal((9, 5)))[0].T)
    reading = read(Polynomial(2), ball_rows(500, 5), steps=(turn,), mapped=True)
    assert reading.log10_V.low <= log10_ball(5, reading.r.value) <= reading.log10_V.high
    assert reading.alpha.low <= 5 <= reading.alpha.high
    assert 4 < reading.beta.value <= 5
    assert reading.C_star.low == reading.C.low == 1
    assert not reading.exact_caps


@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel.formula)
def test_c_is_measured_from_the_origin_and_quick_bounds_hold(kernel):
    rows, origin = 0.3 * ball_rows(300, 4) + 0.5, ball_rows(600, 4, seed=1) - 0.2
    quick, full = (read(kernel, rows, origin=origin, thorough=flag) for flag in (False, True))
    space, length = Space(kernel), read(kernel, rows).c.value
    pole = space.embed(rows).mean(axis=0, keepdims=True)
    weight = length / math.sqrt(space.inner.diagonal(pole)[0])
    cross = weight * space.inner.gram(space.embed(origin), pole).mean()
    truth = math.sqrt(length**2 - 2 * cross + space.gram(origin, origin).mean())
    assert full.c.value == pytest.approx(truth)
    assert quick.c.low - 1e-9 <= truth <= quick.c.high + 1e-9
    assert quick.log10_V.low - 1e-9 <= full.log10_V.value <= quick.log10_V.high + 1e-9
    assert quick.log10_A.low <= full.log10_A.high


def _degenerate():
    rows = np.random.default_rng(0).standard_normal((60, 5))
    return {
        "one row": rows[:1],
        "two rows": rows[:2],
        "equal rows": np.tile(rows[0], (30, 1)),
        "wide": np.random.default_rng(1).standard_normal((5, 40)),
        "one feature": rows[:, :1],
        "one odd row": np.vstack([np.tile(rows[0], (29, 1)), rows[1]]),
        "opposite": np.vstack([rows[:3], -rows[:3]]),
        "tiny": 1e-200 * rows,
        "huge": 1e200 * rows,
        "far away": rows + 1e12,
        "half precision": (1000 * rows).astype(np.float16),
    }


@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel.formula)
@pytest.mark.parametrize("thorough", [False, True])
@pytest.mark.filterwarnings("error")
def test_degenerate_rows_give_finite_numbers_or_a_note(kernel, thorough):
    for name, rows in _degenerate().items():
        reading = read(kernel, rows, origin=rows[:2] / 2, thorough=thorough)
        fields = msgspec.to_builtins(reading)
        json.dumps(fields, allow_nan=False)
        assert reading.log10_A.low >= 0, name
        for parameter in filter(lambda field: isinstance(field, dict), fields.values()):
            assert parameter["value"] is not None or parameter["note"], name
            assert not any(isinstance(end, np.generic) for end in parameter.values()), name


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda x: (x / np.linalg.norm(x, axis=1)[:, None]).astype(np.float16), "same length"),
        (lambda x: x * (np.arange(30) > 1), "2 of the 30 features never vary"),
        (lambda x: np.vstack([x, x]), "repeats"),
        (lambda x: np.column_stack([x, x[:, 0] - x[:, 1]]), "linear functions"),
    ],
)
def test_rows_without_a_density_are_named(spoil, cause):
    reading = read(Linear(), spoil(ball_rows(200, 30)))
    assert cause in reading.reason
    assert "Assumptions 2 and 3" in reading.reason
    assert cautious_parameters(reading).A.value is None


def test_kernels_that_break_an_assumption_say_so():
    rows = ball_rows(100, 3) + 2
    assert "cone" in read(Cosine(), rows).reason
    assert "Assumption 2 cannot hold at c = 0" in read(Laplacian(1.0), rows).reason
    assert read(Polynomial(2), rows, thorough=False).reason is None


def test_domains_are_parsed_and_enforced():
    assert parse_domain(None) is None
    assert parse_domain(" Box:-1:2.5") == Box(-1, 2.5)
    rows = ball_rows(50, 3)
    assert "as stated" in read(Gaussian(1.0), rows, parse_domain("ball:1")).domain
    for text in ("ball:0.5", "box:0:1"):
        with pytest.raises(InputError, match=r"outside the domain.*Widen --domain"):
            read(Linear(), rows, parse_domain(text))


@pytest.mark.parametrize(
    "text", ["", "cube:0:1", "box:1", "box:1:1", "box:a:b", "ball:0", "ball:nan", "box:0:inf"]
)
def test_a_bad_domain_is_refused(text):
    with pytest.raises(InputError, match="box:LOW:HIGH"):
        parse_domain(text)
