# Products, substitutions and the steps of conjugate gradients, for a sparse matrix and several right-hand sides.
#
# A table has a row for each unknown and `sides` columns, so one index fetches an unknown's value in all of them.
#
# Uses: passes/rows, linalg/elimination.

cdef inline void add_gathered_windows(
    const Compressed* A, index row, const double* table, index sides, double* out, index count, int width,
) noexcept nogil:
    """Cover `count` columns by two windows, which may overlap. `width` is a constant, so the sums stay in registers."""
    cdef double first[4]
    cdef double last[4]
    cdef const double* source
    cdef index at, shift = count - width
    cdef int j
    for j in range(width):
        first[j], last[j] = out[j], out[shift + j]
    for at in range(A.starts[row], A.starts[row + 1]):
        source = table + A.columns[at] * sides
        for j in range(width):
            first[j] += A.values[at] * source[j]
        for j in range(width):
            last[j] += A.values[at] * source[shift + j]
    for j in range(width):
        out[j] = first[j]
    for j in range(width):
        out[shift + j] = last[j]


cdef inline void add_gathered_vectors(
    const Compressed* A, index row, const double* table, index sides, double* out, index count,
) noexcept nogil:
    """The same for windows that are a vector wide. GCC would vectorise only one of the two."""
    cdef index at, shift = count - LANES
    cdef vec first = load(out), last = load(out + shift)
    cdef const double* source
    for at in range(A.starts[row], A.starts[row + 1]):
        source = table + A.columns[at] * sides
        first = mul_add(splat(A.values[at]), load(source), first)
        last = mul_add(splat(A.values[at]), load(source + shift), last)
    store(out, first)
    store(out + shift, last)


cdef inline void add_gathered(
    const Compressed* A, index row, const double* table, index sides, double* out,
) noexcept nogil:
    """out += A[row] @ table."""
    cdef index j, count
    for j from 0 <= j < sides by 2 * LANES:
        count = min(sides - j, 2 * LANES)
        if count >= LANES:
            add_gathered_vectors(A, row, table + j, sides, out + j, count)
        elif count > 4:
            add_gathered_windows(A, row, table + j, sides, out + j, count, 4)
        elif count > 1:
            add_gathered_windows(A, row, table + j, sides, out + j, count, 2)
        else:
            add_gathered_windows(A, row, table + j, sides, out + j, 1, 1)


cdef void substitute_forward(const SparseFactor* L, double* table, index sides) noexcept nogil:
    """The rows of the nodes that were left become the right-hand sides of their Schur complement."""
    cdef index k, at
    for k in range(L.count):
        for at in range(L.starts[k], L.starts[k + 1]):
            add_multiple(table + L.rows[at] * sides, L.multipliers[at], table + L.order[k] * sides, sides)


cdef void substitute_back(const SparseFactor* L, double* table, index sides) noexcept nogil:
    """The rows of the nodes that were left must hold their solution."""
    cdef Compressed transposed = Compressed(L.starts, L.rows, L.multipliers)
    cdef double* row
    cdef index k, j
    for k in range(L.count - 1, -1, -1):
        row = table + L.order[k] * sides
        for j in range(sides):
            row[j] *= L.inverse_pivots[k]
        add_gathered(&transposed, k, table, sides, row)


cdef void add_scaled_columns(
    double* table, const double* factors, const double* other, index size, index sides,
) noexcept nogil:
    """table += factors * other, with a factor for each column."""
    cdef index i, j
    for i in range(size):
        for j in range(sides):
            table[i * sides + j] += factors[j] * other[i * sides + j]


cdef void turn_directions(
    double* directions, const double* factors, const double* residuals, const double* weights, index size, index sides,
) noexcept nogil:
    """directions = factors * directions + weights * residuals, with a weight for each row."""
    cdef index i, j
    for i in range(size):
        for j in range(sides):
            directions[i * sides + j] = factors[j] * directions[i * sides + j] + weights[i] * residuals[i * sides + j]


cdef inline void weigh_part(
    const double* a, const double* b, const double* weights, index size, index sides, double* out, int count,
) noexcept nogil:
    cdef double sums[4]
    cdef index i
    cdef int j
    for j in range(count):
        sums[j] = 0
    for i in range(size):
        for j in range(count):
            sums[j] += (weights[i] if weights else 1) * a[i * sides + j] * b[i * sides + j]
    for j in range(count):
        out[j] = sums[j]


cdef void weigh_columns(
    const double* a, const double* b, const double* weights, index size, index sides, double* out,
) noexcept nogil:
    """Write each column's sum of weights * a * b. The weights may be NULL."""
    cdef index j
    for j in range(0, sides - 3, 4):
        weigh_part(a + j, b + j, weights, size, sides, out + j, 4)
    if sides & 2:
        weigh_part(a + (sides & ~3), b + (sides & ~3), weights, size, sides, out + (sides & ~3), 2)
    if sides & 1:
        weigh_part(a + sides - 1, b + sides - 1, weights, size, sides, out + sides - 1, 1)
