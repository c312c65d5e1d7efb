# Bounded least squares for many targets that share one matrix, on the pool's threads.
#
# Uses: crossovers, linalg/active_set, python/views, python/threads.

cdef struct BoundedTargets:
    BoundedProblem problem
    index count, claimed, batch
    const double* b
    const double* totals
    const double* x_means
    const double* y_means
    double* coef
    double* intercept
    double* workspaces
    index workspace_size


cdef void solve_claimed_targets(void* context, index task) noexcept nogil:
    """A workspace may be large, so each thread has one task, which claims targets until none is left."""
    cdef BoundedTargets* job = <BoundedTargets*>context
    cdef const BoundedProblem* p = &job.problem
    cdef Arena arena = arena_on(job.workspaces + task * job.workspace_size)
    cdef ActiveSet active
    cdef index first, t
    cdef double* coef
    lay_out_active_set(&active, &arena, p)
    while not p.halted[0]:
        first = atomic_add(&job.claimed, job.batch, IN_ORDER)
        if first >= job.count:
            return
        for t in range(first, min(first + job.batch, job.count)):
            coef = job.coef + t * p.features
            if solve_bounded_target(&active, job.b + t * p.rows, job.totals[t] if p.summed else 0, coef):
                job.intercept[t] = job.y_means[t] - dot(coef, job.x_means, p.features)


def solve_bounded(reduced, const index[::1] order, limits, coef, intercept, const uint8_t[::1] halted, lend):
    """Replace the unconstrained `coef` and `intercept`, which may be NaN, wherever they break the limits.

    `order` must list each column once. Setting `halted[0]` ends the work. `lend()` must return a `Lender`, or None.
    """
    cdef BoundedTargets job
    cdef BoundedProblem* p = &job.problem
    cdef ActiveSet counted
    cdef bint in_range
    columns, b = as_doubles(reduced.A.T), as_doubles(reduced.b)
    job.count, job.claimed, p.rows, p.features = len(b), 0, columns.shape[1], len(order)
    job.b, job.totals = doubles(checked(b, job.count * p.rows)), doubles(checked(limits.totals, job.count))
    job.x_means = doubles(checked(reduced.x_means, p.features))
    job.y_means = doubles(checked(reduced.y_means, job.count))
    job.coef, job.intercept = doubles(checked(coef, job.count * p.features)), doubles(checked(intercept, job.count))
    p.low, p.high = doubles(checked(limits.low, p.features)), doubles(checked(limits.high, p.features))
    p.summed, p.order, p.halted = job.totals != NULL, &order[0], &halted[0]
    cdef const double* entries = doubles(checked(columns, p.features * p.rows))

    # A small target's time goes in square roots and divisions, which the constant counts as products.
    cdef double each = max(p.rows * p.features * (p.features + 100.0), 1.0)
    cdef Lender lender = lend() if job.count > 1 and job.count * each >= 2 * LEAST_TASK_WORK else None
    cdef const Threads* threads = threads_of(lender)
    cdef index tasks = min(tasks_for(threads, job.count * each), threads.count, job.count) if threads else 1
    job.batch = 1 + <index>(LEAST_TASK_WORK / (4 * each))

    cdef Arena shared = arena_on(NULL), own = arena_on(NULL)
    lay_out_bounded(p, &shared)
    lay_out_active_set(&counted, &own, p)
    job.workspace_size = arena_size(&own)
    memory = allocate_counted(&shared), new_vector(tasks * job.workspace_size)
    lay_out_bounded(p, &shared)
    job.workspaces = doubles(memory[1])
    with nogil:
        in_range = prepare_bounded(p, entries)
        if in_range:
            for_each(threads, solve_claimed_targets, &job, tasks)
    check_lender(lender)
    if not in_range:
        raise ValueError("With sum_to, the sizes of X's columns must be within a factor of 1e100. Rescale them.")
