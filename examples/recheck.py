"""Fit with headroom, recheck, and monitor until traffic drifts: python examples/recheck.py"""

import numpy as np

import certify

rng = np.random.default_rng(0)


def traffic(rows: int, shift: float = 0.0) -> np.ndarray:
    """Stand-in embeddings. The new class lies 6 along the first of 16 axes."""
    return rng.normal(size=(rows, 16)) + shift * np.eye(16)[0]


model = certify.fit(
    traffic(10, shift=6),
    traffic(20_000),
    new=traffic(100, shift=6),
    kernel="linear",
    min_retention=0.99,
    recheck_rows=5_000,
    encoder="stand-in, v1",
    data_date="2026-01-05",
)
shipped = certify.check(model)
print("At release:", shipped.verdict)
print("On 5,000 fresh rows:", certify.check(model, legacy=traffic(5_000)).verdict)

# A monitor is given all the rows so far at every look.
batches = []
for week, drift in enumerate([0, 0, 0.3, 0.6, 0.9, 1.2], start=1):
    batches.append(traffic(2_000, shift=drift))
    latest = certify.check(model, legacy=np.concatenate(batches), monitor=True, since=shipped)
    print(f"Week {week}: {latest.verdict}")
    if latest.verdict == "refuted":
        print(latest)
        break
