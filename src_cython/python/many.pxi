# Stacks, groups and windows, for Python. Indices are not checked, since only `fastlinreg._solvers.many` supplies them.
#
# Uses: crossovers, passes/rows, solve/state, many/results, many/lanes, many/stack, many/row_sums, many/groups,
#   many/ages, many/windows, many/rolling, many/labels, python/views, python/passes.

from cpython.exc cimport PyErr_CheckSignals

LANE_WIDTH = MOST_LANE_WIDTH
IDLE_HALF_LIVES = MOST_IDLE_EPOCHS


cdef cnp.ndarray aligned_matrix(index rows, index columns):
    cdef cnp.ndarray whole = new_vector(rows * columns + LINE)
    return window(whole, arena_on(doubles(whole)).base, rows * columns).reshape(rows, columns)


cdef Stacked as_stacked(cnp.ndarray array):
    """Take a (problems, rows, columns) array, or None."""
    cdef Stacked stacked
    memset(&stacked, 0, sizeof(Stacked))
    if array is not None:
        if not (array.flags.aligned and describe(array[0], &stacked.first)):
            raise ValueError("a stack must be readable in place")
        stacked.step = cnp.PyArray_STRIDE(array, 0)
    return stacked


cdef class Many:
    """Writes the `chosen` targets' fits to a `fastlinreg._solvers.many.batch.Results`. Threads may share it."""

    cdef Batch batch
    cdef object keep_alive
    cdef readonly index record_size, sums_size
    cdef readonly index decided  # how many problems the lanes did not settle
    cdef public bint abandoned  # set this to end other threads' long calls

    def __cinit__(
        self, results, const index[::1] chosen, *, double alpha, bint centered, precision, bint omit_nan,
        index least_count,
    ):
        cdef index targets = results.coef.shape[1], features = results.coef.shape[2]
        self.keep_alive = (results, chosen, precision)
        self.batch.problem = Problem(
            features=features, width=features + targets, targets=len(chosen), chosen=&chosen[0], alpha=alpha,
            centered=centered, needs_factor=results.stderr is not None, sparse=False,
            finds_constant=results.spans_constant is not None,
            single_tolerance=0, tolerance=COEF_TOLERANCE, has_dense_rows=False, root_factors=NULL,
        )
        self.batch.results = Results(
            targets=targets, coef=doubles(results.coef), intercept=doubles(results.intercept),
            nobs=<int64_t*>doubles(results.nobs), rank=<int32_t*>doubles(results.rank),
            needs_float64=<uint8_t*>doubles(results.needs_float64), rss=doubles(results.rss),
            rsquared=doubles(results.rsquared), spans_constant=<uint8_t*>doubles(results.spans_constant),
            errors=doubles(results.stderr), intercept_errors=doubles(results.intercept_stderr),
            unidentified=<uint8_t*>doubles(results.unidentified),
            any_unidentified=<uint8_t*>doubles(results.any_unidentified), freedom=doubles(results.freedom),
        )
        self.batch.precision = doubles(checked(precision, features))
        self.batch.omit_nan, self.batch.least_count = omit_nan, least_count
        self.record_size, self.sums_size = sums_stride(features + targets), size_of(shape_of(&self.batch.problem))

    def solve_stack(self, X, y, weights, index first_place):
        """Each array is (problems, rows, columns). Return how many problems were deferred."""
        cdef Batch batch = self.batch
        cdef Stack stack
        cdef Arena arena = arena_on(NULL)
        stack.count, stack.rows = X.shape[:2]
        stack.X, stack.y, stack.weights = as_stacked(X), as_stacked(y), as_stacked(weights)
        lay_out_stack(&stack, &arena, &batch)
        _memory = allocate_counted(&arena)
        with nogil:
            lay_out_stack(&stack, &arena, &batch)
            solve_stack(&batch, &stack, first_place)
        self.decided += batch.decided
        return batch.unfinished

    def new_records(self, index count):
        return aligned_matrix(count + LANES, self.record_size)

    def read_records(self, View view not None, records):
        """Write the view's rows as records, and up to LANES of padding. Return False if one has a bad value."""
        cdef Block block
        cdef Arena arena = arena_on(NULL)
        cdef double* out = doubles(records)
        cdef index start = 0
        cdef bint finite = True
        lay_out_records(&block, &arena, view.width)
        _memory = allocate_counted(&arena)
        with nogil:
            lay_out_records(&block, &arena, view.width)
            open_block(&block)
            while start < view.rows.count:
                finite &= read_records(&block, &view.rows, start, out + start * self.record_size)
                start += block.height
        return finite

    def new_sums(self, index groups):
        sums = aligned_matrix(groups, self.sums_size)
        sums.fill(0)
        return sums

    def sum_groups(self, sums, shifts, index first_group, View view not None, const int32_t[::1] groups):
        """Add each row to its group's sums. Return False if one has a bad value."""
        cdef GroupSums held = GroupSums(first_group, len(sums), doubles(sums), doubles(shifts))
        cdef Block block
        cdef Arena arena = arena_on(NULL)
        cdef bint finite
        lay_out_records(&block, &arena, view.width)
        _memory, records = allocate_counted(&arena), self.new_records(block.height)
        cdef double* scratch = doubles(records)
        with nogil:
            lay_out_records(&block, &arena, view.width)
            finite = sum_groups(&held, &view.rows, &groups[0], shape_of(&self.batch.problem), &block, scratch)
        return finite

    def solve_groups(self, sums, shifts, const index[::1] places, index part_rows, index parts):
        cdef Batch batch = self.batch
        cdef GroupSums held = GroupSums(0, len(sums), doubles(sums), doubles(shifts))
        cdef Lanes lanes
        cdef Arena arena = arena_on(NULL)
        lay_out_lanes(&lanes, &arena, &batch.problem)
        _memory = allocate_counted(&arena)
        with nogil:
            lay_out_lanes(&lanes, &arena, &batch.problem)
            solve_groups(&batch, &lanes, &held, &places[0], part_rows, parts)

    def solve_runs(self, View view not None, const index[::1] bounds, const index[::1] places):
        cdef Batch batch = self.batch
        cdef Arena arena = arena_on(NULL)
        lay_out_batch(&batch, &arena, view.rows.count)
        _memory, parts = allocate_counted(&arena), new_vector(view.rows.part_count * sizeof(Part) // sizeof(double))
        cdef Part* scratch = <Part*>doubles(parts)
        with nogil:
            lay_out_batch(&batch, &arena, view.rows.count)
            solve_runs(&batch, &view.rows, &bounds[0], &places[0], places.shape[0], scratch)
        self.decided += batch.decided

    def roll(
        self, records, const int64_t[::1] starts, *, index first_end, index least_span, index first_place,
        const index[::1] places, bint weighted, bint expanding, ages, const double[:, :] own_y,
        const index[::1] own_columns, index place_step,
    ):
        """See `Windows` and `OwnTargets`. `places`, `ages` and `own_y` may be None.

        Return how many windows were deferred, or -1 if `own_y` has an infinite value.
        """
        cdef Batch batch = self.batch
        cdef Rolling work
        cdef Windows* windows = &work.windows
        cdef Arena arena = arena_on(NULL)
        cdef index longest = 1, k
        cdef bint done
        memset(windows, 0, sizeof(Windows))
        windows.records, windows.starts, windows.count = doubles(records), &starts[0], len(starts)
        windows.first_end, windows.least_span, windows.first_place = first_end, least_span, first_place
        windows.weighted, windows.expanding = weighted, expanding
        if places is not None:
            windows.places = &places[0]
        if ages is not None:
            windows.ages = Ages(doubles(ages[0]), <const int64_t*>doubles(ages[1]))
        if own_y is not None:
            windows.own = OwnTargets(
                len(own_columns), <const char*>&own_y[0, 0], own_y.strides[0], own_y.strides[1], &own_columns[0],
                place_step,
            )
        with nogil:
            for k in range(starts.shape[0]):
                longest = max(longest, first_end + k + 1 - starts[k])
            lay_out_rolling(&work, &arena, &batch, longest)
        _memory = allocate_counted(&arena)
        with nogil:
            lay_out_rolling(&work, &arena, &batch, longest)
            open_rolling(&batch, &work)
            done = roll(&batch, &work)
        while not (done or self.abandoned):
            PyErr_CheckSignals()
            with nogil:
                done = roll(&batch, &work)
        self.decided += batch.decided
        return -1 if work.saw_infinity else batch.unfinished


def number_by_bytes(cnp.ndarray labels not None):
    """Return each label's number, each number's first row and size, and whether each one's rows are adjacent."""
    cdef Numbering seen
    cdef index rows = len(labels), size = labels.itemsize
    cdef bint done = False
    labels, numbers = np.ascontiguousarray(labels), np.empty(rows, np.int32)
    cdef const char* data = cnp.PyArray_BYTES(labels)
    cdef int32_t* out = <int32_t*>doubles(numbers)
    seen.bits = 0
    # Too few slots usually fill early, so starting again with 8 times as many costs little. The first 2^14 stay in
    # the cache, twice the rows are always enough, and the labels' numbers must fit an int32.
    while not done:
        seen.bits = min(max(seen.bits + 3, 14), int(rows).bit_length() + 1, 31)
        slots = np.zeros(1LL << seen.bits, np.int32)
        hashes, first_rows, sizes = np.empty((3, len(slots) // 2), np.intp)
        seen.slots, seen.hashes = <int32_t*>doubles(slots), <uint64_t*>doubles(hashes)
        seen.first_rows, seen.sizes = <index*>doubles(first_rows), <index*>doubles(sizes)
        with nogil:
            done = number_labels(&seen, data, size, rows, out)
        if seen.bits == 31 and not done:
            raise ValueError("groups has more than 2**30 different labels.")
    return numbers, first_rows[: seen.count], sizes[: seen.count], seen.in_runs


def number_by_value(const counter[::1] labels, int64_t least, index span):
    """As `number_by_bytes`, for integers that are all within `span` of the least."""
    cdef Numbering seen
    numbers, slots = np.empty(len(labels), np.int32), np.zeros(2 * span, np.int32)
    first_rows, sizes = np.empty((2, min(span, len(labels))), np.intp)
    cdef int32_t* out = <int32_t*>doubles(numbers)
    seen.slots = <int32_t*>doubles(slots)
    seen.first_rows, seen.sizes = <index*>doubles(first_rows), <index*>doubles(sizes)
    with nogil:
        number_counters(&seen, &labels[0], least, labels.shape[0], out)
    return numbers, first_rows[: seen.count], sizes[: seen.count], seen.in_runs


def number_objects(list labels not None):
    """Return each label's number, in order of first appearance, by Python's equality."""
    cdef dict seen = {}
    cdef int32_t[::1] numbers = np.empty(len(labels), np.int32)
    cdef index row
    for row in range(len(labels)):
        number = seen.get(labels[row])
        if number is None:
            number = seen[labels[row]] = len(seen)
        numbers[row] = number
    return numbers.base


def order_by_group(const int32_t[::1] groups, index[::1] cursors, index[::1] order):
    with nogil:
        order_rows(&groups[0], groups.shape[0], &cursors[0], &order[0])


def starts_by_time(times, span, int64_t[::1] starts):
    """See `find_starts`. `times` is float64 or int64, and `span` is more than zero."""
    cdef const double[::1] real_times
    cdef const int64_t[::1] ticks
    if times.dtype.kind == "f":
        real_times = times
        return find_starts[double](&real_times[0], span, len(starts), &starts[0])
    ticks = times
    return find_starts[int64_t](&ticks[0], span, len(starts), &starts[0])


def ages_by_time(times, const int64_t[::1] firsts, double halflife):
    """Return what `find_ages` finds, or None. `times` is float64 or int64, and never falls within a group."""
    cdef const double[::1] real_times
    cdef const int64_t[::1] ticks
    cdef index count = len(firsts)
    cdef double[::1] growth = np.empty(count)
    cdef int64_t[::1] epochs = np.empty(count, np.int64)
    if times.dtype.kind == "f":
        real_times = times
        found = find_ages[double](&real_times[0], &firsts[0], halflife, count, &growth[0], &epochs[0])
    else:
        ticks = times
        found = find_ages[int64_t](&ticks[0], &firsts[0], halflife, count, &growth[0], &epochs[0])
    return (growth.base, epochs.base) if found else None
