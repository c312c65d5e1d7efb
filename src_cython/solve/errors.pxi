# Solving for each response, and estimating its error.
#
# Rounding enters in two places. An error in the gradient X'r reaches the coefficients through
# inverse(L L'); an error in the residual, only through inverse(L). Cholesky makes the first kind on
# the scale of the response, QR only on the scale of the residual. Roundings are taken to be
# independent, so the estimates are typical sizes with a margin, not worst cases.
#
# Uses: crossovers, passes/moments, passes/gradient, linalg/cholesky, linalg/many_sides, linalg/rank,
#   linalg/least_norm, solve/state.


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


cdef inline bint is_relaxed(const Solver* s) noexcept nogil:
    """Tell whether float32's promise applies to several targets."""
    return s.tolerance > COEF_TOLERANCE and s.problem.targets > 1 and not s.request.scale


cdef bint is_accurate(const Solver* s, index position, Errors errors, bint with_intercept=True) noexcept nogil:
    """Hold the slopes (as they are, and per standard deviation), intercept and rss to the tolerance."""
    cdef const Response* response = s.responses + position
    cdef const double* coef = row_of(&s.L, position)
    cdef double slope_error = errors.in_gradient * s.inverse_norm + errors.in_residual * sqrt(s.inverse_norm)
    cdef double intercept_error = (
        errors.in_gradient * s.intercept_gain_gradient + errors.in_residual * s.intercept_gain_residual
    )
    # What is exactly zero has no relative error. It is enough to be that far below the data's own rounding.
    cdef double floor = DBL_EPSILON * response.size
    cdef double top = floor, top_plain = 0, reach = 0, penalty = 0, scale, gain
    cdef index i, j
    for i in range(s.rank):
        j = s.order[i]
        scale = s.scale[j] if s.request.scale else 1
        top = max(top, fabs(coef[i]) * s.unit[j])
        top_plain = max(top_plain, fabs(coef[i]) * scale)
        reach = max(reach, s.inverse_unit[i] * scale)
        penalty += (coef[i] * s.root_penalty[j] * (s.root_penalty[j] * s.inverse_unit[i])) ** 2
    cdef double intercept = max(fabs(response.intercept), floor * s.intercept_gain_residual)
    if is_relaxed(s):  # then errors are relative to the largest among the targets, but to no more than y's units allow
        scale = sqrt(max(s.summary.squares[s.order[position]], 0.0))
        gain = max(1.0, min(s.largest.slope, s.largest.share * scale) / top) if top else 1
        top, top_plain = top * gain, max(top_plain, min(top_plain * gain, s.largest.plain))
        intercept = max(intercept, min(s.largest.intercept, scale / sqrt(s.summary.totals.weight)))
    errors.in_rss += 2 * sqrt(penalty) * slope_error  # rss alone is not at its minimum
    return (
        slope_error <= s.tolerance * top
        and slope_error * reach <= s.tolerance * max(top_plain, floor * reach)
        and (intercept_error <= s.tolerance * intercept or not with_intercept)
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


cdef inline Errors first_errors(const Solver* s, const Response* response) noexcept nogil:
    cdef double error = s.rounding * response.size, residual = sqrt(max(response.rss, 0.0))
    if s.by_qr:
        return Errors(s.rounding * residual, error, error * (2 * residual + error))
    return Errors(error, 0, error * response.size)


cdef void raise_largest(Solver* s, index position) noexcept nogil:
    cdef const double* coef = row_of(&s.L, position)
    cdef double top = 0, squares = s.summary.squares[s.order[position]]
    cdef index i
    for i in range(s.rank):
        top = max(top, fabs(coef[i]) * s.unit[s.order[i]])
    s.largest.plain, s.largest.slope = max(s.largest.plain, largest(coef, s.rank)), max(s.largest.slope, top)
    s.largest.share = max(s.largest.share, min(top / sqrt(squares), 1.0) if squares > 0 else 0)
    s.largest.intercept = max(s.largest.intercept, fabs(s.responses[position].intercept))


cdef void solve_responses(Solver* s) noexcept nogil:
    """Turn each response's row into its coefficients, and mark the doubtful ones."""
    cdef index c, i
    cdef double* coef
    cdef Response* response
    cdef double low
    for c in range(s.problem.targets):
        copy(s.projections + c * s.rank, row_of(&s.L, s.live + c), s.rank)
    solve_each(&s.L, False, row_of(&s.L, s.rank), s.count - s.rank, s.L.stride)
    measure_intercept_gains(s)
    s.largest = Largest(0, 0, 0, 0)
    for c in range(s.rank, s.count):
        coef, response = row_of(&s.L, c), s.responses + c
        response.size = sqrt(max(s.summary.squares[s.order[c]], 0.0) + dot(coef, coef, s.rank))
        response.errors, response.last_step = first_errors(s, response), INFINITY
        for i in range(s.rank):
            coef[i] *= s.inverse_unit[i]
            response.rss -= (coef[i] * s.root_penalty[s.order[i]]) ** 2
        response.intercept = find_intercept(s, c, &low)
        if c >= s.live and is_relaxed(s):
            raise_largest(s, c)
    for c in range(s.rank, s.count):
        response = s.responses + c
        response.doubtful = not is_accurate(s, c, response.errors)
        if c < s.live:
            clean_dependent(s, c)
            response.doubtful = not s.by_qr or (response.doubtful and s.live - s.rank <= affordable_dependents(s))
        response.need = need_of(s, c, True) if response.doubtful else TWOFOLD_REFINEMENT
    s.sweep = QUICK_RSS if s.problem.targets >= LEAST_PANEL_TARGETS and s.rank == s.live else TWOFOLD_REFINEMENT
    s.next_position = s.rank
    s.request.trials = Trials(0, s.trial_columns, s.trial_fits, NULL, 0)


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


cdef Need need_for_rss(const Solver* s, index position, Errors quick, bint with_intercept) noexcept nogil:
    """Return the cheapest need if the first solution's coefficients can stand, and otherwise that of refining them."""
    cdef Errors errors = s.responses[position].errors
    if not errors.in_rss < s.responses[position].rss / 4:  # the tests below are relative to this first estimate
        return TWOFOLD_REFINEMENT
    # Rss is at its minimum, so the slopes' errors enter it squared.
    errors.in_rss = s.rank * (errors.in_gradient * sqrt(s.inverse_norm) + errors.in_residual) ** 2
    quick = Errors(errors.in_gradient, errors.in_residual, errors.in_rss + quick.in_rss)
    if is_accurate(s, position, quick, with_intercept):
        return QUICK_RSS
    return TWOFOLD_RSS if is_accurate(s, position, errors, with_intercept) else TWOFOLD_REFINEMENT


cdef Need need_of(const Solver* s, index position, bint unrefined) noexcept nogil:
    """Double-double is needed for dependent features, and for a target that float64 would leave too inexact."""
    if position < s.live or not s.rank:
        return TWOFOLD_REFINEMENT
    cdef Errors quick = quick_errors(s, position)
    cdef Need need = need_for_rss(s, position, quick, True) if unrefined else TWOFOLD_REFINEMENT
    return QUICK_REFINEMENT if need != QUICK_RSS and is_accurate(s, position, quick) else need
