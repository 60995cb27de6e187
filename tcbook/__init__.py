"""Low-rank tensor completion with error bars on every cell and factor."""

import importlib
from types import ModuleType

from tcbook.comparison import RankComparison, compare_ranks
from tcbook.completion import Completion
from tcbook.data.observations import Observations
from tcbook.diagnostics import Outliers, Projection, Residuals, Slices
from tcbook.estimate import Estimate, Interval, Prediction
from tcbook.fitting import complete, load
from tcbook.select.search import RankCurve
from tcbook.summary import Summary

__version__ = "0.5.0"
__all__ = [
    "Completion",
    "Estimate",
    "Interval",
    "Observations",
    "Outliers",
    "Prediction",
    "Projection",
    "RankComparison",
    "RankCurve",
    "Residuals",
    "Slices",
    "Summary",
    "compare_ranks",
    "complete",
    "load",
]


def __getattr__(name: str) -> ModuleType:
    # These bring in Matplotlib and joblib, which would double the time of `import tcbook`.
    if name in ("paper", "plot", "simulate"):
        return importlib.import_module(f"tcbook.{name}")
    raise AttributeError(f"module 'tcbook' has no attribute {name!r}")
