"""Core consistency: how nearly the best Tucker core for a fit's factors is diagonal."""

import math

import numpy as np
from scipy.sparse import csr_array, linalg

from tcbook.solve.solution import Solution

Array = np.ndarray
_MOST_ENTRIES = 20_000_000  # in the products of rows that are kept for the fibres
_LEAST_CELLS = 3  # for each entry of the core


def core_consistency(solution: Solution) -> float:
    """Return Bro and Kiers's measure, from the observed cells: 1 at best, or NaN for few or a matrix."""
    problem, rank, order = solution.problem, solution.rank, solution.problem.layout.order
    layout, (rows, signs) = problem.layout, solution.balanced().model
    factors = [rows[layout.group(mode).rows] for mode in range(order)]
    bases = [np.linalg.svd(factor, full_matrices=False)[0] for factor in factors]
    shape = [basis.shape[1] for basis in bases]
    fibres = np.repeat(np.arange(len(problem.fibres) - 1), np.diff(problem.fibres))
    chosen = np.random.default_rng(0).permutation(fibres[-1] + 1) < _MOST_ENTRIES // math.prod(shape[:-1])
    if rank == 0 or order == 2 or (used := chosen[fibres]).sum() < _LEAST_CELLS * math.prod(shape):
        return math.nan
    places = problem.cells - [layout.group(mode).rows.start for mode in range(order)]
    products = np.ones((chosen.sum(), 1))
    for basis, place in zip(bases[:-1], places[problem.fibres[:-1][chosen]].T, strict=False):
        products = (products[:, :, None] * basis[place][:, None]).reshape(len(products), -1)
    roots, owners = np.sqrt(problem.weights[used]), (np.cumsum(chosen) - 1)[fibres[used]]
    last = roots[:, None] * bases[-1][places[used, -1]]
    by_fibre = csr_array((np.ones(len(owners)), (owners, np.arange(len(owners)))))
    operator = linalg.LinearOperator(
        (len(roots), math.prod(shape)),
        lambda core: np.vecdot((products @ core.reshape(-1, shape[-1]))[owners], last),
        lambda errors: (products.T @ (by_fibre @ (errors[:, None] * last))).ravel(),
        dtype=float,
    )
    core = linalg.lsqr(operator, roots * solution.residuals[used], atol=1e-5, btol=1e-5, iter_lim=200)[
        0
    ].reshape(shape)
    # That was the change in the core. A mode with fewer slices than components also blurs the fit's own.
    own = np.zeros([rank] * order)
    own[(np.arange(rank),) * order] = signs
    blurred = own
    for factor, basis in zip(factors, bases, strict=True):
        inverse = np.linalg.pinv(factor)
        core, blurred = (
            np.tensordot(core, inverse @ basis, (0, 1)),
            np.tensordot(blurred, inverse @ factor, (0, 1)),
        )
    return float(1 - np.sum((core + blurred - own) ** 2) / rank)
