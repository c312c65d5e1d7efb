"""The public functions: each checks its arguments, calls a solver, and wraps the answer in a fit."""
