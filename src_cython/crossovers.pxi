# The kernels' sizes and crossovers that depend on the machine. fastlinreg/_runtime/crossovers.py has Python's.
#
# Each group names the benchmark in benchmarks/suite that shows it. None of them changes what an answer promises.

cdef enum:
    # Routes: direct.Ols, direct.Ridge and direct.Estimators. Work is counted in the products of a moments pass.
    MOST_SMALL_WORK = 30000000  # for one call, with no Python between its passes
    SMALL_TASK_WORK = 2000000  # such a call cuts its passes into tasks of about this much, for lingering threads
    LEAST_SMALL_TASK_ROWS = 1024
    LEAST_NOGIL_WORK = 50000  # below this, releasing the GIL costs more than it gives to other threads
    MOST_WIDE_PRIMAL_FEATURES = 64  # up to here the primal form is cheap enough for wide data
    MOST_FASTER_PRIMAL_FEATURES = 12  # up to here it is also the faster

    # Sparse elimination: gradient.SparseSystems. Here work is counted in the entries of a sparse product.
    STEP_NODE_COST = 6  # of an unknown, in a step of CG
    STEP_CALL_COST = 20000  # of a step's Python calls
    VISIT_COST = 2  # of an entry, each time that elimination searches its row
    FRONT_PRODUCTS_PER_COST = 6  # multiply-adds in a front's panel

    # The moments pass: direct.Ols.
    SWEEP_COLUMNS = 180  # swept at a time, so that they stay in the L2 cache; a multiple of every TILE

    PANEL_DEPTH = 128  # rows in a block of panels; twice as many are no faster, and round more
    MOST_PREFETCHED_WIDTH = 400  # a wider block would push the panels out of the L2 cache
    # Below this the dot tile is the faster, as it wastes no lanes. AVX-512's figure is an estimate.
    LEAST_PANEL_FEATURES = 44
    LEAST_PANEL_FEATURES_512 = 384
    LEAST_QUICK_ROWS = 512  # for one trial; see `suits_quick`
    LEAST_SHARED_INTERCEPTS = 6  # doubtful targets, that repay finding all their intercepts at once
    LEAST_SINGLE_FEATURES = 40  # below this, float32 sums save less than it costs when they fall short

    # QR: direct.HardOls and direct.Lstsq.
    REFLECTED_COLUMNS = 30  # whose reflectors are applied together; a multiple of every TILE

    # Cholesky: direct.Ols.
    CHOLESKY_BLOCK = 96  # a multiple of every outer tile's width
    MOST_UNBLOCKED_ORDER = 128
    LEAST_PACKED_SIDES = 12  # of a triangular solve, that repay the outer tile (direct.ManyTargets)
    MOST_PACKED_SIDES = 3072  # at a time
    SWEEP_BLOCK = 512  # rows of a triangular solve that one thread finishes
    LEAST_TASK_WORK = 1000000  # for a task that a kernel hands to the pool
    LINGER_MICROSECONDS = 200  # for which a helper then waits for another
    SWEEP_COST = 40  # of reading a value from memory

    # Predictions and gradients: direct.Predict, direct.PredictTargets and direct.HardOls.
    STRIP_ROWS = 2048  # of sums held at a time
    STRIP_VALUES = 32768  # of X that stay in the L2 cache
    PREFETCH_BYTES = 4096
    MANY_STRIP_ROWS = 96  # packed at a time, for many targets
    LEAST_PANEL_TARGETS = 16
    LEAST_SINGLE_ROW = 128  # features, for float32 sums along each row; and then there are at most this many targets:
    MOST_SINGLE_ROW_TARGETS = 3
    LEAST_UNCOPIED_COEFFICIENTS = 8192  # from here, if X has fewer rows than there are targets, X is copied instead
    LEAST_SHARED_PRODUCTS = 4000000  # that repay asking how many threads there are
    TILED_GRADIENT_STRIP = 512  # rows, for many trials
    MOST_GRADIENT_STRIP = 1024  # rows
    GATHERED_ROWS = 32  # packed at a time, where values have gaps between them

    # Many fits: many.Stacked, many.Grouped and many.Rolling. Longer or wider problems gain nothing from lanes.
    MOST_LANE_ENTRIES = 3072
    MOST_LANE_WIDTH = 24
    RECORD_BLOCK_ROWS = 128  # are packed and then transposed at a time
    GROUP_LOOKAHEAD = 12  # a row's sums are prefetched this many rows early, since the groups come in any order
    ROWS_PER_EXACT_ROW = 32  # the decision reads about this many rows in the time that the exact slider moves by one
    LEAST_EXACT_ROWS = 128  # a shorter window is always solved from its rows

    # Streams: large.Streamed.
    MOST_EXACT_VALUES = 1024  # in a chunk whose exact products cost no more than the Python around them

cdef double BRIEF_PREDICTION_WORK = 1e10  # in one call, during which Ctrl-C must wait


cdef index block_height(index width) noexcept nogil:
    """Narrow blocks stay in the L1 cache. Wide ones cannot, and are tall to spread each tile's lane sums."""
    if width <= 12:
        return 384 if width <= 5 else 192 if LANES == 8 else 256
    if width <= 48:
        return 128 if LANES == 8 else 192
    return 192 if width <= 160 else 256


cdef inline bint takes_panels(index features) noexcept nogil:
    return features >= (LEAST_PANEL_FEATURES_512 if LANES == 8 else LEAST_PANEL_FEATURES)


cpdef double moments_cost(index features, index targets) noexcept nogil:
    """Return the work to add a row to the moments. Packing it costs as much as eight more columns would."""
    return (features + 8.0) * (features + 2 * targets + 8)


cpdef double product_cost(index features, index targets) noexcept nogil:
    """Return the work to predict a row, which is bound by memory until there are several targets."""
    return (features + 2.0) * (18 + 4 * targets)


cdef inline bint suits_many(index rows, index features, index targets) noexcept nogil:
    """Tell whether predictions repay packing X and the coefficients."""
    return rows >= 48 and features >= 16 and targets >= LEAST_PANEL_TARGETS


cdef inline bint suits_quick(index rows, index trials) noexcept nogil:
    """Otherwise a gradient in double-double costs next to nothing."""
    return rows >= LEAST_QUICK_ROWS or (trials >= LEAST_PANEL_TARGETS and rows >= LEAST_QUICK_ROWS // 16)


cdef inline double gradient_cost(index width, index trials) noexcept nogil:
    """A product in double-double costs about 40 in the tiles, and so does reading a value."""
    return (width + 4.0) * (40 + 40 * trials)


cdef inline index gradient_strip(index features, bint by_rows) noexcept nogil:
    """A strip should stay in the L2 cache. Columns that lie apart must be read in long runs, so those settle for L3."""
    return max(STRIP_VALUES // (features + 1), 16 if by_rows else 512)


cdef inline double quick_gradient_cost(index features, index trials) noexcept nogil:
    return (features + 4.0) * (SWEEP_COST + min(10 * trials, 6 * LEAST_PANEL_TARGETS + 4.5 * trials))


cpdef bint suits_single(index rows, index features, index targets, bint refined) noexcept nogil:
    """Tell whether float32 moments would save time, even if two or three float64 passes must then refine the answer."""
    cdef double cost = moments_cost(features, targets)
    if features < LEAST_SINGLE_FEATURES or rows < 2 * features or rows * cost < MOST_SMALL_WORK:
        return False
    return not refined or 3 * quick_gradient_cost(features, targets) < cost / 2


cdef inline bint suits_dual(index rows, index features, bint resumable) noexcept nogil:
    """A `resumable` fit prefers the primal form, since a stream can go on from its summary."""
    return features > max(rows, <index>(MOST_WIDE_PRIMAL_FEATURES if resumable else MOST_FASTER_PRIMAL_FEATURES))
