# The gradient pass in plain float64. Its trials and results are those of gradient.pxi.
#
# A strip of rows is multiplied by the coefficients, and then, while it is in cache, its transpose by the residuals.
# Nothing is shifted, and the trials' low parts are ignored; `solve/refine.pxi` allows for both.
#
# Uses: crossovers, passes/rows, passes/gradient, passes/predict_many.

cdef struct QuickGradient:
    Block block  # holds the weights, and a few trials' responses
    Multiplier forward, backward
    double* coef  # (trials, features)
    double* residuals  # (trials, rows of the strip)
    double* products  # (trials, features), padded


cdef inline void lay_out_quick_gradient(
    QuickGradient* work, Arena* arena, index features, index rows, index trials, bint by_rows,
) noexcept nogil:
    cdef index height = min(rows, <index>MOST_GRADIENT_STRIP)  # the room must not shrink as the features grow
    lay_out_block(&work.block, arena, min(trials, <index>LINE), height)
    cdef bint tiled = suits_many(height, features, trials)
    cdef index wanted = TILED_GRADIENT_STRIP if tiled else gradient_strip(features, by_rows)
    work.block.height = min(work.block.height, round_up(wanted, LANES))
    lay_out_multiplier(&work.forward, arena, features, trials, height, False)
    lay_out_multiplier(&work.backward, arena, height, trials, features, False)
    work.coef, work.residuals = take(arena, trials * features), take(arena, trials * height)
    work.products = take(arena, trials * features)


cdef inline index parts_of_features(const Rows* rows, index features) noexcept nogil:
    """Return how many of the parts are X's, or -1 if one holds columns of both X and y. This pass cannot read that."""
    cdef index count = 0, column = 0
    while column < features and count < rows.part_count:
        column, count = column + rows.parts[count].width, count + 1
    return count if column == features else -1


cdef index read_responses(Block* block, const Rows* rows, const Trials* trials, index t, index start) noexcept nogil:
    """Read trial t's into the block, with those of the next few trials that lie beside it. Return how many."""
    cdef Lookahead none = NO_LOOKAHEAD
    cdef index column = trials.responses[t], count = 1, k = 0
    if column < 0:
        clear(block.columns, block.length)
        return 1
    while count < min(block.width, trials.count - t) and trials.responses[t + count] == column + count:
        count += 1
    while column >= rows.parts[k].width:
        column, k = column - rows.parts[k].width, k + 1
    cdef Part part = columns_between(rows.parts + k, column, column + count)
    cdef index height = min(block.height, rows.count - start)
    pack_part(&part, start, height, rows.count, block.zeros, block.ones, block.columns, block.stride, &none)
    return part.width


cdef void weigh_residuals(
    QuickGradient* work, double* residuals, double* values, index count, double intercept, double* sums, index low,
) noexcept nogil:
    """Turn the response into `residuals`, and the fitted `values` into weighted ones.

    Add 1'Wr and r'Wr to `sums`, whose low parts lie `low` on.
    """
    cdef const double* weights = work.block.weights
    cdef index i
    for i in range(count):
        residuals[i] = (residuals[i] - intercept) - values[i]
        residuals[i] = residuals[i] if weights[i] != 0 else 0  # junk in a row of zero weight may have overflowed
        values[i] = weights[i] * residuals[i]
    add_exactly(sums, sums + low, dot(values, work.block.ones, count))
    add_exactly(sums + 1, sums + 1 + low, dot(values, residuals, count))


cdef void add_quick_gradients(
    double* results, const Rows* rows, index features, const Trials* trials, bint only_squares, QuickGradient* work,
) noexcept nogil:
    cdef Block* block = &work.block
    cdef index size = gradient_size(features), start, count, column, k, t, first = 0, held = 0
    cdef Part transposed, out
    cdef Rows X = rows[0], strip
    cdef const Part* part
    cdef double* sums
    cdef double* response
    X.part_count = parts_of_features(rows, features)
    open_block(block)
    for t in range(trials.count):
        copy(work.coef + t * features, trials.fits + t * trial_size(features), features)
    set_multiplier(&work.forward, work.coef, features, X.part_count)
    for start from 0 <= start < rows.count by block.height:
        count, column = min(block.height, rows.count - start), 0
        read_weights(block, rows, start)
        out = Part(<char*>work.residuals, trials.count, 8, 8 * count, FLOAT64)
        apply_multiplier(&work.forward, &X, start, start + count, &out)
        for t in range(trials.count):
            if t in (0, first + held):
                first, held = t, read_responses(block, rows, trials, t, start)
            response = block.columns + (t - first) * block.stride
            weigh_residuals(
                work, response, work.residuals + t * count, count, trials.fits[t * trial_size(features) + features],
                results + t * size + features, features + 2,
            )
            if trials.outputs:
                copy(trials.outputs + t * trials.output_stride + start, response, count)
        if only_squares:
            continue
        set_multiplier(&work.backward, work.residuals, count, X.part_count)
        for k in range(X.part_count):
            part = rows.parts + k
            transposed = transposed_rows(part, start, count)
            strip = dense_rows(part.width, &transposed, 1, NULL)
            out = Part(<char*>(work.products + column), trials.count, 8, 8 * features, FLOAT64)
            apply_multiplier(&work.backward, &strip, 0, part.width, &out)
            column += part.width
        for t in range(trials.count):
            sums = results + t * size
            add_all_exactly(sums, sums + features + 2, work.products + t * features, features)
