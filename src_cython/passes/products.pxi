# The passes for iterative solvers, whose results and scratch are linear in the number of columns.
# Both merge by addition, and take a shift for each column of [X y].
#
# SPREADS gives the count of rows and their weight, then the weighted sum and sum of squares of each
# shifted column. PRODUCT gives X'Wr, 1'Wr and r'Wr in float64, for r = (shifted [X y]) . direction.
#
# Uses: passes/rows, passes/sparse.

cdef inline index spreads_size(index width) noexcept nogil:
    return 2 + 2 * width


cdef inline index streaming_height(index width, index rows) noexcept nogil:
    """These passes read each packed value twice at most, so a block should stay in cache."""
    return min(rows, 128, max(4 * LANES, 16384 // width))


cdef inline void add_block_spreads(double* totals, double* sums, double* squares, Block* block) noexcept nogil:
    cdef index count = 0, i, j
    cdef vec x
    cdef vec both[2]
    cdef Lookahead ahead
    for i in range(block.length):
        count += block.roots[i] != 0
    totals[0] += count
    totals[1] += dot(block.roots, block.roots, block.length)
    for j in range(block.width):
        both[0], both[1], ahead = splat(0), splat(0), take_streams(&block.ahead, 1)
        for i from 0 <= i < block.length by LANES:
            prefetch_step(ahead, i)
            x = load(block.columns + j * block.stride + i)
            both[0], both[1] = mul_add(x, load(block.roots + i), both[0]), mul_add(x, x, both[1])
        x = lane_sums(both, 2)
        sums[j] += lanes_of(x)[0]
        squares[j] += lanes_of(x)[1]


cdef void add_spreads(
    double* result, const Rows* rows, const double* scale, const double* shift, Block* block,
) noexcept nogil:
    cdef index start
    open_block(block)
    for start from 0 <= start < rows.count by block.height:
        read_shifted_block(block, rows, start, scale, shift)
        add_block_spreads(result, result + 2, result + 2 + block.width, block)


cdef void add_dense_products(
    double* result, const Rows* rows, index features, const double* scale, const double* shift,
    const double* direction, Block* block,
) noexcept nogil:
    cdef double* residual = block.weights  # no longer needed once the block is read
    cdef index start, j
    open_block(block)
    for start from 0 <= start < rows.count by block.height:
        read_shifted_block(block, rows, start, scale, shift)
        clear(residual, block.length)
        for j from 0 <= j < block.width by TILE:  # this subtracts, and leaves -r
            update_tile(
                residual, 1, block.columns + j * block.stride, min(TILE, block.width - j), block.stride, block.length,
                direction + j, 0, take_streams(&block.ahead, TILE),
            )
        for j in range(features):
            result[j] -= dot(block.columns + j * block.stride, residual, block.length)
        result[features] -= dot(block.roots, residual, block.length)
        result[features + 1] += dot(residual, residual, block.length)


cdef void add_sparse_spreads(
    double* result, const Rows* rows, index features, const double* scale, const double* shift, Block* block,
    double* stored_weight,
) noexcept nogil:
    cdef double* sums = result + 2
    cdef double* squares = sums + features + block.width
    cdef double totals[2]
    cdef double value, weight
    cdef index start, count, i, j, at
    open_block(block)
    clear(stored_weight, features)
    totals[0] = totals[1] = 0
    for start from 0 <= start < rows.count by block.height:
        count = read_sparse_block(block, rows, start, features, scale)
        shift_block(block, shift + features)
        add_block_spreads(totals, sums + features, squares + features, block)
        for i in range(count):
            weight = block.weights[i]
            if weight != 0 or not (rows.omit_nan or scale):
                for at in range(rows.sparse.starts[start + i], rows.sparse.starts[start + i + 1]):
                    j = rows.sparse.columns[at]
                    value = sparse_value(rows, at, scale) - shift[j]
                    stored_weight[j] += weight
                    sums[j] += weight * value
                    squares[j] += weight * value * value
    for j in range(features):
        weight = totals[1] - stored_weight[j]  # of the zeros; for a full column, it is only rounding
        if weight > rows.count * DBL_EPSILON * totals[1]:
            sums[j] -= weight * shift[j]
            squares[j] += weight * shift[j] * shift[j]
    result[0] += totals[0]
    result[1] += totals[1]


cdef void add_sparse_products(
    double* result, const Rows* rows, index features, const double* scale, const double* shift,
    const double* direction, Block* block,
) noexcept nogil:
    cdef const int32_t* columns = rows.sparse.columns
    cdef double level = dot(shift, direction, features + block.width), total = 0
    cdef double residual, other, weighted
    cdef index start, count, first, last, i, j, at
    open_block(block)
    for start from 0 <= start < rows.count by block.height:
        count = read_sparse_block(block, rows, start, features, scale)
        for i in range(count):
            if block.weights[i] == 0:
                continue
            first, last = rows.sparse.starts[start + i], rows.sparse.starts[start + i + 1]
            residual = sparse_value(rows, first, scale) * direction[columns[first]] if (last - first) & 1 else 0
            other = -level
            for at in range(first + ((last - first) & 1), last, 2):  # two sums, so that neither waits
                residual += sparse_value(rows, at, scale) * direction[columns[at]]
                other += sparse_value(rows, at + 1, scale) * direction[columns[at + 1]]
            for j in range(block.width):
                other += block.columns[j * block.stride + i] * direction[features + j]
            residual += other
            weighted = block.weights[i] * residual
            for at in range(first, last):
                result[columns[at]] += weighted * sparse_value(rows, at, scale)
            total += weighted
            result[features + 1] += weighted * residual
    add_multiple(result, -total, shift, features)
    result[features] += total
