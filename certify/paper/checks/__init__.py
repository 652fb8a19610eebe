"""The Monte-Carlo checks of `check`. Proofs: docs/proofs/montecarlo.md."""
