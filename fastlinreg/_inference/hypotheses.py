"""Reading linear hypotheses about a fit's coefficients, from text or a matrix."""

import ast
import collections
import difflib
import itertools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastlinreg._types import Array

_LEVEL = re.compile(r"\[.*?\](?=:|$)", re.DOTALL)
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)


def restrictions(hypothesis: Any, value: Any, labels: Sequence[str]) -> tuple[Array, Array]:
    """Return independent rows R and values r for ``R @ [intercept, *coef] = r``. `labels` name those terms."""
    if isinstance(hypothesis, list | tuple) and hypothesis and all(isinstance(own, str) for own in hypothesis):
        hypothesis = ", ".join(hypothesis)
    if isinstance(hypothesis, str) and value is not None:
        raise TypeError('A hypothesis in text has its own values, as in "a = 1". Leave out value.')
    rows = _Text(hypothesis, labels).rows() if isinstance(hypothesis, str) else _matrix(hypothesis, value, len(labels))
    if not np.isfinite(rows).all():
        raise ValueError("The hypothesis has a number that is NaN or infinite.")
    kept = _independent(rows[:, :-1])
    if len(_independent(rows)) > len(kept):
        raise ValueError("The hypothesis contradicts itself: no coefficients can meet all of it.")
    if not len(kept):
        raise ValueError("The hypothesis restricts no coefficient.")
    return rows[kept, :-1], -rows[kept, -1]


def _independent(rows: Array) -> Array:
    """Return the places of as many independent rows as there are. Neither a row's scale nor a column's matters."""
    from scipy.linalg import qr

    rows = rows[:, rows.any(axis=0)]
    for axis in (1, 0, 1):
        rows = rows / np.abs(rows).max(axis=axis, keepdims=True, initial=1e-300)
    upper, pivots = qr(rows.T, mode="r", pivoting=True)
    return np.sort(pivots[: np.count_nonzero(np.abs(np.diagonal(upper)) > 1e-12)])


def _matrix(hypothesis: Any, value: Any, terms: int) -> Array:
    if hasattr(hypothesis, "keys") or hasattr(hypothesis, "columns"):
        raise TypeError("A hypothesis is text, or a plain matrix in the order of the terms, whose labels are not read.")
    matrix, values = np.array(hypothesis, float, ndmin=2), np.asarray(0 if value is None else value, float)
    if matrix.ndim != 2 or matrix.shape[1] not in (terms - 1, terms):
        raise ValueError(
            f"The hypothesis needs a column for each of the {terms - 1} coefficients, after one for the intercept if "
            f"that is tested, but has shape {matrix.shape}."
        )
    if values.shape not in ((), (len(matrix),)):
        raise ValueError(
            f"value must be a number, or one for each of the {len(matrix)} rows, not shape {values.shape}."
        )
    return np.column_stack([np.zeros((len(matrix), terms - matrix.shape[1])), matrix, -values * np.ones(len(matrix))])


def _places_by_name(labels: Sequence[str]) -> dict[str, list[int]]:
    """A category's name stands for all its terms. C(year) also answers to year, and a:b to b:a, unless a term does."""
    terms, categories, others = (collections.defaultdict(list) for _ in range(3))
    for place, label in enumerate(labels):
        terms[label].append(place)
        categories[name := _LEVEL.sub("", label)].append(place)
        bare = re.sub(r"(?<![^:])C\(([^:]*)\)(?![^:])", r"\1", name)
        orders = (itertools.permutations(own.split(":")) for own in (name, bare) if own.count(":") < 3)
        for other in {bare, *map(":".join, itertools.chain(*orders))}:
            others[other].append(place)
    return {"Intercept": [0]} | others | categories | terms


def _squeezed(text: str) -> str:
    return "".join(text.split())


def _pattern(name: str) -> str:
    """A formula respells its expressions, so a name's spaces count only between two words."""
    pieces = re.findall(r"\w+(?:\s+\w+)*|\S", name)
    return re.escape(name) if "(" not in name else r"\s*".join(map(re.escape, pieces))


class _Text:
    """Each name is replaced by an identifier, after which the text is Python's arithmetic.

    A value is a matrix with a row for each restriction, and a column for each term and for a constant.
    """

    def __init__(self, text: str, labels: Sequence[str]) -> None:
        self.text, self.labels, self.places = text, labels, _places_by_name(labels)
        self.found: dict[str, list[int]] = {}
        self.names: list[str] = []  # that the text may hold, the longest first

    def rows(self) -> Array:
        squeezed = _squeezed(self.text)
        self.names = sorted((own for own in self.places if own.strip() and _squeezed(own) in squeezed), key=len)[::-1]
        quoted = [f"`{_pattern(name)}`" for name in self.names]
        bare = [rf"(?<![\w.]){_pattern(name)}(?![\w.\[:(])" for name in self.names if not _NUMBER.fullmatch(name)]
        unknown = r"(?P<unknown>`[^`]*`|(?<![\w.])[^\W\d][\w.:]*(\([^()]*\)?|\[[^\]]*\])?)"
        code = re.sub("|".join([*quoted, *bare, unknown]), self._identifier, self.text)
        try:
            tree = ast.parse(f"({re.sub('==?', '==', code)},)", mode="eval").body
        except SyntaxError:
            raise self._refusal("cannot be read") from None
        if not isinstance(tree, ast.Tuple):
            raise self._refusal("cannot be read")
        return np.vstack([rows for equation in tree.elts for rows in self._equations(equation)])

    def _identifier(self, match: re.Match[str]) -> str:
        name = match[0] if match[0] in self.places or match[0][0] != "`" else match[0][1:-1]
        if match["unknown"]:
            close = difflib.get_close_matches(name, self.places, n=1)
            raise ValueError(f"The fit has no term {name!r}." + (f" Did you mean {close[0]!r}?" if close else ""))
        name = name if name in self.places else next(own for own in self.names if re.fullmatch(_pattern(own), name))
        if self.labels.count(name) > 1:
            raise ValueError(f"The fit has several terms named {name!r}. Give the hypothesis as a matrix.")
        self.found[identifier := f"term{len(self.found)}"] = self.places[name]
        return f" {identifier} "

    def _refusal(self, fault: str) -> ValueError:
        return ValueError(f'The hypothesis {self.text!r} {fault}. Write it as in "a = b, 2 * c + d = 1".')

    def _equations(self, node: ast.expr) -> list[Array]:
        """With no equals sign, the expression is zero."""
        sides = [node.left, *node.comparators] if isinstance(node, ast.Compare) else [node, ast.Constant(0)]
        if not all(isinstance(sign, ast.Eq) for sign in getattr(node, "ops", ())):
            raise self._refusal("is not an equation")
        return [self._value(ast.BinOp(left, ast.Sub(), right)) for left, right in itertools.pairwise(sides)]

    @np.errstate(all="ignore")
    def _value(self, node: ast.expr) -> Array:
        width = len(self.labels) + 1
        match node:
            case ast.Name(name):
                return np.equal.outer(self.found[name], np.arange(width)).astype(float)
            case ast.Constant(int() | float() as number):
                return np.append(np.zeros(width - 1), number)[None]
            case ast.UnaryOp(ast.UAdd() | ast.USub() as sign, operand):
                return self._value(operand) * (1 if isinstance(sign, ast.UAdd) else -1)
            case ast.BinOp(first, sign, second):
                left, right = self._value(first), self._value(second)
                if len({len(left), len(right)} - {1}) > 1:
                    raise self._refusal("joins categories of different sizes")
                if isinstance(sign, ast.Add | ast.Sub):
                    return left + right if isinstance(sign, ast.Add) else left - right
                if isinstance(sign, ast.Mult | ast.Div) and not right[:, :-1].any():
                    return left * right[:, -1:] if isinstance(sign, ast.Mult) else left / right[:, -1:]
                if isinstance(sign, ast.Mult) and not left[:, :-1].any():
                    return right * left[:, -1:]
        raise self._refusal("is not linear in the coefficients")
