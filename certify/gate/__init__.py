"""From counts to a verdict: which rows count, and how the error rate is shared."""
