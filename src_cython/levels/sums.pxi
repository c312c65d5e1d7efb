# Sums of rows by level: a category's products with the other columns, an effect's totals, or a cluster's scores.
#
# A table has a row for each level: the sum of the weights, and then the weighted sum of each column of [X y].
# The rows of several factors follow each other in one table.
#
# Uses: passes/rows.

cdef enum:
    LEVEL_BLOCK_ROWS = 64
    TILE_WIDTH = 16  # columns that are turned into rows at a time
    LEVELS_AHEAD = 48  # A large table's rows are fetched this many rows before they are needed.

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


cdef inline void put_square(double* tile, index width, vec* square) noexcept nogil:
    """Write LANES columns as part of as many of a tile's rows."""
    cdef int j
    transpose(square)
    for j in range(LANES):
        store(tile + j * width, square[j])


cdef inline void prefetch_row(const double* row, index width) noexcept nogil:
    prefetch_near(row)
    if width > LINE:
        prefetch_near(row + width - 1)


cdef inline void add_tile_rows(
    double* table, index stride, const int32_t* numbers, index count, index left, const double* tile, index width,
) noexcept nogil:
    """`left` numbers exist, which may be more than `count`."""
    cdef index i, j
    cdef double* row
    for i in range(count):
        prefetch_row(table + numbers[min(i + LEVELS_AHEAD, left - 1)] * stride, width)
        row = table + numbers[i] * stride
        for j from 0 <= j < width by LANES:
            store(row + j, load(row + j) + load(tile + i * width + j))


cdef void scatter_block(
    double* table, Block* block, const double* multiples, const Factors* factors, index start, index total,
) noexcept nogil:
    """Add each of the block's rows, times its multiple, to its levels' rows. There are `total` rows in all."""
    cdef index stride = level_stride(block.width), count = min(block.height, total - start), first, width, i, c, k
    cdef double room[LEVEL_BLOCK_ROWS * TILE_WIDTH + LINE]
    cdef double* tile = arena_on(room).base
    cdef vec square[LANES]
    cdef Lookahead ahead
    cdef double* own
    cdef int j
    for first from 0 <= first < stride by TILE_WIDTH:
        width, ahead = min(<index>TILE_WIDTH, stride - first), take_streams(&block.ahead, TILE_WIDTH)
        for i from 0 <= i < count by LANES:
            prefetch_step(ahead, i)
            for c from 0 <= c < width by LANES:
                load_square(block, first + c, i, square)
                for j in range(LANES):
                    square[j] *= load(multiples + i)
                put_square(tile + i * width + c, width, square)
        for k in range(factors.count):
            own = table + factors.starts[k] * stride + first
            if width == LINE:  # a constant lets the compiler unroll the commonest case
                add_tile_rows(own, stride, factors.numbers[k] + start, count, total - start, tile, LINE)
            else:
                add_tile_rows(own, stride, factors.numbers[k] + start, count, total - start, tile, width)


cdef void add_level_sums(
    double* table, const Rows* rows, const Factors* factors, const double* shift, Block* block,
) noexcept nogil:
    """In float64, of the shifted columns."""
    cdef index start
    open_block(block)
    for start from 0 <= start < rows.count by block.height:
        read_shifted_block(block, rows, start, NULL, shift)
        scatter_block(table, block, block.roots, factors, start, rows.count)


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
        scatter_block(table, block, block.weights, factors, start, rows.count)


cdef void sum_row_windows(double* table, index count, index width, index length, double* sums) noexcept nogil:
    """Overwrite each row that starts `length` adjacent rows with their sum. `sums` starts as a row of zeros."""
    cdef index i, j
    cdef vec total
    cdef double last
    cdef double* row
    for i in range(min(count, length - 1)):
        for j in range(width):
            sums[j] += table[i * width + j]
    for i in range(count - length + 1):
        row, j = table + i * width, 0
        while j + LANES <= width:
            total = load(sums + j) + load(row + (length - 1) * width + j)
            store(sums + j, total - load(row + j))
            store(row + j, total)
            j += LANES
        while j < width:
            last = sums[j] + row[(length - 1) * width + j]
            sums[j], row[j] = last - row[j], last
            j += 1


cdef inline void add_normalized(real* high, real* low, real term, real term_low) noexcept nogil:
    """A low part that was left to grow over a million rows would lose the digits that show a dependent column."""
    cdef real total = high[0] + term
    cdef real rest = sum_error(high[0], term, total) + (low[0] + term_low)
    high[0] = total + rest
    low[0] = rest - (high[0] - total)


cdef inline void scatter_rows_exactly(
    Twofolds table, index stride, const int32_t* numbers, index count, Twofolds tile, index width,
) noexcept nogil:
    """A tile with no low parts holds plain values, whose sums' low parts are exact without being normalised."""
    cdef index i, j, at
    cdef vec high, low, term, total, part, one = splat(1)
    keep_in_register(one)  # so that half the additions stay multiply-adds, for which some processors have other units
    for i in range(count):
        at = numbers[i] * stride
        for j from 0 <= j < width by LANES:
            high, low = load(table.high + at + j), load(table.low + at + j)
            if tile.low:
                add_normalized(&high, &low, load(tile.high + i * width + j), load(tile.low + i * width + j))
            else:
                term = load(tile.high + i * width + j)
                total = high + term
                part = total - high
                low = mul_add(one, mul_add(one, high - (total - part), mul_add(-one, part, term)), low)
                high = total
            store(table.high + at + j, high)
            store(table.low + at + j, low)


cdef inline void scatter_block_exactly(
    Twofolds table, Block* block, const Factors* factors, index start, index count, const double* shift,
) noexcept nogil:
    """`shift` is NULL if the rows have no weights."""
    cdef index stride = level_stride(block.width), first, width, i, c, k
    cdef double room[2 * LEVEL_BLOCK_ROWS * TILE_WIDTH + LINE]
    cdef Twofolds tile = Twofolds(arena_on(room).base, NULL)
    cdef vec high[LANES]
    cdef vec low[LANES]
    cdef vec weight
    cdef Lookahead ahead
    cdef int j
    if shift:
        tile.low = tile.high + LEVEL_BLOCK_ROWS * TILE_WIDTH
    for first from 0 <= first < stride by TILE_WIDTH:
        width, ahead = min(<index>TILE_WIDTH, stride - first), take_streams(&block.ahead, TILE_WIDTH)
        for i from 0 <= i < count by LANES:
            prefetch_step(ahead, i)
            for c from 0 <= c < width by LANES:
                load_square(block, first + c, i, high)
                if shift:
                    weight = load(block.weights + i)
                    for j in range(LANES):
                        low[j] = splat(0)
                        add_exactly(&high[j], &low[j], splat(-shift[first + c + j]))
                        low[j] = product_error(high[j], weight, high[j] * weight) + low[j] * weight
                        high[j] *= weight
                    put_square(tile.low + i * width + c, width, low)
                put_square(tile.high + i * width + c, width, high)
        for k in range(factors.count):
            scatter_rows_exactly(
                twofolds_from(table, factors.starts[k] * stride + first), stride, factors.numbers[k] + start, count,
                tile, width,
            )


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

    `shift` is as long as a table's row. It may be NULL if all rows count alike.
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
    for start in range(0 if shift else pair_place(factors, block.width, 0, 0)):
        normalize(table.high + start, table.low + start)
