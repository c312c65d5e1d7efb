"""The lasso, the elastic net and LARS. Their loops are numba's, so this is imported only when needed."""
