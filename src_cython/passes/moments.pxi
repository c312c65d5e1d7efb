# The moments pass: rows in, summary out.
#
# Blocks are multiplied in runs. A run is shifted by the mean of its first block, and ends before it
# outweighs that block by RUN_BLOCKS. That bounds the cancellation in centring it, whatever the order
# of the rows, and keeps each chain of additions short. A NaN or inf anywhere ends up in `squares`.
#
# Uses: crossovers, passes/rows, passes/panels, passes/summary.

cdef enum:
    RUN_BLOCKS = 32

cdef double LEAST_SINGLE_SQUARE = 1e-26  # with a smaller mean, products would lose digits to float32's underflow

cdef struct Run:
    # With few features, the dot tile multiplies the block's columns, of which the first is the intercept's.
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
    # With more, the outer-product tile multiplies panels, and packing them gives the sums.
    bint by_panels
    Panels panels
    double* spare
    double* excess  # for float32: how far the tile's squares have exceeded the float64 ones


cdef inline double summation_rounding(double rows) noexcept nogil:
    """The error of a sum of products, relative to the columns' norms. Long sums are formed in levels."""
    return DBL_EPSILON * sqrt(4 + min(rows / 131072, 8 + rows / 33554432))


cdef inline double* excess_in(const double* result, index features, index width) noexcept nogil:
    """A float32 pass's result has this after the summary."""
    return <double*>result + summary_size(features, width)


cdef double single_rounding(const Moments* summary) noexcept nogil:
    """Return the error of float32 moments, relative to the columns' norms. It is infinite if they left float32's range.

    It is measured, since repeated or sorted values do not round at random: each column's squares were summed in both
    precisions. Having no terms that cancel, they gather more error than the other products do.
    """
    cdef const double* excess = excess_in(<double*>summary.totals, summary.features, summary.width)
    cdef double worst = FLT_EPSILON / 4
    cdef index j
    for j in range(summary.width):
        if summary.squares[j] != 0:
            if not (isfinite(excess[j]) and summary.squares[j] > LEAST_SINGLE_SQUARE * summary.totals.count):
                return INFINITY
            worst = max(worst, fabs(excess[j]) / summary.squares[j])
    return worst


cdef inline void lay_out_run(
    Run* run, Arena* arena, index features, index width, index first_row, index rows, bint single,
) noexcept nogil:
    """The products of columns before `first_row` with each other are not wanted."""
    cdef index room = width
    cdef size_t address
    run.by_panels, run.excess = single or first_row or takes_panels(features), NULL
    lay_out_block(&run.block, arena, width, min(rows, PANEL_DEPTH if run.by_panels else block_height(width)))
    if run.by_panels:
        run.lead, room = round_up(features, panel_width(single)), round_up(width, LINE)
        run.stride, first_row = padded_stride(run.lead + panel_width(single)), first_row - first_row % LANES
        # The rows that are not wanted take no room. The sum is on integers, since an arena that counts has no address.
        address = <size_t>take(arena, (width - first_row) * run.stride)
        run.products = <double*>(address - first_row * run.stride * sizeof(double))
        run.spare = take(arena, spare_size(run.block.height))
        lay_out_panels(&run.panels, arena, width, run.block.height, single)
    else:
        run.lead = round_up(1 + features, TILE)
        run.stride = padded_stride(run.lead + TILE + LANES)
        run.products = take(arena, (1 + width) * run.stride)
    run.shift, run.offset, run.gap = take(arena, room), take(arena, width), take(arena, room)
    run.sums, run.squares = take(arena, room), take(arena, room)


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


cdef void multiply_by_panels(
    Run* run, const Moments* summary, const Rows* rows, index start, bint in_block, bint weighted,
) noexcept nogil:
    """As `multiply_block`. The rows are packed from where they lie, unless they are `in_block` already."""
    cdef Block* block = &run.block
    cdef index count = min(block.height, rows.count - start), first = summary.first_row - summary.first_row % LANES, j
    cdef Part part = Part(<const char*>block.columns, block.width, 8, 8 * block.stride, FLOAT64)
    cdef Rows held = dense_rows(block.length, &part, 1, NULL)
    cdef Packing how = Packing(run.shift, NULL, NULL, run.gap, run.squares, run.spare)
    clear(run.gap, round_up(block.width, LINE))  # a block's sums are formed apart, to keep the run's chain short
    how.roots = block.roots if weighted or count < block.length else NULL
    if in_block:
        pack_panels(&held, 0, block.length, &how, &run.panels)
    else:
        how.row_shift = rows.row_shift + start if rows.row_shift else NULL
        pack_panels(rows, start, count, &how, &run.panels)
    queue_rows(block, rows, start + count if block.width <= MOST_PREFETCHED_WIDTH else rows.count)
    add_multiple(run.sums, 1, run.gap, block.width)
    run.totals.weight += dot(block.roots, block.roots, block.length)
    multiply_panels(
        &run.panels, first, block.width, &run.panels, summary.features, True, 1, run.products, run.stride, &block.ahead,
    )
    for j from run.lead <= j < (0 if first else block.width) by LANES:
        outer_tile(
            &run.panels, j, block.width - j, &run.panels, j - j % panel_width(run.panels.single), 1,
            1, run.products + j * run.stride + run.lead, run.stride, NO_LOOKAHEAD,
        )


cdef void begin_run(Run* run, const Moments* summary) noexcept nogil:
    cdef index width = summary.width, j
    run.totals = Totals(0, 0, 0)
    clear(run.shift, round_up(width, LINE) if run.by_panels else width)
    if run.by_panels:
        clear(run.sums, width)
        clear(run.squares, round_up(width, LINE))
    for j in range(summary.first_row - summary.first_row % LANES, width + (not run.by_panels)):
        clear(run.products + j * run.stride, min(j + TILE + 2 * LANES, run.stride))


cdef void finish_run(Run* run, Moments* summary, bint centered, const double* precision) noexcept nogil:
    cdef index skipped = not run.by_panels, side = panel_width(run.panels.single) if run.by_panels else TILE, j
    cdef const double* row
    cdef double square
    if skipped:  # the intercept's row and column hold the weight and the sums
        run.totals.weight = run.products[0]
    cdef double inverse = 1 / run.totals.weight if centered and run.totals.weight != 0 else 0
    for j in range(summary.width):
        row = run.products + (skipped + j) * run.stride
        if skipped:
            run.sums[j] = row[0]
        run.offset[j] = run.sums[j] * inverse
        if not summary.first_row:
            square = row[skipped + j if skipped + j < run.lead else run.lead + (skipped + j) % side]
            if run.excess:
                run.excess[j] += square - run.squares[j]
            else:
                run.squares[j] = square
    cdef Addend addend = Addend(
        run.totals, run.shift, run.offset, run.sums, run.squares, precision,
        run.products + skipped * (run.stride + 1), run.stride,
    )
    absorb(summary, &addend, run.gap)


cdef void add_moments(Moments* summary, const Rows* rows, bint centered, const double* scale, Run* run) noexcept nogil:
    cdef Block* block = &run.block
    cdef bint screened = rows.omit_nan or scale != NULL, uniform = not (rows.weights.data or screened), in_block
    cdef index start = 0, blocks
    cdef double allowance = 0, weight
    open_block(block)
    while start < rows.count:
        begin_run(run, summary)
        for blocks in range(RUN_BLOCKS):
            in_block = screened or not blocks and (centered or not run.by_panels)
            if run.by_panels and (rows.count - start) % LANES and rows.count - start < block.height:
                in_block = True  # which pads the last rows
            if blocks and not run.by_panels:
                read_shifted_block(block, rows, start, scale, run.shift)
            elif in_block:
                read_block(block, rows, start, scale)
            else:
                read_weights(block, rows, start)
                take_roots(block, rows, NULL)
            if centered and not blocks:
                find_block_means(block, uniform, run.shift)
            if not (blocks or run.by_panels):
                shift_block(block, run.shift)

            if uniform:
                run.totals.count += min(block.height, rows.count - start)
            else:
                weight = dot(block.weights, block.ones, block.length)
                allowance = allowance - weight if blocks else RUN_BLOCKS * weight
                if blocks and allowance < 0:
                    break  # this block starts the next run
                count_weights(block, &run.totals)
            if run.by_panels:
                multiply_by_panels(run, summary, rows, start, in_block, not uniform)
            else:
                multiply_block(run)
            start += block.height
            if start >= rows.count:
                break
        finish_run(run, summary, centered, rows.precision)
