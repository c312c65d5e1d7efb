# X coef + intercept for a few targets, straight from the rows. With so little arithmetic for each
# value, packing would cost more than it saves. Many targets are a job for BLAS.

cdef enum:
    STRIP_ROWS = 2048  # of sums held at a time
    FUSED_COLUMNS = 4
    PREFETCH_BYTES = 4096

cdef struct Product:
    index features, targets
    const double* coef  # (targets, features)
    const double* intercept
    double* sums  # scratch: (targets, STRIP_ROWS), or fewer rows if there are no more
    index stride  # of `sums`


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


cdef inline vec row_products(
    const item* first, index row_stride, index whole, const double* coef, vec last_coef, vec last_lanes,
) noexcept nogil:
    """Return the products with LANES rows. `last_lanes` is zero where a row's last vector overruns it."""
    cdef index ahead = max(PREFETCH_BYTES, LANES * row_stride), j
    cdef vec sums[LANES]
    cdef const item* row
    cdef int i
    for i in range(LANES):
        row = item_at(first + whole, i * row_stride)
        prefetch(item_at(row, ahead))
        sums[i] = keep_where_nonzero(load_items(row), last_lanes) * last_coef
    for j from 0 <= j < whole by LANES:
        for i in range(LANES):
            row = item_at(first + j, i * row_stride)
            prefetch(item_at(row, ahead))
            sums[i] = mul_add(load_items(row), load(coef + j), sums[i])
    return lane_sums(sums, LANES)


cdef void add_products(
    const item* first, const Part* part, index count, index rows_left, const double* coef, const Product* product,
) noexcept nogil:
    """Add a part's share of the predictions to the sums. `coef` starts at the part's first column."""
    cdef index width = part.width, row_stride = part.row_stride, column_stride = part.column_stride
    cdef index done = 0, whole, i, j, t
    cdef vec last_coef, last_lanes
    cdef const double* slopes
    cdef double* sums
    if row_stride == sizeof(item):
        done = count - count % LANES
        for j from 0 <= j < width by FUSED_COLUMNS:
            for t in range(product.targets):
                slopes, sums = coef + t * product.features, product.sums + t * product.stride
                if j + FUSED_COLUMNS <= width:
                    add_columns(item_at(first, j * column_stride), column_stride, FUSED_COLUMNS, slopes + j, sums, done)
                else:
                    for i in range(j, width):
                        add_columns(item_at(first, i * column_stride), 0, 1, slopes + i, sums, done)
    elif rows_are_contiguous(part, sizeof(item)):
        done, whole = vector_rows(part, sizeof(item), count, rows_left), round_up(width, LANES) - LANES
        for t in range(product.targets):
            slopes, sums = coef + t * product.features, product.sums + t * product.stride
            for j in range(LANES):
                lanes_of(last_lanes)[j] = whole + j < width
                lanes_of(last_coef)[j] = slopes[whole + j] if whole + j < width else 0
            for i from 0 <= i < done by LANES:
                store(sums + i, load(sums + i) + row_products(
                    item_at(first, i * row_stride), row_stride, whole, slopes, last_coef, last_lanes,
                ))
    for t in range(product.targets):
        slopes, sums = coef + t * product.features, product.sums + t * product.stride
        for i in range(done, count):
            for j in range(width):
                sums[i] += item_at(first, i * row_stride + j * column_stride)[0] * slopes[j]


cdef void add_part_products(
    const Part* part, index start, index count, index total, const double* coef, const Product* product,
) noexcept nogil:
    cdef const char* first = part.data + start * part.row_stride
    if part.storage == FLOAT64:
        add_products(<const double*>first, part, count, total - start, coef, product)
    elif part.storage == FLOAT32:
        add_products(<const float*>first, part, count, total - start, coef, product)
    elif part.storage == INT64:
        add_products(<const int64_t*>first, part, count, total - start, coef, product)
    elif part.storage == INT32:
        add_products(<const int32_t*>first, part, count, total - start, coef, product)
    else:
        add_products(<const uint8_t*>first, part, count, total - start, coef, product)


cdef inline void write_predictions(
    item* out, index step, const double* sums, double intercept, index count,
) noexcept nogil:
    cdef index i
    for i in range(count):
        out[i * step] = <item>(sums[i] + intercept)


cdef bint multiply_rows(const Rows* rows, const Product* product, const Part* out) noexcept nogil:
    """Write the predictions to `out`, a C-ordered (rows, targets) array of FLOAT64 or FLOAT32.

    Return False if any is not finite, as it is wherever X has a NaN or inf.
    """
    # Rows are read once for each target, so a strip of them must stay in cache.
    cdef index height = product.stride, start, count, column, i, k, t
    cdef vec poison = splat(0)
    cdef const char* at
    cdef double* sums
    if product.targets > 1 and rows.parts[0].row_stride > <index>sizeof(double):
        height = min(height, round_up(16384 // product.features + 1, LANES))
    for start from 0 <= start < rows.count by height:
        count, column = min(height, rows.count - start), 0
        for t in range(product.targets):
            clear(product.sums + t * product.stride, round_up(count, LANES))
        for k in range(rows.part_count):
            add_part_products(rows.parts + k, start, count, rows.count, product.coef + column, product)
            column += rows.parts[k].width
        for t in range(product.targets):
            sums, at = product.sums + t * product.stride, out.data + start * out.row_stride + t * out.column_stride
            for i from 0 <= i < count by LANES:
                poison = mul_add(load(sums + i), splat(0), poison)
            if out.storage == FLOAT64:
                write_predictions(<double*>at, product.targets, sums, product.intercept[t], count)
            else:
                write_predictions(<float*>at, product.targets, sums, product.intercept[t], count)
    return lane_sum(poison) == 0
