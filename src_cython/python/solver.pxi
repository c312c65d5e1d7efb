# The decisions, for Python: step by step, for the drivers that use threads.
#
# Uses: crossovers, passes/dispatch, solve/state, solve/answer, solve/single, solve/decision, dual/system,
#   dual/decision, python/views, python/threads, python/passes.

cimport cython
from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_FromStringAndSize

cdef extern from "Python.h":
    object new_instance "PyType_GenericAlloc"(type kind, Py_ssize_t items)  # its fields are unset

WIDE_PRIMAL_FEATURES, SMALL_WORK = MOST_WIDE_PRIMAL_FEATURES, MOST_SMALL_WORK
TOLERANCE, FACTOR_ACCURACY, FLOAT32_TOLERANCE = COEF_TOLERANCE, FACTOR_TOLERANCE, SINGLE_TOLERANCE

cdef tuple FACTORS = ("cholesky", "qr", "cholesky-float32")
cdef tuple METHODS = tuple([name + end for name in FACTORS for end in ("", "+refinement")])
cdef tuple DUAL_METHODS = tuple(["dual-" + method for method in METHODS])
cdef object Solution = results.Solution


cdef inline Problem direct_problem(index features, index width, double alpha, bint centered) noexcept:
    """Least squares keeps its factor, for the statistics."""
    return Problem(
        features=features, width=width, targets=width - features, chosen=NULL, alpha=alpha, centered=centered,
        needs_factor=alpha == 0, sparse=False, finds_constant=alpha == 0 and not centered, single_tolerance=0,
        tolerance=COEF_TOLERANCE, has_dense_rows=False, root_factors=NULL,
    )


@cython.freelist(8)
@cython.no_gc
cdef class PackedFactor:
    cdef object memory
    cdef double* values

    def unpack(self):
        cdef FactorRecord record = record_on(self.values)
        cdef const RecordHeader* header = record.header
        cdef index features = header.features, targets = header.targets, rank = header.rank, order = header.dual_order
        flat = self.memory
        return results.Factor(
            root=window(flat, record.root, rank * features).reshape(features, rank).T,
            basis=window(flat, record.basis, rank).astype(np.intp),
            projections=window(flat, record.projections, targets * rank).reshape(targets, rank),
            x_means=window(flat, record.x_means, features),
            y_means=window(flat, record.y_means, targets),
            y_rms=window(flat, record.y_rms, targets),
            residual_rms=window(flat, record.residual_rms, targets),
            weight_sum=header.weight,
            log_weight=header.log_weight,
            centered=header.centered,
            dual_root=window(flat, record.dual_root, order * order).reshape(order, order) if order else None,
            constant=window(flat, record.constant, rank) if header.spans_constant else None,
            y_spreads=window(flat, record.y_spreads, targets) if header.spans_constant else None,
            precision=header.precision,
        )


cdef inline PackedFactor new_factor(const Problem* problem, index rank, index dual_order):
    cdef PackedFactor factor = PackedFactor.__new__(PackedFactor)
    cdef index size = record_size(problem.features, problem.targets, rank, dual_order)
    if size < 1024:  # an array would cost a tiny fit a twentieth of its time, but a large one gains from its huge pages
        factor.memory = PyByteArray_FromStringAndSize(NULL, size * sizeof(double))
        factor.values = <double*>PyByteArray_AS_STRING(factor.memory)
    else:
        factor.memory = new_vector(size)
        factor.values = doubles(factor.memory)
    return factor


cdef inline object new_solution(const Problem* problem, bint one_target, Answer* answer, coef=None):
    """Point `answer` at a new solution's arrays. For `one_target`, it must already point at two numbers."""
    solution = new_instance(<type>Solution, 0)
    if coef is None:
        coef = new_vector(problem.features) if one_target else new_matrix(problem.targets, problem.features)
    solution.coef, answer.coef, solution.moments = coef, doubles(coef), None
    if not one_target:
        solution.intercept, solution.rss = new_vector(problem.targets), new_vector(problem.targets)
        answer.intercept, answer.rss = doubles(solution.intercept), doubles(solution.rss)
    return solution


cdef object solution_of(Solver* s, bint one_target, bint may_be_float32):
    """Return None if the answer overflows."""
    cdef double intercept, rss
    cdef Answer answer = Answer(NULL, &intercept, &rss)
    cdef PackedFactor record = None
    cdef Status status
    solution = new_solution(&s.problem, one_target, &answer)
    if s.problem.needs_factor:
        record = new_factor(&s.problem, s.rank, 0)
        write_record(s, record.values)
    if s.rank == s.live:
        status = write_answer(s, answer)
    else:
        with nogil:  # finding the least norm can take long
            status = write_answer(s, answer)
    if status != SOLVED:
        return None
    if one_target:
        solution.intercept, solution.rss = intercept, rss
    solution.method = METHODS[4 * s.single + 2 * s.by_qr + s.refined]
    solution.single = s.single
    solution.rank, solution.rcond = s.rank, reciprocal_condition(s)
    solution.nobs, solution.record = <index>s.summary.totals.count, record
    solution.may_round = may_be_float32 and answer_may_round(s, answer)
    return solution


cdef object dual_solution_of(const Dual* d, bint one_target, bint may_be_float32, coef=None):
    cdef double intercept, rss
    cdef Answer answer = Answer(NULL, &intercept, &rss)
    cdef PackedFactor record = None
    solution = new_solution(&d.problem, one_target, &answer, coef)
    write_dual_answer(d, answer)
    if d.problem.alpha == 0:
        record = new_factor(&d.problem, 0, d.size * d.problem.needs_factor)
        write_dual_record(d, record.values)
    if one_target:
        solution.intercept, solution.rss = intercept, rss
    solution.method = DUAL_METHODS[4 * d.single + 2 * d.by_qr + d.refined]
    solution.single = d.single
    solution.rank, solution.rcond = dual_rank(d), d.rcond
    solution.nobs, solution.record, solution.may_round = d.size, record, may_be_float32 and d.may_round
    return solution


cdef object correlations_of(const Solver* s):
    cdef index features = s.problem.features, width = s.problem.width
    table, means, units = new_matrix(width, features), new_vector(width), new_vector(width)
    write_correlations(s, doubles(table), doubles(means), doubles(units))
    return results.Correlations(
        gram=table[:features], cross=table[features:], x_means=means[:features], x_units=units[:features],
        y_means=means[features:], y_units=units[features:], nobs=<index>s.summary.totals.count,
        weight_sum=times_power(s.summary.totals.weight, -exponent_of(s, width)),
        single_rounding=s.rounding if s.single else 0.0,
    )


cdef class Decision:
    """One solve in progress. While `status` says so, run `request()` and hand the result to `advance`."""

    cdef readonly Status status
    cdef Request* pending
    cdef cnp.ndarray workspace
    cdef object moments, keep_alive
    cdef Lender lender

    cdef Status step(self, const double* result) noexcept nogil:
        return UNSETTLED

    def request(self):
        """It reads and writes this decision's memory, so it holds only until `advance`."""
        cdef Pass request = Pass.__new__(Pass)
        request.request, request.keep_alive = self.pending[0], self
        request.scale = vector_copy(self.pending.scale, self.pending.width + 1)
        return request

    def advance(self, result):
        cdef const double* values = doubles(checked(result, result_size(self.pending)))
        if self.pending.kind == MOMENTS:
            self.moments = result
        with nogil:
            self.status = self.step(values)
        self.unless_failed(None)

    cdef unless_failed(self, result):
        check_lender(self.lender)
        return result


cdef class PrimalDecision(Decision):
    """With no `chosen` targets, it stops once the moments are finite and in range."""

    cdef Solver solver

    def __cinit__(
        self, index features, index width, *, bint centered, const index[::1] chosen=None, double alpha=0,
        bint needs_factor=False, bint sparse=False, double single_tolerance=0, double tolerance=COEF_TOLERANCE,
        bint has_dense_rows=False, root_factors=None, Lender lender=None,
    ):
        cdef Problem problem = direct_problem(features, width, alpha, centered)
        problem.needs_factor, problem.sparse, problem.single_tolerance = needs_factor, sparse, single_tolerance
        problem.tolerance, problem.root_factors = tolerance, doubles(checked(root_factors, features))
        problem.has_dense_rows = has_dense_rows
        if chosen is None:
            problem.targets, problem.finds_constant = 0, False
        else:
            problem.targets, problem.chosen = len(chosen), &chosen[0]
        self.keep_alive = chosen, root_factors
        self.workspace = new_vector(lay_out_solver(&self.solver, NULL, &problem))
        lay_out_solver(&self.solver, doubles(self.workspace), &problem)
        self.lender, self.solver.L.threads = lender, threads_of(lender)
        self.status, self.pending = begin(&self.solver), &self.solver.request

    cdef Status step(self, const double* result) noexcept nogil:
        return advance(&self.solver, result)

    def correlations(self):
        return correlations_of(&self.solver)

    def solution(self):
        return self.unless_failed(solution_of(&self.solver, False, True))


cdef class DualDecision(Decision):
    """y is (targets, rows), and `precision` has an entry for each feature. With no target, it stops at the moments.

    `profile` is that of an earlier decision on the same X, if there was one.
    """

    cdef Dual dual
    cdef object coef
    cdef readonly object profile

    def __cinit__(
        self, y, weights, precision, profile, *, double alpha, bint centered, bint needs_factor, bint sparse,
        double single_tolerance, double tolerance, Lender lender,
    ):
        cdef index size = len(weights), features = len(precision)
        cdef Problem problem = direct_problem(features, features + len(y), alpha, centered)
        cdef bint profiled = profile is not None
        problem.needs_factor &= needs_factor
        problem.sparse, problem.single_tolerance, problem.tolerance = sparse, single_tolerance, tolerance
        self.profile = checked(profile, PROFILE_ROWS * features) if profiled else new_vector(PROFILE_ROWS * features)
        self.keep_alive = checked(y, len(y) * size), checked(weights, size), checked(precision, features)
        self.coef, self.pending = new_matrix(len(y), features), &self.dual.request
        self.workspace = new_vector(lay_out_dual(&self.dual, NULL, &problem, size, doubles(self.coef)))
        lay_out_dual(&self.dual, doubles(self.workspace), &problem, size, doubles(self.coef))
        self.lender, self.dual.L.threads = lender, threads_of(lender)
        self.status = begin_dual(
            &self.dual, doubles(y), size, doubles(weights), doubles(precision), doubles(self.profile), profiled,
        )

    cdef Status step(self, const double* result) noexcept nogil:
        return advance_dual(&self.dual, result)

    def solution(self):
        return self.unless_failed(dual_solution_of(&self.dual, False, True, self.coef))


def center_combinations(double[:, ::1] products, const double[:, ::1] dual):
    """Turn `products`, which is ``dual @ X`` above X's means, into that product for the centred X."""
    cdef index t, count = dual.shape[0]
    if products.shape[0] != count + 1:
        raise ValueError("the means must follow the products")
    for t in range(count):
        center_products(&products[t, 0], &products[count, 0], products.shape[1], &dual[t, 0], dual.shape[1])


def are_safe(const double[::1] magnitudes):
    """Tell which mean squares are in the range that needs no rescaling."""
    cdef uint8_t[::1] safe = np.empty(len(magnitudes), np.uint8)
    cdef index j
    for j in range(len(magnitudes)):
        safe[j] = is_safe(magnitudes[j])
    return safe.base.view(bool)


def scale_for(const double[::1] extents):
    """Return the powers of two that bring each column, and lastly the weights, near 1."""
    scale = new_vector(len(extents))
    choose_scale(&extents[0], len(extents) - 1, NULL, doubles(scale))
    return scale
