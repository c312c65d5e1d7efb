# The moments, extents and gradient passes for X in CSR form, at a cost set by the stored entries.
#
# Shifting a column fills it. But a column that is zero on half of the weight has mean^2 <= variance,
# so centring it afterwards loses at most one bit. Only the fuller columns are shifted.
# The block holds y and the weights. Sums are compensated, as they run over all the rows at once.
#
# Uses: passes/rows, passes/summary, passes/moments, passes/extents, passes/gradient.

cdef struct SparseMoments:
    Block block
    double* products  # pairs (high, low): (width, features) cross-products
    double* sums  # pairs, for each column and then the weights
    double* square_sums  # pairs
    double* shift
    double* offset
    double* totals
    double* squares
    double* filled  # a row's values in the shifted columns, by column
    double* values  # a row's shifted values that are not zero, with their `columns`
    index* columns
    index* full  # the shifted features


cdef inline void lay_out_sparse_moments(
    SparseMoments* work, Arena* arena, index features, index width, index rows,
) noexcept nogil:
    lay_out_block(&work.block, arena, width - features, min(rows, 256))
    work.products = take(arena, 2 * width * features)
    work.sums = take(arena, 2 * width + 2)
    work.square_sums = take(arena, 2 * width)
    work.shift = take(arena, width)
    work.offset = take(arena, width)
    work.totals = take(arena, width)
    work.squares = take(arena, width)
    work.filled = take(arena, width)
    work.values = take(arena, width)
    work.columns = <index*>take(arena, width)
    work.full = <index*>take(arena, features)


cdef index read_sparse_block(
    Block* block, const Rows* rows, index start, index features, const double* scale,
) noexcept nogil:
    """Read y and the weights, omit the rows with a NaN in X if asked to, and return the count of rows."""
    cdef index count = min(block.height, rows.count - start)
    cdef index i, at
    read_block(block, rows, start, scale + features if scale else NULL)
    if rows.omit_nan:
        for i in range(count):
            for at in range(rows.sparse.starts[start + i], rows.sparse.starts[start + i + 1]):
                if rows.sparse.values[at] != rows.sparse.values[at]:
                    block.weights[i] = block.roots[i] = 0
    return count


cdef inline double sparse_value(const Rows* rows, index at, const double* scale) noexcept nogil:
    return rows.sparse.values[at] * scale[rows.sparse.columns[at]] if scale else rows.sparse.values[at]


cdef index find_sparse_shifts(
    const Rows* rows, index features, index width, const double* scale, SparseMoments* work,
) noexcept nogil:
    """Set the shift of the targets and the fuller features to their mean; return how many such features."""
    cdef Block* block = &work.block
    cdef double* stored_weight = work.totals
    cdef double total = 0, weight
    cdef index start = 0, full = 0, count, i, j, at
    clear(stored_weight, width)
    clear(work.sums, 2 * width)
    while start < rows.count:
        count = read_sparse_block(block, rows, start, features, scale)
        for i in range(count):
            weight = block.weights[i]
            if weight == 0:
                continue
            total += weight
            for at in range(rows.sparse.starts[start + i], rows.sparse.starts[start + i + 1]):
                update_mean(work, rows.sparse.columns[at], sparse_value(rows, at, scale), weight)
            for j in range(features, width):
                update_mean(work, j, block.columns[(j - features) * block.stride + i], weight)
        start += count
    for j in range(width):
        if 2 * stored_weight[j] > total:
            work.shift[j] = work.sums[j] * (stored_weight[j] / total)
            if j < features:
                work.full[full] = j
                full += 1
    return full


cdef inline void update_mean(SparseMoments* work, index column, double value, double weight) noexcept nogil:
    """A running mean is exact for a constant column."""
    work.totals[column] += weight
    work.sums[column] += (value - work.sums[column]) * (weight / work.totals[column])


cdef void multiply_sparse_row(SparseMoments* work, index features, index count, double weight) noexcept nogil:
    cdef index a, b, first, second
    cdef double weighted
    cdef double* pair
    for a in range(count):
        first, weighted = work.columns[a], weight * work.values[a]
        add_exactly(work.sums + 2 * first, work.sums + 2 * first + 1, weighted)
        add_exactly(work.square_sums + 2 * first, work.square_sums + 2 * first + 1, weighted * work.values[a])
        for b in range(a):
            second = work.columns[b]
            if second >= features:
                break  # targets come last, and are not multiplied by each other
            pair = work.products + 2 * (max(first, second) * features + min(first, second))
            add_exactly(pair, pair + 1, weighted * work.values[b])


cdef void add_sparse_moments(
    Moments* summary, const Rows* rows, bint centered, const double* scale, SparseMoments* work,
) noexcept nogil:
    cdef Block* block = &work.block
    cdef index features = summary.features, width = summary.width
    cdef index start = 0, full = 0, count, held, i, j, at
    cdef Totals totals = Totals(0, 0, 0)
    cdef double poison = 0
    open_block(block)
    clear(work.shift, width)
    if centered:
        full = find_sparse_shifts(rows, features, width, scale, work)
    for j in range(width):
        clear(work.products + 2 * j * features, 2 * min(j, features))
    clear(work.sums, 2 * width + 2)
    clear(work.square_sums, 2 * width)
    clear(work.filled, width)

    while start < rows.count:
        count = read_sparse_block(block, rows, start, features, scale)
        count_weights(block, &totals)
        for i in range(count):
            if block.weights[i] == 0 and (rows.omit_nan or scale):
                continue
            held = 0
            for at in range(rows.sparse.starts[start + i], rows.sparse.starts[start + i + 1]):
                j = rows.sparse.columns[at]
                if work.shift[j] != 0:
                    work.filled[j] = sparse_value(rows, at, scale)
                else:
                    work.columns[held], work.values[held] = j, sparse_value(rows, at, scale)
                    held += 1
            for at in range(full):
                j = work.full[at]
                if work.shift[j] != 0:
                    work.columns[held], work.values[held] = j, work.filled[j] - work.shift[j]
                    work.filled[j] = 0
                    held += 1
            for j in range(features, width):
                work.columns[held] = j
                work.values[held] = block.columns[(j - features) * block.stride + i] - work.shift[j]
                held += 1
            multiply_sparse_row(work, features, held, block.weights[i])
            add_exactly(work.sums + 2 * width, work.sums + 2 * width + 1, block.weights[i])
            poison += block.roots[i] * 0  # a negative weight
        start += count
    totals.weight = work.sums[2 * width] + work.sums[2 * width + 1] + poison
    finish_sparse_moments(work, summary, totals, centered, rows.precision)


cdef void finish_sparse_moments(
    SparseMoments* work, Moments* summary, Totals totals, bint centered, const double* precision,
) noexcept nogil:
    cdef index i, j
    cdef double* row
    for j in range(summary.width):
        work.totals[j] = work.sums[2 * j] + work.sums[2 * j + 1]
        work.offset[j] = work.totals[j] / totals.weight if centered and totals.weight != 0 else 0
        work.squares[j] = work.square_sums[2 * j] + work.square_sums[2 * j + 1]
        row = work.products + 2 * j * summary.features
        for i in range(min(j, summary.features)):
            row[i] = row[2 * i] + row[2 * i + 1]
    cdef Addend addend = Addend(
        totals, work.shift, work.offset, work.totals, work.squares, precision, work.products, 2 * summary.features,
    )
    absorb(summary, &addend, work.values)


cdef void add_sparse_extents(double* extents, const Rows* rows, index features, Block* block) noexcept nogil:
    cdef index start = 0, count, i, j, at
    cdef double extent
    add_extents(extents + features, rows, block)
    while start < rows.count:
        count = read_sparse_block(block, rows, start, features, NULL)
        for i in range(count):
            for at in range(rows.sparse.starts[start + i], rows.sparse.starts[start + i + 1]):
                j, extent = rows.sparse.columns[at], extent_of(rows.sparse.values[at])
                if block.weights[i] != 0 or (extent == INFINITY and not rows.omit_nan):
                    extents[j] = max(extents[j], extent)
        start += count


cdef void add_sparse_gradients(
    double* results, const Rows* rows, index features, const double* scale, const Trials* trials, Block* block,
) noexcept nogil:
    cdef index start = 0, count, i, t
    cdef double residual
    open_block(block)
    while start < rows.count:
        count = read_sparse_block(block, rows, start, features, scale)
        for t in range(trials.count):
            for i in range(count):
                if block.weights[i] != 0:
                    residual = add_sparse_trial(
                        results + t * gradient_size(features), rows, start + i, features, scale,
                        trials.responses[t], trials.fits + t * trial_size(features), block, i,
                    )
                    if trials.outputs:
                        trials.outputs[t * trials.output_stride + start + i] = residual
        start += count


cdef inline double add_sparse_trial(
    double* sums, const Rows* rows, index row, index features, const double* scale,
    index response, const double* fit, const Block* block, index i,
) noexcept nogil:
    cdef const double* fit_low = fit + features + 1
    cdef double* sums_low = sums + features + 2
    cdef double high = -fit[features], low = -fit_low[features], weight = block.weights[i]
    cdef double x, weighted, weighted_low
    cdef index at, j
    if response >= features:
        add_exactly(&high, &low, block.columns[(response - features) * block.stride + i])
    for at in range(rows.sparse.starts[row], rows.sparse.starts[row + 1]):
        j, x = rows.sparse.columns[at], sparse_value(rows, at, scale)
        if j == response:
            add_exactly(&high, &low, x)
        add_product(&high, &low, x, -fit[j], x * -fit_low[j])
    normalize(&high, &low)
    weighted = weight * high
    weighted_low = product_error(weight, high, weighted) + weight * low
    for at in range(rows.sparse.starts[row], rows.sparse.starts[row + 1]):
        j, x = rows.sparse.columns[at], sparse_value(rows, at, scale)
        add_product(sums + j, sums_low + j, x, weighted, x * weighted_low)
    add_product(sums + features, sums_low + features, 1.0, weighted, weighted_low)
    add_product(sums + features + 1, sums_low + features + 1, high, weighted, high * weighted_low)
    return high


cdef enum:
    SPARSE_TRIALS = 4


cdef inline void multiply_sparse_trials(
    const Rows* rows, index features, const Trials* trials, index first, int count,
) noexcept nogil:
    cdef const double* fits = trials.fits + first * features
    cdef double totals[SPARSE_TRIALS]
    cdef index i, at
    cdef int t
    for i in range(rows.count):
        for t in range(count):
            totals[t] = 0
        for at in range(rows.sparse.starts[i], rows.sparse.starts[i + 1]):
            for t in range(count):
                totals[t] += rows.sparse.values[at] * fits[t * features + rows.sparse.columns[at]]
        for t in range(count):
            trials.outputs[(first + t) * trials.output_stride + i] = totals[t]


cdef void multiply_sparse_rows(const Rows* rows, index features, const Trials* trials) noexcept nogil:
    """Short rows cost a mispredicted branch each, so several trials share a sweep."""
    cdef index whole = trials.count - trials.count % SPARSE_TRIALS, t
    for t from 0 <= t < whole by SPARSE_TRIALS:
        multiply_sparse_trials(rows, features, trials, t, SPARSE_TRIALS)
    for t in range(whole, trials.count):
        multiply_sparse_trials(rows, features, trials, t, 1)
