"""Patch a classifier's most frequent mistake, and certify it: python examples/patch_errors.py

The digits are the UCI Optical Recognition of Handwritten Digits (Alpaydin and Kaynak, CC BY 4.0).
"""

from collections import Counter

import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

import certify

images, digits = load_digits(return_X_y=True)
order = np.random.default_rng(0).permutation(len(digits))
images, digits = images[order] / 16, digits[order]

# The frozen classifier saw only 50 images. The others are its traffic, with their true labels.
classifier = LogisticRegression().fit(images[:50], digits[:50])
rows, labels = images[50:], digits[50:]
predictions = classifier.predict(rows)

# Users report ten mistakes of one kind.
wrong = labels != predictions
mistakes = Counter(zip(labels[wrong], predictions[wrong], strict=True))
(target, confused), _ = mistakes.most_common(1)[0]
reported = np.flatnonzero((labels == target) & (predictions == confused))[:10]
log = np.delete(np.arange(len(rows)), reported)

patch = certify.fit(
    rows[reported],
    rows[log],
    legacy_labels=labels[log],
    legacy_predictions=predictions[log],
    when_predicted=confused,
    target=target,
    kernel="linear",
)
certificate = certify.check(patch)
repairs = certificate.observed.repairs
print(f"The patch turns some predictions of {confused} into {target}: {certificate.verdict}.")
print(f"Of {repairs.trials:,} held-out rows it fixes {repairs.fixed} and breaks {repairs.broken}.")

# In production, the patch overrules the classifier wherever it fires.
patched = np.where(patch.fires(rows, predictions), target, predictions)
print(f"It changes {np.sum(patched != predictions)} of all {len(rows):,} predictions.")
