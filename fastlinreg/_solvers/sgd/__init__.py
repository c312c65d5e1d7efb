"""Stochastic gradient descent. Its loops are numba's, so this is imported only when needed."""
