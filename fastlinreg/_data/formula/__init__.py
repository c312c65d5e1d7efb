"""Formulas: `parsing` finds the terms, `factors` evaluates them, `planning` codes them, and `design` replays that.

Only `table` may be imported without formulaic and pandas.
"""

from typing import Any


def transforms() -> dict[str, Any]:
    """Return the functions that formulaic gives every formula."""
    try:
        from formulaic.transforms import TRANSFORMS
    except ImportError as error:
        raise ImportError("Formulas need formulaic: pip install 'fastlinreg[formula]'.") from error
    return dict(TRANSFORMS)
