# Mending a window's intercept, where only that is in doubt because it is small beside the means.
#
# Let r be the residuals of a nearby *reference* fit, found in double-double. The intercept is linear in y, so it is
# the reference's plus sum(w r) / sum(w) - v' sum(w r (x - mean)), where v = inverse(G) mean. The lanes' errors then
# act only on the difference between the two fits. The sums are kept in double-double, and follow the window.
#
# Uses: solve/state, many/results, many/lanes, many/row_sums, many/ages, many/slider.

cdef enum:
    LEAST_MENDED_ROWS = 512  # a longer window takes a new reference only if it has moved enough since the last
    MENDED_ROWS_PER_WINDOW = 32

cdef struct Mender:
    # For one target. The arrays are laid out as the start of a record.
    index start, end, last_renewal
    int64_t anchor
    double intercept, residual_squares
    double* slopes
    double* shift
    double* high  # the sums of w r z, for z = [1, x - shift]
    double* low
    double* squares  # like `residual_squares`, these keep the rows that have left, to bound any trace of them


cdef inline Mender* lay_out_menders(Arena* arena, const Problem* problem) noexcept nogil:
    cdef Mender* menders = <Mender*>take(arena, problem.targets * sizeof(Mender) // sizeof(double))
    cdef index length = sums_stride(problem.features), t
    cdef double* arrays = take(arena, 5 * length * problem.targets)
    for t in range(problem.targets if arena.base else 0):
        menders[t].slopes, menders[t].shift, menders[t].high = arrays, arrays + length, arrays + 2 * length
        menders[t].low, menders[t].squares, arrays = arrays + 3 * length, arrays + 4 * length, arrays + 5 * length
    return menders


cdef void add_residuals(
    Mender* m, const Slider* source, Shape shape, index y, index start, index stop, double sign,
) noexcept nogil:
    cdef index length = sums_stride(shape.features), row, j
    cdef const double* record
    cdef double weight, residual, rest
    cdef vec z, high, low
    for row in range(start, stop):
        record = source.records + row * shape.stride
        weight = record[0] * decay_of(source.ages, row, m.anchor, 1) if source.ages.epochs else record[0]
        if weight == 0:
            continue
        residual, rest = record[y], 0
        add_exactly(&residual, &rest, -m.intercept)
        for j in range(1, 1 + shape.features):
            add_product(&residual, &rest, -m.slopes[j], record[j], 0.0)
        residual += rest
        if sign > 0:
            m.residual_squares += weight * residual * residual
        for j from 0 <= j < length by LANES:
            z, high, low = load(record + j) - load(m.shift + j), load(m.high + j), load(m.low + j)
            if j == 0:
                z = with_first(z, 1)
            add_exactly(&high, &low, z * (sign * weight * residual))
            store(m.high + j, high)
            store(m.low + j, low)
            if sign > 0:
                store(m.squares + j, mul_add(z, z * weight, load(m.squares + j)))


cdef inline void renew_reference(
    Mender* m, const Lanes* lanes, int lane, const double* coef, double intercept, index p, index start,
) noexcept nogil:
    cdef index j
    clear(m.slopes, 5 * sums_stride(p))
    copy(m.slopes + 1, coef, p)
    for j in range(p):
        m.shift[1 + j] = lanes_of(lanes.means[j])[lane]
    m.intercept, m.residual_squares, m.start, m.end = intercept, 0, start, start


cdef bint mend_intercept(
    Batch* batch, Mender* m, const Slider* source, const Lanes* lanes, int lane, index target, index start, index last,
    const Present* now,
) noexcept nogil:
    """Return False, and change nothing, if the intercept would still be in doubt."""
    cdef Shape shape = shape_of(&batch.problem)
    cdef index p = shape.features, y = 1 + p + batch.problem.chosen[target], j
    cdef index slot = slot_of(batch, lanes.places[lane], target)
    cdef const double* coef = batch.results.coef + slot * p
    cdef double weight = lanes_of(lanes.sums[0])[lane], gain = lanes_of(lanes.intercept_gain[0])[lane]
    cdef double factor, total, step, drift, error, mean
    cdef bint renew = 2 * start - m.start >= m.end  # catching up would read more rows than the window has
    while True:
        if renew:
            if last - start > max(LEAST_MENDED_ROWS, MENDED_ROWS_PER_WINDOW * (last - m.last_renewal)):
                return False
            m.last_renewal = last
            renew_reference(m, lanes, lane, coef, batch.results.intercept[slot], p, start)
        if now and now.epoch != m.anchor:
            factor, m.anchor = halved(now.epoch - m.anchor), now.epoch
            m.residual_squares *= factor
            for j in range(3 * sums_stride(p)):  # `high`, `low` and `squares` are adjacent
                m.high[j] *= factor
        add_residuals(m, source, shape, y, m.start, start, -1)
        add_residuals(m, source, shape, y, m.end, last + 1, 1)
        m.start, m.end, factor = start, last + 1, to_present(now, now.epoch, 1) if now else 1
        total = (m.high[0] + m.low[0]) * factor
        step, drift = total / weight, total * total / weight
        for j in range(1, 1 + p):
            mean = lanes_of(lanes.means[j - 1])[lane]
            step -= lanes_of(lanes.origin_step[j - 1])[lane] * (
                (m.high[j] + m.low[j]) * factor - (mean - m.shift[j]) * total
            )
            drift += (coef[j - 1] - m.slopes[j]) ** 2 * m.squares[j] * factor
        # The lanes' rounding acts on the drift from the reference. The residuals and the means are each rounded once.
        error = drift * lanes.rounding**2 + (m.residual_squares * factor + gain * total * total / 4) * DBL_EPSILON**2
        if gain * error < ((m.intercept + step) ** 2 + lanes_of(lanes.floors[target])[lane]) * COEF_TOLERANCE**2:
            batch.results.intercept[slot] = m.intercept + step
            return True
        if renew:
            return False
        renew = True
