"""A user's program, for `mypy --strict` against an installed package. The lazy names must keep their types."""

from typing import Any, assert_type

import numpy as np

import fastlinreg
from fastlinreg import LassoFit, LeastSquaresFit, Ridge, lasso

X, y = np.eye(3), np.ones(3)

assert_type(fastlinreg.ols(X, y), LeastSquaresFit | Any)
errors = fastlinreg.ols(X, y).stderr
assert_type(lasso(X, y, 0.1), LassoFit)
assert_type(Ridge(alpha=0.1).fit(X, y), Ridge)
assert_type(fastlinreg.__version__, str)

# Strict mypy reports an ignore that is not needed, so each of these must be an error.
fastlinreg.ols(X, y, fit_intercept="yes")  # type: ignore[arg-type]
fastlinreg.ols(X, y).no_such_result()  # type: ignore[union-attr]
fastlinreg.no_such_name()  # type: ignore[attr-defined]
