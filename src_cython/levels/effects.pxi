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
                    prefetch(numbers + order[min(i + LEVELS_AHEAD, bounds[bridges] - 1)])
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
    index stride, int vectors, index last,
) noexcept nogil:
    cdef vec sums[LINE]
    cdef double* row
    cdef index at
    cdef int v
    for v in range(vectors):
        sums[v] = splat(0)
    for at in range(cells.starts[bridge], cells.starts[bridge + 1] if source else 0):
        prefetch_near(source + cells.columns[min(at + LEVELS_AHEAD, last)] * stride)
        for v in range(vectors):
            sums[v] = mul_add(splat(cells.values[at]), load(source + cells.columns[at] * stride + v * LANES), sums[v])
    for v in range(vectors):
        sums[v] = (load(first + v * LANES) if first else splat(0)) - sums[v] * inverse
        if not target:
            store(first + v * LANES, sums[v])
    for at in range(cells.starts[bridge], cells.starts[bridge + 1] if target else 0):
        prefetch_near(target + cells.columns[min(at + LEVELS_AHEAD, last)] * stride)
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
    cdef index last = cells.starts[stop] - 1, bridge, j
    cdef double* own
    for bridge in range(start, stop):
        own, j = first + bridge * stride if first else NULL, 0
        while j + LINE <= stride:
            cross_line(
                cells, bridge, inverse[bridge], own + j if own else NULL, source + j if source else NULL,
                target + j if target else NULL, stride, LINE // LANES, last,
            )
            j += LINE
        while j < stride:
            cross_line(
                cells, bridge, inverse[bridge], own + j if own else NULL, source + j if source else NULL,
                target + j if target else NULL, stride, 1, last,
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
        prefetch(latest + bridges[min(i + LEVELS_AHEAD, count - 1)])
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


cdef inline void gather_effects(
    const double* table, index stride, const Factors* factors, index count, index row, index last, vec* high, vec* low,
) noexcept nogil:
    """Write LANES rows' effects, a column to a vector. Rows past the `last` repeat it.

    The first effect is left apart, to be subtracted first, since it holds any large mean. Four or more, as where
    several have corrections, are summed in double-double.
    """
    cdef const double* own
    cdef const int32_t* numbers = factors.numbers[0]
    cdef index k
    cdef int j
    for j in range(LANES):
        prefetch_near(table + numbers[min(row + j + LEVELS_AHEAD, last)] * stride)
        high[j], low[j] = load(table + numbers[min(row + j, last)] * stride), splat(0)
    for k in range(1, count):
        own, numbers = table + factors.starts[k] * stride, factors.numbers[k]
        for j in range(LANES):
            prefetch_near(own + numbers[min(row + j + LEVELS_AHEAD, last)] * stride)
            if count > 3:
                add_exactly(&high[j], &low[j], load(own + numbers[min(row + j, last)] * stride))
            elif k == 1:
                low[j] = load(own + numbers[min(row + j, last)] * stride)
            else:
                low[j] += load(own + numbers[min(row + j, last)] * stride)
    transpose(high)
    if count > 1:
        transpose(low)


cdef inline void subtract_columns(
    const double* table, index stride, const Factors* factors, index count, index start, index last,
    const Block* block, index first, const double* kept, double* out, index out_stride, Lookahead ahead,
) noexcept nogil:
    """For up to LANES of the block's columns."""
    cdef index width = block.width - first, apart = block.stride, rows = min(block.height, last + 1 - start), i
    cdef const double* columns = block.columns + first * apart
    cdef vec high[LANES]
    cdef vec low[LANES]
    cdef vec value
    cdef int j
    for i from 0 <= i < rows by LANES:
        prefetch_step(ahead, i)
        gather_effects(table + first, stride, factors, count, start + i, last, high, low)
        for j in range(LANES):
            if j < width:
                value = load(columns + j * apart + i) - high[j]
                value = value - low[j] if count > 1 else value
                store(out + (first + j) * out_stride + start + i, value * kept[first + j])


cdef void subtract_effects(
    const Rows* rows, const Factors* factors, const double* table, index stride, const double* kept, double* out,
    index out_stride, Block* block,
) noexcept nogil:
    """out[j][i] = (x[i, j] - its effects) * kept[j]. `out` and the table must have room for a whole last vector."""
    cdef index last = rows.count - 1, start, first
    cdef Lookahead ahead
    open_block(block)
    for start from 0 <= start < rows.count by block.height:
        pack_rows(block, rows, start, block.zeros, block.ones)
        for first from 0 <= first < block.width by LANES:
            ahead = take_streams(&block.ahead, LANES)
            if factors.count == 1:  # each branch is a copy of the loop with its count known to the compiler
                subtract_columns(table, stride, factors, 1, start, last, block, first, kept, out, out_stride, ahead)
            elif factors.count == 2:
                subtract_columns(table, stride, factors, 2, start, last, block, first, kept, out, out_stride, ahead)
            elif factors.count == 3:
                subtract_columns(table, stride, factors, 3, start, last, block, first, kept, out, out_stride, ahead)
            elif factors.count == 4:
                subtract_columns(table, stride, factors, 4, start, last, block, first, kept, out, out_stride, ahead)
            else:
                subtract_columns(
                    table, stride, factors, factors.count, start, last, block, first, kept, out, out_stride, ahead,
                )
