from . import reference
from ._models.least_squares import ols, ridge
from ._models.lstsq import lstsq
from ._results.fit import Fit, LeastSquaresFit, RidgeFit
from ._runtime.config import show_config
from .estimators.least_squares import LinearRegression, Ridge

__version__: str

__all__ = [
    "Fit",
    "LeastSquaresFit",
    "LinearRegression",
    "Ridge",
    "RidgeFit",
    "lstsq",
    "ols",
    "reference",
    "ridge",
    "show_config",
]
