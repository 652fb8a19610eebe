"""The patches that a check is about, with the rows that it was given in place of their own."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from certify.base import limits
from certify.base.errors import InputError
from certify.files.columns import Columns
from certify.files.opening import open_rows, require_column_order
from certify.files.rows import Rows
from certify.models.model import Model
from certify.models.model_keys import ModelSource, load


def load_stack(sources: ModelSource | Sequence[ModelSource]) -> list[Model]:
    """One patch, or several in the order in which they were deployed."""
    listed = list(sources) if isinstance(sources, list | tuple) else [sources]
    limits.require_at_most("The number of patches", len(listed), limits.STACK, "Fit them as one.")
    models = [load(source) for source in listed]  # type: ignore[arg-type]
    if len(models) > 1:
        require_stackable(models, models[0].corrector.width)
    return models


def require_stackable(models: Sequence[Model], width: int) -> None:
    for position, model in enumerate(models):
        name = model.name or f"Patch {position + 1}"
        if model.theta is None:
            raise InputError(f"{name} has no `theta`. Calibrate each patch of a stack with `fit`.")
        if model.when_predicted is not None:
            raise InputError(f"{name} is an error patch, which is certified alone. Leave it out.")
        if model.corrector.width != width:
            raise InputError(
                f"{name} reads {model.corrector.width} features and another patch {width}. "
                "Stack only patches on the same embeddings."
            )
        if model.digest in (earlier.digest for earlier in models[:position]):
            raise InputError(f"{name} is in the stack twice. Give each patch once.")


def with_legacy(model: Model, rows: Any, labels: Any, predictions: Any, columns: Columns) -> Model:
    sample = _replaced(model, "legacy", rows, labels, predictions, columns)
    if model.when_predicted is not None and sample is not None:
        require_outcomes(sample)
    return replace(model, legacy=sample)


def with_new(models: Sequence[Model], rows: Any, labels: Any, columns: Columns) -> list[Model]:
    """A stack takes one set of new rows, and of labels, for each patch."""
    if len(models) == 1:
        rows, labels = [rows], [labels]
    rows, labels = ([None] * len(models) if given is None else given for given in (rows, labels))
    if not all(isinstance(g, list | tuple) and len(g) == len(models) for g in (rows, labels)):
        raise InputError(
            f"The stack has {len(models)} patches. Give --new once for each, in their order, "
            "or not at all; likewise --new-labels."
        )
    return [
        replace(model, new=_replaced(model, "new", own_rows, own_labels, None, columns))
        for model, own_rows, own_labels in zip(models, rows, labels, strict=True)
    ]


def replaced_keys(stored: Sequence[Model], **given: Any) -> tuple[str, ...]:
    """The arguments that took the place of, or relabelled, rows that a model holds."""
    held = {"legacy": stored[-1].legacy, "new": any(model.new for model in stored)}
    return tuple(
        key for key, value in given.items() if value is not None and held[key.partition("_")[0]]
    )


def require_outcomes(legacy: Rows) -> None:
    if legacy.count and (legacy.labels is None or legacy.predictions is None):
        raise InputError(
            "An error patch is judged by the rows that it fixes and breaks. Give each legacy "
            "row's true label (--legacy-labels) and the frozen classifier's prediction "
            "(--legacy-predictions)."
        )


def _replaced(
    model: Model, role: str, rows: Any, labels: Any, predictions: Any, columns: Columns
) -> Rows | None:
    source = getattr(model, role) if rows is None else rows
    if source is None and (labels is not None or predictions is not None):
        raise InputError(f"There are labels for {role} rows, but no such rows. Give --{role} too.")
    if source is None:
        return None
    width = model.corrector.width
    sample = open_rows(
        source, role, width=width, labels=labels, predictions=predictions, columns=columns
    )
    require_column_order(sample.features, sample.shards[0].name, model.feature_names, "the model")
    return sample
