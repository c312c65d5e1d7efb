# Sums of products that grow a row at a time, for groups and windows. They are laid out as `lanes.pxi` describes.
#
# They are made from *records*: each row as [weight, x, y] in float64, padded with zeros to whole vectors.
#
# Uses: crossovers, passes/rows, many/lanes.


cdef inline void lay_out_records(Block* block, Arena* arena, index width) noexcept nogil:
    lay_out_block(block, arena, width, RECORD_BLOCK_ROWS)


cdef bint read_records(Block* block, const Rows* rows, index start, double* records) noexcept nogil:
    """Write a block's records, and padding up to a multiple of LANES. Return False if a value or weight is bad."""
    cdef index stride = sums_stride(block.width), i, j
    cdef vec square[LANES]
    cdef vec poison = splat(0), checks  # sums of 0 * value, which any NaN or inf turns into NaN
    cdef int k
    read_block(block, rows, start, NULL)
    for i from 0 <= i < block.length by LANES:
        prefetch_step(block.ahead, i)
        checks = load(block.roots + i) * 0.0
        store(block.roots + i, load(block.weights + i))
        for j from 0 <= j < stride by LANES:
            for k in range(LANES):
                square[k] = load(block.roots + (j + k) * block.stride + i) if j + k <= block.width else splat(0)
                checks = mul_add(square[k], splat(0), checks)
            transpose(square)
            for k in range(LANES):
                store(records + (i + k) * stride + j, square[k])
        poison += checks
    return lane_sum(poison) == 0


cdef inline vec with_first(vec values, double first) noexcept nogil:
    cdef vec first_lane = splat(0)
    lanes_of(first_lane)[0] = 1
    return keep_where_nonzero(values, 1 - first_lane) + first_lane * first


cdef inline void add_record(
    double* out, const double* sums, const double* record, double weight, const double* shift, Shape shape,
) noexcept nogil:
    """out = sums + the record's products. `out` may be `sums`."""
    cdef index last = (shape.features + 1) * shape.stride, i, j, at
    cdef vec z, weighted
    if weight == 0:  # the row may hold any values, whose products could overflow and give 0 * inf
        if out != sums:
            copy(out, sums, size_of(shape))
        return
    for j from 0 <= j < shape.stride by LANES:
        z = load(record + j) - load(shift + j)
        if j == 0:
            z = with_first(z, 1)
        weighted = z * weight
        store(out + j, load(sums + j) + weighted)
        for i in range(1, shape.features + 1):
            at = i * shape.stride + j
            store(out + at, mul_add(splat(record[i] - shift[i]), weighted, load(sums + at)))
        store(out + last + j, mul_add(z, with_first(weighted, 1) if j == 0 else weighted, load(sums + last + j)))


cdef inline void spread_over_lanes(vec* out, const double* values, index step, index count, int filled) noexcept nogil:
    """Put `filled` arrays, `step` apart, each in its lane. `count` is a multiple of LANES."""
    cdef vec square[LANES]
    cdef index j
    cdef int lane
    for j from 0 <= j < count by LANES:
        for lane in range(LANES):
            square[lane] = load(values + (lane if lane < filled else 0) * step + j)
        transpose(square)
        for lane in range(LANES):
            out[j + lane] = square[lane]
