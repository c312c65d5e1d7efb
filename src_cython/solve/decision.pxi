# The primal form's decision: given the result of the last pass, finish or name the next pass.
#
#     MOMENTS -> (EXTENTS -> MOMENTS, if out of range) -> Cholesky -> (FACTOR, if too inexact)
#             -> (GRADIENT, while the estimated error is too large) -> SOLVED
#
# The first moments may be summed in float32. Whenever those fall short, it starts again in float64.
#
# A driver only runs passes:
#
#     status = begin(solver)
#     while status == NEEDS_PASS:
#         status = advance(solver, result of solver.request)
#
# The latest MOMENTS result must stay in place until the answer is written.
#
# Uses: passes/rows, passes/summary, passes/moments, passes/gradient, passes/dispatch, passes/shares, solve/state,
#   solve/factorize, solve/errors, solve/refine, solve/intercepts, solve/narrow, solve/origin.


cdef inline Status begin(Solver* s) noexcept nogil:
    s.saw_extents, s.shrinkage, s.request.scale = False, 1, NULL
    return ask_for_moments(s, s.problem.single_tolerance > 0)


cdef inline Status ask_for_moments(Solver* s, bint single) noexcept nogil:
    s.single, s.tolerance = single, s.problem.single_tolerance if single else s.problem.tolerance
    s.refined = s.by_qr = s.measuring = s.twofold_only = False
    return ask_for(s, MOMENTS)


cdef Status advance(Solver* s, const double* result) noexcept nogil:
    if s.request.kind == EXTENTS:
        return after_extents(s, result)
    if s.request.kind == MOMENTS:
        s.summary = summary_on(result, s.problem.features, s.request.width)
        if not s.saw_extents and not in_safe_range(&s.summary):
            return ask_for(s, EXTENTS)
        return after_moments(s)
    if s.request.kind == FACTOR:
        after_factor(s, result)
    elif s.request.features != s.problem.features:
        mend_intercepts(s, result)
    elif not (measure_trials(s, result) if s.measuring else correct_trials(s, result)):
        return ask_for_factor(s)
    return refine_or_finish(s)


cdef bint in_safe_range(const Moments* summary) noexcept nogil:
    """False also for a NaN, and for a column of zeros, which looks like one whose squares vanished."""
    cdef double weight = summary.totals.weight, inverse = 1 / weight
    cdef index j
    for j in range(summary.width):
        if not is_safe(summary.squares[j] * inverse + summary.shift[j] * summary.shift[j]):
            return False
    return is_safe(weight * weight)


cdef inline double power_near_inverse(double magnitude, int multiple) noexcept nogil:
    """Return a power of 2 ** multiple near 1 / magnitude. Multiplying by it rounds nothing."""
    return ldexp(1, -multiple * (max(-1000, min(1000, ilogb(magnitude))) // multiple)) if magnitude > 0 else 1


cdef void choose_scale(const double* extents, index width, const Problem* problem, double* scale) noexcept nogil:
    """Bring each column near 1, and lastly the weights, by a power of four so that their roots scale exactly too.

    No penalty of the `problem`, which may be NULL, is scaled up beyond 1.
    """
    cdef double least
    cdef index j
    scale[width] = power_near_inverse(extents[width], 2)
    for j in range(width):
        least = root_penalty_of(problem, j) / sqrt(extents[width]) if problem and j < problem.features else 0
        scale[j] = power_near_inverse(max(extents[j], min(least, 1e300)), 1)


cdef Status after_extents(Solver* s, const double* extents) noexcept nogil:
    cdef index width = s.request.width, j
    cdef bint only_zeros = is_safe(s.summary.totals.weight ** 2)
    s.saw_extents = True
    if not isfinite(largest(extents, width + 1)):
        return NOT_FINITE
    if extents[width] == 0:
        return NO_WEIGHT
    for j in range(width):
        only_zeros &= isfinite(s.summary.squares[j]) and (extents[j] == 0 or is_safe(extents[j] ** 2))
    if only_zeros:
        return after_moments(s)
    choose_scale(extents, width, &s.problem, s.scale)
    s.request.scale = s.scale
    return ask_for_moments(s, False)


cdef Status after_moments(Solver* s) noexcept nogil:
    s.rounding = single_rounding(&s.summary) if s.single else summation_rounding(s.summary.totals.count)
    if s.problem.targets == 0:  # the caller wants only a summary that is finite and in range
        return ask_for_factor(s) if s.single and s.rounding == INFINITY else SOLVED
    if s.problem.finds_constant:
        lift_to_origin(s)
    reset_precision(s)
    if not factor_from_moments(s) or (s.single and may_hide_constant(s)):
        return ask_for_factor(s)
    solve_responses(s)
    if not dependents_are_plausible(s):
        return ask_for_factor(s)
    return ask_for_intercepts(s) if not s.single and shares_intercepts(s) else refine_or_finish(s)


cdef void after_factor(Solver* s, const double* triangle) noexcept nogil:
    cdef index rounds = 0
    reset_precision(s)
    while rounds == 0 or finds_dropped_data(s, rounds >= MOST_ROUNDS):
        factor_from_triangle(s, triangle)
        solve_responses(s)
        rounds += 1


cdef bint dependents_are_plausible(Solver* s) noexcept nogil:
    """Spare the gradient pass where the moments alone show that a feature set aside is independent."""
    cdef index c
    for c in range(s.rank, s.live):
        if s.responses[c].rss > 16 * s.rounding * s.responses[c].size ** 2 + noise_in_dependent(s, c, s.vectors) ** 2:
            return False
    return True


cdef inline Status ask_for_factor(Solver* s) noexcept nogil:
    """Ask for a more exact one: after float32 moments, the next is that of float64 moments."""
    if s.single:
        return ask_for_moments(s, False)
    s.refined = s.measuring = False
    s.request.shift = s.summary.shift
    s.rounding *= 2  # a reflection rounds several times where a product rounds once
    return ask_for(s, FACTOR)


cdef bint refinement_pays(const Solver* s) noexcept nogil:
    cdef index doubts = s.request.trials.count * (s.sweep != TWOFOLD_REFINEMENT), c
    for c in range(s.live, s.count):
        doubts += s.responses[c].doubtful
    return outpaces_moments(s.problem.features, s.problem.targets, doubts, contraction(s), s.tolerance)


cdef inline Status refine_or_finish(Solver* s) noexcept nogil:
    cdef index c
    add_doubtful_trials(s)
    if not (s.request.trials.count or s.by_qr or s.measuring) and s.rank < s.live and begin_measuring(s):
        add_doubtful_trials(s)
    if s.request.trials.count:
        if s.single and not s.refined and not refinement_pays(s):
            return ask_for_factor(s)
        return ask_for_gradient(s)
    for c in range(s.rank, 0 if s.by_qr else s.live):
        clean_dependent(s, c)
    return ask_for_factor(s) if s.measuring and finds_dropped_data(s, True) else SOLVED


# The plain driver, on one workspace.

cdef struct SerialWork:
    Solver solver
    double* summary
    double* result
    double* scratch


cdef index lay_out_serial(SerialWork* work, double* memory, const Problem* problem, index rows) noexcept nogil:
    """Return the workspace's size."""
    cdef Arena arena = arena_on(memory)
    cdef index features = problem.features, width = problem.width, trials = most_trials(features, width)
    work.summary = take(&arena, summary_size(features, width))
    take(&arena, lay_out_solver(&work.solver, take(&arena, 0), problem))
    work.scratch = take(&arena, solving_scratch_size(features, width, trials, rows))
    work.result = take(&arena, solving_result_size(features, width, trials))
    return arena_size(&arena)


cdef inline double* next_result(SerialWork* work) noexcept nogil:
    cdef double* result = work.summary if work.solver.request.kind == MOMENTS else work.result
    clear(result, result_size(&work.solver.request))
    return result


cdef Status solve_serially(SerialWork* work, const Rows* rows, Shares* shares=NULL) noexcept nogil:
    """The rows must be dense."""
    cdef Solver* s = &work.solver
    cdef Status status = begin(s)
    cdef double* result
    while status == NEEDS_PASS:
        result = next_result(work)
        if shares:
            run_in_shares(shares, &s.request, rows, result)
        else:
            run_pass(&s.request, rows, result, work.scratch)
        status = advance(s, result)
    return status
