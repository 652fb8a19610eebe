"""The one error that bad input raises."""


class InputError(ValueError):
    """Bad input or usage. The message names the cause and the remedy; the command exits with 2."""


class ZeroRowError(InputError):
    """A row of zeros met the cosine kernel. Whoever knows the rows' files names the row."""
