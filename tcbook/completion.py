"""The result of a fit, and the questions that it answers."""

import os
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tcbook import storage
from tcbook.data.coefficients import read_coefficients
from tcbook.data.covariates import read_covariates
from tcbook.data.labels import Axes
from tcbook.data.measurements import Measurements
from tcbook.data.modes import FIRST
from tcbook.data.new_slices import new_slices
from tcbook.data.observations import MAX_CELLS
from tcbook.data.queries import in_batches, locate
from tcbook.diagnostics import Outliers, Projection, Residuals, Slices, residuals_of
from tcbook.estimate import Estimate, Prediction, check_confidence_level
from tcbook.infer import projection, regression
from tcbook.infer.factors import FactorInference
from tcbook.infer.inference import Inference, Numbers
from tcbook.infer.slices import SliceScales
from tcbook.predict import best
from tcbook.predict.bounded import Bounded
from tcbook.predict.predictor import Options, Plan, Predictor, make_plan, ordered_modes
from tcbook.predict.single import SingleFit
from tcbook.progress import showing
from tcbook.select import connectivity
from tcbook.select.rivals import Rivals
from tcbook.select.search import RankCurve
from tcbook.solve.fitted import Fitted
from tcbook.solve.normal_equations import diagonal
from tcbook.summary import Summary, summarize

Array = np.ndarray
_CELLS_AT_ONCE = 2**15


class Completion:
    """A fitted tensor with error bars, as `complete` and `load` return it.

    The covariance and the average of fits are computed on first use, then kept. An ``index`` is an integer
    array of shape (m, order), a tuple of arrays as ``np.nonzero`` gives, or a table of labels; None means
    every cell. A ``mode`` is a position or a name. The methods' examples use the ``fit`` of the one below.

    Attributes
    ----------
    observations : Observations
        The data.
    rank : int
        The number of components, as given or as chosen.
    converged : bool
        Whether the last step was negligible beside the standard errors.
    rank_curve : RankCurve or None
        The search for the rank, or None if the rank was given.

    Examples
    --------
    >>> import tcbook
    >>> truth = tcbook.simulate.Design((12, 10, 8), rank=2, sampling_rate=0.5).draw(rng=0)
    >>> fit = tcbook.complete(truth.observations)
    >>> fit.rank, fit.converged
    (2, True)
    """

    def __init__(
        self,
        measurements: Measurements,
        fitted: Fitted,
        rank_curve: RankCurve | None,
        plan: Plan | Options,
        progress: bool | None = None,
    ) -> None:
        self._measurements, self.observations, self.rank_curve = (
            measurements,
            measurements.observations,
            rank_curve,
        )
        self.rank, self.converged = fitted.rank, fitted.converged
        self._fitted, self._labels, self._progress = fitted, self.observations.labels, progress
        self._rivals = Rivals(fitted, measurements, rank_is_given=rank_curve is None, shown=progress)
        self._plan, self._single = plan, SingleFit(fitted, self._rivals)

    @cached_property
    def _inference(self) -> Inference:
        with showing("Looking for rivals", self._progress):
            return Inference(self._fitted, self._rivals, self._parts)

    @cached_property
    def _factors(self) -> FactorInference:
        return FactorInference(self._inference)

    @cached_property
    def _predictor(self) -> Predictor:
        if isinstance(self._plan, Plan):
            return Predictor(self._single, self._plan)
        with showing("Looking for order and misfit", self._progress):
            return Predictor(self._single, make_plan(self._single, self._measurements, self._plan))

    @property
    def _has_better_cells(self) -> bool:
        """Say whether the best estimate of a cell differs from the model of the factors."""
        if self.rank_curve is None:
            return False
        of_noise = self._plan.of_noise if isinstance(self._plan, Plan) else self._single.leaves_only_noise
        if of_noise:
            return False
        # Nothing else bounds the cells of a slice that lies wholly under a limit.
        floored = self._fitted.solution.problem.censoring and self._predictor.plan.floor == 0
        return bool(floored or self._predictor.plan.average or self._predictor.plan.pooled)

    @cached_property
    def _ordered_modes(self) -> list[int]:
        if isinstance(self._plan, Plan):
            return [order.mode for order in self._plan.orders]
        return [each.order.mode for each in ordered_modes(self._single, self.observations, self._plan)]

    @cached_property
    def _summary(self) -> Summary:
        inference, predictor = self._inference, self._predictor
        with showing("Checking the fit", self._progress):
            return summarize(self._measurements, inference, self._factors, predictor, self.rank_curve)

    def _undetermined(self, positions: Array) -> Array:
        """Mark the cells that a single fit leaves free, or that lie between the parts of an averaged one."""
        if self._predictor.plan.average is None:
            return self._inference.undetermined(positions)
        return best.between_parts(self._fitted, self._parts, positions)

    @cached_property
    def _parts(self) -> Array | None:
        return connectivity.unjoined_parts(self._fitted.solution)

    def _bounded(self, positions: Array) -> Bounded | None:
        solution = self._fitted.solution
        return Bounded(self._measurements, solution, positions) if solution.problem.censoring else None

    def _estimate(self, numbers: Numbers, axes: Axes, minimum: float = -np.inf) -> Estimate:
        bias = None if numbers.bias is None else numbers.bias.reshape(axes.shape)
        return Estimate(
            *(each.reshape(axes.shape) for each in numbers[:3]), bias=bias, axes=axes, minimum=minimum
        )

    def _in_batches(self, index: Any, answer: Callable[[Array], Sequence[Any]]) -> tuple[list[Array], Axes]:
        size = max(_CELLS_AT_ONCE, self._fitted.solution.model.rows.size)  # each batch also reads all rows
        return in_batches(self.observations, index, answer, size)

    def entries(self, index: Any = None) -> Estimate:
        """Estimate the noise-free cells.

        With a given rank, these are the cells of `factor` and `weights`. With the rank chosen they are the
        best estimate, as in `impute`, and its gap to that model is added to the standard error. A cell
        that the data do not determine has an infinite standard error, and in an empty slice is NaN.

        Parameters
        ----------
        index : array_like, tuple of arrays or table, optional
            The cells, as positions or as a table of labels; by default all.

        Returns
        -------
        Estimate
            A value and a standard error for each cell, in the tensor's shape if all were asked for.

        Examples
        --------
        >>> fit.entries([[0, 0, 0], [3, 1, 4]]).to_frame().drop(columns="degrees_of_freedom").round(2)
           mode_0  mode_1  mode_2  value  standard_error   low  high
        0       0       0       0   0.03            0.01  0.01  0.04
        1       3       1       4  -0.58            0.03 -0.65 -0.51
        """

        def answer(positions: Array) -> Numbers:
            if self._has_better_cells:
                return best.entries(self._inference, self._predictor, positions)
            return self._inference.entries(positions)

        found, axes = self._in_batches(index, answer)
        numbers = Numbers(*found)
        bounded = self._fitted.solution.problem.is_nonnegative and not self._rivals.bound_is_wrong
        return self._estimate(numbers, axes, 0 if bounded else -np.inf)

    def factor(self, mode: Hashable) -> Estimate:
        """Estimate a mode's (size, rank) factor, with columns of length 1.

        Each column is signed so that its positive entries have the larger sum of squares. The exception is
        the first mode that is free to take either sign: its columns make the weights positive. A slice with
        no observation has a NaN row.

        The factors of a matrix are its singular vectors, unless they are non-negative. Where two singular
        values are close, their vectors can turn into each other, and the intervals allow for that.

        Parameters
        ----------
        mode : int or name
            The mode.

        Returns
        -------
        Estimate
            Of shape (size, rank), with the strongest component first.

        Examples
        --------
        >>> fit.factor(2).value[:3].round(2)
        array([[ 0.09, -0.1 ],
               [ 0.49,  0.66],
               [ 0.61,  0.44]])
        >>> fit.factor(2).standard_error[:3].round(3)
        array([[0.005, 0.009],
               [0.004, 0.006],
               [0.006, 0.008]])
        """
        number = self.observations.mode_number(mode)
        covariance, degrees = self._factors.row_spread(number)
        numbers = Numbers(self._fitted.unit_factor(number), np.sqrt(diagonal(covariance)), degrees)
        return self._estimate(
            numbers, self._labels.for_factor(number, self.rank), self._fitted.minimum(number)
        )

    def row_covariance(self, mode: Hashable) -> Any:
        """Return the (size, rank, rank) covariance of each row of ``factor(mode)``.

        An entry that the data do not determine has infinity on the diagonal.

        Parameters
        ----------
        mode : int or name
            The mode.

        Returns
        -------
        ndarray or DataArray
            Of shape (size, rank, rank).

        Examples
        --------
        >>> (1e6 * fit.row_covariance(2)[0]).round()
        array([[21., -7.],
               [-7., 77.]])
        """
        number = self.observations.mode_number(mode)
        axes = self._labels.for_row_covariance(number, self.rank)
        return axes.wrap(self._factors.row_spread(number).variance)

    def weights(self) -> Estimate:
        """Estimate the size of each component, largest first.

        Weights are positive, unless every factor is shared by an even number of modes. For a matrix they
        are the singular values, or if it is symmetric the eigenvalues.

        Returns
        -------
        Estimate
            Of shape (rank,).

        Examples
        --------
        >>> fit.weights().value.round(1), fit.weights().standard_error.round(2)
        (array([26.7, 18.9]), array([0.17, 0.17]))
        """
        minimum = 0 if self._fitted.solution.problem.nonnegative else -np.inf
        return self._estimate(self._factors.weights(), self._labels.for_components(self.rank), minimum)

    def linear(self, coefficients: ArrayLike, index: Any = None) -> Estimate:
        """Estimate ``sum(coefficients * cells)``, such as a mean, a total or a contrast.

        The cells are those of `entries`, without noise. For a total of what was or would have been
        measured, use `draws`. The interval speaks of these slices alone, so any two groups of subjects
        differ by it. To learn whether such subjects differ in general, use `regress`.

        Parameters
        ----------
        coefficients : array_like
            One for each cell of ``index``, or in the tensor's shape. A further leading axis gives many
            sums at once. A DataArray is lined up with a fitted DataArray by its names and labels.
        index : optional
            The cells. Mirror images count as often as they are listed.

        Returns
        -------
        Estimate
            One sum, or one for each entry of the leading axis.

        Examples
        --------
        >>> mean = fit.linear(np.ones((12, 10, 8)) / 960)
        >>> print(f"{mean.value:.3f} ± {mean.standard_error:.3f}")
        0.025 ± 0.001
        """
        positions, cells = locate(self.observations, index)
        matrix, axes = read_coefficients(coefficients, cells)
        if self._has_better_cells:
            return self._estimate(best.sums(self._inference, self._predictor, matrix, positions), axes)
        return self._estimate(self._inference.sums(matrix, positions), axes)

    def regress(self, covariates: Any, mode: Hashable = FIRST) -> Estimate:
        """Estimate the (k, rank) coefficients of ``factor(mode)`` on covariates, such as groups or doses.

        The slices count as independent draws from a population, so the errors include their scatter. Slices
        with a NaN covariate, or with fewer cells than components, are left out.

        Parameters
        ----------
        covariates : array_like, Series, DataFrame or DataArray
            A row for each slice, and k columns. They are used as given: include a column of ones for an
            intercept. Rows with labels are lined up by them.
        mode : int or name, optional
            The mode of the subjects; by default the first.

        Returns
        -------
        Estimate
            Of shape (k, rank): a coefficient for each covariate and component.

        Examples
        --------
        >>> treated = np.arange(12) % 2
        >>> effects = fit.regress(np.column_stack([np.ones(12), treated]))
        >>> effects.value[1].round(2), effects.standard_error[1].round(2)
        (array([-0.19,  0.12]), array([0.16, 0.18]))
        """
        number = self.observations.mode_number(mode)
        matrix, axes = read_covariates(covariates, self._labels, number, self.rank)
        return self._estimate(regression.regress(self._inference, self._factors, matrix, number), axes)

    def prediction_interval(self, index: Any = None, *, confidence_level: float = 0.95) -> Prediction:
        """Return a prediction and an interval for a new, noisy measurement of each cell.

        It covers at the stated rate on average over holes, also when the data is only roughly low-rank. It
        fails for values that are missing because of their size, as under a detection limit. If no
        measurement is negative, neither is any prediction or bound.

        Parameters
        ----------
        index : array_like, tuple of arrays or table, optional
            The cells, as positions or as a table of labels; by default all.
        confidence_level : float, optional
            The share of new measurements that the intervals should hold.

        Returns
        -------
        Prediction
            It unpacks as ``low, high``.

        Examples
        --------
        >>> low, high = fit.prediction_interval([[0, 0, 0], [3, 1, 4]])
        >>> low.round(1), high.round(1)
        (array([-0.1, -0.8]), array([ 0.2, -0.4]))
        """
        level, predictor = check_confidence_level(confidence_level), self._predictor

        def answer(positions: Array) -> tuple[Array, ...]:
            values, half_widths = predictor.intervals(positions, level)
            unknown = self._undetermined(positions) | np.isnan(values)
            low, high = (np.where(unknown, side * np.inf, values + side * half_widths) for side in (-1, 1))
            return values, np.maximum(low, predictor.plan.floor), high

        with showing("Calibrating", self._progress):
            found, axes = self._in_batches(index, answer)
        return Prediction.on(axes, *found)

    def impute(self, index: Any = None) -> Any:
        """Return the data with its holes filled, in the kind of container that it came in.

        Where the data is only roughly low-rank, the fills come from an average of fits and from neighbours
        along ordered modes. Replicates give their mean. A table gives a Series with a MultiIndex. A slice
        with no observation stays NaN, unless its mode is ordered. With an ``index``, only those cells are
        returned, as by `entries`. Wild cells keep their measurements. A censored value is replaced by its
        expected value past the limit.

        Parameters
        ----------
        index : array_like, tuple of arrays or table, optional
            The cells, as positions or as a table of labels; by default all.

        Returns
        -------
        ndarray, DataArray or Series
            The measurement where there is one, and otherwise the best guess.

        Examples
        --------
        >>> fit.impute([[0, 0, 0], [3, 1, 4]]).round(2)
        array([-0.14, -0.58])
        """
        positions, axes = locate(self.observations, index)
        filled = self.observations.means(None if index is None else positions)
        np.copyto(filled, self._predictor.values(positions), where=np.isnan(filled))
        if bounded := self._bounded(positions):
            filled += bounded.expected(self._predictor.plan.floor)
        return self._labels.like_input(filled.reshape(axes.shape)) if index is None else axes.wrap(filled)

    def draws(self, count: int, index: Any = None, *, rng: int | np.random.Generator | None = 0) -> Any:
        """Return ``count`` completed data sets, along a new first axis: measurements kept, holes drawn.

        The holes of one draw err together as held-out cells do. So the spread over the draws of a total, a
        peak or any other result is an honest interval for it. A cell that the data do not determine is NaN.
        Censored values are drawn too, past their limits.

        Parameters
        ----------
        count : int
            The number of data sets.
        index : array_like, tuple of arrays or table, optional
            The cells, as positions or as a table of labels; by default all.
        rng : int or numpy.random.Generator, optional
            The seed of the draws.

        Returns
        -------
        ndarray or DataArray
            Of shape (count, m) for an ``index``, and otherwise ``count`` followed by the tensor's shape.

        Examples
        --------
        >>> totals = fit.draws(1000).sum(axis=(1, 2, 3))
        >>> print(f"{totals.mean():.0f} ± {2 * totals.std():.0f}")
        21 ± 6
        """
        if isinstance(count, bool) or not isinstance(count, Integral) or count < 1:
            raise ValueError(f"count must be a positive integer, the number of data sets, not {count!r}.")
        positions, axes = locate(self.observations, index)
        if int(count) * len(positions) > MAX_CELLS:
            raise ValueError(
                f"{count:,} draws of {len(positions):,} cells exceed the limit of {MAX_CELLS:,} numbers. "
                "Pass an index of the cells that you need, or draw in batches with different values of rng."
            )
        measured, predictor = self.observations.means(None if index is None else positions), self._predictor
        holes = np.flatnonzero(np.isnan(measured))
        holes, drawn = holes[~self._undetermined(positions[holes])], np.tile(measured, (count, 1))
        with showing("Drawing", self._progress):
            drawn[:, holes] = predictor.draws(positions[holes], int(count), rng := np.random.default_rng(rng))
        if bounded := self._bounded(positions):
            drawn += bounded.drawn(self._single, int(count), rng, predictor.plan.floor)
        return axes.stacked("draw", count).wrap(drawn.reshape(count, *axes.shape))

    def project(
        self, new_data: Any, mode: Hashable = FIRST, *, censored: tuple[Any, Any] | None = None
    ) -> Projection:
        """Estimate the rows of new slices along ``mode``, on the scale of ``factor(mode)``.

        The new data may have holes. Its other modes must be those that were fitted. It is taken to have the
        fit's kind of noise, and its limits unless ``censored`` gives others. The standard errors count both
        its noise and the error of the fitted factors. The result also says how well each slice fits.

        Parameters
        ----------
        new_data : array_like, DataArray, Series or Observations
            The new slices, with as many modes as the fitted tensor.
        mode : int or name, optional
            The mode that they extend; by default the first.
        censored : (low, high), optional
            As for `complete`.

        Returns
        -------
        Projection
            Of shape (new slices, rank).

        Examples
        --------
        >>> new = truth.entries()[:3] + np.random.default_rng(0).normal(0, 0.1, (3, 10, 8))
        >>> new[2] += 1
        >>> rows = fit.project(new)
        >>> rows.value.shape, rows.misfit.round().tolist()
        ((3, 2), [1.0, 1.0, 12.0])
        """
        number = self.observations.mode_number(mode)
        observations = new_slices(new_data, self.observations, number)
        new = self._measurements.for_new_slices(observations, number, censored)
        numbers, slices = projection.project(self._inference, self._factors, new, number)
        labels = observations.labels
        rows = Projection(
            *numbers[:3], axes=labels.for_factor(number, self.rank), minimum=self._fitted.minimum(number)
        )
        rows.slices = Slices.on(labels.for_slices(number), slices)
        return rows

    def outliers(self) -> Outliers:
        """Return the measurements that were set aside as wild. ``noise="constant"`` sets none aside.

        Returns
        -------
        Outliers
            Their positions and values, the farthest from the fit first.

        Examples
        --------
        >>> data = truth.entries() + np.random.default_rng(0).normal(0, 0.1, (12, 10, 8))
        >>> data[3, 1, 4] = -999
        >>> tcbook.complete(data).outliers().index.tolist()
        [[3, 1, 4]]
        """
        return Outliers.of(self._measurements, self._single)

    def slices(self, mode: Hashable) -> Slices:
        """Return the count, the misfit and the leverage of each slice of a mode, to find odd samples.

        Parameters
        ----------
        mode : int or name
            The mode.

        Returns
        -------
        Slices
            Three arrays with an entry for each slice.

        Examples
        --------
        >>> fit.slices(2).misfit.round(1)
        array([1.1, 0.9, 1.2, 1.1, 1. , 1. , 0.9, 0.8])
        """
        number = self.observations.mode_number(mode)
        return Slices.on(self._labels.for_slices(number), SliceScales(self._fitted.solution, number).fitted())

    def residuals(self) -> Residuals:
        """Return the fitted values and the residuals of the observed cells.

        Returns
        -------
        Residuals
            Four arrays with an entry for each measurement.

        Examples
        --------
        >>> fit.residuals().raw[:4].round(2)
        array([-0.17, -0.1 ,  0.12, -0.02])
        """
        return residuals_of(self._measurements, self._single)

    def noise_level(self, index: Any = None) -> Any:
        """Return the standard deviation of the noise in each cell, misfit included.

        It is a product of one level for each slice and a function of the value, and is learned whether or not
        the fit is weighted. Known standard deviations come back with their common factor.

        Parameters
        ----------
        index : array_like, tuple of arrays or table, optional
            The cells, as positions or as a table of labels; by default all.

        Returns
        -------
        ndarray or DataArray
            In the units of the data.

        Examples
        --------
        >>> fit.noise_level([[0, 0, 0]]).round(1)
        array([0.1])
        """
        positions, axes = locate(self.observations, index)
        return axes.wrap(self._single.spreads(positions, of_noise=True).reshape(axes.shape))

    def summary(self) -> Summary:
        r"""Describe the fit, and say in plain words what limits trust in it.

        Returns
        -------
        Summary
            It prints as text, and shows as a table in a notebook.

        Examples
        --------
        >>> print(*str(fit.summary()).splitlines()[:4], sep="\n")
        Completion of a 12 × 10 × 8 tensor
          observed                  448 values for 960 cells
          rank                      2, chosen from the data
          converged                 yes
        """
        return self._summary

    def to_tensorly(self) -> Any:
        """Return the weights and factors as a TensorLy ``CPTensor`` in its backend, without their errors.

        Returns
        -------
        tensorly.cp_tensor.CPTensor
            It unpacks as ``weights, factors``.

        Examples
        --------
        >>> weights, factors = fit.to_tensorly()
        >>> weights.round(1), [factor.shape for factor in factors]
        (array([26.7, 18.9]), [(12, 2), (10, 2), (8, 2)])
        """
        import tensorly

        if self.rank == 0:
            raise ValueError("The fit has rank 0, which a CPTensor cannot hold. Give complete a rank.")
        factors = [tensorly.tensor(self._fitted.unit_factor(mode)) for mode in range(self.observations.order)]
        return tensorly.cp_tensor.CPTensor((tensorly.tensor(self._fitted.signed_weights()), factors))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit to one file, which `load` reads. The file contains the observed data.

        It also keeps the average of fits, which is computed now if it has not been yet.

        Parameters
        ----------
        path : str or path
            Where to write; no suffix is added. A file that is there is replaced, unless it is read-only.

        Examples
        --------
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     fit.save(path := pathlib.Path(folder, "fit.npz"))
        ...     tcbook.load(path).rank
        2
        """
        storage.write(
            path, storage.Contents(self._measurements, self._fitted, self.rank_curve, self._predictor.plan)
        )

    def __repr__(self) -> str:
        return f"Completion(shape={self.observations.shape}, rank={self.rank}, converged={self.converged})"

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
