# Refining the doubtful responses, a batch of trials at a time: a gradient pass, and then a Newton step for each.
#
# Uses: crossovers, passes/gradient, passes/dispatch, linalg/cholesky, linalg/many_sides, solve/state,
#   solve/factorize, solve/errors.

cdef void add_doubtful_trials(Solver* s) noexcept nogil:
    cdef index features = s.problem.features, most = most_trials(features, s.problem.width), c, i
    cdef Trials* trials = &s.request.trials
    cdef bint takes_rest = s.sweep == TWOFOLD_REFINEMENT
    cdef double* fit
    while s.next_position < s.count and trials.count < most:
        c = s.next_position
        s.next_position += 1
        if s.responses[c].doubtful and (s.responses[c].need == s.sweep or takes_rest):
            fit = s.trial_fits + trials.count * trial_size(features)
            clear(fit, trial_size(features))
            for i in range(s.rank):
                fit[s.order[i]] = row_of(&s.L, c)[i]
            fit[features] = find_intercept(s, c, fit + 2 * features + 1)
            s.trial_positions[trials.count], s.trial_columns[trials.count] = c, s.order[c]
            s.responses[c].doubtful = takes_rest
            trials.count += 1
    if not (takes_rest or trials.count):
        s.sweep, s.next_position = <Need>(s.sweep + 1), s.rank
        add_doubtful_trials(s)


cdef Status ask_for_gradient(Solver* s) noexcept nogil:
    cdef bint was_quick = s.request.quick, quick = not (s.twofold_only or s.measuring or s.problem.sparse)
    cdef bint only_squares = not s.measuring
    cdef Need need
    cdef index t
    for t in range(s.request.trials.count):
        need = s.responses[s.trial_positions[t]].need
        quick, only_squares = quick and need < TWOFOLD_RSS, only_squares and need in (QUICK_RSS, TWOFOLD_RSS)
    quick &= suits_quick(<index>s.summary.totals.count, s.request.trials.count)
    for t in range(s.request.trials.count if was_quick and not quick else 0):
        s.responses[s.trial_positions[t]].last_step = INFINITY
    ask_for(s, GRADIENT)
    s.request.quick, s.request.only_squares = quick, only_squares
    return NEEDS_PASS


cdef inline void subtract_penalty(
    const Solver* s, index column, double* high, double* low, double coef, double coef_low,
) noexcept nogil:
    """Use alpha itself where it is the whole penalty: its root, squared, is not exact."""
    cdef double alpha = s.problem.alpha
    if s.problem.root_factors:
        alpha = s.root_penalty[column] ** 2
    elif s.request.scale:
        alpha = ldexp(alpha, 2 * ilogb(s.scale[column]) + ilogb(s.scale[s.summary.width]))
    add_product(high, low, -alpha, coef, -alpha * coef_low)


cdef void write_descent(const Solver* s, const double* fit, const double* gradient, double* step) noexcept nogil:
    """Write the objective's downhill direction, for the centred columns of unit norm."""
    cdef index features = s.problem.features, i, j
    cdef const double* gradient_low = gradient + features + 2
    cdef double total = gradient[features] + gradient_low[features], high, low
    for i in range(s.rank):
        j = s.order[i]
        high, low = gradient[j], gradient_low[j]
        add_product(&high, &low, -s.summary.shift[j], total, -s.summary.offset[j] * total)
        subtract_penalty(s, j, &high, &low, fit[j], fit[features + 1 + j])
        step[i] = (high + low) * s.inverse_unit[i]
        if s.summary.squares[j] == 0 and is_safe(s.summary.shift[j] ** 2):
            step[i] = 0  # a constant under a penalty stays at exactly zero


cdef inline double centered_squares(const Solver* s, const double* gradient) noexcept nogil:
    """Return the rss that the trial would have with the best intercept."""
    cdef const double* high = gradient + s.problem.features
    cdef const double* low = high + s.problem.features + 2
    return (high[1] + low[1]) - s.problem.centered * (high[0] + low[0]) * ((high[0] + low[0]) / s.summary.totals.weight)


cdef void weigh_step(Solver* s, index position, const double* step) noexcept nogil:
    """`step` is in the coordinates of the projections. It is taken only if it is well under the last."""
    cdef Response* response = s.responses + position
    cdef double size = norm(step, s.rank)
    response.gains = size < response.last_step / 2
    if response.gains:
        response.last_step = size
        if position >= s.live:  # they must stay L' coef, since a stream may go on from them
            add_multiple(s.projections + (position - s.live) * s.rank, 1, step, s.rank)


cdef bint take_step(Solver* s, index position, double* fit, const double* gradient, const double* step) noexcept nogil:
    """Return True if the response needs no more, or can gain no more."""
    cdef index features = s.problem.features, i, j
    cdef double* fit_low = fit + features + 1
    cdef const double* gradient_low = gradient + features + 2
    cdef Response* response = s.responses + position
    cdef double total = gradient[features] + gradient_low[features]
    cdef double mean_residual = total / s.summary.totals.weight if s.problem.centered else 0
    cdef double squares = centered_squares(s, gradient)
    cdef double size = response.last_step, intercept_step = mean_residual, penalty_change = 0, change, error
    if not response.gains:
        response.rss = squares
        s.twofold_only |= s.request.quick
        s.stalled |= not s.request.quick
        return not s.request.quick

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
    response.rss = squares - size * size - penalty_change
    error = contraction(s) * size
    cdef Errors left = quick_errors(s, position) if s.request.quick else Errors(0, 0, 0)
    left.in_residual += error
    left.in_rss += error * size + DBL_EPSILON * gradient[features + 1]
    return is_accurate(s, position, left)


cdef bint correct_trials(Solver* s, const double* gradients) noexcept nogil:
    """Correct each trial, and keep those that need another pass. Return False if a feature that
    Cholesky set aside turns out not to depend on the basis, or if a float32 factor has brought no more gain.
    """
    cdef index size = trial_size(s.problem.features), apart = gradient_size(s.problem.features)
    cdef index count = s.request.trials.count, kept = 0, t, c
    s.refined, s.stalled = True, False
    if s.request.only_squares:
        for t in range(count):
            s.responses[s.trial_positions[t]].rss = centered_squares(s, gradients + t * apart)
        count = 0
    for t in range(count):
        write_descent(s, s.trial_fits + t * size, gradients + t * apart, s.steps + t * s.rank)
    solve_each(&s.L, True, s.steps, count, s.rank)
    for t in range(count):
        weigh_step(s, s.trial_positions[t], s.steps + t * s.rank)
    solve_each(&s.L, False, s.steps, count, s.rank)
    for t in range(count):
        c = s.trial_positions[t]
        if not take_step(s, c, s.trial_fits + t * size, gradients + t * apart, s.steps + t * s.rank):
            if kept < t:
                copy(s.trial_fits + kept * size, s.trial_fits + t * size, size)
            s.trial_positions[kept], s.trial_columns[kept] = c, s.order[c]
            s.responses[c].need = need_of(s, c, False)
            kept += 1
        elif c < s.live:
            if s.by_qr:  # Cholesky's are cleaned last, since measuring their components needs them whole
                clean_dependent(s, c)
            elif s.responses[c].rss > noise_in_dependent(s, c, s.vectors) ** 2:
                return False
    s.request.trials.count = kept
    return not (s.single and s.stalled)
