"""The pictures show the numbers that they are given."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from support.problems import plain

from fastlinreg import ElasticNetCV, RidgeCV, lars_path, plot


def test_coefficient_path_names_the_largest():
    alphas, _, coefs = lars_path(*plain(100, 14))
    names = [f"_${j}$" for j in range(14)]
    ax = plot.coefficient_path(alphas, coefs, names, ax=Figure().subplots())
    largest = abs(coefs).max(axis=1).argmax()
    assert [text.get_text() for text in ax.get_legend().get_texts()][::10] == [rf"_\${largest}\$"]
    assert_allclose(ax.lines[4].get_ydata(), coefs[largest])
    with pytest.raises(ValueError, match="each of 3 features"):
        plot.coefficient_path(alphas, coefs, "abc")


def test_validation_curves():
    X, y = plain(noise=5, targets=2)
    model = ElasticNetCV(l1_ratio=[0.5, 1]).fit(X, y[:, 0])
    ax = plot.validation_curve(model, ax=Figure().subplots())
    assert_allclose([line.get_ydata() for line in ax.lines[:2]], model.mse_path_.mean(axis=2))
    assert (ax.lines[2].get_xdata()[0], len(ax.collections)) == (model.alpha_, 2)
    model = RidgeCV([10, 0.1, 1], alpha_per_target=True).fit(X, y)
    ax = plot.validation_curve(model, target=1, ax=Figure().subplots())
    assert_allclose(ax.lines[0].get_xydata(), np.c_[[0.1, 1, 10], -model.score_path_[[1, 2, 0], 1]])
    with pytest.raises(TypeError, match="fitted"):
        plot.validation_curve(RidgeCV())
