"""What the cross-validating estimators share: splits, and the routing of metadata to the splitter."""

import numbers
from collections.abc import Iterable
from typing import Any, Self

from sklearn import get_config
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from fastlinreg._data.pairing import check_pairing
from fastlinreg._data.parameters import NONE, Rule, integer
from fastlinreg._passes.rows import Rows
from fastlinreg._select.folds import Split, contiguous_splits, listed_splits, weighted_splits
from fastlinreg._types import Data
from fastlinreg.estimators._base import Linear

_DEFAULT_FOLDS = 5  # as in scikit-learn
CV = (
    NONE
    | integer(2)
    | Rule(
        "a splitter or a list of splits",
        lambda cv: not isinstance(cv, str) and (hasattr(cv, "split") or isinstance(cv, Iterable)),
    )
)


class CrossValidated(Linear):
    """A subclass's `_solve` takes the rows, a function that returns the splits, X, and the scorer's metadata."""

    cv: Any

    def fit(self, X: Data, y: Data, sample_weight: Data = None, **params: Any) -> Self:
        """Choose the penalty by cross-validation, then fit all the rows with it.

        Parameters
        ----------
        X, y, sample_weight
            As for `LinearRegression.fit`.
        **params
            `groups`, for a splitter that needs them; or, with metadata routing on, whatever the splitter or the
            scorer requests.

        Returns
        -------
        self
        """
        check_pairing(warn=True, X=X, groups=params.get("groups"))
        for_scorer = {}
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(self, "fit", sample_weight=sample_weight, **params)
            params, for_scorer = routed.splitter.split, routed.get("scorer", {}).get("score", {})
        elif unknown := sorted(params.keys() - {"groups"}):
            raise ValueError(f"Passing {unknown} to fit is only supported if enable_metadata_routing=True.")

        def splits(rows: Rows) -> list[Split]:
            return weighted_splits(rows, self._splits(rows, X, y, params))

        if params.get("groups") is not None and not hasattr(self.cv, "split"):
            raise ValueError("groups has no effect unless cv is a splitter that uses it, such as GroupKFold().")
        return self._fit_with(lambda rows: self._solve(rows, splits, X, for_scorer), X, y, sample_weight)

    def _splits(self, rows: Rows, X: Data, y: Data, params: dict[str, Any]) -> list[Split]:
        if self.cv is None or isinstance(self.cv, numbers.Integral):
            return contiguous_splits(rows.count, int(self.cv or _DEFAULT_FOLDS))
        return listed_splits(rows.count, check_cv(self.cv).split(X, y, **params))

    def _solve(self, rows: Rows, splits: Any = None, X: Data = None, for_scorer: Any = None) -> dict[str, Any]:
        raise NotImplementedError

    def get_metadata_routing(self) -> Any:
        """Route metadata from `fit` to the splitter."""
        mapping = MethodMapping().add(caller="fit", callee="split")
        return MetadataRouter(owner=self).add_self_request(self).add(splitter=self.cv, method_mapping=mapping)
