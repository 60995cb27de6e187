"""The two ways in which Numba compiles a function."""

from collections.abc import Callable
from typing import Any

import numba

step: Any = numba.njit(forceinline=True, error_model="numpy")


def loop(function: Callable[..., Any]) -> Any:
    """Compile free of the GIL and of Numba's thread pool, so that callers may fit from several threads."""
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # no folder can be written, so each process compiles anew
        return numba.njit(**options)(function)
