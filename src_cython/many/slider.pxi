# The sums of a window that moves forward over records, made by addition alone.
#
# Nothing is ever subtracted, so a row that has left the window has left no trace. At a *pivot* row, the sums from
# each earlier row of the window to the pivot are prepared. A later window is then one of those suffixes plus the
# rows since the pivot, until its start comes near the pivot and a new one is taken. So a row costs the same for
# any length of window. Only every SPAN-th suffix is kept; the ones between are made when the start reaches them.
#
# A plain slider keeps the sums of `row_sums.pxi`, shifted by the mean of the last rows up to the pivot, which lie in
# each of its windows. An exact slider keeps tallies.
#
# Uses: passes/tally, solve/state, many/lanes, many/row_sums, many/ages.

cdef enum:
    SPAN = 64  # no running sum in double has more rows, since whole spans are added in double-double
    SHIFT_SHARE = 16  # the shift is the mean of the window's last sixteenth, so a pivot serves the other fifteen
    MOST_GROWTH = 4  # after gaining this multiple of its weight, a window's mean may be far from the shift

cdef struct Slider:
    const double* records
    const Problem* problem
    index last_start  # of any window to come
    index size  # of a set of sums
    Ages ages
    int power  # of the decay in the weights
    int64_t anchor  # of the rows up to the pivot

    index pivot, end  # the rows in `recent` and `older` are those after the pivot, and before `end`
    index latest_start  # of a window that this pivot can serve
    double allowance  # the weight that may still be added before a new pivot is due
    double* shift
    double* recent  # the last rows, fewer than SPAN
    double* older  # the rest; plain sums are followed by their low parts
    double* marks  # marks[k] is the suffix of k * SPAN rows
    double* suffixes  # suffixes[k] is the suffix of span * SPAN + 1 + k rows
    index span, marked  # the span in `suffixes`, and the first mark that is kept
    double* scratch


cdef inline void lay_out_slider(
    Slider* slider, Arena* arena, const Problem* problem, bint exact, index travel,
) noexcept nogil:
    """`travel` is the most that the window's start can move while it has one pivot."""
    cdef index size = tally_size(problem.features, problem.width) if exact else size_of(shape_of(problem))
    cdef index stride = sums_stride(problem.width)
    slider.problem, slider.size = problem, size
    slider.shift, slider.scratch = take(arena, stride), take(arena, size + 2 * stride)
    slider.recent, slider.older = take(arena, size), take(arena, 2 * size)
    slider.suffixes = take(arena, SPAN * size)
    slider.marks = take(arena, (travel // SPAN + 2) * size)


cdef inline void open_slider(
    Slider* slider, const double* records, index last_start, Ages ages, int power,
) noexcept nogil:
    slider.records, slider.last_start, slider.ages, slider.power = records, last_start, ages, power
    slider.end, slider.latest_start, slider.allowance = 0, -1, 0


cdef inline double weight_of(const Slider* slider, index row, Shape shape) noexcept nogil:
    cdef double weight = slider.records[row * shape.stride]
    return weight * decay_of(slider.ages, row, slider.anchor, slider.power) if slider.ages.epochs else weight


cdef inline void add_weighted(
    const Slider* slider, double* out, const double* sums, const double* record, double weight, const double* shift,
    Shape shape, bint exact,
) noexcept nogil:
    if not exact:
        add_record(out, sums, record, weight, shift, shape)
        return
    if out != sums:
        copy(out, sums, slider.size)
    tally_row(out, shape.features, slider.problem.width, weight, record + 1, slider.scratch)


cdef inline void add_row(
    const Slider* slider, double* out, const double* sums, index row, Shape shape, bint exact,
) noexcept nogil:
    cdef const double* record = slider.records + row * shape.stride
    add_weighted(slider, out, sums, record, weight_of(slider, row, shape), slider.shift, shape, exact)


cdef void add_sums(const Slider* slider, double* total, const double* sums, bint exact) noexcept nogil:
    """Add `sums` to `total`, which a plain slider keeps in double-double: the high parts, and then the low."""
    cdef index size = slider.size, j
    cdef vec high, low
    if exact:
        copy(slider.scratch, sums, size)
        add_tally(total, slider.scratch, slider.problem.features, slider.problem.width, slider.scratch + size)
        return
    for j from 0 <= j < size by LANES:
        high, low = load(total + j), load(total + size + j)
        add_exactly(&high, &low, load(sums + j))
        normalize(&high, &low)
        store(total + j, high)
        store(total + size + j, low)


cdef inline void put_away_recent(Slider* slider, bint exact) noexcept nogil:
    add_sums(slider, slider.older, slider.recent, exact)
    clear(slider.recent, slider.size)


cdef inline void pass_row(Slider* slider, bint exact) noexcept nogil:
    slider.end += 1
    if (slider.end - slider.pivot) % SPAN == 0:
        put_away_recent(slider, exact)


cdef void choose_shift(Slider* slider, index start, Shape shape) noexcept nogil:
    """The mean is summed relative to one of the rows, so that a constant column's shift is exactly its value."""
    cdef index last = slider.pivot, first, row, j
    cdef double weight = 0
    cdef vec anchor, total
    while last >= start and weight_of(slider, last, shape) == 0:
        last -= 1
    clear(slider.shift, shape.stride)
    if last < start or not slider.problem.centered:
        return
    first = slider.latest_start = last - (last - start) // SHIFT_SHARE
    for row in range(first, last + 1):
        weight += weight_of(slider, row, shape)
    for j from 0 <= j < shape.stride by LANES:
        anchor, total = load(slider.records + last * shape.stride + j), splat(0)
        for row in range(first, last):
            total += (load(slider.records + row * shape.stride + j) - anchor) * weight_of(slider, row, shape)
        store(slider.shift + j, anchor + total * (1 / weight))


cdef inline void take_pivot(Slider* slider, index start, index pivot, Shape shape, bint exact) noexcept nogil:
    cdef index size = slider.size, spans = (pivot - start) // SPAN, row, k
    cdef double weight = 0
    slider.pivot, slider.latest_start, slider.end, slider.span = pivot, pivot, pivot + 1, -1
    if not exact:
        choose_shift(slider, start, shape)
    slider.marked = (pivot - min(slider.latest_start, slider.last_start)) // SPAN
    clear(slider.recent, size)
    clear(slider.older, 2 * size)
    for k in range(spans + 1):
        if k:
            for row in range(pivot - k * SPAN + 1, pivot - (k - 1) * SPAN + 1):
                add_row(slider, slider.recent, slider.recent, row, shape, exact)
            put_away_recent(slider, exact)
        if k >= slider.marked:
            copy(slider.marks + (k - slider.marked) * size, slider.older, size)
    for row in range(start, pivot - spans * SPAN + 1):
        weight += weight_of(slider, row, shape)
    slider.allowance = INFINITY if exact else MOST_GROWTH * (slider.older[0] + weight)
    clear(slider.older, 2 * size)


cdef inline const double* suffix_from(Slider* slider, index start, Shape shape, bint exact) noexcept nogil:
    cdef index size = slider.size, k
    cdef index span = <size_t>(slider.pivot - start) // SPAN, rest = <size_t>(slider.pivot - start) % SPAN
    cdef const double* shorter = slider.marks + (span - slider.marked) * size
    if span != slider.span:
        slider.span = span
        for k in range(rest + 1):
            add_row(slider, slider.suffixes + k * size, shorter, slider.pivot - span * SPAN - k, shape, exact)
            shorter = slider.suffixes + k * size
    return slider.suffixes + rest * size


cdef inline void slide(Slider* slider, index start, index last, double* out, Shape shape, bint exact) noexcept nogil:
    """Write the sums of the rows from `start` to `last`. Neither may be less than in the call before."""
    cdef const double* suffix
    cdef const double* record
    cdef index j
    while slider.end <= last and start <= slider.latest_start:
        record = slider.records + slider.end * shape.stride
        add_weighted(slider, slider.recent, slider.recent, record, record[0], slider.shift, shape, exact)
        slider.allowance -= record[0]
        pass_row(slider, exact)
    if start > slider.latest_start or slider.allowance < 0:
        take_pivot(slider, start, last, shape, exact)
    suffix = suffix_from(slider, start, shape, exact)
    if exact:
        copy(out, suffix, slider.size)
        add_sums(slider, out, slider.older, True)
        add_sums(slider, out, slider.recent, True)
    else:
        for j from 0 <= j < size_of(shape) by LANES:
            store(out + j, load(suffix + j) + (load(slider.older + j) + load(slider.recent + j)))
