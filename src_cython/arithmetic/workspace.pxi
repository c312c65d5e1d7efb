# Carving arrays out of the caller's workspace.
#
# Each structure has one `lay_out_*` function. Run on an arena with no memory it only counts, so a
# workspace's size can never disagree with its use.
#
# Uses: arithmetic/vector.

cdef struct Arena:
    double* base
    index used  # in doubles

cdef enum:
    LINE = 8  # doubles in a cache line


cdef inline Arena arena_on(double* memory) noexcept nogil:
    cdef Arena arena
    arena.base = <double*>((<size_t>memory + 63) & ~<size_t>63)
    arena.used = 0
    return arena


cdef inline double* take(Arena* arena, index count) noexcept nogil:
    """Return `count` uninitialised doubles that start on a cache line."""
    cdef double* start = <double*>(<size_t>arena.base + arena.used * sizeof(double))
    arena.used += round_up(count, LINE)
    return start


cdef inline index arena_size(const Arena* arena) noexcept nogil:
    """Return the doubles that a caller must supply, whatever their alignment."""
    return arena.used + LINE


cdef inline index padded_stride(index count) noexcept nogil:
    """Return a stride of an odd number of cache lines, so that columns do not share cache sets."""
    return round_up(count, LINE) | LINE
