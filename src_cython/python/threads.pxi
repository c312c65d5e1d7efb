# Lending Python's thread pool to a kernel.

cdef class Job:
    """One call of `for_each`. Its context may be on the caller's stack, so it must not outlive that call."""

    cdef Task task
    cdef void* context
    cdef index running  # the GIL guards this

    def __call__(self, index number):
        cdef Task task = self.task
        if task:
            self.running += 1
            with nogil:
                task(self.context, number)
            self.running -= 1


cdef class Lender:
    """`each(job, tasks)` must call the job with each number below `tasks`. Any error waits for `check`."""

    cdef Threads threads
    cdef object each, error

    def __cinit__(self, each, index count):
        self.each, self.threads = each, Threads(run_job, <void*>self, count)

    cdef check(self):
        if self.error is not None:
            raise self.error


cdef void run_job(void* owner, Task task, void* context, index tasks) noexcept nogil:
    with gil:
        lend(<Lender>owner, task, context, tasks)


cdef void lend(Lender lender, Task task, void* context, index tasks) noexcept:
    cdef Job job = None
    try:
        if lender.error is None:
            job = Job()
            job.task, job.context = task, context
            lender.each(job, tasks)
    except BaseException as error:
        lender.error = error
    if job is not None:
        job.task = NULL
        while job.running:  # only after an error, such as Ctrl-C
            with nogil:
                pass


cdef inline const Threads* threads_of(Lender lender) noexcept:
    return NULL if lender is None else &lender.threads
