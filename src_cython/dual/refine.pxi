# Refining the dual form's doubtful answers.
#
# Uses: passes/gradient, dual/system, dual/errors.

cdef void hold_to_sum(Twofolds a, index size, double wanted) noexcept nogil:
    """Make the constraint hold to double-double's precision too."""
    cdef Twofold excess = Twofold(-wanted, 0)
    cdef index i
    for i in range(size):
        excess = twofold_sum(excess, twofold_at(a, i))
    for i in range(size):
        a.low[i] -= excess.high / size


cdef void write_trials(Dual* d) noexcept nogil:
    """Ask for X X'a, as the gradient at a zero response. That pass's residuals are X'a."""
    cdef index size = d.size, t, i
    cdef Twofolds a, fit
    clear(d.fits, d.batch_size * trial_size(size))
    for t in range(d.batch_size):
        a = Twofolds(d.a + d.batch[t] * size, d.low + t * size)
        fit, d.responses[t] = twofolds_on(d.fits + t * trial_size(size), size + 1), -1
        if d.problem.centered:
            hold_to_sum(a, size, d.batch[t] == d.problem.targets)
        for i in range(size):
            put_twofold(fit, i, twofold_negative(twofold_at(a, i)))
    d.request.trials = Trials(d.batch_size, d.responses, d.fits, d.trial_coef, d.problem.features)


cdef double write_misfit(const Dual* d, index target, Twofolds fitted, double* misfit) noexcept nogil:
    """Write y - X X'a - D a - intercept. Return that intercept, chosen so that the heaviest row has no misfit."""
    cdef Twofolds rest = twofolds_on(d.vector, d.size)
    cdef Twofold entry
    cdef index i
    for i in range(d.size):
        entry = twofold_sum(Twofold(target_of(d, target)[i], 0), twofold_negative(twofold_at(fitted, i)))
        put_twofold(rest, i, twofold_sum(entry, Twofold(-penalty_of(d, i) * d.a[target * d.size + i], 0)))
    cdef double intercept = rest.high[d.heaviest] if d.problem.centered else 0
    for i in range(d.size):
        misfit[i] = twofold_sum(twofold_at(rest, i), Twofold(-intercept, 0)).high
    return intercept


cdef void find_steps(Dual* d, const double* gradients) noexcept nogil:
    """Write each trial's step in a, its new intercept, and a bound on the squared change in its coefficients."""
    cdef index size = d.size, t, i
    cdef double* misfits = d.fits  # which the pass has finished with
    cdef Twofolds fitted
    for t in range(d.batch_size):
        fitted = twofolds_on(gradients + t * gradient_size(size), size + 2)
        d.new_intercepts[t] = write_misfit(d, d.batch[t], fitted, misfits + t * size)
    copy(d.steps, misfits, d.batch_size * size)
    solve_system(d, d.steps, d.batch_size, d.changes)
    for t in range(d.batch_size):
        d.new_intercepts[t] += d.changes[t]
        for i in range(size):
            misfits[t * size + i] -= d.changes[t]
        d.changes[t] = fabs(dot(misfits + t * size, d.steps + t * size, size))


cdef void take_steps(Dual* d) noexcept nogil:
    cdef index t, i
    for t in range(d.batch_size):
        for i in range(d.size):
            d.low[t * d.size + i] += d.steps[t * d.size + i]
            normalize(d.a + d.batch[t] * d.size + i, d.low + t * d.size + i)


cdef bint correct_batch(Dual* d, const double* gradients) noexcept nogil:
    """Take a step of refinement. Return False instead if no target of the batch would gain from it."""
    cdef index features = d.problem.features, target, t
    cdef const double* coef
    cdef double change, allowed
    cdef bint gains = False, settled
    find_steps(d, gradients)
    for t in range(d.batch_size):
        target, change, coef = d.batch[t], d.changes[t], d.trial_coef + t * features
        if not d.exact_intercepts:
            d.intercept[target] = d.new_intercepts[t]
        if d.request.quick:  # the step is the answer's error, and the pass's own has been allowed for
            allowed = allowed_step(d, target, coef)
        else:  # the factor rcond protects the small coefficient of a large column
            allowed = min(norm(coef, features), d.resolution[target], for_intercept(d, target))
            allowed *= d.tolerance * d.rcond / 10
        settled = change <= allowed * allowed
        d.stalled |= not (settled or change < d.last_steps[t] / 4 or d.last_steps[t] == 0)
        d.last_steps[t] = change if not settled and change < d.last_steps[t] / 4 else 0
        gains |= d.last_steps[t] > 0
    if gains:
        take_steps(d)
    return gains


cdef void close_batch(Dual* d) noexcept nogil:
    cdef index features = d.problem.features, t
    cdef double* coef
    for t in range(d.batch_size):
        coef = d.coef + d.batch[t] * features
        copy(coef, d.trial_coef + t * features, features)
        drop_mean_rounding(
            coef, profile_of(d, PLAIN_MEANS), features, d.a + d.batch[t] * d.size, d.size,
            DBL_EPSILON if d.request.quick else DBL_EPSILON ** 2,
        )


# The intercept is a sum over the rows, u'y, whose weights u do not depend on y. They solve the system for a y of zeros,
# with a sum of 1 instead of 0. So refining that one extra target makes every intercept exact, however small.

cdef void begin_intercepts(Dual* d) noexcept nogil:
    cdef index i
    d.batch_size, d.batch[0] = 1, d.problem.targets
    clear(d.zeros, d.size)
    for i in range(d.size):
        d.a[d.problem.targets * d.size + i] = 1.0 / d.size


cdef bint correct_intercepts(Dual* d, const double* gradients) noexcept nogil:
    """Take a step towards u. Once another could gain nothing, write the intercepts and return True."""
    cdef index size = d.size, t, i
    cdef Twofolds u = Twofolds(d.a + d.problem.targets * size, d.low)
    cdef double high, low, step, before = d.last_steps[0]
    find_steps(d, gradients)
    d.last_steps[0] = step = norm(d.steps, size)
    take_steps(d)
    d.stalled = not step < before / 2
    if d.stalled or step * dual_contraction(d) * sqrt(size) > DBL_EPSILON:
        return d.stalled
    hold_to_sum(u, size, 1)
    for t in range(d.problem.targets):
        high = low = 0
        for i in range(size):
            add_product(&high, &low, u.high[i], target_of(d, t)[i], u.low[i] * target_of(d, t)[i])
        d.intercept[t] = high + low
    d.exact_intercepts = True
    return True
