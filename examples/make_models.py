"""Make the example models: python examples/make_models.py

theorem.npz is synthetic, so its parameters are known. The others come from scikit-learn's digits:
one digit plays the new class, with ten examples, and the other nine are legacy traffic.
The digits are the UCI Optical Recognition of Handwritten Digits (Alpaydin and Kaynak, CC BY 4.0).
"""

from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

import certify

SHOTS = 10


def make(name: str, digit: int, held_out: int | None = None) -> None:
    images, digits = load_digits(return_X_y=True)
    images = images.astype(np.float32)
    own = np.random.default_rng(0).permutation(images[digits == digit])
    model = certify.fit(
        own[:SHOTS],
        images[digits != digit],
        legacy_labels=np.char.add("digit ", digits[digits != digit].astype(str)),
        new=own[SHOTS:][:held_out],
        kernel="gaussian",
        min_retention=0.99,
    )
    model.save(Path(__file__).with_name(name))
    print(name, certify.check(model).verdict)


def make_theorem(name: str, width: int = 100, distance: float = 1.5) -> None:
    """Two overlapping unit balls, with legacy traffic's about zero. Each class is uniform.

    Under the linear kernel a ball's volume goes as its radius to the power `width` about every
    centre, so C = 1 and α = `width`. A uniform density is 1/V, so A = 1. The rows are too few to
    prove these requirements by counting.
    """
    rng = np.random.default_rng(0)

    def draw(count: int, shift: float) -> np.ndarray:
        rows = rng.standard_normal((count, width))
        rows *= rng.random((count, 1)) ** (1 / width) / np.linalg.norm(rows, axis=1, keepdims=True)
        rows[:, 0] += shift
        return rows.astype(np.float32)

    truth = {"C": 1, "alpha": width, "A": 1, "r": 1}
    keys = {f"{key}_{side}": value for key, value in truth.items() for side in "XY"}
    rows = {"support": draw(SHOTS, distance), "new": draw(80, distance), "legacy": draw(120, 0)}
    required = {"min_recall": 0.99, "min_retention": 0.999}
    model = certify.load({"kernel": "linear", "theta": 0.42, **rows, **keys, **required})
    model.save(Path(__file__).with_name(name))
    print(name, certify.check(model, accept=["declared"]).verdict)


if __name__ == "__main__":
    make("model.npz", digit=6)
    make("refuted.npz", digit=8)  # the mean of ten eights is too like other digits
    make("undecided.npz", digit=6, held_out=10)  # too few rows to show a recall of 80%
    make_theorem("theorem.npz")
