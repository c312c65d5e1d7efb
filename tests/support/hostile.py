"""Seeded data that is valid, but awkward."""

import numpy as np

SHAPES = [
    (1, 1),
    (1, 4),
    (2, 1),
    (2, 2),
    (3, 1),
    (3, 7),
    (5, 4),
    (8, 8),
    (9, 8),
    (17, 33),
    (65, 7),
    (129, 17),
    (6, 470),
]


def awkward_problem(seed, *, weighted):
    """Return X, y and weights, with few rows, ties, copies, constants or empty columns."""
    rng = np.random.default_rng(seed)

    def sometimes(chance=0.2):
        return rng.random() < chance

    n, p = SHAPES[seed % len(SHAPES)]
    X = rng.normal(size=(n, p)) + rng.integers(-2, 3, p)
    if sometimes(0.3):
        X = np.round(X)
    if sometimes(0.3):
        X *= rng.random((n, p)) < rng.choice([0, 0.1, 0.5], p=[0.1, 0.5, 0.4])
    if sometimes():
        X[:, -1] = X[:, 0]
    if sometimes():
        X[:, p // 2] = rng.choice([0, 0.1])
    if sometimes():
        X[-1] = X[0]
    y = X[:, :3] @ rng.normal(size=min(p, 3)) + 2 + rng.normal(size=n) * (not sometimes())
    if sometimes():
        y = np.round(y)
    if sometimes(0.1):
        y[:] = rng.choice([0, 0.1])
    weights = None
    if sometimes(0.4) and weighted:
        weights = rng.uniform(0.2, 3, n) * (np.arange(n) % 5 != 4)
    return X, y, weights


def extreme_problem(seed, *, weighted):
    """Return X, y, weights, and the powers of ten of their units, which run from -300 to 300."""
    rng = np.random.default_rng(seed)
    n, p = [(40, 3), (40, 3), (12, 30), (10, 470)][seed % 4]
    X = rng.normal(size=(n, p)) + rng.integers(-2, 3, p)
    y = X[:, :3] @ [1, -2, 3] + 2 + rng.normal(size=n)
    powers = [-300, -200, -160, -100, -20, 0, 0, 20, 100, 160, 200, 300]
    x_powers, y_power = rng.choice(powers, p if seed % 4 == 1 else 1), rng.choice(powers)
    weights = rng.uniform(0.2, 3, n) * 10.0 ** rng.choice(powers) if weighted and rng.random() < 0.3 else None
    return X * 10.0**x_powers, y * 10.0**y_power, weights, x_powers, y_power


def _unaligned(values):
    moved = np.ndarray(values.shape, values.dtype, bytearray(values.nbytes + 1), offset=1)
    moved[...] = values
    return moved


def _field_of_records(values):
    records = np.zeros(values.shape, [("flag", "u1"), ("value", values.dtype)])
    records["value"] = values
    return records["value"]


def _among_nans(values):
    whole = np.full(
        [2 * length + 1 for length in values.shape], np.nan if values.dtype.kind == "f" else 99, values.dtype
    )
    inside = whole[(slice(1, None, 2),) * values.ndim]
    inside[...] = values
    return inside


LAYOUTS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "negative strides": lambda values: np.flip(np.flip(values).copy()),
    "strided": _among_nans,
    "unaligned": _unaligned,
    "odd strides": _field_of_records,
    "byte-swapped": lambda values: values.astype(values.dtype.newbyteorder()),
    "read-only": lambda values: np.frombuffer(values.tobytes(), values.dtype).reshape(values.shape),
    "masked": lambda values: np.ma.masked_array(values, False),
}
DTYPES = [*"bBhHiIqQefdg"]
