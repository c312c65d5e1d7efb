# The C-level API that fastlinreg/kernels.pxd declares: argument checks and statuses around the shared routines.
# A call that fails has written nothing but its workspace.
#
# Uses: crossovers, passes/rows, passes/summary, linalg/cholesky, linalg/blocked, solve/state, solve/answer,
#   solve/decision, dual/decision.

from fastlinreg.kernels cimport (
    FLR_API_VERSION,
    FLR_BAD_ARGUMENT,
    FLR_BAD_VALUE,
    FLR_NO_WEIGHT,
    FLR_NOT_POSITIVE,
    FLR_OK,
    FLR_OUT_OF_RANGE,
    FLR_SMALL_WORKSPACE,
    flr_array,
    flr_data,
    flr_fit,
)

cdef enum:
    MOST_API_FEATURES = 1000000  # so that no size overflows

cdef struct Embedded:
    # The two forms take turns on the same memory.
    SerialWork serial
    SerialDual wide
    bint by_dual
    double* precision
    double* coef


cdef api int flr_api_version() noexcept nogil:
    return FLR_API_VERSION


cdef api const char* flr_message(int status) noexcept nogil:
    if status == FLR_OK:
        return "success"
    if status == FLR_BAD_ARGUMENT:
        return "a null or misaligned pointer, an unknown dtype, or a size, stride or alpha out of range"
    if status == FLR_SMALL_WORKSPACE:
        return "the workspace is smaller than flr_workspace_size asks for"
    if status == FLR_BAD_VALUE:
        return "the input holds a NaN, an infinity or a negative weight"
    if status == FLR_NO_WEIGHT:
        return "there is no row of non-zero weight"
    if status == FLR_OUT_OF_RANGE:
        return "the result is out of a double's range: rescale the input"
    return "the matrix is not positive definite" if status == FLR_NOT_POSITIVE else "unknown status"


cdef inline bint is_a_size(index features) noexcept nogil:
    return 0 <= features <= MOST_API_FEATURES


cdef inline index lay_out_embedded(
    Embedded* work, double* memory, index rows, index features, index targets, double alpha, bint centered,
) noexcept nogil:
    cdef Problem problem = Problem(
        features, features + 1, targets, NULL, alpha, centered, False, False, False, 0, COEF_TOLERANCE, False, NULL,
    )
    cdef Arena arena = arena_on(memory)
    work.precision, work.coef = take(&arena, features), take(&arena, features + 1)
    cdef index size = lay_out_serial(&work.serial, take(&arena, 0), &problem, rows)
    if suits_dual(rows, features, False):
        size = max(size, lay_out_serial_dual(&work.wide, take(&arena, 0), &problem, rows))
    take(&arena, size)
    return arena_size(&arena)


cdef api Py_ssize_t flr_workspace_size(Py_ssize_t rows, Py_ssize_t features) noexcept nogil:
    """A narrower problem may need more, where its blocks are taller or its tile is another, so those are tried too."""
    cdef Embedded work
    cdef index size = 0, fewer
    if rows < 0 or not is_a_size(features):
        return 0
    for fewer in range(min(features, <index>LEAST_PANEL_FEATURES_512)):
        if block_height(fewer + 2) < block_height(fewer + 1) or takes_panels(fewer + 1) != takes_panels(fewer):
            size = max(size, lay_out_embedded(&work, NULL, rows, fewer, 1, 1, True))
    size = max(size, lay_out_embedded(&work, NULL, rows, features, 1, 1, True))
    if 0 < features <= rows:  # fewer rows may take the dual form
        size = max(size, lay_out_embedded(&work, NULL, features - 1, features, 1, 1, True))
    return size


cdef inline bint as_part(const flr_array* array, index width, Part* part) noexcept nogil:
    cdef size_t misalignment = item_size(<Storage>array.dtype) - 1
    part[0] = Part(
        <const char*>array.data, width, array.row_stride, array.column_stride if width > 1 else 0, <Storage>array.dtype,
    )
    return 0 <= array.dtype <= UINT8 and not (<size_t>part.data | part.row_stride | part.column_stride) & misalignment


cdef int run_embedded(
    Embedded* work, const flr_data* data, index targets, double alpha, bint centered, double* memory, index size,
) noexcept nogil:
    """Take the decision to its end. With no target, that is a summary."""
    cdef Part parts[2]
    cdef Rows rows
    cdef Status status
    memset(&rows, 0, sizeof(Rows))
    if not (data and data.rows >= 0 and is_a_size(data.features) and 0 <= alpha < INFINITY):
        return FLR_BAD_ARGUMENT
    if data.rows == 0:
        return FLR_NO_WEIGHT
    if not (data.y.data and as_part(&data.X, data.features, parts) and as_part(&data.y, 1, parts + 1)):
        return FLR_BAD_ARGUMENT
    if data.features and not data.X.data:
        return FLR_BAD_ARGUMENT
    if data.weights.data and not as_part(&data.weights, 1, &rows.weights):
        return FLR_BAD_ARGUMENT
    if not memory or size < lay_out_embedded(work, memory, data.rows, data.features, targets, alpha, centered):
        return FLR_SMALL_WORKSPACE
    rows.count, rows.parts, rows.part_count, rows.precision = data.rows, parts, 2, fill_precision(work.precision, parts)
    work.by_dual = targets and suits_dual(data.rows, data.features, False)
    work.by_dual = work.by_dual and solve_dual_serially(&work.wide, &rows) == SOLVED
    status = SOLVED if work.by_dual else solve_serially(&work.serial, &rows)
    return FLR_OK if status == SOLVED else FLR_NO_WEIGHT if status == NO_WEIGHT else FLR_BAD_VALUE


cdef api int flr_ridge(
    const flr_data* data, double alpha, int fit_intercept, flr_fit* fit, double* work, Py_ssize_t work_size,
) noexcept nogil:
    cdef Embedded embedded
    cdef double intercept, rss
    if not (fit and fit.coef):
        return FLR_BAD_ARGUMENT
    cdef int status = run_embedded(&embedded, data, 1, alpha, fit_intercept != 0, work, work_size)
    if status != FLR_OK:
        return status
    cdef Answer answer = Answer(embedded.coef, &intercept, &rss)
    if embedded.by_dual:
        write_dual_answer(&embedded.wide.dual, answer)
    elif write_answer(&embedded.serial.solver, answer) != SOLVED:
        return FLR_OUT_OF_RANGE
    copy(fit.coef, embedded.coef, data.features)
    fit.intercept, fit.rss = intercept, rss
    fit.rank = dual_rank(&embedded.wide.dual) if embedded.by_dual else embedded.serial.solver.rank
    return FLR_OK


cdef api int flr_ols(
    const flr_data* data, int fit_intercept, flr_fit* fit, double* work, Py_ssize_t work_size,
) noexcept nogil:
    return flr_ridge(data, 0, fit_intercept, fit, work, work_size)


cdef api Py_ssize_t flr_moments_size(Py_ssize_t features) noexcept nogil:
    return summary_size(features, features + 1) if is_a_size(features) else 0


cdef api int flr_add_moments(double* moments, const flr_data* data, double* work, Py_ssize_t work_size) noexcept nogil:
    cdef Embedded embedded
    cdef int status = run_embedded(&embedded, data, 0, 0, True, work, work_size) if moments else FLR_BAD_ARGUMENT
    if status != FLR_OK:
        return FLR_OK if status == FLR_NO_WEIGHT else status
    if embedded.serial.solver.request.scale:
        return FLR_OUT_OF_RANGE
    return flr_merge_moments(moments, embedded.serial.summary, data.features, embedded.coef, data.features + 1)


cdef api int flr_merge_moments(
    double* moments, const double* other, Py_ssize_t features, double* work, Py_ssize_t work_size,
) noexcept nogil:
    if not (moments and other and moments != other and is_a_size(features)):
        return FLR_BAD_ARGUMENT
    if not work or work_size <= features:
        return FLR_SMALL_WORKSPACE
    cdef Moments summary = summary_on(moments, features, features + 1)
    cdef Moments addend = summary_on(other, features, features + 1)
    merge_summaries(&summary, &addend, work)
    return FLR_OK


cdef api int flr_read_moments(
    const double* moments, Py_ssize_t features, double* weight, double* means, double* products,
) noexcept nogil:
    cdef index width = features + 1, i, j
    if not (moments and weight and means and products and is_a_size(features)):
        return FLR_BAD_ARGUMENT
    cdef Moments summary = summary_on(moments, features, width)
    if summary.totals.weight == 0:
        return FLR_NO_WEIGHT
    weight[0] = summary.totals.weight
    copy(means, summary.shift, width)
    for i in range(width):
        for j in range(width):
            products[i * width + j] = cross_product(&summary, i, j)
    return FLR_OK


cdef inline bint is_a_square(const double* matrix, index order, index row_stride) noexcept nogil:
    return matrix != NULL and order > 0 and is_a_size(order) and row_stride >= 8 * order and row_stride % 8 == 0


cdef api int flr_cholesky(
    double* matrix, Py_ssize_t order, Py_ssize_t row_stride, double* rcond, double* work, Py_ssize_t work_size,
) noexcept nogil:
    cdef Arena arena = arena_on(work)
    cdef index stride = row_stride // 8, i, j
    cdef Lower L
    if not is_a_square(matrix, order, row_stride):
        return FLR_BAD_ARGUMENT
    cdef double* unit = take(&arena, order)
    lay_out_lower(&L, &arena, order, order)
    if not work or work_size < arena_size(&arena):
        return FLR_SMALL_WORKSPACE
    for i in range(order):
        if not all_finite(matrix + i * stride, i + 1):
            return FLR_BAD_VALUE
    scale_into(&L, matrix, stride, False, unit)
    if not cholesky(&L, order * DBL_EPSILON):
        return FLR_NOT_POSITIVE
    if rcond:
        rcond[0] = estimate_rcond(&L, estimate_inverse_norm(&L)) ** 2
    for i in range(order):
        for j in range(order):
            matrix[i * stride + j] = row_of(&L, i)[j] * unit[i] if j <= i else 0
    return FLR_OK


cdef api int flr_cholesky_solve(
    const double* factor, Py_ssize_t order, Py_ssize_t row_stride, double* b, double* work, Py_ssize_t work_size,
) noexcept nogil:
    cdef index i
    if not (b and is_a_square(factor, order, row_stride)):
        return FLR_BAD_ARGUMENT
    if not work or work_size < 2 * order:
        return FLR_SMALL_WORKSPACE
    cdef Lower L = lower_on(factor, order, row_stride // 8, work + order)
    for i in range(order):
        if not all_finite(row_of(&L, i), i + 1):
            return FLR_BAD_VALUE
    copy(work, b, order)
    invert_diagonal(&L)
    forward_solve(&L, work)
    back_solve(&L, work)
    if not all_finite(work, order):
        return FLR_OUT_OF_RANGE if all_finite(b, order) else FLR_BAD_VALUE
    copy(b, work, order)
    return FLR_OK
