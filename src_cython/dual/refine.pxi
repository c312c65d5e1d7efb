# Estimating the error of the dual form's answers, and refining the doubtful ones in double-double.
#
# XX' cannot be scaled column by column, so one large column can ruin it. docs/error-bounds.md derives the estimates.
#
# Uses: passes/gradient, linalg/rank, solve/state, solve/single, dual/system.

cdef double PROBE_VARIANCE = 1.0 / 12  # of `irregular`


cdef inline double* plain_means(const Dual* d) noexcept nogil:
    return d.coef + (d.problem.targets + 1) * d.problem.features


cdef bint rows_are_independent(const Dual* d) noexcept nogil:
    """Tell whether X's least singular value stands well above the rounding in a row of X."""
    cdef double coarsest = largest(d.precision, d.problem.features), level = 0
    cdef double spread = sqrt(total_of(d.summary.squares, d.size) / d.size)
    cdef index j
    for j in range(d.problem.features):
        level += (plain_means(d)[j] * d.precision[j]) ** 2
    level = column_noise(coarsest, spread, spread + sqrt(level) / coarsest)
    return clears_noise((level / smallest(d.unit, d.size)) ** 2, d.inverse_norm)


cdef bint judge_target(Dual* d, index target) noexcept nogil:
    """Finish the target's intercept, and tell whether the estimated errors are within the tolerance."""
    cdef index size = d.size, features = d.problem.features, j
    cdef const double* a = d.a + target * size
    cdef const double* coef = d.coef + target * features
    cdef const double* column_sizes = d.coef + d.problem.targets * features
    cdef const double* means = plain_means(d)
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
    d.may_round &= rounds_harmlessly(
        terms * terms / (PROBE_VARIANCE * size) + mean_terms + intercept ** 2, squares, y_spread ** 2, y_mean ** 2,
    )

    # Each error is in units of the tolerance. X'a is formed from the uncentred columns, so their means carry a's
    # rounding into it too.
    cdef double relative = d.rounding / COEF_TOLERANCE
    cdef double error = max(sqrt(d.inverse_norm) * scaled_norm, mean_norm * norm(a, size), coef_norm / d.rcond ** 2)
    cdef double intercept_error = d.problem.centered * scaled_norm * smallest(d.unit, size) * relative
    error *= relative
    return (
        error * sqrt(size) <= coef_norm and error <= d.resolution[target] and error * mean_norm <= intercept
        and intercept_error <= max(intercept, 1e-2 * y_spread)
    )


cdef inline index batch_size(const Dual* d) noexcept nogil:
    return min(d.doubts, <index>USUAL_TRIALS)


cdef void write_trials(Dual* d) noexcept nogil:
    """Ask for X X'a in double-double, as the gradient at a zero response. That pass's residuals are X'a."""
    cdef index size = d.size, t, i
    cdef Twofolds a, fit
    cdef Twofold total
    clear(d.fits, batch_size(d) * trial_size(size))
    for t in range(batch_size(d)):
        a, total = Twofolds(d.a + d.doubtful[t] * size, d.low + t * size), Twofold(0, 0)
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
    cdef double mean_norm = norm(plain_means(d), features), intercept, offset, change, least
    cdef double* misfit = d.vector
    cdef double* step
    cdef bint gains = False
    for t in range(batch_size(d)):
        target, step = d.doubtful[t], d.steps + t * size
        intercept = write_misfit(d, target, twofolds_on(gradients + t * gradient_size(size), size + 2), step)
        copy(misfit, step, size)
        solve_system(d, step, 1, &offset)
        d.intercept[target], change = intercept + offset, 0
        for i in range(size):
            change += (misfit[i] - offset) * step[i]  # the sum is at least the squared change in coef
        least = min(norm(d.trial_coef + t * features, features), d.resolution[target])
        if fabs(intercept) < least * mean_norm:
            least = fabs(intercept) / mean_norm
        least *= COEF_TOLERANCE * d.rcond / 10  # the factor rcond protects the small coefficient of a large column
        d.last_steps[t] = fabs(change) if least * least < fabs(change) < d.last_steps[t] / 4 else 0
        gains |= d.last_steps[t] > 0
    for t in range(batch_size(d) if gains else 0):
        for i in range(size):
            d.low[t * size + i] += d.steps[t * size + i]
            normalize(d.a + d.doubtful[t] * size + i, d.low + t * size + i)
    return gains


cdef void close_batch(Dual* d) noexcept nogil:
    cdef index features = d.problem.features, done = batch_size(d), t
    cdef double* coef
    for t in range(done):
        coef = d.coef + d.doubtful[t] * features
        copy(coef, d.trial_coef + t * features, features)
        drop_mean_rounding(coef, plain_means(d), features, d.a + d.doubtful[t] * d.size, d.size, DBL_EPSILON ** 2)
    d.doubtful, d.doubts = d.doubtful + done, d.doubts - done
