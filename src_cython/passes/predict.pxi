# X coef + intercept, straight from the rows. With so little arithmetic for each value, packing would
# cost more than it saves.
#
# Uses: crossovers, passes/rows.

cdef enum:
    FUSED_COLUMNS = 4  # added to the sums in one sweep
    MOST_TILE_PAIRS = 3  # of targets
    MOST_TILE_TARGETS = 2 * MOST_TILE_PAIRS

cdef struct Product:
    index features, targets
    double* coef  # (targets, coef_stride): each row is followed by a vector of zeros
    index coef_stride
    const double* intercept  # NULL for zeros
    double* sums  # (targets, stride), for a strip of rows
    index height, stride
    double* gathered  # (features, GATHERED_ROWS), then zeros and ones for the packing; for several targets


cdef inline void lay_out_coefficients(
    Product* product, Arena* arena, index features, index targets, index rows, bint by_rows,
) noexcept nogil:
    """With several targets, a strip is read again from the cache. X that lies `by_rows` needs no more room."""
    product.features, product.targets, product.intercept, product.height = features, targets, NULL, STRIP_ROWS
    if product.targets > 1:
        product.height = STRIP_ROWS // 4
        if by_rows:
            product.height = min(product.height, STRIP_VALUES // product.features + 1)
    product.height = round_up(min(product.height, rows), LANES)
    product.stride, product.coef_stride = padded_stride(product.height), padded_stride(product.features + LANES)
    product.coef = take(arena, product.targets * product.coef_stride)


cdef inline void lay_out_sums(Product* product, Arena* arena) noexcept nogil:
    """Threads may share the coefficients, but each needs its own of these."""
    product.sums = take(arena, product.targets * product.stride)
    product.gathered = take(arena, (product.features + 1) * (GATHERED_ROWS + 1) if product.targets > 1 else 0)


cdef inline void lay_out_product(
    Product* product, Arena* arena, index features, index targets, index rows, bint by_rows,
) noexcept nogil:
    lay_out_coefficients(product, arena, features, targets, rows, by_rows)
    lay_out_sums(product, arena)


cdef inline bint lies_by_rows(const Rows* rows) noexcept nogil:
    return rows.parts[0].row_stride > <index>sizeof(double)


cdef inline void set_coefficients(Product* product, const double* coef) noexcept nogil:
    cdef index t
    for t in range(product.targets):
        copy(product.coef + t * product.coef_stride, coef + t * product.features, product.features)
        store(product.coef + t * product.coef_stride + product.features, splat(0))


cdef inline void add_columns(
    const item* first, index column_stride, int width, const double* coef, double* sums, index count,
) noexcept nogil:
    cdef vec total
    cdef index i
    cdef int j
    for i from 0 <= i < count by LANES:
        total = load(sums + i)
        for j in range(width):
            total = mul_add(load_items(item_at(first, j * column_stride) + i), splat(coef[j]), total)
        store(sums + i, total)


cdef inline void multiply_tile(
    const item* first, index row_stride, int rows, index whole, vec last_lanes,
    const double* coef, index coef_stride, int targets, vec* sums, index ahead,
) noexcept nogil:
    """sums[t * rows + i] gets the lane products of row i with target t.

    `last_lanes` is zero where a row's last vector overruns it. Memory `ahead` bytes on is prefetched.
    """
    cdef vec x[LANES]
    cdef const item* row
    cdef index j
    cdef int i, t
    for i in range(rows):
        row = item_at(first + whole, i * row_stride)
        if ahead:
            prefetch(item_at(row, ahead))
        x[i] = keep_where_nonzero(load_items(row), last_lanes)
    for t in range(targets):
        for i in range(rows):
            sums[t * rows + i] = x[i] * load(coef + t * coef_stride + whole)
    for j from 0 <= j < whole by LANES:
        for i in range(rows):
            row = item_at(first + j, i * row_stride)
            if ahead:
                prefetch(item_at(row, ahead))
            x[i] = load_items(row)
        for t in range(targets):
            for i in range(rows):
                sums[t * rows + i] = mul_add(x[i], load(coef + t * coef_stride + j), sums[t * rows + i])


cdef inline void add_rows(
    const item* first, index row_stride, index count, index whole, vec last_lanes,
    const double* coef, int targets, double* out, const Product* product, index ahead,
) noexcept nogil:
    """For one target, or an even number of them: a tile is half a vector of rows, so two targets fill a vector."""
    cdef vec sums[LANES * MOST_TILE_PAIRS]
    cdef vec halves[2][MOST_TILE_PAIRS]
    cdef index i
    cdef int half, t
    for i from 0 <= i < count by LANES:
        if targets == 1:
            multiply_tile(item_at(first, i * row_stride), row_stride, LANES, whole, last_lanes, coef, 0, 1, sums, ahead)
            store(out + i, load(out + i) + lane_sums(sums, LANES))
            continue
        for half in range(2):
            multiply_tile(
                item_at(first, (i + half * (LANES // 2)) * row_stride), row_stride, LANES // 2, whole, last_lanes,
                coef, product.coef_stride, targets, sums, ahead,
            )
            for t in range(targets // 2):
                halves[half][t] = lane_sums(sums + t * LANES, LANES)
        for t in range(targets // 2):
            exchange(&halves[0][t], &halves[1][t], LANES // 2)
            for half in range(2):
                store(
                    out + (2 * t + half) * product.stride + i,
                    load(out + (2 * t + half) * product.stride + i) + halves[half][t],
                )


cdef inline vec column_products(const item* first, index column_stride, index width, const double* coef) noexcept nogil:
    """Return the products of one vector of rows."""
    cdef vec even = splat(0), odd = splat(0)
    cdef index j
    for j in range(width):
        even, odd = odd, mul_add(load_items(item_at(first, j * column_stride)), splat(coef[j]), even)
    return even + odd


cdef inline double row_product(const item* row, index column_stride, index width, const double* coef) noexcept nogil:
    cdef vec total = splat(0)
    cdef double even = 0, odd = 0
    cdef index whole = width - width % LANES if column_stride == sizeof(item) else 0, j
    if whole:
        for j from 0 <= j < whole by LANES:
            total = mul_add(load_items(row + j), load(coef + j), total)
        even = lane_sum(total)
    for j in range(whole, width):
        even, odd = odd, even + item_at(row, j * column_stride)[0] * coef[j]
    return even + odd


cdef void add_products(
    const item* first, const Part* part, index count, index rows_left, const double* coef, const Product* product,
) noexcept nogil:
    """Add a part's share of the predictions to the sums. `coef` starts at the part's first column."""
    cdef index width = part.width, row_stride = part.row_stride, column_stride = part.column_stride
    cdef index done = 0, whole, ahead, i, j, t
    cdef vec last_lanes = splat(0)
    cdef const double* slopes
    cdef double* sums
    if row_stride == sizeof(item):
        done = count - count % LANES
        for j from 0 <= j < width by FUSED_COLUMNS:
            for t in range(product.targets):
                slopes, sums = coef + t * product.coef_stride, product.sums + t * product.stride
                if j + FUSED_COLUMNS <= width:
                    add_columns(item_at(first, j * column_stride), column_stride, FUSED_COLUMNS, slopes + j, sums, done)
                else:
                    for i in range(j, width):
                        add_columns(item_at(first, i * column_stride), 0, 1, slopes + i, sums, done)
    elif rows_are_contiguous(part, sizeof(item)):
        done, whole = vector_rows(part, sizeof(item), count, rows_left), round_up(width, LANES) - LANES
        for j in range(LANES):
            lanes_of(last_lanes)[j] = whole + j < width
        t, ahead = 0, max(PREFETCH_BYTES, LANES * row_stride)
        while t < product.targets:
            slopes, sums, j = coef + t * product.coef_stride, product.sums + t * product.stride, product.targets - t
            if j >= MOST_TILE_TARGETS:
                add_rows(first, row_stride, done, whole, last_lanes, slopes, MOST_TILE_TARGETS, sums, product, ahead)
            elif j >= 4:
                add_rows(first, row_stride, done, whole, last_lanes, slopes, 4, sums, product, ahead)
            elif j >= 2:
                add_rows(first, row_stride, done, whole, last_lanes, slopes, 2, sums, product, ahead)
            else:
                add_rows(first, row_stride, done, whole, last_lanes, slopes, 1, sums, product, ahead)
            t, ahead = t + (min(j & ~1, MOST_TILE_TARGETS) or 1), 0  # the rows are now in cache
    for t in range(product.targets):
        slopes, sums = coef + t * product.coef_stride, product.sums + t * product.stride
        if row_stride == sizeof(item) and 0 < done < count:
            last_lanes = column_products(first + count - LANES, column_stride, width, slopes)
            for i in range(done, count):
                sums[i] += lanes_of(last_lanes)[i - count + LANES]
        else:
            for i in range(done, count):
                sums[i] += row_product(item_at(first, i * row_stride), column_stride, width, slopes)


cdef void add_gathered_products(
    const Part* part, index start, index count, index total, const double* coef, const Product* product,
) noexcept nogil:
    """Values with gaps between them are slow to read, so with several targets they are packed first."""
    cdef double* zeros = product.gathered + part.width * GATHERED_ROWS
    cdef double* ones = zeros + part.width
    cdef Part packed = Part(<const char*>product.gathered, part.width, 8, 8 * GATHERED_ROWS, FLOAT64)
    cdef Product strip = product[0]
    cdef Lookahead none = NO_LOOKAHEAD
    cdef index first, rows
    clear(zeros, part.width)
    fill_unit_weights(ones, GATHERED_ROWS)
    for first from 0 <= first < count by GATHERED_ROWS:
        rows, strip.sums = min(GATHERED_ROWS, count - first), product.sums + first
        pack_part(part, start + first, rows, total, zeros, ones, product.gathered, GATHERED_ROWS, &none)
        add_products(<const double*>product.gathered, &packed, round_up(rows, LANES), GATHERED_ROWS, coef, &strip)


cdef void add_part_products(
    const Part* part, index start, index count, index total, const double* coef, const Product* product,
) noexcept nogil:
    cdef const char* first = part.data + start * part.row_stride
    cdef index size = item_size(part.storage)
    if product.targets > 1 and part.row_stride != size and not rows_are_contiguous(part, size):
        add_gathered_products(part, start, count, total, coef, product)
    elif part.storage == FLOAT64:
        add_products(<const double*>first, part, count, total - start, coef, product)
    elif part.storage == FLOAT32:
        add_products(<const float*>first, part, count, total - start, coef, product)
    elif part.storage == INT64:
        add_products(<const int64_t*>first, part, count, total - start, coef, product)
    elif part.storage == INT32:
        add_products(<const int32_t*>first, part, count, total - start, coef, product)
    elif part.storage == INT16:
        add_products(<const int16_t*>first, part, count, total - start, coef, product)
    elif part.storage == INT8:
        add_products(<const int8_t*>first, part, count, total - start, coef, product)
    else:
        add_products(<const uint8_t*>first, part, count, total - start, coef, product)


cdef inline void write_predictions(
    item* out, index step, const double* sums, double intercept, index count,
) noexcept nogil:
    cdef index i
    for i in range(count if step == 1 else 0):
        out[i] = <item>(sums[i] + intercept)
    for i in range(0 if step == 1 else count):
        out[i * step] = <item>(sums[i] + intercept)


cdef bint multiply_range(
    const Rows* rows, index first, index stop, const Product* product, const Part* out,
) noexcept nogil:
    """Write those rows' predictions to `out`, a (rows, targets) array of FLOAT64 or FLOAT32.

    Return False if any is not finite, as it is wherever X has a NaN or inf.
    """
    cdef index height = product.height, start, count, column, i, k, t
    cdef vec poison = splat(0)
    cdef const char* at
    cdef double* sums
    cdef double intercept
    for start from first <= start < stop by height:
        count, column = min(height, stop - start), 0
        for t in range(product.targets):
            clear(product.sums + t * product.stride, round_up(count, LANES))
        for k in range(rows.part_count):
            add_part_products(rows.parts + k, start, count, rows.count, product.coef + column, product)
            column += rows.parts[k].width
        for t in range(product.targets):
            sums = product.sums + t * product.stride
            at = out.data + (start - first) * out.row_stride + t * out.column_stride
            for i from 0 <= i < count by LANES:
                poison = mul_add(load(sums + i), splat(0), poison)
            intercept = product.intercept[t] if product.intercept else 0
            if out.storage == FLOAT64:
                write_predictions(<double*>at, out.row_stride // 8, sums, intercept, count)
            else:
                write_predictions(<float*>at, out.row_stride // 4, sums, intercept, count)
    return lane_sum(poison) == 0


# CSR or CSC arrays as a user gave them. Checking each index as it is used costs far less than a pass of its own.

ctypedef fused position:
    int32_t
    int64_t

ctypedef fused stored:
    double
    float

cdef struct Unchecked:
    const char* starts
    const char* places
    const char* values
    index rows, features, entries
    bint by_rows


cdef inline bint multiply_lines(
    const Unchecked* X, const position* starts, const stored* values, const double* coef, double* out,
) noexcept nogil:
    """Add to `out`. Return False at a bad index."""
    cdef const position* places = <const position*>X.places
    cdef size_t limit = X.features if X.by_rows else X.rows
    cdef index line, at = 0, stop
    cdef double total
    for line in range(X.rows if X.by_rows else X.features):
        stop = starts[line + 1]
        if not at <= stop <= X.entries:
            return False
        if X.by_rows:
            total = out[line]
            while at < stop and <size_t>places[at] < limit:
                total += values[at] * coef[places[at]]
                at += 1
            out[line] = total
        else:
            total = coef[line]
            while at < stop and <size_t>places[at] < limit:
                out[places[at]] += values[at] * total
                at += 1
        if at < stop:
            return False
    return starts[0] == 0


cdef bint multiply_unchecked(
    const Unchecked* X, Storage indices, Storage values, const double* coef, double intercept, double* out,
) noexcept nogil:
    """Return False if the structure is broken, or a prediction is not finite."""
    cdef index i
    cdef bint sound
    clear(out, X.rows)
    if indices == INT32 and values == FLOAT64:
        sound = multiply_lines(X, <const int32_t*>X.starts, <const double*>X.values, coef, out)
    elif indices == INT32:
        sound = multiply_lines(X, <const int32_t*>X.starts, <const float*>X.values, coef, out)
    elif values == FLOAT64:
        sound = multiply_lines(X, <const int64_t*>X.starts, <const double*>X.values, coef, out)
    else:
        sound = multiply_lines(X, <const int64_t*>X.starts, <const float*>X.values, coef, out)
    for i in range(X.rows):
        out[i] += intercept
    return sound and isfinite(dot(out, out, X.rows))  # a huge prediction merely takes the general route
