# Categories, effects and clusters, for Python. Level numbers are trusted, since only `Groups` makes them.
#
# Uses: passes/rows, levels/sums, levels/dummies, levels/effects, python/views, python/tally, python/many.


cdef enum:
    HUGE_PAGE = 1 << 18  # doubles


cpdef aligned_zeros(index size):
    """They start on a cache line, and a vector may be read from the last.

    NumPy asks for huge pages for a large array, but gets them only where they fit within it. A table is read at
    random, so the small pages at its ends would take most of the misses in the page tables.
    """
    cdef index unit = HUGE_PAGE if size >= 2 * HUGE_PAGE else LINE
    cdef cnp.ndarray memory = zeroed_vector(round_up(size + LINE, unit) + unit)
    cdef index first = (unit - <size_t>doubles(memory) // sizeof(double) % unit) % unit
    return memory[first:first + size]


cdef class Levels:
    """Several factors on the same rows: each one's int32 numbers, and how many levels it has."""

    cdef list numbers
    cdef readonly object starts
    cdef index rows

    def __cinit__(self, list numbers not None, sizes):
        self.numbers = [np.ascontiguousarray(each, np.int32) for each in numbers]
        self.starts, self.rows = np.cumsum([0, *sizes], dtype=np.intp), min(map(len, numbers))
        if len(self.starts) != len(numbers) + 1:
            raise ValueError("each factor needs a size")

    cdef object at(self, Factors* factors, index first_row, index rows):
        """Point `factors` at those rows, and return the memory that it needs."""
        cdef index k
        if not 0 <= first_row <= self.rows - rows:
            raise ValueError("the factors do not have those rows")
        memory = new_vector(len(self.numbers))
        factors[0] = Factors(len(self.numbers), <const int32_t**>doubles(memory), <index*>doubles(self.starts))
        for k in range(factors.count):
            factors.numbers[k] = <const int32_t*>doubles(self.numbers[k]) + first_row
        return memory

    cdef object reading(self, Factors* factors, Block* block, View view, index first_row):
        """As `at`, with a block for the view's rows."""
        cdef Arena arena = arena_on(NULL)
        if view.rows.sparse.starts != NULL:
            raise ValueError("sums by level need a dense view")
        lay_out_block(block, &arena, view.width, LEVEL_BLOCK_ROWS)
        memory = allocate_counted(&arena)
        lay_out_block(block, &arena, view.width, LEVEL_BLOCK_ROWS)
        return memory, self.at(factors, first_row, view.rows.count)

    cdef double* table_in(self, table, index width) except? NULL:
        return doubles(checked(table, self.starts[len(self.numbers)] * level_stride(width)))

    def empty_table(self, index width):
        """Return zeros, with a row for each level. Each is padded to whole vectors."""
        return aligned_zeros(self.starts[len(self.numbers)] * level_stride(width)).reshape(-1, level_stride(width))

    def add_sums(self, table, View view not None, index first_row, shift):
        cdef Factors factors
        cdef Block block
        cdef double* sums = self.table_in(table, view.width)
        cdef const double* origin = doubles(checked(shift, view.width))
        _memory = self.reading(&factors, &block, view, first_row)
        with nogil:
            add_level_sums(sums, &view.rows, &factors, origin, &block)

    def add_scores(self, table, View view not None, index first_row, scale, shift, direction, double limit, residuals):
        """Return the view's rows whose residuals are within the limit; see `Scoring`."""
        cdef Factors factors
        cdef Block block
        cdef double* sums = self.table_in(table, view.width)
        cdef index count
        small, _memory = np.empty(view.rows.count, np.intp), self.reading(&factors, &block, view, first_row)
        cdef Scoring how = Scoring(
            doubles(checked(scale, view.width + 1)), doubles(checked(shift, view.width)),
            doubles(checked(direction, view.width)), doubles(checked(residuals, view.rows.count)), limit,
            <index*>doubles(small),
        )
        with nogil:
            count = add_level_scores(sums, &view.rows, &factors, &how, &block)
        return small[:count].copy()

    cpdef index exact_size(self, index width):
        """Return the length of the high parts of exact sums. The low parts follow them."""
        cdef Factors factors
        _memory = self.at(&factors, 0, 0)
        return round_up(pair_place(&factors, width, factors.count, 0), LANES)

    cdef Twofolds exact_in(self, sums, index width) except *:
        cdef index size = self.exact_size(width)
        return twofolds_on(doubles(checked(sums, 2 * size)), size)

    def add_exact_sums(self, sums, View view not None, index first_row, scale, shift):
        cdef Factors factors
        cdef Block block
        cdef Twofolds table = self.exact_in(sums, view.width)
        cdef const double* powers = doubles(checked(scale, view.width + 1))
        cdef const double* origin = doubles(checked(shift, level_stride(view.width)))
        _memory = self.reading(&factors, &block, view, first_row)
        with nogil:
            add_exact_level_sums(table, &view.rows, &factors, powers, origin, &block)

    def tally(
        self, sums, shift, Tallies kind not None, values, Tallies whole not None, const index[::1] terms,
        const index[::1] columns,
    ):
        """Return the tally of the whole design, given the numbers', whose means are mended; see `Dummies`."""
        cdef Dummies d
        result, _memory = whole.empty(), self.at(&d.factors, 0, 0)
        cdef Tally numbers = kind.on(values), t = whole.on(result)
        d.sums, d.terms, d.columns = self.exact_in(sums, numbers.width), &terms[0], &columns[0]
        d.shift = doubles(checked(shift, level_stride(numbers.width)))
        with nogil:
            tally_dummies(&t, &numbers, &d)
        return result

    def subtract(self, table, index first_column, View view not None, index first_row, kept):
        """Return the view's columns less their effects, which start at that column of one of `empty_table`'s."""
        cdef Factors factors
        cdef Block block
        cdef index stride = table.shape[1], length = padded_stride(view.rows.count)
        cdef const double* effects = self.table_in(table, stride - 1) + first_column
        cdef const double* multiples = doubles(checked(kept, view.width))
        if not 0 <= first_column <= stride - view.width:
            raise ValueError("the table does not have those columns")
        result, _memory = aligned_matrix(view.width, length), self.reading(&factors, &block, view, first_row)
        cdef double* out = doubles(result)
        with nogil:
            subtract_effects(&view.rows, &factors, effects, stride, multiples, out, length, &block)
        return result[:, :view.rows.count].T


def table_width(index width):
    return level_stride(width)


def sum_windows(double[:, ::1] table not None, index length):
    """Return the sums of each `length` adjacent rows, written over the table's first rows."""
    cdef index count = table.shape[0], width = table.shape[1]
    if length < 1:
        raise ValueError("a window needs a row")
    memory = aligned_zeros(width)
    cdef double* sums = doubles(memory)
    if count and width:
        with nogil:
            sum_row_windows(&table[0, 0], count, width, length, sums)
    return table.base[:max(0, count - length + 1)]


def add_twofolds(double[::1] sums, const double[::1] other, double factor=1):
    """Each holds its high parts, and then its low ones."""
    cdef index size = sums.shape[0] // 2
    if other.shape[0] != sums.shape[0]:
        raise ValueError("the sums must be of one length")
    with nogil:
        add_twofold_multiple(twofolds_on(&sums[0], size), Twofold(factor, 0), twofolds_on(&other[0], size), size)


cdef class Cells:
    """A sparse table with a row for each level of one factor: its weight at each of the `others`' levels.

    The factor's rows lie between its `bounds`, in `order` unless that is None.
    """

    cdef readonly object starts, columns, values
    cdef Compressed cells
    cdef index bridges, levels

    def __cinit__(self, const index[::1] bounds, const index[::1] order, Levels others not None, weights):
        cdef Factors factors
        cdef index rows = bounds[len(bounds) - 1], entries
        cdef const double* each = doubles(checked(weights, rows))
        cdef const index* places = NULL if order is None else &order[0]
        _memory = others.at(&factors, 0, rows)
        self.bridges, self.levels = len(bounds) - 1, factors.starts[factors.count]
        cdef index[::1] latest = np.full(self.levels, -1, np.intp)
        cdef int64_t[::1] starts = np.empty(len(bounds), np.int64)
        cdef int32_t[::1] columns = np.empty(rows * factors.count, np.int32)
        cdef double[::1] values = np.empty(rows * factors.count)
        with nogil:
            entries = write_cells(
                &bounds[0], self.bridges, places, &factors, each, &latest[0], &starts[0], &columns[0], &values[0],
            )
        self.starts, self.columns, self.values = starts.base, columns.base[:entries], values.base[:entries]
        self.cells = Compressed(&starts[0], &columns[0], &values[0])

    def cross(self, index start, index stop, inverse, first, source, target):
        """See `cross_cells`."""
        cdef index stride = (source if first is None else first).shape[1]
        cdef const double* factors = doubles(checked(inverse, self.bridges))
        cdef const double* known = doubles(checked(source, self.levels * stride))
        cdef double* own = doubles(checked(first, self.bridges * stride))
        cdef double* sums = doubles(checked(target, self.levels * stride))
        if stride % LANES or not 0 <= start <= stop <= self.bridges or (first is None and target is None):
            raise ValueError("the tables must be padded, and one must take the result")
        with nogil:
            cross_cells(&self.cells, start, stop, factors, own, known, sums, stride)


def link(const int32_t[::1] bridges, index bridge_count, const int32_t[::1] levels, index level_count, index most=-1):
    """Return `link_levels`' count of moves, `latest`, `moves` and `parents`."""
    cdef int32_t[::1] latest = np.full(bridge_count, -1, np.int32), parents = np.empty(level_count, np.int32)
    cdef uint8_t[::1] moves = np.zeros(bridge_count, np.uint8)
    cdef index rows = min(len(bridges), len(levels)), changes
    with nogil:
        changes = link_levels(&bridges[0], &levels[0], rows, &latest[0], &moves[0], &parents[0], level_count, most)
    return changes, latest.base, moves.base.view(bool), parents.base
