# The summary: the weight sum, the means and the centred cross-products of [X y].
#
# It lives in one flat array of doubles, all zeros when empty. Without an intercept the means stay
# zero, and the cross-products are about the origin.

cdef struct Totals:
    double count  # rows of non-zero weight
    double weight  # their sum
    double log_weight  # the sum of their logarithms, for the likelihood

cdef struct Moments:
    index features, width  # columns of X, and of [X y]
    Totals* totals
    # A mean is shift + offset. Merging rounded means would lose eps * mean / sd of the cross-products.
    double* shift
    double* offset
    double* squares  # of each column about its mean: all that is kept of Y'Y
    double* precision  # of each column of X
    double* cross  # (width, stride): entry [j, i] for i < j
    # Only a piece of a wider summary has a stride other than `features`, or leaves out the first rows of `cross`.
    index stride, first_row


cdef inline index summary_size(index features, index width) noexcept nogil:
    return sizeof(Totals) // sizeof(double) + 3 * width + features + width * features


cdef inline Moments summary_on(const double* memory, index features, index width) noexcept nogil:
    cdef double* shift = <double*>memory + sizeof(Totals) // sizeof(double)
    return Moments(
        features, width, <Totals*>memory, shift, shift + width, shift + 2 * width, shift + 3 * width,
        shift + 3 * width + features, features, 0,
    )


cdef inline double cross_product(const Moments* summary, index i, index j) noexcept nogil:
    """Return entry (i, j), where at least one is a feature."""
    return summary.squares[i] if i == j else summary.cross[max(i, j) * summary.features + min(i, j)]


cdef struct Addend:
    # Rows to be merged into a summary, with products that may not yet be about their mean.
    Totals totals
    const double* shift
    const double* offset
    const double* sums  # of the shifted columns, if the products are about `shift`; NULL if they are centred
    const double* squares
    const double* precision
    const double* cross
    index cross_stride


cdef void absorb(Moments* summary, const Addend* addend, double* gap) noexcept nogil:
    """Merge by Chan, Golub and LeVeque's formula. `gap` is scratch, for the differences of the means."""
    cdef double before = summary.totals.weight, added = addend.totals.weight
    cdef double total = before + added
    cdef double share = added / total if total != 0 else 0
    cdef double coupling = before * share
    cdef index j, count
    cdef double* row
    for j in range(summary.width):
        gap[j] = (addend.shift[j] - summary.shift[j]) + (addend.offset[j] - summary.offset[j])
        # Stepping from the heavier side keeps the step, and so its rounding, within a standard deviation.
        if added > before:
            summary.shift[j] = addend.shift[j]
            summary.offset[j] = addend.offset[j] - gap[j] * (before / total)
        else:
            summary.offset[j] += gap[j] * share
        normalize(summary.shift + j, summary.offset + j)

        row, count = summary.cross + j * summary.stride, min(j, summary.features) if j >= summary.first_row else 0
        add_multiple(row, 1, addend.cross + j * addend.cross_stride, count)
        summary.squares[j] += addend.squares[j]
        if addend.sums:
            add_multiple(row, -addend.sums[j], addend.offset, count)
            summary.squares[j] -= addend.sums[j] * addend.offset[j]
        if coupling != 0:
            add_multiple(row, coupling * gap[j], gap, count)
            summary.squares[j] += coupling * gap[j] * gap[j]
    for j in range(summary.features):
        summary.precision[j] = max(summary.precision[j], addend.precision[j])
    summary.totals.count += addend.totals.count
    summary.totals.weight = total
    summary.totals.log_weight += addend.totals.log_weight


cdef void merge_summaries(Moments* summary, const Moments* other, double* gap) noexcept nogil:
    cdef Addend addend = Addend(
        other.totals[0], other.shift, other.offset, NULL, other.squares, other.precision, other.cross, other.features,
    )
    absorb(summary, &addend, gap)


cdef inline void copy_column(Moments* to, index column, const Moments* source, index source_column) noexcept nogil:
    to.shift[column], to.offset[column] = source.shift[source_column], source.offset[source_column]
    to.squares[column] = source.squares[source_column]
    copy(to.cross + column * to.features, source.cross + source_column * to.features, to.features)


cdef void pick_targets(Moments* some, const Moments* whole, const index* chosen) noexcept nogil:
    """Write the summary of X and those columns of y."""
    cdef index features = whole.features, j
    some.totals[0] = whole.totals[0]
    copy(some.precision, whole.precision, features)
    for j in range(some.width):
        copy_column(some, j, whole, j if j < features else features + chosen[j - features])


cdef bint remove_summary(Moments* summary, Moments* part, double* scratch) noexcept nogil:
    """Take away the summary of some of the rows, which is spoilt. `scratch` holds two of `width`.

    Return False unless two thirds of the weight and of each column's squares are left, so that the rounding of the
    whole is still small beside them.
    """
    cdef double* before = scratch + summary.width
    cdef bint enough = 3 * part.totals.weight <= summary.totals.weight
    cdef index j
    copy(before, summary.squares, summary.width)
    part.totals[0] = Totals(-part.totals.count, -part.totals.weight, -part.totals.log_weight)
    add_multiple(part.squares, -2, part.squares, part.width)
    add_multiple(part.cross, -2, part.cross, part.width * part.features)
    merge_summaries(summary, part, scratch)
    for j in range(summary.width):
        enough &= 3 * summary.squares[j] >= 2 * before[j]
    return enough
