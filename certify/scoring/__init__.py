"""The corrector's score, with a bound on its rounding error."""
