# Sums kept as an unevaluated pair, high + low, good to about 32 digits.
# These rely on -ffp-contract=off: a compiler that fuses on its own destroys the error terms.

ctypedef fused real:
    double
    vec


cdef inline real product_error(real a, real b, real product) noexcept nogil:
    """Return what `product`, the rounded a * b, left out."""
    if real is double:
        return fma(a, b, -product)
    else:
        return vector_fma(a, b, -product)


cdef inline real sum_error(real a, real b, real total) noexcept nogil:
    """Return what `total`, the rounded a + b, left out (Knuth's two-sum)."""
    cdef real from_b = total - a
    return (a - (total - from_b)) + (b - from_b)


cdef inline void add_exactly(real* high, real* low, real term) noexcept nogil:
    cdef real total = high[0] + term
    low[0] += sum_error(high[0], term, total)
    high[0] = total


cdef inline void add_product(real* high, real* low, real a, real b, real small) noexcept nogil:
    """Add a * b exactly, and `small`, a term as little as that product's rounding error."""
    cdef real product = a * b
    cdef real total = high[0] + product
    low[0] += sum_error(high[0], product, total) + (product_error(a, b, product) + small)
    high[0] = total


cdef inline void normalize(real* high, real* low) noexcept nogil:
    """Make `high` the rounded value of the pair."""
    cdef real total = high[0] + low[0]
    low[0] = sum_error(high[0], low[0], total)
    high[0] = total


cdef inline void add_all_exactly(double* highs, double* lows, const double* terms, index count) noexcept nogil:
    cdef index i
    for i in range(count):
        add_exactly(highs + i, lows + i, terms[i])
