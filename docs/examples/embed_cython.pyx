"""The trend of each pixel of a film, without the GIL. Build it with `cythonize -i embed_cython.pyx`."""

import numpy as np

from fastlinreg.kernels cimport (
    FLR_FLOAT32,
    FLR_FLOAT64,
    FLR_OK,
    flr_array,
    flr_data,
    flr_fit,
    flr_message,
    flr_ols,
    flr_workspace_size,
)


def pixel_trends(const double[:] seconds, const float[:, :] film):
    """`film` is (frames, pixels), with any strides. Return each pixel's change per second."""
    cdef Py_ssize_t frames = film.shape[0], size = flr_workspace_size(frames, 1), pixel
    cdef double[::1] slopes = np.empty(film.shape[1]), work = np.empty(size)
    cdef flr_data data
    cdef flr_fit fit
    cdef int status = FLR_OK
    if len(seconds) != frames:
        raise ValueError("seconds needs an entry for each frame")
    data.rows, data.features, data.weights.data = frames, 1, NULL
    data.X = flr_array(&seconds[0], FLR_FLOAT64, seconds.strides[0], 0)
    with nogil:
        for pixel in range(film.shape[1]):
            data.y, fit.coef = flr_array(&film[0, pixel], FLR_FLOAT32, film.strides[0], 0), &slopes[pixel]
            status = flr_ols(&data, True, &fit, &work[0], size)
            if status != FLR_OK:
                break
    if status != FLR_OK:
        raise ValueError(f"pixel {pixel}: {flr_message(status).decode()}")
    return slopes.base
