"""Labels needed for recall ≥ 0.9, beside MAPIE: python reports/mapie_labels.py DATA.npz"""

import sys
import warnings
from fractions import Fraction

import mapie
import numpy as np
from common import CREDIT, load_embeddings, table, write_report
from mapie.risk_control import BinaryClassificationController
from scipy.special import expit
from transfer import OTHERS, outside, worlds

from certify.rates.binomial import rate_lower

SHOTS, SUPPORTS, REQUIRED = 10, 4, 0.9
OUT = OTHERS["CLINC150"]
HELD_OUT = (0, 29, 46, 61, 73, 100, 140)


def as_probabilities(margins: np.ndarray) -> np.ndarray:
    """θ becomes 0.5, which is on MAPIE's default grid."""
    fires = expit(10 * np.ravel(margins))
    return np.column_stack([1 - fires, fires])


def mapie_certifies(margins: np.ndarray, *, fixed: bool) -> bool:
    """Whether it vouches for θ or a higher threshold; a lower one would cost retention."""
    if not len(margins):
        return False
    grid = {"list_predict_params": np.array([0.5])} if fixed else {}
    controller = BinaryClassificationController(
        as_probabilities, "recall", REQUIRED, confidence_level=0.95, **grid
    )
    with warnings.catch_warnings(action="ignore"):  # it warns when no threshold is valid
        controller.calibrate(margins[:, None], np.ones(len(margins), int))
    return bool((np.asarray(controller.valid_predict_params) > 0.495).any())


def measured_certifies(margins: np.ndarray) -> bool:
    return rate_lower(int((margins >= 0).sum()), len(margins), Fraction(1, 20)) >= REQUIRED


METHODS = {
    "certify, `measured`": measured_certifies,
    "MAPIE, one fixed threshold": lambda margins: mapie_certifies(margins, fixed=True),
    "MAPIE, default grid": lambda margins: mapie_certifies(margins, fixed=False),
}


def main(path: str) -> None:
    rows, labels = load_embeddings(path)
    bounds, margins = [], []
    for world, absent in worlds(rows, labels, OUT, shots=SHOTS, kernel="contrast"):
        for intent in absent:
            own = world.rng.permutation(rows[labels == intent])
            supports = world.supports(len(own), SUPPORTS)
            results = world.play(own, supports)
            bounds += list(results.bound)
            margins += list(outside(results.played.scores, supports) - results.theta[:, None])
    passed = np.array(bounds) >= REQUIRED
    wrongly = passed & ((np.array(margins) >= 0).mean(axis=1) < REQUIRED)
    lines = [["certify, `transfer`", "0", f"{passed.mean():.0%}", *["–"] * (len(HELD_OUT) - 1)]]
    for name, certifies in METHODS.items():
        separable = next(count for count in range(1, 200) if certifies(np.ones(count)))
        shares = (np.mean([certifies(each[:count]) for each in margins]) for count in HELD_OUT)
        lines.append([name, separable, *(f"{share:.0%}" for share in shares)])
    write_report(
        __file__,
        "# Labels needed to certify recall ≥ 0.9",
        f"`python reports/mapie_labels.py DATA.npz`, with MAPIE {mapie.__version__}. {CREDIT}",
        f"The same {len(margins)} episodes serve every method: the 75 intents that "
        f"[the transfer study](transfer.md) reports on, {SUPPORTS} supports of {SHOTS} each, the "
        "contrast kernel, θ at 99% retention, and 95% confidence. MAPIE's "
        "`BinaryClassificationController` gets the log scores through a logistic curve "
        "that puts θ at 0.5, and succeeds if it validates 0.5 or more.",
        "The numbered columns are labelled rows of the new class **besides the examples**, and "
        "each cell is the share of episodes that were certified. `separable` is the fewest such "
        "rows that suffice when every score is far above θ.",
        table(["", "separable", *HELD_OUT], lines),
        "The `transfer` line does not count the few bounds that `check` withdraws for suspected "
        "contamination; the transfer study does. "
        f"In {wrongly.sum()} of the episodes that `transfer` certified, recall was below 0.9. "
        f"It rests on more than the others do: {150 - OUT} labelled legacy classes that the new "
        "one is like. The others need only independent rows, and their confidence is for this "
        "class.",
    )


if __name__ == "__main__":
    main(sys.argv[1])
