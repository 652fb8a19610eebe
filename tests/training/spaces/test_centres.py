"""Learning and storing the spaces that use legacy centres."""

import numpy as np
import pytest

from certify.base.errors import InputError
from certify.models.space_keys import space_of
from certify.scoring.corrector import Corrector
from certify.scoring.rivals import remoteness_of
from certify.training.space import SpaceOptions, learn_space

RNG = np.random.default_rng(0)
# Pairs of classes lie close together, as fine-grained intents do.
MEANS = np.repeat(RNG.normal(size=(10, 16)), 2, axis=0) + 0.4 * RNG.normal(size=(20, 16))
CODES, NAMES = RNG.integers(2, 20, 3000), tuple("abcdefghijklmnopqrst")
CODES[::10] = 1
ROWS = MEANS[CODES] + 0.4 * RNG.normal(size=(3000, 16))
NEW = MEANS[0] + 0.4 * RNG.normal(size=(310, 16))
KERNELS = pytest.mark.parametrize("kernel", ["rivals", "contrast"])


def learn(kernel, rows=ROWS[:1000], codes=CODES[:1000], support=NEW[:10], **options):
    names = () if codes is None else NAMES
    given = (SpaceOptions(kernel, **options), support, None, rows, codes, rows, 0.99, 0)
    return learn_space(*given, label_names=names)


def corrector(learned, unit=1, shift=0):
    origin = ROWS[:1000] if learned.origin else None
    return Corrector(space_of(learned.arrays, 16), NEW[:10] * unit + shift, origin)


def recall(learned):
    score = corrector(learned).score
    return (score(NEW[10:]) > np.quantile(score(ROWS[1000:]), 0.99)).mean()


@KERNELS
@pytest.mark.parametrize("codes", [CODES[:1000], None])
def test_it_tells_a_class_from_its_neighbour_where_linear_does_not(kernel, codes):
    assert recall(learn(kernel, codes=codes)) > max(0.9, recall(learn("linear")) + 0.2)


@KERNELS
def test_the_examples_play_no_part(kernel):
    blind = learn(kernel, support=np.full((10, 16), np.nan))
    assert not blind.saw_support
    np.testing.assert_equal(blind.arrays, learn(kernel).arrays)


@KERNELS
def test_each_centre_stands_for_several_rows_of_one_class(kernel):
    space = space_of(learn(kernel).arrays, 16)
    step = remoteness_of(space)
    for code in range(1, 20):
        own = np.array(step.labels) == NAMES[code]
        assert step.counts[own].sum() == (CODES[:1000] == code).sum()
    assert remoteness_of(space).counts.min() > 1


@KERNELS
@pytest.mark.parametrize(("unit", "shift"), [(1e-30, 0), (1e30, 0), (1, 1e6)])
def test_the_unit_and_the_zero_do_not_matter(kernel, unit, shift):
    moved = corrector(learn(kernel, ROWS[:1000] * unit + shift), unit, shift)
    expected = corrector(learn(kernel)).score(NEW)
    np.testing.assert_allclose(moved.score(NEW * unit + shift), expected, rtol=1e-4)


@KERNELS
def test_neither_copies_nor_a_class_of_one_row_make_a_centre(kernel):
    rows, codes = np.r_[np.repeat(ROWS[:3], 50, axis=0), ROWS[3:4]], np.r_[[0] * 150, 1]
    space = space_of(learn(kernel, rows, codes).arrays, 16)
    assert remoteness_of(space).counts.tolist() == [3]


@KERNELS
@pytest.mark.parametrize("rows", [ROWS[:0], ROWS[:1], np.ones((9, 16))])
def test_rows_that_teach_nothing_are_refused(kernel, rows):
    with pytest.raises(InputError, match=f"--kernel {kernel} learns from the legacy rows"):
        learn(kernel, rows, None)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"rival_centres": None}, "lacks `rival_centres`"),
        ({"rival_level": None}, "lacks `rival_level`"),
        ({"gamma": None}, "needs `gamma`"),
        ({"sphere_height": 0}, "above 0"),
        ({"sphere_centre": np.zeros(15)}, "should be 16"),
        ({"rival_centres": np.eye(17)[:1], "rival_counts": [0]}, "from 1 to"),
        ({"rival_labels": ["a"]}, "rival_labels"),
        ({"kernel": "linear"}, "not the `map` or `kernel`"),
        ({"map": "fourier"}, "does not go with"),
    ],
)
def test_damaged_keys_are_refused(changes, cause):
    arrays = learn("contrast").arrays | changes
    with pytest.raises(InputError, match=cause):
        space_of({key: value for key, value in arrays.items() if value is not None}, 16)


def test_contrast_damps_a_direction_in_which_every_class_varies():
    noisy = ROWS[:1000] + 3 * np.random.default_rng(1).normal(size=(1000, 1)) * np.eye(16)[0]
    matrix = learn("contrast", rows=noisy).arrays["whiten_matrix"]
    within = sum(
        np.cov(noisy[CODES[:1000] == c].T, ddof=0) * np.mean(CODES[:1000] == c)
        for c in range(1, 20)
    )
    shrunken = within + 6 * np.trace(within) / 16 * np.eye(16)
    np.testing.assert_allclose(matrix @ matrix.T @ shrunken, np.eye(16), atol=1e-9)
    asked = learn("contrast", rows=noisy, whiten=True).arrays["whiten_matrix"]
    np.testing.assert_equal(asked, learn("linear", rows=noisy, whiten=True).arrays["whiten_matrix"])


@pytest.mark.parametrize("options", [{"codes": None}, {"rows": MEANS[CODES[:1000]]}])
def test_contrast_is_not_whitened_without_variation_within_classes(options):
    assert "whiten_matrix" not in learn("contrast", **options).arrays
