# Triangular solves with many right-hand sides, on the outer tile.
#
# The sides are packed into panels, so that a vector holds one entry of several. A step then finds LANES entries of
# each: the tile takes away what the solved entries explain, and a small triangle is solved in registers.
#
# Uses: crossovers, linalg/cholesky.

cdef enum:
    TILE_SIDES = OUTER_PANELS * LANES
    GROUP_SIDES = 8 * TILE_SIDES  # that share each piece of L while it is in the L1 cache

cdef struct Sides:
    const Lower* L
    bint forward
    double* vectors
    index count, stride, tasks


cdef inline void lay_out_sides(Lower* L, Arena* arena, index size, index count) noexcept nogil:
    """Make room to solve for that many sides by `solve_each`. It takes more in several rounds."""
    L.most_sides = round_up(min(count, <index>MOST_PACKED_SIDES), TILE_SIDES) if count >= LEAST_PACKED_SIDES else 0
    if L.most_sides:
        lay_out_panels(&L.sides, arena, L.most_sides, size, False)


cdef inline void pack_strip(
    const Lower* L, bint forward, index c, index first, index depth, double* out,
) noexcept nogil:
    """Write the panel of what multiplies the solved entries from `first` on, in the equations from `c` on."""
    cdef vec square[LANES]
    cdef index k
    cdef int i
    for k from 0 <= k < (depth if forward else 0) by LANES:
        for i in range(LANES):
            square[i] = load(row_of(L, min(c + i, L.size - 1)) + first + k)
        transpose(square)
        for i in range(LANES):
            store(out + (k + i) * LANES, square[i])
    for k in range(0 if forward else depth):
        store(out + k * LANES, load(row_of(L, first + k) + c))


cdef void sum_solved(const Sides* s, const Panels* x, index count, index c, double* sums) noexcept nogil:
    """Write, for the LANES equations from `c` on, each side's sum over its solved entries."""
    cdef double packed[PANEL_DEPTH * LANES]
    cdef index start = 0 if s.forward else c + LANES, stop = c if s.forward else s.L.size, first
    cdef Lookahead none = NO_LOOKAHEAD
    cdef Panels strip = Panels(&packed[0], 0, 0, False, 0), solved = x[0]
    clear(sums, LANES * GROUP_SIDES)
    for first from start <= first < stop by PANEL_DEPTH:
        strip.depth, solved.values = min(<index>PANEL_DEPTH, stop - first), x.values + first * LANES
        pack_strip(s.L, s.forward, c, first, strip.depth, packed)
        multiply_panels(&strip, 0, LANES, &solved, count, False, 1, sums, GROUP_SIDES, &none)


cdef void solve_group(const Sides* s, index place, index count) noexcept nogil:
    cdef const Lower* L = s.L
    cdef double sums[LANES * GROUP_SIDES]
    cdef Panels x = Panels(panel_at(&L.sides, place), L.sides.stride, 0, False, 0)
    cdef index last = (L.size - 1) // LANES * LANES, step, c, height, i, j, k, row
    cdef double* entries
    cdef double* side
    cdef vec value
    for j in range(round_up(count, LANES)):
        entries, side = panel_at(&x, j - j % LANES) + j % LANES, s.vectors + (place + min(j, count - 1)) * s.stride
        for i in range(L.size):
            entries[i * LANES] = side[i]
    for step from 0 <= step <= last by LANES:
        c = step if s.forward else last - step
        height = min(<index>LANES, L.size - c)
        sum_solved(s, &x, count, c, sums)
        for i in range(height):
            row = c + i if s.forward else c + height - 1 - i
            for j from 0 <= j < count by LANES:
                entries = panel_at(&x, j)
                value = load(entries + row * LANES) - load(sums + (row - c) * GROUP_SIDES + j)
                for k in range(c if s.forward else row + 1, row if s.forward else c + height):
                    value = mul_add(splat(-row_of(L, max(row, k))[min(row, k)]), load(entries + k * LANES), value)
                store(entries + row * LANES, value * L.inverse_diagonal[row])
    for j in range(count):
        entries, side = panel_at(&x, j - j % LANES) + j % LANES, s.vectors + (place + j) * s.stride
        for i in range(L.size):
            side[i] = entries[i * LANES]


cdef void solve_share(void* context, index task) noexcept nogil:
    cdef const Sides* s = <Sides*>context
    cdef index stop = even_cut(s.count, task + 1, s.tasks, TILE_SIDES), place
    for place from even_cut(s.count, task, s.tasks, TILE_SIDES) <= place < stop by GROUP_SIDES:
        solve_group(s, place, min(<index>GROUP_SIDES, stop - place))


cdef void solve_each(const Lower* L, bint forward, double* vectors, index count, index vector_stride) noexcept nogil:
    """Multiply each vector by inverse(L), or if not `forward` by inverse(L')."""
    cdef Sides s = Sides(L, forward, vectors, 0, vector_stride, 1)
    if count < LEAST_PACKED_SIDES or not L.most_sides or not L.size:
        solve_few(L, forward, vectors, count, vector_stride)
        return
    while count:
        s.count = min(count, L.most_sides)
        s.tasks = min(tasks_for(L.threads, <double>s.count * L.size * L.size), 1 + s.count // (2 * TILE_SIDES))
        s.tasks = min(s.tasks, L.threads.count) if L.threads else 1  # each packs all of L
        for_each(L.threads, solve_share, &s, s.tasks)
        s.vectors, count = s.vectors + s.count * vector_stride, count - s.count


cdef void solve_scaled(const Lower* L, const double* unit, double* vectors, index count) noexcept nogil:
    """Solve in place with the matrix that `factor_scaled` was given."""
    cdef index k, i
    cdef int half
    for half in range(2):
        if half:
            solve_each(L, True, vectors, count, L.size)
            solve_each(L, False, vectors, count, L.size)
        for k in range(count):
            for i in range(L.size):
                vectors[k * L.size + i] /= unit[i]
