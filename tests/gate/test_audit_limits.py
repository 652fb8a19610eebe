from certify.gate.audit import Traffic, judge_audit
from certify.record.audit import AuditSettings


def test_no_row_helped_to_make_the_change_unless_it_is_counted():
    assert Traffic(100, 9) == Traffic(100, 9, seen_rows=0, seen_changed=0)


def test_error_rates_never_add_up_to_more_than_one():
    settings = AuditSettings(min_gain=0, min_precision=0.5, min_retention=0.9, confidence=0.5)
    assert judge_audit(Traffic(100, 9), "f", settings).error_rates["refuted"] == 1
