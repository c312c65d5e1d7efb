# The sums of a moving window whose weights decay.
#
# The rows up to the pivot are a slider's suffixes, as for any window. But the rows since then soon outweigh those,
# and a new pivot every few half-lives would read the whole window each time. So these rows have an anchor and a shift
# of their own. Before their weight grows by MOST_GROWTH, their sums are moved to their new mean. The squares about
# the old mean are then at most MOST_GROWTH + 1 times those about the new one, which bounds the cancellation.
#
# Uses: passes/tally, solve/state, many/lanes, many/row_sums, many/ages, many/slider.

cdef enum:
    MOST_ANCHOR_LAG = 4  # epochs by which a row may be ahead of the anchor

cdef struct Decayer:
    Slider slider  # its `recent` and `older` are relative to the anchor and the shift here
    int64_t anchor
    double* shift
    bint expanding  # no row leaves the window, so the one suffix is kept in `older`


cdef inline void lay_out_decayer(
    Decayer* decayer, Arena* arena, const Problem* problem, bint exact, index travel,
) noexcept nogil:
    lay_out_slider(&decayer.slider, arena, problem, exact, travel)
    decayer.shift = take(arena, sums_stride(problem.width))


cdef inline void scale_sums(const Slider* slider, double* sums, double factor, bint exact) noexcept nogil:
    cdef Tally t
    cdef index j
    if not exact:
        for j from 0 <= j < slider.size by LANES:
            store(sums + j, keep_where_nonzero(load(sums + j) * factor, splat(factor)))  # 0 also clears an overflow
        return
    t = tally_on(sums, slider.problem.features, slider.problem.width)
    put_twofold(t.weight, 0, twofold_product(twofold_at(t.weight, 0), Twofold(factor, 0)))
    for j in range(products_before(t.features, t.width)):
        put_twofold(t.products, j, twofold_product(twofold_at(t.products, j), Twofold(factor, 0)))
    if t.weight.high[0] == 0:
        clear(sums, slider.size)


cdef inline void move_sums(
    double* out, const double* sums, const double* shift, const double* new_shift, double* scratch, Shape shape,
) noexcept nogil:
    """Write the sums about the new shift. `out` may be `sums`, and `scratch` holds two records."""
    cdef index last = (shape.features + 1) * shape.stride, i, j, at
    cdef double* steps = scratch
    cdef double* totals = scratch + shape.stride
    cdef vec step, before
    for j from 0 <= j < shape.stride by LANES:
        step = load(new_shift + j) - load(shift + j)
        store(steps + j, with_first(step, 0) if j == 0 else step)
        store(totals + j, mul_add(load(steps + j), splat(-sums[0]), load(sums + j)))
    for j from 0 <= j < shape.stride by LANES:
        step, before = load(steps + j), load(sums + j)
        store(out + j, load(totals + j))
        for i in range(1, shape.features + 1):
            at = i * shape.stride + j
            store(out + at, mul_add(step, splat(-totals[i]), mul_add(before, splat(-steps[i]), load(sums + at))))
        store(out + last + j, mul_add(-step, before + load(totals + j), load(sums + last + j)))


cdef void move_anchor(Decayer* decayer, int64_t anchor, bint exact) noexcept nogil:
    cdef Slider* slider = &decayer.slider
    cdef double factor = halved(slider.power * (anchor - decayer.anchor))
    scale_sums(slider, slider.recent, factor, exact)
    scale_sums(slider, slider.older, factor, exact)
    if not exact:
        scale_sums(slider, slider.older + slider.size, factor, False)
        slider.allowance *= factor
    decayer.anchor = anchor


cdef void move_shift(Decayer* decayer, const double* record, double weight, Shape shape) noexcept nogil:
    """Move to what the mean will be once the record has been added."""
    cdef Slider* slider = &decayer.slider
    cdef double* mean = slider.scratch + 2 * shape.stride
    cdef index j
    put_away_recent(slider, False)
    cdef double total = slider.older[0] + weight, share = weight / total
    for j in range(shape.stride):
        mean[j] = decayer.shift[j] + (slider.older[j] / total + (record[j] - decayer.shift[j]) * share)
    move_sums(slider.older, slider.older, decayer.shift, mean, slider.scratch, shape)
    clear(slider.older + slider.size, slider.size)
    copy(decayer.shift, mean, shape.stride)
    slider.allowance = MOST_GROWTH * total + weight


cdef inline void add_next_row(Decayer* decayer, Shape shape, bint exact) noexcept nogil:
    cdef Slider* slider = &decayer.slider
    cdef const double* record = slider.records + slider.end * shape.stride
    cdef double weight = record[0]
    if weight != 0:
        if slider.ages.epochs[slider.end] - decayer.anchor > MOST_ANCHOR_LAG:
            move_anchor(decayer, slider.ages.epochs[slider.end], exact)
        weight *= decay_of(slider.ages, slider.end, decayer.anchor, slider.power)
        if weight > slider.allowance and slider.problem.centered:
            move_shift(decayer, record, weight, shape)
        add_weighted(slider, slider.recent, slider.recent, record, weight, decayer.shift, shape, exact)
        slider.allowance -= weight
    pass_row(slider, exact)


cdef void take_decaying_pivot(Decayer* decayer, index start, index pivot, Shape shape, bint exact) noexcept nogil:
    cdef Slider* slider = &decayer.slider
    cdef index newest = pivot
    while newest > start and slider.records[newest * shape.stride] == 0:
        newest -= 1
    decayer.anchor = slider.anchor = slider.ages.epochs[newest]
    take_pivot(slider, start, pivot, shape, exact)
    copy(decayer.shift, slider.shift, shape.stride)
    if decayer.expanding:
        add_sums(slider, slider.older, suffix_from(slider, start, shape, exact), exact)


cdef inline void slide_decaying(
    Decayer* decayer, index start, index last, const Present* now, double* out, Shape shape, bint exact,
) noexcept nogil:
    """As `slide`. Plain sums are about `decayer.shift`."""
    cdef Slider* slider = &decayer.slider
    cdef const double* suffix
    cdef index j
    cdef vec later
    if start > slider.latest_start:
        take_decaying_pivot(decayer, start, last, shape, exact)
    while slider.end <= last:
        add_next_row(decayer, shape, exact)
    cdef double factor = to_present(now, decayer.anchor, slider.power)
    cdef double share = 0 if decayer.expanding else halved(slider.power * (decayer.anchor - slider.anchor))
    if exact:
        copy(out, slider.older, slider.size)
        add_sums(slider, out, slider.recent, True)
        if share:
            copy(slider.older + slider.size, suffix_from(slider, start, shape, True), slider.size)
            scale_sums(slider, slider.older + slider.size, share, True)
            add_sums(slider, out, slider.older + slider.size, True)
        scale_sums(slider, out, factor, True)
        out[0] = now.count
        return
    if share:
        suffix = suffix_from(slider, start, shape, False)
        move_sums(out, suffix, slider.shift, decayer.shift, slider.scratch, shape)
    for j from 0 <= j < size_of(shape) by LANES:
        later = load(slider.older + j) + load(slider.recent + j)
        store(out + j, (mul_add(load(out + j), splat(share), later) if share else later) * factor)
    j = (shape.features + 1) * shape.stride
    store(out + j, with_first(load(out + j), now.count))
