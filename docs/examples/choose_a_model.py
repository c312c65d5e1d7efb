"""Choose among least squares, ridge and the lasso on training rows, then report the error on test rows.

The data is the diabetes set of Efron, Hastie, Johnstone and Tibshirani (2004), with all squares and products.
Give a file name to save the pictures there: `python choose_a_model.py choice.png`.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.model_selection import KFold, cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from fastlinreg import LassoCV, LinearRegression, RidgeCV, lasso_path, plot

data = load_diabetes()
expansion = PolynomialFeatures(include_bias=False)
X, names = expansion.fit_transform(data.data), expansion.get_feature_names_out(data.feature_names)
X_train, X_test, y_train, y_test = train_test_split(X, data.target, random_state=0)

candidates = {
    "least squares": LinearRegression(),
    "ridge": make_pipeline(StandardScaler(), RidgeCV(np.geomspace(0.1, 1e4, 30))),
    "lasso": LassoCV(standardize=True),
}
# Each candidate chooses its own alpha inside each of these folds, so the comparison is fair to all three.
folds = KFold(5, shuffle=True, random_state=0)
errors = {
    name: -cross_val_score(model, X_train, y_train, cv=folds, scoring="neg_mean_squared_error").mean()
    for name, model in candidates.items()
}
for name, error in errors.items():
    print(f"{name:14} cross-validated MSE on the training rows: {error:.0f}")
best = min(errors, key=errors.__getitem__)
predictions = candidates[best].fit(X_train, y_train).predict(X_test)
print(f"Chose {best}. Its MSE on the {len(y_test)} test rows: {np.mean((y_test - predictions) ** 2):.0f}")

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
plot.validation_curve(candidates["lasso"].fit(X_train, y_train), ax=left)
alphas, coefs, _ = lasso_path(StandardScaler().fit_transform(X_train), y_train - y_train.mean(), eps=0.02)
plot.coefficient_path(alphas, coefs, names, ax=right)
if len(sys.argv) > 1:
    figure.savefig(sys.argv[1], dpi=90)
plt.close(figure)
