# A pass as data. Each is a reduction over rows: its result starts as zeros, takes rows in any number
# of calls, and merges with another result. A driver needs to know nothing else.
#
# MULTIPLY has an empty result. Like GRADIENT, it writes a value for each row and trial: the row times the trial's fit.
#
# Uses: crossovers, passes/rows, passes/summary, passes/moments, passes/extents, passes/factor, passes/gradient,
#   passes/sparse, passes/products, passes/predict, passes/predict_many, passes/quick_gradient.

cpdef enum PassKind:
    MOMENTS, EXTENTS, FACTOR, GRADIENT, SPREADS, PRODUCT, MULTIPLY

cdef struct Request:
    PassKind kind
    index features, width
    bint centered
    bint quick  # float32 will do for MOMENTS, or float64 for GRADIENT. Sparse rows and tallies do better anyway
    bint only_squares  # GRADIENT may leave out X'Wr
    const double* row_shift  # NULL, or a number to take from each dense row: the dual form's rows are the features
    const double* scale  # NULL, or a power of two for each column and a power of four for the weights
    const double* shift  # for FACTOR, SPREADS and PRODUCT
    Trials trials  # for GRADIENT and MULTIPLY; for PRODUCT, `fits` is the direction
    const Threads* threads  # NULL, or what FACTOR may share its columns among

cdef union Scratch:
    Block block
    Run run
    SparseMoments sparse
    Reflections reflections
    Residuals residuals
    Multiplier product
    QuickGradient quick


cdef inline Request plain_request(PassKind kind, index features, index width, bint centered) noexcept nogil:
    cdef Trials none = Trials(0, NULL, NULL, NULL, 0)
    return Request(kind, features, width, centered, False, False, NULL, NULL, NULL, none, NULL)


cdef double row_cost(const Request* request) noexcept nogil:
    """A reflection costs about four times what a product does."""
    cdef double moments = moments_cost(request.features, request.width - request.features)
    if request.kind in (MOMENTS, FACTOR):
        return moments * (4 if request.kind == FACTOR else 0.6 if request.quick else 1)
    if request.quick:
        return quick_gradient_cost(request.features, request.trials.count)
    if request.kind == MULTIPLY:
        return product_cost(request.width, request.trials.count)
    return gradient_cost(request.width, request.trials.count)


cdef index result_size(const Request* request) noexcept nogil:
    if request.kind == MOMENTS:
        return summary_size(request.features, request.width) + request.width * request.quick
    if request.kind == EXTENTS:
        return request.width + 1
    if request.kind == FACTOR:
        return triangle_size(request.features, request.width)
    if request.kind == SPREADS:
        return spreads_size(request.width)
    if request.kind == PRODUCT:
        return request.features + 2
    return 0 if request.kind == MULTIPLY else request.trials.count * gradient_size(request.features)


cdef inline index lay_out_scratch(
    Scratch* scratch, double* memory, const Request* request, index rows, bint sparse, bint by_rows,
) noexcept nogil:
    """Return the scratch's size. Sparse rows can run every pass but FACTOR, which fills them in anyway."""
    cdef Arena arena = arena_on(memory)
    cdef index features = request.features, width = request.width
    if sparse and request.kind == MOMENTS:
        lay_out_sparse_moments(&scratch.sparse, &arena, features, width, rows)
    elif sparse:
        take(&arena, features if request.kind == SPREADS else 0)
        lay_out_block(&scratch.block, &arena, width - features, min(rows, 128))
    elif request.kind in (EXTENTS, SPREADS, PRODUCT):
        lay_out_block(&scratch.block, &arena, width, streaming_height(width, rows))
    elif request.kind == MOMENTS:
        lay_out_run(&scratch.run, &arena, features, width, 0, rows, request.quick)
    elif request.kind == FACTOR:
        lay_out_reflections(&scratch.reflections, &arena, features, width, rows)
    elif request.kind == MULTIPLY:
        lay_out_multiplier(&scratch.product, &arena, width, request.trials.count, rows, by_rows)
    elif request.quick:
        lay_out_quick_gradient(&scratch.quick, &arena, features, rows, request.trials.count, by_rows)
    else:
        lay_out_residuals(&scratch.residuals, &arena, features, width, rows, request.trials.count)
    return arena_size(&arena)


cdef index scratch_size(const Request* request, index rows, bint sparse) noexcept nogil:
    cdef Scratch scratch
    cdef Request exact = request[0]
    cdef index size = lay_out_scratch(&scratch, NULL, request, rows, sparse, False)
    exact.quick = False
    return max(size, lay_out_scratch(&scratch, NULL, &exact, rows, sparse, False)) if request.quick else size


cdef inline index solving_scratch_size(index features, index width, index trials, index rows) noexcept nogil:
    """Return the scratch for any pass that a decision may ask for, on dense rows."""
    cdef Request request = plain_request(MOMENTS, features, width, True)
    cdef index size = scratch_size(&request, rows, False)
    request.kind = FACTOR
    size = max(size, scratch_size(&request, rows, False))
    request.kind, request.trials.count, request.quick = GRADIENT, trials, suits_quick(rows, trials)
    return max(size, scratch_size(&request, rows, False))


cdef inline index solving_result_size(index features, index width, index trials) noexcept nogil:
    """Likewise for the result, of any pass but the moments."""
    return max(triangle_size(features, width), trials * gradient_size(features))


cdef void run_pass(const Request* wanted, const Rows* given, double* result, double* memory) noexcept nogil:
    """Add the rows to the result."""
    cdef Request possible = wanted[0]
    cdef const Request* request = &possible
    cdef Rows own = given[0]
    cdef const Rows* rows = &own
    cdef bint sparse = rows.sparse.starts != NULL
    cdef index features = request.features
    cdef const double* scale = request.scale
    cdef const double* shift = request.shift
    cdef Scratch scratch
    cdef Moments summary
    cdef Triangle triangle
    cdef Part out
    if not sparse:
        own.row_shift = request.row_shift
    if request.kind != MOMENTS:
        possible.quick &= not (rows.omit_nan or scale) and suits_quick(rows.count, request.trials.count)
        possible.quick &= sparse or parts_of_features(rows, features) >= 0
    lay_out_scratch(&scratch, memory, request, rows.count, sparse, lies_by_rows(rows))
    if request.kind == MOMENTS:
        summary = summary_on(result, features, request.width)
        if sparse:
            add_sparse_moments(&summary, rows, request.centered, request.scale, &scratch.sparse)
        else:
            scratch.run.excess = excess_in(result, features, request.width) if request.quick else NULL
            add_moments(&summary, rows, request.centered, request.scale, &scratch.run)
    elif request.kind == FACTOR:
        triangle, scratch.reflections.threads = triangle_on(result, features, request.width), request.threads
        add_factor(&triangle, rows, request.centered, request.scale, request.shift, &scratch.reflections)
    elif request.kind == EXTENTS:
        if sparse:
            add_sparse_extents(result, rows, features, &scratch.block)
        else:
            add_extents(result, rows, &scratch.block)
    elif request.kind == SPREADS:
        if sparse:
            add_sparse_spreads(result, rows, features, scale, shift, &scratch.block, arena_on(memory).base)
        else:
            add_spreads(result, rows, request.scale, request.shift, &scratch.block)
    elif request.kind == PRODUCT:
        if sparse:
            add_sparse_products(result, rows, features, scale, shift, request.trials.fits, &scratch.block)
        else:
            add_dense_products(result, rows, features, scale, shift, request.trials.fits, &scratch.block)
    elif request.kind == MULTIPLY and sparse:
        multiply_sparse_rows(rows, features, &request.trials)
    elif request.kind == MULTIPLY:
        out = Part(<char*>request.trials.outputs, request.trials.count, 8, 8 * request.trials.output_stride, FLOAT64)
        set_multiplier(&scratch.product, request.trials.fits, request.width, rows.part_count)
        apply_multiplier(&scratch.product, rows, 0, rows.count, &out)
    elif sparse:
        add_sparse_gradients(result, rows, features, request.scale, &request.trials, &scratch.block)
    elif request.quick:
        add_quick_gradients(result, rows, features, &request.trials, request.only_squares, &scratch.quick)
    else:
        add_gradients(result, rows, features, scale, &request.trials, request.only_squares, &scratch.residuals)


cdef index merge_scratch_size(const Request* request) noexcept nogil:
    return scratch_size(request, 1 + request.features, False) if request.kind == FACTOR else request.width


cdef void merge_results(const Request* request, double* result, const double* other, double* memory) noexcept nogil:
    cdef index features = request.features, width = request.width
    cdef Scratch scratch
    cdef Moments summaries[2]
    cdef Triangle triangles[2]
    if request.kind == MOMENTS:
        summaries[0], summaries[1] = summary_on(result, features, width), summary_on(other, features, width)
        merge_summaries(&summaries[0], &summaries[1], memory)
        add_multiple(excess_in(result, features, width), 1, excess_in(other, features, width), width * request.quick)
    elif request.kind == FACTOR:
        lay_out_scratch(&scratch, memory, request, 1 + features, False, False)
        triangles[0], triangles[1] = triangle_on(result, features, width), triangle_on(other, features, width)
        merge_triangles(&triangles[0], &triangles[1], &scratch.reflections)
    elif request.kind == EXTENTS:
        merge_extents(result, other, width + 1)
    elif request.kind == GRADIENT:
        merge_gradients(result, other, features, request.trials.count)
    else:
        add_multiple(result, 1, other, result_size(request))
