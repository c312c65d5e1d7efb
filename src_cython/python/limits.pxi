# Crossovers, and the constants that Python's drivers share with the kernels.
# Work is counted in the products of a moments pass.
#
# Uses: passes/dispatch, solve/state.

cdef enum:
    LEAST_POOL_WORK = 30000000  # from here a second thread repays waking it
    LEAST_NOGIL_WORK = 50000  # below this, releasing the GIL costs more than it gives to other threads
    MOST_SMALL_FEATURES = 64  # up to here the primal form is cheap enough for wide data
    FEW_FEATURES = 12  # up to here it is also the faster

cdef tuple METHODS = ("cholesky", "cholesky+refinement", "qr", "qr+refinement")

POOL_WORK, SMALL_FEATURES = LEAST_POOL_WORK, MOST_SMALL_FEATURES
TOLERANCE, FACTOR_ACCURACY, SAFE_MAGNITUDE = COEF_TOLERANCE, FACTOR_TOLERANCE, SAFE_RANGE


cdef inline double moments_cost(index features, index targets) noexcept:
    return (features + 8.0) * (features + 2 * targets + 8)


cpdef double product_cost(index features, index targets) noexcept:
    """Return the work to predict a row."""
    return (features + 2.0) * (18 + 4 * targets)


cdef double row_cost(const Request* request) noexcept:
    cdef double moments = moments_cost(request.features, request.width - request.features)
    if request.kind == MOMENTS:
        return moments
    if request.kind == FACTOR:
        return 4 * moments
    return (request.width + 4) * (40 + 40 * request.trials.count)
