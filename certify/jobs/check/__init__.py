"""From held-out rows to counts, and from counts to a verdict."""
