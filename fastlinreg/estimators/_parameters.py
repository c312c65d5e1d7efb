"""Rules for the values of constructor parameters. Each estimator lists its own in one table."""

import math
import numbers
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Rule(NamedTuple):
    wanted: str
    accepts: Callable[[Any], bool]

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(f"{self.wanted} or {other.wanted}", lambda value: self.accepts(value) or other.accepts(value))


class InvalidParameterError(ValueError, TypeError):
    """Both kinds at once, as scikit-learn's is, so that either handler catches it."""


def number(least: float = 0, most: float = math.inf) -> Rule:
    wanted = f"a finite number, {least} or more" if most == math.inf else f"a number from {least} to {most}"
    return Rule(
        wanted,
        lambda value: (
            isinstance(value, float | numbers.Real) and least <= float(value) <= min(most, sys.float_info.max)
        ),
    )


def integer(least: float = -math.inf) -> Rule:
    wanted = "an integer" if least == -math.inf else f"an integer, {least} or more"
    return Rule(wanted, lambda value: isinstance(value, int | np.integer) and int(value) >= least)


def one_of(*names: str) -> Rule:
    return Rule(f"one of {', '.join(map(repr, names))}", lambda value: isinstance(value, str) and value in names)


NONE = Rule("None", lambda value: value is None)
FLAG = Rule("True or False", lambda value: value is True or value is False or isinstance(value, np.bool_))
ARRAY = Rule("an array", lambda value: hasattr(value, "__len__") and not isinstance(value, str | dict))
RANDOM_STATE = NONE | integer(0) | Rule("a RandomState", lambda value: isinstance(value, np.random.RandomState))


def check_parameters(estimator: object, rules: dict[str, Rule]) -> None:
    for name, (wanted, accepts) in rules.items():
        if not accepts(value := getattr(estimator, name)):
            raise InvalidParameterError(
                f"The {name!r} parameter of {type(estimator).__name__} must be {wanted}. Got {value!r} instead."
            )
