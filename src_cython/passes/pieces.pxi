# One piece of a wide moments pass, so that threads can share one result instead of each filling its own.
#
# The columns of [X y] are cut into `sides` ranges. A piece is the products of one range with the features of the same
# or an earlier one, over all the rows. Every piece finds the same means for a column, so none waits for another.
#
# Uses: passes/rows, passes/summary, passes/moments, passes/dispatch.

cdef struct Piece:
    index first, stop  # the later range
    index first_feature, features  # the earlier one; for a piece on the diagonal, the features of the same one
    index width, first_row  # of its own summary, whose columns are the features and then the later range


cdef Piece piece_of(const Request* request, index sides, index later, index earlier) noexcept nogil:
    cdef index step = 2 * OUTER_PANELS * LANES
    cdef Piece piece
    piece.first = even_cut(request.width, later, sides, step)
    piece.stop = even_cut(request.width, later + 1, sides, step)
    piece.first_feature = min(even_cut(request.width, earlier, sides, step), request.features)
    piece.features = min(even_cut(request.width, earlier + 1, sides, step), request.features) - piece.first_feature
    piece.first_row = piece.features if earlier < later else 0
    piece.width = piece.first_row + piece.stop - piece.first if earlier == later or piece.features else 0
    return piece


cdef index add_parts(const Rows* rows, index first, index stop, Part* parts) noexcept nogil:
    """Write the parts of those columns, and return how many they are."""
    cdef index before = 0, count = 0, k
    for k in range(rows.part_count):
        parts[count] = columns_between(rows.parts + k, first - before, stop - before)
        before, count = before + rows.parts[k].width, count + (parts[count].width > 0)
    return count


cdef index fill_piece(
    const Request* request, const Rows* rows, const Piece* piece, double* result, double* memory,
) noexcept nogil:
    """Write the piece to a result that starts as zeros. Return the scratch's size; with no `memory`, do no more."""
    cdef Arena arena = arena_on(memory)
    cdef Run run
    cdef index width = piece.width, skipped = piece.first_row, count = piece.stop - piece.first
    cdef Part* parts = <Part*>take(&arena, (2 * rows.part_count + 1) * sizeof(Part) // sizeof(double) + 1)
    cdef double* vectors = take(&arena, summary_size(0, width) + piece.features)
    cdef double* scale = take(&arena, width + 1)
    lay_out_run(&run, &arena, piece.features, width, skipped, rows.count, request.quick)
    if not memory or not count or not width:
        return arena_size(&arena)

    cdef Moments whole = summary_on(result, request.features, request.width)
    cdef Moments own = summary_on(vectors, piece.features, width)
    cdef Rows some = rows[0]
    clear(vectors, summary_size(0, width) + piece.features)
    own.cross = whole.cross + (piece.first - skipped) * whole.features + piece.first_feature
    own.stride, own.first_row = whole.features, skipped
    some.parts, some.part_count = parts, add_parts(rows, piece.first_feature, piece.first_feature + skipped, parts)
    some.part_count += add_parts(rows, piece.first, piece.stop, parts + some.part_count)
    some.precision, some.row_shift = rows.precision + piece.first_feature, request.row_shift
    if request.scale:
        copy(scale, request.scale + piece.first_feature, skipped)
        copy(scale + skipped, request.scale + piece.first, count)
        scale[width] = request.scale[request.width]
    if request.quick and not skipped:
        run.excess = excess_in(result, request.features, request.width) + piece.first
    add_moments(&own, &some, request.centered, scale if request.scale else NULL, &run)
    if not skipped:
        copy(whole.shift + piece.first, own.shift, count)
        copy(whole.offset + piece.first, own.offset, count)
        copy(whole.squares + piece.first, own.squares, count)
        copy(whole.precision + piece.first_feature, own.precision, piece.features)
    if piece.first == 0:
        whole.totals[0] = own.totals[0]
    return arena_size(&arena)
