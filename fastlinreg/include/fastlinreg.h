/* fastlinreg's C-level API, for C and C++. docs/embedding.md describes it; kernels.pxd is the same for Cython.
 *
 * There is nothing to link but Python. Call flr_import once, with the GIL. The functions in the table that it
 * fills need no GIL, and may run in any number of threads, each with its own workspace. */
#ifndef FASTLINREG_H
#define FASTLINREG_H

#include <Python.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { FLR_API_VERSION = 1 };
enum { FLR_OK, FLR_BAD_ARGUMENT, FLR_SMALL_WORKSPACE, FLR_BAD_VALUE, FLR_NO_WEIGHT, FLR_OUT_OF_RANGE, FLR_NOT_POSITIVE };
enum { FLR_FLOAT64, FLR_FLOAT32, FLR_INT64, FLR_INT32, FLR_UINT8 };

typedef struct {
    const void *data;
    Py_ssize_t dtype;
    Py_ssize_t row_stride, column_stride; /* in bytes; only X has columns */
} flr_array;

typedef struct {
    Py_ssize_t rows, features;
    flr_array X, y, weights; /* weights.data is NULL for none */
} flr_data;

typedef struct {
    double *coef; /* the caller's array of `features` doubles */
    double intercept, rss;
    Py_ssize_t rank;
} flr_fit;

typedef struct {
    int (*api_version)(void);
    const char *(*message)(int status);
    Py_ssize_t (*workspace_size)(Py_ssize_t rows, Py_ssize_t features);
    int (*ols)(const flr_data *data, int fit_intercept, flr_fit *fit, double *work, Py_ssize_t work_size);
    int (*ridge)(const flr_data *data, double alpha, int fit_intercept, flr_fit *fit, double *work,
                 Py_ssize_t work_size);
    Py_ssize_t (*moments_size)(Py_ssize_t features);
    int (*add_moments)(double *moments, const flr_data *data, double *work, Py_ssize_t work_size);
    int (*merge_moments)(double *moments, const double *other, Py_ssize_t features, double *work,
                         Py_ssize_t work_size);
    int (*read_moments)(const double *moments, Py_ssize_t features, double *weight, double *means, double *products);
    int (*cholesky)(double *matrix, Py_ssize_t order, Py_ssize_t row_stride, double *rcond, double *work,
                    Py_ssize_t work_size);
    int (*cholesky_solve)(const double *factor, Py_ssize_t order, Py_ssize_t row_stride, double *b, double *work,
                          Py_ssize_t work_size);
} flr_api;

/* Return 0, or -1 with a Python exception set. Later versions only add to the end of the table. */
static inline int flr_import(flr_api *api) {
    PyObject *module = PyImport_ImportModule("fastlinreg.kernels");
    PyObject *table = module ? PyObject_CallMethod(module, "c_table", "i", FLR_API_VERSION) : NULL;
    int status = table ? 0 : -1;
    if (table) memcpy(api, PyBytes_AsString(table), sizeof *api);
    Py_XDECREF(table);
    Py_XDECREF(module);
    return status;
}

#ifdef __cplusplus
}
#endif
#endif
