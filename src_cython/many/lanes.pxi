# Solving LANES problems at once, one in each vector lane.
#
# This is the decision's first step only: Cholesky (as L D L', to spare the roots), and a bound on its error
# against the same tolerances. A lane that the bound cannot vouch for is reported, and gets the whole decision.
#
# The input is each problem's weighted sums of products of z = [1, x - shift, y - shift]. Row i, up to
# `features`, holds z[i] * z[j] for j > i, and row 0 starts with the weight sum. The last row holds the
# squares, and starts with the count.
#
# Uses: linalg/rank, solve/state, solve/single, many/results.

cdef enum:
    MOST_FIXED_FEATURES = 6  # up to here there is a copy of the solve for each size, which works in registers

cdef struct Lanes:
    index stride  # between rows of the sums
    vec* sums
    vec* shift  # by position in z
    vec* scratch
    double* noise  # of each feature, squared, relative to its uncentred norm
    index places[LANES]  # in the results
    int filled
    vec* rounds  # 1 where the results may be rounded to float32
    double terms  # in the longest plain sum behind any lane


cdef inline index sums_stride(index width) noexcept nogil:
    return round_up(1 + width, LANES)


cdef inline index sums_size(index features, index width) noexcept nogil:
    return (features + 2) * sums_stride(width)


cdef inline void lay_out_lanes(Lanes* lanes, Arena* arena, const Problem* problem) noexcept nogil:
    cdef index features = problem.features
    lanes.stride, lanes.filled, lanes.terms = sums_stride(problem.width), 0, 0
    lanes.sums = <vec*>take(arena, LANES * sums_size(features, problem.width))
    lanes.shift = <vec*>take(arena, LANES * lanes.stride)
    lanes.scratch = <vec*>take(arena, LANES * (features + 8) * features)
    lanes.noise, lanes.rounds = take(arena, features), <vec*>take(arena, LANES)


cdef void open_lanes(Lanes* lanes, const Batch* batch) noexcept nogil:
    cdef index j
    clear(<double*>lanes.sums, LANES * sums_size(batch.problem.features, batch.problem.width))
    for j in range(batch.problem.features):
        lanes.noise[j] = column_noise(0 if batch.problem.alpha > 0 else batch.precision[j], 1, 1) ** 2


cdef inline vec where_safe(vec sound, vec magnitude) noexcept nogil:
    return keep_where_less(keep_where_less(sound, magnitude, splat(SAFE_RANGE)), splat(1 / SAFE_RANGE), magnitude)


cdef inline void invert_in_lanes(vec* N, vec* inverse_pivot, vec* scaled, index p, vec* sound) noexcept nogil:
    """Given a matrix's lower triangle in N, leave the inverse of its unit L there, and the inverse of D."""
    cdef index i, j, k
    cdef vec rest, pivot
    for i in range(p):
        pivot = N[i * p + i]
        for j in range(i):
            rest = N[i * p + j]
            for k in range(j):
                rest = mul_add(-scaled[k], N[j * p + k], rest)
            scaled[j], N[i * p + j] = rest, rest * inverse_pivot[j]
            pivot = mul_add(-rest, N[i * p + j], pivot)
        sound[0] = keep_where_less(sound[0], splat(0), pivot)
        inverse_pivot[i] = splat(1) / pivot
    for i in range(p):
        for j in range(i):
            rest = -N[i * p + j]
            for k in range(j + 1, i):
                rest = mul_add(-N[i * p + k], N[k * p + j], rest)
            N[i * p + j] = rest


cdef inline vec weigh_in_lanes(const vec* N, const vec* inverse_pivot, const vec* b, vec* out, index p) noexcept nogil:
    """out = inverse(L D) b. Return b' inverse(L D L') b."""
    cdef vec total = splat(0), entry
    cdef index i, j
    for i in range(p):
        entry = b[i]
        for j in range(i):
            entry = mul_add(N[i * p + j], b[j], entry)
        out[i] = entry * inverse_pivot[i]
        total = mul_add(entry, out[i], total)
    return total


cdef inline void scatter(const Batch* batch, const Lanes* lanes, index target, vec values, double* to) noexcept nogil:
    cdef int lane
    for lane in range(lanes.filled):
        to[slot_of(batch, lanes.places[lane], target)] = lanes_of(values)[lane]


cdef inline void scatter_rows(
    const Batch* batch, const Lanes* lanes, index target, const vec* values, index p, double* to,
) noexcept nogil:
    cdef int lane
    cdef index j
    cdef double* row
    for lane in range(lanes.filled):
        row = to + slot_of(batch, lanes.places[lane], target) * p
        for j in range(p):
            row[j] = (<const double*>(values + j))[lane]


cdef inline vec constants_in_lanes(Batch* batch, const Lanes* lanes, vec ones_left, vec rounding) noexcept nogil:
    """Return 1 where X spans a constant, given the share of the ones' square that least squares leaves."""
    cdef vec found = splat(0)
    cdef int lane
    for lane in range(lanes.filled):
        if batch.problem.alpha == 0:
            batch.results.spans_constant[lanes.places[lane]] = lanes_of(ones_left)[lane] <= lanes_of(rounding)[lane]
        lanes_of(found)[lane] = batch.results.spans_constant[lanes.places[lane]]
    return found


cdef inline vec solve_sized_lanes(Batch* batch, Lanes* lanes, index p, vec* N, vec* vectors) noexcept nogil:
    """Write every lane's results. Return 1 in the lanes whose results hold, and 0 in the others."""
    cdef const Problem* problem = &batch.problem
    cdef index stride = lanes.stride, i, j, t, y
    cdef const vec* totals = lanes.sums
    cdef const vec* squares = lanes.sums + (p + 1) * stride
    cdef vec* offset = vectors
    cdef vec* mean = vectors + p
    cdef vec* spread = vectors + 2 * p  # squared, with the penalty
    cdef vec* inverse_pivot = vectors + 3 * p
    cdef vec* variance = vectors + 4 * p  # the diagonal of the inverse
    cdef vec* right = vectors + 5 * p
    cdef vec* coef = vectors + 6 * p
    cdef vec per_weight = splat(1) / totals[0]
    cdef vec centering = per_weight if problem.centered else splat(0)
    cdef vec sound = where_safe(splat(1), totals[0] * totals[0])
    cdef vec amplification = splat(-(p - 1.0) * (p - 1.0) / p if p else 0)
    cdef vec standard = splat(0), plain = splat(0), noise = splat(0), has_constant = splat(0)
    cdef vec origin_leverage  # of the point where every feature is zero, less the mean's own
    cdef vec level, y_offset, y_spread, rss, size, top, top_plain, intercept, intercept_terms, error, sigma
    cdef double rounding = DBL_EPSILON * sqrt(4 + lanes.terms / 8)

    for i in range(p):
        offset[i] = totals[1 + i] * centering
        mean[i] = lanes.shift[1 + i] + offset[i]
        spread[i] = N[i * p + i] = mul_add(-totals[1 + i], offset[i], squares[1 + i]) + problem.alpha
        for j in range(i):
            N[i * p + j] = mul_add(-totals[1 + i], offset[j], lanes.sums[(1 + j) * stride + 1 + i])
    invert_in_lanes(N, inverse_pivot, right, p, &sound)

    # Rounding is relative to the sums before centring. In those units the inverse's norm is at most its
    # trace, less what its other eigenvalues must add up to.
    for j in range(p):
        variance[j] = inverse_pivot[j]
        for i in range(j + 1, p):
            variance[j] = mul_add(N[i * p + j] * N[i * p + j], inverse_pivot[i], variance[j])
        amplification = mul_add(squares[1 + j] + problem.alpha, variance[j], amplification)
        standard, plain = mul_add(spread[j], variance[j], standard), plain + variance[j]
        level = mul_add(squares[1 + j], per_weight, mean[j] * mean[j])
        sound, noise = where_safe(sound, level), mul_add(level * lanes.noise[j], variance[j], noise)
    sound = keep_where_less(sound, 16 * noise * totals[0] * amplification, splat(1))
    sound = keep_where_less(sound, amplification, splat(FACTOR_TOLERANCE / rounding))
    origin_leverage = weigh_in_lanes(N, inverse_pivot, mean, right, p)
    if batch.results.spans_constant:
        level = 1 - weigh_in_lanes(N, inverse_pivot, totals + 1, right, p) * per_weight
        error = (amplification + 1) * (4 * rounding)
        has_constant = constants_in_lanes(batch, lanes, level, error)
        if problem.alpha == 0:  # what is left of the ones may be a narrow dtype's rounding
            error = (amplification + 1) * (p * largest(lanes.noise, p))
            sound = keep_where_less(sound, error * (1 - has_constant), level * (1 - has_constant) + has_constant)
        for j in range(p):  # these sums cannot tell a constant from a column that nearly is one, unless it is ones
            level = totals[1 + j] * per_weight
            error = keep_where_less(has_constant, squares[1 + j] * per_weight, level * level * (1 + 1e-9))
            sound = keep_where_less(sound, error * (level - 1) * (level - 1), splat(rounding * rounding))

    for t in range(problem.targets):
        y = 1 + p + problem.chosen[t]
        y_offset = totals[y] * centering
        y_spread, intercept = mul_add(-totals[y], y_offset, squares[y]), lanes.shift[y] + y_offset
        sound = where_safe(sound, mul_add(squares[y], per_weight, intercept * intercept))
        for i in range(p):
            right[i] = mul_add(-totals[y], offset[i], lanes.sums[(1 + i) * stride + y])
        rss = y_spread - weigh_in_lanes(N, inverse_pivot, right, coef, p)
        size, top, top_plain, intercept_terms = squares[y], splat(0), splat(0), intercept * intercept
        for j in range(p):
            for i in range(j + 1, p):
                coef[j] = mul_add(N[i * p + j], coef[i], coef[j])
            level = coef[j] * coef[j]
            size = mul_add(level, squares[1 + j] + problem.alpha, size)
            top, top_plain = mul_add(level, spread[j], top), top_plain + level
            intercept = mul_add(-coef[j], mean[j], intercept)
            intercept_terms = mul_add(level, mean[j] * mean[j], intercept_terms)

        rss -= top_plain * problem.alpha
        if batch.results.needs_float64:
            level = mul_add(mul_add(intercept, intercept, intercept_terms), totals[0], top + y_spread)
            error = mul_add(-totals[y] * per_weight, totals[y], squares[y])
            error = float32_margin(level, rss, error)
            lanes.rounds[0] = keep_where_less(lanes.rounds[0] if t else splat(1), splat(0), error)

        # The errors, squared and over the tolerance squared, as in `is_accurate`.
        error = size * (rounding / COEF_TOLERANCE) ** 2
        if p:
            sound = keep_where_less(sound, error * amplification * standard, top)
            sound = keep_where_less(sound, error * amplification * plain, top_plain)
        if problem.centered:
            level = intercept_terms * (DBL_EPSILON / COEF_TOLERANCE) ** 2
            error = mul_add(error, mul_add(amplification, origin_leverage, per_weight), level)
            sound = keep_where_less(sound, error, intercept * intercept)
        scatter_rows(batch, lanes, t, coef, p, batch.results.coef)
        scatter(batch, lanes, t, intercept if problem.centered else splat(0), batch.results.intercept)
        if batch.results.rss:
            error = size * (rounding / COEF_TOLERANCE) * (1 + amplification * (2.0 if problem.alpha > 0 else 0.0))
            error = mul_add(intercept_terms * totals[0], splat(4 * DBL_EPSILON**2), error)  # see `is_perfect`
            sound = keep_where_less(sound, error, rss)
            y_spread = mul_add(-totals[y] * per_weight, totals[y] * has_constant, y_spread)
            sound = keep_where_less(sound, error, y_spread)
            scatter(batch, lanes, t, rss, batch.results.rss)
            scatter(batch, lanes, t, 1 - rss / y_spread, batch.results.rsquared)
        if batch.results.errors:
            sigma = rss / (squares[0] - <double>(p + problem.centered))
            for j in range(p):
                right[j] = vector_sqrt(sigma * variance[j])
            scatter_rows(batch, lanes, t, right, p, batch.results.errors)
            sigma = vector_sqrt(sigma * (per_weight + origin_leverage)) if problem.centered else splat(NAN)
            scatter(batch, lanes, t, sigma, batch.results.intercept_errors)
    return sound


cdef inline vec solve_fixed_lanes(Batch* batch, Lanes* lanes, index features) noexcept nogil:
    cdef vec square[MOST_FIXED_FEATURES * MOST_FIXED_FEATURES]
    cdef vec vectors[7 * MOST_FIXED_FEATURES]
    return solve_sized_lanes(batch, lanes, features, square, vectors)


cdef int solve_lanes(Batch* batch, Lanes* lanes) noexcept nogil:
    """Solve the filled lanes, and empty them. Return a bit for each one that is in doubt."""
    cdef index p = batch.problem.features, count
    cdef const double* counts = <const double*>(lanes.sums + (p + 1) * lanes.stride)
    cdef int doubts = 0, lane
    cdef vec sound
    if p == 1:
        sound = solve_fixed_lanes(batch, lanes, 1)
    elif p == 2:
        sound = solve_fixed_lanes(batch, lanes, 2)
    elif p == 3:
        sound = solve_fixed_lanes(batch, lanes, 3)
    elif p == 4:
        sound = solve_fixed_lanes(batch, lanes, 4)
    elif p == 5:
        sound = solve_fixed_lanes(batch, lanes, 5)
    elif p == MOST_FIXED_FEATURES:
        sound = solve_fixed_lanes(batch, lanes, MOST_FIXED_FEATURES)
    else:
        sound = solve_sized_lanes(batch, lanes, p, lanes.scratch, lanes.scratch + p * p)
    for lane in range(lanes.filled):
        count = <index>counts[lane]
        batch.results.nobs[lanes.places[lane]], batch.results.rank[lanes.places[lane]] = count, p
        if count < batch.least_count:
            write_no_fit(batch, lanes.places[lane], count)
        elif lanes_of(sound)[lane] == 0 or (count < p and batch.problem.alpha == 0):
            doubts |= 1 << lane
        elif batch.results.needs_float64 and lanes_of(lanes.rounds[0])[lane] == 0:
            batch.results.needs_float64[0] = True
    lanes.filled, lanes.terms = 0, 0
    return doubts
