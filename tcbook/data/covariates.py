"""What is known of each slice of a mode, as users hold it: lined up by label where both sides have labels."""

from typing import Any

import numpy as np

from tcbook.data.alignment import in_row_order
from tcbook.data.labels import Axes, Labels
from tcbook.data.optional import is_instance
from tcbook.data.values import check_dense, check_values, is_table


def in_slice_order(given: Any, labels: Labels, mode: int, name: str) -> Any:
    """Return an array or a pandas object with a row for each slice."""
    if is_instance(given, "xarray", "DataArray"):
        lead = labels.names[mode] if labels.names[mode] in given.dims else given.dims[0]
        given = given.transpose(lead, ...)
        given = given.to_pandas() if lead in given.indexes else given.to_numpy()
    if is_instance(given, "pandas", "Series", "DataFrame"):
        import pandas as pd

        index = labels.indexes[mode]
        given = in_row_order(given, pd.RangeIndex(labels.shape[mode]) if index is None else index, name)
    elif is_table(given):
        from tcbook.data.tables import as_pandas

        # Other tables have no index, so a column may stand for it.
        if labels.names[mode] in (given := as_pandas(given)):
            return in_slice_order(given.set_index(labels.names[mode]), labels, mode, name)
    if np.ndim(given) == 0 or len(given) != labels.shape[mode]:
        raise ValueError(
            f"{name} has shape {np.shape(given)}, but needs a row for each of the {labels.shape[mode]:,} "
            f"slices of {labels.name(mode)}."
        )
    return given


def read_covariates(given: Any, labels: Labels, mode: int, rank: int) -> tuple[np.ndarray, Axes]:
    """Return a (size, k) matrix with NaN for what is not known, and the description of the result."""
    given, names = in_slice_order(given, labels, mode, "covariates"), None
    if is_instance(given, "pandas", "Series", "DataFrame"):
        import pandas as pd

        table = pd.DataFrame(given).infer_objects()
        if others := [name for name, kind in table.dtypes.items() if not pd.api.types.is_numeric_dtype(kind)]:
            raise TypeError(
                f"The covariate {others[0]!r} is not a number. For groups, use pandas.get_dummies."
            )
        given, names = table.to_numpy(float, na_value=np.nan), table.columns.to_flat_index()
    matrix = check_values(check_dense(given), "covariate {}".format).astype(float)
    if matrix.ndim > 2 or matrix.size == 0 or np.isinf(matrix).any():
        raise ValueError("The covariates must be a table of finite numbers, or NaN where one is not known.")
    matrix, coordinates = matrix.reshape(len(matrix), -1), None
    if labels.coordinates is not None:
        import xarray as xr

        coordinates = xr.Coordinates(
            {"covariate": np.arange(matrix.shape[1]) if names is None else names.to_numpy()}
        )
    described = Labels((matrix.shape[1],), ("covariate",), (names,), coordinates=coordinates)
    return matrix, described.for_factor(0, rank)
