# Centring a small table that is already in memory. The passes centre rows as they read them instead.

cdef index write_shares(const double* weights, index count, double* shares) noexcept nogil:
    """Write weights that sum to 1, even if their own sum overflows. Return the heaviest row."""
    cdef index heaviest = 0, i
    cdef double total = 0
    for i in range(count):
        if weights[i] > weights[heaviest]:
            heaviest = i
    for i in range(count):
        shares[i] = weights[i] / weights[heaviest]
        total += shares[i]
    for i in range(count):
        shares[i] /= total
    return heaviest


cdef inline void center_columns(
    double* table, index rows, index columns, const double* shares, index heaviest, double* means, double* offsets,
) noexcept nogil:
    """Subtract the weighted means, and write them. `offsets` is scratch.

    The heaviest row is subtracted first, which leaves a constant column exactly zero.
    """
    cdef index i
    copy(means, table + heaviest * columns, columns)
    clear(offsets, columns)
    for i in range(rows):
        add_multiple(table + i * columns, -1, means, columns)
        add_multiple(offsets, shares[i], table + i * columns, columns)
    for i in range(rows):
        add_multiple(table + i * columns, -1, offsets, columns)
    add_multiple(means, 1, offsets, columns)
