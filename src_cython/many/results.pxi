# A batch of small problems of one width: their results, and solving one of them by the whole decision.
#
# Uses: passes/rows, linalg/cholesky, linalg/rank, solve/state, solve/origin, solve/answer, solve/single,
#   solve/decision.

cpdef enum Unfinished:
    # A problem's rank holds one of these until its results are written.
    DOUBTFUL = -1  # the lanes' error bound was too large
    DEFERRED = -2  # left to Python, which can use threads or the dual form, or say what is wrong

cdef struct Results:
    index targets  # columns of y
    double* coef  # (problems, targets, features)
    double* intercept
    int64_t* nobs
    int32_t* rank
    uint8_t* needs_float64  # one flag for all the problems; NULL if the results will stay in float64 anyway
    uint8_t* unidentified  # (problems, targets, 1 + features), the intercept first; it starts as zeros, or is NULL
    uint8_t* any_unidentified  # one flag for all the problems
    # NULL unless asked for. A penalised fit has no standard errors.
    double* rss
    double* rsquared
    uint8_t* spans_constant  # used only without an intercept; least squares writes it, and ridge then reads it
    double* errors  # like `coef`
    double* intercept_errors
    double* freedom  # for each problem, if it has standard errors and its weights decay

cdef struct Batch:
    Problem problem
    Results results
    const double* precision
    bint omit_nan
    index least_count  # a problem with fewer rows of non-zero weight gets NaN
    index unfinished  # results left DOUBTFUL or DEFERRED
    index decided  # problems that got the whole decision
    SerialWork serial
    Answer answer


cdef inline void lay_out_batch(Batch* batch, Arena* arena, index rows) noexcept nogil:
    cdef index targets = batch.problem.targets
    take(arena, lay_out_serial(&batch.serial, take(arena, 0), &batch.problem, rows))
    batch.answer = Answer(take(arena, targets * batch.problem.features), take(arena, targets), take(arena, targets))


cdef inline index slot_of(const Batch* batch, index place, index target) noexcept nogil:
    """Return where the result for one of the targets being solved belongs."""
    return place * batch.results.targets + batch.problem.chosen[target]


cdef inline void leave_unfinished(Batch* batch, index place, int reason) noexcept nogil:
    batch.results.rank[place] = reason
    batch.unfinished += 1


cdef void write_no_fit(Batch* batch, index place, index count) noexcept nogil:
    cdef Results* out = &batch.results
    cdef index features = batch.problem.features, slot, t, j
    out.nobs[place], out.rank[place] = count, 0
    if out.freedom:
        out.freedom[place] = 0
    if out.spans_constant and batch.problem.alpha == 0:
        out.spans_constant[place] = False
    for t in range(batch.problem.targets):
        slot = slot_of(batch, place, t)
        out.intercept[slot] = NAN
        if out.rss:
            out.rss[slot] = out.rsquared[slot] = NAN
        if out.errors:
            out.intercept_errors[slot] = NAN
        for j in range(slot * features, (slot + 1) * features):
            out.coef[j] = NAN
            if out.errors:
                out.errors[j] = NAN


cdef bint intercept_is_identified(const Solver* s) noexcept nogil:
    """The intercept is not identified if some combination of the features is a non-zero constant."""
    cdef index d, i, j
    cdef double size, tolerance = 0
    if s.rank < s.live:
        tolerance = dependency_tolerance(1 / reciprocal_condition(s), precision_of_dependents(s))
    for d in range(s.rank, s.live):
        j = s.order[d]
        size = s.unit[j] / sqrt(s.summary.totals.weight) + fabs(s.summary.shift[j])
        for i in range(s.rank):
            size += fabs(row_of(&s.L, d)[i] * s.summary.shift[s.order[i]])
        if fabs(s.responses[d].intercept) > tolerance * size and not is_nearly_constant(s, d):
            return False
    return s.problem.centered


cdef inline bint slope_is_identified(const Solver* s, index position) noexcept nogil:
    """A basis feature's slope is not identified if another feature depends on it."""
    cdef index d
    for d in range(s.rank, s.live):
        if row_of(&s.L, d)[position] != 0:
            return False
    return True


cdef void write_unidentified(Batch* batch, index place) noexcept nogil:
    """As for `write_errors`, call this before `write_answer`."""
    cdef const Solver* s = &batch.serial.solver
    cdef index size = 1 + s.problem.features, c, t
    cdef uint8_t* flags = batch.results.unidentified + slot_of(batch, place, 0) * size
    memset(flags, True, size)
    flags[0] = s.problem.centered and not intercept_is_identified(s)
    for c in range(s.rank):
        flags[1 + s.order[c]] = not slope_is_identified(s, c)
    for t in range(1, s.problem.targets):
        memcpy(batch.results.unidentified + slot_of(batch, place, t) * size, flags, size)
    if not batch.results.any_unidentified[0]:  # writing each time would make the threads fight over the cache line
        batch.results.any_unidentified[0] = True


cdef double slope_leverage(const Solver* s, index position) noexcept nogil:
    """Return a basis feature's standard error for noise of size 1; NaN if it is not identified."""
    if not slope_is_identified(s, position):
        return NAN
    clear(s.vectors, s.rank)
    s.vectors[position] = 1
    forward_solve(&s.L, s.vectors)
    return norm(s.vectors, s.rank) * s.inverse_unit[position]


cdef bint is_perfect(const Solver* s, index target) noexcept nogil:
    """Tell whether the residuals are no larger than the rounding in y and in the terms coef[j] * X[:, j]."""
    cdef const double* coef = row_of(&s.L, s.live + target)
    cdef double size = s.responses[s.live + target].size, squared_means = s.summary.shift[s.order[s.live + target]] ** 2
    cdef index i
    for i in range(s.rank):
        squared_means += (coef[i] * s.summary.shift[s.order[i]]) ** 2
    cdef double uncentered_size = sqrt(size * size + squared_means * s.summary.totals.weight)
    return final_rss(s, target) <= column_noise(DBL_EPSILON, size, uncentered_size) ** 2


cdef void write_errors(Batch* batch, index place) noexcept nogil:
    """Call this before `write_answer`, which changes the units of the dependent features' coefficients."""
    cdef const Solver* s = &batch.serial.solver
    cdef index features = s.problem.features, slot, t, c, j
    cdef double freedom = s.summary.totals.count - s.rank - s.problem.centered
    cdef double* sigma = batch.answer.rss
    cdef double leverage = NAN
    if intercept_is_identified(s):
        leverage = hypot(1 / sqrt(s.summary.totals.weight), s.intercept_gain_residual)
    for t in range(s.problem.targets):
        slot, sigma[t] = slot_of(batch, place, t), NAN if is_perfect(s, t) else sqrt(final_rss(s, t) / freedom)
        batch.results.intercept_errors[slot] = times_power(sigma[t] * leverage, -exponent_of(s, s.order[s.live + t]))
        for j in range(features):
            batch.results.errors[slot * features + j] = NAN
    for c in range(s.rank):
        j, leverage = s.order[c], slope_leverage(s, c)
        for t in range(s.problem.targets):
            batch.results.errors[slot_of(batch, place, t) * features + j] = times_power(
                sigma[t] * leverage, exponent_of(s, j) - exponent_of(s, s.order[s.live + t]),
            )


cdef inline real r_squared(real rss, real total) noexcept nogil:
    return 1 - rss / total


cdef void write_solved(Batch* batch, index place) noexcept nogil:
    cdef Solver* s = &batch.serial.solver
    cdef Results* out = &batch.results
    cdef index features = s.problem.features, count = <index>s.summary.totals.count, slot, t
    cdef Moments* summary = &s.summary
    cdef double total
    if out.errors:
        write_errors(batch, place)
    if out.unidentified and s.rank < features:
        write_unidentified(batch, place)
    if out.spans_constant:
        if s.problem.alpha == 0:
            out.spans_constant[place] = spans_constant(s, s.vectors)
        summary = &s.about_means if out.spans_constant[place] else summary
    if write_answer(s, batch.answer) != SOLVED or dual_is_more_accurate(s, count):
        leave_unfinished(batch, place, DEFERRED)
        return
    out.nobs[place], out.rank[place] = count, s.rank
    if out.needs_float64 and not answer_may_round(s, batch.answer):
        out.needs_float64[0] = True
    for t in range(s.problem.targets):
        slot = slot_of(batch, place, t)
        copy(out.coef + slot * features, batch.answer.coef + t * features, features)
        out.intercept[slot] = batch.answer.intercept[t]
        if out.rss:
            out.rss[slot], total = batch.answer.rss[t], summary.squares[s.order[s.live + t]]
            out.rsquared[slot] = r_squared(final_rss(s, t), total) if total > 0 else NAN


cdef void write_outcome(Batch* batch, Status status, index place) noexcept nogil:
    batch.decided += 1
    if status == SOLVED:
        write_solved(batch, place)
    elif status == NO_WEIGHT:
        write_no_fit(batch, place, 0)
    else:
        leave_unfinished(batch, place, DEFERRED)


cdef inline void solve_one(Batch* batch, const Rows* rows, index place) noexcept nogil:
    write_outcome(batch, solve_serially(&batch.serial, rows), place)
