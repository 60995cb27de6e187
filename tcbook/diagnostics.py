"""What a fit says about its own data: residuals, wild cells and odd slices."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tcbook.data.labels import Axes
from tcbook.data.measurements import Measurements
from tcbook.estimate import Estimate
from tcbook.infer.slices import SliceNumbers
from tcbook.predict.single import SingleFit

if TYPE_CHECKING:
    import pandas as pd

Array = np.ndarray


class Residuals(NamedTuple):
    """Four arrays, in the order of ``fit.observations``.

    ``fitted`` and ``raw`` add up to the data. ``left_out`` approximates the error had the cell been left
    out of the fit, and ``standardized`` divides that by its predicted standard deviation. For a censored
    value, these two are those of a value drawn past the limit.

    Examples
    --------
    >>> found = fit.residuals()
    >>> print(f"fitted {found.fitted[0]:.2f}, raw {found.raw[0]:.2f}, left out {found.left_out[0]:.2f}")
    fitted 0.03, raw -0.17, left out -0.17
    """

    fitted: Array
    raw: Array
    left_out: Array
    standardized: Array


def residuals_of(measurements: Measurements, single: SingleFit) -> Residuals:
    observations, kept, wild = measurements.observations, measurements.kept, measurements.wild
    fitted = single.in_units(observations.index)
    raw, (left_out, standardized) = observations.values - fitted, np.empty((2, len(fitted)))
    left_out[kept], standardized[kept] = single.left_out_errors()
    left_out[wild], standardized[wild] = raw[wild], raw[wild] / single.spreads(observations.index[wild])
    return Residuals(fitted, raw, left_out, standardized)


@dataclass(frozen=True, eq=False)
class Outliers:
    """The measurements that were set aside as wild, the farthest from the fit first.

    Attributes
    ----------
    index : ndarray
        Their (m, order) positions.
    value : ndarray
        What was measured.
    fitted : ndarray
        What the fit to the other cells has there.
    standardized : ndarray
        The difference, over its predicted standard deviation.

    Examples
    --------
    >>> data = truth.entries() + np.random.default_rng(0).normal(0, 0.1, (12, 10, 8))
    >>> data[3, 1, 4] = -999
    >>> found = tcbook.complete(data).outliers()
    >>> found.value, found.fitted.round(1)
    (array([-999.]), array([-0.6]))
    """

    index: Any
    value: Any
    fitted: Any
    standardized: Any
    _axes: Axes = field(repr=False)

    @classmethod
    def of(cls, measurements: Measurements, single: SingleFit) -> Outliers:
        """:meta private:"""
        observations = measurements.observations
        index, value = observations.index[measurements.wild], observations.values[measurements.wild]
        standardized = (value - (fitted := single.in_units(index))) / single.spreads(index)
        order = np.argsort(-np.abs(standardized), kind="stable")
        index, value, fitted, standardized = (each[order] for each in (index, value, fitted, standardized))
        return cls(index, value, fitted, standardized, observations.labels.for_cells(index))

    def __len__(self) -> int:
        return len(self.index)

    def to_frame(self) -> pd.DataFrame:
        """Return a pandas table: the label columns, then ``value``, ``fitted`` and ``standardized``.

        Returns
        -------
        pandas.DataFrame
            A row for each wild measurement.

        Examples
        --------
        >>> data = truth.entries() + np.random.default_rng(0).normal(0, 0.1, (12, 10, 8))
        >>> data[3, 1, 4] = -999
        >>> tcbook.complete(data).outliers().to_frame().drop(columns="standardized").round(1)
           mode_0  mode_1  mode_2  value  fitted
        0       3       1       4 -999.0    -0.6
        """
        return self._axes.table(value=self.value, fitted=self.fitted, standardized=self.standardized)


@dataclass(frozen=True, eq=False)
class Slices:
    """How well each slice of a mode fits, and how much it shapes the fit. An empty slice has NaN.

    Attributes
    ----------
    count : ndarray
        The cells that were fitted, without the wild ones.
    misfit : ndarray
        The root mean square of its residuals, over that of the median slice. Each residual is first divided
        by the noise levels of the *other* modes, so that their units do not matter.
    leverage : ndarray
        The diagonal of the factor's hat matrix. It adds up to the rank, and is near 1 for a slice that has a
        component to itself.

    Examples
    --------
    >>> print(f"{fit.slices(0).leverage.sum():.1f}")
    2.0
    """

    count: Any
    misfit: Any
    leverage: Any
    _axes: Axes = field(repr=False)

    @classmethod
    def on(cls, axes: Axes, numbers: SliceNumbers) -> Slices:
        """:meta private:"""
        return cls(axes.wrap(numbers.counts), axes.wrap(numbers.misfit), axes.wrap(numbers.leverage), axes)

    def to_frame(self) -> pd.DataFrame:
        """Return a pandas table: the mode's labels, then ``count``, ``misfit`` and ``leverage``.

        Returns
        -------
        pandas.DataFrame
            A row for each slice.

        Examples
        --------
        >>> fit.slices(2).to_frame().head(2).round(1)
           mode_2  count  misfit  leverage
        0       0     58     1.1       0.0
        1       1     54     0.9       0.5
        """
        count, misfit, leverage = map(np.asarray, (self.count, self.misfit, self.leverage))
        return self._axes.table(count=count, misfit=misfit, leverage=leverage)


class Projection(Estimate):
    """The rows of new slices, as an `Estimate`, and in ``slices`` how well each fits, beside the fitted ones.

    A ``misfit`` well above 1 says that the factors do not describe that slice, whatever its intervals are.

    Examples
    --------
    >>> fit.project(fit.impute()[:3]).slices.count
    array([80, 80, 80])
    """

    slices: Slices

    @property
    def misfit(self) -> Any:
        """That of ``slices``."""
        return self.slices.misfit
