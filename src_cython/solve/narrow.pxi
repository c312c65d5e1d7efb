# Directions as small as a narrow dtype's rounding: Celsius less kelvin in float32, but also years in float16.
#
# X alone cannot tell the two apart, so the targets are asked. A pivoted QR leaves each target's component along the
# directions that it dropped. Rounding is unrelated to a target, so its component is a draw of the noise. A direction
# that shows more is data, and its columns are from then on taken as exact.
#
# Uses: passes/summary, passes/gradient, linalg/cholesky, linalg/rank, linalg/least_norm, solve/state,
#   solve/factorize, solve/errors.

from libc.math cimport exp

cdef double RARITY_ALONE = 2  # one fit in 200: a nearly constant column is seldom rounding, and cheap to keep
cdef double HARMLESS_SHARE = 0.01  # of the rss
cdef double MOST_WEIGHTED_SHARE = 0.03  # likewise: the most that unequal weights may excuse
cdef enum:
    FEW_SPARE_ROWS = 10
    MOST_ROUNDS = 4  # each costs a factorisation; after these, every column is taken as exact


cdef inline bint is_square_or_wide(const Solver* s) noexcept nogil:
    return s.summary.totals.count <= s.problem.features + s.problem.centered


cdef void reset_precision(Solver* s) noexcept nogil:
    """With no row to spare, no target can show its noise, and so every column is taken as exact."""
    cdef index j
    for j in range(s.problem.features):
        s.precision[j] = min(s.summary.precision[j], DBL_EPSILON if is_square_or_wide(s) else INFINITY)


cdef bint rank_is_untested(const Solver* s) noexcept nogil:
    """Tell whether a square or wide problem has kept a direction that may be only its dtype's rounding."""
    cdef double noise = 0
    cdef index c, j
    for c in range(s.rank if is_square_or_wide(s) else 0):
        j = s.order[c]
        if s.summary.precision[j] > DBL_EPSILON:
            noise = max(noise, noise_of(s, j, s.summary.precision[j]) * s.inverse_unit[c])
    return not clears_noise(noise * noise, s.inverse_norm)


cdef inline double noise_norm(const Solver* s, index position) noexcept nogil:
    return floored_noise(s, position) * s.unit[s.order[position]]


cdef inline bint may_be_data(const Solver* s, index position) noexcept nogil:
    """Tell whether float64 would have kept this dependent feature. Its pivot is in units of its noise."""
    cdef double precision = s.precision[s.order[position]]
    return precision > DBL_EPSILON and fabs(row_of(&s.L, position)[position]) * precision > 4 * DBL_EPSILON


cdef void weigh_harm(Solver* s, NullSpace* null, index response, double* evidence) noexcept nogil:
    """The least norm gives a share of the coefficients to the inexact copies, and so adds their errors to the fit.

    Raise each one's evidence by what it adds to this target's rss.
    """
    cdef double* shared = evidence + s.live
    cdef double rss = s.responses[response].rss, total = 0, left, greatest
    cdef index d
    copy(shared, row_of(&s.L, response), s.rank)
    clear(shared + s.rank, s.live - s.rank)
    remove_null_part(null, shared)
    for d in range(s.rank, s.live):
        if s.precision[s.order[d]] > DBL_EPSILON:
            left = noise_norm(s, d) * norm(row_of(&s.L, d) + s.rank, d + 1 - s.rank)
            shared[d] *= hypot(left, s.responses[d].cleaned)
            total += shared[d] ** 2
        else:
            shared[d] = 0
    total /= HARMLESS_SHARE * rss + (16 * s.rounding * s.responses[response].size) ** 2
    greatest = largest(shared + s.rank, s.live - s.rank)
    for d in range(s.rank, s.live if total > 1 else 0):
        evidence[d] = max(evidence[d], total * (shared[d] / greatest) ** 2)


cdef void weigh_evidence(const Solver* s, index response, index doubts, double* evidence) noexcept nogil:
    """Raise each doubtful direction's evidence to what this target shows of it. Above 1, it is data."""
    cdef const double* components = row_of(&s.L, response)
    cdef const Response* target = s.responses + response
    cdef const Totals* totals = s.summary.totals
    cdef double freedom = totals.count - s.problem.centered - s.rank - doubts
    cdef double tests = log(<double>s.problem.targets), shown = 0, strongest = 0, variance, limit, square
    cdef index d
    for d in range(s.rank, s.live):
        if may_be_data(s, d):
            shown, strongest = shown + components[d] ** 2, max(strongest, components[d] ** 2)
    variance = max((target.rss - shown) / freedom, (s.rounding * target.size) ** 2, DBL_MIN)
    # If the weights are not precisions, a few heavy rows make each component. For lognormal weights, its variance then
    # grows by the square of their mean over their geometric mean.
    limit = 2 * (log(totals.weight / totals.count) - totals.log_weight / totals.count)
    variance = max(variance, min(variance * exp(limit), MOST_WEIGHTED_SHARE * target.rss / chance(doubts, RARITY)))
    for d in range(s.rank, s.live):
        if may_be_data(s, d):
            square = components[d] ** 2
            limit = variance * chance(1, (RARITY_ALONE if is_nearly_constant(s, d) else RARITY) + tests + log(doubts))
            evidence[d] = max(
                evidence[d], square / limit,
                shown / (variance * chance(doubts, RARITY + tests)) if square == strongest else 0,
            )


cdef bint joins_exact_columns(Solver* s, index dependent, double* exact) noexcept nogil:
    """If a column of this dependency is marked exact, mark the others. Return True if that marked any."""
    cdef const double* combination = row_of(&s.L, dependent)
    cdef index members = 1, marked = exact[dependent] != 0, i
    for i in range(s.rank):
        if combination[i] != 0:
            members, marked = members + 1, marked + (exact[i] != 0)
    if not 0 < marked < members:
        return False
    exact[dependent] = 1
    for i in range(s.rank):
        if combination[i] != 0:
            exact[i] = 1
    return True


cdef bint finds_dropped_data(Solver* s, bint last_round) noexcept nogil:
    """Call this once the components are in place. If it returns True, it has lowered `precision`: factor again."""
    cdef double* evidence = s.qr.work
    cdef NullSpace null
    cdef index doubts = 0, c
    cdef double top = INFINITY
    cdef bint spreading = True
    for c in range(s.rank, s.live if s.problem.alpha == 0 else 0):
        doubts += may_be_data(s, c)
    if not doubts:
        return False
    clear(evidence, s.live)
    if s.summary.totals.count - s.problem.centered - s.rank - doubts < min(doubts, <index>FEW_SPARE_ROWS):
        last_round = True  # the test would have next to no power
    else:
        null = null_space_of(s)
        for c in range(s.live, s.count):
            weigh_evidence(s, c, doubts, evidence)
            weigh_harm(s, &null, c, evidence)
        top = largest(evidence, s.live)
    if top <= 1:
        return False
    # A strong direction leaks into the others, so the weaker ones are judged again without it.
    for c in range(s.live):
        evidence[c] = last_round or not evidence[c] <= max(1.0, top / 4)
    while spreading:
        spreading = False
        for c in range(s.rank, s.live):
            spreading |= joins_exact_columns(s, c, evidence)
    for c in range(s.live):
        if evidence[c]:
            s.precision[s.order[c]] = DBL_EPSILON
    return True


# After Cholesky, a gradient pass gives the same components, at far less than QR's cost if X is sparse.

cdef bint begin_measuring(Solver* s) noexcept nogil:
    """Queue the inexact dependent features, and the targets. Return False if every dependency is exact."""
    cdef bint inexact = False
    cdef double precision, exact_noise
    cdef index c
    for c in range(s.rank, s.live):
        precision = s.precision[s.order[c]]
        exact_noise = noise_in_dependent(s, c, s.vectors) * 4 * DBL_EPSILON / precision
        s.responses[c].doubtful = precision > DBL_EPSILON and s.responses[c].rss > exact_noise * exact_noise
        inexact |= s.responses[c].doubtful
    for c in range(s.rank, s.count if inexact else 0):
        clear(row_of(&s.L, c) + s.rank, s.live - s.rank)
        s.responses[c].doubtful |= c >= s.live
    s.measuring, s.next_position = inexact, s.rank if inexact else s.count
    return inexact


cdef bint measure_components(Solver* s, index position, const double* gradient) noexcept nogil:
    """Add a row to the Cholesky factor of the residuals' products. Return False if that is too near to singular."""
    cdef index features = s.problem.features, c, d
    cdef double total = gradient[features] + gradient[2 * features + 2], product, rest
    cdef double* row = row_of(&s.L, position)
    cdef double* centered = s.vectors
    for c in range(s.live):
        d = s.order[c]
        centered[c] = (gradient[d] - s.summary.shift[d] * total) + gradient[features + 2 + d]
    for d in range(s.rank, min(position + 1, s.live)):
        if s.responses[d].doubtful:
            product = (centered[d] - dot(row_of(&s.L, d), centered, s.rank)) / noise_norm(s, d)
            product /= noise_norm(s, position) if position < s.live else 1
            rest = product - dot(row + s.rank, row_of(&s.L, d) + s.rank, d - s.rank)
            if d == position and not rest > fabs(product) / 16:
                return False
            row[d] = sqrt(rest) if d == position else rest / row_of(&s.L, d)[d]
    return True


cdef bint measure_trials(Solver* s, const double* gradients) noexcept nogil:
    cdef index count = s.request.trials.count, t
    s.request.trials.count = 0
    for t in range(count):
        if not measure_components(s, s.trial_positions[t], gradients + t * gradient_size(s.problem.features)):
            return False
    return True
