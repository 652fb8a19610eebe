"""How often a corrector on an explicit map disagrees with its exact kernel, at the same θ."""

from certify.jobs.check.legacy_rows import LegacyRows
from certify.jobs.check.new_rows import NewRows
from certify.models.model import Model
from certify.record.observed import Disagreements
from certify.scoring.corrector import exact_twin


def disagreements(
    model: Model, legacy: LegacyRows, new: NewRows, raised: bool
) -> dict[str, Disagreements]:
    """Counted on a sample of each side. A row in doubt counts as a disagreement.

    Nothing bounds it on legacy rows that `raised` θ for gain, as all of them had a say in that.
    """
    theta = legacy.theta
    if theta is None or (twin := exact_twin(model.corrector)) is None:
        return {}
    found = {}
    for side, rows in (("legacy", legacy.sampled), ("new", new.rows[~new.repeats])):
        if len(rows) and not (raised and side == "legacy"):
            low, high = model.corrector.bracket_near(rows, theta)
            twin_low, twin_high = twin.bracket_near(rows, theta)
            agree = ((low >= theta) & (twin_low >= theta)) | ((high < theta) & (twin_high < theta))
            found[side] = Disagreements(rows=int((~agree).sum()), trials=len(rows))
    return found
