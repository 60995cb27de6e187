"""The paper's model: a symmetric low-rank tensor, sampled at random, with uneven noise."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tcbook import kernels
from tcbook.data.observations import Observations
from tcbook.paper.symmetric import Seed, all_cells, as_cells, as_factors, checked_rate

# Each law has mean 0 and variance 1, and is sub-Gaussian as Assumption 2 asks.
NOISE_LAWS: dict[str, Callable[[np.random.Generator, int], NDArray]] = {
    "gaussian": lambda rng, count: rng.standard_normal(count),
    "uniform": lambda rng, count: rng.uniform(-np.sqrt(3), np.sqrt(3), count),
    "skewed": lambda rng, count: np.where(rng.random(count) < 0.1, 3, -1 / 3),
}


class Model:
    """The truth behind an experiment: equations (P1) and (P2), with the noise of section 3.4.

    Its ``cells``, (N, 3), are all those with i <= j <= k, and ``variances``, (N,), holds the noise
    variance of each. So a model, unlike a fit, takes memory of order d**3.

    Parameters
    ----------
    factors : array_like, (d, r)
        The true factors, one to a column.
    sampling_rate : float
        The probability p with which each distinct cell is observed (Assumption P1).
    sigma : float
        The noise level. The variances of the distinct cells add up to ``sigma**2 * d**3 / 6``.
    beta : float
        A cell's variance is proportional to a uniform draw to the power `beta`; 0 makes them equal.
    noise : {"gaussian", "uniform", "skewed"}
        The law of the noise. "skewed" takes two values, the positive one with probability 0.1.
    rng : int or numpy.random.Generator
        Draws the variances.

    Examples
    --------
    >>> from tcbook import paper
    >>> model = paper.Model([[1.0], [2.0]], sampling_rate=1, sigma=0)
    >>> model.sample(rng=0).values
    array([1., 2., 4., 8.])
    """

    def __init__(
        self,
        factors: ArrayLike,
        *,
        sampling_rate: float = 0.2,
        sigma: float = 0.1,
        beta: float = 0.0,
        noise: str = "gaussian",
        rng: Seed = 0,
    ) -> None:
        if not (0 <= sigma < np.inf and 0 <= beta < np.inf):
            raise ValueError(f"sigma and beta must be finite and not negative; got {sigma} and {beta}.")
        if noise not in NOISE_LAWS:
            raise ValueError(f"noise must be one of {', '.join(NOISE_LAWS)}; got {noise!r}.")
        self.factors = as_factors(factors)
        self.size, self.rank = self.factors.shape
        self.sampling_rate = checked_rate(sampling_rate)
        self.sigma, self.noise = sigma, noise
        self.cells = all_cells(self.size)
        draws = np.random.default_rng(rng).random(len(self.cells))
        shares = (draws / draws.max()) ** beta  # the division keeps a large beta from underflowing
        self.variances = sigma**2 * self.size**3 / 6 * shares / shares.sum()

    @classmethod
    def random(
        cls,
        size: int,
        rank: int,
        *,
        sampling_rate: float = 0.2,
        sigma: float = 0.1,
        beta: float = 0.0,
        noise: str = "gaussian",
        rng: Seed = 0,
    ) -> Model:
        """Draw a model whose factors have independent standard normal entries (section 3.4).

        Parameters
        ----------
        size, rank : int
            The dimension d and the rank r.
        sampling_rate, sigma, beta, noise : optional
            As for `Model`.
        rng : int or numpy.random.Generator
            Draws the factor and the variances.

        Returns
        -------
        Model
            The truth.

        Examples
        --------
        >>> from tcbook import paper
        >>> paper.Model.random(20, 2, beta=5).factors[:2].round(2)
        array([[ 0.13, -0.13],
               [ 0.64,  0.1 ]])
        """
        rng = np.random.default_rng(rng)
        factors = rng.standard_normal((size, rank))
        return cls(factors, sampling_rate=sampling_rate, sigma=sigma, beta=beta, noise=noise, rng=rng)

    def entries(self, index: ArrayLike) -> NDArray:
        """Evaluate the true tensor (P1) at an (m, 3) index.

        Parameters
        ----------
        index : array_like, (m, 3)
            The cells.

        Returns
        -------
        ndarray
            Of shape (m,).

        Examples
        --------
        >>> from tcbook import paper
        >>> paper.Model([[1.0], [2.0]]).entries([[1, 0, 1]])
        array([4.])
        """
        return kernels.evaluate(self.factors, as_cells(index, self.size))

    def sample(self, rng: Seed = 0) -> Observations:
        """Draw the observed cells and their noise: one data set (P2).

        Parameters
        ----------
        rng : int or numpy.random.Generator
            Draws the cells and the noise.

        Returns
        -------
        Observations
            Each observed cell once, with i <= j <= k.

        Examples
        --------
        >>> from tcbook import paper
        >>> paper.Model.random(20, 2).sample(rng=1)
        Observations(310 values, shape=(20, 20, 20), symmetric=((0, 1, 2),))
        """
        # A child stream, so that the seed which drew the variances can be used here as well.
        (rng,) = np.random.default_rng(rng).spawn(1)
        seen = np.flatnonzero(rng.random(len(self.cells)) < self.sampling_rate)
        cells = self.cells[seen]
        noise = np.sqrt(self.variances[seen]) * NOISE_LAWS[self.noise](rng, len(seen))
        values = kernels.evaluate(self.factors, cells) + noise
        return Observations(cells, values, (self.size,) * 3, symmetric=True)


class Incoherence(NamedTuple):
    """The smallest constants with which (P11) and (P12) hold.

    Parameters
    ----------
    mu0 : float
        The largest squared entry of the tensor over the mean squared entry (P12a).
    mu1 : float
        The same ratio for the spikiest factor (P12b).
    mu2 : float
        d times the largest squared cosine between two factors (P12c); 0 at rank 1.
    kappa : float
        The strongest component's strength over the weakest one's (P11).

    Examples
    --------
    >>> from tcbook import paper
    >>> paper.incoherence([[2.0], [0.0]]).mu1
    2.0
    """

    mu0: float
    mu1: float
    mu2: float
    kappa: float


def incoherence(factors: ArrayLike) -> Incoherence:
    """Measure how well factors meet Assumption P3: equations (P10) to (P12).

    Parameters
    ----------
    factors : array_like, (d, r)

    Returns
    -------
    Incoherence
        The four constants.

    Examples
    --------
    >>> from tcbook import paper
    >>> paper.incoherence([[1.0], [-1.0], [1.0], [1.0]])
    Incoherence(mu0=1.0, mu1=1.0, mu2=0.0, kappa=1.0)
    """
    factors = as_factors(factors)
    size = len(factors)
    norms = np.linalg.norm(factors, axis=0)
    units = factors / norms
    largest_entry = max(np.abs((factors * row) @ factors.T).max() for row in factors)
    return Incoherence(
        mu0=float(size**3 * largest_entry**2 / np.sum((factors.T @ factors) ** 3)),
        mu1=float(size * np.max(units**2)),
        mu2=float(size * np.max(np.triu(units.T @ units, 1) ** 2)),
        kappa=float((norms.max() / norms.min()) ** 3),
    )


def entry_strength(factors: ArrayLike, index: ArrayLike) -> NDArray:
    """Compute the left side of (P21): how strongly each entry responds to the factors.

    Parameters
    ----------
    factors : array_like, (d, r)
    index : array_like, (m, 3)

    Returns
    -------
    ndarray, (m,)
        Between 0 and 3. The theory leaves out entries whose strength is near 0.

    Examples
    --------
    >>> from tcbook import paper
    >>> paper.entry_strength([[1.0], [0.1]], [[0, 0, 0], [1, 1, 1]])
    array([3.  , 0.03])
    """
    factors = as_factors(factors)
    cells = as_cells(index, len(factors))
    pairs = (factors[cells[:, a]] * factors[cells[:, b]] for a, b in [(1, 2), (0, 2), (0, 1)])
    # By Cauchy-Schwarz, the longest row of the lift pairs a row of the factors with itself.
    longest = np.linalg.norm(factors**2, axis=1).max()
    return np.sum([np.linalg.norm(pair, axis=1) for pair in pairs], axis=0) / longest
