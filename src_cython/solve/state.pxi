# What the solver remembers between passes.
#
# It minimises |y - X w - b|^2 + alpha |w|^2, with weighted rows. Columns are put in `order`:
#
#     [0, rank)        the basis, whose Gram matrix, scaled to a unit diagonal, is L L'
#     [rank, live)     features that depend on the basis
#     [live, count)    the targets
#
# Constant features are left out. The last two groups are both *responses*: each is regressed on the
# basis, and refined, in the same way. A response's row, beneath L, holds its coefficients.
#
# Uses: passes/summary, passes/factor, passes/gradient, passes/dispatch, linalg/cholesky, linalg/many_sides,
#   linalg/rank.

cpdef enum Status:
    NEEDS_PASS, SOLVED, NOT_FINITE, NO_WEIGHT, OUT_OF_RANGE, UNSETTLED

cdef double COEF_TOLERANCE = 1e-12  # for the slopes, the intercept and rss
cdef double FACTOR_TOLERANCE = 1e-10
# With mean squares and a weight sum within this of 1, even double-double products stay in range.
cdef double SAFE_RANGE = 1e100

cdef struct Problem:
    index features, width  # columns of X, and of [X y]
    index targets  # to solve for
    const index* chosen  # which columns of y those are; NULL for all
    double alpha
    bint centered
    bint needs_factor  # the caller will use it, so it must be accurate too
    bint sparse  # gradient passes are far cheaper than a factor pass
    bint finds_constant  # there is no intercept, and the caller will ask whether X spans one
    double single_tolerance  # for the answer, if float32 moments are tried first; zero if they are not
    double tolerance  # for it otherwise
    bint has_dense_rows  # so that a gradient pass can take y's columns for features too
    const double* root_factors  # NULL, or for each feature: alpha times its square is that feature's penalty

cdef enum Need:
    # What an answer still needs, cheapest first: its intercept, which many targets get from one trial; or its rss
    # alone, or refinement of the whole, first in float64 and then in double-double.
    INTERCEPT, QUICK_RSS, QUICK_REFINEMENT, TWOFOLD_RSS, TWOFOLD_REFINEMENT, NOTHING

cdef struct Largest:
    # Among the targets: slopes as they are and times their columns' norms, the latter over y's norm, and intercepts.
    double plain, slope, share, intercept

cdef struct Errors:
    double in_gradient, in_residual, in_rss

cdef struct Response:
    Errors errors  # of its first solution
    double intercept, rss
    double size  # of the terms whose difference is its residual
    double last_step  # the latest correction's effect on the fitted values
    double cleaned  # of a narrow dependent feature: the norm of the terms that were dropped as its rounding
    bint doubtful, gains
    Need later_need  # once its intercept has been mended
    Need need  # if it is doubtful

cdef struct Solver:
    Problem problem
    Request request  # the pass to run next
    Moments summary
    bint saw_extents, by_qr, refined
    bint single  # the moments were summed in float32
    bint stalled  # a step in double-double has gained nothing
    Need sweep  # with many targets, those that need no more than this go first, on their own
    bint twofold_only  # refinement in float64 has not been enough
    double tolerance
    Largest largest
    bint measuring  # the gradient passes now measure components, for `narrow.pxi`, and refine nothing
    Moments about_means  # if `finds_constant`
    double* lift  # likewise: the means times the root of the weight sum, and room for two more of `width`

    # By column of [X y]. All but `scale` are in scaled units.
    double* scale
    double* precision  # the dtype's epsilon, or float64's once the column is taken as exact
    double* root_penalty
    double* unit  # the norm of the centred, penalised column

    # By position in `order`.
    index rank, live, count
    index* order
    double* noise  # relative to `unit`
    double* inverse_unit
    Response* responses
    double* projections  # (targets, features): inverse(L) X'y
    Lower L

    # How errors spread.
    double rounding  # relative error of an entry of the Gram matrix or a column of R
    double inverse_norm  # of L L'
    double intercept_gain_residual, intercept_gain_gradient  # norms of inverse(L) and inverse(L L') times the means

    # The trials being refined.
    index next_position
    index* trial_positions
    index* trial_columns
    double* trial_fits
    double* steps  # (trials, features)

    # For the rarer routes.
    double shrinkage  # of the coefficients, by taking the least norm: a small one has cancelled digits
    Pivoting qr
    double* square  # room for a Triangle
    double* merge_scratch
    double* vectors  # two of `width`
    index* indices  # likewise


cdef index lay_out_solver(Solver* s, double* memory, const Problem* problem) noexcept nogil:
    """Return the workspace's size."""
    cdef Arena arena = arena_on(memory)
    cdef index features = problem.features, width = problem.width
    cdef index trials = most_trials(features, width)
    s.problem = problem[0]
    s.request = plain_request(FACTOR, features, width, problem.centered)
    s.scale = take(&arena, width + 1)
    s.lift = take(&arena, 3 * width * problem.finds_constant)
    s.precision = take(&arena, features)
    s.root_penalty = take(&arena, features)
    s.unit = take(&arena, features)
    s.order = <index*>take(&arena, width)
    s.noise = take(&arena, features)
    s.inverse_unit = take(&arena, features)
    s.responses = <Response*>take(&arena, width * sizeof(Response) // sizeof(double))
    s.projections = take(&arena, problem.targets * features)
    s.vectors = take(&arena, 2 * width)
    lay_out_lower(&s.L, &arena, features, features + problem.targets)
    lay_out_sides(&s.L, &arena, features, max(problem.targets, features // 8))  # the second is for dependents
    s.steps = take(&arena, trials * features)
    s.trial_positions = <index*>take(&arena, trials)
    s.trial_columns = <index*>take(&arena, trials)
    s.trial_fits = take(&arena, trials * trial_size(features))
    s.indices = <index*>take(&arena, 2 * width)
    lay_out_pivoting(&s.qr, &arena, width)
    s.square = take(&arena, triangle_size(features, width))
    s.merge_scratch = take(&arena, merge_scratch_size(&s.request) if problem.alpha > 0 else 0)
    return arena_size(&arena)


cdef inline Status ask_for(Solver* s, PassKind kind) noexcept nogil:
    s.request.kind, s.request.quick = kind, s.single and kind == MOMENTS
    s.request.centered = s.problem.centered or (s.problem.finds_constant and kind == MOMENTS)
    return NEEDS_PASS


cdef inline double root_penalty_of(const Problem* problem, index feature) noexcept nogil:
    return sqrt(problem.alpha) * (problem.root_factors[feature] if problem.root_factors else 1)


cdef inline int exponent_of(const Solver* s, index column) noexcept nogil:
    """Column `width` is the weights."""
    return ilogb(s.scale[column]) if s.request.scale else 0


cdef inline double noise_of(const Solver* s, index column, double precision) noexcept nogil:
    """With a penalty the stored numbers define one answer, so only our own rounding counts."""
    cdef double spread = sqrt(max(s.summary.squares[column], 0.0))
    cdef double level = sqrt(spread * spread + s.summary.totals.weight * s.summary.shift[column] ** 2)
    return column_noise(0 if s.problem.alpha > 0 else precision, spread, level)


cdef inline bint is_nearly_constant(const Solver* s, index position) noexcept nogil:
    return s.noise[position] >= 1


cdef inline bint is_safe(double magnitude) noexcept nogil:
    return 1 / SAFE_RANGE <= magnitude <= SAFE_RANGE


cdef inline index affordable_dependents(const Solver* s) noexcept nogil:
    """Past this many, refining the dependent features costs more than a factor pass."""
    return s.live if s.problem.sparse else max(2, s.live // 8)


cdef inline double solver_product(const Solver* s, index i, index j) noexcept nogil:
    """Return the product of two different columns, about the point that the fit goes through."""
    return cross_product(&s.summary, i, j) + (s.lift[i] * s.lift[j] if s.problem.finds_constant else 0)
