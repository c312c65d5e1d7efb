# The passes, for drivers written in Python. Each call releases the GIL while it computes.

import numpy as np


cdef class Pass:
    """A reduction over rows. Results are flat float64 arrays."""

    cdef Request request
    cdef readonly object scale, shift, responses, fits

    def __cinit__(
        self, PassKind kind, index features, index width, bint centered,
        scale=None, shift=None, responses=None, fits=None,
    ):
        cdef const index[::1] columns
        self.scale, self.shift, self.responses, self.fits = scale, shift, responses, fits
        self.request = Request(
            kind, features, width, centered, doubles(checked(scale, width + 1)), doubles(checked(shift, width)),
            Trials(0, NULL, NULL, NULL),
        )
        if kind in (FACTOR, SPREADS, PRODUCT) and shift is None:
            raise ValueError("this pass needs a shift")
        if kind == PRODUCT:
            self.request.trials.fits = doubles(checked(fits, width))
        if kind == GRADIENT:
            columns = responses
            self.request.trials = Trials(
                len(columns), &columns[0], doubles(checked(fits, len(columns) * trial_size(features))), NULL,
            )

    @property
    def kind(self):
        return PassKind(self.request.kind)

    @property
    def row_cost(self):
        return row_cost(&self.request)

    def bytes_needed(self, index rows, bint sparse):
        """Return the memory for one result and the scratch to compute it."""
        return sizeof(double) * (result_size(&self.request) + scratch_size(&self.request, rows, sparse))

    def empty_result(self):
        return np.zeros(result_size(&self.request))

    def add(self, result, View view not None, residuals=None):
        """Add the view's rows to the result. A gradient pass can also fill `residuals`, (trials, rows)."""
        cdef Request request = self.request
        cdef double* sums = doubles(checked(result, result_size(&request)))
        cdef bint sparse = view.rows.sparse.starts != NULL
        if view.width != request.width or (sparse and request.kind == FACTOR):
            raise ValueError("this pass cannot read that view")
        request.trials.residuals = doubles(checked(residuals, request.trials.count * view.rows.count))
        scratch = new_vector(scratch_size(&request, view.rows.count, sparse))
        cdef double* memory = doubles(scratch)
        with nogil:
            run_pass(&request, &view.rows, sums, memory)

    def merge(self, result, other):
        """Merge `other` into `result`."""
        cdef double* into = doubles(checked(result, result_size(&self.request)))
        cdef const double* source = doubles(checked(other, result_size(&self.request)))
        scratch = new_vector(merge_scratch_size(&self.request))
        cdef double* memory = doubles(scratch)
        with nogil:
            merge_results(&self.request, into, source, memory)


cdef inline object window(cnp.ndarray whole, const double* start, index count):
    cdef index offset = start - doubles(whole)
    return whole[offset : offset + count]


def unpack_summary(result, index features, index width):
    """Return count, weight sum, means, squares and the (width, features) strictly lower cross-products."""
    cdef Summary summary = summary_on(doubles(checked(result, summary_size(features, width))), features, width)
    return (
        int(summary.totals.count), summary.totals.weight, window(result, summary.shift, width),
        window(result, summary.squares, width),
        window(result, summary.cross, width * features).reshape(width, features),
    )


def unpack_triangle(result, index features, index width):
    """Return the (features, width) factor of the centred rows, and each target's leftover squares."""
    cdef Triangle R = triangle_on(doubles(checked(result, triangle_size(features, width))), features, width)
    columns = window(result, R.columns, R.lead * R.count).reshape(R.count, R.lead)
    return columns[1:, 1:].T, window(result, R.leftover, width - features)


cdef bint multiply_into(
    const Rows* rows, index features, index targets, const double* coef, const double* intercept, cnp.ndarray out,
) except -1:
    cdef Part target
    cdef Product product
    cdef Arena arena = arena_on(NULL)
    cdef bint finite
    describe(out, &target)
    product.features, product.targets, product.intercept = features, targets, intercept
    lay_out_product(&product, &arena, rows)
    scratch = new_vector(arena_size(&arena))
    arena = arena_on(doubles(scratch))
    lay_out_product(&product, &arena, rows)
    set_coefficients(&product, coef)
    if rows.count * features * targets < LEAST_NOGIL_WORK // 16:
        return multiply_rows(rows, &product, &target)
    with nogil:
        finite = multiply_rows(rows, &product, &target)
    return finite


def multiply(View view not None, coef, intercept, out):
    """Write X @ coef.T + intercept to `out`, a C-ordered (rows, targets) array of floats.

    Return False if any of it is not finite.
    """
    cdef index targets = len(intercept), features = view.width
    if not (reads_in_place(out) and out.dtype.kind == "f" and out.flags.carray and out.shape == (len(view), targets)):
        raise ValueError("out must be a C-ordered array of floats, with a row for each row")
    cdef const double* slopes = doubles(checked(coef, targets * features))
    return multiply_into(&view.rows, features, targets, slopes, doubles(checked(intercept, targets)), out)


def predict_small(X, coef, intercept):
    """Predict one target at once if X is a small, plain, finite table and `coef` is float64.
    Otherwise return None, and leave it to the general route.
    """
    cdef Part parts[2]
    cdef Rows rows
    if not (describe(X, parts) and describe(coef, parts + 1) and isinstance(intercept, float)):
        return None
    if not (cnp.PyArray_NDIM(X) == 2 and cnp.PyArray_NDIM(coef) == 1 and cnp.PyArray_DIM(coef, 0) == parts[0].width):
        return None
    rows.count, rows.parts, rows.part_count = cnp.PyArray_DIM(X, 0), parts, 1
    if parts[1].storage != FLOAT64 or parts[1].row_stride != sizeof(double):
        return None
    if not 0 < rows.count * product_cost(parts[0].width, 1) < LEAST_POOL_WORK:
        return None
    cdef double offset = intercept
    out = new_vector(rows.count)
    return out if multiply_into(&rows, parts[0].width, 1, doubles(coef), &offset, out) else None
