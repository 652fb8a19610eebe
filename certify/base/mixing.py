"""A fixed hash of 64-bit keys. Certificates depend on it, so it must never change."""

import numpy as np

from certify.base.arrays import Integers


def scrambled(keys: Integers) -> Integers:
    """SplitMix64: one to one, and with no visible order even for the keys 0, 1, 2, …

    >>> hex(scrambled(np.zeros(1, np.uint64))[0])
    '0xe220a8397b1dcdaf'
    """
    mixed = keys.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    return mixed ^ (mixed >> np.uint64(31))
