# A fit for each group of rows.
#
# Rows in any order are added to their own group's sums, so X is read once, in place.
# The rows of a doubtful, long or wide group are gathered instead, and get the whole decision.
#
# Uses: crossovers, passes/rows, many/results, many/lanes, many/row_sums.

cdef struct GroupSums:
    index first, count  # the groups that it covers
    double* sums
    const double* shifts  # for each group, the record about which it is summed


cdef inline void add_to_groups(
    const GroupSums* held, const double* records, const int32_t* groups, index count, index known, Shape shape,
) noexcept nogil:
    """Add `count` records. Prefetching reads further on in `groups`, which has `known` entries."""
    cdef index size = size_of(shape), i, j, group
    cdef double* sums
    cdef const double* record
    for i in range(count):
        group = groups[min(i + GROUP_LOOKAHEAD, known - 1)] - held.first
        prefetch_near(held.shifts + group * shape.stride)
        for j from 0 <= j < size by LINE:
            prefetch_near(held.sums + group * size + j)
        group = groups[i] - held.first
        sums = held.sums + group * size
        record = records + i * shape.stride
        add_record(sums, sums, record, record[0], held.shifts + group * shape.stride, shape)


cdef bint sum_groups(
    const GroupSums* held, const Rows* rows, const int32_t* groups, Shape shape, Block* block, double* records,
) noexcept nogil:
    """Return False at a bad value. `records` is scratch for a block."""
    cdef index start = 0, count
    open_block(block)
    while start < rows.count:
        count = min(block.height, rows.count - start)
        if not read_records(block, rows, start, records):
            return False
        if shape.stride == LANES:  # a constant stride lets the compiler drop the loop over a record's vectors
            add_to_groups(held, records, groups + start, count, rows.count - start, Shape(shape.features, LANES))
        else:
            add_to_groups(held, records, groups + start, count, rows.count - start, shape)
        start += count
    return True


cdef void solve_groups(
    Batch* batch, Lanes* lanes, const GroupSums* held, const index* places, index part_rows, index parts,
) noexcept nogil:
    """The sums were added up from `parts` partial sums, each over at most `part_rows` rows."""
    cdef Shape shape = shape_of(&batch.problem)
    cdef index size = size_of(shape), start
    cdef double count
    cdef int lane, doubts
    open_lanes(lanes, batch)
    for start from 0 <= start < held.count by LANES:
        lanes.filled = min(LANES, held.count - start)
        spread_over_lanes(lanes.sums, held.sums + start * size, size, size, lanes.filled)
        spread_over_lanes(lanes.shift, held.shifts + start * shape.stride, shape.stride, shape.stride, lanes.filled)
        for lane in range(lanes.filled):
            lanes.places[lane], count = places[start + lane], held.sums[(start + lane + 1) * size - shape.stride]
            # Independent partial sums of m rows each have the relative rounding of one sum of m^2 / count rows.
            lanes.terms = max(lanes.terms, parts + min(count, part_rows) ** 2 / max(count, 1.0))
        doubts = solve_lanes(batch, lanes)
        for lane in range(LANES):
            if doubts >> lane & 1:
                leave_unfinished(batch, lanes.places[lane], DOUBTFUL)


cdef void solve_runs(
    Batch* batch, const Rows* rows, const index* bounds, const index* places, index count, Part* parts,
) noexcept nogil:
    """Solve each run of rows, from bounds[k] to bounds[k + 1]. `parts` is scratch."""
    cdef Rows run
    cdef index k
    for k in range(count):
        run = rows_between(rows, bounds[k], bounds[k + 1], parts)
        solve_one(batch, &run, places[k])
