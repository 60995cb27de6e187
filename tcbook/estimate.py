"""Values with standard errors, and the intervals that follow from them."""

from __future__ import annotations

from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

from tcbook.data.labels import Axes, Labels
from tcbook.data.values import check_flag

if TYPE_CHECKING:
    import pandas as pd

_KNOTS = 4096


class Interval(NamedTuple):
    """The two ends of an interval, each shaped like the estimate.

    Examples
    --------
    >>> low, high = Estimate(10.0, 1.0).confidence_interval()
    >>> print(f"{low:.2f} to {high:.2f}")
    8.04 to 11.96
    """

    low: Any
    high: Any


class Prediction(Interval):
    """An interval for new measurements. It unpacks as ``low, high``, and ``value`` is the prediction.

    Examples
    --------
    >>> prediction = fit.prediction_interval([[3, 1, 4]])
    >>> low, high = prediction
    >>> print(f"{low[0]:.1f} < {prediction.value[0]:.1f} < {high[0]:.1f}")
    -0.8 < -0.6 < -0.4
    """

    value: Any
    _axes: Axes

    @classmethod
    def on(cls, axes: Axes, value: NDArray, low: NDArray, high: NDArray) -> Prediction:
        """Give flat arrays the shape and the labels of some cells.

        :meta private:
        """
        value, low, high = (axes.wrap(array.reshape(axes.shape)) for array in (value, low, high))
        self = cls(low, high)
        self.value, self._axes = value, axes
        return self

    def to_frame(self) -> pd.DataFrame:
        """Return a long pandas table: the label columns, then ``value``, ``low`` and ``high``.

        Returns
        -------
        pandas.DataFrame
            A row for each cell.

        Examples
        --------
        >>> fit.prediction_interval([[3, 1, 4]]).to_frame().round(1)
           mode_0  mode_1  mode_2  value  low  high
        0       3       1       4   -0.6 -0.8  -0.4
        """
        return self._axes.table(
            value=np.asarray(self.value), low=np.asarray(self.low), high=np.asarray(self.high)
        )


def check_confidence_level(level: float) -> float:
    """Return `level` as a float, or explain why it is not a confidence level."""
    if not isinstance(level, Real):
        raise TypeError(f"confidence_level must be a number such as 0.95, not {level!r}.")
    if not 0 < level < 1:
        remedy = f" For {level}%, pass {level / 100:g}." if 1 < level < 100 else ""
        raise ValueError(f"confidence_level must lie strictly between 0 and 1, not {level}.{remedy}")
    return float(level)


def student_quantile(degrees_of_freedom: NDArray, tail: float) -> NDArray:
    """Return the point that Student's t exceeds with probability `tail`.

    Inverting the distribution is slow, but the log of the quantile is nearly
    linear in 1 / degrees, so large arrays are read from a table, to six digits.
    """
    if degrees_of_freedom.size <= _KNOTS:
        return -special.stdtrit(degrees_of_freedom, tail)
    place = 1 / degrees_of_freedom
    step = max(place.max(), 1e-6) / _KNOTS
    with np.errstate(divide="ignore"):
        table = np.log(-special.stdtrit(1 / (step * np.arange(_KNOTS + 2)), tail))
    place /= step
    knot = place.astype(np.intp)
    place -= knot
    place *= np.diff(table).take(knot)
    place += table.take(knot)
    return np.exp(place, out=place)


def _past_a_bias(margin: NDArray, bias: NDArray, tail: float) -> NDArray:
    """Return the half-width that holds a Gaussian error plus a bias, given the one that holds the error."""
    spread, knots = margin / -special.ndtri(tail) + 1e-300, np.linspace(0, 6, 121)
    beyond = np.sqrt(special.chndtrix(1 - 2 * tail, 1, knots**2)) - knots
    return bias + spread * np.interp(bias / spread, knots, beyond)


class Estimate:
    """Estimated values with their standard errors.

    Parameters
    ----------
    value, standard_error : array_like
        Of one shape. A NaN value or an infinite standard error says that the
        data do not determine that entry.
    degrees_of_freedom : array_like, optional
        Of each standard error; at least 1. Infinite gives normal intervals.
    bias : array_like, optional
        The size of a known gap, whose square is part of the squared standard error. An interval reaches just
        far enough past such a gap, and so is shorter than the standard error suggests.
    axes : Axes, optional
        The names and labels of the dimensions.
    minimum : float, optional
        The smallest value possible. Intervals stop there.

    Examples
    --------
    >>> estimate = Estimate([1.0, 2.0], [0.1, 0.5], degrees_of_freedom=10)
    >>> estimate.confidence_interval().low.round(2)
    array([0.78, 0.89])
    """

    def __init__(
        self,
        value: ArrayLike,
        standard_error: ArrayLike,
        degrees_of_freedom: ArrayLike = np.inf,
        *,
        bias: ArrayLike | None = None,
        axes: Axes | None = None,
        minimum: float = -np.inf,
    ) -> None:
        self._value = np.asarray(value, dtype=float)
        shape = self._value.shape
        self._standard_error = np.asarray(standard_error, dtype=float)
        if self._standard_error.shape != shape:
            self._standard_error = np.broadcast_to(self._standard_error, shape)
        # Not broadcast, so that one number for all entries costs one quantile.
        self._degrees = np.asarray(degrees_of_freedom, dtype=float)
        if axes is None:
            names = [f"axis_{axis}" for axis in range(len(shape))]
            axes = Labels.unlabelled(shape, names).for_cells(None)
        self._axes, self._bias = axes, None if bias is None else np.asarray(bias, dtype=float)
        self._minimum = minimum

    @property
    def value(self) -> Any:
        """The estimates, as a DataArray if the data was one, and otherwise as a NumPy array."""
        return self._axes.wrap(self._value)

    @property
    def standard_error(self) -> Any:
        """The estimated standard deviation of each value."""
        return self._axes.wrap(self._standard_error)

    @property
    def degrees_of_freedom(self) -> Any:
        """The degrees of freedom of each standard error."""
        return self._axes.wrap(np.broadcast_to(self._degrees, self._value.shape))

    def confidence_interval(self, confidence_level: float = 0.95, *, simultaneous: bool = False) -> Interval:
        """Return Student intervals, unbounded where the data say nothing.

        Parameters
        ----------
        confidence_level : float, optional
            The chance that an interval holds its true value.
        simultaneous : bool, optional
            Widen the intervals so that all hold at once with at least that
            chance, by Bonferroni's rule over those that are finite.

        Returns
        -------
        Interval
            It unpacks as ``low, high``.

        Examples
        --------
        >>> estimate = Estimate(np.zeros(3), np.ones(3))
        >>> estimate.confidence_interval(simultaneous=True).high.round(2)
        array([2.39, 2.39, 2.39])
        """
        low, high = self._bounds(confidence_level, simultaneous)
        return Interval(self._axes.wrap(low), self._axes.wrap(high))

    def to_frame(self, confidence_level: float = 0.95, *, simultaneous: bool = False) -> pd.DataFrame:
        """Return a long pandas table, with a row for each value.

        The label columns come first, then ``value``, ``standard_error``,
        ``degrees_of_freedom``, and the interval's ``low`` and ``high``. A mode
        with one of those names gets a trailing underscore. If a pandas table listed the
        cells, the result has its index.

        Parameters
        ----------
        confidence_level, simultaneous : optional
            As for `confidence_interval`.

        Returns
        -------
        pandas.DataFrame
            A row for each value.

        Examples
        --------
        >>> Estimate([1.0, 2.0], [0.1, 0.5]).to_frame().round(2)
           axis_0  value  standard_error  degrees_of_freedom   low  high
        0       0    1.0             0.1                 inf  0.80  1.20
        1       1    2.0             0.5                 inf  1.02  2.98
        """
        low, high = self._bounds(confidence_level, simultaneous)
        return self._axes.table(
            value=self._value,
            standard_error=self._standard_error,
            degrees_of_freedom=self._degrees,
            low=low,
            high=high,
        )

    def _bounds(self, level: float, simultaneous: bool) -> tuple[NDArray, NDArray]:
        tail = (1 - check_confidence_level(level)) / 2
        known = np.isfinite(self._value) & np.isfinite(self._standard_error)
        if check_flag(simultaneous, "simultaneous"):
            tail /= max(int(np.count_nonzero(known)), 1)
        # fmax also replaces the NaN degrees that unknown entries may carry.
        quantile = student_quantile(np.fmax(self._degrees, 1.0), tail)
        with np.errstate(invalid="ignore"):
            margin = quantile * self._standard_error
            if self._bias is not None:
                margin = _past_a_bias(
                    quantile * np.sqrt(self._standard_error**2 - self._bias**2), self._bias, tail
                )
            low = np.asarray(self._value - margin)
            high = np.asarray(self._value + margin)
        np.maximum(low, self._minimum, out=low)
        np.maximum(high, self._minimum, out=high)
        low[~known] = self._minimum
        high[~known] = np.inf
        return low, high

    def __repr__(self) -> str:
        def brief(array: NDArray) -> str:
            shown = [f"{number:.4g}" for number in array.flat[:4]]
            if array.ndim == 0:
                return shown[0]
            return "[" + ", ".join(shown + ["..."] * (array.size > 4)) + "]"

        shape = f"shape={self._value.shape}, " if self._value.ndim else ""
        return f"Estimate({shape}value={brief(self._value)}, standard_error={brief(self._standard_error)})"
