# The solver's building blocks, for the routes that are driven from Python.
#
# Uses: linalg/centering, linalg/cholesky, linalg/many_sides, linalg/blocked, linalg/rank, solve/single, python/views.

from scipy.linalg.cython_lapack cimport dgesvd


cdef object room_for_sides(Lower* L, index count):
    """Return the memory, which must outlive the solves."""
    cdef Arena arena = arena_on(NULL)
    lay_out_sides(L, &arena, L.size, count)
    room = allocate_counted(&arena)
    lay_out_sides(L, &arena, L.size, count)
    return room


cdef class Cholesky:
    """The factor of a symmetric matrix, scaled to a unit diagonal. Only the lower triangle is read.

    If `factored`, the matrix given is already a lower triangular factor. `inverse_norm` estimates the
    norm of the scaled matrix's inverse, and is infinite if that is not positive definite.
    """

    cdef Lower L
    cdef object workspace
    cdef double* unit
    cdef readonly double inverse_norm, rcond

    def __cinit__(self, const double[:, ::1] matrix, bint factored=False):
        cdef index size = matrix.shape[0]
        cdef Arena arena = arena_on(NULL)
        lay_out_lower(&self.L, &arena, size, size)
        self.workspace = new_vector(size + arena_size(&arena))
        self.unit = doubles(self.workspace)
        arena = arena_on(self.unit + size)
        with nogil:
            lay_out_lower(&self.L, &arena, size, size)
            self.inverse_norm = factor_scaled(&self.L, &matrix[0, 0], size, factored, self.unit)
            self.rcond = estimate_rcond(&self.L, self.inverse_norm) if self.inverse_norm != INFINITY else 0

    def solve(self, vectors):
        """Return the solution for each row of `vectors`."""
        cdef index count = len(vectors)
        solved = checked(np.array(vectors, np.float64, order="C"), count * self.L.size)
        cdef double* values = doubles(solved)
        cdef Lower L = self.L
        room = room_for_sides(&L, count)
        with nogil:
            solve_scaled(&L, self.unit, values, count)
        del room
        return solved


def shares_of(weights):
    """Return weights that sum to 1, even if their own sum overflows."""
    shares = np.array(weights, np.float64)
    cdef const double[::1] given = as_doubles(weights)
    write_shares(&given[0], len(given), doubles(shares))
    return shares


def center(values, weights, *, bint centered=True):
    """Return a centred float64 copy of the columns, and their weighted means. A constant becomes zero."""
    cdef double[:, ::1] table = np.array(values, np.float64, order="C"), means = np.zeros((2, values.shape[1]))
    cdef const double[::1] given = checked(as_doubles(weights), table.shape[0])
    cdef double[::1] shares = np.empty(table.shape[0])
    cdef index rows = table.shape[0], heaviest
    if centered:
        with nogil:
            heaviest = write_shares(&given[0], rows, &shares[0])
            center_columns(&table[0, 0], rows, table.shape[1], &shares[0], heaviest, &means[0, 0], &means[1, 0])
    return table.base, means.base[0]


def invert_lower(const double[:, ::1] lower):
    """Return the transpose of a lower triangular matrix's inverse."""
    cdef index size = len(lower)
    inverse, diagonal = np.eye(size), new_vector(size)
    cdef Lower L = lower_on(&lower[0, 0], size, size, doubles(diagonal))
    cdef double* vectors = doubles(inverse)
    room = room_for_sides(&L, size)
    with nogil:
        invert_diagonal(&L)
        solve_each(&L, True, vectors, size, size)
    del room
    return inverse


cpdef bint may_round(coef, intercept, x_rms, y_means, y_spreads, residual_rms) except -1:
    """Tell whether fits, one in each row of `coef`, lose nothing in float32. `x_rms` is about zero."""
    cdef const double[:, ::1] slopes = as_doubles(coef)
    cdef const double[::1] sizes = checked(as_doubles(x_rms), slopes.shape[1])
    cdef const double[:, ::1] each = np.array(np.broadcast_arrays(intercept, y_means, y_spreads, residual_rms), float)
    cdef double unit, terms
    cdef index t, j
    if each.shape[1] != slopes.shape[0]:
        raise ValueError("each fit needs its intercept")
    for t in range(slopes.shape[0]):
        unit = max(fabs(each[1, t]), each[2, t], DBL_MIN)
        terms = (each[0, t] / unit) ** 2
        for j in range(slopes.shape[1]):
            terms += (slopes[t, j] * sizes[j] / unit) ** 2
        if not rounds_harmlessly(terms, (each[3, t] / unit) ** 2, (each[2, t] / unit) ** 2, (each[1, t] / unit) ** 2):
            return False
    return True


def noise_levels(const double[::1] precision, const double[::1] centered_norms, const double[::1] uncentered_norms):
    """Return the norm of the rounding in each column."""
    cdef index j
    levels = new_vector(len(precision))
    for j in range(len(precision)):
        doubles(levels)[j] = column_noise(precision[j], centered_norms[j], uncentered_norms[j])
    return levels


def find_dependencies(double[:, ::1] columns, noise, log_sizes):
    """Split unit-norm columns, the rows of `columns`, into a basis and the rest. Overwrites `columns`.

    Columns with greater `log_sizes` are favoured for the basis.
    Return the order of the columns, basis first, and each other column's coefficients on the basis.
    """
    cdef index count = columns.shape[0], length = columns.shape[1], rank, c, i
    cdef const double[::1] given_noise = noise
    cdef Pivoting qr
    cdef Arena arena = arena_on(NULL)
    lay_out_pivoting(&qr, &arena, count)
    workspace = allocate_counted(&arena)
    lay_out_pivoting(&qr, &arena, count)
    cdef double[::1] preference = np.array(log_sizes, float)
    np.divide(columns, noise[:, None], out=np.asarray(columns))
    with nogil:
        prefer_large_columns(&preference[0], count)
        pivoted_qr_by_preference(&qr, &columns[0, 0], length, count, length, &preference[0])
        rank = rank_above_fade(&qr, reveal_rank(&qr), &given_noise[0], max(count, length))
    order = np.array([qr.pivots[c] - 1 for c in range(count)])

    cdef const double[::1] level = noise[order]
    cdef Lower L = lower_on(&columns[0, 0], rank, length, qr.tau)
    room = room_for_sides(&L, count - rank)
    with nogil:
        for c in range(count):
            for i in range(rank):
                columns[c, i] *= level[c]
        invert_diagonal(&L)
        solve_each(&L, False, row_of(&L, rank), count - rank, length)
        for c in range(rank, count):
            drop_rounding(row_of(&L, c), rank, dependency_noise(row_of(&L, c), &level[0], rank, level[c]))
    del room
    return order, np.asarray(columns)[rank:, :rank]


def tridiagonalize(matrix):
    """Return the two diagonals of Q' A Q, and Q', by Householder reflections. LAPACK's would use threads."""
    cdef double[:, ::1] A = np.array(matrix, float, order="C"), rotation = np.eye(len(matrix))
    cdef double[::1] beside = np.zeros(len(matrix)), scratch = np.empty(len(matrix))
    cdef index size = len(matrix), k, i, rest
    cdef double* w = &scratch[0]
    cdef double* v
    cdef double length
    with nogil:
        for k in range(1, size):
            v, rest = &A[k - 1, k], size - k
            beside[k] = length = -norm(v, rest) if v[0] > 0 else norm(v, rest)
            if length == 0:
                continue
            v[0] -= length
            length = sqrt(-length * v[0])
            for i in range(rest):
                v[i] /= length  # the reflection is then I - v v'
            for i in range(rest):
                w[i] = dot(&A[k + i, k], v, rest)
            add_multiple(w, -dot(v, w, rest) / 2, v, rest)
            for i in range(rest):
                add_multiple(&A[k + i, k], -v[i], w, rest)
                add_multiple(&A[k + i, k], -w[i], v, rest)
            clear(w, size)
            for i in range(rest):
                add_multiple(w, v[i], &rotation[k + i, 0], size)
            for i in range(rest):
                add_multiple(&rotation[k + i, 0], -v[i], w, size)
    return np.diagonal(A), np.asarray(beside)[1:], np.asarray(rotation)


def singular_values(matrix, index count):
    """Return the `count` greatest singular values, with zeros after the matrix's own.

    For a small matrix, NumPy's wrapper would cost as much as the work.
    """
    cdef cnp.ndarray copied = cnp.PyArray_NewCopy(matrix, cnp.NPY_CORDER)
    cdef int rows = copied.shape[1], columns = copied.shape[0], one = 1, info = 0
    cdef int work_size = 64 * (rows + columns)
    cdef double* entries = doubles(checked(copied, <index>rows * columns))
    values, work = np.zeros(max(count, min(rows, columns))), new_vector(work_size)
    cdef double* out = doubles(values)
    cdef double* memory = doubles(work)
    if rows and columns:
        with nogil:
            dgesvd("N", "N", &rows, &columns, entries, &rows, out, NULL, &one, NULL, &one, memory, &work_size, &info)
    if info:
        raise np.linalg.LinAlgError("The singular values did not converge.")
    return values[:count]
