# Sums of rows by level: a category's products with the other columns, an effect's totals, or a cluster's scores.
#
# A table has a row for each level: the sum of the weights, and then the weighted sum of each column of [X y].
# The rows of several factors follow each other in one table.
#
# Uses: passes/rows.

cdef enum:
    LEVEL_BLOCK_ROWS = 128

cdef struct Factors:
    # Columns of labels, each numbered from zero.
    index count
    const int32_t** numbers
    const index* starts  # each factor's first row in a table, and lastly the number of rows


cdef inline index level_stride(index width) noexcept nogil:
    return round_up(1 + width, LANES)


cdef inline index pair_place(const Factors* factors, index width, index later, index earlier) noexcept nogil:
    """Return where two factors' table of weights starts. Those tables follow the sums, and each is in C order."""
    cdef const index* starts = factors.starts
    cdef index place = starts[factors.count] * level_stride(width), k
    for k in range(later):
        place += (starts[k + 1] - starts[k]) * starts[k]
    return place + (starts[later + 1] - starts[later]) * starts[earlier] if earlier else place


cdef inline void load_square(const Block* block, index first, index row, vec* square) noexcept nogil:
    """Load LANES of the block's columns, counting the intercept's. Past the last they are zeros."""
    cdef int j
    for j in range(LANES):
        square[j] = load(block.roots + (first + j) * block.stride + row) if first + j <= block.width else splat(0)


cdef void scatter_block(
    double* table, const Block* block, const double* multiples, const Factors* factors, index start, index count,
) noexcept nogil:
    """Add each of the block's rows, times its multiple, to its levels' rows."""
    cdef index stride = level_stride(block.width), i, first, k
    cdef vec square[LANES]
    cdef const int32_t* numbers
    cdef double* at
    cdef int j
    for i from 0 <= i < count by LANES:
        for first from 0 <= first < stride by LANES:
            load_square(block, first, i, square)
            for j in range(LANES):
                square[j] *= load(multiples + i)
            transpose(square)
            for k in range(factors.count):
                numbers = factors.numbers[k] + start + i
                for j in range(LANES):
                    if i + j < count:
                        at = table + (factors.starts[k] + numbers[j]) * stride + first
                        store(at, load(at) + square[j])


cdef void add_level_sums(
    double* table, const Rows* rows, const Factors* factors, const double* shift, Block* block,
) noexcept nogil:
    """In float64, of the shifted columns."""
    cdef index start
    open_block(block)
    for start from 0 <= start < rows.count by block.height:
        read_shifted_block(block, rows, start, NULL, shift)
        scatter_block(table, block, block.roots, factors, start, min(block.height, rows.count - start))


cdef void add_level_scores(
    double* table, const Rows* rows, const Factors* factors, const double* scale, const double* shift,
    const double* direction, double* residuals, Block* block,
) noexcept nogil:
    """As `add_level_sums`, with each weight times a residual: the shifted row's product with `direction`.

    `residuals` gets those, times the roots of the weights.
    """
    cdef index start, count, j
    open_block(block)
    for start from 0 <= start < rows.count by block.height:
        count = min(block.height, rows.count - start)
        read_shifted_block(block, rows, start, scale, shift)
        clear(block.weights, block.length)  # they are no longer needed once the block is read
        for j in range(block.width):
            add_multiple(block.weights, direction[j], block.columns + j * block.stride, block.length)
        copy(residuals + start, block.weights, count)
        scatter_block(table, block, block.weights, factors, start, count)


cdef inline void add_normalized(real* high, real* low, real term, real term_low) noexcept nogil:
    """A low part that was left to grow over a million rows would lose the digits that show a dependent column."""
    cdef real total = high[0] + term
    cdef real rest = sum_error(high[0], term, total) + (low[0] + term_low)
    high[0] = total + rest
    low[0] = rest - (high[0] - total)


cdef inline void scatter_block_exactly(
    Twofolds table, const Block* block, const Factors* factors, index start, index count, const double* shift,
) noexcept nogil:
    """`shift` is NULL if the rows have no weights."""
    cdef index stride = level_stride(block.width), i, first, k, at
    cdef vec high[LANES]
    cdef vec low[LANES]
    cdef vec weight, sums, sums_low
    cdef const int32_t* numbers
    cdef int j
    for i from 0 <= i < count by LANES:
        for first from 0 <= first < stride by LANES:
            load_square(block, first, i, high)
            weight = load(block.weights + i)
            for j in range(LANES):
                low[j] = splat(0)
                if shift:
                    add_exactly(&high[j], &low[j], splat(-shift[first + j]))
                    low[j] = product_error(high[j], weight, high[j] * weight) + low[j] * weight
                    high[j] *= weight
            transpose(high)
            if shift:
                transpose(low)
            for k in range(factors.count):
                numbers = factors.numbers[k] + start + i
                for j in range(LANES):
                    if i + j < count:
                        at = (factors.starts[k] + numbers[j]) * stride + first
                        sums, sums_low = load(table.high + at), load(table.low + at)
                        add_normalized(&sums, &sums_low, high[j], low[j])
                        store(table.high + at, sums)
                        store(table.low + at, sums_low)


cdef void add_pair_weights(
    Twofolds table, const Block* block, const Factors* factors, index start, index count, bint weighted,
) noexcept nogil:
    cdef index place = pair_place(factors, block.width, 0, 0), later, earlier, across, i, at
    cdef const int32_t* down
    cdef const int32_t* along
    for later in range(factors.count):
        for earlier in range(later):
            down, along = factors.numbers[later] + start, factors.numbers[earlier] + start
            across = factors.starts[earlier + 1] - factors.starts[earlier]
            if weighted:
                for i in range(count):
                    at = place + down[i] * across + along[i]
                    add_normalized(table.high + at, table.low + at, block.weights[i], 0.0)
            else:  # counts are exact
                for i in range(count):
                    table.high[place + down[i] * across + along[i]] += 1
            place += across * (factors.starts[later + 1] - factors.starts[later])


cdef void add_exact_level_sums(
    Twofolds table, const Rows* rows, const Factors* factors, const double* scale, const double* shift, Block* block,
) noexcept nogil:
    """In double-double, and with the weight of each pair of levels.

    `shift` is as long as a table's row. It may be NULL if all rows count alike, as sums of plain values are exact.
    """
    cdef index start, count
    open_block(block)
    for start from 0 <= start < rows.count by block.height:
        count = min(block.height, rows.count - start)
        read_block(block, rows, start, scale)
        if shift:
            copy(block.roots, block.ones, block.length)
            scatter_block_exactly(table, block, factors, start, count, shift)
        else:
            scatter_block_exactly(table, block, factors, start, count, NULL)
        add_pair_weights(table, block, factors, start, count, shift != NULL)
