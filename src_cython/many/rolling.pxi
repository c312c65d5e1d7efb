# A fit for each window of a run of records.
#
# Every window is tried in lanes. A doubtful one gets the whole decision: on its rows if it is short or such windows
# are rare, and otherwise on its tally. Each choice looks only backwards, so later rows never change a result.
#
# Uses: crossovers, passes/rows, passes/dispatch, passes/tally, solve/state, solve/replay, many/results, many/lanes,
#   many/row_sums, many/slider.

cdef enum:
    DOUBTFUL_EFFORT = 100  # a doubtful window counts as this many ordinary ones towards the next pause

cdef double PAUSE_EFFORT = 1e9  # products between pauses for Ctrl-C, which take a fraction of a second

cdef struct Windows:
    const double* records
    const int64_t* starts  # of each window, counted in records
    index first_end, count  # window k ends at record first_end + k
    index least_span  # a window with fewer rows, of whatever weight, gets no fit
    const index* places  # NULL if they run on from `first_place`
    index first_place
    bint weighted

cdef struct Rolling:
    Windows windows
    Slider slider, exact_slider
    Lanes lanes
    double* pending  # sums and then shift, for each filled lane
    index waiting[LANES]  # their windows
    index last_doubtful
    index next_window
    double effort  # since the last pause
    double* tally
    double* replay_scratch


cdef inline void lay_out_rolling(Rolling* work, Arena* arena, Batch* batch, index longest) noexcept nogil:
    cdef Shape shape = shape_of(&batch.problem)
    cdef const Windows* windows = &work.windows
    cdef index travel = min(longest, windows.starts[windows.count - 1] - windows.starts[0])
    lay_out_batch(batch, arena, longest)
    lay_out_lanes(&work.lanes, arena, &batch.problem)
    lay_out_slider(&work.slider, arena, &batch.problem, False, travel)
    lay_out_slider(&work.exact_slider, arena, &batch.problem, True, travel)
    work.pending = take(arena, LANES * (size_of(shape) + shape.stride))
    work.tally = take(arena, work.exact_slider.size)
    work.replay_scratch = take(arena, replay_scratch_size(shape.features, batch.problem.width, FACTOR))


cdef inline double window_effort(const Problem* problem) noexcept nogil:
    return (problem.features + 4.0) ** 2 * (problem.width + 4)  # a solve is cubic, and the 4s stand for its overhead


cdef void solve_from_records(Batch* batch, Rolling* work, index start, index last, index place) noexcept nogil:
    cdef index row_bytes = work.lanes.stride * sizeof(double)
    cdef const double* first = work.windows.records + start * work.lanes.stride
    cdef Part part = Part(<const char*>(first + 1), batch.problem.width, row_bytes, sizeof(double), FLOAT64)
    cdef Rows rows = dense_rows(last - start + 1, &part, 1, batch.precision)
    if work.windows.weighted:
        rows.weights = Part(<const char*>first, 1, row_bytes, 0, FLOAT64)
    solve_one(batch, &rows, place)


cdef void solve_doubtful(Batch* batch, Rolling* work, index window, index place) noexcept nogil:
    cdef index start = work.windows.starts[window], last = work.windows.first_end + window
    cdef index gap = window - work.last_doubtful
    cdef Tally tally = tally_on(work.tally, batch.problem.features, batch.problem.width)
    work.last_doubtful = window
    work.effort += DOUBTFUL_EFFORT * window_effort(&batch.problem)
    if last - start < max(LEAST_EXACT_ROWS, gap * ROWS_PER_EXACT_ROW):
        solve_from_records(batch, work, start, last, place)
        return
    slide(&work.exact_slider, start, last, work.tally, shape_of(&batch.problem), True)
    copy(tally.precision, batch.precision, tally.features)
    write_outcome(batch, solve_tally(&batch.serial, &tally, work.replay_scratch), place)


cdef void solve_pending(Batch* batch, Rolling* work) noexcept nogil:
    cdef Lanes* lanes = &work.lanes
    cdef index size = work.slider.size, step = size + lanes.stride
    cdef int lane, doubts
    spread_over_lanes(lanes.sums, work.pending, step, size, lanes.filled)
    spread_over_lanes(lanes.shift, work.pending + size, step, lanes.stride, lanes.filled)
    lanes.terms = SPAN
    doubts = solve_lanes(batch, lanes)
    for lane in range(LANES if doubts else 0):
        if doubts >> lane & 1:
            solve_doubtful(batch, work, work.waiting[lane], lanes.places[lane])


cdef inline void roll_with_shape(Batch* batch, Rolling* work, Shape shape) noexcept nogil:
    cdef const Windows* windows = &work.windows
    cdef Lanes* lanes = &work.lanes
    cdef index size = size_of(shape), window, place, j
    cdef double* out
    cdef double effort = LANES * window_effort(&batch.problem)
    for window in range(work.next_window, windows.count):
        place = windows.places[window] if windows.places else windows.first_place + window
        if windows.first_end + window + 1 - windows.starts[window] < windows.least_span:
            write_no_fit(batch, place, 0)
            continue
        out = work.pending + lanes.filled * (size + shape.stride)
        slide(&work.slider, windows.starts[window], windows.first_end + window, out, shape, False)
        for j from 0 <= j < shape.stride by LANES:
            store(out + size + j, load(work.slider.shift + j))
        work.waiting[lanes.filled], lanes.places[lanes.filled] = window, place
        lanes.filled += 1
        if lanes.filled == LANES:
            solve_pending(batch, work)
            work.effort += effort
            if work.effort > PAUSE_EFFORT:
                work.next_window, work.effort = window + 1, 0
                return
    work.next_window = windows.count
    if lanes.filled:
        solve_pending(batch, work)


cdef void open_rolling(Batch* batch, Rolling* work) noexcept nogil:
    work.next_window, work.effort = 0, 0
    work.slider.records = work.exact_slider.records = work.windows.records
    work.slider.last_start = work.exact_slider.last_start = work.windows.starts[work.windows.count - 1]
    work.last_doubtful = -work.windows.first_end - 1
    open_lanes(&work.lanes, batch)


cdef void roll(Batch* batch, Rolling* work) noexcept nogil:
    """Go on from `next_window`. This pauses now and then, so that the caller can be interrupted."""
    cdef Shape shape = shape_of(&batch.problem)
    if shape.stride == LANES:  # a constant stride lets the compiler drop the loop over a record's vectors
        roll_with_shape(batch, work, Shape(shape.features, LANES))
    else:
        roll_with_shape(batch, work, shape)


ctypedef fused instant:
    int64_t
    double


cdef inline bint has_elapsed(instant earlier, instant later, instant span) noexcept nogil:
    if instant is double:
        return later - earlier >= span
    else:  # a signed difference could overflow
        return <uint64_t>later - <uint64_t>earlier >= <uint64_t>span


cdef index find_starts(const instant* times, instant span, index count, int64_t* starts) noexcept nogil:
    """`starts` holds where each row's group begins. Move each past the rows that are `span` or more older.

    Return the first row that is earlier than the one before it, or -1.
    """
    cdef index start = 0, row
    for row in range(count):
        if row > starts[row] and times[row] < times[row - 1]:
            return row
        start = max(start, starts[row])
        while start < row and has_elapsed(times[start], times[row], span):
            start += 1
        starts[row] = start
    return -1
