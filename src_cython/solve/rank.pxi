# Short rank: telling which columns depend on the others, and sharing the coefficients out among them.
#
# A combination of columns counts as zero when it is no larger than the rounding that its columns
# carry. That makes the verdict independent of units, and right for float32 and for large means.

from scipy.linalg.cython_blas cimport dtrsv
from scipy.linalg.cython_lapack cimport dgeqp3, dormqr

cdef struct Pivoting:
    # A column-pivoted QR factorisation, in LAPACK's form.
    double* columns
    int rows, count, stride
    int* pivots  # counted from 1
    double* tau
    double* work
    int work_size


cdef inline void lay_out_pivoting(Pivoting* qr, Arena* arena, index most_columns) noexcept nogil:
    qr.pivots = <int*>take(arena, most_columns)
    qr.tau = take(arena, most_columns)
    qr.work_size = 34 * (most_columns + 1)  # blocks of 32
    qr.work = take(arena, qr.work_size)


cdef inline double column_noise(double precision, double centered_norm, double uncentered_norm) noexcept nogil:
    """Return the norm of the rounding in a column: from storing it, from computing it, and from our QR."""
    return precision * (uncentered_norm + 2 * centered_norm) + 8 * DBL_EPSILON * centered_norm


cdef void pivoted_qr(Pivoting* qr, double* columns, index rows, index count, index stride) noexcept nogil:
    cdef int info
    qr.columns, qr.rows, qr.count, qr.stride = columns, rows, count, stride
    memset(qr.pivots, 0, count * sizeof(int))
    dgeqp3(&qr.rows, &qr.count, columns, &qr.stride, qr.pivots, qr.tau, qr.work, &qr.work_size, &info)


cdef void apply_q_transpose(Pivoting* qr, double* vectors, int count) noexcept nogil:
    cdef int reflectors = min(qr.rows, qr.count), info
    dormqr(
        "L", "T", &qr.rows, &count, &reflectors, qr.columns, &qr.stride, qr.tau, vectors, &qr.stride,
        qr.work, &qr.work_size, &info,
    )


cdef void solve_leading(Pivoting* qr, int size, double* x) noexcept nogil:
    cdef int step = 1
    dtrsv("U", "N", "N", &size, qr.columns, &qr.stride, x, &step)


cdef index reveal_rank(Pivoting* qr) noexcept nogil:
    """Return the rank of columns that were each divided by their noise before `pivoted_qr`."""
    cdef index c
    cdef double pivot
    for c in range(min(qr.rows, qr.count)):
        pivot = fabs(qr.columns[c * qr.stride + c])
        if pivot * pivot <= 256 * (c + 1):  # with pivoting, the combination's entries are seldom above 1
            copy(qr.work, qr.columns + c * qr.stride, c)
            solve_leading(qr, c, qr.work)
            if not pivot * pivot > 1 + dot(qr.work, qr.work, c):
                return c
    return min(qr.rows, qr.count)


cdef double dependency_noise(const double* combination, const double* noise, index rank, double own_noise) noexcept nogil:
    """Return the rounding in (a dependent column) - (its combination of unit-norm basis columns)."""
    cdef double total = own_noise * own_noise
    cdef index i
    for i in range(rank):
        total += (combination[i] * noise[i]) ** 2
    return sqrt(total)


cdef void drop_rounding(double* combination, index rank, double noise) noexcept nogil:
    """Zero the terms that are only rounding. A column in tiny units has a huge coefficient, and the
    least norm would trade on even the faintest link to it.
    """
    cdef index i
    for i in range(rank):
        if fabs(combination[i]) <= noise:
            combination[i] = 0


cdef struct NullSpace:
    # Column d of the null basis is (-combinations[d], unit vector d), over the basis and dependent columns.
    index rank, nullity, stride
    const double* combinations
    index* row_order  # by falling size, which makes Householder QR stable row by row
    double* vector
    Pivoting* qr


cdef void factor_null_space(NullSpace* null, double* matrix) noexcept nogil:
    cdef index live = null.rank + null.nullity
    cdef index i, d, at
    cdef double* size = null.vector
    for i in range(live):
        size[i] = i >= null.rank
    for d in range(null.nullity):
        for i in range(null.rank):
            size[i] = max(size[i], fabs(null.combinations[d * null.stride + i]))
    for i in range(live):
        at = i
        while at > 0 and size[null.row_order[at - 1]] < size[i]:
            null.row_order[at] = null.row_order[at - 1]
            at -= 1
        null.row_order[at] = i
    for d in range(null.nullity):
        for at in range(live):
            i = null.row_order[at]
            matrix[d * live + at] = -null.combinations[d * null.stride + i] if i < null.rank else i == null.rank + d
    pivoted_qr(null.qr, matrix, live, null.nullity, live)


cdef void remove_null_part(NullSpace* null, double* coef) noexcept nogil:
    """Project out the null space. Each repeat removes what cancellation left of the last."""
    cdef index i, d, at, _
    for _ in range(3):
        for at in range(null.rank + null.nullity):
            null.vector[at] = coef[null.row_order[at]]
        apply_q_transpose(null.qr, null.vector, 1)
        solve_leading(null.qr, null.nullity, null.vector)
        for i in range(null.nullity):
            d = null.qr.pivots[i] - 1
            coef[null.rank + d] -= null.vector[i]
            add_multiple(coef, null.vector[i], null.combinations + d * null.stride, null.rank)
