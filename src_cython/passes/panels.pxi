# Packing rows into panels, for the outer-product tile.
#
# Uses: passes/rows.

cdef struct Packing:
    # An entry becomes (x - shift[column] - row_shift[row]) * roots[row]. Any of the three may be NULL.
    const double* shift
    const double* row_shift
    const double* roots
    # If not NULL, these gain each column's float64 sum of entries times roots, and for float32 panels its squares.
    double* sums
    double* squares
    double* spare  # (LANES + 1, depth), for columns that cannot be read as vectors


cdef inline index spare_size(index depth) noexcept nogil:
    return (LANES + 1) * round_up(depth, LINE)


cdef inline void finish_square(
    vec* square, const Packing* how, bint plain, index row, index column, number* out,
) noexcept nogil:
    """Pack LANES rows of LANES columns. `plain` rows have no roots and no shifts of their own."""
    cdef vec shift = load(how.shift + column) if how.shift else splat(0), sums = splat(0), squares = splat(0), x
    cdef int i
    for i in range(LANES):
        x = square[i] - shift
        if not plain and how.row_shift:
            x = x - how.row_shift[row + i]
        if not plain and how.roots:
            x = x * how.roots[row + i]
            sums = mul_add(x, splat(how.roots[row + i]), sums)
        else:
            sums = sums + x if i else x
        if number is double:
            store(out + (row + i) * LANES, x)
        else:
            squares = mul_add(x, x, squares)
            store_singles(out + (row + i) * 2 * LANES, x)
    if how.sums:
        store(how.sums + column, load(how.sums + column) + sums)
        if number is float:
            store(how.squares + column, load(how.squares + column) + squares)


cdef inline void pack_squares(
    const item* first, const Part* part, index count, index columns, Packing how, bint plain,
    index column, number* out, Panels panels,
) noexcept nogil:
    """Either side of the part is contiguous, and is the one that the inner loop follows."""
    cdef index row_stride = part.row_stride, column_stride = part.column_stride, i, j
    cdef vec square[LANES]
    cdef int k
    panels.single = number is float
    if column_stride == sizeof(item):
        for i from 0 <= i < count by LANES:
            for j from 0 <= j < columns by LANES:
                for k in range(LANES):
                    square[k] = load_items(item_at(first + j, (i + k) * row_stride))
                finish_square(square, &how, plain, i, column + j, <number*>panel_at(&panels, column + j))
    else:
        for j from 0 <= j < columns by LANES:
            out = <number*>panel_at(&panels, column + j)
            for i from 0 <= i < count by LANES:
                for k in range(LANES):
                    square[k] = load_items(item_at(first + i, (j + k) * column_stride))
                transpose(square)
                finish_square(square, &how, plain, i, column + j, out)


cdef void pack_vectors(
    const item* first, const Part* part, index count, index columns, const Packing* how, index column, Panels* panels,
) noexcept nogil:
    """Each branch is a copy of the loops with its choices known to the compiler."""
    cdef bint plain = not (how.roots or how.row_shift)
    if panels.single and plain:
        pack_squares(first, part, count, columns, how[0], True, column, <float*>NULL, panels[0])
    elif panels.single:
        pack_squares(first, part, count, columns, how[0], False, column, <float*>NULL, panels[0])
    elif plain:
        pack_squares(first, part, count, columns, how[0], True, column, <double*>NULL, panels[0])
    else:
        pack_squares(first, part, count, columns, how[0], False, column, <double*>NULL, panels[0])


cdef inline bint reads_as_vectors(const Part* part) noexcept nogil:
    cdef index size = item_size(part.storage)
    return part.storage in (FLOAT64, FLOAT32) and (part.column_stride == size or part.row_stride == size)


cdef void pack_gathered(
    const Rows* rows, index part, index before, index start, index count, const Packing* how, index column,
    Panels* panels,
) noexcept nogil:
    """Pack LANES columns by way of `spare`: they are of several parts, of another dtype, or have too few rows.

    The first is in that `part`, which has `before` columns before it.
    """
    cdef index stride = round_up(count, LINE), done = 0, k
    cdef double* ones = how.spare + LANES * stride
    cdef double zeros[LANES]
    cdef Lookahead none = NO_LOOKAHEAD
    cdef Packing rest = how[0]
    cdef Part some
    clear(zeros, LANES)
    fill_unit_weights(ones, count)
    for k in range(part, rows.part_count):
        some = columns_between(rows.parts + k, column - before, column + LANES - before)
        if some.width:
            pack_part(&some, start, count, rows.count, zeros, ones, how.spare + done * stride, stride, &none)
        done, before = done + some.width, before + rows.parts[k].width
        if done == LANES:
            break
    clear(how.spare + done * stride, (LANES - done) * stride)
    if count % LANES and not rest.roots:  # the padding must not be shifted away from zero
        rest.roots = ones
    some = Part(<const char*>how.spare, LANES, 8, 8 * stride, FLOAT64)
    pack_vectors(how.spare, &some, round_up(count, LANES), LANES, &rest, column, panels)


cdef void pack_panels(const Rows* rows, index start, index count, const Packing* how, Panels* panels) noexcept nogil:
    """Pack `count` dense rows. Each array in `how` must be finite up to a whole panel, or a whole vector of rows."""
    cdef index column = 0, before = 0, whole, k, i
    cdef Part some
    cdef const char* first
    panels.depth = round_up(count, LANES)
    for k in range(rows.part_count):
        some = columns_between(rows.parts + k, column - before, rows.parts[k].width)
        first, before = some.data + start * some.row_stride, before + rows.parts[k].width
        whole = some.width - some.width % LANES if count % LANES == 0 and reads_as_vectors(&some) else 0
        if whole and some.storage == FLOAT64:
            pack_vectors(<const double*>first, &some, count, whole, how, column, panels)
        elif whole:
            pack_vectors(<const float*>first, &some, count, whole, how, column, panels)
        column += whole
        while column < before:
            pack_gathered(rows, k, before - rows.parts[k].width, start, count, how, column, panels)
            column += LANES
    if column % panel_width(panels.single):  # the tile reads whole panels
        for i in range(panels.depth):
            clear(panel_at(panels, column) + i * LANES, LANES // 2)
