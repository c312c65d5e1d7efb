# Solving LANES problems at once, one in each vector lane.
#
# This is the decision's first step only: Cholesky (as L D L', which needs no square roots), and a bound on its error.
# A lane is *sound* if the bound meets the decision's tolerances. Any other is reported, and gets the whole decision.
#
# The input is each problem's weighted sums of products of z = [1, x - shift, y - shift]. Row i, up to
# `features`, holds z[i] * z[j] for j > i, and row 0 starts with the weight sum. The last row holds the
# squares, and starts with the count.
#
# Uses: linalg/rank, solve/state, solve/single, many/results.

cdef enum:
    MOST_FIXED_FEATURES = 6  # up to here there is a copy of the solve for each size, which works in registers

# An intercept that is nearly zero is promised only to the rounding of y's spread. Its bound may be this much of y's
# standard deviation, since the bound takes every partial sum to be as large as the squares allow, and is then at least
# three times the error.
cdef double INTERCEPT_FLOOR = 16 * DBL_EPSILON

cdef struct Shape:
    index features, stride  # the sums have features + 2 rows, which are `stride` values apart

cdef struct Lanes:
    index stride  # between rows of the sums
    vec* sums
    vec* shift  # by position in z
    vec* scratch
    double* noise  # of each feature, squared, relative to its uncentred norm
    index places[LANES]  # of each lane's problem in the results
    int filled
    vec* may_round  # 1 where the results may be rounded to float32
    double terms  # a running sum of this many terms has as much rounding as the worst lane's sums

    # What a solve leaves behind, so that an intercept can be mended.
    int mendable  # a bit for each lane in which only intercepts are in doubt
    double rounding
    vec* means
    vec* origin_step  # inverse(G) times the means
    vec* intercept_gain
    vec* floors  # for each target, the square of the least size to which its intercept is held; 0 if that is sound


cdef inline index sums_stride(index width) noexcept nogil:
    return round_up(1 + width, LANES)


cdef inline Shape shape_of(const Problem* problem) noexcept nogil:
    return Shape(problem.features, sums_stride(problem.width))


cdef inline index size_of(Shape shape) noexcept nogil:
    return (shape.features + 2) * shape.stride


cdef inline void lay_out_lanes(Lanes* lanes, Arena* arena, const Problem* problem) noexcept nogil:
    cdef index features = problem.features
    lanes.stride, lanes.filled, lanes.terms = sums_stride(problem.width), 0, 0
    lanes.sums = <vec*>take(arena, LANES * size_of(shape_of(problem)))
    lanes.shift = <vec*>take(arena, LANES * lanes.stride)
    lanes.scratch = <vec*>take(arena, LANES * (features + 8) * features)  # the matrix, and room for its vectors
    lanes.noise, lanes.may_round = take(arena, features), <vec*>take(arena, LANES)
    lanes.means, lanes.origin_step = <vec*>take(arena, LANES * features), <vec*>take(arena, LANES * features)
    lanes.intercept_gain, lanes.floors = <vec*>take(arena, LANES), <vec*>take(arena, LANES * problem.targets)


cdef void open_lanes(Lanes* lanes, const Batch* batch) noexcept nogil:
    cdef index j
    clear(<double*>lanes.sums, LANES * size_of(shape_of(&batch.problem)))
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


cdef inline void scatter(const Batch* batch, const Lanes* lanes, index target, vec values, double* to) noexcept nogil:
    scatter_rows(batch, lanes, target, &values, 1, to)


cdef inline vec constants_in_lanes(Batch* batch, const Lanes* lanes, vec ones_left, vec rounding) noexcept nogil:
    """Return 1 where X spans a constant. `ones_left` is the relative rss of regressing a column of ones on X."""
    cdef vec found = splat(0)
    cdef int lane
    for lane in range(lanes.filled):
        if batch.problem.alpha == 0:
            batch.results.spans_constant[lanes.places[lane]] = lanes_of(ones_left)[lane] <= lanes_of(rounding)[lane]
        lanes_of(found)[lane] = batch.results.spans_constant[lanes.places[lane]]
    return found


cdef inline vec solve_sized_lanes(Batch* batch, Lanes* lanes, index p, vec* N, vec* vectors) noexcept nogil:
    """Write every lane's results. Return 1 where they hold, 0.5 where all but intercepts do, and otherwise 0."""
    cdef const Problem* problem = &batch.problem
    cdef index stride = lanes.stride, i, j, t, y
    cdef const vec* totals = lanes.sums
    cdef const vec* squares = lanes.sums + (p + 1) * stride
    cdef vec* offset = vectors
    cdef vec* mean = vectors + p
    cdef vec* spread = vectors + 2 * p  # the centred sum of squares, plus the penalty
    cdef vec* inverse_pivot = vectors + 3 * p
    cdef vec* variance = vectors + 4 * p  # the diagonal of the inverse
    cdef vec* right = vectors + 5 * p
    cdef vec* coef = vectors + 6 * p
    cdef vec per_weight = splat(1) / totals[0]
    cdef vec centering = per_weight if problem.centered else splat(0)
    cdef vec sound = where_safe(splat(1), totals[0] * totals[0])
    cdef vec amplification = splat(-(p - 1.0) * (p - 1.0) / p if p else 0)
    cdef vec standard_trace = splat(0), plain_trace = splat(0), noise = splat(0), has_constant = splat(0)
    cdef vec origin_leverage  # of the point where every feature is zero, less that of the mean
    cdef vec intercept_gain = per_weight  # the squared factor by which an error in the gradient reaches the intercept
    cdef vec mean_square, ones_left, narrow_noise, x_mean, suspect, y_offset, y_spread, y_about_mean, total, rss
    cdef vec size, coef_square, standard_square, plain_square, intercept, intercept_terms, all_terms, margin
    cdef vec intercept_holds, intercepts_hold = splat(1)
    cdef vec gradient_error, cancellation, intercept_error, floor, rss_error, residual_variance, stderr
    # The sums' relative error is at least 2 eps, as in the decision, and grows as a random walk with their length.
    cdef double rounding = DBL_EPSILON * sqrt(4 + lanes.terms / 8)

    for i in range(p):
        offset[i] = totals[1 + i] * centering
        mean[i] = lanes.shift[1 + i] + offset[i]
        spread[i] = N[i * p + i] = mul_add(-totals[1 + i], offset[i], squares[1 + i]) + problem.alpha
        for j in range(i):
            N[i * p + j] = mul_add(-totals[1 + i], offset[j], lanes.sums[(1 + j) * stride + 1 + i])
    invert_in_lanes(N, inverse_pivot, right, p, &sound)

    # Rounding is relative to the sums before centring. In those units the matrix's trace is at most p, so the p - 1
    # least eigenvalues of its inverse add up to at least (p - 1)^2 / p. The rest of that trace bounds the greatest.
    for j in range(p):
        variance[j] = inverse_pivot[j]
        for i in range(j + 1, p):
            variance[j] = mul_add(N[i * p + j] * N[i * p + j], inverse_pivot[i], variance[j])
        amplification = mul_add(squares[1 + j] + problem.alpha, variance[j], amplification)
        standard_trace, plain_trace = mul_add(spread[j], variance[j], standard_trace), plain_trace + variance[j]
        mean_square = mul_add(squares[1 + j], per_weight, mean[j] * mean[j])
        sound, noise = where_safe(sound, mean_square), mul_add(mean_square * lanes.noise[j], variance[j], noise)
    # This is the rank test of `clears_noise`, with each feature's own noise in place of the largest.
    sound = keep_where_less(sound, RANK_MARGIN * RANK_MARGIN * noise * totals[0] * amplification, splat(1))
    sound = keep_where_less(sound, amplification, splat(FACTOR_TOLERANCE / rounding))
    origin_leverage = weigh_in_lanes(N, inverse_pivot, mean, right, p)
    for j in range(p):
        for i in range(j + 1, p):
            right[j] = mul_add(N[i * p + j], right[i], right[j])
        intercept_gain = mul_add(right[j] * right[j], squares[1 + j] + problem.alpha, intercept_gain)
        lanes.means[j], lanes.origin_step[j] = mean[j], right[j]
    lanes.intercept_gain[0], lanes.rounding = intercept_gain, rounding
    if batch.results.spans_constant:
        ones_left = 1 - weigh_in_lanes(N, inverse_pivot, totals + 1, right, p) * per_weight
        has_constant = constants_in_lanes(batch, lanes, ones_left, (amplification + 1) * (4 * rounding))  # 4: a margin
        if problem.alpha == 0:  # a small remainder may be only the rounding of a narrow dtype, so it is in doubt
            narrow_noise = (amplification + 1) * (p * largest(lanes.noise, p)) * (1 - has_constant)
            sound = keep_where_less(sound, narrow_noise, ones_left * (1 - has_constant) + has_constant)
        # These sums cannot tell a constant column from one that barely varies. So a column whose variance is under
        # 1e-9 of its squared mean, which is far above their rounding, is in doubt unless that mean is 1.
        for j in range(p):
            x_mean = totals[1 + j] * per_weight
            suspect = keep_where_less(has_constant, squares[1 + j] * per_weight, x_mean * x_mean * (1 + 1e-9))
            sound = keep_where_less(sound, suspect * (x_mean - 1) * (x_mean - 1), splat(rounding * rounding))

    for t in range(problem.targets):
        y = 1 + p + problem.chosen[t]
        y_offset = totals[y] * centering
        y_spread, intercept = mul_add(-totals[y], y_offset, squares[y]), lanes.shift[y] + y_offset
        sound = where_safe(sound, mul_add(squares[y], per_weight, intercept * intercept))
        for i in range(p):
            right[i] = mul_add(-totals[y], offset[i], lanes.sums[(1 + i) * stride + y])
        rss = y_spread - weigh_in_lanes(N, inverse_pivot, right, coef, p)
        size, standard_square, plain_square, intercept_terms = squares[y], splat(0), splat(0), intercept * intercept
        for j in range(p):
            for i in range(j + 1, p):
                coef[j] = mul_add(N[i * p + j], coef[i], coef[j])
            coef_square = coef[j] * coef[j]
            size = mul_add(coef_square, squares[1 + j] + problem.alpha, size)
            standard_square, plain_square = mul_add(coef_square, spread[j], standard_square), plain_square + coef_square
            intercept = mul_add(-coef[j], mean[j], intercept)
            intercept_terms = mul_add(coef_square, mean[j] * mean[j], intercept_terms)

        rss -= plain_square * problem.alpha
        if batch.results.needs_float64:
            all_terms = mul_add(mul_add(intercept, intercept, intercept_terms), totals[0], standard_square + y_spread)
            y_about_mean = mul_add(-totals[y] * per_weight, totals[y], squares[y])
            margin = float32_margin(all_terms, rss, y_about_mean)
            lanes.may_round[0] = keep_where_less(lanes.may_round[0] if t else splat(1), splat(0), margin)

        # These are the tests of `is_accurate`. Each error is divided by the tolerance, and squared but for the rss's.
        gradient_error = size * (rounding / COEF_TOLERANCE) ** 2
        if p:  # the slopes are tested per standard deviation, and as they are
            sound = keep_where_less(sound, gradient_error * amplification * standard_trace, standard_square)
            sound = keep_where_less(sound, gradient_error * amplification * plain_trace, plain_square)
        if problem.centered:
            cancellation = intercept_terms * (DBL_EPSILON / COEF_TOLERANCE) ** 2
            intercept_error = mul_add(gradient_error, intercept_gain, cancellation)
            floor = y_spread * per_weight * (INTERCEPT_FLOOR / COEF_TOLERANCE) ** 2 + DBL_MIN
            intercept_holds = keep_where_less(splat(1), intercept_error, mul_add(intercept, intercept, floor))
            lanes.floors[t], intercepts_hold = floor * (1 - intercept_holds), intercepts_hold * intercept_holds
        scatter_rows(batch, lanes, t, coef, p, batch.results.coef)
        scatter(batch, lanes, t, intercept if problem.centered else splat(0), batch.results.intercept)
        if batch.results.rss:
            # With a penalty the rss is not at its minimum, so the slopes' error enters it in the first order.
            rss_error = size * (rounding / COEF_TOLERANCE) * (1 + amplification * (2.0 if problem.alpha > 0 else 0.0))
            # Residuals within twice the rounding of the means are left for `is_perfect` to judge.
            rss_error = mul_add(intercept_terms * totals[0], splat(4 * column_noise(DBL_EPSILON, 0, 1) ** 2), rss_error)
            total = mul_add(-totals[y] * per_weight, totals[y] * has_constant, y_spread)
            sound = keep_where_less(keep_where_less(sound, rss_error, rss), rss_error, total)
            scatter(batch, lanes, t, rss, batch.results.rss)
            scatter(batch, lanes, t, r_squared(rss, total), batch.results.rsquared)
        if batch.results.errors:
            residual_variance = rss / (squares[0] - <double>(p + problem.centered))
            for j in range(p):
                right[j] = vector_sqrt(residual_variance * variance[j])
            scatter_rows(batch, lanes, t, right, p, batch.results.errors)
            stderr = vector_sqrt(residual_variance * (per_weight + origin_leverage)) if problem.centered else splat(NAN)
            scatter(batch, lanes, t, stderr, batch.results.intercept_errors)
    return sound * (1 + intercepts_hold) * 0.5


cdef inline vec solve_fixed_lanes(Batch* batch, Lanes* lanes, index features) noexcept nogil:
    cdef vec square[MOST_FIXED_FEATURES * MOST_FIXED_FEATURES]
    cdef vec vectors[7 * MOST_FIXED_FEATURES]  # `solve_sized_lanes` divides this into seven
    return solve_sized_lanes(batch, lanes, features, square, vectors)


cdef inline void accept_lane(Batch* batch, const Lanes* lanes, int lane) noexcept nogil:
    if batch.results.needs_float64 and lanes_of(lanes.may_round[0])[lane] == 0:
        batch.results.needs_float64[0] = True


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
    lanes.mendable = 0
    for lane in range(lanes.filled):
        count = <index>counts[lane]
        batch.results.nobs[lanes.places[lane]], batch.results.rank[lanes.places[lane]] = count, p
        if count < batch.least_count:
            write_no_fit(batch, lanes.places[lane], count)
        elif lanes_of(sound)[lane] == 0 or (count < p and batch.problem.alpha == 0):
            doubts |= 1 << lane
        elif lanes_of(sound)[lane] < 1:
            doubts, lanes.mendable = doubts | 1 << lane, lanes.mendable | (batch.problem.alpha == 0) << lane
        else:
            accept_lane(batch, lanes, lane)
    lanes.filled, lanes.terms = 0, 0
    return doubts
