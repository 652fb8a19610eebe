"""What the certificate stores, and the bound that follows from it alone."""

from fractions import Fraction

from certify.record.parts import ClaimBound
from certify.record.transfer import Transfer
from certify.transfer import conformal
from certify.transfer.rows import TEST_ROWS

FEWEST_CLASSES = 2  # at any confidence: a class is compared with the others
_SUSPECTS = (
    "some legacy rows look like the new class, and it assumes that none are; "
    "review them with --suspects, or hold out rows of the new class"
)


def has_inputs(transfer: Transfer, eta: Fraction) -> bool:
    """Whether there is a bound at this error rate. No score affects the answer."""
    return _missing(transfer, eta) is None


def transfer_bound(transfer: Transfer, eta: Fraction) -> ClaimBound:
    """Φ(prediction − a conformal quantile of the errors): wrong with probability at most eta."""
    missing = _missing(transfer, eta)
    if missing or transfer.prediction is None or not transfer.errors or transfer.episodes < 1:
        reason = missing or "no episodes were recorded"
        return ClaimBound(lower=0.0, basis="transfer", status="unavailable", reason=reason)
    if transfer.contaminated:
        return ClaimBound(
            lower=0.0, eta=float(eta), basis="transfer", status="withdrawn", reason=_SUSPECTS
        )
    allowed = conformal.errors_allowed(transfer.classes, transfer.episodes, eta)
    error = transfer.errors[min(allowed, len(transfer.errors) - 1)]
    lower = conformal.recall_lower(transfer.prediction, error)
    if lower:
        return ClaimBound(lower=lower, eta=float(eta), basis="transfer", status="ok")
    reason = (
        "too many legacy classes that looked this promising had a low recall; "
        "more examples or a lower θ would help"
    )
    return ClaimBound(lower=0.0, eta=float(eta), basis="transfer", status="vacuous", reason=reason)


def _missing(transfer: Transfer, eta: Fraction) -> str | None:
    needed = max(FEWEST_CLASSES, conformal.classes_needed(eta))
    if transfer.reason or transfer.classes >= needed:
        return transfer.reason
    if transfer.class_limit < needed <= transfer.large_classes:
        return (
            f"it needs {needed:,} legacy classes, but at most {transfer.class_limit:,} are read at "
            "this width and number of examples; lower the confidence, or hold out rows"
        )
    return (
        f"it needs {needed:,} legacy classes with at least {transfer.shots + TEST_ROWS:,} "
        f"different rows each; there are {transfer.large_classes:,}"
    )
