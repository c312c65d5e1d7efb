"""Moving betas for a whole market, then Fama and MacBeth's risk premia with Newey-West errors, all in polars."""

import numpy as np
import polars as pl

import fastlinreg

FACTORS, PREMIA = ["market", "value"], np.array([0.006, 0.003])


def simulate(months: int = 480, assets: int = 300) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the factors, and a column of returns for each asset. Assets list at different times, and miss months."""
    rng = np.random.default_rng(0)
    factors = PREMIA + rng.normal(size=(months, 2)) * [0.04, 0.02]
    returns = factors @ rng.normal([[1], [0]], 0.6, (2, assets)) + rng.normal(size=(months, assets)) * 0.03
    unlisted = np.arange(months)[:, None] < rng.integers(-months, months // 2, assets)
    returns[unlisted | (rng.random(returns.shape) < 0.02)] = np.nan
    names = [f"asset_{k}" for k in range(assets)]
    return pl.DataFrame(factors, FACTORS, orient="row"), pl.DataFrame(returns, names, orient="row").fill_nan(None)


def panel_of(factors: pl.DataFrame, returns: pl.DataFrame) -> pl.DataFrame:
    """Return each month's returns beside the betas that were known a month before."""
    fit = fastlinreg.rolling_ols(factors, returns, 60, halflife=36, nan_policy="omit")
    betas = fit.to_frame().select(*FACTORS, month=pl.col("row") + 1, asset="target").fill_nan(None)
    long = returns.with_row_index("month").unpivot(index="month", variable_name="asset", value_name="excess")
    return long.cast({"month": pl.Int64}).join(betas, on=["month", "asset"]).drop_nulls().sort("month", "asset")


if __name__ == "__main__":
    factors, returns = simulate()
    panel = panel_of(factors, returns)

    monthly = fastlinreg.grouped_ols(panel[FACTORS], panel["excess"], panel["month"], min_periods=30, residuals=True)
    slopes = monthly.to_frame()[FACTORS]  # NaN wherever a month cannot identify a slope

    # A premium is the mean of its monthly slopes, which is a regression on no columns.
    means = fastlinreg.ols(np.empty((len(slopes), 0)), slopes, cov_type="HAC", maxlags=6, nan_policy="omit")
    print(means.to_frame())
    print("The factors' own means:", factors[60:].mean().to_numpy().round(4))

    panel = panel.with_columns(residual=pl.Series(monthly.residuals, nan_to_null=True))
    print(panel.tail(3))
