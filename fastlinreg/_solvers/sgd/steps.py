"""The mini-batch loops of stochastic gradient descent, over one window of rows.

A batch takes the step  w -= rate * mean(weight * loss'(x'w + b - y) * x),  and then its penalties.
Both loops keep a running weighted sum of the iterates, for averaging.
"""

import math
from typing import NamedTuple

import numpy as np

from fastlinreg._runtime import crossovers
from fastlinreg._solvers.compiled import compiled, inner, prefetch, subtract_row
from fastlinreg._types import Array

SQUARED, HUBER, INSENSITIVE, SQUARED_INSENSITIVE = range(4)
AUTO, POWER, PA1, PA2 = range(4)  # schedules
# Rows of `state`, with an entry for each feature. The sparse loop's two record when a coefficient was last updated.
COEF, COEF_SUM, GRADIENT_SUM, L1, L2 = range(5)
SUMMED_AT, SHRUNK_AT = 5, 6  # in the sparse loop
MEAN, INVERSE, ROW, CHANGE = range(5, 9)  # in the dense loop
# Entries of `scalars`. In the sparse loop a coefficient is DECAY times what is stored.
SEEN, INTERCEPT, INTERCEPT_SUM, SUM_WEIGHT, LOSS, DECAY, DECAYED_WEIGHT, SHRINKAGE = range(8)
CACHE_LINE = 64  # bytes


class StepRule(NamedTuple):
    """The rate is ``rate / (1 + rows seen / horizon) ** power``."""

    loss: int
    epsilon: float
    schedule: int
    rate: float
    horizon: float
    power: float
    batch: int
    intercept: float  # 1 to fit it, or 0
    average_from: float  # rows seen
    warm_up: float  # rows
    l1: float  # the same for every feature, except under AUTO, which uses `state`
    l2: float


@inner
def loss_and_slope(loss: int, epsilon: float, error: float) -> tuple[float, float]:
    excess = abs(error) - epsilon
    if loss == SQUARED or (loss == HUBER and excess <= 0):
        return error * error / 2, error
    if loss == HUBER:
        return epsilon * (excess + epsilon / 2), math.copysign(epsilon, error)
    if excess <= 0:
        return 0.0, 0.0
    if loss == INSENSITIVE:
        return excess, math.copysign(1.0, error)
    return excess * excess, math.copysign(2 * excess, error)


@compiled
def losses_and_slopes(loss: int, epsilon: float, errors: Array, losses: Array, slopes: Array) -> None:
    for i in range(len(errors)):
        losses[i], slopes[i] = loss_and_slope(loss, epsilon, errors[i])


@inner
def _row_step(rule: StepRule, rate: float, error: float, weight: float, square_norm: float, scalars: Array) -> float:
    """Return the multiple of the row to subtract. `rate` is already divided by the batch's size."""
    if weight == 0:
        return 0.0
    loss, slope = loss_and_slope(rule.loss, rule.epsilon, error)
    scalars[LOSS] += weight * loss
    if rule.schedule == PA2:
        return math.copysign(loss / (square_norm + 0.5 / rule.rate), error) * weight * rate / rule.rate
    if rule.schedule == PA1:
        length = min(rule.rate, loss / square_norm) if square_norm else 0.0
        return math.copysign(length, error) * weight * rate / rule.rate
    step = rate * weight * slope
    if rule.schedule == AUTO and abs(step) * (square_norm + rule.intercept) > abs(error):
        return error / (square_norm + rule.intercept)  # an outlying row may be fitted, but not overshot
    return step


@inner
def _rate(rule: StepRule, seen: float) -> float:
    age = 1 + seen / rule.horizon
    if rule.power == 0.5 or rule.power == 0.25:  # pow would cost as much as a row
        return rule.rate / math.sqrt(age if rule.power == 0.5 else math.sqrt(age))
    return rule.rate / math.pow(age, rule.power) if rule.power else rule.rate


@inner
def _close_batch(rule: StepRule, size: int, total_step: float, scalars: Array) -> float:
    """Advance the count of rows and the intercept, and return the new iterate's weight in the average."""
    scalars[SEEN] += size
    scalars[INTERCEPT] -= rule.intercept * total_step
    weight = 0.0
    if scalars[SEEN] >= rule.average_from:
        weight = float(size)
        if rule.schedule == AUTO:  # The fourth power nearly omits the warm-up, and the fourth root favours later rows.
            weight *= min(1.0, scalars[SEEN] / rule.warm_up) ** 4 * math.sqrt(math.sqrt(scalars[SEEN]))
    scalars[SUM_WEIGHT] += weight
    scalars[INTERCEPT_SUM] += weight * scalars[INTERCEPT]
    return weight


@inner
def _soft_threshold(value: float, amount: float) -> float:
    return value - max(-amount, min(amount, value))


@compiled
def dense_steps(X: Array, y: Array, weights: Array, order: Array, rule: StepRule, state: Array, scalars: Array) -> None:
    """X's rows are visited in `order`, as y and the weights already are, and used as (x - mean) * inverse."""
    features, change, row_bytes = X.shape[1], state[CHANGE], X.strides[0]
    rows_ahead = min(crossovers.SGD_ROWS_AHEAD, 1 + crossovers.SGD_PREFETCH_BYTES // row_bytes)
    for first in range(0, len(order), rule.batch):
        size, rate, total_step = min(rule.batch, len(order) - first), _rate(rule, scalars[SEEN]), 0.0
        for at in range(first, first + size):
            i, fitted, square_norm = np.uint64(order[at]), 0.0, 0.0
            coming = np.int64(X.ctypes.data) + order[min(at + rows_ahead, len(order) - 1)] * row_bytes
            for offset in range(0, min(row_bytes + CACHE_LINE - 1, crossovers.SGD_PREFETCH_BYTES), CACHE_LINE):
                prefetch(coming + offset)
            for j in range(features):
                z = (X[i, j] - state[MEAN, j]) * state[INVERSE, j]
                state[ROW, j] = z
                fitted += z * state[COEF, j]
                square_norm += z * z
            step = _row_step(rule, rate / size, fitted + scalars[INTERCEPT] - y[at], weights[at], square_norm, scalars)
            if step != 0:
                subtract_row(change, step, state, np.int64(ROW), np.int64(0), features)
            total_step += step
        weight = _close_batch(rule, size, total_step, scalars)
        if rule.schedule == AUTO:  # the penalties may be stiff in standard units, so their step is implicit
            for j in range(features):
                moved = _soft_threshold(state[COEF, j] + change[j], rate * state[L1, j])
                state[COEF, j] = moved / (1 + rate * state[L2, j])
            for j in range(features):
                state[GRADIENT_SUM, j] += weight / rate * change[j]
        else:
            decay = max(0.0, 1 - rate * rule.l2)
            for j in range(features):
                state[COEF, j] = _soft_threshold(decay * state[COEF, j] + change[j], rate * rule.l1)
        for j in range(features):
            state[COEF_SUM, j] += weight * state[COEF, j]
            change[j] = 0


@inner
def _catch_up(state: Array, j: int | np.uint64, scalars: Array) -> None:
    """Apply what has happened to a coefficient since its column was last used."""
    state[COEF_SUM, j] += state[COEF, j] * (scalars[DECAYED_WEIGHT] - state[SUMMED_AT, j])
    state[COEF, j] = _soft_threshold(state[COEF, j], scalars[SHRINKAGE] - state[SHRUNK_AT, j])
    state[SUMMED_AT, j], state[SHRUNK_AT, j] = scalars[DECAYED_WEIGHT], scalars[SHRINKAGE]


@compiled
def catch_up_all(state: Array, scalars: Array) -> None:
    """Bring every coefficient of the sparse loop up to date."""
    for j in range(state.shape[1]):
        _catch_up(state, j, scalars)
        state[COEF, j] *= scalars[DECAY]
        state[SUMMED_AT, j] = state[SHRUNK_AT, j] = 0
    scalars[DECAY], scalars[DECAYED_WEIGHT], scalars[SHRINKAGE] = 1, 0, 0


@compiled
def sparse_steps(
    starts: Array,
    columns: Array,
    values: Array,
    y: Array,
    weights: Array,
    rule: StepRule,
    state: Array,
    scalars: Array,
    steps: Array,
) -> None:
    """A step costs only its stored entries. Under AUTO a feature is penalised only when it is used, and
    `state` has raised its penalty to make up for that.
    """
    for first in range(0, len(y), rule.batch):
        size, rate, total_step = min(rule.batch, len(y) - first), _rate(rule, scalars[SEEN]), 0.0
        for i in range(first, first + size):
            fitted, square_norm = 0.0, 0.0
            for at in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
                j = np.uint64(columns[at])
                _catch_up(state, j, scalars)
                fitted += values[at] * state[COEF, j]
                square_norm += values[at] ** 2
            error = fitted * scalars[DECAY] + scalars[INTERCEPT] - y[i]
            steps[i - first] = _row_step(rule, rate / size, error, weights[i], square_norm, scalars)
            total_step += steps[i - first]
        scalars[DECAY] *= max(0.0, 1 - rate * rule.l2)
        if scalars[DECAY] < 1e-3:  # beyond this, the differences of DECAYED_WEIGHT would lose digits
            catch_up_all(state, scalars)
        weight, row_rate = _close_batch(rule, size, total_step, scalars), rate / size
        for i in range(first, first + size):
            step = steps[i - first] / scalars[DECAY]
            for at in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
                j = np.uint64(columns[at])
                moved = _soft_threshold(state[COEF, j] - step * values[at], row_rate * state[L1, j])
                state[COEF, j] = moved / (1 + row_rate * state[L2, j])
                state[GRADIENT_SUM, j] -= weight / rate * step * values[at]
        scalars[SHRINKAGE] += rate * rule.l1 / scalars[DECAY]
        scalars[DECAYED_WEIGHT] += weight * scalars[DECAY]


@compiled
def gather_sparse_rows(
    starts: Array,
    columns: Array,
    values: Array,
    rows: Array,
    means: Array,
    inverse: Array,
    shifted: Array,
    out: tuple[Array, Array, Array],
) -> None:
    """Copy those rows as (x - means) * inverse. Only the `shifted` columns, in rising order, have a mean."""
    out_starts, out_columns, out_values = out
    held = 0
    for i in range(len(rows)):
        out_starts[i], waiting = held, 0
        for at in range(starts[rows[i]], starts[rows[i] + 1] + 1):
            j = columns[at] if at < starts[rows[i] + 1] else len(means)
            while waiting < len(shifted) and shifted[waiting] <= j:
                if shifted[waiting] < j:
                    out_columns[held] = shifted[waiting]
                    out_values[held] = -means[shifted[waiting]] * inverse[shifted[waiting]]
                    held += 1
                waiting += 1
            if j < len(means):
                is_shifted = waiting > 0 and shifted[waiting - 1] == j
                out_columns[held] = j
                out_values[held] = (values[at] - means[j] if is_shifted else values[at]) * inverse[j]
                held += 1
    out_starts[len(rows)] = held
