"""Certify the recall and retention of a few-shot kernel corrector.

`fit` builds one, `load` reads one, and `check` certifies one. `sample` and `audit` show whether a
change helps, from an unlabelled log and a few labels.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from certify import migrations
from certify.base.errors import InputError

if TYPE_CHECKING:
    from certify.base.workers import Workers
    from certify.estimator import PatchedClassifier
    from certify.files.columns import Columns
    from certify.jobs.audit.audit import audit, sample
    from certify.jobs.check.check import check
    from certify.jobs.discover import discover
    from certify.jobs.export import export
    from certify.jobs.fit import fit
    from certify.jobs.patch import patch
    from certify.jobs.tables import apply, embed
    from certify.jobs.verify.verification import verify
    from certify.models.model import Model, load
    from certify.report.certificate import Audit, Certificate

__version__ = "0.3.0"
__all__ = [
    "Audit",
    "Certificate",
    "Columns",
    "InputError",
    "Model",
    "PatchedClassifier",
    "Workers",
    "apply",
    "audit",
    "check",
    "discover",
    "embed",
    "export",
    "fit",
    "load",
    "patch",
    "sample",
    "verify",
]

# Imported on first use, so that `certify --help` does not wait for numpy.
_HOMES = {
    "Audit": "report.certificate",
    "Certificate": "report.certificate",
    "Columns": "files.columns",
    "Model": "models.model",
    "PatchedClassifier": "estimator",
    "Workers": "base.workers",
    "apply": "jobs.tables",
    "audit": "jobs.audit.audit",
    "check": "jobs.check.check",
    "discover": "jobs.discover",
    "embed": "jobs.tables",
    "export": "jobs.export",
    "fit": "jobs.fit",
    "load": "models.model",
    "patch": "jobs.patch",
    "sample": "jobs.audit.audit",
    "verify": "jobs.verify.verification",
}
migrations.install()


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'certify' has no attribute {name!r}")
    found = getattr(import_module(f"certify.{_HOMES[name]}"), name)
    if _HOMES[name].startswith("jobs.") and name.islower():
        found = import_module("certify.jobs.settings").public(found)
    return globals().setdefault(name, found)


def __dir__() -> list[str]:
    return __all__
