# The least-norm answer: projecting the null space out of a set of coefficients, in the caller's units.
#
# Those units may differ by any factor. Householder QR is then stable only with its pivots chosen by
# row as well as by column, which LAPACK does not offer. That also keeps unrelated dependencies apart.

cdef struct NullSpace:
    # Null vector d is (-combinations[d], unit vector d), over the basis and then the dependent features.
    index rank, nullity, stride
    const double* combinations
    # Its QR factorisation, in pivot order.
    double* columns  # (nullity, rank + nullity): R above, and the reflectors from the diagonal down
    double* diagonal
    index* row_order
    index* column_order
    double* vector  # scratch


cdef inline void swap(double* a, double* b) noexcept nogil:
    a[0], b[0] = b[0], a[0]


cdef void pivot_on_largest(NullSpace* null, index step) noexcept nogil:
    cdef index length = null.rank + null.nullity, row = step, column = step, i, d
    cdef double top = 0, candidate
    for d in range(step, null.nullity):
        candidate = largest(null.columns + d * length + step, length - step)
        if candidate > top:
            top, column = candidate, d
    for i in range(length):
        swap(null.columns + step * length + i, null.columns + column * length + i)
        if i > step and fabs(null.columns[step * length + i]) == top:
            row = i
    for d in range(null.nullity):
        swap(null.columns + d * length + step, null.columns + d * length + row)
    null.row_order[step], null.row_order[row] = null.row_order[row], null.row_order[step]
    null.column_order[step], null.column_order[column] = null.column_order[column], null.column_order[step]


cdef inline void apply_reflector(const NullSpace* null, index step, double* x) noexcept nogil:
    cdef index count = null.rank + null.nullity - step
    cdef const double* v = null.columns + step * (count + step) + step
    add_multiple(x + step, -dot(v, x + step, count) / v[0], v, count)


cdef void factor_null_space(NullSpace* null) noexcept nogil:
    cdef index length = null.rank + null.nullity, i, d, later
    cdef double* v
    cdef double pivot, size
    for i in range(length):
        null.row_order[i] = i
    for d in range(null.nullity):
        null.column_order[d] = d
        v = null.columns + d * length
        for i in range(length):
            v[i] = -null.combinations[d * null.stride + i] if i < null.rank else i == null.rank + d
    for d in range(null.nullity):
        pivot_on_largest(null, d)
        v = null.columns + d * length + d
        pivot = v[0]
        for i in range(length - d):
            v[i] /= pivot  # first, so that no square overflows
        size = norm(v, length - d)
        for i in range(length - d):
            v[i] /= size
        v[0] += 1
        null.diagonal[d] = -pivot * size
        for later in range(d + 1, null.nullity):
            apply_reflector(null, d, null.columns + later * length)


cdef void remove_null_part(NullSpace* null, double* coef) noexcept nogil:
    """Each repeat removes what cancellation left of the last."""
    cdef index length = null.rank + null.nullity, i, d, _
    cdef double* x = null.vector
    for _ in range(3):
        for i in range(length):
            x[i] = coef[null.row_order[i]]
        for d in range(null.nullity):
            apply_reflector(null, d, x)
        for d in range(null.nullity - 1, -1, -1):
            x[d] /= null.diagonal[d]
            add_multiple(x, -x[d], null.columns + d * length, d)
            coef[null.rank + null.column_order[d]] -= x[d]
            add_multiple(coef, x[d], null.combinations + null.column_order[d] * null.stride, null.rank)
