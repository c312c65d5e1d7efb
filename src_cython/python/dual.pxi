# The dual system that `fastlinreg._solvers.direct.dual` describes: solving it, judging the answer, and refining it.
# That module runs the passes on the pool. `solve_small_wide` runs them itself, in one call.
#
# Uses: passes/summary, passes/gradient, passes/dispatch, linalg/cholesky, linalg/rank, solve/state, solve/factorize,
#   solve/single, solve/decision, python/views, python/passes, python/linalg.

cdef double SLOWEST_DUAL_CONTRACTION = 1e-2  # the share of the error that a step of refinement may leave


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


cdef double center_into(const double* x, const double* shares, index heaviest, index count, double* out) noexcept nogil:
    """Return the weighted mean. Summing about the heaviest row leaves a constant exactly zero."""
    cdef index i
    for i in range(count):
        out[i] = x[i] - x[heaviest]
    cdef double offset = dot(out, shares, count)
    for i in range(count):
        out[i] -= offset
    return x[heaviest] + offset


cpdef tuple wide_record(x_means, y, weights, bint centered):
    """Return the fields of `Factor` for a wide fit that passes through every row. y is (targets, rows)."""
    cdef index targets = len(y), count = len(weights), t, i
    cdef const double* weight = doubles(checked(weights, count))
    cdef const double* values = doubles(checked(y, targets * count))
    means, spreads, scratch = zeroed_vector(targets), zeroed_vector(targets), new_vector(2 * count)
    cdef double* shares = doubles(scratch)
    cdef double* rest = shares + count
    cdef index heaviest = write_shares(weight, count, shares)
    cdef double total = 0, log_weight = 0, extent, squares
    for t in range(targets):
        copy(rest, values + t * count, count)
        if centered:
            doubles(means)[t] = center_into(values + t * count, shares, heaviest, count, rest)
        extent, squares = max(largest(rest, count), DBL_MIN), 0
        for i in range(count):
            squares += shares[i] * (rest[i] / extent) ** 2
        doubles(spreads)[t] = extent * sqrt(squares)
    for i in range(count):
        total, log_weight = total + weight[i], log_weight + (log(weight[i]) if weight[i] != 1 else 0)
    return (
        new_matrix(0, len(x_means)), np.empty(0, np.intp), new_matrix(targets, 0), x_means, means, spreads,
        zeroed_vector(targets), total, log_weight, centered,
    )


cdef void drop_mean_rounding(cnp.ndarray coef, cnp.ndarray dual, cnp.ndarray means, double epsilon):
    """Zero what is only the rounding of mean * sum(a), so that a constant feature gets exactly zero."""
    cdef index targets = dual.shape[0], size = dual.shape[1], features = means.shape[0], t, j
    cdef double* slopes = doubles(checked(coef, targets * features))
    cdef const double* a = doubles(checked(dual, targets * size))
    cdef const double* mean = doubles(checked(means, features))
    cdef double rounding, slope
    for t in range(targets):
        rounding = 0
        for j in range(size):
            rounding += 2 * epsilon * fabs(a[t * size + j])
        for j in range(features):
            slope = slopes[t * features + j]
            slopes[t * features + j] = 0 if fabs(slope) <= rounding * fabs(mean[j]) else slope


cpdef tuple centered_products(cnp.ndarray products, cnp.ndarray dual):
    """Return ``dual @ X`` for the centred X, and the means.

    `products` has a row for each feature: its products with the rows of `dual`, and then its mean.
    """
    cdef index features = products.shape[0], step = products.shape[1], targets = dual.shape[0], size = dual.shape[1]
    cdef const double* given = doubles(checked(products, features * max(step, targets + 1)))
    cdef const double* a = doubles(checked(dual, targets * size))
    cdef cnp.ndarray coef = new_matrix(targets, features), means = new_vector(features)
    cdef double* out = doubles(coef)
    cdef double* mean = doubles(means)
    cdef double total
    cdef index t, j
    for j in range(features):
        mean[j] = given[j * step + targets]
    for t in range(targets):
        total = 0
        for j in range(size):
            total += a[t * size + j]
        for j in range(features):
            out[t * features + j] = given[j * step + t] - total * mean[j]
    drop_mean_rounding(coef, dual, means, DBL_EPSILON)
    return coef, means


cdef class DualSystem:
    """XX' for rows of positive weight, from the moments pass over the features. Arrays have a row for each target."""

    cdef readonly cnp.ndarray squares, gram, weights, shares
    cdef readonly double deflation, rounding
    cdef index size, features, heaviest
    cdef bint centered, weighted

    def __cinit__(self, cnp.ndarray moments not None, weights, index features, bint centered):
        cdef index size = len(weights), i, j
        cdef Moments summary = summary_on(doubles(checked(moments, summary_size(size, size))), size, size)
        self.size, self.features, self.centered, self.rounding = size, features, centered, summation_rounding(features)
        self.weights, self.shares = checked(weights, size), new_vector(size)
        self.heaviest = write_shares(doubles(self.weights), size, doubles(self.shares))
        self.squares = window(moments, summary.squares, size)
        self.gram = window(moments, summary.cross, size * size).reshape(size, size)
        for i in range(size):
            self.weighted |= doubles(self.weights)[i] != doubles(self.weights)[0]
            # Centring left XX' singular along the ones, a direction that the constraint rules out.
            self.deflation += summary.squares[i] / size / size if centered else 0
        for i in range(size):
            for j in range(i):
                summary.cross[i * size + j] += self.deflation

    cpdef Cholesky factor(self, double alpha, y):
        """Return None if the system or y is out of range."""
        cdef index size = self.size, i
        cdef const double* values = doubles(checked(y, len(y) * size))
        cdef double* gram = doubles(self.gram)
        cdef bint safe = is_safe(largest(doubles(self.squares), size))
        cdef double extent
        for i in range(size):
            gram[i * size + i] = doubles(self.squares)[i] + self.deflation + alpha / doubles(self.weights)[i]
            safe &= is_safe(gram[i * size + i])
        for i in range(len(y)):
            extent = largest(values + i * size, size)
            safe &= (extent == 0 or is_safe(extent * extent)) and all_finite(values + i * size, size)
        return Cholesky(self.gram) if safe else None

    cpdef bint can_refine(self, Cholesky factor):
        return self.rounding * sqrt(self.size) * factor.inverse_norm <= SLOWEST_DUAL_CONTRACTION

    cpdef bint has_accurate_root(self, Cholesky factor):
        return self.rounding * factor.inverse_norm <= FACTOR_TOLERANCE

    cdef tuple solve(self, Cholesky factor, y):
        """Return a, and the intercept for centred features."""
        cdef index size = self.size, targets = len(y), t, i
        cdef const double* values = doubles(checked(y, targets * size))
        cdef cnp.ndarray solved = new_matrix(targets + 1, size), offsets = zeroed_vector(targets)
        cdef double* a = doubles(solved)
        cdef double* for_ones = a + targets * size
        cdef double* offset = doubles(offsets)
        cdef double total, total_for_ones = 0
        copy(a, values, targets * size)
        for t in range(targets if self.centered else 0):
            offset[t] = center_into(values + t * size, doubles(self.shares), self.heaviest, size, a + t * size)
        for i in range(size):
            for_ones[i] = 1
        factor.solve_in_place(a, targets + self.centered)
        for i in range(size):
            total_for_ones += for_ones[i]
        for t in range(targets if self.centered else 0):
            total = 0
            for i in range(size):
                total += a[t * size + i]
            add_multiple(a + t * size, -total / total_for_ones, for_ones, size)
            offset[t] += total / total_for_ones
        return solved[:targets], offsets

    cdef cnp.ndarray factors(self, dual):
        """Return the vectors whose products with the features `judge` needs.

        They are a; a vector with no pattern, which shows each column's size; and those for the plain and the
        weighted means.
        """
        cdef index size = self.size, targets = len(dual), i
        cdef cnp.ndarray factors = new_matrix(targets + 2 + (self.weighted and self.centered), size)
        cdef double* more = doubles(factors) + targets * size
        copy(doubles(factors), doubles(checked(dual, targets * size)), targets * size)
        for i in range(size):
            more[i], more[size + i] = irregular((i + 1) * (i + 1)) - 1.5, self.centered / <double>size
        if self.weighted and self.centered:
            copy(more + 2 * size, doubles(self.shares), size)
        return factors

    cdef bint rank_is_clear(self, Cholesky factor, means, precisions):
        """Tell whether the least singular value stands well above the rounding in a row of X."""
        cdef const double* mean = doubles(checked(means, self.features))
        cdef const double* precision = doubles(checked(precisions, self.features))
        cdef double coarsest = largest(precision, self.features), spread = 0, level = 0
        cdef index i
        for i in range(self.features):
            level += (mean[i] * precision[i]) ** 2
        for i in range(self.size):
            spread += doubles(self.squares)[i] / self.size
        spread = sqrt(spread)
        level = column_noise(coarsest, spread, spread + sqrt(level) / coarsest)
        return 16 * level * level * factor.inverse_norm < factor.least_unit() ** 2

    cdef tuple judge(self, Cholesky factor, double alpha, products, factors, offsets, y):
        """Estimate each target's error, as the primal decision does.

        Return coef, intercept, the plain means, the size to which the largest column's coefficient must be
        resolved, the targets that are in doubt, and whether the answer may be rounded to float32.
        """
        cdef index size = self.size, features = self.features, targets = len(y), t, j
        combined, means = centered_products(products, factors[: targets + 1])
        cdef cnp.ndarray intercepts = new_vector(targets), finest = new_vector(targets)
        cdef cnp.ndarray scratch = new_vector(max(size, features))
        cdef const double* sizes = doubles(combined) + targets * features
        cdef const double* unit = doubles(factor.unit)
        cdef const double* values = doubles(checked(y, targets * size))
        cdef double* x = doubles(scratch)
        cdef const double* a
        cdef const double* coef
        cdef double mean_norm = norm(doubles(means), features), top = largest(sizes, features)
        cdef double length, scaled, error, intercept, y_mean, y_spread, terms, squares
        cdef bint rounds = True
        doubtful = []
        for t in range(targets):
            a, coef = doubles(factors) + t * size, doubles(combined) + t * features
            intercept = doubles(intercepts)[t] = doubles(offsets)[t] - dot(coef, doubles(means), features)
            for j in range(features):
                x[j] = coef[j] * sizes[j]
            length, terms = norm(coef, features), norm(x, features)
            doubles(finest)[t] = terms / top if top else INFINITY
            terms, squares = 12 * terms * terms / size, 0  # the vector behind `sizes` has a variance of 1/12
            for j in range(features):
                terms += (coef[j] * doubles(means)[j]) ** 2
            for j in range(size):
                x[j] = a[j] * unit[j]
                squares += (alpha / doubles(self.weights)[j] * a[j]) ** 2 * doubles(self.shares)[j]
            scaled = norm(x, size)
            # X'a is formed from the uncentred columns, so the means carry a's rounding too.
            error = max(sqrt(factor.inverse_norm) * scaled, mean_norm * norm(a, size), length / factor.rcond**2)
            error *= self.rounding / COEF_TOLERANCE
            y_mean = center_into(values + t * size, doubles(self.shares), self.heaviest, size, x)
            y_spread = norm(x, size) / sqrt(size)
            rounds &= rounds_harmlessly(terms + intercept * intercept, squares, y_spread * y_spread, y_mean * y_mean)
            scaled *= self.centered * factor.least_unit() * self.rounding / COEF_TOLERANCE
            if not (
                error * sqrt(size) <= length and error <= doubles(finest)[t] and error * mean_norm <= fabs(intercept)
                and scaled <= max(fabs(intercept), 1e-2 * y_spread)
            ):
                doubtful.append(t)
        return combined[:targets], intercepts, means, finest, doubtful, rounds

    cdef Pass gradient_request(self, dual, low):
        """Return the pass that gives X X'a in double-double, for a in two parts. It makes their sum exactly zero."""
        cdef index size = self.size, count = len(dual), t, i
        cdef cnp.ndarray fits = zeroed_vector(count * trial_size(size))
        cdef Twofolds a = Twofolds(doubles(dual), doubles(low)), fit
        cdef Twofold total
        for t in range(count):
            total, fit = Twofold(0, 0), twofolds_on(doubles(fits) + t * trial_size(size), size + 1)
            for i in range(t * size, (t + 1) * size if self.centered else 0):
                total = twofold_sum(total, twofold_at(a, i))
            for i in range(size):
                a.low[t * size + i] -= total.high / size
                put_twofold(fit, i, twofold_negative(twofold_at(a, t * size + i)))
        return Pass(GRADIENT, size, size, False, None, None, np.full(count, -1, np.intp), fits)

    cdef tuple shortfall(self, double alpha, y, dual, fitted):
        """Return y - X X'a - D a - intercept, and the intercept, which is what the heaviest row lacks."""
        cdef index size = self.size, count = len(dual), t, i
        cdef cnp.ndarray shortfall = new_matrix(count, size), intercepts = zeroed_vector(count)
        cdef double* rest = doubles(shortfall)
        cdef double* intercept = doubles(intercepts)
        cdef Twofolds values
        cdef Twofold lack
        for t in range(count):
            values = twofolds_on(doubles(fitted) + t * gradient_size(size), size + 2)
            for i in range(size):
                lack = twofold_sum(Twofold(doubles(y)[t * size + i], 0), twofold_negative(twofold_at(values, i)))
                lack = twofold_sum(lack, Twofold(-alpha / doubles(self.weights)[i] * doubles(dual)[t * size + i], 0))
                put_twofold(values, i, lack)
            intercept[t] = values.high[self.heaviest] if self.centered else 0
            for i in range(size):
                rest[t * size + i] = twofold_sum(twofold_at(values, i), Twofold(-intercept[t], 0)).high
        return shortfall, intercepts

    cdef tuple refine(self, Cholesky factor, double alpha, y, dual, means, finest, run):
        """Iterate on the stored values until no target gains. Return a, which is changed, coef and intercept."""
        cdef index size = self.size, features = self.features, count = len(dual), t, i
        cdef cnp.ndarray coef = new_matrix(count, features), low = zeroed_vector(count * size)
        cdef cnp.ndarray last_steps = np.full(count, np.inf)
        cdef double* last_step = doubles(last_steps)
        cdef double mean_norm = norm(doubles(means), features), step, scale
        cdef bint going = True
        while going:
            shortfall, intercept = self.shortfall(alpha, y, dual, run(self.gradient_request(dual, low), coef))
            correction, offset = self.solve(factor, shortfall)
            going = False
            for t in range(count):
                step = 0  # at least the squared change in coef
                for i in range(t * size, (t + 1) * size):
                    step += (doubles(shortfall)[i] - doubles(offset)[t]) * doubles(correction)[i]
                scale = min(norm(doubles(coef) + t * features, features), doubles(finest)[t])
                if fabs(doubles(intercept)[t]) < scale * mean_norm:
                    scale = fabs(doubles(intercept)[t]) / mean_norm
                # The factor rcond protects the small coefficient of a large column.
                scale *= COEF_TOLERANCE * factor.rcond / 10
                last_step[t] = fabs(step) if scale * scale < fabs(step) < last_step[t] / 4 else 0
                going |= last_step[t] > 0
            for i in range(count * size if going else 0):
                doubles(low)[i] += doubles(correction)[i]
                normalize(doubles(dual) + i, doubles(low) + i)
        drop_mean_rounding(coef, dual, means, DBL_EPSILON * DBL_EPSILON)
        return dual, coef, intercept + offset

    cpdef tuple answer(self, Cholesky factor, double alpha, y, precision, products_with, run):
        """Return coef, intercept, rss, whether any was refined, the fields of a least-squares fit's `Factor`, and
        whether float32 would do. Return None if the rank is in doubt.

        `products_with(factors)` must give ``X.T @ factors.T``, and `run(request, residuals)` a pass over X's columns.
        """
        dual, offsets = self.solve(factor, y)
        factors = self.factors(dual)
        products = products_with(factors)
        coef, intercept, means, finest, doubtful, rounds = self.judge(factor, alpha, products, factors, offsets, y)
        if alpha == 0 and not self.rank_is_clear(factor, means, precision):
            return None
        for start in range(0, len(doubtful), USUAL_TRIALS):
            some = np.array(doubtful[start : start + USUAL_TRIALS])
            dual[some], coef[some], intercept[some] = self.refine(
                factor, alpha, y.take(some, 0), dual.take(some, 0), means, finest[some], run,
            )
        means = products[:, len(factors) - 1].copy()
        record = wide_record(means, y, self.weights, self.centered) if alpha == 0 else None
        return coef, intercept, self.rss(alpha, dual), bool(doubtful), record, rounds

    cdef cnp.ndarray rss(self, double alpha, dual):
        """Each residual is alpha / weight * a."""
        cdef cnp.ndarray sums = zeroed_vector(len(dual))
        cdef const double* a = doubles(checked(dual, len(dual) * self.size))
        cdef const double* weight = doubles(self.weights)
        cdef index t, i
        for t in range(len(dual)):
            for i in range(self.size):
                doubles(sums)[t] += (alpha / weight[i] * a[t * self.size + i]) ** 2 * weight[i]
        return sums

    cpdef cnp.ndarray root(self, lower):
        """Any L with L L' = XX' has X's singular values, and keeps them under centring and weighting."""
        cdef index size = self.size, i, j
        cdef cnp.ndarray root = new_matrix(size, size), means = zeroed_vector(size)
        cdef const double* L = doubles(checked(lower, size * size))
        cdef double* out = doubles(root)
        cdef double* mean = doubles(means)
        cdef double factor
        for i in range(size if self.centered else 0):
            add_multiple(mean, doubles(self.shares)[i], L + i * size, size)
        for i in range(size):
            factor = sqrt(doubles(self.shares)[i])
            for j in range(size):
                out[i * size + j] = (L[i * size + j] - mean[j]) * factor
        return root
