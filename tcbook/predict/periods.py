"""The lag at which a mode's slices repeat, if there is one."""

import numpy as np

Array = np.ndarray


def find_period(distances: Array, places: Array) -> tuple[int, float]:
    """Return the lag at which slices are closest, beside other lags, and by how many standard errors.

    It must fit three times. ``distances`` holds the logarithms for all pairs of slices, whose ``places`` are
    whole numbers.
    """
    if (most := min(int(np.ptp(places) + 1) // 3, len(places) // 2)) < 2:
        return 0, 0.0
    lags, periods = np.clip(places - places[:, None], 0, most + 2).astype(int), np.arange(2, most + 1)
    rows, columns = np.nonzero((lags > 0) & (lags <= most + 1))

    def by_lag(entries: Array) -> np.ma.MaskedArray:
        table = np.ma.array(np.zeros((len(places), most + 2)), mask=True)
        table[rows, lags[rows, columns]] = entries[rows, columns]
        return table

    # A smooth cycle shows against half its lag, once each slice's mean distance is taken out.
    pairs = ~np.eye(len(places), dtype=bool)
    own = np.mean(distances, axis=1, where=pairs)
    table, halves = by_lag(centred := distances - own - own[:, None]), periods // 2
    means, variances = table.mean(axis=0), np.var(centred, where=pairs) / np.maximum(table.count(axis=0), 1)
    smooth = (means[halves] - means[periods]) / np.sqrt(variances[halves] + variances[periods] + 1e-24)

    # A sharp one shows against the lags on either side, even in a trend.
    table = by_lag(distances)
    gains = (table[:, periods - 1] + table[:, periods + 1]) / 2 - table[:, periods]
    sharp = gains.sum(axis=0) / np.sqrt(np.sum(gains**2, axis=0) + 1e-24)
    means = np.ma.exp(table).mean(axis=0).filled(np.inf)
    depths = np.maximum(smooth.filled(0), sharp.filled(0) * (means[periods] < means[periods - 1]))
    # Multiples of the period dip too, so take the bottom of the first deep dip.
    first = periods[np.argmax(depths >= 0.7 * depths.max())]
    return int(first + means[first : min(first + first // 2, most + 1)].argmin()), float(depths.max())
