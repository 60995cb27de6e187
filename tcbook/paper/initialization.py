"""Algorithms P2 and P3: from the observed cells to a starting point for gradient descent."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.sparse.linalg import eigsh

from tcbook import kernels
from tcbook.data.observations import Observations
from tcbook.data.values import check_flag
from tcbook.kernels import spectral
from tcbook.paper.symmetric import Seed, as_factors, as_symmetric, check_count, multiplicity, resolve_rate

MAX_CANDIDATES = 1000
DENSE_SIZE = 128  # up to here, a full eigendecomposition costs less than Lanczos iteration


class Candidates(NamedTuple):
    """What Retrieve returns for each of L probes (Algorithm P3).

    Parameters
    ----------
    directions : ndarray, (d, L)
        Unit vectors, each a guess at the direction of a factor.
    strengths : ndarray, (L,)
        The tensor's estimated strength along each direction; never negative.
    gaps : ndarray, (L,)
        The largest singular value of the matrix (P55b) less the second largest.

    Examples
    --------
    >>> from tcbook import paper
    >>> paper.initialize(paper.Model.random(30, 2).sample(), 2).candidates.gaps[:4].round()
    array([230.,  93.,  65.,  17.])
    """

    directions: NDArray
    strengths: NDArray
    gaps: NDArray


@dataclass(frozen=True)
class Initialization:
    """A starting point, with the steps that led to it (Algorithms P2 and P3).

    Parameters
    ----------
    subspace : ndarray, (d, r)
        The leading eigenvectors of (P54).
    candidates : Candidates
        All that were drawn, which are more than `restarts` if Prune ran out.
    chosen : ndarray, (r,)
        The numbers of the candidates that Prune kept.
    factors : ndarray, (d, r)
        The starting point.

    Examples
    --------
    >>> from tcbook import paper
    >>> paper.initialize(paper.Model.random(30, 2).sample(), 2).factors[:2].round(2)
    array([[ 0.09, -0.08],
           [ 0.45,  0.05]])
    """

    subspace: NDArray
    candidates: Candidates
    chosen: NDArray
    factors: NDArray


def spectral_subspace(
    observations: Observations, rank: int, *, keep_diagonal: bool = False, rng: Seed = 0
) -> NDArray:
    """Estimate the span of the factors by the leading eigenvectors of (P54).

    Parameters
    ----------
    observations : Observations
    rank : int
    keep_diagonal : bool
        Leave in the diagonal that (P54) deletes, to see the harm that it does.
    rng : int or numpy.random.Generator
        Starts the eigensolver.

    Returns
    -------
    ndarray, (d, rank)
        An orthonormal basis.

    Examples
    --------
    >>> from tcbook import paper
    >>> model = paper.Model.random(50, 2)
    >>> inside = paper.spectral_subspace(model.sample(), 2).T @ model.factors
    >>> (np.linalg.norm(inside, axis=0) / np.linalg.norm(model.factors, axis=0)).round(2)
    array([0.98, 0.99])
    """
    observations = as_symmetric(observations)
    check_count("rank", rank, 1, observations.shape[0])
    largest = np.abs(observations.values).max()
    if largest == 0:
        raise ValueError("Every observed value is 0, so there is no factor to find.")
    matrix = spectral.unfolding(
        observations.index, observations.values / largest, observations.shape, observations.groups, (0, 1, 2)
    )
    weight = float(check_flag(keep_diagonal, "keep_diagonal"))
    return spectral.leading_subspace(matrix, rank, weight, np.random.default_rng(rng))


def retrieve(
    observations: Observations, subspace: ArrayLike, probes: ArrayLike, *, sampling_rate: float | None = None
) -> Candidates:
    """Turn each Gaussian probe into a guess at one factor: Retrieve of Algorithm P3, equation (P55).

    Parameters
    ----------
    observations : Observations
    subspace : array_like, (d, r)
        An orthonormal basis, as `spectral_subspace` gives.
    probes : array_like, (d, L)
        The vectors g, one to a column.
    sampling_rate : float, optional
        By default, the observed share of the distinct cells.

    Returns
    -------
    Candidates
        One for each probe.

    Examples
    --------
    >>> from tcbook import paper
    >>> observations = paper.Model([[3.0], [4.0]], sampling_rate=1, sigma=0).sample()
    >>> paper.retrieve(observations, [[0.6], [0.8]], [[1.0], [-2.0]]).strengths
    array([125.])
    """
    observations = as_symmetric(observations)
    size, cells = observations.shape[0], observations.index
    subspace, probes = as_factors(subspace, size), as_factors(probes, size)
    values = multiplicity(cells) * observations.values / resolve_rate(observations, sampling_rate)

    # (55b) is linear in the probe, so one product for each basis vector serves every probe.
    first, second, third = (cells[:, turn].ravel() for turn in ([0, 0, 1], [1, 2, 2], [2, 1, 0]))
    shares = np.repeat(values / 6, 3)
    halves = (
        sparse.coo_array((shares * vector[third], (first, second)), (size, size)) for vector in subspace.T
    )
    stored = (half.toarray() if size <= DENSE_SIZE else half.tocsr() for half in halves)
    products = [half + half.T for half in stored]

    directions, strengths, gaps = [], [], []
    for probe in probes.T:
        matrix = sum(weight * product for weight, product in zip(subspace.T @ probe, products, strict=True))
        eigenvalues, vectors = np.linalg.eigh(matrix) if size <= DENSE_SIZE else eigsh(matrix, 2, v0=probe)
        # The singular values of a symmetric matrix are the sizes of its eigenvalues.
        direction = vectors[:, np.abs(eigenvalues).argmax()].copy()
        runner_up, leader = np.sort(np.abs(np.append(eigenvalues, 0)))[-2:]
        strength = np.sum(values * kernels.evaluate(direction[:, None], cells))
        directions.append(-direction if strength < 0 else direction)
        strengths.append(abs(strength))
        gaps.append(leader - runner_up)
    return Candidates(np.column_stack(directions), np.array(strengths), np.array(gaps))


def prune(candidates: Candidates, rank: int, threshold: float = 0.4) -> NDArray:
    """Keep the candidate with the largest gap, discard its near copies, and repeat: Prune of Algorithm P3.

    Parameters
    ----------
    candidates : Candidates
    rank : int
    threshold : float
        A candidate is a near copy if the size of its cosine with a kept one exceeds ``1 - threshold``.

    Returns
    -------
    ndarray
        The numbers of the candidates kept: `rank` of them, or fewer if they run out.

    Examples
    --------
    >>> import numpy as np
    >>> from tcbook import paper
    >>> directions = np.array([[1.0, -1.0, 0.0], [0.0, 0.0, 1.0]])
    >>> paper.prune(paper.Candidates(directions, np.ones(3), np.array([2.0, 3.0, 1.0])), 2)
    array([1, 2])
    """
    if not 0 < threshold < 1:
        raise ValueError(f"The pruning threshold must lie strictly between 0 and 1; got {threshold}.")
    chosen: list[int] = []
    remaining = np.argsort(-candidates.gaps, kind="stable")
    while len(remaining) and len(chosen) < rank:
        best, rest = remaining[0], remaining[1:]
        chosen.append(best)
        cosines = candidates.directions[:, best] @ candidates.directions[:, rest]
        remaining = rest[np.abs(cosines) <= 1 - threshold]
    return np.array(chosen, dtype=int)


def initialize(
    observations: Observations,
    rank: int,
    *,
    sampling_rate: float | None = None,
    restarts: int | None = None,
    prune_threshold: float = 0.4,
    rng: Seed = 0,
) -> Initialization:
    """Compute the spectral starting point of Algorithms P2 and P3.

    Whenever Prune runs out of candidates, as many again are drawn.

    Parameters
    ----------
    observations, rank, sampling_rate, restarts, prune_threshold, rng
        As for `fit`.

    Returns
    -------
    Initialization
        The start, with the steps that led to it.

    Raises
    ------
    RuntimeError
        If a thousand candidates do not hold `rank` distinct directions.

    Examples
    --------
    >>> from tcbook import paper
    >>> model = paper.Model.random(50, 2)
    >>> error = paper.align(paper.initialize(model.sample(), 2).factors, model.factors).error
    >>> print(f"relative error: {np.linalg.norm(error) / np.linalg.norm(model.factors):.2f}")
    relative error: 0.20
    """
    observations = as_symmetric(observations)
    # Two streams, so that the probes do not depend on how many draws the eigensolver takes.
    solver_rng, probe_rng = np.random.default_rng(rng).spawn(2)
    subspace = spectral_subspace(observations, rank, rng=solver_rng)
    restarts = 5 * rank if restarts is None else restarts
    check_count("restarts", restarts, 1)

    def draw(count: int) -> Candidates:
        probes = probe_rng.standard_normal((count, len(subspace))).T
        return retrieve(observations, subspace, probes, sampling_rate=sampling_rate)

    candidates = draw(restarts)
    while len(chosen := prune(candidates, rank, prune_threshold)) < rank:
        drawn = len(candidates.gaps)
        if drawn >= MAX_CANDIDATES:
            raise RuntimeError(
                f"{drawn} candidates hold only {len(chosen)} distinct directions, but the rank is {rank}. "
                "The rank may be too high, a component weak, or two factors nearly parallel. "
                "Lower the rank or prune_threshold, or use tcbook.complete."
            )
        more = draw(min(drawn, MAX_CANDIDATES - drawn))
        candidates = Candidates(*(np.hstack(parts) for parts in zip(candidates, more, strict=True)))
    factors = candidates.directions[:, chosen] * np.cbrt(candidates.strengths[chosen])
    return Initialization(subspace, candidates, chosen, factors)
