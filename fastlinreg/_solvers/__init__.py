"""The iterative solvers. Their loops are numba's, so this package is imported only when one is needed.

All of them work in standard units: weights that sum to 1, and centred columns and a centred target of
norm 1. Penalties carry the caller's units instead. So no sum overflows, and rounding has one scale.
"""
