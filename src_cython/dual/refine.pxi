# Measuring the error of the dual form's doubtful answers, and refining them.
#
# Uses: passes/gradient, linalg/cholesky, dual/system, dual/errors.

cdef void write_trials(Dual* d) noexcept nogil:
    """Ask for X X'a, as the gradient at a zero response. That pass's residuals are X'a."""
    cdef index size = d.size, t, i
    cdef Twofolds a, fit
    cdef Twofold total
    clear(d.fits, d.batch_size * trial_size(size))
    for t in range(d.batch_size):
        a, total = Twofolds(d.a + d.batch[t] * size, d.low + t * size), Twofold(0, 0)
        fit, d.responses[t] = twofolds_on(d.fits + t * trial_size(size), size + 1), -1
        for i in range(size if d.problem.centered else 0):
            total = twofold_sum(total, twofold_at(a, i))
        for i in range(size):
            a.low[i] -= total.high / size  # so that the constraint holds to double-double's precision too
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


cdef bint correct_batch(Dual* d, const double* gradients) noexcept nogil:
    """Take a step of refinement. Return False instead if no target of the batch would gain from it."""
    cdef index size = d.size, features = d.problem.features, target, t, i
    cdef const double* coef
    cdef double change, allowed
    cdef bint gains = False, settled
    find_steps(d, gradients)
    for t in range(d.batch_size):
        target, change, coef = d.batch[t], d.changes[t], d.trial_coef + t * features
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
    for t in range(d.batch_size if gains else 0):
        for i in range(size):
            d.low[t * size + i] += d.steps[t * size + i]
            normalize(d.a + d.batch[t] * size + i, d.low + t * size + i)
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


cdef void write_samples(Dual* d) noexcept nogil:
    """Make the batch two samples for each group of members: sums of their problems, with weights of no pattern.

    The problem is linear, so a sample's error is the same sum of theirs. Each is weighted by over 1 / what it allows,
    so a sample that errs by under 1 vouches for all. The second guards against errors that cancel in the first.
    """
    cdef index size = d.size, member, target, t
    cdef double* a = d.a + d.problem.targets * size
    cdef double weight, allowed
    d.batch_size = 2 * ((d.member_count - 1) // SAMPLE_MEMBERS + 1)
    clear(a, d.batch_size * size)
    clear(d.sample_y, d.batch_size * size)
    for member in range(d.member_count):
        target = d.members[member]
        allowed = allowed_step(d, target, d.coef + target * d.problem.features)
        for t in range(member // SAMPLE_MEMBERS * 2, member // SAMPLE_MEMBERS * 2 + 2):
            weight = irregular((member + 7) * (member + 7) * (3 + 2 * t)) / allowed
            weight = -weight if t % 2 and irregular(member * member) > 1.5 else weight
            d.batch[t] = d.problem.targets + t
            add_multiple(a + t * size, weight, d.a + target * size, size)
            add_multiple(d.sample_y + t * size, weight, target_of(d, target), size)


cdef void judge_samples(Dual* d, const double* gradients) noexcept nogil:
    cdef index member, t
    find_steps(d, gradients)
    for member in range(d.member_count):
        t = member // SAMPLE_MEMBERS * 2
        d.needs[d.members[member]] = NOTHING if d.changes[t] <= 1 and d.changes[t + 1] <= 1 else QUICK_REFINEMENT
