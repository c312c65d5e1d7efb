# Small, plain arrays, solved in one call: Python's drivers would cost them more than the work does.
#
# Uses: crossovers, passes/rows, passes/summary, passes/gradient, passes/dispatch, passes/shares, solve/state,
#   solve/answer, solve/decision, dual/decision, python/views, python/threads, python/solver.

cdef enum:
    STACK_DOUBLES = 4096  # a workspace this small is not allocated


cdef inline double* allocate(index count) except NULL:
    cdef double* memory = <double*>PyMem_Malloc(count * sizeof(double))
    if memory == NULL:
        raise MemoryError
    return memory


cdef inline double primal_work(const Rows* rows) noexcept:
    """It is infinite for rows that only the dual form should take."""
    if suits_dual(rows.count, rows.parts[0].width, True):
        return INFINITY
    return rows.count * moments_cost(rows.parts[0].width, rows.parts[1].width)


cdef Status solve_in_shares(SerialWork* serial, const Rows* rows, index count, Lender lender) except *:
    cdef index features = serial.solver.problem.features, width = serial.solver.problem.width
    cdef index trials = most_trials(features, width)
    cdef index result = max(summary_size(features, width), solving_result_size(features, width, trials))
    cdef index scratch = solving_scratch_size(features, width, trials, rows.count)
    cdef Arena arena = arena_on(NULL)
    cdef Shares shares
    cdef Status status
    lay_out_shares(&shares, &arena, count, result, scratch)
    workspace = allocate_counted(&arena)
    lay_out_shares(&shares, &arena, count, result, scratch)
    shares.threads = threads_of(lender)
    with nogil:
        status = solve_serially(serial, rows, &shares)
    check_lender(lender)
    del workspace
    return status


cdef object run_small_primal(Rows* rows, const Problem* problem, bint one_target, bint resumable, lend):
    """Return the solution, or the correlations if there is no target; None if the general route must see to it."""
    cdef SerialWork serial
    cdef Status status
    cdef double work = primal_work(rows)
    if work >= MOST_SMALL_WORK:
        return None
    cdef double on_stack[STACK_DOUBLES]
    cdef index size = lay_out_serial(&serial, on_stack, problem, rows.count)
    cdef index total = size + problem.features
    cdef double* memory = &on_stack[0] if total <= STACK_DOUBLES else allocate(total)
    try:
        if memory != on_stack:
            lay_out_serial(&serial, memory, problem, rows.count)
        rows.precision = fill_precision(memory + size, rows.parts)
        if work < LEAST_NOGIL_WORK:
            status = solve_serially(&serial, rows)
        elif (shares := count_shares(rows.count, work)) > 1:
            status = solve_in_shares(&serial, rows, shares, lend())
        else:
            with nogil:
                status = solve_serially(&serial, rows)
        if status != SOLVED:
            return None
        if not problem.targets:
            return correlations_of(&serial.solver)
        solution = solution_of(&serial.solver, one_target, rows.parts[0].storage == FLOAT32)
        if solution is None or dual_is_more_accurate(&serial.solver, rows.count):
            return None
        if resumable and not serial.solver.request.scale:
            solution.moments = vector_copy(serial.summary, summary_size(problem.features, problem.width))
        return solution
    finally:
        if memory != on_stack:
            PyMem_Free(memory)


cdef object run_small_dual(Rows* rows, Problem problem, bint one_target, bint needs_factor):
    cdef SerialDual serial
    cdef Status status
    if problem.features * moments_cost(rows.count, problem.targets) >= MOST_SMALL_WORK:
        return None
    problem.needs_factor &= needs_factor
    cdef double* memory = allocate(problem.features + lay_out_serial_dual(&serial, NULL, &problem, rows.count))
    try:
        rows.precision = fill_precision(memory, rows.parts)
        lay_out_serial_dual(&serial, memory + problem.features, &problem, rows.count)
        with nogil:
            status = solve_dual_serially(&serial, rows)
        if status == SOLVED:
            return dual_solution_of(&serial.dual, one_target, rows.parts[0].storage == FLOAT32)
    finally:
        PyMem_Free(memory)


def solve_small(
    X, y, weights, double alpha, centered, lend, *, bint resumable=False, bint needs_factor=False, bint statistics=True,
):
    """Return the `Solution`; None if these are not plain arrays; False if they are, and need the general route.

    That route solves the problem, or says what is wrong with it. A `resumable` solution keeps its moments.
    `needs_factor` asks for the singular values' root even of wide data. Without `statistics`, no constant is sought.
    `lend()` must return a `Lender`, or None.
    """
    cdef Part parts[2]
    cdef Rows rows
    if not (plain_rows(X, y, weights, &rows, parts) and 0 <= alpha < INFINITY and isinstance(centered, bool)):
        return None
    cdef Problem problem = direct_problem(parts[0].width, parts[0].width + parts[1].width, alpha, centered is True)
    cdef bint one_target = cnp.PyArray_NDIM(y) == 1
    if not statistics and parts[0].storage != FLOAT32:  # rounding to float32 is judged by y's spread about its mean
        problem.finds_constant = False
    solution = None
    if suits_dual(rows.count, problem.features, resumable):
        solution = run_small_dual(&rows, problem, one_target, needs_factor)
    if solution is None:
        solution = run_small_primal(&rows, &problem, one_target, resumable, lend)
    return False if solution is None else solution


def correlate_small(X, y, weights, bint centered, lend):
    """Return the `Correlations`, or None if they need the general route."""
    cdef Part parts[2]
    cdef Rows rows
    if not plain_rows(X, y, weights, &rows, parts):
        return None
    cdef Problem problem = direct_problem(parts[0].width, parts[0].width + parts[1].width, 0, centered)
    problem.targets, problem.finds_constant = 0, False
    return run_small_primal(&rows, &problem, False, False, lend)
