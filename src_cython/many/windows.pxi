# The windows of a run of records, and solving them once their sums are known.
#
# Every window is tried in lanes. A doubtful one gets the whole decision: on its rows if it is short or such windows
# are rare, and otherwise on its tally. Each choice looks only backwards, so later rows never change a result.
#
# Uses: crossovers, passes/rows, passes/dispatch, passes/tally, solve/state, solve/replay, many/results, many/lanes,
#   many/row_sums, many/ages, many/slider, many/decay, many/sandwich, many/mending.

cdef enum:
    DOUBTFUL_EFFORT = 100  # a doubtful window counts as this many ordinary ones towards the next pause

cdef struct OwnTargets:
    # Targets with gaps of their own. Each in turn is written into the records, and its windows are separate problems.
    index count  # zero if the records already hold y
    const char* values
    index row_stride, column_stride  # in bytes
    const index* columns
    index place_step  # between the results of adjacent columns

cdef struct Windows:
    double* records
    const int64_t* starts  # of each window, counted in records
    index first_end, count  # window k ends at record first_end + k
    index least_span  # a window with fewer rows, of whatever weight, gets no fit
    const index* places  # NULL if they run on from `first_place`; otherwise they are added to it
    index first_place
    bint weighted, expanding
    Ages ages
    OwnTargets own

cdef struct Rolling:
    Windows windows
    # Without decay, only the first one's slider is used. The others have the decay's square and cube, for the sandwich.
    Decayer plain[3]
    Decayer exact[3]
    int powers  # how many of each there are
    Headcount heads
    Sandwich sandwich
    Mender* menders
    Lanes lanes
    double* pending  # for each filled lane: the shift, and then the sums for each power
    index waiting[LANES]  # their windows
    Present nows[LANES]
    index last_doubtful
    index next_window, next_target, place_offset
    bint saw_infinity
    double effort  # since the last pause
    double* tallies  # for each power
    double* replay_scratch
    double* shared_weights  # the records' own, before a target's gaps
    double* decayed_weights


cdef inline index pending_size(Shape shape, int powers) noexcept nogil:
    return shape.stride + powers * size_of(shape)


cdef inline void lay_out_rolling(Rolling* work, Arena* arena, Batch* batch, index longest) noexcept nogil:
    cdef Shape shape = shape_of(&batch.problem)
    cdef const Windows* windows = &work.windows
    cdef index travel = min(longest, windows.starts[windows.count - 1] - windows.starts[0])
    cdef int k
    work.powers = 3 if batch.results.freedom else 1
    lay_out_batch(batch, arena, longest)
    lay_out_lanes(&work.lanes, arena, &batch.problem)
    for k in range(work.powers):
        lay_out_decayer(work.plain + k, arena, &batch.problem, False, travel)
        lay_out_decayer(work.exact + k, arena, &batch.problem, True, travel)
    if batch.results.freedom:
        lay_out_sandwich(&work.sandwich, arena, &batch.problem)
    work.menders = lay_out_menders(arena, &batch.problem)
    work.pending = take(arena, LANES * pending_size(shape, work.powers))
    work.tallies = take(arena, work.powers * work.exact[0].slider.size)
    work.replay_scratch = take(arena, replay_scratch_size(shape.features, batch.problem.width, FACTOR))
    work.shared_weights = take(arena, windows.first_end + windows.count if windows.own.count else 0)
    work.decayed_weights = take(arena, longest if windows.ages.epochs else 0)


cdef inline double window_effort(const Problem* problem) noexcept nogil:
    return (problem.features + 4.0) ** 2 * (problem.width + 4)  # a solve is cubic, and the 4s stand for its overhead


cdef void solve_from_records(
    Batch* batch, Rolling* work, index start, index last, const Present* now, index place,
) noexcept nogil:
    cdef index stride = work.lanes.stride, row_bytes = stride * sizeof(double), i
    cdef const double* first = work.windows.records + start * stride
    cdef Part part = Part(<const char*>(first + 1), batch.problem.width, row_bytes, sizeof(double), FLOAT64)
    cdef Rows rows = dense_rows(last - start + 1, &part, 1, batch.precision)
    if now:
        for i in range(rows.count):
            work.decayed_weights[i] = first[i * stride] * decay_of(work.windows.ages, start + i, now.epoch, 1)
            work.decayed_weights[i] *= to_present(now, now.epoch, 1)
        rows.weights = Part(<const char*>work.decayed_weights, 1, sizeof(double), 0, FLOAT64)
    elif work.windows.weighted:
        rows.weights = Part(<const char*>first, 1, row_bytes, 0, FLOAT64)
    solve_one(batch, &rows, place)


cdef void solve_from_tallies(
    Batch* batch, Rolling* work, index start, index last, const Present* now, index place,
) noexcept nogil:
    cdef Shape shape = shape_of(&batch.problem)
    cdef Tally tallies[3]
    cdef int k
    for k in range(work.powers):
        tallies[k] = tally_on(work.tallies + k * work.exact[0].slider.size, shape.features, batch.problem.width)
        if now:
            slide_decaying(work.exact + k, start, last, now, tallies[k].count, shape, True)
        else:
            slide(&work.exact[k].slider, start, last, tallies[k].count, shape, True)
    copy(tallies[0].precision, batch.precision, shape.features)
    write_outcome(batch, solve_tally(&batch.serial, tallies, work.replay_scratch), place)
    if work.powers > 1 and batch.results.rank[place] != <int>DEFERRED and batch.results.nobs[place] > 0:
        correct_solved(batch, &work.sandwich, tallies + 1, tallies + 2, now, place)


cdef bint mend_intercepts_of(
    Batch* batch, Rolling* work, int lane, index start, index last, const Present* now,
) noexcept nogil:
    cdef index t
    for t in range(batch.problem.targets):
        if lanes_of(work.lanes.floors[t])[lane] != 0 and not mend_intercept(
            batch, work.menders + t, &work.plain[0].slider, &work.lanes, lane, t, start, last, now,
        ):
            return False
    accept_lane(batch, &work.lanes, lane)
    return True


cdef void solve_doubtful(Batch* batch, Rolling* work, int lane) noexcept nogil:
    cdef index window = work.waiting[lane], place = work.lanes.places[lane]
    cdef index start = work.windows.starts[window], last = work.windows.first_end + window
    cdef index gap = window - work.last_doubtful
    cdef const Present* now = work.nows + lane if work.windows.ages.epochs else NULL
    if work.lanes.mendable >> lane & 1 and mend_intercepts_of(batch, work, lane, start, last, now):
        return
    work.last_doubtful = window
    work.effort += DOUBTFUL_EFFORT * window_effort(&batch.problem)
    if last - start < max(LEAST_EXACT_ROWS, gap * ROWS_PER_EXACT_ROW) and not batch.results.freedom:
        solve_from_records(batch, work, start, last, now, place)
    else:
        solve_from_tallies(batch, work, start, last, now, place)
    if now:  # rows that are too old to have any weight still count
        batch.results.nobs[place] = <index>now.count


cdef void solve_pending(Batch* batch, Rolling* work) noexcept nogil:
    cdef Lanes* lanes = &work.lanes
    cdef index size = work.plain[0].slider.size, step = lanes.stride + work.powers * size
    cdef int filled = lanes.filled, lane, doubts
    spread_over_lanes(lanes.shift, work.pending, step, lanes.stride, filled)
    spread_over_lanes(lanes.sums, work.pending + lanes.stride, step, size, filled)
    lanes.terms = 2 * SPAN if work.windows.ages.epochs else SPAN  # moving the shift rounds too
    doubts = solve_lanes(batch, lanes)
    if batch.results.freedom:
        spread_over_lanes(work.sandwich.higher_sums, work.pending + lanes.stride + size, step, 2 * size, filled)
        correct_in_lanes(batch, &work.sandwich, lanes, work.nows, filled)
    for lane in range(LANES if doubts else 0):
        if doubts >> lane & 1:
            solve_doubtful(batch, work, lane)
