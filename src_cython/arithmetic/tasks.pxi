# Independent tasks, which a kernel may hand to its caller's threads. Timing never changes a result.
#
# Uses: arithmetic/vector, crossovers.

ctypedef void (*Task)(void* context, index task) noexcept nogil

cdef struct Threads:
    # `run` returns once every task has ended.
    void (*run)(const Threads* threads, Task task, void* context, index tasks) noexcept nogil
    void* owner
    index count


cdef inline index tasks_for(const Threads* threads, double work) noexcept nogil:
    """Return how many tasks that many products should make: a few for each thread, if they repay waking one."""
    return <index>max(1.0, min(8.0 * threads.count, work / LEAST_TASK_WORK)) if threads else 1


cdef inline void for_each(const Threads* threads, Task task, void* context, index tasks) noexcept nogil:
    cdef index number
    if threads and tasks > 1:
        threads.run(threads, task, context, tasks)
    else:
        for number in range(tasks):
            task(context, number)


cdef inline index even_cut(index count, index part, index parts, index multiple) noexcept nogil:
    """Return where a part starts, if `count` rows of one length are shared equally."""
    return min(count, round_up(count * part // parts, multiple))


cdef inline index triangle_cut(index count, index part, index parts, index multiple) noexcept nogil:
    """As `even_cut`, for the rows of a lower triangle."""
    return count if part == parts else min(count, round_up(<index>(count * sqrt(<double>part / parts)), multiple))
