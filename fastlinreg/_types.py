"""Type aliases shared by every layer."""

from typing import Any

from numpy.typing import NDArray

type Array = NDArray[Any]
# An array, a list, a data frame or a sparse matrix: anything that `fastlinreg._data.as_matrix` takes.
type Data = Any
