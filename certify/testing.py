"""The gate as an assertion, for any test runner."""

from collections.abc import Sequence
from typing import Any

from certify.jobs.audit.audit import Models, audit
from certify.jobs.check.check import check
from certify.models.model import ModelSource
from certify.report.certificate import Audit, Certificate, render

__all__ = ["assert_audited", "assert_certified"]


def assert_certified(
    model: ModelSource | Sequence[ModelSource], **check_arguments: Any
) -> Certificate:
    """Run `check`, and fail with the certificate unless its verdict is `certified`.

    Undecided fails too. Bad input raises InputError, as it is no verdict.

    >>> import numpy as np
    >>> rows = np.random.default_rng(0).normal(size=(500, 8))
    >>> model = {"support": rows[:10] + 3, "kernel": "linear", "theta": 4}
    >>> assert_certified(model, new=rows[10:100] + 3, legacy=rows[100:]).recall.lower > 0.9
    True
    """
    __tracebackhide__ = True  # pytest then points at the caller's line
    certificate = check(model, **check_arguments)
    _require_certified("corrector", certificate)
    return certificate


def assert_audited(model: Models = None, **audit_arguments: Any) -> Audit:
    """Run `audit`, and fail in the same way unless its verdict is `certified`."""
    __tracebackhide__ = True
    certificate = audit(model, **audit_arguments)
    _require_certified("change", certificate)
    return certificate


def _require_certified(subject: str, certificate: Certificate | Audit) -> None:
    __tracebackhide__ = True
    if certificate.verdict != "certified":
        shown = render(certificate, "text")
        raise AssertionError(f"The {subject} is {certificate.verdict}, not certified.\n\n{shown}")
