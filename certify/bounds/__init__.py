"""Pure mathematics on numbers: no samples, files or printing."""

from importlib import import_module
from types import ModuleType

from certify.bounds import lemma, mean_error, sharp, theorem
from certify.bounds.cap import Bound, Cap

__all__ = ["Bound", "Cap", "lemma", "mean_error", "printed", "sharp", "theorem"]


def __getattr__(name: str) -> ModuleType:
    if name != "printed":  # it needs mpmath, which is slow to import
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f"{__name__}.{name}")
