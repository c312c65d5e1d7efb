# fastlinreg's C-level API, for Cython. docs/embedding.md describes it; include/fastlinreg.h is the same for C.
#
# A released function keeps its name, signature and structs. New ones raise FLR_API_VERSION.

cdef enum:
    FLR_API_VERSION = 1

cdef enum:  # statuses
    FLR_OK, FLR_BAD_ARGUMENT, FLR_SMALL_WORKSPACE, FLR_BAD_VALUE, FLR_NO_WEIGHT, FLR_OUT_OF_RANGE, FLR_NOT_POSITIVE

cdef enum:  # dtypes
    FLR_FLOAT64, FLR_FLOAT32, FLR_INT64, FLR_INT32, FLR_UINT8

ctypedef struct flr_array:
    const void* data
    Py_ssize_t dtype
    Py_ssize_t row_stride, column_stride  # in bytes; only X has columns

ctypedef struct flr_data:
    Py_ssize_t rows, features
    flr_array X, y, weights  # `weights.data` is NULL for none

ctypedef struct flr_fit:
    double* coef  # the caller's array of `features` doubles
    double intercept, rss
    Py_ssize_t rank

cdef int flr_api_version() noexcept nogil
cdef const char* flr_message(int status) noexcept nogil
cdef Py_ssize_t flr_workspace_size(Py_ssize_t rows, Py_ssize_t features) noexcept nogil

cdef int flr_ols(
    const flr_data* data, int fit_intercept, flr_fit* fit, double* work, Py_ssize_t work_size,
) noexcept nogil
cdef int flr_ridge(
    const flr_data* data, double alpha, int fit_intercept, flr_fit* fit, double* work, Py_ssize_t work_size,
) noexcept nogil

cdef Py_ssize_t flr_moments_size(Py_ssize_t features) noexcept nogil
cdef int flr_add_moments(double* moments, const flr_data* data, double* work, Py_ssize_t work_size) noexcept nogil
cdef int flr_merge_moments(
    double* moments, const double* other, Py_ssize_t features, double* work, Py_ssize_t work_size,
) noexcept nogil
cdef int flr_read_moments(
    const double* moments, Py_ssize_t features, double* weight, double* means, double* products,
) noexcept nogil

cdef int flr_cholesky(
    double* matrix, Py_ssize_t order, Py_ssize_t row_stride, double* rcond, double* work, Py_ssize_t work_size,
) noexcept nogil
cdef int flr_cholesky_solve(
    const double* factor, Py_ssize_t order, Py_ssize_t row_stride, double* b, double* work, Py_ssize_t work_size,
) noexcept nogil
