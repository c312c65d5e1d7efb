"""Calling a fitting function with the X, y and keywords that a formula and a frame stand for."""

import collections
import functools
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from fastlinreg._data.clusters import cluster_columns
from fastlinreg._data.formula import transforms
from fastlinreg._data.formula.table import Table
from fastlinreg._data.lazy import is_lazy, refuse_lazy
from fastlinreg._data.matrix import ArrayMatrix
from fastlinreg._data.pairing import check_pairing
from fastlinreg._data.parameters import check_flag
from fastlinreg._passes.rows import as_weights
from fastlinreg._results.fit import Fit
from fastlinreg._results.frames import index_of
from fastlinreg._results.many import GroupedFit, RollingFit
from fastlinreg._results.prediction import omits
from fastlinreg._types import Array, Data

if TYPE_CHECKING:
    from fastlinreg._data.formula.planning import Survey


_BY_ROW = ("sample_weight", "groups", "times")  # the keywords, beside absorb, that may name columns
_LOOKS_AHEAD = (
    "so each window would see later ones. Write out the arithmetic, give poly raw=True, or give a spline its knots, "
    "lower_bound and upper_bound."
)


def fit_formula[F: Fit](function: Callable[..., F], given: dict[str, Any], *, penalised: bool = False) -> F:
    """`function` calls this with its arguments. The formula may use the names that its caller can see."""
    transforms()  # explains a missing formulaic
    from fastlinreg._data.formula.parsing import parse  # these import pandas, which formulaic brings
    from fastlinreg._data.formula.planning import Survey, plan

    caller, arguments = sys._getframe(2), dict(given)
    text, frame, omit = arguments.pop("X"), arguments.pop("y"), omits(arguments["nan_policy"])
    if arguments.get("basis") is not None:
        raise TypeError("A formula takes no basis. Write the transformation in the formula.")
    if is_many := "residuals" in arguments:
        refuse_lazy(frame, "frame")
    table = Table(_stand_in(frame))
    keywords = {name: arguments[name] for name in _BY_ROW if name in arguments}
    check_pairing(frame=frame, **keywords, absorb=arguments.get("absorb"))
    named = {column for value in keywords.values() for column in table.names_in(value) or ()}
    absorbed = table.names_in(arguments.get("absorb")) or []
    parsed = parse(text, table, collections.ChainMap(caller.f_locals, caller.f_globals), absorbed, named)
    if bool(parsed.endog) != ("widths" in arguments):
        raise ValueError('A formula ends in "| endog ~ instruments" for iv, and for no other function.')
    if parsed.effects and "absorb" not in arguments:
        raise ValueError(f"{function.__name__} absorbs no fixed effects. Put them before the |, as categories in C().")
    if parsed.effects and not absorbed and arguments["absorb"] is not None:
        raise ValueError("Give the fixed effects either after | or in absorb, not in both.")
    arguments |= {name: table.named_by(value, frame if is_lazy(frame) else None) for name, value in keywords.items()}
    has_effects = bool(parsed.effects) or arguments.get("absorb") is not None
    if not parsed.has_intercept:
        arguments["fit_intercept"] = False
    centered = check_flag(arguments["fit_intercept"], "fit_intercept") or has_effects
    sides = ["X", "y", *["absorb"] * bool(parsed.effects)]

    if is_lazy(frame):
        from fastlinreg._data.formula.partitioned import lazily, survey_partitions  # imports Dask

        used = named.union(*(factor.columns for factor in parsed.factors))
        frame = frame[[label for name, label in table.labels.items() if name in used]]
        names = {name: value for name, value in keywords.items() if table.names_in(value)}
        survey = survey_partitions(parsed, frame, functools.partial(_counted, names, omit))
        design = plan(survey, None, centered=centered, penalised=penalised)
        arguments |= {side: lazily(design, side, frame, survey.values.table.frame) for side in sides}
    else:
        survey = Survey(parsed, table, _LOOKS_AHEAD if "window" in arguments else None)
        survey.check_text(whole=True)
        counted = _counted(keywords, omit, survey) if survey.levelled else None
        design, values = plan(survey, counted, centered=centered, penalised=penalised), survey.values
        arguments |= {"X": design.X(values, fitting=True), "y": design.y(values)}
        if parsed.effects:
            arguments["absorb"] = design.absorb(values)

    if parsed.endog:
        arguments["widths"] = design.stage_widths()
    fit = function(**arguments)
    groups = table.names_in(keywords["groups"]) if is_many else None
    if isinstance(fit, GroupedFit) and groups:
        design, fit._key_names = design._replace(groups=groups), tuple(groups)
    if isinstance(fit, RollingFit) and (index := index_of(frame)) is not None:
        fit._index = index
    if len(design.target_names) == 1:
        fit._target_name = design.target_names[0]
    stored = design.stored()
    for own in (fit, *(part for _, part in getattr(fit, "_parts", None) or ())):
        own._formula = stored
    return fit


def _stand_in(frame: Data) -> Data:
    if not is_lazy(frame):
        return frame
    from fastlinreg._data.partitions import stand_in  # imports Dask

    return stand_in(frame, "The frame")


def _counted(keywords: dict[str, Data], omit: bool, survey: Survey) -> Array:
    table = survey.values.table
    rows = ArrayMatrix(np.empty((table.length, 0)), "the frame")
    weights = as_weights(table.named_by(keywords.get("sample_weight")), rows)
    groups, times = (table.named_by(keywords.get(name)) for name in ("groups", "times"))
    labels = cluster_columns(groups) | cluster_columns(times=times)  # Rolling windows may have both.
    return survey.counted(None if weights is None else weights.dense()[:, 0], labels.values(), omit=omit)
