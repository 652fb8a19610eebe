"""Verdicts, counts and error budgets of `check`."""

import json
from fractions import Fraction

import numpy as np
import pytest
from msgspec.structs import replace
from plain import plain_fit
from scipy.stats import beta, binom, norm
from worlds import WIDTH, axis_model, ball, rows_scoring, traffic

import certify
from certify import InputError
from certify.gate.judge import judge
from certify.jobs.check.assemble import stated_evidence
from certify.record.check import Tally


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def check(model, **options):
    return certify.check(model, episodes=50, **options)


def measured(claim):
    return claim.bounds["measured"]


@pytest.mark.parametrize(
    ("caught", "missed", "fired", "verdict", "code"),
    [
        (137, 3, 2, "certified", 0),
        (80, 60, 2, "refuted", 1),
        (137, 3, 40, "refuted", 1),
        (115, 25, 2, "undecided", 3),
        (137, 3, 8, "undecided", 3),
    ],
)
def test_the_verdict_follows_clopper_pearson(
    run, tmp_path, rng, caught, missed, fired, verdict, code
):
    new, legacy = rows_scoring(rng, caught, missed), rows_scoring(rng, fired, 1000 - fired)
    np.savez(tmp_path / "model.npz", **axis_model(new=new, legacy=legacy))
    result = run("check", tmp_path / "model.npz", "--format", "json")
    document = json.loads(result.stdout)
    assert (document["verdict"], result.exit_code) == (verdict, code)
    for claim, hits, misses in (("recall", caught, missed), ("retention", 1000 - fired, fired)):
        bound = document[claim]["bounds"]["measured"]
        assert (bound["successes"], bound["trials"], bound["eta"]) == (hits, hits + misses, 0.05)
        assert bound["lower"] == pytest.approx(beta.ppf(0.05, hits, misses + 1), abs=1e-10)
        assert bound["upper"] == pytest.approx(beta.ppf(0.95, hits + 1, misses), abs=1e-10)
        assert (document[claim]["lower"], document[claim]["evidence"]) == (
            bound["lower"],
            "measured",
        )
    assert document == certify.check(tmp_path / "model.npz").to_dict()


@pytest.mark.parametrize(("side", "required", "rows"), [("new", 0.8, 140), ("legacy", 0.99, 1000)])
def test_a_corrector_just_under_its_requirement_passes_at_most_5_percent(rng, side, required, rows):
    truth = required - 1e-4
    keys = {"new": rows_scoring(rng, 40, 0), "legacy": rows_scoring(rng, 0, 400)}
    mean = 3 + norm.ppf(truth) * (1 if side == "new" else -1)
    certificates = [
        check(axis_model(**keys | {side: traffic(rng, rows, axis=0, shift=mean)}))
        for _ in range(60)
    ]
    assert sum(each.verdict == "certified" for each in certificates) <= 0.05 * len(certificates)

    # The verdict depends on the count alone, so its chance can also be summed exactly.
    sample = certificates[0]

    def passes(successes):
        counts = Tally(
            successes=successes, trials=rows, upper_successes=successes, upper_trials=rows
        )
        observed = replace(sample.observed, **{side: {"new": counts} if side == "new" else counts})
        evidence = stated_evidence(replace(sample, observed=observed))
        return judge(evidence).verdict == "certified"

    chance = sum(binom.pmf(s, rows, truth) for s in range(rows - 35, rows + 1) if passes(s))
    assert 0.02 < chance <= 0.05


def test_a_row_in_doubt_counts_against_each_bound(rng):
    on_the_edge = rows_scoring(rng, 5, 0) * [0.75, *[1] * (WIDTH - 1)]
    new = np.concatenate([on_the_edge, rows_scoring(rng, 20, 0)])
    legacy = np.concatenate([on_the_edge, rows_scoring(rng, 0, 400)])
    observed = check(axis_model(new=new, legacy=legacy)).observed
    assert observed.new["new"] == Tally(
        successes=20, trials=25, upper_successes=25, upper_trials=25
    )
    assert (observed.legacy.successes, observed.legacy.upper_successes) == (400, 405)


def test_repeated_new_rows_never_help(rng):
    model, rows = axis_model(), rows_scoring(rng, 10, 2)
    new = np.concatenate([rows, rows, model["support"]])
    certificate = check(model, new=new)
    expected = Tally(successes=10, trials=14, upper_successes=21, upper_trials=23)
    assert certificate.observed.new["new"] == expected
    assert any("13 of 25 new rows repeat" in warning for warning in certificate.warnings)
    everything = measured(check(model, new=new, independent_rows=True).recall)
    assert (everything.successes, everything.trials) == (21, 25)


def test_legacy_repeats_count_unless_they_repeat_the_origin(rng):
    origin, fresh = rows_scoring(rng, 0, 30), rows_scoring(rng, 1, 99)
    legacy = np.concatenate([origin, fresh, fresh]).astype(np.float32)
    certificate = check(axis_model(origin=origin.astype(np.float32).astype(float), legacy=legacy))
    assert (measured(certificate.retention).successes, measured(certificate.retention).trials) == (
        198,
        200,
    )
    assert len(certificate.warnings) >= 2


def test_given_rows_replace_the_stored_ones_and_their_labels(rng):
    model = axis_model(legacy=rows_scoring(rng, 0, 50), legacy_labels=["a"] * 50)
    certificate = check(model, legacy=rows_scoring(rng, 1, 6))
    assert (measured(certificate.retention).trials, certificate.worst_hit) == (7, ())


def test_without_theta_a_calibrated_one_is_shown_but_nothing_is_certified(rng):
    keys = axis_model(new=traffic(rng, 100, axis=0), legacy=traffic(rng, 2000))
    del keys["theta"]
    certificate = check(keys)
    assert (certificate.verdict, certificate.model.deployed) == ("undecided", False)
    assert certificate.retention.lower >= 0.99
    assert certificate.recall.lower > 0.9
    assert certificate.model.theta == pytest.approx(norm.ppf(0.9935), abs=0.25)
    assert "299" in str(check(keys, legacy=traffic(rng, 298)))
    with pytest.raises(InputError, match="no `theta`"):
        certify.load(keys).fires(keys["new"])


def test_298_rows_are_undecided_and_299_certify(rng):
    model = axis_model(new=rows_scoring(rng, 30, 0))
    short = check(model, legacy=rows_scoring(rng, 0, 298))
    assert short.verdict == "undecided"
    assert "at least 299 legacy rows" in short.next_steps[0]
    assert short.fresh_rows["retention"] >= 299
    assert check(model, legacy=rows_scoring(rng, 0, 299)).verdict == "certified"


def test_a_theta_calibrated_for_a_lower_confidence_is_sent_back_to_fit(rng):
    rows = (traffic(rng, 10, axis=0), traffic(rng, 2000))
    new = traffic(rng, 100, axis=0)
    short = check(plain_fit(*rows, new=new), confidence=0.999)
    assert short.retention.verdict == "undecided"
    assert "Fit again with the same --confidence" in short.next_steps[0]
    assert check(plain_fit(*rows, new=new, confidence=0.999), confidence=0.999).exit_code == 0


def test_a_monitor_without_new_rows_does_not_wait_for_them(rng):
    found = check(axis_model(), legacy=traffic(rng, 5000), monitor=True)
    assert "--min-recall 0" in found.next_steps[0]


def test_the_support_alone_certifies_nothing(rng):
    certificate = check({"support": traffic(rng, 40, axis=0), "kernel": "linear", "theta": 2})
    assert (certificate.recall.lower, certificate.recall.evidence) == (0, None)
    assert certificate.fresh_rows == {"recall": 14, "retention": 299}
    assert certificate.break_even_prevalence == 1
    assert any("hold out 30" in step for step in certificate.next_steps)


def declared_balls(rng, **changes):
    shape = {"C": 1, "alpha": 200, "A": 1, "r": 1}
    declared = {f"{name}_{side}": value for name, value in shape.items() for side in "XY"}
    support = ball(rng, 10, 200, centre=1.5)
    return {"support": support, "kernel": "linear", "theta": 0.5, **declared, **changes}


def test_declared_parameters_open_the_gate_only_when_accepted(rng):
    model = declared_balls(rng)
    assert check(model).verdict == "undecided"
    accepted = check(model, accept=["declared"])
    assert (accepted.verdict, accepted.conditions) == ("certified", ("declared",))
    assert "if the parameters that you declared are true" in " ".join(str(accepted).split())


def test_repeated_examples_do_not_count_as_the_theorems_draws(rng):
    model = declared_balls(rng, reading="mass")
    model["origin"], model["b_X"] = np.concatenate([model["support"][:1], ball(rng, 99, 200)]), 0.2
    assert check(model, accept=["declared"]).recall.bounds["sharp"].status == "unavailable"
    assert check(model, accept=["declared"], independent_rows=True).recall.lower > 0.9


def test_a_whitening_moves_the_origin_and_may_flatten_the_ball(rng):
    flat = {"whiten_shift": np.zeros(200), "whiten_matrix": np.diag([1.0] * 5 + [0.0] * 195)}
    assert check(declared_balls(rng, **flat)).retention.bounds["sharp"].status == "withdrawn"
    with pytest.raises(InputError, match="b_X"):
        check(declared_balls(rng, whiten_shift=np.full(200, 0.01), whiten_matrix=np.eye(200)))


def test_accepted_bounds_share_the_error_budget(rng):
    model = declared_balls(rng, new=ball(rng, 60, 200, 1.5), legacy=ball(rng, 400, 200))
    assert measured(check(model).recall).eta == 0.05
    shared = check(model, accept=["declared", "transfer"])
    # The sharp bound dominates the theorem's, so the two take one share.
    assert [bound.eta for bound in shared.recall.bounds.values()] == [
        float(Fraction(9, 400))
    ] * 3 + [None]
    assert measured(shared.recall).lower == pytest.approx((9 / 400) ** (1 / 60))
    assert measured(shared.retention).eta == 0.005


def test_declared_parameters_that_the_rows_contradict_are_withdrawn(rng):
    model = declared_balls(rng, legacy=ball(rng, 400, 200, centre=0.45))
    retention = check(model, accept=["declared"]).retention
    assert [retention.bounds[name].status for name in ("theorem", "sharp")] == ["withdrawn"] * 2
    assert (retention.verdict, retention.evidence) == ("refuted", "measured")


@pytest.mark.parametrize(
    ("prevalence", "verdict"), [(0.05, "certified"), (0.005, "undecided"), (0.001, "refuted")]
)
def test_net_gain_is_a_third_claim_that_splits_the_budget(rng, prevalence, verdict):
    model = axis_model(new=rows_scoring(rng, 97, 3), legacy=rows_scoring(rng, 20, 3980))
    certificate = check(model, prevalence=prevalence)
    recall, lost = beta.ppf(0.025, 97, 4), beta.ppf(0.975, 21, 3980)
    assert certificate.verdict == verdict
    assert certificate.net_gain.lower == pytest.approx(
        prevalence * recall - (1 - prevalence) * lost
    )
    assert certificate.break_even_prevalence == pytest.approx(lost / (recall + lost))


def test_the_worst_class_is_bounded_over_all_classes_at_once(rng):
    labels = ["[bold]near\x1b[2J"] * 100 + [f"far {i % 19}" for i in range(3800)]
    model = axis_model(
        new=rows_scoring(rng, 50, 0), legacy=rows_scoring(rng, 20, 3880), legacy_labels=labels
    )
    certificate = check(model)
    [hit] = certificate.worst_hit
    assert (hit.label, hit.fired, hit.rows) == (labels[0], 20, 100)
    assert hit.lower == pytest.approx(beta.ppf(0.05 / 20, 80, 21))
    assert r"'[bold]near\x1b[2J' loses 20 of 100" in str(certificate)
    verdicts = [check(model, min_class_retention=p).verdict for p in (0.6, 0.8, 0.95)]
    assert verdicts == ["certified", "undecided", "refuted"]


@pytest.mark.parametrize("factor", [1e-3, 1e3])
def test_scaling_the_data_and_theta_together_changes_no_bound(rng, factor):
    rows = {
        "support": traffic(rng, 10, axis=0),
        "origin": traffic(rng, 50),
        "new": traffic(rng, 100, axis=0),
        "legacy": traffic(rng, 1500),
    }

    def lowers(scale):
        model = {key: value * scale for key, value in rows.items()}
        model |= {"kernel": "linear", "theta": 2.8 * scale, "legacy_labels": np.arange(1500) % 30}
        certificate = check(model)
        claims = certificate.recall, certificate.retention
        return [bound.lower for claim in claims for bound in claim.bounds.values()]

    assert lowers(factor) == pytest.approx(lowers(1), rel=1e-6)
    assert sum(lower > 0 for lower in lowers(1)) >= 4


def test_several_classes_each_get_a_recall_and_share_one_retention(rng):
    model = {
        "support": 5 * np.eye(WIDTH)[:2],
        "support_labels": ["b", "a"],
        "kernel": "linear",
        "theta": 3,
    }
    stolen = rows_scoring(rng, 4, 0, axis=1)
    stolen[:, 0] = 4.5
    new = np.concatenate([rows_scoring(rng, 50, 0), rows_scoring(rng, 46, 0, axis=1), stolen])
    legacy = np.concatenate([rows_scoring(rng, 1, 999), rows_scoring(rng, 2, 0, axis=1)])
    certificate = check(model, new=new, new_labels=["b"] * 50 + ["a"] * 50, legacy=legacy)
    by_class = certificate.recall.by_class
    assert {name: measured(claim).successes for name, claim in by_class.items()} == {
        "a": 46,
        "b": 50,
    }
    assert certificate.recall.lower == by_class["a"].lower
    assert by_class["a"].lower == pytest.approx(beta.ppf(0.05, 46, 5))
    assert measured(by_class["a"]).upper == pytest.approx(beta.isf(0.05 / 2, 47, 4))
    assert (measured(certificate.retention).successes, certificate.verdict) == (999, "certified")
    assert certify.load(model).winners(new[[0, 50, 99]]).tolist() == [1, 0, 1]
    assert check(model, new=new[:50], new_labels=["b"] * 50, legacy=legacy).verdict == "undecided"


def test_frequent_inputs_do_not_inflate_an_error_patchs_gain(rng):
    origin = rows_scoring(rng, 0, 5)
    legacy = np.concatenate([rows_scoring(rng, 100, 900), np.repeat(origin, 800, axis=0)])
    certificate = check(
        axis_model(origin=origin, when_predicted="a", target="b"),
        legacy=legacy,
        legacy_labels=["b"] * 100 + ["a"] * 4900,
        legacy_predictions=["a"] * 5000,
    )
    assert 0 < certificate.net_gain.lower < 100 / 5000 < certificate.net_gain.upper


def test_a_maps_disagreement_allows_for_the_row_that_set_theta(rng):
    support, legacy, fresh = traffic(rng, 10, axis=0), traffic(rng, 800), traffic(rng, 600)
    model = plain_fit(support, legacy, kernel="gaussian", map="fourier", features=8)
    exact = certify.load(
        {key: model.arrays[key] for key in ("support", "origin", "kernel", "gamma", "theta")}
    )
    for rows, eta, trials in ((model.legacy.load(), 0.05 / 600, 599), (fresh, 0.05, 600)):
        seen = check(model, legacy=rows).approximation["legacy"]
        assert seen.rows == (model.fires(rows) != exact.fires(rows)).sum()
        assert seen.upper == pytest.approx(beta.isf(eta, seen.rows + 1, trials - seen.rows))
    assert seen.rows > 0


def test_a_monitor_is_wider_than_one_look_and_still_raises_the_alarm(rng):
    model = axis_model(new=rows_scoring(rng, 100, 0))
    legacy = rows_scoring(rng, 20, 4980)
    once, watched = (check(model, legacy=legacy, monitor=flag) for flag in (False, True))
    assert watched.retention.lower < once.retention.lower
    assert check(model, legacy=rows_scoring(rng, 100, 4900), monitor=True).verdict == "refuted"


def test_changes_since_an_earlier_certificate_are_listed(rng, tmp_path):
    model = axis_model(new=rows_scoring(rng, 100, 0), encoder="v1", data_date="2026-01-05")
    earlier = check(model, legacy=rows_scoring(rng, 0, 1000), data_date="2026-01-05")
    (tmp_path / "earlier.json").write_text(json.dumps(earlier.to_dict()))
    later = check(
        model, legacy=rows_scoring(rng, 30, 970), encoder="v2", since=tmp_path / "earlier.json"
    )
    changes = {change.what: (change.before, change.after) for change in later.changes}
    assert changes.keys() == {"verdict", "retention", "encoder", "data date"}
    assert changes["verdict"] == ("certified", "refuted")
    assert changes["data date"] == ("2026-01-05", "none")
    assert any("fitted for the encoder 'v1'" in warning for warning in later.warnings)


def test_a_flag_wins_and_otherwise_the_stricter_of_file_and_project(tmp_path, monkeypatch):
    (tmp_path / "pyproject.toml").write_text(
        "[tool.certify]\nmin-recall = 0.7\nmin_retention = 0.95\n"
    )
    (tmp_path / "below").mkdir()
    monkeypatch.chdir(tmp_path / "below")

    def required(model, **flags):
        certificate = check(model, **flags)
        return certificate.recall.required, certificate.retention.required

    assert required(axis_model()) == (0.7, 0.95)
    assert required(axis_model(min_recall=np.float32(0.9), min_retention=0.9)) == (0.9, 0.95)
    assert required(axis_model(min_recall=0.9), min_recall=0.5) == (0.5, 0.95)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[tool.certify]\nmin_recal = 0.9", "min_recal"),
        ("[tool.certify]\nmin_recall = 90", "0.95"),
        ("[tool.certify", "Cannot read"),
        ("[tool]\ncertify = 3", "not a table"),
    ],
)
def test_bad_project_settings_are_refused(tmp_path, monkeypatch, text, cause):
    (tmp_path / "pyproject.toml").write_text(text)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=cause):
        check(axis_model())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"min_recall": 1}, "min_recall"),
        ({"min_retention": float("nan")}, "min_retention"),
        ({"confidence": 0.05}, "not the error rate"),
        ({"prevalence": 0}, "prevalence"),
        ({"accept": ["hope"]}, "hope"),
        ({"seed": -1}, "seed"),
        ({"episodes": 10**7}, "limit"),
        ({"reading": "weight"}, "reading"),
        ({"data_date": "01/02/2026"}, "YYYY-MM-DD"),
        ({"min_class_retention": 0.9}, "no labels"),
        ({"legacy_labels": ["a"]}, "no such rows"),
        ({"since": "absent.json"}, "absent.json"),
    ],
)
def test_bad_arguments_are_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        certify.check(axis_model(), **options)


@pytest.mark.parametrize(("labels", "cause"), [(None, "no labels"), (["c"], "'c'")])
def test_new_rows_of_several_classes_need_their_labels(labels, cause):
    model = {"support": np.eye(2), "support_labels": ["a", "b"], "kernel": "linear", "theta": 1}
    with pytest.raises(InputError, match=cause):
        check(model, new=[[1, 2]], new_labels=labels)
