"""`study` for callers that still pass a model."""

from typing import Any

from certify.paper import study as moved
from certify.paper.study import EPISODES, Study, no_study
from certify.record.paper import Assumptions, Tail

__all__ = ["EPISODES", "Assumptions", "Study", "Tail", "no_study", "study"]


def study(model: Any, *rows: Any, **options: Any) -> Study:
    saw = bool(model.provenance and model.provenance.record.space_saw_support)
    options |= {"declared": model.declared, "space_saw_support": saw}
    return moved.study(model.corrector, *rows, **options)
