"""Observations with what is known of how they were measured: limits, standard deviations and wild values."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tcbook.data.alignment import in_cell_order, in_row_order
from tcbook.data.observations import Observations
from tcbook.data.optional import is_instance
from tcbook.data.values import check_values, is_table

Array = np.ndarray


class Given(NamedTuple):
    """A number for each observation. If they came as a ``grid`` that broadcasts, holes have one too."""

    own: Array
    grid: Array | None = None

    @classmethod
    def on_grid(cls, grid: Array, observations: Observations) -> Given:
        return cls(np.broadcast_to(grid, observations.shape)[*observations.index.T], grid)

    def times(self, factor: float) -> Given:
        return Given(factor * self.own, None if self.grid is None else factor * self.grid)

    def at(self, positions: Array) -> Array:
        """Return NaN where none was given."""
        if self.grid is None:
            return np.full(len(positions), np.nan)
        return self.grid[*(positions * (np.array(self.grid.shape) > 1)).T]

    def for_new_slices(self, new: Observations, mode: int) -> Given | None:
        """Carry the numbers over, if all slices of the mode share them."""
        if self.grid is None:
            return Given(np.full(len(new), self.own[0])) if (self.own == self.own[0]).all() else None
        first = self.grid.take([0], axis=mode)
        same = np.array_equal(np.broadcast_to(first, self.grid.shape), self.grid, equal_nan=True)
        return Given.on_grid(first, new) if same else None


@dataclass(frozen=True, eq=False)
class Measurements:
    """``wild`` numbers the observations that are set aside, if they are ``screened``. A NaN limit is none."""

    observations: Observations
    low: Given | None = None
    high: Given | None = None
    deviations: Given | None = None
    screened: bool = False
    wild: Array = field(default_factory=lambda: np.zeros(0, dtype=np.intp))

    @classmethod
    def read(cls, observations: Observations, censored: Any = None, noise: Any = "constant") -> Measurements:
        """Take the options of `complete` as users write them."""
        if censored is not None and not (isinstance(censored, (tuple, list)) and len(censored) == 2):
            raise ValueError(
                "censored must be a pair (low, high), such as (0.5, None) for a detection limit of 0.5."
            )
        low, high = (_read(each, observations, "A limit in censored") for each in censored or (None, None))
        deviations = None if isinstance(noise, str) else _read(noise, observations, "noise")
        self = cls(observations, low, high, deviations, bool(deviations) or noise == "auto")
        if low and high:
            self._refuse(low.own >= high.own, "The low limit must be below the high one, but is not in {}.")
        if self.deviations:
            self._refuse(
                ~((self.deviations.own > 0) & np.isfinite(self.deviations.own)),
                "noise must be a positive, finite standard deviation for every value, but is not in {}. "
                "To leave a value out, set it to NaN in the data.",
            )
        return self

    def for_new_slices(self, new: Observations, mode: int, censored: Any) -> Measurements:
        """Give new slices the limits that all fitted ones share, unless they come with their own."""
        found = replace(Measurements.read(new, censored), screened=self.screened)
        if censored is not None:
            return found
        low, high = (each and each.for_new_slices(new, mode) for each in (self.low, self.high))
        if (self.low and not low) or (self.high and not high):
            raise ValueError(
                "The fitted slices have different limits, so those of the new ones are unknown. Pass "
                "censored=(low, high), or (None, None) if they have none."
            )
        return replace(found, low=low, high=high)

    def _refuse(self, faults: Array, message: str) -> None:
        if faults.any():
            cell = self.observations.labels.cell(self.observations.index[faults.argmax()])
            raise ValueError(message.format(f"cell {cell}"))

    @cached_property
    def sides(self) -> Array:
        """Return -1 for a value at or under its low limit, 1 for one at or over its high one, and else 0."""
        values, sides = self.observations.values, np.zeros(len(self.observations), dtype=np.int8)
        for side, limit in ((-1, self.low), (1, self.high)):
            if limit:
                with np.errstate(over="ignore"):  # either number may be the other in single precision
                    equal = (values == np.float32(limit.own)) | (np.float32(values) == limit.own)
                sides[equal | (side * values >= side * limit.own)] = side
        return sides

    @cached_property
    def values(self) -> Array:
        """The measurements, with its limit in the place of each censored one."""
        values = self.observations.values
        for side, limit in ((-1, self.low), (1, self.high)):
            values = np.where(self.sides == side, limit.own, values) if limit else values
        return values

    @cached_property
    def kept(self) -> Array | slice:
        """An index of the observations that are fitted."""
        return np.delete(np.arange(len(self.observations)), self.wild) if len(self.wild) else slice(None)


def _read(given: Any, observations: Observations, name: str) -> Given | None:
    """Line numbers up with the data, by label if both have labels."""
    if given is None:
        return None
    source, labels = observations._rows.source, observations.labels
    if is_table(given):
        raise TypeError(f"{name} is a table. Pass one of its columns, or for a matrix frame.stack().")
    if is_instance(given, "pandas", "Series"):
        given = (
            given.to_xarray()
            if labels.container == "dataarray"
            else in_row_order(given, source.row_labels, name)
        )
    labelled = is_instance(given, "xarray", "DataArray") and labels.container != "array"
    given = in_cell_order(given, labels, name) if labelled else given
    numbers = check_values(given, f"entry {{}} of {name}".format).astype(float)
    by_rows = len(source.shape) == 1
    if by_rows and numbers.shape == source.shape:
        return Given(numbers[source.places])
    if by_rows and numbers.size > 1 and numbers.ndim != observations.order:
        raise ValueError(
            f"{name} has shape {numbers.shape}, but needs one entry for each of the {source.shape[0]:,} rows "
            "that were given, with or without a value."
        )
    shape = observations.shape if labelled or by_rows else source.shape
    grid = numbers.reshape((1,) * (len(shape) - numbers.ndim) + numbers.shape)
    if grid.ndim > len(shape) or any(
        ours not in (1, size) for ours, size in zip(grid.shape, shape, strict=True)
    ):
        raise ValueError(
            f"{name} has shape {numbers.shape}, which does not broadcast to {shape}. Give it an axis of "
            "length 1 for each mode along which it is constant."
        )
    if by_rows or (labelled and (source.rearranged or not observations.symmetric)):
        return Given.on_grid(grid, observations)
    # A symmetric cell has the number that stood beside its value, whichever mirror image that was.
    return Given(np.broadcast_to(grid, source.shape).flat[source.places], grid)
