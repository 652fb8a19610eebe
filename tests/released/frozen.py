"""The classifier inside the stored pickles. It is ours, so no scikit-learn release can break it."""

import numpy as np


class Frozen:
    """Predicts the first class where the second feature is negative, and else the second."""

    def __init__(self, classes):
        self.classes_ = np.array(classes)

    def predict(self, X):
        return self.classes_[(np.asarray(X)[:, 1] >= 0).astype(int)]
