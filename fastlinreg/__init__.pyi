from . import jit, plot, reference
from ._api.grouped import grouped_ols
from ._api.iv import iv
from ._api.lars import lars_path
from ._api.lasso import enet_path, lasso, lasso_path
from ._api.least_squares import ols, ridge
from ._api.lstsq import lstsq
from ._api.normal_equations import NormalEquations
from ._api.ridge_path import ridge_path
from ._api.rolling import rolling_ols
from ._api.sgd import sgd
from ._results.comparison import Comparison, compare
from ._results.diagnostics import Influence, WaldTest
from ._results.fit import Fit, IterativeFit, LassoFit, LeastSquaresFit, RidgeFit, SGDFit
from ._results.instrumented import IVFit
from ._results.many import GroupedFit, RollingFit, StackedFit
from ._runtime.config import show_config
from .estimators.bayes import BayesianRidge
from .estimators.classifiers import RidgeClassifier, RidgeClassifierCV
from .estimators.elastic_net import ElasticNet, Lasso
from .estimators.huber import HuberRegressor
from .estimators.lars import Lars, LassoLars
from .estimators.lasso_cv import ElasticNetCV, LassoCV
from .estimators.least_squares import LinearRegression, Ridge
from .estimators.ridge_cv import RidgeCV
from .estimators.ridge_function import ridge_regression
from .estimators.sgd import SGDRegressor
from .kernels import get_include

__version__: str

__all__ = [
    "BayesianRidge",
    "Comparison",
    "ElasticNet",
    "ElasticNetCV",
    "Fit",
    "GroupedFit",
    "HuberRegressor",
    "IVFit",
    "Influence",
    "IterativeFit",
    "Lars",
    "Lasso",
    "LassoCV",
    "LassoFit",
    "LassoLars",
    "LeastSquaresFit",
    "LinearRegression",
    "NormalEquations",
    "Ridge",
    "RidgeCV",
    "RidgeClassifier",
    "RidgeClassifierCV",
    "RidgeFit",
    "RollingFit",
    "SGDFit",
    "SGDRegressor",
    "StackedFit",
    "WaldTest",
    "compare",
    "enet_path",
    "get_include",
    "grouped_ols",
    "iv",
    "jit",
    "lars_path",
    "lasso",
    "lasso_path",
    "lstsq",
    "ols",
    "plot",
    "reference",
    "ridge",
    "ridge_path",
    "ridge_regression",
    "rolling_ols",
    "sgd",
    "show_config",
]
