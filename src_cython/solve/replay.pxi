# Solving from a tally. It gives the result that each pass would have had on the rows, so the one
# decision runs on it unchanged, refinement included.
#
# Uses: passes/rows, passes/summary, passes/moments, passes/gradient, passes/dispatch, passes/tally, linalg/cholesky,
#   linalg/many_sides, linalg/blocked, solve/state, solve/decision.

# A column with less than this share of its square left depends on the others, by any rank rule.
cdef double SPENT_SHARE = 16 * DBL_EPSILON * DBL_EPSILON


cdef double headroom(const Moments* summary, Lower* L, index* live, double* inverse_unit) noexcept nogil:
    """Return how many times these moments' rounding could grow before it changed some combination of the columns,
    residuals included, by the tolerance. More rows only add to each combination's squares, so that holds for any sum
    that includes these rows, however badly conditioned it is. Below 1 the figure is not exact.

    L needs a row for each column.
    """
    cdef double limit = COEF_TOLERANCE / summation_rounding(summary.totals.count)
    cdef index targets = summary.width - summary.features, size = 0, c, i, j
    cdef double* row
    for j in range(summary.features):
        if summary.squares[j] != 0:  # a constant's products are exact zeros
            live[size], inverse_unit[size] = j, 1 / sqrt(summary.squares[j])
            size += 1
    L.size = size
    for c in range(size):
        row = row_of(L, c)
        for i in range(c + 1):
            row[i] = cross_product(summary, live[i], live[c]) * inverse_unit[i] * inverse_unit[c]
    cdef double gain = estimate_inverse_norm(L) if cholesky(L, 1 / limit) else INFINITY, terms
    if not gain <= limit:
        return 0
    for c in range(targets):
        for i in range(size):
            row_of(L, size + c)[i] = cross_product(summary, live[i], summary.features + c) * inverse_unit[i]
    solve_each(L, True, row_of(L, size), targets, L.stride)
    for c in range(targets):
        row = row_of(L, size + c)
        row[size] = summary.squares[summary.features + c] - dot(row, row, size)  # rss, in the row's slack
    solve_each(L, False, row_of(L, size), targets, L.stride)
    for c in range(targets):
        row = row_of(L, size + c)
        terms = summary.squares[summary.features + c] + dot(row, row, size)
        if not terms <= limit * row[size]:
            return 0
        gain = max(gain, terms / row[size]) if terms else gain
    return limit / gain


cdef void move_to_origin(Tally* t) noexcept nogil:
    """Make the products those of a fit with no intercept."""
    cdef Twofold weight = twofold_at(t.weight, 0)
    add_outer_products(t, &weight, t.means, 1, NULL)
    clear(t.means.high, t.width)
    clear(t.means.low, t.width)


cdef void replay_moments(const Tally* t, Moments* summary) noexcept nogil:
    cdef index j
    summary.totals.count, summary.totals.weight = t.count[0], t.weight.high[0]
    summary.totals.log_weight = t.log_weight[0] + t.count[0] * t.exponents[t.width] * log(2)
    copy(summary.precision, t.precision, t.features)
    copy(summary.shift, t.means.high, t.width)
    copy(summary.offset, t.means.low, t.width)
    for j in range(t.width):
        copy(summary.cross + j * t.features, t.products.high + products_before(t.features, j), min(j, t.features))
        summary.squares[j] = t.products.high[square_place(t, j)]


cdef void gather_products(const Tally* t, index column, index count, Twofolds row) noexcept nogil:
    """Write a column's products with the first `count` columns. In each pair, one must be a feature."""
    cdef index i
    for i in range(count):
        put_twofold(row, i, twofold_at(t.products, products_before(t.features, max(i, column)) + min(i, column)))


cdef Twofold centered_gradient(
    const Tally* t, index response, Twofolds coef, Twofolds gradient, Twofolds row,
) noexcept nogil:
    """Write X'r and return r'r, where r = response - X coef, about the means. `row` is scratch."""
    cdef Twofold squares = twofold_at(t.products, square_place(t, response)), opposite
    cdef index j
    gather_products(t, response, t.features, gradient)
    for j in range(t.features):
        squares = twofold_mul_add(twofold_negative(twofold_at(coef, j)), twofold_at(gradient, j), squares)
    for j in range(t.features):
        if coef.high[j] != 0:
            gather_products(t, j, t.features, row)
            add_twofold_multiple(gradient, twofold_negative(twofold_at(coef, j)), row, t.features)
    for j in range(t.features):
        opposite = twofold_negative(twofold_at(coef, j))
        squares = twofold_mul_add(opposite, twofold_at(gradient, j), squares)
    return squares


cdef void replay_gradients(const Tally* t, const Trials* trials, double* results, Twofolds row) noexcept nogil:
    cdef index features = t.features, trial, j
    cdef Twofolds fit, result
    cdef Twofold squares, mean, total
    for trial in range(trials.count):
        fit = twofolds_on(trials.fits + trial * trial_size(features), features + 1)
        result = twofolds_on(results + trial * gradient_size(features), features + 2)
        squares = centered_gradient(t, trials.responses[trial], fit, result, row)
        mean = twofold_sum(twofold_at(t.means, trials.responses[trial]), twofold_negative(twofold_at(fit, features)))
        for j in range(features):
            mean = twofold_mul_add(twofold_negative(twofold_at(fit, j)), twofold_at(t.means, j), mean)
        total = twofold_product(twofold_at(t.weight, 0), mean)
        add_twofold_multiple(result, total, t.means, features)
        put_twofold(result, features, total)
        put_twofold(result, features + 1, twofold_mul_add(total, mean, squares))


cdef void match_answer(Tally* t, index target, Twofolds coef, double alpha, double rss, double* scratch) noexcept nogil:
    """Change a target's products so that `coef` is ridge's exact answer, and leaves `rss`.

    Float64 moments then carry the refined answer, and their rounding touches only what later rows change
    in it. `scratch` holds 4 * features.
    """
    cdef index features = t.features, last = square_place(t, target)
    cdef Twofolds gradient = twofolds_on(scratch, features), row = twofolds_on(scratch + 2 * features, features)
    cdef Twofolds cross = twofolds_from(t.products, last - features)
    cdef Twofold excess
    centered_gradient(t, target, coef, gradient, row)
    add_twofold_multiple(cross, Twofold(-1, 0), gradient, features)
    add_twofold_multiple(cross, Twofold(alpha, 0), coef, features)
    excess = twofold_sum(centered_gradient(t, target, coef, gradient, row), Twofold(-rss, 0))
    put_twofold(t.products, last, twofold_sum(twofold_at(t.products, last), twofold_negative(excess)))


cdef index least_spent(const Tally* t, Twofolds left) noexcept nogil:
    """Return the feature with the greatest share of its square left, or -1 if all are spent."""
    cdef double top = SPENT_SHARE, square
    cdef index best = -1, j
    for j in range(t.features):
        square = t.products.high[square_place(t, j)]
        if square > 0 and left.high[j] > top * square:
            best, top = j, left.high[j] / square
    return best


cdef index write_root(const Tally* t, index most, Twofolds root, Twofolds left, index* pivots) noexcept nogil:
    """Write rows that have the tally's products, by Cholesky with pivoting, and return how many.

    Rounding them to float64 moves each column by its own epsilon, as QR does. The last row holds what
    is left of each target. `root` is (most + 1, width), and starts as zeros; `left` is scratch; `pivots` may be NULL.
    """
    cdef index width = t.width, rank = 0, pivot, earlier, j
    cdef Twofolds row, above
    cdef Twofold inverse, entry
    for j in range(width):
        put_twofold(left, j, twofold_at(t.products, square_place(t, j)))
    pivot = least_spent(t, left)
    while pivot >= 0 and rank < most:
        if pivots:
            pivots[rank] = pivot
        row = twofolds_from(root, rank * width)
        gather_products(t, pivot, width, row)
        for earlier in range(rank):
            above = twofolds_from(root, earlier * width)
            add_twofold_multiple(row, twofold_negative(twofold_at(above, pivot)), above, width)
        inverse = twofold_quotient(Twofold(1, 0), twofold_root(twofold_at(left, pivot)))
        for j in range(width):
            entry = twofold_product(twofold_at(row, j), inverse)
            put_twofold(row, j, entry)
            put_twofold(left, j, twofold_mul_add(twofold_negative(entry), entry, twofold_at(left, j)))
        put_twofold(left, pivot, Twofold(0, 0))
        rank += 1
        pivot = least_spent(t, left)
    for j in range(t.features, width):
        root.high[rank * width + j] = sqrt(max(left.high[j], 0.0))
    return rank + 1


cdef inline Request triangulation(index features, index width, const double* zeros) noexcept nogil:
    cdef Request request = plain_request(FACTOR, features, width, False)
    request.shift = zeros
    return request


cdef index replay_scratch_size(index features, index width, PassKind kind) noexcept nogil:
    cdef Request request = triangulation(features, width, NULL)
    cdef index for_root = 2 * (features + 1) * width + scratch_size(&request, features + 1, False)
    return tally_size(features, width) + 3 * width + 1 + (for_root if kind == FACTOR else 0)


cdef void replay_factor(const Tally* t, const double* exponents, double* result, double* scratch) noexcept nogil:
    """The root is taken in the tally's own scale, where nothing underflows."""
    cdef index width = t.width, size = (t.features + 1) * width, i, j
    cdef Twofolds root = twofolds_on(scratch + 2 * width, size)
    cdef Request request = triangulation(t.features, width, scratch)
    cdef Part part = Part(<const char*>root.high, width, 8 * width, 8, FLOAT64)
    cdef int change
    clear(root.high, 2 * size)
    cdef index count = write_root(t, t.features, root, twofolds_on(scratch, width), NULL)
    cdef Rows rows = dense_rows(count, &part, 1, t.precision)
    for j in range(width):
        change = <int>(exponents[j] - t.exponents[j] + (exponents[width] - t.exponents[width]) / 2)
        for i in range(rows.count):
            root.high[i * width + j] = times_power(root.high[i * width + j], change)
    clear(scratch, width)
    run_pass(&request, &rows, result, root.high + 2 * size)


cdef void replay_pass(const Request* request, const Tally* tally, double* result, double* scratch) noexcept nogil:
    """`result` starts as zeros. The tally must not be empty."""
    cdef index width = tally.width, size = tally_size(tally.features, width), j
    cdef Tally t = tally_on(scratch, tally.features, width)
    cdef Moments summary = summary_on(result, tally.features, width)
    cdef double* exponents = scratch + size
    if request.kind == EXTENTS:
        for j in range(width + 1):
            result[j] = typical_size(tally, j)
        return
    copy(scratch, tally.count, size)
    if not request.centered:
        move_to_origin(&t)
    for j in range(width + 1):
        exponents[j] = ilogb(request.scale[j]) if request.scale else 0
    if request.kind == FACTOR:
        replay_factor(&t, exponents, result, exponents + width + 1)
        return
    rescale_tally(&t, exponents)
    if request.kind == MOMENTS:
        replay_moments(&t, &summary)
    else:
        replay_gradients(&t, &request.trials, result, twofolds_on(exponents, width))


cdef Status solve_tally(SerialWork* work, const Tally* tally, double* scratch) noexcept nogil:
    """As `solve_serially`. `scratch` is sized for a factor pass."""
    cdef Status status = begin(&work.solver)
    cdef double* result
    while status == NEEDS_PASS:
        result = next_result(work)
        replay_pass(&work.solver.request, tally, result, scratch)
        status = advance(&work.solver, result)
    return status
