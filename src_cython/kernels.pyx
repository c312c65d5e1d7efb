"""The compiled core, built once for each instruction set.

The parts are included, not cimported, so that the C compiler sees one unit and can inline the
vector helpers. Everything above ``python/`` is ``noexcept nogil``, allocates nothing and starts
no thread: the caller owns memory and threads.
"""

include "arithmetic/vector.pxi"
include "arithmetic/double_double.pxi"
include "arithmetic/twofold.pxi"
include "arithmetic/workspace.pxi"
include "arithmetic/tiles.pxi"

include "passes/rows.pxi"
include "passes/summary.pxi"
include "passes/moments.pxi"
include "passes/extents.pxi"
include "passes/factor.pxi"
include "passes/gradient.pxi"
include "passes/sparse.pxi"
include "passes/products.pxi"
include "passes/predict.pxi"
include "passes/dispatch.pxi"
include "passes/tally.pxi"

include "solve/cholesky.pxi"
include "solve/rank.pxi"
include "solve/least_norm.pxi"
include "solve/state.pxi"
include "solve/factorize.pxi"
include "solve/refine.pxi"
include "solve/answer.pxi"
include "solve/decision.pxi"
include "solve/replay.pxi"

include "many/results.pxi"
include "many/lanes.pxi"
include "many/stack.pxi"
include "many/row_sums.pxi"
include "many/groups.pxi"
include "many/slider.pxi"
include "many/rolling.pxi"
include "many/labels.pxi"

include "api/embedding.pxi"

include "python/views.pxi"
include "python/limits.pxi"
include "python/passes.pxi"
include "python/predict.pxi"
include "python/shared.pxi"
include "python/solver.pxi"
include "python/tally.pxi"
include "python/linalg.pxi"
include "python/dual.pxi"
include "python/small_wide.pxi"
include "python/many.pxi"
include "python/addresses.pxi"
