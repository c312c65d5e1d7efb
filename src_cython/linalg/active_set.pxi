# Bounded least squares by active sets: minimise |A x - b| with low <= x <= high, and perhaps sum(x) = total.
#
# The method is Lawson and Hanson's, with bounds on both sides. A table holds Q'[A b], in which the columns of the free
# coefficients form a triangle. Givens rotations keep it so as columns join and leave, so A'A is never formed. Each
# solve starts afresh from the table, and so a huge value that x once had leaves no rounding behind.
#
# A sum is met by one free coefficient, the balancer, which takes what the others leave. Its column is subtracted from
# all the others, so it is chosen among the smallest, and the table is built again whenever it changes.

cdef enum:
    MOST_UNSCALED_EXPONENT = 100  # numbers within this power of two have squares in range
    MOST_IDLE_JOINS = 3  # of one column, while the residual reaches no new low
    BALANCER_SPREAD = 32  # by which the balancer's column may exceed another free one

cdef double LEAST_INDEPENDENCE = 16 * DBL_EPSILON  # of a column, as a share of the terms that would reproduce it
cdef double SURE_INDEPENDENCE = 1e-6  # above this share of the column itself, those terms are not computed
cdef double LEAST_GAIN = 4 * DBL_EPSILON  # a fall in the residual below this share of its terms is only rounding
cdef double MOST_SUMMED_RATIO = 1e100  # of the columns' sizes, which a sum does not allow to be scaled apart

cdef struct BoundedProblem:
    # What all the targets share.
    index rows, features, stride
    bint summed
    const double* low
    const double* high
    const index* order  # of the columns, in which A is as nearly triangular as it can be
    const volatile uint8_t* halted  # another thread may set this, and the answers are then worthless
    double* table  # A by rows, with room for b after each
    double* sizes  # the norms of the table's columns
    int* exponents  # of the powers of two by which the columns were divided
    double forced  # the largest term of A x that the bounds make unavoidable
    double least_unit  # the largest entry of the smallest column that is not zero

cdef struct ActiveSet:
    const BoundedProblem* problem
    index count, balancer  # the latter is -1 if there is no sum
    index* members  # the triangle's columns, in order. The balancer is free, but is not one of them
    uint8_t* free
    uint8_t* idle_joins
    double total, target_size
    double* table
    double* b
    double* low
    double* high
    double* x  # always feasible. It ends in -1, so that its product with a row of the table is minus a residual
    double* trial
    double* downhill
    double* remainders  # the squared norms of the columns below the triangle


cdef void lay_out_bounded(BoundedProblem* p, Arena* arena) noexcept nogil:
    p.stride = round_up(p.features + 1, LANES)
    p.table, p.sizes = take(arena, p.rows * p.stride), take(arena, p.features)
    p.exponents = <int*>take(arena, p.features)


cdef void lay_out_active_set(ActiveSet* s, Arena* arena, const BoundedProblem* p) noexcept nogil:
    s.problem, s.table, s.b = p, take(arena, p.rows * p.stride), take(arena, p.rows)
    s.members = <index*>take(arena, p.features)
    s.free, s.idle_joins = <uint8_t*>take(arena, p.features), <uint8_t*>take(arena, p.features)
    s.low, s.high = take(arena, p.features), take(arena, p.features)
    s.x, s.trial = take(arena, p.stride), take(arena, p.stride)
    s.downhill, s.remainders = take(arena, p.stride), take(arena, p.stride)


cdef inline double clipped(double value, double low, double high) noexcept nogil:
    return low if value <= low else high if value >= high else value


cdef inline int exponent_to_remove(double size) noexcept nogil:
    cdef int exponent = ilogb(size) if 0 < size < INFINITY else 0
    return 0 if -MOST_UNSCALED_EXPONENT <= exponent <= MOST_UNSCALED_EXPONENT else exponent


cdef bint prepare_bounded(BoundedProblem* p, const double* columns) noexcept nogil:
    """Fill the shared table from A's columns. Return False if their sizes are too far apart for a sum."""
    cdef double unit, top = 0, entry
    cdef index i, j
    p.forced, p.least_unit = 0, INFINITY
    for j in range(p.features):
        unit = largest(columns + j * p.rows, p.rows)
        p.exponents[j], top = exponent_to_remove(unit), max(top, unit)
        p.forced = max(p.forced, unit * fabs(clipped(0, p.low[j], p.high[j])))
        p.least_unit = min(p.least_unit, unit if unit else INFINITY)
    p.least_unit = min(p.least_unit, top)
    clear(p.table, p.rows * p.stride)
    for j in range(p.features):
        if p.summed:
            p.exponents[j] = exponent_to_remove(sqrt(top) * sqrt(p.least_unit))
        p.sizes[j] = 0
        for i in range(p.rows):
            if columns[j * p.rows + i] != 0:
                p.table[i * p.stride + j] = entry = times_power(columns[j * p.rows + i], -p.exponents[j])
                p.sizes[j] += entry * entry
        p.sizes[j] = sqrt(p.sizes[j])
    return not p.summed or top <= MOST_SUMMED_RATIO * p.least_unit


cdef inline double* table_row(const ActiveSet* s, index row) noexcept nogil:
    return s.table + row * s.problem.stride


cdef inline double column_size(const ActiveSet* s, index column) noexcept nogil:
    """Return the size on which the rounding in a column of the table depends."""
    return s.problem.sizes[column] + (s.problem.sizes[s.balancer] if s.balancer >= 0 else 0)


cdef inline double size_of_terms(const ActiveSet* s, const double* x) noexcept nogil:
    cdef double size = 0
    cdef index j
    for j in range(s.problem.features):
        size += fabs(x[j]) * column_size(s, j)
    return size


cdef inline void rotate_rows(double* upper, double* lower, index column, index stride) noexcept nogil:
    """Zero that column's entry in the lower row."""
    cdef double length = sqrt(upper[column] * upper[column] + lower[column] * lower[column])
    cdef index j
    if length < 1e-140:  # the squares may have underflowed
        length = hypot(upper[column], lower[column])
    cdef vec cosine = splat(upper[column] / length), sine = splat(lower[column] / length), above, below
    for j from 0 <= j < stride by LANES:
        above, below = load(upper + j), load(lower + j)
        store(upper + j, mul_add(cosine, above, sine * below))
        store(lower + j, mul_add(cosine, below, -sine * above))
    lower[column] = 0


cdef void gather_column(ActiveSet* s, index column) noexcept nogil:
    """Rotate what a column has below the triangle into one row. From the bottom up, this fills in the fewest zeros."""
    cdef double* lower = NULL
    cdef double* row
    cdef index i
    for i in range(s.problem.rows - 1, s.count - 1, -1):
        row = table_row(s, i)
        if row[column] != 0 or i == s.count:
            if lower:
                rotate_rows(row, lower, column, s.problem.stride)
            lower = row


cdef void solve_members(const ActiveSet* s, double* x) noexcept nogil:
    """Replace the members' entries in x with those that make its product with the triangle's rows zero."""
    cdef index i
    for i in range(s.count):
        x[s.members[i]] = 0
    for i in range(s.count - 1, -1, -1):
        x[s.members[i]] = -dot(table_row(s, i), x, s.problem.stride) / table_row(s, i)[s.members[i]]


cdef bint join_triangle(ActiveSet* s, index column) noexcept nogil:
    """Return False, and leave it out, if the column depends on the members."""
    if s.count == s.problem.rows:
        return False
    gather_column(s, column)
    cdef double remainder = fabs(table_row(s, s.count)[column])
    if remainder <= SURE_INDEPENDENCE * column_size(s, column):
        clear(s.trial, s.problem.stride)
        s.trial[column] = 1
        solve_members(s, s.trial)
        if not remainder > LEAST_INDEPENDENCE * size_of_terms(s, s.trial):
            return False
    s.members[s.count] = column
    s.count += 1
    return True


cdef void leave_triangle(ActiveSet* s, index place) noexcept nogil:
    cdef index i
    s.count -= 1
    for i in range(place, s.count):
        s.members[i] = s.members[i + 1]
        rotate_rows(table_row(s, i), table_row(s, i + 1), s.members[i], s.problem.stride)


cdef inline double room_of(const ActiveSet* s, const double* x, index j) noexcept nogil:
    return min(x[j] - s.low[j], s.high[j] - x[j])


cdef index choose_balancer(const ActiveSet* s) noexcept nogil:
    """Of the small free columns, take the one farthest from its bounds, as that is the least likely to leave."""
    cdef const BoundedProblem* p = s.problem
    cdef double least = INFINITY
    cdef index best = -1, j
    for j in range(p.features):
        least = min(least, p.sizes[j] if s.free[j] else INFINITY)
    for j in range(p.features):
        if s.free[j] and p.sizes[j] <= BALANCER_SPREAD * least:
            best = j if best < 0 or room_of(s, s.x, j) > room_of(s, s.x, best) else best
    return best


cdef void build_table(ActiveSet* s) noexcept nogil:
    """Make the triangle of the free columns. One that depends on the others is held where it is."""
    cdef const BoundedProblem* p = s.problem
    cdef double entry
    cdef index i, j
    copy(s.table, p.table, p.rows * p.stride)
    for i in range(p.rows):
        table_row(s, i)[p.features] = s.b[i]
    s.count, s.balancer = 0, choose_balancer(s) if p.summed else -1
    if s.balancer >= 0 and p.rows:
        gather_column(s, s.balancer)
        entry = s.table[s.balancer]
        for j in range(p.features):
            s.table[j] -= entry
        s.table[p.features] -= entry * s.total
    for i in range(p.features):
        j = p.order[i]
        if s.free[j] and j != s.balancer and not p.halted[0]:
            s.free[j] = join_triangle(s, j)


cdef inline void balance_with(const ActiveSet* s, double* x, index j) noexcept nogil:
    """The sum is compensated, so that its error does not grow with the number of features."""
    cdef double high = s.total, low = 0
    cdef index i
    x[j] = 0
    for i in range(s.problem.features):
        add_exactly(&high, &low, -x[i])
    x[j] = high + low


cdef index meet_sum(const ActiveSet* s, double* x) noexcept nogil:
    """Move coefficients until they have the sum: first those off their bounds, and those of small columns.

    Return the last that moved, or -1 if none could.
    """
    cdef const BoundedProblem* p = s.problem
    cdef bint rising = total_of(x, p.features) < s.total, inside, best_inside = False
    cdef index best, last = -1, j
    while True:
        best = -1
        for j in range(p.features):
            if x[j] < s.high[j] if rising else x[j] > s.low[j]:
                inside = room_of(s, x, j) > 0
                if best < 0 or inside > best_inside or (inside == best_inside and p.sizes[j] < p.sizes[best]):
                    best, best_inside = j, inside
        if best < 0:
            return last
        last = best
        balance_with(s, x, best)
        inside = x[best] <= s.high[best] if rising else x[best] >= s.low[best]
        x[best] = clipped(x[best], s.low[best], s.high[best])
        if inside:
            return last


cdef double squared_misfit(const ActiveSet* s, const double* x) noexcept nogil:
    cdef const BoundedProblem* p = s.problem
    cdef double total = 0, residual
    cdef index i
    for i in range(p.rows):
        residual = s.b[i] - dot(p.table + i * p.stride, x, p.stride)
        total += residual * residual
    return total


cdef void choose_start(ActiveSet* s, bint guessed) noexcept nogil:
    """Start from the guess in `trial`, once it is made feasible, or else from the feasible point nearest to zero.

    Clipping ruins the guess if A is ill-conditioned. The optimum then has few free columns, which are soonest found
    by starting with none. So it is with a wide A.
    """
    cdef const BoundedProblem* p = s.problem
    cdef bint warm = guessed and 2 * p.rows > p.features, intact = True
    cdef index j, moved = -1, guess_moved = -1
    for j in range(p.features):
        intact &= s.low[j] <= s.trial[j] <= s.high[j]
        s.x[j], s.trial[j] = clipped(0, s.low[j], s.high[j]), clipped(s.trial[j], s.low[j], s.high[j])
    if p.summed:
        moved, guess_moved = meet_sum(s, s.x), meet_sum(s, s.trial) if warm else -1
    warm = warm and (intact or squared_misfit(s, s.trial) < squared_misfit(s, s.x))
    if warm:
        moved = guess_moved
        copy(s.x, s.trial, p.features)
    for j in range(p.features):
        s.free[j] = warm and room_of(s, s.x, j) > 0
        if p.summed and moved < 0 and s.low[j] < s.high[j]:  # a sum needs a balancer, even one that is at a bound
            moved = j
    if moved >= 0:
        s.free[moved] = True


cdef void descend_to_face_minimum(ActiveSet* s) noexcept nogil:
    """Move towards the best free coefficients, and hold each that meets a bound on the way, until they are reached."""
    cdef index movers, blocker, place, j
    cdef double length, reach
    while not s.problem.halted[0]:
        copy(s.trial, s.x, s.problem.stride)
        solve_members(s, s.trial)
        if s.balancer >= 0:
            balance_with(s, s.trial, s.balancer)
        # With no other free coefficient the balancer cannot move, so only rounding takes it past a bound.
        movers, blocker, length = s.count + (s.balancer >= 0), -1, INFINITY
        for place in range(movers if s.count else 0):
            j = s.members[place] if place < s.count else s.balancer
            if room_of(s, s.trial, j) < 0:
                reach = (clipped(s.trial[j], s.low[j], s.high[j]) - s.x[j]) / (s.trial[j] - s.x[j])
                if reach < length:
                    blocker, length = place, reach
        for place in range(movers):
            j = s.members[place] if place < s.count else s.balancer
            reach = s.trial[j] if blocker < 0 or place == blocker else s.x[j] + length * (s.trial[j] - s.x[j])
            s.x[j] = clipped(reach, s.low[j], s.high[j])
        if blocker < 0:
            return
        if blocker < s.count:
            s.free[s.members[blocker]] = False
            leave_triangle(s, blocker)
        else:
            s.free[s.balancer] = False
            build_table(s)


cdef double measure_slopes(ActiveSet* s) noexcept nogil:
    """Fill `downhill` and `remainders`, and return the squared residual, which lies wholly below the triangle."""
    cdef index stride = s.problem.stride, i, j
    cdef double total = 0, residual
    cdef double* downhill = s.downhill
    cdef double* remainders = s.remainders
    cdef const double* row
    clear(downhill, stride)
    clear(remainders, stride)
    for i in range(s.count, s.problem.rows):
        row = table_row(s, i)
        residual = -dot(row, s.x, stride)
        total += residual * residual
        for j from 0 <= j < stride by LANES:
            store(downhill + j, mul_add(splat(residual), load(row + j), load(downhill + j)))
            store(remainders + j, mul_add(load(row + j), load(row + j), load(remainders + j)))
    return total


cdef index steepest_held(const ActiveSet* s) noexcept nogil:
    """Return the held column whose release would lower the residual fastest, or -1 at the optimum."""
    cdef double noise = LEAST_GAIN * (s.target_size + size_of_terms(s, s.x)), steepest = 0, slope, size, remainder
    cdef index best = -1, j
    for j in range(s.problem.features):
        if s.free[j] or not (s.x[j] < s.high[j] if s.downhill[j] > 0 else s.x[j] > s.low[j]):
            continue
        slope, size, remainder = fabs(s.downhill[j]), column_size(s, j), sqrt(s.remainders[j])
        if slope > max(noise * remainder, steepest * size) and remainder > LEAST_INDEPENDENCE * size:
            if s.idle_joins[j] < MOST_IDLE_JOINS:
                best, steepest = j, slope / size
    return best


cdef void run_active_set(ActiveSet* s) noexcept nogil:
    """This must end: between new lows of the residual, each column may join only a few times."""
    cdef const BoundedProblem* p = s.problem
    cdef double lowest = INFINITY, squares
    cdef index j
    memset(s.idle_joins, 0, p.features)
    build_table(s)
    while not p.halted[0]:
        descend_to_face_minimum(s)
        squares = measure_slopes(s)
        if squares < lowest:
            lowest = squares
            memset(s.idle_joins, 0, p.features)
        j = steepest_held(s)
        if j < 0:
            return
        s.idle_joins[j] += 1
        if s.balancer >= 0 and p.sizes[s.balancer] > BALANCER_SPREAD * p.sizes[j]:
            s.free[j] = True
            build_table(s)
        else:
            s.free[j] = join_triangle(s, j)


cdef void snap_balancer(ActiveSet* s) noexcept nogil:
    """Put a balancer that is the only free coefficient on a bound, if it misses that by the sum's rounding alone."""
    cdef double rounding = 0
    cdef index j
    for j in range(s.problem.features):
        rounding += 2 * DBL_EPSILON * fabs(s.x[j])
    j = s.balancer
    if room_of(s, s.x, j) <= rounding:
        s.x[j] = s.low[j] if s.x[j] - s.low[j] < s.high[j] - s.x[j] else s.high[j]


cdef bint solve_bounded_target(ActiveSet* s, const double* b, double total, double* coef) noexcept nogil:
    """`coef` holds the unconstrained answer, or NaN. Return False if that stands, and otherwise replace it."""
    cdef const BoundedProblem* p = s.problem
    cdef bint stands = not p.summed
    cdef index j
    for j in range(p.features):
        stands &= p.low[j] <= coef[j] <= p.high[j]
    if stands:
        return False
    cdef int exponent = exponent_to_remove(max(largest(b, p.rows), p.forced, fabs(total) * p.least_unit)), shift
    for j in range(p.rows):
        s.b[j] = times_power(b[j], -exponent)
    s.target_size, s.total = norm(s.b, p.rows), times_power(total, p.exponents[0] - exponent) if total else 0
    clear(s.x, p.stride)
    clear(s.trial, p.stride)
    s.x[p.features] = -1
    for j in range(p.features):
        shift = p.exponents[j] - exponent
        s.low[j], s.high[j] = times_power(p.low[j], shift), times_power(p.high[j], shift)
        s.trial[j] = times_power(coef[j], shift)
    choose_start(s, all_finite(s.trial, p.features))
    run_active_set(s)
    if s.balancer >= 0 and not s.count:
        snap_balancer(s)
    for j in range(p.features):
        coef[j] = clipped(times_power(s.x[j], exponent - p.exponents[j]), p.low[j], p.high[j])
    return True
