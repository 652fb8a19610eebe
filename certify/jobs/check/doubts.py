"""Signs that the rows of a check are not what its bounds assume."""

from collections.abc import Iterator, Sequence

import numpy as np

from certify.files.rows import Rows
from certify.jobs.check.legacy_rows import SAMPLED_ROWS, LegacyRows
from certify.jobs.samples import Samples
from certify.models.model import Model
from certify.record.parts import Doubt
from certify.training.clusters import in_clumps, in_runs
from certify.training.doubts import clustered_warning, mismatches
from certify.training.history import groups_that_chose


def find_doubts(models: Sequence[Model], samples: Samples, legacy: LegacyRows) -> dict[Doubt, str]:
    """A warning for each kind of doubt that some patch's rows raise."""
    found: dict[Doubt, str] = {}
    grouped = any(rows and rows.groups is not None for rows in (samples.legacy, *samples.new))
    grouped |= any(len(keys) for model in models for keys in groups_that_chose(model))
    clusters: list[str] = []
    for model, sample in zip(models, samples.new, strict=True):
        corrector = model.corrector
        new = (
            sample.take(np.arange(min(sample.count, SAMPLED_ROWS)))
            if sample
            else corrector.support[:0]
        )
        rows = {"legacy": legacy.sampled, "origin": corrector.origin, "support": corrector.support}
        if len(corrector.origin) < 3:  # a mean, and no sample
            del rows["origin"]
        found = mismatches(corrector, rows | {"new": new}) | found
        if sample and _ungrouped(sample):
            classes = sample.labels.codes[: len(new)] if sample.labels else None
            clusters += _signs(
                "new", sample, in_clumps(new, classes) or in_runs(new, classes), grouped
            )
    if samples.legacy and _ungrouped(samples.legacy):
        codes = legacy.labelled[1].codes if legacy.labelled else None
        alike = in_runs(*legacy.first) or in_clumps(legacy.sampled, codes)
        alike = alike or (samples.legacy.count > SAMPLED_ROWS and in_clumps(*legacy.first))
        clusters += _signs("legacy", samples.legacy, alike, grouped)
    if clusters:
        found["clustered"] = clusters[0]
    return found


def _ungrouped(sample: Rows) -> bool:
    return sample.count > 0 and sample.groups is None


def _signs(role: str, sample: Rows, alike: bool, others_grouped: bool) -> Iterator[str]:
    for column in sample.repeated_ids():
        yield clustered_warning(role, f"repeat values of the id column {column!r}")
    if others_grouped:
        yield clustered_warning(role, "have no groups, though other rows of this corrector have")
    if alike:
        yield clustered_warning(role)
