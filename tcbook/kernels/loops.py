"""The compiled loops over observed cells. Call them through :mod:`tcbook.kernels`, which pads and checks.

``rows`` is the stacked factor matrix, padded with zero columns to a multiple of the lane count, and
``cells`` holds the row numbers of each cell. The *partial* of a cell in one of its modes is the derivative
of its value in that row: the product of its other rows. Results are added to the arrays passed in.
"""

from typing import Any

import numpy as np

from tcbook.kernels.compiling import loop, step
from tcbook.kernels.lanes import LANES, WIDE_LANES, load, load_wide, spread, spread_wide, store, total

Array = np.ndarray


@step
def _add(array: Array, offset: int, lanes: Any) -> None:
    store(array, offset, load(array, offset) + lanes)


@step
def _partials(rows: Array, signs: Array, cells: Array, n: int, out: Array) -> float:
    """Write the partials of cell ``n`` to ``out``, and return its value."""
    order, width = cells.shape[1], rows.shape[1]
    value = spread(0.0)
    for c in range(0, width, LANES):
        before = load(signs, c)
        if order == 3:  # the usual order: unrolled, it runs twice as fast
            first = load(rows, cells[n, 0] * width + c)
            second = load(rows, cells[n, 1] * width + c)
            third = load(rows, cells[n, 2] * width + c) * before
            store(out, c, second * third)
            store(out, width + c, first * third)
            before = first * second * before
            store(out, 2 * width + c, before)
            value = value + first * second * third
            continue
        for m in range(order):
            store(out, m * width + c, before)
            before = before * load(rows, cells[n, m] * width + c)
        value = value + before
        after = spread(1.0)
        for m in range(order - 1, 0, -1):
            after = after * load(rows, cells[n, m] * width + c)
            store(out, (m - 1) * width + c, load(out, (m - 1) * width + c) * after)
    return total(value)


@step
def _merge_repeats(cells: Array, n: int, partials: Array) -> None:
    """Give a row that a symmetric cell uses twice its whole derivative, in the first of its modes."""
    width = partials.shape[1]
    if cells.shape[1] == 3 and cells[n, 0] != cells[n, 1] != cells[n, 2] != cells[n, 0]:
        return
    for m in range(1, cells.shape[1]):
        for earlier in range(m):
            if cells[n, earlier] == cells[n, m]:
                for c in range(0, width, LANES):
                    _add(partials, earlier * width + c, load(partials, m * width + c))
                    store(partials, m * width + c, spread(0.0))


@step
def _scatter(cells: Array, n: int, partials: Array, scale: float, out: Array) -> None:
    width = partials.shape[1]
    for c in range(0, width, LANES):
        for m in range(cells.shape[1]):
            _add(out, cells[n, m] * width + c, spread(scale) * load(partials, m * width + c))


@step
def _add_outer(partials: Array, m: int, k: int, rank: int, scale: float, out: Array, block: int) -> None:
    width = partials.shape[1]
    for c in range(0, width, LANES):
        right = spread(scale) * load(partials, k * width + c)
        for a in range(rank):
            _add(out, (block * rank + a) * width + c, spread(partials[m, a]) * right)


@step
def _times_block(partials: Array, m: int, rank: int, blocks: Array, block: int, c: int) -> Any:
    result = spread(0.0)
    for a in range(rank):
        result = result + spread(partials[m, a]) * load(blocks, (block * rank + a) * partials.shape[1] + c)
    return result


@step
def _form(partials: Array, m: int, k: int, rank: int, blocks: Array, block: int) -> Any:
    width = partials.shape[1]
    result = spread(0.0)
    for c in range(0, width, LANES):
        result = result + _times_block(partials, m, rank, blocks, block, c) * load(partials, k * width + c)
    return result


@loop
def evaluate(rows: Array, signs: Array, cells: Array, out: Array) -> None:
    width = rows.shape[1]
    for n in range(len(cells)):
        value = spread(0.0)
        for c in range(0, width, LANES):
            # A loop over two or three rows would cost more than its work.
            product = (
                load(signs, c) * load(rows, cells[n, 0] * width + c) * load(rows, cells[n, 1] * width + c)
            )
            if cells.shape[1] == 3:
                value = value + product * load(rows, cells[n, 2] * width + c)
                continue
            for m in range(2, cells.shape[1]):
                product = product * load(rows, cells[n, m] * width + c)
            value = value + product
        out[n] = total(value)


@loop
def product_variances(squares: Array, variances: Array, cells: Array, out: Array) -> None:
    width = squares.shape[1]
    for n in range(len(cells)):
        found = spread(0.0)
        for c in range(0, width, LANES):
            # The terms with so many variances, kept apart: a difference of sums would lose the small ones.
            none, one, several = spread(1.0), spread(0.0), spread(0.0)
            for m in range(cells.shape[1]):
                square, variance = (
                    load(squares, cells[n, m] * width + c),
                    load(variances, cells[n, m] * width + c),
                )
                several = several * (square + variance) + one * variance
                one, none = one * square + none * variance, none * square
            found = found + several
        out[n] = total(found)


@loop
def pull_back(rows: Array, signs: Array, cells: Array, coefficients: Array, out: Array) -> None:
    partials = np.empty((cells.shape[1], rows.shape[1]))
    for n in range(len(cells)):
        _partials(rows, signs, cells, n, partials)
        _scatter(cells, n, partials, coefficients[n], out)


@loop
def linearize(
    rows: Array, signs: Array, cells: Array, weights: Array, residuals: Array, out: Array, blocks: Array
) -> None:
    """``residuals`` comes in holding the data."""
    partials = np.empty((cells.shape[1], rows.shape[1]))
    for n in range(len(cells)):
        residuals[n] -= _partials(rows, signs, cells, n, partials)
        _merge_repeats(cells, n, partials)
        _scatter(cells, n, partials, weights[n] * residuals[n], out)
        for m in range(cells.shape[1]):
            _add_outer(partials, m, m, blocks.shape[1], weights[n], blocks, cells[n, m])


@step
def _contract_columns(
    table: Array,
    cells: Array,
    fibres: Array,
    weights: Array,
    values: Array,
    mask: Any,
    mode: int,
    c: int,
    out: Array,
) -> None:
    """The cells of a fibre share all rows but the last, so each costs one multiplication a column."""
    last, width = cells.shape[1] - 1, table.shape[1]
    for fibre in range(len(fibres) - 1):
        first, stop = fibres[fibre], fibres[fibre + 1]
        shared, along = spread_wide(1.0), spread_wide(0.0)
        for m in range(last):
            if m != mode:
                shared = shared * load_wide(table, cells[first, m] * width + c)
        if mode == last:
            for n in range(np.uintp(first), np.uintp(stop)):
                place = cells[n, last] * width + c
                store(out, place, load_wide(out, place) + _scale(weights[n], values[n], mask) * shared)
        else:
            for n in range(np.uintp(first), np.uintp(stop)):
                along = along + _scale(weights[n], values[n], mask) * load_wide(
                    table, cells[n, last] * width + c
                )
            place = cells[first, mode] * width + c
            store(out, place, load_wide(out, place) + along * shared)


@step
def _scale(weight: float, value: float, mask: Any) -> Any:
    if mask is None:
        return spread_wide(weight)
    return spread_wide(weight) * mask[0] + spread_wide(weight * value) * mask[1]


@loop
def contract(
    table: Array,
    cells: Array,
    fibres: Array,
    weights: Array,
    values: Array,
    valued: Array,
    mode: int,
    out: Array,
) -> None:
    """``valued`` is 1 in the leading columns, whose terms are multiplied by the values, and 0 in the rest."""
    for c in range(
        0, table.shape[1], WIDE_LANES
    ):  # outermost, so that these columns stay in the nearest cache
        if valued[c]:
            mask = load_wide(valued, c)
            masks = spread_wide(1.0) + spread_wide(-1.0) * mask, mask
            _contract_columns(table, cells, fibres, weights, values, masks, mode, c, out)
        else:
            _contract_columns(table, cells, fibres, weights, values, None, mode, c, out)


@loop
def gram(bounds: Array, places: Array, entries: Array, out: Array) -> None:
    """A sparse matrix, stored by columns, times its transpose."""
    for column in range(len(bounds) - 1):
        for a in range(bounds[column], bounds[column + 1]):
            for b in range(bounds[column], bounds[column + 1]):
                out[places[a], places[b]] += entries[a] * entries[b]


@loop
def kalman_filter(
    correlations: Array, values: Array, share: float, means: Array, variances: Array
) -> tuple[float, float]:
    """Track an autoregression of variance ``share`` under white noise that makes up the rest of 1."""
    mean, variance, squares, log_determinant, product = 0.0, share, 0.0, 0.0, 1.0
    for n in range(len(values)):
        mean, variance = correlations[n] * mean, share + correlations[n] ** 2 * (variance - share)
        surprise, expected = values[n] - mean, variance + 1 - share
        squares, gain, product = squares + surprise**2 / expected, variance / expected, product * expected
        if product < 1e-100:  # a logarithm for each value would take most of the time
            log_determinant, product = log_determinant + np.log(product), 1.0
        mean, variance = mean + gain * surprise, variance * (1 - gain)
        means[n], variances[n] = mean, variance
    return squares, log_determinant + np.log(product)


@loop
def autoregress(correlations: Array, sorting: Array, draws: Array) -> None:
    for n in range(1, len(sorting)):
        own, last, fresh = draws[sorting[n]], draws[sorting[n - 1]], np.sqrt(1 - correlations[n] ** 2)
        for c in range(len(own)):
            own[c] = correlations[n] * last[c] + fresh * own[c]


@loop
def normal_product(
    rows: Array, signs: Array, cells: Array, weights: Array, direction: Array, out: Array
) -> None:
    width = rows.shape[1]
    partials = np.empty((cells.shape[1], width))
    for n in range(len(cells)):
        _partials(rows, signs, cells, n, partials)
        change = spread(0.0)
        for c in range(0, width, LANES):
            for m in range(cells.shape[1]):
                change = change + load(partials, m * width + c) * load(direction, cells[n, m] * width + c)
        _scatter(cells, n, partials, weights[n] * total(change), out)


@loop
def couplings(rows: Array, signs: Array, cells: Array, weights: Array, out: Array) -> None:
    """Blocks between two modes of a cell, each pair once, with the later row second."""
    partials = np.empty((cells.shape[1], rows.shape[1]))
    kept, rank = out.shape[1], out.shape[2]
    first = len(rows) - kept
    for n in range(len(cells)):
        _partials(rows, signs, cells, n, partials)
        for m in range(1, cells.shape[1]):
            for k in range(m):
                low, high = (k, m) if cells[n, k] <= cells[n, m] else (m, k)
                if cells[n, low] != cells[n, high]:
                    block = cells[n, low] * kept + cells[n, high] - first
                    _add_outer(partials, low, high, rank, weights[n], out, block)


@loop
def block_forms(rows: Array, signs: Array, cells: Array, blocks: Array, out: Array) -> None:
    partials = np.empty((cells.shape[1], rows.shape[1]))
    for n in range(len(cells)):
        _partials(rows, signs, cells, n, partials)
        _merge_repeats(cells, n, partials)
        for m in range(cells.shape[1]):
            out[n, m] = total(_form(partials, m, m, blocks.shape[1], blocks, cells[n, m]))


@loop
def coupling_forms(rows: Array, signs: Array, cells: Array, blocks: Array, out: Array) -> None:
    partials = np.empty((cells.shape[1], rows.shape[1]))
    for n in range(len(cells)):
        _partials(rows, signs, cells, n, partials)
        form = spread(0.0)
        for m in range(1, cells.shape[1]):
            for k in range(m):
                if cells[n, k] != cells[n, m]:
                    block = cells[n, k] * len(rows) + cells[n, m]
                    form = form + _form(partials, k, m, blocks.shape[2], blocks, block)
        out[n] = 2 * total(form)


@loop
def push_many(rows: Array, signs: Array, cells: Array, directions: Array, out: Array) -> None:
    partials = np.empty((cells.shape[1], rows.shape[1]))
    rank, count = directions.shape[1], directions.shape[2]
    for n in range(len(cells)):
        _partials(rows, signs, cells, n, partials)
        for m in range(cells.shape[1]):
            start = cells[n, m] * rank * count
            for c in range(0, count, LANES):
                change = load(out, n * count + c)
                for a in range(rank):
                    change = change + spread(partials[m, a]) * load(directions, start + a * count + c)
                store(out, n * count + c, change)


@loop
def pull_many(rows: Array, signs: Array, cells: Array, coefficients: Array, out: Array) -> None:
    partials = np.empty((cells.shape[1], rows.shape[1]))
    rank, count = out.shape[1], out.shape[2]
    for n in range(len(cells)):
        _partials(rows, signs, cells, n, partials)
        for m in range(cells.shape[1]):
            for a in range(rank):
                start, partial = (cells[n, m] * rank + a) * count, spread(partials[m, a])
                for c in range(0, count, LANES):
                    _add(out, start + c, partial * load(coefficients, n * count + c))


@loop
def influence_moments(
    rows: Array, signs: Array, cells: Array, weights: Array, blocks: Array, squares: Array, fourths: Array
) -> None:
    width, rank = rows.shape[1], blocks.shape[1]
    partials = np.empty((cells.shape[1], width))
    for n in range(len(cells)):
        _partials(rows, signs, cells, n, partials)
        _merge_repeats(cells, n, partials)
        for m in range(cells.shape[1]):
            for c in range(0, width, LANES):
                influence = _times_block(partials, m, rank, blocks, cells[n, m], c)
                square = influence * influence * spread(weights[n])
                _add(squares, cells[n, m] * width + c, square)
                _add(fourths, cells[n, m] * width + c, square * square)
