"""Type aliases shared by every layer."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
# An array, a list, a data frame or a sparse matrix: anything that `fastlinreg._data.as_matrix` takes.
Data: TypeAlias = Any
