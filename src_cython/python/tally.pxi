# Tallies, for Python. Each is a flat array that is never changed once it is returned.
#
# Uses: crossovers, passes/rows, passes/summary, passes/dispatch, passes/tally, linalg/cholesky, solve/state,
#   solve/decision, solve/replay, python/views, python/threads, python/passes, python/linalg, python/solver.


cdef class Tallies:
    """The operations on tallies of one shape."""

    cdef index features, width, size

    def __cinit__(self, index features, index width):
        self.features, self.width, self.size = features, width, tally_size(features, width)

    cdef Tally on(self, values) except *:
        return tally_on(doubles(checked(values, self.size)), self.features, self.width)

    cdef Moments summary(self, moments) except *:
        cdef index size = summary_size(self.features, self.width)
        return summary_on(doubles(checked(moments, size)), self.features, self.width)

    cdef cnp.ndarray copied(self, values):
        return vector_copy(doubles(checked(values, self.size)), self.size)

    def empty(self):
        return zeroed_vector(self.size)

    def count(self, values):
        return <index>self.on(values).count[0]

    cpdef bint takes_exactly(self, index rows):
        """Tell whether exact products would cost no more than the Python around them."""
        return rows <= max(MOST_EXACT_VALUES // self.width, self.features // 2)

    def fields(self, values):
        """Return windows on the parts, by name. Those in double-double have a row for the high and for the low."""
        cdef Tally t = self.on(values)
        return {
            "count": window(values, t.count, 1),
            "log_weight": window(values, t.log_weight, 1),
            "exponents": window(values, t.exponents, self.width + 1),
            "precision": window(values, t.precision, self.features),
            "weight": window(values, t.weight.high, 2).reshape(2, 1),
            "means": window(values, t.means.high, 2 * self.width).reshape(2, -1),
            "products": window(values, t.products.high, 2 * (t.products.low - t.products.high)).reshape(2, -1),
        }

    cpdef begin(self, moments, scale):
        """Return the tally of a moments pass's result, without its products."""
        cdef Moments summary = self.summary(moments)
        values = self.empty()
        cdef Tally t = self.on(values)
        begin_tally(&t, &summary, doubles(checked(scale, self.width + 1)))
        return values

    cpdef of_moments(self, moments, scale):
        cdef Moments summary = self.summary(moments)
        values = self.begin(moments, scale)
        cdef Tally t = self.on(values)
        tally_moments(&t, &summary)
        return values

    cpdef bint in_range(self, moments):
        """If not, the decision must look into them: they may be rescaled, or refused."""
        cdef Moments summary = self.summary(moments)
        return in_safe_range(&summary)

    cpdef double headroom(self, moments, Lender lender=None):
        cdef Moments summary = self.summary(moments)
        cdef Lower L
        cdef Arena arena = arena_on(NULL)
        cdef double room
        lay_out_lower(&L, &arena, self.features, self.width)
        workspace, vectors = new_vector(arena_size(&arena)), new_vector(2 * self.features)
        arena = arena_on(doubles(workspace))
        lay_out_lower(&L, &arena, self.features, self.width)
        cdef double* scratch = doubles(vectors)
        sides, L.threads = room_for_sides(&L, self.width - self.features), threads_of(lender)
        if self.features ** 3 < LEAST_NOGIL_WORK:
            return headroom(&summary, &L, <index*>scratch, scratch + self.features)
        with nogil:
            room = headroom(&summary, &L, <index*>scratch, scratch + self.features)
        check_lender(lender)
        del sides
        return room

    def add_root(self, values, root, double factor, Lender lender=None):
        """Add factor * root' root to the products of a tally that is being made."""
        cdef Tally t = self.on(values)
        cdef index count = len(root)
        cdef const double* entries = doubles(checked(root, count * self.width))
        zeros = zeroed_vector(ROWS_AT_ONCE * self.width)
        cdef double* low = doubles(zeros)
        cdef const Threads* threads = threads_of(lender)
        with nogil:
            tally_root(&t, entries, count, factor, low, threads)
        check_lender(lender)

    def of_rows(self, moments, scale, views, Lender lender=None):
        """Return the exact tally of the dense views that `moments` came from."""
        values, vector = self.begin(moments, scale), new_vector(2 * ROWS_AT_ONCE * self.width)
        cdef Tally t = self.on(values)
        cdef Twofolds points = twofolds_on(doubles(vector), ROWS_AT_ONCE * self.width)
        cdef const Threads* threads = threads_of(lender)
        cdef const double* factors = doubles(scale)
        cdef View view
        cdef Block block
        cdef Arena arena = arena_on(NULL)
        lay_out_block(&block, &arena, self.width, ROWS_AT_ONCE)
        workspace = allocate_counted(&arena)
        lay_out_block(&block, &arena, self.width, ROWS_AT_ONCE)
        t.weight.high[0] = 0
        for view in views:
            if view is None or view.width != self.width or view.rows.sparse.starts != NULL:
                raise ValueError("a tally cannot read that view")
            with nogil:
                tally_rows(&t, &view.rows, factors, &block, points, threads)
            check_lender(lender)
        return values

    def match_fit(self, values, coef, rss, alphas, bint centered):
        """Mend the targets' products in an unscaled tally that is being made; see `match_answer`."""
        cdef Tally t = self.on(values)
        cdef index features = self.features, targets = self.width - features, target
        cdef double* slopes = doubles(checked(coef, targets * features))
        cdef const double* sums = doubles(checked(rss, targets))
        cdef const double* penalties = doubles(checked(alphas, targets))
        vectors = zeroed_vector(5 * features)
        cdef double* zeros = doubles(vectors)
        if not centered:
            move_to_origin(&t)
        for target in range(targets):
            match_answer(
                &t, features + target, Twofolds(slopes + target * features, zeros), penalties[target], sums[target],
                zeros + features,
            )

    def merged(self, first, second):
        values, scratch = self.copied(first), new_vector(2 * self.width + 1)
        if memcmp(self.on(first).exponents, self.on(second).exponents, (self.width + 1) * sizeof(double)):
            second = self.copied(second)
        add_tally(doubles(values), doubles(second), self.features, self.width, doubles(scratch))
        return values

    def squares(self, values):
        """Return each column's, about its mean, in the tally's own scale."""
        cdef Tally t = self.on(values)
        cdef cnp.ndarray squares = new_vector(self.width)
        cdef index j
        for j in range(self.width):
            doubles(squares)[j] = t.products.high[square_place(&t, j)]
        return squares

    def solve(self, values, double alpha, bint centered, *, bint one_target):
        """As `solve_small`, for a tally that is not empty."""
        cdef Tally t = self.on(values)
        cdef Problem problem = direct_problem(self.features, self.width, alpha, centered)
        cdef SerialWork serial
        cdef Status status
        cdef index size = lay_out_serial(&serial, NULL, &problem, 1)
        workspace = new_vector(size + replay_scratch_size(self.features, self.width, FACTOR))
        cdef double* memory = doubles(workspace)
        with nogil:
            lay_out_serial(&serial, memory, &problem, 1)
            status = solve_tally(&serial, &t, memory + size)
        return solution_of(&serial.solver, one_target, True) if status == SOLVED else None

    def root(self, values, bint centered):
        """Return what `write_root` does, in the tally's own scale, and the pivots' columns."""
        copied = self.copied(values)
        cdef Tally t = self.on(copied)
        cdef index most = min(<index>t.count[0] - centered, self.features), count
        root, left = np.zeros((2, most + 1, self.width)), new_vector(2 * self.width)
        pivots = np.empty(most + 1, np.intp)
        cdef Twofolds rows = twofolds_on(doubles(root), (most + 1) * self.width)
        cdef Twofolds scratch = twofolds_on(doubles(left), self.width)
        cdef index* columns = <index*>doubles(pivots)
        with nogil:
            if not centered:
                move_to_origin(&t)
            count = write_root(&t, most, rows, scratch, columns)
        return root[0, :count].copy(), pivots[: count - 1]

    def replay(self, values, Pass request not None):
        """Return the result that the pass would have on the rows. The tally must not be empty."""
        cdef const Request* r = &request.request
        if r.features != self.features or r.width != self.width or r.kind in (SPREADS, PRODUCT, MULTIPLY):
            raise ValueError("a tally cannot replay that pass")
        cdef Tally t = self.on(values)
        result, scratch = request.empty_result(), new_vector(replay_scratch_size(r.features, r.width, r.kind))
        cdef double* out = doubles(result)
        cdef double* memory = doubles(scratch)
        with nogil:
            replay_pass(r, &t, out, memory)
        return result


def tally_small(X, y, weights):
    """Return the tally of small, plain arrays, or None if they need the general route."""
    cdef Part parts[2]
    cdef Rows rows
    if not plain_rows(X, y, weights, &rows, parts):
        return None
    cdef index features = parts[0].width, width = features + parts[1].width
    if (rows.count + features) * moments_cost(features, parts[1].width) > MOST_SMALL_WORK // 8:
        return None
    cdef Request request = plain_request(MOMENTS, features, width, True)
    cdef Tallies tallies = Tallies(features, width)
    moments, precision = zeroed_vector(summary_size(features, width)), new_vector(features)
    scratch = new_vector(scratch_size(&request, rows.count, False))
    rows.precision = fill_precision(doubles(precision), parts)
    run_pass(&request, &rows, doubles(moments), doubles(scratch))
    if not tallies.in_range(moments):
        return None
    if tallies.takes_exactly(rows.count):
        return tallies.of_rows(moments, None, [View([X, y], weights, precision)])
    return tallies.of_moments(moments, None) if tallies.headroom(moments) >= 1 else None
