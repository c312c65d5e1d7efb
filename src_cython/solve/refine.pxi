# Solving for each response, estimating the error, and refining the ones that need it.
#
# Rounding enters in two places. An error in the gradient X'r reaches the coefficients through
# inverse(L L'); an error in the residual, only through inverse(L). Cholesky makes the first kind on
# the scale of the response, QR only on the scale of the residual. Roundings are taken to be
# independent, so the estimates are typical sizes with a margin, not worst cases.
#
# Uses: crossovers, passes/moments, passes/gradient, passes/dispatch, linalg/cholesky, linalg/rank, linalg/least_norm,
#   solve/state, solve/factorize.

cdef struct Errors:
    double in_gradient, in_residual, in_rss


cdef void measure_intercept_gains(Solver* s) noexcept nogil:
    """The intercept is mean(y) - mean(X) . coef, so it inherits the slopes' errors times the means."""
    cdef double* x = s.vectors
    cdef index i
    for i in range(s.rank):
        x[i] = s.summary.shift[s.order[i]] * s.inverse_unit[i]
    forward_solve(&s.L, x)
    s.intercept_gain_residual = norm(x, s.rank)
    back_solve(&s.L, x)
    s.intercept_gain_gradient = norm(x, s.rank)


cdef bint is_accurate(const Solver* s, index position, Errors errors) noexcept nogil:
    """Hold the slopes (as they are, and per standard deviation), intercept and rss to the tolerance."""
    cdef const Response* response = s.responses + position
    cdef const double* coef = row_of(&s.L, position)
    cdef double slope_error = errors.in_gradient * s.inverse_norm + errors.in_residual * sqrt(s.inverse_norm)
    cdef double intercept_error = (
        errors.in_gradient * s.intercept_gain_gradient + errors.in_residual * s.intercept_gain_residual
    )
    # What is exactly zero has no relative error. It is enough to be that far below the data's own rounding.
    cdef double floor = DBL_EPSILON * response.size
    cdef double top = floor, top_plain = 0, reach = 0, penalty = 0, scale
    cdef index i, j
    for i in range(s.rank):
        j = s.order[i]
        scale = s.scale[j] if s.request.scale else 1
        top = max(top, fabs(coef[i]) * s.unit[j])
        top_plain = max(top_plain, fabs(coef[i]) * scale)
        reach = max(reach, s.inverse_unit[i] * scale)
        penalty += (coef[i] * s.root_penalty[j] * (s.root_penalty[j] * s.inverse_unit[i])) ** 2
    errors.in_rss += 2 * sqrt(penalty) * slope_error  # rss alone is not at its minimum
    return (
        slope_error <= s.tolerance * top
        and slope_error * reach <= s.tolerance * max(top_plain, floor * reach)
        and intercept_error <= s.tolerance * max(fabs(response.intercept), floor * s.intercept_gain_residual)
        and (position < s.live or errors.in_rss <= s.tolerance * max(response.rss, floor * floor))
    )


cdef double find_intercept(const Solver* s, index position, double* low) noexcept nogil:
    """Return the intercept that puts the response's plane through the means; `low` gets its remainder."""
    cdef const double* coef = row_of(&s.L, position)
    cdef double high = s.summary.shift[s.order[position]]
    cdef index i, j
    low[0] = s.summary.offset[s.order[position]]
    for i in range(s.rank):
        j = s.order[i]
        add_product(&high, low, -coef[i], s.summary.shift[j], -coef[i] * s.summary.offset[j])
    normalize(&high, low)
    return high


cdef double noise_in_dependent(const Solver* s, index position, double* combination) noexcept nogil:
    """Write the dependent feature's coefficients on unit-norm columns, and return their rounding."""
    cdef index i
    for i in range(s.rank):
        combination[i] = row_of(&s.L, position)[i] * s.unit[s.order[i]]
    return dependency_noise(combination, s.noise, s.rank, s.noise[position] * s.unit[s.order[position]])


cdef double norm_of_terms(const Solver* s, const double* combination, double least, double most) noexcept nogil:
    """Return the norm of the sum of a combination's terms whose sizes lie in (least, most]."""
    cdef double* total = s.vectors + s.rank
    cdef index i
    clear(total, s.rank)
    for i in range(s.rank):
        if least < fabs(combination[i]) <= most:
            add_multiple(total, combination[i], row_of(&s.L, i), i + 1)
    return norm(total, s.rank)


cdef void clean_dependent(Solver* s, index position) noexcept nogil:
    cdef double* coef = row_of(&s.L, position)
    cdef index i
    cdef double noise = noise_in_dependent(s, position, s.vectors), reach = noise * max(1.0, sqrt(s.inverse_norm))
    # Rounding can have large coefficients on nearly collinear columns. Those cancel, and so show by their small sum.
    if is_nearly_constant(s, position):
        reach = INFINITY
    elif norm_of_terms(s, s.vectors, noise, reach) > 2 * noise:
        reach = noise
    s.responses[position].cleaned = 0
    if s.precision[s.order[position]] > DBL_EPSILON:
        s.responses[position].cleaned = norm_of_terms(s, s.vectors, 0, reach)
    drop_rounding(s.vectors, s.rank, reach)
    for i in range(s.rank):
        if s.vectors[i] == 0:
            s.responses[position].intercept += coef[i] * s.summary.shift[s.order[i]]
            coef[i] = 0


cdef NullSpace null_space_of(Solver* s) noexcept nogil:
    """Factor it, from the dependent features' coefficients. It takes over `square`, `vectors` and `indices`."""
    cdef NullSpace null = NullSpace(
        s.rank, s.live - s.rank, s.L.stride, row_of(&s.L, s.rank),
        s.square, s.vectors + s.live, s.indices, s.indices + s.live, s.vectors,
    )
    factor_null_space(&null)
    return null


cdef void solve_responses(Solver* s) noexcept nogil:
    """Turn each response's row into its coefficients, and mark the doubtful ones."""
    cdef index c, i
    cdef double* coef
    cdef Response* response
    cdef double low, error, residual
    cdef Errors errors
    for c in range(s.problem.targets):
        copy(s.projections + c * s.rank, row_of(&s.L, s.live + c), s.rank)
    solve_each(&s.L, False, row_of(&s.L, s.rank), s.count - s.rank, s.L.stride)
    measure_intercept_gains(s)
    for c in range(s.rank, s.count):
        coef, response = row_of(&s.L, c), s.responses + c
        response.size = sqrt(max(s.summary.squares[s.order[c]], 0.0) + dot(coef, coef, s.rank))
        error, residual = s.rounding * response.size, sqrt(max(response.rss, 0.0))
        if s.by_qr:
            errors = Errors(s.rounding * residual, error, error * (2 * residual + error))
        else:
            errors = Errors(error, 0, error * response.size)
        for i in range(s.rank):
            coef[i] *= s.inverse_unit[i]
            response.rss -= (coef[i] * s.root_penalty[s.order[i]]) ** 2
        response.intercept = find_intercept(s, c, &low)
        response.last_step = INFINITY
        response.doubtful = not is_accurate(s, c, errors)
        if c < s.live:
            clean_dependent(s, c)
            response.doubtful = not s.by_qr or (response.doubtful and s.live - s.rank <= affordable_dependents(s))
    s.next_position = s.rank
    s.request.trials = Trials(0, s.trial_columns, s.trial_fits, NULL, 0)


cdef void add_doubtful_trials(Solver* s) noexcept nogil:
    cdef index features = s.problem.features, most = most_trials(features, s.problem.width), c, i
    cdef Trials* trials = &s.request.trials
    cdef double* fit
    while s.next_position < s.count and trials.count < most:
        c = s.next_position
        s.next_position += 1
        if s.responses[c].doubtful:
            fit = s.trial_fits + trials.count * trial_size(features)
            clear(fit, trial_size(features))
            for i in range(s.rank):
                fit[s.order[i]] = row_of(&s.L, c)[i]
            fit[features] = find_intercept(s, c, fit + 2 * features + 1)
            s.trial_positions[trials.count], s.trial_columns[trials.count] = c, s.order[c]
            trials.count += 1


cdef inline double product_rounding(index terms) noexcept nogil:
    """The error of a row times a vector, relative to the norm of its terms. It may be summed in one chain."""
    return DBL_EPSILON * sqrt(1 + terms / 32.0)


cdef Errors quick_errors(const Solver* s, index position) noexcept nogil:
    """Return what a gradient pass in plain float64 would leave. It works on the uncentred columns."""
    cdef const double* coef = row_of(&s.L, position)
    cdef const Response* response = s.responses + position
    cdef double root = sqrt(s.summary.totals.weight), level = 1, partial = 0
    cdef double means = s.summary.shift[s.order[position]] ** 2 + response.intercept ** 2, greatest = 0
    cdef index i
    for i in range(s.rank):
        partial += coef[i] * s.summary.shift[s.order[i]]
        means, greatest = means + (coef[i] * s.summary.shift[s.order[i]]) ** 2, max(greatest, fabs(partial))
        level = max(level, fabs(s.summary.shift[s.order[i]]) * root * s.inverse_unit[i])
    # Each distinct row rounds in its own way, and there are more of those than the rank, so their errors partly cancel.
    cdef double cancelled = 1 / sqrt(1 + s.rank / 8.0), residual = sqrt(max(response.rss, 0.0))
    cdef double error = hypot(response.size, root * sqrt(means + greatest * greatest)) * product_rounding(s.rank)
    cdef double rounding = summation_rounding(s.summary.totals.count)
    residual *= cancelled
    return Errors(rounding * level * residual, error * cancelled, error * (2 * residual + error))


cdef Status ask_for_gradient(Solver* s) noexcept nogil:
    """Double-double is needed for dependent features, and for a target that float64 would leave too inexact."""
    cdef bint was_quick = s.request.quick, quick = not (s.twofold_only or s.measuring or s.problem.sparse)
    cdef index t, c
    quick &= s.summary.totals.count >= LEAST_QUICK_ROWS
    for t in range(s.request.trials.count):
        c = s.trial_positions[t]
        quick = quick and c >= s.live and s.rank > 0 and is_accurate(s, c, quick_errors(s, c))
    for t in range(s.request.trials.count if was_quick and not quick else 0):
        s.responses[s.trial_positions[t]].last_step = INFINITY
    ask_for(s, GRADIENT)
    s.request.quick = quick
    return NEEDS_PASS


cdef bint correct_trial(Solver* s, index position, double* fit, const double* gradient) noexcept nogil:
    """Take one Newton step. Return True if the response needs no more, or can gain no more."""
    cdef index features = s.problem.features, i, j
    cdef double* fit_low = fit + features + 1
    cdef const double* gradient_low = gradient + features + 2
    cdef Response* response = s.responses + position
    cdef double total = gradient[features] + gradient_low[features]
    cdef double mean_residual = total / s.summary.totals.weight if s.problem.centered else 0
    cdef double squares = gradient[features + 1] + gradient_low[features + 1]
    cdef double* step = s.vectors
    cdef double high, low, size, change, error
    cdef double intercept_step = mean_residual, penalty_change = 0

    for i in range(s.rank):
        j = s.order[i]
        high, low = gradient[j], gradient_low[j]
        add_product(&high, &low, -s.summary.shift[j], total, -s.summary.offset[j] * total)
        subtract_penalty(s, j, &high, &low, fit[j], fit_low[j])
        step[i] = (high + low) * s.inverse_unit[i]
        if s.summary.squares[j] == 0 and is_safe(s.summary.shift[j] ** 2):
            step[i] = 0  # a constant under a penalty stays at exactly zero
    forward_solve(&s.L, step)
    size = norm(step, s.rank)
    if not size < response.last_step / 2:
        response.rss = squares - total * mean_residual
        s.twofold_only |= s.request.quick
        s.stalled |= not s.request.quick
        return not s.request.quick
    if position >= s.live:  # they must stay L' coef, since a stream may go on from them
        add_multiple(s.projections + (position - s.live) * s.rank, 1, step, s.rank)
    back_solve(&s.L, step)

    for i in range(s.rank):
        j, change = s.order[i], step[i] * s.inverse_unit[i]
        penalty_change += (change * s.root_penalty[j]) * ((2 * fit[j] + change) * s.root_penalty[j])
        intercept_step -= s.summary.shift[j] * change
        add_exactly(fit + j, fit_low + j, change)
        normalize(fit + j, fit_low + j)
        row_of(&s.L, position)[i] = fit[j]
    add_exactly(fit + features, fit_low + features, intercept_step)
    normalize(fit + features, fit_low + features)
    response.intercept = fit[features]
    response.rss = squares - total * mean_residual - size * size - penalty_change
    response.last_step = size
    error = contraction(s) * size
    cdef Errors left = quick_errors(s, position) if s.request.quick else Errors(0, 0, 0)
    left.in_residual += error
    left.in_rss += error * size + DBL_EPSILON * squares
    return is_accurate(s, position, left)


cdef inline void subtract_penalty(
    const Solver* s, index column, double* high, double* low, double coef, double coef_low,
) noexcept nogil:
    """Use alpha itself: its root, squared, is not exact."""
    cdef double alpha = s.problem.alpha
    if s.request.scale:
        alpha = ldexp(alpha, 2 * ilogb(s.scale[column]) + ilogb(s.scale[s.summary.width]))
    add_product(high, low, -alpha, coef, -alpha * coef_low)


cdef bint correct_trials(Solver* s, const double* gradients) noexcept nogil:
    """Correct each trial, and keep those that need another pass. Return False if a feature that
    Cholesky set aside turns out not to depend on the basis, or if a float32 factor has brought no more gain.
    """
    cdef index size = trial_size(s.problem.features), kept = 0, t, c
    s.refined, s.stalled = True, False
    for t in range(s.request.trials.count):
        c = s.trial_positions[t]
        if not correct_trial(s, c, s.trial_fits + t * size, gradients + t * gradient_size(s.problem.features)):
            if kept < t:
                copy(s.trial_fits + kept * size, s.trial_fits + t * size, size)
            s.trial_positions[kept], s.trial_columns[kept] = c, s.order[c]
            kept += 1
        elif c < s.live:
            if s.by_qr:  # Cholesky's are cleaned last, since measuring their components needs them whole
                clean_dependent(s, c)
            elif s.responses[c].rss > noise_in_dependent(s, c, s.vectors) ** 2:
                return False
    s.request.trials.count = kept
    return not (s.single and s.stalled)
