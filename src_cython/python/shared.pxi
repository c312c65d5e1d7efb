# A short pass that several threads share without Python between them.
#
# A chunk of a stream may take only a few times as long as waking a thread does. So the caller starts at
# once, helpers take pieces as they arrive, and nobody sleeps. The pieces are fixed beforehand and merge
# in order, so timing cannot change the result.
#
# Uses: passes/rows, passes/dispatch, python/views, python/passes.

cdef extern from "<sched.h>" nogil:
    int sched_yield()

cdef extern from * nogil:
    enum:
        ATOMIC_ORDER "__ATOMIC_SEQ_CST"
    index atomic_fetch_add "__atomic_fetch_add"(index* counter, index amount, int order)
    index atomic_load "__atomic_load_n"(index* counter, int order)

cdef enum:
    LEAST_PIECE_ROWS = 768  # starting and merging a piece costs as much as a few hundred rows
    MOST_PIECES = 64


cdef class SharedPass:
    """Any thread may call `work`, at any time. One thread calls `finish`, once."""

    cdef Pass request
    cdef View view
    cdef cnp.ndarray results
    cdef index starts[MOST_PIECES + 1]
    cdef index pieces, claimed, done, part_count

    def __cinit__(self, Pass request not None, View view not None, index threads):
        cdef index left = view.rows.count, size
        if view.width != request.request.width or view.rows.sparse.starts != NULL or left == 0 or threads < 1:
            raise ValueError("that view cannot be shared")
        self.request, self.view, self.part_count = request, view, view.rows.part_count
        while left:  # pieces shrink, so that the threads end together
            size = round_up(max(2 * left // (3 * threads), LEAST_PIECE_ROWS), LANES)
            left = 0 if left - size < LEAST_PIECE_ROWS // 2 or self.pieces == MOST_PIECES - 1 else left - size
            self.pieces += 1
            self.starts[self.pieces] = view.rows.count - left
        self.results = new_matrix(self.pieces, result_size(&request.request))

    def work(self):
        cdef const Request* request = &self.request.request
        cdef index size = result_size(request), part_doubles = self.part_count * sizeof(Part) // sizeof(double) + 1
        cdef index piece
        cdef Rows rows
        scratch = new_vector(part_doubles + scratch_size(request, self.starts[self.pieces], False))
        cdef double* memory = doubles(scratch)
        cdef double* results = doubles(self.results)
        cdef Part* parts = <Part*>memory
        with nogil:
            piece = atomic_fetch_add(&self.claimed, 1, ATOMIC_ORDER)
            while piece < self.pieces:  # only a claim keeps `finish` from dropping the view
                rows = rows_between(&self.view.rows, self.starts[piece], self.starts[piece + 1], parts)
                clear(results + piece * size, size)
                run_pass(request, &rows, results + piece * size, memory + part_doubles)
                atomic_fetch_add(&self.done, 1, ATOMIC_ORDER)
                piece = atomic_fetch_add(&self.claimed, 1, ATOMIC_ORDER)

    def finish(self):
        """Work too, and return the result."""
        cdef const Request* request = &self.request.request
        cdef index size = result_size(request), piece
        scratch = new_vector(merge_scratch_size(request))
        cdef double* memory = doubles(scratch)
        cdef double* results = doubles(self.results)
        self.work()
        # The GIL is kept: a helper needs none to end its piece, and would take it first if it were free.
        while atomic_load(&self.done, ATOMIC_ORDER) < self.pieces:
            sched_yield()
        for piece in range(1, self.pieces):
            merge_results(request, results, results + piece * size, memory)
        self.view = None  # a helper that is still queued must not keep the rows alive
        return vector_copy(results, size)
