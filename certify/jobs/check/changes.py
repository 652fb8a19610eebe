"""What changed between two certificates."""

from certify.base.text import rounded_down, rounded_up
from certify.record.certificate import Certificate, Change
from certify.record.claims import Claim


def changes_since(earlier: Certificate, current: Certificate) -> tuple[Change, ...]:
    before, after = _facts(earlier), _facts(current)
    return tuple(
        Change(what=what, before=before.get(what, "none"), after=after.get(what, "none"))
        for what in after | before
        if before.get(what) != after.get(what)
    )


def _facts(certificate: Certificate) -> dict[str, str]:
    patches = (*certificate.earlier_patches, certificate.model)
    facts = {
        "verdict": certificate.verdict,
        "corrector": " ".join(str(patch.digests["corrector"])[:8] for patch in patches),
        "confidence": str(certificate.confidence),
        **_claim_facts("recall", certificate.recall),
        **_claim_facts("retention", certificate.retention),
        **{key.replace("_", " "): value for key, value in certificate.about.items()},
    }
    if certificate.net_gain:
        facts["net gain"] = f"≥ {rounded_down(certificate.net_gain.lower, 6)}"
    if certificate.worst_hit:
        worst = certificate.worst_hit[0]
        facts["worst-hit class"] = f"{worst.label} ({worst.fired:,} of {worst.rows:,} taken)"
    return facts


def _claim_facts(name: str, claim: Claim) -> dict[str, str]:
    text, measured = f"≥ {rounded_down(claim.lower)}", claim.bounds["measured"]
    if measured.upper is not None:
        text = f"{rounded_down(claim.lower)} to {rounded_up(measured.upper)}"
        text += f" on {measured.trials:,} rows"
    return {name: text, f"required {name}": str(claim.required)}
