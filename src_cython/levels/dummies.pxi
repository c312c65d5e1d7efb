# The tally of a design with dummies, from the tally of its numbers and their exact sums by level.
#
# Uses: passes/tally, levels/sums.

cdef struct Dummies:
    Factors factors
    Twofolds sums
    const double* shift  # NULL, or what was taken from each entry of their rows
    const index* terms  # each level's column in the design, or -1 if it has none
    const index* columns  # likewise for each column of the numbers' [X y]


cdef inline void put_product(Tally* t, index i, index j, Twofold value) noexcept nogil:
    put_twofold(t.products, square_place(t, i) if i == j else products_before(t.features, max(i, j)) + min(i, j), value)


cdef void find_offsets(Tally* numbers, const Dummies* d) noexcept nogil:
    """Write the exact weight, and the means of the shifted columns. The levels of any one factor cover the rows."""
    cdef index stride = level_stride(numbers.width), level, j
    cdef Twofold total
    for j in range(1 + numbers.width):
        total = Twofold(0, 0)
        for level in range(d.factors.starts[1]):
            total = twofold_sum(total, twofold_at(d.sums, level * stride + j))
        if j:
            put_twofold(numbers.means, j - 1, twofold_quotient(total, twofold_at(numbers.weight, 0)))
        else:
            put_twofold(numbers.weight, 0, total)


cdef void place_numbers(Tally* t, const Tally* numbers, const index* columns) noexcept nogil:
    cdef index i, j
    t.count[0], t.log_weight[0] = numbers.count[0], numbers.log_weight[0]
    t.exponents[t.width] = numbers.exponents[numbers.width]
    put_twofold(t.weight, 0, twofold_at(numbers.weight, 0))
    for j in range(t.features):
        t.precision[j] = DBL_EPSILON
    for j in range(numbers.width):
        t.exponents[columns[j]] = numbers.exponents[j]
        put_twofold(t.means, columns[j], twofold_at(numbers.means, j))
        put_product(t, columns[j], columns[j], twofold_at(numbers.products, square_place(numbers, j)))
        for i in range(min(j, numbers.features)):
            put_product(
                t, columns[i], columns[j], twofold_at(numbers.products, products_before(numbers.features, j) + i),
            )
        if j < numbers.features:
            t.precision[columns[j]] = numbers.precision[j]


cdef void place_level(Tally* t, index width, const Dummies* d, index factor, index level) noexcept nogil:
    """Write a dummy's mean, and its centred products with the numbers, the earlier dummies and itself."""
    cdef const index* starts = d.factors.starts
    cdef index term = d.terms[level], row = level * level_stride(width), earlier, other, pairs, j
    cdef Twofold weight = twofold_at(d.sums, row), less = twofold_negative(weight), both
    put_twofold(t.means, term, twofold_quotient(weight, twofold_at(t.weight, 0)))
    for j in range(width):
        both = twofold_at(d.sums, row + 1 + j)
        put_product(t, term, d.columns[j], twofold_mul_add(less, twofold_at(t.means, d.columns[j]), both))
    for earlier in range(factor + 1):
        pairs = pair_place(&d.factors, width, factor, earlier) - starts[earlier]
        pairs += (level - starts[factor]) * (starts[earlier + 1] - starts[earlier])
        for other in range(starts[earlier], min(starts[earlier + 1], level + 1)):
            if d.terms[other] >= 0:
                both = twofold_at(d.sums, pairs + other) if earlier < factor else Twofold(0, 0)
                both = twofold_mul_add(less, twofold_at(t.means, d.terms[other]), weight if other == level else both)
                put_product(t, term, d.terms[other], both)


cdef void tally_dummies(Tally* t, Tally* numbers, const Dummies* d) noexcept nogil:
    """`t` starts as zeros. Both tallies get their exact means."""
    cdef index factor, level, j
    cdef Twofold mean
    find_offsets(numbers, d)
    place_numbers(t, numbers, d.columns)
    for factor in range(d.factors.count):
        for level in range(d.factors.starts[factor], d.factors.starts[factor + 1]):
            if d.terms[level] >= 0:
                place_level(t, numbers.width, d, factor, level)
    for j in range(numbers.width if d.shift else 0):
        mean = twofold_sum(twofold_at(numbers.means, j), Twofold(d.shift[1 + j], 0))
        put_twofold(numbers.means, j, mean)
        put_twofold(t.means, d.columns[j], mean)
