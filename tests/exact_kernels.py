"""The kernels in mpmath, from their definitions."""

import mpmath

from certify.scoring.kernels import Cosine, Gaussian, Laplacian, Linear, Polynomial


def exact_kernel(kernel, x, y):
    squared = mpmath.fsum((a - b) ** 2 for a, b in zip(x, y, strict=True))
    match kernel:
        case Cosine():
            return mpmath.fdot(x, y) / mpmath.sqrt(mpmath.fdot(x, x) * mpmath.fdot(y, y))
        case Linear():
            return mpmath.fdot(x, y)
        case Polynomial():
            return (kernel.gamma * mpmath.fdot(x, y) + kernel.coef0) ** kernel.degree
        case Gaussian():
            return mpmath.exp(-kernel.gamma * squared)
        case Laplacian(norm="l1"):
            return mpmath.exp(-kernel.gamma * sum(abs(a - b) for a, b in zip(x, y, strict=True)))
    return mpmath.exp(-kernel.gamma * mpmath.sqrt(squared))
