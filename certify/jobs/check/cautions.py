"""A certificate's warnings about its models and the rows that it counted."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from certify.base.arrays import Floats, repeats_earlier
from certify.files.copies import copy_radius, originals
from certify.files.fingerprints import fingerprints
from certify.gate.reuse import Reuse
from certify.jobs.check.scan import Scan
from certify.models.model import Model
from certify.record.claims import Judgement
from certify.record.observed import Grouping

_NAMES_SHOWN = 20


def of_legacy(reuse: Reuse, scanned: Scan, sampled: Floats) -> Iterator[str]:
    if repeats := int(reuse.repeats.sum()):
        yield (
            f"{repeats:,} legacy rows repeat rows that the corrector was built from. They count "
            "only against a bound. If they are draws of their own, give --independent-rows."
        )
    if reuse.thresholds and not reuse.calibration:
        yield (
            "These legacy rows helped to set a threshold, so retention is bounded for every "
            "threshold at once, which is looser. Fresh rows would give a tighter bound."
        )
    copies = [repeats_earlier(fingerprints(sampled))]
    if len(points := scanned.lookalikes):
        copies.append(originals(points, copy_radius(points)) < np.arange(len(points)))
    if most := [each for each in copies if each.sum() > len(each) / 100]:
        yield (
            f"{most[0].sum():,} of {len(most[0]):,} sampled legacy rows repeat one another. They "
            "count, as traffic repeats; if they were copied, retention is overstated."
        )
    near = int((scanned.may_fire & ~scanned.must_fire).sum())
    if near > max(2, scanned.must_fire.sum() / 10):
        yield (
            f"{near:,} legacy rows score so near θ that encoder noise could take them across it. "
            "They count against each bound. `certify fit` places θ clear of them."
        )


def of_new(repeats: int, total: int, independent: bool) -> tuple[str, ...]:
    if not repeats:
        return ()
    effect = (
        "They all count, as --independent-rows says that each is a draw of its own."
        if independent
        else "They count only against a bound; --independent-rows counts them all."
    )
    return (f"{repeats:,} of {total:,} new rows repeat an example or an earlier row. {effect}",)


def of_new_groups(groupings: Mapping[str, Grouping]) -> Iterator[str]:
    for name, grouping in groupings.items():
        if grouping.left_out == grouping.groups:
            yield (
                f"None of the {grouping.rows:,} new rows{f' of {name!r}' * bool(name)} counts: "
                "each of their groups helped to make the patch. Give rows from other groups."
            )


def of_coverage(judgement: Judgement, uncovered: Sequence[str]) -> Iterator[str]:
    if judgement.verdict_error_rate == 0:
        yield "Nothing was required, so the verdict claims nothing. Give a requirement above 0."
    if uncovered:
        names = ", ".join(map(repr, uncovered[:_NAMES_SHOWN]))
        if (more := len(uncovered) - _NAMES_SHOWN) > 0:
            names += f" and {more:,} more (`observed.uncovered_classes` in the JSON has all)"
        yield (
            f"No counted row has the legacy class{'es' * (len(uncovered) > 1)} {names}, so "
            "--min-class-retention says nothing there. Give fresh rows of every class."
        )


def of_model(model: Model, about: Mapping[str, str]) -> Iterator[str]:
    for key in ("encoder", "classifier"):
        if key in about and (own := model.about.get(key, about[key])) != about[key]:
            yield f"The corrector was fitted for the {key} {own!r}, not {about[key]!r}."
    if model.provenance and model.provenance.record.space_saw_legacy:
        yield (
            "The feature map was fitted elsewhere. The bounds hold only if it saw none of the "
            "held-out rows."
        )
