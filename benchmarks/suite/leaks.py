"""Memory that many small fits leave behind."""

import contextlib
import gc
import resource
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import fastlinreg as flr

from . import problems

X, Y = problems.dense("20x3")
# Each call, and by what to divide the number of fits, so that the slower ones end in time.
CALLS: dict[str, tuple[Callable[[], Any], int]] = {
    "ols": (lambda: flr.ols(X, Y).predict(X), 1),
    "ridge": (lambda: flr.ridge(X, Y), 1),
    "lstsq": (lambda: flr.lstsq(X, Y), 1),
    "lasso": (lambda: flr.lasso(X, Y, 0.1), 1),
    "LinearRegression": (lambda: flr.LinearRegression().fit(X, Y).predict(X), 1),
    "refusal": (lambda: _refused(X * float("nan")), 10),
    "LassoLars": (lambda: flr.LassoLars(0.1).fit(X, Y), 10),
    "partial_fit": (lambda: flr.SGDRegressor().partial_fit(X, Y), 50),
    "RidgeCV": (lambda: flr.RidgeCV().fit(X, Y), 50),
    "HuberRegressor": (lambda: flr.HuberRegressor().fit(X, Y), 100),
}


def _refused(features: Any) -> None:
    with contextlib.suppress(ValueError):
        flr.ols(features, Y)


def resident_bytes() -> int:
    """Counts what compiled code allocates too. The peak stands in where the present size is not offered."""
    gc.collect()
    if sys.platform == "linux":
        return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


class Leaks:
    params = ((100, 1_000_000), tuple(CALLS))
    param_names = ("fits", "call")
    timeout = 600

    def track_memory_growth(self, fits: int, name: str) -> float:
        """The memory in use after the fits, over that after a tenth as many to warm up. It should be 1."""
        call, divisor = CALLS[name]
        sizes = []
        for count in (1 + fits // divisor // 10, fits // divisor):
            for _ in range(count):
                call()
            sizes.append(resident_bytes())
        return sizes[1] / sizes[0]

    track_memory_growth.unit = "ratio"  # type: ignore[attr-defined]
