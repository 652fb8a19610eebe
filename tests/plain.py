"""`fit` for tests whose figures assume a linear corrector and the θ that retention alone places."""

import certify

PLAIN = {"kernel": "linear", "min_retention": 0.99}
PLAIN_FLAGS = ("--kernel", "linear", "--min-retention", "0.99")


def plain_fit(*rows, **options):
    return certify.fit(*rows, **(PLAIN | options))
