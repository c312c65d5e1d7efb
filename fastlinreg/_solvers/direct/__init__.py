"""Least squares and ridge from a factor of X'X or XX', and the variants that follow from that factor."""
