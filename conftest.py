"""The names that the docstring examples take for granted, as the book's reference states them."""

import numpy as np
import pytest

import tcbook


@pytest.fixture(autouse=True, scope="session")
def _example_names(doctest_namespace: dict[str, object]) -> None:
    truth = tcbook.simulate.Design((12, 10, 8), rank=2, sampling_rate=0.5).draw(rng=0)
    doctest_namespace.update(np=np, tcbook=tcbook, truth=truth, fit=tcbook.complete(truth.observations))
