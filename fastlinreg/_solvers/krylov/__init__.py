"""Least squares and ridge by iteration, with no Gram matrix."""
