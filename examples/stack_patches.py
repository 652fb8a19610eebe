"""Patch three digits in turn under one retention budget: python examples/stack_patches.py"""

import numpy as np
from sklearn.datasets import load_digits

import certify

images, digits = load_digits(return_X_y=True)
budgets = {0: 0.995, 6: 0.975, 7: 0.95}  # each is the joint retention so far
legacy = images[~np.isin(digits, list(budgets))]

rng, stack = np.random.default_rng(0), []
for digit, joint_retention in budgets.items():
    own = rng.permutation(images[digits == digit])
    patch = certify.fit(
        own[:20],
        legacy,
        new=own[20:],
        kernel="gaussian",
        min_retention=joint_retention,
        after=stack,
    )
    stack.append(patch)

certificate = certify.check(stack)
print(certificate)
raise SystemExit(certificate.exit_code)
