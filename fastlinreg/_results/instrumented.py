"""The fit that `iv` returns."""

from typing import Any

import numpy as np

from fastlinreg._inference.gathering import from_parts
from fastlinreg._results.fit import LeastSquaresFit
from fastlinreg._results.storage import public
from fastlinreg._types import Array


@public
class IVFit(LeastSquaresFit):
    """What `iv` returns: a `LeastSquaresFit` whose terms are X's and then endog's.

    `predict`, `residuals` and the intervals take those columns as one X. The residuals, `rss` and `rsquared` use
    endog itself and not its fitted values, so R² can be negative. There is no likelihood: `llf`, `aic` and `bic` are
    NaN. `vif` describes the second stage.
    """

    @property
    @from_parts()
    def first_stage_fvalue(self) -> Array:
        """For each of endog's terms, the F statistic of the instruments in its regression on them and X.

        It uses the fit's covariance. Below about 10, the instruments are weak, and the errors are not to be trusted.
        """
        return self._for_each_target(self._first_stage[0])

    @property
    @from_parts()
    def first_stage_pvalue(self) -> Array:
        """The p-values of `first_stage_fvalue`."""
        return self._for_each_target(self._first_stage[1])

    @property
    def llf(self) -> Any:
        """NaN."""
        return self._shaped(np.full(self._target_count, np.nan))
