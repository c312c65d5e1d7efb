# Mending many targets' intercepts with one trial.
#
# Among many targets some intercepts are nearly zero by chance, and so have fewer digits than their slopes. But an
# intercept is a sum over the rows, u'Wy, whose weights u = 1 / (the weight sum) - (X - means) inverse(G) means do not
# depend on y. So each one's error is u'W times its residuals, which follows from u's products with [X y].
#
# Uses: crossovers, passes/gradient, passes/dispatch, linalg/cholesky, solve/state, solve/errors, solve/refine.

cdef bint shares_intercepts(Solver* s) noexcept nogil:
    """Find what each target would need afterwards, and tell whether it would cost less than refining them."""
    cdef index features = s.problem.features, width = s.problem.width, quick = 0, twofold = 0, c
    cdef Response* response
    if not (s.problem.has_dense_rows and s.problem.centered and s.rank == s.live) or s.by_qr:
        return False
    if s.problem.targets < LEAST_SHARED_INTERCEPTS or most_trials(features, width) * (features + 1) <= width:
        return False
    for c in range(s.live, s.count):
        response = s.responses + c
        response.later_need = response.need
        if response.doubtful and response.need in (QUICK_REFINEMENT, TWOFOLD_REFINEMENT):
            if is_accurate(s, c, response.errors, False):
                response.later_need = NOTHING
            elif response.need == TWOFOLD_REFINEMENT:
                response.later_need = need_for_rss(s, c, quick_errors(s, c), False)
        if response.later_need != response.need:
            quick, twofold = quick + (response.need == QUICK_REFINEMENT), twofold + (response.need != QUICK_REFINEMENT)
    return twofold > 1 or (quick > 0 and (twofold or quick_gradient_cost(features, quick) > gradient_cost(width, 1)))


cdef Status ask_for_intercepts(Solver* s) noexcept nogil:
    """The trial's residual is u."""
    cdef index width = s.problem.width, i, j
    cdef double* fit = s.trial_fits
    measure_intercept_gains(s)
    clear(fit, trial_size(width))
    fit[width] = -1 / s.summary.totals.weight
    for i in range(s.rank):
        j = s.order[i]
        fit[j] = s.vectors[i] * s.inverse_unit[i]
        add_product(fit + width, fit + 2 * width + 1, -fit[j], s.summary.shift[j], -fit[j] * s.summary.offset[j])
    s.trial_columns[0], s.request.trials.count, s.request.features, s.request.only_squares = -1, 1, width, False
    return ask_for(s, GRADIENT)


cdef void mend_intercepts(Solver* s, const double* gradient) noexcept nogil:
    cdef index width = s.problem.width, c, i, j
    cdef Twofolds products = twofolds_on(gradient, width + 2)
    cdef const double* coef
    cdef Response* response
    cdef double high, low, level
    s.request.trials.count, s.request.features, s.refined = 0, s.problem.features, True
    for i in range(s.rank):  # each product gains its penalty's term, so that it is a slope's whole effect
        j = s.order[i]
        s.vectors[i], s.vectors[s.rank + i] = products.high[j], products.low[j]
        subtract_penalty(s, j, s.vectors + i, s.vectors + s.rank + i, s.trial_fits[j], 0)
    for c in range(s.live, s.count):
        coef, response = row_of(&s.L, c), s.responses + c
        if response.later_need != response.need:
            high, low = products.high[s.order[c]], products.low[s.order[c]]
            level = -response.intercept
            add_product(&high, &low, level, products.high[width], level * products.low[width])
            for i in range(s.rank):
                add_product(&high, &low, -coef[i], s.vectors[i], -coef[i] * s.vectors[s.rank + i])
            response.intercept += high + low
            response.need, response.doubtful = response.later_need, response.later_need != NOTHING
