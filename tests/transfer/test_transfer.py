import re
from dataclasses import replace
from fractions import Fraction

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from plain import plain_fit
from scipy import stats

import certify
from certify.base.arrays import Labels
from certify.models.provenance import FIT_KEYS
from certify.record.fit import Taught
from certify.record.paper import ASSUMES, Transfer
from certify.scoring.episodes import Played
from certify.transfer import bound
from certify.transfer.bound import has_inputs, transfer_bound
from certify.transfer.calibration import Credited, Labelled, choose_rows, class_errors, replay
from certify.transfer.history import Forecast, History, outlook, predict_anywhere, predict_fitted

ETA = Fraction(1, 20)


def world(seed=0, classes=40, rows=50, shots=10, noise=0.4, freedom=1e9):
    """A model's keys, and the new class's exact recall as a function of the model and θ."""
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(classes + 1, 24))
    scales = noise * rng.lognormal(0, 0.3, classes + 1)
    codes = np.r_[np.repeat(np.arange(classes), rows), np.full(shots, classes)]
    stretch = scales[codes] * np.sqrt(freedom / rng.chisquare(freedom, len(codes)))
    drawn = centres[codes] + stretch[:, None] * rng.normal(size=(len(codes), 24))
    keys = {"support": drawn[-shots:], "legacy": drawn[:-shots], "legacy_labels": codes[:-shots]}

    def recall(model, theta):
        return stats.t.cdf((model.score(centres[-1:])[0] - theta) / scales[-1], freedom)

    return keys, recall


def calibrated(model, theta=None, seed=0, **facts):
    labels = model.legacy.labels
    chosen = choose_rows(labels, model.corrector.shots, model.corrector.width, seed)
    theta = model.theta if theta is None else theta
    uniform = np.random.default_rng(seed).permutation(len(labels))
    rows = (Labelled(model.legacy.load()[at], labels.codes[at]) for at in (chosen, uniform))
    record = model.provenance and model.provenance.record
    rule, digest = record and record.calibration, model.score_digest
    history = History(record, digest, rule, None, model.origin_labels, labels)
    return replay(model.corrector, theta, history._replace(**facts), *rows, seed)


def by_hand(keys, theta=2.0, **changes):
    return calibrated(certify.load({**keys, "kernel": "linear", "theta": theta, **changes}))


def lower(transfer):
    return transfer_bound(transfer, ETA).lower


def test_coverage_with_a_calibrated_threshold():
    bounds, recalls = [], []
    for seed, (noise, freedom) in enumerate([(0.9, 1e9), (0.4, 1.5)] * 22):  # normal, and heavy
        keys, recall = world(seed, classes=24, rows=70, noise=noise, freedom=freedom)
        model = plain_fit(**keys, min_retention=0.95, seed=seed)
        bounds.append(transfer_bound(calibrated(model, seed=seed), Fraction(1, 5)).lower)
        recalls.append(recall(model, model.theta))
    assert np.mean(np.greater(bounds, recalls)) <= 0.2
    assert np.median(bounds) > 0.6


def test_coverage_with_the_worst_threshold():
    wrong = 0
    for seed in range(25):
        keys, recall = world(seed, classes=24, noise=0.9)
        model = certify.load(keys | {"kernel": "linear"})
        thetas = np.quantile(model.score(keys["support"]), [0, 0.3]) - [1, 0]
        bounds = [transfer_bound(calibrated(model, t, seed), Fraction(1, 5)).lower for t in thetas]
        wrong += (bounds > recall(model, thetas)).any()
    assert wrong <= 5


@pytest.mark.parametrize("jitter", [0, 1e-6])
def test_the_leave_one_out_trap_is_not_certified(jitter):
    rng, axes = np.random.default_rng(0), np.eye(331)

    def draw(code, count):
        rows = (0.05 * axes[code] + axes[rng.integers(31, 331, count)]) / np.hypot(0.05, 1)
        rows[rng.random(count) < 0.3] = axes[code]
        return rows + jitter * rng.random((count, 1)) * axes[code]

    support = draw(30, 20)
    rest = support.sum(axis=0) - support
    theta = ((support * rest).sum(axis=1) / np.linalg.norm(rest, axis=1)).min()
    legacy = np.vstack([draw(code, 90) for code in range(30)])
    keys = {"support": support, "legacy": legacy, "legacy_labels": np.repeat(range(30), 90)}
    model = certify.load(keys | {"kernel": "linear", "theta": theta})
    transfer = calibrated(model)
    assert has_inputs(transfer, ETA)
    assert lower(transfer) <= model.fires(draw(30, 2_000)).mean() < 0.4


@pytest.mark.parametrize("predict", [predict_fitted, predict_anywhere])
def test_the_error_for_any_threshold_covers_each_one(predict):
    rng = np.random.default_rng(0)
    scores, left_out = rng.normal(3, 1, (2, 4, 30)).round(1), rng.normal(3, 1, (2, 4, 5))
    credit, extra = np.ones((4, 30), int), rng.integers(0, 2, 30)
    credit[:, :5] = 0
    played = [
        Credited(Played(s, o, np.ones(4), np.ones(4), np.ones(4)), credit, credit + extra)
        for s, o in zip(scores, left_out, strict=True)
    ]
    errors = class_errors(
        played, np.array([[3.0, 1], [2.5, 2]]), False, predict, np.random.default_rng(1)
    )[0]
    ties = np.ceil(8 * (1 - np.random.default_rng(1).random((4, 2))))[:, :1] / 8
    thetas = np.r_[-1e9, np.arange(-10, 80) / 10 + 1e-9][None]
    fires = scores[0][:, :, None] >= thetas
    hits, misses = (fires * credit[..., None]).sum(1), (~fires * (credit + extra)[..., None]).sum(1)
    limits = bound.rate_limits(hits, misses, ties, bound.detection(2))
    each = bound.errors_upper(predict(outlook(left_out[0], np.ones(4), 2.5, 2), thetas), limits)
    assert errors == pytest.approx(each.max(axis=1), abs=1e-6)


@given(
    st.sampled_from([predict_fitted, predict_anywhere]),
    st.floats(-9, 9),
    st.floats(0, 9),
    st.floats(-9, 9),
)
def test_the_prediction_is_finite_and_never_rises(predict, mean, deviation, anchor):
    view = Forecast(*np.array([mean, deviation, anchor]).reshape(3, 1, 1))
    (z,) = predict(view, np.r_[-np.inf, np.linspace(-20, 20, 401), np.inf][None])
    assert np.isfinite(z).all()
    assert (np.diff(z) <= 1e-12).all()


def test_it_passes_the_ceiling_and_the_gate_only_when_accepted():
    model = plain_fit(**world(classes=60, rows=80)[0], min_recall=0.9)
    assert certify.check(model).verdict == "undecided"
    certificate = certify.check(model, accept=["transfer"])
    assert (certificate.verdict, certificate.recall.evidence) == ("certified", "transfer")
    assert len(ASSUMES) < 200


def test_only_the_threshold_that_fit_set_counts_as_calibrated():
    keys = world()[0]
    model = plain_fit(**keys)
    assert calibrated(model).thresholds == "calibrated"
    assert calibrated(model, model.theta - 0.01).thresholds == "any"
    assert (
        calibrated(
            replace(model, arrays={k: v for k, v in model.arrays.items() if k not in FIT_KEYS})
        ).thresholds
        == "any"
    )
    other = certify.load(
        {**model.arrays, **keys, "support": keys["support"][:9]},
    )
    assert calibrated(other).thresholds == "any"


@pytest.mark.parametrize(("shots", "useful"), [(1, 0.3), (2, 0.6), (30, 0.6)])
def test_any_number_of_examples(shots, useful):
    keys, recall = world(shots=shots, rows=90)
    model = plain_fit(**keys)
    assert useful < lower(calibrated(model)) <= recall(model, model.theta)


@pytest.mark.parametrize("scale", [1e-60, 1e60])
def test_the_unit_of_the_rows_does_not_matter(scale):
    keys = world()[0]
    scaled = by_hand(
        keys, 2 * scale, support=keys["support"] * scale, legacy=keys["legacy"] * scale
    )
    assert lower(scaled) == pytest.approx(lower(by_hand(keys)), abs=1e-3)


def test_repeats_do_not_help():
    keys = world(noise=0.8)[0]
    plain = by_hand(keys)
    assert lower(plain) > 0.5
    doubled = by_hand(keys, support=np.tile(keys["support"], (2, 1)))
    assert (doubled.shots, lower(doubled)) == (10, lower(plain))
    twice = {key: np.repeat(keys[key], 2, axis=0) for key in ("legacy", "legacy_labels")}
    assert lower(by_hand(keys | twice)) <= lower(plain)


def test_copies_do_not_make_a_class_large_enough():
    keys = world(rows=15)[0]
    copied = {key: np.repeat(keys[key], 4, axis=0) for key in ("legacy", "legacy_labels")}
    bound = transfer_bound(by_hand(keys | copied), ETA)
    assert bound.reason.endswith("at least 30 different rows each; there are 0")


def test_it_says_how_many_classes_it_needs():
    transfer = by_hand(world(classes=30)[0])
    assert has_inputs(transfer, ETA)
    assert not has_inputs(transfer, ETA / 2)
    bound = transfer_bound(transfer, ETA / 2)
    assert (bound.status, bound.lower) == ("unavailable", 0)
    assert "needs 53 legacy classes" in bound.reason
    assert "there are 30" in bound.reason
    many = Transfer(shots=10, classes=400, large_classes=5_000, class_limit=400)
    assert "at most 400 are read" in transfer_bound(many, Fraction(1, 1000)).reason


def test_a_hopeless_threshold_is_vacuous_but_keeps_its_share():
    transfer = by_hand(world()[0], theta=50)
    assert has_inputs(transfer, ETA)
    assert transfer_bound(transfer, ETA).status == "vacuous"


@pytest.mark.parametrize(
    ("options", "labelled", "reason"),
    [
        ({"kernel": "gaussian", "map": "nystroem", "features": 40}, True, "Nyström map is built"),
        ({"map": np.tanh}, True, "made elsewhere"),
        ({"kernel": "auto"}, False, "with (the )?legacy labels"),
        ({"kernel": "rivals"}, False, "its own rival; fit again with the legacy labels"),
    ],
)
def test_it_gives_the_true_reason_for_having_no_bound(options, labelled, reason):
    keys = world()[0]
    labels = keys.pop("legacy_labels")
    model = plain_fit(**keys, legacy_labels=labels if labelled else None, **options)
    bound = checked(model, legacy=keys["legacy"], legacy_labels=labels).recall.bounds["transfer"]
    assert bound.status == "unavailable"
    assert re.search(reason, bound.reason)


def test_examples_that_are_no_random_draws_have_no_bound():
    model = plain_fit(**world()[0])
    record = msgspec.structs.replace(
        model.provenance.record, taught=Taught(confirmed=3, rejected=0)
    )
    assert "answered sheet" in calibrated(model, record=record).reason
    assert "share a group" in calibrated(model, support_groups=np.arange(10) // 2).reason
    assert has_inputs(calibrated(model, support_groups=np.arange(10)), ETA)


def test_rivals_under_other_names_have_no_bound():
    model = plain_fit(**world()[0], kernel="rivals")
    labels = model.legacy.labels
    renamed = Labels(labels.codes, tuple(f"intent {name}" for name in labels.names))
    assert "name none of the space's rivals" in calibrated(model, legacy_labels=renamed).reason


@pytest.mark.parametrize("prevalence", [None, 0.02], ids=["calibrated", "for gain"])
def test_coverage_in_a_space_with_rivals(prevalence):
    bounds, recalls = [], []
    for seed, kernel in enumerate(["rivals", "contrast"] * 5):
        keys = world(seed, classes=24, rows=120, shots=510, noise=0.7)[0]
        support, new = np.split(keys.pop("support"), [10])
        model = plain_fit(support, **keys, kernel=kernel, prevalence=prevalence, seed=seed)
        transfer = calibrated(model, seed=seed)
        assert transfer.thresholds == ("any" if prevalence else "calibrated")
        bounds.append(transfer_bound(transfer, Fraction(1, 5)).lower)
        recalls.append(model.fires(new).mean())
    assert np.sum(np.greater(bounds, recalls)) <= 2
    assert np.median(bounds) > (0.5 if prevalence else 0.75)


def test_asking_for_gain_decides_the_thresholds_wherever_theta_ends():
    model = plain_fit(**world()[0])
    record = msgspec.structs.replace(model.provenance.record, prevalence=0.01)
    assert calibrated(model, record=record).thresholds == "any"


def test_a_threshold_that_the_examples_groups_could_raise_is_not_replayed():
    model = plain_fit(**world()[0])
    record = msgspec.structs.replace(model.provenance.record, giving_groups=3)
    assert calibrated(model).thresholds == "calibrated"
    assert calibrated(model, record=record).thresholds != "calibrated"


def test_a_wide_margin_survives_a_high_threshold():
    keys = world(noise=0.15)[0]
    for_gain = plain_fit(**keys, prevalence=0.001)
    assert for_gain.theta > for_gain.provenance.record.calibrated_theta
    assert lower(calibrated(for_gain)) > 0.8


@pytest.mark.parametrize(("noise", "easy"), [(0.4, True), (1.2, False)])
def test_only_hard_classes_change_the_predictor_of_a_plain_space(noise, easy, monkeypatch):
    model = plain_fit(**world(noise=noise)[0])
    usual = calibrated(model).errors
    monkeypatch.setattr(History, "predictor", lambda *_: predict_anywhere)
    assert (calibrated(model).errors == usual) == easy


def test_examples_encoded_again_are_copies():
    keys = world(noise=0.8)[0]
    again = keys["support"] + 1e-7 * np.random.default_rng(0).normal(size=(10, 24))
    doubled = by_hand(keys, support=np.r_[keys["support"], again])
    assert (doubled.shots, lower(doubled)) == (10, lower(by_hand(keys)))


def test_a_strange_support_withdraws_the_bound():
    keys = world()[0]
    support, centre = keys["support"], keys["support"].mean(axis=0)
    assert by_hand(keys).warning is None
    alike = transfer_bound(by_hand(keys, support=centre + (support - centre) / 20), ETA)
    assert (alike.status, alike.lower) == ("withdrawn", 0)
    assert "closer together" in alike.reason
    assert "farther from the origin" in by_hand(keys, support=support + 3 * centre).warning


def test_the_record_is_plain_and_repeatable_and_the_bound_falls_with_eta():
    transfer = by_hand(world(classes=60, noise=0.8)[0])
    assert transfer == by_hand(world(classes=60, noise=0.8)[0])
    assert msgspec.json.decode(msgspec.json.encode(transfer), type=Transfer) == transfer
    bounds = [transfer_bound(transfer, Fraction(1, n)).lower for n in (40, 20, 10, 2)]
    assert bounds == sorted(set(bounds))


@pytest.mark.parametrize("width", [8, 384, 4096])
def test_the_rows_read_are_few_and_random(width):
    codes = np.repeat(np.arange(3_000, dtype=np.int32), np.resize([5, 300], 3_000))
    chosen = choose_rows(Labels(codes, tuple(map(str, range(3_000)))), 10, width, 0)
    assert (np.diff(chosen) > 0).all()
    assert 4 * width * len(chosen) <= 60e6
    read = np.unique(codes[chosen])
    assert len(read) >= 53
    assert (read % 2 == 1).all()
    assert read.mean() == pytest.approx(1_500, abs=300)
    assert (chosen - np.searchsorted(codes, codes[chosen])).mean() == pytest.approx(150, abs=10)


def two_heights(seed):
    """Legacy rows, their labels, and a way to draw any class; 0 is new. 40% of rows lie low."""
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(41, 128))
    centres *= 8 / np.linalg.norm(centres, axis=1, keepdims=True)

    def draw(codes):
        heights = np.where(rng.random((len(codes), 1)) < 0.4, 1, 3)
        return centres[codes] * heights + 0.3 * rng.normal(size=(len(codes), 128))

    labels = np.repeat(np.arange(1, 41), 100)
    return draw(labels), labels, draw


def checked(model, **rows):
    return certify.check(model, accept=["transfer"], episodes=1, **rows)


@pytest.mark.parametrize("replaced", [False, True], ids=["small classes", "replaced rows"])
def test_rows_that_raised_the_threshold_but_play_no_episode(replaced):
    rows, labels, draw = two_heights(0)
    wide = 7 * np.random.default_rng(1).normal(size=(1_500, 128))
    model = plain_fit(
        draw(np.zeros(20, int)),
        np.r_[rows, wide],
        legacy_labels=np.r_[labels, 100 + np.arange(1_500) // 10],
    )
    others = {"legacy": draw(labels), "legacy_labels": labels} if replaced else {}
    certificate = checked(model, **others)
    assert certificate.observed.transfer.thresholds == ("any" if replaced else "calibrated")
    bound = certificate.recall.bounds["transfer"]
    assert bound.status in ("ok", "vacuous")
    assert bound.lower <= model.fires(draw(np.zeros(2_000, int))).mean() < 0.7


def test_a_trial_threshold_counts_as_calibrated():
    keys = world()[0] | {"kernel": "linear"}
    trial = checked(keys)
    assert trial.observed.transfer.thresholds == "calibrated"
    assert checked(keys | {"theta": trial.model.theta}).observed.transfer.thresholds == "any"


def test_the_new_class_among_the_legacy_rows_withdraws_the_bound_but_not_its_share():
    rows, labels, draw = two_heights(0)
    support, hidden, new = (draw(np.zeros(count, int)) for count in (20, 60, 30))
    clean = checked(plain_fit(support, rows, legacy_labels=labels))
    assert clean.recall.bounds["transfer"].status == "ok"
    model = plain_fit(support, np.r_[rows, hidden], legacy_labels=np.r_[labels, labels[::67]])
    bound = checked(model).recall.bounds["transfer"]
    assert (bound.status, bound.lower) == ("withdrawn", 0)
    assert "look like the new class" in bound.reason
    assert checked(model, new=new, confidence=0.9).recall.bounds["measured"].eta == 0.045
