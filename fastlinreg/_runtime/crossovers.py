"""The sizes and crossovers that depend on the machine. src_cython/crossovers.pxi has the kernels'.

Each group names the benchmarks in benchmarks/suite that show it. None changes what an answer promises.
Work and costs are counted in the products of a moments pass; 1e8 of them take a millisecond or two.
"""

# The pool: direct.Ols, direct.Predict and large.Streamed.
THREAD_WORK = 6e6  # for each thread: about what is done while a helper wakes
TASK_WORK = 1e8  # enough to hide a task's Python overhead
TASKS_PER_THREAD = 4  # so that a thread that is held up leaves its share to the others
LEAST_TASK_ROWS = 512  # starting and merging a result costs as much as a few hundred rows
LEAST_SHARED_FEATURES = 600  # from here threads share one moments result, at the cost of packing columns again
MOST_PIECE_COLUMNS = 1024  # on a side of a thread's piece of it
PACKING_COST = 16  # of a value
LEAST_LENDING_ORDER = 256  # of a factorisation that can use the pool
LEAST_ALLOWANCE_FEATURES = 48  # from here a stream checks its sum now and then, instead of each chunk

# Reading containers: direct.Estimators and statistics.Basis.
SLICE_VALUES = 1 << 18  # in a converted slice, which should stay in cache
LEAST_SLICE_ROWS = 2048  # that repay a Python call for each column
BASIS_SLICE_VALUES = 1 << 19
SMALL_FRAME_VALUES = 1 << 12  # converting this many costs less than slicing a frame
SHORT_COLUMN_ROWS = 4096  # up to here a frame is copied, which is faster than reading each column
MOST_COPIED_VALUES = 1 << 22

# Sparse X: gradient.Solvers and gradient.HugeSparseRidge.
SPARSE_PAIR_COST = 60  # of a pair of stored entries in the moments
SPARSE_ENTRY_COST = 30  # of a stored entry in the other passes, times the root of the pair's cost
FILL_COST = 50  # of writing a zero out, to read the rows as dense
MOST_DIRECT_RIDGE_FEATURES = 1000  # with more, CG is the faster
MOST_DIRECT_OLS_FEATURES = 4000  # higher, as CG would need further solves for the null space
MOST_WRITTEN_PRODUCTS = 32  # a formula's term with no more columns for its levels is fastest written out (formulas.py)
MOST_LISTED_ENTRIES = 8  # in a row of such a term; one with more nonzeros is computed a slice at a time
PRODUCT_FILL_COST = 200  # of computing a value of such a slice, in each pass of a fit
MOST_SPARSE_SPECTRUM_ROWS = 3000  # up to here, decomposing XX' costs a search less than CG at each alpha and fold
MOST_DUAL_WORK = 1e10  # rows^2 x features
MOST_PRECONDITIONED_COLUMNS = 1000  # their factor then costs about as much as ten products

# Categories and effects: frames.Categories and frames.Effects.
LEAST_POOL_LABELS = 100_000  # rows from which several columns are numbered at once
LEVEL_SUM_COST = 12  # of adding a value to its level's sum
TWOFOLD_PRODUCT_COST = 10  # in double-double
SCORE_SLICE_VALUES = 1 << 17  # in a slice of scores, which is summed in windows and then multiplied
WITHIN_SLICE_VALUES = 1 << 17  # in a slice that has had its effects taken out, and is read back at once
FEW_LEVELS = 64  # an effect with no more, such as the year, never makes a graph that is slow for CG
MOST_FACTORED_MOVES = 0.25  # for each row; with more, CG on the rows is tried first
FIRST_EFFECT_STEPS = 40  # of that CG, which cost about as much as forming the matrix
MOST_FORMED_PAIRS = 100  # for each row, in forming it
LEAST_FORMED_PAIRS = 1e7
# Sparse systems: gradient.SparseSystems. Here work is counted in the entries of a sparse product.
FIRST_ELIMINATION_STEPS = 50  # the first round of elimination may cost as much as this many steps of CG
FIRST_GROWTH = 1.15  # and may make a step this many times as dear as its cheapest
LATER_GROWTH = 2.0  # each later round may
ITERATION_WORK = 5  # CG's budget, over the elimination's work so far; a failure mostly spends a fifth of it
SIDES_PER_STEP_COST = 8  # this many more right-hand sides double the cost of a step

# A sparse Gram matrix: gradient.SparseGram. Patience is the steps of CG that cost as much as forming and solving it.
LEAST_PATIENCE = 30
PATIENCE_PER_ROW_ENTRY = 4
PRODUCT_ROW_COST = 6  # in a step of CG, beside the row's entries
ELIMINATION_SHARE = 0.4  # of the work that CG on the rows has taken, for the factor
CORE_BUDGET_SHARE = 0.25  # and for each of the several solves on its core
MOST_MESH_GROWTH = 1.9  # a core that grows to this many times the matrix is unlikely to have a small factor,
FILLING_WORK_SHARE = 0.2  # so it gets only this much of the factor's work
MOST_GRAM_GROWTH = 6  # its entries, over those of X
MOST_GRAM_ROW_ENTRIES = 100  # with longer rows, a sample cannot bound those entries

# Blocks of targets: direct.ManyTargets.
LEAST_BLOCK_TARGETS = 256
BLOCK_TARGETS_PER_ORDER = 8  # of the matrix that each block factors again
BLOCK_VALUES = 1 << 17  # of y; with few rows, a block takes up to this many, to repay its Python calls
MOST_BLOCK_TARGETS = 2048  # for that reason
MOST_POOL_BLOCK_WORK = 1e9  # a few larger blocks have the pool to themselves, one at a time
LEAST_RELAXED_TARGETS = 16  # for float32 X, from here answers are refined only to float32's own rounding
MOST_SINGLE_DUAL_TARGETS = 8  # for float32 moments to be tried on wide X, whatever refining them would cost

# Targets with gaps: direct.ManyTargets.
LEAST_DOWNDATED_SETS = 4
LEAST_DOWNDATED_WORK = 1e6  # of one set's moments; below this, subtracting costs more than it saves

# BLAS and LAPACK, as OpenBLAS runs them: selection.CrossValidation.
UNTHREADED_ORDER = 24  # LAPACK decomposes a matrix up to this order without waking BLAS's threads
UNTHREADED_PRODUCTS = 1 << 18  # BLAS multiplies matrices alone, up to this many multiply-adds
UNTHREADED_SVD_VALUES = 8192
# In Cholesky factors, an eigendecomposition costs about 16, but has to run for one fold at a time, and wakes BLAS.
MOST_CHOLESKY_FACTORS = 40
LEAST_SPECTRAL_ALPHAS = 12  # of a path, each of whose Cholesky factors would come with a decision and its passes
EIGEN_PRODUCTS = 5  # an eigendecomposition takes as long as this many multiply-adds, times its order cubed
SVD_PRODUCTS = 3  # likewise for a QR and an SVD, times order^2 x (length + 2 x order)
REFINEMENT_PRODUCTS = 15  # likewise for a pass in double-double, times the values of X and the targets
MOST_POOL_ORDER = 256  # with more features, BLAS's own threads are faster than the pool
LEAST_PIECE_ROWS = 20  # that repay BLAS's packing of the other side
LEAST_SQUARED_ORDER = 100  # from here singular values come sooner from eigenvalues (direct.Lstsq)

# Leave-one-out: selection.CrossValidation and selection.AlphaPerTarget.
RESIDUAL_BLOCK_VALUES = 1 << 16  # which then stay in cache
LEAST_RESIDUAL_BLOCK_ROWS = 64  # to spread the cost of a block's Python calls
RESIDUAL_BLOCKS_PER_TASK = 4  # on the pool; without it, they are joined into one block for BLAS
MOST_STACKED_TARGETS = 64  # up to here the filters are applied to the targets once, and not to each block of rows
LEAST_FILTERED_ROWS = 128  # in a block, that repay BLAS's packing of many targets
LONG_PASS_ROWS = 200  # for each feature: from here the pass repays a slower decomposition

# The lasso: lasso.Lasso and lasso.Paths. A Gram matrix costs features^2 for each row; working sets, about ten passes.
TALL_ROWS = 4  # for each column
MOST_GRAM_FEATURES_ONE_ALPHA = 128  # if X is not that tall
MOST_GRAM_FEATURES_WIDE = 450  # or sparse
MOST_GRAM_FEATURES = 5000
LEAST_PROBED_FEATURES = 280  # from here, one pass to count the columns that may enter is cheap
SMALL_SUPPORT_SHARE = 1 / 8  # if no more may enter, working sets are the faster
LEAST_REFINED_FEATURES = 100  # from here float32 moments save more than the pass that corrects them costs
LEAST_REFINED_WORK = 2e8  # of those moments, to repay the second descent
TRIVIAL_NEWTON_COST = 2e4  # a Newton step this cheap need not wait for sweeps to cost as much
LOOP_COST = 60  # to start a loop along a row
FACTOR_WORK_PER_VALUE = 60  # factoring is counted as sweeping over size^3 / this many values
LEAST_KEPT_VALUES = 1e5  # fewer are read again sooner than a `Primal` is set up
MOST_AUGMENTED_FEATURES = 500  # for which a wide, bounded ridge takes the primal factor; more start from its dual
MOST_AUGMENTED_FEATURES_PER_ROW = 2  # unless they are this few beside the rows

# SGD: gradient.Sgd.
SGD_WINDOW_VALUES = 1 << 19
SGD_PREFETCH_BYTES = 8192
SGD_ROWS_AHEAD = 24  # Short rows are prefetched no further ahead than this.
MOST_SGD_NEWTON_ORDER = 256  # With more columns, the step is found by CG instead of Cholesky.
MOST_SGD_DENSITY = 0.2  # beyond it, the dense loop is faster

# Many fits: many.Grouped and many.Rolling.
GROUP_TASK_VALUES = 1 << 18  # of X, or of sums
LEAST_TASK_ROWS_PER_GROUP = 200  # enough to repay clearing and merging a task's own sums for every group
MOST_SUMMED_ROWS = 400  # in the average group; longer runs are faster by the shared routine
WINDOW_TASK_VALUES = 1 << 17  # of records, which then stay in the cache
# Windows whose targets have gaps: many.Betas. Targets with the same gaps share a factor only with more features than
# this, and only if that many share each on average.
MOST_UNSHARED_FEATURES = 6
LEAST_SHARING_TARGETS = 3

# Ctrl-C is seen only between calls to compiled code. Each of these takes under a second; no benchmark sets them.
BRIEF_TASK_WORK = 3e10
BRIEF_FACTOR_ORDER = 1200
BRIEF_TALLY_ORDER = 1000
BRIEF_EIGEN_ORDER = 700
BRIEF_TWOFOLD_PRODUCTS = 2e8
BRIEF_SVD_WORK = 1e8  # rows x columns x rank
BRIEF_NNLS_WORK = 5e8  # targets x rows x features^2
BRIEF_LARS_WORK = 2e8  # multiply-adds
BRIEF_DESCENT_WORK = 1e9  # likewise
BRIEF_ELIMINATION_WORK = 5e8
BRIEF_SWEEP_VALUES = 3e8
