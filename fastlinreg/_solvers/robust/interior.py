"""Huber regression by a primal-dual interior point method, which a vanishing scale does not slow.

At the optimum each row has a score, its residual in scales, clipped to epsilon. The scores balance the penalty, and

    residual = scale * score + above - below,
    above * (epsilon - score) = below * (epsilon + score) = scale * slack = 0,      slack = (1 - mean(score^2)) / 2,

with each factor zero or more. Newton's method follows those products down to zero together. Its linear
system is a weighted ridge fit, with a second target for the change in the scale.
"""

from collections.abc import Iterator

import numpy as np

from fastlinreg._solvers.robust.objective import Objective, Point
from fastlinreg._types import Array

_TO_BOUNDARY = 0.99  # A step goes at most this share of the way to the boundary, so every factor stays positive.
_GAP_PER_TOL = 1e-4  # `tol` bounds the fitted values, whose error shrinks more slowly than the duality gap.


def interior_points(problem: Objective, start: Point, tol: float) -> Iterator[Array]:
    """Yield the parameters after each step, until the duality gap is small or only rounding is left."""
    present = problem.weights > 0
    shares, count = problem.weights[present] / problem.total, np.count_nonzero(present)
    parameters, objective = start.parameters, start.objective / problem.total
    residuals, scores = -problem.residuals(parameters)[present], np.zeros(count)
    # `multipliers` stacks above, below and the scale, repeated for each row. `slacks` stacks their partners.
    multipliers = np.stack([np.maximum(residuals, 0), np.maximum(-residuals, 0), scores]) + objective
    # The scores' mean square is at most 1, so none reaches the second bound.
    bound = min(problem.epsilon, 2 / np.sqrt(shares.min()))
    slacks = np.array([[bound], [bound], [0.5]]) + scores
    weights, targets, centering = np.zeros(len(present)), np.zeros((len(present), 2)), 0.2
    y = problem.y[present]
    spread = np.median(np.abs(y - np.median(y))) / problem.unit  # far outliers swell the objective, but not this
    enough = max(tol * _GAP_PER_TOL * min(objective, spread), problem.least_scale)

    while (gap := float((multipliers * slacks * shares).sum())) > enough:
        aim, ratios = centering * gap / 3, multipliers / slacks  # The gap is the sum of three products.
        scale, slack = multipliers[2, 0], slacks[2, 0]
        stiffness = scale + ratios[0] + ratios[1]
        shift = (ratios[0] + ratios[1]) * scores - aim / slacks[0] + aim / slacks[1]
        weights[present] = problem.weights[present] * (stiffness.min() / stiffness)
        targets[present] = np.c_[y + problem.unit * shift, problem.unit * scores]
        fixed, per_scale = fits = problem.refit(targets, weights, stiffness.min())
        misses = (targets - np.column_stack([problem.fitted(fit) for fit in fits]))[present].T / problem.unit
        change, change_per_scale = misses[0] / stiffness - scores, misses[1] / stiffness

        free_slack = (1 - (shares * scores * (scores + 2 * change)).sum()) / 2
        growth = (aim - scale * free_slack) / (slack + scale * (shares * scores * change_per_scale).sum())
        change -= growth * change_per_scale
        slack_moves = np.stack([-change, change, np.full(count, (aim - slack * growth) / scale - slack)])
        moves = aim / slacks - multipliers - ratios * slack_moves
        length = _TO_BOUNDARY / max(_TO_BOUNDARY, (-moves / multipliers).max(), (-slack_moves / slacks).max())
        scores += length * change
        multipliers += length * moves
        slacks += length * slack_moves
        parameters = parameters + length * (fixed - growth * per_scale - parameters)
        centering = min(max((1 - length) ** 2, 0.03), 0.5)  # A short step calls for more centring in the next.
        yield parameters
