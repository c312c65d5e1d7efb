"""A formula on a Dask DataFrame. X and y are both made from each partition, so their rows cannot come apart.

The coding is planned on a sample in memory. If it depends on a category's levels, the sample has a row for each.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from fastlinreg._data.formula.design import Design
from fastlinreg._data.formula.parsing import Parsed
from fastlinreg._data.formula.planning import Survey
from fastlinreg._data.formula.table import Table
from fastlinreg._data.frame import Assembled
from fastlinreg._data.partitions import stand_in
from fastlinreg._data.products import Product
from fastlinreg._data.refusals import NoWeightError
from fastlinreg._runtime.pool import one_thread
from fastlinreg._types import Array, Data

_SAMPLED_ROWS = 8  # from each partition, beside those that bring a level
_TELLING_ROWS = 10_000  # A partition this long shows whether text has nearly a level for each row.
_CANNOT_LEARN = (
    "and a Dask partition has only some. Compute the statistic first, as in I(x - mean), give poly raw=True, or give "
    "a spline its knots, lower_bound and upper_bound."
)

Counter = Callable[[Survey], Array]


def survey_partitions(parsed: Parsed, frame: Data, counted: Counter) -> Survey:
    """Return the survey of a sample, whose rows all count. Plain columns need no sample."""
    survey = Survey(parsed, Table(stand_in(frame, "The frame")), _CANNOT_LEARN)
    has_objects = np.dtype(object) in set(frame.dtypes)  # whose kind shows only in their values
    if has_objects or any(factor.code for factor in parsed.factors):
        ends = frame.partitions[sorted({0, frame.npartitions - 1})]
        survey = Survey(parsed, Table(_sample(parsed, ends, counted)), _CANNOT_LEARN)
        if survey.values.table.length and not survey.levelled:
            return survey
    elif not survey.levelled:
        return survey
    if not len(sample := _sample(parsed, frame, counted)):
        raise NoWeightError("There are no rows to fit: none were given, or each was omitted or has a weight of zero.")
    return Survey(parsed, Table(sample), _CANNOT_LEARN)


def _sample(parsed: Parsed, frame: Data, counted: Counter) -> Any:
    task = functools.partial(_sampled_rows, parsed, counted)
    return frame.map_partitions(task, meta=stand_in(frame, "The frame"), enforce_metadata=False).compute()


def _sampled_rows(parsed: Parsed, counted: Counter, partition: Any) -> Any:
    if not len(partition):
        return partition
    with one_thread():
        survey = Survey(parsed, Table(partition), _CANNOT_LEARN)
        survey.check_text(whole=len(partition) >= _TELLING_ROWS)
        rows = np.flatnonzero(counted(survey))
        numbers = (survey.values.category(k).groups.numbers[rows] for k in survey.levelled)
        firsts = [rows[np.unique(own, return_index=True)[1]] for own in numbers]
    return partition.iloc[np.unique(np.concatenate([rows[:: len(rows) // _SAMPLED_ROWS + 1], *firsts]))]


def lazily(design: Design, side: str, frame: Data, sample: Data) -> Data:
    """Return the design's "X", "y" or "absorb" as a Dask DataFrame or Series."""
    meta = _made(design, side, None, sample).iloc[:0]
    task = functools.partial(_made, design, side, meta)
    return frame.map_partitions(task, meta=meta, enforce_metadata=False)


def _made(design: Design, side: str, meta: Any, partition: Any) -> Any:
    if meta is not None and not len(partition):
        return meta
    with one_thread():
        values = design.on(partition)
        made = design.X(values, fitting=True) if side == "X" else getattr(design, side)(values)

    def indexed(column: Data) -> Any:
        if type(column) is Product:  # Objects tell the fit that the partitions may hold more than numbers.
            return pd.Series(np.full(len(partition), None), copy=False)
        return pd.Series(getattr(column, "array", column), copy=False)

    if not isinstance(made, Assembled):
        return indexed(made).set_axis(partition.index)
    if meta is not None and any(type(column) is Product for column in made.columns.each):
        return made  # Only the fit reads this partition, and pandas would need each column written out.
    table = pd.DataFrame(dict(enumerate(map(indexed, made.columns.each))), pd.RangeIndex(len(partition)), copy=False)
    table.columns, table.index = made.columns.labels, partition.index
    return table
