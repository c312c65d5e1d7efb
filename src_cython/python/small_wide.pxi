# The dual form for small arrays, in one call.
#
# Uses: passes/rows, passes/dispatch, python/views, python/limits, python/passes, python/predict, python/dual.

cdef class SmallColumns:
    """The columns of a small, plain X, for passes that run in the calling thread."""

    cdef View view

    def __cinit__(self, X, precision):
        self.view = View([X.T], None, precision)

    def run(self, Pass request, residuals):
        result = request.empty_result()
        request.add(result, self.view, residuals)
        return result

    def products_with(self, factors):
        products, zeros = new_matrix(self.view.rows.count, len(factors)), zeroed_vector(len(factors))
        multiply_into(&self.view.rows, self.view.width, len(factors), doubles(factors), doubles(zeros), products)
        return products


cdef solve_small_wide(X, const Part* part, y, weights, double alpha, bint centered, bint needs_root):
    """As `solve_small`, by the dual form. Return None if Cholesky is not enough."""
    cdef index count = len(X), features = part.width, i
    cdef bint one_target = y.ndim == 1
    y = as_doubles(y[None] if one_target else y.T)
    weights = np.ones(count) if weights is None else as_doubles(weights)
    for i in range(count):
        if not 0 < doubles(weights)[i] < INFINITY:
            return None
    precision = new_vector(features)
    fill_precision(doubles(precision), part)
    cdef SmallColumns columns = SmallColumns(X, precision)
    columns.view.rows.center_each_row = centered
    moments = columns.run(Pass(MOMENTS, count, count, False), None)
    columns.view.rows.center_each_row = False
    cdef DualSystem system = DualSystem(moments, weights, features, centered)
    cdef Cholesky factor = system.factor(alpha, y)
    if factor is None or not system.can_refine(factor) or (needs_root and not system.has_accurate_root(factor)):
        return None
    found = system.answer(factor, alpha, y, precision, columns.products_with, columns.run)
    if found is None:
        return None
    coef, intercept, rss, refined, record, rounds = found
    if alpha == 0:
        record += (system.root(factor.lower()) if needs_root else None,)
    return (
        *((coef[0], intercept.item(), rss.item()) if one_target else (coef, intercept, rss)),
        "dual-" + METHODS[refined], count - centered if alpha == 0 else features, factor.rcond, count, record,
        rounds and part.storage == FLOAT32, None,
    )
