"""Stated limits on the input. Each is checked before the work that it bounds."""

from certify.base.errors import InputError

FEATURES = 65_536
SUPPORT_ROWS = 10_000
ORIGIN_ROWS = 20_000
SAMPLE_ROWS = 1_000_000_000
LOADED_BYTES = 4 * 2**30  # any one array that is held whole, as float64
CLASSES = 100_000
NEW_CLASSES = 100
STACK = 20
DEGREE = 64
MAP_FEATURES = 20_000
DIGITS = 10_000
EPISODES = 1_000_000_000
CHECK_EPISODES = 1_000_000
JOBS = 1_024


def require_at_most(what: str, value: int, limit: int, remedy: str) -> None:
    if value > limit:
        raise InputError(f"{what} is {value:,}, above the limit of {limit:,}. {remedy}")
