# X coef + intercept where arithmetic is the cost: for many targets, by the outer tile, and for float32 X, in float32.
#
# The panels hold the transposed X, so their depth runs along the features.
#
# Uses: crossovers, passes/rows, passes/panels, passes/predict.

cdef double SINGLE_PRODUCT_ERROR = 2e-6  # of a row's norm times the largest coefficient; see docs/error-bounds.md

cdef enum:
    ROWS_TOGETHER = 4  # whose sums share each load of the coefficients

cdef struct ManyProducts:
    index features, targets
    const double* intercept  # NULL for zeros
    Panels coef  # for the first PANEL_DEPTH features; those for the next lie `chunk` on
    index chunk
    float* rows  # NULL, or in place of the panels: the coefficients of a few targets
    double* largest_coef  # of each target


cdef struct Strip:
    # One thread's scratch.
    index height, stride
    Panels rows
    double* sums  # (height, stride)
    double* row_sums
    double* row_squares
    double* lowest  # of each target's predictions
    double* highest
    double* zeros
    double* spare
    const char** streams


cdef inline void lay_out_many(
    ManyProducts* many, Arena* arena, index features, index targets, bint single,
) noexcept nogil:
    cdef index before = arena.used
    cdef bint few = targets < LEAST_PANEL_TARGETS
    many.features, many.targets, many.intercept = features, targets, NULL
    lay_out_panels(&many.coef, arena, 0 if few else targets, min(features, <index>PANEL_DEPTH), single)
    many.chunk = arena.used - before
    take(arena, (features - 1) // PANEL_DEPTH * many.chunk)
    many.largest_coef = take(arena, targets)
    many.rows = <float*>take(arena, targets * features // 2 + 1) if few else NULL


cdef inline void lay_out_strip(Strip* strip, Arena* arena, const ManyProducts* many) noexcept nogil:
    strip.stride = padded_stride(many.targets + 2 * LANES)
    strip.height = round_up(min(<index>MANY_STRIP_ROWS, 1 + 8 * STRIP_VALUES // strip.stride), 2 * LANES)
    lay_out_panels(&strip.rows, arena, strip.height, PANEL_DEPTH, many.coef.single)
    strip.sums, strip.spare = take(arena, strip.height * strip.stride), take(arena, spare_size(PANEL_DEPTH))
    strip.row_sums, strip.row_squares = take(arena, strip.height), take(arena, strip.height)
    strip.lowest, strip.highest = take(arena, many.targets), take(arena, many.targets)
    strip.zeros = take(arena, many.targets)
    strip.streams = <const char**>take(arena, max(strip.height, <index>PANEL_DEPTH))


cdef inline Panels coef_panels(const ManyProducts* many, index feature) noexcept nogil:
    return Panels(many.coef.values + feature // PANEL_DEPTH * many.chunk, many.coef.stride, 0, many.coef.single, 0)


cdef void pack_coefficients(ManyProducts* many, const double* coef) noexcept nogil:
    cdef double spare[(LANES + 1) * PANEL_DEPTH]
    cdef Part part = Part(<const char*>coef, many.targets, 8, 8 * many.features, FLOAT64)
    cdef Rows transposed = dense_rows(many.features, &part, 1, NULL)
    cdef Packing how = Packing(NULL, NULL, NULL, NULL, NULL, &spare[0])
    cdef Panels panels
    cdef index first, t
    for t in range(many.targets * many.features if many.rows else 0):
        many.rows[t] = <float>coef[t]
    for first from 0 <= first < (0 if many.rows else many.features) by PANEL_DEPTH:
        panels = coef_panels(many, first)
        pack_panels(&transposed, first, min(<index>PANEL_DEPTH, many.features - first), &how, &panels)
    for t in range(many.targets if many.coef.single else 0):
        many.largest_coef[t] = largest(coef + t * many.features, many.features)


cdef inline Lookahead next_chunk(const Part* X, index row, index rows, index feature, Strip* strip) noexcept nogil:
    """Return the streams of some rows' next features. Each must be contiguous, so they follow X's layout."""
    cdef bint by_rows = X.column_stride < X.row_stride
    cdef index count = rows if by_rows else min(<index>PANEL_DEPTH, X.width - feature), s
    for s in range(count):
        strip.streams[s] = X.data + (row + s * by_rows) * X.row_stride + (feature + s * (not by_rows)) * X.column_stride
    return Lookahead(strip.streams, count)


cdef void multiply_strip(
    const ManyProducts* many, const Part* X, index start, index count, Strip* strip,
) noexcept nogil:
    cdef Part part = transposed_rows(X, start, count)
    cdef Rows transposed = dense_rows(many.features, &part, 1, NULL)
    cdef Packing how = Packing(NULL, NULL, NULL, strip.row_sums, strip.row_squares, strip.spare)
    cdef Panels coef, rows = strip.rows
    cdef Lookahead ahead
    cdef const float* row
    cdef index first, later, i
    cdef bint as_it_lies = X.storage == (FLOAT32 if rows.single else FLOAT64)
    as_it_lies &= X.column_stride == item_size(X.storage) and count % LANES == 0 and X.row_stride != 0
    clear(strip.sums, count * strip.stride)
    clear(strip.row_sums, strip.height)
    clear(strip.row_squares, strip.height)
    for first from 0 <= first < many.features by PANEL_DEPTH:
        rows.depth = min(<index>PANEL_DEPTH, many.features - first)
        if as_it_lies:
            rows.values, rows.unpacked_stride = <double*>(part.data + first * X.column_stride), X.row_stride
            for i in range(count if rows.single else 0):
                row = <const float*>(<const char*>rows.values + i * X.row_stride)
                strip.row_squares[i] += single_square(row, rows.depth)
        else:
            pack_panels(&transposed, first, rows.depth, &how, &rows)
        coef, later = coef_panels(many, first), first + PANEL_DEPTH
        if later < many.features:
            ahead = next_chunk(X, start, count, later, strip)
        else:
            ahead = next_chunk(X, start + count, count, 0, strip)
        multiply_panels(&rows, 0, count, &coef, many.targets, False, 1, strip.sums, strip.stride, &ahead)


cdef inline void write_row(number* out, index step, const double* sums, index count) noexcept nogil:
    cdef index t
    for t in range(count if step == 1 else 0):
        out[t] = <number>sums[t]
    for t in range(0 if step == 1 else count):
        out[t * step] = <number>sums[t]


cdef bint singles_suffice(
    const ManyProducts* many, double row_square, const double* lowest, const double* highest,
) noexcept nogil:
    """Tell whether float32 sums erred by at most 1e-5 of each target's range. `row_square` is the greatest row's."""
    cdef double floor = many.features * FLT_MIN, error = SINGLE_PRODUCT_ERROR * sqrt(row_square + floor)
    cdef index t
    for t in range(many.targets):
        if many.largest_coef[t] and not (
            error * many.largest_coef[t] + floor <= SINGLE_TOLERANCE * (highest[t] - lowest[t]) / 2
        ):
            return False
    return True


cdef inline void multiply_rows(
    const ManyProducts* many, const Part* X, index row, int rows, index target, double* sums, double* squares,
) noexcept nogil:
    """Write the products of a few rows with one target, and the rows' squares. A float32 sum has at most 128 terms."""
    cdef singles products[ROWS_TOGETHER]
    cdef singles own[ROWS_TOGETHER]
    cdef vec totals[2 * ROWS_TOGETHER]
    cdef const float* coef = many.rows + target * many.features
    cdef const float* first = <const float*>(X.data + row * X.row_stride)
    cdef index whole = many.features - many.features % (2 * LANES), start, j
    cdef singles x
    cdef double value
    cdef int i
    for i in range(2 * rows):
        totals[i] = splat(0)
    for start from 0 <= start < whole by 128 * 2 * LANES:
        for i in range(rows):
            products[i] = own[i] = single_splat(0)
        for j from start <= j < min(whole, start + 128 * 2 * LANES) by 2 * LANES:
            for i in range(rows):
                x = (<const singles*>item_at(first + j, i * X.row_stride))[0]
                keep_in_register(x)
                products[i] = single_mul_add(x, (<const singles*>(coef + j))[0], products[i])
                own[i] = single_mul_add(x, x, own[i])
        for i in range(rows):
            totals[2 * i] += low_singles(products[i]) + high_singles(products[i])
            totals[2 * i + 1] += low_singles(own[i]) + high_singles(own[i])
    for i in range(rows):
        sums[i], squares[i] = lane_sum(totals[2 * i]), lane_sum(totals[2 * i + 1])
        for j in range(whole, many.features):
            value = item_at(first + j, i * X.row_stride)[0]
            sums[i], squares[i] = sums[i] + value * coef[j], squares[i] + value * value


cdef bint multiply_few(
    const ManyProducts* many, const Part* X, index first, index stop, const Part* out,
) noexcept nogil:
    """As `multiply_many`, for a few targets and contiguous rows of float32."""
    cdef double sums[ROWS_TOGETHER]
    cdef double squares[ROWS_TOGETHER]
    cdef double lowest[MOST_SINGLE_ROW_TARGETS]
    cdef double highest[MOST_SINGLE_ROW_TARGETS]
    cdef double row_square = 0, poison = 0
    cdef index row = first, count, i, t
    for t in range(many.targets):
        lowest[t], highest[t] = INFINITY, -INFINITY
    while row < stop:
        count = ROWS_TOGETHER if row + ROWS_TOGETHER <= stop else 1
        for t in range(many.targets):
            if count == 1:
                multiply_rows(many, X, row, 1, t, sums, squares)
            else:
                multiply_rows(many, X, row, ROWS_TOGETHER, t, sums, squares)
            for i in range(count):
                lowest[t], highest[t] = min(sums[i], lowest[t]), max(sums[i], highest[t])
                row_square, poison = max(squares[i], row_square), poison + sums[i] * 0
                sums[i] += many.intercept[t] if many.intercept else 0
            write_row(
                <float*>(out.data + (row - first) * out.row_stride + t * out.column_stride), out.row_stride // 4,
                sums, count,
            )
        row += count
    return poison == 0 and singles_suffice(many, row_square, lowest, highest)


cdef bint multiply_many(
    const ManyProducts* many, const Part* X, index first, index stop, Strip* strip, const Part* out,
) noexcept nogil:
    """As `multiply_range`. After float32 sums, also return False if their error may exceed 1e-5 of a target's range."""
    cdef index targets = many.targets, start, count, i, t
    cdef double poison = 0, row_square = 0
    cdef double* sums
    cdef const char* at
    for t in range(targets):
        strip.lowest[t], strip.highest[t], strip.zeros[t] = INFINITY, -INFINITY, 0
    for start from first <= start < stop by strip.height:
        count = min(strip.height, stop - start)
        multiply_strip(many, X, start, count, strip)
        row_square = max(row_square, largest(strip.row_squares, count))
        for i in range(count):
            sums, at = strip.sums + i * strip.stride, out.data + (start - first + i) * out.row_stride
            poison += dot(sums, strip.zeros, targets)
            for t in range(targets if many.coef.single else 0):
                strip.lowest[t], strip.highest[t] = min(sums[t], strip.lowest[t]), max(sums[t], strip.highest[t])
            add_multiple(sums, 1, many.intercept, targets if many.intercept else 0)
            if out.storage == FLOAT64:
                write_row(<double*>at, out.column_stride // 8, sums, targets)
            else:
                write_row(<float*>at, out.column_stride // 4, sums, targets)
    return poison == 0 and (not many.coef.single or singles_suffice(many, row_square, strip.lowest, strip.highest))


# Either way, in float64, for a pass.

cdef struct Multiplier:
    bint has_tiles
    Product few
    ManyProducts many
    Strip strip


cdef inline void lay_out_multiplier(
    Multiplier* m, Arena* arena, index features, index targets, index rows, bint by_rows,
) noexcept nogil:
    lay_out_product(&m.few, arena, features, targets, rows, by_rows)
    m.has_tiles = suits_many(rows, features, targets)
    if m.has_tiles:
        lay_out_many(&m.many, arena, features, targets, False)
        lay_out_strip(&m.strip, arena, &m.many)


cdef inline void set_multiplier(Multiplier* m, const double* coef, index features, index parts) noexcept nogil:
    """The features may be fewer than were laid out. The tiles take only rows that are in one part."""
    m.few.features, m.many.features, m.has_tiles = features, features, m.has_tiles and parts == 1
    if m.has_tiles:
        pack_coefficients(&m.many, coef)
    else:
        set_coefficients(&m.few, coef)


cdef inline void apply_multiplier(
    Multiplier* m, const Rows* rows, index first, index stop, const Part* out,
) noexcept nogil:
    if m.has_tiles:
        multiply_many(&m.many, rows.parts, first, stop, &m.strip, out)
    else:
        multiply_range(rows, first, stop, &m.few, out)
