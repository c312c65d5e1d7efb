# A brief pass on dense rows, cut into shares for threads that linger. Python's scheduler would cost it too much.
#
# The cut depends on the work alone, so the result is the same with any number of threads.
#
# Uses: crossovers, passes/rows, passes/dispatch.

cdef enum:
    MOST_SHARES = 8

cdef struct Shares:
    const Threads* threads  # may be NULL
    index count
    index result_room, room  # each share has its result, and then its scratch
    double* memory
    const Request* request
    const Rows* rows  # of two parts


cdef inline index count_shares(index rows, double work) noexcept nogil:
    """It is a power of two, which the usual numbers of threads divide."""
    cdef index count = 1
    while count < MOST_SHARES and work >= 2 * count * SMALL_TASK_WORK and rows >= 2 * count * LEAST_SMALL_TASK_ROWS:
        count *= 2
    return count


cdef inline void lay_out_shares(Shares* shares, Arena* arena, index count, index result, index scratch) noexcept nogil:
    shares.threads, shares.count, shares.result_room = NULL, count, round_up(result, LINE)
    shares.room = shares.result_room + round_up(scratch, LINE)
    shares.memory = take(arena, count * shares.room)


cdef void run_share(void* context, index share) noexcept nogil:
    cdef const Shares* s = <Shares*>context
    cdef index first = even_cut(s.rows.count, share, s.count, LINE)
    cdef index stop = even_cut(s.rows.count, share + 1, s.count, LINE)
    cdef Part parts[2]
    cdef Rows some = rows_between(s.rows, first, stop, parts)
    cdef double* result = s.memory + share * s.room
    clear(result, result_size(s.request))
    run_pass(s.request, &some, result, result + s.result_room)


cdef void run_in_shares(Shares* s, const Request* request, const Rows* rows, double* result) noexcept nogil:
    """As `run_pass`, for a result that starts as zeros, and a pass with no outputs."""
    cdef index share
    s.request, s.rows = request, rows
    for_each(s.threads, run_share, s, s.count)
    copy(result, s.memory, result_size(request))
    for share in range(1, s.count):
        merge_results(request, result, s.memory + share * s.room, s.memory + s.result_room)
