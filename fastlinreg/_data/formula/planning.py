"""Choosing the columns that stand for a formula's terms.

A category's levels add up to the constant, so a term leaves out a base wherever earlier terms already span it. The
columns then span what R's and statsmodels' do.
"""

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np

from fastlinreg._data.clusters import unlabelled
from fastlinreg._data.formula.design import Design, Part, Values, check_declared, names_of
from fastlinreg._data.formula.factors import learn
from fastlinreg._data.formula.parsing import Parsed, Term
from fastlinreg._data.formula.table import Table, has_levels, holds, missing_in
from fastlinreg._data.labels import Groups, as_labels
from fastlinreg._data.matrix import SCAN_VALUES
from fastlinreg._data.refusals import NoWeightError
from fastlinreg._runtime.memory import require_memory
from fastlinreg._types import Array, Data

_SQUARES_HELD = 3  # of levels x levels doubles, while formulaic makes a matrix of contrasts

Piece = dict[int, bool]  # some of a term's categories, and whether each keeps all its levels


class Survey:
    """A formula's factors, evaluated for the first time."""

    def __init__(self, parsed: Parsed, table: Table, cannot_learn: str | None) -> None:
        learnt = [learn(factor, table, cannot_learn) for factor in parsed.factors]
        self.parsed, self.factors = parsed, [factor for factor, _ in learnt]
        self.values = values = Values(self.factors, table, {k: value for k, (_, value) in enumerate(learnt)})
        for factor in self.factors:
            if factor.fields is not None and factor.is_declared:
                raise ValueError(f"{factor.label} gives several columns, so it cannot be a set of levels.")
        single = {k for term in (parsed.targets, *parsed.terms) for k in term if self.factors[k].fields is None}
        self.categories = {k for k in single if self.factors[k].is_declared or has_levels(values[k])}
        self.flags = {k for k in single - self.categories if holds(values[k], "bool")}
        for k in self.categories.intersection(parsed.targets):
            values.category(k).refuse_stray_text()
            raise TypeError(f"The target {self.factors[k].label!r} holds text or categories, not numbers.")

    @property
    def levelled(self) -> list[int]:
        """The categories whose levels must be known before the fit. The fit finds the others' for itself."""
        crossed = {k for term in self.parsed.terms if len(term) > 1 for k in term}
        chosen = {k for k, options in enumerate(self.parsed.options) if any(own is not None for own in options)}
        return sorted(self.categories & (crossed | chosen))

    def check_text(self, *, whole: bool) -> None:
        """A part of the rows may well have a level for each."""
        for k in self.levelled:
            category = self.values.category(k)
            if self.factors[k].is_declared:
                check_declared(category)
                continue
            category.refuse_stray_text()
            if whole:
                category.refuse_identifiers()

    def counted(self, weights: Array | None, labels: Iterable[Data], *, omit: bool) -> Array:
        """Return whether each row counts for some target. `labels` are the columns of groups or times."""
        length = self.values.table.length
        counts: Array = np.ones(length, bool) if weights is None else weights != 0
        if not omit:
            return counts

        def gaps(k: int) -> Array:
            if isinstance(value := self.values[k], dict):
                return np.asarray(np.isnan(list(value.values())).any(axis=0))
            return missing_in(value, length)

        for k in {k for term in (*self.parsed.terms, *self.parsed.effects) for k in term}:
            counts &= ~gaps(k)
        counts &= ~np.all([gaps(k) for k in self.parsed.targets], axis=0)
        no_label = unlabelled(Groups(column, length, allow_missing=True, sort=False) for column in labels)
        for missing in (no_label, None if weights is None else np.isnan(weights)):
            counts &= True if missing is None else ~missing
        return counts


def plan(survey: Survey, counted: Array | None, *, centered: bool, penalised: bool) -> Design:
    """A penalty treats all the levels alike, so it keeps them all unless the formula chooses contrasts."""
    parsed, with_levels = survey.parsed, survey.categories | survey.flags
    contrasts = [_contrasts(options.contrasts) for options in parsed.options]
    levels = {k: _levels(survey, k, contrasts[k], counted) for k in survey.levelled}
    levels |= dict.fromkeys(survey.flags, np.array([False, True]))

    def is_plain(term: Term) -> bool:
        own = contrasts[term[0]]
        usual = own is None or (_is_treatment(own) and not penalised)
        return len(term) == 1 and term[0] in survey.categories and usual

    def part(k: int, whole: bool | None) -> Part:
        factor = survey.factors[k]
        return Part(k, names_of(factor)) if whole is None else _coded(k, factor.label, levels[k], contrasts[k], whole)

    spanned: set[tuple[frozenset[int], frozenset[int]]] = {(frozenset(), frozenset())} if centered else set()
    blocks: dict[Term, list[tuple[Part, ...]]] = {}
    # Without an intercept, the fit gives the first plain category all its levels, so those terms are settled first.
    for term in sorted(parsed.terms, key=lambda term: not is_plain(term)):
        categories, first = [k for k in term if k in with_levels], term[0]
        pieces = _pieces(categories, frozenset(term) - with_levels, spanned)
        is_number = first not in with_levels or (first in survey.flags and pieces == [{first: False}])
        if is_plain(term) or (len(term) == 1 and is_number and survey.factors[first].fields is None):
            blocks[term] = [(Part(first, None, levels.get(first) if survey.factors[first].is_declared else None),)]
            continue
        if penalised and all(contrasts[k] is None for k in term):
            pieces = [dict.fromkeys(categories, True)]
        blocks[term] = [
            tuple(part(k, piece.get(k)) for k in term if k in piece or k not in with_levels) for piece in pieces
        ]
    in_order = [block for term in parsed.terms for block in blocks[term]]
    stages = tuple(sum(len(blocks[term]) for term in terms) for terms in (parsed.endog, parsed.instruments))
    return Design(parsed.text, survey.factors, parsed.targets, in_order, parsed.effects, stages=stages)


def _pieces(categories: list[int], numbers: frozenset[int], spanned: set[Any]) -> list[Piece]:
    """Return what a term adds to `spanned`, in which each subset of its categories stands for their contrasts."""
    pieces: list[Piece] = []
    for size in range(len(categories) + 1):
        for subset in itertools.combinations(categories, size):
            if (numbers, frozenset(subset)) not in spanned:
                spanned.add((numbers, frozenset(subset)))
                _add_piece(pieces, dict.fromkeys(subset, False))
    return pieces


def _add_piece(pieces: list[Piece], piece: Piece) -> None:
    """Columns without a category, and the same times its contrasts, together span those times all its levels."""
    for k in (k for k, whole in piece.items() if not whole):
        if (rest := {j: whole for j, whole in piece.items() if j != k}) in pieces:
            pieces.remove(rest)
            return _add_piece(pieces, piece | {k: True})
    return pieces.append(piece)


def _contrasts(given: Any) -> Any:
    if given is None:
        return None
    from formulaic.transforms.contrasts import Contrasts, CustomContrasts

    given = given() if isinstance(given, type) else given
    return given if isinstance(given, Contrasts) else CustomContrasts(given)


def _is_treatment(contrasts: Any) -> bool:
    from formulaic.transforms.contrasts import TreatmentContrasts

    return isinstance(contrasts, TreatmentContrasts)


def _levels(survey: Survey, k: int, contrasts: Any, counted: Array | None) -> Array:
    """Return the levels of the rows that count, in the order chosen, and with any chosen base first."""
    category, given = survey.values.category(k), survey.parsed.options[k].levels
    if not len(levels := category.levels_of(counted)):
        raise NoWeightError(f"{category.what} has no level in the rows that count, so no rows are left to fit.")
    if given is not None:
        places = {label: place for place, label in enumerate(as_labels(list(given)).tolist())}
        if outside := [label for label in category.groups.labels.tolist() if label not in places]:
            raise ValueError(f"{category.what} has the level {outside[0]!r}, which is not among its levels= in C().")
        levels = levels[np.argsort([places[label] for label in levels.tolist()])]
    if _is_treatment(contrasts):
        try:
            others = contrasts.get_coding_column_names(levels.tolist(), reduced_rank=True)
        except ValueError:
            raise ValueError(f"{category.what} has no row that counts at its base level {contrasts.base!r}.") from None
        kept = set(others)
        levels = levels[np.argsort([label in kept for label in levels.tolist()], kind="stable")]
    return levels


def _coded(k: int, label: str, levels: Array, contrasts: Any, whole: bool) -> Part:
    if whole or contrasts is None or _is_treatment(contrasts) or len(levels) == 1:
        return Part(k, tuple(f"{label}[{level}]" for level in levels[0 if whole else 1 :]), levels)
    labels = levels.tolist()
    try:
        matrix = _coding_matrix(contrasts, labels)
        fields, form = contrasts.get_coding_column_names(labels), contrasts.get_factor_format(labels)
    except (ValueError, TypeError, IndexError) as error:
        raise ValueError(f"The contrasts of {label} do not suit its {len(labels)} levels: {error}") from None
    return Part(k, tuple(form.format(name=label, field=field) for field in fields), levels, matrix)


def _coding_matrix(contrasts: Any, labels: list[Any]) -> Array | tuple[Array, Array, Array]:
    """The fit keeps it. Of formulaic's contrasts that need a matrix, only those that sum to zero are mostly zeros."""
    from formulaic.transforms.contrasts import SumContrasts

    if isinstance(contrasts, SumContrasts) and len(labels) ** 2 > SCAN_VALUES:
        matrix = contrasts.get_coding_matrix(labels, reduced_rank=True, sparse=True).tocsc()
        return matrix.data, matrix.indices, matrix.indptr
    require_memory(8 * _SQUARES_HELD * len(labels) ** 2, (None, len(labels) - 1))
    return np.array(contrasts.get_coding_matrix(labels, reduced_rank=True), np.float64)
