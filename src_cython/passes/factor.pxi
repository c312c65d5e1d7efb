# The factor pass: the triangular factor R of the rows [1 X y], by blocked Householder QR.
#
# R is stored by columns: `lead` entries for each of the `count` columns. The first `lead` columns
# are the intercept's and the features'. Each target also keeps the sum of squares that R leaves of
# it, in `leftover`. Reflecting the intercept's column first is what centres the others.
#
# Uses: crossovers, passes/rows, passes/moments.

cdef struct Triangle:
    index lead, count
    double* columns
    double* leftover

cdef struct Reflections:
    Block block
    const Threads* threads  # may be NULL
    double* run  # a Triangle of recent blocks

cdef enum:
    PRODUCT_STRIDE = 2 * LINE
    STRIP_PANELS = REFLECTED_COLUMNS // TILE

# Below this a sum of squares has lost digits to underflow. Scaling keeps real columns far above it.
cdef double NEGLIGIBLE_SQUARE = 1e-280


cdef inline index triangle_size(index features, index width) noexcept nogil:
    return (1 + width) * (1 + features) + width - features


cdef inline Triangle triangle_on(const double* memory, index features, index width) noexcept nogil:
    return Triangle(1 + features, 1 + width, <double*>memory, <double*>memory + (1 + width) * (1 + features))


cdef inline void lay_out_reflections(
    Reflections* work, Arena* arena, index features, index width, index rows,
) noexcept nogil:
    lay_out_block(&work.block, arena, width, min(rows, 256))
    work.run, work.threads = take(arena, triangle_size(features, width)), NULL


cdef struct Reflector:
    # Maps (diagonal, v) to (its norm, 0), and another column (r, b) to (r', b - multiple * v).
    double diagonal, inverse_norm, inverse_sum


cdef inline double reflect(const Reflector* h, double* r, double product) noexcept nogil:
    """Update r, given v . b, and return the multiple. No step subtracts like quantities."""
    cdef double before = r[0]
    r[0] = (h.diagonal * before + product) * h.inverse_norm
    return (before + r[0]) * h.inverse_sum


cdef void reflect_panel(Triangle* R, Block* block, index first, index depth, Reflector* reflectors) noexcept nogil:
    """Triangularise `depth` columns from `first`, leaving the reflectors' vectors in the block."""
    cdef index c, j
    cdef double square, diagonal
    cdef double* v
    cdef double* b
    for c in range(first, first + depth):
        v, diagonal = block.roots + c * block.stride, R.columns[c * R.lead + c]
        square = dot(v, v, block.length)
        if square < NEGLIGIBLE_SQUARE:
            clear(v, block.length)
            reflectors[c - first] = Reflector(1, 1, 0)
            continue
        R.columns[c * R.lead + c] = sqrt(diagonal * diagonal + square)
        reflectors[c - first] = Reflector(
            diagonal, 1 / R.columns[c * R.lead + c], 1 / (diagonal + R.columns[c * R.lead + c]),
        )
        for j in range(c + 1, first + depth):
            b = block.roots + j * block.stride
            square = reflect(&reflectors[c - first], R.columns + j * R.lead + c, dot(v, b, block.length))
            add_multiple(b, -square, v, block.length)


cdef struct ReflectedStrip:
    # The reflectors of the columns [first, stop), in panels of TILE.
    Triangle* R
    Block* block
    index first, stop, tasks
    Reflector reflectors[STRIP_PANELS][TILE]
    double overlaps[STRIP_PANELS][TILE][PRODUCT_STRIDE]  # of a panel's vectors with each other


cdef inline void reflect_group(
    const ReflectedStrip* strip, index first, index group, index count, Lookahead* ahead,
) noexcept nogil:
    """Reflect `count` <= TILE columns, from `group` on, by the panel that starts at `first`."""
    cdef double products[TILE][PRODUCT_STRIDE]  # with the panel's vectors, and then the multiples to subtract
    cdef Triangle* R = strip.R
    cdef index stride = strip.block.stride, length = strip.block.length, number = (first - strip.first) // TILE
    cdef index depth = min(TILE, R.lead - first), c, j, earlier
    cdef const double* panel = strip.block.roots + first * stride
    cdef double* columns = strip.block.roots + group * stride
    if depth == TILE:
        clear(&products[0][0], TILE * PRODUCT_STRIDE)
        product_tile(columns, count, panel, stride, length, &products[0][0], PRODUCT_STRIDE, take_streams(ahead, 1))
    for c in range(depth):
        for j in range(count):
            if depth < TILE:
                products[j][c] = dot(panel + c * stride, columns + j * stride, length)
            for earlier in range(c):  # the product was taken before these reflectors were applied
                products[j][c] -= strip.overlaps[number][c][earlier] * products[j][earlier]
            products[j][c] = reflect(
                &strip.reflectors[number][c], R.columns + (group + j) * R.lead + first + c, products[j][c],
            )
    update_tile(columns, count, panel, depth, stride, length, &products[0][0], PRODUCT_STRIDE, take_streams(ahead, 1))


cdef void apply_panel(
    const ReflectedStrip* strip, index first, index start, index stop, Lookahead* ahead,
) noexcept nogil:
    cdef index group
    for group from start <= group < stop by TILE:
        reflect_group(strip, first, group, min(TILE, stop - group), ahead)


cdef void apply_strip(void* context, index task) noexcept nogil:
    """Some later columns stay in the L2 cache while all of the strip's panels pass."""
    cdef const ReflectedStrip* strip = <ReflectedStrip*>context
    cdef Lookahead none = NO_LOOKAHEAD
    cdef Lookahead* ahead = &strip.block.ahead if strip.tasks == 1 else &none
    cdef index later = strip.R.count - strip.stop, start, first
    cdef index stop = strip.stop + even_cut(later, task + 1, strip.tasks, TILE)
    for start from strip.stop + even_cut(later, task, strip.tasks, TILE) <= start < stop by REFLECTED_COLUMNS:
        for first from strip.first <= first < strip.stop by TILE:
            apply_panel(strip, first, start, min(start + REFLECTED_COLUMNS, stop), ahead)


cdef void reflect_block(Triangle* R, Reflections* work, index first_column) noexcept nogil:
    """Fold the block into R. Its columns before `first_column` are zero."""
    cdef Block* block = &work.block
    cdef ReflectedStrip strip
    cdef index stride = block.stride, length = block.length, first, depth, number, j
    cdef double* panel
    strip.R, strip.block, strip.stop = R, block, first_column
    while strip.stop < R.lead:
        strip.first, strip.stop = strip.stop, min(strip.stop + STRIP_PANELS * TILE, R.lead)
        for first from strip.first <= first < strip.stop by TILE:
            depth, panel = min(TILE, R.lead - first), block.roots + first * stride
            number = (first - strip.first) // TILE
            reflect_panel(R, block, first, depth, strip.reflectors[number])
            clear(&strip.overlaps[number][0][0], TILE * PRODUCT_STRIDE)
            product_tile(
                panel, depth, panel, stride, length, &strip.overlaps[number][0][0], PRODUCT_STRIDE, NO_LOOKAHEAD,
            )
            apply_panel(&strip, first, first + depth, strip.stop, &block.ahead)
        strip.tasks = tasks_for(work.threads, 4.0 * length * (strip.stop - strip.first) * (R.count - strip.stop))
        for_each(work.threads, apply_strip, &strip, strip.tasks)
    for j in range(R.lead, R.count):
        R.leftover[j - R.lead] += dot(block.roots + j * stride, block.roots + j * stride, length)


cdef void merge_triangles(Triangle* R, const Triangle* other, Reflections* work) noexcept nogil:
    """Fold the rows of `other` into R."""
    cdef Block* block = &work.block
    cdef index start = 0, count, j
    block.ahead = NO_LOOKAHEAD
    while start < R.lead:
        count = min(block.height, R.lead - start)
        block.length = round_up(count, LANES)
        for j in range(start, R.count):
            clear(block.roots + j * block.stride, block.length)
            copy(block.roots + j * block.stride, other.columns + j * R.lead + start, count)
        reflect_block(R, work, start)
        start += count
    add_multiple(R.leftover, 1, other.leftover, R.count - R.lead)


cdef void add_factor(
    Triangle* R, const Rows* rows, bint centered, const double* scale, const double* shift, Reflections* work,
) noexcept nogil:
    """Rounding grows with the root of the number of updates to one R, so blocks are folded in runs."""
    cdef Block* block = &work.block
    cdef index run_rows = max(RUN_BLOCKS * block.height, 16 * R.lead)
    cdef bint one_run = rows.count <= run_rows
    cdef Triangle run = R[0] if one_run else triangle_on(work.run, R.lead - 1, R.count - 1)
    cdef index start = 0, stop
    open_block(block)
    while start < rows.count:
        stop = min(start + run_rows, rows.count)
        clear(work.run, 0 if one_run else triangle_size(R.lead - 1, R.count - 1))
        while start < stop:
            read_shifted_block(block, rows, start, scale, shift)
            reflect_block(&run, work, 0 if centered else 1)
            start += block.height
        if not one_run:
            merge_triangles(R, &run, work)
