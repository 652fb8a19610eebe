"""How `fit` builds a patch for a family of errors, from the rows that it sets aside."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from certify.base.arrays import Flags, Floats
from certify.base.errors import InputError
from certify.base.labels import has_label
from certify.base.matching import occurs_in
from certify.files.fingerprints import fingerprints
from certify.files.rows import Rows
from certify.files.values import label_text
from certify.models.model import Model
from certify.models.provenance import Role
from certify.models.stack import require_outcomes
from certify.rates.binomial import rows_needed
from certify.rates.sample_size import misses_allowed
from certify.scoring.left_out import origin_left_out, support_left_out, thinned
from certify.training.calibrate import clearances, threshold_sparing
from certify.training.split import Split

_MOST_SCORES, _CANDIDATES = 1_000, 512


def patch_keys(
    when_predicted: Any,
    target: Any,
    examples: Rows,
    traffic: Rows,
    earlier: Sequence[Model],
    recheck_rows: int | None,
) -> dict[str, str]:
    """The model's keys that make it an error patch; none if it is for a new class."""
    if when_predicted is None and target is None:
        return {}
    if target is None and examples.labels and len(examples.labels.names) == 1:
        target = examples.labels.names[0]
    if when_predicted is None or target is None:
        raise InputError(
            "An error patch needs both --when-predicted (the label that the classifier wrongly "
            "gives) and --target (the right one)."
        )
    if earlier or recheck_rows:
        raise InputError(
            "An error patch's θ is chosen for net gain, not for a retention budget. "
            "Leave out --after and --recheck-rows."
        )
    require_outcomes(traffic)
    keys = {"when_predicted": label_text(when_predicted), "target": label_text(target)}
    if keys["when_predicted"] == keys["target"]:
        raise InputError(
            f"--when-predicted and --target are both {keys['target']!r}, so the patch would change "
            "nothing. Give the classifier's wrong label, and then the right one."
        )
    if examples.labels and examples.labels.names != (keys["target"],):
        raise InputError(
            f"The support's labels are not all {keys['target']!r}, the --target. Give only "
            "mistakes on that class, with their true labels or none."
        )
    for flag, name, kind, column in (
        ("--when-predicted", keys["when_predicted"], "prediction", traffic.predictions),
        ("--target", keys["target"], "label", traffic.labels),
    ):
        if column and name not in column.names:
            raise InputError(
                f"{flag} is {name!r}, which is no legacy row's {kind}. "
                f"Spell it as the rows do, such as {column.names[0]!r}."
            )
    return keys


def choose_theta(model: Model, split: Split, retention: float, eta: Fraction) -> float:
    """The θ with the best estimated net gain, among those that should keep `retention`.

    It reads the support and the rows set aside, and nothing of the stored rows.
    """
    corrector, aside = model.corrector, split.select(~split.stored)
    gate, errors, right = _outcomes(model, aside)
    in_origin, scores = aside.roles == Role.ORIGIN, np.zeros(len(gate))
    scores[gate] = corrector.score(aside.rows[gate])
    # The support and the origin flatter their own scores, so each of their rows is left out.
    scores[in_origin] = origin_left_out(corrector)
    unreported = errors & ~_is_reported(model, aside)
    fixable = np.concatenate([support_left_out(corrector), scores[unreported]])
    breakable = scores[right if right.any() else in_origin]
    theta = best_cut(fixable, breakable, (errors.sum() + 1) / (right.sum() + 1))

    levels = clearances(corrector, aside.rows[gate & ~errors])
    allowed = max(0, misses_allowed(len(gate), retention, eta))
    return max(theta, threshold_sparing(levels, allowed)) if len(levels) > allowed else theta


def best_cut(fixable: Floats, breakable: Floats, odds: float) -> float:
    """The θ that minimises odds·P(fixable < θ) + P(breakable ≥ θ), with both samples smoothed.

    `odds` is the number of errors per right answer, among rows with the confused prediction.

    >>> round(best_cut(np.array([3.0, 4, 5]), np.array([-1.0, 0, 1]), odds=1), 1)
    2.0
    """
    from scipy.special import ndtr

    spread = np.concatenate([fixable - fixable.mean(), breakable - breakable.mean()]).std()
    spread += 1e-6 * np.ptp(np.concatenate([fixable, breakable])) or 1.0
    cuts = np.linspace(breakable.min(), max(fixable.max(), breakable.max()) + spread, _CANDIDATES)

    def share_above(scores: Floats, levels: Floats) -> Floats:
        scores = thinned(np.sort(scores), _MOST_SCORES)
        bandwidth = 1.06 * spread * len(scores) ** -0.2  # the normal reference rule
        return ndtr((scores[:, None] - levels) / bandwidth).mean(axis=0)

    loss = odds * share_above(-fixable, -cuts) + share_above(breakable, cuts)
    best = cuts[loss == loss.min()]  # a wide gap between the samples leaves many
    return float(best[len(best) // 2])


def patch_warnings(model: Model, split: Split, eta: Fraction) -> list[str]:
    """Say so if the stored rows could not certify even a perfect patch."""
    stored = split.select(split.stored)
    left = int((_outcomes(model, stored)[1] & ~_is_reported(model, stored)).sum())
    if left >= (needed := rows_needed(0.5, eta)):
        return []
    return [
        f"Beyond the reported mistakes, the held-out rows have {left} of these errors, and showing "
        f"a gain takes at least {needed}. Give `check` more labelled traffic with --legacy."
    ]


def _outcomes(model: Model, split: Split) -> tuple[Flags, Flags, Flags]:
    """Where the patch may fire; and there, where that would fix a row, and where break one."""
    assert split.labels is not None
    assert split.predictions is not None
    gate = has_label(split.predictions, model.when_predicted)
    errors = gate & has_label(split.labels, model.target)
    return gate, errors, gate & has_label(split.labels, model.when_predicted)


def _is_reported(model: Model, split: Split) -> Flags:
    return occurs_in(split.prints, fingerprints(model.corrector.support))
