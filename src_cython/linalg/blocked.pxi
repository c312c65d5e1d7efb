# Cholesky for a large matrix, a block of columns at a time.
#
# A step factors the diagonal block, solves for the rows beneath it, and subtracts their products from the rest. The
# rows are solved in panels, where a vector holds one column of several rows, and are then ready for the outer tile.
#
# Uses: crossovers, passes/rows, passes/panels, linalg/cholesky.

cdef struct CholeskyStep:
    Lower* L
    index first, width  # the block's columns
    index beneath  # rows
    index tasks


cdef inline void pack_block_columns(
    const CholeskyStep* step, index row, index rows, Panels* panels, index place,
) noexcept nogil:
    """Write those rows of the block's columns to the panels, as their columns from `place` on."""
    cdef double spare[(LANES + 1) * CHOLESKY_BLOCK]
    cdef Part part = Part(<const char*>(row_of(step.L, row) + step.first), rows, 8, 8 * step.L.stride, FLOAT64)
    cdef Rows columns = dense_rows(step.width, &part, 1, NULL)
    cdef Packing how = Packing(NULL, NULL, NULL, NULL, NULL, &spare[0])
    cdef Panels some = Panels(panel_at(panels, place), panels.stride, 0, False, 0)
    pack_panels(&columns, 0, step.width, &how, &some)


cdef void solve_panels(const CholeskyStep* step, index place, index rows) noexcept nogil:
    """Solve for up to a tile's width of packed rows, and write them back."""
    cdef Lower* L = step.L
    cdef Panels earlier = L.diagonal_block
    cdef double sums[LANES * OUTER_PANELS * LANES]
    cdef vec x[LANES]
    cdef const double* factors
    cdef double* column
    cdef index c, j
    cdef int i, k
    for c from 0 <= c < step.width by LANES:
        clear(sums, LANES * OUTER_PANELS * LANES)
        earlier.depth = c
        if c:
            outer_tile(&earlier, c, LANES, &L.panels, place, rows, 1, sums, OUTER_PANELS * LANES, NO_LOOKAHEAD)
        for j from 0 <= j < rows by LANES:
            column = panel_at(&L.panels, place + j) + c * LANES
            for i in range(LANES):
                x[i] = load(column + i * LANES) - load(sums + i * OUTER_PANELS * LANES + j)
                factors = row_of(L, step.first + c + i) + step.first + c
                for k in range(i):
                    x[i] = mul_add(splat(-factors[k]), x[k], x[i])
                x[i] = x[i] * L.inverse_diagonal[step.first + c + i]
                store(column + i * LANES, x[i])
            transpose(x)
            for i in range(LANES):
                if j + i < rows:
                    store(row_of(L, step.first + step.width + place + j + i) + step.first + c, x[i])


cdef void solve_beneath(void* context, index task) noexcept nogil:
    cdef const CholeskyStep* step = <CholeskyStep*>context
    cdef index group = OUTER_PANELS * LANES, stop = even_cut(step.beneath, task + 1, step.tasks, group), place
    for place from even_cut(step.beneath, task, step.tasks, group) <= place < stop by group:
        pack_block_columns(step, step.first + step.width + place, min(group, stop - place), &step.L.panels, place)
        solve_panels(step, place, min(group, stop - place))


cdef void subtract_block(void* context, index task) noexcept nogil:
    cdef const CholeskyStep* step = <CholeskyStep*>context
    cdef Lower* L = step.L
    cdef Lookahead none = NO_LOOKAHEAD
    cdef index start = triangle_cut(step.beneath, task, step.tasks, LANES), corner = step.first + step.width
    cdef index stop = triangle_cut(step.beneath, task + 1, step.tasks, LANES)
    if start < stop:
        multiply_panels(&L.panels, start, stop, &L.panels, stop, True, -1, row_of(L, corner) + corner, L.stride, &none)


cdef bint cholesky(Lower* L, double least_pivot) noexcept nogil:
    """Factor in place. Return False, with the rows spoilt, on a pivot of `least_pivot` or less."""
    cdef CholeskyStep step = CholeskyStep(L, 0, 0, L.size, 1)
    cdef Lower block = L[0]
    while step.beneath:
        step.width = CHOLESKY_BLOCK if step.beneath > MOST_UNBLOCKED_ORDER else step.beneath
        step.beneath -= step.width
        block.size, block.rows = step.width, row_of(L, step.first) + step.first
        block.inverse_diagonal = L.inverse_diagonal + step.first
        if not cholesky_by_rows(&block, least_pivot):
            return False
        if step.beneath:
            L.panels.depth = step.width
            pack_block_columns(&step, step.first, step.width, &L.diagonal_block, 0)
            step.tasks = tasks_for(L.threads, 2.0 * step.beneath * step.width * step.width)
            for_each(L.threads, solve_beneath, &step, step.tasks)
            step.tasks = tasks_for(L.threads, <double>step.beneath * step.beneath * step.width)
            for_each(L.threads, subtract_block, &step, step.tasks)
        step.first += step.width
    return True


cdef double factor_scaled(Lower* L, const double* matrix, index stride, bint factored, double* unit) noexcept nogil:
    """As `scale_into`, and then factor. Return the inverse's norm, which is infinite if a pivot is only rounding."""
    scale_into(L, matrix, stride, factored, unit)
    if factored:
        invert_diagonal(L)
    return estimate_inverse_norm(L) if factored or cholesky(L, DBL_EPSILON) else INFINITY
