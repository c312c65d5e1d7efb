"""How the levels of several effects are linked by the rows, and so how many of them the data identifies."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastlinreg._kernels import kernels
from fastlinreg._types import Array


class Link(NamedTuple):
    """A smaller effect's levels, as a larger one's join them: firms, as workers do."""

    move_count: int  # of rows whose firm is not that of the worker's last row
    latest: Array  # each worker's last firm, or -1
    movers: Array  # whether each worker has several firms
    components: Array  # each firm's connected component, as its least firm


class Links:
    """Of the rows that count. The effects are in order of falling size."""

    def __init__(self, numbers: list[Array], used: list[Array]) -> None:
        """`used` tells, for each effect, whether each of its levels has such a row."""
        self.numbers, self.used = numbers, used
        self.between = functools.cache(functools.partial(_link, numbers, used))

    def freedom(self, effects: Sequence[int]) -> int:
        """Return the number of levels, less one for each connected component that two effects form.

        That is the rank of one or two effects' dummies. With more, each is compared with the earlier one that leaves
        it the most components, which can miss a dependency that involves three.
        """
        total = 0
        for place, effect in enumerate(effects):
            roots = np.arange(len(used := self.used[effect]))
            each = (
                np.count_nonzero((self.between(other, effect).components == roots) & used) for other in effects[:place]
            )
            total += int(np.count_nonzero(used) - max(each, default=0))
        return total

    def is_nested(self, effect: int, clusters: Array, count: int) -> bool:
        """Tell whether each level's rows lie in one of the `count` clusters."""
        numbers, size = self.numbers[effect], len(self.used[effect])
        return numbers is clusters or not kernels.link(numbers, size, clusters, count, 1)[0]


def _link(numbers: list[Array], used: list[Array], larger: int, smaller: int) -> Link:
    return Link(*kernels.link(numbers[larger], len(used[larger]), numbers[smaller], len(used[smaller])))
