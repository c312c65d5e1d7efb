"""A race between fastlinreg and the peers that reach its answer."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

OURS = "fastlinreg"
AGREEMENT = 1e-6  # of the largest coefficient
_ROUNDS = 3

# Labels that differ only after a comma are one peer's settings, cheapest first. The first that agrees is timed.
Entrants = dict[str, Callable[[], Any]]
Judge = Callable[[Any, Any], bool]  # takes a peer's result, and ours


def fitting(model: Any, X: Any, y: Any, **options: Any) -> Callable[[], Any]:
    return lambda: model.fit(X, y, **options).coef_


def agrees(theirs: Any, ours: Any, tolerance: float = AGREEMENT) -> bool:
    theirs, ours = np.ravel(theirs), np.ravel(ours)
    return bool(theirs.shape == ours.shape and np.abs(theirs - ours).max() <= tolerance * np.abs(ours).max())


def _wait_for_idle_threads() -> None:
    """The last entrant's BLAS or OpenMP threads spin for a while, and would take a core from the next."""
    for _ in range(50):
        before = time.process_time()
        time.sleep(0.005)
        if time.process_time() - before < 0.001:
            return


def _timed(call: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def race(entrants: Entrants, seconds: float, judge: Judge = agrees) -> dict[str, float]:
    """Return the best time of each entrant that reaches our answer. They take turns, for about `seconds` in all."""
    want, best = entrants[OURS](), {OURS: np.inf}
    for label, call in entrants.items():
        if label.partition(",")[0] in {known.partition(",")[0] for known in best}:
            continue
        _wait_for_idle_threads()
        try:
            result, elapsed = _timed(call)
        except np.linalg.LinAlgError, ValueError:  # a peer that refuses the data is no rival
            continue
        if judge(result, want):
            best[label] = elapsed
    turn = seconds / _ROUNDS / len(best)
    for done in range(_ROUNDS):
        for label in best:
            if done and best[label] > max(seconds, 2 * min(best.values())):
                continue  # slow, and too far behind to matter
            _wait_for_idle_threads()
            end = time.perf_counter() + turn
            while True:
                best[label] = min(best[label], _timed(entrants[label])[1])
                if time.perf_counter() > end:
                    break
    return best


def fastest_peer(times: dict[str, float]) -> str | None:
    return min(times.keys() - {OURS}, key=times.__getitem__, default=None)
