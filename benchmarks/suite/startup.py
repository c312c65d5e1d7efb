"""The cost of a first call, in a fresh process."""


class Startup:
    def timeraw_import_scipy_linalg(self) -> str:
        """The baseline for the others: fastlinreg cannot start without it."""
        return "import scipy.linalg"

    def timeraw_import(self) -> str:
        return "import fastlinreg"

    def timeraw_first_ols(self) -> str:
        return "import fastlinreg; fastlinreg.ols([1, 2, 3], [1, 2, 4])"

    def timeraw_first_estimator(self) -> str:
        return "import fastlinreg; fastlinreg.LinearRegression().fit([[1], [2], [3]], [1, 2, 4])"

    def timeraw_first_lasso(self) -> tuple[str, str]:
        """Beyond importing numba. After the first sample, the compiled code comes from the cache."""
        return "import fastlinreg; fastlinreg.lasso([1, 2, 3], [1, 2, 4], 0.1)", "import numba"
