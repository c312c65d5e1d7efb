# Fixed effects: carrying values between two factors' levels, linking those levels, and subtracting effects from rows.
#
# Uses: passes/rows, levels/sums.

cdef inline void carry_rows(
    double* target, const int32_t* to, const double* source, const int32_t* origin, const double* weights, index count,
    index stride,
) noexcept nogil:
    cdef index i, j
    cdef double* at
    cdef vec weight = splat(1)
    for i in range(count):
        if weights:
            weight = splat(weights[i])
        for j from 0 <= j < stride by LANES:
            at = target + to[i] * stride + j
            store(at, mul_add(weight, load(source + origin[i] * stride + j), load(at)))


cdef void carry_levels(
    double* target, const int32_t* to, const double* source, const int32_t* origin, const double* weights, index count,
    index stride,
) noexcept nogil:
    """For each row, add its weight times its level's values in one table to its level's in another."""
    if stride == 8:  # a constant lets the compiler unroll the commonest case
        carry_rows(target, to, source, origin, weights, count, 8)
    else:
        carry_rows(target, to, source, origin, weights, count, stride)


cdef inline int32_t root_of(int32_t* parents, int32_t level) noexcept nogil:
    while parents[level] != level:
        parents[level] = parents[parents[level]]
        level = parents[level]
    return level


cdef index link_levels(
    const int32_t* bridges, const int32_t* levels, index count, int32_t* latest, uint8_t* moves, int32_t* parents,
    index size,
) noexcept nogil:
    """Join the `levels` that share a level of `bridges`, as workers join firms, and return the number of moves.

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
    for i in range(size):
        parents[i] = parents[parents[i]]
    return changes


cdef inline void gather_effects(
    const double* table, index stride, const Factors* factors, index row, index last, vec* high, vec* low,
) noexcept nogil:
    """Write the sums of LANES rows' effects, a column to a vector. Rows past the `last` repeat it."""
    cdef index k, at
    cdef int j
    for j in range(LANES):
        at = min(row + j, last)
        high[j], low[j] = load(table + factors.numbers[0][at] * stride), splat(0)
        for k in range(1, factors.count):
            add_exactly(&high[j], &low[j], load(table + (factors.starts[k] + factors.numbers[k][at]) * stride))
    transpose(high)
    if factors.count > 1:
        transpose(low)


cdef void subtract_effects(
    const Rows* rows, const Factors* factors, const double* table, index stride, const double* kept, double* out,
    index out_stride, Block* block,
) noexcept nogil:
    """out[j][i] = (x[i, j] - its effects) * kept[j], rounded only relative to that difference.

    Both `out` and the table's last row must have room for a whole last vector.
    """
    cdef vec high[LANES]
    cdef vec low[LANES]
    cdef vec value
    cdef index start, i, first
    cdef int j
    open_block(block)
    for start from 0 <= start < rows.count by block.height:
        pack_rows(block, rows, start, block.zeros, block.ones)
        for i from 0 <= i < min(block.height, rows.count - start) by LANES:
            for first from 0 <= first < block.width by LANES:
                gather_effects(table + first, stride, factors, start + i, rows.count - 1, high, low)
                for j in range(LANES):
                    if first + j < block.width:
                        value = load(block.columns + (first + j) * block.stride + i)
                        store(out + (first + j) * out_stride + start + i, (value - high[j] - low[j]) * kept[first + j])
