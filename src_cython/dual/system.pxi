# The dual form, for more features than rows: its system of equations, and solving that.
#
# With D = alpha / weights, the answer is coef = X'a, where
#
#     (XX' + D) a + intercept = y,    sum(a) = 0 if there is an intercept.
#
# Passes run over the transposed X, so their rows are the features. The constraint makes any shift of a feature
# harmless, so the passes that form XX' centre each dense feature as they read it. Every weight must be above zero.
#
# Uses: passes/rows, passes/summary, passes/factor, passes/gradient, passes/dispatch, linalg/centering,
#   linalg/cholesky, linalg/many_sides, linalg/blocked, solve/state.

cdef enum:
    # What one pass finds of each feature: its product with a vector of no pattern, which shows its size; its plain and
    # weighted means; and its first value.
    SIZES, PLAIN_MEANS, WEIGHTED_MEANS, FIRST_VALUES, PROFILE_ROWS

cdef struct Dual:
    Problem problem
    Request request  # the pass to run next
    index size  # rows of X
    const double* y  # (targets, y_stride)
    index y_stride
    const double* weights
    const double* precision  # of each feature
    double* profile  # (PROFILE_ROWS, features); it does not depend on y or the penalty
    bint profiled
    double* shares  # of the weights
    index heaviest

    # The system's matrix, scaled by `unit` to a unit diagonal, is L L'.
    Moments summary
    double mean_square  # of the centred rows
    double deflation  # added to every entry: centring left XX' singular along the ones, which the constraint rules out
    Lower L
    double* unit
    double* for_ones  # the solution for a vector of ones
    double mean_norm, largest_size, largest_square  # of the features: see `measure_features`
    double rounding, inverse_norm, rcond  # as in `Solver`
    double tolerance
    bint by_qr, single, stalled, refined, may_round, exact_intercepts

    # By target.
    double* a  # after the targets' comes that of the intercepts' weights
    double* coef  # X'a
    double* intercept
    double* resolution  # the size to which the coefficient of the largest column must be right
    Need* needs

    # Refinement takes the targets that have one need, a batch at a time.
    Need need
    index next_target
    index* batch
    index batch_size
    double* zeros
    double* new_intercepts
    double* changes
    index* responses
    double* fits
    double* low  # the low parts of the batch's a
    double* steps
    double* last_steps
    double* trial_coef

    double* vector  # scratch, for either side of X
    double* square  # room for a Triangle
    double* factor_scratch


cdef inline index dual_trials(index targets) noexcept nogil:
    return min(targets, <index>MANY_TRIALS // 2)


cdef index lay_out_dual(
    Dual* d, double* memory, const Problem* problem, index size, double* coef=NULL,
) noexcept nogil:
    """Return the workspace's size. `coef` is where the caller wants the coefficients, which may be large."""
    cdef Arena arena = arena_on(memory)
    cdef index features = problem.features, targets = problem.targets, trials = dual_trials(targets)
    d.problem, d.size, d.request = problem[0], size, plain_request(FACTOR, size, size, False)
    d.shares, d.unit, d.for_ones = take(&arena, size), take(&arena, size), take(&arena, size)
    lay_out_lower(&d.L, &arena, size, size + 1)
    lay_out_sides(&d.L, &arena, size, targets)
    d.a = take(&arena, max(targets + 1, <index>PROFILE_ROWS) * size)
    d.coef = coef if coef else take(&arena, targets * features)
    d.intercept, d.resolution = take(&arena, targets), take(&arena, targets)
    d.needs = <Need*>take(&arena, targets)
    d.batch, d.responses = <index*>take(&arena, trials), <index*>take(&arena, trials)
    d.zeros, d.new_intercepts, d.changes = take(&arena, size), take(&arena, trials), take(&arena, trials)
    d.fits, d.low = take(&arena, trials * trial_size(size)), take(&arena, trials * size)
    d.steps, d.last_steps = take(&arena, trials * size), take(&arena, trials)
    d.trial_coef, d.vector = take(&arena, trials * features), take(&arena, max(2 * size, features))
    d.square = take(&arena, triangle_size(size, size))
    d.factor_scratch = take(&arena, scratch_size(&d.request, size + 1, False))
    return arena_size(&arena)


cdef inline double* profile_of(const Dual* d, int row) noexcept nogil:
    return d.profile + row * d.problem.features


cdef inline double penalty_of(const Dual* d, index row) noexcept nogil:
    """Return an entry of D. A row's residual is this times its entry of a."""
    return d.problem.alpha / d.weights[row]


cdef inline const double* target_of(const Dual* d, index target) noexcept nogil:
    return d.y + target * d.y_stride if target < d.problem.targets else d.zeros


cdef inline double center_vector(const Dual* d, double* x) noexcept nogil:
    """Return the weighted mean that this takes away."""
    cdef double mean, offset
    center_columns(x, d.size, 1, d.shares, d.heaviest, &mean, &offset)
    return mean


cdef void center_system(Dual* d) noexcept nogil:
    """Sparse features were not centred as they were read, so XX' is centred here. What cancels adds to its rounding."""
    cdef index size = d.size, i, j
    cdef double* means = d.vector
    cdef double before = total_of(d.summary.squares, size), after = 0
    clear(means, size)
    for i in range(size):
        add_multiple(means, 1.0 / size, row_of(&d.L, i), i)
        means[i] += total_of(row_of(&d.L, i), i + 1) / size
    cdef double mean = total_of(means, size) / size
    for i in range(size):
        for j in range(i + 1):
            row_of(&d.L, i)[j] -= (means[i] - mean) + means[j]
        after += row_of(&d.L, i)[i]
    d.rounding *= before / after if after > 0 else INFINITY


cdef bint fill_system(Dual* d) noexcept nogil:
    """Write the system's matrix to L's rows. Return False if it or y is out of the safe range."""
    cdef index size = d.size, i, j
    cdef bint safe = is_safe(largest(d.summary.squares, size))
    cdef double extent
    for i in range(size):
        copy(row_of(&d.L, i), d.summary.cross + i * size, i)
        row_of(&d.L, i)[i] = d.summary.squares[i]
    if d.problem.sparse and d.problem.centered:
        center_system(d)
    d.mean_square = 0
    for i in range(size):
        d.mean_square += max(row_of(&d.L, i)[i], 0.0) / size
    d.deflation = d.mean_square / size if d.problem.centered else 0
    for i in range(size):
        for j in range(i + 1):
            row_of(&d.L, i)[j] += d.deflation
        row_of(&d.L, i)[i] += penalty_of(d, i)
        safe &= is_safe(row_of(&d.L, i)[i])
    for i in range(d.problem.targets):
        extent = largest(target_of(d, i), size)
        safe &= (extent == 0 or is_safe(extent * extent)) and all_finite(target_of(d, i), size)
    return safe


cdef double factor_system_by_qr(Dual* d, const double* triangle) noexcept nogil:
    """Make L from the R of X', without forming XX'. D and the deflation join it as further rows."""
    cdef index size = d.size, i
    cdef Triangle R = triangle_on(d.square, size, size)
    cdef Part part = Part(<const char*>d.L.rows, size, 8 * d.L.stride, 8, FLOAT64)
    cdef Rows added = dense_rows(size + 1, &part, 1, NULL)
    cdef Request request = plain_request(FACTOR, size, size, False)
    request.shift = d.request.shift
    clear(d.L.rows, (size + 1) * d.L.stride)
    for i in range(size):
        row_of(&d.L, i)[i], row_of(&d.L, size)[i] = sqrt(penalty_of(d, i)), sqrt(d.deflation)
    copy(d.square, triangle, triangle_size(size, size))
    run_pass(&request, &added, d.square, d.factor_scratch)
    return factor_scaled(&d.L, R.columns + R.lead + 1, R.lead, True, d.unit)


cdef void solve_system(const Dual* d, double* vectors, index count, double* intercepts) noexcept nogil:
    """Turn each right-hand side into its a, and write its intercept for the centred features."""
    cdef index size = d.size, t
    cdef double excess
    for t in range(count):
        intercepts[t] = center_vector(d, vectors + t * size) if d.problem.centered else 0
    solve_scaled(&d.L, d.unit, vectors, count)
    for t in range(count if d.problem.centered else 0):
        excess = total_of(vectors + t * size, size) / total_of(d.for_ones, size)
        add_multiple(vectors + t * size, -excess, d.for_ones, size)
        intercepts[t] += excess


cdef void drop_mean_rounding(
    double* coef, const double* means, index features, const double* a, index size, double epsilon,
) noexcept nogil:
    """Zero what is only the rounding of mean * sum(a), so that a constant feature gets exactly zero."""
    cdef double rounding = 0
    cdef index j
    for j in range(size):
        rounding += 2 * epsilon * fabs(a[j])
    for j in range(features):
        coef[j] = 0 if fabs(coef[j]) <= rounding * fabs(means[j]) else coef[j]


cdef void center_products(
    double* coef, const double* means, index features, const double* a, index size,
) noexcept nogil:
    """Turn X'a into that product for the centred X."""
    add_multiple(coef, -total_of(a, size), means, features)
    drop_mean_rounding(coef, means, features, a, size, DBL_EPSILON)
