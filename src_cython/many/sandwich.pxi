# Standard errors under decaying weights.
#
# A row's weight is w * d. The caller's w is a precision, but the decay d is not, so the errors' variance is s^2 / w.
# With z = [1, x], let A, B and C be the sums of w z z' times d, d^2 and d^3. Then
#
#     covariance = s^2 inverse(A) B inverse(A)
#     E[rss]     = s^2 (sum(d) - trace(inverse(A) B))
#     Var[rss]   = 2 s^4 (sum(d^2) - 2 trace(inverse(A) C) + trace((inverse(A) B)^2))
#
# and Satterthwaite's degrees of freedom are 2 E[rss]^2 / Var[rss]. All are found in coordinates where A is the
# identity, and applied as a correction to the classical errors, which already say what is not identified.
#
# Uses: passes/tally, linalg/cholesky, solve/state, solve/replay, many/results, many/lanes, many/ages.

# Var[rss] is a difference of terms that are good to about 1e-12, so a smaller share of them would be mostly rounding.
cdef double LEAST_NOISE_SHARE = 1e-9

cdef struct Sandwich:
    index size  # the parameters that were estimated, the intercept first
    vec* meat  # B, as a lower triangle
    vec* contrasts  # row c gives parameter c as a combination of the coordinates
    vec* higher_sums  # B and then C, as the lanes' sums are laid out
    vec* scratch
    double* root_scratch


cdef inline void lay_out_sandwich(Sandwich* sandwich, Arena* arena, const Problem* problem) noexcept nogil:
    cdef index most = problem.features + 1
    sandwich.meat, sandwich.contrasts = <vec*>take(arena, LANES * most * most), <vec*>take(arena, LANES * most * most)
    sandwich.higher_sums = <vec*>take(arena, 2 * LANES * size_of(shape_of(problem)))
    sandwich.scratch = <vec*>take(arena, LANES * (most + 2) * most)
    sandwich.root_scratch = take(arena, 2 * (most + 2) * (problem.width + 1))


cdef void correct_errors(
    Batch* batch, const Sandwich* sandwich, vec trace_of_cubes, const Present* nows, const index* places, int filled,
    const index* columns,
) noexcept nogil:
    """`columns` says which feature each slope is, or is NULL if they are all there in order."""
    cdef index k = sandwich.size, centered = batch.problem.centered, c, i, j, t
    cdef const vec* contrast
    cdef vec spare = splat(0), mean = splat(0), squares = splat(0), variance, freedom, scale, robust, classical, entry
    cdef int lane
    for lane in range(filled):
        lanes_of(spare)[lane], lanes_of(mean)[lane] = nows[lane].count - k, nows[lane].decays
        lanes_of(squares)[lane] = nows[lane].squared_decays
    variance = squares - trace_of_cubes * 2.0
    for i in range(k):
        mean -= sandwich.meat[i * k + i]
        for j in range(i + 1):
            variance += sandwich.meat[i * k + j] * sandwich.meat[i * k + j] * (2.0 if j < i else 1.0)
    freedom = keep_where_less(mean * mean / variance, squares * LEAST_NOISE_SHARE, variance)
    scale = spare / mean * (freedom / freedom)  # the last factor makes it NaN where there is no freedom
    for lane in range(filled):
        batch.results.freedom[places[lane]] = lanes_of(freedom)[lane]
    for c in range(k):
        contrast, robust, classical = sandwich.contrasts + c * k, splat(0), splat(0)
        for i in range(c, k):  # the contrasts are triangular
            entry = sandwich.meat[i * k + i] * contrast[i] * 0.5
            for j in range(c, i):
                entry = mul_add(sandwich.meat[i * k + j], contrast[j], entry)
            robust, classical = mul_add(entry, contrast[i], robust), mul_add(contrast[i], contrast[i], classical)
        entry = vector_sqrt(robust * 2.0 * scale / classical)
        for lane in range(filled):
            for t in range(batch.problem.targets):
                i = slot_of(batch, places[lane], t)
                if c < centered:
                    batch.results.intercept_errors[i] *= lanes_of(entry)[lane]
                else:
                    j = columns[c - centered] if columns else c - centered
                    batch.results.errors[i * batch.problem.features + j] *= lanes_of(entry)[lane]


cdef inline vec dot_of_vectors(const vec* a, const vec* b, index count) noexcept nogil:
    cdef vec total = splat(0)
    cdef index i
    for i in range(count):
        total = mul_add(a[i], b[i], total)
    return total


cdef void correct_in_lanes(
    Batch* batch, Sandwich* sandwich, const Lanes* lanes, const Present* nows, int filled,
) noexcept nogil:
    """The higher sums must be about the lanes' shift."""
    cdef index centered = batch.problem.centered, k = batch.problem.features + centered, stride = lanes.stride, i, j
    cdef index corner = 0 if centered else stride + 1
    cdef const vec* B = sandwich.higher_sums + corner
    cdef const vec* C = B + size_of(shape_of(&batch.problem))
    cdef vec* whitening = sandwich.scratch  # the inverse of A's Cholesky factor
    cdef vec* inverse_pivot = whitening + k * k
    cdef vec* product = inverse_pivot + k
    cdef vec* row
    cdef vec unused = splat(1), trace_of_cubes = splat(0)
    sandwich.size = k
    for i in range(k):
        for j in range(i + 1):
            whitening[i * k + j] = lanes.sums[corner + j * stride + i]
    invert_in_lanes(whitening, inverse_pivot, product, k, &unused)
    for i in range(k):
        row = whitening + i * k
        row[i] = vector_sqrt(inverse_pivot[i])
        for j in range(i):
            row[j] *= row[i]
        for j in range(i + 1):
            sandwich.contrasts[j * k + i], product[j] = row[j], dot_of_vectors(row, B + j * stride, i + 1)
            trace_of_cubes = mul_add(row[j], dot_of_vectors(row, C + j * stride, i + 1), trace_of_cubes)
        for j in range(i + 1):
            sandwich.meat[i * k + j] = dot_of_vectors(whitening + j * k, product, j + 1)
        if centered:  # the intercept is the fit at the point where every feature is zero
            sandwich.contrasts[i] -= dot_of_vectors(row + 1, lanes.shift + 1, i)
    correct_errors(batch, sandwich, trace_of_cubes, nows, lanes.places, filled, NULL)


cdef inline void whiten(const Solver* s, double constant, const double* values, double* out) noexcept nogil:
    """Write a row's coordinates, given its entry in the intercept's column and its centred features."""
    cdef index c
    out[0] = constant / sqrt(s.summary.totals.weight)
    for c in range(s.rank):
        out[s.problem.centered + c] = values[s.order[c]] * s.inverse_unit[c]
    forward_solve(&s.L, out + s.problem.centered)


cdef double whiten_tally(const Solver* s, Sandwich* sandwich, Tally* t) noexcept nogil:
    """Write the tally's matrix as the meat, and return its trace. Its root is whitened, which squares no condition."""
    cdef index width = t.width, k = sandwich.size, count, r, i, j
    cdef double* scratch = sandwich.root_scratch
    cdef double* row = scratch + 2 * (width + 1)
    cdef Twofolds root = twofolds_on(row + 2 * (width + 1), (t.features + 1) * width)
    cdef double trace = 0
    for j in range(width + 1):
        scratch[j] = exponent_of(s, j)
    rescale_tally(t, scratch)
    clear(root.high, 2 * (t.features + 1) * width)
    count = write_root(t, t.features, root, twofolds_on(scratch, width), NULL)
    for j in range(t.features):  # the last row, which has no features, now stands for the tally's mean
        root.high[(count - 1) * width + j] = sqrt(t.weight.high[0]) * (
            (t.means.high[j] - s.summary.shift[j]) + (t.means.low[j] - s.summary.offset[j])
        )
    clear(<double*>sandwich.meat, LANES * k * k)
    for r in range(count):
        whiten(s, sqrt(t.weight.high[0]) if r == count - 1 else 0, root.high + r * width, row)
        trace += dot(row, row, k)
        for i in range(k):
            for j in range(i + 1):
                sandwich.meat[i * k + j] += splat(row[i] * row[j])
    return trace


cdef void correct_solved(
    Batch* batch, Sandwich* sandwich, Tally* B, Tally* C, const Present* now, index place,
) noexcept nogil:
    """For the window that has just had the whole decision."""
    cdef const Solver* s = &batch.serial.solver
    cdef index centered = s.problem.centered, k = s.rank + centered, c, i
    cdef double* values = sandwich.root_scratch
    cdef double* row = values + s.problem.width + 1
    sandwich.size = k
    cdef vec trace_of_cubes = splat(whiten_tally(s, sandwich, C))
    whiten_tally(s, sandwich, B)
    for c in range(k):
        for i in range(s.problem.features):
            values[i] = -s.summary.shift[i] if c < centered else <double>(i == s.order[c - centered])
        whiten(s, c < centered, values, row)
        for i in range(k):
            sandwich.contrasts[c * k + i] = splat(row[i])
    correct_errors(batch, sandwich, trace_of_cubes, now, &place, 1, s.order)
