# The answer, in the caller's units and column order.
#
# Uses: passes/summary, linalg/cholesky, linalg/least_norm, solve/state, solve/factorize, solve/errors, solve/narrow,
#   solve/origin.

cdef struct Answer:
    double* coef  # (targets, features)
    double* intercept
    double* rss

cdef struct RecordHeader:
    index features, targets, rank, dual_order
    double weight, log_weight, precision
    bint centered, spans_constant

cdef struct FactorRecord:
    # What a fit keeps in place of X. It lies in one flat array, which a tiny fit can afford to make.
    # `fastlinreg._kernels.results.Factor` describes the fields.
    RecordHeader* header
    double* x_means
    double* y_means
    double* y_rms
    double* residual_rms
    double* basis
    double* root  # transposed
    double* projections
    double* y_spreads
    double* constant
    double* dual_root


cdef inline index record_size(index features, index targets, index rank, index dual_order) noexcept nogil:
    cdef index header = sizeof(RecordHeader) // sizeof(double)
    return header + features + 4 * targets + rank * (2 + features + targets) + dual_order * dual_order


cdef inline FactorRecord record_on(double* memory) noexcept nogil:
    cdef RecordHeader* header = <RecordHeader*>memory
    cdef index features = header.features, targets = header.targets, rank = header.rank
    cdef double* y = <double*>(header + 1) + features
    cdef double* basis = y + 3 * targets
    cdef double* y_spreads = basis + rank * (1 + features + targets)
    return FactorRecord(
        header, y - features, y, y + targets, y + 2 * targets, basis, basis + rank, basis + rank * (1 + features),
        y_spreads, y_spreads + targets, y_spreads + targets + rank,
    )


cdef inline FactorRecord new_record(double* memory, const Problem* p, index rank, index dual_order) noexcept nogil:
    (<RecordHeader*>memory)[0] = RecordHeader(p.features, p.targets, rank, dual_order, 0, 0, DBL_EPSILON, p.centered, 0)
    return record_on(memory)


cdef inline double precision_of_dependents(const Solver* s) noexcept nogil:
    cdef double precision = DBL_EPSILON
    cdef index d
    for d in range(s.rank, s.live):
        precision = max(precision, s.precision[s.order[d]])
    return precision


cdef struct Recording:
    const Solver* solver
    FactorRecord record


cdef void write_root_columns(void* context, index task) noexcept nogil:
    cdef const Solver* s = (<Recording*>context).solver
    cdef const FactorRecord* record = &(<Recording*>context).record
    cdef index tasks = tasks_on_triangle(s), c, i, j
    cdef double factor
    cdef double* column
    for c in range(even_cut(s.live, task, tasks, 1), even_cut(s.live, task + 1, tasks, 1)):
        j = s.order[c]
        column, factor = record.root + j * s.rank, times_power(1 / sqrt(s.summary.totals.weight), -exponent_of(s, j))
        clear(column, s.rank)
        if c < s.rank:
            record.basis[c] = j
            add_multiple(column, factor * s.unit[j], row_of(&s.L, c), c + 1)
            continue
        for i in range(s.rank):
            if row_of(&s.L, c)[i] != 0:
                add_multiple(column, row_of(&s.L, c)[i] * s.unit[s.order[i]], row_of(&s.L, i), i + 1)
        for i in range(s.rank):
            column[i] *= factor


cdef void write_record(const Solver* s, double* memory) noexcept nogil:
    """Call this before `write_answer`, which changes the dependents' units."""
    cdef index features = s.problem.features, targets = s.problem.targets, rank = s.rank, c, i, j
    cdef FactorRecord record = new_record(memory, &s.problem, rank, 0)
    cdef const Totals* totals = s.summary.totals
    cdef int weight_exponent = exponent_of(s, s.summary.width)
    cdef double per_weight = 1 / sqrt(totals.weight), factor
    record.header.weight = times_power(totals.weight, -weight_exponent)
    record.header.log_weight = totals.log_weight - totals.count * weight_exponent * log(2)
    record.header.spans_constant = s.problem.finds_constant and spans_constant(s, record.constant)
    record.header.precision = precision_of_dependents(s)
    for j in range(features):
        record.x_means[j] = times_power(s.summary.shift[j], -exponent_of(s, j))
    for j in range(features if s.live < features else 0):
        clear(record.root + j * rank, rank)
    cdef Recording recording = Recording(s, record)
    for_each(s.L.threads, write_root_columns, &recording, tasks_on_triangle(s))
    for c in range(targets):
        j = s.order[s.live + c]
        factor = times_power(per_weight, -exponent_of(s, j))
        record.y_means[c] = times_power(s.summary.shift[j], -exponent_of(s, j))
        record.y_rms[c] = sqrt(max(s.summary.squares[j], 0.0)) * factor
        record.y_spreads[c] = sqrt(max(s.about_means.squares[j], 0.0)) * factor if record.header.spans_constant else 0
        record.residual_rms[c] = sqrt(final_rss(s, c)) * factor
        for i in range(rank):
            record.projections[c * rank + i] = s.projections[c * rank + i] * factor


cdef inline double final_rss(const Solver* s, index target) noexcept nogil:
    """With no degree of freedom left, least squares passes through every row."""
    if s.problem.alpha == 0 and s.summary.totals.count <= s.rank + s.problem.centered:
        return 0
    return max(s.responses[s.live + target].rss, 0.0)


cdef bint undo_scaling(Solver* s) noexcept nogil:
    """Return False if a coefficient that matters is too small for a double."""
    cdef index c, i
    cdef int exponent
    cdef bint matters
    cdef double* coef
    for c in range(s.rank, s.count):
        coef, exponent = row_of(&s.L, c), exponent_of(s, s.order[c])
        s.responses[c].intercept = ldexp(s.responses[c].intercept, -exponent)
        for i in range(s.rank):
            matters = fabs(coef[i]) * s.unit[s.order[i]] > COEF_TOLERANCE * s.responses[c].size
            coef[i] = ldexp(coef[i], exponent_of(s, s.order[i]) - exponent)
            if matters and fabs(coef[i]) < DBL_MIN * (DBL_EPSILON / COEF_TOLERANCE):
                return False
    return True


cdef void take_least_norm(Solver* s) noexcept nogil:
    """Share each target's coefficients with the dependent features."""
    cdef NullSpace null = null_space_of(s)
    cdef index c, d
    cdef double before
    cdef double* coef
    for c in range(s.live, s.count):
        coef = row_of(&s.L, c)
        clear(coef + s.rank, null.nullity)
        before = largest(coef, s.rank)
        remove_null_part(&null, coef)
        if largest(coef, s.live) < s.shrinkage * before:
            s.shrinkage = largest(coef, s.live) / before
        for d in range(s.rank, s.live):
            s.responses[c].intercept -= coef[d] * s.responses[d].intercept


cdef Status write_answer(Solver* s, Answer answer) noexcept nogil:
    """Call this once, after SOLVED."""
    cdef index features = s.problem.features, t, i
    cdef double poison = 0
    if s.request.scale and not undo_scaling(s):
        return OUT_OF_RANGE
    if s.rank < s.live:
        take_least_norm(s)
    for t in range(s.problem.targets):
        if s.live < features:
            clear(answer.coef + t * features, features)
        for i in range(s.live):
            answer.coef[t * features + s.order[i]] = row_of(&s.L, s.live + t)[i]
            poison += row_of(&s.L, s.live + t)[i] * 0
        answer.intercept[t] = s.responses[s.live + t].intercept if s.problem.centered else 0
        answer.rss[t] = times_power(
            final_rss(s, t), -2 * exponent_of(s, s.order[s.live + t]) - exponent_of(s, s.summary.width),
        )
        poison += answer.intercept[t] * 0
    return SOLVED if poison == 0 else OUT_OF_RANGE


cdef inline bint dual_is_more_accurate(const Solver* s, index rows) noexcept nogil:
    """Ask this after `write_answer`."""
    cdef const Totals* totals = s.summary.totals
    if s.problem.features <= rows or s.problem.alpha > 0:
        return s.problem.features > rows and s.by_qr
    # The least norm may have cancelled two digits. Or the weights differ so much that the primal form may have taken a
    # very light row for rounding, though the answer must pass through it.
    return rank_is_untested(s) or s.shrinkage < 1e-2 or (
        s.rank < totals.count - s.problem.centered
        and totals.count * log(totals.weight / totals.count) - totals.log_weight > log(1e8)
    )


cdef inline double reciprocal_condition(const Solver* s) noexcept nogil:
    return estimate_rcond(&s.L, s.inverse_norm)


cdef void write_correlations(const Solver* s, double* table, double* means, double* units) noexcept nogil:
    """Write the summary in standard units: `table` is (width, features). Float64's rounding is no variation."""
    cdef index features = s.problem.features, first, i, j
    cdef double* inverse = s.vectors
    cdef double spread
    for j in range(s.summary.width):
        spread = sqrt(max(s.summary.squares[j], 0.0))
        if j < features and not spread > noise_of(s, j, DBL_EPSILON):
            spread = 0
        inverse[j] = 1 / spread if spread else 0
        means[j] = times_power(s.summary.shift[j], -exponent_of(s, j))
        units[j] = times_power(spread / sqrt(s.summary.totals.weight), -exponent_of(s, j))
        for i in range(min(j, features)):
            table[j * features + i] = s.summary.cross[j * features + i] * inverse[i] * inverse[j]
    for first in range(0, features, 8):  # mirrored in strips, to use each cache line whole
        for j in range(first, features):
            for i in range(first, min(first + 8, j)):
                table[i * features + j] = table[j * features + i]
    for j in range(features):
        table[j * features + j] = inverse[j] != 0
