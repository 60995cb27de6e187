"""The loss (P3), its gradient, and the descent (P5) of Algorithm P1."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tcbook import kernels
from tcbook.data.observations import Observations
from tcbook.paper.symmetric import as_factors, as_symmetric, cell_count, check_count, multiplicity

MAX_STEPS = 2000
TOLERANCE = 1e-10  # of the loss; what a step then gains is a tiny part of one cell's noise variance
ROUNDING = 1e-26  # of the data's sum of squares: the loss that rounding leaves in an exact fit


class Loss:
    """The sum of squared residuals f of (P3). Call it on a (d, r) matrix of factors.

    The sum runs over the symmetric set Omega, so a measurement counts 6, 3 or 1 times.

    Parameters
    ----------
    observations : Observations
    weights : array_like, (n,), optional
        Multiplies each measurement's term, as in the leave-one-out loss of appendix B.1.

    Examples
    --------
    >>> from tcbook import paper
    >>> from tcbook.data.observations import Observations
    >>> loss = paper.Loss(Observations([[0, 0, 1]], [5.0], (2, 2, 2), symmetric=True))
    >>> loss([[1.0], [3.0]])
    12.0
    """

    def __init__(self, observations: Observations, weights: ArrayLike = 1.0) -> None:
        self.observations = as_symmetric(observations)
        self.size = self.observations.shape[0]
        self.weights = multiplicity(self.observations.index) * np.asarray(weights, dtype=float)

    def __call__(self, factors: ArrayLike) -> float:
        return self._value(self._residuals(as_factors(factors, self.size)))

    def gradient(self, factors: ArrayLike) -> NDArray:
        """Compute the (d, r) gradient of f, which is 6p times that of g in (P35).

        Parameters
        ----------
        factors : array_like, (d, r)
            Where to take it.

        Returns
        -------
        ndarray
            Of shape (d, r).

        Examples
        --------
        >>> from tcbook import paper
        >>> from tcbook.data.observations import Observations
        >>> loss = paper.Loss(Observations([[0, 0, 1]], [5.0], (2, 2, 2), symmetric=True))
        >>> loss.gradient([[1.0], [3.0]]).ravel()
        array([-72., -12.])
        """
        factors = as_factors(factors, self.size)
        return self._gradient(factors, self._residuals(factors))

    def _residuals(self, factors: NDArray) -> NDArray:
        return kernels.evaluate(factors, self.observations.index) - self.observations.values

    def _value(self, residuals: NDArray) -> float:
        return float(np.einsum("i,i,i", self.weights, residuals, residuals))

    def _gradient(self, factors: NDArray, residuals: NDArray) -> NDArray:
        return 2 * kernels.pull_back(factors, self.observations.index, self.weights * residuals)


@dataclass(frozen=True)
class Descent:
    """A run of gradient descent (P5).

    Parameters
    ----------
    path : ndarray, (steps + 1, d, r)
        Every iterate, from the start on.
    losses : ndarray, (steps + 1,)
        The loss at each.
    step_size : float
        The step size in use at the end.
    converged : bool
        Whether a further step would leave the loss as it is, to about ten digits.

    Examples
    --------
    >>> from tcbook import paper
    >>> model = paper.Model.random(30, 2)
    >>> paper.descend(paper.Loss(model.sample()), 0.9 * model.factors, steps=3).losses.round()
    array([491., 329., 106.,  48.])
    """

    path: NDArray
    losses: NDArray
    step_size: float
    converged: bool

    @property
    def factors(self) -> NDArray:
        """The last iterate, (d, r)."""
        return self.path[-1]


def descend(
    loss: Loss, start: ArrayLike, *, step_size: float | None = None, steps: int | None = None
) -> Descent:
    """Run the gradient updates (P5) from a starting point.

    Parameters
    ----------
    loss : Loss
    start : array_like, (d, r)
    step_size : float, optional
        A constant step size for the gradient of f. The default follows (P56) in scaling with the
        start: it is 1 / (12 p n**4), for the longest column's norm n, and is halved whenever a step
        gains less than a tenth of what the gradient promises.
    steps : int, optional
        Take exactly this many. By default, stop on convergence, or after 2,000.

    Returns
    -------
    Descent
        Every iterate, with its loss.

    Raises
    ------
    FloatingPointError
        If the given step size makes the iterates diverge or oscillate.

    Examples
    --------
    >>> from tcbook import paper
    >>> observations = paper.Model([[1.0], [2.0]], sampling_rate=1, sigma=0).sample()
    >>> paper.descend(paper.Loss(observations), [[1.5], [1.5]]).factors.round(6).ravel()
    array([1., 2.])
    """
    factors = as_factors(start, loss.size)
    if not factors.any():
        raise ValueError("The gradient vanishes at a start of all zeros. Start somewhere else.")
    if step_size is not None and not 0 < step_size < np.inf:
        raise ValueError(f"step_size must be positive and finite; got {step_size}.")
    limit = MAX_STEPS if steps is None else steps
    check_count("steps", limit, 0)

    # Near the truth the curvature of f is at most about 18 p n**4, and steps must stay under 2 over that.
    rate = np.sum(loss.weights / multiplicity(loss.observations.index)) / cell_count(loss.size)
    default = float(1 / (12 * rate * np.sum(factors**2, axis=0).max() ** 2))
    step = default if step_size is None else step_size
    floor = ROUNDING * loss._value(loss.observations.values)
    residuals = loss._residuals(factors)
    path, losses = [factors], [loss._value(residuals)]

    while True:
        gradient = loss._gradient(factors, residuals)
        slope = float(np.sum(gradient**2))
        negligible = TOLERANCE * losses[-1] + floor
        # Judged at the default step size, so that a tiny step does not pass for convergence.
        converged = default * slope <= negligible
        if len(path) > limit or (converged and steps is None):
            break
        while True:
            moved = factors - step * gradient
            residuals = loss._residuals(moved)
            value = loss._value(residuals)
            if step_size is not None or step * slope <= negligible or value <= losses[-1] - step * slope / 10:
                break
            step /= 2
        factors = moved
        path.append(factors)
        losses.append(value)
        if not value <= 1e6 * (losses[0] + floor):
            break

    if not losses[-1] <= (1 + 1e-6) * min(losses) + floor:
        raise FloatingPointError(
            f"Gradient descent diverged: with step_size={step:.3g} the loss rose from {min(losses):.3g} to "
            f"{losses[-1]:.3g}. Leave step_size out, or try one under {min(default, step / 2):.3g}."
        )
    return Descent(np.stack(path), np.array(losses), step, converged)
