# Fixed effects: linking the levels of two factors, products with their table of weights, and subtracting effects.
#
# Uses: passes/rows, levels/sums.

cdef index write_cells(
    const index* bounds, index bridges, const index* order, const Factors* factors, const double* weights,
    index* latest, int64_t* starts, int32_t* columns, double* values,
) noexcept nogil:
    """Write, in CSR form, the weight that each bridge has at each of the factors' levels. Return the entries' number.

    A bridge's rows lie between its `bounds`, in `order` unless that is NULL. `latest` is scratch, and starts as -1.
    """
    cdef index end = 0, bridge, k, i, row, level
    cdef const int32_t* numbers
    starts[0] = 0
    for bridge in range(bridges):
        for k in range(factors.count):
            numbers = factors.numbers[k]
            for i in range(bounds[bridge], bounds[bridge + 1]):
                if order:
                    prefetch(numbers + order[min(i + 2 * LEVELS_AHEAD, bounds[bridges] - 1)])
                row = order[i] if order else i
                level = factors.starts[k] + numbers[row]
                if latest[level] < starts[bridge]:
                    latest[level], columns[end], values[end] = end, level, 0
                    end += 1
                values[latest[level]] += weights[row] if weights else 1
        starts[bridge + 1] = end
    return end


cdef inline void cross_line(
    const Compressed* cells, index bridge, double inverse, double* first, const double* source, double* target,
    index stride, int vectors,
) noexcept nogil:
    cdef vec sums[LINE]
    cdef double* row
    cdef index at
    cdef int v
    for v in range(vectors):
        sums[v] = splat(0)
    for at in range(cells.starts[bridge], cells.starts[bridge + 1] if source else 0):
        for v in range(vectors):
            sums[v] = mul_add(splat(cells.values[at]), load(source + cells.columns[at] * stride + v * LANES), sums[v])
    for v in range(vectors):
        sums[v] = (load(first + v * LANES) if first else splat(0)) - sums[v] * inverse
        if not target:
            store(first + v * LANES, sums[v])
    for at in range(cells.starts[bridge], cells.starts[bridge + 1] if target else 0):
        row = target + cells.columns[at] * stride
        for v in range(vectors):
            store(row + v * LANES, mul_add(splat(cells.values[at]), sums[v], load(row + v * LANES)))


cdef void cross_cells(
    const Compressed* cells, index start, index stop, const double* inverse, double* first, const double* source,
    double* target, index stride,
) noexcept nogil:
    """With C for those bridges' cells, find t = first - inverse * (C source). A table that is NULL counts as zeros.

    Add C't to the target, or write t over `first` if there is none.
    """
    cdef index bridge, j
    cdef double* own
    for bridge in range(start, stop):
        own, j = first + bridge * stride if first else NULL, 0
        while j + LINE <= stride:
            cross_line(
                cells, bridge, inverse[bridge], own + j if own else NULL, source + j if source else NULL,
                target + j if target else NULL, stride, LINE // LANES,
            )
            j += LINE
        while j < stride:
            cross_line(
                cells, bridge, inverse[bridge], own + j if own else NULL, source + j if source else NULL,
                target + j if target else NULL, stride, 1,
            )
            j += LANES


cdef inline int32_t root_of(int32_t* parents, int32_t level) noexcept nogil:
    while parents[level] != level:
        parents[level] = parents[parents[level]]
        level = parents[level]
    return level


cdef index link_levels(
    const int32_t* bridges, const int32_t* levels, index count, int32_t* latest, uint8_t* moves, int32_t* parents,
    index size, index most_moves,
) noexcept nogil:
    """Join the `levels` that share a level of `bridges`, as workers join firms, and count the moves, up to the most.

    For each bridge, `latest` (which starts as -1) gets one of its levels, and `moves` whether it has several.
    `parents` gets the least level of each level's connected component.
    """
    cdef index changes = 0, i
    cdef int32_t before, one, other
    for i in range(size):
        parents[i] = i
    for i in range(count):
        before, latest[bridges[i]] = latest[bridges[i]], levels[i]
        if before != levels[i] and before >= 0:
            changes, moves[bridges[i]] = changes + 1, True
            if parents[before] != parents[levels[i]]:
                one, other = root_of(parents, before), root_of(parents, levels[i])
                parents[max(one, other)] = min(one, other)
            if changes == most_moves:
                break
    for i in range(size):
        parents[i] = parents[parents[i]]
    return changes


cdef inline void gather_rows(
    const double* table, index stride, const int32_t* numbers, index count, index left, Twofolds tile, index width,
    bint is_first,
) noexcept nogil:
    """Add each row's effects to the tile, in double-double. `left` numbers exist, which may be more than `count`."""
    cdef index i, j, at
    cdef vec high, low
    for i in range(count):
        prefetch_row(table + numbers[min(i + LEVELS_AHEAD, left - 1)] * stride, width)
        for j from 0 <= j < width by LANES:
            at, high, low = i * TILE_WIDTH + j, load(table + numbers[i] * stride + j), splat(0)
            if not is_first:
                low = load(tile.low + at)
                add_exactly(&high, &low, load(tile.high + at))
            store(tile.high + at, high)
            if tile.low:
                store(tile.low + at, low)


cdef inline void gather_effects(
    const double* table, index stride, const Factors* factors, index start, index count, index left, Twofolds tile,
    index width,
) noexcept nogil:
    cdef index k
    if factors.count == 1:
        gather_rows(table, stride, factors.numbers[0] + start, count, left, Twofolds(tile.high, NULL), width, True)
        return
    gather_rows(table, stride, factors.numbers[0] + start, count, left, tile, width, True)
    for k in range(1, factors.count):
        gather_rows(
            table + factors.starts[k] * stride, stride, factors.numbers[k] + start, count, left, tile, width, False,
        )


cdef inline void take_square(const double* tile, vec* square) noexcept nogil:
    cdef int j
    for j in range(LANES):
        square[j] = load(tile + j * TILE_WIDTH)
    transpose(square)


cdef inline void subtract_tile(
    const Block* block, index first, index width, Twofolds tile, const double* kept, double* out, index out_stride,
    index count, Lookahead ahead,
) noexcept nogil:
    cdef index stride = block.stride, i, c
    cdef const double* columns = block.columns + first * stride
    cdef vec high[LANES]
    cdef vec low[LANES]
    cdef vec value
    cdef int j
    for i from 0 <= i < count by LANES:
        prefetch_step(ahead, i)
        for c from 0 <= c < width by LANES:
            take_square(tile.high + i * TILE_WIDTH + c, high)
            if tile.low:
                take_square(tile.low + i * TILE_WIDTH + c, low)
            for j in range(LANES):
                if c + j < width:
                    value = load(columns + (c + j) * stride + i) - high[j]
                    store(out + (c + j) * out_stride + i, (value - low[j] if tile.low else value) * kept[c + j])


cdef void subtract_effects(
    const Rows* rows, const Factors* factors, const double* table, index stride, const double* kept, double* out,
    index out_stride, Block* block,
) noexcept nogil:
    """out[j][i] = (x[i, j] - its effects) * kept[j], rounded only relative to that difference.

    Both `out` and the table's last row must have room for a whole last vector.
    """
    cdef double highs[LEVEL_BLOCK_ROWS * TILE_WIDTH]
    cdef double lows[LEVEL_BLOCK_ROWS * TILE_WIDTH]
    cdef Twofolds tile = Twofolds(&highs[0], &lows[0]), plain = Twofolds(&highs[0], NULL)
    cdef index start, count, first, width
    cdef Lookahead ahead
    cdef double* own
    open_block(block)
    clear(highs, LANES * TILE_WIDTH + min(rows.count, block.height - LANES) * TILE_WIDTH)  # for the last rows' padding
    clear(lows, LANES * TILE_WIDTH + min(rows.count, block.height - LANES) * TILE_WIDTH)
    for start from 0 <= start < rows.count by block.height:
        pack_rows(block, rows, start, block.zeros, block.ones)
        count = min(block.height, rows.count - start)
        for first from 0 <= first < block.width by TILE_WIDTH:
            width, ahead = min(<index>TILE_WIDTH, block.width - first), take_streams(&block.ahead, TILE_WIDTH)
            own = out + first * out_stride + start
            if round_up(width, LANES) == LINE:  # a constant lets the compiler unroll the commonest case
                gather_effects(table + first, stride, factors, start, count, rows.count - start, tile, LINE)
            else:
                gather_effects(table + first, stride, factors, start, count, rows.count - start, tile, width)
            if factors.count == 1:
                subtract_tile(block, first, width, plain, kept + first, own, out_stride, count, ahead)
            else:
                subtract_tile(block, first, width, tile, kept + first, own, out_stride, count, ahead)
