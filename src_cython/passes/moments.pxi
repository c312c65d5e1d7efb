# The moments pass: rows in, summary out.
#
# Blocks are multiplied in runs. A run is shifted by the mean of its first block, and ends before it
# outweighs that block by RUN_BLOCKS. That bounds the cancellation in centring it, whatever the order
# of the rows, and keeps each chain of additions short. A NaN or inf anywhere ends up in `squares`.
#
# Uses: crossovers, passes/rows, passes/summary.

cdef enum:
    RUN_BLOCKS = 32

cdef struct Run:
    Block block
    index lead  # columns, from the intercept's, that are multiplied by all later ones
    index stride
    double* products  # (1 + width, stride), lower triangle; the diagonal tiles of later targets follow `lead`
    double* shift
    double* offset
    double* sums
    double* squares
    double* gap
    Totals totals


cdef inline void lay_out_run(Run* run, Arena* arena, index features, index width, index rows) noexcept nogil:
    lay_out_block(&run.block, arena, width, min(rows, block_height(width)))
    run.lead = round_up(1 + features, TILE)
    run.stride = padded_stride(run.lead + TILE + LANES)
    run.products = take(arena, (1 + width) * run.stride)
    run.shift = take(arena, width)
    run.offset = take(arena, width)
    run.sums = take(arena, width)
    run.squares = take(arena, width)
    run.gap = take(arena, width)


cdef void multiply_block(Run* run) noexcept nogil:
    """Add the block's cross-products to the run's, prefetching the next block meanwhile."""
    cdef Block* block = &run.block
    cdef index count = 1 + block.width, stride = block.stride
    cdef index groups = run.lead // TILE
    cdef index tiles = groups * (groups + 1) // 2 + ((count - 1) // TILE + 1 - groups) * (groups + 1)
    cdef index per_tile = (block.ahead.count + tiles - 1) // tiles if block.ahead.count else 0
    cdef index first, i, j
    for first from 0 <= first < run.lead by SWEEP_COLUMNS:
        for j from first <= j < count by TILE:
            for i from first <= i < min(first + SWEEP_COLUMNS, run.lead, j + 1) by TILE:
                product_tile(
                    block.roots + j * stride, min(TILE, count - j), block.roots + i * stride, stride, block.length,
                    run.products + j * run.stride + i, run.stride, take_streams(&block.ahead, per_tile),
                )
    for j from run.lead <= j < count by TILE:
        product_tile(
            block.roots + j * stride, min(TILE, count - j), block.roots + j * stride, stride, block.length,
            run.products + j * run.stride + run.lead, run.stride, take_streams(&block.ahead, per_tile),
        )


cdef void find_block_means(const Block* block, bint uniform, double* means) noexcept nogil:
    """Summing about the heaviest row makes a constant column's mean exact."""
    cdef double weight = dot(block.weights, block.ones, block.length)
    cdef double inverse = 1 / weight if weight > 0 else 0
    cdef index heaviest = 0, i, j
    cdef const double* column
    cdef vec total
    if not uniform:
        for i in range(block.length):
            if block.weights[i] > block.weights[heaviest]:
                heaviest = i
    for j in range(block.width):
        column, total = block.columns + j * block.stride, splat(0)
        for i from 0 <= i < block.length by LANES:
            total = mul_add(load(column + i) - column[heaviest], load(block.weights + i), total)
        means[j] = column[heaviest] + lane_sum(total) * inverse


cdef void count_weights(const Block* block, Totals* totals) noexcept nogil:
    """Add the block's count and log weight. One logarithm of a product stands for all the block's."""
    cdef double mantissas[LANES]
    cdef double mantissa, product = 1
    cdef int64_t exponents = 0, count = 0
    cdef uint64_t pattern
    cdef uint64_t one = 1023ULL << 52
    cdef index i
    cdef int lane
    for lane in range(LANES):
        mantissas[lane] = 1
    for i from 0 <= i < block.length by LANES:
        for lane in range(LANES):
            pattern = (<const uint64_t*>block.roots)[i + lane] << 1 >> 1  # a root is never subnormal
            count += pattern != 0
            exponents += pattern >> 52
            pattern = pattern & ((1ULL << 52) - 1) | one
            memcpy(&mantissa, &pattern, sizeof(double))
            mantissas[lane] *= mantissa
    for lane in range(LANES):
        product *= mantissas[lane]
    totals.count += count
    totals.log_weight += 2 * (log(product) + (exponents - 1023 * count) * log(2))


cdef void finish_run(Run* run, Moments* summary, bint centered, const double* precision) noexcept nogil:
    cdef Addend addend
    cdef index j
    cdef const double* row
    run.totals.weight = run.products[0]
    cdef double inverse = 1 / run.totals.weight if centered and run.totals.weight != 0 else 0
    for j in range(summary.width):
        row = run.products + (1 + j) * run.stride
        run.sums[j] = row[0]
        run.offset[j] = row[0] * inverse
        run.squares[j] = row[1 + j if 1 + j < run.lead else run.lead + (1 + j) % TILE]
    addend = Addend(
        run.totals, run.shift, run.offset, run.sums, run.squares, precision, run.products + run.stride + 1, run.stride,
    )
    absorb(summary, &addend, run.gap)


cdef void add_moments(Moments* summary, const Rows* rows, bint centered, const double* scale, Run* run) noexcept nogil:
    cdef Block* block = &run.block
    cdef bint uniform = not (rows.weights.data or rows.omit_nan or scale)
    cdef index start = 0, blocks, j
    cdef double allowance = 0, weight
    open_block(block)
    while start < rows.count:
        for j in range(1 + block.width):
            clear(run.products + j * run.stride, min(j + TILE + LANES, run.stride))
        run.totals = Totals(0, 0, 0)
        read_block(block, rows, start, scale)
        if centered:
            find_block_means(block, uniform, run.shift)
        else:
            clear(run.shift, block.width)
        shift_block(block, run.shift)

        for blocks in range(RUN_BLOCKS):
            if blocks:
                read_shifted_block(block, rows, start, scale, run.shift)
            if uniform:
                run.totals.count += min(block.height, rows.count - start)
            else:
                weight = dot(block.weights, block.ones, block.length)
                allowance = allowance - weight if blocks else RUN_BLOCKS * weight
                if blocks and allowance < 0:
                    break  # this block starts the next run
                count_weights(block, &run.totals)
            multiply_block(run)
            start += block.height
            if start >= rows.count:
                break
        finish_run(run, summary, centered, rows.precision)
