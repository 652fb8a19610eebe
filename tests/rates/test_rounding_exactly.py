"""Steps that must lose nothing, whatever the working precision."""

import numpy as np
from flint import arb

from certify.rates.rounding import exact, float_above, precision


def test_long_integers_and_numpy_floats_are_points():
    with precision(8):
        assert exact(2**60 + 1) == arb(2**60 + 1)
        assert exact(np.float32(0.1)) == arb(13_421_773 / 2**27)


def test_rounding_up_does_not_depend_on_the_callers_precision():
    with precision(8):
        assert float_above(arb(1 + 2**-12)) == 1 + 2**-12
