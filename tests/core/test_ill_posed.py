"""Where the singular values fade into rounding with no gap, noise is not kept, and data is not dropped."""

import numpy as np
import pytest

from fastlinreg import lstsq, ols

KERNELS = {
    "blur": lambda s, t: np.exp(-np.square((s - t) / 0.06)),
    "decay": lambda s, t: np.exp(-40 * s * t),
    "gravity": lambda s, t: (0.09 + np.square(s - t)) ** -1.5,
}


@pytest.mark.parametrize("shape", [(250, 250), (400, 150), (150, 260), *((n, n) for n in range(40, 50, 3))])
@pytest.mark.parametrize("kernel", KERNELS)
def test_no_noisier_than_numpy(kernel, shape):
    s, t = (np.linspace(0, 1, count) for count in shape)
    A, x = KERNELS[kernel](s[:, None], t), np.cos(2 * t) - t * t
    ours, theirs = (np.abs(solve(A, A @ x)[0] - x).max() for solve in (lstsq, np.linalg.lstsq))
    assert ours <= 2 * theirs


def test_a_fading_direction_that_y_shows_is_kept():
    x = np.linspace(0, 1, 5000)
    X, y = x[:, None] ** np.arange(1, 40), np.sin(45 * x)
    cut = np.linalg.lstsq((X - X.mean(axis=0)) / X.std(axis=0), y - y.mean())
    assert ols(X, y).rank > cut[2]
