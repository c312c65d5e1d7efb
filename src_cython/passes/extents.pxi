# The extents pass: the largest magnitude in each column and in the weights.
#
# It runs only when the moments overflowed, vanished or met a bad value, and tells those apart:
# an extent is infinite if its column holds a NaN or inf, or if a weight is negative.
#
# Uses: passes/rows.

cdef inline double extent_of(double value) noexcept nogil:
    return fabs(value) if isfinite(value) else INFINITY


cdef void add_extents(double* extents, const Rows* rows, Block* block) noexcept nogil:
    cdef index start = 0, i, j
    cdef const double* column
    cdef double top
    open_block(block)
    while start < rows.count:
        read_block(block, rows, start, NULL)
        for i in range(block.length):
            top = extent_of(block.weights[i]) if block.weights[i] >= 0 else INFINITY
            extents[block.width] = max(extents[block.width], top)
        for j in range(block.width):
            column = block.columns + j * block.stride
            extents[j] = max(extents[j], column_extent(column, block.weights, block.length))
        start += block.height


cdef inline double column_extent(const double* column, const double* weights, index length) noexcept nogil:
    """Rows of zero weight do not set the scale, but must be finite like any other."""
    cdef vec top = splat(0), poison = splat(0), counted
    cdef index i
    cdef int lane
    for i from 0 <= i < length by LANES:
        poison += load(column + i) * 0.0
        counted = keep_where_nonzero(load(column + i), load(weights + i))
        for lane in range(LANES):
            lanes_of(top)[lane] = max(lanes_of(top)[lane], fabs(lanes_of(counted)[lane]))
    return largest(lanes_of(top), LANES) if lane_sum(poison) == 0 else INFINITY


cdef void merge_extents(double* extents, const double* other, index count) noexcept nogil:
    cdef index j
    for j in range(count):
        extents[j] = max(extents[j], other[j])
