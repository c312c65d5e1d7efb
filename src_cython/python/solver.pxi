# The decision, for Python: step by step for the threaded drivers, and in one call for small arrays.
#
# Uses: passes/rows, passes/summary, passes/gradient, passes/dispatch, solve/state, solve/answer, solve/single,
#   solve/decision, python/views, python/limits, python/passes, python/small_wide.


cdef inline Problem direct_problem(index features, index width, double alpha, bint centered) noexcept:
    """Least squares keeps its factor, for the statistics."""
    return Problem(
        features, width, width - features, NULL, alpha, centered, alpha == 0, False, alpha == 0 and not centered,
    )


cdef tuple solution_of(Solver* s, bint one_target, bint may_be_float32):
    """Return the fields of `fastlinreg._solvers.solution.Solution`, or None if the answer overflows."""
    cdef index features = s.problem.features, targets = s.problem.targets
    cdef double intercept, rss
    cdef cnp.ndarray record = None, intercepts = None, sums = None
    cdef cnp.ndarray coef = new_vector(features) if one_target else new_matrix(targets, features)
    cdef Answer answer = Answer(doubles(coef), &intercept, &rss)
    cdef Status status
    if not one_target:
        intercepts, sums = new_vector(targets), new_vector(targets)
        answer.intercept, answer.rss = doubles(intercepts), doubles(sums)
    if s.problem.needs_factor:
        record = new_vector(record_size(features, targets, s.rank))
        write_record(s, doubles(record))
    if s.rank == s.live:
        status = write_answer(s, answer)
    else:
        with nogil:  # finding the least norm can take long
            status = write_answer(s, answer)
    if status != SOLVED:
        return None
    return (
        coef, <object>intercept if one_target else intercepts, <object>rss if one_target else sums,
        METHODS[2 * s.by_qr + s.refined], s.rank, reciprocal_condition(s), <index>s.summary.totals.count, record,
        may_be_float32 and answer_may_round(s, answer), None,
    )


cdef tuple correlations_of(const Solver* s):
    """Return the fields of `fastlinreg._passes.correlations.Correlations`."""
    cdef index features = s.problem.features, width = s.problem.width
    table, means, units = new_matrix(width, features), new_vector(width), new_vector(width)
    write_correlations(s, doubles(table), doubles(means), doubles(units))
    return (
        table[:features], table[features:], means[:features], units[:features], means[features:], units[features:],
        <index>s.summary.totals.count, times_power(s.summary.totals.weight, -exponent_of(s, width)),
    )


cdef class Decision:
    """One solve in progress. Run `request()`, hand the result to `advance`, and repeat while it says so."""

    cdef Solver solver
    cdef object workspace, moments, chosen

    def __cinit__(
        self, index features, index width, const index[::1] chosen, double alpha, bint centered, bint needs_factor,
        bint sparse,
    ):
        cdef Problem problem = direct_problem(features, width, alpha, centered)
        problem.needs_factor, problem.sparse = needs_factor, sparse
        if chosen is None:
            problem.targets, problem.finds_constant = 0, False
        else:
            problem.targets, problem.chosen = len(chosen), &chosen[0]
        self.chosen = chosen
        self.workspace = new_vector(lay_out_solver(&self.solver, NULL, &problem))
        lay_out_solver(&self.solver, doubles(self.workspace), &problem)
        begin(&self.solver)

    def request(self):
        cdef const Request* r = &self.solver.request
        shift = vector_copy(r.shift, r.width) if r.kind == FACTOR else None
        responses = fits = None
        if r.kind == GRADIENT:
            responses = np.array([r.trials.responses[t] for t in range(r.trials.count)], dtype=np.intp)
            fits = vector_copy(r.trials.fits, r.trials.count * trial_size(r.features))
        return Pass(r.kind, r.features, r.width, r.centered, vector_copy(r.scale, r.width + 1), shift, responses, fits)

    def advance(self, result):
        cdef const double* values = doubles(checked(result, result_size(&self.solver.request)))
        cdef Status status
        if self.solver.request.kind == MOMENTS:
            self.moments = result
        with nogil:
            status = advance(&self.solver, values)
        return Status(status)

    def correlations(self):
        return correlations_of(&self.solver)

    def solution(self):
        return solution_of(&self.solver, False, True)


def solve_small(
    X, y, weights, double alpha, centered, bint only_summary=False, bint keep_moments=False, bint needs_factor=False,
    bint statistics=True,
):
    """Solve at once if the inputs are small, plain arrays, with a solution. Otherwise return None,
    and leave it to the general route to solve the problem or say what is wrong with it.
    With `only_summary`, return the correlations instead. `keep_moments` appends them, unless they were rescaled.
    `needs_factor` asks for the singular values' root even of wide data. Without `statistics`, no constant is sought.
    """
    cdef Part parts[2]
    cdef Rows rows
    if not (plain_rows(X, y, weights, &rows, parts) and 0 <= alpha < INFINITY and isinstance(centered, bool)):
        return None
    cdef index count = rows.count, features = parts[0].width, targets = parts[1].width
    cdef double work = count * moments_cost(features, targets)

    # A stream can go on from the primal form's summary, and not from the dual's.
    if features > max(count, MOST_SMALL_FEATURES if keep_moments else FEW_FEATURES) and not only_summary:
        if features * moments_cost(count, targets) < LEAST_POOL_WORK:
            solution = solve_small_wide(X, parts, y, weights, alpha, centered, needs_factor)
            if solution is not None:
                return solution
    if work >= LEAST_POOL_WORK or features > max(count, MOST_SMALL_FEATURES):
        return None

    cdef Problem problem = direct_problem(features, features + targets, alpha, centered is True)
    if only_summary:
        problem.targets, problem.finds_constant = 0, False
    if not statistics and parts[0].storage != FLOAT32:  # rounding to float32 is judged by y's spread about its mean
        problem.finds_constant = False
    cdef SerialWork serial
    cdef Status status
    cdef index size = features + lay_out_serial(&serial, NULL, &problem, count)
    cdef double* memory = <double*>PyMem_Malloc(size * sizeof(double))
    if memory == NULL:
        raise MemoryError
    try:
        fill_precision(memory, parts)
        rows.precision = memory
        lay_out_serial(&serial, memory + features, &problem, count)
        if work < LEAST_NOGIL_WORK:
            status = solve_serially(&serial, &rows)
        else:
            with nogil:
                status = solve_serially(&serial, &rows)
        if status != SOLVED:
            return None
        if only_summary:
            return correlations_of(&serial.solver)
        solution = solution_of(&serial.solver, cnp.PyArray_NDIM(y) == 1, parts[0].storage == FLOAT32)
        if dual_is_more_accurate(&serial.solver, count):
            return None
        if keep_moments and solution is not None and not serial.solver.request.scale:
            return (*solution[:9], vector_copy(serial.summary, summary_size(features, features + targets)))
        return solution
    finally:
        PyMem_Free(memory)


def unpack_record(cnp.ndarray flat not None):
    """Return the fields of `fastlinreg._solvers.solution.Factor`."""
    cdef index features = int(flat[0]), targets = int(flat[1]), rank = int(flat[2])
    cdef FactorRecord record = record_on(
        doubles(checked(flat, record_size(features, targets, rank))), features, targets, rank,
    )
    return (
        window(flat, record.root, rank * features).reshape(rank, features),
        window(flat, record.basis, rank).astype(np.intp),
        window(flat, record.projections, targets * rank).reshape(targets, rank),
        window(flat, record.x_means, features),
        window(flat, record.y_means, targets),
        window(flat, record.y_rms, targets),
        window(flat, record.residual_rms, targets),
        record.header[3],
        record.header[4],
        record.header[5] != 0,
        None,
        window(flat, record.constant, rank) if record.header[6] else None,
        window(flat, record.y_spreads, targets) if record.header[6] else None,
        record.header[7],
    )
