"""Recognise objects of optional libraries, without importing the libraries."""

import sys


def is_instance(data: object, module: str, *names: str) -> bool:
    """Say whether `data` is of one of the named classes; never so if `module` is not loaded."""
    return any(isinstance(data, getattr(sys.modules.get(module), name, ())) for name in names)
