# X coef + intercept, for rows in any layout.

cdef inline double* lay_out_product(Block* block, Arena* arena, index features, index rows) noexcept nogil:
    """Return the `sums` for `multiply_rows`."""
    lay_out_block(block, arena, features, min(rows, 128))
    return take(arena, TILE * block.stride)


cdef void multiply_rows(
    const Rows* rows, index features, const double* coef, const double* intercept, index targets,
    Part* out, double* row_means, Block* block, double* sums,
) noexcept nogil:
    """Write the (rows, targets) predictions to `out`, which is FLOAT64 or FLOAT32.

    `sums` is scratch for TILE columns of the block. It ends as NaN if any prediction was not finite,
    which a NaN or inf in X always causes. `row_means`, if not NULL, receives what centring took
    from each row.
    """
    cdef index start = 0, count, group, wide, i, j, t
    cdef vec poison = splat(0)
    cdef const char* at
    open_block(block)
    while start < rows.count:
        count = min(block.height, rows.count - start)
        block.length = round_up(count, LANES)
        pack_rows(block, rows, start, block.zeros, block.ones)
        if rows.center_each_row:
            center_each_row(block, block.roots)
            copy(row_means + start, block.roots, count)
        for group from 0 <= group < targets by TILE:
            wide = min(TILE, targets - group)
            for t in range(wide):
                clear(sums + t * block.stride, block.length)
            for j from 0 <= j < features by TILE:
                update_tile(
                    sums, wide, block.columns + j * block.stride, min(TILE, features - j), block.stride, block.length,
                    coef + group * features + j, features, take_streams(&block.ahead, TILE),
                )
            for t in range(wide):
                for i from 0 <= i < block.length by LANES:
                    poison += load(sums + t * block.stride + i) * 0.0
                at = out.data + start * out.row_stride + (group + t) * out.column_stride
                if out.storage == FLOAT64:
                    write_predictions(<double*>at, targets, sums + t * block.stride, intercept[group + t], count)
                else:
                    write_predictions(<float*>at, targets, sums + t * block.stride, intercept[group + t], count)
        start += count
    sums[0] = lane_sum(poison)


cdef inline void write_predictions(item* out, index step, const double* negated, double intercept, index count) noexcept nogil:
    cdef index i
    for i in range(count):
        out[i * step] = <item>(intercept - negated[i])
