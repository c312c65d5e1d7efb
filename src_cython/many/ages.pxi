# Weights that halve with age.
#
# A row that comes t half-lives after its group's first has the weight 2^t, kept as growth * 2^epoch with a whole
# epoch. Only ratios of weights matter, so sums are held relative to some *anchor* epoch. Moving the anchor multiplies
# them by a power of two, which rounds nothing, so no error builds up however long the series is.

cdef enum:
    MOST_HALVINGS = 900  # a lighter row has no weight, since its products would be subnormal
    MOST_IDLE_EPOCHS = 150  # with no new row the past ages no further than this, which keeps its sums in the safe range

cdef double MOST_EPOCHS = 1e15  # a float64 quotient must still resolve one half-life

ctypedef fused instant:
    int64_t
    double

cdef struct Ages:
    const double* growth  # of each row, from about 1 to 2
    const int64_t* epochs  # NULL if the weights do not decay

cdef struct Present:
    # The end of a window, where the decay is 1.
    int64_t epoch
    double growth
    double count, decays, squared_decays  # the window's rows of non-zero weight, and two sums over them

cdef struct Headcount:
    # The same, as the window moves. Only rows that are lighter than the newest leave, so subtracting is safe.
    index start, end, count
    int64_t anchor  # the newest row's epoch
    Twofold sums[2]


cdef bint find_ages(
    const instant* times, const int64_t* firsts, double halflife, index count, double* growth, int64_t* epochs,
) noexcept nogil:
    """`firsts` holds where each row's group begins. Return False if the half-life is too short for the times."""
    cdef double high, low, whole
    cdef uint64_t ticks
    cdef index row
    for row in range(count):
        if instant is double:
            high = times[row] - times[firsts[row]]
            low = sum_error(times[row], -times[firsts[row]], high)
        else:  # either part is exact as a double
            ticks = <uint64_t>times[row] - <uint64_t>times[firsts[row]]
            high, low = <double>(ticks >> 11 << 11), <double>(ticks & 2047)
        if not (high + low) / halflife < MOST_EPOCHS:
            return False
        epochs[row] = <int64_t>((high + low) / halflife)
        whole = <double>epochs[row]
        growth[row] = 2.0 ** ((fma(-whole, halflife, high) + low) / halflife)
    return True


cdef inline double halved(int64_t times) noexcept nogil:
    """Return 2^-times."""
    cdef uint64_t pattern = <uint64_t>(1023 - max(times, -<int64_t>MOST_HALVINGS)) << 52
    cdef double value
    memcpy(&value, &pattern, sizeof(double))
    return value if times <= MOST_HALVINGS else 0


cdef inline double raised(double value, int power) noexcept nogil:
    return value if power == 1 else value * value if power == 2 else value * value * value


cdef inline double decay_of(Ages ages, index row, int64_t anchor, int power) noexcept nogil:
    """Return that power of a row's decay, relative to the anchor."""
    return raised(ages.growth[row], power) * halved(power * (anchor - ages.epochs[row]))


cdef inline double to_present(const Present* now, int64_t anchor, int power) noexcept nogil:
    """Return the factor for sums that are relative to the anchor."""
    return halved(power * (now.epoch - anchor)) / raised(now.growth, power)


cdef inline void count_decay(Headcount* heads, Ages ages, index row, double sign) noexcept nogil:
    cdef int k
    for k in range(2):
        add_exactly(&heads.sums[k].high, &heads.sums[k].low, sign * decay_of(ages, row, heads.anchor, k + 1))


cdef inline Present count_window(
    Headcount* heads, Ages ages, const double* weights, index stride, index start, index last, bint with_sums,
) noexcept nogil:
    """Move to the window from `start` to `last`. Neither may be less than in the call before."""
    cdef Present now
    cdef index row
    cdef int k
    for row in range(heads.start, min(start, heads.end)):
        if weights[row * stride] != 0:
            heads.count -= 1
            if with_sums:
                count_decay(heads, ages, row, -1)
    if heads.count == 0:
        heads.sums[0] = heads.sums[1] = Twofold(0, 0)
    for row in range(max(start, heads.end), last + 1):
        if weights[row * stride] != 0:
            for k in range(2 if with_sums and ages.epochs[row] != heads.anchor else 0):
                heads.sums[k].high *= halved((k + 1) * (ages.epochs[row] - heads.anchor))
                heads.sums[k].low *= halved((k + 1) * (ages.epochs[row] - heads.anchor))
            heads.anchor, heads.count = ages.epochs[row], heads.count + 1
            if with_sums:
                count_decay(heads, ages, row, 1)
    heads.start, heads.end = start, last + 1
    now = Present(min(ages.epochs[last], heads.anchor + MOST_IDLE_EPOCHS), ages.growth[last], heads.count, 0, 0)
    if with_sums:
        now.decays = (heads.sums[0].high + heads.sums[0].low) * to_present(&now, heads.anchor, 1)
        now.squared_decays = (heads.sums[1].high + heads.sums[1].low) * to_present(&now, heads.anchor, 2)
    return now
