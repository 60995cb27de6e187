"""The CP model and its derivatives at a list of cells, in time linear in their number.

All factor matrices are stacked into one matrix ``rows``, of shape (rows, rank). ``cells`` has shape
(n, order) and holds row numbers, so modes that share a factor point at the same rows. A cell's value is
the sum over components of ``signs`` times the product of its rows. J is the Jacobian of the n values in the
rows, with parameter ``row * rank + component``, and W is the diagonal matrix of ``weights``.
"""

import math
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from tcbook.kernels import blocks as block_loops
from tcbook.kernels import counting, loops
from tcbook.kernels.lanes import LANES, WIDE_LANES

Array = np.ndarray
_SMALL_BLOCK = 6  # above it, a call to BLAS pays
_CELLS_AT_ONCE = 2048  # keeps a (cells, directions) array in cache


class Linearization(NamedTuple):
    """Residuals e, the descent direction JᵀWe, and the (rows, rank, rank) diagonal blocks of JᵀWJ."""

    residuals: Array
    descent: Array
    blocks: Array


def _zeros(*shape: int, lanes: int = LANES) -> Array:
    shape = (*shape[:-1], -(-shape[-1] // lanes) * lanes)
    # Lanes that straddle two cache lines are slow to update, so start on a line.
    spare = np.zeros(math.prod(shape) + 8)
    start = -spare.ctypes.data % 64 // 8
    return spare[start : start + len(spare) - 8].reshape(shape)


def padded(array: Array, lanes: int = LANES) -> Array:
    """Fill up the last axis to whole lanes. Worth doing once before many calls with the same array."""
    if array.shape[-1] % lanes == 0:
        return _doubles(array)
    wider = _zeros(*array.shape, lanes=lanes)
    wider[..., : array.shape[-1]] = array
    return _read_only(wider)


def _doubles(array: Array) -> Array:
    return _read_only(_dense(array))


def _dense(array: Array) -> Array:
    return np.ascontiguousarray(array, np.float64)


def _cells(array: Array) -> Array:
    return _read_only(np.ascontiguousarray(array, dtype=np.int32))


def _read_only(array: Array) -> Array:
    # Numba compiles apart for writable and read-only arrays; with one kind it compiles once.
    view = array.view()
    view.setflags(write=False)
    return view


def _model(rows: Array, cells: Array, signs: Array | None) -> tuple[Array, Array, Array]:
    signs = np.ones(rows.shape[1]) if signs is None else signs
    return padded(rows), padded(signs), _cells(cells)


def batches(count: int, size: int = _CELLS_AT_ONCE) -> Iterator[slice]:
    """Cut ``range(count)`` into slices."""
    return (slice(start, start + size) for start in range(0, count, size))


def evaluate(rows: Array, cells: Array, signs: Array | None = None) -> Array:
    """Return the values of the cells."""
    out = np.empty(len(cells))
    loops.evaluate(*_model(rows, cells, signs), out)
    return out


def product_variances(squares: Array, variances: Array, cells: Array) -> Array:
    """Return what products of errors add to each cell's variance, for independent entries of the rows."""
    loops.product_variances(padded(squares), padded(variances), _cells(cells), out := np.empty(len(cells)))
    return out


def push_forward(rows: Array, cells: Array, direction: Array, signs: Array | None = None) -> Array:
    """Return J·direction, for one direction (rows, rank) or for k of them (rows, rank, k)."""
    if direction.ndim == 2:
        return push_forward(rows, cells, direction[:, :, None], signs)[:, 0]
    out = _zeros(len(cells), direction.shape[2])
    loops.push_many(*_model(rows, cells, signs), padded(direction), out)
    return out[:, : direction.shape[2]]


def pull_back(rows: Array, cells: Array, coefficients: Array, signs: Array | None = None) -> Array:
    """Return Jᵀ·coefficients, as (rows, rank) for one column or (rows, rank, k) for k of them."""
    if coefficients.ndim == 2:
        out = _zeros(*rows.shape, coefficients.shape[1])
        loops.pull_many(*_model(rows, cells, signs), padded(coefficients), out)
        return out[..., : coefficients.shape[1]]
    out = _zeros(*rows.shape)
    loops.pull_back(*_model(rows, cells, signs), _doubles(coefficients), out)
    return out[:, : rows.shape[1]]


def linearize(
    rows: Array, cells: Array, values: Array, weights: Array, signs: Array | None = None
) -> Linearization:
    """Return all that a Gauss-Newton step needs from one pass over the cells."""
    size, rank = rows.shape
    residuals, descent, blocks = values.astype(np.float64), _zeros(size, rank), _zeros(size, rank, rank)
    loops.linearize(*_model(rows, cells, signs), _doubles(weights), residuals, descent, blocks)
    return Linearization(residuals, descent[:, :rank], blocks[:, :, :rank])


def run_bounds(cells: Array, width: int) -> Array:
    """Return where each run of cells with the same first ``width`` rows starts, and where the last ends."""
    out = np.empty(len(cells) + 2, dtype=np.intp)
    return out[: counting.run_bounds(_cells(cells), width, out) if len(cells) else 0].copy()


def totals(cells: Array, entries: Array, size: int, mode: int | None = None) -> Array:
    """Add up the cells' entries in each of their rows, or in that of one mode."""
    out, modes = np.zeros(size), (0, cells.shape[1]) if mode is None else (int(mode), int(mode) + 1)
    counting.totals(_cells(cells), _doubles(entries), *modes, out)
    return out


def counts(positions: Array, shape: tuple[int, ...]) -> list[Array]:
    """Count the cells in each slice of each mode."""
    starts = np.cumsum([0, *shape])
    counting.counts(_cells(positions), starts, out := np.zeros(starts[-1], dtype=np.int64))
    return np.split(out, starts[1:-1])


def neighbour_sums(cells: Array, marks: Array) -> Array:
    """Add up, for each row, the marks of all rows of its cells."""
    counting.neighbour_sums(_cells(cells), _doubles(marks), out := np.zeros(len(marks)))
    return out


def look_up(positions: Array, tables: list[Array]) -> Array:
    """Replace each position by its entry in the table of its mode."""
    starts, out = np.cumsum([0, *map(len, tables)]), np.empty(positions.shape, dtype=np.int32)
    counting.look_up(_cells(positions), starts, np.concatenate(tables), out)
    return out


def contract(
    table: Array, cells: Array, fibres: Array, weights: Array, mode: int, values: Array, valued: int
) -> Array:
    """Add each cell's weight, times the product of its other rows of ``table``, to its row in ``mode``.

    The first ``valued`` columns are also multiplied by the cell's value. ``fibres`` bounds runs of cells that
    differ only in their last row.
    """
    out, cells = _zeros(*table.shape, lanes=WIDE_LANES), _cells(cells)
    (mask := np.zeros(out.shape[1]))[:valued] = 1
    loops.contract(
        padded(table, WIDE_LANES), cells, fibres, _doubles(weights), _doubles(values), mask, mode, out
    )
    return out[:, : table.shape[1]]


def gram(matrix: Any) -> Array:
    """Return a sparse matrix times its transpose, dense. SciPy's sparse result takes far longer."""
    columns, out = matrix.tocsc(), np.zeros((matrix.shape[0], matrix.shape[0]))
    loops.gram(columns.indptr.astype(np.intp), columns.indices.astype(np.intp), _doubles(columns.data), out)
    return out


def kalman_filter(correlations: Array, values: Array, share: float) -> tuple[Array, Array, float, float]:
    """Return the mean and variance of a chain's signal at each value, given the values up to there.

    Then come the quadratic form of the values and the log determinant, in their correlation matrix.
    """
    means, variances = np.empty((2, len(values)))
    totals = loops.kalman_filter(_doubles(correlations), _doubles(values), float(share), means, variances)
    return means, variances, totals[0], totals[1]


def autoregress(correlations: Array, sorting: Array, draws: Array) -> None:
    """Give white ``draws``, in place, these correlations with the row that comes before in ``sorting``."""
    loops.autoregress(_doubles(correlations), sorting, draws)


@cache
def _places_in_triangle(rank: int) -> Array:
    first, second = np.triu_indices(rank)
    places = np.empty((rank, rank), dtype=np.intp)
    places[first, second] = places[second, first] = np.arange(len(first))
    return places


def moments(rows: Array, spreads: Array | None = None) -> Array:
    """Return each row u, then the upper triangle of uuᵀ plus its covariance if that is given, then zeros."""
    out = _zeros(len(rows), rows.shape[1] * (rows.shape[1] + 3) // 2, lanes=WIDE_LANES)
    block_loops.moments(_dense(rows), _dense(np.zeros((0, 0, 0)) if spreads is None else spreads), out)
    return out


def unpacked(triangles: Array, rank: int) -> Array:
    """Return the symmetric blocks with these upper triangles."""
    return triangles.take(_places_in_triangle(rank), axis=1)


def row_blocks(rows: Array, cells: Array, weights: Array, signs: Array | None = None) -> Array:
    """Return the (rows, rank, rank) diagonal blocks of JᵀWJ."""
    return linearize(rows, cells, np.zeros(len(cells)), weights, signs).blocks


def normal_product(
    rows: Array, cells: Array, weights: Array, direction: Array, signs: Array | None = None
) -> Array:
    """Return JᵀWJ·direction, for one direction (rows, rank) or for k of them (rows, rank, k)."""
    rows, signs, cells = _model(rows, cells, signs)
    out, wide = _zeros(*direction.shape), padded(direction)
    if direction.ndim == 2:
        loops.normal_product(rows, signs, cells, _doubles(weights), wide, out)
    else:
        for batch in batches(len(cells)):
            changes = push_forward(rows, cells[batch], wide, signs) * weights[batch, None]
            loops.pull_many(rows, signs, cells[batch], changes, out)
    return out[..., : direction.shape[-1]]


def normal_columns(
    rows: Array,
    cells: Array,
    weights: Array,
    signs: Array | None = None,
    *,
    first: int = 0,
    blocks: Array | None = None,
) -> Array:
    """Return the dense columns of JᵀWJ from row ``first`` on, with ``blocks`` on the diagonal if given.

    No cell may use two of the rows before ``first``.
    """
    size, rank = rows.shape
    kept = size - first
    out = _zeros(size, kept, rank, rank)
    loops.couplings(*_model(rows, cells, signs), _doubles(weights), out)
    columns = np.ascontiguousarray(out[..., :rank].transpose(0, 2, 1, 3))
    square = columns[first:].reshape(kept * rank, kept * rank)
    square += square.T.copy()
    blocks = row_blocks(rows, cells, weights, signs) if blocks is None else blocks
    columns[np.arange(first, size), :, np.arange(kept), :] = blocks[first:]
    return columns.reshape(size * rank, kept * rank)


def block_forms(rows: Array, cells: Array, blocks: Array, signs: Array | None = None) -> Array:
    """Return the (n, order) terms of diag(J B Jᵀ) for a block-diagonal B, one for each row of a cell.

    A row that a cell uses more than once has its whole term in its first mode, and zero in the others.
    """
    out = np.empty(cells.shape)
    loops.block_forms(*_model(rows, cells, signs), padded(blocks), out)
    return out


def as_block_grid(matrix: Array, rank: int) -> Array:
    """Lay out a dense matrix over all parameters as :func:`coupling_forms` reads it."""
    size = len(matrix) // rank
    return padded(matrix.reshape(size, rank, size, rank).transpose(0, 2, 1, 3))


def coupling_forms(rows: Array, cells: Array, grid: Array, signs: Array | None = None) -> Array:
    """Return diag(J C Jᵀ) for a symmetric C without its diagonal blocks."""
    out = np.empty(len(cells))
    loops.coupling_forms(*_model(rows, cells, signs), _doubles(grid), out)
    return out


def effective_counts(
    rows: Array, cells: Array, weights: Array, inverse_blocks: Array, signs: Array | None = None
) -> Array:
    """Return (Σa²)²/Σa⁴ for each parameter, where a is a cell's influence on it through its row's block."""
    squares, fourths = _zeros(*rows.shape), _zeros(*rows.shape)
    inverse_blocks = padded(inverse_blocks)
    loops.influence_moments(*_model(rows, cells, signs), _doubles(weights), inverse_blocks, squares, fourths)
    return np.divide(squares**2, fourths, out=np.ones_like(squares), where=fourths > 0)[:, : rows.shape[1]]


def inverse_roots(blocks: Array, shift: Array) -> Array:
    """Return R with RᵀR the inverse of each block plus its row of the positive diagonal ``shift``."""
    out = np.zeros(blocks.shape)
    block_loops.inverse_roots(_dense(blocks), _dense(shift), out)
    return out


def squares(roots: Array) -> Array:
    """Return RᵀR for each of those R."""
    if roots.shape[1] > _SMALL_BLOCK:
        return roots.mT @ roots
    block_loops.squares(roots, out := np.zeros(roots.shape))
    return out


def inverse_blocks(blocks: Array, shift: Array) -> Array:
    """Return the inverse of each block plus its row of the positive diagonal ``shift``."""
    return squares(inverse_roots(blocks, shift))


def jitter(blocks: Array) -> Array:
    """Return a diagonal that makes JᵀWJ safely invertible, and is too small to matter otherwise."""
    block_loops.jitter(_dense(blocks), out := np.empty(blocks.shape[:2]))
    return out


def with_prior(blocks: Array, precision: Array, stiffness: Array) -> tuple[Array, Array, Array, float]:
    """Add multiples of a precision. Return the sums, their jitter, and inverses with a log determinant."""
    ridged, shift, roots = np.empty(blocks.shape), np.empty(blocks.shape[:2]), np.zeros(blocks.shape)
    total = block_loops.with_prior(_dense(blocks), _dense(precision), _dense(stiffness), ridged, shift, roots)
    return ridged, shift, squares(roots), total


def times_blocks(blocks: Array, rows: Array) -> Array:
    """Multiply each row by its block."""
    block_loops.times(_dense(blocks), _dense(rows), out := np.empty(rows.shape))
    return out


def scatter(rows: Array, spreads: Array, ones: Array, stiffness: Array) -> tuple[Array, Array, float]:
    """Return the mean of uncertain rows and one more at zero, their scatter, and the mean's worth in rows."""
    mean, out = np.zeros(rows.shape[1]), np.zeros(spreads.shape[1:])
    return mean, out, block_loops.scatter(*map(_dense, (rows, spreads, ones, stiffness)), mean, out)
