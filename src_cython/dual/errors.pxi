# Estimating the error of the dual form's answers.
#
# XX' cannot be scaled column by column, so one large column can ruin it. docs/error-bounds.md derives the estimates.
#
# Uses: crossovers, passes/moments, linalg/rank, solve/state, solve/errors, solve/single, dual/system.

cdef double PROBE_VARIANCE = 1.0 / 12  # of `irregular`


cdef bint rows_are_independent(const Dual* d) noexcept nogil:
    """Tell whether X's least singular value stands well above the rounding in a row of X."""
    cdef double coarsest = largest(d.precision, d.problem.features), level = 0
    cdef double spread = sqrt(d.mean_square)
    cdef index j
    for j in range(d.problem.features):
        level += (profile_of(d, PLAIN_MEANS)[j] * d.precision[j]) ** 2
    level = column_noise(coarsest, spread, spread + sqrt(level) / coarsest)
    return clears_noise((level / smallest(d.unit, d.size)) ** 2, d.inverse_norm)


cdef inline double dual_contraction(const Dual* d) noexcept nogil:
    return d.rounding * d.inverse_norm * sqrt(d.size)


cdef void measure_features(Dual* d) noexcept nogil:
    """Find the norm of their means, their largest size, and their largest mean square about zero."""
    cdef const double* sizes = profile_of(d, SIZES)
    cdef const double* means = profile_of(d, PLAIN_MEANS)
    cdef index j
    d.mean_norm, d.largest_size = norm(means, d.problem.features), largest(sizes, d.problem.features)
    d.largest_square = 0
    for j in range(d.problem.features):
        d.largest_square = max(d.largest_square, sizes[j] ** 2 / (PROBE_VARIANCE * d.size) + means[j] ** 2)


cdef inline double for_intercept(const Dual* d, index target) noexcept nogil:
    """Return the size against which an error along one direction is held, for the intercept's sake."""
    return fabs(d.intercept[target]) / d.mean_norm if d.mean_norm and not d.exact_intercepts else INFINITY


cdef inline bint dual_is_accurate(const Dual* d, index target, double coef_norm, double error) noexcept nogil:
    """`error` is that of the coefficients along any one direction of the row space."""
    return error / d.tolerance <= min(coef_norm / sqrt(d.size), d.resolution[target], for_intercept(d, target))


cdef inline double allowed_step(const Dual* d, index target, const double* coef) noexcept nogil:
    """Return the norm of the greatest measured error that the coefficients may keep."""
    cdef double least = min(norm(coef, d.problem.features), for_intercept(d, target) * sqrt(d.size))
    return d.tolerance * min(least / 4, d.resolution[target] / 2)


cdef inline double norm_of_products(const Dual* d, const double* coef, int row) noexcept nogil:
    cdef index j
    for j in range(d.problem.features):
        d.vector[j] = coef[j] * profile_of(d, row)[j]
    return norm(d.vector, d.problem.features)


cdef Need judge_target(Dual* d, index target) noexcept nogil:
    """Hold the target's estimated errors against the tolerance."""
    cdef index size = d.size, features = d.problem.features, j
    cdef const double* a = d.a + target * size
    cdef const double* coef = d.coef + target * features
    cdef double* x = d.vector
    cdef double coef_norm = norm(coef, features), intercept = fabs(d.intercept[target]), squares = 0
    cdef double terms = norm_of_products(d, coef, SIZES), mean_terms = norm_of_products(d, coef, PLAIN_MEANS)
    d.resolution[target] = terms / d.largest_size if terms else INFINITY
    for j in range(size):
        x[j], squares = a[j] * d.unit[j], squares + (penalty_of(d, j) * a[j]) ** 2 * d.shares[j]
    cdef double scaled_norm = norm(x, size)
    copy(x, target_of(d, target), size)
    cdef double y_mean = center_vector(d, x), y_spread = norm(x, size) / sqrt(size)
    cdef double uncentred_terms = terms * terms / (PROBE_VARIANCE * size) + mean_terms ** 2 + intercept ** 2
    d.may_round &= rounds_harmlessly(uncentred_terms, squares, y_spread ** 2, y_mean ** 2)

    # X'a is formed from the uncentred columns, so their means carry a's rounding into it too.
    cdef double a_norm = norm(a, size), least_unit = smallest(d.unit, size), from_means = d.mean_norm * a_norm
    cdef double error = max(sqrt(d.inverse_norm) * scaled_norm, from_means)
    cdef double intercept_limit = INFINITY if d.exact_intercepts else d.tolerance * max(intercept, 1e-2 * y_spread)
    cdef bint intercept_holds = d.problem.centered * scaled_norm * least_unit * d.rounding <= intercept_limit
    cdef bint resolved = d.rounding * coef_norm <= d.tolerance * d.resolution[target] * d.rcond ** 2
    if resolved and intercept_holds and dual_is_accurate(d, target, coef_norm, d.rounding * error):
        return NOTHING
    error = max(  # that refinement in plain float64 would leave
        product_rounding(size) * max(hypot(scaled_norm, from_means) / sqrt(size), a_norm * sqrt(d.largest_square)),
        summation_rounding(features) * sqrt(uncentred_terms * d.inverse_norm) / least_unit,
    )
    if (
        d.problem.sparse or features < LEAST_QUICK_ROWS or not dual_is_accurate(d, target, coef_norm, 4 * error)
        or summation_rounding(features) * sqrt(uncentred_terms) > intercept_limit
        # Rounding leaves a's sum off zero, which moves the coefficients straight along the means.
        or 2 * DBL_EPSILON * from_means > d.tolerance * for_intercept(d, target)
    ):
        return TWOFOLD_REFINEMENT
    return QUICK_REFINEMENT
