"""A claim of either kind of certificate. Advice, wording and `verify` loop over these."""

from typing import NamedTuple

from certify.record.parts import Verdict

# These are always required, and must exceed their requirement. Any other need only reach its own,
# and is not required where that is 0.
STRICT = ("net_gain", "typical_group", "each_class")


class Claim(NamedTuple):
    """`name` is its field in the JSON, where the counts and the design behind its bounds stand.

    `verdict` is None where nothing is required, and `upper` where the certificate states none.
    The claim holds only if all its `parts` do. Those are its classes, or a monitor's recent rows.
    """

    name: str
    verdict: Verdict | None
    required: float
    lower: float
    upper: float | None = None
    parts: tuple["Claim", ...] = ()

    @property
    def title(self) -> str:
        return self.name.replace("_", " ").capitalize()
