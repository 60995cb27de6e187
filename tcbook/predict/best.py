"""Cells and sums from the average, with the single fit's standard errors widened by its gap to it."""

import numpy as np
from scipy import special

from tcbook.infer.inference import Inference, Numbers
from tcbook.model.layout import crossing
from tcbook.predict.predictor import Predictor
from tcbook.solve.fitted import Fitted, spread_out

Array = np.ndarray


def entries(inference: Inference, predictor: Predictor, positions: Array) -> Numbers:
    single = inference.entries(positions, values := predictor.values(positions))
    _, errors, degrees, bias = single
    if (empty := np.isnan(single.value)).any():
        errors[empty], degrees[empty] = _error_without_a_row(predictor, positions[empty]), np.inf
    return Numbers(values, errors, degrees, bias)


def sums(inference: Inference, predictor: Predictor, coefficients: Array, positions: Array) -> Numbers:
    """The cells of empty slices count as if their errors all had one sign."""
    used = coefficients.any(axis=0)
    coefficients, positions = coefficients[:, used], positions[used]
    values, empty = predictor.values(positions), (inference.fitted.layout.cells(positions) < 0).any(axis=1)
    values[unknown := np.isnan(values)] = 0
    single = inference.sums(coefficients * ~empty, positions, coefficients @ (values * ~empty))
    errors = single.standard_error
    if (filled := empty & ~unknown).any():
        errors = np.hypot(
            errors, np.abs(coefficients[:, filled]) @ _error_without_a_row(predictor, positions[filled])
        )
    lost = coefficients[:, unknown].any(axis=1)
    return Numbers(
        np.where(lost, np.nan, coefficients @ values),
        np.where(lost, np.inf, errors),
        single.degrees,
        single.bias,
    )


def _error_without_a_row(predictor: Predictor, positions: Array) -> Array:
    """In an empty slice only held-out errors can speak, and they include the noise."""
    return predictor.intervals(positions, 0.95)[1] / special.ndtri(0.975)


def between_parts(fitted: Fitted, parts: Array | None, positions: Array) -> Array:
    """Mark the cells between parts of the tensor that too few observations link."""
    if parts is None:
        return np.zeros(len(positions), dtype=bool)
    cells, known = fitted.layout.known_cells(positions)
    return spread_out(crossing(parts, cells), known, False).astype(bool)
