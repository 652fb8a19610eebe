"""Make the three example models from scikit-learn's digits: python examples/make_models.py

One digit plays the new class, with ten examples, and the other nine are legacy traffic.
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


if __name__ == "__main__":
    make("model.npz", digit=6)
    make("refuted.npz", digit=8)  # the mean of ten eights is too like other digits
    make("undecided.npz", digit=6, held_out=10)  # too few rows to show a recall of 80%
