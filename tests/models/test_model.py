"""model.npz as people write it."""

import numpy as np
import pandas as pd
import pytest
from plain import plain_fit

import certify
from certify.base.arrays import occurs_in
from certify.files.copies import fingerprints

RNG = np.random.default_rng(0)
CLEAN = {
    "support": RNG.integers(60, 120, (5, 4)).astype(float),
    "origin": RNG.integers(0, 60, (20, 4)).astype(float),
    "legacy": RNG.integers(0, 70, (60, 4)).astype(float),
    "new": RNG.integers(50, 120, (30, 4)).astype(float),
    "kernel": "polynomial",
    "degree": 3,
    "theta": 1e6,
}
ROWS = ("support", "origin", "legacy", "new")
DECLARED = {"C_X": 1, "alpha_X": 4, "A_X": 1, "r_X": 1}


def rows_as(change):
    return {key: change(CLEAN[key]) for key in ROWS}


@pytest.mark.parametrize(
    "changes",
    [
        {"kernel": b"polynomial"},
        {"kernel": " Polynomial "},
        {"kernel": np.array(["POLY"])},
        {"degree": 3.0, "theta": np.array([[1e6]]), "gamma": [1], "coef0": 1, "format": 1},
        rows_as(np.asfortranarray),
        rows_as(lambda rows: rows.astype(">f8")),
        rows_as(lambda rows: rows.astype(np.int8)),
        rows_as(lambda rows: rows.astype(np.uint8)),
        rows_as(lambda rows: rows.astype(np.float16)),
        rows_as(lambda rows: rows[:, None, :]),
        rows_as(lambda rows: rows.reshape(-1, 2, 2)),
    ],
)
def test_another_way_of_saving_gives_the_same_certificate(tmp_path, changes):
    np.savez_compressed(tmp_path / "model.npz", **CLEAN | changes)
    assert certify.check(tmp_path / "model.npz").to_dict() == certify.check(CLEAN).to_dict()


def test_keys_are_read_in_any_letter_case():
    shouted = {key.upper(): value for key, value in CLEAN.items()}
    assert certify.load(shouted).digest == certify.load(CLEAN).digest


def test_one_example_may_be_a_vector():
    model = certify.load({"support": [3, 4], "kernel": "linear", "theta": 5})
    assert model.fires([[3, 4.5], [3, 3.5]]).tolist() == [True, False]


@pytest.mark.parametrize(
    ("keys", "value", "formula"),
    [
        ({"kernel": "rbf", "sigma": 5}, np.exp(-0.5), "exp(−0.02·‖x−y‖²)"),
        ({"kernel": "gaussian", "gamma": 0.1}, np.exp(-2.5), "exp(−0.1·‖x−y‖²)"),
        ({"kernel": "laplacian", "sigma": 2}, np.exp(-2.5), "exp(−0.5·‖x−y‖₂)"),
        ({"kernel": "laplacian", "gamma": 1, "norm": "L1"}, np.exp(-7), "exp(−1·‖x−y‖₁)"),
        ({"kernel": "polynomial", "degree": 2}, 1, "(1·⟨x,y⟩ + 1)^2"),
    ],
)
def test_the_kernel_is_the_one_that_the_certificate_prints(keys, value, formula):
    model = certify.load({"support": [0, 0], **keys})
    assert model.score([3, 4]) == pytest.approx([value])
    assert formula in str(certify.check(model))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"support": None}, "no `support`"),
        ({"support": np.empty((0, 4))}, "no rows"),
        ({"support": np.ones((10_001, 4))}, "limit"),
        ({"kernel": None}, "no `kernel`"),
        ({"kernel": "sigmoid"}, "sigmoid"),
        ({"kernel": "rbf"}, "neither"),
        ({"kernel": "rbf", "sigma": 1, "gamma": 1}, "both"),
        ({"kernel": "rbf", "sigma": -1}, "above 0"),
        ({"gamma": "scale"}, "give the number"),
        ({"degree": None}, "needs `degree`"),
        ({"degree": 2.5}, "whole number"),
        ({"degree": 1000}, "limit"),
        ({"coef0": -1}, "coef0"),
        ({"theta": np.nan}, "theta"),
        ({"theta": {"value": 1}}, "theta"),
        ({"min_recal": 0.9}, "misspelling of `min_recall`"),
        ({"c_X": 0}, "misspelling"),
        ({"Theta": 1}, "both mean"),
        ({"min_recall": 80}, "min_recall"),
        ({"format": 4}, "Upgrade"),
        ({"origin": np.ones((2, 3))}, "origin"),
        ({"support_labels": ["a"]}, "support_labels"),
        ({"C_Y": 1}, "lack `alpha_Y`"),
        (DECLARED, "b_X"),
        (DECLARED | {"b_X": 0, "A_X": 0.5}, "below 1"),
        ({"reading": "weight"}, "volume, mass"),
        ({"target": "a"}, "when_predicted"),
        ({"fit_record": "{}"}, "damaged"),
    ],
)
def test_a_bad_model_gets_one_line_that_names_the_cause(run, tmp_path, changes, cause):
    keys = {key: value for key, value in (CLEAN | changes).items() if value is not None}
    np.savez(tmp_path / "model.npz", **keys)
    result = run("check", tmp_path / "model.npz")
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert cause in result.stderr


def test_columns_in_another_order_than_at_fit_are_refused(tmp_path):
    frame = pd.DataFrame(RNG.normal(size=(500, 3)), columns=["a", "b", "c"])
    plain_fit(frame[:5] + 4, frame[5:]).save(tmp_path / "model.npz")
    model, turned = certify.load(tmp_path / "model.npz"), frame[["c", "b", "a"]]
    np.testing.assert_array_equal(model.score(frame), model.score(frame.to_numpy()))
    for use in (model.score, model.fires, lambda rows: certify.check(model, legacy=rows)):
        with pytest.raises(certify.InputError, match="another order"):
            use(turned)


def test_an_unknown_key_gives_a_warning():
    assert "`author`" in certify.check(CLEAN | {"author": "us"}).warnings[0]


def test_the_digest_follows_the_rule_and_not_the_evidence():
    def digest(**changes):
        return certify.load(CLEAN | changes).digest

    assert digest(legacy=CLEAN["new"], min_recall=0.5) == digest()
    others = [{"theta": 2e6}, {"degree": 2}, {"origin": CLEAN["legacy"]}, {"support": CLEAN["new"]}]
    assert len({digest(), *(digest(**changes) for changes in others)}) == 5


def test_fingerprints_tell_values_apart_and_ignore_their_type():
    signs = RNG.choice([-1.0, 1.0], size=(5000, 64))
    assert len(set(fingerprints(signs).tolist())) == 5000
    assert fingerprints(signs).tolist() == fingerprints(signs.astype(np.float32)).tolist()
    zero, minus_zero, far, next_to_it = fingerprints(np.array([[0.0], [-0.0], [1e8], [1e8 + 1]]))
    assert zero == minus_zero
    assert far != next_to_it
    rows = RNG.normal(size=(100, 8))
    assert fingerprints(rows).tolist() == fingerprints(rows.astype(np.float32)).tolist()
    assert len(set(fingerprints(rows + 1e9).tolist())) == 100
    prints = fingerprints(signs)
    assert occurs_in(prints, prints[::7]).tolist() == np.isin(prints, prints[::7]).tolist()
