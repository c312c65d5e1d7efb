# Lending the pool's threads to a kernel, with no Python between its tasks.
#
# Waking a thread takes as long as a short task does. So a thread that has helped lingers for a moment, and watches the
# board for the next job. There is one board: a kernel that finds it taken works alone.
#
# Uses: crossovers.

cdef extern from "<sched.h>" nogil:
    int sched_yield()

cdef extern from "<time.h>" nogil:
    struct timespec:
        long tv_sec, tv_nsec
    enum:
        TIME_UTC
    int timespec_get(timespec* now, int base)

cdef extern from * nogil:
    enum:
        IN_ORDER "__ATOMIC_SEQ_CST"
    index atomic_add "__atomic_fetch_add"(index* counter, index amount, int order)  # returns the value before
    index atomic_swap "__atomic_exchange_n"(index* counter, index value, int order)
    index atomic_load "__atomic_load_n"(index* counter, int order)

cdef struct Board:
    index taken
    index job  # its number while helpers may join it, and otherwise zero
    index jobs, seats, visitors, claimed, tasks
    Task task
    void* context
    index invited  # helpers that linger, or are on their way
    index recalls

cdef Board board


def clear_board():
    """For a forked child, which has none of its parent's threads."""
    memset(&board, 0, sizeof(Board))


def recall_helpers():
    """Send the lingering threads back to the pool, which has other work for them."""
    atomic_add(&board.recalls, 1, IN_ORDER)


cdef inline double microseconds() noexcept nogil:
    cdef timespec now
    timespec_get(&now, TIME_UTC)
    return now.tv_sec * 1e6 + now.tv_nsec * 1e-3


cdef void claim_tasks() noexcept nogil:
    cdef index task = atomic_add(&board.claimed, 1, IN_ORDER)
    while task < board.tasks:
        board.task(board.context, task)
        task = atomic_add(&board.claimed, 1, IN_ORDER)


def linger():
    cdef index recalls = atomic_load(&board.recalls, IN_ORDER), seen = 0, job
    cdef double since = microseconds()
    with nogil:
        while fabs(microseconds() - since) < LINGER_MICROSECONDS and atomic_load(&board.recalls, IN_ORDER) == recalls:
            job = atomic_load(&board.job, IN_ORDER)
            if job and job != seen:
                atomic_add(&board.visitors, 1, IN_ORDER)  # the job cannot end while it has a visitor
                if atomic_load(&board.job, IN_ORDER) == job and atomic_add(&board.seats, -1, IN_ORDER) > 0:
                    claim_tasks()
                    since = microseconds()
                atomic_add(&board.visitors, -1, IN_ORDER)
                seen = job
        atomic_add(&board.invited, -1, IN_ORDER)


cdef class Lender:
    """For up to `count` threads. `offer(work, helpers)` must have that many call `work`, some time.

    An error in it, such as Ctrl-C, waits for `check_lender`.
    """

    cdef Threads threads
    cdef object offer, error

    def __cinit__(self, offer, index count):
        self.offer, self.threads = offer, Threads(run_job, <void*>self, count)

    cdef void invite(self, index helpers) noexcept:
        try:
            self.offer(linger, helpers)
            atomic_add(&board.invited, helpers, IN_ORDER)
        except BaseException as error:
            self.error = error


cdef int check_lender(Lender lender) except -1:
    if lender is not None and lender.error is not None:
        error, lender.error = lender.error, None  # its traceback may lead back here
        raise error
    return 0


cdef void run_job(const Threads* threads, Task task, void* context, index tasks) noexcept nogil:
    cdef index seats = min(threads.count, tasks) - 1, missing
    if atomic_swap(&board.taken, 1, IN_ORDER):
        for_each(NULL, task, context, tasks)
        return
    board.task, board.context, board.tasks, board.claimed, board.seats = task, context, tasks, 0, seats
    board.jobs += 1
    atomic_swap(&board.job, board.jobs, IN_ORDER)
    missing = seats - max(atomic_load(&board.invited, IN_ORDER), 0)
    if missing > 0:
        with gil:
            (<Lender>threads.owner).invite(missing)
    claim_tasks()
    atomic_swap(&board.job, 0, IN_ORDER)
    while atomic_load(&board.visitors, IN_ORDER):
        sched_yield()
    atomic_swap(&board.taken, 0, IN_ORDER)


cdef inline const Threads* threads_of(Lender lender) noexcept:
    return NULL if lender is None else &lender.threads
