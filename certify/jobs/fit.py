"""`fit`: its arguments, read and validated."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from certify.base import limits
from certify.files.columns import Columns
from certify.files.opening import open_rows, require_same_columns
from certify.files.rows import Rows
from certify.jobs.settings import require_count, resolve
from certify.models.about import read_about
from certify.models.model import Model, sample_arrays
from certify.models.model_keys import FORMAT, REQUIREMENTS, ModelSource
from certify.models.stack import load_stack, require_stackable
from certify.training import error_patch
from certify.training.fit import Aims, train
from certify.training.spaces import SpaceOptions


def fit(
    support: Any,
    legacy: Any,
    *,
    support_labels: Any = None,
    legacy_labels: Any = None,
    legacy_predictions: Any = None,
    new: Any = None,
    new_labels: Any = None,
    kernel: Any = "linear",
    sigma: float | None = None,
    gamma: float | None = None,
    norm: str | None = None,
    degree: int | None = None,
    coef0: float | None = None,
    whiten: bool = False,
    scale: bool = False,
    map: Any = None,
    features: int | None = None,
    min_recall: float | None = None,
    min_retention: float | None = None,
    confidence: float | None = None,
    recheck_rows: int | None = None,
    after: ModelSource | Sequence[ModelSource] = (),
    when_predicted: Any = None,
    target: Any = None,
    seed: int = 0,
    data_date: Any = None,
    encoder: str | None = None,
    classifier: str | None = None,
    columns: Columns | None = None,
) -> Model:
    """Build a corrector from `support` (k × n), with θ calibrated on `legacy` (N × n).

    A random part of `legacy` gives the origin and the feature space. θ goes just above an order
    statistic of the other rows' scores, so that retention ≥ `min_retention` with the stated
    confidence. `new` is stored for `check`, unseen. Rows and labels are arrays or paths, and each
    argument is the flag of the same name; see docs/commands.md. With `when_predicted`, θ is chosen
    for net gain on the rows set aside instead; see docs/guides/patch-errors.md.

    >>> rows = np.random.default_rng(0).normal(size=(1000, 8))
    >>> fit(rows[:10] + 3, rows[10:]).fires([[3] * 8, [0] * 8])
    array([ True, False])
    """
    options = SpaceOptions(kernel, sigma, gamma, norm, degree, coef0, whiten, scale, map, features)
    flags = {"min_recall": min_recall, "min_retention": min_retention, "confidence": confidence}
    settings, seed = resolve(flags), require_count("seed", seed)
    if recheck_rows is not None:
        recheck_rows = require_count("recheck_rows", recheck_rows, 1)
    examples, traffic, held_out = _open_samples(
        support, support_labels, legacy, legacy_labels, legacy_predictions, new, new_labels, columns
    )
    earlier = load_stack(after)
    require_stackable(earlier, examples.width)
    keys = {
        "format": FORMAT,
        **sample_arrays("support", examples.load(), examples.labels),
        **({} if held_out is None else sample_arrays("new", held_out.load(), held_out.labels)),
        **{key: settings[key] for key in REQUIREMENTS[1:] if key in settings},
        **({} if min_recall is None else {"min_recall": settings["min_recall"]}),
        **read_about({"data_date": data_date, "encoder": encoder, "classifier": classifier}),
        **error_patch.patch_keys(when_predicted, target, examples, traffic, earlier, recheck_rows),
    }
    if len(set(names := traffic.features or examples.features) - {""}) == examples.width:
        keys["feature_names"] = np.array(names)

    aims = Aims(settings["min_retention"], settings["confidence"], recheck_rows, seed)
    return train(keys, examples, traffic, earlier, options, aims)


def _open_samples(
    support: Any,
    support_labels: Any,
    legacy: Any,
    legacy_labels: Any,
    legacy_predictions: Any,
    new: Any,
    new_labels: Any,
    columns: Columns | None,
) -> tuple[Rows, Rows, Rows | None]:
    columns = columns or Columns()
    examples = open_rows(support, "support", labels=support_labels, columns=columns)
    limits.require_at_most(
        "The number of support rows", examples.count, limits.SUPPORT_ROWS, "Hold the rest out."
    )
    alike: dict[str, Any] = {"width": examples.width, "columns": columns}
    traffic = open_rows(
        legacy, "legacy", labels=legacy_labels, predictions=legacy_predictions, **alike
    )
    held_out = None if new is None else open_rows(new, "new", labels=new_labels, **alike)
    require_same_columns(examples, traffic, held_out)
    return examples, traffic, held_out
