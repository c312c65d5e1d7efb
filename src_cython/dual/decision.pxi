# The dual form's decision. A driver treats it as it does the primal one.
#
#     MULTIPLY, for the features' profile -> MOMENTS -> Cholesky -> (FACTOR, if too inexact) -> MULTIPLY, for X'a
#             -> (GRADIENT, while the estimated error is too large) -> SOLVED
#
# As there, the moments may first be summed in float32, and a gradient in plain float64.
# It ends as UNSETTLED if the data is out of range or not finite, if the rows' rank is in doubt, or if even QR is too
# inexact. The caller then reduces X to its row space, or takes the primal form.
#
# Uses: crossovers, passes/rows, passes/summary, passes/moments, passes/gradient, passes/dispatch, linalg/centering,
#   linalg/cholesky, linalg/many_sides, linalg/blocked, solve/state, solve/factorize, solve/answer, dual/system,
#   dual/errors, dual/refine.

cdef double SLOWEST_DUAL_CONTRACTION = 1e-2  # the share of the error that a step of refinement may leave


cdef inline Status ask_dual_for(Dual* d, PassKind kind, bint quick) noexcept nogil:
    d.request.kind, d.request.quick = kind, quick
    d.request.row_shift = profile_of(d, PLAIN_MEANS) if d.problem.centered and kind in (MOMENTS, FACTOR) else NULL
    return NEEDS_PASS


cdef Status begin_dual(
    Dual* d, const double* y, index y_stride, const double* weights, const double* precision, double* profile,
    bint profiled,
) noexcept nogil:
    """If an earlier decision on the same X has `profiled` it, that pass is spared."""
    cdef index size = d.size, i
    d.y, d.y_stride, d.weights, d.precision, d.profile, d.profiled = y, y_stride, weights, precision, profile, profiled
    for i in range(size):
        if not 0 < weights[i] < INFINITY:
            return UNSETTLED
    d.heaviest = write_shares(weights, size, d.shares)
    if profiled:
        return ask_for_dual_moments(d, d.problem.single_tolerance > 0)
    for i in range(size):
        d.a[SIZES * size + i], d.a[FIRST_VALUES * size + i] = irregular((i + 1) * (i + 1)) - 1.5, i == 0
        d.a[PLAIN_MEANS * size + i] = d.problem.centered / <double>size
        d.a[WEIGHTED_MEANS * size + i] = d.problem.centered * d.shares[i]
    d.request.trials = Trials(PROFILE_ROWS, NULL, d.a, profile, d.problem.features)
    return ask_dual_for(d, MULTIPLY, False)


cdef Status after_profile(Dual* d) noexcept nogil:
    """A mean that is within its own rounding of the first value becomes that value, so that a constant centres to 0."""
    cdef double* means = profile_of(d, PLAIN_MEANS)
    cdef const double* first = profile_of(d, FIRST_VALUES)
    cdef index j
    for j in range(d.problem.features):
        means[j] = first[j] if fabs(means[j] - first[j]) <= d.size * DBL_EPSILON * fabs(means[j]) else means[j]
    center_products(profile_of(d, SIZES), means, d.problem.features, d.a + SIZES * d.size, d.size)
    d.profiled = True
    return ask_for_dual_moments(d, d.problem.single_tolerance > 0)


cdef inline Status ask_for_dual_moments(Dual* d, bint single) noexcept nogil:
    d.single, d.tolerance = single, d.problem.single_tolerance if single else d.problem.tolerance
    d.by_qr = d.refined = d.exact_intercepts = False
    return ask_dual_for(d, MOMENTS, single)


cdef Status advance_dual(Dual* d, const double* result) noexcept nogil:
    if d.request.kind == MOMENTS:
        d.summary = summary_on(result, d.size, d.size)
        return after_dual_moments(d) if d.problem.targets else SOLVED
    if d.request.kind == FACTOR:
        d.by_qr, d.inverse_norm = True, factor_system_by_qr(d, result)
        return ask_for_coefficients(d) if DBL_EPSILON ** 2 * d.inverse_norm <= COEF_TOLERANCE else UNSETTLED
    if d.request.kind == MULTIPLY:
        return after_coefficients(d) if d.profiled else after_profile(d)
    if d.need == INTERCEPT:
        if correct_intercepts(d, result):
            return judge_targets(d, False)
        write_trials(d)
        return NEEDS_PASS
    cdef bint gains = correct_batch(d, result)
    if d.stalled and d.request.quick:
        return begin_batch(d, False)
    if d.stalled and d.single:
        return ask_for_dual_moments(d, False)
    if gains:
        write_trials(d)
        return NEEDS_PASS
    close_batch(d)
    return next_batch(d)


cdef Status after_dual_moments(Dual* d) noexcept nogil:
    cdef double slowest = SLOWEST_SINGLE_CONTRACTION if d.single else SLOWEST_DUAL_CONTRACTION
    cdef double for_factor = SINGLE_TOLERANCE if d.single else FACTOR_TOLERANCE
    d.rounding = single_rounding(&d.summary) if d.single else summation_rounding(d.problem.features)
    if not fill_system(d):
        return UNSETTLED
    d.inverse_norm = factor_scaled(&d.L, d.L.rows, d.L.stride, False, d.unit)
    if dual_contraction(d) <= slowest and not (d.problem.needs_factor and d.rounding * d.inverse_norm > for_factor):
        return ask_for_coefficients(d)
    if d.single:
        return ask_for_dual_moments(d, False)
    clear(d.vector, d.size)
    d.request.shift, d.rounding = d.vector, summation_rounding(d.problem.features)
    return ask_dual_for(d, FACTOR, False)


cdef Status ask_for_coefficients(Dual* d) noexcept nogil:
    cdef index size = d.size, i
    if d.problem.alpha == 0 and not rows_are_independent(d):
        return UNSETTLED
    d.rcond = estimate_rcond(&d.L, d.inverse_norm)
    for i in range(size):
        d.for_ones[i] = 1
    solve_scaled(&d.L, d.unit, d.for_ones, d.problem.centered)
    for i in range(d.problem.targets):
        copy(d.a + i * size, target_of(d, i), size)
    solve_system(d, d.a, d.problem.targets, d.intercept)
    d.request.trials = Trials(d.problem.targets, NULL, d.a, d.coef, d.problem.features)
    return ask_dual_for(d, MULTIPLY, False)


cdef Status after_coefficients(Dual* d) noexcept nogil:
    cdef index features = d.problem.features, t
    measure_features(d)
    for t in range(d.problem.targets):
        center_products(d.coef + t * features, profile_of(d, PLAIN_MEANS), features, d.a + t * d.size, d.size)
        d.intercept[t] -= dot(d.coef + t * features, profile_of(d, PLAIN_MEANS), features)
    return judge_targets(d, d.problem.centered and not d.single)


cdef Status judge_targets(Dual* d, bint may_seek_intercepts) noexcept nogil:
    cdef index doubts = 0, t
    if not d.exact_intercepts:
        d.may_round = True
    for t in range(d.problem.targets):
        if not (d.exact_intercepts and d.needs[t] == NOTHING):
            d.needs[t] = judge_target(d, t)
        doubts += d.needs[t] != NOTHING
    if d.single and doubts and not outpaces_moments(d.size, 0, doubts, dual_contraction(d), d.tolerance):
        return ask_for_dual_moments(d, False)
    if may_seek_intercepts and doubts >= LEAST_SHARED_INTERCEPTS:
        d.need, d.refined = INTERCEPT, True
        begin_intercepts(d)
        return begin_batch(d, False)
    d.need, d.next_target = QUICK_REFINEMENT, 0
    return next_batch(d)


cdef Status next_batch(Dual* d) noexcept nogil:
    if d.need == NOTHING:
        return SOLVED
    d.batch_size = 0
    while d.next_target < d.problem.targets and d.batch_size < dual_trials(d.problem.targets):
        if d.needs[d.next_target] == d.need:
            d.batch[d.batch_size], d.refined = d.next_target, True
            d.batch_size += 1
        d.next_target += 1
    if d.batch_size:
        return begin_batch(d, d.need == QUICK_REFINEMENT)
    d.need, d.next_target = <Need>(d.need + 1), 0
    return next_batch(d)


cdef Status begin_batch(Dual* d, bint quick) noexcept nogil:
    cdef index t
    clear(d.low, d.batch_size * d.size)
    d.stalled = False
    for t in range(d.batch_size):
        d.last_steps[t] = INFINITY
    write_trials(d)
    return ask_dual_for(d, GRADIENT, quick)


cdef inline index dual_rank(const Dual* d) noexcept nogil:
    return d.size - d.problem.centered if d.problem.alpha == 0 else d.problem.features


cdef void write_dual_answer(const Dual* d, Answer answer) noexcept nogil:
    cdef index t, i
    if answer.coef != d.coef:
        copy(answer.coef, d.coef, d.problem.targets * d.problem.features)
    for t in range(d.problem.targets):
        answer.intercept[t], answer.rss[t] = d.intercept[t], 0
        for i in range(d.size):
            answer.rss[t] += (penalty_of(d, i) * d.a[t * d.size + i]) ** 2 * d.weights[i]


cdef void write_dual_record(const Dual* d, double* memory) noexcept nogil:
    """For least squares, which passes through every row. With `needs_factor`, the record includes `dual_root`."""
    cdef index size = d.size, order = size * d.problem.needs_factor, t, i
    cdef FactorRecord record = new_record(memory, &d.problem, 0, order)
    cdef double* x = d.vector
    for i in range(size):
        record.header.weight += d.weights[i]
        record.header.log_weight += log(d.weights[i]) if d.weights[i] != 1 else 0
    copy(record.x_means, profile_of(d, WEIGHTED_MEANS), d.problem.features)
    for t in range(d.problem.targets):
        copy(x, target_of(d, t), size)
        record.y_means[t], record.residual_rms[t] = center_vector(d, x) if d.problem.centered else 0, 0
        for i in range(size):
            x[i] *= sqrt(d.shares[i])
        record.y_rms[t] = norm(x, size)
    # Any L with L L' = XX' has X's singular values, and keeps them under centring and weighting.
    clear(record.dual_root, order * order)
    for i in range(order):
        add_multiple(record.dual_root + i * size, d.unit[i], row_of(&d.L, i), i + 1)
    if order and d.problem.centered:
        center_columns(record.dual_root, size, size, d.shares, d.heaviest, x, x + size)
    for i in range(order):
        for t in range(size):
            record.dual_root[i * size + t] *= sqrt(d.shares[i])


# The plain driver: one thread, on one workspace.

cdef struct SerialDual:
    Dual dual
    Block y
    double* profile
    double* summary
    double* result
    double* scratch


cdef index lay_out_serial_dual(SerialDual* work, double* memory, const Problem* problem, index size) noexcept nogil:
    """Return the workspace's size."""
    cdef Arena arena = arena_on(memory)
    cdef index trials = dual_trials(problem.targets)
    cdef Request request = plain_request(MULTIPLY, size, size, False)
    take(&arena, lay_out_dual(&work.dual, take(&arena, 0), problem, size))
    lay_out_block(&work.y, &arena, problem.targets, size)
    work.profile, work.summary = take(&arena, PROFILE_ROWS * problem.features), take(&arena, summary_size(size, size))
    work.result = take(&arena, solving_result_size(size, size, trials))
    request.trials.count = max(problem.targets, <index>PROFILE_ROWS)
    cdef index scratch = scratch_size(&request, problem.features, False)
    work.scratch = take(&arena, max(scratch, solving_scratch_size(size, size, trials, problem.features)))
    return arena_size(&arena)


cdef Status solve_dual_serially(SerialDual* work, const Rows* rows) noexcept nogil:
    """X must be the first part of the rows, and y the second."""
    cdef Dual* d = &work.dual
    cdef const Part* X = rows.parts
    cdef Part transposed = transposed_rows(X, 0, rows.count)
    # The moments pass copies a precision for each of its columns, which are X's rows here and so need none.
    cdef Rows columns = dense_rows(X.width, &transposed, 1, rows.precision), y = dense_rows(rows.count, X + 1, 1, NULL)
    cdef double* result
    y.weights = rows.weights
    open_block(&work.y)
    read_block(&work.y, &y, 0, NULL)
    cdef Status status = begin_dual(
        d, work.y.columns, work.y.stride, work.y.weights, rows.precision, work.profile, False,
    )
    while status == NEEDS_PASS:
        result = work.summary if d.request.kind == MOMENTS else work.result
        clear(result, result_size(&d.request))
        run_pass(&d.request, &columns, result, work.scratch)
        status = advance_dual(d, result)
    return status
