# Double-double numbers as values, and the one loop over arrays of them.
# An array keeps its high and its low parts apart, so that they load as vectors.
#
# Uses: arithmetic/vector, arithmetic/double_double.

cdef struct Twofold:
    double high, low

cdef struct Twofolds:
    double* high
    double* low


cdef inline Twofold twofold_at(Twofolds values, index i) noexcept nogil:
    return Twofold(values.high[i], values.low[i])


cdef inline void put_twofold(Twofolds values, index i, Twofold value) noexcept nogil:
    values.high[i], values.low[i] = value.high, value.low


cdef inline Twofolds twofolds_from(Twofolds values, index start) noexcept nogil:
    return Twofolds(values.high + start, values.low + start)


cdef inline Twofolds twofolds_on(const double* memory, index count) noexcept nogil:
    return Twofolds(<double*>memory, <double*>memory + count)


cdef inline Twofold twofold_negative(Twofold a) noexcept nogil:
    return Twofold(-a.high, -a.low)


cdef inline Twofold twofold_sum(Twofold a, Twofold b) noexcept nogil:
    add_exactly(&a.high, &a.low, b.high)
    a.low += b.low
    normalize(&a.high, &a.low)
    return a


cdef inline void add_twofold_product(real* high, real* low, real a, real a_low, real b, real b_low) noexcept nogil:
    add_product(high, low, a, b, a * b_low + a_low * b)
    normalize(high, low)


cdef inline Twofold twofold_mul_add(Twofold a, Twofold b, Twofold c) noexcept nogil:
    add_twofold_product(&c.high, &c.low, a.high, a.low, b.high, b.low)
    return c


cdef inline Twofold twofold_product(Twofold a, Twofold b) noexcept nogil:
    return twofold_mul_add(a, b, Twofold(0, 0))


cdef inline Twofold twofold_quotient(Twofold a, Twofold b) noexcept nogil:
    cdef Twofold rough = Twofold(a.high / b.high, 0)
    return twofold_sum(rough, Twofold(twofold_mul_add(twofold_negative(rough), b, a).high / b.high, 0))


cdef inline Twofold twofold_root(Twofold a) noexcept nogil:
    cdef Twofold rough = Twofold(sqrt(a.high), 0)
    return twofold_sum(rough, Twofold(twofold_mul_add(twofold_negative(rough), rough, a).high / (2 * rough.high), 0))


cdef inline void scale_twofold(Twofolds values, index i, int exponent) noexcept nogil:
    values.high[i], values.low[i] = ldexp(values.high[i], exponent), ldexp(values.low[i], exponent)


cdef void add_twofold_multiple(Twofolds y, Twofold factor, Twofolds x, index count) noexcept nogil:
    """y += factor * x."""
    cdef vec high, low, a = splat(factor.high), a_low = splat(factor.low), b, b_low
    cdef index i = 0
    while i + LANES <= count:
        high, low, b, b_low = load(y.high + i), load(y.low + i), load(x.high + i), load(x.low + i)
        add_twofold_product(&high, &low, a, a_low, b, b_low)
        store(y.high + i, high)
        store(y.low + i, low)
        i += LANES
    while i < count:
        put_twofold(y, i, twofold_mul_add(factor, twofold_at(x, i), twofold_at(y, i)))
        i += 1
