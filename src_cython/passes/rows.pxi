# Reading [X y] where it lies, a block of rows at a time.
#
# Layouts and dtypes end here. Every pass sees the same thing: float64 columns in
# cache, padded with rows of zero weight to a whole number of vectors.

cdef enum Storage:
    FLOAT64, FLOAT32, INT64, INT32, UINT8, INT16, INT8

ctypedef fused item:
    double
    float
    int64_t
    int32_t
    uint8_t
    int16_t
    int8_t

cdef struct Part:
    # Adjacent columns of one dtype. An array is one part, and a data frame one for each column.
    const char* data
    index width
    index row_stride, column_stride  # in bytes
    Storage storage

cdef struct Compressed:
    # X in CSR form, with no column twice in a row.
    const int64_t* starts
    const int32_t* columns
    const double* values

cdef struct Rows:
    index count
    const Part* parts  # of X and then of y; of y alone if X is sparse
    index part_count
    Compressed sparse  # `starts` is NULL if X is dense
    Part weights  # `data` is NULL if there are none
    const double* precision  # of each column of X: the epsilon of the dtype that it was stored in
    bint omit_nan  # give rows with a NaN zero weight
    const double* row_shift  # NULL, or a number to take from each row; a request sets this

cdef struct Block:
    index width  # columns of [X y]
    index height, stride  # most rows; distance between columns
    index length  # rows now held, with their padding
    double* roots  # square roots of the weights: the intercept's column, just before `columns`
    double* columns
    double* weights
    double* ones
    double* zeros
    Lookahead ahead  # where the next block lies
    const char** streams


cdef inline Rows dense_rows(index count, const Part* parts, index part_count, const double* precision) noexcept nogil:
    """Return rows with no weights."""
    cdef Rows rows
    memset(&rows, 0, sizeof(Rows))
    rows.count, rows.parts, rows.part_count, rows.precision = count, parts, part_count, precision
    return rows


cdef inline const double* fill_precision(double* precision, const Part* X) noexcept nogil:
    cdef index j
    for j in range(X.width):
        precision[j] = FLT_EPSILON if X.storage == FLOAT32 else DBL_EPSILON
    return precision


cdef inline index item_size(Storage storage) noexcept nogil:
    return 8 if storage in (FLOAT64, INT64) else 4 if storage in (FLOAT32, INT32) else 2 if storage == INT16 else 1


cdef inline Part columns_between(const Part* part, index first, index stop) noexcept nogil:
    """Return those of the part's columns, which may be none."""
    cdef Part some = part[0]
    first = max(first, 0)
    some.data, some.width = part.data + first * part.column_stride, max(0, min(stop, part.width) - first)
    return some


cdef inline Part transposed_rows(const Part* part, index start, index count) noexcept nogil:
    return Part(part.data + start * part.row_stride, count, part.column_stride, part.row_stride, part.storage)


cdef inline Rows rows_between(const Rows* rows, index start, index stop, Part* parts) noexcept nogil:
    """Return some of the dense rows. `parts` is room for theirs."""
    cdef Rows some = rows[0]
    cdef index k
    some.count, some.parts = stop - start, parts
    for k in range(rows.part_count):
        parts[k] = rows.parts[k]
        parts[k].data += start * parts[k].row_stride
    if some.weights.data:
        some.weights.data += start * some.weights.row_stride
    return some


cdef inline void lay_out_block(Block* block, Arena* arena, index width, index height) noexcept nogil:
    block.width = width
    block.height = round_up(max(height, 1), LANES)
    block.stride = padded_stride(block.height)
    block.length = 0
    block.roots = take(arena, (width + 1) * block.stride)
    block.columns = block.roots + block.stride
    block.weights = take(arena, block.height)
    block.ones = take(arena, block.height)
    block.zeros = take(arena, width + 1)
    block.streams = <const char**>take(arena, 2 * width + 2)


cdef inline void open_block(Block* block) noexcept nogil:
    fill_unit_weights(block.ones, block.height)
    clear(block.zeros, block.width + 1)


cdef inline vec load_items(const item* items) noexcept nogil:
    if item is double:
        return load(items)
    elif item is float:
        return widen(items)
    else:
        return convert(items)


cdef inline const item* item_at(const item* first, index offset_bytes) noexcept nogil:
    return <const item*>(<const char*>first + offset_bytes)


cdef inline bint rows_are_contiguous(const Part* part, index size) noexcept nogil:
    return part.column_stride == size and part.width > 1 and part.row_stride > 0


cdef inline index vector_rows(const Part* part, index size, index count, index rows_left) noexcept nogil:
    """Return how many contiguous rows may be read in whole vectors, LANES rows at a time.

    The last vector of a row runs on into the next rows, and the final rows have none to run into.
    """
    cdef index overrun = (round_up(part.width, LANES) - part.width) * size
    while count > 0 and (rows_left - count) * part.row_stride < overrun:
        count -= 1
    return count - count % LANES


cdef inline void pack_square(
    const item* first, index row_stride, int width, const double* shift, vec root, double* out, index stride,
) noexcept nogil:
    cdef vec square[LANES]
    cdef int i
    for i in range(LANES):
        square[i] = load_items(item_at(first, i * row_stride))
    transpose(square)
    for i in range(LANES):
        if i < width:
            store(out + i * stride, (square[i] - shift[i]) * root)


cdef void pack_items(
    const item* first, const Part* part, index count, index rows_left,
    const double* shift, const double* roots, double* out, index stride, Lookahead* ahead,
) noexcept nogil:
    """out[j][i] = (x[i, j] - shift[j]) * roots[i]. `rows_left` rows exist from `first` on."""
    cdef index width = part.width, row_stride = part.row_stride, column_stride = part.column_stride
    cdef index whole = width - width % LANES
    cdef index done = 0, i, j
    cdef const item* at
    cdef vec center
    cdef Lookahead share
    if row_stride == sizeof(item):
        done = count - count % LANES
        for j in range(width):
            at = item_at(first, j * column_stride)
            center, share = splat(shift[j]), take_streams(ahead, 1)
            for i from 0 <= i < done by LANES:
                prefetch_step(share, i)
                store(out + j * stride + i, (load_items(at + i) - center) * load(roots + i))
    elif rows_are_contiguous(part, sizeof(item)):
        done = vector_rows(part, sizeof(item), count, rows_left)
        share = take_streams(ahead, width)
        for i from 0 <= i < done by LANES:
            prefetch_step(share, i)
            at = item_at(first, i * row_stride)
            for j from 0 <= j < whole by LANES:
                pack_square(at + j, row_stride, LANES, shift + j, load(roots + i), out + j * stride + i, stride)
            if whole < width:
                pack_square(
                    at + whole, row_stride, width - whole, shift + whole, load(roots + i),
                    out + whole * stride + i, stride,
                )
    if done < round_up(count, LANES):
        for j in range(width):
            at = item_at(first, j * column_stride)
            store(out + j * stride + round_up(count, LANES) - LANES, splat(0))
            for i in range(done, count):
                out[j * stride + i] = (item_at(at, i * row_stride)[0] - shift[j]) * roots[i]


cdef void pack_part(
    const Part* part, index start, index count, index total,
    const double* shift, const double* roots, double* out, index stride, Lookahead* ahead,
) noexcept nogil:
    cdef const char* first = part.data + start * part.row_stride
    cdef index left = total - start
    if part.storage == FLOAT64:
        pack_items(<const double*>first, part, count, left, shift, roots, out, stride, ahead)
    elif part.storage == FLOAT32:
        pack_items(<const float*>first, part, count, left, shift, roots, out, stride, ahead)
    elif part.storage == INT64:
        pack_items(<const int64_t*>first, part, count, left, shift, roots, out, stride, ahead)
    elif part.storage == INT32:
        pack_items(<const int32_t*>first, part, count, left, shift, roots, out, stride, ahead)
    elif part.storage == INT16:
        pack_items(<const int16_t*>first, part, count, left, shift, roots, out, stride, ahead)
    elif part.storage == INT8:
        pack_items(<const int8_t*>first, part, count, left, shift, roots, out, stride, ahead)
    else:
        pack_items(<const uint8_t*>first, part, count, left, shift, roots, out, stride, ahead)


cdef inline void look_ahead(Block* block, const Part* part, index start) noexcept nogil:
    """Queue a part's rows from `start` as streams, each as long as a packed column."""
    cdef index span = block.height * sizeof(double)
    cdef index count = 0, step = span, s
    if 0 < part.row_stride <= <index>sizeof(double):
        count, step = part.width, part.column_stride
    elif 0 < part.row_stride <= 2 * part.width * <index>sizeof(double):
        count = (part.row_stride + sizeof(double) - 1) // sizeof(double)
    for s in range(count):
        block.streams[block.ahead.count + s] = part.data + start * part.row_stride + s * step
    block.ahead.count += count


cdef inline void queue_rows(Block* block, const Rows* rows, index start) noexcept nogil:
    cdef index k
    block.ahead = Lookahead(block.streams, 0)
    if start < rows.count:
        for k in range(rows.part_count):
            look_ahead(block, rows.parts + k, start)
        if rows.weights.data:
            look_ahead(block, &rows.weights, start)


cdef void pack_rows(
    Block* block, const Rows* rows, index start, const double* shift, const double* roots,
) noexcept nogil:
    cdef index count = min(block.height, rows.count - start)
    cdef index column = 0, k
    cdef Lookahead share
    queue_rows(block, rows, start + count)
    # Memory is fastest when asked steadily. Packing is much of a narrow block's time, so it takes a share.
    share = take_streams(&block.ahead, block.ahead.count * max(0, 18 - block.width) // 26)
    for k in range(rows.part_count):
        pack_part(
            rows.parts + k, start, count, rows.count, shift + column, roots,
            block.columns + column * block.stride, block.stride, &share,
        )
        column += rows.parts[k].width


cdef inline void fill_unit_weights(double* weights, index count) noexcept nogil:
    cdef index i
    for i from 0 <= i < count by LANES:
        store(weights + i, splat(1))
    for i in range(count, round_up(count, LANES)):
        weights[i] = 0


cdef inline void read_weights(Block* block, const Rows* rows, index start) noexcept nogil:
    cdef index count = min(block.height, rows.count - start)
    block.length = round_up(count, LANES)
    cdef Lookahead none = NO_LOOKAHEAD
    if rows.weights.data:
        pack_part(&rows.weights, start, count, rows.count, block.zeros, block.ones, block.weights, 0, &none)
    else:
        fill_unit_weights(block.weights, count)


cdef inline void take_roots(Block* block, const Rows* rows, const double* scale) noexcept nogil:
    """A negative weight becomes a NaN here, and is then noticed like any other."""
    cdef index i
    if rows.weights.data or scale:
        for i from 0 <= i < block.length by LANES:
            store(block.roots + i, vector_sqrt(load(block.weights + i)))
    else:
        for i from 0 <= i < block.length by LANES:
            store(block.roots + i, load(block.weights + i))


cdef void screen_block(Block* block, bint omit_nan, const double* scale) noexcept nogil:
    """Zero the rows that do not count, so that junk in them can do no harm, and rescale the rest."""
    cdef index i, j
    cdef vec weight
    cdef double* at
    for i from 0 <= i < block.length by LANES:
        weight = load(block.weights + i)
        if omit_nan:
            weight = zero_where_nan(weight, weight)
            for j in range(block.width):
                weight = zero_where_nan(weight, load(block.columns + j * block.stride + i))
        for j in range(block.width):
            at = block.columns + j * block.stride + i
            store(at, keep_where_nonzero(load(at), weight) * (scale[j] if scale else 1.0))
        store(block.weights + i, weight * (scale[block.width] if scale else 1.0))


cdef void read_block(Block* block, const Rows* rows, index start, const double* scale) noexcept nogil:
    """Fill the block with plain values. `scale` has a power of two for each column and one for the weights."""
    cdef index count = min(block.height, rows.count - start), j
    read_weights(block, rows, start)
    pack_rows(block, rows, start, block.zeros, block.ones)
    if rows.omit_nan or scale:
        screen_block(block, rows.omit_nan, scale)
    for j in range(block.width if rows.row_shift else 0):
        add_multiple(block.columns + j * block.stride, -1, rows.row_shift + start, count)
    take_roots(block, rows, scale)


cdef void shift_block(Block* block, const double* shift) noexcept nogil:
    """Turn plain values into (x - shift) * root."""
    cdef index i, j
    cdef double* column
    cdef vec center
    for j in range(block.width):
        column, center = block.columns + j * block.stride, splat(shift[j])
        for i from 0 <= i < block.length by LANES:
            store(column + i, (load(column + i) - center) * load(block.roots + i))


cdef void read_shifted_block(
    Block* block, const Rows* rows, index start, const double* scale, const double* shift,
) noexcept nogil:
    """`read_block` and then `shift_block`; in one sweep where the rows need no screening."""
    if rows.omit_nan or scale or rows.row_shift:
        read_block(block, rows, start, scale)
        shift_block(block, shift)
    else:
        read_weights(block, rows, start)
        take_roots(block, rows, NULL)
        pack_rows(block, rows, start, shift, block.roots)
