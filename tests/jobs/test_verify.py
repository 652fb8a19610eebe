import copy
import json

import msgspec
import numpy as np
import pytest
from certificate_kinds import KINDS, build, classes, plain, rows
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from plain import plain_fit
from worlds import traffic

import certify
from certify import verify
from certify.gate.judge import judge
from certify.jobs.check.assemble import stated_evidence
from certify.jobs.verify.differences import field_name, leaves
from certify.record.parts import checksum
from certify.report.certificate import Certificate

ALL_NEW_CAUGHT = {"successes": 90, "trials": 90, "upper_successes": 90, "upper_trials": 90}


def edited(document, place, value):
    result = parent = copy.deepcopy(document)
    for step in place[:-1]:
        parent = parent[step]
    parent[place[-1]] = value
    return result


def sealed(document):
    return document | {"checksum": checksum(document)}


def forged(certificate, place, value):
    """Edit an input, then recompute every bound and the checksum, as a careful forger would."""
    fake = msgspec.convert(edited(certificate.to_dict(), place, value), Certificate)
    judgement = judge(stated_evidence(fake))
    return sealed(msgspec.structs.replace(fake, **msgspec.structs.asdict(judgement)).to_dict())


def fields(result):
    assert not result
    assert result.verdict is None
    return [difference.field for difference in result.differences]


def numbers(document):
    return [(place, value) for place, value in leaves(document) if type(value) in (int, float)]


def without_rows(model):
    return certify.load(dict(certify.load(model).arrays))


@pytest.mark.parametrize("kind", KINDS)
def test_a_real_certificate_verifies_whatever_its_verdict(kind):
    model, certificate = build(kind)
    alone, whole = verify(certificate), verify(certificate, model)
    assert alone.differences == whole.differences == whole.unchecked == ()
    assert whole.verdict == certificate.verdict
    assert "MODEL" in alone.unchecked[0]


@pytest.mark.parametrize("kind", KINDS)
def test_a_stripped_model_verifies_and_says_what_went_unchecked(kind):
    model, certificate = build(kind)
    stripped = list(map(without_rows, model if isinstance(model, list) else [model]))
    result = verify(certificate, stripped)
    assert result.differences == ()
    for role in ("legacy", "new"):
        assert (f"--{role}" in " ".join(result.unchecked)) == (role in certificate.model.digests)


@settings(max_examples=120)
@given(st.sampled_from(list(KINDS)), st.data())
def test_editing_any_one_number_fails(kind, data):
    document = build(kind).certificate.to_dict()
    part = data.draw(st.sampled_from(sorted({place[0] for place, _ in numbers(document)})))
    place, old = data.draw(st.sampled_from(numbers({part: document[part]})))
    near = st.sampled_from([float(np.nextafter(old, np.inf)), old + 1, old - 1, -old, old * 2])
    new = data.draw(near | st.integers() | st.floats() | st.just(10**400))
    assume(new != old)
    assert not verify(edited(document, place, new))


@pytest.mark.parametrize("kind", ["fitted", "error patch", "mapped", "declared"])
def test_each_edited_claim_is_named_even_under_a_fresh_checksum(kind):
    document = build(kind).certificate.to_dict()
    keys = ("recall", "retention", "net_gain", "worst_class", "break_even_prevalence")
    claims = numbers({key: document[key] for key in (*keys, "approximation", "confidence")})
    for place, value in claims[::2]:
        new = value + (1 if isinstance(value, int) else 1e-6)
        assert fields(verify(sealed(edited(document, place, new)))) == [field_name(place)]


def test_an_edited_verdict_is_named():
    document = build("refuted").certificate.to_dict() | {"verdict": "certified"}
    assert fields(verify(document)) == ["verdict", "checksum"]


@pytest.mark.parametrize("kind", ["fitted", "declared"])
def test_writing_it_out_another_way_is_no_edit(kind, tmp_path):
    text = json.dumps(build(kind).certificate.to_dict())
    as_jq = json.loads(text, parse_float=lambda x: int(x[:-2]) if x.endswith(".0") else float(x))
    as_doubles = json.loads(text, parse_int=float)
    for document in (as_jq, as_doubles):
        path = tmp_path / "certificate.json"
        path.write_text(json.dumps(document, sort_keys=True, indent=3, ensure_ascii=False), "utf-8")
        assert verify(path, build(kind).model).differences == ()


def test_key_order_does_not_decide_between_two_equally_bad_classes():
    model = classes() | {"theta": 99.0, "new_labels": ["a"] * 30 + ["b"] * 50}
    text = json.dumps(certify.check(model).to_dict())
    backwards = json.loads(text, object_pairs_hook=lambda pairs: dict(pairs[::-1]))
    assert verify(backwards, model).differences == ()


@pytest.mark.parametrize(
    ("place", "value", "named"),
    [
        (("approved_by",), "me", "approved_by"),
        (("recall", "bounds", "measured", "extra"), 1, "recall.bounds.measured.extra"),
        (("model", "k"), "10", "model.k"),
        (("model", "deployed"), 1, "model.deployed"),
        (("recall", "lower"), None, "recall.lower"),
        (("recall", "lower"), float("nan"), "recall.lower"),
        (("recall",), [], "recall"),
        (("format",), 4, "format"),
        (("observed", "legacy", "trials"), 10**30, "observed.legacy.trials"),
        (("observed", "legacy", "successes"), 10**6, "observed"),
        (("observed", "new"), {}, "observed"),
        (("observed", "thresholds_chosen"), 10**8, "observed.thresholds_chosen"),
        (("settings", "confidence"), 1.5, "settings.confidence"),
    ],
)
def test_an_added_retyped_or_absurd_field_is_named(place, value, named):
    document = sealed(edited(build("certified").certificate.to_dict(), place, value))
    assert fields(verify(document)) == [named]


def test_removing_any_field_fails():
    document = build("fitted").certificate.to_dict()
    for key in document:
        found = fields(verify({name: v for name, v in document.items() if name != key}))
        assert key in found or "checksum" in found


def test_a_later_release_may_word_its_reasons_differently():
    model, certificate = build("no rows")
    place = ("recall", "bounds", "measured", "reason")
    document = edited(certificate.to_dict(), place, "other words")
    assert fields(verify(document)) == ["checksum"]
    assert verify(sealed(document), model)


@pytest.mark.parametrize(
    ("kind", "place", "value"),
    [
        ("refuted", ("observed", "new", "new"), ALL_NEW_CAUGHT),
        ("refuted", ("observed", "legacy", "trials"), 601),
        ("fitted", ("observed", "thresholds_chosen"), 0),
        ("transfer", ("observed", "transfer", "prediction"), 1.0),
        ("fitted", ("parameters", "new", "r", "value"), 0.5),
        ("error patch", ("observed", "repairs", "fixed"), 1),
        ("no theta", ("model", "deployed"), True),
        ("stack", ("earlier_patches", 0, "theta"), 1.0),
        ("declared", ("model", "D"), 9.0),
        ("declared", ("parameters", "legacy", "r", "value"), 0.5),
    ],
)
def test_a_consistent_forgery_is_caught_by_the_model(kind, place, value):
    model, certificate = build(kind)
    document = forged(certificate, place, value)
    assert verify(document)  # the checksum is not a signature
    assert any(name.startswith(field_name(place[:2])) for name in fields(verify(document, model)))


def test_one_side_is_recounted_without_the_other():
    certificate = build("refuted").certificate
    for absent, place, value in (
        ("legacy", ("observed", "new", "new"), ALL_NEW_CAUGHT),
        ("new", ("observed", "legacy", "trials"), 601),
    ):
        model = plain(theta=7.0, **{absent: None})
        assert verify(certificate, model)
        assert fields(verify(forged(certificate, place, value), model))


def test_declared_parameters_are_matched_without_rows():
    declared = {"C_X": 1, "alpha_X": 2, "A_X": 1, "r_X": 9}
    certificate = certify.check(plain(**declared), episodes=50)
    bare = plain(legacy=None, new=None)
    assert verify(certificate, bare | declared)
    assert fields(verify(certificate, bare | declared | {"r_X": 8})) == [
        "parameters.legacy.r.value"
    ]
    assert "observed.assumptions.legacy.basis" in fields(verify(certificate, bare))


def test_another_machines_last_digits_pass():
    model, certificate = build("certified")
    for place, value in [
        (("model", "D"), certificate.model.D),
        (("parameters", "new", "r", "value"), certificate.parameters.new.r.value),
    ]:
        assert verify(forged(certificate, place, value * (1 + 1e-11)), model)
        assert not verify(forged(certificate, place, value * (1 + 1e-4)), model)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"theta": 3.2000001}, "corrector"),
        ({"support": rows(10, 99)}, "corrector"),
        ({"legacy": rows(600, 99)}, "legacy[0]"),
        ({"legacy_labels": np.arange(600) % 2}, "legacy_labels"),
        ({"new": rows(90, 99, 0, 6)}, "new"),
    ],
)
def test_a_swapped_model_or_swapped_rows_fail(change, named):
    result = verify(build("certified").certificate, plain(**change))
    assert fields(result) == [f"model.digests.{named}"]


def test_a_stack_needs_its_patches_in_order():
    models, certificate = build("stack")
    assert fields(verify(certificate, models[1])) == ["model"]
    assert len(fields(verify(certificate, models[::-1]))) == 2


def test_rows_that_check_was_given_are_unchecked_until_verify_is_given_them():
    fresh = rows(700, 20)
    certificate = certify.check(plain(), legacy=fresh, episodes=50)
    absent = verify(certificate, plain())
    assert absent
    assert "Give --legacy." in absent.unchecked[0]
    assert verify(certificate, plain(), legacy=fresh).unchecked == ()
    assert fields(verify(certificate, plain(), legacy=fresh[1:])) == ["model.digests.legacy[0]"]


def test_claiming_other_files_does_not_excuse_stored_rows_from_a_recount():
    model, certificate = build("refuted")
    document = forged(certificate, ("observed", "new", "new"), ALL_NEW_CAUGHT)
    assert not verify(sealed(document | {"replaced": ["new"]}), model)


def test_settings_that_no_check_accepts_are_a_difference_not_bad_input():
    model, certificate = build("certified")
    document = forged(certificate, ("settings", "domain"), "nowhere")
    assert fields(verify(document, model)) == ["settings"]


def test_the_working_folders_requirements_play_no_part(tmp_path, monkeypatch):
    model, certificate = build("certified")
    (tmp_path / "pyproject.toml").write_text(
        "[tool.certify]\nprevalence = 0.001\nmin-recall = 0.999"
    )
    monkeypatch.chdir(tmp_path)
    assert verify(certificate, model).verdict == "certified"


def test_bad_arguments_are_refused():
    with pytest.raises(certify.InputError, match="Give MODEL"):
        verify(build("certified").certificate, legacy=rows(5, 0))
    with pytest.raises(certify.InputError, match="its dict or its path"):
        verify(3)


def test_the_command(run, tmp_path):
    model, new, path = tmp_path / "model.npz", tmp_path / "new.npy", tmp_path / "certificate.json"
    np.savez(model, **plain(theta=7.0))
    np.save(new, rows(50, 21, 0, 6))
    assert run("check", model, "--new", new, "-o", path, "--episodes", 50).exit_code == 1

    partly = run("verify", path, model)
    assert partly.exit_code == 0
    assert all(words in partly.stdout for words in ("AUTHENTIC", "refuted", "Not checked"))
    whole = json.loads(run("verify", path, model, "--new", new, "--format", "json").stdout)
    assert (whole["authentic"], whole["unchecked"]) == (True, [])

    document = json.loads(path.read_text())
    path.write_text(json.dumps(edited(document, ("recall", "lower"), 0.9) | {"\x1b[red]": 1}))
    added = run("verify", path)
    assert added.exit_code == 1
    assert r"\x1b[red] is 1" in added.stdout
    path.write_text(json.dumps(edited(document, ("recall", "lower"), 0.9)))
    assert "recall.lower is 0.9, but" in run("verify", path).stdout

    assert run("verify", model).exit_code == run("verify", path, path).exit_code == 2
    for text in ("", "[]", "{}", '{"verdict": "certified", ' + json.dumps(document)[1:]):
        path.write_text(text)
        assert run("verify", path).exit_code == 2


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("labelled", [False, True])
def test_a_model_without_evidence_verifies_the_full_ones_certificate(tmp_path, labelled):
    rng, path = np.random.default_rng(0), tmp_path / "model.npz"
    labels = {"legacy_labels": np.arange(1_000) % 25} if labelled else {}
    rows = {"legacy": traffic(rng, 1_000), "new": traffic(rng, 100, axis=0), **labels}
    model = plain_fit(traffic(rng, 10, axis=0), traffic(rng, 1_000), **labels)
    certificate = certify.check(model, episodes=20, **rows)
    model.save(path, evidence=False)
    assert certify.verify(certificate, path)
    found = certify.verify(certificate, path, **rows)
    assert (found.authentic, len(found.unchecked)) == (True, 1)
    assert not certify.verify(certificate, path, **rows | {"new": traffic(rng, 100, axis=0)})
    assert certify.verify(certify.check(path, episodes=20, **rows), path, **rows).unchecked == ()
