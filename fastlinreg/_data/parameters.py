"""Rules for the values of parameters. A function checks each as it takes it, and an estimator lists them in a table."""

import functools
import math
import numbers
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastlinreg._types import Array

NAN_POLICIES = ("raise", "omit")
_REALS, _INTEGERS = (float, int, numbers.Real), (int, np.integer)  # the built-in types are the quickest to test


class Rule(NamedTuple):
    wanted: str
    accepts: Callable[[Any], bool]

    def __or__(self, other: Rule) -> Rule:
        return Rule(f"{self.wanted} or {other.wanted}", lambda value: self.accepts(value) or other.accepts(value))

    def check(self, value: Any, name: str) -> None:
        if not self.accepts(value):
            raise InvalidParameterError(f"{name} must be {self.wanted}, not {value!r}.")


class InvalidParameterError(ValueError, TypeError):
    """Both kinds at once, as scikit-learn's is, so that either handler catches it."""


@functools.cache
def number(least: float = 0, most: float = math.inf) -> Rule:
    wanted = f"a finite number, {least} or more" if most == math.inf else f"a number from {least} to {most}"
    most = min(most, sys.float_info.max)
    return Rule(wanted, lambda value: isinstance(value, _REALS) and least <= float(value) <= most)


@functools.cache
def integer(least: float = -math.inf) -> Rule:
    wanted = "an integer" if least == -math.inf else f"an integer, {least} or more"
    return Rule(wanted, lambda value: isinstance(value, _INTEGERS) and int(value) >= least)


@functools.cache
def one_of(*names: str) -> Rule:
    return Rule(" or ".join(map(repr, names)), lambda value: isinstance(value, str) and value in names)


NONE = Rule("None", lambda value: value is None)
FLAG = Rule("True or False", lambda value: value is True or value is False or isinstance(value, np.bool_))
ARRAY = Rule("an array", lambda value: hasattr(value, "__len__") and not isinstance(value, str | dict))
RANDOM_STATE = NONE | integer(0) | Rule("a RandomState", lambda value: isinstance(value, np.random.RandomState))


def check_flag(value: object, name: str) -> bool:
    FLAG.check(value, name)
    return bool(value)


def check_number(value: Any, name: str, *, most: float = math.inf) -> float:
    number(0, most).check(value, name)
    return float(value)


def check_integer(value: Any, name: str, *, least: int) -> int:
    integer(least).check(value, name)
    return min(int(value), sys.maxsize - 1)


def check_choice(value: object, name: str, choices: tuple[str, ...]) -> None:
    one_of(*choices).check(value, name)


def check_alphas(alpha: Any, targets: int) -> Array:
    """Return one penalty for each target."""
    alphas = np.ravel(alpha)
    if alphas.dtype.kind not in "iuf":
        raise TypeError(f"alpha must be a number, or one number for each target, not {alpha!r}.")
    if alphas.size not in (1, targets):
        raise ValueError(
            f"Number of targets and number of penalties do not correspond: {alphas.size} != {targets}. "
            "Give one alpha, or a list with one for each column of y."
        )
    if not 0 <= alphas.min() <= alphas.max() < np.inf:
        raise ValueError(f"alpha must be finite and not negative, but it is {alpha}.")
    return np.full(targets, alphas, dtype=np.float64)


def check_start(start: Any, targets: int, features: int, name: str) -> Array:
    """Return starting coefficients as (targets, features)."""
    coef = np.array(start, np.float64, ndmin=1)
    if coef.size != targets * features or coef.shape[-1] != features or not np.isfinite(coef).all():
        raise ValueError(
            f"{name} must hold finite coefficients for {targets} target(s) and {features} features, "
            f"but has shape {coef.shape}."
        )
    return coef.reshape(targets, features)


def as_generator(random_state: Any) -> np.random.Generator:
    """As in scikit-learn, None draws on NumPy's global state."""
    if random_state is None or isinstance(random_state, np.random.RandomState):
        random_state = (random_state or np.random).randint(2**31)
    return np.random.default_rng(random_state)
