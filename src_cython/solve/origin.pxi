# Fits with no intercept, whose X may bring a constant of its own: a column of ones, or a full set of dummies.
#
# R² and the F test must then be about the mean. So where they are wanted, the moments are taken about the means
# and lifted to the origin, and the solver keeps both.
#
# Uses: passes/summary, linalg/cholesky, solve/state, solve/factorize.

cdef double CONSTANT_SHARE = 1e-12  # of its terms' variance, that a combination may keep and be a constant


cdef void lift_to_origin(Solver* s) noexcept nogil:
    """The cross-products stay where they are: readers add the product of the two columns' `lift`."""
    cdef index width = s.summary.width, j
    cdef double root = sqrt(s.summary.totals.weight)
    s.about_means = s.summary
    s.summary.squares, s.summary.shift, s.summary.offset = s.lift + width, s.lift + 2 * width, s.lift + 2 * width
    for j in range(width):
        s.lift[j] = s.about_means.shift[j] * root
        s.summary.squares[j], s.summary.shift[j] = s.about_means.squares[j] + s.lift[j] * s.lift[j], 0


cdef bint has_constant_column(const Solver* s) noexcept nogil:
    cdef index c
    for c in range(s.live):
        if s.about_means.squares[s.order[c]] <= (DBL_EPSILON * s.lift[s.order[c]]) ** 2:
            return True
    return False


cdef inline bint may_hide_constant(const Solver* s) noexcept nogil:
    """Float32 moments can rule out that a combination of columns is constant, but cannot confirm it."""
    return s.problem.finds_constant and not has_constant_column(s) and spans_constant(s, s.vectors)


cdef bint spans_constant(const Solver* s, double* direction) noexcept nogil:
    """Regress ones on the basis, with no penalty. `direction` gets the fit's coordinates, inverse(L) X'1, of norm 1."""
    cdef const Moments* centered = &s.about_means
    cdef double* coef = s.vectors + s.rank
    cdef double level = 0, terms = 0, left = 0, noise = 0, error
    cdef bint has_column = has_constant_column(s)
    cdef index c, i
    if s.summary.totals.count <= s.rank:  # the columns span everything
        return False
    for c in range(s.rank):
        direction[c] = s.lift[s.order[c]] * s.inverse_unit[c]
    forward_solve(&s.L, direction)
    if has_column or dot(direction, direction, s.rank) < 0.5:
        return has_column
    copy(coef, direction, s.rank)
    back_solve(&s.L, coef)
    # The centred products resolve what is left of the ones far more finely than 1 - |direction|^2 would.
    for c in range(s.rank):
        noise += (coef[c] * min(s.noise[c], 4 * FLT_EPSILON)) ** 2  # float16's would pass years off as a constant
        coef[c] *= s.inverse_unit[c]
        level += coef[c] * s.lift[s.order[c]]
        terms += coef[c] * coef[c] * centered.squares[s.order[c]]
        for i in range(c):
            left += 2 * coef[c] * coef[i] * cross_product(centered, s.order[i], s.order[c])
    error = min(max(8 * contraction(s), FACTOR_TOLERANCE), 1e-4)
    cdef double share = 64 * s.rounding if s.single else CONSTANT_SHARE
    return left + terms + (1 - level) ** 2 <= share * terms + noise + error * error
