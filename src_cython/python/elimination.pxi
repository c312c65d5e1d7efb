# Sparse symmetric matrices, their elimination, and the steps of conjugate gradients, for `_solvers/sparse`.
#
# Uses: passes/rows, linalg/graph, linalg/elimination, linalg/sparse_sides, python/views.

cdef inline void* address_of(cnp.ndarray array) noexcept:
    return cnp.PyArray_DATA(array)


cdef class SymmetricMatrix:
    """Both triangles and the diagonal, in CSR form. A row's columns may be in any order, but must not repeat."""

    cdef Compressed rows
    cdef object keep_alive
    cdef readonly index size, entries
    cdef readonly object diagonal

    def __cinit__(self, const int64_t[::1] starts, const int32_t[::1] columns, const double[::1] values):
        cdef index size = len(starts) - 1, stored = min(len(columns), len(values)), i, at
        cdef bint sound = size >= 0 and starts[0] >= 0 and starts[size] <= stored
        self.diagonal = zeroed_vector(max(size, 0))
        cdef double* diagonal = doubles(self.diagonal)
        with nogil:
            for i in range(size):
                sound &= starts[i] <= starts[i + 1] <= min(starts[i] + size, stored)
                for at in range(starts[i], starts[i + 1] if sound else starts[i]):
                    sound &= 0 <= columns[at] < size
                    if columns[at] == i:
                        diagonal[i] = values[at]
        if not sound:
            raise ValueError("expected the CSR arrays of a square matrix")
        self.size, self.entries, self.keep_alive = size, starts[size] - starts[0], (starts, columns, values)
        self.rows = Compressed(&starts[0], &columns[0], &values[0])

    @property
    def step_cost(self):
        return step_cost(self.size, self.entries)

    def times(self, table):
        cdef index sides = table.shape[1], i
        cdef const double* given = doubles(checked(table, self.size * sides))
        product = new_matrix(self.size, sides)
        cdef double* out = doubles(product)
        with nogil:
            clear(out, self.size * sides)
            for i in range(self.size):
                add_gathered(&self.rows, i, given, sides, out + i * sides)
        return product


cdef class Elimination:
    """Some columns of a matrix's factor. `left` lists the unknowns that remain, and `dropped` those held at zero."""

    cdef SparseFactor L
    cdef index size
    cdef object keep_alive
    cdef readonly object left, dropped
    cdef readonly index entries

    cdef point_to(self, tuple arrays):
        self.keep_alive = order, inverse_pivots, starts, rows, multipliers = arrays
        self.L.order, self.L.inverse_pivots = <int32_t*>address_of(order), doubles(inverse_pivots)
        self.L.starts, self.L.rows = <int64_t*>address_of(starts), <int32_t*>address_of(rows)
        self.L.multipliers, self.L.room = doubles(multipliers), len(rows)

    def forward(self, table):
        """Substitute in place, and return the right-hand sides for the unknowns that are left."""
        cdef index sides = table.shape[1]
        cdef double* values = doubles(checked(table, self.size * sides))
        with nogil:
            substitute_forward(&self.L, values, sides)
        return table.take(self.left, axis=0)

    def back(self, table, solution):
        """Turn the table that `forward` changed into the whole solution, given that of the unknowns left."""
        cdef index sides = table.shape[1]
        cdef double* values = doubles(checked(table, self.size * sides))
        table[self.left], table[self.dropped] = solution, 0
        with nogil:
            substitute_back(&self.L, values, sides)
        return table


cdef SymmetricMatrix complement_of(Graph* g, cnp.ndarray left):
    cdef index entries = list_nodes_left(g, <index*>address_of(left))
    starts, columns, values = np.empty(len(left) + 1, np.int64), np.empty(entries, np.int32), new_vector(entries)
    write_rows_left(
        g, <index*>address_of(left), <int64_t*>address_of(starts), <int32_t*>address_of(columns), doubles(values)
    )
    return SymmetricMatrix(starts, columns, values)


def eliminate(SymmetricMatrix matrix not None, floors, double work, double growth, double least_cost):
    """Eliminate unknowns until the work is spent, or the `step_cost` of those left is `growth` times its least.

    An unknown whose pivot is not above its floor is held at zero. Return the `Elimination`, the Schur complement,
    the work done and the least cost. It also stops once the fill is a few times the entries.
    """
    cdef Elimination done = Elimination()
    cdef index size = matrix.size, room = 2 * (matrix.entries + size)
    cdef const double* least_pivots = doubles(checked(floors, size))
    cdef const double* diagonal = doubles(matrix.diagonal)
    cdef Arena arena = arena_on(NULL)
    cdef Graph g
    cdef Front f
    lay_out_graph(&g, &arena, size, matrix.entries)
    lay_out_front(&f, &arena, &g)
    workspace = allocate_counted(&arena)
    lay_out_graph(&g, &arena, size, matrix.entries)
    lay_out_front(&f, &arena, &g)
    by_pivot = np.empty(size, np.int32), new_vector(size), np.empty(size + 1, np.int64)
    by_entry = np.empty(room, np.int32), new_vector(room)
    done.point_to(by_pivot + by_entry)
    with nogil:
        load_graph(&g, &matrix.rows, diagonal, least_pivots)
        least_cost = eliminate_nodes(&g, &f, &done.L, least_pivots, work, growth, least_cost)
    done.size, done.entries = size, done.L.starts[done.L.count]
    for array in by_entry:
        array.resize(done.entries, refcheck=False)
    done.point_to(by_pivot + by_entry)
    done.left, done.dropped = np.empty(g.nodes_left, np.intp), np.flatnonzero(~(matrix.diagonal > floors))
    complement = complement_of(&g, done.left)
    del workspace
    return done, complement, g.work, least_cost


def column_dots(const double[:, ::1] a, b, weights=None):
    """Return each column's sum of a * b, with a weight for each row."""
    cdef index size = a.shape[0], sides = a.shape[1]
    cdef const double* other = doubles(checked(b, size * sides))
    cdef const double* by_row = doubles(checked(weights, size))
    sums = new_vector(sides)
    cdef double* out = doubles(sums)
    with nogil:
        weigh_columns(&a[0, 0], other, by_row, size, sides, out)
    return sums


def advance_columns(double[:, ::1] table, factors, other):
    """Add each column of `other`, times its factor."""
    cdef const double* by_column = doubles(checked(factors, table.shape[1]))
    cdef const double* added = doubles(checked(other, table.shape[0] * table.shape[1]))
    with nogil:
        add_scaled_columns(&table[0, 0], by_column, added, table.shape[0], table.shape[1])


def turn_columns(double[:, ::1] directions, factors, residuals, weights):
    """Multiply each column by its factor, and add the residuals, with a weight for each row."""
    cdef index size = directions.shape[0], sides = directions.shape[1]
    cdef const double* by_column = doubles(checked(factors, sides))
    cdef const double* added = doubles(checked(residuals, size * sides))
    cdef const double* by_row = doubles(checked(weights, size))
    with nogil:
        turn_directions(&directions[0, 0], by_column, added, by_row, size, sides)
