# Moving the windows over a run of records, for one target after another.
#
# Uses: many/results, many/lanes, many/ages, many/slider, many/decay, many/windows.

cdef enum:
    TARGET_LOOKAHEAD = 16  # rows; a target's values may lie too far apart for the processor to prefetch them

cdef double PAUSE_EFFORT = 1e9  # products between pauses for Ctrl-C, which take a fraction of a second


cdef inline void sum_each_power(Rolling* work, index start, index last, double* out, Shape shape) noexcept nogil:
    """All the sums are about the first one's shift."""
    cdef Decayer* decayer
    cdef int k
    for k in range(work.powers):
        decayer = work.plain + k
        slide_decaying(decayer, start, last, work.nows + work.lanes.filled, out, shape, False)
        if k:
            move_sums(out, out, decayer.shift, work.plain[0].shift, decayer.slider.scratch, shape)
        out += size_of(shape)


cdef inline void roll_with_shape(Batch* batch, Rolling* work, Shape shape, bint decays) noexcept nogil:
    cdef const Windows* windows = &work.windows
    cdef Lanes* lanes = &work.lanes
    cdef const double* shift = work.plain[0].shift if decays else work.plain[0].slider.shift
    cdef index step = pending_size(shape, work.powers), window, place, start, last, j
    cdef bint with_sums = work.powers > 1
    cdef Present* now
    cdef double* out
    cdef double effort = LANES * window_effort(&batch.problem)
    for window in range(work.next_window, windows.count):
        place = work.place_offset + (windows.places[window] if windows.places else window)
        start, last, out = windows.starts[window], windows.first_end + window, work.pending + lanes.filled * step
        if last + 1 - start < windows.least_span:
            write_no_fit(batch, place, 0)
            continue
        if decays:
            now = work.nows + lanes.filled
            now[0] = count_window(&work.heads, windows.ages, windows.records, shape.stride, start, last, with_sums)
            if now.count < max(batch.least_count, 1):
                write_no_fit(batch, place, <index>now.count)
                continue
            sum_each_power(work, start, last, out + shape.stride, shape)
        else:
            slide(&work.plain[0].slider, start, last, out + shape.stride, shape, False)
        for j from 0 <= j < shape.stride by LANES:
            store(out + j, load(shift + j))
        work.waiting[lanes.filled], lanes.places[lanes.filled] = window, place
        lanes.filled += 1
        if lanes.filled == LANES:
            solve_pending(batch, work)
            work.effort += effort
            if work.effort > PAUSE_EFFORT:
                work.next_window = window + 1
                return
    work.next_window = windows.count
    if lanes.filled:
        solve_pending(batch, work)


cdef void load_target(Rolling* work, index features) noexcept nogil:
    """Write the next target into the records. Its gaps get no weight."""
    cdef const OwnTargets* own = &work.windows.own
    cdef const char* values = own.values + own.columns[work.next_target] * own.column_stride
    cdef index stride = work.lanes.stride, row_stride = own.row_stride, i
    cdef double* records = work.windows.records
    cdef double value, weight, poison = 0
    for i in range(work.windows.first_end + work.windows.count):
        prefetch_near(values + (i + TARGET_LOOKAHEAD) * row_stride)
        value = (<const double*>(values + i * row_stride))[0]
        weight = work.shared_weights[i] if value == value else 0
        value = value if weight != 0 else 0
        records[i * stride], records[i * stride + 1 + features] = weight, value
        poison += value * 0
    work.saw_infinity |= poison != 0
    work.place_offset += own.columns[work.next_target] * own.place_step


cdef void open_target(Batch* batch, Rolling* work) noexcept nogil:
    cdef const Windows* windows = &work.windows
    cdef index k
    work.next_window, work.last_doubtful, work.place_offset = 0, -windows.first_end - 1, windows.first_place
    memset(&work.heads, 0, sizeof(Headcount))
    for k in range(work.powers):
        work.plain[k].expanding = work.exact[k].expanding = windows.expanding
        open_slider(&work.plain[k].slider, windows.records, windows.starts[windows.count - 1], windows.ages, k + 1)
        open_slider(&work.exact[k].slider, windows.records, windows.starts[windows.count - 1], windows.ages, k + 1)
    for k in range(batch.problem.targets):
        work.menders[k].start = work.menders[k].end = work.menders[k].anchor = 0
        work.menders[k].last_renewal = -1
    if windows.own.count:
        load_target(work, batch.problem.features)
    work.next_target += 1


cdef void open_rolling(Batch* batch, Rolling* work) noexcept nogil:
    cdef index i
    for i in range(work.windows.first_end + work.windows.count if work.windows.own.count else 0):
        work.shared_weights[i] = work.windows.records[i * work.lanes.stride]
    work.next_target, work.saw_infinity = 0, False
    open_lanes(&work.lanes, batch)
    open_target(batch, work)


cdef inline void roll_by_size(Batch* batch, Rolling* work, bint decays) noexcept nogil:
    """A constant stride lets the compiler drop the loop over a record's vectors."""
    cdef Shape shape = shape_of(&batch.problem)
    if shape.stride == LANES:
        roll_with_shape(batch, work, Shape(shape.features, LANES), decays)
    elif shape.stride == 2 * LANES:
        roll_with_shape(batch, work, Shape(shape.features, 2 * LANES), decays)
    else:
        roll_with_shape(batch, work, shape, decays)


cdef bint roll(Batch* batch, Rolling* work) noexcept nogil:
    """Go on, and return whether the work is done. This pauses now and then, so that the caller can be interrupted."""
    work.effort = 0
    while not work.saw_infinity:
        if work.windows.ages.epochs:
            roll_by_size(batch, work, True)
        else:
            roll_by_size(batch, work, False)
        if work.next_window < work.windows.count:
            return False
        if work.next_target >= work.windows.own.count:
            break
        open_target(batch, work)
    return True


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
