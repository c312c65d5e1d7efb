# Vectors of LANES doubles, and the level-1 loops written on them.
#
# Loops that step by LANES or TILE use `for ... from ... by`: Cython compiles `range` only with a literal step.

from libc.float cimport DBL_EPSILON, DBL_MIN, FLT_EPSILON, FLT_MIN
from libc.math cimport INFINITY, NAN, fabs, fma, frexp, hypot, ilogb, isfinite, ldexp, log, sqrt
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcmp, memcpy, memset

ctypedef Py_ssize_t index

cdef extern from "arithmetic/vector.h" nogil:
    # Cython only passes the name on. Calling it wider than double gives `vec * double` the right type.
    ctypedef long double vec
    ctypedef float singles  # twice as many floats
    enum:
        LANES  # doubles in a vector
        TILE  # side of the dot-product tile
        OUTER_PANELS  # vectors across the outer-product tile, which is LANES high
    double* lanes_of(vec v)
    vec splat(double x)
    vec convert(const void* items)
    vec widen(const float* items)
    vec mul_add(vec a, vec b, vec c)  # a * b + c, fused where the processor can
    vec vector_fma(vec a, vec b, vec c)  # always fused, in software if need be
    singles single_splat(float x)
    singles single_mul_add(singles a, singles b, singles c)
    vec low_singles(singles v)  # the first half, as doubles
    vec high_singles(singles v)
    void store_singles(float* at, vec doubles)
    vec keep_where_nonzero(vec v, vec flag)
    vec keep_where_less(vec v, vec a, vec b)  # zero also where either is NaN
    vec zero_where_nan(vec v, vec probe)
    vec interleave_low(vec a, vec b, int distance)
    vec interleave_high(vec a, vec b, int distance)
    void keep_in_register(...)  # stops the compiler from loading it again for each use
    void prefetch(const void* address)  # into the L2 cache
    void prefetch_near(const void* address)  # into the L1 cache


cdef inline vec load(const double* at) noexcept nogil:
    return (<const vec*>at)[0]


cdef inline void store(double* at, vec value) noexcept nogil:
    (<vec*>at)[0] = value


cdef inline index round_up(index count, index multiple) noexcept nogil:
    return (count + multiple - 1) // multiple * multiple


cdef inline double times_power(double value, int exponent) noexcept nogil:
    return ldexp(value, exponent) if exponent else value


cdef inline void clear(double* x, index count) noexcept nogil:
    memset(x, 0, count * sizeof(double))


cdef inline void copy(double* to, const double* source, index count) noexcept nogil:
    memcpy(to, source, count * sizeof(double))


cdef inline void exchange(vec* a, vec* b, int distance) noexcept nogil:
    """Swap the odd groups of `distance` lanes in a with the even groups in b."""
    cdef vec first = a[0], second = b[0]
    if distance == 1:  # the builtin wants literals
        a[0], b[0] = interleave_low(first, second, 1), interleave_high(first, second, 1)
    elif distance == 2:
        a[0], b[0] = interleave_low(first, second, 2), interleave_high(first, second, 2)
    else:
        a[0], b[0] = interleave_low(first, second, 4), interleave_high(first, second, 4)


cdef inline void exchange_pairs(vec* square, int distance) noexcept nogil:
    cdef int pair
    for pair in range(LANES // 2 if distance < LANES else 0):
        exchange(square + 2 * pair - pair % distance, square + 2 * pair - pair % distance + distance, distance)


cdef inline void transpose(vec* square) noexcept nogil:
    """Transpose LANES vectors in place."""
    exchange_pairs(square, 1)
    exchange_pairs(square, 2)
    exchange_pairs(square, 4)


cdef inline void add_pairs(vec* partial, int count, int distance) noexcept nogil:
    cdef int pair
    for pair in range(LANES // (2 * distance)):
        if 2 * distance * pair < count:
            exchange(partial + 2 * distance * pair, partial + 2 * distance * pair + distance, distance)
            partial[2 * distance * pair] += partial[2 * distance * pair + distance]


cdef inline vec lane_sums(const vec* vectors, int count) noexcept nogil:
    """Return a vector whose lane i is the sum of vectors[i], and zero from `count` on."""
    cdef vec partial[LANES]
    cdef int i
    for i in range(LANES):
        partial[i] = vectors[i] if i < count else splat(0)
    add_pairs(partial, count, 1)
    add_pairs(partial, count, 2)
    add_pairs(partial, count, 4)
    return partial[0]


cdef inline double lane_sum(vec v) noexcept nogil:
    v = lane_sums(&v, 1)
    return lanes_of(v)[0]


cdef inline vec vector_sqrt(vec v) noexcept nogil:
    cdef int i
    for i in range(LANES):
        lanes_of(v)[i] = sqrt(lanes_of(v)[i])
    return v


cdef inline double dot(const double* a, const double* b, index count) noexcept nogil:
    cdef vec sums[4]
    cdef double total = 0
    cdef index i = 0
    cdef int u
    if count >= 2 * LANES:
        for u in range(4):
            sums[u] = splat(0)
        while i + 4 * LANES <= count:
            for u in range(4):
                sums[u] = mul_add(load(a + i + u * LANES), load(b + i + u * LANES), sums[u])
            i += 4 * LANES
        while i + LANES <= count:
            sums[0] = mul_add(load(a + i), load(b + i), sums[0])
            i += LANES
        total = lane_sum((sums[0] + sums[1]) + (sums[2] + sums[3]))
    while i < count:
        total += a[i] * b[i]
        i += 1
    return total


cdef inline void add_multiple(double* y, double factor, const double* x, index count) noexcept nogil:
    """y += factor * x."""
    cdef index i = 0
    while i + LANES <= count:
        store(y + i, mul_add(splat(factor), load(x + i), load(y + i)))
        i += LANES
    while i < count:
        y[i] += factor * x[i]
        i += 1


cdef inline double norm(const double* x, index count) noexcept nogil:
    return sqrt(dot(x, x, count))


cdef inline bint all_finite(const double* values, index count) noexcept nogil:
    cdef index i
    for i in range(count):
        if not isfinite(values[i]):
            return False
    return True


cdef inline double largest(const double* x, index count) noexcept nogil:
    """Return the largest magnitude, passing over any NaN."""
    cdef double top = 0
    cdef index i
    for i in range(count):
        if fabs(x[i]) > top:
            top = fabs(x[i])
    return top


cdef inline double smallest(const double* x, index count) noexcept nogil:
    cdef double least = INFINITY
    cdef index i
    for i in range(count):
        least = min(least, x[i])
    return least


cdef inline double total_of(const double* x, index count) noexcept nogil:
    cdef double total = 0
    cdef index i
    for i in range(count):
        total += x[i]
    return total


cdef inline double single_square(const float* a, index count) noexcept nogil:
    """Return a . a, roughly: most of it is summed in float32."""
    cdef singles sums = single_splat(0)
    cdef index whole = count - count % (2 * LANES), i
    for i from 0 <= i < whole by 2 * LANES:
        sums = single_mul_add((<const singles*>(a + i))[0], (<const singles*>(a + i))[0], sums)
    cdef double total = lane_sum(low_singles(sums) + high_singles(sums))
    for i in range(whole, count):
        total += <double>a[i] * a[i]
    return total
