"""Certify the recall and retention of a few-shot kernel corrector.

`fit` builds one, `load` reads one, and `check` certifies one.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from certify.errors import InputError

if TYPE_CHECKING:
    from certify.certificates.certificate import Certificate
    from certify.checking.check import check
    from certify.estimator import PatchedClassifier
    from certify.files.columns import Columns
    from certify.fitting.fit import fit
    from certify.models.model import Model
    from certify.models.model_keys import load
    from certify.parallel import Workers
    from certify.verifying.verification import verify

__version__ = "0.1.0"
__all__ = [
    "Certificate",
    "Columns",
    "InputError",
    "Model",
    "PatchedClassifier",
    "Workers",
    "check",
    "fit",
    "load",
    "verify",
]

# Imported on first use, so that `certify --help` does not wait for numpy.
_HOMES = {
    "Certificate": "certificates.certificate",
    "Columns": "files.columns",
    "Model": "models.model",
    "PatchedClassifier": "estimator",
    "Workers": "parallel",
    "check": "checking.check",
    "fit": "fitting.fit",
    "load": "models.model_keys",
    "verify": "verifying.verification",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'certify' has no attribute {name!r}")
    return getattr(import_module(f"certify.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
