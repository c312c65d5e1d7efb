# A lower triangular L stored by rows (to LAPACK, an upper R stored by columns): factoring a small A = L L',
# solving with it, and estimating A's extreme eigenvalues.
#
# Uses: crossovers.

cdef enum:
    SOLVED_TOGETHER = 4

cdef struct Lower:
    index size, stride
    double* rows
    double* inverse_diagonal
    double* scratch  # TILE rows
    const Threads* threads  # may be NULL
    Panels panels, diagonal_block  # for `blocked.pxi`
    Panels sides  # for `many_sides.pxi`: room for `most_sides` right-hand sides, which may be none
    index most_sides


cdef inline void lay_out_lower(Lower* L, Arena* arena, index size, index rows) noexcept nogil:
    """`rows` may exceed `size`, to keep right-hand sides beneath the triangle."""
    L.size, L.most_sides, L.threads = size, 0, NULL
    L.stride = padded_stride(size + LANES)
    L.rows = take(arena, rows * L.stride)
    L.inverse_diagonal = take(arena, size)
    L.scratch = take(arena, TILE * L.stride)
    if size > MOST_UNBLOCKED_ORDER:
        lay_out_panels(&L.panels, arena, size, CHOLESKY_BLOCK, False)
        lay_out_panels(&L.diagonal_block, arena, CHOLESKY_BLOCK, CHOLESKY_BLOCK, False)


cdef inline Lower lower_on(const double* rows, index size, index stride, double* inverse_diagonal) noexcept nogil:
    """Return a factor that is only to be solved with."""
    cdef Lower L
    L.size, L.stride, L.rows, L.inverse_diagonal = size, stride, <double*>rows, inverse_diagonal
    L.most_sides, L.threads = 0, NULL
    return L


cdef inline double* row_of(const Lower* L, index i) noexcept nogil:
    return L.rows + i * L.stride


cdef void invert_diagonal(Lower* L) noexcept nogil:
    cdef index i
    for i in range(L.size):
        L.inverse_diagonal[i] = 1 / row_of(L, i)[i]


cdef bint cholesky_by_rows(Lower* L, double least_pivot) noexcept nogil:
    """As `cholesky`, for a matrix that stays in cache."""
    cdef index first, count, i
    for first from 0 <= first < L.size by TILE:
        count = min(TILE, L.size - first)
        for i in range(count):
            negate_into_scratch(L, first + i, L.scratch + i * L.stride)
        for i from 0 <= i < first + 1 by TILE:
            # The new rows are zero from column i on, so the products may run past it to a whole vector.
            if i:
                product_tile(
                    row_of(L, first), count, row_of(L, i), L.stride, round_up(i, LANES),
                    L.scratch + i, L.stride, NO_LOOKAHEAD,
                )
            if not finish_cholesky_tile(L, first, count, i, least_pivot):
                return False
    return True


cdef void scale_into(Lower* L, const double* matrix, index stride, bint factored, double* unit) noexcept nogil:
    """Take a symmetric matrix's lower triangle, or its factor, scaled so that the matrix has a unit diagonal."""
    cdef double* inverse_unit = L.inverse_diagonal
    cdef index i, j
    for i in range(L.size):
        unit[i] = norm(matrix + i * stride, i + 1) if factored else sqrt(matrix[i * stride + i])
        inverse_unit[i] = 1 / unit[i]
        for j in range(i + 1):
            row_of(L, i)[j] = matrix[i * stride + j] * inverse_unit[i] * (1 if factored else inverse_unit[j])


cdef inline void negate_into_scratch(Lower* L, index i, double* scratch) noexcept nogil:
    cdef double* row = row_of(L, i)
    cdef index j
    for j in range(i + 1):
        scratch[j] = -row[j]
    for j from 0 <= j < i + LANES by LANES:
        store(row + j, splat(0))


cdef inline bint finish_cholesky_tile(
    Lower* L, index first, index count, index column, double least_pivot,
) noexcept nogil:
    cdef index i, j, c
    cdef double rest
    cdef double* row
    for j in range(column, min(column + TILE, first + count)):
        for i in range(max(first, j), first + count):
            row = row_of(L, i)
            rest = -L.scratch[(i - first) * L.stride + j]
            for c in range(column, j):
                rest -= row[c] * row_of(L, j)[c]
            if i > j:
                row[j] = rest * L.inverse_diagonal[j]
            elif rest > least_pivot:
                row[j] = sqrt(rest)
                L.inverse_diagonal[j] = row[j] * (1 / rest)  # the root and the division overlap
            else:
                return False
    return True


cdef struct Sweep:
    # The rows [first, stop) of L, left of the diagonal block that one thread solves.
    const Lower* L
    double* x
    index first, stop, tasks


cdef void subtract_solved_above(void* context, index task) noexcept nogil:
    cdef const Sweep* s = <Sweep*>context
    cdef index count = s.stop - s.first, i
    for i in range(s.first + even_cut(count, task, s.tasks, 1), s.first + even_cut(count, task + 1, s.tasks, 1)):
        s.x[i] -= dot(row_of(s.L, i), s.x, s.first)


cdef void subtract_solved_below(void* context, index task) noexcept nogil:
    cdef const Sweep* s = <Sweep*>context
    cdef index start = even_cut(s.first, task, s.tasks, LINE), stop = even_cut(s.first, task + 1, s.tasks, LINE), i
    for i in range(s.first, s.stop):
        add_multiple(s.x + start, -s.x[i], row_of(s.L, i) + start, stop - start)


cdef inline void sweep(const Lower* L, Task task, double* x, index first) noexcept nogil:
    cdef Sweep s = Sweep(L, x, first, min(first + SWEEP_BLOCK, L.size), 1)
    if first:
        s.tasks = tasks_for(L.threads, <double>SWEEP_COST * first * (s.stop - first))
        for_each(L.threads, task, &s, s.tasks)


cdef inline void forward_sweep(const Lower* L, double* x, bint growing) noexcept nogil:
    """If `growing`, each entry of the right-hand side is made up on the way, with the sign that makes x grow."""
    cdef index first, i
    cdef double rest
    for first from 0 <= first < L.size by SWEEP_BLOCK:
        sweep(L, subtract_solved_above, x, first)
        for i in range(first, min(first + SWEEP_BLOCK, L.size)):
            rest = x[i] - dot(row_of(L, i) + first, x + first, i - first)
            if growing:
                rest += irregular(i) if rest > 0 else -irregular(i)
            x[i] = rest * L.inverse_diagonal[i]


cdef void forward_solve(const Lower* L, double* x) noexcept nogil:
    """x = inverse(L) x."""
    forward_sweep(L, x, False)


cdef void back_solve(const Lower* L, double* x) noexcept nogil:
    """x = inverse(L') x."""
    cdef index first, i
    for first from (L.size - 1) // SWEEP_BLOCK * SWEEP_BLOCK >= first >= 0 by SWEEP_BLOCK:
        for i in range(min(first + SWEEP_BLOCK, L.size) - 1, first - 1, -1):
            x[i] *= L.inverse_diagonal[i]
            add_multiple(x + first, -x[i], row_of(L, i) + first, i - first)
        sweep(L, subtract_solved_below, x, first)


cdef void solve_together(const Lower* L, bint forward, double* x, index step) noexcept nogil:
    """Several right-hand sides share each load of L, and their chains of dependent steps overlap."""
    cdef vec sums[SOLVED_TOGETHER]
    cdef double rest[SOLVED_TOGETHER]
    cdef const double* row
    cdef index k, i, j, whole
    cdef int u
    for k in range(L.size):
        i = k if forward else L.size - 1 - k
        row, whole = row_of(L, i), i - i % LANES
        for u in range(SOLVED_TOGETHER):
            sums[u], rest[u] = splat(0), x[u * step + i] * (1 if forward else L.inverse_diagonal[i])
        if forward:
            for j from 0 <= j < whole by LANES:
                for u in range(SOLVED_TOGETHER):
                    sums[u] = mul_add(load(row + j), load(x + u * step + j), sums[u])
            for u in range(SOLVED_TOGETHER):
                rest[u] -= lane_sum(sums[u])
            for j in range(whole, i):
                for u in range(SOLVED_TOGETHER):
                    rest[u] -= row[j] * x[u * step + j]
        else:
            for j from 0 <= j < whole by LANES:
                for u in range(SOLVED_TOGETHER):
                    store(x + u * step + j, mul_add(splat(-rest[u]), load(row + j), load(x + u * step + j)))
            for j in range(whole, i):
                for u in range(SOLVED_TOGETHER):
                    x[u * step + j] -= rest[u] * row[j]
        for u in range(SOLVED_TOGETHER):
            x[u * step + i] = rest[u] * (L.inverse_diagonal[i] if forward else 1)


cdef void solve_few(const Lower* L, bint forward, double* vectors, index count, index vector_stride) noexcept nogil:
    cdef index i
    for i from 0 <= i < count - count % SOLVED_TOGETHER by SOLVED_TOGETHER:
        solve_together(L, forward, vectors + i * vector_stride, vector_stride)
    for i in range(count - count % SOLVED_TOGETHER, count):
        if forward:
            forward_solve(L, vectors + i * vector_stride)
        else:
            back_solve(L, vectors + i * vector_stride)


cdef inline double irregular(index i) noexcept nogil:
    """Return a number in [1, 2) with no pattern, so that a symmetric design cannot hide an eigenvector."""
    return 1 + ((i * 40503) & 65535) * (1.0 / 65536)


cdef double estimate_inverse_norm(const Lower* L) noexcept nogil:
    """Estimate 1 / (least eigenvalue of L L'), from below; infinite or NaN if L is singular.

    LINPACK's start, with each sign chosen to make the solution grow, then one inverse iteration.
    """
    cdef double* x = L.scratch
    cdef double partial, length
    if L.size == 0:
        return 1
    clear(x, L.size)
    forward_sweep(L, x, True)
    back_solve(L, x)
    length = dot(x, x, L.size)
    forward_solve(L, x)
    length = dot(x, x, L.size) / length
    partial = largest(L.inverse_diagonal, L.size) ** 2
    return partial if partial > length else length


cdef inline double estimate_rcond(const Lower* L, double inverse_norm) noexcept nogil:
    return 1 / sqrt(inverse_norm * estimate_norm(L))


cdef double estimate_norm(const Lower* L) noexcept nogil:
    """Estimate the greatest eigenvalue of L L', whose diagonal is 1, from below, by a power step."""
    cdef double* x = L.scratch
    cdef double image = 0, entry
    cdef index i
    for i in range(L.size):
        x[i] = 0
        add_multiple(x, irregular(i), row_of(L, i), i + 1)
    for i in range(L.size):
        entry = dot(row_of(L, i), x, i + 1)
        image += entry * entry
    return max(1.0, image / dot(x, x, L.size)) if L.size else 1
