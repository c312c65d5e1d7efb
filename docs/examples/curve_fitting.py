"""Fit a spline to noisy points, with the number of knots chosen by BIC, and check its residuals.

Give a file name to save the pictures there: `python curve_fitting.py curve.png`.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from sklearn.preprocessing import SplineTransformer

from fastlinreg import ols, plot

rng = np.random.default_rng(0)
x = rng.uniform(0, 10, 300)
y = np.exp(-x / 5) * np.sin(2 * x) + rng.normal(0, 0.1, len(x))

fits = {knots: ols(x, y, basis=SplineTransformer(knots, include_bias=False)) for knots in range(3, 21)}
knots = min(fits, key=lambda knots: fits[knots].bic)
fit = fits[knots]
low, high = fit.confidence_interval([5.0])[0]
print(
    f"BIC chose {knots} knots. The noise is about {fit.sigma:.3f}, and the mean at x = 5 is in [{low:.3f}, {high:.3f}]."
)

figure, (left, middle, right) = plt.subplots(1, 3, figsize=(13, 3.8), layout="constrained")
plot.fitted_curve(fit, x, y, ax=left)
plot.residuals(fit, x, y, ax=middle)
plot.normal_quantiles(fit, x, y, ax=right)
if len(sys.argv) > 1:
    figure.savefig(sys.argv[1], dpi=80)
plt.close(figure)
