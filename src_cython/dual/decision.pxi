# The dual form's decision. A driver treats it as it does the primal one.
#
#     MOMENTS -> Cholesky -> (FACTOR, if too inexact) -> MULTIPLY, for X'a
#             -> (GRADIENT, while the estimated error is too large) -> SOLVED
#
# It ends as UNSETTLED if the data is out of range or not finite, if the rows' rank is in doubt, or if even QR is too
# inexact. The caller then reduces X to its row space, or takes the primal form.
#
# Uses: passes/rows, passes/summary, passes/factor, passes/gradient, passes/dispatch, linalg/centering,
#   linalg/cholesky, solve/state, solve/answer, solve/decision, dual/system, dual/refine.

cdef double SLOWEST_DUAL_CONTRACTION = 1e-2  # the share of the error that a step of refinement may leave


cdef inline Status ask_dual_for(Dual* d, PassKind kind) noexcept nogil:
    d.request.kind, d.request.center_each_row = kind, d.problem.centered and kind in (MOMENTS, FACTOR)
    return NEEDS_PASS


cdef Status begin_dual(
    Dual* d, const double* y, index y_stride, const double* weights, const double* precision,
) noexcept nogil:
    cdef index i
    d.y, d.y_stride, d.weights, d.precision = y, y_stride, weights, precision
    for i in range(d.size):
        if not 0 < weights[i] < INFINITY:
            return UNSETTLED
    d.heaviest, d.rounding = write_shares(weights, d.size, d.shares), summation_rounding(d.problem.features)
    d.by_qr, d.refined, d.may_round, d.doubts = False, False, True, 0
    return ask_dual_for(d, MOMENTS)


cdef Status advance_dual(Dual* d, const double* result) noexcept nogil:
    if d.request.kind == MOMENTS:
        d.summary = summary_on(result, d.size, d.size)
        return after_dual_moments(d) if fill_system(d) else UNSETTLED
    if d.request.kind == FACTOR:
        d.by_qr, d.inverse_norm = True, factor_system_by_qr(d, result)
        return ask_for_coefficients(d) if DBL_EPSILON ** 2 * d.inverse_norm <= COEF_TOLERANCE else UNSETTLED
    if d.request.kind == MULTIPLY:
        return after_coefficients(d)
    if correct_batch(d, result):
        write_trials(d)
        return NEEDS_PASS
    close_batch(d)
    return refine_next_batch(d)


cdef Status after_dual_moments(Dual* d) noexcept nogil:
    d.inverse_norm = factor_scaled(&d.L, d.L.rows, d.L.stride, False, d.unit)
    cdef double error = d.rounding * d.inverse_norm
    if error * sqrt(d.size) <= SLOWEST_DUAL_CONTRACTION and (error <= FACTOR_TOLERANCE or not d.problem.needs_factor):
        return ask_for_coefficients(d)
    clear(d.vector, d.size)
    d.request.shift = d.vector
    return ask_dual_for(d, FACTOR)


cdef Status ask_for_coefficients(Dual* d) noexcept nogil:
    """Solve for a. The pass that forms X'a takes three more vectors: one with no pattern, whose products show each
    column's size; and those that give the columns' plain and weighted means.
    """
    cdef index size = d.size, targets = d.problem.targets, i
    cdef double* extra = d.a + targets * size
    cdef bint weighted = False
    d.rcond = estimate_rcond(&d.L, d.inverse_norm)
    for i in range(size):
        d.for_ones[i], weighted = 1, weighted or d.weights[i] != d.weights[0]
        extra[i] = irregular((i + 1) * (i + 1)) - 1.5
        extra[size + i], extra[2 * size + i] = d.problem.centered / <double>size, d.shares[i]
    solve_scaled(&d.L, d.unit, d.for_ones, d.problem.centered)
    for i in range(targets):
        copy(d.a + i * size, target_of(d, i), size)
    solve_system(d, d.a, targets, d.intercept)
    d.request.trials = Trials(targets + 2 + (weighted and d.problem.centered), NULL, d.a, d.coef, d.problem.features)
    d.weighted_means = d.coef + (d.request.trials.count - 1) * d.problem.features
    return ask_dual_for(d, MULTIPLY)


cdef Status after_coefficients(Dual* d) noexcept nogil:
    cdef index features = d.problem.features, t
    if d.problem.alpha == 0 and not rows_are_independent(d):
        return UNSETTLED
    for t in range(d.problem.targets + 1):
        center_products(d.coef + t * features, plain_means(d), features, d.a + t * d.size, d.size)
    for t in range(d.problem.targets):
        if not judge_target(d, t):
            d.doubtful[d.doubts], d.refined = t, True
            d.doubts += 1
    return refine_next_batch(d)


cdef Status refine_next_batch(Dual* d) noexcept nogil:
    cdef index t
    if not d.doubts:
        return SOLVED
    clear(d.low, batch_size(d) * d.size)
    for t in range(batch_size(d)):
        d.last_steps[t] = INFINITY
    write_trials(d)
    return ask_dual_for(d, GRADIENT)


cdef inline index dual_rank(const Dual* d) noexcept nogil:
    return d.size - d.problem.centered if d.problem.alpha == 0 else d.problem.features


cdef void write_dual_answer(const Dual* d, Answer answer) noexcept nogil:
    cdef index t, i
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
    copy(record.x_means, d.weighted_means, d.problem.features)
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
    double* summary
    double* result
    double* scratch


cdef index lay_out_serial_dual(SerialDual* work, double* memory, const Problem* problem, index size) noexcept nogil:
    """Return the workspace's size."""
    cdef Arena arena = arena_on(memory)
    cdef index trials = min(problem.targets, <index>USUAL_TRIALS)
    cdef Request request = plain_request(MULTIPLY, size, size, False)
    take(&arena, lay_out_dual(&work.dual, take(&arena, 0), problem, size))
    lay_out_block(&work.y, &arena, problem.targets, size)
    work.summary = take(&arena, summary_size(size, size))
    work.result = take(&arena, max(triangle_size(size, size), trials * gradient_size(size)))
    request.trials.count = problem.targets + EXTRA_VECTORS
    cdef index scratch = scratch_size(&request, problem.features, False)
    work.scratch = take(&arena, max(scratch, solving_scratch_size(size, size, trials, problem.features)))
    return arena_size(&arena)


cdef Status solve_dual_serially(SerialDual* work, const Rows* rows) noexcept nogil:
    """X must be the first part of the rows, and y the second."""
    cdef Dual* d = &work.dual
    cdef const Part* X = rows.parts
    cdef Part transposed = Part(X.data, rows.count, X.column_stride, X.row_stride, X.storage)
    # The moments pass copies a precision for each of its columns, which are X's rows here and so need none.
    cdef Rows columns = dense_rows(X.width, &transposed, 1, rows.precision), y = dense_rows(rows.count, X + 1, 1, NULL)
    cdef double* result
    y.weights = rows.weights
    open_block(&work.y)
    read_block(&work.y, &y, 0, NULL)
    cdef Status status = begin_dual(d, work.y.columns, work.y.stride, work.y.weights, rows.precision)
    while status == NEEDS_PASS:
        result = work.summary if d.request.kind == MOMENTS else work.result
        clear(result, result_size(&d.request))
        run_pass(&d.request, &columns, result, work.scratch)
        status = advance_dual(d, result)
    return status
