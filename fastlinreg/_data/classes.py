"""Class labels, as the targets of a regression."""

import numpy as np

from fastlinreg._data.convert import as_matrix, is_sparse
from fastlinreg._data.labels import Groups, decoded
from fastlinreg._data.lazy import refuse_lazy
from fastlinreg._data.matrix import BFLOAT16, ArrayMatrix, readable
from fastlinreg._data.refusals import refuse_bad_value
from fastlinreg._data.tensor import without_torch
from fastlinreg._types import Array, Data


def as_classes(y: Data) -> Array:
    """Return a label for each row, or a table of them, as an array."""
    refuse_lazy(y, "y")
    y = y.toarray() if is_sparse(y) else decoded(without_torch(y, "y"))
    labels: Array = y if np.ma.isMaskedArray(y) else np.asarray(y)
    if labels.ndim not in (1, 2):
        raise ValueError(f"y must be an array with one or two axes, but it has shape {labels.shape}.")
    return readable(labels, "y") if labels.dtype == BFLOAT16 else labels


class Signs(ArrayMatrix):
    """A column for each class, which is 1 in its rows and -1 in the others. Two classes need only the second's."""

    classes: Array
    given: Array  # a label for each row; or, if rows may have several, a table of ones and zeros

    def __init__(self, y: Data) -> None:
        labels, self.was_sparse = as_classes(y), is_sparse(y)
        self.was_column = labels.shape[1:] == (1,)
        if labels.ndim == 2 and not self.was_column:
            members = _memberships(labels)
            self.classes, self.given = np.arange(labels.shape[1]), members.view(np.int8)
        else:
            groups = Groups(labels.ravel(), len(labels), name="y")
            self.classes, self.given = groups.labels, np.asarray(labels).ravel()
            _refuse_quantities(self.classes)
            members = groups.row_places[:, None] == (np.arange(len(self.classes)) if len(self.classes) > 2 else [1])
        super().__init__(np.where(members, np.int8(1), np.int8(-1)), "y")


def _memberships(table: Array) -> Array:
    refusal = ValueError(
        "Multioutput target data is not supported: a y with several columns must say whether each row has each "
        "label, by ones and zeros. For several sets of classes, use MultiOutputClassifier."
    )
    if table.dtype.kind not in "biuf":
        raise refusal
    refuse_bad_value(as_matrix(table, "y"))
    members = np.asarray(table) == 1
    if not ((members | (table == 0)).all() or (members | (table == -1)).all()):
        raise refusal
    return np.asarray(members)


def _refuse_quantities(classes: Array) -> None:
    for label in classes.tolist():
        if isinstance(label, complex) or (isinstance(label, float | np.floating) and not float(label).is_integer()):
            raise ValueError(
                f"Unknown label type: continuous. y holds {label}, but a class is a whole number or text. To predict "
                "a quantity, use a regressor such as Ridge."
            )
