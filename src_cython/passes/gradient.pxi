# The gradient pass, in double-double: for each trial fit, r = response - intercept - X coef, and then
# X'Wr, 1'Wr and r'Wr. It works on the stored values, unshifted, so nothing is rounded on the way in.
#
# A trial is two arrays of features + 1 doubles, high then low: the coefficients, then the intercept.
# Its result is two arrays of features + 2, high then low: X'Wr, then 1'Wr, then r'Wr.
#
# Uses: crossovers, passes/rows.

cdef enum:
    # In one pass. They bound the scratch.
    USUAL_TRIALS = 16
    MANY_TRIALS = 192
    MOST_TRIALS = 2048
    CHAINS = 2  # independent sums in flight

cdef struct Trials:
    index count
    const index* responses  # each one's column in [X y], or -1 for a response of zero
    const double* fits
    double* outputs  # if not NULL, (count, output_stride): receives each r
    index output_stride

cdef struct Residuals:
    Block block
    double* high
    double* low
    double* weighted_high
    double* weighted_low
    vec* sums  # for each trial and entry of its result, a high and a low vector


cdef inline index most_trials(index features, index width) noexcept nogil:
    """A pass may pack every column, so with many targets it takes enough trials to outweigh that."""
    cdef index for_targets = min(width - features, max(<index>MANY_TRIALS, 8 * width // (features + 1)))
    return max(min(width, <index>USUAL_TRIALS), min(for_targets, <index>MOST_TRIALS))


cdef inline index trial_size(index features) noexcept nogil:
    return 2 * (features + 1)


cdef inline index gradient_size(index features) noexcept nogil:
    return 2 * (features + 2)


cdef inline void lay_out_residuals(
    Residuals* work, Arena* arena, index features, index width, index rows, index trials,
) noexcept nogil:
    lay_out_block(&work.block, arena, width, min(rows, block_height(width), 256))
    work.high = take(arena, work.block.height)
    work.low = take(arena, work.block.height)
    work.weighted_high = take(arena, work.block.height)
    work.weighted_low = take(arena, work.block.height)
    work.sums = <vec*>take(arena, trials * gradient_size(features) * LANES)


cdef inline void find_residual_vectors(
    Residuals* work, index features, index response, const double* fit, index start, int count,
) noexcept nogil:
    cdef const Block* block = &work.block
    cdef const double* fit_low = fit + features + 1
    cdef vec high[2 * CHAINS]
    cdef vec low[2 * CHAINS]
    cdef vec x, weight
    cdef index j, at
    cdef int u
    for u in range(count):
        high[u], low[u] = splat(-fit[features]), splat(-fit_low[features])
        if response >= 0:
            add_exactly(&high[u], &low[u], load(block.columns + response * block.stride + start + u * LANES))
    for j in range(features):
        if fit[j] != 0:
            for u in range(count):
                x = load(block.columns + j * block.stride + start + u * LANES)
                add_product(&high[u], &low[u], x, splat(-fit[j]), x * -fit_low[j])
    for u in range(count):
        at = start + u * LANES
        normalize(&high[u], &low[u])
        # Junk in a row of zero weight may have overflowed.
        weight = load(block.weights + at)
        high[u], low[u] = keep_where_nonzero(high[u], weight), keep_where_nonzero(low[u], weight)
        store(work.high + at, high[u])
        store(work.low + at, low[u])
        store(work.weighted_high + at, weight * high[u])
        store(work.weighted_low + at, product_error(weight, high[u], weight * high[u]) + weight * low[u])


cdef inline void correlate(
    const Residuals* work, const double* columns, int count, vec* sums, Lookahead ahead,
) noexcept nogil:
    """Add the products of `count` columns with the weighted residual to their sums."""
    cdef vec high[CHAINS]
    cdef vec low[CHAINS]
    cdef vec x
    cdef index i
    cdef int u
    for u in range(count):
        high[u], low[u] = sums[2 * u], splat(0)
    for i from 0 <= i < work.block.length by LANES:
        prefetch_step(ahead, i)
        for u in range(count):
            x = load(columns + u * work.block.stride + i)
            add_product(&high[u], &low[u], x, load(work.weighted_high + i), x * load(work.weighted_low + i))
    for u in range(count):
        sums[2 * u], sums[2 * u + 1] = high[u], sums[2 * u + 1] + low[u]
        normalize(sums + 2 * u, sums + 2 * u + 1)


cdef void add_trial(
    Residuals* work, index features, index response, const double* fit, bint only_squares, vec* sums,
) noexcept nogil:
    cdef Block* block = &work.block
    cdef index whole = block.length - block.length % (2 * CHAINS * LANES)
    cdef index i, j
    for i from 0 <= i < whole by 2 * CHAINS * LANES:
        find_residual_vectors(work, features, response, fit, i, 2 * CHAINS)
    for i from whole <= i < block.length by LANES:
        find_residual_vectors(work, features, response, fit, i, 1)
    whole = features if only_squares else features - features % CHAINS
    for j from 0 <= j < (0 if only_squares else whole) by CHAINS:
        correlate(work, block.columns + j * block.stride, CHAINS, sums + 2 * j, take_streams(&block.ahead, CHAINS))
    for j in range(whole, features):
        correlate(work, block.columns + j * block.stride, 1, sums + 2 * j, take_streams(&block.ahead, 1))
    correlate(work, block.ones, 1, sums + 2 * features, take_streams(&block.ahead, 1))
    correlate(work, work.high, 1, sums + 2 * features + 2, take_streams(&block.ahead, 1))
    lanes_of(sums[2 * features + 3])[0] += dot(work.low, work.weighted_high, block.length)


cdef void add_gradients(
    double* results, const Rows* rows, index features, const double* scale, const Trials* trials, bint only_squares,
    Residuals* work,
) noexcept nogil:
    cdef Block* block = &work.block
    cdef index size = gradient_size(features)
    cdef index start = 0, t, j
    cdef double* result
    cdef const double* fit
    cdef vec* sums
    cdef int lane
    open_block(block)
    clear(<double*>work.sums, trials.count * size * LANES)
    while start < rows.count:
        read_block(block, rows, start, scale)
        for t in range(trials.count):
            fit = trials.fits + t * trial_size(features)
            add_trial(work, features, trials.responses[t], fit, only_squares, work.sums + t * size)
            if trials.outputs:
                result = trials.outputs + t * trials.output_stride
                copy(result + start, work.high, min(block.height, rows.count - start))
        start += block.height
    for t in range(trials.count):
        for j in range(features + 2):
            result, sums = results + t * size + j, work.sums + t * size + 2 * j
            for lane in range(LANES):
                add_exactly(result, result + features + 2, lanes_of(sums[0])[lane])
                result[features + 2] += lanes_of(sums[1])[lane]


cdef void merge_gradients(double* results, const double* other, index features, index trials) noexcept nogil:
    cdef index t, j, at
    for t in range(trials):
        for j in range(features + 2):
            at = t * gradient_size(features) + j
            add_exactly(results + at, results + at + features + 2, other[at])
            results[at + features + 2] += other[at + features + 2]
