"""The solvers, with a folder for each family.

The iterative ones work in standard units: weights that sum to 1, and centred columns and a centred target of
norm 1. Penalties carry the caller's units instead. So no sum overflows, and rounding has one scale.
"""
