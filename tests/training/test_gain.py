"""θ for gain, against the exact gain of a linear corrector on normal rows."""

import numpy as np
import pytest
from plain import PLAIN_FLAGS, plain_fit
from scipy.stats import binom, norm
from worlds import WIDTH, traffic

import certify
from certify import InputError
from certify.training.gain import class_curve, estimate_prevalence

SHIFT = 4.5


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def rates(model, theta=None):
    """The true recall and retention."""
    old, new = model.score([np.zeros(WIDTH), SHIFT * np.eye(WIDTH)[0]])
    theta = model.theta if theta is None else theta
    return norm.sf(theta - new), norm.cdf(theta - old)


def gain(model, prevalence, theta=None):
    recall, retention = rates(model, theta)
    return recall - (1 - prevalence) / prevalence * (1 - retention)


def fitted(rng, rows=4000, **options):
    return plain_fit(traffic(rng, 10, axis=0, shift=SHIFT), traffic(rng, rows), **options)


@pytest.mark.parametrize("prevalence", [0.002, 0.01])
def test_theta_is_near_the_best_and_the_estimates_near_the_truth(rng, prevalence):
    models = [fitted(rng, prevalence=prevalence) for _ in range(20)]
    best = [gain(model, prevalence, np.linspace(0, 8, 800)).max() for model in models]
    reached = [gain(model, prevalence) for model in models]
    at_floor = [gain(m, prevalence, m.provenance.record.calibrated_theta) for m in models]
    assert np.mean(reached) > np.mean(best) - 0.05 > np.mean(at_floor) + 0.2
    expected = [model.provenance.record.expected for model in models]
    assert np.mean([e.gain / prevalence for e in expected]) == pytest.approx(
        np.mean(reached), abs=0.1
    )
    recall = np.mean([rates(model)[0] for model in models])
    assert np.mean([e.recall for e in expected]) == pytest.approx(recall, abs=0.07)


def test_theta_never_falls_below_what_retention_requires(rng):
    support, legacy = traffic(rng, 10, axis=0, shift=2), traffic(rng, 2000)
    floor = plain_fit(support, legacy).theta
    common, rare = (plain_fit(support, legacy, prevalence=p) for p in (0.45, 0.01))
    assert common.theta == floor == rare.provenance.record.calibrated_theta < rare.theta
    assert certify.check(rare, episodes=1).retention.verdict == "certified"


def test_retention_is_missed_no_more_often_than_allowed(rng):
    runs = 200
    models = [fitted(rng, 120, prevalence=0.45, min_retention=0.9) for _ in range(runs)]
    assert sum(rates(model)[1] < 0.9 for model in models) <= binom.ppf(0.99, runs, 0.05)


@pytest.mark.parametrize("share", [0.005, 0.05])
def test_a_log_gives_the_prevalence(rng, share):
    def estimate():
        curve = class_curve([rng.normal(5, size=10)], rng.normal(size=3000), 2.4)
        return estimate_prevalence(curve, rng.normal(size=5000) + 5 * (rng.random(5000) < share))

    assert np.median([estimate() for _ in range(30)]) == pytest.approx(share, rel=0.25)


def test_a_log_without_the_class_is_reported(rng):
    model = fitted(rng, log=traffic(rng, 2000))
    assert any("too little of the new class" in note for note in model.notes)


def test_a_hopeless_patch_is_reported(rng):
    model = plain_fit(traffic(rng, 10, axis=0, shift=1), traffic(rng, 2000), prevalence=1e-4)
    assert any("No θ is expected" in note for note in model.notes)


@pytest.mark.parametrize("kernel", ["linear", "gaussian", "rivals", "contrast"])
@pytest.mark.parametrize("shots", [1, 2, 10])
def test_any_kernel_and_number_of_examples_gains(rng, kernel, shots):
    support = traffic(rng, shots, axis=0, shift=12, width=40)
    model = plain_fit(support, traffic(rng, 1500, width=40), kernel=kernel, prevalence=0.01)
    caught = model.fires(traffic(rng, 300, axis=0, shift=12, width=40)).mean()
    assert caught - 99 * model.fires(traffic(rng, 3000, width=40)).mean() > 0.5


def test_tied_scores_and_several_classes_are_handled(rng):
    support = [[5, 0], [5, 0], [0, 5], [0, 5]]
    model = plain_fit(support, np.zeros((600, 2)), support_labels=list("aabb"), prevalence=0.1)
    assert model.winners([[5, 0], [0, 5], [0, 0]]).tolist() == [0, 1, -1]


def test_patches_placed_for_gain_leave_room_for_later_ones(rng):
    legacy, stack = traffic(rng, 8000), []
    examples = [traffic(rng, 10, axis=axis) for axis in range(3)]
    with pytest.raises(InputError, match="--prevalence"):
        plain_fit(examples[1], legacy, after=plain_fit(examples[0], legacy))
    for support in examples:
        stack.append(plain_fit(support, legacy, after=stack, prevalence=0.01))
    new = [traffic(rng, 200, axis=axis) for axis in range(3)]
    assert certify.check(stack, new=new, episodes=1).verdict == "certified"


def test_every_class_that_the_legacy_rows_hold_is_reported(rng):
    support = np.concatenate(
        [traffic(rng, 10, axis=a, shift=s) for a, s in enumerate((6, 6, 12, 12))]
    )
    held = [traffic(rng, 60, axis=a, shift=s) for a, s in enumerate((6, 6, 12, 12))]
    legacy = np.concatenate([traffic(rng, 4000), *held])
    model = plain_fit(support, legacy, support_labels=np.repeat(list("abcd"), 10))
    assert not model.fires(traffic(rng, 100, axis=0, shift=6)).any()
    said = " ".join(model.notes)
    assert "low recall of 'a'" in said
    assert "low recall of 'b'" in said
    assert np.mean(np.array(model.provenance.record.suspects) >= 4000) > 0.9
    clean = plain_fit(support, legacy[:4000], support_labels=np.repeat(list("abcd"), 10))
    assert not any("recall" in note for note in clean.notes)


def test_with_no_flag_theta_is_for_gain_at_a_cautious_share(run, rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = traffic(rng, 10, axis=0, shift=SHIFT), traffic(rng, 4000)
    model = certify.fit(*rows)
    assert model.digest == certify.fit(*rows, kernel="auto", prevalence=0.005).digest
    assert gain(model, 0.003) > 0 > gain(model, 0.003, model.provenance.record.calibrated_theta)
    for name, each in zip("sl", rows, strict=True):
        np.save(name, each)
    said = run("fit", "--support", "s.npy", "--legacy", "l.npy", "-o", "m.npz").stdout
    assert "a cautious 0.5%" in " ".join(said.split())
    assert certify.load("m.npz").digest == model.digest


def test_the_prevalence_is_the_given_one_then_the_projects_then_the_logs(
    rng, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    log = np.r_[traffic(rng, 400, axis=0, shift=SHIFT), traffic(rng, 3600)]

    def share(**options):
        return fitted(rng, **options).provenance.record.prevalence

    assert share(log=log) == pytest.approx(0.1, abs=0.04)
    assert share(log=log[-40:]) < 0.01  # ten rows say nothing
    (tmp_path / "pyproject.toml").write_text("[tool.certify]\nprevalence = 0.02")
    assert (share(), share(log=log), share(prevalence=0.03)) == (0.02, 0.02, 0.03)


@pytest.mark.parametrize("requirement", [{"min_retention": 0.99}, {"min_recall": 0.9}])
def test_a_stated_requirement_keeps_the_calibrated_theta_and_is_told_the_cost(rng, requirement):
    rows = traffic(rng, 10, axis=0, shift=SHIFT), traffic(rng, 20_000)
    model = certify.fit(*rows, kernel="linear", **requirement)
    assert model.theta == certify.fit(*rows, kernel="linear").provenance.record.calibrated_theta
    recall, retention = rates(model)
    even = (1 - retention) / (recall + 1 - retention)
    assert model.provenance.record.break_even == pytest.approx(even, rel=0.4)
    assert "break-even" in model.notes[0]


@pytest.mark.parametrize("shots", [1, 2, 10])
@pytest.mark.parametrize(("rows", "width"), [(299, 1), (310, 2), (370, 2), (400, 50), (900, 1)])
def test_the_defaults_serve_few_unlabelled_and_narrow_rows(rng, shots, rows, width):
    def drawn(count, shift=0):
        return rng.normal(size=(count, width)) + shift / np.sqrt(width)

    model = certify.fit(drawn(shots, 12), drawn(rows))
    assert model.fires(drawn(200, 12)).mean() > 0.8
    assert model.fires(drawn(2000)).mean() < 0.005


@pytest.mark.parametrize("prevalence", [0, 1, -0.1, "high"])
def test_a_prevalence_is_a_probability(rng, prevalence):
    with pytest.raises(InputError, match="prevalence"):
        fitted(rng, prevalence=prevalence)


def test_the_command_marks_its_estimates(run, tmp_path, rng, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("s.npy", traffic(rng, 10, axis=0))
    np.save("l.npy", traffic(rng, 2000))
    flags = ["--prevalence", 0.01, "--target", "refund", "-o", "m.npz"]
    result = run("fit", *PLAIN_FLAGS, "--support", "s.npy", "--legacy", "l.npy", *flags)
    said = " ".join(result.stdout.split())
    assert all(words in said for words in ("refund", "precision", "estimates", "certify sample"))
    assert certify.load("m.npz").classes == ("refund",)
