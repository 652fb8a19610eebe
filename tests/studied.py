"""Classes whose truth is known, and a study of a corrector on them."""

from fractions import Fraction

import numpy as np

from certify.models.model import load
from certify.paper.assumed_bounds import AssumedBound
from certify.paper.study import study
from certify.record.parts import ModelSummary

ETA = Fraction(1, 20)
BOUNDS = [(claim, name) for claim in ("recall", "retention") for name in ("theorem", "sharp")]


def ball(rng, rows, n, radius=1.0, at=0.0):
    """Uniform on a ball whose centre is `at` along the first axis."""
    points = rng.standard_normal((rows, n))
    points *= (radius * rng.random(rows) ** (1 / n) / np.linalg.norm(points, axis=1))[:, None]
    points[:, 0] += at
    return points


def declare(side, r=1.0, alpha=50, C=1.0, A=1.0):
    return {f"r_{side}": r, f"alpha_{side}": alpha, f"C_{side}": C, f"A_{side}": A}


def summary(model, theta):
    corrector = model.corrector
    return ModelSummary(
        kernel=corrector.space.kernel.name,
        formula=corrector.space.kernel.formula,
        k=corrector.shots,
        n=corrector.width,
        origin_rows=len(corrector.origin),
        theta=theta,
        deployed=True,
        D=corrector.mean_norm,
        D_error=corrector.mean_norm_error,
        digests={},
    )


def studied(keys, theta, legacy=(), new=(), **options):
    """The study, and its four bounds by (claim, name). The kernel is linear unless named."""
    model = load({"kernel": "linear", **keys})
    found = study(
        model.corrector,
        theta,
        np.asarray(legacy),
        np.asarray(new),
        eta=ETA,
        declared=model.declared,
        **options,
    )
    stored = (found.parameters, found.assumptions, summary(model, theta))
    return found, {key: AssumedBound(*key, *stored).bound(ETA) for key in BOUNDS}
