"""Building a corrector and placing its threshold."""
