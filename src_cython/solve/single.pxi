# Whether an answer may be handed back in float32.
#
# A prediction is a sum of terms, coef * x and the intercept. Rounding the coefficients, and the prediction itself,
# moves it by float32's unit roundoff times the terms, which may be far larger than their sum.
#
# Uses: passes/summary, solve/state, solve/answer.

cdef inline real float32_margin(real terms, real rss, real spread) noexcept nogil:
    """Return a negative number if the error would exceed both 1% of the residuals and 1e-5 of y's spread.

    Each argument is a sum of squares over the rows: of the terms and y, the residuals, and the centred y.
    """
    return rss * 1e-4 + spread * 1e-10 - terms * (0.25 * FLT_EPSILON * FLT_EPSILON)


cdef inline bint rounds_harmlessly(double terms, double rss, double spread, double level) noexcept nogil:
    """`level` is the part of y's squares that is its mean's, which is all that a constant y can be held to."""
    return float32_margin(terms + level + spread, rss, spread if spread > 0 else level) >= 0


cdef bint answer_may_round(const Solver* s, Answer answer) noexcept nogil:
    """Ask this after `write_answer`."""
    cdef const Moments* summary = &s.about_means if s.problem.finds_constant else &s.summary
    cdef index features = s.problem.features, t, j, y
    cdef double weight = summary.totals.weight, terms, coef
    for t in range(s.problem.targets):
        y = s.order[s.live + t]
        terms = times_power(answer.intercept[t], exponent_of(s, y)) ** 2 * weight
        for j in range(features):
            coef = times_power(answer.coef[t * features + j], exponent_of(s, y) - exponent_of(s, j))
            terms += coef * coef * (summary.squares[j] + weight * summary.shift[j] ** 2)
        if not rounds_harmlessly(terms, final_rss(s, t), summary.squares[y], weight * summary.shift[y] ** 2):
            return False
    return True
