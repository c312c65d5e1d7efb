# The tally: what is kept of rows that cannot be read again. It is the summary, in double-double.
#
# Cross-products square the condition number, and double-double squares the precision, so a tally holds
# as much as a triangular factor would. Unlike factors, tallies merge by addition: in quadratic time, and
# with no rounding to pile up, whatever the number and order of the chunks.
#
# It lives in one flat array of doubles, all zeros when empty, and is always about the means.
#
# Uses: crossovers, passes/rows, passes/summary.

cdef enum:
    ROWS_AT_ONCE = 16  # whose products are added in one sweep

cdef struct Tally:
    index features, width
    double* count  # rows of non-zero weight
    double* log_weight  # the sum of the logarithms of their weights, in the caller's units
    double* exponents  # each column, and lastly the weights, was multiplied by 2 ** this
    double* precision  # of each column of X
    Twofolds weight, means
    Twofolds products  # packed: for each column, its products with the features before it, and then its square


cdef inline index products_before(index features, index column) noexcept nogil:
    cdef index triangular = min(column, features)
    return triangular * (triangular + 1) // 2 + (column - triangular) * (features + 1)


cdef inline index square_place(const Tally* t, index column) noexcept nogil:
    return products_before(t.features, column + 1) - 1


cdef inline index tally_size(index features, index width) noexcept nogil:
    return 5 + 3 * width + features + 2 * products_before(features, width)


cdef inline Tally tally_on(const double* memory, index features, index width) noexcept nogil:
    cdef double* start = <double*>memory
    cdef double* weight = start + 3 + width + features
    return Tally(
        features, width, start, start + 1, start + 2, start + 3 + width, twofolds_on(weight, 1),
        twofolds_on(weight + 2, width), twofolds_on(weight + 2 + 2 * width, products_before(features, width)),
    )


cdef struct OuterProducts:
    Tally* tally
    Twofolds rows  # (count, width)
    const Twofold* factors
    index count, tasks


cdef inline void add_to_entries(
    const OuterProducts* o, const Twofold* scaled, index at, Twofolds sums, real* high, real* low, int count,
) noexcept nogil:
    """Add every row's share to `count` vectors or numbers, which stay in the registers that `high` and `low` are."""
    cdef int lanes = 1 if real is double else LANES, u
    cdef index i
    cdef real a, a_low, b, b_low
    for u in range(count):
        high[u], low[u] = (<real*>sums.high)[u], (<real*>sums.low)[u]
    for i in range(o.count):
        if real is double:
            a, a_low = scaled[i].high, scaled[i].low
        else:
            a, a_low = splat(scaled[i].high), splat(scaled[i].low)
        for u in range(count):
            b, b_low = (<real*>(o.rows.high + at + u * lanes))[0], (<real*>(o.rows.low + at + u * lanes))[0]
            add_product(&high[u], &low[u], a, b, a * b_low + a_low * b)
        at += o.tally.width
    for u in range(count):
        normalize(&high[u], &low[u])
        (<real*>sums.high)[u], (<real*>sums.low)[u] = high[u], low[u]


cdef inline bint any_nonzero(const OuterProducts* o, index column) noexcept nogil:
    cdef index i
    for i in range(o.count):
        if o.rows.high[i * o.tally.width + column] != 0:
            return True
    return False


cdef void add_outer_share(void* context, index task) noexcept nogil:
    cdef const OuterProducts* o = <OuterProducts*>context
    cdef Tally* t = o.tally
    cdef Twofold scaled[ROWS_AT_ONCE]
    cdef vec vectors[2][2]
    cdef double numbers[2]
    cdef Twofolds sums
    cdef index first = 0, length, j, i
    while first < t.width and not any_nonzero(o, first):  # a triangular root's rows start with zeros
        first += 1
    for j from first + task <= j < t.width by o.tasks:
        for i in range(o.count):
            scaled[i] = twofold_product(o.factors[i], twofold_at(o.rows, i * t.width + j))
        sums, length, i = twofolds_from(t.products, products_before(t.features, j)), min(j, t.features), first
        while i + 2 * LANES <= length:
            add_to_entries(o, scaled, i, twofolds_from(sums, i), &vectors[0][0], &vectors[1][0], 2)
            i += 2 * LANES
        for i in range(min(i, length), length + 1):
            add_to_entries(o, scaled, i if i < length else j, twofolds_from(sums, i), &numbers[0], &numbers[1], 1)


cdef void add_outer_products(
    Tally* t, const Twofold* factors, Twofolds rows, index count, const Threads* threads,
) noexcept nogil:
    """Add factor * row row' for up to ROWS_AT_ONCE rows, in one sweep over the products."""
    cdef OuterProducts o = OuterProducts(t, rows, factors, count, 1)
    o.tasks = tasks_for(threads, <double>SWEEP_COST * count * products_before(t.features, t.width))
    for_each(threads, add_outer_share, &o, o.tasks)


cdef Twofold move_means(Tally* t, Twofold added, Twofolds point) noexcept nogil:
    """Add that much weight at one point, by Chan, Golub and LeVeque's formula.

    The point becomes its gap from the old means. The products still lack its outer product, times what is returned.
    """
    cdef Twofold before = twofold_at(t.weight, 0), total = twofold_sum(before, added), mean, gap
    cdef bint from_point = added.high > before.high  # stepping from the heavier side keeps the step short
    cdef Twofold step = twofold_quotient(twofold_negative(before) if from_point else added, total)
    cdef index j
    for j in range(t.width):
        mean = twofold_at(t.means, j)
        gap = twofold_sum(twofold_at(point, j), twofold_negative(mean))
        put_twofold(t.means, j, twofold_mul_add(gap, step, twofold_at(point, j) if from_point else mean))
        put_twofold(point, j, gap)
    put_twofold(t.weight, 0, total)
    if before.high == 0:  # the gap from no means may be too large to square
        clear(point.high, t.width)
        clear(point.low, t.width)
    return twofold_product(before, twofold_quotient(added, total))


# A chunk's tally starts from its summary, and gets its products in one of three ways.

cdef void begin_tally(Tally* t, const Moments* summary, const double* scale) noexcept nogil:
    cdef index j
    for j in range(t.width + 1 if scale else 0):
        t.exponents[j] = ilogb(scale[j])
    t.count[0], t.weight.high[0] = summary.totals.count, summary.totals.weight
    t.log_weight[0] = summary.totals.log_weight - t.count[0] * t.exponents[t.width] * log(2)
    copy(t.precision, summary.precision, t.features)
    copy(t.means.high, summary.shift, t.width)
    copy(t.means.low, summary.offset, t.width)


cdef void tally_moments(Tally* t, const Moments* summary) noexcept nogil:
    """The cheap way, for a chunk whose rounding is harmless; see `headroom`."""
    cdef index j
    for j in range(t.width):
        copy(t.products.high + products_before(t.features, j), summary.cross + j * t.features, min(j, t.features))
        t.products.high[square_place(t, j)] = summary.squares[j]


cdef void tally_root(
    Tally* t, const double* root, index count, double factor, double* zeros, const Threads* threads,
) noexcept nogil:
    """The careful way: add factor * root' root, for a (count, width) root such as QR's."""
    cdef Twofold factors[ROWS_AT_ONCE]
    cdef index i
    for i in range(ROWS_AT_ONCE):
        factors[i] = Twofold(factor, 0)
    for i from 0 <= i < count by ROWS_AT_ONCE:
        add_outer_products(
            t, factors, Twofolds(<double*>root + i * t.width, zeros), min(<index>ROWS_AT_ONCE, count - i), threads,
        )


cdef void tally_rows(
    Tally* t, const Rows* rows, const double* scale, Block* block, Twofolds points, const Threads* threads,
) noexcept nogil:
    """The exact way, for a few rows. It finds the weight and the means too. The block is ROWS_AT_ONCE high."""
    cdef Twofold factors[ROWS_AT_ONCE]
    cdef Twofolds point
    cdef index start, count, i, j
    open_block(block)
    for start from 0 <= start < rows.count by block.height:
        read_block(block, rows, start, scale)
        count = 0
        for i in range(block.length):
            if block.weights[i] != 0:
                point = twofolds_from(points, count * t.width)
                for j in range(t.width):
                    put_twofold(point, j, Twofold(block.columns[j * block.stride + i], 0))
                factors[count] = move_means(t, Twofold(block.weights[i], 0), point)
                count += 1
        add_outer_products(t, factors, points, count, threads)


cdef double typical_size(const Tally* t, index column) noexcept nogil:
    """Return the size of a column's values, in the caller's units. Column `width` is the weights."""
    cdef double size = t.weight.high[0] / t.count[0]
    if column < t.width:
        size = sqrt(max(t.products.high[square_place(t, column)], 0.0) / t.weight.high[0])
        size = max(size, fabs(t.means.high[column]))
    return ldexp(size, -<int>t.exponents[column])


cdef void rescale_tally(Tally* t, const double* exponents) noexcept nogil:
    cdef int of_weight = <int>(exponents[t.width] - t.exponents[t.width]), own
    cdef index i, j, start
    cdef bint changes = False
    for j in range(t.width + 1):
        changes |= exponents[j] != t.exponents[j]
    if not changes:
        return
    scale_twofold(t.weight, 0, of_weight)
    for j in range(t.width):
        own, start = <int>(exponents[j] - t.exponents[j]), products_before(t.features, j)
        scale_twofold(t.means, j, own)
        for i in range(min(j, t.features)):
            scale_twofold(t.products, start + i, of_weight + own + <int>(exponents[i] - t.exponents[i]))
        scale_twofold(t.products, square_place(t, j), of_weight + 2 * own)
    copy(t.exponents, exponents, t.width + 1)


cdef void merge_tallies(Tally* t, Tally* other, double* scratch) noexcept nogil:
    """Neither may be empty. `other` is spoilt if their exponents differ. `scratch` holds 2 * width + 1."""
    cdef double* exponents = scratch
    cdef index j
    for j in range(t.width + 1):
        exponents[j] = t.exponents[j]
        if other.exponents[j] != exponents[j] and typical_size(other, j) > typical_size(t, j):
            exponents[j] = other.exponents[j]  # in the larger one's scale, only what is negligible can vanish
    rescale_tally(t, exponents)
    rescale_tally(other, exponents)
    add_twofold_multiple(t.products, Twofold(1, 0), other.products, products_before(t.features, t.width))
    copy(scratch, other.means.high, 2 * t.width)
    cdef Twofold coupling = move_means(t, twofold_at(other.weight, 0), twofolds_on(scratch, t.width))
    add_outer_products(t, &coupling, twofolds_on(scratch, t.width), 1, NULL)
    t.count[0] += other.count[0]
    t.log_weight[0] += other.log_weight[0]
    for j in range(t.features):
        t.precision[j] = max(t.precision[j], other.precision[j])


cdef void add_tally(double* values, double* other, index features, index width, double* scratch) noexcept nogil:
    """As `merge_tallies`, but either may be empty."""
    cdef Tally t = tally_on(values, features, width), addend = tally_on(other, features, width)
    if t.count[0] == 0:
        copy(values, other, tally_size(features, width))
    elif addend.count[0] != 0:
        merge_tallies(&t, &addend, scratch)


cdef inline int coarse_exponent(double value) noexcept nogil:
    """Return a multiple of 128 that brings the value near 1; zero for any ordinary value."""
    return 0 if value == 0 or 1e-38 < fabs(value) < 1e38 else -128 * (ilogb(value) // 128)


cdef void tally_row(
    double* values, index features, index width, double weight, const double* row, double* scratch,
) noexcept nogil:
    """Add one row, of any magnitude. Its weight's logarithm is not kept. `scratch` holds a tally and its merge's."""
    cdef index size = tally_size(features, width), j
    cdef Tally one = tally_on(scratch, features, width)
    if weight == 0:
        return
    clear(scratch, size)
    one.count[0], one.exponents[width] = 1, coarse_exponent(weight)
    one.weight.high[0] = times_power(weight, <int>one.exponents[width])
    for j in range(width):
        one.exponents[j] = coarse_exponent(row[j])
        one.means.high[j] = times_power(row[j], <int>one.exponents[j])
    add_tally(values, scratch, features, width, scratch + size)
