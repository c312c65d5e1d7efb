"""The compiled core, built once for each instruction set.

The parts are included, not cimported, so that the C compiler sees one unit and can inline the
vector helpers. Everything above ``python/`` is ``noexcept nogil``, allocates nothing and starts
no thread: the caller owns memory and threads.
"""

include "arithmetic/vector.pxi"
include "arithmetic/double_double.pxi"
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

include "solve/cholesky.pxi"
include "solve/rank.pxi"
include "solve/least_norm.pxi"
include "solve/state.pxi"
include "solve/factorize.pxi"
include "solve/refine.pxi"
include "solve/answer.pxi"
include "solve/decision.pxi"

include "python/views.pxi"
include "python/limits.pxi"
include "python/passes.pxi"
include "python/solver.pxi"
include "python/linalg.pxi"
