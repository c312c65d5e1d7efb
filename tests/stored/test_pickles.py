"""What users stored with a release must open whole in every later one.

Never regenerate a sample. For a new format or a new kind of object, add a file.
"""

import pickle
import pickletools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.problems import plain

import fastlinreg
from fastlinreg._results.storage import FORMAT_VERSION

X = pd.DataFrame(np.cos(np.arange(60.0) ** 2).reshape(20, 3), columns=list("abc"))
y = np.sin(np.arange(20.0))
WIDE = np.cos(np.arange(1400.0) ** 2).reshape(20, 70)
LABELS = list("ab" * 10)
ONES = pd.DataFrame(np.c_[np.ones(20), X])
GAPS = np.where(np.eye(20, 2), np.nan, np.c_[y, y**2])
MIXED = X.assign(zone=LABELS, year=2020 + np.arange(20) % 3)
DATED = MIXED.assign(y=y).set_axis(pd.date_range("2024-01-01", periods=20, tz="UTC", name="day"))
FORMULA = "y ~ center(a) * zone + bs(np.exp(b), df=3) + poly(c, 2) + C(year, Sum)"
TEXT = X.assign(d=list("pqrs" * 5))
DECAY = {"halflife": 6, "nan_policy": "omit"}
LEVELS = {"categorical_features": "from_dtype"}

# Each maker is given its X.
MAKERS = {
    "ols": (X, lambda X: fastlinreg.ols(X, y, sample_weight=np.arange(20))),
    "ols-wide": (WIDE, lambda X: fastlinreg.ols(X, y)),
    "ridge-fit": (X, lambda X: fastlinreg.ridge(X, np.c_[y, y**2], [1.0, 2.0])),
    "LinearRegression": (X, lambda X: fastlinreg.LinearRegression().fit(X, y)),
    "LinearRegression-wide": (WIDE, lambda X: fastlinreg.LinearRegression().fit(X, y)),
    "LinearRegression-positive": (X, lambda X: fastlinreg.LinearRegression(positive=True).fit(X, y)),
    "lasso-fit": (X, lambda X: fastlinreg.lasso(X, y, 0.01, l1_ratio=0.8)),
    "Lasso": (X, lambda X: fastlinreg.Lasso(0.01, penalty_factor=[0, 1, 2]).fit(X, y)),
    "ElasticNet": (X, lambda X: fastlinreg.ElasticNet(0.01).fit(X, np.c_[y, y**2])),
    "iterative-fit": (X, lambda X: fastlinreg.ols(X, y, solver="cg")),
    "SGDRegressor": (X, lambda X: fastlinreg.SGDRegressor(eta0=0.1, shuffle=False, average=True).partial_fit(X, y)),
    "LassoCV": (X, lambda X: fastlinreg.LassoCV(alphas=5, alpha_rule="1se").fit(X, y)),
    "ElasticNetCV": (X, lambda X: fastlinreg.ElasticNetCV(alphas=5, l1_ratio=[0.5, 1]).fit(X, y)),
    "RidgeCV": (X, lambda X: fastlinreg.RidgeCV(store_cv_results=True).fit(X, y)),
    "ols-cluster": (X, lambda X: fastlinreg.ols(X, y, cov_type="cluster", groups=np.arange(20) % 7, use_t=False)),
    "ols-two-ways": (X, lambda X: fastlinreg.ols(X, y, cov_type="cluster", groups=np.divmod(np.arange(20), 4))),
    "ols-hac": (X, lambda X: fastlinreg.ols(X, y, cov_type="HAC", times=np.arange(20) // 2)),
    "iv-formula": (DATED, lambda X: fastlinreg.iv("y ~ a | zone | b ~ c + C(year)", X, cov_type="HC1")),
    "BayesianRidge": (X, lambda X: fastlinreg.BayesianRidge(noise_precision=2, prior_precision=3).fit(X, y)),
    "HuberRegressor": (X, lambda X: fastlinreg.HuberRegressor(tol=0).fit(X, y)),
    "Lars": (X, lambda X: fastlinreg.Lars().fit(X, y)),
    "LassoLars": (X, lambda X: fastlinreg.LassoLars(0.01).fit(X, y)),
    "Ridge": (X, lambda X: fastlinreg.Ridge(3.0, solver="lsqr").fit(X, y)),
    "RidgeClassifier": (X, lambda X: fastlinreg.RidgeClassifier(class_weight={"a": 2}).fit(X, LABELS)),
    "RidgeClassifierCV": (X, lambda X: fastlinreg.RidgeClassifierCV().fit(X, np.c_[y > 0, y > 0.5])),
    "NormalEquations": (X, lambda X: fastlinreg.NormalEquations().update(X[:7], y[:7], 2).update(X[7:], y[7:])),
    "stacked-fit": (WIDE.reshape(10, 20, 7), lambda X: fastlinreg.ols(X, np.tile(y, (10, 1)), statistics=True)),
    "grouped-fit": (X, lambda X: fastlinreg.grouped_ols(X, y, LABELS, statistics=True, residuals=True)),
    "rolling-fit": (X, lambda X: fastlinreg.rolling_ols(X, y, 8, alpha=0.5, statistics=True)),
    "ols-gaps": (X, lambda X: fastlinreg.ols(X, GAPS, cov_type="HC1", nan_policy="omit")),
    "ols-own-constant": (ONES, lambda X: fastlinreg.ols(X, y, fit_intercept=False)),
    "grouped-gaps": (X, lambda X: fastlinreg.grouped_ols(X, GAPS, LABELS, statistics=True, nan_policy="omit")),
    "NormalEquations-gaps": (X, lambda X: fastlinreg.NormalEquations().update(X, GAPS, nan_policy="omit")),
    "ols-categories": (MIXED, lambda X: fastlinreg.ols(X, y)),
    "ols-formula": (DATED, lambda X: fastlinreg.ols(FORMULA, X, cov_type="HC1")),
    "ridge-formula-effects": (DATED, lambda X: fastlinreg.ridge("y ~ a + I(b > 0) | zone:year", X)),
    "grouped-formula": (DATED, lambda X: fastlinreg.grouped_ols("y ~ a + C(year)", X, "zone")),
    "grouped-effects": (DATED, lambda X: fastlinreg.grouped_ols("y ~ a + b | year", X, "zone", statistics=True)),
    "rolling-formula": (DATED, lambda X: fastlinreg.rolling_ols("y ~ a + zone", X, 8)),
    "rolling-halflife": (X, lambda X: fastlinreg.rolling_ols(X, GAPS, None, **DECAY, statistics=True)),
    "grouped-unidentified": (ONES, lambda X: fastlinreg.grouped_ols(X, y, LABELS, min_periods=5)),
    "Ridge-streamed": (X, lambda X: fastlinreg.Ridge(3.0).partial_fit(X[:7], y[:7]).partial_fit(X[7:], y[7:])),
    "NormalEquations-levels": (TEXT, lambda X: fastlinreg.NormalEquations().update(X[:2], y[:2]).update(X[2:], y[2:])),
    "LinearRegression-levels": (TEXT, lambda X: fastlinreg.LinearRegression(**LEVELS).fit(X, y)),
}
SAMPLES = sorted(Path(__file__).parent.glob("format-*/*.pickle"))


def assert_same(got, want):
    if isinstance(want, fastlinreg.Fit | fastlinreg.NormalEquations) or hasattr(want, "get_params"):
        assert type(got) is type(want)
        assert_same(got.__getstate__(), want.__getstate__())
    elif isinstance(want, dict):
        assert got.keys() == want.keys()
        for name in want.keys() - {"rcond", "method", "n_iter", "n_iter_"}:  # these describe the route taken
            assert_same(got[name], want[name])
    elif isinstance(want, tuple | list):
        for pair in zip(got, want, strict=True):
            assert_same(*pair)
    elif np.asarray(want).dtype.kind == "f":
        assert_allclose(got, want, atol=1e-7, strict=True)
    else:
        assert_array_equal(got, want)


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_stored_samples_open_whole(path):
    data, make = MAKERS[path.stem]
    stored, fresh = pickle.loads(path.read_bytes()), make(data)
    assert_same(stored, fresh)
    assert repr(stored)
    if isinstance(stored, fastlinreg.NormalEquations):
        stored, fresh = (
            equations.update(data, np.nan_to_num(GAPS) if np.ndim(fresh.nobs) else -y / 2).ols()
            for equations in (stored, fresh)
        )
    rows = (data, LABELS) if isinstance(stored, fastlinreg.GroupedFit) else (data,)
    if hasattr(stored, "classes_"):
        assert_array_equal(stored.predict(*rows), fresh.predict(*rows))
    else:
        assert_allclose(stored.predict(*rows), fresh.predict(*rows), atol=1e-7)


def test_a_stored_fit_takes_more_rows():
    stored = pickle.loads((Path(__file__).parent / "format-1" / "LinearRegression.pickle").read_bytes())
    assert_allclose(stored.partial_fit(X * 2, y).coef_, fastlinreg.ols(np.r_[X, X * 2], np.r_[y, y]).coef, rtol=1e-10)


@pytest.mark.parametrize("name", MAKERS)
def test_todays_format_has_a_sample_and_names_only_public_classes(name):
    assert Path(__file__).parent / f"format-{FORMAT_VERSION}" / f"{name}.pickle" in SAMPLES
    data, make = MAKERS[name]
    texts = [argument for _, argument, _ in pickletools.genops(pickle.dumps(make(data))) if isinstance(argument, str)]
    assert not [text for text in texts if text.startswith(("fastlinreg.", "formulaic", "pandas"))]


@pytest.mark.parametrize("make", [fastlinreg.ols, lambda X, y: fastlinreg.LinearRegression().fit(X, y)])
def test_a_pickle_holds_no_training_data(make):
    small, large = (len(pickle.dumps(make(*plain(n)))) for n in (100, 100_000))
    assert large < small + 50


@pytest.mark.parametrize("name", ["ols", "Ridge", "NormalEquations"])
def test_a_newer_format_is_refused(name, monkeypatch):
    data, make = MAKERS[name]
    with monkeypatch.context() as future:
        future.setattr("fastlinreg._results.storage.FORMAT_VERSION", FORMAT_VERSION + 1)
        stored = pickle.dumps(make(data))
    with pytest.raises(ValueError, match="Upgrade fastlinreg"):
        pickle.loads(stored)


def test_a_stored_summary_opens():
    stored = pickle.loads((Path(__file__).parent / "summary-0.2.0.pickle").read_bytes())
    assert str(stored) == str(fastlinreg.ols(X, y).summary())
    assert stored._repr_html_() == fastlinreg.ols(X, y).summary()._repr_html_()
