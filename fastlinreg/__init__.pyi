from . import reference
from ._models.least_squares import ols, ridge
from ._results.fit import Fit, LeastSquaresFit, RidgeFit
from ._runtime.config import show_config

__version__: str

__all__ = [
    "Fit",
    "LeastSquaresFit",
    "RidgeFit",
    "ols",
    "reference",
    "ridge",
    "show_config",
]
