"""A legacy class must find its own centres by name, or it would be its own rival."""

import numpy as np
import pytest
from plain import plain_fit

from certify.base.arrays import Labels
from certify.transfer.history import History

NAMES = tuple("abcdefgh")


@pytest.fixture(scope="module")
def corrector():
    rng, codes = np.random.default_rng(0), np.arange(1600) % 8
    legacy = rng.normal(size=(1600, 12)) + 4 * np.eye(12)[codes]
    support = rng.normal(size=(10, 12)) + 4 * np.eye(12)[8]
    labels = np.array(NAMES)[codes]
    return plain_fit(support, legacy, legacy_labels=labels, kernel="rivals").corrector


def obstacle(corrector, names, counts=50):
    codes = np.repeat(np.arange(len(names), dtype=np.int32), counts)
    return History(None, None, None, None, None, Labels(codes, tuple(names))).obstacle(corrector)


@pytest.mark.parametrize("names", ["Abcdefgh", "ABCDEFGh", "Abc"])
def test_any_renamed_class_stops_transfer(corrector, names):
    reason = obstacle(corrector, names)
    assert "class 'A' is none of the space's rivals, and the rival 'a' is no legacy" in reason


@pytest.mark.parametrize(
    ("names", "counts"),
    [("abcdefgh", 50), ("abcdefghi", 50), ("abc", 50), ("Abc", [5, 50, 50])],
    ids=["same", "one added", "some gone", "too small to play"],
)
def test_classes_that_cannot_be_their_own_rivals_do_not(corrector, names, counts):
    assert obstacle(corrector, names, counts) is None
