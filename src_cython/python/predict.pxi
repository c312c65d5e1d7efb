# Predictions, for Python.
#
# Uses: crossovers, passes/rows, passes/predict, passes/predict_many, python/views, python/threads.

cdef struct Prediction:
    const Rows* rows
    Part out
    Product few
    ManyProducts many
    bint by_strips
    index tasks, room  # each task has this much scratch
    double* scratch
    bint sound


cdef void predict_share(void* context, index task) noexcept nogil:
    cdef Prediction* p = <Prediction*>context
    cdef index first = even_cut(p.rows.count, task, p.tasks, LINE)
    cdef index stop = even_cut(p.rows.count, task + 1, p.tasks, LINE)
    cdef Arena arena = arena_on(p.scratch + task * p.room)
    cdef Part out = p.out
    cdef Product few = p.few
    cdef Strip strip
    out.data += first * out.row_stride
    if p.by_strips and p.many.rows:
        if first < stop and not multiply_few(&p.many, p.rows.parts, first, stop, &out):
            p.sound = False
    elif p.by_strips:
        lay_out_strip(&strip, &arena, &p.many)
        if first < stop and not multiply_many(&p.many, p.rows.parts, first, stop, &strip, &out):
            p.sound = False
    else:
        lay_out_sums(&few, &arena)
        if not multiply_range(p.rows, first, stop, &few, &out):
            p.sound = False


cdef inline void lay_out_prediction(
    Prediction* p, Arena* arena, index features, index targets, bint single,
) noexcept nogil:
    cdef Arena each = arena_on(NULL)
    cdef Strip strip
    if p.by_strips:
        lay_out_many(&p.many, arena, features, targets, single)
        lay_out_strip(&strip, &each, &p.many)
    else:
        lay_out_coefficients(&p.few, arena, features, targets, p.rows.count, lies_by_rows(p.rows))
        lay_out_sums(&p.few, &each)
    p.room = arena_size(&each)
    p.scratch = take(arena, p.tasks * p.room)


cdef bint multiply_into(
    const Rows* rows, index features, index targets, const double* coef, const double* intercept, cnp.ndarray out,
    Lender lender=None, bint single=True,
) except -1:
    """Float32 sums are tried first if they may be `single`, X and `out` are float32, and that saves time."""
    cdef Prediction p
    cdef Arena arena = arena_on(NULL)
    cdef double work = rows.count * product_cost(features, targets)
    describe(out, &p.out)
    p.rows, p.sound, p.tasks = rows, True, min(tasks_for(threads_of(lender), work), 1 + rows.count // MANY_STRIP_ROWS)
    p.by_strips = rows.part_count == 1 and suits_many(rows.count, features, targets)
    single &= rows.part_count == 1 and rows.parts.storage == p.out.storage == FLOAT32 and work >= LEAST_SHARED_PRODUCTS
    if single and rows.parts.column_stride == sizeof(float) and rows.count >= MANY_STRIP_ROWS:
        p.by_strips |= features >= LEAST_SINGLE_ROW and targets <= MOST_SINGLE_ROW_TARGETS
    single &= p.by_strips
    lay_out_prediction(&p, &arena, features, targets, single)
    scratch = allocate_counted(&arena)
    lay_out_prediction(&p, &arena, features, targets, single)
    p.few.intercept = p.many.intercept = intercept
    if p.by_strips:
        pack_coefficients(&p.many, coef)
    else:
        set_coefficients(&p.few, coef)
    cdef const Threads* threads = threads_of(lender)
    if work < LEAST_NOGIL_WORK:
        predict_share(&p, 0)
    else:
        with nogil:
            for_each(threads, predict_share, &p, p.tasks)
    check_lender(lender)
    del scratch
    return p.sound or (single and multiply_into(rows, features, targets, coef, intercept, out, lender, False))


def multiply(View view not None, coef, intercept, out):
    """Write X @ coef.T + intercept to `out`, a C-ordered (rows, targets) array of floats.

    Return False if any of it is not finite.
    """
    cdef index targets = len(intercept), features = view.width
    if not (reads_in_place(out) and out.dtype.kind == "f" and out.flags.carray and out.shape == (len(view), targets)):
        raise ValueError("out must be a C-ordered array of floats, with a row for each row")
    cdef const double* slopes = doubles(checked(coef, targets * features))
    return multiply_into(&view.rows, features, targets, slopes, doubles(checked(intercept, targets)), out)


cdef inline bint is_packed(values, Part* part, Storage wide, Storage narrow) noexcept:
    """Tell whether this is a contiguous vector of one of two dtypes."""
    if not (describe(values, part) and cnp.PyArray_NDIM(values) == 1 and cnp.PyArray_ISCARRAY_RO(values)):
        return False
    return part.storage == wide or part.storage == narrow


cdef predict_compressed(X, bint by_rows, cnp.ndarray coef, double intercept, bint single):
    """Predict one target from CSR or CSC arrays, which are checked as they are read."""
    cdef Unchecked matrix
    cdef Part starts, places, values
    cdef bint sound
    shape, indptr, indices, data = X.shape, X.indptr, X.indices, X.data
    if not (is_packed(indptr, &starts, INT64, INT32) and is_packed(indices, &places, starts.storage, starts.storage)):
        return None
    if is_packed(data, &values, INT64, INT32):
        data = as_doubles(data)
    if not (is_packed(data, &values, FLOAT64, FLOAT32) and len(shape) == 2 and len(data) == len(indices)):
        return None
    matrix = Unchecked(starts.data, places.data, values.data, shape[0], shape[1], len(data), by_rows)
    if matrix.features != coef.shape[0] or len(indptr) != (matrix.rows if by_rows else matrix.features) + 1:
        return None
    out = new_vector(matrix.rows)
    cdef double* sums = doubles(out)
    cdef const double* slopes = doubles(coef)
    with nogil:
        sound = multiply_unchecked(&matrix, starts.storage, values.storage, slopes, intercept, sums)
    return (out.astype(np.float32) if single and values.storage == FLOAT32 else out) if sound else None


cdef predict_few_rows(cnp.ndarray X, const Part* coef, cnp.ndarray intercept, cnp.ndarray out, Lender lender):
    """The smaller side should be the one that is copied, so the rows and the targets change places."""
    cdef Rows targets = dense_rows(len(intercept), coef, 1, NULL)
    products = new_matrix(len(X), targets.count)
    if not multiply_into(&targets, coef.width, len(X), doubles(X), NULL, products.T, lender):
        return None
    with np.errstate(over="ignore"):
        return np.add(products, intercept, out=out)


def predict_small(X, coef, intercept, lend, bint in_float64=False):
    """Predict at once if X is a plain, finite table that is not huge, or CSR or CSC.

    Otherwise return None, and leave it to the general route. `lend()` must return a `Lender`, or None.
    """
    cdef Part table, slopes
    cdef bint dense = describe(X, &table)
    if not (describe(coef, &slopes) and isinstance(intercept, (float, np.float32, np.ndarray))):
        return None
    cdef int axes = cnp.PyArray_NDIM(coef)
    cdef bint single = slopes.storage == FLOAT32 and not in_float64
    cdef cnp.npy_intp shape[2]
    if not dense:
        form = X.format if type(X).__module__.startswith("scipy.sparse") and hasattr(X, "indptr") else None
        if axes == 2 or form not in ("csr", "csc") or isinstance(intercept, np.ndarray):
            return None
        return predict_compressed(X, form == "csr", as_doubles(coef), intercept, single)
    shape[0], shape[1] = cnp.PyArray_DIM(X, 0), cnp.PyArray_DIM(coef, 0) if axes == 2 else 1
    if cnp.PyArray_NDIM(X) != 2 or cnp.PyArray_DIM(coef, axes - 1) != table.width:
        return None
    cdef double work = shape[0] * product_cost(table.width, shape[1])
    if not (table.width and shape[1] and 0 < work < BRIEF_PREDICTION_WORK):
        return None
    cdef Lender lender = lend() if work >= LEAST_SHARED_PRODUCTS else None
    cdef cnp.ndarray offsets = new_vector(shape[1])
    cdef index t
    if isinstance(intercept, np.ndarray):
        if intercept.shape != (shape[1],):
            return None
        offsets = as_doubles(intercept)
    else:
        for t in range(shape[1]):
            doubles(offsets)[t] = intercept
    cdef Rows rows = dense_rows(shape[0], &table, 1, NULL)
    out = cnp.PyArray_EMPTY(axes, shape, cnp.NPY_FLOAT32 if single and table.storage == FLOAT32 else cnp.NPY_FLOAT64, 0)
    if shape[0] < shape[1] and shape[1] * table.width >= LEAST_UNCOPIED_COEFFICIENTS:
        return predict_few_rows(as_doubles(X), &slopes, offsets, out, lender)
    coef = as_doubles(coef)
    return out if multiply_into(&rows, table.width, shape[1], doubles(coef), doubles(offsets), out, lender) else None
