"""New components from a spectral method: Algorithms 2 and 3 of the paper, for any order and symmetry.

Each factor's subspace comes from an unfolding. Projected on these, the data is a small dense core, whose
strongest rank-one terms are the components.
"""

import itertools
import math

import numpy as np

from tcbook import kernels, progress
from tcbook.kernels import spectral
from tcbook.model.cp import Model
from tcbook.model.problem import Problem
from tcbook.solve.fitted import standard_signs

Array = np.ndarray
_LARGEST_CORE_SLICE = 128
_POWER_SWEEPS = 8


def new_components(problem: Problem, residuals: Array, count: int, rng: np.random.Generator) -> Model:
    """Return up to ``count`` components that explain ``residuals``; fewer if the core would be large."""
    layout = problem.layout
    width = max(2, min(count, int(_LARGEST_CORE_SLICE ** (1 / (layout.order - 1)))))
    values = _tamed(problem, residuals)
    subspaces, core = _project(problem, values, width, rng)
    rows = np.empty((layout.size, min(count, width)))
    for column in rows.T:
        vectors, core = _peel(core, rng)
        for group in layout.groups:
            column[group.rows] = subspaces[group.modes[0]] @ vectors[group.modes[0]]
    return _scaled_to_fit(problem, rows * np.sqrt(problem.noise.levels)[:, None], residuals)


def random_components(problem: Problem, residuals: Array, count: int, rng: np.random.Generator) -> Model:
    """Return random components that together are as large as ``residuals``."""
    layout = problem.layout
    rows = rng.standard_normal((layout.size, count)) * np.sqrt(problem.noise.levels)[:, None]
    size = math.sqrt(np.mean(problem.weights * residuals**2) / count)
    return _signed(problem, rows, size * layout.strengths(rows) * rng.choice([-1.0, 1.0], count))


def made_nonnegative(problem: Problem, model: Model) -> Model:
    """Keep the larger part of each bounded column, positive or negative, as its positive part."""
    rows = model.rows * problem.layout.by_row(standard_signs(problem, model))
    if carrier := problem.sign_carrier:
        rows[carrier.rows] *= model.signs
    return Model(np.maximum(rows, problem.floors), np.ones(model.rank))


def _tamed(problem: Problem, residuals: Array) -> Array:
    """Clip the values, since in a sparse tensor a few large ones would lead the eigenvectors."""
    values = residuals * np.sqrt(problem.weights)
    limit = math.sqrt(values @ values / len(values)) or 1.0
    cells_per_parameter = len(values) / problem.layout.size
    wanted = math.sqrt(max(problem.layout.lengths))
    limit *= max(1.0, cells_per_parameter / (20 * wanted))
    return np.clip(values / limit, -1, 1, out=values)


def _project(problem: Problem, values: Array, width: int, rng: np.random.Generator) -> tuple[list, Array]:
    """Return each mode's subspace and the core."""
    layout = problem.layout
    lengths, groups = layout.lengths, tuple(group.modes for group in layout.groups)
    starts = np.array([layout.group(mode).rows.start for mode in range(layout.order)], dtype=np.int32)
    index = problem.cells - starts
    subspaces: list = [None] * layout.order
    # The longest mode has the weakest Gram matrix. Unless shared, it is read off the projected data.
    for group in layout.groups[1 if layout.eliminated else 0 :]:
        progress.tick()
        matrix = spectral.unfolding(index, values, tuple(lengths), groups, group.modes)
        rate = min(len(values) / math.prod(lengths), 1.0)
        subspace = spectral.leading_subspace(matrix, width, rate, rng)
        for mode in group.modes:
            subspaces[mode] = subspace

    lead = layout.groups[0].modes[0]
    others = [mode for mode in range(layout.order) if mode != lead]
    widths = [subspaces[mode].shape[1] for mode in others]
    # A model with one component for each choice of basis vectors has the projection as its gradient.
    choices = dict(zip(others, np.indices(widths).reshape(len(others), -1), strict=True))
    stack = [
        np.ones((lengths[mode], math.prod(widths))) if mode == lead else subspaces[mode][:, choices[mode]]
        for mode in range(layout.order)
    ]
    offsets = np.cumsum([0, *lengths], dtype=np.int32)
    if len(groups) < layout.order:
        values = values * spectral.mirror_counts(index, groups)
    index += offsets[:-1]
    projected = kernels.pull_back(np.vstack(stack), index, values)[offsets[lead] : offsets[lead + 1]]
    if layout.eliminated:
        subspaces[lead] = np.linalg.svd(projected, full_matrices=False)[0]
    core = np.moveaxis((subspaces[lead].T @ projected).reshape(-1, *widths), 0, lead)
    for modes in groups:
        for place in range(1, len(modes)):  # averaging over these swaps averages over all permutations
            core = np.mean([core.swapaxes(mode, modes[place]) for mode in modes[: place + 1]], axis=0)
    return subspaces, core


def _peel(core: Array, rng: np.random.Generator) -> tuple[list[Array], Array]:
    """Find a strong rank-one term by power iteration; return its vectors and the core without it."""
    largest = np.unravel_index(np.abs(core).argmax(), core.shape)
    vectors = [0.1 * rng.standard_normal(size) / size for size in core.shape]
    for vector, place in zip(vectors, largest, strict=True):
        vector[place] = 1
    size = 0.0
    for _, mode in itertools.product(range(_POWER_SWEEPS), range(core.ndim)):
        image = core
        for vector in vectors[:mode:-1]:
            image = image @ vector
        for vector in vectors[:mode]:
            image = vector @ image.reshape(len(vector), -1)
        size = math.sqrt(image @ image)
        if size > 0:
            vectors[mode] = image / size
    return vectors, core - size * math.prod(np.ix_(*vectors))


def _scaled_to_fit(problem: Problem, rows: Array, residuals: Array) -> Model:
    """Give the components their least-squares weights."""
    rows = problem.layout.unit_columns(rows)
    moments, rank = kernels.moments(rows), rows.shape[1]
    sums = moments[problem.layout.group(0).rows] * problem.contract(moments, 0, residuals, rank)
    products, gram = sums[:, :rank].sum(axis=0), kernels.unpacked(sums[:, rank:], rank).sum(axis=0)
    lengths = np.sqrt(np.diag(gram)) + 1e-150
    sizes = np.linalg.lstsq(gram / np.outer(lengths, lengths), products / lengths, rcond=1e-3)[0]
    # Beside a far stronger one, a component is only the pattern of that one's holes. It must wait its turn.
    credible = np.abs(sizes) >= np.abs(sizes).max() / 4
    return _signed(problem, rows[:, credible], (sizes / lengths)[credible])


def _signed(problem: Problem, rows: Array, weights: Array) -> Model:
    layout = problem.layout
    rows, signs = layout.with_strengths(rows, np.abs(weights)), np.where(weights < 0, -1.0, 1.0)
    if problem.nonnegative:
        return made_nonnegative(problem, Model(rows, signs))
    for group in layout.groups:
        if len(group.modes) % 2:
            rows[group.rows] *= signs
            return Model(rows, np.ones_like(signs))
    return Model(rows, signs)
