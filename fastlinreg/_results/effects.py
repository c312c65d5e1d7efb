"""A fit's fixed effects."""

from typing import Any, NamedTuple

import numpy as np

from fastlinreg._data.absorbed import effect_columns, effect_levels
from fastlinreg._data.layout import check_column_order
from fastlinreg._inference.gathering import Parts, gathered
from fastlinreg._types import Array, Data


class Effect(NamedTuple):
    """One absorbed column's sorted levels, and their values: (levels,), or (targets, levels)."""

    levels: Array
    values: Array


class StoredEffect(NamedTuple):
    """It is stored as a plain tuple, and its levels are in any order."""

    name: Any
    levels: Array
    values: Array  # (targets, levels); NaN where no row counted
    # For each effect, (targets or 1, levels): the connected component that each level has with that effect, or None.
    # Only the largest effect is compared with the others, and a sum is identified only within a component.
    components: tuple[Array | None, ...]


def sorted_effects(stored: list[Any], *, one_target: bool) -> dict[Any, Effect]:
    effects = {}
    for name, levels, values, _ in stored:
        used = np.flatnonzero(~np.isnan(values).all(axis=0))
        order = used[np.argsort(levels[used])]
        effects[name] = Effect(levels[order], values[0, order] if one_target else values[:, order])
    return effects


def joined_effects(parts: Parts, targets: int) -> list[Any]:
    """The parts were fitted on one numbering of the levels."""

    def joined(k: int) -> tuple[Any, ...]:
        name, levels, _, components = parts[0][1]._effects[k]
        values = gathered(parts, targets, lambda part: part._effects[k][2])
        return name, levels, values, tuple(linked(k, j, len(levels)) for j in range(len(components)))

    def linked(k: int, j: int, size: int) -> Array:
        def read(part: Any) -> Array:
            return np.zeros((1, size), np.int32) if (own := part._effects[k][3][j]) is None else own

        return gathered(parts, targets, read)

    return [joined(k) for k in range(len(parts[0][1]._effects))]


def places_of(absorb: Data, names: list[Any], levels: list[Array], count: int, *, allow_missing: bool) -> list[Array]:
    """Return where each row's labels stand among each effect's levels. A missing one, if that is allowed, gets -1."""
    if absorb is None:
        raise TypeError("The fit has fixed effects, so it needs absorb: each row's levels, in the columns that it had.")
    columns, places = effect_columns(absorb), []
    _check_names(list(columns), names)
    for known, category in zip(levels, effect_levels(columns, count), strict=True):
        if not allow_missing:
            category.refuse_gaps("")
        places.append(category.groups.places_among(known, f"{category.what} has a level").take(category.groups.numbers))
    return places


def sum_of_effects(stored: list[Any] | None, absorb: Data, count: int, *, allow_missing: bool = False) -> Array | None:
    """Return the (rows, targets) sums for those labels. A row with a missing label, if that is allowed, gets NaN."""
    if stored is None:
        if absorb is not None:
            raise TypeError("absorb was given, but the fit has no fixed effects.")
        return None
    effects = [StoredEffect(*effect) for effect in stored]
    used = [np.flatnonzero(~np.isnan(effect.values).all(axis=0)) for effect in effects]
    names, levels = [own.name for own in effects], [own.levels[kept] for own, kept in zip(effects, used, strict=True)]
    found = places_of(absorb, names, levels, count, allow_missing=allow_missing)
    places = [np.append(kept, -1).take(own) for kept, own in zip(used, found, strict=True)]
    total = np.zeros((count, len(effects[0].values)))
    for effect, own in zip(effects, places, strict=True):
        total += np.vstack([effect.values.T, np.full(total.shape[1], np.nan)]).take(own, axis=0)
    _refuse_unlinked(effects, places, ~np.isnan(total))
    return total


def _check_names(given: list[Any], fitted: list[Any]) -> None:
    named = all(isinstance(name, str) for name in given + fitted)
    if len(given) != len(fitted) or (named and len(given) > 1 and given != fitted):
        raise ValueError(f"absorb has the columns {given}, but the fit had {fitted}. Pass those, in that order.")
    check_column_order("absorb", [*map(str, given)], [*map(str, fitted)], "the fit")


def _refuse_unlinked(effects: list[StoredEffect], places: list[Array], known: Array) -> None:
    for k, effect in enumerate(effects):
        for j, other in enumerate(effects[:k]):
            if (own := effect.components[j]) is None or (others := other.components[k]) is None:
                continue
            if (apart := ((own.T[places[k]] != others.T[places[j]]) & known).any(axis=1)).any():
                row = apart.argmax()
                raise ValueError(
                    f"Row {row} of absorb pairs {other.name} {other.levels[places[j][row]]} with {effect.name} "
                    f"{effect.levels[places[k][row]]}, but no chain of the fit's rows links those levels, so the sum "
                    "of their effects is not identified."
                )
