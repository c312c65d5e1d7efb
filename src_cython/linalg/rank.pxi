# Short rank: telling which columns depend on the others.
#
# A combination of columns counts as zero when it is no larger than the rounding that its columns
# carry. That makes the verdict independent of units, and right for large means. For narrow dtypes it is only a
# suspicion, which `narrow.pxi` tests.

from scipy.linalg.cython_blas cimport dtrsv
from scipy.linalg.cython_lapack cimport dgeqp3, dormqr

cdef double RARITY = 7  # by `chance`, noise then passes for data in about one fit of 100,000
cdef double RANK_MARGIN = 4  # the estimate of the inverse's norm may fall short
cdef double MOST_PREFERENCE = 100  # by which pivoting may favour a column for its units
cdef double FADING_PIVOT = 1e3  # in units of the noise
cdef double FADING_STEP = 1e4  # a greater fall from one pivot to the next is a gap
cdef double FADE_MARGIN = 2  # a pivot tends to exceed its singular value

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
    """Return the norm of the rounding in a column: from storing it, from computing it, and from our QR.

    A narrow float gets the least allowance that is certain to cover storage, half its epsilon, since real
    variation is often not far above that. Nothing is computed in less than float32.
    """
    cdef double storing = max(precision / 2, min(precision, DBL_EPSILON))
    return storing * uncentered_norm + (2 * min(precision, FLT_EPSILON) + 8 * DBL_EPSILON) * centered_norm


cdef inline bint clears_noise(double noise_square, double inverse_norm) noexcept nogil:
    """The quick rank test: the least singular value of unit-norm columns must stand well above their noise."""
    return RANK_MARGIN * RANK_MARGIN * noise_square * inverse_norm < 1


cpdef double dependency_tolerance(double condition, double precision) noexcept nogil:
    """Return the relative error within which a dependency among the columns is known, with a margin.

    It decides what the data identifies: a combination of coefficients that no dependency moves by more.
    """
    return 64 * max(DBL_EPSILON * condition, precision)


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


cdef index reveal_rank(Pivoting* qr) noexcept nogil:
    """Return the rank of columns that were each divided by their noise before `pivoted_qr`."""
    cdef int c, step = 1
    cdef double pivot
    for c in range(min(qr.rows, qr.count)):
        pivot = fabs(qr.columns[<index>c * qr.stride + c])
        if pivot * pivot <= 256 * (c + 1):  # with pivoting, the combination's entries are seldom above 1
            copy(qr.work, qr.columns + <index>c * qr.stride, c)
            dtrsv("U", "N", "N", &c, qr.columns, &qr.stride, qr.work, &step)
            if not pivot * pivot > 1 + dot(qr.work, qr.work, c):
                return c
    return min(qr.rows, qr.count)


cdef void prefer_large_columns(double* sizes, index count) noexcept nogil:
    """Turn the logarithms of the columns' sizes into modest factors, by which each is favoured for the basis.

    If a large column were rebuilt from small ones, the rounding of its huge coefficients would tilt the null space.
    """
    cdef double least = INFINITY, most = -INFINITY
    cdef index c
    for c in range(count):
        least, most = min(least, sizes[c]), max(most, sizes[c])
    for c in range(count):
        sizes[c] = MOST_PREFERENCE ** ((sizes[c] - least) / max(most - least, log(MOST_PREFERENCE)))


cdef void pivoted_qr_by_preference(
    Pivoting* qr, double* columns, index rows, index count, index stride, const double* preference,
) noexcept nogil:
    cdef index c, i
    for c in range(count):
        for i in range(rows):
            columns[c * stride + i] *= preference[c]
    pivoted_qr(qr, columns, rows, count, stride)
    for c in range(count):
        for i in range(min(c + 1, rows)):
            columns[c * stride + i] /= preference[qr.pivots[c] - 1]


cdef inline double pivot_of(const Pivoting* qr, index step) noexcept nogil:
    return fabs(qr.columns[step * qr.stride + step])


cdef inline bint is_nearly_square(double shortest_side, double longest_side) noexcept nogil:
    """Only then is the cut so near the rounding that it may lower a full rank. A tall polynomial must keep its own."""
    return longest_side <= 2 * shortest_side


cdef inline double fade_cut(double longest_side) noexcept nogil:
    return FADE_MARGIN * DBL_EPSILON * longest_side


cdef index rank_above_fade(const Pivoting* qr, index rank, const double* noise, double longest_side) noexcept nogil:
    """Return a lower rank if the pivots fade into the noise with no gap, as an ill-posed problem's do.

    The last directions kept are then known to a digit or two, and would swamp the answer with noise. They are cut
    where LAPACK's users cut them: at epsilon times the matrix's longer side. `noise` is by column, before pivoting.
    """
    cdef double top = 0
    cdef index whole = min(qr.rows, qr.count), given = rank, c
    if rank < 2 or (rank == whole and not is_nearly_square(whole, longest_side)):
        return rank
    if pivot_of(qr, rank - 1) > FADING_PIVOT or pivot_of(qr, rank - 2) > FADING_STEP * pivot_of(qr, rank - 1):
        return rank
    for c in range(qr.count):  # the first row's norm is near the greatest singular value
        top += (qr.columns[c * qr.stride] * noise[qr.pivots[c] - 1]) ** 2
    top = fade_cut(longest_side) * sqrt(top)
    while rank > 1 and pivot_of(qr, rank - 1) * noise[qr.pivots[rank - 1] - 1] <= top:
        rank -= 1
    return rank if given < whole or rank < whole - 1 else given


cdef inline double chance(double count, double rarity) noexcept nogil:
    """Return what a chi-square of `count` degrees exceeds less often than exp(-rarity) (Laurent and Massart, 2000)."""
    return count + 2 * sqrt(count * rarity) + 2 * rarity


cdef double dependency_noise(
    const double* combination, const double* noise, index rank, double own_noise,
) noexcept nogil:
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
