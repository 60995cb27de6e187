"""What is believed of a factor's rows before their own cells are seen: that they come from one Gaussian."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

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
        mean, scatter = np.empty((len(sizes), rank)), np.empty((len(sizes), rank, rank))
        worth, linked = sizes + 1.0, {order.mode: order for order in orders}
        for number, group in enumerate(layout.groups):
            white, ones, stiffness = rows[group.rows], np.ones(group.size), np.ones(group.size)
            if order := linked.get(group.modes[0]):
                white, ones, stiffness = order.whitening @ white, order.whitening @ ones, order.stiffness
            worth[number] = ones @ ones + 1
            mean[number] = ones @ white / worth[number]
            centred = white - ones[:, None] * mean[number]
            doubt = stiffness @ spreads[group.rows].reshape(group.size, -1)
            scatter[number] = centred.T @ centred + doubt.reshape(rank, rank)
        scatter += mean[:, :, None] * mean[:, None, :]
        own = np.einsum("gaa->ga", scatter)
        lengths = np.sqrt(own) + 1e-100
        units = lengths[:, :, None] * lengths[:, None, :]
        scatter, scales = scatter / units, np.tile(rank / sizes, rank)
        for update in range(_SCALE_UPDATES + 1):
            posterior = scatter + scales[:, :, None] * np.eye(rank)
            inverse = np.linalg.inv(posterior)
            if update < _SCALE_UPDATES:
                unexplained = 1 / np.einsum("gaa->ga", inverse) - scales
                scales = rank / sizes * np.maximum(unexplained, 1e-10)
        degrees = np.arange(1, rank + 1) / 2
        cost = (
            (layout.sizes + rank) @ np.linalg.slogdet(posterior)[1]
            + np.sum(2 * sizes * np.log(lengths) - rank * np.log(scales) + np.log(worth))
            + rank * sum(order.log_determinant for order in orders)
            - 2 * np.sum(gammaln(degrees + sizes / 2) - gammaln(degrees))
            + rows.size * math.log(math.pi)
        )
        units /= (sizes + rank)[:, :, None]
        return cls(mean, inverse / units, posterior * units, float(cost))
