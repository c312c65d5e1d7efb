"""Estimate an effect on simulated pupils in schools. Pupils of one school share luck, so plain errors are too small."""

import numpy as np
import pandas as pd

from fastlinreg import ols

rng = np.random.default_rng(0)
school = np.repeat(np.arange(60), 50)
X = pd.DataFrame({"tutoring": school % 2, "hours": rng.gamma(4, 2, len(school))})
score = 50 + 3 * X["tutoring"] + 1.5 * X["hours"] + rng.normal(0, 4, 60)[school] + rng.normal(0, 8, len(school))

fits = {
    "nonrobust": ols(X, score),
    "HC3": ols(X, score, cov_type="HC3"),
    "cluster": ols(X, score, cov_type="cluster", groups=school),
}
print("The true effect of tutoring is 3. Its 95% intervals:")
for name, fit in fits.items():
    low, high = fit.conf_int()[0]
    print(f"  {name:10} {low:5.2f} to {high:5.2f}")
print(fits["cluster"].summary())
