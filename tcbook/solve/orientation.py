"""The factors of a matrix can turn against each other without changing a cell. The SVD picks one turn."""

from typing import Any

import numpy as np

from tcbook.model.cp import Model
from tcbook.solve.solution import Solution


def oriented(solution: Solution, *, in_noise_units: bool = False) -> Solution:
    """Return a matrix's fit with orthogonal columns, strongest first, and any other fit as it is."""
    problem, (rows, signs) = solution.problem, solution.model
    if not (problem.can_turn and solution.rank):
        return solution
    layout = problem.layout
    scales = (layout.counts > 0) / np.sqrt(problem.noise.levels if in_noise_units else 1)
    roots: list[Any] = [
        np.linalg.qr((scales[:, None] * rows)[group.rows], mode="r") for group in layout.groups
    ]
    core = roots[0] * signs @ roots[-1].T
    if len(roots) == 1:
        values, vectors = np.linalg.eigh(core)
        order = np.argsort(-np.abs(values))
        values, partners = values[order], [roots[0].T @ vectors[:, order]]
    else:
        left, values, right = np.linalg.svd(core, full_matrices=False)
        partners = [roots[1].T @ right.T, roots[0].T @ left]
    kept = np.abs(values) > 1e-13 * np.abs(values).max()
    turns = [signs[:, None] * each[:, kept] / np.sqrt(np.abs(values[kept])) for each in partners]
    pairs = list(zip(layout.groups, turns, strict=True))
    return solution.moved(
        Model(np.vstack([rows[group.rows] @ turn for group, turn in pairs]), np.sign(values[kept])),
        np.vstack([turn.T @ solution.spreads[group.rows] @ turn for group, turn in pairs]),
    )
