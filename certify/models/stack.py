"""Several patches, deployed one after another."""

from collections.abc import Sequence
from typing import Any

from certify.base import limits
from certify.base.errors import InputError
from certify.files.sheet import UNNAMED
from certify.models.model import Model, ModelSource, columns_for, load


def load_stack(sources: ModelSource | Sequence[ModelSource]) -> list[Model]:
    """One patch, or several in the order in which they were deployed."""
    listed = list(sources) if isinstance(sources, list | tuple) else [sources]
    limits.require_at_most("The number of patches", len(listed), limits.STACK, "Fit them as one.")
    models = [load(source) for source in listed]  # type: ignore[arg-type]
    if len(models) > 1:
        require_stackable(models, models[0].corrector.width)
        columns_for(models)  # refuses two encoders
    return models


def require_stackable(models: Sequence[Model], width: int) -> None:
    for position, model in enumerate(models):
        name = model.name or f"Patch {position + 1}"
        if model.theta is None:
            raise InputError(f"{name} has no `theta`. Calibrate each patch of a stack with `fit`.")
        if model.corrector.width != width:
            raise InputError(
                f"{name} reads {model.corrector.width} features and another patch {width}. "
                "Stack only patches on the same embeddings."
            )
        if model.digest in (earlier.digest for earlier in models[:position]):
            raise InputError(f"{name} is in the stack twice. Give each patch once.")


def encoder_entry(models: Sequence[Model]) -> dict[str, Any]:
    """An export's entry for the encoder of its texts. A model of numbers has none."""
    return next(({"encoder": each.encoder.stated} for each in models if each.encoder), {})


def class_names(models: Sequence[Model]) -> list[tuple[str, ...]]:
    """What each patch can answer."""
    return [
        (model.target,)
        if model.target
        else model.classes or (UNNAMED if len(models) == 1 else f"{UNNAMED} {position}",)
        for position, model in enumerate(models, 1)
    ]
