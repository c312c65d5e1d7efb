# The register tile for wide matrices: a sum of outer products, in float64 or in float32.
#
# It reads *panels*. A panel is one vector's worth of adjacent columns, stored row after row, so it has LANES
# columns of float64 or twice as many of float32. Either way the sums are added to float64 at the end.
#
# Uses: arithmetic/vector, arithmetic/workspace, arithmetic/tiles.

ctypedef fused number:
    double
    float

ctypedef fused numbers:
    vec
    singles

cdef double SINGLE_TOLERANCE = 1e-5  # for every result, if X is float32 and so were the sums

cdef struct Panels:
    double* values
    index stride  # from one panel to the next, in doubles
    index depth  # rows now held, with their padding
    bint single
    index unpacked_stride  # if not zero, these are plain columns that many bytes apart, fit only for the tile's left


cdef inline index panel_width(bint single) noexcept nogil:
    return 2 * LANES if single else LANES


cdef inline void lay_out_panels(Panels* panels, Arena* arena, index columns, index depth, bint single) noexcept nogil:
    panels.unpacked_stride = 0
    panels.single, panels.stride = single, padded_stride(round_up(depth, LINE) * LANES)
    panels.values = take(arena, round_up(columns, panel_width(single)) // panel_width(single) * panels.stride)


cdef inline double* panel_at(const Panels* panels, index column) noexcept nogil:
    """Return where the first row's entries lie, from a `column` that is a multiple of LANES."""
    cdef size_t group = <size_t>column // LANES
    if panels.single:
        return panels.values + group // 2 * panels.stride + group % 2 * (LANES // 2)
    return panels.values + group * panels.stride


cdef inline void fixed_outer_tile(
    const char* a, index a_stride, bint packed, const numbers* b, int count, int height, index stride, index depth,
    double factor, double* out, index out_stride, index rows, Lookahead ahead,
) noexcept nogil:
    """A `height` below LANES takes several steps at once, so that there are still enough independent sums."""
    cdef numbers sums[LANES][OUTER_PANELS]
    cdef numbers right[OUTER_PANELS]
    cdef vec total
    cdef const char* left
    cdef int halves = 1 if numbers is vec else 2, size = 8 // halves
    cdef index at = 0, stop
    cdef int i, j, k, step
    for i in range(LANES):
        for j in range(count):
            if numbers is vec:
                sums[i][j] = splat(0)
            else:
                sums[i][j] = single_splat(0)
        for j in range((count * halves * LANES + LINE - 1) // LINE + 1 if i < height else 0):
            prefetch(out + i * out_stride + j * LINE)
    while True:  # loops that might not run, or that could be unrolled, would make GCC keep sums in memory
        stop = prefetch_burst(ahead, at, depth)
        while True:
            for step in range(LANES // height):
                for j in range(count):
                    right[j] = b[j * stride + at]
                    keep_in_register(right[j])
                for i in range(height):
                    left, k = a + (at * 8 * LANES + i * size if packed else i * a_stride + at * size), step * height + i
                    for j in range(count):
                        if numbers is vec:
                            sums[k][j] = mul_add(splat((<const double*>left)[0]), right[j], sums[k][j])
                        else:
                            sums[k][j] = single_mul_add(single_splat((<const float*>left)[0]), right[j], sums[k][j])
                at += 1
            if at >= stop:
                break
        if at >= depth:
            break
    for i in range(height, LANES):
        for j in range(count):
            sums[i % height][j] = sums[i % height][j] + sums[i][j]
    for i in range(height):
        if i < rows:
            for j in range(count * halves):
                if numbers is vec:
                    total = sums[i][j]
                else:
                    total = high_singles(sums[i][j // 2]) if j % 2 else low_singles(sums[i][j // 2])
                store(out + j * LANES, mul_add(total, splat(factor), load(out + j * LANES)))
        out += out_stride


cdef inline void sized_outer_tile(
    const char* a, index apart, bint packed, const numbers* b, index count, index stride, index depth,
    double factor, double* out, index out_stride, index rows, Lookahead ahead,
) noexcept nogil:
    """Each branch is a copy of the tile with its size known to the compiler."""
    if count == OUTER_PANELS and packed and rows == 1 and depth % LANES == 0:
        fixed_outer_tile(a, 0, True, b, OUTER_PANELS, 1, stride, depth, factor, out, out_stride, rows, ahead)
    elif count == OUTER_PANELS and packed and rows == 2 and depth % LANES == 0:
        fixed_outer_tile(a, 0, True, b, OUTER_PANELS, 2, stride, depth, factor, out, out_stride, rows, ahead)
    elif count == OUTER_PANELS:
        fixed_outer_tile(a, apart, packed, b, OUTER_PANELS, LANES, stride, depth, factor, out, out_stride, rows, ahead)
    elif count == 1:
        fixed_outer_tile(a, apart, packed, b, 1, LANES, stride, depth, factor, out, out_stride, rows, ahead)
    elif count == 2:
        fixed_outer_tile(a, apart, packed, b, 2, LANES, stride, depth, factor, out, out_stride, rows, ahead)
    else:
        fixed_outer_tile(a, apart, packed, b, 3, LANES, stride, depth, factor, out, out_stride, rows, ahead)


cdef void outer_tile(
    const Panels* A, index row, index rows, const Panels* B, index column, index columns,
    double factor, double* out, index out_stride, Lookahead ahead,
) noexcept nogil:
    """out[i, j] += factor * A[:, row + i] . B[:, column + j], for up to LANES rows and OUTER_PANELS panels.

    Both starts are on a vector. The columns are rounded up to whole panels, so `out` must have room for that.
    """
    cdef index apart = A.unpacked_stride, stride = B.stride // LANES, depth = A.depth
    cdef index count = min(<index>OUTER_PANELS, (columns - 1) // panel_width(A.single) + 1)
    cdef const char* a = <const char*>A.values + row * apart if apart else <const char*>panel_at(A, row)
    cdef const double* b = panel_at(B, column)
    if A.single and apart:
        sized_outer_tile(a, apart, False, <singles*>b, count, stride, depth, factor, out, out_stride, rows, ahead)
    elif A.single:
        sized_outer_tile(a, 0, True, <singles*>b, count, stride, depth, factor, out, out_stride, rows, ahead)
    elif apart:
        sized_outer_tile(a, apart, False, <vec*>b, count, stride, depth, factor, out, out_stride, rows, ahead)
    else:
        sized_outer_tile(a, 0, True, <vec*>b, count, stride, depth, factor, out, out_stride, rows, ahead)


cdef void multiply_panels(
    const Panels* A, index first, index stop, const Panels* B, index columns, bint lower,
    double factor, double* out, index out_stride, Lookahead* ahead,
) noexcept nogil:
    """out[i, j] += factor * A[:, i] . B[:, j], for i in [first, stop) and j below `columns`.

    If `lower`, only j <= i is needed. A few panels of B stay in the L1 cache while those of A stream past.
    """
    cdef index side = panel_width(A.single), step = OUTER_PANELS * side, i, j = 0
    cdef index tiles = 1 + (stop - first) * columns // (LANES * step * (2 if lower else 1))
    cdef index streams = (ahead.count + tiles - 1) // tiles
    while j < columns:
        if not lower and step == OUTER_PANELS * side and step < columns - j <= step + side:
            step -= side  # a last tile of one panel would wait on its few sums
        for i from (max(first, j) if lower else first) <= i < stop by LANES:
            outer_tile(
                A, i, stop - i, B, j, min(step, (min(columns, i + LANES) if lower else columns) - j),
                factor, out + i * out_stride + j, out_stride, take_streams(ahead, streams),
            )
        j += step
