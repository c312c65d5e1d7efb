# The two register tiles that do nearly all of the arithmetic: A'B and B -= A W.
#
# Both work on columns that lie `stride` apart, with the vector running down the column. No lane is
# wasted on a narrow matrix, and a diagonal tile is a true triangle.
#
# Uses: arithmetic/vector, arithmetic/workspace.

cdef enum:
    BURST = 32  # doubles of each stream that are prefetched together

cdef struct Lookahead:
    # Memory to prefetch while a tile runs: one vector's worth of each stream at each step.
    const char** streams
    index count


cdef inline void prefetch_step(Lookahead ahead, index position) noexcept nogil:
    cdef index s
    for s in range(ahead.count):
        prefetch(ahead.streams[s] + position * sizeof(double))


cdef inline index prefetch_burst(Lookahead ahead, index position, index length) noexcept nogil:
    """As `prefetch_step`, for several steps, so that a tile's inner loop is only arithmetic. Return their end."""
    cdef index s
    cdef int line
    for s in range(ahead.count):
        for line in range(BURST // LINE):
            prefetch(ahead.streams[s] + (position + line * LINE) * sizeof(double))
    return min(position + BURST, length) if ahead.count else length


cdef inline Lookahead take_streams(Lookahead* ahead, index most) noexcept nogil:
    cdef Lookahead share = Lookahead(ahead.streams, min(most, ahead.count))
    ahead.streams += share.count
    ahead.count -= share.count
    return share


cdef inline void fixed_product_tile(
    const double* a, int rows, const double* b, bint diagonal, index stride, index length,
    double* out, index out_stride, Lookahead ahead,
) noexcept nogil:
    cdef vec sums[TILE][TILE]
    cdef vec right[TILE]
    cdef vec left
    cdef index at = 0, stop
    cdef int i, j
    for i in range(TILE):
        for j in range(TILE):
            sums[i][j] = splat(0)
    while True:  # a loop that might not run would make GCC keep the sums in memory
        stop = prefetch_burst(ahead, at, length)
        while True:
            for j in range(rows if diagonal else TILE):
                right[j] = load(b + j * stride + at)
            for i in range(rows):
                left = right[i] if diagonal else load(a + i * stride + at)
                keep_in_register(left)
                for j in range(TILE):
                    if j <= i or not diagonal:
                        sums[i][j] = mul_add(left, right[j], sums[i][j])
            at += LANES
            if at >= stop:
                break
        if at >= length:
            break
    for i in range(rows):
        for j in range((TILE + LANES - 1) // LANES):
            left = lane_sums(&sums[i][j * LANES], (i + 1 if diagonal else TILE) - j * LANES)
            store(out + j * LANES, load(out + j * LANES) + left)
        out += out_stride


cdef inline void sized_product_tile(
    const double* a, index rows, const double* b, bint diagonal, index stride, index length,
    double* out, index out_stride, Lookahead ahead,
) noexcept nogil:
    """Each branch is a copy of the tile with its size known to the compiler."""
    if rows == TILE:
        fixed_product_tile(a, TILE, b, diagonal, stride, length, out, out_stride, ahead)
    elif rows == 1:
        fixed_product_tile(a, 1, b, diagonal, stride, length, out, out_stride, ahead)
    elif rows == 2:
        fixed_product_tile(a, 2, b, diagonal, stride, length, out, out_stride, ahead)
    elif rows == TILE - 1:
        fixed_product_tile(a, TILE - 1, b, diagonal, stride, length, out, out_stride, ahead)
    else:
        fixed_product_tile(a, 3, b, diagonal, stride, length, out, out_stride, ahead)


cdef void product_tile(
    const double* a, index rows, const double* b, index stride, index length,
    double* out, index out_stride, Lookahead ahead,
) noexcept nogil:
    """out[i, j] += a[i] . b[j], for `rows` <= TILE columns of a and TILE columns of b.

    Where a is b, only j <= i. `length` is a positive multiple of LANES. Each row of `out` must have a
    vector of slack after its TILE entries, to which zeros are added.
    """
    if a == b:
        sized_product_tile(a, rows, b, True, stride, length, out, out_stride, ahead)
    else:
        sized_product_tile(a, rows, b, False, stride, length, out, out_stride, ahead)


cdef inline void fixed_update_tile(
    double* b, int count, const double* a, int depth, index stride, index length,
    const double* factors, index factor_stride, Lookahead ahead,
) noexcept nogil:
    cdef vec multiples[TILE][TILE]
    cdef vec left[TILE]
    cdef vec value
    cdef index at = 0
    cdef int i, j
    for j in range(count):
        for i in range(depth):
            multiples[j][i] = splat(-factors[j * factor_stride + i])
    while at < length:
        prefetch_step(ahead, at)
        for i in range(depth):
            left[i] = load(a + i * stride + at)
        for j in range(count):
            value = load(b + j * stride + at)
            for i in range(depth):
                value = mul_add(left[i], multiples[j][i], value)
            store(b + j * stride + at, value)
        at += LANES


cdef void update_tile(
    double* b, index count, const double* a, index depth, index stride, index length,
    const double* factors, index factor_stride, Lookahead ahead,
) noexcept nogil:
    """b[j] -= sum over i of factors[j, i] * a[i], for `count` columns of b and `depth` of a, each <= TILE."""
    cdef index i, j
    if depth == TILE and count == TILE:
        fixed_update_tile(b, TILE, a, TILE, stride, length, factors, factor_stride, ahead)
        return
    for j in range(count):
        if depth == TILE:
            fixed_update_tile(b + j * stride, 1, a, TILE, stride, length, factors + j * factor_stride, 0, ahead)
            ahead.count = 0
        else:
            for i in range(depth):
                add_multiple(b + j * stride, -factors[j * factor_stride + i], a + i * stride, length)


cdef Lookahead NO_LOOKAHEAD = Lookahead(NULL, 0)
