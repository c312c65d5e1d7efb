# The passes, for drivers written in Python. Each call releases the GIL while it computes.
#
# Uses: passes/summary, passes/factor, passes/gradient, passes/dispatch, passes/pieces, python/views, python/threads.

import numpy as np

from fastlinreg._kernels import results


cdef class Pass:
    """A reduction over rows. Results are flat float64 arrays."""

    cdef Request request
    cdef readonly object scale
    cdef object keep_alive

    def __init__(
        self, PassKind kind, index features, index width, bint centered,
        scale=None, shift=None, responses=None, fits=None, outputs=None, *, bint quick=False,
    ):
        """`outputs` is (trials, rows), for MULTIPLY."""
        cdef const index[::1] columns
        cdef Request* request = &self.request
        self.scale, self.keep_alive = scale, (shift, responses, fits, outputs)
        request[0] = plain_request(kind, features, width, centered)
        request.scale, request.shift = doubles(checked(scale, width + 1)), doubles(checked(shift, width))
        request.quick = quick and kind in (MOMENTS, GRADIENT)
        if kind in (FACTOR, SPREADS, PRODUCT) and shift is None:
            raise ValueError("this pass needs a shift")
        if kind == PRODUCT:
            request.trials.fits = doubles(checked(fits, width))
        elif kind == GRADIENT:
            columns = responses
            request.trials = Trials(
                len(columns), &columns[0], doubles(checked(fits, len(columns) * trial_size(features))), NULL, 0,
            )
        elif kind == MULTIPLY:
            count, rows = outputs.shape
            request.trials = Trials(
                count, NULL, doubles(checked(fits, count * width)), doubles(checked(outputs, count * rows)), rows,
            )

    @property
    def kind(self):
        return PassKind(self.request.kind)

    @property
    def centered(self):
        return self.request.centered

    @property
    def quick(self):
        return self.request.quick

    @property
    def shape(self):
        return self.request.features, self.request.width

    @property
    def trials(self):
        """Copies of a gradient pass's responses, and of its fits: (trials, high and low, features + 1)."""
        cdef const Trials* trials = &self.request.trials
        if self.request.kind != GRADIENT:
            raise ValueError("only a gradient pass has trials")
        fits = vector_copy(trials.fits, trials.count * trial_size(self.request.features))
        responses = np.array([trials.responses[t] for t in range(trials.count)], np.intp)
        return responses, fits.reshape(trials.count, 2, -1)

    @property
    def row_cost(self):
        return row_cost(&self.request)

    def bytes_needed(self, index rows, bint sparse):
        """Return the memory for one result and the scratch to compute it."""
        return sizeof(double) * (result_size(&self.request) + scratch_size(&self.request, rows, sparse))

    def empty_result(self):
        return np.zeros(result_size(&self.request))

    def add(self, result, View view not None, index first_row=0, Lender lender=None):
        """Add the view's rows to the result. Any outputs for them are written from `first_row` on."""
        cdef Request request = self.request
        cdef double* sums = doubles(checked(result, result_size(&request)))
        cdef bint sparse = view.rows.sparse.starts != NULL
        if view.width != request.width or (sparse and request.kind == FACTOR):
            raise ValueError("this pass cannot read that view")
        if request.trials.outputs:
            if not 0 <= first_row <= request.trials.output_stride - view.rows.count:
                raise ValueError("the outputs have no room for those rows")
            request.trials.outputs += first_row
        if request.row_shift:
            request.row_shift += first_row
        scratch = new_vector(scratch_size(&request, view.rows.count, sparse))
        cdef double* memory = doubles(scratch)
        request.threads = threads_of(lender)
        with nogil:
            run_pass(&request, &view.rows, sums, memory)
        check_lender(lender)

    def fill_piece(self, result, View view not None, index first_row, index sides, index later, index earlier):
        """Write a piece of the dense view's moments to a result that starts as zeros. Threads may share that result."""
        cdef Request request = self.request
        cdef double* sums = doubles(checked(result, result_size(&request)))
        if view.width != request.width or request.kind != MOMENTS or view.rows.sparse.starts != NULL:
            raise ValueError("this pass cannot read that view")
        cdef Piece piece = piece_of(&request, sides, later, earlier)
        if request.row_shift:
            request.row_shift += first_row
        scratch = new_vector(fill_piece(&request, &view.rows, &piece, sums, NULL))
        cdef double* memory = doubles(scratch)
        with nogil:
            fill_piece(&request, &view.rows, &piece, sums, memory)

    def merge(self, result, other):
        """Merge `other` into `result`."""
        cdef double* into = doubles(checked(result, result_size(&self.request)))
        cdef const double* source = doubles(checked(other, result_size(&self.request)))
        scratch = new_vector(merge_scratch_size(&self.request))
        cdef double* memory = doubles(scratch)
        with nogil:
            merge_results(&self.request, into, source, memory)


cdef inline object window(owner, const double* start, index count):
    """Return a vector on part of the owner's memory."""
    cdef cnp.npy_intp shape = count
    cdef cnp.ndarray vector = cnp.PyArray_SimpleNewFromData(1, &shape, cnp.NPY_FLOAT64, <void*>start)
    cnp.set_array_base(vector, owner)
    return vector


def moments_size(index features, index width):
    """A float32 pass's result goes on after this many values."""
    return summary_size(features, width)


def unpack_summary(result, index features, index width):
    cdef Moments summary = summary_on(doubles(checked(result, summary_size(features, width))), features, width)
    return results.Moments(
        nobs=int(summary.totals.count), weight=summary.totals.weight, means=window(result, summary.shift, width),
        squares=window(result, summary.squares, width),
        cross=window(result, summary.cross, width * features).reshape(width, features),
    )


def moments_without(total, index features, index width, const index[::1] chosen, removed):
    """Return the moments of the chosen targets, less those of some rows, or None if that would lose digits."""
    cdef index narrower = features + len(chosen), size = summary_size(features, narrower)
    cdef Moments whole = summary_on(doubles(checked(total, summary_size(features, width))), features, width)
    result, scratch = new_vector(size), new_vector(2 * narrower)
    cdef Moments rest = summary_on(doubles(result), features, narrower)
    cdef Moments part = summary_on(doubles(checked(removed, size)), features, narrower)
    pick_targets(&rest, &whole, &chosen[0])
    return result if remove_summary(&rest, &part, doubles(scratch)) else None


def join_targets(list results, index features, list targets):
    """Return one moments result from several on the same X, each with that many targets of its own."""
    cdef index width = features + sum(targets), column = features, count, j
    joined = new_vector(summary_size(features, width))
    cdef Moments whole = summary_on(doubles(joined), features, width), part
    for result, count in zip(results, targets, strict=True):
        checked(result, summary_size(features, features + count))
        part = summary_on(doubles(result), features, features + count)
        whole.totals[0] = part.totals[0]
        copy(whole.precision, part.precision, features)
        for j in range(0 if column == features else features, part.width):
            copy_column(&whole, j + column - features, &part, j)
        column += count
    return joined


def unpack_triangle(result, index features, index width):
    """Return the (features, width) factor of the centred rows, and each target's leftover squares."""
    cdef Triangle R = triangle_on(doubles(checked(result, triangle_size(features, width))), features, width)
    columns = window(result, R.columns, R.lead * R.count).reshape(R.count, R.lead)
    return columns[1:, 1:].T, window(result, R.leftover, width - features)
