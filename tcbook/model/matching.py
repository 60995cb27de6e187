"""Pair the components of two CP models, whose order is arbitrary."""

from collections.abc import Sequence

import numpy as np

Array = np.ndarray


def match(first: Sequence[Array], second: Sequence[Array], *, signed: bool = False) -> tuple[Array, Array]:
    """Given each mode's factor, return the pairs whose inner products, as tensors, add up to the most."""
    from scipy.optimize import linear_sum_assignment

    products = np.prod([ours.T @ theirs for ours, theirs in zip(first, second, strict=True)], axis=0)
    return linear_sum_assignment(products if signed else np.abs(products), maximize=True)
