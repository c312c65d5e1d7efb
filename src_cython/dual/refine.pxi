# Estimating the error of the dual form's answers, and refining the doubtful ones.
#
# XX' cannot be scaled column by column, so one large column can ruin it. docs/error-bounds.md derives the estimates.
#
# Uses: passes/moments, passes/gradient, linalg/rank, solve/refine, solve/single, dual/system.

cdef double PROBE_VARIANCE = 1.0 / 12  # of `irregular`


cdef bint rows_are_independent(const Dual* d) noexcept nogil:
    """Tell whether X's least singular value stands well above the rounding in a row of X."""
    cdef double coarsest = largest(d.precision, d.problem.features), level = 0
    cdef double spread = sqrt(d.mean_square)
    cdef index j
    for j in range(d.problem.features):
        level += (profile_of(d, PLAIN_MEANS)[j] * d.precision[j]) ** 2
    level = column_noise(coarsest, spread, spread + sqrt(level) / coarsest)
    return clears_noise((level / smallest(d.unit, d.size)) ** 2, d.inverse_norm)


cdef bint dual_is_accurate(const Dual* d, index target, const double* coef, double error) noexcept nogil:
    """`error` is that of `coef` along any one direction of the row space."""
    cdef double mean_norm = norm(profile_of(d, PLAIN_MEANS), d.problem.features), limit = error / d.tolerance
    return (
        limit * sqrt(d.size) <= norm(coef, d.problem.features) and limit <= d.resolution[target]
        and limit * mean_norm <= fabs(d.intercept[target])
    )


cdef bint judge_target(Dual* d, index target) noexcept nogil:
    """Finish the target's intercept, and tell whether the estimated errors are within the tolerance."""
    cdef index size = d.size, features = d.problem.features, j
    cdef const double* a = d.a + target * size
    cdef const double* coef = d.coef + target * features
    cdef const double* column_sizes = profile_of(d, SIZES)
    cdef const double* means = profile_of(d, PLAIN_MEANS)
    cdef double* x = d.vector
    cdef double mean_norm = norm(means, features), coef_norm = norm(coef, features), mean_terms = 0, squares = 0
    d.intercept[target] -= dot(coef, means, features)
    for j in range(features):
        x[j], mean_terms = coef[j] * column_sizes[j], mean_terms + (coef[j] * means[j]) ** 2
    cdef double terms = norm(x, features), intercept = fabs(d.intercept[target])
    d.resolution[target] = terms / largest(column_sizes, features) if terms else INFINITY
    for j in range(size):
        x[j], squares = a[j] * d.unit[j], squares + (penalty_of(d, j) * a[j]) ** 2 * d.shares[j]
    cdef double scaled_norm = norm(x, size)
    copy(x, target_of(d, target), size)
    cdef double y_mean = center_vector(d, x), y_spread = norm(x, size) / sqrt(size)
    cdef double uncentred_terms = terms * terms / (PROBE_VARIANCE * size) + mean_terms + intercept ** 2
    d.may_round &= rounds_harmlessly(uncentred_terms, squares, y_spread ** 2, y_mean ** 2)

    # X'a is formed from the uncentred columns, so their means carry a's rounding into it too.
    cdef double a_norm = norm(a, size), least_unit = smallest(d.unit, size), top = 0
    cdef double error = max(sqrt(d.inverse_norm) * scaled_norm, mean_norm * a_norm, coef_norm / d.rcond ** 2)
    for j in range(features):
        top = max(top, column_sizes[j] ** 2 / (PROBE_VARIANCE * size) + means[j] ** 2)
    d.quick_errors[target] = max(
        product_rounding(size) * max(hypot(scaled_norm, mean_norm * a_norm) / sqrt(size), a_norm * sqrt(top)),
        summation_rounding(features) * sqrt(uncentred_terms * d.inverse_norm) / least_unit,
    )
    if summation_rounding(features) * sqrt(uncentred_terms) > d.tolerance * max(intercept, 1e-2 * y_spread):
        d.quick_errors[target] = INFINITY
    return dual_is_accurate(d, target, coef, d.rounding * error) and (
        d.problem.centered * scaled_norm * least_unit * d.rounding <= d.tolerance * max(intercept, 1e-2 * y_spread)
    )


cdef inline index batch_size(const Dual* d) noexcept nogil:
    return min(d.doubts - d.done, <index>USUAL_TRIALS)


cdef void write_trials(Dual* d) noexcept nogil:
    """Ask for X X'a, as the gradient at a zero response. That pass's residuals are X'a."""
    cdef index size = d.size, t, i
    cdef Twofolds a, fit
    cdef Twofold total
    clear(d.fits, batch_size(d) * trial_size(size))
    for t in range(batch_size(d)):
        a, total = Twofolds(d.a + d.doubtful[d.done + t] * size, d.low + t * size), Twofold(0, 0)
        fit, d.responses[t] = twofolds_on(d.fits + t * trial_size(size), size + 1), -1
        for i in range(size if d.problem.centered else 0):
            total = twofold_sum(total, twofold_at(a, i))
        for i in range(size):
            a.low[i] -= total.high / size  # so that the constraint holds to double-double's precision too
            put_twofold(fit, i, twofold_negative(twofold_at(a, i)))
    d.request.trials = Trials(batch_size(d), d.responses, d.fits, d.trial_coef, d.problem.features)


cdef double write_misfit(const Dual* d, index target, Twofolds fitted, double* misfit) noexcept nogil:
    """Write y - X X'a - D a - intercept. Return that intercept, chosen so that the heaviest row has no misfit."""
    cdef Twofolds rest = twofolds_on(d.vector, d.size)
    cdef Twofold entry
    cdef index i
    for i in range(d.size):
        entry = twofold_sum(Twofold(target_of(d, target)[i], 0), twofold_negative(twofold_at(fitted, i)))
        put_twofold(rest, i, twofold_sum(entry, Twofold(-penalty_of(d, i) * d.a[target * d.size + i], 0)))
    cdef double intercept = rest.high[d.heaviest] if d.problem.centered else 0
    for i in range(d.size):
        misfit[i] = twofold_sum(twofold_at(rest, i), Twofold(-intercept, 0)).high
    return intercept


cdef bint correct_batch(Dual* d, const double* gradients) noexcept nogil:
    """Take a step of refinement. Return False instead if no target of the batch would gain from it."""
    cdef index size = d.size, features = d.problem.features, target, t, i
    cdef double mean_norm = norm(profile_of(d, PLAIN_MEANS), features), intercept, offset, change, least
    cdef double* misfit = d.vector
    cdef double* step
    cdef bint gains = False, settled
    for t in range(batch_size(d)):
        target, step = d.doubtful[d.done + t], d.steps + t * size
        intercept = write_misfit(d, target, twofolds_on(gradients + t * gradient_size(size), size + 2), step)
        copy(misfit, step, size)
        solve_system(d, step, 1, &offset)
        d.intercept[target], change = intercept + offset, 0
        for i in range(size):
            change += (misfit[i] - offset) * step[i]  # the sum is at least the squared change in coef
        least = min(norm(d.trial_coef + t * features, features), d.resolution[target])
        if fabs(intercept) < least * mean_norm:
            least = fabs(intercept) / mean_norm
        if d.request.quick:  # the step is the answer's error, and the pass's own has been allowed for
            settled = dual_is_accurate(d, target, d.trial_coef + t * features, 4 * sqrt(fabs(change) / size))
            settled = settled and 2 * sqrt(fabs(change)) <= d.tolerance * d.resolution[target]
        else:  # the factor rcond protects the small coefficient of a large column
            settled = fabs(change) <= (least * d.tolerance * d.rcond / 10) ** 2
        d.stalled |= not (settled or fabs(change) < d.last_steps[t] / 4 or d.last_steps[t] == 0)
        d.last_steps[t] = fabs(change) if not settled and fabs(change) < d.last_steps[t] / 4 else 0
        gains |= d.last_steps[t] > 0
    for t in range(batch_size(d) if gains else 0):
        for i in range(size):
            d.low[t * size + i] += d.steps[t * size + i]
            normalize(d.a + d.doubtful[d.done + t] * size + i, d.low + t * size + i)
    return gains


cdef void close_batch(Dual* d) noexcept nogil:
    cdef index features = d.problem.features, count = batch_size(d), t
    cdef double* coef
    for t in range(count):
        coef = d.coef + d.doubtful[d.done + t] * features
        copy(coef, d.trial_coef + t * features, features)
        drop_mean_rounding(
            coef, profile_of(d, PLAIN_MEANS), features, d.a + d.doubtful[d.done + t] * d.size, d.size,
            DBL_EPSILON if d.request.quick else DBL_EPSILON ** 2,
        )
    d.done += count
