"""A page's opening, for a reader who knows no statistics. Counts are rounded against the claim."""

import math
from fractions import Fraction

from certify.base.errors import as_typed
from certify.record.check import CheckRecord, RateClaim
from certify.report.page import as_percent, doubted

MESSAGES = 10_000
CONDITIONS = {
    "declared": "the parameters that you declared are true",
    "transfer": "the new class is like the legacy classes",
    "estimated": "the estimated parameters are right, for which there is no error rate at all",
}
_GAIN = {
    "certified": "so it does more good than harm",
    "undecided": "which does not yet show that it does more good than harm",
    "refuted": "and it is shown to do no more good than harm",
}
_CONDITIONS = CONDITIONS | {
    "transfer": f"{CONDITIONS['transfer']}, is absent from the legacy rows, "
    "and had its examples picked at random"
}
_ONE_EACH = "Taking one message at random from each group (such as a user)"
_FIRST_EACH = "Taking the first message of each group (such as a user)"
_BUSY_GROUPS = "A few busy groups could make the share of all messages much worse."


def at_least(share: float | Fraction) -> str:
    """A lower bound on a share, as a count of 10,000 messages.

    >>> at_least(0.93199), at_most(0.00611), broken_at_most(0.99389)
    ('9,319', '62', '62')
    """
    return f"{math.floor(MESSAGES * min(_readings(share))):,}"


def at_most(share: float | Fraction) -> str:
    return f"{math.ceil(MESSAGES * max(_readings(share))):,}"


def broken_at_most(retention_lower: float, of: Fraction = Fraction(1)) -> str:
    """`of` is the share of the messages that the retention is about."""
    return at_most(of * (1 - min(_readings(retention_lower))))


def net_effect(lower: float, upper: float) -> str:
    """What bounds on the net gain say of 10,000 messages, to follow "the patch".

    >>> net_effect(0.00409, 0.011)
    'fixes at least 40 more than it breaks'
    """
    if lower > 0:
        return f"fixes {_margin(lower)} than it breaks"
    if upper < 0:
        return f"breaks {_margin(-upper)} than it fixes"
    if lower == 0:
        return "fixes at least as many as it breaks"
    return f"may break up to {at_most(-lower)} more than it fixes"


def sentences(certificate: CheckRecord) -> list[str]:
    """How many of 10,000 messages the patch fixes and breaks, and what that rests on."""
    if not certificate.model.deployed:
        return [
            "This patch has no threshold yet, so it fixes no message and breaks none.",
            "The figures below rest on a trial threshold, and promise nothing of a later one.",
        ]
    effect = (_of_error_patch if mends_only(certificate) else _of_new_class)(certificate)
    if grouped := _grouped(certificate):
        taking = _FIRST_EACH if certificate.settings.monitor else _ONE_EACH
        effect[0] = f"{taking}: {_continued(effect[0])} {_BUSY_GROUPS}"
    if alarmed(certificate):
        units = "groups" if grouped else "messages"
        effect = [
            "An alarm was raised: on recent messages the patch falls short of what is required.",
            f"Averaged over all the {units} so far, {_continued(effect[0])}",
        ]
    return [*effect, _rests_on(certificate)]


def _grouped(certificate: CheckRecord) -> bool:
    """Whether the bounds are on a random group's random message, and not on a random message."""
    return bool(certificate.observed.legacy_groups or certificate.observed.new_groups)


def _continued(sentence: str) -> str:
    return sentence[0].lower() + sentence[1:]


def _readings(share: float | Fraction) -> list[Fraction]:
    """A float may stand for its binary value or for its decimal."""
    return [share] if isinstance(share, Fraction) else [Fraction(share), as_typed(share)]


def _margin(share: float) -> str:
    count = at_least(share)
    return "more" if count == "0" else f"at least {count} more"


def mends_only(certificate: CheckRecord) -> bool:
    return all(patch.when_predicted for patch in certificate.patches)


def alarmed(certificate: CheckRecord) -> bool:
    claims = (certificate.retention, certificate.recall, *certificate.recall.by_class.values())
    return any(claim.alarm and claim.alarm.raised for claim in claims)


def _subject(certificate: CheckRecord) -> str:
    return "this stack of patches" if certificate.earlier_patches else "this patch"


def _of_error_patch(certificate: CheckRecord) -> list[str]:
    gain, subject = certificate.net_gain, _subject(certificate)
    if gain is None or certificate.observed.repairs is None:
        return [f"How many of every 10,000 messages {subject} fixes and breaks is unknown."]
    return [
        f"Of every 10,000 messages, {subject} {net_effect(gain.lower, gain.upper)}, "
        f"and breaks at most {broken_at_most(certificate.retention.lower)} in all."
    ]


def _of_new_class(certificate: CheckRecord) -> list[str]:
    recall, retention, gain = certificate.recall, certificate.retention, certificate.net_gain
    subject = _subject(certificate)
    if gain is not None and gain.prevalence is not None:
        share = as_typed(gain.prevalence)
        whose = "the new classes" if recall.by_class else "the new class"
        # The net gain has a bound of its own, which the two separate ones need not add up to.
        return [
            f"If {as_percent(gain.prevalence)} of messages belong to {whose}, as was stated, then "
            f"of every 10,000 messages {subject} {net_effect(gain.lower, gain.upper)}, "
            f"{_GAIN[gain.verdict]}.",
            f"With each count bounded separately, it {_fixes(recall, share)} and "
            f"{_breaks(retention, 1 - share)}.",
        ]
    whose = "any one new class" if recall.by_class else "the new class"
    unknown = "How common such messages are was not stated, so the net effect is unknown"
    if gain is not None:  # that of the stack's error patches, which takes no prevalence
        whose = "any one class or mistake that it is for"
        unknown = "The net effect of the whole stack is unknown"
    # The break-even point may use any accepted basis, and the last sentence names only some.
    named = set(certificate.settings.accept) <= {"iid", *certificate.conditions}
    if named and (even := certificate.break_even_prevalence) is not None and even < 1:
        unknown += f": it does more good than harm if they are over {at_most(even)} in 10,000"
    return [
        f"Of every 10,000 messages that belong to {whose}, {subject} {_fixes(recall)}; "
        f"of every 10,000 others, it {_breaks(retention)}.",
        f"{unknown}.",
    ]


def _fixes(recall: RateClaim, of: Fraction = Fraction(1)) -> str:
    count = at_least(of * min(_readings(recall.lower)))
    return "is not shown to fix any" if count == "0" else f"fixes at least {count}"


def _breaks(retention: RateClaim, of: Fraction = Fraction(1)) -> str:
    if not retention.lower:
        return "may break any number"
    return f"breaks at most {broken_at_most(retention.lower, of)}"


def _rests_on(certificate: CheckRecord) -> str:
    conditions = [_CONDITIONS[basis] for basis in certificate.conditions]
    if counted := _counted(certificate):
        sample = f"the {counted} that were tested are a random sample of those to come"
        if _grouped(certificate):
            sample += " (each group, such as a user, counts once however much it sends)"
        conditions.insert(0, sample)
    if not conditions:
        return "There is no accepted evidence yet for such figures to rest on."
    confidence = as_percent(certificate.confidence)
    average = "an average so far" if certificate.settings.monitor else "a long-run average"
    strength = f"Each figure is {average}, and holds with {confidence} confidence"
    if certificate.settings.monitor and certificate.conditions:  # only counts hold at every look
        strength += " for this one look"
    if "estimated" in certificate.conditions:
        strength = "These figures are estimates, not guarantees, and hold only"
    caveat = ""
    if certificate.doubts:
        caveat = f"; but {doubted(certificate.doubts)}, so do not rely on the figures yet"
    return f"{strength} if {', and if '.join(conditions)}{caveat}."


def _counted(certificate: CheckRecord) -> str:
    """The rows behind the figures that the sentences give."""
    if mends_only(certificate):
        seen = certificate.observed.repairs
        return f"{seen.rows:,} labelled messages" if seen else ""
    recall = certificate.recall
    claims = {
        "new-class": list(recall.by_class.values()) or [recall],
        "ordinary": [certificate.retention],
    }
    counts = {
        kind: sum(c.bounds["measured"].trials or 0 for c in each if c.evidence == "measured")
        for kind, each in claims.items()
    }
    parts = [f"{count:,} {kind}" for kind, count in counts.items() if count]
    return f"{' and '.join(parts)} messages" if parts else ""
