# The three ways to L: Cholesky, pivoted Cholesky, and QR of the rows.
# Each leaves inverse(L) X'(response) in every response's row, and its rss, penalty included.
#
# Uses: crossovers, passes/factor, passes/dispatch, linalg/cholesky, linalg/many_sides, linalg/blocked, linalg/rank,
#   solve/state.

from scipy.linalg.cython_lapack cimport dpstrf

cdef double SUSPECT_PIVOT = 1e-7  # below this Cholesky cannot keep the promise about the factor
cdef double SLOWEST_CONTRACTION = 1e-3  # with slower refinement, QR is the cheaper
cdef double SLOWEST_SINGLE_CONTRACTION = 0.1  # safely below the half at which refinement counts as stalled


cdef void list_columns(Solver* s) noexcept nogil:
    """Set each feature's unit, and put the ones that vary in `order`."""
    cdef index features = s.problem.features, j
    cdef double spread, noise
    s.live = 0
    for j in range(features):
        s.root_penalty[j] = root_penalty_of(&s.problem, j)
        if s.request.scale:
            s.root_penalty[j] = ldexp(s.root_penalty[j], ilogb(s.scale[j]) + ilogb(s.scale[s.summary.width]) // 2)
        spread = sqrt(max(s.summary.squares[j], 0.0))
        s.unit[j] = hypot(spread, s.root_penalty[j]) if s.problem.alpha > 0 else spread
        # A column far below its penalty may have lost its squares to underflow, but not its coefficient.
        noise = noise_of(s, j, s.precision[j])
        if s.unit[j] > noise or s.unit[j] > noise_of(s, j, DBL_EPSILON):
            s.order[s.live] = j
            s.inverse_unit[s.live] = 1 / s.unit[j]
            s.noise[s.live] = noise * s.inverse_unit[s.live]
            s.live += 1
    s.count = s.live + s.problem.targets
    for j in range(s.problem.targets):
        s.order[s.live + j] = features + (s.problem.chosen[j] if s.problem.chosen else j)
    s.rank = s.L.size = s.live


cdef void permute_columns(Solver* s, index rank) noexcept nogil:
    """Follow LAPACK's pivots."""
    cdef index c
    memcpy(s.indices, s.order, s.live * sizeof(index))
    copy(s.vectors, s.noise, s.live)
    for c in range(s.live):
        s.order[c] = s.indices[s.qr.pivots[c] - 1]
        s.noise[c] = s.vectors[s.qr.pivots[c] - 1]
        s.inverse_unit[c] = 1 / s.unit[s.order[c]]
    s.rank = s.L.size = rank


cdef inline index tasks_on_triangle(const Solver* s) noexcept nogil:
    return tasks_for(s.L.threads, <double>SWEEP_COST * s.live * s.live)


cdef inline void fill_gram(Solver* s) noexcept nogil:
    for_each(s.L.threads, fill_gram_rows, s, tasks_on_triangle(s))


cdef void fill_gram_rows(void* context, index task) noexcept nogil:
    cdef const Solver* s = <Solver*>context
    cdef index tasks = tasks_on_triangle(s), c, i
    cdef double* row
    cdef const double* cross
    for c in range(triangle_cut(s.live, task, tasks, 1), triangle_cut(s.live, task + 1, tasks, 1)):
        row, cross = row_of(&s.L, c), s.summary.cross + s.order[c] * s.problem.features
        for i in range(c):
            row[i] = cross[s.order[i]] * s.inverse_unit[i] * s.inverse_unit[c]
        for i in range(c if s.problem.finds_constant else 0):
            row[i] += (s.lift[s.order[i]] * s.inverse_unit[i]) * (s.lift[s.order[c]] * s.inverse_unit[c])
        row[c] = 1


cdef bint rank_is_clear(Solver* s) noexcept nogil:
    """Estimate the condition, and tell whether every direction of the basis stands well above the noise."""
    s.inverse_norm = estimate_inverse_norm(&s.L)
    return clears_noise(largest(s.noise, s.rank) ** 2, s.inverse_norm)


cdef bint cholesky_is_enough(Solver* s) noexcept nogil:
    if not rank_is_clear(s):
        return False
    if s.problem.needs_factor:
        return s.rounding * s.inverse_norm <= (SINGLE_TOLERANCE if s.single else FACTOR_TOLERANCE)
    return contraction(s) <= (SLOWEST_SINGLE_CONTRACTION if s.single else SLOWEST_CONTRACTION)


cdef inline bint outpaces_moments(
    index features, index targets, index doubts, double contraction, double tolerance,
) noexcept nogil:
    """Tell whether refining that many targets on a float32 factor costs less than summing the moments again would."""
    cdef double passes = max(1.0, log(tolerance) / log(min(contraction, SLOWEST_SINGLE_CONTRACTION)) - 1)
    return passes * quick_gradient_cost(features, doubts) <= moments_cost(features, targets)


cdef inline double contraction(const Solver* s) noexcept nogil:
    """Return the share of the error that a step of refinement leaves."""
    return s.rounding * (1 + sqrt(s.rank)) * (sqrt(s.inverse_norm) if s.by_qr else s.inverse_norm)


cdef bint find_preference(const Solver* s, double* preference) noexcept nogil:
    """Write it by position, and return True, if the features' units are so far apart that it matters."""
    cdef double least = INFINITY, most = -INFINITY
    cdef index c
    for c in range(s.live):
        preference[c] = (ilogb(s.unit[s.order[c]]) - exponent_of(s, s.order[c])) * log(2)
        least, most = min(least, preference[c]), max(most, preference[c])
    if not most - least > log(MOST_PREFERENCE):
        return False
    prefer_large_columns(preference, s.live)
    return True


cdef bint factor_with_pivoting(Solver* s) noexcept nogil:
    """Set a few dependent features aside, as in one-hot designs. A gradient pass must confirm them."""
    cdef int size = s.live, stride = s.L.stride, rank, info
    cdef double* preference = s.vectors
    cdef bint prefers = find_preference(s, preference)
    cdef index c, i
    fill_gram(s)
    for c in range(s.live if prefers else 0):
        for i in range(c + 1):
            row_of(&s.L, c)[i] *= preference[c] * preference[i]
    dpstrf("U", &size, s.L.rows, &stride, s.qr.pivots, &rank, &SUSPECT_PIVOT, s.qr.work, &info)
    if not 0 < s.live - rank <= affordable_dependents(s):
        return False
    for c in range(rank if prefers else 0):
        for i in range(c + 1):
            row_of(&s.L, c)[i] /= preference[s.qr.pivots[c] - 1]
    permute_columns(s, rank)
    invert_diagonal(&s.L)
    return cholesky_is_enough(s)


cdef bint factor_from_moments(Solver* s) noexcept nogil:
    """Return False if only QR will do."""
    cdef index c, i
    cdef double* row
    cdef bint factored
    s.by_qr = False
    list_columns(s)
    if s.rounding == INFINITY:
        return False
    fill_gram(s)
    factored = cholesky(&s.L, SUSPECT_PIVOT if s.problem.needs_factor else s.rounding)
    if not (factored and cholesky_is_enough(s)):
        if factored and contraction(s) <= SLOWEST_CONTRACTION and rank_is_clear(s):
            return False  # it is ill-conditioned, with nothing to set aside
        if s.problem.alpha > 0 or s.single or not factor_with_pivoting(s):
            return False
    for c in range(s.rank, s.count):
        row = row_of(&s.L, c)
        for i in range(s.rank):
            row[i] = solver_product(s, s.order[i], s.order[c]) * s.inverse_unit[i]
    solve_each(&s.L, True, row_of(&s.L, s.rank), s.count - s.rank, s.L.stride)
    for c in range(s.rank, s.count):
        row = row_of(&s.L, c)
        s.responses[c].rss = s.summary.squares[s.order[c]] - dot(row, row, s.rank)
    return True


cdef void copy_from_triangle(Solver* s, const Triangle* R, bint in_noise_units) noexcept nogil:
    """Take R's columns, less the intercept's row."""
    cdef index c, i
    cdef double factor
    for c in range(s.count):
        factor = 1
        if c < s.live:
            factor = s.inverse_unit[c] / (floored_noise(s, c) if in_noise_units else 1)
        else:
            s.responses[c].rss = R.leftover[s.order[c] - s.problem.features]
        for i in range(s.problem.features):
            row_of(&s.L, c)[i] = R.columns[(1 + s.order[c]) * R.lead + 1 + i] * factor


cdef inline double floored_noise(const Solver* s, index position) noexcept nogil:
    """A column that is nearly all penalty has next to no noise of its own."""
    return max(s.noise[position], DBL_EPSILON)


cdef inline bint may_fade(const Solver* s) noexcept nogil:
    cdef double rows = s.summary.totals.count
    return is_nearly_square(s.live, rows) and fade_cut(rows) ** 2 * s.live * s.inverse_norm > 1


cdef index rank_that_targets_show(Solver* s, index rank) noexcept nogil:
    """Drop the fading directions, from the weakest up, until one matters to the fit of a target."""
    cdef double rows = s.summary.totals.count, freedom = rows - s.problem.centered - rank, limit
    cdef index features = s.problem.features, least, kept, c
    cdef double longest_side = max(rows, features)
    cdef const double* components
    if s.problem.alpha > 0:
        return rank
    least = rank_above_fade(&s.qr, rank, s.noise, longest_side)
    for c in range(s.live, s.count if least < rank else 0):
        components, kept = row_of(&s.L, c), rank
        limit = (s.responses[c].rss + dot(components + rank, components + rank, features - rank))
        limit /= max(freedom, 1.0)
        limit *= chance(1, RARITY + log(<double>s.problem.targets))
        # Even with no noise, coefficients of an ordinary size leave a component as large as the pivot.
        limit += (16 * fade_cut(longest_side)) ** 2 * s.summary.squares[s.order[c]]
        while kept > least and components[kept - 1] ** 2 <= limit:
            kept -= 1
        least = kept
    return least


cdef void factor_from_triangle(Solver* s, const double* result) noexcept nogil:
    cdef index features = s.problem.features, width = s.summary.width, rank, c, i
    cdef Triangle R = triangle_on(result, features, width)
    cdef double* row
    cdef double factor
    s.by_qr = True
    list_columns(s)
    if s.problem.alpha > 0:  # ridge is least squares with the rows sqrt(alpha) I added
        R = triangle_on(s.square, features, width)
        clear(s.square, triangle_size(features, width))
        for i in range(features):
            R.columns[(1 + i) * R.lead + 1 + i] = s.root_penalty[i]
        merge_results(&s.request, s.square, result, s.merge_scratch)

    if s.live == features:
        copy_from_triangle(s, &R, False)
        invert_diagonal(&s.L)
        if rank_is_clear(s) and not may_fade(s):
            return

    copy_from_triangle(s, &R, True)
    pivoted_qr(&s.qr, s.L.rows, features, s.live, s.L.stride)
    rank = reveal_rank(&s.qr)
    # Only across a clear gap can a preference change the basis and leave the rank alone.
    if 0 < rank < s.live - 1 and pivot_of(&s.qr, rank - 1) > MOST_PREFERENCE**3 and find_preference(s, s.vectors):
        copy_from_triangle(s, &R, True)
        pivoted_qr_by_preference(&s.qr, s.L.rows, features, s.live, s.L.stride, s.vectors)
        rank = reveal_rank(&s.qr)
    apply_q_transpose(&s.qr, row_of(&s.L, s.live), s.problem.targets)
    permute_columns(s, rank_that_targets_show(s, rank))
    for c in range(s.live):
        row, factor = row_of(&s.L, c), floored_noise(s, c) * (1 if c < s.rank else s.unit[s.order[c]])
        for i in range(min(c + 1, s.rank)):
            row[i] *= factor
        s.responses[c].rss = 0
    for c in range(s.live, s.count):
        row = row_of(&s.L, c) + s.rank
        s.responses[c].rss += dot(row, row, features - s.rank)
    invert_diagonal(&s.L)
    s.inverse_norm = estimate_inverse_norm(&s.L)
