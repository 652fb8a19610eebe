"""Ordered stacks of patches."""

import numpy as np
import pytest
from plain import plain_fit
from scipy.stats import beta
from worlds import axis_model, rows_scoring, traffic

import certify
from certify import InputError


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_retention_is_joint_and_a_later_patch_takes_an_earlier_ones_rows(rng):
    shared = rows_scoring(rng, 30, 0)
    shared[:, 1] = 4
    first = axis_model(new=np.concatenate([rows_scoring(rng, 20, 0), shared]))
    second = axis_model(axis=1, new=shared)
    legacy = np.concatenate(
        [rows_scoring(rng, 3, 990), rows_scoring(rng, 4, 0, axis=1), shared[:3]]
    )
    certificate = certify.check([first, second], legacy=legacy)
    assert certificate.retention.lower == pytest.approx(beta.ppf(0.05, 990, 11))
    caught = {
        name: c.bounds["measured"].successes for name, c in certificate.recall.by_class.items()
    }
    assert (caught, certificate.verdict) == ({"patch 1": 20, "patch 2": 30}, "refuted")
    reversed_order = certify.check([second, first], legacy=legacy).recall.by_class
    assert [claim.bounds["measured"].successes for claim in reversed_order.values()] == [0, 50]


@pytest.mark.parametrize(("seeds", "ceiling"), [((0, 0, 0), 0.992), ((0, 1, 2), 0.997)])
def test_fit_after_spends_what_is_left_and_check_certifies_the_stack(
    run, tmp_path, rng, seeds, ceiling
):
    legacy, paths = traffic(rng, 20_000), []
    for axis, (retention, seed) in enumerate(zip((0.998, 0.993, 0.985), seeds, strict=True)):
        support, new = (traffic(rng, count, axis=axis, shift=6) for count in (10, 100))
        model = plain_fit(support, legacy, new=new, min_retention=retention, after=paths, seed=seed)
        paths.append(tmp_path / f"{axis}.npz")
        model.save(paths[-1])
    assert run("check", *paths).exit_code == 0
    certificate = certify.check(paths)
    fresh = traffic(rng, 200_000)
    truth = 1 - np.any([certify.load(path).fires(fresh) for path in paths], axis=0).mean()
    assert certificate.retention.required == 0.985 <= certificate.retention.lower <= truth < ceiling


def test_patches_calibrated_apart_do_not_certify_their_stack(rng):
    legacy = traffic(rng, 8000)
    patches = [plain_fit(traffic(rng, 10, axis=axis), legacy) for axis in range(3)]
    certificate = certify.check(patches)
    assert (certificate.retention.verdict, certificate.observed.thresholds_chosen) == ("refuted", 3)
    with pytest.raises(InputError, match="already fire on"):
        plain_fit(traffic(rng, 10, axis=3), legacy, after=patches[:1])


def test_fit_after_keeps_clear_of_an_earlier_class(rng):
    legacy, earlier_class = traffic(rng, 4000), traffic(rng, 500, axis=0, shift=9)
    first = plain_fit(earlier_class[:20], legacy, min_retention=0.998)
    later_class = traffic(rng, 500, axis=1, shift=9) + 4 * np.eye(6)[0]
    alone, after = (plain_fit(later_class[:20], legacy, after=stack) for stack in ([], [first]))
    assert alone.fires(earlier_class).mean() > 0.7
    assert after.fires(earlier_class).mean() < 0.2
    assert after.fires(later_class).mean() > 0.99


def test_fit_warns_when_it_overrides_an_earlier_patch(rng):
    legacy = traffic(rng, 4000)
    first = plain_fit(traffic(rng, 10, axis=0), legacy, min_retention=0.998)
    second = plain_fit(traffic(rng, 10, axis=0), legacy, after=first)
    assert any("overrides patch 1" in note for note in second.notes)


@pytest.mark.parametrize(
    ("second", "options", "cause"),
    [
        (axis_model(), {}, "twice"),
        ({"support": np.eye(6)[1], "kernel": "linear"}, {}, "no `theta`"),
        ({"support": [1, 2], "kernel": "linear", "theta": 1}, {}, "features"),
        (axis_model(axis=1), {"new": np.eye(6)}, "once for each"),
    ],
)
def test_a_bad_stack_is_refused(second, options, cause):
    with pytest.raises(InputError, match=cause):
        certify.check([axis_model(), second], **options)


@pytest.mark.parametrize("groups", [None, np.arange(1000) % 50])
def test_a_later_patch_on_few_legacy_rows_is_fitted_and_vouches_for_nothing(rng, groups):
    legacy, given = traffic(rng, 1000), {"legacy_groups": groups}
    first = certify.fit(traffic(rng, 10, axis=0, shift=9), legacy, **given)
    second = certify.fit(traffic(rng, 10, axis=1, shift=9), legacy, after=first, **given)
    assert second.fires(traffic(rng, 100, axis=1, shift=9)).mean() > 0.9
    assert (second.legacy, second.provenance.record.calibration) == (None, None)
    assert any("`certify audit`" in note for note in second.notes)
    fresh = certify.check([first, second], legacy=traffic(rng, 3000), independent_rows=True)
    assert fresh.retention.verdict == "certified"
