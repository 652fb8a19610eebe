"""A corrector with a weight of either sign for each row."""

import mpmath
import numpy as np
import pytest
from certificate_kinds import rows
from exact_kernels import exact_kernel
from exported import in_space, served
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import certify
from certify.scoring.corrector import Corrector, TaughtWeights
from certify.scoring.kernels import Cosine, Gaussian, Laplacian, Linear, Polynomial
from certify.scoring.space import Affine, Space


@settings(max_examples=150)
@given(
    seed=st.integers(0, 2**32),
    kernel=st.sampled_from([Linear(), Cosine(), Polynomial(3), Gaussian(0.3), Laplacian(0.5)]),
    size=st.sampled_from([1e-44, 1.0, 1e6]),
    offset=st.sampled_from([0, 1e4]),
    whitened=st.booleans(),
)
def test_the_exact_sum_lies_within_the_bound(seed, kernel, size, offset, whitened):
    rng = np.random.default_rng(seed)
    data, weights = offset + rng.normal(size=(9, 3)), size * rng.normal(size=(6, 2))
    weights[:, 1] -= weights[:, 1].mean()  # so that the terms cancel
    step = Affine(rng.normal(size=3), rng.normal(size=(3, 3)))
    space, taught = Space(kernel, (step,) * whitened), TaughtWeights(data[2:6], weights)
    try:
        corrector = Corrector(space, data[:2], groups=np.arange(2), taught=taught)
    except certify.InputError:
        assume(False)
    scores, error = corrector.enclose(data[5:])
    low, high = corrector.bracket_near(data[5:], theta=1e300)  # in float32
    with mpmath.workdps(60):
        points = np.frompyfunc(mpmath.mpf, 1, 1)(data)
        points = (points - step.shift) @ step.matrix if whitened else points
        values = [[exact_kernel(kernel, x, z) for z in points[:6]] for x in points[5:]]
        exact = np.array(values) @ weights
        assert (abs(exact - scores) <= error).all()
        assert ((low <= exact.max(axis=1)) & (exact.max(axis=1) <= high)).all()


def taught_keys(name):
    space = in_space(name).corrector.space
    support, others = rows(6, 1, 0, 6), rows(30, 2) + 1
    gram = space.gram(*[np.concatenate([support, others])] * 2)
    weights = np.linalg.solve(gram + 0.1 * np.eye(36), np.arange(36)[:, None] < 6)
    return {**space.arrays, "support": support, "taught_rows": others, "taught_weights": weights}


@pytest.mark.filterwarnings("ignore:The kernel needs rows")
@pytest.mark.parametrize("name", ["whitened", "rivals", "contrast"])
def test_it_is_saved_and_exported(name, tmp_path):
    keys, fresh = taught_keys(name) | {"theta": 0.5}, (3 * rows(200, 3)).astype(np.float32)
    certify.load(keys).save(tmp_path / "model.npz")
    model = certify.load(tmp_path / "model.npz")
    anchors = np.concatenate([keys["support"], keys["taught_rows"]])
    sums = model.corrector.space.gram(fresh, anchors) @ keys["taught_weights"][:, 0]
    np.testing.assert_allclose(model.score(fresh), sums, atol=1e-9)
    assert model.arrays["format"] == 3
    for key in ("taught_rows", "taught_weights"):
        assert certify.load(keys | {key: keys[key] + 1e-9}).digest != model.digest
    pytest.importorskip("onnxruntime")
    written = certify.export(model, tmp_path / "patch.onnx")
    assert written.rows_held.get("taught") == (30 if name == "contrast" else None)
    np.testing.assert_allclose(served(tmp_path / "patch.onnx", fresh)[1], sums, atol=1e-9)


def test_check_counts_it_and_claims_no_theorem():
    keys = taught_keys("whitened") | {"theta": 0.5}
    model = certify.load(keys | {"new": rows(200, 4, 0, 6), "legacy": rows(600, 5) + 1})
    found = certify.check(model, episodes=20).to_dict()
    for claim in ("recall", "retention"):
        assert [name for name, each in found[claim]["bounds"].items() if each["lower"]] == [
            "measured"
        ]


@pytest.mark.parametrize("change", [{"origin": rows(2, 6)}, {"taught_weights": np.ones((6, 1))}])
def test_keys_that_do_not_fit_together_are_refused(change):
    with pytest.raises(certify.InputError, match="36 × 1 `taught_weights`"):
        certify.load(taught_keys("linear") | change)
