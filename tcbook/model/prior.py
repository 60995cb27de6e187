"""What is believed of a factor's rows before their own cells are seen: that they come from one Gaussian."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from tcbook import kernels
from tcbook.model.layout import Layout
from tcbook.model.order import Order

Array = np.ndarray
_SCALE_UPDATES = 3  # each improves a bound that is valid throughout, and later ones change little


class Prior(NamedTuple):
    """Each group's mean and precision, the ``covariance`` that its rows show, and their cost.

    The cost is minus twice the logarithm of the rows' density.
    """

    mean: Array
    precision: Array
    covariance: Array
    cost: float

    @classmethod
    def ridge(cls, layout: Layout, rows: Array) -> Prior:
        """Independent entries around zero, of the size that gives data of unit size."""
        lengths, rank, groups = np.array(layout.lengths), rows.shape[1], len(layout.groups)
        imbalance = lengths.mean() / math.exp(np.log(lengths).mean())
        precision = imbalance * rank ** (1 / layout.order)
        blocks = np.tile(precision * np.eye(rank), (groups, 1, 1))
        covariance = (layout.by_group(rows**2) / layout.sizes[:, None])[:, :, None] * np.eye(rank)
        return cls(np.zeros((groups, rank)), blocks, covariance, precision * float(np.vdot(rows, rows)))

    @classmethod
    def learned(cls, layout: Layout, rows: Array, spreads: Array, orders: tuple[Order, ...] = ()) -> Prior:
        """Learn the mean and covariance from rows that are themselves uncertain, by ``spreads``.

        Both are integrated out under a normal-Wishart law, so the cost pays for them too. That law is worth
        one row at zero for the mean, and one row for each component towards a diagonal covariance. Its
        diagonal is learned, which leaves no unit in the prior. Along an ordered mode, the rows are first made
        independent of their neighbours.
        """
        rank, sizes = rows.shape[1], layout.sizes[:, None]
        found, linked = [], {order.mode: order for order in orders}
        for group in layout.groups:
            white, ones = rows[group.rows], (stiffness := np.ones(group.size))
            if order := linked.get(group.modes[0]):
                white, ones, stiffness = order.whitening @ white, order.whitening @ ones, order.stiffness
            found.append(kernels.scatter(white, spreads[group.rows], ones, stiffness))
        mean, scatter, worth = map(np.array, zip(*found, strict=True))
        lengths = np.sqrt(scatter.diagonal(0, 1, 2)) + 1e-100
        units, typical = lengths[:, :, None] * lengths[:, None, :], rank / sizes
        scatter, scales = scatter / units, typical * np.ones(rank)
        for _ in range(_SCALE_UPDATES):
            unexplained = 1 / kernels.inverse_blocks(scatter, scales).diagonal(0, 1, 2) - scales
            scales = typical * np.maximum(unexplained, 1e-10)
        roots = kernels.inverse_roots(scatter, scales)
        cost = (
            (2 * sizes * np.log(lengths) - rank * np.log(scales)).sum()
            - 2 * ((sizes + rank) * np.log(roots.diagonal(0, 1, 2))).sum()
            + rank * (np.log(worth).sum() + sum(order.log_determinant for order in orders))
            + sum(_constant(group.size, rank) for group in layout.groups)
        )
        units /= (sizes + rank)[:, :, None]
        covariance = (scatter + scales[:, :, None] * np.eye(rank)) * units
        return cls(mean, kernels.squares(roots) / units, covariance, float(cost))


@lru_cache
def _constant(size: int, rank: int) -> float:
    degrees = np.arange(1, rank + 1) / 2
    return size * rank * math.log(math.pi) - 2 * np.sum(gammaln(degrees + size / 2) - gammaln(degrees))
